//! What each verb does. An error is a message for bad usage.

use std::panic::{AssertUnwindSafe, catch_unwind};

use mcpgate_audit::{Health, Request};
use mcpgate_core_analysis::Rules;
use mcpgate_model::{Gap, GapCode, Report, Server};
use mcpgate_reporter::plain;

use crate::arguments::{Explain, Replay, Scan};
use crate::console::print;
use crate::progress::with_progress;
use crate::{Status, outputs, review, signals};

type Outcome = Result<Status, String>;

pub(crate) fn scan(scan: Scan) -> Outcome {
    let sequences = scan.review.save_sequences.clone();
    let (request, wanted) = scan.into_request()?;
    let report = audit(&request)?;
    let saved = sequences.map(|path| review::save_sequences(&path, &report));
    let status = outputs::deliver(&report, wanted.format, &wanted.files, wanted.show_all);
    Ok(outputs::after_failures(status, saved.and_then(Result::err)))
}

pub(crate) fn audit(request: &Request) -> Result<Report, String> {
    signals::interrupt_audit_on_signal()
        .map_err(|error| format!("cannot listen for signals: {error}"))?;
    let audit = || with_progress(async |progress| mcpgate_audit::scan(request, progress).await);
    let report = catch_unwind(AssertUnwindSafe(audit)).unwrap_or_else(|_| Ok(crashed(request)));
    report.map_err(|error| error.to_string())
}

/// The reports are still owed after a bug of ours, and must not say "pass".
fn crashed(request: &Request) -> Report {
    let gap = Gap::new(
        GapCode::InternalError,
        "mcpgate hit a bug of its own; please report it with the message on standard error",
    );
    let server = Server { gaps: vec![gap], ..Server::new(&request.target, &request.target) };
    Report::new(vec![server], request.fail_on.unwrap_or_default(), [])
}

pub(crate) fn replay(replay: Replay) -> Outcome {
    let request = replay.launch.into_request(replay.target.unwrap_or_default());
    let report = mcpgate_reporter::saved::read(&replay.report)?;
    let replayed = with_progress(async |progress| {
        mcpgate_audit::replay(&report, &replay.report, &replay.id, &request, progress).await
    });
    let mcpgate_audit::Replay { finding, outcome, guessed_variables } =
        replayed.map_err(|error| error.to_string())?;

    let mut lines = vec![format!("{} {}: {}", finding.rule, finding.id, finding.message)];
    let visits = finding.proof.as_ref().map_or(&[][..], |proof| proof.visits());
    lines.extend(visits.iter().map(|visit| format!("  sent: {visit}")));
    let calls = finding.proof.iter().flat_map(|proof| proof.sent()).filter(|_| visits.is_empty());
    lines.extend(calls.map(|call| format!("  sent: {} {}", call.name, call.arguments)));
    if !guessed_variables.is_empty() {
        lines.push(format!(
            "  note: made-up values were used for {}; give others with `--env`",
            guessed_variables.join(", ")
        ));
    }
    let (status, verdict) = match outcome {
        Ok(Some(events)) => {
            lines.extend(events.iter().map(|event| format!("  seen: {event}")));
            (Status::Fail, "The proof still holds.".to_owned())
        }
        Ok(None) => (Status::Pass, "The proof no longer holds.".to_owned()),
        Err(gap) => (Status::Incomplete, format!("The proof could not be run: {}", gap.message)),
    };
    print(&plain(&format!("{}\n{verdict}\n", lines.join("\n"))))?;
    Ok(status)
}

pub(crate) fn explain(explain: &Explain) -> Outcome {
    let rules = Rules::load(&explain.rules).map_err(|error| error.to_string())?;
    let list: String =
        rules.iter().map(|rule| format!("{:<28} {}\n", rule.id, rule.title)).collect();
    let text = match &explain.rule {
        Some(id) => rules.explain(id).or_else(|| explain_gap(id)).ok_or_else(|| {
            format!("there is no rule `{id}`; the rules are:\n{}", list.trim_end())
        })?,
        None => list,
    };
    print(&plain(&text))?;
    Ok(Status::Pass)
}

fn explain_gap(word: &str) -> Option<String> {
    let code = GapCode::from(word.to_owned());
    let effect = match code.blocks() {
        true => "makes the audit incomplete",
        false => "is advice, unless it leaves something unchecked",
    };
    Some(format!("{code}: this gap {effect}.\n{}\n", code.remedy()?))
}

pub(crate) fn doctor() -> Outcome {
    let checks = with_progress(async |_| mcpgate_audit::doctor().await);
    let mut text = String::new();
    for check in &checks {
        let word = match check.health {
            Health::Works => "ok",
            Health::Unavailable => "no",
            Health::Broken => "FAIL",
        };
        text += &format!(
            "{word:<5} {:<8} {}\n",
            check.name,
            check.detail.replace('\n', &format!("\n{:15}", ""))
        );
    }
    let is_broken = checks.iter().any(|check| check.health == Health::Broken);
    text += if is_broken {
        "\nServers cannot be run here; only `scan --static-only` on a folder works.\n"
    } else {
        "\nServers can be audited here.\n"
    };
    print(&plain(&text))?;
    Ok(if is_broken { Status::Incomplete } else { Status::Pass })
}
