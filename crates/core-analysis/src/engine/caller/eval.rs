//! The expressions that can read, test, keep or refuse a credential. The rest run as ever.

use super::cell::Cell;
use super::credential::{Carried, Form, Source, strongest};
use super::path::Sign;
use super::request::is_vague;
use crate::engine::fact::{Fact, Test};
use crate::engine::machine::Machine;
use crate::engine::value::Value;
use crate::ir::{Expr, Name, Operator, Pattern, Place, Span, Variable};
use crate::rules::authorization::Term;
use crate::walk::{spells, word};

impl<'a> Machine<'a> {
    pub(in crate::engine) fn eval_for_caller(&mut self, expr: &'a Expr) -> Value {
        let known = self.frame.state.facts.len();
        let (value, cell) = match expr {
            Expr::Variable(id) => {
                let value = self.compound(expr);
                self.variable_for_caller(self.unit().variables[*id as usize], value)
            }
            Expr::Member(object, key, span) if !matches!(**object, Expr::Import(_)) => {
                let (object, outer) = self.eval_with_cell(object);
                self.pass(*span);
                self.hear(*key);
                self.field_for_caller(&object, outer, *key)
            }
            Expr::Index(object, key, span) => {
                let ((object, outer), key) = (self.eval_with_cell(object), self.eval(key));
                self.pass(*span);
                match &key {
                    Value::Str(key) => self.field_for_caller(&object, outer, *key),
                    _ if object.carried().is_none() && key.credential().is_some() => {
                        (self.looked_up(&key), None)
                    }
                    _ => (self.subscript(&object, &key, self.visit.at), None),
                }
            }
            other => (self.action_for_caller(other), None),
        };
        self.close_tests(known);
        self.visit.cell = cell;
        value
    }

    pub(super) fn eval_with_cell(&mut self, expr: &'a Expr) -> (Value, Option<Cell>) {
        (self.eval(expr), self.visit.cell.take())
    }

    pub(super) fn pass(&mut self, span: Span) {
        if span != Span::default() {
            self.visit.at = self.site(span);
        }
    }

    fn action_for_caller(&mut self, expr: &'a Expr) -> Value {
        match expr {
            Expr::Str(text) => self.hear(*text),
            Expr::Number(Some(401 | 403)) if self.visit.outcome.read.is_some() => self.refuse(true),
            Expr::Call(call) => return self.call_for_caller(call),
            Expr::Binary(operator @ (Operator::Equal | Operator::In), left, right, span) => {
                return self.compare(*operator, [left, right], *span).into();
            }
            Expr::Concat(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.eval(part)).collect();
                return match strongest(parts.iter().filter_map(Value::credential)) {
                    Some(credential) => credential.made_into(Form::Secret).into(),
                    None => self.add(&parts),
                };
            }
            Expr::Return(result) if self.is_answering() && self.cause().is_some() => {
                let is_error = |text: &str| self.rules.authorization.says(Term::Errors, text);
                if spells(self.unit(), result, is_error) {
                    self.refuse(false);
                }
            }
            Expr::Throw(error) => {
                // It refuses nobody yet, since it may be caught.
                let earlier = self.visit.outcome.refusals.len();
                let error = self.eval(error);
                if !self.visit.outcome.refusals.split_off(earlier).is_empty() {
                    self.add_sign(Sign::Refusing);
                }
                self.throw(self.class_name(&error));
                return Value::Unknown;
            }
            _ => {}
        }
        self.compound(expr)
    }

    fn variable_for_caller(&mut self, variable: Variable, value: Value) -> (Value, Option<Cell>) {
        self.pass(variable.span);
        let is_request = match variable.place {
            Place::Captured(..) => self.is(Term::Requests, variable.name),
            Place::Global => variable.name == "request",
            Place::Local(_) => false,
        };
        match value.carried() {
            None if is_request && is_vague(&value) => (Value::Caller(Carried::Request), None),
            Some(Carried::Headers) if self.signs().any(|sign| sign == Sign::PicksHeader) => {
                (self.read_credential(Form::Secret, Source::Request), None)
            }
            _ => self.found_at(self.variable_cell(variable), variable.name, value),
        }
    }

    pub(super) fn field_for_caller(
        &mut self,
        object: &Value,
        outer: Option<Cell>,
        key: Name,
    ) -> (Value, Option<Cell>) {
        let value = self.member_at(object, key, self.visit.at);
        self.found_at(self.member_cell(object, outer, key), key, value)
    }

    fn found_at(&mut self, cell: Option<Cell>, own: Name, value: Value) -> (Value, Option<Cell>) {
        let maker =
            value.external().filter(|it| it.call.is_some()).and_then(|it| it.parent.as_ref());
        match maker.is_some_and(|maker| self.is(Term::Stores, maker.word)) {
            true => (Value::Caller(Carried::Store(own)), None),
            false => (self.fetched(cell, value.without_placeholders()), cell),
        }
    }

    fn compare(&mut self, operator: Operator, sides: [&'a Expr; 2], span: Span) -> Test {
        // A status that is compared with is not being sent.
        let refusals = self.visit.outcome.refusals.len();
        let [left, right] = sides.map(|side| self.eval_with_cell(side));
        self.visit.outcome.refusals.truncate(refusals);
        self.pass(span);
        if operator == Operator::In {
            return self.holds(&right.0, &left.0);
        }
        let ((own, _), (other, cell)) = if right.0.credential().is_none()
            && left.0.carried().is_some()
            || left.0.credential().is_some()
        {
            (left, right)
        } else {
            (right, left)
        };
        match own.carried() {
            Some(Carried::Credential(credential)) => {
                self.visit.outcome.cells_compared.extend(cell);
                if credential.has_shape_of(&other).is_none() {
                    let verdict = self.looked_up(&own);
                    return self.truth(&verdict);
                }
                self.test_each(&own, |own| match own.credential() {
                    Some(own) => own.has_shape_of(&other).unwrap_or_else(Test::open),
                    None => self.equals_one(own, &other, self.visit.at),
                })
            }
            Some(Carried::Headers)
                if other
                    .constant()
                    .is_some_and(|it| self.rules.authorization.is_credential(&it)) =>
            {
                Test::new(vec![Fact::Caller(Sign::PicksHeader)], Vec::new())
            }
            _ => self.equals(&own, &other, self.visit.at),
        }
    }

    pub(super) fn holds(&mut self, whole: &Value, part: &Value) -> Test {
        let found = match whole.carried() {
            // An identity that has a role or a scope is the right one.
            Some(Carried::Credential(own)) if own.form != Form::Secret => self.looked_up(whole),
            Some(_) => self.item(whole, part),
            None if part.credential().is_some() => self.looked_up(part),
            None => return self.contains(whole, part, self.visit.at),
        };
        self.truth(&found)
    }

    /// The result of comparing the value with the right one, or of looking it up among them.
    pub(super) fn looked_up(&mut self, value: &Value) -> Value {
        self.visit.outcome.verifies |= value.credential().is_some_and(|it| it.form == Form::Secret);
        value.map_credential(|credential| credential.matched().into())
    }

    /// Gives the value back, for the engine to assign, unless it is stored by now.
    pub(in crate::engine) fn assign_for_caller(
        &mut self,
        pattern: &'a Pattern,
        value: Value,
    ) -> Option<Value> {
        let ((object, outer), target, key) = match pattern {
            Pattern::Member(object, key) => (self.eval_with_cell(object), object, Value::Str(*key)),
            Pattern::Index(object, key) => (self.eval_with_cell(object), object, self.eval(key)),
            Pattern::Variable(id) => {
                let variable = self.unit().variables[*id as usize];
                self.pass(variable.span);
                self.note_write(self.variable_cell(variable), &value, false);
                // A verifier's model gives one value for the result and the error.
                let is_error = variable.name == "err" && value.credential().is_some();
                let error = |it: &Value| if it.is_absent() { it.clone() } else { Value::Null };
                return Some(if is_error { value.map(error) } else { value });
            }
            _ => return Some(value),
        };
        let is_ambient = self.is(Term::Environments, word(self.unit(), target))
            || key.constant().is_some_and(|key| key.eq_ignore_ascii_case("authorization"));
        self.store_for_caller((&object, outer), &key, value, is_ambient);
        None
    }

    pub(super) fn store_for_caller(
        &mut self,
        (object, outer): (&Value, Option<Cell>),
        key: &Value,
        value: Value,
        is_ambient: bool,
    ) {
        match (object.carried(), key) {
            (Some(Carried::Store(own)), _) | (Some(Carried::Request), &Value::Str(own)) => {
                self.carry(own, &value)
            }
            (_, Value::Str(key)) => {
                self.note_write(self.member_cell(object, outer, *key), &value, is_ambient)
            }
            _ => {}
        }
        self.store(object, key, value);
    }
}
