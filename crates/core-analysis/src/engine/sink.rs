//! What happens when a call that uses a capability is reached.

use mcpgate_model::{Capability, Flaw};

use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::position::{decisive, position};
use super::text::{Taint, Text};
use super::value::Value;
use super::verdict;
use crate::ir::Name;
use crate::rules::model::Sink;
use crate::rules::vocabulary::Words;
use crate::source::Site;
use crate::{Guard, Position, Weakness};

const MAX_HITS: usize = 2000;

/// Input that has arrived at a sink.
#[derive(Clone, Debug)]
pub(super) struct Hit {
    pub(super) flaw: Flaw,
    pub(super) parameter: Name,
    pub(super) site: Site,
    pub(super) callee: Name,
    pub(super) guard: Guard,
    pub(super) check: Option<Site>,
    pub(super) spliced: bool,
    pub(super) position: Position,
    /// The calls from the handler to the sink, with the name of each function called.
    pub(super) calls: Vec<(Site, Name)>,
}

impl<'a> Machine<'a> {
    /// Records the capability and any flow. False when the row turns out not to apply.
    pub(super) fn reach(&mut self, sink: &Sink, call: &Invocation) -> bool {
        let mut values = self.select(&sink.args, call);
        values.retain(|value| self.has_words(sink, value));
        if self.is_exempt(sink, call) || (values.is_empty() && !sink.words.is_empty()) {
            return false;
        }
        if let Some(capability) = sink.capability {
            let modes = self.select(&sink.mode, call);
            let writes = modes.iter().any(is_writing_mode);
            self.use_capability(if writes { Capability::FileWrite } else { capability }, call.site);
        }
        match sink.flaw {
            _ if self.is_starting() => {}
            Some(Flaw::Argument) => self.run_program(sink, &values, call),
            Some(flaw) => {
                for text in
                    values.iter().flat_map(|value| self.texts(value, flaw)).collect::<Vec<_>>()
                {
                    self.deliver_to(flaw, &text, sink.clause, call);
                }
            }
            None => {}
        }
        true
    }

    fn is_exempt(&self, sink: &Sink, call: &Invocation) -> bool {
        let mut names = call.arguments.values().filter_map(Value::external).map(|value| value.word);
        names.any(|name| sink.unless.iter().any(|word| name.contains(word.as_str())))
    }

    fn has_words(&self, sink: &Sink, value: &Value) -> bool {
        sink.words.is_empty()
            || value.possibilities().filter(|value| value.object().is_none()).any(|value| {
                let text = self.text_of(value);
                let first_word =
                    text.shape.split_whitespace().next().unwrap_or_default().to_lowercase();
                let is_named = |taint: &Taint| {
                    taint.before.is_empty()
                        && Words::of(&taint.subject.parameter).has_any(&sink.words)
                };
                let is_listed = |word: &String| match word.ends_with('/') {
                    true => first_word.starts_with(word.as_str()),
                    false => *word == first_word && text.shape.contains(char::is_whitespace),
                };
                sink.words.iter().any(is_listed) || text.taints.iter().any(is_named)
            })
    }

    /// The strings that a sink reads from one argument.
    fn texts(&self, value: &Value, flaw: Flaw) -> Vec<Text> {
        let mut texts = Vec::new();
        for value in value.possibilities() {
            match value {
                Value::Text(text) if !text.taints.is_empty() => texts.push(Text::clone(text)),
                Value::Object(id) if self.heap.get(*id).kind == Kind::List && flaw != Flaw::Sql => {
                    let items = self.heap.get(*id).items.iter().filter(|item| item.is_tainted());
                    texts.extend(items.map(|item| self.text_of(item)));
                }
                _ => {}
            }
        }
        texts
    }

    pub(super) fn deliver(&mut self, flaw: Flaw, text: &Text, call: &Invocation) {
        self.deliver_to(flaw, text, false, call);
    }

    /// `is_clause` says that the library puts the text into a larger one.
    fn deliver_to(&mut self, flaw: Flaw, text: &Text, is_clause: bool, call: &Invocation) {
        for taint in &text.taints {
            let taint = self.with_path_facts(taint);
            let Some(flaw) = verdict::flaw_at(flaw, &taint) else { continue };
            let guard = verdict::guard(flaw, &taint, text.shape.as_str());
            let position =
                if is_clause { Position::Inside } else { position(flaw, &taint, text, self.rules) };
            self.record_at(flaw, &taint, guard, position, call);
            if flaw == Flaw::Shell && guard == Guard::Sound {
                self.quoted_argument(&taint, call);
            }
        }
    }

    pub(super) fn with_path_facts(&self, taint: &Taint) -> Taint {
        taint.given(&self.inherited).given(&self.frame.state.facts)
    }

    pub(super) fn record(&mut self, flaw: Flaw, taint: &Taint, guard: Guard, call: &Invocation) {
        let position = position(flaw, taint, &Text::unknown(), self.rules);
        self.record_at(flaw, taint, guard, position, call);
    }

    fn record_at(
        &mut self,
        flaw: Flaw,
        taint: &Taint,
        guard: Guard,
        position: Position,
        call: &Invocation,
    ) {
        let parameter = taint.subject.parameter;
        // Arithmetic on an address, or a search of ranges, is a check that leaves no fact behind.
        let is_resolved = guard == Guard::Partial(Weakness::HostNotResolved)
            && self.found.resolved.contains(&parameter);
        let is_vetted = is_resolved || flaw == Flaw::Ssrf && self.found.vets_addresses;
        let guard = if is_vetted { guard.max(Guard::Unjudged) } else { guard };
        self.summaries.yield_so_far += 1;
        let is_same =
            |hit: &Hit| (hit.flaw, hit.parameter, hit.site) == (flaw, parameter, call.site);
        let known = self.found.hits.iter().position(is_same);
        if let Some(hit) = known.map(|at| &mut self.found.hits[at]).filter(|hit| hit.guard == guard)
        {
            hit.position = decisive(flaw, hit.position, position);
        }
        if known.map_or(self.found.hits.len() >= MAX_HITS, |at| self.found.hits[at].guard <= guard)
        {
            return;
        }
        let calls = self
            .stack
            .iter()
            .skip(1)
            .map(|(key, site)| (*site, self.known_as(*key).unwrap_or_default()));
        let hit = Hit {
            flaw,
            parameter,
            site: call.site,
            callee: call.callee.name,
            guard,
            check: taint.assurance.weakness.map(|(_, site)| site).filter(|_| guard != Guard::None),
            spliced: !taint.before.is_empty(),
            position,
            calls: calls.collect(),
        };
        match known {
            Some(at) => self.found.hits[at] = hit,
            None => self.found.hits.push(hit),
        }
    }
}

fn is_writing_mode(mode: &Value) -> bool {
    let is_flag = |flag: &super::value::External| {
        ["WR", "CREAT", "APPEND"].iter().any(|word| flag.word.contains(word))
    };
    mode.possibilities().any(|mode| match mode {
        Value::Str(letters) => letters.len() <= 4 && letters.contains(['w', 'a', 'x', '+']),
        Value::External(flag) => is_flag(flag),
        _ => false,
    })
}
