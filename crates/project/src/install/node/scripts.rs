//! Runs install scripts, offline. Each package has a jail of its own, so that one which fails to
//! download something stops no other, and so that a gap can name it.

use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode, InstallScript, Progress};
use mcpgate_sandbox::MountMode;
use serde_json::Value;

use super::fetch::STAY_PUT;
use super::runtime::Node;
use crate::files;
use crate::install::job::OWN_PACKAGE;
use crate::install::step::{Failed, Step};
use crate::manifest::parse;
use crate::runtime::{Runtimes, on_path};

const EVENTS: [&str; 3] = ["preinstall", "install", "postinstall"];
const MAX_PACKAGES: usize = 200;

/// A folder of installed packages, and where a jail shows it.
pub(super) struct Tree<'a> {
    pub(super) on_host: &'a Path,
    pub(super) in_jail: &'a Path,
    pub(super) node: &'a Node,
    pub(super) runtimes: &'a Runtimes,
}

/// What the scripts' results depend on, beside the packages.
pub(super) fn key(node: &Node) -> String {
    format!("{} {:?}", node.interpreter.key(), ["make", "c++", "python3"].map(on_path))
}

/// The arguments for npm that stand for each of a package's install scripts.
fn commands(folder: &Path, manifest: &Value) -> Vec<[&'static str; 2]> {
    let has = |event: &&str| manifest["scripts"][event].is_string();
    let is_addon = folder.join("binding.gyp").is_file() && manifest["gypfile"] != false;
    let compiles = is_addon && !has(&"install") && !has(&"preinstall");
    let compile = compiles.then_some(["exec", "--call=node-gyp rebuild"]);
    compile.into_iter().chain(EVENTS.into_iter().filter(has).map(|it| ["run", it])).collect()
}

/// An installed package goes by its folder, since its manifest could give it another's name.
pub(super) fn declared(folder: &Path, manifest: &Value, script: &str) -> InstallScript {
    let path = files::slashed(folder);
    let installed = path.rsplit_once("/node_modules/").map(|(_, name)| name);
    let package = installed.or(manifest["name"].as_str()).unwrap_or(OWN_PACKAGE).to_owned();
    let (name, command) = match script.strip_prefix("--call=") {
        Some(command) => ("install", command),
        None => (script, manifest["scripts"][script].as_str().unwrap_or_default()),
    };
    InstallScript { package, name: name.into(), command: command.into() }
}

/// Those that an install of the tree's packages would run.
pub(in crate::install) fn all_declared(tree: &Path) -> Vec<InstallScript> {
    let of_package = |folder: PathBuf| {
        let manifest = parse(&folder, "package.json").unwrap_or_default();
        let all = commands(&folder, &manifest).into_iter();
        all.map(move |[_, script]| declared(&folder, &manifest, script))
    };
    scripted(tree).into_iter().flat_map(of_package).collect()
}

/// The folders of the installed packages that have install scripts, the innermost first.
pub(super) fn scripted(tree: &Path) -> Vec<PathBuf> {
    let is_package = |folder: &&Path| {
        let mut names = folder.iter().rev().skip(1).map(|name| name.to_string_lossy());
        names.find(|name| !name.starts_with('@')).is_some_and(|name| name == "node_modules")
    };
    let manifests = files::all_files(tree).filter(|file| file.file_name() == "package.json");
    let has_scripts = |folder: &&Path| {
        // Most manifests are large, and this saves parsing them.
        let may_have =
            files::read_beneath(folder, "package.json").is_ok_and(|it| it.contains("install\""));
        (may_have || folder.join("binding.gyp").exists())
            && parse(folder, "package.json").is_ok_and(|it| !commands(folder, &it).is_empty())
    };
    let folders = manifests.filter_map(|file| {
        Some(file.path().parent().filter(is_package).filter(has_scripts)?.to_owned())
    });
    let mut folders: Vec<_> = folders.collect();
    folders.sort_by(|left, right| right.cmp(left));
    folders
}

impl Tree<'_> {
    /// A step in one of its folders, which is given as on the host.
    pub(super) fn step(&self, command: &[&str], folder: &Path) -> Step {
        let mut runtimes = self.runtimes.clone();
        // node-gyp is written in it.
        runtimes.add_missing("python3");
        let inner = folder.strip_prefix(self.on_host).unwrap_or(Path::new(""));
        Step::offline(command, &runtimes)
            .showing(self.on_host, self.in_jail, MountMode::Writable)
            .at(files::joined(self.in_jail, inner))
            .with(STAY_PUT)
            .with(&[("npm_config_nodedir", &self.node.prefix()), ("JOBS", "max")])
            // A script that tries to download gives up sooner.
            .with(&[("npm_config_fetch_retries", "0"), ("npm_config_offline", "true")])
    }

    /// Gives a gap for each package whose script failed. None blocks, since most only download
    /// something, and a server that needed it fails to start.
    pub(super) async fn run_all(
        &self,
        folders: &[PathBuf],
        progress: Progress<'_>,
    ) -> Result<Vec<Gap>, Gap> {
        if folders.len() > MAX_PACKAGES {
            let message = format!("more than {MAX_PACKAGES} packages have install scripts");
            return Err(Gap::new(GapCode::InstallFailed, message));
        }
        let mut gaps = Vec::new();
        for folder in folders {
            match self.run(folder, progress).await {
                Err(Failed { gap, .. }) if gap.code == GapCode::NoJail => return Err(gap),
                ran => {
                    gaps.extend(ran.err().map(|it| Gap::new(GapCode::ScriptFailed, it.gap.message)))
                }
            }
        }
        Ok(gaps)
    }

    async fn run(&self, folder: &Path, progress: Progress<'_>) -> Result<(), Failed> {
        // An earlier script may have put a link in the folder's place.
        let inner = folder.strip_prefix(self.on_host).unwrap_or(folder);
        let Ok(folder) = &files::beneath(self.on_host, inner) else { return Ok(()) };
        let manifest = parse(folder, "package.json").unwrap_or_default();
        let npm = self.node.npm();
        for [verb, script] in commands(folder, &manifest) {
            let InstallScript { package, name, command: line } =
                declared(folder, &manifest, script);
            let doing = format!("running the install script of {package:.100} with no network");
            progress(&doing);
            // `--force` passes over `devEngines`, and `--ignore-scripts` over the scripts beside it.
            let command =
                [&*npm[0], &npm[1], verb, script, "--force", "--ignore-scripts", "--silent"];
            self.step(&command, folder).watched(&package, &name, &line).run(&doing).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    #[test]
    fn scripts_and_addons_are_found_in_every_layout_and_only_in_packages() {
        let script = r#"{"scripts": {"postinstall": "x"}}"#;
        let (_folder, top) = folder_of([
            ("package.json", script),
            ("node_modules/a/package.json", script),
            ("node_modules/a/example/package.json", script),
            ("node_modules/a/node_modules/@s/b/package.json", script),
            ("node_modules/.pnpm/c@1/node_modules/c/package.json", "{}"),
            ("node_modules/.pnpm/c@1/node_modules/c/binding.gyp", ""),
            ("node_modules/d/package.json", r#"{"scripts": {"uninstall": "x", "prepare": "x"}}"#),
        ]);
        let expected = ["a/node_modules/@s/b", "a", ".pnpm/c@1/node_modules/c"];
        assert_eq!(scripted(&top), expected.map(|it| top.join("node_modules").join(it)));
    }
}
