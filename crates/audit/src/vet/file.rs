//! A file as the target: a saved tool list, a client's config, or both.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Location, Server};

use super::across::Member;
use super::document::{self, Lines, SyntaxError};
use super::list::SavedList;
use super::placing::Placer;
use super::{Context, Read, client, listed};
use crate::prepare::manifest::repository_root;
use crate::{Error, files};

const EXPECTED: &str = "a file as the target is a saved tool list (a JSON array of tools, `{\"tools\": [...]}` or a JSON-RPC reply) or a client's config (JSON or TOML with `mcpServers`, `servers` or `mcp_servers`)";
/// Outside a repository a file's name is an accident of saving, on which no id should depend.
const LOOSE_LIST_KEY: &str = "tool-list";

pub(super) struct File {
    as_given: String,
    /// With symbolic links resolved.
    pub(super) real: PathBuf,
    /// The folder in which a report's paths start.
    root: PathBuf,
}

impl File {
    fn open(as_given: &str) -> Result<(Self, String), Error> {
        let unreadable = |error| Error(format!("cannot read `{as_given}`: {error}"));
        let real = Path::new(as_given).canonicalize().map_err(unreadable)?;
        if real.metadata().map_err(unreadable)?.len() > files::MAX_TEXT_BYTES {
            let limit = files::MAX_TEXT_BYTES >> 20;
            return Err(Error(format!("`{as_given}` is larger than {limit} MiB")));
        }
        let text = files::read_text(&real).map_err(unreadable)?;
        let folder = real.parent().unwrap_or(&real);
        let here = std::env::current_dir().ok().filter(|here| folder.starts_with(here));
        let root = repository_root(folder).or(here.as_deref()).unwrap_or(folder).to_owned();
        let text = without_fence(files::with_line_feeds(&text));
        Ok((Self { as_given: as_given.to_owned(), real, root }, text))
    }

    /// The folder that a config is for: its own, or the one that holds its `.vscode` or the like.
    pub(super) fn project(&self) -> PathBuf {
        let folder = self.real.parent().unwrap_or(&self.real);
        folder.parent().filter(|_| client::is_settings_folder(folder)).unwrap_or(folder).to_owned()
    }

    /// As a report's locations name it. `None` for a path elsewhere.
    pub(super) fn inside(&self, path: &Path) -> Option<String> {
        path.strip_prefix(&self.root).ok().map(files::slashed)
    }

    async fn members(&self, lines: &Lines<'_>, context: &Context<'_>) -> Result<Read, Error> {
        let name = &self.as_given;
        let roots = document::parse(lines.text, &self.real).map_err(|error| {
            let SyntaxError { format, offset, message } = error;
            let (line, column) = lines.line_and_column(offset);
            Error(format!("{name}:{line}:{column}: not valid {format}: {message}\n{EXPECTED}"))
        })?;
        let (list, entries) = (SavedList::find(&roots), client::find(&roots));
        if list.is_none() && entries.is_none() {
            let is_report = roots.iter().any(|root| root.get("schema_version").is_some());
            let what = match () {
                () if roots.is_empty() => "is empty",
                () if is_report => "is a report, which `mcpgate report` reads",
                () => "holds neither tools nor servers",
            };
            return Err(Error(format!("`{name}` {what}; {EXPECTED}")));
        }
        // An empty `tools` beside a config's servers is one of the client's settings.
        let list = list.filter(|list| entries.is_none() || !list.definitions.is_empty());
        let entries = entries.unwrap_or_default();
        let mut members = client::vet(&entries, self, lines, context).await;
        members.extend(list.map(|list| self.saved(&list, lines, &context.gate.rules)));
        Ok(Read { members, mask: client::mask(&entries), given: client::given(&entries) })
    }

    fn saved(&self, list: &SavedList, lines: &Lines, rules: &Rules) -> Member {
        let key = if repository_root(&self.root).is_some() { &lines.path } else { LOOSE_LIST_KEY };
        let mut server = Server { name: lines.path.clone(), ..Server::new(key, &self.as_given) };
        let listing = list.listing(key);
        listed::judge(&mut server, &listing, rules);
        server.gaps.extend(list.gaps(lines));
        let mut placer = Placer::new(list, lines);
        server.tools.iter_mut().for_each(|tool| tool.location = placer.tool(&tool.name));
        server.findings.iter_mut().for_each(|finding| finding.location = placer.finding(finding));
        listed::add_chains(&mut server, rules);
        Member::new(server, Some(listing), Location::file(&lines.path), None)
    }
}

pub(super) async fn target(as_given: &str, context: &Context<'_>) -> Result<Read, Error> {
    let (file, text) = File::open(as_given)?;
    let lines = Lines::new(&text, file.inside(&file.real).unwrap_or_default());
    file.members(&lines, context).await
}

/// Configs get copied from a README with their code fence. Each line keeps its number.
fn without_fence(text: String) -> String {
    if !text.trim_start().starts_with("```") {
        return text;
    }
    let lines = text.lines().map(|line| if line.starts_with("```") { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}
