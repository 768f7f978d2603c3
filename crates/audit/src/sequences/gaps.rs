//! Says which sequences were not run, and which of those may hide a known flaw.

use mcpgate_fuzzer::same_parameter;
use mcpgate_model::{Gap, Sequence, Server};

use super::{FILE_NAME, has_tool, is_about};

/// The code of the gap for a sequence that was not run to its end.
pub(super) const NOT_RUN: &str = "sequence-not-run";

pub(crate) fn stopped_by(sequence: &Sequence, cause: &Gap) -> Gap {
    Gap { blocking: cause.blocking, ..not_run(sequence, &cause.message) }
}

pub(super) fn not_run(sequence: &Sequence, cause: &str) -> Gap {
    Gap::advisory(NOT_RUN, opening(sequence) + cause)
}

/// A gap is all that comes back from a container, so its first words tell whose it is.
fn opening(sequence: &Sequence) -> String {
    let tools: Vec<_> = sequence.steps.iter().map(|step| format!("`{}`", step.tool)).collect();
    let parameter = sequence.probe.parameter.trim_end_matches("[]");
    format!("the sequence {} for `{parameter}` was not run in full: ", tools.join(", "))
}

fn is_of(gap: &Gap, sequence: &Sequence) -> bool {
    gap.code == NOT_RUN && gap.message.starts_with(&opening(sequence))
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
                "\nIt proves a flaw on the base, which this change may still have. Sequences are read from the base: remove this one from {FILE_NAME} in a change of its own, and add it again here, updated."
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
        let causes = [Gap::blocking("time-limit", ""), Gap::advisory("not-reached", "")];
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
