//! What the formats say of where a server's data goes. Like `wording`, not yet inert.

use mcpgate_model::{ActivityChange, Contact, Difference, Needs, Server};

use crate::wording::shortened;

const MAX_CAUSES: usize = 6;
const MAX_NAME: usize = 100;
const MAX_COMMAND: usize = 200;

pub(crate) struct Table {
    pub(crate) title: &'static str,
    /// What a row is.
    pub(crate) noun: &'static str,
    pub(crate) headings: &'static [&'static str],
    pub(crate) rows: Vec<Vec<String>>,
}

fn causes(contact: &Contact) -> String {
    let phases = contact.phases.iter().map(|phase| format!("({phase})"));
    let tools = contact.tools.iter().take(MAX_CAUSES).map(|tool| shortened(tool, MAX_NAME));
    let more = contact.tools.len().checked_sub(MAX_CAUSES).filter(|more| *more > 0);
    let all: Vec<_> = phases.chain(tools).chain(more.map(|it| format!("and {it} more"))).collect();
    all.join(", ")
}

/// Those that have a row.
pub(crate) fn tables(server: &Server) -> Vec<Table> {
    let activity = &server.activity;
    let host = |it: &Contact| {
        let name = if it.name == Needs::ANY { "(named by a call or a reply)" } else { &it.name };
        let data = Vec::from_iter(it.data.iter().map(|data| data.as_str())).join(", ");
        vec![shortened(name, MAX_NAME), if data.is_empty() { "-".into() } else { data }, causes(it)]
    };
    let program = |it: &Contact| vec![shortened(&it.name, MAX_NAME), causes(it)];
    let scripts = activity.install_scripts.iter().map(|it| {
        vec![shortened(&it.package, MAX_NAME), it.name.clone(), shortened(&it.command, MAX_COMMAND)]
    });
    let tables = [
        Table {
            title: "Where data goes",
            noun: "host",
            headings: &["Host", "Gets", "From"],
            rows: activity.hosts.iter().map(host).collect(),
        },
        Table {
            title: "Programs",
            noun: "program",
            headings: &["Program", "Run by"],
            rows: activity.programs.iter().map(program).collect(),
        },
        Table {
            title: "Install scripts",
            noun: "install script",
            headings: &["Package", "Script", "Command"],
            rows: scripts.collect(),
        },
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

/// Such as ``host `stats.example` added: `arguments` ``.
pub(crate) fn change(change: &ActivityChange) -> String {
    let ActivityChange { kind, name, difference, before, after } = change;
    let quoted = |text: &str| match text {
        "" => "nothing".to_owned(),
        _ => format!("`{}`", shortened(&text.replace('`', "'"), MAX_COMMAND)),
    };
    let detail = match difference {
        Difference::Changed => format!(": from {} to {}", quoted(before), quoted(after)),
        Difference::Added if !after.is_empty() => format!(": {}", quoted(after)),
        Difference::Added | Difference::Removed => String::new(),
    };
    format!("{kind} {} {difference}{detail}", quoted(name))
}
