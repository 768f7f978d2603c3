//! Runs a server in the jail and has it fuzzed.

mod arguments;
mod callers;
mod catalog;
mod changes;
mod connect;
mod other_client;
mod replies;
mod rug_pull;
mod sequences;
mod session;
mod shown;
mod start;
mod variables;
mod watch;

use std::path::PathBuf;
use std::time::Instant;

use mcpgate_core_analysis::{Analysis, Rules, declared_capabilities};
use mcpgate_fuzzer::{Entry, Plan, Results, Subject, parameter_count};
use mcpgate_model::{Capability, Declaration, Gap};
use mcpgate_sandbox::{Jail, Spec};
use tokio::io::DuplexStream;

pub(crate) use self::catalog::tool as tool_declaration;
pub(crate) use self::connect::{Endpoint, dialable};
pub(crate) use self::other_client::{every_extension, replay};
pub(crate) use self::replies::strings;
pub(crate) use self::sequences::probe_sequences;
pub(crate) use self::session::Session;
pub(crate) use self::shown::{Shown, watching};
pub(crate) use self::start::{Launcher, QUIET_LAUNCHERS, suggested_pin};
pub(crate) use self::variables::{dummy_value, is_secret, pattern};
use crate::Progress;
use crate::findings::{rewording, source_view, unexpected};
use crate::settings::Settings;

const LOG_TAIL_LINES: usize = 20;
const LOG_LINE_CHARS: usize = 300;
/// Tools may unlock further tools. This many generations are followed.
const MAX_ROUNDS: usize = 3;

/// What fuzzing showed. The results are in the order of the declarations.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) declarations: Vec<Declaration>,
    pub(crate) results: Results,
    /// The server's working folder.
    pub(crate) folder: PathBuf,
}

pub(crate) async fn start_jail(spec: Spec) -> Result<(Jail, DuplexStream), Gap> {
    Jail::start(spec).await.map_err(|error| {
        let remedy = crate::doctor::jail_remedy()
            .unwrap_or_else(|| "`mcpgate doctor` says what this machine allows".into());
        Gap::blocking(
            "no-jail",
            format!(
                "no jail could be built, and a server never runs without one: {error}; {remedy}"
            ),
        )
    })
}

/// The end of a log, to quote in a message.
pub(crate) fn log_tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].iter();
    let tail: Vec<_> =
        tail.map(|line| line.chars().take(LOG_LINE_CHARS).collect::<String>()).collect();
    if tail.is_empty() {
        "it wrote nothing to standard error".into()
    } else {
        format!("the end of its standard error:\n{}", tail.join("\n"))
    }
}

impl Run {
    /// An entry point has several when clients are shown different schemas for it.
    pub(crate) fn indexes_of(&self, declaration: &Declaration) -> impl Iterator<Item = usize> {
        let key = |it: &Declaration| (it.kind, it.name.clone(), it.uri.clone());
        let wanted = key(declaration);
        (0..self.declarations.len()).filter(move |&at| key(&self.declarations[at]) == wanted)
    }
}

/// Fuzzes what the session lists and `run` does not have yet.
pub(crate) async fn fuzz(
    session: &mut Session<'_>,
    run: &mut Run,
    settings: &Settings,
    analysis: &Analysis,
    rules: &Rules,
    progress: Progress<'_>,
) {
    let (started, mut items) = (Instant::now(), 0);
    run.folder = session.folder().to_owned();
    for round in 0..MAX_ROUNDS {
        let listed = session.catalog.declarations(analysis);
        let is_new = |declaration: &&Declaration| {
            let mut known = run.indexes_of(declaration).map(|at| &run.declarations[at]);
            !settings.skips(&declaration.name)
                && known.all(|known| known.input_schema != declaration.input_schema)
        };
        let entries: Vec<_> = listed
            .iter()
            .filter(is_new)
            .map(|declaration| entry(declaration, &listed, analysis, settings, rules))
            .collect();
        if entries.is_empty() {
            break;
        }
        let size = |entry: &Entry| 1 + parameter_count(&entry.declaration.input_schema);
        items += entries.iter().map(size).sum::<usize>();
        let (deadline, is_first) =
            (started + settings.time_limit(items), run.declarations.is_empty());
        let unlocks = session.unlocks.clone();
        if round > 0
            && let Err(gap) = session.restart(&[]).await
        {
            run.results.gaps.push(gap);
            break;
        }
        let mut unexpected_at_start = unexpected(None, settings.allow.as_ref(), rules);
        // The port on which it speaks MCP is its transport, not a power.
        unexpected_at_start.retain(|&capability| {
            capability != Capability::NetworkInbound || session.launch().url.is_none()
        });
        let plan = Plan { entries, unexpected_at_start, deadline };
        let results = mcpgate_fuzzer::fuzz(session, &plan, &|activity, name| {
            progress(&format!("{activity} {name}"))
        })
        .await;
        for mut proven in results.proven {
            proven.entry = proven.entry.map(|index| index + run.declarations.len());
            proven.proof.setup.splice(..0, unlocks.iter().cloned());
            if proven.entry.is_some() || is_first {
                run.results.proven.push(proven);
            }
        }
        run.declarations.extend(plan.entries.into_iter().map(|entry| entry.declaration));
        run.results.entries.extend(results.entries);
        run.results.gaps.extend(results.gaps);
        for mut trial in results.trials {
            trial.proof.iter_mut().for_each(|it| drop(it.setup.splice(..0, unlocks.clone())));
            run.results.trials.push(trial);
        }
        if is_first {
            run.results.startup = results.startup;
            run.results.startup_events = results.startup_events;
        }
    }
}

fn entry(
    declaration: &Declaration,
    listed: &[Declaration],
    analysis: &Analysis,
    settings: &Settings,
    rules: &Rules,
) -> Entry {
    let source = source_view(declaration, listed, analysis);
    let seed = settings.tools.get(&declaration.name).and_then(|tool| tool.arguments.clone());
    let before = rewording::as_before(declaration, &settings.earlier_tools);
    let wordings = before.iter().chain([declaration]);
    Entry {
        declaration: declaration.clone(),
        flows: source.flows.iter().map(|flow| (flow.parameter.clone(), flow.flaw)).collect(),
        lowerable: source.lowerable(),
        capabilities: if analysis.entries.is_empty() {
            declared_capabilities(declaration, rules)
        } else {
            source.reachable.into_keys().collect()
        },
        unexpected: wordings
            .flat_map(|it| unexpected(Some(it), settings.allowed(&it.name), rules))
            .collect(),
        constants: source.constants,
        seed: seed.map(serde_json::Value::Object),
    }
}
