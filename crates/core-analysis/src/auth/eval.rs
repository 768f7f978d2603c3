//! Reading and comparing values.

use super::run::{Caller, Run, Slot, decided};
use super::value::{Cell, Form, Source, Taint, Thing, Value};
use crate::ir::{Expr, Name, Operator, Place, Span, VariableId};
use crate::rules::authorization::Term;
use crate::source::Site;
use crate::walk::{given, held};

/// A literal this long, compared with a credential, is a secret and not a scheme such as `Bearer`.
const SHORTEST_SECRET: usize = 8;
/// Longer text is prose, such as a description, and no refusal.
const LONGEST_REFUSAL: usize = 200;

impl<'a> Run<'_, 'a> {
    pub(super) fn value(&mut self, expr: &'a Expr) -> Value {
        match expr {
            Expr::Null => Value::new(Some(false), None),
            Expr::Bool(truth) => Value::new(Some(*truth), None),
            Expr::Number(number) => {
                if matches!(number, Some(401 | 403)) && self.outcome.read.is_some() {
                    self.refuse(true);
                }
                Value { truth: number.map(|number| number != 0), ..Value::of(Thing::Number) }
            }
            Expr::Str(text) => {
                self.hear(*text);
                Value { truth: Some(!text.is_empty()), ..Value::of(Thing::Text(*text)) }
            }
            Expr::Variable(id) => self.variable(*id),
            Expr::Member(object, key, span) => {
                let object = self.eval(object);
                self.move_to(*span);
                self.hear(*key);
                self.member(object, *key)
            }
            Expr::Index(object, key, span) => {
                let (object, key) = (self.eval(object), self.eval(key));
                self.move_to(*span);
                self.item(object, key)
            }
            Expr::Slice(whole, _) => self.eval(whole).part(),
            Expr::Typed(inner, _) => self.eval(inner),
            Expr::Call(call) => self.call(call),
            Expr::Not(inner) => self.eval(inner).negated(),
            Expr::Present(inner) => match self.eval(inner) {
                Value { thing: Thing::Failure, taint, .. } => Value::verdict(Some(false), taint),
                other => Value::verdict(other.truth.filter(|_| other.taint.is_some()), other.taint),
            },
            Expr::Binary(operator, left, right, span) => self.binary(*operator, left, right, *span),
            Expr::Concat(parts) => Value::new(None, Taint::among(&self.all(parts.iter()))),
            Expr::Results(parts) => {
                let values = self.all(parts.iter());
                Value {
                    taint: Taint::among(&values),
                    ..values.first().copied().unwrap_or_default()
                }
            }
            Expr::List(items) => holder(&self.all(items.iter().map(given))),
            Expr::Record(_, properties) => {
                let contents = holder(&self.all(properties.iter().map(held)));
                match self.code.constant(self.key().0, expr).thing {
                    Thing::Unknown => contents,
                    thing => Value { thing, ..contents },
                }
            }
            Expr::Assign(pattern, value) => self.assignment(pattern, value),
            Expr::Import(_) | Expr::Closure(..) | Expr::Decorate(..) => {
                self.code.constant(self.key().0, expr)
            }
            _ => Value::default(),
        }
    }

    pub(super) fn all(&mut self, parts: impl Iterator<Item = &'a Expr>) -> Vec<Value> {
        parts.map(|part| self.eval(part)).collect()
    }

    pub(super) fn move_to(&mut self, span: Span) {
        if span != Span::default() {
            self.at = Site { file: self.key().0, span };
        }
    }

    /// Notes a name or a text that turns the caller away.
    pub(super) fn hear(&mut self, text: Name) {
        let is_heard = self.outcome.read.is_some() && self.setting.caller != Caller::Anyone;
        if is_heard && text.len() <= LONGEST_REFUSAL && self.code.is_refusal(text) {
            self.refuse(true);
        }
    }

    pub(super) fn credential(&mut self, form: Form, source: Source) -> Value {
        let truth = match self.setting.caller {
            Caller::Anyone => None,
            Caller::WithoutCredential => Some(false),
            Caller::WithWrongCredential => Some(true),
        };
        if self.setting.kept.is_none() {
            self.outcome.read.get_or_insert(self.at);
        }
        Value::new(
            truth,
            Some(Taint { origin: self.at, form, source, is_failed: truth == Some(false) }),
        )
    }

    pub(super) fn carried(&mut self, carrier: Name) -> Option<Value> {
        let form = *self.known.carriers.get(&carrier)?;
        self.outcome.reads_carrier = true;
        Some(self.credential(form, Source::Request))
    }

    pub(super) fn carry(&mut self, carrier: Name, value: Value) {
        if let Some(taint) = value.taint.filter(|taint| taint.source == Source::Request) {
            self.outcome.carriers.insert(carrier, taint.form);
        }
    }

    pub(super) fn slot(&self, id: VariableId) -> Option<Slot> {
        match self.unit().variables[id as usize].place {
            Place::Local(slot) => Some(Slot::Local(slot)),
            Place::Captured(frame, key) => Some(Slot::Captured(self.key().0, frame, key)),
            Place::Global => None,
        }
    }

    fn variable(&mut self, id: VariableId) -> Value {
        if let Some(value) = self.slot(id).and_then(|slot| self.path.slots.get(&slot)) {
            return *value;
        }
        let (file, variable) = (self.key().0, self.unit().variables[id as usize]);
        let value = match variable.place {
            Place::Local(_) => return Value::default(),
            Place::Captured(..) if variable.name == "this" || variable.name == "self" => {
                return self.own_instance(self.key());
            }
            Place::Captured(..) if self.is(Term::Requests, variable.name) => {
                return Value::of(Thing::Request);
            }
            Place::Captured(frame, key) => self.code.captured(file, frame, key, variable.name),
            Place::Global => self.code.global(file, variable.name),
        };
        if value.thing == Thing::Foreign && variable.name == "request" {
            return Value::of(Thing::Request);
        }
        self.fetched(value)
    }

    /// What a cell holds in this run.
    fn fetched(&mut self, value: Value) -> Value {
        let Some(cell) = value.cell else { return value };
        if let Some(written) = self.path.slots.get(&Slot::Shared(cell)) {
            return *written;
        }
        self.outcome.cells_read.insert(cell);
        let Some((_, is_filled)) = self.setting.kept.filter(|(kept, _)| *kept == cell) else {
            return value;
        };
        self.outcome.read.get_or_insert(self.at);
        let taint =
            Taint { origin: self.at, form: Form::Holder, source: Source::Kept, is_failed: false };
        Value { truth: Some(is_filled), taint: Some(taint), ..value }
    }

    pub(super) fn member(&mut self, object: Value, key: Name) -> Value {
        let terms = self.code.terms;
        match object.thing {
            _ if object.taint.is_some() => {
                let is_derived =
                    |taint: &Taint| taint.form == Form::Holder && !terms.is_credential(&key);
                let taint = object
                    .taint
                    .map(|taint| if is_derived(&taint) { taint.derived() } else { taint });
                Value { taint, ..object.part() }
            }
            Thing::Headers if terms.is_credential(&key) => {
                self.credential(Form::Secret, Source::Request)
            }
            // A token in a URL is often the operator's own, on its way back from a sign-in page.
            Thing::Query if terms.is_credential(&key) && self.setting.caller != Caller::Anyone => {
                self.credential(Form::Secret, Source::Request)
            }
            Thing::Arguments if terms.is_credential(&key) => {
                self.credential(Form::Secret, Source::Argument)
            }
            Thing::Arguments if key == "params" || key == "arguments" => object,
            Thing::Store => object.cell.and_then(|cell| self.carried(cell.path)).unwrap_or(object),
            Thing::Request => self.of_request(key),
            Thing::Unknown | Thing::Arguments if self.is(Term::Identities, key) => {
                self.of_request(key)
            }
            Thing::Unknown if object.cell.is_none() && self.is(Term::Requests, key) => {
                Value::of(Thing::Request)
            }
            _ => self.fetched(self.code.member(object, key)),
        }
    }

    fn of_request(&mut self, key: Name) -> Value {
        if self.is(Term::Identities, key) {
            self.outcome.reads_carrier = true;
            self.credential(Form::Derived, Source::Request)
        } else if self.is(Term::Headers, key) {
            Value::of(Thing::Headers)
        } else if self.is(Term::Queries, key) {
            Value::of(Thing::Query)
        } else if self.is(Term::Applications, key) {
            Value { cell: Some(Cell::foreign(key)), ..Value::default() }
        } else if key == "arguments" && self.setting.trusts_arguments {
            Value::of(Thing::Arguments)
        } else {
            self.carried(key).unwrap_or(Value::of(Thing::Request))
        }
    }

    pub(super) fn item(&mut self, object: Value, key: Value) -> Value {
        match (key.text(), key.taint, object.taint) {
            (Some(key), None, _) => self.member(object, key),
            (_, Some(_), None) => self.matched(key),
            _ if object.thing == Thing::Headers => Value::default(),
            _ => object.part(),
        }
    }

    /// The result of comparing the value with the right one, or of looking it up among them.
    pub(super) fn matched(&mut self, value: Value) -> Value {
        self.outcome.verifies |= value.is_secret();
        let is_wrong = value.is_secret() && self.setting.caller == Caller::WithWrongCredential;
        let is_failed = is_wrong || value.is_absent();
        Value::verdict(is_failed.then_some(false), value.taint.map(|taint| taint.failed(is_failed)))
    }

    fn binary(&mut self, operator: Operator, left: &'a Expr, right: &'a Expr, span: Span) -> Value {
        let left = self.eval(left);
        match (operator, left.truth) {
            (Operator::And, Some(false)) | (Operator::Or | Operator::Coalesce, Some(true)) => {
                return left;
            }
            _ => {}
        }
        // A status that is compared with is not being sent.
        let refusals = self.outcome.refusals.len();
        let right = self.eval(right);
        self.move_to(span);
        let taint = Taint::either(left.taint, right.taint);
        match operator {
            Operator::And if left.truth.is_some() || right.is_absent() => Value { taint, ..right },
            Operator::And => Value { truth: None, taint, ..right },
            // With a fallback, the value no longer says whether the caller gave one.
            Operator::Or | Operator::Coalesce if left.is_absent() => decided(right, left.taint),
            Operator::Or | Operator::Coalesce => {
                Value { truth: right.truth.filter(|truth| *truth), ..left.join(right) }
            }
            Operator::Equal => {
                self.outcome.refusals.truncate(refusals);
                self.equal(left, right)
            }
            Operator::In => self.contains(right, left),
            Operator::Percent | Operator::Bar => Value::new(None, taint),
            _ => Value::verdict(None, taint.map(|taint| taint.failed(false))),
        }
    }

    pub(super) fn contains(&mut self, whole: Value, part: Value) -> Value {
        match (whole.taint, part.taint) {
            (None, Some(_)) => self.matched(part),
            (None, None) if matches!(whole.thing, Thing::Headers | Thing::Request) => {
                let found = self.item(whole, part);
                Value::verdict(found.truth, found.taint)
            }
            _ => Value::verdict(
                whole.truth.filter(|truth| !truth && whole.taint.is_some()),
                whole.taint,
            ),
        }
    }

    pub(super) fn equal(&mut self, left: Value, right: Value) -> Value {
        let (own, other) = if left.taint.is_some() { (left, right) } else { (right, left) };
        if own.taint.is_none() {
            let named = [left, right].into_iter().filter_map(Value::text);
            let tool = { named }.find(|text| self.known.tools.contains(text));
            return Value::new(
                tool.zip(self.setting.tool).map(|(tested, called)| tested == called),
                None,
            );
        }
        self.outcome.cells_compared.extend(other.cell);
        let is_shape = match other.thing {
            Thing::Text(text) => text.len() < SHORTEST_SECRET || text == "undefined",
            thing => thing == Thing::Number,
        };
        if other.is_absent() && other.taint.is_none() {
            own.negated()
        } else if other.taint.is_some() || (is_shape && !own.is_absent()) {
            Value::verdict(None, Taint::either(own.taint, other.taint))
        } else if is_shape {
            Value::verdict(Some(false), own.taint)
        } else {
            self.matched(own)
        }
    }
}

/// An object made of these values.
pub(super) fn holder(contents: &[Value]) -> Value {
    let has_headers = contents.iter().any(|value| value.thing == Thing::Headers);
    let held = |taint: Taint| Taint { form: taint.form.min(Form::Holder), ..taint };
    match Taint::among(contents) {
        None if has_headers => Value::of(Thing::Headers),
        taint => Value::new(None, taint.map(held)),
    }
}
