//! The text of the files that `init` writes.

use mcpgate_project::advice::Build;

const CONFIG: &str = r#"# Settings for mcpgate. A pull request is judged by its base's copy of this file.
version = 1

# The risk that fails a run: low, medium, high, critical, a score or never.
fail-on = "high"

# How to start the server, if that is not detected. {workspace} is a scratch folder in the jail.
# command = ["node", "dist/index.js", "{workspace}"]

# All that the server may do. Anything beyond the list is a high finding.
# allow = ["file_read", "network_outbound", "env_access"]

# Variables for the server. It meets only decoys, so it needs no real secret.
# [env]
# API_KEY = "placeholder"
"#;

pub(super) fn config(excluded: &[String]) -> String {
    if excluded.is_empty() {
        return CONFIG.to_owned();
    }
    let list = toml_edit::Array::from_iter(excluded);
    let next = "# How to start";
    CONFIG.replacen(
        next,
        &format!("# Folders whose servers are not audited.\nexclude = {list}\n\n{next}"),
        1,
    )
}

pub(super) const GITLAB_WORKFLOW_RULES: &str = r#"# One pipeline for each merge request, with every job in it.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always
"#;

pub(super) fn github_workflow(
    action: &str,
    branch: &str,
    folder: &str,
    builds: &[Build],
) -> String {
    // The filter is a pattern, and these are the special letters that a branch's name may hold.
    let branch = quoted(&branch.replace('+', "\\+").replace('!', "\\!"));
    let path = (folder != ".").then_some(("path", folder));
    let image = builds.iter().find_map(|build| Some(("image", build.image.as_deref()?)));
    let inputs = path.into_iter().chain(image);
    let inputs: String =
        inputs.map(|(name, text)| format!("          {name}: {}\n", quoted(text))).collect();
    let inputs = if inputs.is_empty() { inputs } else { format!("        with:\n{inputs}") };
    let builds: String = builds.iter().map(|build| build_step(folder, build)).collect();
    format!(
        "name: mcpgate

on:
  pull_request:
  merge_group:
  push:
    branches: [{branch}]

permissions: {{}}

# An older run must not overwrite a newer one's comment.
concurrency:
  group: mcpgate-${{{{ github.ref }}}}
  cancel-in-progress: true

jobs:
  mcpgate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # for the comment
      security-events: write # for code scanning
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2 # the change and its base
          persist-credentials: false
{builds}      - uses: {action}
{inputs}"
    )
}

fn build_step(top: &str, build: &Build) -> String {
    let folder = format!("{top}/{}", build.folder);
    format!(
        "      - name: Build the server\n        working-directory: {}\n        run: {}\n",
        quoted(folder.trim_end_matches('/')),
        build.command
    )
}

pub(super) fn gitlab_include(template: &str, image: &str, folder: &str) -> String {
    let path = match folder {
        "." => String::new(),
        _ => format!("      path: {}\n", quoted(folder)),
    };
    format!("include:\n  - local: {template}\n    inputs:\n      image: {image}\n{path}")
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
