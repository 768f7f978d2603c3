//! Says which sequences were not run, and which of those may hide a known flaw.

use mcpgate_fuzzer::same_parameter;
use mcpgate_model::{Gap, GapCode, Sequence, Server};
use mcpgate_project::files::SEQUENCES_FILE;

use super::{has_tool, is_about};

pub(crate) fn stopped_by(sequence: &Sequence, cause: &Gap) -> Gap {
    not_run(sequence, &cause.message).blocking_if(cause.blocking)
}

pub(crate) fn not_run(sequence: &Sequence, cause: &str) -> Gap {
    let subject = subject(sequence);
    let message = format!("the sequence {subject} was not run in full: {cause}");
    Gap { subject: Some(subject.into()), ..Gap::new(GapCode::SequenceNotRun, message) }
}

/// The same before and after a sequence is admitted, and its values are filled in.
fn subject(sequence: &Sequence) -> String {
    let tools: Vec<_> = sequence.steps.iter().map(|step| format!("`{}`", step.tool)).collect();
    format!("{} for `{}`", tools.join(", "), sequence.probe.parameter.trim_end_matches("[]"))
}

fn is_of(gap: &Gap, sequence: &Sequence) -> bool {
    gap.code == GapCode::SequenceNotRun && gap.subject.as_deref() == Some(&subject(sequence))
}

/// A warning for each saved sequence that is about none of the servers.
pub(crate) fn unused(saved: &[Sequence], servers: &[Server]) -> Vec<Gap> {
    let have_run = servers.iter().all(|server| server.observer.is_some());
    let is_known = |sequence: &Sequence, server: &Server| {
        is_about(sequence, server) || server.gaps.iter().any(|gap| is_of(gap, sequence))
    };
    let unused =
        saved.iter().filter(|it| have_run && !servers.iter().any(|server| is_known(it, server)));
    let mut gaps: Vec<_> = unused.map(|it| not_run(it, "no server has all of its tools")).collect();
    gaps.sort();
    gaps.dedup();
    gaps
}

/// A flaw of the base must not seem fixed because the change broke the sequence that proves it.
pub(crate) fn hold_to_base(saved: &[Sequence], before: &Server, after: &mut Server) {
    if after.observer.is_none() {
        return;
    }
    for sequence in saved.iter().filter(|it| is_about(it, before)) {
        if !is_about(sequence, after) && !after.gaps.iter().any(|gap| is_of(gap, sequence)) {
            after.gaps.push(not_run(sequence, "the change removes one of its tools"));
        }
        let is_still_proven = proof_by(sequence, after).is_some();
        let Some(proven) = proof_by(sequence, before).filter(|_| !is_still_proven) else {
            continue;
        };
        let mut ends = proven.marked().into_iter().chain(proven.steps.last());
        if !ends.all(|step| has_tool(after, &step.tool)) {
            continue;
        }
        // What went wrong on the base too did not keep the proof from working.
        let is_new = |gap: &Gap| {
            before.gaps.iter().all(|old| old.message.lines().next() != gap.message.lines().next())
        };
        for gap in
            after.gaps.iter_mut().filter(|it| !it.blocking && is_of(it, sequence) && is_new(it))
        {
            gap.blocking = true;
            gap.message += &format!(
                "\nIt proves a flaw on the base, which this change may still have. Sequences are read from the base: remove this one from {SEQUENCES_FILE} in a change of its own, and add it again here, updated."
            );
        }
    }
}

/// A proof holds its sequence up to the step that set off the effect.
fn proof_by<'a>(saved: &Sequence, server: &'a Server) -> Option<&'a Sequence> {
    let mut proven = server.findings.iter().filter_map(|it| it.proof.as_ref()?.sequence.as_ref());
    proven.find(|it| {
        let start = saved.steps.iter().take(it.steps.len());
        same_parameter(&it.probe.parameter, &saved.probe.parameter)
            && it.steps.iter().map(|step| &step.tool).eq(start.map(|step| &step.tool))
    })
}

#[cfg(test)]
mod tests {
    use mcpgate_model::Observer;
    use serde_json::json;

    use super::super::tests::tool;
    use super::*;

    fn sequence() -> Sequence {
        let probe = json!({"step": 1, "parameter": "text", "flaw": "shell"});
        let steps = json!([{"tool": "draft"}, {"tool": "print"}]);
        serde_json::from_value(json!({"steps": steps, "probe": probe})).unwrap()
    }

    #[test]
    fn a_lack_of_time_blocks() {
        let causes = [Gap::new(GapCode::TimeLimit, ""), Gap::new(GapCode::NotReached, "")];
        assert_eq!(causes.map(|cause| stopped_by(&sequence(), &cause).blocking), [true, false]);
    }

    #[test]
    fn a_sibling_s_sequence_is_no_gap() {
        let server = |tools: [&str; 2]| Server {
            tools: tools.map(tool).into(),
            observer: Some(Observer::Ebpf),
            ..Server::new("s", "s")
        };
        let servers = [server(["draft", "show"]), server(["draft", "print"])];
        assert!(!is_about(&sequence(), &servers[0]));
        assert_eq!(unused(&[sequence()], &servers), []);
        assert_eq!(unused(&[sequence()], &servers[..1]).len(), 1);
    }
}
