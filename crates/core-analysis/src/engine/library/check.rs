//! Checks: comparisons, searches and pattern matches.

use mcpgate_model::Flaw;

use super::Operation;
use super::outcome::{
    NOTHING, Outcomes, confinement, denied, ends_with, equal_to, holds, host_denied, judge,
    starts_with, tested, type_of, unless_vacuous, with_refusals, with_whole,
};
use super::parse::converted;
use super::text::inline_flags;
use crate::Weakness;
use crate::engine::assurance::Assurance;
use crate::engine::fact::{self, Fact, Test};
use crate::engine::heap::Kind;
use crate::engine::items::one_of;
use crate::engine::machine::Machine;
use crate::engine::pattern::{self, Anchor, Reading};
use crate::engine::text::{Taint, Text};
use crate::engine::value::Value;
use crate::ir::{Name, name};
use crate::rules::model::{Does, Mark, Meaning};
use crate::source::Site;

impl<'a> Machine<'a> {
    pub(super) fn check_operation(&mut self, op: &Operation) -> Option<Value> {
        let (subject, other, site) = (op.operand(0), op.operand(1), op.call.site);
        let test = match op.row.does {
            // A client that also takes whole URLs asks this of each path.
            Does::StartsWith
                if other.constant().is_some_and(|it| it.starts_with("http"))
                    && subject.is_tainted()
                    && subject.taints().all(|it| it.is_whole() && it.before.starts_with('/')) =>
            {
                Test::constant(false)
            }
            Does::StartsWith => {
                self.any_of(subject, other, |taint, prefix| starts_with(taint, prefix, site))
            }
            Does::EndsWith => {
                self.any_of(subject, other, |taint, suffix| ends_with(taint, suffix, site))
            }
            Does::Contains if matches!(other, Value::Closure(_)) => self.quantify(op),
            Does::Contains if matches!(other, Value::Regex(_)) => {
                let found = self.search_with(op, Anchor::Nowhere);
                self.truth(&found)
            }
            Does::Assert => {
                let is_match = matches!(other, Value::Regex(_));
                let found = is_match.then(|| self.search_with(op, Anchor::Nowhere));
                self.require(
                    self.truth(found.as_ref().unwrap_or(subject)),
                    op.row.text.as_deref().map(name),
                );
                return Some(Value::Null);
            }
            Does::Subset => self.has_none(subject, other, false, site),
            Does::Disjoint => self.has_none(subject, other, true, site),
            Does::Contains => self.contains(subject, other, site),
            Does::ContainsAny => {
                let missed = other
                    .constant()
                    .map_or(Assurance::unread(false), |set| Assurance::without(&set));
                judge(subject, |_| (NOTHING, missed))
            }
            Does::IndexOf if let Some(class) = &op.row.text => {
                let found = self.contains(subject, other, site);
                if !found.is_by_operator() {
                    self.require(found, Some(name(class)));
                }
                return Some(Value::Number(None));
            }
            Does::IndexOf => return Some(self.index_of(subject, other, site)),
            Does::Equals => self.equals(subject, other, site),
            Does::Within => confinement(subject, site),
            // The same method of a plain string only trims it.
            Does::RequireWithin
                if op
                    .row
                    .marks
                    .iter()
                    .any(|mark| !subject.taints().any(|taint| taint.has(*mark))) =>
            {
                return Some(self.part_of(subject, &op.call.callee.word));
            }
            Does::RequireWithin => {
                let class = op.row.text.as_deref().map(name);
                let test = confinement(subject, site);
                return Some(self.refusing(test, subject.clone(), Value::Failure, class));
            }
            Does::Search => return Some(self.search_with(op, Anchor::Nowhere)),
            Does::Finds | Does::Fits => {
                let anchor = if op.row.does == Does::Fits { Anchor::Both } else { Anchor::Nowhere };
                let found = self.search_with(op, anchor);
                self.truth(&found)
            }
            Does::MatchStart => return Some(self.search_with(op, Anchor::Start)),
            Does::MatchWhole => return Some(self.search_with(op, Anchor::Both)),
            Does::Empty => self.emptiness(subject),
            Does::Test => self.test_of_parsed(op).unwrap_or_else(|| tested(op)),
            Does::Require | Does::Accept => {
                let parsed = self.qualified(subject.map_taints(Taint::changed), op);
                let refusal =
                    if op.row.does == Does::Accept { Value::Null } else { Value::Failure };
                return Some(self.accepted(op, parsed, refusal));
            }
            Does::Convert => return Some(converted(subject)),
            Does::TypeOf => return Some(type_of(&self.sealed(subject.clone()))),
            Does::InstanceOf => self.instance_of(subject, other),
            _ => return None,
        };
        // A row of a test says what its outcomes promise, so only the others are turned round here.
        Some(if op.row.negated && op.row.does != Does::Test { test.negated() } else { test }.into())
    }

    /// A check that refuses by throwing or, in a language without exceptions, by giving `refusal`.
    pub(in crate::engine) fn refusing(
        &mut self,
        test: Test,
        value: Value,
        refusal: Value,
        class: Option<Name>,
    ) -> Value {
        if class.is_some() {
            self.require(test, class);
            return value;
        }
        let side = |facts: Option<Vec<Fact>>, value: Value| {
            facts.map_or(Value::Unset, |facts| value.given(&facts))
        };
        side(test.yes, value).join(side(test.no, refusal))
    }

    /// A prefix or suffix test, against one text or any of a tuple.
    fn any_of(
        &mut self,
        subject: &Value,
        candidates: &Value,
        check: impl Fn(&Taint, &str) -> Outcomes + Copy,
    ) -> Test {
        let candidates = if self.is_list(candidates) {
            self.items(candidates).0
        } else {
            vec![candidates.clone()]
        };
        let constants: Vec<_> = candidates.iter().filter_map(Value::constant).collect();
        self.note_constants(subject, &constants);
        let test = |candidate: &Value| {
            // `base if base.endswith("/") else base + "/"` has its separator either way.
            let shapes = candidate.possibilities().map(|value| self.text_of(value).shape);
            let shape = shapes.max_by_key(|shape| shape.ends_with('/')).unwrap_or_default();
            match (subject, candidate) {
                _ if candidate.is_tainted() => {
                    judge(subject, |_| (NOTHING, NOTHING)).given(&[Fact::OnInput])
                }
                (Value::Str(text), Value::Str(affix)) if !text.contains(affix.as_str()) => {
                    Test::constant(false)
                }
                _ => with_refusals(judge(subject, |taint| check(taint, &shape))),
            }
        };
        candidates.iter().map(test).reduce(Test::or).unwrap_or_else(Test::open)
    }

    pub(in crate::engine) fn equals(&mut self, left: &Value, right: &Value, site: Site) -> Test {
        for (input, other) in [(left, right), (right, left)] {
            self.note_constants(input, other.constant().as_slice());
        }
        if let Some(text) = left.constant().filter(|text| right.constant() == Some(*text)) {
            self.look_at(text);
            self.note_method_read(text);
        }
        self.steps += (left.choices().count() * right.choices().count() / 2) as u64;
        let test = |left: &Value, right: &Value| {
            self.test_each(left, |a| self.test_each(right, |b| self.equals_one(a, b, site)))
        };
        let whole = test(left, right);
        let (input, other) = if left.is_tainted() { (left, right) } else { (right, left) };
        if !input.is_tainted() || input.possibilities().all(Value::is_tainted) {
            return whole;
        }
        // Where the value is something else, no input goes on in it.
        let own = test(&input.filter(Value::is_tainted), other);
        let is_text =
            other.possibilities().all(|it| matches!(it, Value::Str(it) if !it.is_empty()));
        Test { yes: own.yes.filter(|_| is_text).or(whole.yes), no: whole.no }
    }

    pub(in crate::engine) fn equals_one(&self, left: &Value, right: &Value, site: Site) -> Test {
        match (left, right) {
            (Value::Null, Value::Failure) | (Value::Failure, Value::Null) => Test::constant(false),
            (Value::Null, other) | (other, Value::Null) => self.presence(other).negated(),
            (Value::Bool(flag), other) | (other, Value::Bool(flag)) => match self.truth(other) {
                truth if *flag => truth,
                truth => truth.negated(),
            },
            (Value::Str(a), Value::Str(b)) => Test::constant(a == b),
            (Value::Number(Some(a)), Value::Number(Some(b))) if *a.min(b) <= 0 || a == b => {
                Test::constant(a == b)
            }
            (Value::Str(empty), other @ Value::Text(_))
            | (other @ Value::Text(_), Value::Str(empty))
                if empty.is_empty() =>
            {
                self.truth(other).negated()
            }
            // Equal to a cleaned copy of itself, the input is as clean as the copy.
            _ if left.is_tainted() && right.is_tainted() => {
                let share = |from: &Value, to: &Value| {
                    let shared = from
                        .taints()
                        .map(|taint| taint.assurance)
                        .reduce(Assurance::or)
                        .unwrap_or_default();
                    judge(to, |_| (shared, NOTHING))
                };
                let (a, b) = (share(left, right), share(right, left));
                Test::new(
                    fact::both(&a.yes.unwrap_or_default(), &b.yes.unwrap_or_default()),
                    vec![Fact::OnInput],
                )
            }
            (input, other) | (other, input) if input.is_tainted() => {
                let shape = self.text_of(other).shape;
                let test = judge(input, |taint| equal_to(taint, &shape, site));
                with_refusals(with_whole(test, input, &shape))
            }
            (Value::External(external), _) | (_, Value::External(external)) => {
                self.external_truth(external)
            }
            _ => Test::open(),
        }
    }

    pub(in crate::engine) fn contains(
        &mut self,
        container: &Value,
        item: &Value,
        site: Site,
    ) -> Test {
        let mut tests = Vec::new();
        for (container, facts) in
            container.choices().filter(|(container, _)| !container.is_absent())
        {
            tests.push(self.contains_one(container, item, site).given(facts));
        }
        tests.into_iter().reduce(Test::merged).unwrap_or_else(Test::open)
    }

    fn contains_one(&mut self, container: &Value, item: &Value, site: Site) -> Test {
        let Value::Object(id) = container else {
            if !container.is_tainted() {
                let allowed = container
                    .constant()
                    .map(|set| (Assurance::among(&set), Assurance::without(&set)));
                return judge(item, |taint| {
                    allowed.unwrap_or_else(|| equal_to(taint, "\u{1}", site))
                });
            }
            if item.object().is_some() {
                let any = self
                    .items(item)
                    .0
                    .into_iter()
                    .map(|item| self.step_test(container, &item, site));
                return any.reduce(Test::or).unwrap_or_else(Test::open);
            }
            self.note_constants(container, item.constant().as_slice());
            let shape = self.text_of(item).shape;
            return with_refusals(judge(container, |taint| holds(taint, &shape, site)));
        };
        let (members, is_loose) = match self.heap.get(*id).kind {
            Kind::List | Kind::Class => self.items(container),
            _ => self.iterate(container, crate::ir::Over::Keys),
        };
        let constants: Vec<_> = members.iter().filter_map(Value::constant).collect();
        self.note_constants(item, &constants);
        let are_constant = constants.len() == members.len();
        let members = Value::any(members);
        match item {
            _ if members.is_tainted() && !item.is_tainted() => {
                self.contains_one(&self.text_of(&members).into(), item, site)
            }
            // A list of enabled tools is the operator's to change, so it rules none out.
            Value::Str(text)
                if !is_loose
                    && !self.is_starting()
                    && members.possibilities().all(|m| matches!(m, Value::Str(_))) =>
            {
                Test::constant(constants.contains(text))
            }
            _ if members.is_tainted() => Test::open().given(&[Fact::OnInput]),
            _ => {
                let refused = |taint: &Taint| {
                    constants
                        .iter()
                        .map(|c| equal_to(taint, c, site).1)
                        .fold(NOTHING, Assurance::and)
                };
                with_refusals(judge(item, |taint| {
                    let character = one_of(taint, &constants).filter(|_| are_constant);
                    let listed = match equal_to(taint, "\u{1}", site).0 {
                        any if any.clears(Flaw::Shell) && are_constant => {
                            Assurance::one_of(constants.iter().map(|it| it.as_str()))
                        }
                        other => other,
                    };
                    (character.unwrap_or(listed), refused(taint))
                }))
            }
        }
    }

    fn step_test(&mut self, container: &Value, item: &Value, site: Site) -> Test {
        if item.object().is_some() {
            Test::open()
        } else {
            self.contains_one(container, item, site)
        }
    }

    /// -1 for absent, 0 for at the start, and 1 for any later place.
    fn index_of(&mut self, subject: &Value, item: &Value, site: Site) -> Value {
        let found = self.contains(subject, item, site);
        if found.is_by_operator() {
            return Value::Number(None);
        }
        let at_start = self.any_of(subject, item, |taint, prefix| starts_with(taint, prefix, site));
        let (yes, at) = (found.yes.unwrap_or_default(), |index| Value::Number(Some(index)));
        Value::any([
            at(-1)
                .given(&found.no.unwrap_or_default())
                .given(&at_start.no.clone().unwrap_or_default()),
            at(0).given(&yes).given(&at_start.yes.unwrap_or_default()),
            at(1).given(&yes).given(&at_start.no.unwrap_or_default()),
        ])
    }

    pub(in crate::engine) fn reading(&mut self, pattern: Name, anchor: Anchor) -> Option<Reading> {
        *self.patterns.entry((pattern, anchor)).or_insert_with(|| pattern::read(&pattern, anchor))
    }

    /// A match, whose groups are parts of the subject, or null.
    fn search_with(&mut self, op: &Operation, anchor: Anchor) -> Value {
        // Kotlin has `text.matches(pattern)` and `pattern.matches(text)`.
        let at = usize::from(matches!(op.operand(1), Value::Regex(_)));
        let (pattern, subject, site) = (op.operand(at), op.operand(1 - at), op.call.site);
        if !subject.is_tainted() {
            return Value::Unknown;
        }
        let source =
            if let Value::Regex(own) | Value::Str(own) = pattern { *own } else { Name::default() };
        let reading = self
            .reading(name(&(inline_flags(op, 2) + &source)), anchor)
            .filter(|_| !source.is_empty());
        let test = judge(subject, |taint| match reading {
            None => (Assurance::unread(true), Assurance::unread(false).and(denied("\u{1}"))),
            Some(reading) if taint.has(Mark::Host) => {
                let listed =
                    if reading.is_whole { Assurance::doubting(&[Flaw::Ssrf]) } else { NOTHING };
                (reading.matched.and(listed), reading.missed.and(host_denied(taint, &source, site)))
            }
            Some(reading) if reading.leaves_host_open => (
                reading.matched.and(Assurance::weak(Weakness::UrlCheckedAsText, site)),
                reading.missed,
            ),
            Some(reading) => (reading.matched, unless_vacuous(taint, reading.missed)),
        });
        let captured = reading.map_or(NOTHING, |reading| reading.captured);
        let group = |taint: &Taint| Taint {
            before: Name::default(),
            ..taint.part("match").assured(captured)
        };
        let groups = Value::from(Text::of(subject.taints().map(group)))
            .given(test.yes.as_deref().unwrap_or_default());
        let found = self.heap.create(Kind::Instance);
        self.heap.set_any(found, groups);
        // It may stand for all matches.
        self.heap.untracked(found).if_empty = test.no.clone().unwrap_or_default();
        Value::Object(found)
            .given(&test.yes.unwrap_or_default())
            .join(Value::Null.given(&test.no.unwrap_or_default()))
    }

    pub(in crate::engine) fn emptiness(&self, subject: &Value) -> Test {
        self.test_each(subject, |subject| match subject {
            Value::Object(id) => Test::new(self.heap.get(*id).if_empty.clone(), Vec::new()),
            other => self.truth(other).negated(),
        })
    }

    fn instance_of(&mut self, subject: &Value, kinds: &Value) -> Test {
        let kinds =
            if self.is_list(kinds) { Value::any(self.items(kinds).0) } else { kinds.clone() };
        let is_numeric = kinds.possibilities().all(|kind| {
            matches!(
                kind.external().and_then(|kind| self.meaning(kind)),
                Some(Meaning::Number | Meaning::Boolean)
            )
        });
        // What the caller sends is JSON, and no instance of a library's class.
        let is_library_class = |kind: &Value| {
            kind.external().is_some_and(|kind| {
                kind.depth > 0
                    && self.meaning(kind).is_none()
                    && !kind.name.starts_with("collections")
                    && !kind.name.starts_with("typing")
            })
        };
        let is_plain = |taint: &Taint| !taint.has(Mark::Object) && !taint.has(Mark::Verdict);
        let is_foreign = kinds.possibilities().all(is_library_class);
        self.test_each(subject, |subject| match subject {
            Value::Null => Test::constant(false),
            _ if is_foreign && subject.is_tainted() && subject.taints().all(is_plain) => {
                Test::constant(false)
            }
            _ if is_numeric => judge(subject, |_| (Assurance::TOTAL, NOTHING)),
            _ => Test::open(),
        })
    }
}
