//! What action.yml runs: an audit that takes its request from GitHub's runner, and reports back to it.

mod event;
mod inputs;
mod publish;
mod runner;

use mcpgate_audit::Request;
use mcpgate_model::{Report, Verdict};
use mcpgate_reporter::github_api::sarif_for;
use mcpgate_reporter::saved::merge_saved;
use mcpgate_reporter::{Format, Style, render};
use mcpgate_session::interrupt;

use self::event::Event;
use self::inputs::{Base, Inputs};
use self::runner::ReportFolder;
use crate::{Status, signals, verbs};

/// An error is an annotation here, since few people open the log of a step.
pub(crate) fn run() -> Status {
    gate().unwrap_or_else(|message| {
        runner::error(&message);
        runner::set_output("verdict", "error");
        Status::BadUsage
    })
}

fn gate() -> Result<Status, String> {
    let inputs = Inputs::read()?;
    let event = Event::read(&inputs.request.target)?;
    if let Some(caution) = event.caution() {
        runner::warn(caution);
    }
    if option_env!("MCPGATE_ACTION").is_none() {
        runner::log(
            "This mcpgate is not a release. At a branch, the action compiles in every job; at a release's tag, it starts from an image.\n",
        );
    }
    let folder = ReportFolder::new(inputs.runner_temp.as_deref())?;
    let report = report(&inputs, &event)?;

    let rendered = |format| render(&report, format, &Style { lists_all: true, ..Style::default() });
    runner::log(&rendered(Format::Github));
    runner::log_untrusted("The full report", &rendered(Format::Text));
    runner::add_to_summary(&rendered(Format::Markdown));
    runner::set_output("verdict", report.verdict.as_str());
    runner::set_output("score", &report.score.to_string());

    let sarif = sarif_for(&report, &inputs.scope);
    let are_saved = save(folder, &report, &sarif).inspect_err(|cause| runner::error(cause)).is_ok();
    // A cancelled run must not overwrite the comment of the newer one that replaces it.
    if interrupt::interruption().is_none() {
        signals::exit_on_signal().unwrap_or_else(|error| runner::warn(&error.to_string()));
        publish::to_github(&inputs, &event, &report, &sarif);
    }
    let floor = if are_saved { Verdict::Pass } else { Verdict::Incomplete };
    Ok(report.verdict.max(floor).into())
}

fn report(inputs: &Inputs, event: &Event) -> Result<Report, String> {
    if let Some(folder) = &inputs.reports {
        let merged = merge_saved(std::slice::from_ref(folder), inputs.request.fail_on);
        return merged.map_err(|error| format!("bad input `reports`: {error}"));
    }
    let base = match &inputs.base {
        Base::OfEvent => event.base.clone(),
        Base::Named(revision) => Some(revision.clone()),
        Base::None => None,
    };
    verbs::audit(&Request { base, ..inputs.request.clone() })
}

/// A shard's files are named after it, so that all shards' artifacts can go into one folder.
fn save(mut folder: ReportFolder, report: &Report, sarif: &str) -> Result<(), String> {
    let shard = report.shard.map(|shard| format!("-{}-of-{}", shard.index, shard.count));
    let stem = format!("mcpgate{}", shard.unwrap_or_default());
    let json = render(report, Format::Json, &Style::default());
    for (output, text) in [("sarif", sarif), ("json", &json)] {
        runner::set_output(output, &folder.save(&format!("{stem}.{output}"), text)?);
    }
    Ok(())
}
