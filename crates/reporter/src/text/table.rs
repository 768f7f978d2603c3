//! What each tool declares, beside what its code can reach and what it was seen to do.

use std::collections::BTreeSet;

use mcpgate_model::{Capabilities, Capability, Server};
use textwrap::core::display_width;

use super::{BOLD, DIM, YELLOW};
use crate::inert::one_line;
use crate::{Style, wording};

const MAX_NAME: usize = 48;
const UNDECLARED: &str = "!";

/// `None` when there is no row.
pub(super) fn capabilities(server: &Server, style: &Style) -> Option<String> {
    let mut rows = Vec::new();
    for tool in &server.tools {
        let name = wording::shortened(&one_line(&tool.name), MAX_NAME);
        let reached = if tool.reached { "yes".to_owned() } else { style.paint(YELLOW, "no") };
        rows.push(row(name, reached, &tool.capabilities, true, style));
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
    let width = |column: usize| rows.iter().map(|row| display_width(&row[column])).max();
    let widths: Vec<_> = (0..columns).filter_map(width).collect();
    let line = |row: &[String; 5]| {
        let cells = row.iter().zip(&widths);
        cells
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - display_width(cell)))
            .collect()
    };
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    if has_undeclared {
        lines.push(style.paint(DIM, format!("({UNDECLARED} = not declared)")));
    }
    Some(lines.join("\n"))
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
