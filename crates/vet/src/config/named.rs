//! What a project's own client configs start from among its files.

use std::path::{Path, PathBuf};

use mcpgate_project::files;
use mcpgate_project::manifest::module_files;

use super::entry::{Entry, find};
use super::launch::{self, Code, What};
use super::references::PROJECT;
use super::rules::RULES;
use crate::document;

/// Each config in `top` with a file or folder that it runs a server from. Both are relative to `top`.
pub fn started_in(top: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut all = Vec::new();
    for config in RULES.names.configs.iter().map(Path::new) {
        let text = files::read_beneath(top, config).unwrap_or_default();
        let entries = document::parse(&text, config).ok().and_then(|roots| find(&roots));
        let started = entries.iter().flatten().filter_map(|entry| started(entry, top));
        all.extend(started.map(|path| (config.to_owned(), path)));
    }
    all
}

fn started(entry: &Entry, top: &Path) -> Option<PathBuf> {
    let (launch, Ok(What::Local(code))) = launch::launch_of(entry) else { return None };
    let joined = |folder: &Path, text: &str| match text.strip_prefix(PROJECT) {
        Some(rest) => top.join(rest.trim_start_matches('/')),
        None => folder.join(text),
    };
    let folder = launch.folders.iter().fold(top.to_owned(), |folder, next| joined(&folder, next));
    let files = match &code {
        Code::Script { file, .. } | Code::Program(file) => vec![joined(&folder, file)],
        Code::Module(name) => {
            let files = module_files(name);
            [folder.clone(), folder.join("src")]
                .iter()
                .flat_map(|at| files.iter().map(|it| at.join(it)))
                .collect()
        }
        Code::Project | Code::ProjectScript { .. } => Vec::new(),
    };
    let beneath =
        |path: PathBuf| Some(path.canonicalize().ok()?.strip_prefix(top).ok()?.to_owned());
    let path = files.into_iter().chain([folder]).find_map(beneath)?;
    (!entry.is_disabled && path != Path::new("")).then_some(path)
}
