//! What the formats say about a report as a whole. Like `wording`, not yet inert.

use std::collections::BTreeSet;

use mcpgate_model::{
    Change, Difference, Persona, Report, Server, Severity, Status, Tool, ToolChange, Verdict,
};

use crate::selection;
use crate::wording::{counted, shortened};

const SHORT_COMMIT: usize = 12;
const MAX_NAMES: usize = 20;
const MAX_NAME: usize = 100;
const MAX_PIECE: usize = 300;

pub(crate) const GATE_EDIT_NOTE: &str =
    "The base's config and rules were applied, so this edit takes effect only once it is merged.";

pub(crate) fn verdict_word(report: &Report) -> String {
    report.verdict.as_str().to_uppercase()
}

/// What follows the verdict's word: the score, the counts and the coverage.
pub(crate) fn verdict_facts(report: &Report) -> String {
    if report.servers.is_empty() {
        return why_no_server(report);
    }
    let level = if report.score > 0 { format!(" ({})", report.level) } else { String::new() };
    let score = format!("score {}{level}, threshold {}", report.score, report.fail_on);
    let mut facts = vec![score, counts(report), coverage(report)];
    facts.extend(report.shard.map(|shard| format!("shard {shard}")));
    if report.verdict == Verdict::Fail && !selection::is_complete(report) {
        facts.push("also incomplete".to_owned());
    }
    facts.join("; ")
}

fn why_no_server(report: &Report) -> String {
    match (report.verdict, report.shard, &report.change) {
        (Verdict::Pass, Some(shard), _) => format!("shard {shard} has no MCP server to audit"),
        (Verdict::Pass, _, Some(change)) if change.removed.is_empty() => {
            "the change touches no MCP server".to_owned()
        }
        (Verdict::Pass, _, Some(change)) => {
            format!(
                "the change removes {} and touches no other",
                counted(change.removed.len(), "MCP server")
            )
        }
        _ => "no server was audited".to_owned(),
    }
}

fn counts(report: &Report) -> String {
    let findings = || selection::findings(report).map(|(_, finding)| finding);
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
        total => format!("{} ({})", counted(total, "finding"), parts.join(", ")),
    }
}

fn coverage(report: &Report) -> String {
    let tools = || report.servers.iter().flat_map(|server| &server.tools);
    let entries = || report.servers.iter().flat_map(|server| server.coverage.iter().flatten());
    let (reached, total) = match (tools().count(), entries().count()) {
        (0, others @ 1..) => {
            (entries().filter(|it| it.called).count(), counted(others, "entry point"))
        }
        (count, _) => (tools().filter(|tool| tool.reached).count(), counted(count, "tool")),
    };
    match report.servers.iter().find_map(|server| server.observer) {
        Some(observer) => {
            format!("{reached} of {total} reached{}; observer {observer}", completed(tools()))
        }
        None => format!("{total}; nothing was run"),
    }
}

/// What follows the count of reached tools. A stored report may not say.
pub(crate) fn completed<'a>(tools: impl Iterator<Item = &'a Tool>) -> String {
    let count = tools.filter_map(|tool| tool.completed.map(usize::from)).reduce(|a, b| a + b);
    count.map(|count| format!(", {count} completed")).unwrap_or_default()
}

/// The base, and the servers that were not audited. One sentence each.
pub(crate) fn comparison(change: &Change) -> Vec<String> {
    let commit: String = change.commit.chars().take(SHORT_COMMIT).collect();
    let mut sentences = vec![match change.commit.starts_with(&change.base) {
        _ if commit.is_empty() => {
            format!("Compared with `{}`.", shortened(&change.base, 2 * MAX_NAME))
        }
        true => format!("Compared with `{commit}`."),
        false => format!("Compared with `{}` (`{commit}`).", shortened(&change.base, MAX_NAME)),
    }];
    let lists = [("Untouched, so not audited", &change.untouched), ("Removed", &change.removed)];
    let lists = lists.into_iter().filter(|(_, keys)| !keys.is_empty());
    sentences.extend(lists.map(|(label, keys)| format!("{label}: {}.", names(keys.iter()))));
    sentences
}

fn names<T: ToString>(all: impl ExactSizeIterator<Item = T>) -> String {
    let more = all.len().saturating_sub(MAX_NAMES);
    let shown =
        all.take(MAX_NAMES).map(|name| format!("`{}`", shortened(&name.to_string(), MAX_NAME)));
    let list = shown.collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{list} and {more} more") } else { list }
}

/// Such as ``tool `run` changed: gains capability `command_exec`; loses parameter `dry` ``.
pub(crate) fn tool_change(change: &ToolChange) -> String {
    fn part<T: ToString>(verb: &str, [one, many]: [&str; 2], set: &BTreeSet<T>) -> Option<String> {
        let noun = if set.len() == 1 { one } else { many };
        (!set.is_empty()).then(|| format!("{verb} {noun} {}", names(set.iter().map(T::to_string))))
    }
    let (capability, parameter) = (["capability", "capabilities"], ["parameter", "parameters"]);
    let is_reworded = change.difference == Difference::Changed && !descriptions(change).is_empty();
    let parts = [
        part("gains", capability, &change.capabilities_gained),
        part("loses", capability, &change.capabilities_lost),
        part("gains", parameter, &change.parameters_gained),
        part("loses", parameter, &change.parameters_lost),
        is_reworded.then(|| "has another description".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let head = format!("tool `{}` {}", shortened(&change.tool, MAX_NAME), change.difference);
    if parts.is_empty() { head } else { format!("{head}: {}", parts.join("; ")) }
}

/// What the description lost and gained, as the lines of a diff. What stayed is left out, so that
/// a sentence added to the end of a long description is not cut off.
pub(crate) fn descriptions(change: &ToolChange) -> Vec<String> {
    let [before, after] = [&change.description_before, &change.description_after]
        .map(|text| text.as_deref().unwrap_or_default());
    let only_in = |text: &str, other: &str, sign: char| {
        let other: BTreeSet<_> = pieces(other).collect();
        let own = pieces(text).filter(|piece| !other.contains(piece));
        own.map(|piece| format!("{sign} {piece}")).collect::<Vec<_>>()
    };
    let edited = [only_in(before, after, '-'), only_in(after, before, '+')].concat();
    let is_reordered = edited.is_empty() && before != after;
    if is_reordered { [only_in(before, "", '-'), only_in(after, "", '+')].concat() } else { edited }
}

/// Lines, of which the long ones are broken into sentences or less.
fn pieces(text: &str) -> impl Iterator<Item = String> {
    let sentences = text.lines().flat_map(|line| match line.len() {
        ..=MAX_PIECE => vec![line],
        _ => line.split_inclusive(". ").collect(),
    });
    sentences.flat_map(|sentence| textwrap::wrap(sentence, MAX_PIECE)).map(String::from)
}

/// One row for each tool: its name, then what each persona gets.
pub(crate) fn persona_rows(server: &Server) -> Vec<(&str, Vec<&'static str>)> {
    let personas = &server.personas;
    let known =
        personas.iter().flat_map(|it| it.listed.iter().chain(&it.callable).chain(&it.undecided));
    let tools: BTreeSet<_> = known.chain(server.tools.iter().map(|tool| &tool.name)).collect();
    let tools = tools.into_iter().filter(|_| !personas.is_empty());
    tools.map(|tool| (&**tool, personas.iter().map(|it| access(it, tool)).collect())).collect()
}

fn access(persona: &Persona, tool: &str) -> &'static str {
    let Persona { listed, callable, undecided, .. } = persona;
    match (listed.contains(tool), callable.contains(tool), undecided.contains(tool)) {
        (true, true, _) => "runs",
        (false, true, _) => "runs, unlisted",
        (true, false, true) => "undecided",
        (false, false, true) => "undecided, unlisted",
        (true, false, false) => "refused",
        (false, false, false) => "unlisted",
    }
}
