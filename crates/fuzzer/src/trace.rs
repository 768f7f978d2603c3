//! Sends a harmless word as one parameter, and watches where it turns up. Probes then go only where
//! they can work, which is what keeps an audit short.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Call, Event, Flaw, Gap, Upstream};
use mcpgate_sandbox::world::WORKSPACE;
use serde_json::Value;

use crate::Unprobed;
use crate::memory::Memory;
use crate::reach::{Base, Depth, Target};
use crate::runner::Runner;
use crate::sighting::Sighting;
use crate::signs::{SIGNS, file_name};
use crate::subject::Subject;
use crate::values::{Fill, Role, Slot};

/// How many values of other parameters are tried, to make a call with one parameter valid.
const MAX_COMPANIONS: usize = 8;

/// Code paths of one tool down which each parameter is followed.
const MAX_BASES: usize = 6;

/// By the index of their entry.
pub(crate) type Traces = BTreeMap<usize, Vec<Trace>>;

/// One parameter, traced through one valid call.
pub(crate) struct Trace {
    pub(crate) slot: Slot,
    pub(crate) base: Base,
    written: String,
    value: String,
    /// Each word, with the call that it was sent in.
    tokens: Vec<(String, Call)>,
    /// The flaws whose probes have been sent.
    pub(crate) pursued: BTreeSet<Flaw>,
    /// Why its probes were not all sent, or could show nothing.
    pub(crate) shortfall: Option<Unprobed>,
}

impl Trace {
    fn new(slot: Slot, base: Base, memory: &Memory) -> Self {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        };
        let written =
            slot.get(&base.call.arguments).into_iter().chain(&slot.candidates).find_map(text);
        let written = written.unwrap_or_else(|| "demo".into());
        Self {
            slot,
            base,
            value: text(&memory.resolve(&written.as_str().into())).unwrap_or_default(),
            written,
            tokens: Vec::new(),
            pursued: BTreeSet::new(),
            shortfall: None,
        }
    }

    /// The parameter's value in the valid call, or one that would do.
    pub(crate) fn value(&self) -> &str {
        &self.value
    }

    /// The value as a call holds it. One from a reply stays a reference, which a fresh jail fills anew.
    pub(crate) fn written(&self) -> &str {
        &self.written
    }

    /// The valid value's file extension, with its dot. Servers often insist on one.
    pub(crate) fn extension(&self) -> &str {
        let name = file_name(self.value());
        let extension = name.rfind('.').map_or("", |dot| &name[dot..]);
        let is_plausible =
            (2..=8).contains(&extension.len()) && extension[1..].chars().all(char::is_alphanumeric);
        if is_plausible && !matches!(self.slot.role, Role::Url | Role::Host) {
            extension
        } else {
            ""
        }
    }

    /// The valid arguments, with this parameter among them.
    pub(crate) fn control(&self) -> Value {
        let arguments = &self.base.call.arguments;
        let value = self.slot.get(arguments).or(self.slot.candidates.first());
        self.slot.set(arguments, value.cloned().unwrap_or_else(|| self.written().into()))
    }

    pub(crate) fn arguments_with(&self, value: &str) -> Value {
        self.slot.set(&self.base.call.arguments, value.into())
    }

    pub(crate) fn sent(&self) -> &[(String, Call)] {
        &self.tokens
    }

    /// The first word that is traced is always a bare one.
    pub(crate) fn takes_relative<S: Subject>(&self, runner: &Runner<'_, S>) -> bool {
        self.tokens.first().is_some_and(|(token, _)| !runner.mentions(token).is_empty())
    }

    pub(crate) fn sighting<S: Subject>(&self, runner: &Runner<'_, S>) -> Sighting {
        let mut sighting = Sighting::default();
        for (token, _) in &self.tokens {
            for event in runner.mentions(token) {
                sighting.add(event, token, self.extension());
            }
        }
        // A strict server refuses the word, but may have shown where it puts the valid value.
        let is_in_base =
            self.slot.get(&self.base.call.arguments).is_some() && self.value().len() > 2;
        if sighting == Sighting::default() && is_in_base {
            let programs =
                self.base.outcome.events().filter(|event| matches!(event, Event::Exec { .. }));
            programs.for_each(|event| sighting.add(event, self.value(), ""));
        }
        sighting
    }

    /// Spellings of the word that suit the parameter, likeliest first.
    pub(crate) fn tracers(&self, token: &str) -> [String; 2] {
        let name = format!("{token}{}", self.extension());
        match self.slot.role {
            Role::Url => [
                format!("https://{token}.example/{token}"),
                format!("{}/{token}", self.written().trim_end_matches('/')),
            ],
            Role::Host => [format!("{token}.example"), name],
            Role::File | Role::Folder => [name.clone(), format!("{WORKSPACE}/{name}")],
            _ => [name, format!("{}{token}", self.written())],
        }
    }
}

impl Target<'_> {
    /// The flaws that the source suspects of this parameter, or of the object or list that holds it.
    pub(crate) fn suspicions(&self, slot: &Slot) -> BTreeSet<Flaw> {
        let flows = self
            .entry
            .flows
            .iter()
            .filter(|(parameter, _)| crate::same_parameter(parameter, &slot.name));
        flows.map(|(_, flaw)| *flaw).collect()
    }

    /// A server that does not enforce its own schema takes text for a number or a choice too. That
    /// is tried where it could matter.
    pub(crate) fn slots_to_probe(&self) -> Vec<Slot> {
        let is_shell = |event: &Event| matches!(event, Event::Exec { path, .. } if SIGNS.shell.is_match(file_name(path)));
        let runs_shell = self.bases.iter().any(|base| base.outcome.events().any(is_shell));
        let is_suspect = |slot: &Slot| !self.suspicions(slot).is_empty();
        self.slots
            .iter()
            .filter(|slot| slot.is_free_text() || runs_shell || is_suspect(slot))
            .cloned()
            .chain(
                self.slots
                    .iter()
                    .filter(|slot| runs_shell || is_suspect(slot))
                    .filter_map(Slot::key),
            )
            .collect()
    }

    pub(crate) async fn trace<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
    ) -> Result<Vec<Trace>, Gap> {
        let mut traces = Vec::new();
        for slot in self.slots_to_probe() {
            let suspicions = self.suspicions(&slot);
            let is_suspect = suspicions.iter().any(|flaw| *flaw != Flaw::UrlPath);
            let is_hidden = [Flaw::Code, Flaw::Deserialization, Flaw::Sql]
                .iter()
                .any(|flaw| suspicions.contains(flaw));
            let mut sightings = Vec::new();
            for base in self.code_paths(&slot, is_suspect) {
                let mut trace = Trace::new(slot.clone(), base, &runner.memory);
                let sighting = self.follow(runner, &mut trace, is_suspect).await?;
                if !slot.is_free_text()
                    && !is_suspect
                    && trace.tokens.iter().all(|(token, _)| runner.mentions(token).is_empty())
                {
                    break;
                }
                // A sink inside the process shows nothing, so there every mode has to be probed.
                if !sightings.contains(&sighting) || is_hidden && sighting == Sighting::default() {
                    sightings.push(sighting);
                    traces.push(trace);
                }
            }
        }
        Ok(traces)
    }

    async fn follow<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        trace: &mut Trace,
        is_suspect: bool,
    ) -> Result<Sighting, Gap> {
        let mut is_accepted = trace.slot.get(&trace.base.call.arguments).is_some();
        for attempt in 0..2 {
            if self.is_spent() {
                trace.shortfall = Some(Unprobed::Unanswered);
                return Ok(trace.sighting(runner));
            }
            let token = runner.token(&[&self.entry.declaration.name, &trace.slot.name, "trace"]);
            let call = self.call(trace.arguments_with(&trace.tracers(&token)[attempt]));
            let outcome = runner.send(&call, trace.base.upstream).await?;
            self.note(&outcome);
            let is_seen = !runner.mentions(&token).is_empty();
            trace.tokens.push((token, call));
            is_accepted |= is_seen || !outcome.is_invalid();
            let is_promising =
                is_suspect || !trace.base.effects.is_empty() || trace.slot.role == Role::File;
            if is_seen || !outcome.failed() || !is_promising {
                break;
            }
        }
        // To refuse a strange word is a check's job. To refuse a plausible value too means that the
        // probes will be turned away for some other reason.
        if !is_accepted && trace.slot.is_free_text() {
            let outcome = runner.send(&self.call(trace.control()), trace.base.upstream).await?;
            self.note(&outcome);
            if outcome.is_invalid() && !self.satisfy(runner, trace, outcome.text()).await? {
                trace.shortfall = Some(Unprobed::Rejected);
            } else if outcome.is_invalid() {
                trace.tokens.clear();
                return Box::pin(self.follow(runner, trace, is_suspect)).await;
            }
        }
        let sighting = trace.sighting(runner);
        let is_host = self.suspicions(&trace.slot).contains(&Flaw::Ssrf);
        let calls_out =
            sighting.in_request || self.bases.iter().any(|it| it.effects.contains("network http"));
        if is_host && !calls_out && trace.base.outcome.failed() {
            trace.shortfall.get_or_insert(Unprobed::HostsRefused);
        }
        Ok(sighting)
    }

    /// A parameter may be valid only together with another, which the refusal then names. Says
    /// whether the trace now has a call with both that gets past validation.
    async fn satisfy<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        trace: &mut Trace,
        refusal: &str,
    ) -> Result<bool, Gap> {
        let words: BTreeSet<_> =
            refusal.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
        let is_named = |other: &&Slot| {
            let own_name = other.name.rsplit('.').find(|part| *part != "*").unwrap_or_default();
            other.name != trace.slot.name && words.contains(own_name.trim_end_matches("[]"))
        };
        let control = trace.control();
        let variants = self.slots.iter().filter(is_named).flat_map(|other| {
            other.candidates.iter().take(2).map(|value| other.set(&control, value.clone()))
        });
        // A value from another branch of a union takes this parameter out again.
        let variants = variants.filter(|it| *it != control && trace.slot.get(it).is_some());
        for arguments in variants.take(MAX_COMPANIONS).collect::<Vec<_>>() {
            let call = self.call(arguments);
            let outcome = runner.send(&call, trace.base.upstream).await?;
            self.note(&outcome);
            if !outcome.is_invalid() && !outcome.is_lost() {
                trace.base = Base { call, outcome, ..trace.base.clone() };
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The valid calls that behave differently from each other.
    pub(crate) fn code_paths(&self, slot: &Slot, is_suspect: bool) -> Vec<Base> {
        // A call that hangs or crashes is slow to repeat, and worth it only with a reason.
        let is_worth_it = |base: &Base| {
            !base.outcome.is_lost()
                || is_suspect
                || base.effects.iter().any(|effect| effect.starts_with("exec"))
        };
        let usable =
            || self.bases.iter().filter(|base| base.depth > Depth::Invalid && is_worth_it(base));
        let mut chosen: Vec<&Base> = Vec::new();
        for base in usable() {
            let is_new = |effect: &String| {
                let is_known = chosen.iter().any(|known| known.effects.contains(effect));
                !is_known && (base.upstream == Upstream::Succeeds || !effect.starts_with("net"))
            };
            if chosen.is_empty() || base.effects.iter().any(is_new) {
                chosen.push(base);
            }
        }
        // An optional parameter may count only when its alternatives are left out.
        let bare = self.generated(Fill::Required);
        let is_alternative = is_suspect || matches!(slot.role, Role::Url | Role::File);
        let mut further: Vec<_> = usable()
            .filter(|base| is_alternative && !slot.required && base.call.arguments == bare)
            .collect();
        if is_suspect {
            further.extend(usable().filter(|base| base.depth == self.depth()));
            further.extend(usable());
        }
        let choices = |base: &Base| {
            let modes = self.slots.iter().filter(|other| other.role == Role::Choice);
            modes.map(|mode| mode.get(&base.call.arguments).cloned()).collect::<Vec<_>>()
        };
        let rest = |base: &Base| (slot.remove(&base.call.arguments), base.upstream);
        for base in further {
            let is_alike = |known: &&Base| {
                rest(known) == rest(base)
                    || base.call.arguments != bare
                        && choices(known) == choices(base)
                        && self.complaint(known) == self.complaint(base)
            };
            if !chosen.iter().any(is_alike) {
                chosen.push(base);
            }
        }
        chosen.into_iter().take(MAX_BASES).cloned().collect()
    }
}
