//! TOML, as Codex writes its config.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Content, Member, Node, SyntaxError};

pub(super) fn parse(text: &str) -> Result<Node, SyntaxError> {
    let root = DeTable::parse(text).map_err(|error| SyntaxError {
        format: "TOML",
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().to_owned(),
    })?;
    Ok(Node { span: root.span(), content: table(root.get_ref()) })
}

fn table(table: &DeTable) -> Content {
    let members = table.iter().map(|(key, value)| Member {
        key: key.get_ref().to_string(),
        key_span: key.span(),
        value: node(value),
    });
    let mut members: Vec<_> = members.collect();
    members.sort_by_key(|member| member.key_span.start);
    Content::Table(members)
}

fn node(value: &Spanned<DeValue>) -> Node {
    let number = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    let content = match value.get_ref() {
        DeValue::Table(members) => table(members),
        DeValue::Array(items) => Content::Array(items.iter().map(node).collect()),
        DeValue::String(text) => Content::Scalar(text.as_ref().into()),
        DeValue::Boolean(flag) => Content::Scalar((*flag).into()),
        DeValue::Integer(integer) => Content::Scalar(number(&integer.to_string())),
        DeValue::Float(float) => Content::Scalar(number(float.as_str())),
        DeValue::Datetime(time) => Content::Scalar(time.to_string().into()),
    };
    Node { span: value.span(), content }
}
