//! Chooses among the Pythons or Nodes on this machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use mcpgate_model::{Gap, GapCode};
use regex::regex;

use super::rules::RULES;
use super::step::Step;
use crate::files::children;
use crate::runtime::Runtimes;

pub(super) type Version = [u64; 3];

#[derive(Clone)]
pub(super) struct Interpreter {
    name: &'static str,
    pub(super) file: PathBuf,
    pub(super) version: Version,
    /// What a jail needs in order to run it.
    pub(super) runtimes: Runtimes,
}

impl Interpreter {
    /// It is asked in a jail, since it may be an image's.
    pub(super) async fn at(
        name: &'static str,
        file: PathBuf,
        mut runtimes: Runtimes,
    ) -> Result<Option<Self>, Gap> {
        runtimes.add_interpreter(&file);
        let version = version_of(&file, &runtimes).await?;
        Ok(version.map(|version| Self { name, file, version, runtimes }))
    }

    pub(super) fn program(&self) -> &str {
        self.file.to_str().unwrap_or(self.name)
    }

    /// What is installed for one does not serve another.
    pub(super) fn key(&self) -> String {
        format!("{self} {}", self.file.display())
    }
}

impl fmt::Display for Interpreter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.name, dotted(self.version))
    }
}

pub(super) fn dotted([major, minor, patch]: Version) -> String {
    format!("{major}.{minor}.{patch}")
}

/// `None` for a program that does not run.
pub(super) async fn version_of(file: &Path, runtimes: &Runtimes) -> Result<Option<Version>, Gap> {
    let step = Step::offline(&[&file.to_string_lossy(), "--version"], runtimes);
    let said = match step.run("asking for a version").await {
        Err(failed) if failed.gap.code == GapCode::NoJail => return Err(failed.gap),
        said => said.unwrap_or_default(),
    };
    let numbers = regex!(r"(\d+)\.(\d+)\.(\d+)").captures(&said).map(|found| found.extract().1);
    Ok(numbers.map(|numbers| numbers.map(|number| number.parse().unwrap_or(u64::MAX))))
}

/// The usual one alone if that `suits`, else all, the likeliest first. After the usual one come the
/// newer ones and then the older, each by nearness, since those have the most built packages.
pub(super) async fn on_this_machine(
    name: &'static str,
    program: &str,
    suits: impl Fn(Version) -> bool,
) -> Result<Vec<Interpreter>, Gap> {
    // A `PATH` with none at all is taken as meant.
    let Some(file) = Runtimes::default().add_program(program) else { return Ok(Vec::new()) };
    let usual = Interpreter::at(name, file, Runtimes::default()).await?;
    if usual.as_ref().is_some_and(|usual| suits(usual.version)) {
        return Ok(usual.into_iter().collect());
    }
    let mut others = Vec::new();
    for file in copies(program) {
        others.extend(Interpreter::at(name, file, Runtimes::default()).await?);
    }
    let from = usual.as_ref().map_or([u64::MAX; 3], |usual| usual.version);
    others.sort_by_key(|other| match other.version {
        newer if newer >= from => (false, newer),
        older => (true, older.map(|number| u64::MAX - number)),
    });
    let mut all: Vec<_> = usual.into_iter().chain(others).collect();
    all.dedup_by_key(|it| it.version);
    Ok(all)
}

/// Also under a name such as `python3.12`.
fn copies(program: &str) -> BTreeSet<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter(|it| it.is_absolute() && !it.ends_with("shims"));
    let folders = on_path.chain(RULES.interpreter_folders.iter().flat_map(|it| expand(it)));
    let is_copy = |file: &PathBuf| {
        let rest = file.file_name().and_then(|name| name.to_str()?.strip_prefix(program));
        rest.is_some_and(|rest| regex!(r"^(\.\d+)?$").is_match(rest))
    };
    folders.flat_map(children).filter(is_copy).filter_map(|file| file.canonicalize().ok()).collect()
}

fn expand(pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![PathBuf::from("/")], |folders, part| match part {
        "~" => env::home_dir().into_iter().collect(),
        "*" => folders.into_iter().flat_map(children).collect(),
        name => folders.iter().map(|folder| folder.join(name)).collect(),
    })
}

/// What the machine has, for a message.
pub(super) fn listed(found: &[Interpreter]) -> String {
    let versions: BTreeSet<_> = found.iter().map(|it| it.version).collect();
    let versions: Vec<_> = versions.into_iter().map(dotted).collect();
    if versions.is_empty() { "none".to_owned() } else { versions.join(", ") }
}
