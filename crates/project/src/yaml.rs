//! A project's YAML, held as JSON like its other manifests.

use serde_json::Value;
use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

/// Each alias can double a document.
const MAX_ALIASES: usize = 12;
/// The parser calls itself for each.
const MAX_DEPTH: isize = 64;

pub(crate) fn parse(text: &str) -> Result<Value, String> {
    let (mut aliases, mut depth) = (0, 0);
    for token in Scanner::new(text.chars()) {
        match token.1 {
            TokenType::Alias(_) => aliases += 1,
            TokenType::BlockSequenceStart | TokenType::BlockMappingStart => depth += 1,
            TokenType::BlockEnd => depth -= 1,
            _ => {}
        }
        if aliases > MAX_ALIASES || depth > MAX_DEPTH {
            return Err(format!("it has more than {MAX_ALIASES} aliases or {MAX_DEPTH} levels"));
        }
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

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn versions_stay_text_and_a_bomb_is_refused() {
        assert_eq!(
            parse("a: &v 1.10\r\nb: *v").unwrap(),
            serde_json::json!({ "a": "1.10", "b": "1.10" })
        );
        for bomb in [
            "- ".repeat(200_000),
            "[".repeat(200_000),
            format!("a: &a 1\nb: [{}]", "*a,".repeat(99)),
        ] {
            assert!(parse(&bomb).is_err());
        }
    }
}
