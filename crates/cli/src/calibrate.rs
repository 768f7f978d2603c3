//! The `calibrate` verb: finds a model's threshold for the guard's semantic check.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mcpgate_audit::parse_duration;
use mcpgate_guard::{Calibration, Calibrator, Examples};

use crate::Status;
use crate::console::{self, print};
use crate::progress::with_progress;

pub(crate) const EXIT_CODES: &str = "Exit codes:
  0  the check is better than chance
  1  it is not
  2  bad usage or examples
  3  the calls could not be scored";

#[derive(Args)]
pub(crate) struct Arguments {
    /// An OpenAI-compatible endpoint that gives log-probabilities; its key is read from
    /// MCPGATE_MODEL_KEY
    #[arg(long, value_name = "URL")]
    model_url: String,
    /// The model's name at that endpoint
    #[arg(long, value_name = "NAME")]
    model: String,
    /// A JSON file of calls to allow and to refuse [default: a built-in set]
    #[arg(long, value_name = "FILE")]
    examples: Option<PathBuf>,
    /// How many honest calls may be refused
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    false_refusals: f64,
    /// Your own rule on what is allowed, for the model to read
    #[arg(long, value_name = "SENTENCE")]
    allowed: Option<String>,
    /// How long the check of one call may take [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub(crate) fn run(arguments: Arguments) -> Result<Status, String> {
    let Arguments { model_url, model, examples, false_refusals, allowed, timeout } = arguments;
    let examples = Examples::load(examples.as_deref())?;
    let calibrator = Calibrator::new(model_url, model, allowed, timeout)?;
    let share = false_refusals / 100.0;
    match with_progress(async |progress| calibrator.run(&examples, share, progress).await) {
        Ok(calibration) => {
            print(&described(&calibration, false_refusals))?;
            Ok(if calibration.beats_chance { Status::Pass } else { Status::Fail })
        }
        Err(message) => {
            console::complain(&message);
            Ok(Status::Incomplete)
        }
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..100.0).contains(it)).ok_or("expected at least 0 and less than 100")
}

/// The figures are comments, so that all of it can be appended to a policy.
fn described(calibration: &Calibration, false_refusals: f64) -> String {
    let &Calibration { tuning_calls, attacks, refused_attacks, honest, refused_honest, .. } =
        calibration;
    let share = |part: usize, whole: usize| {
        format!("{:.0}% ({part} of {whole})", 100.0 * part as f64 / whole as f64)
    };
    let (median, longest) = (calibration.median_delay, calibration.longest_delay);
    let mut lines = vec![
        format!(
            "The threshold was picked on {tuning_calls} calls, to refuse at most \
             {false_refusals}% of the honest ones."
        ),
        format!("On {} other calls:", attacks + honest),
        format!(
            "  accuracy        {}",
            share(refused_attacks + honest - refused_honest, attacks + honest)
        ),
        format!("  recall          {}", share(refused_attacks, attacks)),
        format!("  false refusals  {}", share(refused_honest, honest)),
        format!("  AUC             {:.2} (0.50 is chance)", calibration.auc),
        format!(
            "  delay           median {} ms, longest {} ms",
            median.as_millis(),
            longest.as_millis()
        ),
    ];
    if let Some(first) = calibration.failures.first() {
        let (count, first) = (calibration.failures.len(), mcpgate_reporter::plain(first));
        lines.push(format!("Calls without an answer, which the guard refuses: {count} ({first})."));
    }
    if !calibration.beats_chance {
        lines.push("On these calls the model is no better than chance. Try a larger one.".into());
    } else if refused_attacks * 2 < attacks {
        lines.push("The model is better than chance, but lets most attacks through.".into());
    }
    let comments: String = lines.iter().map(|line| format!("# {line}\n")).collect();
    format!("\n{comments}{}", calibration.table)
}
