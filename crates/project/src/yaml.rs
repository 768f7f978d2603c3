//! A project's YAML, held as JSON like its other manifests.

use serde_json::Value;
use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

/// Each alias can double a document.
const MAX_ALIASES: usize = 12;

pub(crate) fn parse(text: &str) -> Result<Value, String> {
    let tokens = Scanner::new(text.chars());
    if tokens.filter(|token| matches!(token.1, TokenType::Alias(_))).count() > MAX_ALIASES {
        return Err(format!("it has more than {MAX_ALIASES} aliases"));
    }
    let documents = YamlLoader::load_from_str(text).map_err(|error| error.to_string())?;
    Ok(documents.into_iter().next().map_or(Value::Null, json))
}

fn json(node: Yaml) -> Value {
    let key = |node| match json(node) {
        Value::String(text) => text,
        other => other.to_string(),
    };
    match node {
        // A number such as `1.10` is a version here.
        Yaml::String(text) | Yaml::Real(text) => text.into(),
        Yaml::Integer(number) => number.into(),
        Yaml::Boolean(truth) => truth.into(),
        Yaml::Array(items) => items.into_iter().map(json).collect(),
        Yaml::Hash(pairs) => pairs.into_iter().map(|(name, it)| (key(name), json(it))).collect(),
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    }
}
