//! Has Poetry say what a project needs.

use std::path::PathBuf;

use mcpgate_model::Gap;
use serde_json::{Value, json};

use super::export::{self, Export};
use super::pip::{DRIVER, Pip, other_release, pinned, with_driver};
use super::stage::{server_extras, stage, without_settings};
use crate::install::job::{Job, stale};
use crate::install::rules::RULES;
use crate::install::step::{Failed, Step};
use crate::install::user::{PIP, UserSettings};
use crate::manifest::parse;
use crate::runtime::Runtimes;

pub(super) const LOCK: &str = "poetry.lock";

/// Puts Poetry on the `PATH` of `runtimes`, and gives the Python that has it. The machine's own is
/// not used, since it need not have the plug-in that exports, and may have others.
pub(super) async fn provide(
    job: &Job<'_>,
    pip: &Pip<'_>,
    runtimes: &mut Runtimes,
) -> Result<PathBuf, Failed> {
    let pyproject = parse(job.folder, "pyproject.toml").unwrap_or_default();
    let programs = pip.tool("poetry", releases(&pyproject).into(), runtimes).await?;
    runtimes.add_link("poetry", &programs.join("poetry"));
    Ok(programs.join("python"))
}

/// The pinned releases, unless the project rules that Poetry out.
fn releases(pyproject: &Value) -> [String; 2] {
    let required = pyproject["tool"]["poetry"]["requires-poetry"].as_str().unwrap_or_default();
    match other_release("poetry", required) {
        Some(line) => [line, "poetry-plugin-export".into()],
        None => ["poetry", "poetry-plugin-export"].map(pinned),
    }
}

pub(super) async fn export(job: &Job<'_>, pyproject: &Value, pip: &Pip<'_>) -> Result<Export, Gap> {
    let as_written = stage(job, LOCK, |manifest| manifest)?;
    let manager = releases(pyproject)[0].replacen("poetry", "Poetry ", 1).replace("==", "");
    export::cached(job, &as_written, format!("{manager} {}", pip.python.key()), async || {
        let mut runtimes = Runtimes::default();
        let python = provide(job, pip, &mut runtimes).await?;
        let start = [&*python.to_string_lossy(), "-I", DRIVER, "poetry", "--no-interaction"]
            .map(String::from);
        let step = |words: &[&str], is_online: bool| {
            let command: Vec<_> =
                start.iter().map(String::as_str).chain(words.iter().copied()).collect();
            let step = if is_online {
                Step::fetch(&command, &runtimes, PIP)
            } else {
                Step::offline(&command, &runtimes)
            };
            with_driver(step).with(&[
                ("POETRY_VIRTUALENVS_CREATE", "false"),
                ("POETRY_KEYRING_ENABLED", "false"),
            ])
        };
        let mut exporting = vec!["export", "--without-urls"];
        exporting
            .extend(server_extras(pyproject).into_iter().flat_map(|extra| ["--extras", extra]));

        let mut gaps = Vec::new();
        if job.root.join(LOCK).exists() {
            let doing = format!("reading {LOCK} with Poetry");
            match export::output(job, &as_written, [step(&exporting, false)], &doing).await {
                Err(failed) if RULES.says_stale(&failed.log) => {
                    gaps.push(stale(&job.name_of(LOCK), "Poetry"))
                }
                list => return Ok(Export { manager: manager.clone(), list: list?, gaps }),
            }
        }
        let files = stage(job, LOCK, |manifest| with_users_index(without_settings(manifest)))?;
        let steps = [step(&["lock"], true), step(&exporting, false)];
        let list =
            export::output(job, &files, steps, "choosing the dependencies with Poetry").await?;
        Ok(Export { manager: manager.clone(), list, gaps })
    })
    .await
}

/// Poetry takes an index from nowhere but the manifest.
fn with_users_index(mut manifest: Value) -> Value {
    if let Some(url) = UserSettings::python_index() {
        manifest["tool"]["poetry"]["source"] = json!([{ "name": "own", "url": url }]);
    }
    manifest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pinned_poetry_gives_way_to_one_that_the_project_asks_for() {
        let chosen = |range: &str| {
            releases(&json!({ "tool": { "poetry": { "requires-poetry": range } } }))[0].clone()
        };
        assert_eq!(["", ">=2.0", "@ https://a.example"].map(chosen), ["poetry"; 3].map(pinned));
        assert_eq!([">=2.0,<2.2", "2.1.3"].map(chosen), ["poetry>=2.0, <2.2", "poetry==2.1.3"]);
    }
}
