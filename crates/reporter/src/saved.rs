//! Reads reports that were saved as JSON. They are untrusted input.

use std::path::{Path, PathBuf};
use std::{fs, io};

use mcpgate_model::{Report, SCHEMA_VERSION, Threshold, UsageError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use walkdir::WalkDir;

const MAX_REPORT_BYTES: u64 = 1 << 30;
/// CI systems unpack each job's artifact into a folder of its own.
const MAX_DEPTH: usize = 2;

#[derive(Deserialize)]
struct Header {
    schema_version: serde_json::Value,
}

/// One report from saved ones, judged anew. A folder stands for the reports in it.
pub fn merge_saved(paths: &[PathBuf], threshold: Option<Threshold>) -> Result<Report, UsageError> {
    let mut saved = Vec::new();
    for path in paths {
        if path.is_dir() {
            saved.extend(read_folder(path)?);
        } else {
            saved.push((path.display().to_string(), read(path)?));
        }
    }
    Report::merge(saved, threshold).map_err(UsageError)
}

pub fn read(path: &Path) -> Result<Report, UsageError> {
    read_if_report(path)?.ok_or_else(|| not_a_report(path, "it has no `schema_version`"))
}

/// Other JSON, such as GitLab's reports, is passed over. Broken JSON is not: it may be a report
/// that was cut short.
fn read_folder(folder: &Path) -> Result<Vec<(String, Report)>, UsageError> {
    let mut saved = Vec::new();
    for entry in WalkDir::new(folder).max_depth(MAX_DEPTH).sort_by_file_name() {
        let path = entry.map_err(|error| unreadable(folder, &error.into()))?.into_path();
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) && !path.is_dir() {
            saved.extend(read_if_report(&path)?.map(|report| (path.display().to_string(), report)));
        }
    }
    if saved.is_empty() {
        let name = folder.display();
        return Err(UsageError(format!("the folder {name} holds no report from `--format json`")));
    }
    Ok(saved)
}

/// `None` for JSON of another kind.
fn read_if_report(path: &Path) -> Result<Option<Report>, UsageError> {
    let text = text(path).map_err(|error| unreadable(path, &error))?;
    let broken = |error: serde_json::Error| not_a_report(path, &error.to_string());
    match serde_json::from_str(&text) {
        Ok(Header { schema_version }) if schema_version.as_u64() > Some(SCHEMA_VERSION.into()) => {
            Err(UsageError(format!(
                "{} has schema version {schema_version}, and this mcpgate reads {SCHEMA_VERSION}; upgrade it",
                path.display()
            )))
        }
        Ok(_) => serde_json::from_str(&text).map(Some).map_err(broken),
        Err(_) => serde_json::from_str(&text).map(|IgnoredAny| None).map_err(broken),
    }
}

fn text(path: &Path) -> io::Result<String> {
    match fs::metadata(path)? {
        file if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        file if file.len() > MAX_REPORT_BYTES => Err(io::Error::other("it is larger than 1 GiB")),
        _ => Ok(mcpgate_model::decoded(&fs::read(path)?)),
    }
}

fn unreadable(path: &Path, error: &io::Error) -> UsageError {
    UsageError(format!("cannot read {}: {error}", path.display()))
}

fn not_a_report(path: &Path, cause: &str) -> UsageError {
    UsageError(format!("{} is not a report from `--format json`: {cause}", path.display()))
}
