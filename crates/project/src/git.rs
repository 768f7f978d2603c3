//! Asks git for raw objects and names. A repository's own settings may name programs to run, as
//! hooks, filters, a file monitor or a remote to fetch from, so all of those are switched off.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mcpgate_model::UsageError;

/// The work tree's owner is not checked, since in CI it is another user's and nothing of it is run.
const SETTINGS: [(&str, &str); 4] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.untrackedCache", "false"),
    ("safe.directory", "*"),
];
const SWITCHES: [(&str, &str); 6] = [
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
];
/// A hook that runs mcpgate has these set, for a repository that may not be the target's.
const INHERITED: [&str; 5] = [
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_CONFIG_PARAMETERS",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Program,
    Link,
    Submodule,
}

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) id: String,
}

pub(crate) type Tree = BTreeMap<PathBuf, Object>;

pub struct Git {
    pub(crate) root: PathBuf,
    settings: Vec<(String, String)>,
}

fn failure(cause: impl std::fmt::Display) -> UsageError {
    UsageError(format!("`--base` needs git to read the repository: {cause}"))
}

fn records(output: &[u8]) -> impl Iterator<Item = String> {
    let records = output.split(|&byte| byte == 0).filter(|record| !record.is_empty());
    records.map(|record| String::from_utf8_lossy(record).into_owned())
}

impl Git {
    pub fn at(root: &Path) -> Result<Self, UsageError> {
        let settings = SETTINGS.map(|(key, value)| (key.to_owned(), value.to_owned())).to_vec();
        let mut git = Self { root: root.to_owned(), settings };
        let keys = git.output(&["config", "--list", "--name-only", "-z"])?;
        let filters = records(&keys).filter(|key| key.starts_with("filter."));
        git.settings.extend(filters.map(|key| (key, String::new())));
        Ok(git)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.root).stdin(Stdio::null()).envs(SWITCHES);
        for name in INHERITED {
            command.env_remove(name);
        }
        // Relative, because a resolved path on Windows has a prefix that git may not take.
        command.env("GIT_DIR", ".git").env("GIT_WORK_TREE", ".");
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command
    }

    fn output(&self, arguments: &[&str]) -> Result<Vec<u8>, UsageError> {
        let output = self.command(arguments).output().map_err(failure)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(failure(String::from_utf8_lossy(&output.stderr).trim()))
    }

    /// Its output, trimmed. `None` if it fails.
    pub fn line(&self, arguments: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.output(arguments).ok()?).trim().to_owned())
    }

    pub fn commit(&self, revision: &str) -> Option<String> {
        let verified = |name: &str| self.line(&["rev-parse", "--verify", "--end-of-options", name]);
        verified(&format!("{}^{{commit}}", verified(revision)?))
    }

    /// Where the checked-out history left that of `commit`.
    pub(crate) fn fork_point(&self, commit: &str) -> Option<String> {
        self.line(&["merge-base", commit, "HEAD"])
    }

    pub(crate) fn is_shallow(&self) -> bool {
        self.line(&["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true")
    }

    pub(crate) fn tree(&self, commit: &str) -> Result<Tree, UsageError> {
        let entry = |record: String| {
            let (head, path) = record.split_once('\t')?;
            let kind = match head.split(' ').next()? {
                "100755" => Kind::Program,
                "120000" => Kind::Link,
                "160000" => Kind::Submodule,
                _ => Kind::File,
            };
            Some((path.into(), Object { kind, id: head.rsplit(' ').next()?.to_owned() }))
        };
        let listing = self.output(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        Ok(records(&listing).filter_map(entry).collect())
    }

    pub(crate) fn tracked(&self) -> Result<BTreeSet<PathBuf>, UsageError> {
        Ok(records(&self.output(&["ls-files", "-z"])?).map(PathBuf::from).collect())
    }

    /// What differs between `commit` and the work tree: committed, staged, edited or untracked.
    pub(crate) fn changed_since(&self, commit: &str) -> Result<BTreeSet<PathBuf>, UsageError> {
        // `dirty` keeps git out of submodules, whose settings are their own.
        let common = ["-z", "--no-renames", "--ignore-submodules=dirty"];
        let run = |start: &[&str], end: &[&str]| self.output(&[start, &common, end].concat());
        let staged = run(&["diff-index", "--cached", "--name-only"], &[commit, "--"])?;
        let edited = run(&["status", "--porcelain", "--untracked-files=all"], &[])?;
        let edited = records(&edited).filter_map(|record| Some(record.get(3..)?.to_owned()));
        Ok(records(&staged).chain(edited).map(PathBuf::from).collect())
    }

    /// Hands over each object's bytes, in order.
    pub(crate) fn read(
        &self,
        objects: &[&Object],
        mut take: impl FnMut(usize, &mut dyn Read) -> io::Result<()>,
    ) -> Result<(), UsageError> {
        let mut command = self.command(&["cat-file", "--batch"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(failure)?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(failure("it has no output"));
        };
        let wanted: String = objects.iter().flat_map(|object| [&object.id, "\n"]).collect();
        std::thread::spawn(move || input.write_all(wanted.as_bytes()));
        let mut output = BufReader::new(output);
        let outcome = (0..objects.len()).try_for_each(|index| {
            let mut header = String::new();
            output.read_line(&mut header)?;
            let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
            let mut bytes = output.by_ref().take(size.ok_or_else(partial_clone)?);
            take(index, &mut bytes)?;
            io::copy(&mut bytes, &mut io::sink())?;
            output.read_exact(&mut [0])
        });
        drop(output);
        let _ = child.wait();
        outcome.map_err(|cause| UsageError(format!("cannot read the base's files: {cause}")))
    }
}

fn partial_clone() -> io::Error {
    io::Error::other("the clone lacks them; clone without `--filter`, as mcpgate fetches nothing")
}
