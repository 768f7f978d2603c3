//! Installs packages and dependencies, jailed. Fetching gets out through our proxy and runs none of
//! the target's code; building runs the target's code and has no network.

mod cache;
mod compiled;
mod eviction;
pub(crate) mod fallback;
mod npm;
mod proxy;
mod pypi;
mod routes;
mod step;
mod user;

use std::path::{Path, PathBuf};

use mcpgate_model::Gap;

pub(crate) use self::cache::{Installed, entry as cached, root as cache_root};
pub(crate) use self::user::UserSettings;
use crate::prepare::manifest::{Manifest, project_root};
use crate::prepare::{Prepared, Program};
use crate::settings::Settings;
use crate::target::{Package, Registry};
use crate::{Failure, Progress, files};

/// Where an installed package is in every jail, so that the paths written into it stay right.
const PACKAGE_FOLDER: &str = "/srv/package";
/// The folder in a project's copy that takes what `--install` builds.
pub(crate) const BUILT: &str = ".mcpgate-build";

/// Whether it is only a name and versions. A path or a URL would have the installer run a build.
pub(crate) fn is_plain_requirement(text: &str, is_npm: bool) -> bool {
    let unscoped =
        text.strip_prefix('@').and_then(|scoped| scoped.split_once('/')).filter(|_| is_npm);
    let rest = unscoped.map_or(text, |(_, rest)| rest);
    let name = rest.split(['<', '>', '=', '!', '~', ';', '[', ' ']).next().unwrap_or_default();
    let is_archive = [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"]
        .iter()
        .any(|ending| name.ends_with(ending));
    rest.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && !is_archive
        && !rest.contains(['/', '\\', ':', '\n'])
        && (is_npm || !rest.contains('@'))
}

pub(crate) async fn package(
    package: &Package,
    with: &[String],
    arguments: &[String],
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    progress(&format!("installing {package}"));
    let mut prepared = match package.registry {
        Registry::Npm => npm::package(package, with).await?,
        Registry::Pypi => pypi::package(package, with).await?,
    };
    if let Some(program) = prepared.program.as_mut().filter(|program| !program.command.is_empty()) {
        program.is_guessed = arguments.is_empty();
        program.command.extend_from_slice(arguments);
    }
    Ok(prepared)
}

/// Makes a copy of the project with its dependencies in, and builds it. Returns where the copy is.
pub(crate) async fn folder(
    project: &Path,
    settings: &Settings,
    program: &mut Program,
    progress: Progress<'_>,
) -> Result<PathBuf, Failure> {
    progress("installing dependencies");
    let copy = cache::scratch()?;
    let is_shown = |file: &walkdir::DirEntry| !settings.withheld.iter().any(|it| it == file.path());
    files::copy(project, files::own_files(project).filter(is_shown), copy.path())
        .map_err(|error| copy_failed(&error))?;
    // A server with no manifest of its own has its dependencies declared further up.
    let above = program.folder.ancestors().take_while(|above| above.starts_with(project));
    let mut manifests = above.map(|folder| (folder.to_owned(), Manifest::read(folder)));
    let (folder, manifest) = &manifests
        .find(|(_, manifest)| manifest.has_code() || manifest.requirements.is_some())
        .unwrap_or_default();
    let workspace = project_root(folder);
    let site = step::Site { project, workspace: &workspace, folder, copy: copy.path() };
    let is_python = !manifest.pyproject.is_null() || manifest.requirements.is_some();
    if is_python {
        pypi::folder(&site, manifest, &settings.with, program).await?;
    }
    if !manifest.package.is_null() {
        npm::folder(&site, program).await?;
    }
    if !manifest.cargo.is_null() && !is_python {
        compiled::rust(&site).await?;
    }
    if manifest.go_module.is_some() {
        compiled::go(&site).await?;
    }
    let path = copy.path().to_owned();
    program.installs.push(copy);
    Ok(path)
}

fn copy_failed(error: &std::io::Error) -> Gap {
    Gap::blocking("install-failed", format!("could not copy the project: {error}"))
}

fn not_installed(program: &str) -> Gap {
    Gap::blocking(
        "no-runtime",
        format!("`{program}` is not on PATH; install it, or use `--static-only` on a folder"),
    )
}

#[cfg(test)]
mod tests {
    use super::is_plain_requirement;

    #[test]
    fn only_names_and_versions_are_plain() {
        for pin in ["mcp<2", "mcp[cli]>=1.2,<2", "tomli; python_version < '3.11'"] {
            assert!(is_plain_requirement(pin, false), "{pin}");
        }
        assert!(is_plain_requirement("@scope/name@^1", true));
        for pin in [
            ".",
            "-e .",
            "./vendor",
            "a @ file:///x",
            "git+ssh://x",
            "evil.tar.gz",
            "--index-url=x",
            "",
        ] {
            assert!(!is_plain_requirement(pin, false), "{pin}");
        }
    }
}
