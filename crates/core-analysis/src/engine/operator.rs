//! Operators, and the truth of values.

use std::cmp::Ordering;

use mcpgate_model::Flaw;

use super::assurance::Assurance;
use super::fact::{self, Fact, Test};
use super::heap::Kind;
use super::machine::Machine;
use super::text::{HOLE, Taint, Text};
use super::value::Value;
use crate::ir::{Expr, Operator};
use crate::rules::model::Mark;
use crate::source::Site;

/// A string is kept as separate possibilities while there are this few.
const MAX_SPELLINGS: usize = 4;
const MAX_CONSTANT_BYTES: usize = 64 * 1024;
const BYTES_PER_STEP: usize = 64;

impl<'a> Machine<'a> {
    pub(super) fn condition(&mut self, expr: &'a Expr) -> Test {
        let (operand, is_negated) = match expr {
            Expr::Not(operand) => (&**operand, true),
            Expr::Present(operand) => {
                let value = self.eval(operand);
                return self.presence(&value);
            }
            other => (other, false),
        };
        let mut value = self.eval(operand);
        if matches!(operand, Expr::Call(call) if !call.is_awaited && self.site(call.span) == self.promised_at)
        {
            value = Value::Bool(true);
        }
        if is_negated { self.truth(&value).negated() } else { self.truth(&value) }
    }

    pub(super) fn test_each(&self, value: &Value, test: impl Fn(&Value) -> Test) -> Test {
        let tests = value.choices().map(|(value, facts)| test(value).given(facts));
        tests.reduce(Test::merged).unwrap_or_else(Test::open)
    }

    /// Where an optional value was left out for its default, none of its input goes on in it.
    fn test_optional(&self, value: &Value, test: impl Fn(&Value) -> Test) -> Test {
        let is_left_out = |(own, facts): &(&Value, &[Fact])| {
            let says_so = |fact: &Fact| {
                matches!(fact, Fact::Checked(holder, Assurance::TOTAL)
                    if value.taints().all(|it| it.subject.is_in(*holder)))
            };
            matches!(own, Value::Null | Value::Unknown | Value::External(_))
                && own.input_held().is_empty()
                && (facts.is_empty() || facts.iter().any(says_so))
        };
        let whole = self.test_each(value, &test);
        if !value.choices().any(|it| is_left_out(&it)) || !value.is_tainted() {
            return whole;
        }
        let given = value.choices().filter(|it| !is_left_out(it));
        let no = given
            .map(|(value, facts)| test(value).given(facts))
            .reduce(Test::merged)
            .and_then(|it| it.no);
        Test { no: no.or(whole.no), ..whole }
    }

    pub(super) fn truth(&self, value: &Value) -> Test {
        self.test_optional(value, |value| match value {
            Value::Null => Test::constant(false),
            Value::Bool(value) => Test::constant(*value),
            Value::Number(Some(number)) => Test::constant(*number != 0),
            Value::Str(text) => Test::constant(!text.is_empty()),
            Value::Text(text) if text.shape.chars().any(|c| c != HOLE) => Test::constant(true),
            Value::Text(text) => emptiness(text, Taint::is_whole),
            Value::Caller(carried) => carried.test(),
            Value::External(external) => self.external_truth(external),
            Value::Object(id) if self.semantics().has_dictionaries => match self.heap.get(*id) {
                object if matches!(object.kind, Kind::List | Kind::Record) => {
                    Test::new(Vec::new(), object.if_empty.clone())
                }
                _ => Test::constant(true),
            },
            Value::Object(_) | Value::Closure(_) | Value::Regex(_) | Value::Failure => {
                Test::constant(true)
            }
            _ => Test::open(),
        })
    }

    /// Whether the value is neither null nor an error.
    pub(super) fn presence(&self, value: &Value) -> Test {
        self.test_optional(value, |value| match value {
            Value::Null | Value::Failure => Test::constant(false),
            Value::Text(text) if text.taints.is_empty() && text.variable.is_none() => Test::open(),
            Value::Text(text) => emptiness(text, |taint| taint.is_raw),
            Value::Caller(carried) => carried.test(),
            Value::External(external) => self.external_truth(external),
            Value::Unknown | Value::Number(None) => Test::open(),
            _ => Test::constant(true),
        })
    }

    pub(super) fn binary(
        &mut self,
        operator: Operator,
        left: &'a Expr,
        right: &'a Expr,
        site: Site,
    ) -> Value {
        let left = self.eval(left);
        match operator {
            Operator::And => {
                let stopped = self.narrowed(&left, false);
                return self.fork(self.truth(&left), |this| this.eval(right), |_| stopped);
            }
            Operator::Or => {
                return self.alternative(self.truth(&left), self.narrowed(&left, true), right);
            }
            Operator::Coalesce => {
                return self.alternative(
                    self.presence(&left),
                    left.filter(|v| !v.is_absent()),
                    right,
                );
            }
            _ => {}
        }
        let right = self.eval(right);
        match operator {
            Operator::Equal => self.equals(&left, &right, site).into(),
            Operator::In => self.contains(&right, &left, site).into(),
            Operator::Less | Operator::AtMost if self.is_list(&left) => {
                self.has_none(&left, &right, false, site).into()
            }
            Operator::Less => self.less(&left, &right).into(),
            Operator::AtMost => self.less(&right, &left).negated().into(),
            Operator::Minus | Operator::Ampersand if self.is_list(&left) => {
                self.sifted(&left, &right, operator == Operator::Ampersand, site)
            }
            Operator::Bar if self.is_list(&left) => self.joined_lists(&[left, right]),
            _ if is_number(&left) => Value::Number(None),
            Operator::Slash if !is_number(&right) => {
                let is_path = self.semantics().resolves_by_type;
                self.join_path(&[left, right], &[Mark::Resets])
                    .map_taints(|it| if is_path { it.marked(Mark::Components, true) } else { it })
            }
            Operator::Percent => self.format_percent(&left, &right),
            Operator::Bar => self.either_type(left, right),
            _ => Value::Number(None),
        }
    }

    fn alternative(&mut self, test: Test, first: Value, second: &'a Expr) -> Value {
        let preferred = first.clone();
        self.fork(
            test,
            |_| preferred,
            |this| {
                let second = this.eval(second);
                this.note_default(&first, &second);
                second
            },
        )
    }

    /// The possibilities that can have this truth. One that is only then known to be false is
    /// given as null.
    fn narrowed(&self, value: &Value, outcome: bool) -> Value {
        value.map(|value| match self.truth(value) {
            Test { yes: None, .. } if outcome => Value::Unset,
            Test { no: None, .. } if !outcome => Value::Unset,
            Test { yes: Some(_), .. } if !outcome => Value::Null,
            _ => value.clone(),
        })
    }

    /// Decided only for the results of a search, which are a union of numbers, and for characters.
    fn less(&self, left: &Value, right: &Value) -> Test {
        if let Some(test) = in_range(left, right) {
            return test;
        }
        let is_search = matches!(left, Value::Union(_)) != matches!(right, Value::Union(_));
        let on_input = |value: &Value| {
            value
                .taints()
                .map(|taint| {
                    let flaws: &[_] = if taint.has(Mark::Address) { &[Flaw::Ssrf] } else { &[] };
                    fact::about(taint, Assurance::doubting(flaws))
                })
                .collect::<Vec<_>>()
        };
        let facts = fact::both(&on_input(left), &on_input(right));
        self.test_each(left, |a| {
            self.test_each(right, |b| match (a, b) {
                (Value::Number(Some(a)), Value::Number(Some(b))) if is_search && *a.min(b) <= 0 => {
                    Test::constant(a < b)
                }
                // A predicate that answers with a number, which is zero for no.
                (Value::Number(Some(0)), Value::Bool(holds)) => Test::constant(*holds),
                (Value::Bool(holds), Value::Number(Some(1))) => Test::constant(!holds),
                _ => Test::new(facts.clone(), facts.clone()),
            })
        })
    }

    /// `a | b`: of two dictionaries their merger, and of two types either.
    fn either_type(&mut self, left: Value, right: Value) -> Value {
        if left.object().is_some_and(|id| self.heap.get(id).kind == Kind::Record) {
            let merged = self.heap.create(Kind::Record);
            self.merge_into(merged, &left);
            self.merge_into(merged, &right);
            return Value::Object(merged);
        }
        left.join(right)
    }

    /// `+`, of numbers, lists or strings.
    pub(super) fn add(&mut self, parts: &[Value]) -> Value {
        if let [first, rest @ ..] = parts
            && self.semantics().resolves_by_type
        {
            // Kotlin adds to a list either an item, or the items of another.
            if self.is_list(first) {
                let as_list = |it: &Value| {
                    if self.is_list(it) { it.clone() } else { self.heap.list([it.clone()], false) }
                };
                let lists: Vec<_> =
                    [first.clone()].into_iter().chain(rest.iter().map(as_list)).collect();
                return self.joined_lists(&lists);
            }
        } else if parts.first().is_some_and(|first| first.constant().is_none())
            && parts.iter().any(|part| self.is_list(part))
        {
            return self.joined_lists(parts);
        }
        let is_opaque = |part: &Value| matches!(part, Value::Unknown | Value::External(_));
        if parts.iter().any(is_number)
            && parts.iter().all(|part| is_number(part) || is_opaque(part))
        {
            return Value::Number(None);
        }
        self.concat(parts)
    }

    pub(super) fn concat(&mut self, parts: &[Value]) -> Value {
        let mut spellings = vec![Vec::with_capacity(parts.len())];
        for part in parts {
            let options = self.spellings(part, MAX_SPELLINGS / spellings.len());
            if let [only] = &options[..] {
                spellings.iter_mut().for_each(|texts| texts.push(only.clone()));
                continue;
            }
            let extend = |texts: &Vec<Text>, option: &Text| {
                [&texts[..], std::slice::from_ref(option)].concat()
            };
            spellings =
                spellings.iter().flat_map(|t| options.iter().map(|o| extend(t, o))).collect();
        }
        let bytes = spellings.iter().flatten().map(|text| text.shape.len()).sum::<usize>();
        self.steps += (bytes / BYTES_PER_STEP) as u64;
        if bytes > MAX_CONSTANT_BYTES * spellings.len() {
            return Text::of(spellings.iter().flatten().flat_map(|text| text.taints.clone()))
                .into();
        }
        Value::any(spellings.iter().map(|texts| Text::concat(texts).into()))
    }

    fn spellings(&self, value: &Value, most: usize) -> Vec<Text> {
        let present = value.possibilities().filter(|value| !value.is_absent());
        let texts: Vec<_> = present.map(|value| self.spelling(value)).collect();
        if (1..=most).contains(&texts.len()) {
            return texts;
        }
        vec![texts.into_iter().reduce(|a, b| a.merged(&b)).unwrap_or_else(Text::unknown)]
    }

    /// The value as one string.
    pub(super) fn text_of(&self, value: &Value) -> Text {
        self.spellings(value, 1).pop().unwrap_or_else(Text::unknown)
    }

    fn spelling(&self, value: &Value) -> Text {
        match value {
            Value::Str(text) => Text::known(*text),
            Value::Text(text) => Text::clone(text),
            Value::Object(_) => Text::of(self.taints_within(value).into_iter().map(Taint::changed)),
            Value::External(made) => Text::of(made.input.iter().copied()),
            _ => Text::unknown(),
        }
    }
}

/// Text that failed to parse leaves a number absent.
fn is_number(value: &Value) -> bool {
    let mut present = value.possibilities().filter(|value| !value.is_absent()).peekable();
    present.peek().is_some() && present.all(|value| matches!(value, Value::Number(_)))
}

/// `left < right`, where one is each character of some input and the other is a constant.
fn in_range(left: &Value, right: &Value) -> Option<Test> {
    let (input, bound, order) = match left.is_tainted() {
        true => (left, right, Ordering::Less),
        false => (right, left, Ordering::Greater),
    };
    let Value::Str(bound) = bound else { return None };
    let bound: char = bound.parse().ok()?;
    let side = |outcome: bool| {
        let fits = |c: char| (c.cmp(&bound) == order) == outcome;
        let proven = Assurance::only(|c| if c == 'a' { fits('A') || fits('z') } else { fits(c) });
        input.taints().map(|taint| fact::about(taint, proven)).collect()
    };
    (input.is_tainted() && input.taints().all(Taint::is_item))
        .then(|| Test::new(side(true), side(false)))
}

/// Input that is empty or missing is harmless. What an unknown function made of it may be a verdict.
fn emptiness(text: &Text, is_all_of_it: impl Fn(&Taint) -> bool) -> Test {
    if !text.taints.is_empty() && text.taints.iter().all(|taint| taint.has(Mark::Verdict)) {
        let side = |outcome| {
            text.taints.iter().map(|t| fact::about(t, Assurance::unread(outcome))).collect()
        };
        return Test::new(side(true), side(false));
    }
    let when_empty = |taint: &Taint| match is_all_of_it(taint) {
        true if taint.removed != 0 => {
            Fact::Checked(taint.subject, Assurance::among_bits(taint.removed))
        }
        true => Fact::Checked(taint.subject, Assurance::TOTAL),
        // No way leads from the base to itself.
        false if taint.has(Mark::FromBase) && taint.subject.part.len() == 1 => {
            Fact::Checked(taint.subject, Assurance::TOTAL)
        }
        false => Fact::OnInput,
    };
    let yes = text
        .variable
        .map(Fact::IsSet)
        .into_iter()
        .chain(text.taints.first().map(|_| Fact::OnInput));
    Test::new(yes.collect(), text.taints.iter().map(when_empty).collect())
}
