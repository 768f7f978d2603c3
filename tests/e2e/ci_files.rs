//! The project's own CI files and recipes, and the script that makes a release.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Project, Run, assert_holds, lacks_program, repository};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TEMPLATE: &str = "templates/mcpgate.yml";

pub(crate) fn lacks_linters() -> bool {
    lacks_program("actionlint") || lacks_program("check-jsonschema")
}

fn check_schema(schema: &str, files: &[PathBuf]) -> Run {
    assert!(!files.is_empty());
    let schema = format!("--builtin-schema=vendor.{schema}");
    Run::of(Command::new("check-jsonschema").arg(schema).args(files))
}

#[track_caller]
pub(crate) fn assert_valid_workflows(files: &[PathBuf]) {
    check_schema("github-workflows", files).exits(0);
    Run::of(Command::new("actionlint").current_dir(repository()).args(files)).exits(0);
}

/// The checker takes one document a file, and a template has two: its header and its jobs.
#[track_caller]
pub(crate) fn assert_valid_pipelines(texts: &[String]) {
    let folder = Project::empty();
    let documents = texts.iter().flat_map(|text| text.split("\n---\n"));
    let save = |(number, document)| {
        let file = folder.path().join(format!("{number}.yml"));
        fs::write(&file, document).unwrap();
        file
    };
    check_schema("gitlab-ci", &documents.enumerate().map(save).collect::<Vec<_>>()).exits(0);
}

fn files(folder: &str, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join(folder)).unwrap().map(Result::unwrap);
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    named.map(|entry| entry.path()).collect()
}

fn workflows() -> Vec<PathBuf> {
    [files(".github/workflows", ""), files("examples/ci", "github")].concat()
}

fn read(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

#[test]
fn the_linters_accept_every_ci_file() {
    if lacks_linters() {
        return;
    }
    assert_valid_workflows(&workflows());
    check_schema("github-actions", &[repository().join("action.yml")]).exits(0);
    let pipelines = [files("templates", ""), files("examples/ci", "gitlab")].concat();
    let texts = pipelines.iter().map(|file| fs::read_to_string(file).unwrap());
    assert_valid_pipelines(&texts.collect::<Vec<_>>());
}

/// actionlint compares a step with its action only when that is a local one.
#[test]
fn the_recipes_use_the_actions_real_inputs_and_outputs() {
    if lacks_linters() {
        return;
    }
    let project = Project::empty().with("action.yml", &read("action.yml")).with("Dockerfile", "");
    project.git("init");
    let project = files("examples/ci", "github").iter().fold(project, |project, recipe| {
        let (text, action) = (fs::read_to_string(recipe).unwrap(), "YOUR_OWN_ACCOUNT/mcpgate@v");
        assert_holds(&text, &[&format!("{action}{VERSION}")]);
        let name = format!(".github/workflows/{}", recipe.file_name().unwrap().display());
        project.with(&name, &text.replace(&format!("{action}{VERSION}"), "./"))
    });
    Run::of(Command::new("actionlint").current_dir(project.path())).exits(0);
}

#[test]
fn other_peoples_actions_are_pinned_by_commit() {
    for file in workflows() {
        let text = fs::read_to_string(&file).unwrap();
        let used = text.lines().filter_map(|line| line.split_once("uses: ")?.1.split(' ').next());
        for action in
            used.filter(|name| !name.starts_with("./") && !name.starts_with("YOUR_OWN_ACCOUNT/"))
        {
            let (_, commit) = action.split_once('@').unwrap();
            assert_eq!(commit.len(), 40, "{action} in {}", file.display());
        }
    }
}

/// A repository with the files that a release reads.
fn unreleased() -> Project {
    let names = ["Cargo.toml", "LICENSE", "README.md", "action.yml", TEMPLATE];
    names.iter().fold(Project::empty(), |project, name| project.with(name, &read(name))).committed()
}

fn release(project: &Project, arguments: &str) -> Run {
    let mut script = Command::new(repository().join(".github/release.sh"));
    script.current_dir(project.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    Run::of(script.args(arguments.split(' ')))
}

#[test]
fn a_releases_tag_uses_its_image_by_digest() {
    if lacks_linters() {
        return;
    }
    let project = unreleased();
    assert_eq!(
        release(&project, "plan Example/mcpgate").exits(0).stdout,
        format!(
            "tag=v{VERSION}\nimage=ghcr.io/example/mcpgate:{VERSION}\naction=Example/mcpgate@v{VERSION}\n"
        )
    );
    let by_tag = release(&project, "tag registry.example/mcpgate:latest").exits(1);
    assert_holds(&by_tag.stderr, &["is not an image with a digest"]);

    let image = format!("registry.example/mcpgate@sha256:{}", "0f".repeat(32));
    release(&project, &format!("tag {image}")).exits(0);
    let tagged = |name| project.git(&format!("show v{VERSION}:{name}"));
    assert_holds(&tagged("action.yml"), &[&format!("using: docker\n  image: docker://{image}\n")]);
    assert_holds(&tagged(TEMPLATE), &[&format!("    image:\n      default: {image}\n")]);
    check_schema("github-actions", &[project.file("action.yml").into()]).exits(0);
    assert_valid_pipelines(&[tagged(TEMPLATE)]);

    assert_holds(&project.git("show main:action.yml"), &["image: Dockerfile"]);
    assert_holds(&release(&project, "plan Example/mcpgate").exits(1).stderr, &["released already"]);
}

#[test]
fn an_action_that_would_still_compile_is_not_released() {
    let reworded = read("action.yml").replace("image: Dockerfile", "image: ./Dockerfile");
    let project = unreleased().with("action.yml", &reworded);
    let run = release(&project, &format!("tag mcpgate@sha256:{}", "0f".repeat(32))).exits(1);
    assert_holds(&run.stderr, &["action.yml must have the line"]);
    assert_eq!(project.git("tag"), "");
}

#[test]
fn a_releases_archives_hold_the_program_and_match_their_checksums() {
    if lacks_program("python3") {
        return;
    }
    let project = unreleased()
        .with_program("built/mcpgate", "#!/bin/sh\necho unpacked\n")
        .with("built/mcpgate.exe", "");
    for step in ["pack x86_64-unknown-linux-musl", "pack x86_64-pc-windows-msvc"] {
        release(&project, &format!("{step} built dist")).exits(0);
    }
    release(&project, "pack aarch64-apple-darwin unbuilt elsewhere").exits(2);
    release(&project, "sum dist").exits(0);

    let script =
        "sha256sum --check SHA256SUMS; tar -xzf *.tar.gz; ./mcpgate; python3 -m zipfile -l *.zip";
    let run = Run::of(Command::new("sh").current_dir(project.file("dist")).args(["-ec", script]));
    assert_holds(
        &run.exits(0).stdout,
        &[
            &format!("mcpgate-{VERSION}-x86_64-unknown-linux-musl.tar.gz: OK"),
            &format!("mcpgate-{VERSION}-x86_64-pc-windows-msvc.zip: OK"),
            "\nunpacked\n",
            "\nmcpgate.exe ",
            "\nLICENSE ",
        ],
    );
}

#[test]
fn the_npm_packages_install_with_no_script_and_start_the_binary() {
    const SHIM: &str = "packaging/npm/mcpgate.cjs";
    let project = unreleased().with(SHIM, &read(SHIM));
    let project = project.with_program("built/mcpgate", "#!/bin/sh\necho \"got $1\"; exit 1\n");
    let target = format!("{}-unknown-linux-musl", std::env::consts::ARCH);
    for step in [&format!("npm {target} built dist"), "launcher dist"] {
        release(&project, step).exits(0);
    }
    let script = "echo {} >package.json; npm install --offline --ignore-scripts --silent ./*.tgz
        node_modules/.bin/mcpgate 'a b'";
    let run = Run::of(Command::new("sh").current_dir(project.file("dist")).args(["-ec", script]));
    assert_eq!(run.exits(1).stdout, "got a b\n");

    let script = "rm -r node_modules/mcpgate-linux-*; node_modules/.bin/mcpgate";
    let run = Run::of(Command::new("sh").current_dir(project.file("dist")).args(["-ec", script]));
    assert_holds(&run.exits(3).stderr, &["optional dependencies were left out"]);
}
