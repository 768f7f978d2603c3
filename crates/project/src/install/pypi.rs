//! Installs from PyPI, wheels only.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use mcpgate_core_analysis::Scope;
use mcpgate_model::{Failure, Gap, GapCode, Plant, UsageError};
use mcpgate_sandbox::{Mount, MountMode};
use serde_json::Value;

use super::step::{BuildFolders, Failed, Step};
use super::user::PIP;
use super::{PACKAGE_FOLDER, not_installed};
use crate::cache::{self, Installed};
use crate::files;
use crate::manifest::{self, Manifest};
use crate::package::{Package, is_plain_requirement, is_same_python_package};
use crate::program::{BUILT, Prepared, Program};
use crate::runtime::Runtimes;

const SCRIPT: &str = "/tmp/run_pip.py";
const CONSTRAINTS: &str = "/tmp/constraints.txt";
const QUIET: [&str; 5] =
    ["install", "--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check"];
/// Minor versions of Python 3 to look for when the default one does not suit a package.
const OTHER_VERSIONS: std::ops::RangeInclusive<u32> = 10..=16;

struct Environment {
    installed: Installed,
    python: PathBuf,
    runtimes: Runtimes,
}

impl Environment {
    fn mount(&self) -> Mount {
        Mount {
            source: self.installed.path().into(),
            target: PACKAGE_FOLDER.into(),
            mode: MountMode::Overlay,
        }
    }

    fn runtimes(&self) -> Runtimes {
        let mut runtimes = Runtimes::default();
        runtimes.use_environment(Path::new(PACKAGE_FOLDER));
        runtimes.add_interpreter(&self.python);
        runtimes
    }
}

fn with_script(mut step: Step) -> Step {
    step.spec
        .plants
        .push(Plant::File { path: SCRIPT.into(), content: include_str!("run_pip.py").into() });
    step
}

/// Uses the user's default Python, or else the newest other one that the packages accept.
async fn environment(
    requirements: &[String],
    constraints: &str,
    may_cache: bool,
    doing: &str,
) -> Result<Environment, Failed> {
    let failed = |gap| Failed { gap, log: String::new() };
    let default = Runtimes::default()
        .add_program("python3")
        .ok_or_else(|| failed(not_installed("python3")))?;
    let mut failure = None;
    for python in [default].into_iter().chain(OTHER_VERSIONS.rev().filter_map(other_python)) {
        let mut runtimes = Runtimes::default();
        runtimes.add_interpreter(&python);
        let (program, real) =
            (python.to_string_lossy().into_owned(), python.canonicalize().unwrap_or_default());
        let key = [
            &[
                "pypi".to_owned(),
                program.clone(),
                real.to_string_lossy().into(),
                constraints.into(),
            ],
            requirements,
        ]
        .concat();
        let mut log = String::new();
        let installed = cache::entry(may_cache.then_some(key), async |folder| {
            let mut command = vec![&program, "-I", SCRIPT, "fetch", PACKAGE_FOLDER];
            command.extend(QUIET.into_iter().chain([
                "--only-binary=:all:",
                "--constraint",
                CONSTRAINTS,
                "--requirement",
                "/dev/null",
                "--",
            ]));
            command.extend(requirements.iter().map(String::as_str));
            let mut step = with_script(Step::fetch(
                &command,
                folder,
                Path::new(PACKAGE_FOLDER),
                &runtimes,
                PIP,
            ));
            step.spec
                .plants
                .push(Plant::File { path: CONSTRAINTS.into(), content: constraints.into() });
            Ok(step.run(doing).await.inspect_err(|failed| log.clone_from(&failed.log))?)
        });
        match installed.await {
            Ok(installed) => return Ok(Environment { installed, python, runtimes }),
            Err(Failure::Gap(gap)) => _ = failure.get_or_insert(Failed { gap, log: log.clone() }),
            Err(Failure::Usage(_)) => {}
        }
        if !log.to_lowercase().contains("different python") {
            break;
        }
    }
    Err(failure.unwrap_or_else(|| failed(not_installed("python3"))))
}

/// On `PATH`, or where pyenv or uv keep theirs.
fn other_python(minor: u32) -> Option<PathBuf> {
    let name = format!("python3.{minor}");
    let home = std::env::home_dir()?;
    let managers = [".pyenv/versions", ".local/share/uv/python"].map(|folder| home.join(folder));
    let managed =
        managers.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let managed =
        managed.map(|version| version.path().join("bin").join(&name)).filter(|file| file.is_file());
    managed.max().or_else(|| Runtimes::default().add_program(&name))
}

pub(super) async fn package(package: &Package, with: &[String]) -> Result<Prepared, Failure> {
    let requirements = [&[package.requirement()], with].concat();
    let doing = format!("installing {package}");
    let environment =
        environment(&requirements, "", package.is_exact(), &doing).await.map_err(|failed| {
            let is_unknown = failed
                .log
                .contains(&format!("No matching distribution found for {}", package.name))
                && !["Retrying", "different python"].iter().any(|sign| failed.log.contains(sign));
            if is_unknown {
                Failure::from(UsageError(format!(
                    "the index has no wheel of {package}; mcpgate does not build source packages"
                )))
            } else {
                failed.into()
            }
        })?;

    let children = |folder: PathBuf| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| !entry.path().is_symlink())
            .map(|entry| entry.path())
    };
    let found = children(environment.installed.path().join("lib"))
        .flat_map(|library| children(library.join("site-packages")))
        .find_map(|folder| {
            let (name, version) =
                folder.file_name()?.to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?;
            is_same_python_package(name, &package.name)
                .then(|| (version.to_owned(), folder.clone()))
        });
    let Some((version, details)) = found else {
        return Err(Gap::new(
            GapCode::InstallFailed,
            format!("pip did not leave {package} in the environment"),
        )
        .into());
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

    let program = Program {
        command,
        folder: PACKAGE_FOLDER.into(),
        mounts: vec![environment.mount()],
        runtimes: environment.runtimes(),
        ..Program::default()
    };
    let release = Package { version: Some(version), ..package.clone() };
    let scope = Scope { root: root.components().collect(), entry_files, only, ..Scope::default() };
    Ok(Prepared::of_package(release, scope, Manifest::default(), program, environment.installed))
}

/// pip gets a list of names and versions, never the project's own files with their options and paths.
pub(super) async fn folder(
    folders: &BuildFolders<'_>,
    manifest: &Manifest,
    with: &[String],
    program: &mut Program,
) -> Result<(), Failure> {
    let (plain, refused): (Vec<_>, Vec<_>) =
        requirements(manifest).into_iter().partition(|text| is_plain_requirement(text, false));
    if !refused.is_empty() {
        let message = format!(
            "left out what is not a plain name and version, since installing it could run its code: {}",
            refused.join(", ")
        );
        program.gaps.push(Gap::new(GapCode::DependencySkipped, message));
    }
    let constraints = if with.is_empty() {
        locked_versions(folders.workspace, &mut program.gaps)
    } else {
        String::new()
    };
    let environment =
        environment(&[&plain, with].concat(), &constraints, true, "installing the dependencies")
            .await?;

    if !manifest.pyproject["build-system"].is_null() {
        let python = environment.python.to_string_lossy();
        let mut command = vec![&python, "-I", SCRIPT, "build", PACKAGE_FOLDER];
        command.extend(QUIET.into_iter().chain([
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
            "--target",
            BUILT,
            ".",
        ]));
        let mut step = with_script(folders.build(&command, &environment.runtimes))
            .with(&[("SETUPTOOLS_SCM_PRETEND_VERSION", "0")]);
        step.spec.mounts.push(environment.mount());
        // Most projects also run from their source, so this need not be the end.
        if let Err(failed) = step.run("building the project").await {
            program.gaps.push(failed.gap.blocking_if(false));
        }
    }
    program.mounts.push(environment.mount());
    program.runtimes = environment.runtimes();
    program.installs.push(environment.installed);
    Ok(())
}

fn requirements(manifest: &Manifest) -> BTreeSet<String> {
    let lists = [
        &manifest.pyproject["project"]["dependencies"],
        &manifest.pyproject["build-system"]["requires"],
    ];
    let listed = lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(Value::as_str)
        .map(str::to_owned);
    let poetry =
        manifest.pyproject["tool"]["poetry"]["dependencies"].as_object().into_iter().flatten();
    let poetry = poetry.filter(|(name, _)| *name != "python").map(|(name, wanted)| {
        match wanted.as_str().or(wanted["version"].as_str()).unwrap_or("*") {
            "*" => name.clone(),
            caret if caret.starts_with('^') => format!(
                "{name}>={},=={}.*",
                &caret[1..],
                caret[1..].split('.').next().unwrap_or_default()
            ),
            tilde if tilde.starts_with('~') => {
                format!("{name}>={}", tilde.trim_start_matches(['~', '=']))
            }
            exact if exact.starts_with(char::is_numeric) => format!("{name}=={exact}"),
            range => format!("{name}{range}"),
        }
    });
    let text = manifest
        .requirements
        .as_deref()
        .unwrap_or_default()
        .replace("\r\n", "\n")
        .replace("\\\n", " ");
    let lines = text.lines().map(|line| {
        line.split('#')
            .next()
            .unwrap_or_default()
            .split(" --hash")
            .next()
            .unwrap_or_default()
            .trim()
    });
    listed.chain(poetry).chain(lines.filter(|line| !line.is_empty()).map(str::to_owned)).collect()
}

/// The versions in uv's or Poetry's lock file, as pip constraints.
fn locked_versions(project: &Path, gaps: &mut Vec<Gap>) -> String {
    let locks = ["uv.lock", "poetry.lock"].map(|name| manifest::parse_or_note(project, name, gaps));
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for package in locks.iter().filter_map(|lock| lock["package"].as_array()).flatten() {
        if let (Some(name), Some(version)) = (package["name"].as_str(), package["version"].as_str())
        {
            versions.entry(name).or_default().push(version);
        }
    }
    // Several versions of one package are for different platforms, and pip is left to choose.
    let pins = versions
        .into_iter()
        .filter(|(_, versions)| versions.len() == 1)
        .map(|(name, versions)| format!("{name}=={}", versions[0]));
    pins.filter(|pin| is_plain_requirement(pin, false) && !pin.contains(' '))
        .collect::<Vec<_>>()
        .join("\n")
}
