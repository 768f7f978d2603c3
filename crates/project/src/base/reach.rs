//! What a server may use of its repository: the code that it imports, and whatever it names.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Rules, Scope, files_read, is_source, names_in, paths_in};

use super::kinds::{is_dependency_file, is_document, is_lock_file, is_test, name};
use crate::files::{self, CONFIG_FILE};

/// A larger file that is not code is data, and tells the server nothing about where to look.
const MAX_SETTINGS_BYTES: u64 = 256 << 10;

/// Paths are relative to the root.
#[derive(Clone, Default)]
pub struct Reach {
    /// Its own source files, and all that they import.
    pub read: BTreeSet<PathBuf>,
    /// Those that are part of the running server.
    pub(super) run: BTreeSet<PathBuf>,
    /// Where its links lead.
    pub(super) linked: BTreeSet<PathBuf>,
    /// Its code, its settings and the way it is started.
    pub(super) text: String,
    /// The pieces of the paths in `text`, and of those that lead out of its manifests' folders.
    pub(super) names: BTreeSet<String>,
    /// Whether a file could not be read, which may name anything.
    pub(super) is_partial: bool,
}

/// What the servers beneath a folder reach. Finding that out parses every file, so it is done once.
pub struct Imports {
    root: PathBuf,
    known: RefCell<Vec<(Part, Reach)>>,
}

impl Imports {
    pub fn beneath(root: &Path) -> Self {
        Self { root: root.to_owned(), known: RefCell::default() }
    }

    /// `start` is the server's command and variables.
    pub fn reach(&self, part: &Part, start: &str, rules: &Rules) -> Reach {
        let mut known = self.known.borrow_mut();
        let at = known.iter().position(|(own, _)| own == part).unwrap_or_else(|| {
            known.push((part.clone(), Reach::of(&self.root, part, rules)));
            known.len() - 1
        });
        let mut reach = known[at].1.clone();
        reach.add(start, false);
        reach
    }
}

impl Reach {
    fn of(root: &Path, part: &Part, rules: &Rules) -> Self {
        let scope = Scope { root: root.to_owned(), part: part.clone(), ..Scope::default() };
        let Some(imported) = files_read(&scope, rules) else {
            return Self { is_partial: true, ..Self::default() };
        };
        let mut reach = Self::default();
        for (path, is_run) in &imported {
            let text = reach.text_of(root, path.as_ref());
            reach.add(&text, true);
            reach.run.extend(is_run.then(|| PathBuf::from(path)));
            reach.read.insert(path.into());
        }
        for entry in files::own_files(&root.join(&part.folder)) {
            let Some(path) = entry.path().strip_prefix(root).ok().filter(|it| part.holds(it))
            else {
                continue;
            };
            let inner = path.strip_prefix(&part.folder).unwrap_or(path);
            let is_small = || entry.metadata().is_ok_and(|it| it.len() <= MAX_SETTINGS_BYTES);

            if entry.path_is_symlink() {
                let target = std::fs::read_link(entry.path()).unwrap_or_default();
                // What it leads to may be what the change deletes.
                let next = files::lexical(&entry.path().with_file_name("").join(target));
                let ends = entry.path().canonicalize().into_iter().chain([next]);
                reach.linked.extend(ends.filter_map(|it| Some(it.strip_prefix(root).ok()?.into())));
            } else if !entry.file_type().is_file() || !is_setting(inner) || !is_small() {
                continue;
            } else if is_dependency_file(path) || path.ends_with(CONFIG_FILE) {
                // These also name the server's documents, and its own place in the repository.
                let text = reach.text_of(root, path);
                let outward = paths_in(&text, false).filter(|path| path.contains("../"));
                outward.for_each(|path| reach.add(path, false));
            } else {
                let text = reach.text_of(root, path);
                reach.add(&text, name(path).ends_with(".json"));
            }
        }
        reach
    }

    fn text_of(&mut self, root: &Path, path: &Path) -> String {
        files::read_beneath(root, path).inspect_err(|_| self.is_partial = true).unwrap_or_default()
    }

    fn add(&mut self, text: &str, is_code: bool) {
        self.names.extend(names_in(text, is_code).map(str::to_owned));
        self.text.extend([text, "\n"]);
    }

    pub(super) fn names(&self, name: impl AsRef<Path>) -> bool {
        self.names.contains(&*name.as_ref().to_string_lossy())
    }
}

/// Whether a file of the server's own may say where its code or data is.
fn is_setting(path: &Path) -> bool {
    let is_hidden = path.iter().rev().skip(1).any(|it| it.to_string_lossy().starts_with('.'));
    let is_for_tools = name(path).ends_with("ignore") || is_lock_file(path);
    !(is_source(&name(path)) || is_document(path) || is_test(path) || is_hidden || is_for_tools)
}

/// Whether a server in the scanned folder, which is `inner` in that of `imports`, runs code from beside it.
/// With `start`, also whether it may read data from there.
pub fn reaches_outside(
    (imports, inner): (&Imports, &Path),
    part: &Part,
    start: Option<&str>,
    rules: &Rules,
) -> bool {
    let part = part.beneath(inner);
    let (outer, reach) = (&imports.root, imports.reach(&part, start.unwrap_or_default(), rules));
    // A name that the server's own folder has too is taken to mean that.
    let is_foreign = |name: &&String| {
        let is_in = |folder: &Path| outer.join(folder).join(name).symlink_metadata().is_ok();
        let is_own = is_in(&part.folder) || part.folder.iter().any(|it| it == name.as_str());
        *name != ".git" && !is_own && inner.ancestors().skip(1).any(is_in)
    };
    reach.read.iter().chain(&reach.linked).any(|file| !file.starts_with(inner))
        || start.is_some() && reach.names.iter().any(|name| is_foreign(&name))
}
