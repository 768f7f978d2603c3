//! Servers that are known to be there, and that no audit would cover.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Survey, is_source};
use mcpgate_model::{Gap, GapCode};

use super::{Search, holder, is_installed, is_library};
use crate::files;

pub struct Unaudited {
    pub file: PathBuf,
    /// The client's config that starts it.
    pub(crate) config: Option<PathBuf>,
    pub gap: Gap,
}

impl Unaudited {
    fn new(file: &Path, config: Option<PathBuf>, why: &str) -> Self {
        let message = format!(
            "{} {why}, and was not audited; give it a folder of its own with its `command` in an mcpgate.toml, or name it in `exclude`",
            files::slashed(file)
        );
        Self { file: file.to_owned(), config, gap: Gap::new(GapCode::ServerNotAudited, message) }
    }
}

/// `folders` are those of the servers that are audited. One folder's audit covers one server.
pub fn unaudited(
    top: &Path,
    survey: &Survey,
    folders: &BTreeSet<PathBuf>,
    search: &Search,
) -> Vec<Unaudited> {
    let is_taken = |folder: &PathBuf| {
        survey.creators.iter().any(|file| holder(folders, Path::new(file)) == Some(folder))
    };
    let mut unaudited = Vec::new();
    for unread_server in &survey.unread_servers {
        let file = Path::new(&unread_server.path);
        if holder(folders, file).is_some_and(is_taken)
            && !is_library(top, unread_server, &survey.sources)
        {
            unaudited.push(Unaudited::new(
                file,
                None,
                &format!("makes an MCP server {}", unread_server.what),
            ));
        }
    }
    for (config, file) in (search.started_in)(top) {
        let name = files::slashed(&file);
        let is_covered = match holder(folders, &file) {
            Some(folder) => is_source(&name) || !is_taken(folder),
            // It may do no more than start one of them.
            None => files::read_beneath(top, &file).is_ok_and(|text| {
                folders.iter().filter_map(|it| it.file_name()?.to_str()).any(|it| text.contains(it))
            }),
        };
        // A shell script, as a rule, sets a variable and starts somebody else's server.
        let is_code = search.rules.may_be_other_server(&name) && !name.ends_with(".sh");
        let is_known = unaudited.iter().any(|server| server.file == file);
        if is_code && !is_covered && !is_known && !is_installed(&file) {
            let why = format!("is started as an MCP server by {}", files::slashed(&config));
            unaudited.push(Unaudited::new(&file, Some(config), &why));
        }
    }
    unaudited
}
