//! The `report` verb: merges saved reports and renders them again.

use std::path::PathBuf;

use clap::Args;
use mcpgate_model::Threshold;
use mcpgate_reporter::saved;

use crate::arguments::Outputs;
use crate::{Status, outputs};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Reports from `scan --format json`, or folders that hold them
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The risk threshold: low, medium, high, critical, a score or never [default: the strictest
    /// in the reports]
    #[arg(long, value_name = "LEVEL|SCORE|never")]
    fail_on: Option<Threshold>,
    #[command(flatten)]
    outputs: Outputs,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status, String> {
    let Arguments { reports, fail_on, outputs: Outputs { format, files, show_all } } = arguments;
    files.iter().try_for_each(|(_, path)| outputs::check(path))?;
    let report = saved::merge_saved(reports, *fail_on).map_err(|error| error.to_string())?;
    Ok(outputs::deliver(&report, *format, files, *show_all))
}
