//! `mcpgate.toml`, as it is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpgate_model::{Capability, Sequence, Threshold, UsageError, with_line_feeds};
use mcpgate_project::files;
use mcpgate_session::http::Personas;
use serde::de::{Deserializer, Error as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::accept::Accept;

const VERSION: &str = "1";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    #[serde(deserialize_with = "version", rename = "version")]
    _version: (),
    #[serde(deserialize_with = "threshold", alias = "fail_on")]
    pub(crate) fail_on: Option<Threshold>,
    #[serde(deserialize_with = "command")]
    pub(crate) command: Vec<String>,
    pub(crate) install: bool,
    pub(crate) build: Option<String>,
    pub(crate) with: Vec<String>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "variables")]
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) personas: Personas,
    #[serde(deserialize_with = "seconds", alias = "start_timeout")]
    pub(crate) start_timeout: Option<Duration>,
    #[serde(deserialize_with = "seconds", alias = "call_timeout")]
    pub(crate) call_timeout: Option<Duration>,
    #[serde(deserialize_with = "seconds", alias = "time_limit")]
    pub(crate) time_limit: Option<Duration>,
    pub(crate) allow: Option<BTreeSet<Capability>>,
    pub(crate) tools: BTreeMap<String, ToolConfig>,
    pub(crate) replies: Vec<Reply>,
    pub(crate) accept: Vec<Accept>,
    /// Folders whose servers are not audited.
    #[serde(deserialize_with = "folders")]
    pub(crate) exclude: Vec<PathBuf>,
    /// The tools that come from a shared config, and so may be another server's.
    #[serde(skip)]
    pub(crate) shared_tools: BTreeSet<String>,
    /// From the file beside the config, and those that the user named.
    #[serde(skip)]
    pub(crate) sequences: Vec<Sequence>,
    /// Whether the user named the file. One that is found in the target may be hostile.
    #[serde(skip)]
    pub(crate) is_trusted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolConfig {
    pub(crate) allow: Option<BTreeSet<Capability>>,
    pub(crate) skip: bool,
    pub(crate) arguments: Option<serde_json::Map<String, Value>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Reply {
    pub(crate) url: String,
    pub(crate) method: Option<String>,
    #[serde(default, deserialize_with = "status")]
    pub(crate) status: Option<u16>,
    pub(crate) content_type: Option<String>,
    /// Text, or a table or array that is sent as JSON.
    #[serde(default)]
    pub(crate) body: Value,
}

impl Config {
    /// A server's own config, with the shared one filling in what it leaves out.
    pub(crate) fn over(self, shared: &Self) -> Self {
        let shared = shared.clone();
        let mut tools = shared.tools.clone();
        for (name, own) in &self.tools {
            let (own, tool) = (own.clone(), tools.entry(name.clone()).or_default());
            tool.allow = own.allow.or(tool.allow.take());
            tool.arguments = own.arguments.or(tool.arguments.take());
            tool.skip |= own.skip;
        }
        Self {
            fail_on: self.fail_on.or(shared.fail_on),
            install: self.install || shared.install,
            build: self.build.or(shared.build),
            with: [shared.with, self.with].concat(),
            url: self.url.or(shared.url),
            env: shared.env.into_iter().chain(self.env).collect(),
            headers: shared.headers.into_iter().chain(self.headers).collect(),
            personas: shared.personas.into_iter().chain(self.personas).collect(),
            start_timeout: self.start_timeout.or(shared.start_timeout),
            call_timeout: self.call_timeout.or(shared.call_timeout),
            time_limit: self.time_limit.or(shared.time_limit),
            allow: self.allow.or(shared.allow),
            shared_tools: shared.tools.keys().cloned().collect(),
            tools,
            replies: [self.replies, shared.replies].concat(),
            accept: [shared.accept, self.accept].concat(),
            sequences: [shared.sequences, self.sequences].concat(),
            is_trusted: shared.is_trusted,
            ..self
        }
    }

    /// With what a change says of how to start the server that it adds. The rest of that file could
    /// loosen the gate, and so could a variable that replaces one of the base's.
    pub(crate) fn started_as(self, added: Self) -> Self {
        Self {
            command: if self.command.is_empty() { added.command } else { self.command },
            build: self.build.or(added.build),
            url: self.url.or(added.url),
            env: added.env.into_iter().chain(self.env).collect(),
            headers: added.headers.into_iter().chain(self.headers).collect(),
            start_timeout: self.start_timeout.or(added.start_timeout),
            ..self
        }
    }

    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self, UsageError> {
        let text = &with_line_feeds(text);
        toml::from_str(text).map_err(|error| {
            let before =
                &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
            let line = before.matches('\n').count() + 1;
            let source = text
                .lines()
                .nth(line - 1)
                .unwrap_or_default()
                .chars()
                .take(200)
                .collect::<String>();
            let table = before.lines().rfind(|line| line.trim_start().starts_with('['));
            // Both the line and the parser's quote from it may hold a credential.
            if table.into_iter().chain([&*source]).any(|it| it.contains("personas")) {
                let unquoted: Vec<_> = error.message().split('"').step_by(2).collect();
                return UsageError(format!("{}:{line}: {}", path.display(), unquoted.join("...")));
            }
            UsageError(format!(
                "{}:{line}: {}\n  line {line}: {source}",
                path.display(),
                error.message()
            ))
        })
    }
}

fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match scalar::<D::Error>(Value::deserialize(deserializer)?)?.as_str() {
        VERSION => Ok(()),
        other => Err(D::Error::custom(format!(
            "this mcpgate reads config version {VERSION}, not {other}"
        ))),
    }
}

/// People write `8080` and `true` as readily as `"8080"` and `"true"`.
fn scalar<E: serde::de::Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(E::custom("expected text, a number, true or false")),
    }
}

fn threshold<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Threshold>, D::Error> {
    let text: String = scalar::<D::Error>(Value::deserialize(deserializer)?)?;
    text.parse()
        .map(Some)
        .map_err(|expected| D::Error::custom(format!("`fail-on` is `{text}`: {expected}")))
}

fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(line) => {
            shlex::split(&line).ok_or_else(|| D::Error::custom("`command` has an unclosed quote"))
        }
        Value::Array(words) => words.into_iter().map(scalar).collect(),
        _ => Err(D::Error::custom("expected a command line or an array of words")),
    }
}

fn folders<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let folder = |text: String| {
        let folder =
            files::lexical(Path::new(text.trim_end_matches(['*', '/']).trim_start_matches('/')));
        let is_plain = folder != Path::new("") && !folder.to_string_lossy().contains('*');
        let expected = || format!("`exclude` takes folders beneath this one, not `{text}`");
        is_plain.then_some(folder).ok_or_else(|| D::Error::custom(expected()))
    };
    Vec::<String>::deserialize(deserializer)?.into_iter().map(folder).collect()
}

fn variables<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let table = BTreeMap::<String, Value>::deserialize(deserializer)?;
    table.into_iter().map(|(name, value)| Ok((name, scalar::<D::Error>(value)?))).collect()
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text: String = scalar::<D::Error>(Value::deserialize(deserializer)?)?;
    parse_duration(&text).map(Some).map_err(D::Error::custom)
}

fn status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u16>, D::Error> {
    match u16::deserialize(deserializer)? {
        status @ 200..=599 => Ok(Some(status)),
        _ => Err(D::Error::custom("expected an HTTP status from 200 to 599")),
    }
}

/// Reads `90`, `1.5s` or `2m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const DAY: f64 = 86_400.0;
    let text = text.trim();
    let (number, unit) =
        text.strip_suffix('m').map_or((text.trim_end_matches('s'), 1.0), |minutes| (minutes, 60.0));
    let seconds = number.trim().parse::<f64>().ok().map(|number| number * unit);
    let seconds = seconds.filter(|&seconds| seconds > 0.0 && seconds <= DAY);
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        format!("expected seconds, such as 90 or \"2m\", and at most a day; found `{text}`")
    })
}

#[cfg(test)]
mod tests {
    use mcpgate_project::files::CONFIG_FILE;

    use super::*;

    fn parse(text: &str) -> Result<Config, UsageError> {
        Config::parse(text, Path::new(CONFIG_FILE))
    }

    #[test]
    fn values_may_be_written_in_the_ways_that_people_write_them() {
        let config = parse("fail-on = 60\r\ncommand = \"node 'my server.js'\"\r\nstart-timeout = \"2m\"\r\n[env]\r\nPORT = 8080\r\n").unwrap();
        assert_eq!(config.fail_on, Some(Threshold::Score(60)));
        assert_eq!(config.command, ["node", "my server.js"]);
        assert_eq!(config.start_timeout, Some(Duration::from_secs(120)));
        assert_eq!(config.env["PORT"], "8080");
    }

    #[test]
    fn each_mistake_is_reported_with_its_line() {
        for (mistake, cause) in [
            ("fail-on = \"severe\"", "expected low, medium, high, critical"),
            ("fial-on = \"high\"", "unknown field `fial-on`"),
            ("version = 2", "config version 1, not 2"),
            ("allow = [\"shell\"]", "command_exec"),
            ("call-timeout = -1", "expected seconds"),
            ("command = \"node 'x\"", "unclosed quote"),
            ("fail-on = high", "string"),
        ] {
            let error = parse(&format!("# settings\n\n{mistake}\n")).unwrap_err().0;
            assert!(error.starts_with("mcpgate.toml:3: ") && error.contains(cause), "{error}");
        }
    }
}
