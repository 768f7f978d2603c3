//! Imports whose name is computed.

use super::effect::Effect;
use super::machine::Machine;
use super::text::HOLE;
use super::unread::Hidden;
use super::value::Value;
use crate::ir::{Name, name};
use crate::source::{Site, is_code_file, is_data};

/// A name that fits more files than this says too little about which is meant.
const MAX_MODULES: usize = 20;
/// How many calls that only repack a path are looked through.
const MAX_WRAPPERS: usize = 4;

impl Machine<'_> {
    pub(super) fn import_computed(&mut self, specifier: &Value, site: Site) -> Value {
        let modules = specifier.map(|specifier| match specifier {
            _ if specifier.is_absent() => Value::Unset,
            Value::Str(exact) if let Some(own) = self.project.named(site.file, exact) => {
                self.load(own)
            }
            _ => self.import_like(specifier, site),
        });
        modules.or_unknown()
    }

    /// Any module of the project that the known parts of the name fit.
    fn import_like(&mut self, specifier: &Value, site: Site) -> Value {
        let shape = self.written(specifier, MAX_WRAPPERS);
        if is_data(&shape) {
            return Value::Unknown;
        }
        let is_package = shape.starts_with(|c: char| c.is_alphabetic() || c == '@' || c == '_')
            && !is_code_file(&shape);
        if is_package && !shape.contains(HOLE) {
            return self.imported(shape);
        }
        let mut own = self.project.named_like(site.file, &shape.replace(HOLE, "*"));
        if own.is_empty() {
            own.extend(self.project.implied(site.file));
        }
        match own.len() {
            0 if is_package => Value::Unknown,
            1..=MAX_MODULES => {
                Value::any(own.into_iter().map(|module| self.load(module)).collect::<Vec<_>>())
            }
            _ => Value::out_of_sight(name("?"), Hidden::Computed(site)),
        }
    }

    /// No import leads to such a module, so that only this run shows it to be the server's.
    fn load(&mut self, namespace: crate::source::NamespaceId) -> Value {
        let obstructed = self.project.namespaces[namespace as usize].obstructed;
        if self.is_starting() {
            self.found.effects.extend(obstructed.map(Hidden::File).map(Effect::Meets));
        }
        self.module(namespace)
    }

    /// The name or path, also from inside a URL or a loader that was made of it.
    fn written(&self, value: &Value, depth: usize) -> Name {
        let Some(made) = value.external().filter(|_| depth > 0) else {
            return self.text_of(value).shape;
        };
        let given = made.chain().filter_map(|link| link.call.as_ref());
        let texts = given.flat_map(|(arguments, _)| &arguments.positional);
        let texts = texts.map(|value| self.written(value, depth - 1));
        let mut paths = texts.filter(|text| text.contains(['/', '.']));
        paths.next().unwrap_or_else(|| self.text_of(&Value::Unknown).shape)
    }
}
