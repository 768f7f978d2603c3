//! The jail in which a Node package manager downloads.

use std::path::Path;

use mcpgate_model::{Gap, GapCode, Progress};
use mcpgate_sandbox::MountMode;
use mcpgate_sandbox::world::HOME;

use super::runtime::Node;
use crate::cache::{self, Installed};
use crate::files;
use crate::install::job::PACKAGE_FOLDER;
use crate::install::step::{Failed, Step};
use crate::install::user::{NPM, UserSettings};
use crate::runtime::{Runtimes, system_copies};

/// As variables, these also bind the npm that npm starts to prepare a git dependency, and they win
/// over any `.npmrc` that it finds there.
const NO_SCRIPTS: &[(&str, &str)] = &[
    ("npm_config_ignore_scripts", "true"),
    ("npm_config_script_shell", "/bin/false"),
    ("npm_config_git", "/bin/false"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_loglevel", "error"),
    ("npm_config_engine_strict", "false"),
    ("npm_config_cache", "/tmp/npm"),
    ("XDG_CACHE_HOME", "/tmp/cache"),
    ("YARN_ENABLE_SCRIPTS", "false"),
];
/// Keeps each manager from looking for another release of itself, or installing before a script.
pub(super) const STAY_PUT: &[(&str, &str)] = &[
    ("npm_config_update_notifier", "false"),
    ("npm_config_manage_package_manager_versions", "false"),
    ("npm_config_package_manager_strict", "false"),
    ("pnpm_config_update_notifier", "false"),
    ("pnpm_config_pm_on_fail", "ignore"),
    ("pnpm_config_runtime_on_fail", "ignore"),
    ("pnpm_config_verify_deps_before_run", "false"),
    ("SKIP_YARN_COREPACK_CHECK", "1"),
    ("YARN_IGNORE_PATH", "1"),
    ("YARN_ENABLE_TELEMETRY", "false"),
];
/// Every manager runs scripts through a shell, and prepares what it has cloned.
const RUNNERS: [&str; 4] = ["sh", "bash", "git", "ssh"];
/// Lies beside the user's settings. A manager copies any folder that a `file:` dependency names.
const CANARY: &str = "mcpgate-home-was-copied";

pub(super) fn step(command: &[String], runtimes: &Runtimes) -> Step {
    let command: Vec<_> = command.iter().map(String::as_str).collect();
    let mut step = Step::fetch(&command, runtimes, NPM).with(NO_SCRIPTS).with(STAY_PUT);
    step.spec.hidden.extend(RUNNERS.into_iter().flat_map(system_copies));
    let is_named = |name: &String| name.eq_ignore_ascii_case("NPM_CONFIG_USERCONFIG");
    let named = step.spec.environment.iter().filter(|(name, _)| is_named(name));
    let beside = named.map(|(_, file)| Path::new(file).with_file_name(CANARY));
    let beside = beside.filter(|file| file.is_absolute() && !Runtimes::is_system(file));
    let canaries: Vec<_> = beside.chain([Path::new(HOME).join(CANARY)]).collect();
    canaries.iter().fold(step, |step, file| step.planting(&file.to_string_lossy(), ""))
}

/// Refuses an install that has taken in the user's settings, which the server could then read.
pub(super) fn check(tree: &Path) -> Result<(), Gap> {
    let Some(copied) = files::all_files(tree).find(|file| file.file_name() == CANARY) else {
        return Ok(());
    };
    let place = copied.path().strip_prefix(tree).unwrap_or(tree).with_file_name("");
    let message = format!(
        "the install was thrown away: {} is a copy of the folder that holds your registry settings",
        place.display()
    );
    Err(Gap::new(GapCode::InstallFailed, message))
}

/// Packages from the registry, in the `node_modules` of a folder of their own. Only with `kept`,
/// which goes into its key, does it stay in the cache.
pub(super) async fn packages(
    node: &Node,
    requirements: &[String],
    as_of: Option<&str>,
    kept: Option<String>,
    (doing, progress): (&str, Progress<'_>),
) -> Result<Installed, Failed> {
    let mut words =
        ["install", "--omit=dev", "--prefix", PACKAGE_FOLDER].map(String::from).to_vec();
    words.extend(as_of.map(|time| format!("--before={time}")));
    words.extend(["--".to_owned()].into_iter().chain(requirements.iter().cloned()));
    let key = kept
        .map(|kept| [vec!["npm".to_owned(), kept, UserSettings::key(NPM)], words.clone()].concat());
    cache::entry(key, async |folder| {
        progress(doing);
        let step = step(&[node.npm(), words].concat(), &node.runtimes);
        let step = step.showing(folder, PACKAGE_FOLDER, MountMode::Writable).at(PACKAGE_FOLDER);
        step.run(doing).await?;
        Ok(check(folder)?)
    })
    .await
}
