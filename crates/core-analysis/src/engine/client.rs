//! What a network client is given beside an address: a credential, or a hook that vets addresses.

use super::effect::Effect;
use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::value::{Arguments, External, Value};
use crate::ir::{Name, name};
use crate::rules::model::Does;

/// Options hold headers, and are no larger than this.
const MAX_OPTION_DEPTH: usize = 2;
const MAX_OPTIONS: usize = 24;

impl Machine<'_> {
    /// A request's credential goes with that request alone. Any other call may leave it in the client.
    pub(super) fn note_options(&mut self, call: &Invocation, is_request: bool) {
        for (key, value) in self.options(call.callee, call.arguments) {
            if matches!(value, Value::Closure(_)) {
                let row = self.library().attributes.of_value(key);
                let is_hook = row.is_some_and(|row| row.does == Does::VetsAddresses);
                self.found.effects.extend(is_hook.then_some(Effect::VetsAddresses));
            } else if !is_request && self.is_credential(key, &value) {
                self.give_credential(call.callee);
            }
        }
    }

    /// Whether a credential is given to this call, or to one that made its receiver.
    pub(super) fn is_signed(&self, call: &Invocation) -> bool {
        let earlier =
            call.callee.chain().filter_map(|it| Some((it.parent.as_ref()?, &it.call.as_ref()?.0)));
        earlier
            .chain([(call.callee, call.arguments)])
            .flat_map(|(callee, arguments)| self.options(callee, arguments))
            .any(|(key, value)| self.is_credential(key, &value))
    }

    /// `session.headers["Authorization"] = value`.
    pub(super) fn note_option_set(&mut self, holder: &Value, key: &Value, value: &Value) {
        if let (Value::External(holder), Value::Str(key)) = (holder, key)
            && self.is_credential(*key, value)
        {
            self.give_credential(holder);
        }
    }

    fn give_credential(&mut self, holder: &External) {
        self.found.effects.extend(holder.makers().map(Effect::SendsCredential));
    }

    fn is_credential(&self, key: Name, value: &Value) -> bool {
        self.rules.vocabulary.promises.credentials.iter().any(|own| own.eq_ignore_ascii_case(&key))
            && !value.possibilities().all(|it| it.is_absent() || matches!(it, Value::Closure(_)))
            && self.taints_within(value).is_empty()
    }

    fn options(&self, callee: &External, arguments: &Arguments) -> Vec<(Name, Value)> {
        let mut options = arguments.named.clone();
        // `header(name, value)` or `bearer_auth(value)`.
        if let [Value::Str(key), value] = &arguments.positional[..] {
            options.push((*key, value.clone()));
        }
        options.extend(arguments.positional.last().map(|value| (callee.word, value.clone())));
        arguments
            .values()
            .for_each(|value| self.add_options(value, MAX_OPTION_DEPTH, &mut options));
        options
    }

    fn add_options(&self, value: &Value, depth: usize, options: &mut Vec<(Name, Value)>) {
        let objects = value.possibilities().filter_map(Value::object).map(|id| self.heap.get(id));
        for object in objects.filter(|it| depth > 0 && it.fields.len() <= MAX_OPTIONS) {
            for (key, cell) in object
                .fields
                .iter()
                .filter(|_| matches!(object.kind, Kind::Record | Kind::Instance))
            {
                options.push((*key, cell.value.clone()));
                // A proxy's options name its host, and their credential goes there.
                if cell.value.object().is_none_or(|id| self.holder(id, name("host")).is_none()) {
                    self.add_options(&cell.value, depth - 1, options);
                }
            }
        }
    }
}
