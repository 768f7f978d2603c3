//! Has a project's own manager install its dependencies into the cache.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode};
use mcpgate_sandbox::MountMode;

use super::fetch;
use super::manager::{Choice, Manager};
use super::packages::Packages;
use super::runtime::Node;
use super::scripts::{self, Tree};
use super::stage::stage;
use super::tool::Tool;
use crate::cache::{self, Installed};
use crate::files;
use crate::install::job::{Job, stale};
use crate::install::rules::RULES;
use crate::install::staged::{STAGED_FOLDER, copy_failed, staged_path};
use crate::install::step::Failed;
use crate::install::user::{NPM, UserSettings};
use crate::runtime::Runtimes;

const GUARD: &str = "/run/no_programs.cjs";

pub(super) struct Dependencies<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) packages: &'a Packages,
    pub(super) choice: &'a Choice,
    pub(super) node: &'a Node,
    pub(super) tool: &'a Tool,
    pub(super) runtimes: &'a Runtimes,
}

impl Dependencies<'_> {
    /// The entry has the project's shape, with what was installed and the settings that go with it.
    pub(super) async fn install(&self) -> Result<(Installed, Vec<Gap>), Gap> {
        let mut gaps = Vec::new();
        let installed = match (self.entry(self.choice.lock.is_some()).await, self.choice.lock) {
            (Err(failed), Some(lock))
                if failed.gap.code == GapCode::LockNotFollowed || RULES.says_stale(&failed.log) =>
            {
                gaps.push(stale(&self.job.name_of(lock), self.choice.manager.program()));
                self.entry(false).await
            }
            (installed, _) => installed,
        };
        let installed = installed.map_err(|failed| failed.gap)?;
        gaps.extend(installed.gaps.clone());
        Ok((installed, gaps))
    }

    /// The members to install for. A root may build any of them.
    fn members(&self) -> Vec<PathBuf> {
        let Job { root, folder, .. } = self.job;
        let mut needed = self.packages.needed_by(folder);
        needed.retain(|it| {
            folder != root && it != root && self.packages.members.values().any(|own| own == it)
        });
        needed.iter().filter_map(|it| Some(it.strip_prefix(root).ok()?.to_owned())).collect()
    }

    async fn entry(&self, is_frozen: bool) -> Result<Installed, Failed> {
        let Self { job, choice, node, tool, runtimes, .. } = *self;
        let members = self.members();
        let only = (choice.manager.is_yarn() && !members.is_empty())
            .then(|| self.packages.only_for(&[job.folder, job.root]));
        let packages = only.as_ref().unwrap_or(self.packages);
        let staged =
            stage((job.project, job.root), &job.setup.withheld, packages, choice, is_frozen)?;
        let mut words = choice.manager.install(is_frozen, &members);
        let as_of = job.setup.as_of.as_ref().filter(|_| choice.manager == Manager::Npm);
        words.extend(as_of.map(|time| format!("--before={time}")));
        let root = staged_path(&job.inner(job.root));
        let key = [&tool.label, &scripts::key(node), &UserSettings::key(NPM), &staged.digest()];
        let key = key
            .into_iter()
            .cloned()
            .chain([files::slashed(&root), cache::day_unless(is_frozen)])
            .chain(words.clone());
        cache::noted_entry(Some(key.collect()), async |tree| {
            let from = choice.lock.map(|lock| format!(" from {lock}")).unwrap_or_default();
            let doing = format!("installing the dependencies{from} with {}", tool.label);
            (job.progress)(&doing);
            staged.write(tree)?;
            let mut step = fetch::step(&[tool.command.clone(), words].concat(), runtimes);
            if choice.manager.is_yarn() {
                step = step.planting(GUARD, include_str!("no_programs.cjs"));
                step.spec.command.insert(1, format!("--require={GUARD}"));
            }
            step.showing(tree, STAGED_FOLDER, MountMode::Writable).at(&root).run(&doing).await?;
            fetch::check(tree)?;
            if is_frozen && choice.manager.is_yarn() {
                check_yarn_lock(job.root, &files::joined(tree, &job.inner(job.root)))?;
            }
            let installed =
                Tree { on_host: tree, in_jail: Path::new(STAGED_FOLDER), node, runtimes };
            let gaps = installed.run_all(&scripts::scripted(tree), job.progress).await?;
            keep_only_installed(tree, choice.lock).map_err(copy_failed)?;
            Ok(gaps)
        })
        .await
    }
}

/// Fails as a frozen install does, when Yarn had to add to its lock file.
fn check_yarn_lock(own: &Path, installed: &Path) -> Result<(), Gap> {
    let ranges = |folder| {
        let text = files::read_beneath(folder, "yarn.lock").unwrap_or_default();
        let headings = text.lines().filter(|line| !line.starts_with([' ', '#']));
        let ranges = headings.flat_map(|line| line.split(", "));
        BTreeSet::from_iter(ranges.map(|it| it.trim_matches(['"', ':', ' ']).to_owned()))
    };
    if ranges(installed).difference(&ranges(own)).all(String::is_empty) {
        return Ok(());
    }
    Err(stale("yarn.lock", "yarn"))
}

/// Leaves only what the manager installed, so that no script's file takes the place of one of the
/// project's. The lock file and the settings stay, since a manager that runs a script compares them
/// with what is installed.
fn keep_only_installed(tree: &Path, lock: Option<&str>) -> std::io::Result<()> {
    let kept = [".npmrc", ".yarnrc.yml", "pnpm-workspace.yaml", "yarn.lock", "install-state.gz"];
    let walk = walkdir::WalkDir::new(tree).min_depth(1).into_iter();
    let others =
        walk.filter_entry(|it| it.file_name() != "node_modules").collect::<Result<Vec<_>, _>>()?;
    for entry in others.iter().rev() {
        if entry.file_type().is_dir() {
            // One that holds something stays.
            let _ = fs::remove_dir(entry.path());
        } else if !kept.into_iter().chain(lock).any(|name| entry.file_name() == name) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
