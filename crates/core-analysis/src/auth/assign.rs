//! Storing values: in variables, on the request, and in state that the process shares.

use super::eval::holder;
use super::outcome::{Position, Write};
use super::run::{Run, Slot, decided};
use super::value::{Cell, Home, Thing, Value};
use crate::ir::{Expr, Name, Pattern, Place, VariableId};
use crate::rules::authorization::Term;
use crate::walk::word;

impl<'a> Run<'_, 'a> {
    pub(super) fn assignment(&mut self, pattern: &'a Pattern, value: &'a Expr) -> Value {
        let before = self.at;
        let value = self.eval(value);
        let position = if self.at == before { Position::Later } else { Position::Earlier };
        let earlier = self.outcome.writes.len();
        if !self.path.has_ended {
            self.bind(pattern, value);
        }
        self.outcome.writes[earlier..].iter_mut().for_each(|write| write.position = position);
        value
    }

    pub(super) fn bind(&mut self, pattern: &'a Pattern, value: Value) {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Variable(id) => self.assign(*id, value),
            Pattern::Member(object, key) => self.store(object, Some(*key), value),
            Pattern::Index(object, key) => {
                let key = self.eval(key);
                self.store(object, key.text().filter(|_| key.taint.is_none()), value);
            }
            Pattern::List(items, _) => {
                let item = if value.thing == Thing::Headers { value } else { value.part() };
                items.iter().for_each(|pattern| self.bind(pattern, item));
            }
            Pattern::Record(fields, _) => {
                for (key, field) in fields {
                    let member = self.member(value, *key);
                    self.bind(field, member);
                }
            }
            Pattern::Results(results) => {
                let has_failed = value.is_absent() || value.thing == Thing::Failure;
                let thing = if has_failed && value.taint.is_some() {
                    Thing::Failure
                } else {
                    Thing::Unknown
                };
                let status = Value { thing, ..Value::verdict(None, value.taint) };
                for (at, result) in results.iter().enumerate() {
                    self.bind(result, if at == 0 { value } else { status });
                }
            }
            Pattern::Default(inner, _) => self.bind(
                inner,
                Value { truth: value.truth.filter(|_| value.taint.is_some()), ..value },
            ),
        }
    }

    fn assign(&mut self, id: VariableId, mut value: Value) {
        let (file, variable) = (self.key().0, self.unit().variables[id as usize]);
        if value.thing == Thing::Failure && variable.name == "err" {
            value.truth = Some(true);
        }
        let is_own = |frame| {
            self.stack.iter().any(|key| key.0 == file && self.code.function(*key).frame == frame)
        };
        let cell = match variable.place {
            Place::Global => {
                Some(Cell::global(self.code.project.file(file).namespace, variable.name))
            }
            Place::Captured(frame, _) if variable.shared && !is_own(frame) => {
                Some(Cell { home: Home::Frame(file, frame), path: variable.name })
            }
            _ => None,
        };
        match (cell, self.slot(id)) {
            (Some(cell), _) => self.write(cell, value, false),
            (None, Some(slot)) => {
                let test = self.path.test.filter(|_| self.path.is_in_arm);
                self.path.slots.insert(slot, decided(value, test));
            }
            (None, None) => {}
        }
    }

    /// Without a key, the value goes under one that differs from call to call.
    fn store(&mut self, target: &'a Expr, key: Option<Name>, value: Value) {
        let at = self.at;
        let object = self.eval(target);
        self.at = at;
        match (object.thing, key, object.cell) {
            (Thing::Request, Some(key), _) => self.carry(key, value),
            (Thing::Store, _, Some(cell)) => self.carry(cell.path, value),
            (Thing::Module(namespace), Some(key), _) => {
                self.write(Cell::global(namespace, key), value, false)
            }
            (thing, Some(key), Some(cell)) => {
                let is_ambient = self.is(Term::Environments, word(self.unit(), target))
                    || key.eq_ignore_ascii_case("authorization");
                if is_ambient || thing != Thing::Foreign {
                    self.write(cell.member(key), value, is_ambient);
                }
            }
            (_, _, None) if object.taint.is_none() => self.fill(target, value),
            _ => {}
        }
    }

    /// A local object becomes a holder of what is put into it.
    fn fill(&mut self, target: &Expr, value: Value) {
        let Expr::Variable(id) = target else { return };
        let filled = holder(&[value]);
        if let Some(slot) = self.slot(*id).filter(|_| filled != Value::default()) {
            self.path.slots.entry(slot).and_modify(|own| *own = own.join(filled));
        }
    }

    pub(super) fn write(&mut self, cell: Cell, value: Value, is_ambient: bool) {
        let (site, after) = (self.at, self.last_test);
        let was_read = self.outcome.cells_read.contains(&cell);
        self.outcome.writes.push(Write {
            cell,
            value,
            site,
            position: Position::Exact,
            after,
            was_read,
            is_ambient,
        });
        if value.taint.is_some() && self.setting.kept.is_none() {
            self.path.slots.insert(Slot::Shared(cell), Value { truth: None, ..value });
        }
    }
}
