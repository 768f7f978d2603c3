//! One way to start a server, as a jail is told of it and as a report tells of it.

use std::collections::BTreeSet;

use mcpgate_core_analysis::{Analysis, Entry, Sources, Variable};
use mcpgate_model::{EntryKind, Gap, GapCode, Launch, Observed, Plant};
use mcpgate_project::dummies::Dummies;
use mcpgate_project::program::{Prepared, Program};
use mcpgate_project::runtime::system_copies;
use mcpgate_protocol::{Era, Options, Reply};
use mcpgate_sandbox::health::log_tail;
use mcpgate_sandbox::world::{self, WORKSPACE};
use mcpgate_sandbox::{Exit, Spec};

use crate::connect::{Refusal, Refused};
use crate::http::{Keyring, Reach, SourceHints};
use crate::remedy;
use crate::rules::RULES;
use crate::settings::RunSettings;

/// Tools that would reach for the network, or write on standard output, on the way to the server.
pub const QUIET_LAUNCHERS: [(&str, &str); 7] = [
    ("npm_config_loglevel", "silent"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_offline", "true"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
    ("FASTMCP_CHECK_FOR_UPDATES", "off"),
    ("NO_COLOR", "1"),
];

pub type Confine<'a> = Box<dyn Fn(&mut Spec) + 'a>;
pub type ReachOf = fn(&Result<Reply, mcpgate_protocol::Error>) -> Option<Reach>;
pub type RepliesFor = fn(&FailedStart) -> Vec<Plant>;

pub struct FailedStart<'a> {
    pub events: &'a [Observed],
    pub log: &'a str,
    pub plants: &'a [Plant],
    pub sources: &'a Sources,
}

pub struct Launcher<'a> {
    pub settings: &'a RunSettings,
    pub program: &'a Program,
    /// Those that the source and server.json name.
    pub(crate) variables: Vec<Variable>,
    /// Where server.json says that the server answers HTTP.
    pub url_path: Option<String>,
    pub(crate) hints: SourceHints,
    pub(crate) sources: Sources,
    /// Whether the source shows tools, so that a server without any is not ready.
    pub(crate) expects_tools: bool,
    /// The name of a handler that parses a resource's whole URI itself.
    pub(crate) uri_handler: Option<String>,
    /// How far a call got, by its reply. `None` when the reply says nothing about the caller.
    pub(crate) reach_of: ReachOf,
    pub(crate) replies_for: RepliesFor,
    /// Holds the server to more than the jail's own walls do.
    pub confine: Option<Confine<'a>>,
    /// Whether a second server loads beside the first try, for whoever needs one next.
    pub starts_ahead: bool,
}

/// One way to start the server.
#[derive(Clone, Default, PartialEq)]
pub struct Attempt {
    pub dummies: Dummies,
    pub arguments: Vec<String>,
    pub is_fallback: bool,
    pub stand_ins: Vec<Plant>,
    pub era: Option<Era>,
    /// The name to give in place of our own.
    pub client: Option<String>,
    pub extensions: serde_json::Map<String, serde_json::Value>,
}

impl Attempt {
    pub fn options(&self) -> Options {
        Options {
            roots: vec![format!("file://{WORKSPACE}")],
            era: self.era,
            client_name: self.client.clone().unwrap_or(Options::default().client_name),
            extensions: self.extensions.clone(),
            ..Options::default()
        }
    }
}

impl<'a> Launcher<'a> {
    pub fn new(
        settings: &'a RunSettings,
        program: &'a Program,
        prepared: &Prepared,
        analysis: &Analysis,
        (reach_of, replies_for): (ReachOf, RepliesFor),
    ) -> Self {
        let of_kind = |kind| analysis.entries.iter().filter(move |it| it.declaration.kind == kind);
        let parses_uri = |entry: &&Entry| entry.flows.iter().any(|flow| flow.parameter == "uri");
        Self {
            settings,
            program,
            variables: prepared.variables(analysis),
            url_path: prepared.manifest.url_path(),
            hints: SourceHints::new(&analysis.sources),
            sources: analysis.sources.clone(),
            expects_tools: of_kind(EntryKind::Tool).next().is_some(),
            uri_handler: of_kind(EntryKind::Resource)
                .find(parses_uri)
                .map(|it| it.declaration.name.clone()),
            reach_of,
            replies_for,
            confine: None,
            starts_ahead: false,
        }
    }

    pub fn keyring(&self, attempt: &Attempt) -> Keyring {
        let RunSettings { variables, headers, personas, .. } = self.settings;
        let given = variables.iter().chain(&attempt.dummies);
        Keyring::new(self.hints.read(), given, &self.variables, headers, personas)
    }

    fn command(&self, attempt: &Attempt) -> Vec<String> {
        let fallback = self.program.fallback.as_ref().filter(|_| attempt.is_fallback);
        fallback
            .unwrap_or(&self.program.command)
            .iter()
            .chain(&attempt.arguments)
            .map(|word| word.replace("{workspace}", WORKSPACE))
            .collect()
    }

    pub fn spec(&self, attempt: &Attempt, plants: &[Plant]) -> Spec {
        let mut environment = world::environment();
        environment
            .extend(QUIET_LAUNCHERS.map(|(name, value)| (name.to_owned(), value.to_owned())));
        environment.extend(self.program.environment.clone());
        for (name, value) in attempt.dummies.iter().chain(&self.settings.variables) {
            let mut value = value.replace("{workspace}", WORKSPACE);
            if let Some(own) = self.program.environment.get(name) {
                value = format!("{value}:{own}");
            }
            environment.insert(name.clone(), value);
        }
        let mut spec = Spec {
            command: self.command(attempt),
            folder: self.program.folder.clone(),
            environment,
            mounts: self.program.mounts.clone(),
            hidden: self.program.hidden.clone(),
            watch: self.settings.watch,
            plants: [&world::plants(), &attempt.stand_ins, plants].concat(),
            replies: self.settings.replies.clone(),
            speaks_on_stdio: true,
            ..Spec::default()
        };
        // One that starts the server stays, since its own error says more than a stand-in's silence.
        let starter = spec.command.first().and_then(|word| word.rsplit('/').next());
        let clients = RULES.engine_clients.iter().filter(|name| Some(name.as_str()) != starter);
        spec.hidden.extend(clients.flat_map(|name| system_copies(name)).collect::<BTreeSet<_>>());
        self.program.runtimes.add_to_jail(&mut spec);
        self.confine.iter().for_each(|confine| confine(&mut spec));
        spec
    }

    pub(crate) fn describe(&self, attempt: &Attempt) -> Launch {
        // A value that is only a place in the jail is no secret, and a replay needs it.
        let is_in_jail = |(_, value): &(&String, &String)| value.starts_with("{workspace}");
        let (places, others): (Vec<_>, Vec<_>) =
            self.settings.variables.iter().partition(is_in_jail);
        Launch {
            command: self.command(attempt),
            variables: others.into_iter().map(|(name, _)| name.clone()).collect(),
            dummies: attempt
                .dummies
                .iter()
                .chain(places)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            ..Launch::default()
        }
    }

    pub(crate) fn explain(&self, attempt: &Attempt, refused: &Refused) -> Gap {
        let cause = remedy::for_start(refused, self.program.is_installed);
        let usual = "check that this command starts the server; give another after `--`, and variables with `--env`";
        let from_log = || cause.clone().unwrap_or(usual.to_owned());
        let (code, what, advice) = match &refused.refusal {
            Refusal::NoJail(gap) => return gap.clone(),
            Refusal::Exited(exit @ Exit::NotStarted(_)) => (GapCode::StartFailed, exit.to_string(), "install that program, or give another command after `--`".into()),
            Refusal::Exited(exit @ Exit::Stopped(_)) => (GapCode::LimitReached, exit.to_string(), "a server that needs more than this cannot be run".into()),
            Refusal::Exited(exit) => (GapCode::StartFailed, format!("{exit} before it answered"), from_log()),
            Refusal::Broke(error) => (GapCode::StartFailed, format!("could not be talked to: {error}"), from_log()),
            Refusal::TimedOut { listens } => (
                GapCode::StartTimeout,
                format!("did not answer within {} s", self.settings.start_timeout.as_secs_f32()),
                match listens {
                    None if let Some(need) = remedy::outside_need(refused) => need,
                    Some(address) => format!("it listens on {address}; if it speaks MCP there, give the path with `--url`, and if it is slow, raise `start-timeout`"),
                    None => "if it is only slow, raise `start-timeout` in mcpgate.toml or with `--start-timeout`".into(),
                },
            ),
            Refusal::Unauthorized => (
                GapCode::NeedsCredentials,
                "needs credentials: it refused the request as unauthorized".into(),
                "set a made-up token with `--env`, and send the same with `--persona 'NAME=Authorization: Bearer TOKEN'` or `--header`".into(),
            ),
            Refusal::NoTools => {
                let names: Vec<_> = self.variables.iter().map(|variable| variable.name.as_str()).take(40).collect();
                let known = if names.is_empty() { String::new() } else { format!("; its source reads {}", names.join(", ")) };
                (GapCode::NoTools, "started, but lists no tools".into(), remedy::outside_need(refused).unwrap_or(format!("it may need configuring with `--env NAME=VALUE`{known}")))
            }
        };
        let command = self.command(attempt);
        let command = shlex::try_join(command.iter().map(String::as_str))
            .unwrap_or_else(|_| command.join(" "));
        Gap::new(
            code,
            format!("the server {what}; {advice}\ncommand: {command}\n{}", log_tail(&refused.log)),
        )
        // Even a limit blocks here, since nothing was run.
        .blocking_if(true)
    }
}
