//! Branches, loops, throws, and the merging of the paths that they make.

use std::cell::OnceCell;
use std::sync::Arc;

use super::assurance::Assurance;
use super::caller::ANY_CLASS;
use super::effect::Effect;
use super::fact::{self, Fact, Test};
use super::heap::Kind;
use super::machine::{Life, Machine, State, Thrown};
use super::value::{ScopeLink, Value};
use crate::Weakness;
use crate::ir::{Catches, Expr, FrameId, Handler, Loop, Name, Over, Try};

/// A handler's loop over a longer table takes the rest in groups.
const MAX_HANDLER_ROUNDS: usize = 40;
/// A loop that has cost one handler this much runs for all its items at once from then on.
const COSTLY_LOOP_STEPS: u64 = 10_000;

pub(super) type Outcome = (State, Value);

impl<'a> Machine<'a> {
    pub(super) fn control(&mut self, expr: &'a Expr) -> Value {
        match expr {
            Expr::Block(parts) => {
                let mut value = Value::Null;
                for part in parts {
                    if !self.is_running() {
                        break;
                    }
                    value = self.eval(part);
                }
                return value;
            }
            Expr::If(arms, otherwise) => return self.arms(arms, otherwise),
            Expr::Propagate(value) => return self.propagate(value),
            Expr::Loop(repeat) => self.repeat(repeat),
            Expr::Breakable(body) => self.breakable(|this| drop(this.eval(body))),
            Expr::Try(attempt) => self.attempt(attempt),
            Expr::Return(value) => {
                let value = self.eval(value);
                self.report_refusal(&value);
                self.leave_with(value);
            }
            Expr::Throw(error) => {
                let error = self.eval(error);
                self.throw(self.class_name(&error));
            }
            Expr::Break => self.frame.breaks.push(self.frame.state.leave()),
            Expr::Continue => self.frame.continues.push(self.frame.state.leave()),
            _ => {}
        }
        Value::Unknown
    }

    /// A handler that answers a refusal with false, null or an error has passed it on.
    fn report_refusal(&mut self, value: &Value) {
        let is_swallowed =
            |fact: &Fact| matches!(fact, Fact::Checked(_, known) if known.is_swallowed());
        if self.frame.state.facts.iter().any(is_swallowed)
            && !value.is_tainted()
            && !matches!(value, Value::Bool(true))
        {
            self.frame.state.facts.retain(|fact| !is_swallowed(fact));
        }
    }

    pub(super) fn leave_with(&mut self, value: Value) {
        if !self.is_running() {
            return;
        }
        let last = match &value {
            Value::Results(values) => values.last().unwrap_or(&value),
            single => single,
        };
        let has_failed = last.possibilities().all(|value| matches!(value, Value::Failure));
        if self.is_visiting() {
            self.note_answer(has_failed);
        }
        let exit = State { facts: self.frame.state.facts.clone(), ..State::default() };
        let value = self.sealed(value.or_unknown());
        self.frame.returns.push((exit, value));
        self.frame.state.life = if has_failed { Life::Failed } else { Life::Left };
    }

    pub(super) fn throw(&mut self, class: Option<Name>) {
        if self.is_running() {
            // Only the test that led straight here is the reason for this throw.
            let latest =
                self.frame.state.facts.iter().rev().take_while(|f| !matches!(f, Fact::Fork { .. }));
            let refusals = match self.is_visiting() {
                true => self.signs_of_throw(),
                false => latest.filter(|f| matches!(f, Fact::Refused(..))).copied().collect(),
            };
            self.thrown.push(Thrown { class, refusals, calls_left: 0 });
            self.frame.state.life = Life::Failed;
        }
    }

    /// Goes on where the test holds, and throws where it does not.
    pub(super) fn require(&mut self, test: Test, class: Option<Name>) {
        self.fork(
            test,
            |_| Value::Null,
            |this| {
                this.throw(class);
                Value::Unset
            },
        );
    }

    fn propagate(&mut self, value: &'a Expr) -> Value {
        let value = self.eval(value);
        let present = value.filter(|value| !value.is_absent());
        self.fork(
            self.presence(&value),
            |_| present,
            |this| {
                this.leave_with(Value::Failure);
                Value::Unset
            },
        )
    }

    fn arms(&mut self, mut arms: &'a [(Expr, Expr)], otherwise: &'a Expr) -> Value {
        while let [(condition, body), rest @ ..] = arms {
            match self.condition(condition) {
                Test { yes: None, no } => self.assume(&no.unwrap_or_default()),
                test => {
                    let others = |this: &mut Self| this.step(|this| this.arms(rest, otherwise));
                    return self.fork(test, |this| this.eval(body), others);
                }
            }
            arms = rest;
        }
        self.eval(otherwise)
    }

    pub(super) fn fork(
        &mut self,
        test: Test,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let (id, by_operator) = (self.heap.tick(), test.is_by_operator() && !self.is_visiting());
        let fork = |side| Fact::Fork { id, side, by_operator };
        let (yes, no) = match (test.yes, test.no) {
            _ if !self.is_running() => return Value::Unset,
            (Some(yes), Some(no)) => (yes, no),
            (Some(yes), None) => {
                self.assume(&yes);
                return then(self);
            }
            (None, no) => {
                self.assume(&no.unwrap_or_default());
                return otherwise(self);
            }
        };
        let start = self.frame.state.clone();
        self.steps += (start.slots.len() + start.facts.len()) as u64 / 16;
        let first_value = self.arm(fork(true), &yes, &no, then);
        let first = std::mem::replace(&mut self.frame.state, start);
        let second_value = self.arm(fork(false), &no, &yes, otherwise);
        let second = std::mem::take(&mut self.frame.state);
        let (state, value) = self.merge((first, first_value), (second, second_value));
        self.frame.state = state;
        value
    }

    fn arm(
        &mut self,
        fork: Fact,
        facts: &[Fact],
        others: &[Fact],
        run: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        self.frame.state.facts.push(fork);
        for fact in facts {
            if let Fact::Checked(subject, known) = fact
                && (known.confined_at.is_some() || known.weakness.is_some())
            {
                self.found.note(Effect::Confines(subject.parameter));
            }
        }
        self.assume(facts);
        let grown_before = self.grown.len();
        let value = self.branch(run);
        if self.frame.state.life == Life::Failed {
            self.note_required(others);
        }
        for list in self.grown.split_off(grown_before) {
            if others.is_empty() {
                self.grown.push(list);
            } else {
                fact::add(&mut self.heap.get_mut(list).if_empty, others);
            }
        }
        value
    }

    /// Runs code that may not run, as far as the heap is concerned.
    pub(super) fn branch<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let (now, outer) = (self.heap.tick(), self.heap.branch_start);
        self.heap.branch_start = now;
        self.open_forks += 1;
        let result = run(self);
        self.open_forks -= 1;
        self.heap.branch_start = outer;
        result
    }

    /// Runs code that may not run. What it checks counts, as a loop that checks each item does.
    pub(super) fn perhaps(&mut self, run: impl FnOnce(&mut Self) -> Value) -> Value {
        let skipped = self.frame.state.clone();
        let value = self.tentatively(|this| this.branch(run));
        let state = &mut self.frame.state;
        if state.life != Life::Running {
            *state = skipped;
            return Value::Unset;
        }
        for (slot, earlier) in state.slots.iter_mut().zip(skipped.slots) {
            if !slot.is_same(&earlier) {
                *slot = std::mem::take(slot).join(earlier);
            }
        }
        value
    }

    /// Joins two paths. A check that the operator can switch on counts on both.
    pub(super) fn merge(&self, first: Outcome, second: Outcome) -> Outcome {
        let ((mut state, first_value), (other, second_value)) = (first, second);
        match (state.life, other.life) {
            (Life::Running, Life::Running) => {}
            (Life::Running, _) | (Life::Left, Life::Failed) => return (state, first_value),
            _ => return (other, second_value),
        }
        let common = state.facts.iter().zip(&other.facts).take_while(|(a, b)| a == b).count();
        let by_operator = match (state.facts.get(common), other.facts.get(common)) {
            (Some(Fact::Fork { id, by_operator, .. }), Some(Fact::Fork { id: other, .. })) => {
                *by_operator && id == other
            }
            _ => false,
        };
        let (own, others) = (state.facts.split_off(common), &other.facts[common..]);
        let join = |a: Value, b: Value| match (a.given(&own), b.given(others)) {
            (a, b) if by_operator => self.lend(&b, a.clone()).join(self.lend(&a, b)),
            (a, b) => a.join(b),
        };
        for (slot, value) in state.slots.iter_mut().zip(other.slots) {
            if !slot.is_same(&value) {
                *slot = join(std::mem::take(slot), value);
            }
        }
        let value = join(first_value, second_value);
        let mut merged =
            if by_operator { fact::both(&own, others) } else { fact::either(&own, others) };
        merged.retain(|fact| match fact {
            Fact::Caller(sign) => sign.outlives_branch(),
            other => matches!(other, Fact::Checked(..)),
        });
        fact::add(&mut state.facts, &merged);
        (state, value)
    }

    /// Gives each possibility of `value` the checks under which `lender` has the same truth.
    fn lend(&self, lender: &Value, value: Value) -> Value {
        if let (Value::Results(lenders), Value::Results(values)) = (lender, &value) {
            let pairs = lenders.iter().zip(values.iter());
            return Value::Results(
                pairs.map(|(lender, value)| self.lend(lender, value.clone())).collect(),
            );
        }
        let mut facts = lender.choices().flat_map(|(_, facts)| facts);
        if !facts.any(|fact| matches!(fact, Fact::Checked(..))) {
            return value;
        }
        let verdict =
            |value: &Value| (matches!(value, Value::Failure), self.truth(value).yes.is_some());
        let lent_for = |wanted| {
            let alike = lender.choices().filter(|(other, _)| verdict(other) == wanted);
            let lent = alike.map(|(_, facts)| facts.to_vec()).reduce(|a, b| fact::either(&a, &b));
            let mut lent = lent.unwrap_or_default();
            lent.retain(|fact| matches!(fact, Fact::Checked(..)));
            lent
        };
        // The many possibilities share four verdicts.
        let loans: [[OnceCell<Vec<Fact>>; 2]; 2] = Default::default();
        value.map(|value| {
            let (fails, holds) = verdict(value);
            let loan = &loans[usize::from(fails)][usize::from(holds)];
            value.clone().given(loan.get_or_init(|| lent_for((fails, holds))))
        })
    }

    /// Joins the paths that left early, latest first, as each shares most with its successor.
    fn gather(&mut self, states: Vec<State>) {
        let last = (std::mem::take(&mut self.frame.state), Value::Unset);
        let join = |later, state| self.merge((state, Value::Unset), later);
        self.frame.state = states.into_iter().rev().fold(last, join).0;
    }

    fn breakable(&mut self, run: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.frame.breaks);
        run(self);
        let breaks = std::mem::replace(&mut self.frame.breaks, outer);
        self.gather(breaks);
    }

    pub(super) fn enter_scope(&mut self, frame: FrameId) {
        if self.unit().captures[frame as usize] {
            if self.may_repeat() {
                self.index.repeated_frames.insert((self.frame.file, frame));
            }
            let (object, outer) = (self.heap.create(Kind::Scope), self.frame.scopes.take());
            self.frame.scopes = Some(Arc::new(ScopeLink { frame, object, outer }));
        }
    }

    fn repeat(&mut self, repeat: &'a Loop) {
        let (mut if_empty, grown) = (Vec::new(), self.grown.len());
        let (mut items, mut is_loose) = match &repeat.source {
            Some(source) => {
                let source = self.eval(source);
                if_empty = self.if_all_empty([&source]);
                self.iterate(&source, repeat.over)
            }
            None => (vec![Value::Unknown], true),
        };
        is_loose |= self.bound(&mut items);
        let (key, steps) = ((self.summaries.handler, std::ptr::from_ref(repeat)), self.steps);
        let is_costly =
            self.summaries.loop_steps.get(&key).is_some_and(|spent| *spent > COSTLY_LOOP_STEPS);
        if is_costly && self.may_join(&items) {
            (items, is_loose) = (vec![self.heap.thinned(Value::any(items))], true);
        }
        let is_table = self.is_starting() && repeat.over == Over::Pairs;
        let run = |this: &mut Self| {
            this.breakable(|this| {
                for item in &items {
                    if is_table {
                        this.note_table_row(item);
                    }
                    let round = |this: &mut Self| {
                        this.round(repeat, item.clone());
                        Value::Null
                    };
                    // Any of them may be the last, so none overwrites what another has left.
                    if is_loose && items.len() > 1 && !this.is_starting() {
                        this.perhaps(round)
                    } else {
                        round(this)
                    };
                }
            });
            Value::Null
        };
        if is_loose {
            self.repeatedly(run)
        } else {
            run(self)
        };
        for at in grown..self.grown.len() {
            fact::add(&mut self.heap.untracked(self.grown[at]).if_empty, &if_empty);
        }
        if !self.is_starting() && self.steps - steps > COSTLY_LOOP_STEPS / 100 {
            *self.summaries.loop_steps.entry(key).or_default() += self.steps - steps;
        }
    }

    /// A dispatcher that is still seeking its entry point has to meet each row of its table, and a
    /// check each of its constants.
    fn may_join(&self, items: &[Value]) -> bool {
        items.len() > 1
            && !self.is_starting()
            && !items.iter().all(|item| matches!(item, Value::Str(_) | Value::Regex(_)))
            && !self.is_seeking()
    }

    pub(super) fn is_seeking(&self) -> bool {
        self.dispatched.is_some() && !self.found.has(Effect::ReadsName)
    }

    /// Joins the later items of a long table, and says whether it did.
    pub(super) fn bound(&self, items: &mut Vec<Value>) -> bool {
        let is_long = items.len() > MAX_HANDLER_ROUNDS && self.may_join(items);
        if is_long {
            let rest = items.split_off(MAX_HANDLER_ROUNDS);
            items.extend(rest.chunks(MAX_HANDLER_ROUNDS / 2).map(|it| Value::any(it.to_vec())));
        }
        is_long
    }

    fn round(&mut self, repeat: &'a Loop, item: Value) {
        if !self.is_running() {
            return;
        }
        let outer = (self.frame.scopes.clone(), std::mem::take(&mut self.frame.continues));
        self.enter_scope(repeat.frame);
        // A refusal that was caught for one item says nothing of the next.
        self.frame.state.facts.retain(|fact| {
            !matches!(fact, Fact::Checked(subject, known) if known.is_swallowed()
                && item.taints().any(|it| subject.parameter.starts_with(&*it.subject.parameter)))
        });
        self.assign(&repeat.pattern, item);
        self.eval(&repeat.body);
        self.frame.scopes = outer.0;
        let continues = std::mem::replace(&mut self.frame.continues, outer.1);
        self.gather(continues);
    }

    fn attempt(&mut self, attempt: &'a Try) {
        let (start, thrown_before) = (self.frame.state.clone(), self.thrown.len());
        self.eval(&attempt.body);
        let mut thrown = self.thrown.split_off(thrown_before);
        let end = self.frame.state.clone();
        self.eval(&attempt.otherwise);
        let mut outcomes = Vec::new();
        for handler in &attempt.handlers {
            let (caught, passed): (Vec<_>, _) =
                thrown.into_iter().partition(|error| catches(handler, error));
            thrown = passed;
            let entry = handler_state(&start, &end, &caught, &thrown);
            outcomes.push(std::mem::replace(&mut self.frame.state, entry));
            self.branch(|this| {
                this.assign(&handler.pattern, Value::Unknown);
                this.eval(&handler.body)
            });
        }
        self.thrown.extend(thrown);
        self.gather(outcomes);
        let life = std::mem::take(&mut self.frame.state.life);
        self.eval(&attempt.finally);
        if life != Life::Running {
            self.frame.state.life = life;
        }
    }
}

fn catches(handler: &Handler, error: &Thrown) -> bool {
    match &handler.catches {
        Catches::Everything => true,
        Catches::Classes(classes) => {
            let mut lineage = error.class.iter().flat_map(|class| class.split('|'));
            lineage.any(|class| class == ANY_CLASS || classes.iter().any(|own| *own == class))
        }
        Catches::Some => false,
    }
}

/// A handler starts from anywhere in the body. The body's checks hold there only if it lets
/// their refusals pass; one whose refusal it catches is broken.
fn handler_state(start: &State, end: &State, caught: &[Thrown], passed: &[Thrown]) -> State {
    let slots = start.slots.iter().zip(&end.slots).map(|(a, b)| a.clone().join(b.clone()));
    let mut state = State { slots: slots.collect(), ..start.clone() };
    if caught.is_empty() && !passed.is_empty() {
        let checks = end.facts.iter().filter(|fact| matches!(fact, Fact::Checked(..)));
        fact::add(&mut state.facts, &checks.copied().collect::<Vec<_>>());
    }
    let signs = |error: &Thrown| {
        error
            .refusals
            .iter()
            .filter(|it| matches!(it, Fact::Caller(_)))
            .copied()
            .collect::<Vec<_>>()
    };
    state
        .facts
        .extend(caught.iter().map(signs).reduce(|a, b| fact::either(&a, &b)).unwrap_or_default());
    for refusal in caught.iter().flat_map(|error| &error.refusals) {
        if let Fact::Refused(subject, site) = *refusal {
            let swallowed = Assurance::weak(Weakness::SwallowedRefusal, site);
            state.facts.push(Fact::Checked(subject, swallowed));
        }
    }
    state
}

impl State {
    /// Ends this path here, and gives the state in which it goes on elsewhere.
    fn leave(&mut self) -> Self {
        let elsewhere = self.clone();
        self.life = Life::Left;
        elsewhere
    }
}
