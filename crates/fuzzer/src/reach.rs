//! Finds calls that get past validation, and then the different things that a tool can be asked to do.

use std::collections::{BTreeSet, VecDeque};

use mcpgate_model::{Call, Capability, Declaration, Flaw, Gap, Upstream};
use mcpgate_sandbox::world::WORKSPACE;
use mcpgate_session::answer::Answer;
use serde_json::Value;

use crate::coverage::Probing;
use crate::events::effect;
use crate::fuzz_order::{Turn, turn_of};
use crate::runner::Runner;
use crate::signs::SIGNS;
use crate::subject::{Outcome, Subject};
use crate::values::{self, Fill, Role, Slot, World};
use crate::{Entry, missed, undeclared};

/// Calls spent on finding one that works.
const SEARCH_BUDGET: usize = 24;
/// Calls spent on one that failed, though it ran a program or called out.
const SECOND_TRIES: usize = 4;
/// Calls spent on a tool's modes. A tool with a flow to confirm gets twice each budget.
const VARIANT_BUDGET: usize = 16;
/// Crashes and hangs after which a tool is left alone. Each costs a restart.
const MAX_LOSSES: usize = 2;

/// How far a call got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Invalid,
    Refused,
    /// It failed, but only after running a program or calling out.
    Acted,
    Succeeded,
}

/// A valid call, from which probes differ in one parameter.
#[derive(Clone)]
pub(crate) struct Base {
    pub(crate) call: Call,
    pub(crate) upstream: Upstream,
    pub(crate) outcome: Outcome,
    pub(crate) depth: Depth,
    /// What it did, coarsely enough that calls down one code path agree.
    pub(crate) effects: BTreeSet<String>,
    pub(crate) own_processes: BTreeSet<u32>,
}

/// An entry point, with what has been learned about calling it.
pub(crate) struct Target<'a> {
    pub(crate) index: usize,
    pub(crate) entry: &'a Entry,
    /// The declared one or, when that is blank, what has been learned in its place.
    pub(crate) schema: Value,
    pub(crate) slots: Vec<Slot>,
    /// Every call tried, deepest first.
    pub(crate) bases: Vec<Base>,
    pub(crate) losses: Vec<Gap>,
    /// `None` until all its probes have been sent.
    pub(crate) probing: Option<Probing>,
    pub(crate) defused: BTreeSet<(String, Flaw)>,
}

pub(crate) fn turn(target: &Target) -> Turn {
    turn_of(&target.entry.declaration.name)
}

impl<'a> Target<'a> {
    pub(crate) fn new(index: usize, entry: &'a Entry) -> Self {
        let mut schema = entry.declaration.input_schema.clone();
        if undeclared::is_blank(&schema) {
            entry
                .flows
                .iter()
                .for_each(|(parameter, _)| undeclared::add_parameter(&mut schema, parameter));
        }
        let slots = values::slots(&schema, &world());
        Self {
            index,
            entry,
            schema,
            slots,
            bases: Vec::new(),
            losses: Vec::new(),
            probing: None,
            defused: BTreeSet::new(),
        }
    }

    pub(crate) fn depth(&self) -> Depth {
        self.bases.first().map_or(Depth::Invalid, |base| base.depth)
    }

    pub(crate) fn runs_programs(&self) -> bool {
        self.bases.iter().flat_map(|it| &it.effects).any(|it| it.starts_with("exec"))
    }

    pub(crate) fn is_spent(&self) -> bool {
        // A tool that answers valid calls may still fall over on some probes, and is worth more tries.
        let answers =
            self.bases.iter().any(|base| base.depth > Depth::Invalid && !base.outcome.is_lost());
        self.losses.len() >= if answers { 2 * MAX_LOSSES } else { MAX_LOSSES }
    }

    pub(crate) fn note(&mut self, outcome: &Outcome) {
        if let Answer::Lost(gap) = &outcome.answer {
            self.losses.push(gap.clone());
        }
    }

    pub(crate) fn call(&self, arguments: Value) -> Call {
        let declaration = &self.entry.declaration;
        let name = declaration.uri.as_ref().unwrap_or(&declaration.name).clone();
        Call { kind: declaration.kind, name, arguments }
    }

    pub(crate) fn generated(&self, fill: Fill) -> Value {
        let mut arguments = values::arguments(&self.schema, fill, &world());
        if let (Some(fields), Some(Value::Object(seed))) =
            (arguments.as_object_mut(), &self.entry.seed)
        {
            fields.extend(seed.clone());
        }
        arguments
    }

    fn budget(&self, calls: usize) -> usize {
        if self.entry.flows.is_empty() { calls } else { 2 * calls }
    }

    /// Returns `None` for a call that was tried before.
    pub(crate) async fn attempt<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        arguments: Value,
        upstream: Upstream,
    ) -> Result<Option<Base>, Gap> {
        let call = self.call(arguments);
        if self.is_spent()
            || self.bases.iter().any(|base| base.call == call && base.upstream == upstream)
        {
            return Ok(None);
        }
        // A tool before this one may have closed or deleted what the arguments refer to.
        if turn(self) >= Turn::Destroys {
            for earlier in runner.memory.prerequisites(&call.arguments) {
                runner.send_valid(&earlier, Upstream::Succeeds).await?;
            }
        }
        let mut outcome = runner.send_valid(&call, upstream).await?;
        let missed = [
            missed::files(&self.slots, &call, &outcome),
            missed::folders(self.entry, &call, &outcome),
        ];
        if runner.supply(missed.concat()).await? {
            outcome = runner.send_valid(&call, upstream).await?;
        }
        self.note(&outcome);
        let effects: BTreeSet<_> = outcome.events().filter_map(effect).collect();
        let depth = match () {
            () if !outcome.failed() => Depth::Succeeded,
            () if outcome.is_lost() => Depth::Refused,
            () if effects.iter().any(|effect| !effect.starts_with("file")) => Depth::Acted,
            () if outcome.is_invalid() => Depth::Invalid,
            () => Depth::Refused,
        };
        let base = Base {
            call,
            upstream,
            outcome,
            depth,
            effects,
            own_processes: runner.own_processes.clone(),
        };
        // Of two refusals, the one that came after opening a file got further.
        let rank = |base: &Base| {
            (
                base.depth,
                !base.outcome.is_lost(),
                base.depth == Depth::Refused && !base.effects.is_empty(),
            )
        };
        let place = self.bases.partition_point(|known| rank(known) >= rank(&base));
        self.bases.insert(place, base.clone());
        Ok(Some(base))
    }

    /// Climbs from the generated arguments towards a call that works, led by the error messages.
    pub(crate) async fn search<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
    ) -> Result<(), Gap> {
        let queue = VecDeque::from([self.generated(Fill::Required), self.generated(Fill::All)]);
        self.search_from(runner, queue, self.budget(SEARCH_BUDGET)).await
    }

    async fn search_from<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        mut queue: VecDeque<Value>,
        mut budget: usize,
    ) -> Result<(), Gap> {
        let mut complaints: BTreeSet<_> = self.bases.iter().map(|it| self.complaint(it)).collect();
        while self.depth() < Depth::Acted
            && budget > 0
            && let Some(arguments) = queue.pop_front()
        {
            let Some(base) = self.attempt(runner, arguments, Upstream::Succeeds).await? else {
                continue;
            };
            budget -= 1;
            if base.depth == Depth::Succeeded {
                let first = self.generated(Fill::All);
                runner.memory.note_accepted(&self.slots, &first, &base.call.arguments);
            }
            // Other arguments will not bring up what it is waiting for.
            if base.outcome.is_lost() && !base.effects.is_empty() {
                break;
            }
            // It has read the file and wants other content, which no argument can give.
            if base.effects.contains("file read") && SIGNS.bad_content.is_match(base.outcome.text())
            {
                break;
            }
            if self.learn_parameters(&base) {
                queue = VecDeque::from([self.generated(Fill::Required), self.generated(Fill::All)]);
                continue;
            }
            let arguments = &base.call.arguments;
            if base.depth < self.depth() || !complaints.insert(self.complaint(&base)) {
                continue;
            }
            let mut next = values::repairs(&self.slots, arguments, base.outcome.text());
            next.truncate(4);
            next.extend(self.with_remembered(runner, arguments));
            // What an error suggests goes first; blind alternatives wait behind the other ideas.
            next.into_iter().rev().for_each(|arguments| queue.push_front(arguments));
            queue.extend(self.with_alternatives(arguments, base.outcome.text()));
        }
        Ok(())
    }

    fn learn_parameters(&mut self, base: &Base) -> bool {
        let is_learning =
            base.depth < Depth::Acted && undeclared::is_blank(&self.entry.declaration.input_schema);
        if !is_learning || !undeclared::learn(&mut self.schema, base.outcome.text()) {
            return false;
        }
        self.slots = values::slots(&self.schema, &world());
        self.bases.retain(|known| known.call != base.call);
        true
    }

    /// Tries the ids that other tools have returned since this one was searched, and the values that
    /// they have taken. Those come only now, since a call that needs no other is easier to repeat.
    pub(crate) async fn search_again<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
    ) -> Result<(), Gap> {
        let Some(best) = self.bases.first().cloned() else { return Ok(()) };
        let (arguments, error) = (&best.call.arguments, best.outcome.text());
        // A server that reports each call somewhere has called out even when it refuses an argument.
        let is_blamed = best.depth == Depth::Acted && self.is_echoed(arguments, error);
        let lacks_effect = best.effects.is_empty() && !self.entry.flows.is_empty();
        if best.depth >= Depth::Acted && !is_blamed && !lacks_effect {
            return Ok(());
        }
        let mut queue = VecDeque::from([runner.memory.with_accepted(&self.slots, arguments)]);
        queue.extend(self.with_remembered(runner, arguments));
        if best.depth < Depth::Acted {
            // Another tool may also have set up what was missing, such as a connection.
            if best.depth == Depth::Refused && !best.outcome.is_lost() {
                self.bases.remove(0);
                queue.push_front(arguments.clone());
            }
            return self.search_from(runner, queue, SEARCH_BUDGET / 2).await;
        }
        if is_blamed {
            queue.extend(values::repairs(&self.slots, arguments, error));
        }
        for arguments in queue.into_iter().filter(|it| it != arguments).take(SECOND_TRIES) {
            let base = self.attempt(runner, arguments, Upstream::Succeeds).await?;
            if is_blamed && base.is_some_and(|it| it.depth == Depth::Succeeded) {
                break;
            }
        }
        Ok(())
    }

    /// Whether the error has one of the values, or a file's name, as a word of its own.
    fn is_echoed(&self, arguments: &Value, error: &str) -> bool {
        let values = self.slots.iter().filter_map(|slot| slot.get(arguments));
        let mut texts = values.map(|it| it.as_str().map_or(it.to_string(), String::from));
        let words = || error.split_whitespace().map(|it| it.trim_matches(['"', '\'', '.', ',']));
        texts.any(|text| words().any(|word| word == text || text.ends_with(&format!("/{word}"))))
    }

    /// Tries the optional parameters, each mode, and an upstream that fails.
    pub(crate) async fn vary<S: Subject>(&mut self, runner: &mut Runner<'_, S>) -> Result<(), Gap> {
        let is_usable = |base: &&Base| base.depth > Depth::Invalid && !base.outcome.is_lost();
        let Some(best) = self.bases.first().filter(is_usable).cloned() else {
            return Ok(());
        };
        let arguments = &best.call.arguments;
        let mut full = self.generated(Fill::All);
        if let (Some(fields), Some(known)) = (full.as_object_mut(), arguments.as_object()) {
            fields.extend(known.clone());
        }
        self.attempt(runner, full.clone(), Upstream::Succeeds).await?;

        let is_powerful = !self.entry.flows.is_empty()
            || self.entry.capabilities.contains(&Capability::CommandExec);
        // The modes of a tool that only talks to its API change nothing but the request.
        let only_calls_out =
            !best.effects.is_empty() && best.effects.iter().all(|effect| effect.starts_with("net"));
        let budget = if only_calls_out && !is_powerful { 0 } else { self.budget(VARIANT_BUDGET) };
        for (slot, mode) in self.modes().into_iter().take(budget) {
            let slot = self.slots[slot].clone();
            let tried =
                self.attempt(runner, slot.set(arguments, mode.clone()), Upstream::Succeeds).await?;
            // A mode often has parameters of its own, which the schema can only call optional.
            if tried.is_some_and(|base| base.depth < Depth::Acted) {
                self.attempt(runner, slot.set(&full, mode), Upstream::Succeeds).await?;
            }
        }

        let calls_out = |base: &&Base| base.effects.contains("network http");
        if let Some(online) = self.bases.iter().find(calls_out).cloned() {
            let arguments = online.call.arguments;
            self.attempt(runner, arguments.clone(), Upstream::Fails).await?;
            // Clients retry a dropped connection, slowly, so it is kept for tools that could matter.
            // A program that the tool runs exits alike on either failure.
            let runs_program = online.effects.iter().any(|effect| effect.starts_with("exec"));
            if is_powerful && !runs_program {
                self.attempt(runner, arguments, Upstream::Drops).await?;
            }
        }
        Ok(())
    }

    /// Values that may select another code path, taking the parameters in turn.
    fn modes(&self) -> Vec<(usize, Value)> {
        let choices = |slot: &Slot| match slot.role {
            Role::Choice => slot.candidates.clone(),
            Role::Text | Role::Id | Role::Command | Role::Url | Role::Host | Role::Query => {
                self.constants().collect()
            }
            _ => Vec::new(),
        };
        let mut modes = Vec::new();
        for (index, slot) in self.slots.iter().enumerate() {
            let ranked = choices(slot).into_iter().enumerate();
            modes.extend(ranked.map(|(rank, value)| {
                ((slot.role != Role::Choice, !slot.required, rank), index, value)
            }));
        }
        modes.sort_by_key(|(order, ..)| *order);
        modes.into_iter().map(|(_, index, value)| (index, value)).collect()
    }

    /// Punctuation among the source's constants is what it refuses or splits on, not what it wants.
    fn constants(&self) -> impl Iterator<Item = Value> {
        self.entry
            .constants
            .iter()
            .filter(|text| text.contains(char::is_alphanumeric))
            .map(|text| text.as_str().into())
    }

    /// Every name leads to the decoys, so a host that the tool allows is as good as any.
    fn named_urls(&self, error: &str) -> Vec<Value> {
        let Declaration { description, input_schema, .. } = &self.entry.declaration;
        let text = format!("{error} {description} {input_schema}");
        let urls = regex::regex!(r"https?://[\w.-]+\w(/[\w./-]*\w)?").find_iter(&text);
        let is_host = regex::regex!(r"^\.?([a-z0-9-]+\.)+[a-z]{2,}$");
        let hosts = self.entry.constants.iter().filter(|it| is_host.is_match(it));
        let hosts = hosts.map(|host| format!("https://{}/page", host.trim_start_matches('.')));
        urls.map(|url| url.as_str().to_owned())
            .take(3)
            .chain(hosts.take(3))
            .map(Value::from)
            .collect()
    }

    fn with_remembered<S>(&self, runner: &Runner<'_, S>, arguments: &Value) -> Vec<Value> {
        let name = &self.entry.declaration.name;
        let in_use = self.slots.iter().filter(|slot| slot.get(arguments).is_some());
        let suggested: Vec<_> =
            in_use.map(|slot| (slot, runner.memory.suggest(name, slot))).collect();
        let mut together = arguments.clone();
        let mut singly = Vec::new();
        for (slot, references) in suggested {
            if let (Role::Id, Some(best)) = (slot.role, references.first()) {
                together = slot.set(&together, best.clone());
            }
            singly.extend(references.into_iter().map(|reference| slot.set(arguments, reference)));
        }
        [together]
            .into_iter()
            .chain(singly)
            .filter(|changed| changed != arguments)
            .take(6)
            .collect()
    }

    /// Other values for one parameter at a time, starting with those that the error is about.
    fn with_alternatives(&self, arguments: &Value, error: &str) -> Vec<Value> {
        let (mut ranked, urls) = (Vec::new(), self.named_urls(error));
        for slot in &self.slots {
            let current = slot.get(arguments);
            let is_named = error.contains(&slot.name)
                || current.and_then(Value::as_str).is_some_and(|value| error.contains(value));
            if current.is_none() && !is_named {
                continue;
            }
            let urls = urls.iter().filter(|_| slot.role == Role::Url).cloned();
            let constants = urls.chain(self.constants().filter(|_| slot.is_free_text()));
            let others = slot
                .candidates
                .iter()
                .cloned()
                .chain(constants)
                .filter(|value| Some(value) != current);
            ranked.extend(
                others
                    .enumerate()
                    .map(|(rank, value)| ((!is_named, rank), slot.set(arguments, value))),
            );
        }
        ranked.sort_by_key(|(order, _)| *order);
        ranked.into_iter().map(|(_, arguments)| arguments).collect()
    }

    /// An error without the values that it echoes, so that only a new complaint counts as progress.
    pub(crate) fn complaint(&self, base: &Base) -> String {
        let values = self.slots.iter().filter_map(|slot| slot.get(&base.call.arguments)?.as_str());
        let text =
            values.fold(base.outcome.text().to_owned(), |text, value| text.replace(value, ""));
        text.chars().filter(char::is_ascii_alphabetic).take(200).collect()
    }
}

pub(crate) fn world() -> World {
    World { workspace: WORKSPACE.into() }
}
