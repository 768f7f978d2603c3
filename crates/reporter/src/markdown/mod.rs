//! The report for a job summary or a comment: the verdict, then what a reviewer has to look at.

pub(crate) mod escape;
pub(crate) mod findings;
mod layout;

use mcpgate_model::{Gap, GateEdit, Report, Server, Status, ToolChange};

use self::escape::{cell, code, fenced, prose};
use self::layout::{Importance, Item, Section};
use crate::wording::{self, shortened};
use crate::{activity, overview, review, selection};

/// GitHub's limit for a job summary.
pub(crate) const MAX_SUMMARY_BYTES: usize = 1 << 20;
const MAX_NAME: usize = 240;
const MAX_PROSE: usize = 1200;
const MAX_QUOTED_LINES: usize = 30;
/// A code block does not wrap by itself.
const QUOTE_WIDTH: usize = 100;

/// The Markdown format in at most `max_bytes`. The least important parts are left out first, and a
/// last line counts them.
pub fn markdown_within(report: &Report, max_bytes: usize) -> String {
    let is_stale = |gap: &Gap| !gap.blocking && selection::is_stale_acceptance(gap);
    let blocking = gaps(report, |gap| gap.blocking);
    let advisory = gaps(report, |gap| !gap.blocking && !is_stale(gap));
    let edits = selection::gate_edits(report).iter().map(gate_edit).collect();
    let mut sections = vec![
        findings::major(report),
        Section::open(Importance::Verdict, "Why the audit is incomplete", "blocking gap", blocking),
        Section::open(Importance::Verdict, "Edits to the gate", "gate edit", edits),
        Section::open(
            Importance::Verdict,
            "Stale acceptances",
            "stale acceptance",
            gaps(report, is_stale),
        ),
        Section::open(Importance::Change, "Changes to the tools", "tool change", surface(report)),
        Section::open(
            Importance::Change,
            "Other changes",
            "other change",
            activity_changes(report),
        ),
    ];
    sections.extend(report.servers.iter().flat_map(|server| activity_tables(report, server)));
    sections.extend(report.servers.iter().map(personas));
    sections.extend(findings::minor(report));
    sections.push(Section::folded(Importance::Detail, "advisory gap", advisory));
    sections.push(servers(report));
    sections.extend(report.servers.iter().filter_map(|server| model_review(report, server)));
    let title = format!("## mcpgate: {}", overview::verdict_word(report));
    layout::fit(&title, &lead(report), &sections, max_bytes)
}

fn lead(report: &Report) -> String {
    let facts = wording::capitalised(&overview::verdict_facts(report));
    let mut scope = match &report.servers[..] {
        [] => Vec::new(),
        [server] => vec![format!("Audit of {}.", name(&server.target))],
        servers => vec![format!("Audit of {} servers.", servers.len())],
    };
    scope.extend(report.change.iter().flat_map(overview::comparison).map(|it| prose(&it)));
    format!("{}.\n\n{}", prose(&shortened(&facts, MAX_PROSE)), scope.join(" "))
        .trim_end()
        .to_owned()
}

fn name(text: &str) -> String {
    code(&shortened(text, MAX_NAME))
}

/// Names the server where there is more than one.
fn whose(report: &Report, server: Option<&Server>) -> String {
    let server = server.filter(|_| report.servers.len() > 1);
    server.map(|server| format!(" in {}", name(&server.key))).unwrap_or_default()
}

fn quoted(language: &str, lines: impl Iterator<Item = impl Into<String>>) -> Option<String> {
    let text = wording::lines(lines.map(Into::into).collect(), MAX_QUOTED_LINES);
    (!text.trim().is_empty()).then(|| fenced(language, &text))
}

fn gaps(report: &Report, is_wanted: impl Fn(&Gap) -> bool) -> Vec<Item> {
    let wanted = selection::gaps(report).filter(|(_, gap)| is_wanted(gap));
    wanted.map(|(server, it)| gap(report, server, it)).collect()
}

fn gap(report: &Report, server: Option<&Server>, gap: &Gap) -> Item {
    let (first, rest) = gap.message.split_once('\n').unwrap_or((&gap.message, ""));
    let tool = gap.tool.as_ref().map(|tool| format!(", tool {}", name(tool)));
    let label =
        format!("{}{}{}", name(gap.code.as_str()), whose(report, server), tool.unwrap_or_default());
    let mut blocks = vec![format!("Gap {label}: {}", prose(&shortened(first, MAX_PROSE)))];
    blocks.extend(quoted("text", rest.lines()));
    Item::blocks(&blocks, 1)
}

/// A model's words are code blocks, at the far end from the verdict, and the first to be left out.
fn model_review(report: &Report, server: &Server) -> Option<Section> {
    let review = server.review.as_ref()?;
    let mut items = vec![Item::blocks(&[prose(&review::facts(review))], 1)];
    items.extend(review.gaps.iter().map(|it| gap(report, None, it)));
    items.extend(review::passages(server, review).iter().map(|passage| {
        let text = fenced("text", &textwrap::fill(&passage.text, QUOTE_WIDTH));
        Item::blocks(&[format!("{}:", prose(&passage.label)), text], 1)
    }));
    let title = format!("Model review{}", whose(report, Some(server)));
    Some(Section::open(Importance::Background, &title, "review note", items))
}

fn gate_edit(edit: &GateEdit) -> Item {
    let mut blocks =
        vec![format!("This change edits {}. {}", name(&edit.path), overview::GATE_EDIT_NOTE)];
    blocks.extend(quoted("diff", edit.diff.lines()));
    Item::blocks(&blocks, 1)
}

fn surface(report: &Report) -> Vec<Item> {
    let item = |server, change: &ToolChange| {
        let summary = prose(&wording::capitalised(&overview::tool_change(change)));
        let place = whose(report, Some(server));
        let place = if place.is_empty() { place } else { format!(" ({})", place.trim_start()) };
        let mut blocks = vec![format!("{summary}{place}.")];
        blocks.extend(quoted("diff", overview::descriptions(change).into_iter()));
        Item::blocks(&blocks, 1)
    };
    let servers = report.servers.iter();
    servers.flat_map(|server| server.surface.iter().map(move |it| item(server, it))).collect()
}

fn activity_changes(report: &Report) -> Vec<Item> {
    let item = |server, change| {
        let summary = prose(&wording::capitalised(&activity::change(change)));
        Item::blocks(&[format!("{summary}{}.", whose(report, Some(server)))], 1)
    };
    let servers = report.servers.iter();
    servers
        .flat_map(|server| server.activity_changes.iter().map(move |it| item(server, it)))
        .collect()
}

fn activity_tables(report: &Report, server: &Server) -> Vec<Section> {
    let line = |cells: &Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|it| name_cell(it)).collect();
        Item::line(&row(&cells[0], &cells[1..]))
    };
    let section = |table: activity::Table| {
        let title = format!("{}{}", table.title, whose(report, Some(server)));
        Section::open(Importance::Detail, &title, table.noun, table.rows.iter().map(line).collect())
            .starting_with(&table_head(table.headings[0], &table.headings[1..]))
    };
    activity::tables(server).into_iter().map(section).collect()
}

fn row(first: &str, rest: &[impl ToString]) -> String {
    let rest: String = rest.iter().map(|text| format!(" {} |", text.to_string())).collect();
    format!("| {first} |{rest}")
}

fn table_head(first: &str, rest: &[impl ToString]) -> String {
    format!("{}\n|{}\n", row(first, rest), "---|".repeat(rest.len() + 1))
}

fn name_cell(text: &str) -> String {
    cell(&shortened(text, MAX_NAME))
}

fn personas(server: &Server) -> Section {
    let names: Vec<_> = server.personas.iter().map(|persona| name_cell(&persona.name)).collect();
    let rows = overview::persona_rows(server).into_iter();
    let rows = rows.map(|(tool, access)| Item::line(&row(&name_cell(tool), &access)));
    let title = format!("Who can call the tools of {}", name(&server.key));
    Section::open(Importance::Detail, &title, "persona row", rows.collect())
        .starting_with(&table_head("Tool", &names))
}

/// A single server is named in the lead.
fn servers(report: &Report) -> Section {
    let mut servers: Vec<_> = report.servers.iter().filter(|_| report.servers.len() > 1).collect();
    servers.sort_by_key(|server| std::cmp::Reverse((server.verdict, server.score)));
    let item = |server: &Server| {
        let new = server.findings.iter().filter(|finding| finding.status == Status::New).count();
        let facts = [server.verdict.to_string(), server.score.to_string(), new.to_string()];
        Item::line(&row(&name_cell(&server.key), &facts))
    };
    Section::folded(Importance::Detail, "server", servers.into_iter().map(item).collect())
        .starting_with(&table_head("Server", &["Verdict", "Score", "New findings"]))
}
