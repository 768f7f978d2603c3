//! SARIF 2.1.0, within what GitHub and GitLab accept.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{
    Finding, Location, Patch, Replacement, Report, Rule, Server, Severity, Status, digest,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use serde_sarif::sarif::{self, ResultLevel};

use crate::selection::Sink;
use crate::{overview, plain, selection, wording};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
/// GitHub keeps no more, and GitLab takes no more.
const MAX_RESULTS: usize = 5000;
const MAX_TAGS: usize = 10;
const MAX_RULE_TEXT: usize = 1024;
/// GitLab drops a result whose message is longer.
const MAX_MESSAGE: usize = 2048;
/// Far below GitHub's 1,000, to keep the file below its 10 MB.
const MAX_STEPS: usize = 50;
/// A colon is encoded too, or the first segment could pass for a scheme.
const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b'@');

pub(crate) fn log(report: &Report) -> sarif::Sarif {
    // GitHub ignores `suppressions`, and would open an alert for an accepted finding.
    let mut sinks = selection::open_sinks(report);
    let left_out = sinks.split_off(sinks.len().min(MAX_RESULTS)).len();

    // The first finding of each rule is its worst.
    let mut worst = BTreeMap::new();
    for finding in sinks.iter().map(Sink::worst) {
        worst.entry(&finding.rule).or_insert(finding);
    }
    let rules = worst.values().map(|finding| descriptor(report, finding)).collect::<Vec<_>>();
    let has_base =
        report.change.is_some() || sinks.iter().any(|sink| sink.worst().status == Status::Existing);
    let results = sinks.iter().map(|sink| {
        let index = worst.keys().position(|rule| **rule == sink.worst().rule);
        result(sink, index.unwrap_or_default(), has_base)
    });
    let driver = sarif::ToolComponent::builder()
        .name("mcpgate")
        .version(&report.mcpgate_version)
        .semantic_version(&report.mcpgate_version)
        .rules(rules)
        .build();
    let run = sarif::Run::builder()
        .tool(sarif::Tool::builder().driver(driver).build())
        .automation_details(
            sarif::RunAutomationDetails::builder()
                .id(unless_partial(category(report), report))
                .build(),
        )
        .column_kind("unicodeCodePoints")
        .invocations(vec![invocation(report, left_out)])
        .results(results.collect::<Vec<_>>())
        .properties(bag(json!({
            "verdict": report.verdict,
            "complete": selection::is_complete(report),
            "score": report.score,
            "baseCommit": report.change.as_ref().map(|change| &change.commit),
            "shard": report.shard.map(|shard| shard.to_string()),
        })))
        .build();
    sarif::Sarif::builder().schema(SCHEMA).version("2.1.0").runs(vec![run]).build()
}

/// An upload closes those alerts of its category that it does not repeat. So a report that leaves
/// servers out never shares a category with a full one, and nor do the scans of two folders.
fn category(report: &Report) -> String {
    let (untouched, removed): (&[_], &[_]) =
        report.change.as_ref().map_or((&[], &[]), |change| (&change.untouched, &change.removed));
    let keys: Vec<_> = report.servers.iter().map(|server| &server.key).chain(removed).collect();
    let roots: BTreeSet<_> = report.servers.iter().map(|server| server.root.as_str()).collect();
    let folder = roots.first().filter(|_| roots.len() == 1).copied().unwrap_or_default();
    let change = if report.change.is_some() { "-change" } else { "" };
    let (part, place) = match (report.shard.filter(|shard| shard.count > 1), &keys[..]) {
        (Some(shard), _) => (format!("{change}-shard-{}-of-{}", shard.index, shard.count), folder),
        _ if !untouched.is_empty() || keys.is_empty() => (change.to_owned(), folder),
        (_, [key]) => (String::new(), key.as_str()),
        _ => (String::new(), folder),
    };
    match place.trim_matches('/') {
        "" => format!("mcpgate{part}/"),
        place => format!("mcpgate{part}/{}/", utf8_percent_encode(place, ENCODED)),
    }
}

/// An incomplete audit may have missed any alert, even one that an earlier incomplete audit opened.
/// So it shares its category only with reports of the very same findings, and closes nothing.
pub(crate) fn unless_partial(category: String, report: &Report) -> String {
    if selection::is_complete(report) {
        return category;
    }
    let ids: BTreeSet<_> = selection::open_sinks(report).iter().map(Sink::id).collect();
    let scope = category.strip_prefix("mcpgate").unwrap_or(&category);
    format!("mcpgate-partial{scope}{:.12}/", digest(ids))
}

fn invocation(report: &Report, left_out: usize) -> sarif::Invocation {
    let mut notes = Vec::new();
    if left_out > 0 {
        let text = format!("The {left_out} least severe findings are only in the JSON report.");
        notes.push(notification("too-many-results", "warning", &text));
    }
    let is_one_of_many = |_: &&Server| report.servers.len() > 1;
    notes.extend(selection::gaps(report).map(|(server, gap)| {
        let level = if gap.blocking { "error" } else { "warning" };
        notification(gap.code.as_str(), level, &wording::gap(server.filter(is_one_of_many), gap))
    }));
    notes.extend(change_notes(report));
    // GitHub drops the whole upload of a run that did not succeed. The category and the
    // notifications tell of an incomplete audit.
    sarif::Invocation::builder()
        .execution_successful(true)
        .tool_execution_notifications(notes)
        .build()
}

/// These are no flaws, so they must not become alerts.
fn change_notes(report: &Report) -> Vec<sarif::Notification> {
    let Some(change) = &report.change else { return Vec::new() };
    let mut notes = vec![notification("base", "note", &overview::comparison(change).join(" "))];
    notes.extend(change.gate_edits.iter().map(|edit| {
        let text =
            format!("`{}` is edited. {}\n{}", edit.path, overview::GATE_EDIT_NOTE, edit.diff);
        notification("gate-edit", "warning", &text)
    }));
    for server in &report.servers {
        notes.extend(server.surface.iter().map(|change| {
            let text = format!("`{}`: {}", server.key, overview::tool_change(change));
            notification("tool-change", "note", &text)
        }));
    }
    notes
}

fn notification(code: &str, level: &str, text: &str) -> sarif::Notification {
    sarif::Notification::builder()
        .descriptor(sarif::ReportingDescriptorReference::builder().id(code).build())
        .level(level)
        .message(message(text))
        .build()
}

/// GitHub reads a security severity only from the rule, so it is that of the rule's worst finding.
fn descriptor(report: &Report, worst: &Finding) -> sarif::ReportingDescriptor {
    let rule = wording::rule(report, worst);
    let title = wording::title(report, worst);
    let description = wording::unwrapped(rule.map_or(title, |rule| &rule.description));
    let remedy = wording::unwrapped(rule.map_or(&worst.remedy, |rule| &rule.remedy));
    let short = |text: &str| {
        sarif::MultiformatMessageString::builder()
            .text(wording::shortened(text, MAX_RULE_TEXT))
            .build()
    };
    let help = sarif::MultiformatMessageString::builder()
        .text(format!("{description}\n\nFix: {remedy}"))
        .markdown(format!("{description}\n\n**Fix:** {remedy}"));
    let security_severity = match worst.severity {
        Severity::Critical => "9.5",
        Severity::High => "8.0",
        Severity::Medium => "5.5",
        Severity::Low => "2.0",
    };
    let mut properties = bag(json!({ "security-severity": security_severity }));
    properties.tags = Some(tags(rule, worst));
    let configuration =
        sarif::ReportingConfiguration::builder().level(json!(level(worst.severity)));
    sarif::ReportingDescriptor::builder()
        .id(&worst.rule)
        .short_description(short(title))
        .full_description(short(&description))
        .help(help.build())
        .default_configuration(configuration.build())
        .properties(properties)
        .build()
}

fn tags(rule: Option<&Rule>, finding: &Finding) -> Vec<String> {
    let owasp = rule.map(|rule| &rule.owasp).filter(|id| !id.is_empty());
    // GitHub's spelling, then GitLab's.
    let weaknesses = rule.map_or(&finding.cwe, |rule| &rule.cwe).iter();
    let weaknesses =
        weaknesses.flat_map(|id| [format!("external/cwe/cwe-{id:03}"), format!("cwe-{id}")]);
    let mut seen = BTreeSet::new();
    let tags = ["security".to_owned()].into_iter().chain(owasp.cloned()).chain(weaknesses);
    tags.filter(|tag| seen.insert(tag.clone())).take(MAX_TAGS).collect()
}

fn level(severity: Severity) -> ResultLevel {
    match severity {
        Severity::Critical | Severity::High => ResultLevel::Error,
        Severity::Medium => ResultLevel::Warning,
        Severity::Low => ResultLevel::Note,
    }
}

fn result(sink: &Sink, rule_index: usize, has_base: bool) -> sarif::Result {
    let (server, finding) = (sink.server, sink.worst());
    let lines = [wording::story(server, finding)].into_iter().chain(wording::others(sink));
    let entry = |it: &&Finding| json!({ "id": it.id, "tool": it.tool, "parameter": it.parameter });
    // GitHub tells alerts apart by this key alone. Its own hash of the line would merge two
    // rules that share a sink, and its REST API computes none.
    let fingerprint =
        BTreeMap::from([("primaryLocationLineHash".to_owned(), sink.id().to_owned())]);
    let mut result = sarif::Result::builder()
        .rule_id(&finding.rule)
        .rule_index(rule_index as i64)
        .level(level(finding.severity))
        .message(message(&lines.collect::<Vec<_>>().join("\n")))
        .locations(vec![location(server, finding.anchor())])
        .partial_fingerprints(fingerprint)
        .properties(bag(json!({
            "id": finding.id,
            "severity": finding.severity,
            "evidence": finding.evidence,
            "tool": finding.tool,
            "parameter": finding.parameter,
            "findings": sink.findings.iter().map(entry).collect::<Vec<_>>(),
        })))
        .build();
    let state = if finding.status == Status::Existing { "unchanged" } else { "new" };
    result.baseline_state = has_base.then(|| state.into());
    result.related_locations =
        finding.changed_at.as_ref().map(|_| vec![location(server, &finding.location)]);
    result.code_flows = code_flow(server, finding).map(|flow| vec![flow]);
    let patches = sink.patches().into_iter().filter(|patch| !patch.replacements.is_empty());
    let fixes: Vec<_> = patches.map(|patch| fix(server, patch)).collect();
    result.fixes = (!fixes.is_empty()).then_some(fixes);
    result
}

fn fix(server: &Server, patch: &Patch) -> sarif::Fix {
    let replacement = |Replacement { location, text }: &Replacement| {
        let region = sarif::Region::builder()
            .start_line(location.line)
            .start_column(location.column)
            .end_line(location.end_line)
            .end_column(location.end_column);
        sarif::Replacement::builder()
            .deleted_region(region.build())
            .inserted_content(sarif::ArtifactContent::builder().text(text).build())
            .build()
    };
    let change = |own: &[Replacement]| {
        sarif::ArtifactChange::builder()
            .artifact_location(artifact(server, &own[0].location))
            .replacements(own.iter().map(replacement).collect::<Vec<_>>())
            .build()
    };
    let files = patch.replacements.chunk_by(|one, next| one.location.path == next.location.path);
    sarif::Fix::builder()
        .description(message(wording::PATCH_NOTE))
        .artifact_changes(files.map(change).collect::<Vec<_>>())
        .build()
}

fn artifact(server: &Server, location: &Location) -> sarif::ArtifactLocation {
    let uri = utf8_percent_encode(&wording::path(server, location), ENCODED).to_string();
    sarif::ArtifactLocation::builder().uri(uri).build()
}

/// The steps, ending at the sink.
fn code_flow(server: &Server, finding: &Finding) -> Option<sarif::CodeFlow> {
    // The host has no file of an installed package, where the last steps may be.
    let own = finding.steps.iter().rposition(|step| step.location == finding.location);
    let (ends_at_sink, steps) =
        (own.is_some(), &finding.steps[..=own.or(finding.steps.len().checked_sub(1))?]);
    let steps = steps.iter().map(|step| (&step.location, step.message.as_str()));
    let sink = (!ends_at_sink).then_some((&finding.location, "reaches the sink"));
    let mut steps: Vec<_> = steps.chain(sink).collect();
    if steps.len() > MAX_STEPS {
        steps.drain(MAX_STEPS - 1..steps.len() - 1);
    }
    let locations = steps.into_iter().map(|(place, text)| {
        let location = sarif::Location { message: Some(message(text)), ..location(server, place) };
        sarif::ThreadFlowLocation::builder().location(location).build()
    });
    let thread = sarif::ThreadFlow::builder().locations(locations.collect::<Vec<_>>()).build();
    Some(sarif::CodeFlow::builder().thread_flows(vec![thread]).build())
}

fn location(server: &Server, location: &Location) -> sarif::Location {
    let start = (location.line.max(1), location.column.max(1));
    let end = start.max((location.end_line, location.end_column.max(1)));
    let mut region = sarif::Region::builder().start_line(start.0).build();
    // Without columns a region is its whole line; an empty one would highlight nothing.
    if end > start {
        region.start_column = Some(start.1.into());
        region.end_line = Some(end.0.into());
        region.end_column = Some(end.1.into());
    }
    let artifact = artifact(server, location);
    let physical = sarif::PhysicalLocation::builder().artifact_location(artifact).region(region);
    sarif::Location::builder().physical_location(physical.build()).build()
}

/// In a SARIF message, brackets make links and braces make placeholders.
fn message(text: &str) -> sarif::Message {
    let mut escaped = String::new();
    for next in plain(text).chars() {
        if escaped.len() + "....".len() + next.len_utf8() > MAX_MESSAGE {
            escaped.push_str("...");
            break;
        }
        match next {
            '\\' | '[' | ']' => escaped.extend(['\\', next]),
            '{' | '}' => escaped.extend([next, next]),
            _ => escaped.push(next),
        }
    }
    sarif::Message::builder().text(escaped).build()
}

fn bag(properties: Value) -> sarif::PropertyBag {
    let entries =
        properties.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let entries: BTreeMap<_, _> =
        entries.map(|(key, value)| (key.clone(), value.clone())).collect();
    sarif::PropertyBag::builder().additional_properties(entries).build()
}
