//! The inputs of action.yml. An empty one has its default, as when a workflow passes an unset value.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use mcpgate_audit::{ConfigChoice, Request};
use mcpgate_container::Sandbox;
use mcpgate_model::Shard;
use mcpgate_reporter::github_api::Scope;

use super::runner::variable;

pub(super) struct Inputs {
    /// All but the base.
    pub(super) request: Request,
    pub(super) base: Base,
    pub(super) reports: Option<PathBuf>,
    pub(super) scope: Scope,
    pub(super) comments: bool,
    pub(super) uploads: bool,
    pub(super) token: String,
    /// The runner's temporary folder, as later steps see it.
    pub(super) runner_temp: Option<String>,
}

pub(super) enum Base {
    OfEvent,
    Named(String),
    None,
}

impl Inputs {
    pub(super) fn read() -> Result<Self, String> {
        let workspace = std::env::current_dir()
            .map_err(|error| format!("cannot find the workspace: {error}"))?;
        let place = |text: &str| confined(text, &workspace);
        let target = parsed("path", place)?.unwrap_or_else(|| ".".into());
        let command = text("command");
        let shard = parsed("shard", Shard::from_str)?;
        let scope = Scope { path: relative(&target, &workspace), command: command.clone(), shard };
        let rules = parsed("rules", |text| lines(text).map(place).collect::<Result<_, _>>())?;
        let install = parsed("install", switch_or_auto)?.flatten();
        let request = Request {
            target: target.to_string_lossy().into_owned(),
            words: command.into_iter().collect(),
            static_only: parsed("static-only", switch)?.unwrap_or(false),
            fail_on: parsed("threshold", str::parse)?,
            variables: parsed("env", variables)?.unwrap_or_default(),
            rules: rules.unwrap_or_default(),
            config: parsed("config", place)?.map_or(ConfigChoice::InTarget, ConfigChoice::File),
            install: install == Some(true),
            prefers_install: install.is_none(),
            suggests_fixes: parsed("suggest-fixes", switch)?.unwrap_or(true),
            shard,
            sandbox: Some(Sandbox::Docker),
            image: text("image"),
            ..Request::default()
        };
        Ok(Self {
            request,
            base: match text("base") {
                Some(word) if word.eq_ignore_ascii_case("none") => Base::None,
                named => named.map_or(Base::OfEvent, Base::Named),
            },
            reports: parsed("reports", place)?,
            scope,
            comments: parsed("comment", switch)?.unwrap_or(true),
            uploads: parsed("upload-sarif", switch)?.unwrap_or(true),
            token: token()?,
            runner_temp: text("runner-temp")
                .map(|path| path.strip_prefix("host:").unwrap_or(&path).to_owned()),
        })
    }
}

/// The runner keeps a name's hyphens.
fn text(name: &str) -> Option<String> {
    variable(&format!("INPUT_{}", name.to_uppercase()))
}

/// An error does not quote the value, which may hold a secret.
fn parsed<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    let value = text(name).map(|text| parse(&text)).transpose();
    value.map_err(|cause| format!("bad input `{name}`: {cause}"))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

fn switch_or_auto(text: &str) -> Result<Option<bool>, String> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    switch(text).map(Some).map_err(|_| "expected true, false or auto".into())
}

fn variables(text: &str) -> Result<BTreeMap<String, String>, String> {
    let is_name = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
    let pair = |line: &str| match line.split_once('=') {
        Some((name, value)) if is_name(name) => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write each line as NAME=VALUE".to_owned()),
    };
    lines(text).map(pair).collect()
}

/// Servers that wrap GitHub's API ask for a token, and the job's own is the one at hand.
fn token() -> Result<String, String> {
    let Some(token) = text("token") else { return Ok(String::new()) };
    for name in ["env", "command"] {
        parsed(name, |text| match text.contains(&token) {
            true => {
                Err("it holds the token, which no server may see; a made-up value will do".into())
            }
            false => Ok(()),
        })?;
    }
    Ok(token)
}

/// The change under audit can put a link at any path of the checkout, and the runner's files are
/// mounted beside it. A path that the workflow itself aims elsewhere is the user's own choice.
fn confined(text: &str, workspace: &Path) -> Result<PathBuf, String> {
    let path = workspace.join(text);
    let inside = path.strip_prefix(workspace).ok();
    let is_in_checkout =
        inside.is_some_and(|inside| inside.components().all(|part| part != Component::ParentDir));
    if is_in_checkout && path.canonicalize().is_ok_and(|real| !real.starts_with(workspace)) {
        return Err(format!("`{text}` is a link that leads out of the workspace"));
    }
    Ok(text.into())
}

/// One spelling for `servers`, `./servers/` and the same from the root.
fn relative(path: &Path, workspace: &Path) -> String {
    let parts = path.strip_prefix(workspace).unwrap_or(path).components();
    let names = parts.filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
    names.map(|name| name.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/")
}
