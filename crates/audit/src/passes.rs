//! A server's audit, and then a second pass in the jail for its call sequences. That can add to the
//! server's findings and do nothing else: no tool counts as reached through a sequence, and `harden`
//! grants nothing for one.

use futures_util::FutureExt;
use mcpgate_core_analysis::Rules;
use mcpgate_fuzzer::{Unfit, same_parameter};
use mcpgate_model::{Finding, Gap, GapCode, Progress, Sequence, Server, UsageError};
use mcpgate_session::interrupt::abortable;

use crate::job;
use crate::sequences::{Variables, admit, is_about, not_run};
use crate::settings::Settings;

/// One server's audit, its saved sequences included, with an id on each finding.
pub(crate) async fn audit(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let mut server = Box::pin(job::audit(settings, rules, progress)).await?;
    if let Some(advisories) = settings.advisories.as_ref().filter(|_| server.coverage.is_some()) {
        progress("looking up advisories");
        let checked = abortable(advisories.check(&mut server, rules).map(Ok::<_, Gap>)).await;
        server.gaps.extend(checked.err());
    }
    server.identify_findings();
    run_known(settings, &settings.saved_sequences, &mut server, rules, progress).await;
    Ok(server)
}

#[derive(Default)]
pub(crate) struct Tried {
    /// Those that proved something new, as their proofs have them.
    pub(crate) confirmed: Vec<Sequence>,
    pub(crate) gaps: Vec<Gap>,
}

/// Runs admitted sequences, and adds what they prove to the server's findings.
pub(crate) async fn prove(
    settings: &Settings,
    sequences: &[Sequence],
    server: &mut Server,
    rules: &Rules,
    progress: Progress<'_>,
) -> Tried {
    if sequences.is_empty() {
        return Tried::default();
    }
    let variables = Variables::given(settings);
    let expanded = sequences.iter().map(|sequence| variables.expanded(sequence)).collect();
    let settings = Settings { sequences: expanded, ..settings.clone() };
    let unstarted = |cause: &str| {
        let message = format!("the server could not be run again for the call sequences: {cause}");
        Tried {
            gaps: vec![Gap::new(GapCode::SequenceNotRun, message).blocking_if(true)],
            ..Tried::default()
        }
    };
    let mut pass = match Box::pin(job::audit(&settings, rules, progress)).await {
        Ok(pass) if pass.observer.is_some() => pass,
        Ok(pass) => {
            return unstarted(
                pass.gaps.iter().rfind(|it| it.blocking).map_or("", |it| &it.message),
            );
        }
        Err(error) => return unstarted(&error.0),
    };
    variables.mask_for(sequences).server(&mut pass);
    let mut confirmed = Vec::new();
    for finding in pass.findings {
        if let Some(sequence) = finding.proof.as_ref().and_then(|proof| proof.sequence.clone())
            && add(&mut server.findings, finding)
            && !confirmed.contains(&sequence)
        {
            confirmed.push(sequence);
        }
    }
    server.identify_findings();
    Tried {
        confirmed,
        gaps: pass.gaps.into_iter().filter(|gap| gap.code == GapCode::SequenceNotRun).collect(),
    }
}

/// Says whether the proof is news. No finding goes, and none gets less severe.
pub(crate) fn add(findings: &mut Vec<Finding>, proven: Finding) -> bool {
    let is_alike = |known: &Finding| {
        let parameters = known.parameter.as_ref().zip(proven.parameter.as_ref());
        (&known.rule, known.entry, &known.tool) == (&proven.rule, proven.entry, &proven.tool)
            && parameters.is_some_and(|(known, proven)| same_parameter(known, proven))
    };
    // One stored value can reach a sink in each of several tools.
    let trigger = |it: &Finding| Some(it.proof.as_ref()?.sent().pop()?.name);
    let is_same_proof =
        |known: &Finding| known.proof.is_some() && trigger(known) == trigger(&proven);
    if findings.iter().any(|it| is_alike(it) && is_same_proof(it) && it.severity >= proven.severity)
    {
        return false;
    }
    let is_its_suspicion =
        |known: &Finding| known.proof.is_none() && known.location == proven.location;
    let is_same = |known: &Finding| known.subject == proven.subject || is_its_suspicion(known);
    match findings.iter_mut().find(|known| is_alike(known) && is_same(known)) {
        Some(known) if known.severity > proven.severity => return false,
        Some(known) => *known = proven,
        None => findings.push(proven),
    }
    true
}

/// Runs those of `sequences` that are about this server. Whatever is in their way is its gap.
pub(crate) async fn run_known(
    settings: &Settings,
    sequences: &[Sequence],
    server: &mut Server,
    rules: &Rules,
    progress: Progress<'_>,
) {
    if server.observer.is_none() {
        return;
    }
    let (mut fit, mut gaps) = (Vec::new(), Vec::new());
    for sequence in sequences.iter().filter(|sequence| is_about(sequence, server)) {
        match admit(sequence, settings, server, rules) {
            Ok(admitted) if loses_reference(sequence, &admitted) => {
                gaps.push(not_run(sequence, &Unfit::LostReference.to_string()));
            }
            Ok(admitted) if fit.contains(&admitted) => {}
            Ok(admitted) => fit.push(admitted),
            Err(cause) => gaps.push(not_run(sequence, &cause.to_string())),
        }
    }
    gaps.extend(prove(settings, &fit, server, rules, progress).await.gaps);
    server.gaps.extend(gaps);
}

/// Without that argument, the step no longer uses what the earlier one stored.
pub(crate) fn loses_reference(saved: &Sequence, admitted: &Sequence) -> bool {
    saved.steps.iter().zip(&admitted.steps).any(|(saved, admitted)| {
        let mut arguments = saved.arguments.as_object().into_iter().flatten();
        arguments.any(|(name, value)| {
            value.to_string().contains("\"<<") && admitted.arguments.get(name).is_none()
        })
    })
}

#[cfg(test)]
mod tests {
    use mcpgate_model::{EntryKind, Evidence, Location, Severity};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_dropped_argument_matters_only_if_it_holds_a_reference() {
        let with = |arguments: Value| -> Sequence {
            let probe = json!({"step": 1, "parameter": "text", "flaw": "shell"});
            let steps = json!([{"tool": "print", "arguments": arguments}]);
            serde_json::from_value(json!({"steps": steps, "probe": probe})).unwrap()
        };
        let admitted = with(json!({"label": "sample"}));
        assert!(loses_reference(&with(json!({"ids": ["<<id from draft>>"]})), &admitted));
        assert!(!loses_reference(&with(json!({"colour": "red"})), &admitted));
    }

    #[test]
    fn a_proof_takes_a_suspicion_s_place_unless_that_would_lower_it() {
        let rules = Rules::load(&[]).unwrap();
        let finding = |severity, evidence| {
            let rule = rules.get("access/path").unwrap();
            let finding = Finding::new(rule, severity, evidence, Location::file("a.py"), "");
            Finding { parameter: Some("path".into()), ..finding.on(EntryKind::Tool, "read") }
        };
        let suspicion = finding(Severity::High, Evidence::Flow);
        let mut findings = vec![suspicion.clone()];
        assert!(!add(&mut findings, finding(Severity::Medium, Evidence::Proven)));
        assert_eq!(findings, [suspicion]);
        assert!(add(&mut findings, finding(Severity::High, Evidence::Proven)));
        assert_eq!(findings, [finding(Severity::High, Evidence::Proven)]);
    }
}
