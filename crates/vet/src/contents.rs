//! Finds out whether a file is a saved tool list, a client's config or both, and judges each.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Location, Server, UsageError};
use mcpgate_project::manifest::repository_root;
use mcpgate_secrets::Mask;

use crate::across::Member;
use crate::context::{Auditor, Context};
use crate::document::{self, Lines, SyntaxError};
use crate::file::File;
use crate::list::SavedList;
use crate::placing::Placer;
use crate::{config, entries, listed};

const EXPECTED: &str = "a file as the target is a saved tool list (a JSON array of tools, `{\"tools\": [...]}` or a JSON-RPC reply) or a client's config (JSON, TOML or YAML with `mcpServers`, `servers`, `mcp_servers` or `extensions`)";
/// Outside a repository a file's name is an accident of saving, on which no id should depend.
const LOOSE_LIST_KEY: &str = "tool-list";

/// A target's servers.
pub(crate) struct Read {
    pub(crate) members: Vec<Member>,
    /// What must be kept out of their reports.
    pub(crate) mask: Mask,
    /// A config's variables and headers, which must be kept from a model.
    pub(crate) given: Vec<(String, String)>,
}

pub(crate) async fn read(
    as_given: &str,
    context: &Context<'_>,
    auditor: &impl Auditor,
) -> Result<Read, UsageError> {
    let (file, text) = File::open(as_given)?;
    let lines = Lines::new(&text, file.inside(&file.real).unwrap_or_default());
    members(&file, &lines, context, auditor).await
}

async fn members(
    file: &File,
    lines: &Lines<'_>,
    context: &Context<'_>,
    auditor: &impl Auditor,
) -> Result<Read, UsageError> {
    let name = &file.as_given;
    let roots = document::parse(lines.text, &file.real).map_err(|error| {
        let SyntaxError { format, offset, message } = error;
        let (line, column) = lines.line_and_column(offset);
        UsageError(format!("{name}:{line}:{column}: not valid {format}: {message}\n{EXPECTED}"))
    })?;
    let (list, entries) = (SavedList::find(&roots), config::find(&roots));
    if list.is_none() && entries.is_none() {
        let is_report = roots.iter().any(|root| root.get("schema_version").is_some());
        let what = match () {
            () if roots.is_empty() => "is empty",
            () if is_report => "is a report, which `mcpgate report` reads",
            () => "holds neither tools nor servers",
        };
        return Err(UsageError(format!("`{name}` {what}; {EXPECTED}")));
    }
    // An empty `tools` beside a config's servers is one of the client's settings.
    let list = list.filter(|list| entries.is_none() || !list.definitions.is_empty());
    let entries = entries.unwrap_or_default();
    let mut members = crate::entries::vet(&entries, file, lines, context, auditor).await;
    members.extend(list.map(|list| saved(file, &list, lines, context.rules)));
    Ok(Read { members, mask: entries::mask(&entries), given: entries::given(&entries) })
}

fn saved(file: &File, list: &SavedList, lines: &Lines, rules: &Rules) -> Member {
    let key = if repository_root(&file.root).is_some() { &lines.path } else { LOOSE_LIST_KEY };
    let mut server = Server { name: lines.path.clone(), ..Server::new(key, &file.as_given) };
    let listing = list.listing(key);
    listed::judge(&mut server, &listing, rules);
    server.gaps.extend(list.gaps(lines));
    let mut placer = Placer::new(list, lines);
    server.tools.iter_mut().for_each(|tool| tool.location = placer.tool(&tool.name));
    server.findings.iter_mut().for_each(|finding| finding.location = placer.finding(finding));
    listed::add_chains(&mut server, rules);
    Member::new(server, Some(listing), Location::file(&lines.path), None)
}
