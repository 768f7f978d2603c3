//! New findings in full, and the others a line each.

use mcpgate_model::{Finding, Location, Proof, Report, Status};

use super::escape::{code, fenced, prose};
use super::layout::{Importance, Item, Section};
use super::{MAX_NAME, MAX_PROSE};
use crate::selection::{self, Sink};
use crate::wording::{self, shortened};

const MAX_ENTRIES: usize = 25;
const MAX_PATCHES: usize = 3;
/// In bytes. The diff of a minified file is of no use to a reader.
const MAX_DIFF: usize = 4000;
const MAX_BRIEF: usize = 300;

pub(super) fn major(report: &Report) -> Section {
    let mut sinks = selection::sinks(report);
    sinks.retain(|sink| sink.is_major(report));
    let items = sinks.iter().map(|sink| Item::blocks(&blocks(report, sink), sink.findings.len()));
    let (title, noun) = match report.change {
        Some(_) => ("New findings", "new finding"),
        None => ("Findings", "finding"),
    };
    let advice = sinks.first().map(|sink| how_to_accept(report, sink));
    Section::open(Importance::Verdict, title, noun, items.collect())
        .ending_with(&advice.unwrap_or_default())
}

pub(super) fn minor(report: &Report) -> [Section; 3] {
    let mut sinks = selection::sinks(report);
    sinks.retain(|sink| !sink.is_major(report));
    let section = |importance, noun, status| {
        let sinks = sinks.iter().filter(|sink| sink.worst().status == status);
        Section::folded(importance, noun, sinks.map(|sink| Item::line(&brief(sink))).collect())
    };
    [
        section(Importance::Detail, "low finding", Status::New),
        section(Importance::Background, "existing finding", Status::Existing),
        section(Importance::Background, "accepted finding", Status::Accepted),
    ]
}

fn blocks(report: &Report, sink: &Sink) -> Vec<String> {
    let finding = sink.worst();
    let title = prose(&shortened(wording::title(report, finding), MAX_NAME));
    let mut blocks = vec![
        format!("#### {}: {title}", wording::capitalised(finding.severity.as_str())),
        format!(
            "{} at {}",
            name(&finding.rule),
            name(&wording::place(sink.server, finding.anchor()))
        ),
    ];
    blocks.extend(finding.changed_at.as_ref().and_then(source_line));
    blocks.extend(wording::sink_note(sink.server, finding).map(|note| prose(&note)));
    blocks.extend(source_line(&finding.location));
    blocks.push(prose(&shortened(&finding.message, MAX_PROSE)));
    let entries = sink.findings.iter().map(|finding| entry(finding));
    let mut entries: Vec<_> = entries.take(MAX_ENTRIES).collect();
    if sink.findings.len() > MAX_ENTRIES {
        entries.push(format!("- and {} more", sink.findings.len() - MAX_ENTRIES));
    }
    blocks.push(entries.join("\n"));
    blocks.extend(finding.proof.iter().flat_map(proof));
    blocks.push(format!("**Fix:** {}", prose(&shortened(&finding.remedy, MAX_PROSE))));
    for patch in sink.patches().into_iter().filter(|it| it.diff.len() <= MAX_DIFF).take(MAX_PATCHES)
    {
        blocks.push(format!("**Patch:** {}", wording::PATCH_NOTE));
        blocks.push(fenced("diff", &patch.diff));
    }
    blocks
}

fn name(text: &str) -> String {
    code(&shortened(text, MAX_NAME))
}

fn source_line(location: &Location) -> Option<String> {
    let line = location.excerpt.as_ref()?.text.trim();
    Some(fenced("text", &shortened(line, wording::MAX_LINE)))
}

fn entry(finding: &Finding) -> String {
    let Finding { severity, evidence, id, .. } = finding;
    let entry = wording::entry_point(finding).unwrap_or_else(|| "the server".to_owned());
    format!("- {}: {severity}, {evidence}, id {}", prose(&shortened(&entry, MAX_NAME)), name(id))
}

/// Also a part of a vulnerability's description in GitLab.
pub(crate) fn proof(proof: &Proof) -> Vec<String> {
    let parts = [
        ("setup:", wording::calls(&proof.setup)),
        ("sent: ", wording::sent(proof)),
        ("saw:  ", wording::events(proof)),
    ];
    let lines = parts.iter().filter(|(_, text)| !text.is_empty());
    let lines = lines.map(|(label, text)| format!("{label} {}\n", text.replace('\n', "\n       ")));
    let transcript: String = lines.collect();
    let conclusion = prose(&shortened(&wording::conclusion(proof), MAX_PROSE));
    let mut blocks = vec![format!("**Proof:** {conclusion}")];
    blocks.extend((!transcript.is_empty()).then(|| fenced("text", &transcript)));
    blocks
}

fn brief(sink: &Sink) -> String {
    let (server, finding) = (sink.server, sink.worst());
    let mut line = format!(
        "- **{}** {} at {}: {} ({}, id {})",
        finding.severity,
        name(&finding.rule),
        name(&wording::place(server, finding.anchor())),
        prose(&shortened(&wording::message(finding), MAX_BRIEF)),
        finding.evidence,
        name(&finding.id),
    );
    for note in wording::others(sink).into_iter().chain(wording::acceptance(finding)) {
        line += &format!(". {}", prose(&shortened(note.trim_end_matches('.'), MAX_PROSE)));
    }
    line
}

fn how_to_accept(report: &Report, example: &Sink) -> String {
    let place = match report.change {
        Some(_) => {
            "on the base branch, in a change of its own. A change cannot accept its own findings"
        }
        None => "and say why",
    };
    let table = |finding: &&Finding| {
        let id = shortened(&finding.id, MAX_NAME);
        format!("[[accept]]\nid = {id:?}\nreason = \"Why this is safe here\"\n")
    };
    let tables: Vec<_> = example.findings.iter().map(table).collect();
    // A part of them would accept nothing.
    let snippet = match tables.len() <= MAX_ENTRIES {
        true => format!(" For the first flaw above:\n\n{}", fenced("toml", &tables.join("\n"))),
        false => String::new(),
    };
    format!(
        "<details><summary>How to accept a finding</summary>\n\n\
         Add its flaw's ids to `mcpgate.toml` {place}. `mcpgate accept ID --reason TEXT` writes them.\
         {snippet}\n\n</details>\n\n"
    )
}
