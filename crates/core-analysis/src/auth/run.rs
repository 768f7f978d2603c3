//! Runs one function for one kind of caller, and notes what it does about the credential.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Code;
use super::outcome::{Complaint, Outcome, Refusal};
use super::value::{Cell, Form, Key, Source, Taint, Thing, Value};
use crate::ir::{Catches, Expr, FrameId, Loop, Name, Pattern, Try, Unit};
use crate::language::Language;
use crate::rules::authorization::Term;
use crate::source::{FileId, Site};
use crate::walk::{leaves, spells, walk, word};

const MAX_STEPS: u32 = 20_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Caller {
    /// Every branch is open to this one.
    #[default]
    Anyone,
    WithoutCredential,
    WithWrongCredential,
}

/// What earlier runs have learned.
#[derive(Clone, Default)]
pub(super) struct Knowledge {
    /// The fields of a request, and the request-scoped stores, that are given the credential.
    pub(super) carriers: BTreeMap<Name, Form>,
    /// The functions worth following.
    pub(super) readers: FxHashSet<Key>,
    pub(super) tools: FxHashSet<Name>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Setting {
    pub(super) caller: Caller,
    /// The tool that is called.
    pub(super) tool: Option<Name>,
    /// Whether an argument can be the caller's credential.
    pub(super) trusts_arguments: bool,
    /// A cell to watch, and whether an earlier caller has filled it.
    pub(super) kept: Option<(Cell, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Local(u32),
    Captured(FileId, FrameId, Name),
    Shared(Cell),
}

/// The state that each branch has its own copy of.
#[derive(Clone, Default)]
pub(super) struct Path {
    pub(super) has_ended: bool,
    pub(super) slots: FxHashMap<Slot, Value>,
    /// The test of the credential that decides whether this code runs.
    pub(super) test: Option<Taint>,
    /// The code is in an arm of that test, and not just after it.
    pub(super) is_in_arm: bool,
    pub(super) complaint: Option<Complaint>,
    pub(super) has_passed_on: bool,
}

pub(super) struct Thrown {
    pub(super) refusal: Refusal,
    pub(super) class: Name,
    pub(super) complaint: Option<Complaint>,
}

pub(super) struct Run<'r, 'a> {
    pub(super) code: &'r Code<'a>,
    pub(super) known: &'r Knowledge,
    pub(super) setting: Setting,
    pub(super) outcome: Outcome,
    pub(super) path: Path,
    /// The running functions, innermost last.
    pub(super) stack: Vec<Key>,
    /// The last place with a position that the run has passed.
    pub(super) at: Site,
    pub(super) last_test: Option<Taint>,
    pub(super) returns: Vec<(Path, Value)>,
    pub(super) thrown: Vec<Thrown>,
    breaks: Vec<(Path, Value)>,
    steps: u32,
}

impl<'r, 'a> Run<'r, 'a> {
    pub(super) fn of(
        code: &'r Code<'a>,
        known: &'r Knowledge,
        key: Key,
        setting: Setting,
    ) -> Outcome {
        let (outcome, path, stack, last_test, returns, thrown, breaks, steps) = Default::default();
        let at = code.site(key);
        let mut run = Self {
            code,
            known,
            setting,
            outcome,
            path,
            stack,
            at,
            last_test,
            returns,
            thrown,
            breaks,
            steps,
        };
        run.enter(key, None, &[]);
        run.outcome.refusals.extend(run.thrown.iter().map(|thrown| thrown.refusal));
        run.outcome
    }

    pub(super) fn key(&self) -> Key {
        self.stack.last().copied().unwrap_or_default()
    }

    pub(super) fn unit(&self) -> &'a Unit {
        self.code.unit(self.key().0)
    }

    pub(super) fn language(&self) -> Language {
        self.code.project.file(self.key().0).language
    }

    pub(super) fn is(&self, term: Term, word: Name) -> bool {
        self.code.terms.is(term, word)
    }

    pub(super) fn eval(&mut self, expr: &'a Expr) -> Value {
        self.steps += 1;
        self.outcome.is_cut_short |= self.steps > MAX_STEPS;
        if self.path.has_ended || self.outcome.is_cut_short {
            return Value::default();
        }
        match expr {
            Expr::Block(parts) => return self.block(parts),
            Expr::If(arms, otherwise) => return self.branch(arms, otherwise),
            Expr::Try(attempt) => return self.attempt(attempt),
            Expr::Propagate(inner) => return self.propagate(inner),
            Expr::Loop(repeat) => self.breakable(|this| this.repeat(repeat)),
            Expr::Breakable(body) => self.breakable(|this| _ = this.eval(body)),
            Expr::Break | Expr::Continue => {
                self.breaks.push((self.path.clone(), Value::default()));
                self.path.has_ended = true;
            }
            Expr::Return(result) => self.give_back(result),
            Expr::Throw(error) => self.throw(error),
            other => return self.value(other),
        }
        Value::default()
    }

    fn block(&mut self, parts: &'a [Expr]) -> Value {
        // Rust's logging macros are lowered to nothing, and are the only statements that are.
        if matches!(parts, [Expr::Unknown, _, ..]) && self.language() == Language::Rust {
            self.complain(true);
        }
        parts.iter().fold(Value::default(), |_, part| self.eval(part))
    }

    pub(super) fn complain(&mut self, is_warning: bool) {
        if let Some(test) = self.path.test.filter(|test| test.is_failed) {
            let complaint = Complaint { site: self.at, origin: test.origin, is_warning };
            self.path.complaint =
                self.path.complaint.filter(|first| first.is_warning).or(Some(complaint));
        }
    }

    pub(super) fn refuse(&mut self, is_explicit: bool) {
        self.outcome.refusals.push(Refusal { test: self.path.test, is_explicit });
    }

    fn branch(&mut self, arms: &'a [(Expr, Expr)], otherwise: &'a Expr) -> Value {
        let (outer, was_in_arm) = (self.path.test, self.path.is_in_arm);
        let (mut ends, mut decider) = (Vec::new(), None);
        let (mut is_lasting, mut is_escaped, mut is_settled) = (false, false, false);
        let arms = arms.iter().map(|(test, body)| (Some(test), body));
        for (test, body) in arms.chain([(None, otherwise)]) {
            let answer = match test {
                _ if is_settled => Value::new(Some(false), None),
                Some(test) => self.eval(test),
                None => Value::new(Some(true), None),
            };
            decider = Taint::either(answer.taint, decider);
            self.last_test = decider.or(self.last_test);
            is_settled |= answer.truth == Some(true);
            if answer.is_absent() {
                is_lasting |= decider.is_some() && leaves(body);
                self.note_skipped(body, decider, &mut ends);
                continue;
            }
            let rest = self.path.clone();
            self.path.test = Taint::either(decider, outer.filter(|_| was_in_arm));
            self.path.is_in_arm = self.path.test.is_some();
            let value = self.eval(body);
            is_lasting |= self.path.has_ended && decider.is_some();
            is_escaped |= self.path.has_ended && leaves_by_return(body);
            let value = decided(value, decider);
            ends.push((std::mem::replace(&mut self.path, rest), value));
        }
        let value = self.meet(ends);
        self.path.test =
            if is_lasting { Taint::either(decider, outer) } else { outer.filter(|_| !is_escaped) };
        self.path.is_in_arm = was_in_arm;
        value
    }

    /// A variable that keeps its value because the credential is bad tells as much.
    fn note_skipped(&mut self, body: &'a Expr, test: Option<Taint>, ends: &mut [(Path, Value)]) {
        if test.is_none() {
            return;
        }
        walk(body, &mut |expr| {
            let Expr::Assign(pattern, _) = expr else { return };
            let Pattern::Variable(id) = **pattern else { return };
            let Some(slot) = self.slot(id) else { return };
            for path in ends.iter_mut().map(|(path, _)| path).chain([&mut self.path]) {
                path.slots.entry(slot).and_modify(|value| *value = decided(*value, test));
            }
        });
    }

    /// Goes on from every path that has not ended, and gives their joint value.
    pub(super) fn meet(&mut self, ends: Vec<(Path, Value)>) -> Value {
        let mut ends = ends.into_iter().filter(|(path, _)| !path.has_ended);
        let Some((mut path, mut value)) = ends.next() else {
            self.path.has_ended = true;
            return Value::default();
        };
        for (other, other_value) in ends {
            self.steps += other.slots.len() as u32 / 8;
            for (slot, theirs) in other.slots {
                path.slots.entry(slot).and_modify(|own| *own = own.join(theirs)).or_insert(theirs);
            }
            path.complaint = path.complaint.or(other.complaint);
            path.has_passed_on &= other.has_passed_on;
            value = value.join(other_value);
        }
        self.path = path;
        value
    }

    fn breakable(&mut self, body: impl FnOnce(&mut Self)) {
        let outer = (std::mem::take(&mut self.breaks), self.path.test, self.path.is_in_arm);
        body(self);
        let mut ends = std::mem::replace(&mut self.breaks, outer.0);
        ends.push((self.path.clone(), Value::default()));
        self.meet(ends);
        (self.path.test, self.path.is_in_arm) = (outer.1, outer.2);
    }

    fn repeat(&mut self, repeat: &'a Loop) {
        let source = repeat.source.as_ref().map_or(Value::default(), |source| self.eval(source));
        self.breaks.push((self.path.clone(), Value::default()));
        let is_headers = source.thing == Thing::Headers;
        self.bind(&repeat.pattern, if is_headers { source } else { source.part() });
        let picks_credential = |expr: &Expr| {
            let mut is_found = false;
            walk(expr, &mut |part| {
                is_found |= matches!(part, Expr::Str(key) if self.code.terms.is_credential(key));
            });
            is_found
        };
        if let Pattern::List(pair, _) = &repeat.pattern
            && let [_, header] = &pair[..]
            && is_headers
            && picks_credential(&repeat.body)
        {
            let credential = self.credential(Form::Secret, Source::Request);
            self.bind(header, credential);
        }
        self.eval(&repeat.body);
    }

    fn attempt(&mut self, attempt: &'a Try) -> Value {
        let (before, earlier) = (self.path.clone(), self.thrown.len());
        let value = self.eval(&attempt.body);
        let mut thrown = self.thrown.split_off(earlier);
        self.eval(&attempt.otherwise);
        let mut ends = vec![(self.path.clone(), value)];
        for handler in &attempt.handlers {
            let is_caught = |thrown: &Thrown| match &handler.catches {
                Catches::Classes(classes) => {
                    thrown.class.is_empty() || classes.contains(&thrown.class)
                }
                Catches::Everything | Catches::Some => true,
            };
            let caught: Vec<_>;
            (caught, thrown) = thrown.into_iter().partition(is_caught);
            let test = caught.iter().map(|thrown| thrown.refusal.test).fold(None, Taint::either);
            let complaint = caught.iter().find_map(|thrown| thrown.complaint).or(before.complaint);
            self.path = Path { test, is_in_arm: test.is_some(), complaint, ..before.clone() };
            self.bind(&handler.pattern, Value::new(Some(true), None));
            let refusals = self.outcome.refusals.len();
            let value = self.eval(&handler.body);
            // A handler that reports the error passes on its reason.
            let is_explicit = caught.iter().any(|thrown| thrown.refusal.is_explicit);
            self.outcome.refusals[refusals..]
                .iter_mut()
                .for_each(|own| own.is_explicit |= is_explicit);
            ends.push((self.path.clone(), value));
        }
        self.thrown.append(&mut thrown);
        let value = self.meet(ends);
        (self.path.test, self.path.is_in_arm) = (before.test, before.is_in_arm);
        let has_ended = std::mem::take(&mut self.path.has_ended);
        self.eval(&attempt.finally);
        self.path.has_ended |= has_ended;
        value
    }

    fn give_back(&mut self, result: &'a Expr) {
        let value = self.eval(result);
        if self.path.has_ended {
            return;
        }
        if self.stack.len() == 1 && !self.path.has_passed_on {
            let has_failed = self.path.test.is_some_and(|test| test.is_failed);
            self.outcome.stops |= has_failed || self.path.complaint.is_some();
            let is_error = |text: &str| self.code.terms.says(Term::Errors, text);
            if self.path.is_in_arm && spells(self.unit(), result, is_error) {
                self.refuse(false);
            }
        }
        self.returns.push((self.path.clone(), decided(value, self.path.test)));
        self.path.has_ended = true;
    }

    fn propagate(&mut self, inner: &'a Expr) -> Value {
        let value = self.eval(inner);
        if value.taint.is_some() && value.truth != Some(true) {
            if self.stack.len() == 1 {
                self.outcome.refusals.push(Refusal { test: value.taint, is_explicit: false });
            }
            self.returns.push((self.path.clone(), Value::verdict(Some(false), value.taint)));
            self.path.has_ended |= value.is_absent();
        }
        value
    }

    fn throw(&mut self, error: &'a Expr) {
        let earlier = self.outcome.refusals.len();
        self.eval(error);
        let is_explicit = !self.outcome.refusals.split_off(earlier).is_empty();
        let is_end_of_match = self.language() == Language::Rust && matches!(error, Expr::Unknown);
        if (is_explicit || self.path.test.is_some()) && !is_end_of_match {
            let refusal = Refusal { test: self.path.test, is_explicit };
            let class = word(self.unit(), error);
            self.thrown.push(Thrown { refusal, class, complaint: self.path.complaint });
        }
        self.path.has_ended = true;
    }
}

/// A constant that a test of the credential picks is a verdict on the credential.
pub(super) fn decided(value: Value, test: Option<Taint>) -> Value {
    match (value.taint, value.truth) {
        (None, Some(_)) => Value { taint: test.map(Taint::derived), ..value },
        _ => value,
    }
}

fn leaves_by_return(body: &Expr) -> bool {
    match body {
        Expr::Block(parts) => parts.iter().any(leaves_by_return),
        other => matches!(other, Expr::Return(_)),
    }
}
