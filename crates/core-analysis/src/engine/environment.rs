//! Environment variables, and the constants that parameters are compared with.

use mcpgate_model::Capability;

use super::effect::Effect;
use super::fact::Fact;
use super::heap::ObjectId;
use super::library::Invocation;
use super::machine::Machine;
use super::text::Text;
use super::value::{External, Value};
use crate::Variable;
use crate::ir::{Name, name};
use crate::rules::model::Does;
use crate::source::Site;

/// The first module's object also keeps the variables that were set to some input.
const VARIABLES: ObjectId = 0;

impl<'a> Machine<'a> {
    pub(super) fn is_environment(&self, external: &External) -> bool {
        let attributes = &self.library().attributes;
        external.call.is_none()
            && attributes.has_word(external.word)
            && attributes
                .find(&external.name, external.word)
                .is_some_and(|row| row.does == Does::Environment)
    }

    /// The value of the variable that `key` names.
    pub(super) fn variable(&mut self, key: &Value, is_required: bool, site: Site) -> Value {
        self.found.note(Effect::Uses(Capability::EnvAccess, site));
        let value = key.map(|key| {
            let variable = key.constant().filter(|key| is_variable_name(key));
            if let Some(variable) = variable {
                self.note_variable(variable).required |= is_required && self.open_forks == 0;
            }
            let set = variable.and_then(|key| self.heap.field(VARIABLES, field_of(key))).cloned();
            Value::from(Text { variable, ..Text::unknown() }).join(set.unwrap_or(Value::Unset))
        });
        value.or_unknown()
    }

    pub(super) fn set_variable(&mut self, key: &Value, value: &Value) {
        if let Some(key) = key.constant().filter(|_| value.is_tainted()) {
            self.heap.set(VARIABLES, field_of(key), value.clone());
        }
    }

    pub(super) fn variable_call(
        &mut self,
        key: Option<&Value>,
        default: Option<&Value>,
        call: &Invocation,
    ) -> Value {
        let Some(key) = key else {
            return Value::External(self.result_of(call.callee, call.arguments.clone(), call.site));
        };
        let names =
            if key.object().is_some() { Value::any(self.items(key).0) } else { key.clone() };
        let value = self.variable(&names, false, call.site);
        match default.or(call.arguments.named("default")) {
            Some(default) => self.with_default(value, |_| default.clone()),
            None => value,
        }
    }

    fn note_variable(&mut self, variable: Name) -> &mut Variable {
        let new = || {
            (
                Variable { name: variable.to_string(), default: None, required: false },
                self.frame.file,
            )
        };
        &mut self.found.variables.entry(variable).or_insert_with(new).0
    }

    pub(super) fn note_default(&mut self, value: &Value, default: &Value) {
        let default = match default {
            Value::Str(text) if !text.is_empty() => text.to_string(),
            Value::Number(Some(number)) => number.to_string(),
            Value::Bool(flag) => flag.to_string(),
            _ => return,
        };
        for value in value.possibilities() {
            if let Value::Text(text) = value
                && let Some(variable) = text.variable
            {
                self.note_variable(variable).default.get_or_insert_with(|| default.clone());
            }
        }
    }

    /// One branch failed, so the variables that are set on the other are needed.
    pub(super) fn note_required(&mut self, survivor: &[Fact]) {
        for fact in survivor {
            if let Fact::IsSet(variable) = fact {
                self.note_variable(*variable).required = true;
            }
        }
    }

    /// A settings class reads one variable for each field.
    pub(super) fn note_settings(&mut self, class: ObjectId) {
        let options = ["model_config", "Config"].map(|key| self.lookup(class, name(key)));
        let prefixes: Vec<_> = options
            .iter()
            .flatten()
            .map(|options| self.member(options, name("env_prefix")))
            .collect();
        let prefix = prefixes.iter().find_map(Value::constant).unwrap_or_default();
        for (owner, field) in
            self.fields(class).into_iter().filter(|(_, field)| field.name != "model_config")
        {
            let wire = self.wire_name(owner, field);
            let variable = if wire == field.name {
                format!("{prefix}{wire}").to_uppercase()
            } else {
                wire.to_string()
            };
            let default = self.field_default(owner, field.name);
            self.note_setting(&variable, default);
        }
    }

    /// None when the field has no default.
    pub(super) fn field_default(&self, class: ObjectId, field: Name) -> Option<Value> {
        let value = self.heap.field(class, field)?;
        let Some((call, _)) = value.external().and_then(|options| options.call.as_ref()) else {
            return Some(value.clone());
        };
        let first = call.positional.first().filter(|first| !matches!(first, Value::Unknown));
        first.or(call.named("default")).or(call.named("default_factory")).cloned()
    }

    pub(super) fn note_setting(&mut self, variable: &str, default: Option<Value>) {
        if is_variable_name(variable) {
            self.note_variable(name(variable)).required |= default.is_none();
            let value = Text { variable: Some(name(variable)), ..Text::unknown() }.into();
            self.note_default(&value, &default.unwrap_or_default());
        }
    }

    pub(super) fn note_constants(&mut self, input: &Value, constants: &[Name]) {
        for taint in input.taints() {
            let usable = constants.iter().filter(|constant| !constant.is_empty());
            self.found
                .effects
                .extend(usable.map(|it| Effect::Compares(taint.subject.parameter, *it)));
        }
    }
}

fn field_of(variable: Name) -> Name {
    name(&["<env>", &variable].concat())
}

fn is_variable_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
