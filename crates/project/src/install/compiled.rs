//! Builds Rust and Go servers.

use std::path::Path;
use std::process::Command;

use mcpgate_model::Failure;
use mcpgate_sandbox::worker::is_worker;

use super::not_installed;
use super::step::{BuildFolders, Step};
use super::user::{CARGO, GO};
use crate::program::BUILT;
use crate::runtime::{self, Runtimes, root_of};

fn toolchain(program: &str, asking_for_root: &[&str]) -> Result<Runtimes, Failure> {
    let root = runtime::on_path(program).and_then(|file| {
        if is_worker() {
            return root_of(&file);
        }
        runtime::output(Command::new(file).args(asking_for_root))
    });
    let root = root.ok_or_else(|| not_installed(program))?;
    let mut runtimes = Runtimes::default();
    runtimes.show(&root);
    runtimes.search_first(root.join("bin"));
    runtimes.add_program(program);
    Ok(runtimes)
}

/// Runs from the root, since Cargo takes its settings from the folder that it is started in.
pub(super) async fn rust(folders: &BuildFolders<'_>) -> Result<(), Failure> {
    let runtimes = toolchain("rustc", &["--print", "sysroot"])?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let (built, manifest) = (folders.folder.join(BUILT), text(&folders.folder.join("Cargo.toml")));
    // Vendoring leaves the sources in the copy, and Cargo's home, with the user's settings, behind.
    let vendor = text(&built.join("vendor"));
    let command = [
        "cargo",
        "vendor",
        "--quiet",
        "--respect-source-config",
        "--manifest-path",
        &manifest,
        &vendor,
    ];
    let mut fetch = Step::fetch(&command, folders.copy, folders.project, &runtimes, CARGO);
    fetch.spec.folder = "/".into();
    fetch.run("fetching the crates").await?;

    let source = format!("source.vendored.directory={vendor:?}");
    let command = [
        "cargo",
        "install",
        "--quiet",
        "--offline",
        "--locked",
        "--debug",
        "--path",
        ".",
        "--root",
        BUILT,
    ];
    let settings = ["--config", "source.crates-io.replace-with='vendored'", "--config", &source];
    Ok(folders.build(&[&command[..], &settings].concat(), &runtimes).run("`cargo install`").await?)
}

pub(super) async fn go(folders: &BuildFolders<'_>) -> Result<(), Failure> {
    let runtimes = toolchain("go", &["env", "GOROOT"])?;
    let built = folders.folder.join(BUILT);
    let (modules, programs) = (built.join("modules"), built.join("bin"));
    // The project may not choose another toolchain, nor have a version-control program run.
    let settings = [
        ("GOMODCACHE", &*modules.to_string_lossy()),
        ("GOBIN", &*programs.to_string_lossy()),
        ("GOFLAGS", "-modcacherw -buildvcs=false"),
        ("GOTOOLCHAIN", "local"),
        ("GOVCS", "*:off"),
        ("CGO_ENABLED", "0"),
    ];
    if !folders.folder.join("vendor").is_dir() {
        let mut fetch =
            Step::fetch(&["go", "mod", "download"], folders.copy, folders.project, &runtimes, GO);
        fetch.spec.folder = folders.folder.to_owned();
        fetch.with(&settings).run("fetching the modules").await?;
    }
    let build = folders.build(&["go", "install", "./..."], &runtimes);
    Ok(build.with(&settings).with(&[("GOPROXY", "off")]).run("`go install`").await?)
}
