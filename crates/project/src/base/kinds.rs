//! What a file is for, as far as its path tells.

use std::path::Path;

use mcpgate_core_analysis::{is_build_file, is_source};

use crate::files::{CONFIG_FILE, SEQUENCES_FILE};

/// Files that decide what is installed. One in a folder above a server's counts for it too.
const DEPENDENCY_FILES: [&str; 22] = [
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "yarn.lock",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "bun.lock",
    "bun.lockb",
    "pyproject.toml",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "Pipfile",
    "Pipfile.lock",
    "setup.py",
    "setup.cfg",
    "Cargo.toml",
    "Cargo.lock",
    "go.mod",
    "go.sum",
    "go.work",
];
const DOCUMENTS: [&str; 11] = [
    "readme",
    "changelog",
    "changes",
    "license",
    "licence",
    "notice",
    "authors",
    "contributing",
    "security",
    "code_of_conduct",
    "codeowners",
];
const PROSE: [&str; 11] =
    ["", "md", "mdx", "rst", "txt", "adoc", "png", "jpg", "jpeg", "gif", "svg"];
const DOCUMENT_FOLDERS: [&str; 2] = ["docs", "doc"];
const CI_FILES: [&str; 7] = [
    ".github",
    ".gitlab",
    ".gitlab-ci.yml",
    ".editorconfig",
    ".pre-commit-config.yaml",
    CONFIG_FILE,
    SEQUENCES_FILE,
];
const TEST_FOLDERS: [&str; 4] = ["test", "tests", "__tests__", "e2e"];

pub(super) fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn is_dependency_file(path: &Path) -> bool {
    let name = name(path);
    DEPENDENCY_FILES.contains(&&*name)
        || is_build_file(&name)
        || ["requirements", "constraints"].iter().any(|start| name.starts_with(start))
}

pub(super) fn is_lock_file(path: &Path) -> bool {
    let name = name(path);
    is_dependency_file(path) && ["lock", "shrinkwrap", ".sum"].iter().any(|it| name.contains(it))
}

pub(super) fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_under(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|part| names.iter().any(|name| part == *name))
}

pub(super) fn is_test(path: &Path) -> bool {
    is_under(path, &TEST_FOLDERS)
}

/// A README, a licence or the like.
pub(super) fn is_for_people(path: &Path) -> bool {
    let name = name(path).to_lowercase();
    PROSE.contains(&&*ending(path))
        && DOCUMENTS.iter().any(|known| name.split(['.', '-']).next() == Some(known))
}

/// Prose or a picture. A `.txt` file or one with no ending may be anything.
pub(super) fn is_document(path: &Path) -> bool {
    let ending = ending(path);
    is_for_people(path) || PROSE.contains(&&*ending) && !["", "txt"].contains(&&*ending)
}

/// Documents and CI settings, by their path in a server's folder. Other text there may be a prompt,
/// which the server loads without naming it.
pub(super) fn is_inert(path: &Path) -> bool {
    let is_on_top = (is_for_people(path) || ending(path) == "md") && path.iter().count() == 1;
    let is_manual = PROSE.contains(&&*ending(path)) && is_under(path, &DOCUMENT_FOLDERS);
    !is_source(&name(path)) && (is_under(path, &CI_FILES) || is_on_top || is_manual)
}

/// Whether two source files are in one language.
pub(super) fn is_same_language(left: &Path, right: &Path) -> bool {
    let family = |path| Some(ending(path)).filter(|it| !it.contains("js") && !it.contains("ts"));
    family(left) == family(right)
}
