//! One block for each sink: where it is, how input gets there, the proof and the fix.

use std::collections::BTreeMap;

use annotate_snippets::{
    Annotation, AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet,
};
use mcpgate_model::{Excerpt, Finding, Location, Report, Server, Severity, Status};
use textwrap::core::display_width;

use super::{BLUE, DIM, Ink, RED, YELLOW};
use crate::inert::one_line;
use crate::selection::Sink;
use crate::wording::{self, MAX_LINE};
use crate::{Style, selection};

const MAX_REPEATS: usize = 3;
const MAX_ENTRIES: usize = 12;
const MAX_STEPS: usize = 12;
/// The line numbers and the `= label: ` to the left of a note.
const NOTE_MARGIN: usize = 16;

pub(super) fn blocks(report: &Report, server: &Server, style: &Style) -> Vec<String> {
    let (major, mut minor): (Vec<_>, Vec<_>) =
        selection::sinks_of(server).into_iter().partition(|sink| sink.is_major(report));
    let mut blocks: Vec<_> =
        entries(report, major, style).iter().map(|it| block(report, server, it, style)).collect();
    minor.sort_by_key(|sink| sink.worst().status);
    let slight = minor.extract_if(.., |sink| sink.is_slight() && !style.lists_all);
    let counted: usize = slight.map(|sink| sink.findings.len()).sum();
    let mut lines: Vec<_> = minor.iter().map(|sink| brief(sink, style)).collect();
    if counted > 0 {
        let count = wording::counted(counted, "low finding");
        lines.push(style.paint(DIM, format!("Not listed: {count}. `--show-all` lists all.")));
    }
    blocks.extend((!lines.is_empty()).then(|| lines.join("\n")));
    blocks
}

/// A habit that fails no gate, such as ids left unencoded all over a client, is told once.
fn entries<'a>(report: &Report, sinks: Vec<Sink<'a>>, style: &Style) -> Vec<Vec<&'a Finding>> {
    let habit = |sink: &Sink<'a>| {
        let is_mild = sink.worst().severity < Severity::High && !sink.reaches_threshold(report);
        (is_mild && !style.lists_all).then_some(&sink.worst().rule)
    };
    let habits: Vec<_> = sinks.iter().map(habit).collect();
    let (mut entries, mut firsts) = (Vec::<Vec<_>>::new(), BTreeMap::new());
    for (sink, habit) in sinks.into_iter().zip(&habits) {
        let is_common = |_: &_| habits.iter().filter(|other| *other == habit).count() > MAX_REPEATS;
        let first = habit.filter(is_common).map(|it| *firsts.entry(it).or_insert(entries.len()));
        match first.and_then(|position| entries.get_mut(position)) {
            Some(entry) => entry.extend(sink.findings),
            None => entries.push(sink.findings),
        }
    }
    entries
}

fn ink(severity: Severity) -> Ink {
    match severity {
        Severity::Critical | Severity::High => RED,
        Severity::Medium => YELLOW,
        Severity::Low => BLUE,
    }
}

fn place(server: &Server, location: &Location) -> String {
    one_line(&wording::place(server, location))
}

fn brief(sink: &Sink, style: &Style) -> String {
    let (server, finding) = (sink.server, sink.worst());
    let label = format!("{}[{}]", finding.severity, one_line(&finding.rule));
    let label = match finding.status {
        Status::New => style.paint(ink(finding.severity), label),
        status => style.paint(DIM, format!("{status} {label}")),
    };
    let message = wording::shortened(&one_line(&wording::message(finding)), MAX_LINE);
    let source = format!(
        "({}, {}, {})",
        place(server, &finding.location),
        finding.evidence,
        one_line(&finding.id)
    );
    let reason =
        wording::acceptance(finding).map(|text| wording::shortened(&one_line(&text), MAX_LINE));
    let notes = wording::others(sink).as_deref().map(one_line).into_iter().chain(reason);
    let notes: String = notes.map(|note| format!("\n  {note}")).collect();
    format!("{label}: {message} {}{notes}", style.paint(DIM, source))
}

fn block(report: &Report, server: &Server, group: &[&Finding], style: &Style) -> String {
    let finding = group[0];
    let title = wording::title(report, finding);
    let title = one_line(&format!("{title} ({}, {})", finding.evidence, finding.id));
    let title = Level::ERROR.with_name(finding.severity.as_str()).primary_title(title);
    let Location { line, column, excerpt, .. } = &finding.location;
    let (path, line) = (one_line(&wording::path(server, &finding.location)), *line.max(&1));
    let source = match excerpt {
        Some(excerpt) => snippet(excerpt).path(&path).line_start(line as usize).into(),
        None => {
            Element::from(Origin::path(&path).line(line as usize).char_column(*column as usize))
        }
    };
    let notes = notes(server, group, style).into_iter().filter(|(_, text)| !text.is_empty());
    let diagnostic = Group::with_title(title.id(one_line(&finding.rule)))
        .element(source)
        .elements(notes.map(|(label, text)| Level::NOTE.with_name(label).message(text)));
    let renderer = if style.color {
        Renderer::styled().error(ink(finding.severity))
    } else {
        Renderer::plain()
    };
    let text = renderer.term_width(style.width.max(super::MIN_WIDTH)).render(&[diagnostic]);
    with_column(&text, &format!("{path}:{line}:"), *column)
}

/// The renderer counts the column in the excerpt, which may have been cut and escaped.
fn with_column(text: &str, place: &str, column: u32) -> String {
    let Some((before, after)) = text.split_once(place) else { return text.to_owned() };
    format!("{before}{place}{column}{}", after.trim_start_matches(|c: char| c.is_ascii_digit()))
}

/// A report may come from a file, so its offsets are not trusted to be in range.
fn snippet<'a>(excerpt: &Excerpt) -> Snippet<'a, Annotation<'a>> {
    let text = &excerpt.text;
    let start = text.floor_char_boundary(excerpt.start);
    let end = text.floor_char_boundary(excerpt.end).max(start);
    let [before, marked, after] = [&text[..start], &text[start..end], &text[end..]].map(one_line);
    let span = before.len()..before.len() + marked.len();
    Snippet::source(before + &marked + &after).annotation(AnnotationKind::Primary.span(span))
}

/// The labels are all as long as each other, so that their texts line up.
fn notes(server: &Server, group: &[&Finding], style: &Style) -> Vec<(&'static str, String)> {
    let finding = group[0];
    let prose = |text: &str| style.prose(text, NOTE_MARGIN);
    let entry = |finding: &Finding| wording::entry_point(finding).as_deref().map(one_line);
    let other = |other: &&Finding| {
        let Finding { severity, evidence, id, .. } = other;
        let entry = entry(other).unwrap_or_else(|| "the server".to_owned());
        let elsewhere =
            (other.location != finding.location).then(|| place(server, &other.location));
        let elsewhere = elsewhere.map(|place| format!(" at {place}")).unwrap_or_default();
        format!("{entry}{elsewhere} ({severity}, {evidence}, {})", one_line(id))
    };
    let entries: Vec<_> = entry(finding).into_iter().chain(group[1..].iter().map(other)).collect();
    let mut notes = vec![
        ("issue", prose(&wording::shortened(&finding.message, 4 * MAX_LINE))),
        ("entry", wording::lines(entries, if style.lists_all { usize::MAX } else { MAX_ENTRIES })),
        ("steps", steps(server, finding)),
    ];
    if let Some(proof) = &finding.proof {
        notes.push(("setup", wording::calls(&proof.setup)));
        notes.push((" sent", wording::sent(proof)));
        notes.push(("  saw", wording::events(proof)));
        notes.push(("proof", prose(&wording::conclusion(proof))));
    }
    notes.push(("  fix", prose(&wording::unwrapped(&finding.remedy))));
    notes
}

fn steps(server: &Server, finding: &Finding) -> String {
    let places: Vec<_> = finding.steps.iter().map(|step| place(server, &step.location)).collect();
    let width = places.iter().map(|place| display_width(place)).max().unwrap_or(0).min(MAX_LINE);
    let steps = places.iter().zip(&finding.steps);
    let steps = steps.map(|(place, step)| format!("{place:width$}  {}", one_line(&step.message)));
    wording::lines(steps.collect(), MAX_STEPS)
}
