//! The report for people: findings as a compiler shows errors, then tools, gaps and the verdict.

mod findings;
mod table;

use anstyle::{AnsiColor, Style as Ink};
use mcpgate_model::{Gap, Report, Server, Severity, Status, Verdict};

use crate::inert::{disarm, one_line, plain};
use crate::{Style, wording};

const BOLD: Ink = Ink::new().bold();
const DIM: Ink = Ink::new().dimmed();
const RED: Ink = AnsiColor::BrightRed.on_default().bold();
const YELLOW: Ink = AnsiColor::Yellow.on_default().bold();
const GREEN: Ink = AnsiColor::Green.on_default().bold();
const BLUE: Ink = AnsiColor::BrightBlue.on_default().bold();
/// Prose gets this much room however narrow the terminal is.
const MIN_WIDTH: usize = 40;

pub(crate) fn render(report: &Report, style: &Style) -> String {
    let mut blocks = Vec::new();
    for server in &report.servers {
        blocks.push(heading(server, report.servers.len() > 1, style));
        blocks.extend(findings::blocks(report, server, style));
        blocks.extend(table::capabilities(server, style));
        // Those that block come last, next to the verdict that they explain.
        let mut gaps: Vec<_> = server.gaps.iter().collect();
        gaps.sort_by_key(|gap| gap.blocking);
        let alike = gaps.chunk_by(|a, b| {
            (&a.code, &a.message, a.blocking) == (&b.code, &b.message, b.blocking)
        });
        blocks.extend(alike.map(|gaps| gap(gaps, style)));
    }
    blocks.push(verdict(report, style));
    let text = blocks.join("\n\n");
    disarm(&text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect::<String>())
}

impl Style {
    fn paint(&self, ink: Ink, text: impl std::fmt::Display) -> String {
        if self.color { format!("{ink}{text}{ink:#}") } else { text.to_string() }
    }

    /// Makes `text` inert, and wraps it to fit beside `margin` columns.
    fn prose(&self, text: &str, margin: usize) -> String {
        let options = textwrap::Options::new(self.width.saturating_sub(margin).max(MIN_WIDTH))
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .break_words(false);
        textwrap::fill(&plain(text.trim_end()), options)
    }
}

fn heading(server: &Server, is_one_of_many: bool, style: &Style) -> String {
    let mut facts = Vec::new();
    if !server.target.contains(&server.name) {
        facts.push(one_line(&server.name));
    }
    facts
        .extend(server.protocol_version.iter().map(|version| format!("MCP {}", one_line(version))));
    if is_one_of_many {
        facts.push(format!("{} with score {}", server.verdict, server.score));
    }
    let title = style.paint(BOLD, format!("Audit of {}", one_line(&server.target)));
    if facts.is_empty() { title } else { format!("{title} ({})", facts.join(", ")) }
}

/// One gap, which may apply to several tools.
fn gap(gaps: &[&Gap], style: &Style) -> String {
    let Gap { code, message, blocking, .. } = gaps[0];
    let (ink, word) = if *blocking { (RED, "incomplete") } else { (YELLOW, "gap") };
    let label = format!("{word}[{}]", one_line(code));
    let tools: Vec<_> = gaps.iter().filter_map(|gap| gap.tool.as_deref()).map(one_line).collect();
    let (first, quoted) = message.split_once('\n').unwrap_or((message, ""));
    let first = if tools.is_empty() {
        first.to_owned()
    } else {
        format!("`{}`: {first}", tools.join("`, `"))
    };
    let wrapped = style.prose(&format!("{label}: {first}"), 2).replace('\n', "\n  ");
    let mut text = wrapped.replacen(&label, &style.paint(ink, &label), 1);
    // The bar keeps a server's own output from passing for a line of the report.
    for line in plain(quoted.trim_end()).lines() {
        text.push_str(&format!("\n  {} {line}", style.paint(BLUE, "|")));
    }
    text
}

fn verdict(report: &Report, style: &Style) -> String {
    let (ink, word) = match report.verdict {
        Verdict::Pass => (GREEN, "PASS"),
        Verdict::Fail => (RED, "FAIL"),
        Verdict::Incomplete => (YELLOW, "INCOMPLETE"),
    };
    let level = if report.score > 0 { format!(" ({})", report.level) } else { String::new() };
    let score = format!("score {}{level}, threshold {}", report.score, one_line(&report.fail_on));
    let mut facts = vec![score, counts(report), coverage(report)];
    let mut gaps = report.servers.iter().flat_map(|server| &server.gaps);
    if report.verdict == Verdict::Fail && gaps.any(|gap| gap.blocking) {
        facts.push("also incomplete".to_owned());
    }
    format!("{}: {}", style.paint(ink, word), facts.join("; "))
}

fn counts(report: &Report) -> String {
    let findings = || report.servers.iter().flat_map(|server| &server.findings);
    let new = Severity::ALL.iter().rev().map(|&severity| {
        let count =
            findings().filter(|it| (it.status, it.severity) == (Status::New, severity)).count();
        (count, severity.as_str())
    });
    let others = [Status::Existing, Status::Accepted]
        .map(|status| (findings().filter(|it| it.status == status).count(), status.as_str()));
    let parts = new.chain(others).filter(|&(count, _)| count > 0);
    let parts: Vec<_> = parts.map(|(count, word)| format!("{count} {word}")).collect();
    match findings().count() {
        0 => "no findings".to_owned(),
        total => format!("{} ({})", wording::counted(total, "finding"), parts.join(", ")),
    }
}

fn coverage(report: &Report) -> String {
    let tools = || report.servers.iter().flat_map(|server| &server.tools);
    let total = wording::counted(tools().count(), "tool");
    match report.servers.iter().find_map(|server| server.observer) {
        Some(observer) => {
            let reached = tools().filter(|tool| tool.reached).count();
            format!("{reached} of {total} reached; observer {observer}")
        }
        None => format!("{total}; nothing was run"),
    }
}
