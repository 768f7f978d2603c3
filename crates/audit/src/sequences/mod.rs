//! Call sequences, saved or just proposed. They are plain data for a second pass in the jail, which
//! can add to a server's findings and do nothing else: no tool counts as reached through one, and
//! `harden` grants nothing for one.

mod file;
mod gaps;
mod variables;

use mcpgate_core_analysis::{Rules, is_stated_job};
use mcpgate_fuzzer::{Unfit, same_parameter};
use mcpgate_model::{Declaration, EntryKind, Finding, Flaw, Gap, Sequence, Server, Tool};
use serde_json::Value;

pub use self::file::SequenceFile;
pub(crate) use self::file::{FILE_NAME, parse};
use self::gaps::{NOT_RUN, not_run};
pub(crate) use self::gaps::{hold_to_base, stopped_by, unused};
pub(crate) use self::variables::{Variables, texts_of};
use crate::settings::Settings;
use crate::{Progress, scan};

#[derive(Default)]
pub(crate) struct Tried {
    /// Those that proved something new, as their proofs have them.
    pub(crate) confirmed: Vec<Sequence>,
    pub(crate) gaps: Vec<Gap>,
}

/// The sequence as it is to be run on this server.
pub(crate) fn admit(
    sequence: &Sequence,
    settings: &Settings,
    server: &Server,
    rules: &Rules,
) -> Result<Sequence, Unfit> {
    if sequence.steps.iter().any(|step| settings.skips(&step.tool)) {
        return Err(Unfit::SkippedTool);
    }
    let sequence = Variables::given(settings).admit(sequence, &server.tools)?;
    if has_own_command(&sequence, &server.tools, rules) {
        Err(Unfit::OwnCommand)
    } else {
        Ok(sequence)
    }
}

/// With a command of its own, a sequence could run whatever another step has stored.
fn has_own_command(sequence: &Sequence, tools: &[Tool], rules: &Rules) -> bool {
    let is_about_sql = sequence.probe.flaw == Flaw::Sql;
    let flaws = || [Flaw::Shell, Flaw::Code].into_iter().chain(is_about_sql.then_some(Flaw::Sql));
    (1..).zip(&sequence.steps).any(|(number, step)| {
        let Some(tool) = tools.iter().find(|it| it.name == step.tool) else { return false };
        let declaration = Declaration {
            description: tool.description.clone(),
            input_schema: tool.input_schema.clone(),
            ..Declaration::new(EntryKind::Tool, &tool.name)
        };
        let is_command = |name: &String| {
            let is_marked =
                number == sequence.probe.step && same_parameter(name, &sequence.probe.parameter);
            !is_marked && flaws().any(|flaw| is_stated_job(&declaration, name, flaw, rules))
        };
        text_parameters(&step.arguments, "").iter().any(is_command)
    })
}

fn text_parameters(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::String(text) if !text.starts_with("<<") => vec![path.trim_start_matches('.').into()],
        Value::Array(items) => {
            items.iter().flat_map(|item| text_parameters(item, &format!("{path}[]"))).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, it)| text_parameters(it, &format!("{path}.{key}")))
            .collect(),
        _ => Vec::new(),
    }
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
        Tried { gaps: vec![Gap::blocking(NOT_RUN, message)], ..Tried::default() }
    };
    let mut pass = match Box::pin(scan::pass(&settings, rules, progress)).await {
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
    Tried { confirmed, gaps: pass.gaps.into_iter().filter(|gap| gap.code == NOT_RUN).collect() }
}

/// Says whether the proof is news. No finding goes, and none gets less severe.
fn add(findings: &mut Vec<Finding>, proven: Finding) -> bool {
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
    let is_its_suspicion = |known: &Finding| {
        known.proof.is_none() && proven.subject.starts_with(&format!("{} via ", known.subject))
    };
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
fn loses_reference(saved: &Sequence, admitted: &Sequence) -> bool {
    saved.steps.iter().zip(&admitted.steps).any(|(saved, admitted)| {
        let mut arguments = saved.arguments.as_object().into_iter().flatten();
        arguments.any(|(name, value)| {
            value.to_string().contains("\"<<") && admitted.arguments.get(name).is_none()
        })
    })
}

/// A file may serve several servers, and tells them apart by their tools alone.
fn is_about(sequence: &Sequence, server: &Server) -> bool {
    sequence.steps.iter().all(|step| has_tool(server, &step.tool))
}

fn has_tool(server: &Server, name: &str) -> bool {
    server.tools.iter().any(|tool| tool.name == name)
}

#[cfg(test)]
mod tests {
    use mcpgate_model::{Evidence, Location, Severity};
    use serde_json::json;

    use super::*;

    pub(super) fn tool(name: &str) -> Tool {
        Tool {
            name: name.into(),
            description: String::new(),
            input_schema: Value::Null,
            digest: None,
            location: None,
            reached: true,
            capabilities: Default::default(),
            valid_calls: Vec::new(),
        }
    }

    #[test]
    fn only_the_marked_parameter_may_be_a_command() {
        let rules = Rules::load(&[]).unwrap();
        let steps = json!([
            {"tool": "write_file", "arguments": {"content": "hello"}},
            {"tool": "run_shell", "arguments": {"command": "sh notes.txt"}},
        ]);
        for (step, parameter, is_own) in [(1, "content", true), (2, "command", false)] {
            let probe = json!({"step": step, "parameter": parameter, "flaw": "shell"});
            let sequence = serde_json::from_value(json!({"steps": steps, "probe": probe})).unwrap();
            let tools = [tool("write_file"), tool("run_shell")];
            assert_eq!(has_own_command(&sequence, &tools, &rules), is_own, "{parameter}");
        }
    }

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
