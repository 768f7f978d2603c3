//! Has a session fuzzed, and again when its calls unlock more tools.

use std::rc::Rc;
use std::time::Instant;

use mcpgate_core_analysis::{Analysis, Rules, declared_capabilities};
use mcpgate_fuzzer::run::Run;
use mcpgate_fuzzer::{Entry, Plan, parameter_count};
use mcpgate_model::{Capability, Declaration, Progress};
use mcpgate_session::running::Session;

use super::expectations::Expectations;
use crate::findings::{self, source_view, unexpected};
use crate::tool_policy::ToolPolicy;

/// Tools may unlock further tools. This many generations are followed.
const MAX_ROUNDS: usize = 3;

/// What the source and the user say about a server's entry points.
#[derive(Clone, Copy)]
pub(super) struct Knowledge<'a> {
    pub(super) analysis: &'a Analysis,
    pub(super) tools: &'a ToolPolicy,
    pub(super) rules: &'a Rules,
    pub(super) upstream: &'a Rc<Expectations>,
    pub(super) readme: &'a str,
    /// How many may be at work at a time.
    pub(super) jails: usize,
}

/// Fuzzes what the session lists and `run` does not have yet.
pub(crate) async fn fuzz(
    session: &mut Session<'_>,
    run: &mut Run,
    known: Knowledge<'_>,
    progress: Progress<'_>,
) {
    let Knowledge { tools, rules, jails, .. } = known;
    let (started, mut items) = (Instant::now(), 0);
    run.folder = session.folder().to_owned();
    for round in 0..MAX_ROUNDS {
        let listed = session.declarations();
        let is_new = |declaration: &&Declaration| {
            let mut known = run.indexes_of(declaration).map(|at| &run.declarations[at]);
            !tools.skips(&declaration.name)
                && known.all(|known| known.input_schema != declaration.input_schema)
        };
        let entries: Vec<_> = listed
            .iter()
            .filter(is_new)
            .map(|declaration| entry(declaration, &listed, known))
            .collect();
        if entries.is_empty() {
            break;
        }
        let size = |entry: &Entry| 1 + parameter_count(&entry.declaration.input_schema);
        items += entries.iter().map(size).sum::<usize>();
        let (deadline, is_first) =
            (started + session.launcher.settings.time_limit(items), run.declarations.is_empty());
        let unlocks = session.unlocks.clone();
        if round > 0
            && let Err(gap) = session.restart(&[]).await
        {
            run.results.gaps.push(gap);
            break;
        }
        let mut unexpected_at_start = unexpected(None, tools.allow.as_ref(), rules);
        // The port on which it speaks MCP is its transport, not a power.
        unexpected_at_start.retain(|&capability| {
            capability != Capability::NetworkInbound || session.launch().url.is_none()
        });
        let plan = Plan {
            entries,
            unexpected_at_start,
            deadline,
            jails,
            disclosure: disclosure(session, known.readme),
        };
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
        run.results.late_events.extend(results.late_events);
        run.results.requests.extend(results.requests);
        run.results.credentials.extend(results.credentials);
        run.results.loaded.extend(results.loaded);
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

/// What the user has been told of the server, or has told it.
fn disclosure(session: &Session<'_>, readme: &str) -> String {
    let (handshake, launcher) = (session.handshake(), session.launcher);
    let variables = launcher.settings.variables.iter().flat_map(|(name, value)| [name, value]);
    let said = handshake.instructions.iter().chain(&handshake.server_name);
    let all = said.chain(variables).chain(launcher.program.command.iter().skip(1));
    all.map(String::as_str).chain([readme]).collect::<Vec<_>>().join("\n")
}

pub(super) fn entry(
    declaration: &Declaration,
    listed: &[Declaration],
    Knowledge { analysis, tools, rules, upstream, .. }: Knowledge<'_>,
) -> Entry {
    let source = source_view(declaration, listed, analysis);
    let seed = tools.by_name.get(&declaration.name).and_then(|tool| tool.arguments.clone());
    let before = findings::as_before(declaration, &tools.earlier);
    let wordings = before.iter().chain([declaration]);
    let (upstream, handler) = (upstream.clone(), source.location.clone());
    let stored = source.flows.iter().filter_map(|flow| {
        Some((flow.parameter.clone(), flow.flaw, flow.reader.as_ref()?.name.clone()))
    });
    Entry {
        declaration: declaration.clone(),
        stored: stored.collect(),
        expects: Rc::new(move |method, path| upstream.of(handler.as_ref(), method, path)),
        sources: analysis.sources.clone(),
        flows: source.flows.iter().map(|flow| (flow.parameter.clone(), flow.flaw)).collect(),
        lowerable: source.lowerable(),
        capabilities: if analysis.entries.is_empty() {
            declared_capabilities(declaration, rules)
        } else {
            source.reachable.into_keys().collect()
        },
        unexpected: wordings
            .flat_map(|it| unexpected(Some(it), tools.allowed(&it.name), rules))
            .collect(),
        constants: source.constants,
        seed: seed.map(serde_json::Value::Object),
    }
}
