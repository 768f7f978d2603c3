//! Builds Rust and Go servers.

use std::path::Path;
use std::process::Command;

use mcpgate_model::{Gap, Installation};
use mcpgate_sandbox::MountMode;
use mcpgate_sandbox::worker::is_worker;
use mcpgate_sandbox::world::HOME;

use super::job::{Job, not_installed, stale};
use super::rules::RULES;
use super::step::{Failed, Step};
use super::user::{CARGO, GO};
use crate::program::{BUILT, Program};
use crate::runtime::{self, Runtimes, root_of};

fn toolchain(program: &str, asking_for_root: &[&str]) -> Result<Runtimes, Gap> {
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

/// `asking` is the command with which the compiler gives its version.
async fn installation(
    job: &Job<'_>,
    manager: &str,
    lock: &str,
    asking: [&str; 2],
    runtimes: &Runtimes,
) -> Result<Installation, Failed> {
    let said = Step::offline(&asking, runtimes).output("asking for a version").await?;
    let version = regex::regex!(r"\d+\.[\d.]+").find(&said).map_or("", |it| it.as_str());
    Ok(Installation {
        manager: manager.to_owned(),
        lock: job.root.join(lock).exists().then(|| job.name_of(lock)),
        runtime: format!("{} {version}", asking[0]),
    })
}

pub(super) async fn rust(job: &Job<'_>, program: &mut Program) -> Result<(), Failed> {
    let runtimes = toolchain("rustc", &["--print", "sysroot"])?;
    let done = installation(job, "Cargo", "Cargo.lock", ["rustc", "--version"], &runtimes).await?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let (built, manifest) = (job.folder.join(BUILT), text(&job.folder.join("Cargo.toml")));
    // Vendoring leaves the sources in the copy, and Cargo's home, with the user's settings, behind.
    let vendor = text(&built.join("vendor"));
    let fetch = async |is_frozen: bool| {
        let mut command = vec!["cargo", "vendor", "--respect-source-config", "--manifest-path"];
        command.extend([&*manifest, &vendor].into_iter().chain(is_frozen.then_some("--locked")));
        (job.progress)("fetching the crates");
        // From the root, so that it finds none of the project's settings.
        let step = Step::fetch(&command, &runtimes, CARGO);
        step.showing(job.copy, job.project, MountMode::Writable).output("fetching the crates").await
    };
    // It prints the settings that lead each registry and git repository to the vendored sources.
    let settings = match (fetch(done.lock.is_some()).await, &done.lock) {
        (Err(failed), Some(lock)) if RULES.says_stale(&failed.log) => {
            program.gaps.push(stale(lock, "Cargo"));
            fetch(false).await?
        }
        (settings, _) => settings?,
    };
    program.installations.push(done);

    // As an option it wins over the project's own mirror, and in the home folder it serves `build`.
    let file = format!("{HOME}/.cargo/config.toml");
    let own = "cargo install --quiet --locked --debug --path . --root".split(' ');
    let step =
        job.build(&Vec::from_iter(own.chain([BUILT, "--config", &file])), &runtimes, program);
    let step = step.planting(&file, &settings).with(&[("CARGO_NET_OFFLINE", "true")]);
    job.run_build(step, "`cargo install`").await
}

pub(super) async fn go(job: &Job<'_>, program: &mut Program) -> Result<(), Failed> {
    let runtimes = toolchain("go", &["env", "GOROOT"])?;
    program
        .installations
        .push(installation(job, "Go", "go.sum", ["go", "version"], &runtimes).await?);
    let built = job.folder.join(BUILT);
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
    if !job.folder.join("vendor").is_dir() {
        (job.progress)("fetching the modules");
        let fetch = Step::fetch(&["go", "mod", "download"], &runtimes, GO).with(&settings);
        let fetch = fetch.showing(job.copy, job.project, MountMode::Writable).at(job.folder);
        fetch.run("fetching the modules").await?;
    }
    let build = job.build(&["go", "install", "./..."], &runtimes, program);
    job.run_build(build.with(&settings).with(&[("GOPROXY", "off")]), "`go install`").await
}
