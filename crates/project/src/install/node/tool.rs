//! Gets a package manager, or another program from npm: the machine's own, else from the registry.

use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode, Progress};
use serde_json::Value;

use super::fetch;
use super::manager::Manager;
use super::runtime::{Node, is_in};
use crate::install::interpreter::dotted;
use crate::install::rules::RULES;
use crate::manifest::parse;
use crate::runtime::{Runtimes, TOOLS, on_path};

/// From this release on, pnpm is a native program, which needs no particular Node.
const NATIVE_PNPM: &str = ">=12";

pub(super) struct Tool {
    /// Runs it without a shell.
    pub(super) command: Vec<String>,
    /// Its name and release.
    pub(super) label: String,
}

/// Puts a manager on the `PATH` of `runtimes`.
pub(super) async fn manager(
    (manager, release): (Manager, Option<&str>),
    node: &Node,
    runtimes: &mut Runtimes,
    progress: Progress<'_>,
) -> Result<Tool, Gap> {
    let usual = |name: &str| RULES.releases[name].as_str();
    let is_named = release.is_some();
    let (package, release) = match manager {
        Manager::Npm => {
            let own = node.npm.ancestors().nth(2).map(|folder| parse(folder, "package.json"));
            let own = own.and_then(Result::ok).unwrap_or_default();
            let label = format!("npm {}", own["version"].as_str().unwrap_or_default());
            return Ok(Tool { command: node.npm(), label: label.trim_end().to_owned() });
        }
        Manager::Pnpm => {
            let mut release = release.unwrap_or(usual("pnpm"));
            // It shares its formats with the next, and alone needs a newer Node than its projects.
            if is_in("11", release) && !is_in(">=22.13", &dotted(node.interpreter.version)) {
                release = usual("pnpm-native");
            }
            let native = format!("@pnpm/exe.linux-{}{}", processor("arm64"), libc());
            (if is_in(NATIVE_PNPM, release) { native } else { "pnpm".into() }, release)
        }
        Manager::Yarn => ("yarn".into(), release.unwrap_or(usual("yarn"))),
        Manager::YarnModern => {
            // The registry lacks most of Yarn 2, which also cannot leave out the build.
            let release = release.map(|it| if is_in("<3.1", it) { usual("yarn-3") } else { it });
            ("@yarnpkg/cli-dist".into(), release.unwrap_or(usual("yarn-modern")))
        }
        Manager::Bun => {
            let package = format!("@oven/bun-linux-{}{}", processor("aarch64"), libc());
            (package, release.unwrap_or(usual("bun")))
        }
    };
    let wanted = Wanted { program: manager.program(), package: &package, release, is_named };
    wanted.add_to(runtimes, node, progress).await
}

/// Puts tsx, which runs TypeScript that has no build, on the `PATH` of `runtimes`.
pub(super) async fn tsx(
    node: &Node,
    runtimes: &mut Runtimes,
    progress: Progress<'_>,
) -> Result<Tool, Gap> {
    let release = &RULES.releases["tsx"];
    let wanted = Wanted { program: "tsx", package: "tsx", release, is_named: true };
    wanted.add_to(runtimes, node, progress).await
}

fn processor(arm: &'static str) -> &'static str {
    if std::env::consts::ARCH == "aarch64" { arm } else { "x64" }
}

fn libc() -> &'static str {
    if Path::new("/etc/alpine-release").exists() { "-musl" } else { "" }
}

struct Wanted<'a> {
    program: &'a str,
    package: &'a str,
    release: &'a str,
    /// If not, any release of the same major version will do.
    is_named: bool,
}

impl Wanted<'_> {
    async fn add_to(
        &self,
        runtimes: &mut Runtimes,
        node: &Node,
        progress: Progress<'_>,
    ) -> Result<Tool, Gap> {
        let Self { program, package, release, .. } = *self;
        let (folder, place) = match self.on_this_machine() {
            Some(folder) => {
                runtimes.show(&folder);
                (folder.clone(), folder)
            }
            None => {
                let doing = format!("fetching {program} {release}");
                let requirement = [format!("{package}@{release}")];
                let fetched = fetch::packages(
                    node,
                    &requirement,
                    None,
                    Some(String::new()),
                    (&doing, progress),
                )
                .await;
                let fetched = fetched.map_err(|failed| failed.gap)?;
                let (inner, at) =
                    (Path::new("node_modules").join(package), Path::new(TOOLS).join(program));
                let folder = fetched.path().join(&inner);
                runtimes.add_cached(fetched, &at);
                (folder, at.join(inner))
            }
        };
        let manifest = parse(&folder, "package.json").unwrap_or_default();
        let script = manifest["bin"][program].as_str().or(manifest["bin"].as_str());
        let native = [format!("bin/{program}"), program.to_owned()];
        let native = native.into_iter().find(|file| folder.join(file).is_file());
        let Some(file) = script.map(str::to_owned).or(native).map(|file| place.join(file)) else {
            return Err(Gap::new(
                GapCode::InstallFailed,
                format!("{package} holds no `{program}`"),
            ));
        };
        runtimes.add_link(program, &file);
        if program == "bun" {
            runtimes.add_link("bunx", &file);
        }
        let node = script.map(|_| node.interpreter.program().to_owned());
        Ok(Tool {
            command: node.into_iter().chain([file.to_string_lossy().into_owned()]).collect(),
            label: format!("{program} {}", manifest["version"].as_str().unwrap_or(release)),
        })
    }

    /// The package's folder. Corepack's stand-in has none, and would download at each run.
    fn on_this_machine(&self) -> Option<PathBuf> {
        let file = on_path(self.program)?.canonicalize().ok()?;
        let folder = file.ancestors().nth(2)?;
        let manifest: Value = parse(folder, "package.json").ok()?;
        let range = format!("{}{}", if self.is_named { "" } else { "^" }, self.release);
        let is_wanted = manifest["name"] == self.package
            && manifest["dependencies"].as_object().is_none_or(serde_json::Map::is_empty)
            && is_in(&range, manifest["version"].as_str()?);
        is_wanted.then(|| folder.to_owned())
    }
}
