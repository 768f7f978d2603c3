//! The operator's rules for single arguments.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::hosts::{self, Host};
use super::{paths, selection};
use crate::refusal::{Reason, Refusal};
use crate::wire::{dereferenced, is_alike};

const URI: &str = "uri";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ArgumentRule {
    under: Option<Vec<PathBuf>>,
    relative_to: Option<PathBuf>,
    hosts: Option<Vec<Host>>,
    pattern: Option<Pattern>,
    deny: Option<Pattern>,
    #[serde(default)]
    required: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern {
    anywhere: Regex,
    whole: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Ok(Self { anywhere: Regex::new(&text)?, whole: Regex::new(&format!(r"\A(?:{text})\z"))? })
    }
}

impl Pattern {
    /// Also once the text is decoded: the Python SDK reads `"[\"a\"]"` as a list, and URIs have escapes.
    fn is_within(&self, text: &str) -> bool {
        static STRING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("the tests use it"));
        let is_json = text.trim_start().starts_with(['[', '{', '"']);
        let is_denied = |literal: regex::Match| {
            serde_json::from_str::<String>(literal.as_str())
                .ok()
                .is_none_or(|it| self.anywhere.is_match(&it))
        };
        self.anywhere.is_match(text)
            || self.anywhere.is_match(&percent_decode_str(text).decode_utf8_lossy())
            || is_json && STRING.find_iter(text).any(is_denied)
    }
}

impl ArgumentRule {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.under.iter_mut().flatten().chain(&mut self.relative_to)
    }

    /// `name` is what is left of a dotted name. A list passes when each of its items does.
    fn check(&self, name: &str, value: &Value) -> Result<(), String> {
        match value {
            Value::Null if self.required => Err("is required".into()),
            Value::Null => Ok(()),
            Value::Array(items) if items.is_empty() => self.check(name, &Value::Null),
            Value::Array(items) => items.iter().try_for_each(|item| self.check(name, item)),
            Value::Object(_) if name.is_empty() => Err("is an object".into()),
            Value::Object(fields) => {
                let mut found = fields.iter().filter_map(|(key, it)| Some((after(name, key)?, it)));
                let (rest, first) = found.next().unwrap_or(("", &Value::Null));
                self.check(rest, first)?;
                found.try_for_each(|(rest, other)| self.check(rest, other))
            }
            // The Python SDK would parse a string as the object that it expects.
            _ if !name.is_empty() => Err("is not inside an object".into()),
            Value::String(text) => self.check_text(text, text),
            other => self.check_text(&other.to_string(), &other.to_string()),
        }
    }

    /// `path` is the text as `under` reads it.
    fn check_text(&self, text: &str, path: &str) -> Result<(), String> {
        if self.pattern.as_ref().is_some_and(|pattern| !pattern.whole.is_match(text)) {
            return Err("does not fit the policy's pattern".into());
        }
        if self.deny.as_ref().is_some_and(|pattern| pattern.is_within(text)) {
            return Err("holds something that the policy denies".into());
        }
        if let Some(roots) = &self.under {
            paths::check(path, roots, self.relative_to.as_deref())?;
        }
        self.hosts.as_ref().map_or(Ok(()), |allowed| hosts::check(text, allowed))
    }
}

/// What is left of a dotted name after `key`, however the server's decoder may spell it.
fn after<'a>(name: &'a str, key: &str) -> Option<&'a str> {
    let splits = name.match_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
    splits.chain([(name, "")]).find(|(first, _)| is_alike(first, key)).map(|(_, rest)| rest)
}

pub(crate) struct ArgumentRules(BTreeMap<String, ArgumentRule>);

impl ArgumentRules {
    pub(super) fn new(rules: BTreeMap<String, ArgumentRule>) -> Result<Self, String> {
        for (name, rule) in &rules {
            let ArgumentRule { under, relative_to, hosts, pattern, deny, required } = rule;
            if relative_to.is_some() && under.is_none() {
                return Err(format!("the rule for `{name}` has `relative-to` without `under`"));
            }
            if under.is_none()
                && hosts.is_none()
                && pattern.is_none()
                && deny.is_none()
                && !required
            {
                return Err(format!("the rule for `{name}` demands nothing"));
            }
        }
        Ok(Self(rules))
    }

    pub(crate) fn check(&self, arguments: &Value) -> Result<(), Refusal> {
        self.0.iter().try_for_each(|(name, rule)| {
            let refusal = |fault| Reason::Argument.because(format!("`{name}` {fault}"));
            rule.check(name, arguments).map_err(refusal)
        })
    }

    pub(crate) fn check_uri(&self, uri: &str) -> Result<(), Refusal> {
        let Some(rule) = self.0.get(URI) else { return Ok(()) };
        let checked = if selection::strays(uri) {
            Err("holds `..` or a control character".into())
        } else {
            rule.check_text(uri, uri.strip_prefix("file://").unwrap_or(uri))
        };
        checked.map_err(|fault| Reason::Argument.because(format!("`{URI}` {fault}")))
    }

    /// Whether they can all be applied to a resource.
    pub(super) fn are_for_uri(&self) -> bool {
        self.0.keys().all(|name| name == URI)
    }

    /// A rule for an argument that the tool does not have, which would guard nothing.
    pub(crate) fn stray(&self, schema: &Value) -> Option<&str> {
        self.0.keys().find(|name| lacks(schema, schema, name)).map(String::as_str)
    }
}

/// Only where the schema plainly lists its properties.
fn lacks(root: &Value, schema: &Value, name: &str) -> bool {
    let schema = dereferenced(root, schema);
    let schema = schema.get("items").unwrap_or(schema);
    let Some(properties) = schema["properties"].as_object().filter(|_| !name.is_empty()) else {
        return false;
    };
    let mut found = properties.iter().filter_map(|(key, it)| Some((after(name, key)?, it)));
    found.all(|(rest, property)| lacks(root, property, rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules(text: &str) -> ArgumentRules {
        ArgumentRules::new(toml::from_str(text).unwrap()).unwrap()
    }

    #[test]
    fn a_rule_holds_for_every_spelling_item_and_depth() {
        let rules = rules("'target.branch' = { pattern = '[a-z]+|[0-9]', deny = 'prod' }");
        for (arguments, passes) in [
            (json!({ "target": { "branch": "main" }, "other": "!" }), true),
            (json!({ "target": [{ "branch": ["a", 7] }, {}] }), true),
            (json!({ "target": null }), true),
            (json!({ "target": { "branch": "main\n" } }), false),
            (json!({ "target": { "branch": "main;7" } }), false),
            (json!({ "target": { "branch": "preprod" } }), false),
            (json!({ "target": { "branch": "main", "Branch": "-f" } }), false),
            (json!({ "TARGET": [{ "branch": "a" }, { "branch": ["b", ["-f"]] }] }), false),
            (json!({ "target": { "branch": { "a": "b" } } }), false),
            (json!({ "target": "{\"branch\":\"-f\"}" }), false),
            (json!({ "target.branch": "-f" }), false),
        ] {
            assert_eq!(rules.check(&arguments).is_ok(), passes, "{arguments}");
        }
    }

    #[test]
    fn a_denied_text_is_found_however_the_server_decodes_it() {
        let rules = rules("branch = { deny = '^release' }");
        for text in [r#"["release"]"#, r#" [NaN, "\u0072elease"]"#, r#"["\ud800"]"#, "%72elease"] {
            assert!(rules.check(&json!({ "branch": text })).is_err(), "{text}");
        }
        assert!(rules.check(&json!({ "branch": r#"["no-release"]"# })).is_ok());
    }

    #[test]
    fn a_resource_cannot_climb_out_of_its_rule() {
        let notes = rules("uri = { pattern = 'note://public/.*' }");
        assert!(notes.check_uri("note://public/a..b").is_ok());
        for rest in ["../secret", "%2E%2e/secret", ".\t./secret", "..?a"] {
            assert!(notes.check_uri(&format!("note://public/{rest}")).is_err(), "{rest}");
        }
        let files = rules("uri = { under = ['/nonexistent/notes'] }");
        assert!(files.check_uri("file:///nonexistent/notes/a").is_ok());
        assert!(files.check_uri("file:///nonexistent/a").is_err());
    }

    #[test]
    fn a_required_argument_cannot_be_left_to_the_servers_default() {
        let rules = rules("folder = { required = true }");
        for arguments in
            [Value::Null, json!({}), json!({ "folder": null }), json!({ "folder": [] })]
        {
            assert_eq!(rules.check(&arguments).unwrap_err().detail, "`folder` is required");
        }
    }

    #[test]
    fn a_rule_for_no_argument_is_noticed() {
        let schema = json!({
            "properties": { "to": { "$ref": "#/$defs/To" }, "free": { "type": "object" } },
            "$defs": { "To": { "properties": { "host": {} } } },
        });
        for (name, is_stray) in
            [("to.host", false), ("free.x", false), ("to.hots", true), ("t", true)]
        {
            let rules = rules(&format!("'{name}' = {{ required = true }}"));
            assert_eq!(rules.stray(&schema).is_some(), is_stray, "{name}");
        }
    }
}
