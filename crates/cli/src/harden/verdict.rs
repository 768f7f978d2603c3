//! What a verification showed, in words.

use mcpgate_audit::Verification;
use mcpgate_harden::containment::Containment;
use mcpgate_harden::verify::{CallState, Checks, FlawCheck};
use mcpgate_model::{Call, Verdict};
use mcpgate_reporter::one_line;

const ARGUMENT_CHARS: usize = 80;

pub(super) fn tell(server: &str, verification: &Verification) -> (Verdict, String) {
    let mut lines = vec![format!("Verifying {server}")];
    if !verification.guessed_variables.is_empty() {
        let names = one_line(&verification.guessed_variables.join(", "));
        lines.push(format!(
            "  note: made-up values were used for {names}; give others with `--env`"
        ));
    }
    let (verdict, conclusion) = match &verification.outcome {
        Err(gap) => {
            (Verdict::Incomplete, format!("The profile could not be verified: {}", gap.message))
        }
        Ok(Checks { failure: Some(cause), .. }) => (
            Verdict::Fail,
            format!("The server runs without the profile, but not under it: {cause}"),
        ),
        Ok(checks) => {
            lines.extend(checks.calls.iter().map(call_line));
            lines.extend(checks.flaws.iter().map(flaw_line));
            conclude(checks)
        }
    };
    (verdict, format!("{}\n{conclusion}\n", lines.join("\n")))
}

fn call_line((call, state): &(Call, CallState)) -> String {
    let whole = call.arguments.to_string();
    let arguments: String = whole.chars().take(ARGUMENT_CHARS).collect();
    let dots = if arguments.len() < whole.len() { "..." } else { "" };
    let call = one_line(&format!("{} {arguments}{dots}", call.name));
    match state {
        CallState::Works => format!("  works      {call}"),
        CallState::FailsAnyway => format!("  unknown    {call}: it fails without the profile too"),
        CallState::Broken { before, after } => format!(
            "  BROKEN     {call}\n    before:  {}\n    now:     {}",
            one_line(before),
            one_line(after)
        ),
    }
}

fn flaw_line(FlawCheck { finding, containment, reason }: &FlawCheck) -> String {
    let word = match containment {
        Containment::Open => "OPEN",
        Containment::Partial => "PARTLY",
        Containment::Contained => "contained",
        Containment::Unknown => "unknown",
    };
    let first_call = finding.proof.as_ref().and_then(|proof| proof.calls.first());
    let tool = finding.tool.as_ref().or(first_call.map(|call| &call.name));
    let tool = tool.map_or("start-up", String::as_str);
    one_line(&format!("  {word:<10} {} in {tool} ({}): {reason}", finding.rule, finding.id))
}

/// A flaw that stays open is the scan's to fail on: no profile could have done better.
fn conclude(checks: &Checks) -> (Verdict, String) {
    let tried = checks.calls.iter().filter(|(_, state)| *state != CallState::FailsAnyway).count();
    let working = checks.calls.iter().filter(|(_, state)| *state == CallState::Works).count();
    let (verdict, mut text) = match tried {
        0 => (
            Verdict::Incomplete,
            "The server starts, but has no working call to verify.".to_owned(),
        ),
        _ => (
            if working < tried { Verdict::Fail } else { Verdict::Pass },
            format!("Valid calls that work as before: {working} of {tried}."),
        ),
    };
    if !checks.flaws.is_empty() {
        let contained = checks.flaws.iter().filter(|it| it.containment == Containment::Contained);
        text += &format!(
            " Proven flaws that are contained: {} of {}.",
            contained.count(),
            checks.flaws.len()
        );
    }
    (verdict, text)
}
