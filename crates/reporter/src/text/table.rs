//! What each tool declares, beside what it can reach and was seen to do; and who can call it.

use std::collections::BTreeSet;

use mcpgate_model::{Capabilities, Capability, Server};
use textwrap::core::display_width;

use super::{BOLD, DIM, YELLOW};
use crate::inert::one_line;
use crate::{Style, activity, overview, wording};

const MAX_NAME: usize = 48;
const UNDECLARED: &str = "!";

/// `None` when there is no row.
pub(super) fn capabilities(server: &Server, style: &Style) -> Option<String> {
    let mut rows = Vec::new();
    for tool in &server.tools {
        let reached = match (tool.reached, tool.completed) {
            (true, Some(false)) => style.paint(YELLOW, "yes, not completed"),
            (true, _) => "yes".to_owned(),
            (false, _) => style.paint(YELLOW, "no"),
        };
        rows.push(row(name(&tool.name), reached, &tool.capabilities, true, style));
    }
    if server.startup != Capabilities::default() {
        rows.push(row("(start-up)".to_owned(), String::new(), &server.startup, false, style));
    }
    let has_undeclared = rows.iter().any(|row| row[1..].concat().contains(UNDECLARED));
    rows.first()?;
    let headings = ["Tool", "Declared", "Reachable", "Observed", "Reached"];
    rows.insert(0, headings.map(|heading| style.paint(BOLD, heading)));

    // Empty run-time columns would read as "did nothing" where the truth is "was not run".
    let columns = if server.observer.is_some() { headings.len() } else { 3 };
    let mut lines = aligned(&rows, columns);
    if has_undeclared {
        lines.push(style.paint(DIM, format!("({UNDECLARED} = not declared)")));
    }
    Some(lines.join("\n"))
}

/// `None` when the server was not run over HTTP.
pub(super) fn personas(server: &Server, style: &Style) -> Option<String> {
    let row = |(tool, access): (&str, Vec<&str>)| {
        [name(tool)].into_iter().chain(access.into_iter().map(str::to_owned)).collect::<Vec<_>>()
    };
    let mut rows: Vec<_> = overview::persona_rows(server).into_iter().map(row).collect();
    let columns = rows.first()?.len();
    let personas = server.personas.iter().map(|persona| name(&persona.name));
    let headings = ["Tool, by persona".to_owned()].into_iter().chain(personas);
    rows.insert(0, headings.map(|heading| style.paint(BOLD, heading)).collect());
    Some(aligned(&rows, columns).join("\n"))
}

pub(super) fn activity(server: &Server, style: &Style) -> Vec<String> {
    let block = |table: activity::Table| {
        let mut rows = vec![Vec::from_iter(table.headings.iter().map(|it| style.paint(BOLD, it)))];
        rows.extend(table.rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()));
        aligned(&rows, table.headings.len()).join("\n")
    };
    activity::tables(server).into_iter().map(block).collect()
}

fn name(text: &str) -> String {
    wording::shortened(&one_line(text), MAX_NAME)
}

fn aligned(rows: &[impl AsRef<[String]>], columns: usize) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| display_width(&row.as_ref()[column])).max();
    let widths: Vec<_> = (0..columns).filter_map(width).collect();
    let padded = |(cell, width): (&String, &usize)| {
        cell.clone() + &" ".repeat(width + 2 - display_width(cell))
    };
    rows.iter().map(|row| row.as_ref().iter().zip(&widths).map(padded).collect()).collect()
}

fn row(
    name: String,
    reached: String,
    all: &Capabilities,
    marks: bool,
    style: &Style,
) -> [String; 5] {
    let cell = |capabilities: &BTreeSet<Capability>| {
        let word = |capability: &Capability| match marks && !all.declared.contains(capability) {
            true => style.paint(YELLOW, format!("{}{UNDECLARED}", short_name(*capability))),
            false => short_name(*capability).to_owned(),
        };
        let words: Vec<_> = capabilities.iter().map(word).collect();
        if words.is_empty() { style.paint(DIM, "-") } else { words.join(" ") }
    };
    [name, cell(&all.declared), cell(&all.reachable), cell(&all.observed), reached]
}

fn short_name(capability: Capability) -> &'static str {
    match capability {
        Capability::CommandExec => "exec",
        Capability::CodeEval => "eval",
        Capability::FileRead => "read",
        Capability::FileWrite => "write",
        Capability::NetworkOutbound => "net",
        Capability::NetworkInbound => "listen",
        Capability::EnvAccess => "env",
        Capability::Database => "db",
    }
}
