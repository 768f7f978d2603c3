//! Whether a change can affect a server. In doubt it can.

use std::cell::LazyCell;

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Rules, Scope, Survey, files_read, is_source};

use super::Base;
use crate::prepare::manifest::Manifest;
use crate::{config, files, sequences};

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
const BUILD_SETTINGS: [&str; 3] = ["tsconfig", ".python-version", ".nvmrc"];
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
const CI_FILES: [&str; 5] =
    [".github", ".gitlab", ".gitlab-ci.yml", config::FILE_NAME, sequences::FILE_NAME];

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn is_dependency_file(path: &Path) -> bool {
    let name = name(path);
    DEPENDENCY_FILES.contains(&&*name)
        || ["requirements", "constraints"].iter().any(|start| name.starts_with(start))
}

/// Documents and CI settings. Other text may be a prompt, which a server loads without naming it.
fn is_inert(path: &Path) -> bool {
    let is_under = |names: &[&str]| path.iter().any(|part| names.iter().any(|name| part == *name));
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_document = || {
        let name = name(path).to_lowercase();
        let is_known = DOCUMENTS.iter().any(|known| name.split(['.', '-']).next() == Some(known));
        is_under(&DOCUMENT_FOLDERS) || (is_known || ending == "md") && path.iter().count() == 1
    };
    !is_source(&name(path)) && (is_under(&CI_FILES) || PROSE.contains(&&*ending) && is_document())
}

impl Base {
    /// `part` and `survey` are relative to the scanned folder.
    pub(super) fn touches(&self, part: &Part, survey: &Survey, rules: &Rules) -> bool {
        let root = &self.git.root;
        let own = part.beneath(&self.top);
        let text = LazyCell::new(|| self.own_text(part, survey));
        let imports = LazyCell::new(|| {
            let scope = Scope { root: root.clone(), part: own.clone(), ..Scope::default() };
            files_read(&scope, rules)
        });
        let manifest = LazyCell::new(|| Manifest::read(&root.join(&own.folder)));

        let is_above = |path: &Path| path.parent().is_some_and(|at| own.folder.starts_with(at));
        let is_named = |path: &Path| {
            let is_deleted_module = is_source(&name(path)) && !root.join(path).exists();
            let word = if is_deleted_module { path.with_extension("") } else { path.to_owned() };
            let is_near = own.holds(path) || is_above(path);
            text.contains(&name(&word))
                && (is_near || path.parent().is_some_and(|folder| text.contains(&name(folder))))
        };
        let is_imported = |path: &Path| {
            imports.as_ref().is_none_or(|all| all.iter().any(|it| Path::new(it).starts_with(path)))
        };
        let is_in_dependency = |path: &Path| {
            let mut outside = path.ancestors().skip(1).filter(|at| !own.folder.starts_with(at));
            outside.any(|at| {
                let package = Manifest::read(&root.join(at));
                package.name().is_some_and(|name| manifest.depends_on(name) || is_imported(at))
            })
        };
        let is_named_by_import = |path: &Path| {
            let shared = imports.iter().flatten().filter(|file| !own.holds(Path::new(file)));
            let mut texts = shared.filter_map(|file| files::read_beneath(root, file).ok());
            texts.any(|text| text.contains(&name(path)))
        };
        let is_direct = |path: &PathBuf| {
            let is_setting = BUILD_SETTINGS.iter().any(|start| name(path).starts_with(start));
            path.strip_prefix(&own.folder).is_ok_and(|inner| own.holds(path) && !is_inert(inner))
                || own.folder.starts_with(path)
                || is_above(path) && (is_dependency_file(path) || is_setting)
        };
        let is_indirect = |path: &PathBuf| {
            let is_code = is_source(&name(path)) || root.join(path).is_dir();
            let is_used = || if is_code { is_imported(path) } else { is_named_by_import(path) };
            let inner = path.strip_prefix(&own.folder).unwrap_or(path);
            is_named(path) || !is_inert(inner) && (is_in_dependency(path) || is_used())
        };
        self.changed.iter().any(is_direct) || self.changed.iter().any(is_indirect)
    }

    /// Whether the change alters what is installed for the server in `folder`.
    pub(super) fn changes_dependencies(&self, folder: &Path) -> bool {
        let is_above = |path: &&PathBuf| path.parent().is_some_and(|at| folder.starts_with(at));
        self.changed.iter().filter(is_above).any(|path| is_dependency_file(path))
    }

    /// The server's source and start command, in which it may name a file that it does not import.
    fn own_text(&self, part: &Part, survey: &Survey) -> String {
        let top = self.git.root.join(&self.top);
        let sources = survey.sources.iter().map(PathBuf::from);
        let own = sources.filter(|path| part.holds(path) && !is_dependency_file(path));
        let texts = own.filter_map(|path| files::read_beneath(&top, path).ok());
        let config = self.gate_file(&self.top.join(&part.folder).join(config::FILE_NAME));
        texts.chain(config.ok().flatten()).collect()
    }
}
