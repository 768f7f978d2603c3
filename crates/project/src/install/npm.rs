//! Installs from npm.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Scope;
use mcpgate_model::{Failure, Gap, GapCode, UsageError};
use mcpgate_sandbox::{Mount, MountMode};

use super::step::{BuildFolders, Step};
use super::user::NPM;
use super::{PACKAGE_FOLDER, copy_failed, not_installed};
use crate::manifest::Manifest;
use crate::package::Package;
use crate::program::{Prepared, Program};
use crate::runtime::Runtimes;
use crate::{cache, files};

/// As variables, these also bind the npm that npm starts to prepare a git dependency, and they win
/// over any `.npmrc` that it finds there.
const NO_SCRIPTS: &[(&str, &str)] = &[
    ("npm_config_ignore_scripts", "true"),
    ("npm_config_script_shell", "/bin/false"),
    ("npm_config_git", "/bin/false"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_loglevel", "error"),
    ("npm_config_engine_strict", "false"),
    ("npm_config_cache", "/tmp/npm"),
];
const MANIFESTS: [&str; 3] = ["package.json", "package-lock.json", "npm-shrinkwrap.json"];

fn runtimes() -> Result<Runtimes, Gap> {
    let mut runtimes = Runtimes::default();
    for program in ["node", "npm"] {
        runtimes.add_program(program).ok_or_else(|| not_installed(program))?;
    }
    Ok(runtimes)
}

fn fetch(command: &[&str], folder: &Path, runtimes: &Runtimes) -> Step {
    Step::fetch(command, folder, Path::new(PACKAGE_FOLDER), runtimes, NPM).with(NO_SCRIPTS)
}

pub(super) async fn package(package: &Package, with: &[String]) -> Result<Prepared, Failure> {
    let mut runtimes = runtimes()?;
    let requirements = [&[package.requirement()], with].concat();
    let key = package.is_exact().then(|| [&["npm".to_owned()], &requirements[..]].concat());
    let installed = cache::entry(key, async |folder| {
        let mut command = vec!["npm", "install", "--omit=dev", "--prefix", PACKAGE_FOLDER, "--"];
        command.extend(requirements.iter().map(String::as_str));
        fetch(&command, folder, &runtimes).run(&format!("installing {package}")).await.map_err(
            |failed| {
                let is_unknown = ["E404", "ETARGET"].iter().any(|code| failed.log.contains(code))
                    && failed.log.contains(&format!("{}@", package.name));
                if is_unknown {
                    UsageError(format!("the registry has no {package}")).into()
                } else {
                    failed.into()
                }
            },
        )
    })
    .await?;

    let inside = Path::new("node_modules").join(&package.name);
    let root = installed.path().join(&inside);
    if !root.canonicalize().is_ok_and(|real| real == root) {
        return Err(Gap::new(
            GapCode::InstallFailed,
            format!("npm did not leave {package} in its folder"),
        )
        .into());
    }
    let manifest = Manifest::read(&root);
    let release = Package {
        version: manifest.package["version"].as_str().map(str::to_owned),
        ..package.clone()
    };
    let scope = Scope { root, entry_files: manifest.entry_files(), ..Scope::default() };
    let file = match &package.executable {
        Some(name) => manifest.package["bin"][name].as_str().or(manifest.package["bin"].as_str()),
        None => manifest.node_program().or(manifest.package["main"].as_str()),
    };
    let in_jail = |file: &str| {
        let path = Path::new(PACKAGE_FOLDER).join(&inside).join(file.trim_start_matches("./"));
        path.to_string_lossy().into_owned()
    };
    let main = manifest.other_node_program().filter(|_| package.executable.is_none());
    let program = file.map(|file| {
        let path = in_jail(file);
        let text = files::read_beneath(&scope.root, file).unwrap_or_default();
        let is_other_program = text.starts_with("\u{7f}ELF")
            || text
                .lines()
                .next()
                .is_some_and(|line| line.starts_with("#!") && !line.contains("node"));
        runtimes.search_first(Path::new(PACKAGE_FOLDER).join("node_modules/.bin"));
        if is_other_program { vec![path] } else { vec!["node".to_owned(), path] }
    });
    let program = Program {
        command: program.unwrap_or_default(),
        fallback: main.map(|file| vec!["node".to_owned(), in_jail(file)]),
        folder: PathBuf::from(PACKAGE_FOLDER),
        mounts: vec![Mount {
            source: installed.path().into(),
            target: PACKAGE_FOLDER.into(),
            mode: MountMode::Overlay,
        }],
        runtimes,
        ..Program::default()
    };
    Ok(Prepared::of_package(release, scope, manifest, program, installed))
}

/// npm sees only the manifests, so none of the project's own settings or code.
pub(super) async fn folder(
    folders: &BuildFolders<'_>,
    program: &mut Program,
) -> Result<(), Failure> {
    let (runtimes, copy) = (runtimes()?, folders.workspace_copy());
    let manifests = || {
        files::own_files(&copy).filter(|file| {
            file.file_type().is_file() && MANIFESTS.iter().any(|name| file.file_name() == *name)
        })
    };
    let described = |file: walkdir::DirEntry| {
        let name =
            file.path().strip_prefix(&copy).unwrap_or(file.path()).to_string_lossy().into_owned();
        [name, files::read_text(file.path()).unwrap_or_default()]
    };
    let key =
        ["npm project".to_owned()].into_iter().chain(manifests().flat_map(described)).collect();
    let dependencies = cache::entry(Some(key), async |folder| {
        files::copy(&copy, manifests(), folder).map_err(|error| copy_failed(&error))?;
        // Unlike `npm ci`, this also works from a lock file that has fallen behind.
        Ok(fetch(&["npm", "install", "--include=dev"], folder, &runtimes)
            .run("installing the dependencies")
            .await?)
    })
    .await?;
    files::copy(dependencies.path(), files::all_files(dependencies.path()), &copy)
        .map_err(|error| copy_failed(&error))?;

    let build = folders.build(&["npm", "run", "--if-present", "build"], &runtimes);
    build.with(&[("npm_config_update_notifier", "false")]).run("`npm run build`").await?;
    for root in [folders.folder, folders.workspace] {
        program.runtimes.search_first(root.join("node_modules/.bin"));
    }
    Ok(())
}
