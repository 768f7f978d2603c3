//! What happens when a call that uses a capability is reached.

use mcpgate_model::{Capability, Flaw};

use super::assurance::{DENIED_WORD, OTHER_START};
use super::effect::{Basis, Effect, Hit};
use super::fact::Fact;
use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::position::position;
use super::text::{Taint, Text};
use super::value::Value;
use super::verdict;
use crate::rules::model::{Sink, Start};
use crate::{Guard, Position, Weakness};

impl<'a> Machine<'a> {
    /// Records what the call does as a sink, and gives the rows that apply.
    pub(super) fn reach_sinks(&mut self, call: &Invocation) -> Vec<&'a Sink> {
        let (index, callee) = (&self.library().sinks, call.callee);
        let mut rows = index.all(&callee.name, callee.word);
        // A row with words guesses at the callee from its text, which a known callee makes needless.
        let is_known = rows.iter().any(|row| row.words.is_empty() && row.flaw.is_some());
        // What a request gave is data, whose `get` is a lookup.
        let is_on_reply = |row: &Sink| {
            let made =
                callee.chain().filter(|it| it.call.is_some()).filter_map(|it| it.parent.as_ref());
            let mut earlier = made.flat_map(|maker| index.all(&maker.name, maker.word));
            row.flaw == Some(Flaw::Ssrf) && earlier.any(|own| std::ptr::eq(own, row))
        };
        if rows.iter().any(|row| row.single) {
            rows.retain(|row| row.single || row.flaw != Some(Flaw::Sql));
        }
        let is_table = |id| matches!(self.heap.get(id).kind, Kind::Map | Kind::List);
        let is_known = is_known || call.receiver.and_then(Value::object).is_some_and(is_table);
        rows.retain(|row| (!is_known || row.words.is_empty()) && !is_on_reply(row));
        rows.retain(|row| !matches!(call.receiver, Some(Value::Regex(_))) && self.reach(row, call));
        rows
    }

    /// False when the row turns out not to apply.
    fn reach(&mut self, sink: &'a Sink, call: &Invocation) -> bool {
        if self.is_exempt(sink, call) {
            return false;
        }
        // With its query given by position, a driver takes a keyword of that name for a bound value.
        let by_position = sink.args.first().filter(|it| {
            sink.flaw == Some(Flaw::Sql)
                && matches!(it.start, Start::Position(at) if at < call.arguments.positional.len())
        });
        let selectors = sink
            .args
            .iter()
            .filter(|it| by_position.is_none() || !matches!(it.start, Start::Keyword(_)));
        let values: Vec<_> =
            selectors.flat_map(|it| self.select(std::slice::from_ref(it), call)).collect();
        let is_other = |value: &Value| {
            let lacks =
                |mark| value.taints().any(|taint| !taint.has(mark)) || value.object().is_some();
            sink.of.is_some_and(lacks)
        };
        if values.iter().any(is_other) {
            return false;
        }
        let (values, others): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|it| self.has_words(sink, it));
        if let Some(flaw) = sink.flaw {
            for mut text in self.texts(&others, flaw) {
                text.taints.retain(|taint| taint.before.is_empty());
                self.deliver(flaw, &text, Basis::Wording(sink), call);
            }
        }
        if values.is_empty() && !sink.words.is_empty() {
            return false;
        }
        if let Some(capability) = sink.capability {
            let writes = self.select(&sink.mode, call).iter().any(is_writing_mode);
            self.found.note(Effect::Uses(
                if writes { Capability::FileWrite } else { capability },
                call.site,
            ));
        }
        if sink.capability == Some(Capability::CommandExec) && !self.is_starting() {
            self.note_command(&values);
        }
        match sink.flaw {
            _ if self.is_starting() => {}
            Some(Flaw::Argument) if sink.feeds => return self.feed_program(sink, &values, call),
            Some(Flaw::Argument) => self.run_program(sink, &values, call),
            Some(Flaw::Sql) if matches!(values[..], [Value::Str(it)] if begins_reading(&it)) => {
                self.assume(&[Fact::ReadsOnly]);
            }
            Some(flaw) => {
                for text in self.texts(&values, flaw) {
                    self.deliver(flaw, &text, Basis::Row(sink), call);
                }
            }
            None => {}
        }
        true
    }

    fn is_exempt(&self, sink: &Sink, call: &Invocation) -> bool {
        let mut given = call.arguments.values().filter_map(Value::external);
        given.any(|it| {
            sink.unless.iter().any(|word| {
                it.word.contains(word.as_str()) || it.name.starts_with(&format!("{word}."))
            })
        })
    }

    fn has_words(&self, sink: &Sink, value: &Value) -> bool {
        sink.words.is_empty()
            || value.possibilities().filter(|value| value.object().is_none()).any(|value| {
                let text = self.text_of(value);
                let first_word =
                    text.shape.split_whitespace().next().unwrap_or_default().to_lowercase();
                let is_listed = |word: &String| match word.ends_with('/') {
                    true => first_word.starts_with(word.as_str()),
                    false => *word == first_word && text.shape.contains(char::is_whitespace),
                };
                sink.words.iter().any(is_listed)
            })
    }

    /// The strings with input in them that a sink reads from its arguments.
    fn texts(&self, values: &[Value], flaw: Flaw) -> Vec<Text> {
        let mut texts = Vec::new();
        for value in values.iter().flat_map(Value::possibilities) {
            match value {
                Value::Object(id) if self.heap.get(*id).kind == Kind::List && flaw != Flaw::Sql => {
                    let items = self.heap.get(*id).items.iter().filter(|item| item.is_tainted());
                    texts.extend(items.map(|item| self.text_of(item)));
                }
                // A query builder's object binds its values.
                Value::External(made) if flaw != Flaw::Sql && !made.input.is_empty() => {
                    texts.push(self.text_of(value));
                }
                Value::Text(text) if !text.taints.is_empty() => texts.push(Text::clone(text)),
                _ => {}
            }
        }
        texts
    }

    pub(super) fn deliver(&mut self, flaw: Flaw, text: &Text, basis: Basis<'a>, call: &Invocation) {
        let row = basis.row();
        let taints = text.taints.iter().map(|taint| self.with_path_facts(taint));
        let text = &Text { taints: taints.collect(), ..*text };
        for &taint in &text.taints {
            let Some(flaw) = verdict::flaw_at(flaw, &taint) else { continue };
            let is_url = flaw == Flaw::Path && row.is_some_and(|row| row.schemes);
            // Only what starts a URL chooses its scheme.
            if is_url && !taint.before.is_empty() {
                continue;
            }
            let mut hit = self.hit(flaw, &taint, text, basis, call);
            if is_url {
                (hit.guard, hit.position) = (verdict::scheme(&taint), Position::Whole);
            } else if row.is_some_and(|row| row.clause) {
                hit.position = Position::Inside;
            } else if hit.guard == Guard::None && hit.position != Position::Inside {
                let is_enforced = || {
                    self.rules
                        .vocabulary
                        .promises
                        .is_enforced(&self.project.file(call.site.file).text)
                };
                hit.guard = verdict::promise(flaw, &taint, row, is_enforced);
                hit.is_limited = taint.assurance.rules_out(OTHER_START);
            }
            if hit.position != Position::Inside && flaw.power_rule().is_some() {
                let limit = self.limit_beside(flaw, &taint, text, (row, call));
                let is_limited = limit.is_some() || taint.assurance.rules_out(DENIED_WORD);
                hit.guard = match (hit.guard, limit) {
                    (Guard::None, Some(limit)) => Guard::Broken(limit),
                    (Guard::Unjudged, Some(Weakness::TransactionEnded)) => Guard::Unjudged,
                    (Guard::Unjudged, _) if is_limited => Guard::Partial(Weakness::LimitNotJudged),
                    (guard, _) => guard,
                };
            }
            if flaw == Flaw::Shell && hit.guard == Guard::Sound {
                self.quoted_word(&taint, basis, call);
            }
            self.found.hits.push(hit);
        }
    }

    /// A limit that the source puts on something else than this input, and that this input gets round.
    fn limit_beside(
        &mut self,
        flaw: Flaw,
        taint: &Taint,
        text: &Text,
        (row, call): (Option<&Sink>, &Invocation),
    ) -> Option<Weakness> {
        let limits = row.map(|row| self.select(&row.limits, call)).unwrap_or_default();
        if limits.iter().any(|it| it.object().is_some() || matches!(it, Value::Null)) {
            return Some(Weakness::NamesHidden);
        }
        // Bound values, or options, make most drivers prepare one statement.
        let is_script = row.is_some_and(|row| row.scripts)
            && matches!(&call.arguments.values().collect::<Vec<_>>()[..], [it] if it.is_tainted());
        if is_script
            && self.frame.state.facts.contains(&Fact::ReadsOnly)
            && !taint.assurance.lacks(";")
        {
            return Some(Weakness::TransactionEnded);
        }
        let mut programs = text.taints.iter().filter(|it| it.before.is_empty());
        let is_listed = programs.any(|it| it.assurance.rules_out(OTHER_START));
        (flaw == Flaw::Shell && is_listed && !taint.before.is_empty())
            .then_some(Weakness::OnlyStartChecked)
    }

    pub(super) fn with_path_facts(&self, taint: &Taint) -> Taint {
        taint.given(&self.inherited).given(&self.frame.state.facts)
    }

    pub(super) fn hit(
        &self,
        flaw: Flaw,
        taint: &Taint,
        text: &Text,
        basis: Basis<'a>,
        call: &Invocation,
    ) -> Hit<'a> {
        Hit {
            flaw,
            parameter: taint.subject.parameter,
            site: call.site,
            inner: None,
            callee: call.callee.name,
            client: call.callee.makers().last(),
            is_signed: flaw == Flaw::Ssrf && self.is_signed(call),
            basis,
            guard: verdict::guard(flaw, taint, &text.shape),
            check: taint.assurance.weakness.map(|(_, site)| site),
            spliced: !taint.before.is_empty(),
            position: position(flaw, taint, text, self.rules),
            is_limited: false,
            calls: None,
        }
    }
}

fn begins_reading(statement: &str) -> bool {
    regex::regex!(r"(?i)^\s*(begin|start|set\s+transaction)\b.*\bread\s+only").is_match(statement)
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
