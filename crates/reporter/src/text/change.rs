//! What a change did to the tools and to the gate.

use mcpgate_model::{Change, Server};

use super::{BOLD, DIM, GREEN, RED, YELLOW};
use crate::inert::one_line;
use crate::{Style, activity, overview, wording};

const MAX_DIFF_LINES: usize = 30;

pub(super) fn surface(server: &Server, style: &Style) -> Option<String> {
    server.surface.first()?;
    let mut lines = vec![style.paint(BOLD, "Changes to the tools")];
    for change in &server.surface {
        let summary = style.prose(&one_line(&overview::tool_change(change)), 4);
        lines.push(format!("  {}", summary.replace('\n', "\n    ")));
        lines.extend(diff(overview::descriptions(change), "    ", style));
    }
    Some(lines.join("\n"))
}

pub(super) fn activity(server: &Server, style: &Style) -> Option<String> {
    server.activity_changes.first()?;
    let line =
        |change| style.prose(&one_line(&activity::change(change)), 4).replace('\n', "\n    ");
    let lines = server.activity_changes.iter().map(|change| format!("\n  {}", line(change)));
    Some(style.paint(BOLD, "Other changes") + &lines.collect::<String>())
}

pub(super) fn blocks(change: &Change, style: &Style) -> Vec<String> {
    let sentences = overview::comparison(change).into_iter();
    let sentences: Vec<_> = sentences.map(|it| style.prose(&one_line(&it), 0)).collect();
    let mut blocks = vec![sentences.join("\n")];
    for edit in &change.gate_edits {
        let mut lines = vec![
            format!("{}: {}", style.paint(YELLOW, "gate edit"), one_line(&edit.path)),
            format!("  {}", style.prose(overview::GATE_EDIT_NOTE, 2).replace('\n', "\n  ")),
        ];
        lines.extend(diff(edit.diff.lines().map(str::to_owned).collect(), "  ", style));
        blocks.push(lines.join("\n"));
    }
    blocks
}

fn diff(lines: Vec<String>, indent: &str, style: &Style) -> Vec<String> {
    let line = |line: &str| {
        let ink = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            _ => DIM,
        };
        format!("{indent}{}", style.paint(ink, one_line(line)))
    };
    wording::lines(lines, MAX_DIFF_LINES).lines().map(line).collect()
}
