//! The `github` format: workflow commands that become annotations, then the verdict.

use mcpgate_model::{Finding, Gap, GateEdit, Location, Report, Server, Severity, Status};

use crate::inert::{one_line, plain};
use crate::overview;
use crate::selection::{self, Sink};
use crate::wording::{self, counted, shortened};

/// GitHub shows no more of one level for a step.
const MAX_PER_LEVEL: usize = 10;
/// For a whole command, in bytes, which holds however the runner counts characters.
const MAX_COMMAND: usize = 4096;
const MAX_TITLE: usize = 255;
/// An annotation for a longer path names no file, since part of a path is no path.
const MAX_PATH: usize = 1024;
const MAX_OTHER_ENTRIES: usize = 10;
const LEVELS: [&str; 3] = ["error", "warning", "notice"];

struct Annotation {
    level: &'static str,
    /// Such as `file=a.py,line=1,`, already escaped.
    place: String,
    title: String,
    message: String,
}

pub(crate) fn render(report: &Report) -> String {
    let all = annotations(report);
    let mut lines = Vec::new();
    for level in LEVELS {
        let own = all.iter().filter(|annotation| annotation.level == level);
        lines.extend(own.take(MAX_PER_LEVEL).map(Annotation::command));
    }
    if all.len() > lines.len() {
        lines.push(format!(
            "{} left out, since GitHub shows {MAX_PER_LEVEL} of each level; the other formats have them all.",
            counted(all.len() - lines.len(), "annotation")
        ));
    }
    let verdict =
        format!("{}: {}", overview::verdict_word(report), overview::verdict_facts(report));
    lines.push(one_line(&verdict));
    lines.join("\n") + "\n"
}

/// One annotation that names no file, with its line break. `level` is `error`, `warning` or `notice`.
pub fn workflow_command(level: &'static str, title: &str, text: &str) -> String {
    let (place, title, message) = (String::new(), title.to_owned(), text.to_owned());
    Annotation { level, place, title, message }.command() + "\n"
}

/// Within a level, what is listed first is shown. Nothing else tells of a gap or an edit, so
/// findings that do not fail the gate come after them.
fn annotations(report: &Report) -> Vec<Annotation> {
    let gaps = |is_wanted: fn(&Gap) -> bool| {
        let gaps = selection::gaps(report).filter(move |(_, gap)| is_wanted(gap));
        gaps.map(|(server, it)| gap(server, it))
    };
    let mut sinks = selection::sinks(report);
    sinks.retain(|sink| sink.worst().status == Status::New);
    let (serious, lesser): (Vec<_>, Vec<_>) =
        sinks.iter().partition(|sink| sink.worst().severity > Severity::Low);
    gaps(|gap| gap.blocking)
        .chain(selection::gate_edits(report).iter().map(gate_edit))
        .chain(serious.into_iter().map(|sink| finding(report, sink)))
        .chain(gaps(|gap| !gap.blocking && selection::is_stale_acceptance(gap)))
        .chain(lesser.into_iter().map(|sink| finding(report, sink)))
        .collect()
}

fn finding(report: &Report, sink: &Sink) -> Annotation {
    let finding = sink.worst();
    let level = match finding.severity {
        _ if sink.reaches_threshold(report) => "error",
        Severity::Low => "notice",
        _ => "warning",
    };
    let other = |other: &&Finding| {
        let entry = wording::entry_point(other).unwrap_or_else(|| "the server".to_owned());
        format!("Also in {entry} ({}, {}, {}).", other.severity, other.evidence, other.id)
    };
    let others = wording::lines(sink.findings[1..].iter().map(other).collect(), MAX_OTHER_ENTRIES);
    let Finding { rule, severity, evidence, id, .. } = finding;
    Annotation {
        level,
        place: region(sink.server, finding.anchor()),
        title: format!("{rule} ({severity}, {evidence}): {}", wording::title(report, finding)),
        message: format!("{}\nId: {id}\n{others}", wording::story(sink.server, finding)),
    }
}

fn gap(server: Option<&Server>, gap: &Gap) -> Annotation {
    let what = if gap.blocking { "The audit is incomplete" } else { "Stale acceptance" };
    Annotation {
        level: "warning",
        place: String::new(),
        title: format!("{what} ({})", gap.code),
        message: wording::gap(server, gap),
    }
}

fn gate_edit(edit: &GateEdit) -> Annotation {
    Annotation {
        level: "warning",
        place: file(&edit.path).unwrap_or_default(),
        title: "This change edits the gate".to_owned(),
        message: format!("{}\n{}", overview::GATE_EDIT_NOTE, edit.diff),
    }
}

fn file(path: &str) -> Option<String> {
    let escaped = escaped(&one_line(path), true, usize::MAX);
    (escaped.len() <= MAX_PATH).then(|| format!("file={escaped},"))
}

/// The runner takes columns only for a single line.
fn region(server: &Server, location: &Location) -> String {
    let Some(file) = file(&wording::path(server, location)) else { return String::new() };
    let Location { column, end_line, end_column, .. } = *location;
    let line = location.line.max(1);
    let extent = match end_line {
        _ if end_line > line => format!("endLine={end_line},"),
        _ if 0 < column && column < end_column => {
            format!("col={column},endColumn={},", end_column - 1)
        }
        _ => String::new(),
    };
    format!("{file}line={line},{extent}")
}

impl Annotation {
    fn command(&self) -> String {
        let title = escaped(&one_line(&shortened(&self.title, MAX_TITLE)), true, MAX_TITLE);
        let head = format!("::{} {}title={title}::", self.level, self.place);
        let message = escaped(&plain(self.message.trim_end()), false, MAX_COMMAND - head.len());
        head + &message
    }
}

/// `text` is inert already, so it has no carriage return. An escape is never cut in two.
fn escaped(text: &str, is_property: bool, max_bytes: usize) -> String {
    let mut escaped = String::new();
    for next in text.chars() {
        let piece = match next {
            '%' | '\n' => format!("%{:02X}", u32::from(next)),
            ':' | ',' if is_property => format!("%{:02X}", u32::from(next)),
            _ => next.to_string(),
        };
        if escaped.len() + piece.len() + "...".len() > max_bytes {
            return escaped + "...";
        }
        escaped += &piece;
    }
    escaped
}
