//! Installs a package from npm.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpgate_core_analysis::Scope;
use mcpgate_model::{Failure, Gap, GapCode, Installation, Progress, UsageError};
use mcpgate_sandbox::{Mount, MountMode};
use serde_json::Value;

use super::manager::Manager;
use super::runtime::Node;
use super::scripts::{self, Tree};
use super::{fetch, tool};
use crate::cache::{self, Installed};
use crate::files;
use crate::install::job::PACKAGE_FOLDER;
use crate::install::staged::copy_failed;
use crate::manifest::Manifest;
use crate::package::Package;
use crate::program::{Fetched, Prepared, Program};

/// Runs none of its code, so that the files to read are those that were published.
pub(in crate::install) async fn fetch(
    package: &Package,
    with: &[String],
    as_of: Option<&str>,
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    let node = Node::for_packages(&[], "").await?;
    let requirements = [&[package.requirement()], with].concat();
    let doing = format!("installing {package}");
    let kept = package.is_exact().then(|| cache::day_unless(as_of.is_some()));
    let fetched = fetch::packages(&node, &requirements, as_of, kept, (&doing, progress)).await;
    let installed = fetched.map_err(|failed| {
        let is_unknown = ["E404", "ETARGET"].iter().any(|code| failed.log.contains(code))
            && failed.log.contains(&format!("{}@", package.name));
        match is_unknown {
            true => UsageError(format!("the registry has no {package}")).into(),
            false => Failure::from(failed),
        }
    })?;

    let root = installed.path().join("node_modules").join(&package.name);
    if !root.canonicalize().is_ok_and(|real| real == root) {
        let message = format!("npm did not leave {package} in its folder");
        return Err(Gap::new(GapCode::InstallFailed, message).into());
    }
    let manifest = Manifest::read(&root);
    let version = manifest.package["version"].as_str().map(str::to_owned);
    let release = Package { version, ..package.clone() };
    let around = vec![(installed.path().into(), Path::new("node_modules").join(&package.name))];
    let scope =
        Scope { root, entry_files: manifest.entry_files(), installed: around, ..Scope::default() };
    Ok(Prepared {
        scope,
        manifest,
        release: Some(release),
        fetched: Some(Fetched::Npm(installed.into())),
    })
}

/// Runs the install scripts, in a copy of what was fetched.
pub(in crate::install) async fn program(
    package: &Package,
    manifest: &Manifest,
    fetched: Arc<Installed>,
    progress: Progress<'_>,
) -> Result<Program, Gap> {
    let node = Node::for_packages(&[&manifest.package], "").await?;
    let mut program = Program { folder: PathBuf::from(PACKAGE_FOLDER), ..Program::default() };
    program.runtimes.search_first(Path::new(PACKAGE_FOLDER).join("node_modules/.bin"));
    program.runtimes.merge(node.runtimes.clone());
    program.gaps.extend(node.mismatch.clone());

    let inside = Path::new("node_modules").join(&package.name);
    let in_jail =
        |file: &str| files::slashed(&files::lexical(&program.folder.join(&inside).join(file)));
    let file = match &package.executable {
        Some(name) => manifest.package["bin"][name].as_str().or(manifest.package["bin"].as_str()),
        None => manifest.node_program().or(manifest.package["main"].as_str()),
    };
    if let Some(file) = file {
        let text = files::read_beneath(&fetched.path().join(&inside), file).unwrap_or_default();
        let first_line = text.lines().next().filter(|line| line.starts_with("#!"));
        let is_other =
            text.starts_with("\u{7f}ELF") || first_line.is_some_and(|it| !it.contains("node"));
        program.command =
            (!is_other).then(|| "node".to_owned()).into_iter().chain([in_jail(file)]).collect();
        if first_line.is_some_and(|line| line.trim_end().ends_with(" bun")) {
            tool::manager((Manager::Bun, None), &node, &mut program.runtimes, progress).await?;
        }
    }
    let main = manifest.other_node_program().filter(|_| package.executable.is_none());
    program.fallback = main.map(|file| vec!["node".to_owned(), in_jail(file)]);

    let mut source = fetched.path().to_owned();
    if !scripts::scripted(&source).is_empty() {
        let lock = files::read_beneath(&source, "node_modules/.package-lock.json").ok();
        let key = lock.map(|lock| vec!["npm scripts".to_owned(), scripts::key(&node), lock]);
        let built = cache::noted_entry(key, async |copy| {
            files::copy_tree(&source, copy).map_err(copy_failed)?;
            let (in_jail, runtimes) = (Path::new(PACKAGE_FOLDER), &program.runtimes);
            let tree = Tree { on_host: copy, in_jail, node: &node, runtimes };
            tree.run_all(&scripts::scripted(copy), progress).await
        });
        let built = built.await?;
        program.gaps.extend(built.gaps.clone());
        source = built.path().to_owned();
        program.runtimes.hold(built);
    }
    program.mounts.push(Mount { source, target: PACKAGE_FOLDER.into(), mode: MountMode::Overlay });
    let npm = tool::manager((Manager::Npm, None), &node, &mut program.runtimes, progress).await?;
    let lock = "npm-shrinkwrap.json";
    program.installations.push(Installation {
        manager: npm.label,
        lock: fetched.path().join(inside).join(lock).is_file().then(|| lock.to_owned()),
        runtime: node.interpreter.to_string(),
    });
    program.runtimes.hold(fetched);
    Ok(program)
}

/// When the registry got this release.
pub(in crate::install) async fn release_time(package: &Package) -> Option<String> {
    let node = Node::for_packages(&[], "").await.ok()?;
    let question = ["view", "--json", "--", &package.name, "time"].map(String::from);
    let step = fetch::step(&[&node.npm()[..], &question].concat(), &node.runtimes);
    let answer = step.output("asking for the release's date").await.ok()?;
    let times: Value = serde_json::from_str(&answer).ok()?;
    let times = times.get(0).unwrap_or(&times);
    times[package.version.as_ref()?].as_str().map(str::to_owned)
}
