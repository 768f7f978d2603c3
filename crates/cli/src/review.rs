//! The options of `scan` for the model review, and the file of call sequences.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use mcpgate_audit::{ModelChoice, SequenceFile, parse_duration};
use mcpgate_model::Report;

use crate::{console, outputs};

#[derive(Args)]
#[group(id = "review")]
#[command(next_help_heading = "Model review (off by default)")]
pub(crate) struct Arguments {
    /// An OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. Its key is read from
    /// MCPGATE_MODEL_KEY
    #[arg(long, value_name = "URL", requires = "model")]
    model_url: Option<String>,
    /// The model that proposes call sequences, fits remedies and writes a summary
    #[arg(long, value_name = "NAME", requires = "model_url")]
    model: Option<String>,
    /// How many requests the whole scan may make [default: 40]
    #[arg(long, value_name = "COUNT", requires = "model", value_parser = clap::value_parser!(u32).range(1..))]
    model_requests: Option<u32>,
    /// How long the whole scan may wait for the model [default: 300]
    #[arg(long, value_name = "SECONDS", requires = "model", value_parser = parse_duration)]
    model_time: Option<Duration>,
    /// Add the sequences that proved a flaw to this file. Later scans read mcpgate-sequences.json
    /// beside the config
    #[arg(long, value_name = "FILE")]
    pub(crate) save_sequences: Option<PathBuf>,
    /// Also run the sequences in this file; repeatable. Needs no model
    #[arg(long, value_name = "FILE")]
    pub(crate) sequences: Vec<PathBuf>,
}

impl Arguments {
    /// Also fails before the audit, not after it, when its sequences could not be saved.
    pub(crate) fn model(&self) -> Result<Option<ModelChoice>, String> {
        if let Some(path) = &self.save_sequences {
            SequenceFile::open(path).map_err(|error| error.to_string())?;
            outputs::check(path)?;
        }
        let Some((url, name)) = self.model_url.as_ref().zip(self.model.as_ref()) else {
            return Ok(None);
        };
        let model = ModelChoice::new(url, name, self.model_requests, self.model_time);
        let model = model.map_err(|error| error.to_string())?;
        console::note(&format!("note: {}", model.notice()));
        Ok(Some(model))
    }
}

/// The file is read again, since another scan may have added to it meanwhile.
pub(crate) fn save_sequences(path: &Path, report: &Report) -> Result<(), String> {
    let text = SequenceFile::open(path).and_then(|file| file.with_those_of(report));
    if let Some(text) = text.map_err(|error| error.to_string())? {
        outputs::write(path, &text)?;
        console::note(&format!("note: added the confirmed sequences to {}", path.display()));
    }
    Ok(())
}
