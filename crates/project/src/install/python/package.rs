//! Installs a package from PyPI.

use std::fs;
use std::path::{Component, PathBuf};

use mcpgate_core_analysis::Scope;
use mcpgate_model::{Failure, Gap, GapCode, Installation, Progress, UsageError};

use super::pip::{NOT_FOUND, Pip};
use super::requirements::Requirements;
use super::runtime::{Wanted, choose};
use super::{metadata, use_environment};
use crate::install::job::PACKAGE_FOLDER;
use crate::install::staged::copy_failed;
use crate::install::step::Failed;
use crate::install::user::{PIP, UserSettings};
use crate::manifest::{self, Manifest};
use crate::package::{Package, is_same_python_package};
use crate::program::{Fetched, Prepared, Program};
use crate::runtime::python_libraries;
use crate::{cache, files};

/// The release that is meant, and the Python that it asks for. Left to itself, pip would take an
/// older release that suits the Python at hand.
async fn release(package: &Package, pip: &Pip<'_>) -> Result<(Package, Wanted), Failure> {
    let key = vec!["release".to_owned(), package.requirement(), UserSettings::key(PIP)];
    let entry = cache::entry(package.is_exact().then_some(key), async |folder| {
        let (work, wanted) = (cache::scratch()?, Requirements::of([package.requirement()]));
        let verb = ("describe", &["--no-deps", "--ignore-requires-python"][..]);
        let source =
            pip.download(verb, &wanted, work.path(), &format!("finding {package}")).await?;
        let text = files::read_beneath(&source.unwrap_or_default(), "PKG-INFO");
        Ok(text.and_then(|text| fs::write(folder.join("details"), text)).map_err(copy_failed)?)
    });
    let entry = entry.await.map_err(|failed: Failed| {
        let is_unknown = failed.log.contains(NOT_FOUND) && !failed.log.contains("Retrying");
        match is_unknown {
            true => UsageError(format!("the index has no {package} for this machine")).into(),
            false => Failure::from(failed),
        }
    })?;
    let details = files::read_text(&entry.path().join("details")).map_err(copy_failed)?;
    let first = |name| metadata::field(&details, name).next().map(str::to_owned);
    let is_plain = |text: &String| text.parse::<pep508_rs::pep440_rs::Version>().is_ok();
    let version = first("Version").filter(is_plain).or(package.version.clone());
    let wanted =
        Wanted { required: first("Requires-Python").unwrap_or_default(), ..Wanted::default() };
    Ok((Package { version, ..package.clone() }, wanted))
}

pub(in crate::install) async fn install(
    package: &Package,
    with: &[String],
    as_of: Option<&str>,
    progress: Progress<'_>,
) -> Result<Prepared, Failure> {
    let (mut python, _) = choose(&Wanted::default(), progress).await?;
    let (release, wanted) = release(package, &Pip::new(&python, None, progress)).await?;
    if !wanted.suits(python.version) {
        python = choose(&wanted, progress).await?.0;
    }
    let wanted = Requirements::of([release.requirement()].into_iter().chain(with.to_vec()));
    let pip = Pip::new(&python, as_of, progress);
    let environment =
        pip.environment(&wanted, PACKAGE_FOLDER, &format!("installing {release}")).await?;

    let is_real = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| real == *folder);
    let folders = python_libraries(environment.path()).map(|it| it.join("site-packages"));
    let mut installed = folders.filter(is_real).flat_map(|folder| metadata::installed(&folder));
    let Some((_, version, details)) =
        installed.find(|it| is_same_python_package(&it.0, &package.name))
    else {
        let message = format!("pip did not leave {package} in the environment");
        return Err(Gap::new(GapCode::InstallFailed, message).into());
    };
    let root = details.with_file_name("");
    let record = files::read_beneath(&details, "RECORD").map_err(|error| {
        Gap::new(GapCode::InstallFailed, format!("{package} does not list its files: {error}"))
    })?;
    let entry_points = files::read_beneath(&details, "entry_points.txt").unwrap_or_default();
    let is_own = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ending == "py")
            && path.components().all(|part| matches!(part, Component::Normal(_)))
    };
    let mut only: Vec<_> = record
        .lines()
        .filter_map(|line| line.split(',').next())
        .map(PathBuf::from)
        .filter(is_own)
        .collect();

    let scripts = entry_points
        .lines()
        .skip_while(|line| line.trim() != "[console_scripts]")
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let scripts = scripts
        .filter_map(|line| line.split_once('='))
        .map(|(name, reference)| (name.trim(), (name.trim(), reference)));
    let is_wanted = |name: &str| package.executable.as_ref().is_none_or(|wanted| wanted == name);
    let script = manifest::likeliest(scripts.filter(|(name, _)| is_wanted(name)), &package.name);
    let main = only
        .iter()
        .filter(|file| file.ends_with("__main__.py") && package.executable.is_none())
        .min_by_key(|file| file.components().count());
    let command = match (script, main.and_then(|main| main.parent())) {
        (Some((name, _)), _) => vec![format!("{PACKAGE_FOLDER}/bin/{name}")],
        (None, Some(module)) => {
            vec!["python3".into(), "-m".into(), module.to_string_lossy().replace('/', ".")]
        }
        (None, None) => Vec::new(),
    };
    let entry_files = script
        .into_iter()
        .flat_map(|(_, reference)| manifest::module_files(reference))
        .filter(|file| only.contains(file))
        .collect();
    // An empty list would mean every package in the environment.
    only.push(details.strip_prefix(&root).unwrap_or(&details).to_owned());

    let mut program = Program { command, folder: PACKAGE_FOLDER.into(), ..Program::default() };
    let runtime = python.to_string();
    program.installations.push(Installation { manager: "pip".into(), lock: None, runtime });
    use_environment(environment.into(), &python, &mut program);
    Ok(Prepared {
        scope: Scope { root: root.components().collect(), entry_files, only, ..Scope::default() },
        manifest: Manifest::default(),
        release: Some(Package { version: Some(version), ..package.clone() }),
        fetched: Some(Fetched::Ready(Box::new(program))),
    })
}

/// When the index got this release.
pub(in crate::install) async fn release_time(
    package: &Package,
    progress: Progress<'_>,
) -> Option<String> {
    let (python, _) = choose(&Wanted::default(), progress).await.ok()?;
    let pip = Pip::new(&python, None, progress);
    let version = release(package, &pip).await.ok()?.0.version?;
    let step = pip.online("release_time", &[&package.name, &version], true).await.ok()?;
    step.output("asking for the release's date").await.ok()
}
