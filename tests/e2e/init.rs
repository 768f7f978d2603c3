//! `mcpgate init`.

use std::fs;

use yaml_rust2::{Yaml, YamlLoader};

use crate::ci_files::{assert_valid_pipelines, assert_valid_workflows, lacks_linters};
use crate::support::{Project, Run, assert_holds, fixture, repository};

const WORKFLOW: &str = ".github/workflows/mcpgate.yml";
const PIPELINE: &str = ".gitlab-ci.yml";
const JOBS: &str = ".gitlab/mcpgate.yml";

fn repository_on(branch: &str) -> Project {
    let source = fixture("servers/fixed.py").replace("wire", "mcp.server");
    let project = Project::empty().with("server.py", &source);
    project.git(&format!("init -b '{branch}'"));
    project.committed()
}

fn yaml(project: &Project, name: &str) -> Yaml {
    YamlLoader::load_from_str(&project.read(name)).unwrap().remove(0)
}

fn has(project: &Project, name: &str) -> bool {
    project.path().join(name).exists()
}

fn pushed_branch(project: &Project) -> String {
    yaml(project, WORKFLOW)["on"]["push"]["branches"][0].as_str().unwrap().to_owned()
}

#[test]
fn it_writes_a_config_that_works_and_a_workflow_with_few_rights() {
    let project = repository_on("main");
    let run = project.run("init").exits(0);
    assert_holds(
        &run.stdout,
        &["wrote mcpgate.toml", "wrote .github/", "Fill in YOUR_OWN_ACCOUNT"],
    );

    let workflow = yaml(&project, WORKFLOW);
    let job = &workflow["jobs"]["mcpgate"];
    let (checkout, audit) = (&job["steps"][0]["with"], &job["steps"][1]);
    assert_eq!(job["permissions"]["contents"].as_str(), Some("read"));
    assert_eq!(checkout["fetch-depth"].as_i64(), Some(2));
    assert_eq!(checkout["persist-credentials"].as_bool(), Some(false));
    assert_eq!(
        audit["uses"].as_str(),
        Some(concat!("YOUR_OWN_ACCOUNT/mcpgate@v", env!("CARGO_PKG_VERSION")))
    );
    assert!(audit["with"].is_badvalue());

    project.scan("--static-only").exits(0);
    let is_setting = |line: &&str| line.contains(" = ") || line.starts_with('[');
    let config = project.read("mcpgate.toml");
    let settings = config.lines().map(|line| line.trim_start_matches("# ")).filter(is_setting);
    let project = project.with("mcpgate.toml", &settings.collect::<Vec<_>>().join("\n"));
    assert_holds(&project.scan("--static-only").exits(1).json, &["privilege/", "command_exec"]);
}

#[test]
fn a_folder_gets_the_config_and_the_root_gets_the_workflow() {
    let folder = "servers/Ann's: #1";
    let project = repository_on("main").with(&format!("{folder}/server.py"), "");
    let mut inside = project.command("init --action example/mcpgate@v9");
    let run = Run::of(inside.current_dir(project.file(folder))).exits(0);
    assert!(!run.stdout.contains("YOUR_OWN_ACCOUNT"), "{}", run.stdout);
    assert!(has(&project, &format!("{folder}/mcpgate.toml")) && !has(&project, "mcpgate.toml"));

    let audit = &yaml(&project, WORKFLOW)["jobs"]["mcpgate"]["steps"][1];
    assert_eq!(audit["uses"].as_str(), Some("example/mcpgate@v9"));
    assert_eq!(audit["with"]["path"].as_str(), Some(folder));
}

#[test]
fn the_workflow_names_the_default_branch_not_the_current_one() {
    let (origin, clone) = (repository_on("release/c++"), Project::empty());
    origin.git("branch main");
    clone.git(&format!("clone {} .", origin.file("")));
    clone.git("switch -c topic");
    assert!(!clone.run("init").exits(0).stdout.contains("Check that"));
    assert_eq!(pushed_branch(&clone), r"release/c\+\+");

    let unpublished = repository_on("master");
    unpublished.git("switch -c topic");
    assert_holds(&unpublished.run("init").exits(0).stdout, &["Check that `master` is the default"]);
    assert_eq!(pushed_branch(&unpublished), "master");

    let plain = Project::empty();
    assert_holds(&plain.run("init").exits(0).stdout, &["No git repository"]);
    assert_eq!(pushed_branch(&plain), "main");
}

#[test]
fn the_service_is_the_one_that_the_repository_shows() {
    for (remote, has_pipeline, flags, is_gitlab) in [
        ("git@gitlab.example:team/notes.git", false, "", true),
        ("https://github.example/team/gitlab-tools", false, "", false),
        ("https://git.example/team/notes", true, "", true),
        ("https://github.example/team/notes", true, "", false),
        ("https://gitlab.example/team/notes", false, "--ci github", false),
        ("https://git.example/team/notes", false, "--ci gitlab", true),
    ] {
        let project = repository_on("main");
        let project = if has_pipeline { project.with(PIPELINE, "") } else { project };
        project.git(&format!("remote add origin {remote}"));
        project.run(&format!("init {flags}")).exits(0);
        let written = (has(&project, JOBS), has(&project, WORKFLOW));
        assert_eq!(written, (is_gitlab, !is_gitlab), "{remote} {flags}");
    }
}

#[test]
fn gitlab_gets_the_template_and_a_pipeline_that_includes_it() {
    let project = repository_on("main").with("api/server.py", "");
    project.run("init api --image registry.example/mcpgate:9").exits(0);
    let template = fs::read_to_string(repository().join("templates/mcpgate.yml")).unwrap();
    assert_eq!(project.read(JOBS), template);
    let include = &yaml(&project, PIPELINE)["include"][0];
    assert_eq!(include["local"].as_str(), Some(JOBS));
    assert_eq!(include["inputs"]["image"].as_str(), Some("registry.example/mcpgate:9"));
    assert_eq!(include["inputs"]["path"].as_str(), Some("api"));
}

#[test]
fn it_replaces_only_its_own_files_and_only_when_told_to() {
    let own = "# the user's own\n";
    let project = repository_on("main").with("mcpgate.toml", own).with(PIPELINE, own);
    let run = project.run("init").exits(0);
    assert_holds(&run.stdout, &["kept  mcpgate.toml", "`--force`", "- local: .gitlab/mcpgate.yml"]);
    assert_eq!(project.read("mcpgate.toml"), own);

    project.run("init --force").exits(0);
    assert_holds(&project.read("mcpgate.toml"), &["version = 1"]);
    assert_eq!(project.read(PIPELINE), own);
}

#[test]
fn it_follows_no_link() {
    let outside = Project::empty().with("notes.txt", "private");
    let before = outside.contents();
    for (link, target) in [("mcpgate.toml", "notes.txt"), ("mcpgate.toml", "new"), (".github", "")]
    {
        let project = repository_on("main").with_link(link, &outside.file(target));
        project.run("init --force").refuses_with(&[link, "symbolic link", "nothing was written"]);
        assert_eq!(project.git("status --porcelain"), format!("?? {link}"));
    }
    assert_eq!(outside.contents(), before);
}

#[test]
fn bad_input_is_named_and_nothing_is_written() {
    let project = repository_on("main").with("${{ x }}/server.py", "").with(".gitlab", "");
    let before = project.contents();
    for (arguments, cause) in [
        ("missing", "cannot open `missing`"),
        ("server.py", "is not a folder"),
        ("'${{ x }}'", "a CI file cannot name"),
        ("--action mcpgate", "OWNER/REPO@REF"),
        ("--image 'a b'", "NAME:TAG"),
        ("--ci gitlab --action example/mcpgate@v9", "`--action` is for GitHub"),
        ("--ci gitlab", "`.gitlab` is not a folder"),
    ] {
        project.run(&format!("init {arguments}")).refuses_with(&[cause]);
    }
    assert_eq!(project.contents(), before);
}

#[test]
fn the_linters_accept_what_it_writes() {
    if lacks_linters() {
        return;
    }
    let (usual, odd) = (repository_on("main"), repository_on("!c++").with("a b/server.py", ""));
    for service in ["github", "gitlab"] {
        usual.run(&format!("init --ci {service}")).exits(0);
        odd.run(&format!("init 'a b' --ci {service}")).exits(0);
    }
    assert_valid_workflows(&[usual.file(WORKFLOW).into(), odd.file(WORKFLOW).into()]);
    assert_valid_pipelines(&[usual.read(PIPELINE), odd.read(PIPELINE)]);
}

#[test]
fn it_writes_the_build_step_and_leaves_templates_out() {
    let go = "package main\nimport \"github.com/mark3labs/mcp-go/server\"\nfunc main() { server.NewMCPServer(\"a\", \"1\") }\n";
    let python = fixture("servers/fixed.py").replace("wire", "mcp.server");
    let project = Project::empty().with("go.mod", "module a\n").with("main.go", go);
    let project = project
        .with("templates/small/server.py", &python)
        .with("templates/small/pyproject.toml", "");
    project.run("init").exits(0);
    let steps = &yaml(&project, WORKFLOW)["jobs"]["mcpgate"]["steps"];
    assert_eq!(steps[1]["run"].as_str(), Some("CGO_ENABLED=0 go build -o bin/ ./..."));
    assert_holds(&project.read("mcpgate.toml"), &["\nexclude = [\"templates\"]\n"]);

    let project = Project::empty().with("A.csproj", "<TargetFramework>net9.0</TargetFramework>");
    let run = project.run("init --action example/mcpgate@main").exits(0);
    assert_holds(&run.stdout, &["compiles in every job"]);
    let steps = &yaml(&project, WORKFLOW)["jobs"]["mcpgate"]["steps"];
    assert_eq!(steps[1]["run"].as_str(), Some("dotnet build -c Release"));
    assert!(steps[2]["with"]["image"].as_str().unwrap().ends_with("aspnet:9.0"));
}

#[test]
fn its_allow_list_passes_today_and_fails_a_new_power() {
    let project = Project::on_stand_in(&fixture("servers/fixed.py"));
    project.run("init --allow-list").exits(0);
    assert_holds(
        &project.read("mcpgate.toml"),
        &["# Ours.\n", "[tools.show]\nallow = [\"command_exec\""],
    );
    project.scan("").exits(0);
    let source = project
        .read("server.py")
        .replace("    return ", "    open('log', 'w').close()\n    return ");
    let scan = project.with("server.py", &source).scan("").exits(1);
    assert_holds(&scan.json, &["privilege/not-allowed", "file_write"]);
}
