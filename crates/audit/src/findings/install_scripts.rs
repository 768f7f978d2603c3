//! The findings on what install scripts did.

use std::collections::BTreeSet;

use mcpgate_core_analysis::{Analysis, Rules};
use mcpgate_fuzzer::install_scripts::judge;
use mcpgate_fuzzer::run::Run;
use mcpgate_model::{Finding, Gap, GapCode, Location, ScriptRun, Server};

use super::proofs::Judge;
use super::{Evidence, SourceView};
use crate::tool_policy::ToolPolicy;

/// They need nothing of the server, which may not have come to be installed.
pub(crate) fn merge_scripts(
    runs: &[ScriptRun],
    location: &Location,
    rules: &Rules,
    server: &mut Server,
) {
    let (analysis, run, tools) = (&Analysis::default(), &Run::default(), &ToolPolicy::default());
    let evidence =
        &Evidence { analysis, listed: &[], run, tools, words: &[], rules, entry_file: location };
    let (source, declared, mut seen) = (&SourceView::default(), &BTreeSet::new(), BTreeSet::new());
    for run in runs {
        let (proven, script) = (judge(run), &run.script);
        let judge =
            Judge { declaration: None, script: Some(script), source, location, declared, evidence };
        let subject = format!("{} {}", script.package, script.name);
        let findings = judge.findings(&Vec::from_iter(&proven), &BTreeSet::new()).into_iter();
        let findings = findings.filter(|it| seen.insert((subject.clone(), it.rule.clone())));
        server.findings.extend(findings.map(|it| Finding { subject: subject.clone(), ..it }));
        if run.lost > 0 {
            let message = format!(
                "the `{}` script of `{}` did more than could be recorded, so some of it was not seen",
                script.name, script.package
            );
            server.gaps.push(Gap::new(GapCode::EventsLost, message));
        }
    }
}
