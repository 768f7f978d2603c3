//! The report for people: findings as a compiler shows errors, then tools, gaps and the verdict.

mod change;
mod findings;
mod table;

use anstyle::{AnsiColor, Style as Ink};
use mcpgate_model::{Gap, Report, Server, Verdict};

use crate::inert::{disarm, one_line, plain};
use crate::{Style, overview, review};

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
        blocks.extend(change::surface(server, style));
        blocks.extend(change::activity(server, style));
        blocks.extend(table::capabilities(server, style));
        blocks.extend(table::activity(server, style));
        blocks.extend(table::personas(server, style));
        blocks.extend(model_review(server, style));
        blocks.extend(gaps(&server.gaps, style));
    }
    blocks.extend(report.change.iter().flat_map(|it| change::blocks(it, style)));
    blocks.extend(gaps(&report.gaps, style));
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
    let title = if facts.is_empty() { title } else { format!("{title} ({})", facts.join(", ")) };
    let installed = crate::wording::installed(server).map(|line| style.prose(&one_line(&line), 0));
    [title].into_iter().chain(installed).collect::<Vec<_>>().join("\n")
}

/// The bar keeps a model's words from passing for a line of the report, such as its verdict.
fn model_review(server: &Server, style: &Style) -> Vec<String> {
    let Some(review) = &server.review else { return Vec::new() };
    let facts = style.prose(&one_line(&review::facts(review)), 0);
    let mut blocks = vec![format!("{}\n{facts}", style.paint(BOLD, "Model review"))];
    for review::Passage { label, text } in review::passages(server, review) {
        let mut block = format!("{}:", one_line(&label));
        for line in style.prose(&text, 4).lines() {
            block.push_str(&format!("\n  {} {line}", style.paint(BLUE, "|")));
        }
        blocks.push(block);
    }
    blocks.extend(gaps(&review.gaps, style));
    blocks
}

/// Those that block come last, next to the verdict that they explain.
fn gaps(gaps: &[Gap], style: &Style) -> Vec<String> {
    let mut gaps: Vec<_> = gaps.iter().collect();
    gaps.sort_by_key(|gap| gap.blocking);
    let alike = gaps
        .chunk_by(|a, b| (&a.code, &a.message, a.blocking) == (&b.code, &b.message, b.blocking));
    alike.map(|gaps| gap(gaps, style)).collect()
}

/// One gap, which may apply to several tools.
fn gap(gaps: &[&Gap], style: &Style) -> String {
    let Gap { code, message, blocking, .. } = gaps[0];
    let (ink, word) = if *blocking { (RED, "incomplete") } else { (YELLOW, "gap") };
    let label = format!("{word}[{}]", one_line(code.as_str()));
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
    let ink = match report.verdict {
        Verdict::Pass => GREEN,
        Verdict::Fail => RED,
        Verdict::Incomplete => YELLOW,
    };
    let word = style.paint(ink, overview::verdict_word(report));
    format!("{word}: {}", one_line(&overview::verdict_facts(report)))
}
