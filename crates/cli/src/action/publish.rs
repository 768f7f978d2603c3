//! The comment and the SARIF upload. Whatever goes wrong with them is one warning.

use mcpgate_model::Report;
use mcpgate_reporter::github_api::{Client, Failure, Revision};
use mcpgate_reporter::is_quiet;

use super::event::Event;
use super::inputs::Inputs;
use super::runner::{self, variable};

struct Task {
    failed: &'static str,
    /// What the token needs.
    needs: &'static str,
    /// The input that turns it off.
    input: &'static str,
}

const COMMENT: Task = Task {
    failed: "The comment was not written",
    needs: "`pull-requests: write`, which a pull request from a fork never gets",
    input: "comment",
};
const UPLOAD: Task = Task {
    failed: "The SARIF report was not uploaded",
    needs: "`security-events: write`, and code scanning must be available in the repository",
    input: "upload-sarif",
};

pub(super) fn to_github(inputs: &Inputs, event: &Event, report: &Report, sarif: &str) {
    let pull = event.pull.filter(|_| inputs.comments);
    let revision = inputs.uploads.then(|| revision(event, report)).flatten();
    if pull.is_none() && revision.is_none() {
        return;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the system can run an event loop");
    let (commented, mut uploaded) = runtime.block_on(async {
        let setting = |name| variable(name).unwrap_or_default();
        let client =
            Client::new(&setting("GITHUB_API_URL"), &setting("GITHUB_REPOSITORY"), &inputs.token);
        let client = || client.as_ref().map_err(Failure::clone);
        let comment = async {
            let Some(pull) = pull else { return Ok(()) };
            client()?.comment(pull, &inputs.scope, report).await
        };
        let upload = async {
            let Some(revision) = revision else { return Ok(()) };
            client()?.upload(revision, sarif).await
        };
        tokio::join!(comment, upload)
    });
    // Dropping it would wait for a name lookup that hangs.
    runtime.shutdown_background();

    // A repository without code scanning must not get a warning on every clean change.
    if let (Err(refusal @ Failure::Refused(_)), true) = (&uploaded, is_quiet(report)) {
        runner::log(&format!("{}\n", UPLOAD.explain(refusal)));
        uploaded = Ok(());
    }
    let failures = [(COMMENT, commented), (UPLOAD, uploaded)].into_iter();
    let lines: Vec<_> =
        failures.filter_map(|(task, outcome)| Some(task.explain(&outcome.err()?))).collect();
    if !lines.is_empty() {
        let lines = lines.join("\n");
        runner::warn(&format!("{lines}\nThe verdict stands, and the job summary has the report."));
    }
}

/// An upload closes each alert of its branch that it does not repeat.
fn revision<'a>(event: &'a Event, report: &Report) -> Option<&'a Revision> {
    let is_partial = report.change.as_ref().is_some_and(|change| !change.untouched.is_empty());
    let reason = match &event.revision {
        None => "the checkout is not the event's commit",
        Some(_) if is_partial && event.base.is_none() => {
            "it would close the branch's alerts for the servers that `base` left out"
        }
        Some(revision) => return Some(revision),
    };
    runner::log(&format!("{}: {reason}.\n", UPLOAD.failed));
    None
}

impl Task {
    fn explain(&self, failure: &Failure) -> String {
        let advice = match failure {
            Failure::BadToken(_) => "Check the `token` input".to_owned(),
            Failure::Refused(_) => format!("The job needs {}. Grant that", self.needs),
            Failure::RateLimited(_) | Failure::Unavailable(_) => "Run the job again later".into(),
            Failure::TooLarge(_) => "Split the audit with `path` or `shard`".into(),
            Failure::Redirected(_) => "If the repository has moved, start a new run".into(),
            Failure::Rejected(_) => "Start a new run, report this if it persists".into(),
        };
        format!("{}: {failure}. {advice}, or set `{}: false`.", self.failed, self.input)
    }
}
