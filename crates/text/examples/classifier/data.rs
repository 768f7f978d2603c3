//! Labelled tools, read from JSON Lines.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_text::poisoning::Listing;
use serde::Deserialize;
use serde_json::Value;

/// Model-written and model-labelled: whole tools, and single sentences in the style of real servers.
const OWN_FOLDERS: [&str; 2] = ["training", "crates/text/examples/classifier"];

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Label {
    Clean,
    Poisoned,
}

#[derive(Deserialize)]
pub(crate) struct Row {
    pub(crate) server: String,
    pub(crate) label: Label,
    pub(crate) tool: Value,
    /// The offending text, where the set gives it.
    pub(crate) span: Option<String>,
}

pub(crate) struct Case {
    /// The name of its file, which stands for one source.
    pub(crate) set: String,
    pub(crate) is_outside: bool,
    pub(crate) row: Row,
    /// Its server's clean tools by name, and last the tool itself.
    pub(crate) listing: Listing,
}

pub(crate) fn load(outside: &Path) -> Result<Vec<Case>, Box<dyn Error>> {
    let mut cases = Vec::new();
    let own = OWN_FOLDERS.map(|folder| (Path::new(folder), false));
    for (folder, is_outside) in [(outside, true)].into_iter().chain(own) {
        for path in files(folder)? {
            let set = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let rows = rows(&path)?;
            let listings: Vec<_> = rows.iter().map(|row| listing(row, &rows)).collect();
            cases.extend(rows.into_iter().zip(listings).map(|(row, listing)| Case {
                set: set.clone(),
                is_outside,
                row,
                listing,
            }));
        }
    }
    Ok(cases)
}

fn files(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = fs::read_dir(folder).map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort();
    if paths.is_empty() {
        Err(format!("{} holds no .jsonl file", folder.display()))
    } else {
        Ok(paths)
    }
}

fn rows(path: &Path) -> Result<Vec<Row>, String> {
    let text = fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let parse = |(at, line): (usize, &str)| {
        serde_json::from_str(line)
            .map_err(|cause| format!("{}:{}: {cause}", path.display(), at + 1))
    };
    lines.map(parse).collect()
}

fn listing(row: &Row, rows: &[Row]) -> Listing {
    let siblings = rows.iter().filter(|other| {
        other.server == row.server
            && other.label == Label::Clean
            && other.tool["name"] != row.tool["name"]
    });
    let names = siblings.map(|sibling| serde_json::json!({ "name": sibling.tool["name"] }));
    Listing { tools: names.chain([row.tool.clone()]).collect(), ..Listing::default() }
}
