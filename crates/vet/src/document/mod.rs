//! A JSON, TOML or YAML file as one kind of tree, in which each value knows its place.

mod json;
mod lines;
mod toml;
mod yaml;

use std::ops::Range;
use std::path::Path;

use serde_json::Value;

pub(crate) use self::lines::Lines;

#[derive(Clone)]
pub(crate) struct Node {
    /// Byte offsets in the file's text.
    pub(crate) span: Range<usize>,
    pub(crate) content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    Scalar(Value),
    Array(Vec<Node>),
    /// In the file's order. A key may occur twice.
    Table(Vec<Member>),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) key: String,
    pub(crate) key_span: Range<usize>,
    pub(crate) value: Node,
}

/// It never quotes the file, whose line may hold a secret.
pub(crate) struct SyntaxError {
    pub(crate) format: &'static str,
    pub(crate) offset: usize,
    pub(crate) message: String,
}

/// The file's top-level values, of which JSON lines have several.
pub(crate) fn parse(text: &str, path: &Path) -> Result<Vec<Node>, SyntaxError> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if ending == "yaml" || ending == "yml" {
        return yaml::parse(text);
    }
    let as_toml = || toml::parse(text).map(|root| vec![root]);
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let is_header =
        first_line.strip_prefix('[').is_some_and(|it| it.starts_with(char::is_alphabetic));
    let looks_like_toml = is_header
        || first_line.starts_with('#')
        || first_line.contains('=') && !first_line.contains('{');
    if ending == "toml" || looks_like_toml && !ending.starts_with("json") {
        as_toml().or_else(|error| json::parse(text).map_err(|_| error))
    } else {
        json::parse(text).or_else(|error| as_toml().map_err(|_| error))
    }
}

impl Node {
    pub(crate) fn members(&self) -> &[Member] {
        match &self.content {
            Content::Table(members) => members,
            _ => &[],
        }
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        match &self.content {
            Content::Array(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.content, Content::Table(_))
    }

    /// The last of a repeated key counts, as it does in every client. Null is as good as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let member = self.members().iter().rfind(|member| member.key == key)?;
        Some(&member.value).filter(|value| !matches!(value.content, Content::Scalar(Value::Null)))
    }

    /// The value under the first of `keys` that is there.
    pub(crate) fn any(&self, keys: &[impl AsRef<str>]) -> Option<&Self> {
        keys.iter().find_map(|key| self.get(key.as_ref()))
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// People write `8080` and `true` as readily as `"8080"` and `"true"`.
    pub(crate) fn text(&self) -> String {
        self.as_str().map_or_else(|| self.value().to_string(), str::to_owned)
    }

    pub(crate) fn value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Array(items) => items.iter().map(Self::value).collect(),
            Content::Table(members) => {
                members.iter().map(|member| (member.key.clone(), member.value.value())).collect()
            }
        }
    }
}
