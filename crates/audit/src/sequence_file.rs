//! `mcpgate-sequences.json`: confirmed sequences, kept so that later scans need no model.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use mcpgate_model::{Report, Sequence, UsageError};
use mcpgate_project::files;
use serde::Deserialize;
use serde_json::{Value, json};

const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Contents {
    sequences: Vec<Sequence>,
}

pub(crate) fn parse(text: &str, path: &Path) -> Result<Vec<Sequence>, UsageError> {
    read(text, path).map(|(_, sequences)| sequences)
}

/// Also gives the whole document, with any notes that its owner has added.
fn read(text: &str, path: &Path) -> Result<(Value, Vec<Sequence>), UsageError> {
    if text.trim().is_empty() {
        return Ok((json!({ "version": VERSION, "sequences": [] }), Vec::new()));
    }
    let broken = |cause: String| {
        UsageError(format!("{} is not a file of call sequences: {cause}", path.display()))
    };
    let document: Value = serde_json::from_str(text).map_err(|error| broken(error.to_string()))?;
    match document["version"].as_u64() {
        Some(VERSION) => {}
        Some(other) => {
            return Err(broken(format!("this mcpgate reads version {VERSION}, not {other}")));
        }
        None => return Err(broken("it has no `version`".into())),
    }
    let Contents { sequences } =
        serde_json::from_str(text).map_err(|error| broken(error.to_string()))?;
    Ok((document, sequences))
}

/// A file that sequences are to be added to. It need not exist yet.
pub struct SequenceFile {
    path: PathBuf,
    document: Value,
    sequences: Vec<Sequence>,
}

impl SequenceFile {
    pub fn open(path: &Path) -> Result<Self, UsageError> {
        let text = match files::read_text(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text
                .map_err(|error| UsageError(format!("cannot read {}: {error}", path.display())))?,
        };
        let (document, sequences) = read(&text, path)?;
        Ok(Self { path: path.to_owned(), document, sequences })
    }

    /// The file's text with the sequences of the report's proofs, unless it has them all.
    pub fn with_those_of(mut self, report: &Report) -> Result<Option<String>, UsageError> {
        let known = self.sequences.len();
        let findings = report.servers.iter().flat_map(|server| &server.findings);
        for sequence in findings.filter_map(|it| it.proof.as_ref()?.sequence.as_ref()) {
            if !self.sequences.contains(sequence) {
                self.sequences.push(sequence.clone());
            }
        }
        let added = &self.sequences[known..];
        let list = self.document["sequences"].as_array_mut();
        let list =
            list.ok_or_else(|| UsageError(format!("{} has no list", self.path.display())))?;
        list.extend(added.iter().map(|sequence| json!(sequence)));
        Ok((!added.is_empty()).then(|| format!("{:#}\n", self.document)))
    }
}

#[cfg(test)]
mod tests {
    use mcpgate_project::files::SEQUENCES_FILE;

    use super::*;

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("{\"version\": 1,\n \"sequences\": [}", "line 2"),
            ("{\"version\": 1,\n \"sequences\": [{}]}", "missing field `steps` at line 2"),
            ("{\"version\": 2}", "reads version 1, not 2"),
            ("[]", "it has no `version`"),
        ] {
            let error = parse(text, Path::new(SEQUENCES_FILE)).unwrap_err().0;
            assert!(error.starts_with(SEQUENCES_FILE) && error.contains(cause), "{error}");
        }
    }
}
