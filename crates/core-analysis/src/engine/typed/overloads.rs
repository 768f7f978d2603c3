//! Functions of one name, and the arguments that choose among them.

use crate::engine::heap::{Kind, ObjectId};
use crate::engine::machine::Machine;
use crate::engine::value::{Arguments, Closure, Value};
use crate::ir::{CONSTRUCTOR, Function, Name, Parameter, ParameterKind, Pattern, Role};
use crate::rules::model::Meaning;

impl<'a> Machine<'a> {
    /// Gives a class or a package a member. A function joins the others of its name.
    pub(in crate::engine) fn add_member(&mut self, id: ObjectId, key: Name, value: Value) {
        let is_plain = |it: &Value| matches!(it, Value::Closure(it) if self.function(it.key).role == Role::Plain);
        let has_overloads =
            self.semantics().resolves_by_type && is_plain(&value) && !key.starts_with("<f");
        let earlier = self.heap.field(id, key).filter(|_| has_overloads);
        let earlier = earlier.map_or(Value::Unset, |earlier| earlier.filter(is_plain));
        self.heap.replace(id, key, earlier.join(value));
    }

    /// A method hides only those of its bases that take as many arguments.
    pub(in crate::engine) fn inherit_overloads(&mut self, class: ObjectId) {
        let count = |this: &Self, method: &Value| match method {
            Value::Closure(it) if this.function(it.key).role == Role::Plain => {
                Some(this.function(it.key).parameters.len())
            }
            _ => None,
        };
        let keys = self.keys(class);
        for base in self.lineage(class).into_iter().skip(1) {
            for key in keys.iter().filter(|key| **key != CONSTRUCTOR) {
                let (Some(own), Some(inherited)) =
                    (self.heap.field(class, *key), self.heap.field(base, *key))
                else {
                    continue;
                };
                let counts: Option<Vec<_>> =
                    own.possibilities().map(|it| count(self, it)).collect();
                let is_new = |it: &Value| {
                    counts.as_ref().zip(count(self, it)).is_some_and(|(own, it)| !own.contains(&it))
                };
                let all = own.clone().join(inherited.filter(is_new));
                self.heap.replace(class, *key, all);
            }
        }
    }

    /// The overloads that the arguments fit: by their number and then, where they show it, their type.
    pub(in crate::engine) fn fitting(&mut self, callee: &Value, arguments: &Arguments) -> Value {
        let mut chosen = callee.clone();
        for by_type in [false, true] {
            let fitting = chosen.map(|it| match it {
                Value::Closure(function) if !self.fits(function, arguments, by_type) => {
                    Value::Unset
                }
                other => other.clone(),
            });
            match fitting {
                Value::Unset => break,
                Value::Union(_) => chosen = fitting,
                only => return only,
            }
        }
        chosen
    }

    pub(super) fn fits(
        &mut self,
        function: &Closure,
        arguments: &Arguments,
        by_type: bool,
    ) -> bool {
        let parameters = written(self.function(function.key));
        let is_single = |it: &&Parameter| it.kind == ParameterKind::Single;
        let required = parameters
            .iter()
            .filter(is_single)
            .filter(|it| !matches!(it.pattern, Pattern::Default(..)));
        let given = arguments.positional.len()
            + arguments.named.iter().filter(|(key, _)| !key.starts_with('<')).count();
        let has_count = (given >= required.count() || arguments.more.is_some())
            && (given <= parameters.len() || !parameters.iter().all(|it| is_single(&it)));
        if !has_count || !by_type {
            return has_count;
        }
        let kinds = self.signature(function);
        let is_of = |(value, (_, kind, _)): (&Value, &(Name, Value, _))| {
            let mut present = value.possibilities().filter(|it| !it.is_absent()).peekable();
            present.peek().is_none() || present.any(|it| self.may_be_of(it, &self.unwrapped(kind)))
        };
        arguments.positional.iter().zip(&kinds).all(is_of)
    }

    fn may_be_of(&self, value: &Value, kind: &Value) -> bool {
        let meaning = kind.external().and_then(|kind| self.meaning(kind));
        let is_text =
            matches!(value, Value::Str(_) | Value::Text(_)) && !value.taints().any(|it| it.is_raw);
        match (value, kind.object()) {
            (Value::Object(id), Some(class)) => {
                self.lineage(*id).contains(&class) || self.heap.get(*id).kind == Kind::Record
            }
            (_, Some(class)) => {
                self.is_enum(class)
                    || !is_text && !matches!(value, Value::Number(_) | Value::Bool(_))
            }
            (Value::Object(_) | Value::Closure(_), None) => match meaning {
                Some(Meaning::String | Meaning::Number | Meaning::Boolean) => false,
                Some(Meaning::Array) => self.is_list(value),
                _ => true,
            },
            (Value::Number(_) | Value::Bool(_), None) => {
                !matches!(meaning, Some(Meaning::String | Meaning::Array))
            }
            _ => {
                !is_text
                    || !matches!(meaning, Some(Meaning::Number | Meaning::Boolean | Meaning::Array))
            }
        }
    }

    /// An array may stand for all the variable arguments, and a lambda after the others is the last.
    pub(in crate::engine) fn arrange(&mut self, function: &Closure, arguments: &mut Arguments) {
        let parameters = written(self.function(function.key));
        let (Some(parameter), Some(last)) =
            (parameters.last(), arguments.positional.last().cloned())
        else {
            return;
        };
        let count = arguments.positional.len();
        if parameter.kind == ParameterKind::Rest && !parameter.name.starts_with('<') {
            if count == parameters.len() && self.is_list(&last) {
                arguments.positional.pop();
                self.spread(&last, arguments);
            }
        } else if parameter.kind == ParameterKind::Single
            && matches!(last, Value::Closure(_))
            && parameter.annotation.is_none()
            && arguments.more.is_none()
            && arguments.named(&parameter.name).is_none()
        {
            arguments.named.extend(arguments.positional.pop().map(|last| (parameter.name, last)));
        }
    }
}

/// The parameters without the one for hidden arguments.
fn written(function: &Function) -> &[Parameter] {
    match &function.parameters[..] {
        [written @ .., last] if last.kind == ParameterKind::Keywords => written,
        all => all,
    }
}
