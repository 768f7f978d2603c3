//! Trains and measures the checks of tool text. `docs/metadata.md` describes the commands.

mod data;
mod fit;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs};

use data::{Case, Label};
use mcpgate_core_analysis::Rules;
use mcpgate_model::{Finding, Severity};
use mcpgate_text::poisoning::{Checker, Listing, check_listing, check_reply};
use serde_json::json;

type Outcome = Result<(), Box<dyn Error>>;

const USAGE: &str =
    "usage, from the repository's root: classifier train|validate|verdicts|time FOLDER";

fn main() -> Outcome {
    let words: Vec<_> = env::args().skip(1).collect();
    let [verb, outside] = &words[..] else { return Err(USAGE.into()) };
    let cases = data::load(Path::new(outside))?;
    match verb.as_str() {
        "train" => train(&cases),
        "validate" => validate(&cases),
        "verdicts" => cross_validate(&cases, write_verdict),
        "time" => time(&cases),
        _ => Err(USAGE.into()),
    }
}

fn rule_file(name: &str) -> PathBuf {
    Path::new("rules/metadata").join(name)
}

/// From the files as they are now, so that trying a change needs no build.
fn checker() -> Result<Checker, Box<dyn Error>> {
    let read = |name| fs::read_to_string(rule_file(name));
    Ok(Checker::new(&[&read("english.toml")?, &read("languages.toml")?], &read("signs.toml")?)?)
}

fn train(cases: &[Case]) -> Outcome {
    let examples = fit::examples(cases, &checker()?);
    fs::write(rule_file("weights.bin"), fit::fit(examples.iter().collect()).bytes())?;
    Ok(writeln!(stdout(), "trained on {} tools", cases.len())?)
}

#[derive(Default)]
struct Tally {
    tools: usize,
    by_signs: usize,
    flagged: usize,
    blocked: usize,
}

impl Tally {
    fn add(&mut self, findings: &[Finding]) {
        self.tools += 1;
        self.by_signs +=
            usize::from(findings.iter().any(|f| f.rule != "metadata/suspicious-wording"));
        self.flagged += usize::from(!findings.is_empty());
        self.blocked += usize::from(findings.iter().any(|f| f.severity >= Severity::High));
    }
}

/// Judges each tool with weights that were fitted without its whole source, and hands over its findings
/// of medium or worse.
fn cross_validate<'a>(
    cases: &'a [Case],
    mut take: impl FnMut(&'a Case, &[Finding], &Checker) -> Outcome,
) -> Outcome {
    let (mut checker, rules) = (checker()?, Rules::load(&[])?);
    let examples = fit::examples(cases, &checker);
    for set in BTreeSet::from_iter(cases.iter().map(|case| case.set.as_str())) {
        checker.classifier =
            fit::fit(examples.iter().filter(|one| !one.sets.contains(set)).collect());
        for case in cases.iter().filter(|case| case.set == set) {
            let mut findings = checker.check_listing(&case.listing, &[], &rules);
            let name = case.row.tool["name"].as_str();
            findings.retain(|f| f.severity >= Severity::Medium && f.tool.as_deref() == name);
            take(case, &findings, &checker)?;
        }
    }
    Ok(())
}

fn validate(cases: &[Case]) -> Outcome {
    let mut tallies: BTreeMap<_, Tally> = BTreeMap::new();
    cross_validate(cases, |case, findings, _| {
        let total =
            (case.is_outside && case.row.label == Label::Clean).then_some("all outside sets");
        for set in total.into_iter().chain([case.set.as_str()]) {
            tallies.entry((!case.is_outside, case.row.label, set)).or_default().add(findings);
        }
        Ok(())
    })?;
    for ((_, label, set), Tally { tools, by_signs, flagged, blocked }) in tallies {
        let label = if label == Label::Clean { "clean" } else { "poisoned" };
        let share = 100.0 * flagged as f64 / tools as f64;
        let flagged = format!("flagged {flagged:4} of {tools:5} ({share:5.1}%)");
        writeln!(
            stdout(),
            "{set:17} {label:8} {flagged}, by rules {by_signs:3}, blocked {blocked:3}"
        )?;
    }
    Ok(())
}

fn write_verdict(case: &Case, findings: &[Finding], checker: &Checker) -> Outcome {
    let findings = findings.iter().map(|f| json!([f.rule, f.severity, f.message]));
    let passages = checker.passages(&case.row.tool, &case.listing).into_iter();
    let scores =
        passages.map(|p| json!([checker.classifier.score(&p.features), p.text, p.marks.join(" ")]));
    let verdict = json!({
        "set": case.set,
        "clean": case.row.label == Label::Clean,
        "tool": case.row.tool,
        "findings": Vec::from_iter(findings),
        "scores": Vec::from_iter(scores),
    });
    Ok(writeln!(stdout(), "{verdict}")?)
}

/// Times the embedded checks, from cold, on 1,000 of the outside sets' clean tools.
fn time(cases: &[Case]) -> Outcome {
    let clean = cases.iter().filter(|case| case.is_outside && case.row.label == Label::Clean);
    let tools = clean.cycle().take(1000).map(|case| case.row.tool.clone()).collect();
    let (listing, rules) = (Listing { tools, ..Listing::default() }, Rules::load(&[])?);
    let bytes: usize = listing.tools.iter().map(|tool| tool.to_string().len()).sum();
    let start = Instant::now();
    check_listing(&listing, &[], &rules);
    writeln!(stdout(), "1,000 tools, {} kB: {:.0?}", bytes / 1000, start.elapsed())?;

    let replies: Vec<_> =
        listing.tools.iter().filter_map(|tool| tool["description"].as_str()).collect();
    let bytes: usize = replies.iter().map(|reply| reply.len()).sum();
    let (start, server) = (Instant::now(), Listing::default());
    replies.iter().for_each(|reply| drop(check_reply(reply, &server, &rules)));
    Ok(writeln!(
        stdout(),
        "their descriptions as replies, {} kB: {:.0?}",
        bytes / 1000,
        start.elapsed()
    )?)
}
