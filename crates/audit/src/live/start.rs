//! Gets a server to start: with dummy variables first, and then with whatever its log asks for.

use std::collections::{BTreeSet, VecDeque};

use mcpgate_core_analysis::Variable;
use mcpgate_model::{Gap, Launch, Plant};
use mcpgate_protocol::{Era, Options};
use mcpgate_sandbox::world::{self, WORKSPACE};
use mcpgate_sandbox::{Exit, Spec};

use super::connect::{Refusal, Refused};
use super::log_tail;
use super::session::Session;
use super::variables::{self, Dummies, Filling, RULES};
use crate::auth::SourceClues;
use crate::interrupt::abortable;
use crate::prepare::Program;
use crate::prepare::runtime::system_copies;
use crate::settings::Settings;

/// Each costs a start of the server.
const MAX_ATTEMPTS: usize = 10;

/// Tools that would reach for the network, or write on standard output, on the way to the server.
pub(crate) const QUIET_LAUNCHERS: [(&str, &str); 7] = [
    ("npm_config_loglevel", "silent"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_offline", "true"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
    ("FASTMCP_CHECK_FOR_UPDATES", "off"),
    ("NO_COLOR", "1"),
];

pub(crate) struct Launcher<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) program: &'a Program,
    /// Those that the source and server.json name.
    pub(crate) variables: Vec<Variable>,
    /// Where server.json says that the server answers HTTP.
    pub(crate) url_path: Option<String>,
    pub(crate) clues: SourceClues,
    /// Whether the source shows tools, so that a server without any is not ready.
    pub(crate) expects_tools: bool,
    /// What the jail holds the server to, beyond its own walls.
    pub(crate) profile: Option<mcpgate_model::Profile>,
}

/// One way to start the server.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Attempt {
    pub(super) dummies: Dummies,
    pub(super) arguments: Vec<String>,
    pub(super) is_fallback: bool,
    pub(super) stand_ins: Vec<Plant>,
    pub(super) era: Option<Era>,
    /// The name to give in place of our own.
    pub(super) client: Option<String>,
    pub(super) extensions: serde_json::Map<String, serde_json::Value>,
}

impl Attempt {
    pub(super) fn options(&self) -> Options {
        Options {
            roots: vec![format!("file://{WORKSPACE}")],
            era: self.era,
            client_name: self.client.clone().unwrap_or(Options::default().client_name),
            extensions: self.extensions.clone(),
            ..Options::default()
        }
    }
}

/// The extra requirement that would cure this failure to start.
pub(crate) fn suggested_pin(gap: &Gap) -> Option<String> {
    RULES.remedy.iter().find(|remedy| gap.message.contains(&remedy.advice))?.with.clone()
}

impl<'a> Launcher<'a> {
    pub(crate) async fn start(&'a self) -> Result<Session<'a>, Gap> {
        abortable(self.try_each_way()).await
    }

    async fn try_each_way(&'a self) -> Result<Session<'a>, Gap> {
        let filled = |filling| Attempt {
            dummies: self.unset(variables::dummies(&self.variables, filling)),
            ..Attempt::default()
        };
        let mut queue = VecDeque::from([
            filled(Filling::Useful),
            filled(Filling::Required),
            Attempt::default(),
        ]);
        let (mut tried, mut failure) = (Vec::new(), None);
        while tried.len() < MAX_ATTEMPTS
            && let Some(attempt) = queue.pop_front()
        {
            if tried.contains(&attempt) {
                continue;
            }
            let refused = match Session::open(self, attempt.clone()).await {
                Ok(session) => return Ok(session),
                Err(refused) => refused,
            };
            tracing::debug!(refusal = ?refused.refusal, log = ?refused.log, "the server did not start");
            failure.get_or_insert_with(|| self.explain(&attempt, &refused));
            if !matches!(
                refused.refusal,
                Refusal::Exited(Exit::Code(_))
                    | Refusal::NoTools
                    | Refusal::Broke(_)
                    | Refusal::Unauthorized
            ) {
                break;
            }
            self.ideas(&attempt, &refused)
                .into_iter()
                .rev()
                .for_each(|idea| queue.push_front(idea));
            if matches!(refused.refusal, Refusal::Exited(_)) {
                queue.push_back(filled(Filling::All));
                if self.program.is_guessed && self.program.fallback.is_some() {
                    queue.push_back(Attempt { is_fallback: true, ..filled(Filling::Useful) });
                }
            }
            tried.push(attempt);
        }
        Err(failure.unwrap_or_else(|| Gap::blocking("start-failed", "the server was not started")))
    }

    fn unset(&self, mut dummies: Dummies) -> Dummies {
        dummies.retain(|name, _| !self.settings.variables.contains_key(name));
        dummies
    }

    fn ideas(&self, attempt: &Attempt, refused: &Refused) -> Vec<Attempt> {
        let mut ideas = Vec::new();
        let mut supplied = attempt.clone();
        for (name, value) in self.unset(variables::named_in(&refused.log, &self.variables)) {
            supplied.dummies.entry(name).or_insert(value);
        }
        supplied.stand_ins.extend(
            mcpgate_fuzzer::missing_programs(&refused.events).into_iter().map(world::stand_in),
        );
        if supplied != *attempt {
            ideas.push(supplied);
        }
        if self.program.is_guessed {
            let completed = super::arguments::completed(&attempt.arguments, &refused.log);
            ideas.extend(completed.map(|arguments| Attempt { arguments, ..attempt.clone() }));
        }
        if self.program.is_guessed && attempt.arguments.is_empty() {
            let suggested = RULES.arguments.iter().filter(|row| row.log.is_match(&refused.log));
            ideas.extend(
                suggested.map(|row| Attempt { arguments: row.words.clone(), ..attempt.clone() }),
            );
        }
        if matches!(refused.refusal, Refusal::NoTools) && attempt.extensions.is_empty() {
            ideas.push(Attempt { extensions: RULES.extensions.clone(), ..attempt.clone() });
        }
        // Some servers of the first era die on a first request that they do not know.
        let is_explained = RULES.remedy.iter().any(|remedy| remedy.log.is_match(&refused.log))
            && !refused.log.contains("discover");
        if attempt.era.is_none()
            && !is_explained
            && matches!(refused.refusal, Refusal::Exited(_) | Refusal::Broke(_))
        {
            ideas.push(Attempt { era: Some(Era::Legacy), ..attempt.clone() });
        }
        ideas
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

    pub(super) fn spec(&self, attempt: &Attempt, plants: &[Plant]) -> Spec {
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
        self.program.runtimes.furnish(&mut spec);
        if let Some(profile) = &self.profile {
            crate::harden::enforce(profile, self.program, &mut spec);
        }
        spec
    }

    pub(super) fn describe(&self, attempt: &Attempt) -> Launch {
        // A value that is only a place in the jail is no secret, and a replay needs it.
        let is_in_jail = |(_, value): &(&String, &String)| value.starts_with("{workspace}");
        let (places, others): (Vec<_>, Vec<_>) =
            self.settings.variables.iter().partition(is_in_jail);
        Launch {
            command: self.command(attempt),
            words: self.settings.words.clone(),
            with: self.settings.with.clone(),
            install: self.settings.install,
            variables: others.into_iter().map(|(name, _)| name.clone()).collect(),
            dummies: attempt
                .dummies
                .iter()
                .chain(places)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            url: None,
        }
    }

    pub(super) fn explain(&self, attempt: &Attempt, refused: &Refused) -> Gap {
        let from_log = || {
            let remedy = RULES.remedy.iter().find(|remedy| remedy.log.is_match(&refused.log));
            remedy.map_or("check that this command starts the server; give another after `--`, and variables with `--env`", |remedy| &remedy.advice).to_owned()
        };
        let (code, what, advice) = match &refused.refusal {
            Refusal::NoJail(gap) => return gap.clone(),
            Refusal::Exited(exit @ Exit::NotStarted(_)) => ("start-failed", exit.to_string(), "install that program, or give another command after `--`".into()),
            Refusal::Exited(exit @ Exit::Stopped(_)) => ("limit-reached", exit.to_string(), "a server that needs more than this cannot be run".into()),
            Refusal::Exited(exit) => ("start-failed", format!("{exit} before it answered"), from_log()),
            Refusal::Broke(error) => ("start-failed", format!("could not be talked to: {error}"), from_log()),
            Refusal::TimedOut { listens } => (
                "start-timeout",
                format!("did not answer within {} s", self.settings.start_timeout.as_secs_f32()),
                match listens {
                    Some(address) => format!("it listens on {address}; if it speaks MCP there, give the path with `--url`, and if it is slow, raise `start-timeout`"),
                    None => "if it is only slow, raise `start-timeout` in mcpgate.toml or with `--start-timeout`".into(),
                },
            ),
            Refusal::Unauthorized => (
                "needs-credentials",
                "needs credentials: it refused the request as unauthorized".into(),
                "set a made-up token with `--env`, and send the same with `--persona 'NAME=Authorization: Bearer TOKEN'` or `--header`".into(),
            ),
            Refusal::NoTools => {
                let names: Vec<_> = self.variables.iter().map(|variable| variable.name.as_str()).take(40).collect();
                let known = if names.is_empty() { String::new() } else { format!("; its source reads {}", names.join(", ")) };
                ("no-tools", "started, but lists no tools".into(), format!("it may need configuring with `--env NAME=VALUE`{known}"))
            }
        };
        let command = self.command(attempt);
        let command = shlex::try_join(command.iter().map(String::as_str))
            .unwrap_or_else(|_| command.join(" "));
        Gap::blocking(
            code,
            format!("the server {what}; {advice}\ncommand: {command}\n{}", log_tail(&refused.log)),
        )
    }
}
