//! Looks up plausible values by a parameter's name, description and format.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::{Role, World};

/// Words that end a name without saying what it holds: `url_list`, `path_a`, `date_from`.
const FILLERS: [&str; 11] =
    ["list", "array", "str", "value", "a", "b", "from", "to", "param", "input", "item"];

pub(super) static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(mcpgate_data::RUNTIME_VALUES).expect("values.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    pub(super) text: Vec<Row>,
    pub(super) number: Vec<Row>,
    pub(super) format: BTreeMap<String, Row>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Row {
    names: Vec<Phrase>,
    about: Vec<Phrase>,
    pub(super) role: Role,
    pub(super) preferred: bool,
    values: Vec<Value>,
}

impl Row {
    pub(super) fn fits_anything(&self) -> bool {
        self.names.is_empty() && self.about.is_empty()
    }

    pub(super) fn values(&self, world: &World) -> Vec<Value> {
        let expand = |value: &Value| match value.as_str() {
            Some(text) => text.replace("{workspace}", &world.workspace).into(),
            None => value.clone(),
        };
        self.values.iter().map(expand).collect()
    }
}

/// Lower-case, singular words, each with a space on both sides, so that `contains` matches whole
/// words however they were joined.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(super) struct Phrase(String);

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl Phrase {
    pub(super) fn new(text: &str) -> Self {
        Self::join(&words(text))
    }

    fn join(words: &[String]) -> Self {
        Self(format!(" {} ", words.join(" ")))
    }

    pub(super) fn find(&self, other: &Self) -> Option<usize> {
        self.0.find(&other.0).filter(|_| !other.0.trim().is_empty())
    }

    pub(super) fn holds_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.find(&Self::new(phrase)).is_some())
    }

    /// Blanks out `other`, keeping the positions of the rest.
    pub(super) fn strike(&mut self, other: &Self) {
        let blank = format!(" {} ", "-".repeat(other.0.len() - 2));
        self.0 = self.0.replace(&other.0, &blank).replace(&other.0, &blank);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}

fn words(text: &str) -> Vec<String> {
    mcpgate_model::words(text).iter().map(|word| singular(word)).collect()
}

/// Both sides of a comparison go through this, so it need not be good English.
fn singular(word: &str) -> String {
    match (word.strip_suffix("ies"), word.strip_suffix("ches"), word.strip_suffix('s')) {
        (Some(stem), ..) => format!("{stem}y"),
        (_, Some(stem), _) => format!("{stem}ch"),
        (.., Some(stem)) if stem.len() > 1 && !stem.ends_with('s') => stem.to_owned(),
        _ => word.to_owned(),
    }
}

/// The name as it stands, and the part of it that says what it holds: `file` for `file_to_read`
/// and for `file1`.
fn readings(name: &str) -> [Phrase; 2] {
    let mut words = words(name);
    let whole = Phrase::join(&words);
    let inner = words.get(1..words.len().saturating_sub(1)).unwrap_or_default();
    if let Some(index) = inner.iter().position(|word| ["to", "of", "for"].contains(&&**word)) {
        words.truncate(index + 1);
    }
    for word in &mut words {
        word.truncate(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    }
    while words.len() > 1 && words.last().is_some_and(|w| w.is_empty() || FILLERS.contains(&&**w)) {
        words.pop();
    }
    [whole, Phrase::join(&words)]
}

/// `name` is the whole path to the parameter, so that `file.name` reads as "file name".
pub(super) fn lookup<'a>(rows: &'a [Row], name: &str, description: &str) -> Option<&'a Row> {
    let (readings, description) = (readings(name), Phrase::new(description));
    let ends_name = |ending: &Phrase| readings.iter().any(|name| name.0.ends_with(&ending.0));
    rows.iter().find(|row| {
        (row.names.is_empty() || row.names.iter().any(ends_name))
            && (row.about.is_empty() || row.about.iter().any(|it| description.find(it).is_some()))
    })
}
