//! Which files are analysed without being imported.

use std::fs;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mcpgate_model::{Gap, GapCode};

use super::disk::{Disk, join};
use super::module::is_build_file;
use super::opaque::{Opaque, is_code_file};
use super::tracked::Tracked;
use crate::front::Semantics;
use crate::language::Language;
use crate::{Part, Scope, Unread};

/// Far deeper than any source tree, and well short of the system's limit on a path.
const MAX_FOLDER_DEPTH: usize = 64;

const VENDORED: &[&str] = &[
    "node_modules",
    "vendor",
    "_vendor",
    "vendored",
    "third_party",
    "site-packages",
    "__pycache__",
];
const TESTS: &[&str] = &[
    "test",
    "tests",
    "__tests__",
    "__mocks__",
    "spec",
    "e2e",
    "testdata",
    "fixtures",
    "__fixtures__",
    "benches",
];
const SET_ASIDE: &[&str] = &["example", "examples", "samples", "docs", "coverage", "benchmarks"];
const BUILT: &[&str] = &["dist", "build", "out"];
const MANIFESTS: &[&str] = &[
    "go.mod",
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "requirements.txt",
    "server.json",
    "mcpgate.toml",
];

/// Each later tier is read only if no earlier one uses an SDK.
#[derive(Default)]
pub(super) struct Selection {
    pub(super) sources: Vec<String>,
    pub(super) built: Vec<String>,
    /// Examples and ignored files.
    pub(super) set_aside: Vec<String>,
    /// Source files that are not the server's own, and that it may import.
    pub(super) outside: Vec<String>,
    pub(super) entries: Vec<String>,
    pub(super) manifests: Vec<String>,
    /// The server's own files that are in no language which the analysis reads.
    pub(super) others: Vec<String>,
    /// Compiled files and links, outside the server's own folder too.
    pub(super) opaque: Vec<Opaque>,
    /// Folders that could not be listed.
    pub(super) unlisted: Vec<Unread>,
    pub(super) gaps: Vec<Gap>,
}

pub(super) fn select(disk: &Disk, scope: &Scope) -> Selection {
    let tracked = Tracked::of(&disk.root);
    let mut walk =
        Walk { disk, part: &scope.part, tracked, ignores: Vec::new(), found: Selection::default() };
    walk.folder("", false);
    let mut found = walk.found;
    for entry in scope.entry_files.iter().filter_map(|path| disk.file(path)) {
        if Language::of(&entry).is_some() {
            found.entries.push(source_of(&entry, disk).unwrap_or(entry));
        }
    }
    found.sources.extend(found.entries.iter().cloned());
    found
}

/// The source from which a file in `dist/` or beside its TypeScript twin was built.
pub(super) fn source_of(path: &str, disk: &Disk) -> Option<String> {
    let (stem, extension) = path.rsplit_once('.')?;
    let typed = match extension {
        "js" => "ts",
        "mjs" => "mts",
        "cjs" => "cts",
        _ => return None,
    };
    let parts: Vec<_> = stem.split('/').collect();
    let mut candidates = vec![format!("{stem}.{typed}")];
    if let Some(at) = parts.iter().position(|part| BUILT.contains(part) || *part == "lib") {
        let (before, after) = (parts[..at].join("/"), parts[at + 1..].join("/"));
        for twin in
            [format!("src/{after}.{typed}"), format!("src/{after}.ts"), format!("{after}.ts")]
        {
            candidates.extend(join(&before, &twin));
        }
    }
    candidates.iter().find_map(|candidate| disk.file(candidate))
}

struct Walk<'a> {
    disk: &'a Disk,
    part: &'a Part,
    tracked: Tracked,
    ignores: Vec<Gitignore>,
    found: Selection,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &str, is_ignored: bool) {
        let entries = match fs::read_dir(self.disk.root.join(folder)) {
            Ok(_) if self.ignores.len() > MAX_FOLDER_DEPTH => {
                let message =
                    format!("{folder} is over {MAX_FOLDER_DEPTH} folders deep and was skipped.");
                return self.gap(folder, Gap::new(GapCode::FolderTooDeep, message));
            }
            Ok(entries) => entries,
            Err(cause) => {
                let message = format!("Cannot list ./{folder}: {cause}.");
                let is_own = self.part.holds(Path::new(folder));
                let unread = Unread { code: GapCode::FileUnreadable, message };
                return self.found.unlisted.extend(is_own.then_some(unread));
            }
        };
        let mut entries: Vec<_> = entries.flatten().collect();
        entries.sort_by_key(fs::DirEntry::file_name);
        self.ignores.push(self.ignore_file(folder));
        for entry in entries.iter().filter(|entry| self.disk.is_wanted(&entry.path())) {
            let (Ok(kind), name) = (entry.file_type(), entry.file_name()) else { continue };
            let name = name.to_string_lossy();
            let Some(path) = join(folder, &name) else { continue };
            let is_ignored = is_ignored || self.is_ignored(&entry.path(), kind.is_dir());
            let leads_to_own = self.part.folder.starts_with(&path);
            if kind.is_symlink() {
                self.symlink(&path, is_ignored);
            } else if kind.is_dir()
                && (leads_to_own
                    || is_jvm_package(folder)
                    || !is_skipped_folder(&entry.path(), &name))
            {
                self.folder(&path, is_ignored);
            } else if kind.is_file() {
                self.file(path, &name, is_ignored);
            }
        }
        self.ignores.pop();
    }

    fn ignore_file(&self, folder: &str) -> Gitignore {
        let text = join(folder, ".gitignore").and_then(|path| self.disk.read_text(&path));
        let Some(text) = text else { return Gitignore::empty() };
        let mut builder = GitignoreBuilder::new(self.disk.root.join(folder));
        for line in text.lines() {
            // Git, too, skips a pattern that it cannot read.
            builder.add_line(None, line).ok();
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.ignores.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// A link is never followed. What it names inside the root is found in its own place.
    fn symlink(&mut self, path: &str, is_ignored: bool) {
        let full = self.disk.root.join(path);
        let problem = match full.canonicalize() {
            _ if VENDORED.iter().any(|name| path.ends_with(name)) => return,
            Err(_) => "is a broken symlink or a symlink loop",
            Ok(real) if full.starts_with(&real) => "is a symlink loop",
            // The file belongs to the package in which the link is, and no import leads to it.
            Ok(_) if Language::of(path).is_some_and(|it| Semantics::of(it).files_share_names) => {
                "is a symlink"
            }
            Ok(real) if real.starts_with(&self.disk.root) => return,
            Ok(real) if real.is_dir() || is_code_file(path) => "is a symlink out of the target",
            Ok(_) => return,
        };
        self.found.opaque.push(Opaque { is_ignored, ..Opaque::link(path, problem) });
    }

    fn gap(&mut self, path: &str, gap: Gap) {
        self.found.gaps.extend(self.part.holds(Path::new(path)).then_some(gap));
    }

    fn file(&mut self, path: String, name: &str, is_ignored: bool) {
        if MANIFESTS.contains(&name) || is_build_file(name) {
            return self.found.manifests.push(path);
        }
        let is_in_classes = Language::of(name).is_some_and(|it| Semantics::of(it).resolves_by_type);
        if is_test_or_types(name) || is_in_classes && is_class_test(&path) {
            return;
        }
        let own = Path::new(&path).strip_prefix(&self.part.folder).ok();
        let own = own.filter(|_| self.part.holds(Path::new(&path)));
        let Some(language) = Language::of(name) else {
            self.found.opaque.extend(Opaque::compiled(&path));
            let is_aside = || is_ignored && !self.tracked.contains(&path);
            let counts =
                own.is_some_and(|own| !is_example(own) && !is_other_test(own) && !is_aside());
            return self.found.others.extend(counts.then_some(path));
        };
        let Some(own) = own else { return self.found.outside.push(path) };
        let is_built = match language {
            Language::JavaScript => is_under(own, BUILT) || source_of(&path, self.disk).is_some(),
            Language::Python => path.contains("build/lib"),
            Language::Java | Language::Kotlin => is_before_sources(own, &["build", "target"]),
            Language::CSharp => is_under(own, &["obj"]),
            Language::Go | Language::Rust => false,
        };
        let tier = if is_built {
            &mut self.found.built
        } else if is_example(own) || (is_ignored && !self.tracked.contains(&path)) {
            &mut self.found.set_aside
        } else {
            &mut self.found.sources
        };
        tier.push(path);
    }
}

/// A package may have any name, so only the folders above `src` say what a file is.
fn is_before_sources(file: &Path, folders: &[&str]) -> bool {
    file.iter().take_while(|part| *part != "src").any(|part| folders.iter().any(|it| part == *it))
}

/// In a source set such as `jvmTest`, or in a project such as `Server.Tests`.
fn is_class_test(file: &str) -> bool {
    is_other_test(Path::new(super::disk::parent(file))) || file.contains("/testFixtures/")
}

fn is_under(file: &Path, folders: &[&str]) -> bool {
    file.iter().rev().skip(1).any(|part| folders.iter().any(|name| part == *name))
}

pub(super) fn is_example(file: impl AsRef<Path>) -> bool {
    match file.as_ref().to_str().and_then(Language::of) {
        Some(language) if language.is_jvm() => is_before_sources(file.as_ref(), SET_ASIDE),
        _ => is_under(file.as_ref(), SET_ASIDE),
    }
}

pub(crate) fn is_test(file: &str) -> bool {
    is_under(Path::new(file), TESTS) || file.rsplit('/').next().is_some_and(is_test_or_types)
}

/// By the customs of .NET, Swift and the JVM.
fn is_other_test(file: &Path) -> bool {
    let is_named = |name: &str| name.ends_with("Tests") || name.ends_with("Test");
    file.with_extension("").iter().filter_map(|name| name.to_str()).any(is_named)
}

fn is_jvm_package(folder: &str) -> bool {
    ["src/main/java", "src/main/kotlin"].iter().any(|sources| folder.contains(sources))
}

fn is_skipped_folder(path: &Path, name: &str) -> bool {
    let is_marked = || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists());
    name.starts_with('.') || VENDORED.contains(&name) || TESTS.contains(&name) || is_marked()
}

fn is_test_or_types(name: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    ["test_", "test-"].iter().any(|start| stem.starts_with(start))
        || ["conftest", "tests"].contains(&stem)
        || ["_test", ".test", ".spec", ".d"].iter().any(|ending| stem.ends_with(ending))
}
