//! `[[rule]]`: what a finding means, how to fix it and, for a text rule, what it matches.

use std::collections::BTreeMap;

use mcpgate_model::{Rule, Severity};
use regex::Regex;
use serde::Deserialize;

use crate::language::Language;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleRow {
    id: String,
    title: String,
    description: String,
    cwe: Vec<u32>,
    owasp: String,
    severity: Severity,
    remedy: String,
    #[serde(default)]
    remedies: BTreeMap<String, String>,
    #[serde(default)]
    keywords: Vec<String>,
    regex: Option<String>,
    #[serde(default)]
    languages: Vec<Language>,
    sample: Option<Sample>,
}

/// A server that trips a rule, and its closest safe twin.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    /// The name under which either text is saved, such as `server.py`.
    pub file: String,
    pub flawed: String,
    pub safe: String,
    /// The rule fires only when the server runs, so the end-to-end tests check the pair.
    #[serde(default)]
    pub runtime: bool,
    /// The capability allow-list under which the pair is judged.
    pub allow: Option<Vec<mcpgate_model::Capability>>,
}

#[derive(Debug)]
pub(crate) struct CatalogEntry {
    pub(crate) rule: Rule,
    pub(crate) sample: Option<Sample>,
    /// The keywords and the regex of a text rule, as one expression.
    pub(crate) pattern: Option<Regex>,
    /// Empty means every language.
    pub(crate) languages: Vec<Language>,
}

impl CatalogEntry {
    pub(super) fn check(row: RuleRow) -> Result<Self, String> {
        if !row.id.split_once('/').is_some_and(|(family, name)| is_word(family) && is_word(name)) {
            return Err(format!("the id `{}` must look like `family/name`", row.id));
        }
        let known = ["python", "javascript", "go", "rust", "java", "csharp"];
        if let Some(key) = row.remedies.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(format!("`remedies.{key}` must be one of {}", known.join(", ")));
        }
        let pattern = pattern(&row.keywords, row.regex)?;
        let rule = Rule {
            id: row.id,
            title: row.title,
            description: row.description.trim().to_owned(),
            cwe: row.cwe,
            owasp: row.owasp,
            severity: row.severity,
            remedy: row.remedy.trim().to_owned(),
            remedies: row.remedies,
        };
        Ok(Self { rule, sample: row.sample, pattern, languages: row.languages })
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn pattern(keywords: &[String], regex: Option<String>) -> Result<Option<Regex>, String> {
    let boundary = |edge: Option<char>| match edge {
        Some(c) if c.is_alphanumeric() || c == '_' => r"\b",
        _ => "",
    };
    let mut choices: Vec<String> = keywords
        .iter()
        .map(|word| {
            let (start, end) = (boundary(word.chars().next()), boundary(word.chars().next_back()));
            format!("{start}{}{end}", regex::escape(word))
        })
        .collect();
    if let Some(regex) = regex {
        Regex::new(&regex).map_err(|error| format!("`regex` is not valid: {error}"))?;
        choices.push(format!("(?m:{regex})"));
    }
    if choices.is_empty() {
        return Ok(None);
    }
    let pattern = Regex::new(&choices.join("|")).map_err(|error| error.to_string())?;
    if pattern.is_match("") {
        return Err("`keywords` or `regex` matches the empty text, and so every file".to_owned());
    }
    Ok(Some(pattern))
}
