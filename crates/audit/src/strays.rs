//! Servers that are known to be there, and that no audit would cover.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Rules, Stranger, Survey, is_source};
use mcpgate_model::Gap;

use crate::discover::{holder, is_installed};
use crate::{files, vet};

pub(crate) struct Stray {
    pub(crate) file: PathBuf,
    /// The client's config that starts it.
    pub(crate) config: Option<PathBuf>,
    pub(crate) gap: Gap,
}

impl Stray {
    fn new(file: &Path, config: Option<PathBuf>, why: &str) -> Self {
        let message = format!(
            "{} {why}, and was not audited; give it a folder of its own with its `command` in an mcpgate.toml, or name it in `exclude`",
            files::slashed(file)
        );
        Self { file: file.to_owned(), config, gap: Gap::blocking("server-not-audited", message) }
    }
}

/// `folders` are those of the servers that are audited. One folder's audit covers one server.
pub(crate) fn find(
    top: &Path,
    survey: &Survey,
    folders: &BTreeSet<PathBuf>,
    rules: &Rules,
) -> Vec<Stray> {
    let is_taken = |folder: &PathBuf| {
        survey.creators.iter().any(|file| holder(folders, Path::new(file)) == Some(folder))
    };
    let mut strays = Vec::new();
    for stranger in &survey.strangers {
        let file = Path::new(&stranger.path);
        if holder(folders, file).is_some_and(is_taken)
            && !is_library(top, stranger, &survey.sources)
        {
            strays.push(Stray::new(file, None, &format!("makes an MCP server {}", stranger.what)));
        }
    }
    for (config, file) in vet::started_in(top) {
        let name = files::slashed(&file);
        let is_covered = match holder(folders, &file) {
            Some(folder) => is_source(&name) || !is_taken(folder),
            // It may do no more than start one of them.
            None => files::read_beneath(top, &file).is_ok_and(|text| {
                folders.iter().filter_map(|it| it.file_name()?.to_str()).any(|it| text.contains(it))
            }),
        };
        // A shell script, as a rule, sets a variable and starts somebody else's server.
        let is_code = rules.may_be_other_server(&name) && !name.ends_with(".sh");
        let is_known = strays.iter().any(|stray| stray.file == file);
        if is_code && !is_covered && !is_known && !is_installed(&file) {
            let why = format!("is started as an MCP server by {}", files::slashed(&config));
            strays.push(Stray::new(&file, Some(config), &why));
        }
    }
    strays
}

/// Whether it is a module that one of `users` is built on.
pub(crate) fn is_library(top: &Path, stranger: &Stranger, users: &[String]) -> bool {
    let file = Path::new(&stranger.path);
    let stem = file.with_extension("");
    let is_index = ["index", "__init__", "mod", "lib"].iter().any(|name| stem.ends_with(name));
    // Go imports folders, as the others do for an index.
    let is_go = stranger.path.ends_with(".go");
    let module = if is_go || is_index { file.parent() } else { Some(&*stem) };
    let module = module.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let imports = |line: &str| {
        !module.is_empty()
            && (is_go
                || ["import", "from", "require", "mod ", "use "].iter().any(|it| line.contains(it)))
            && line
                .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
                .any(|it| it == module)
    };
    let is_user = |user: &String| {
        is_go && Path::new(user).parent() == file.parent()
            || files::read_beneath(top, user).is_ok_and(|text| text.lines().any(imports))
    };
    stranger.may_be_library
        && is_source(&stranger.path)
        && users.iter().filter(|user| **user != stranger.path).any(is_user)
}
