//! The arguments of `scan`, `replay` and `explain`, and those that other verbs share with them.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mcpgate_audit::{Advisories, ConfigChoice, Request, parse_duration};
use mcpgate_container::Sandbox;
use mcpgate_model::{Observer, Threshold};
use mcpgate_reporter::Format;

#[derive(Args)]
pub(crate) struct Scan {
    /// A folder, npm:NAME@VERSION, pypi:NAME==VERSION, oci:NAME:TAG, a saved image, a saved tool
    /// list, a client's config or an http(s) URL
    #[arg(default_value = ".")]
    pub(crate) target: String,
    /// In place of a target, audit the configs of the MCP clients on this machine
    #[arg(long, conflicts_with = "target")]
    pub(crate) clients: bool,
    /// Also report published advisories, from a folder of OSV records or the URL of the OSV service
    #[arg(long, value_name = "DIR|URL")]
    pub(crate) advisories: Option<String>,
    /// Run none of the target's code
    #[arg(long)]
    pub(crate) static_only: bool,
    /// Audit only the servers that changed since REF, and fail only on new findings; for a package
    /// or an image, REF is the earlier version or tag
    #[arg(long, value_name = "REF")]
    pub(crate) base: Option<String>,
    /// Audit only part I of N of the folder's servers; `mcpgate report` merges the parts
    #[arg(long, value_name = "I/N")]
    pub(crate) shard: Option<mcpgate_model::Shard>,
    /// The risk threshold: low, medium, high, critical, a score or never [default: high]
    #[arg(long, value_name = "LEVEL|SCORE|never")]
    pub(crate) fail_on: Option<Threshold>,
    #[command(flatten)]
    pub(crate) outputs: Outputs,
    /// A folder of extra rule files; repeatable
    #[arg(long, value_name = "DIR")]
    pub(crate) rules: Vec<PathBuf>,
    /// When to stop probing [default: 150, and 10 more for each tool and parameter]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    pub(crate) time_limit: Option<Duration>,
    #[command(flatten)]
    pub(crate) review: crate::review::Arguments,
    #[command(flatten)]
    pub(crate) launch: Launch,
}

impl Scan {
    /// Fails at once if a report could not be saved.
    pub(crate) fn into_request(self) -> Result<(Request, Outputs), String> {
        self.outputs.files.iter().try_for_each(|(_, path)| crate::outputs::check(path))?;
        let advisories = self.advisories.as_deref().map(Advisories::open).transpose();
        let request = Request {
            clients: self.clients,
            advisories: advisories.map_err(|error| error.0)?,
            static_only: self.static_only,
            base: self.base,
            shard: self.shard,
            fail_on: self.fail_on,
            rules: self.rules,
            time_limit: self.time_limit,
            model: self.review.model()?,
            sequences: self.review.sequences,
            ..self.launch.into_request(self.target)
        };
        Ok((request, self.outputs))
    }
}

#[derive(Args)]
pub(crate) struct Outputs {
    /// The format of standard output: text, json, sarif, markdown, github, gitlab-sast,
    /// gitlab-quality, html, cef or cef-events
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    pub(crate) format: Format,
    /// Also write a report to a file; repeatable
    #[arg(long = "output", value_name = "FORMAT=PATH", value_parser = output)]
    pub(crate) files: Vec<(Format, PathBuf)>,
    /// List every finding in the text report, which otherwise counts low ones and folds repeats
    #[arg(long)]
    pub(crate) show_all: bool,
}

#[derive(Args)]
pub(crate) struct Replay {
    /// A report from `scan --format json`
    pub(crate) report: PathBuf,
    /// The finding's id, or the start of it
    pub(crate) id: String,
    /// What to run the proof against [default: the audited target]
    pub(crate) target: Option<String>,
    #[command(flatten)]
    pub(crate) launch: Launch,
}

#[derive(Args)]
pub(crate) struct Explain {
    /// A rule's id, such as injection/shell
    pub(crate) rule: Option<String>,
    /// A folder of extra rule files; repeatable
    #[arg(long, value_name = "DIR")]
    pub(crate) rules: Vec<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Starting the server")]
pub(crate) struct Launch {
    /// A variable for the server; repeatable. `{workspace}` is a scratch folder in the jail
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,
    /// An extra pin for a package target, or for a Python folder with --install; repeatable
    #[arg(long, value_name = "REQUIREMENT")]
    with: Vec<String>,
    /// Install a folder's dependencies and build it, in a copy
    #[arg(long)]
    install: bool,
    /// Where a started HTTP server listens [default: detected]
    #[arg(long)]
    url: Option<String>,
    /// A header for every request to an HTTP server; repeatable
    #[arg(long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// A caller whose rights on an HTTP server are checked; repeatable. `${VAR}` is read from the
    /// environment
    // Checked later, since an error from here would quote the value.
    #[arg(long = "persona", value_name = "NAME=HEADER: VALUE")]
    personas: Vec<String>,
    /// Where the jail is built: native or docker [default: native on Linux without --image]
    #[arg(long)]
    sandbox: Option<Sandbox>,
    /// The Docker image that has the server's runtime [default: mcpgate's own]
    #[arg(long)]
    image: Option<String>,
    /// What watches the jail: ebpf or seccomp [default: ebpf when root]
    #[arg(long)]
    observer: Option<Observer>,
    /// How long the server gets to start [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    start_timeout: Option<Duration>,
    /// How long one call gets [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    call_timeout: Option<Duration>,
    /// The config file [default: mcpgate.toml in a folder target]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no config file
    #[arg(long, conflicts_with = "config")]
    no_config: bool,
    /// For a folder, the command that starts the server [default: detected]; for a package or an
    /// image, the arguments of its executable
    #[arg(last = true)]
    words: Vec<String>,
}

impl Launch {
    pub(crate) fn into_request(self, target: String) -> Request {
        let unnamed = if self.no_config { ConfigChoice::None } else { ConfigChoice::InTarget };
        Request {
            target,
            words: self.words,
            variables: self.variables.into_iter().collect(),
            with: self.with,
            install: self.install,
            url: self.url,
            headers: self.headers,
            personas: self.personas,
            sandbox: self.sandbox,
            image: self.image,
            observer: self.observer,
            config: self.config.map_or(unnamed, ConfigChoice::File),
            start_timeout: self.start_timeout,
            call_timeout: self.call_timeout,
            ..Request::default()
        }
    }
}

fn pair<'a>(text: &'a str, separator: char, form: &str) -> Result<(&'a str, &'a str), String> {
    text.split_once(separator)
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| format!("write it as {form}"))
}

fn output(text: &str) -> Result<(Format, PathBuf), String> {
    let (format, path) = pair(text, '=', "FORMAT=PATH, such as sarif=mcpgate.sarif")?;
    Ok((format.parse()?, path.into()))
}

fn variable(text: &str) -> Result<(String, String), String> {
    pair(text, '=', "NAME=VALUE").map(|(name, value)| (name.into(), value.into()))
}

fn header(text: &str) -> Result<(String, String), String> {
    pair(text, ':', "'Name: value'").map(|(name, value)| (name.trim().into(), value.trim().into()))
}
