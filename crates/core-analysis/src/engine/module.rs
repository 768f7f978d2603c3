//! Modules: running their top-level code, and finding names in them.

use std::sync::LazyLock;

use super::heap::{Kind, ObjectId};
use super::machine::{Frame, Machine, State};
use super::unread::Hidden;
use super::value::{Closure, External, FunctionKey, Scopes, Value};
use crate::front::Semantics;
use crate::ir::{Expr, Name, name};
use crate::source::{FileId, NamespaceId};

/// A statement that starts the whole server earns more as it goes.
const STEPS_PER_STATEMENT: u64 = 20_000;
/// A property of a bundled module's body.
const HAS_RUN: &str = "<has run>";

impl<'a> Machine<'a> {
    pub(super) fn globals(&self) -> ObjectId {
        2 * self.project.file(self.frame.file).namespace
    }

    pub(super) fn exports(&self) -> ObjectId {
        self.globals() + ObjectId::from(self.semantics().exports_are_apart)
    }

    pub(super) fn import(&mut self, specifier: Name) -> Value {
        let file = self.frame.file;
        match self.project.imported(file, specifier) {
            Some(namespace) => self.module(namespace),
            None if self.project.file(file).missing.contains(&specifier) => {
                Value::out_of_sight(specifier, Hidden::Missing(file, specifier))
            }
            None => self.imported(specifier),
        }
    }

    /// A module from outside the project.
    pub(super) fn imported(&self, specifier: Name) -> Value {
        let own = self.named(specifier.strip_prefix("node:").map_or(specifier, name));
        Value::External(External { import: Some((self.frame.file, specifier)), ..own }.into())
    }

    /// What importing the namespace gives, after running it if it has not run.
    pub(super) fn module(&mut self, namespace: NamespaceId) -> Value {
        let globals = 2 * namespace;
        let files = &self.project.namespaces[namespace as usize].files;
        if let [only] = files[..]
            && self.project.file(only).is_blank()
        {
            return Value::out_of_sight(name(&self.project.file(only).path), Hidden::File(only));
        }
        let is_script = files
            .iter()
            .any(|file| Semantics::of(self.project.file(*file).language).exports_are_apart);
        // A module's `is_loose` says that it has begun to run.
        if !self.heap.get(globals).is_loose
            && let Some(package) = self.project.package_of(namespace)
        {
            self.module(package);
        }
        if !self.heap.get(globals).is_loose {
            self.heap.get_mut(globals).is_loose = true;
            if is_script {
                let module = self.heap.create(Kind::Record);
                self.heap.replace(module, name("exports"), Value::Object(globals + 1));
                self.heap.replace(globals, name("exports"), Value::Object(globals + 1));
                self.heap.replace(globals, name("<module>"), Value::Object(module));
                self.heap.replace(globals, name("module"), Value::Object(module));
            }
            self.step(|this| this.as_module(|this| this.run_files(files)));
        }
        let module = self.heap.field(globals, name("<module>")).and_then(Value::object);
        let exports = module.and_then(|module| self.heap.field(module, name("exports")));
        exports.cloned().unwrap_or(Value::Object(globals))
    }

    /// A module runs once whoever imports it, so its writes are certain and its budget its own.
    fn as_module(&mut self, run: impl FnOnce(&mut Self)) -> Value {
        let outer = (std::mem::take(&mut self.frame), std::mem::take(&mut self.stack));
        let (start, limit) = (self.spent(), std::mem::replace(&mut self.step_limit, u64::MAX));
        let branches =
            (std::mem::take(&mut self.heap.branch_start), std::mem::take(&mut self.open_forks));
        let callbacks = std::mem::take(&mut self.callbacks);
        run(self);
        (self.heap.branch_start, self.open_forks) = branches;
        self.step_limit = limit.saturating_add(self.spent().saturating_sub(start));
        ((self.frame, self.stack), self.callbacks) = (outer, callbacks);
        Value::Null
    }

    fn run_files(&mut self, files: &[FileId]) {
        let project = self.project;
        let stages = files.iter().map(|file| project.file(*file).unit.stages.len()).max();
        for stage in 0..stages.unwrap_or_default() {
            for &file in files {
                if let Some(&id) = project.file(file).unit.stages.get(stage) {
                    self.run_top_level((file, id), None);
                }
            }
        }
    }

    fn run_top_level(&mut self, key: FunctionKey, scopes: Scopes) {
        let function = self.function(key);
        let state =
            State { slots: vec![Value::Unset; function.slots as usize], ..State::default() };
        self.frame = Frame { file: key.0, state, scopes, ..Frame::default() };
        self.enter_scope(function.frame);
        let statements = match &function.body {
            Expr::Block(statements) => &statements[..],
            only => std::slice::from_ref(only),
        };
        for statement in statements {
            let allowance = self.startup_allowance(STEPS_PER_STATEMENT);
            self.budgeted(allowance, |this| this.eval(statement));
            self.frame.state.facts.clear();
        }
    }

    /// A bundler wraps each module in a function, alone or under its file's name.
    pub(super) fn module_body(&mut self, given: &Value) -> Value {
        let named = given.object().and_then(|id| self.heap.get(id).values().next());
        let body = named.unwrap_or(given).clone();
        if let Value::Closure(closure) = &body {
            self.heap.replace(closure.object, name(HAS_RUN), Value::Bool(false));
        }
        body
    }

    /// None for a function that is no module's body.
    pub(super) fn run_module_body(&mut self, body: &Closure) -> Option<Value> {
        static KEY: LazyLock<Name> = LazyLock::new(|| name(HAS_RUN));
        if matches!(self.heap.field(body.object, *KEY)?, Value::Bool(true)) {
            return Some(Value::Null);
        }
        self.heap.replace(body.object, *KEY, Value::Bool(true));
        self.index.has_run.insert(body.key);
        Some(self.as_module(|this| this.run_top_level(body.key, body.scopes.clone())))
    }

    /// `import x from "m"` gives a CommonJS module itself.
    pub(super) fn default_export(&mut self, module: Value) -> Value {
        module.object().and_then(|id| self.lookup(id, name("default"))).unwrap_or(module)
    }

    /// In a cycle of imports, a module may have yet to define the name. The real order can be
    /// another, since imports that are only for a type checker are run here too.
    pub(super) fn unpacked_member(&mut self, holder: &Value, key: Name) -> Value {
        match (self.member(holder, key), holder) {
            (Value::Unknown, &Value::Object(id))
                if self.heap.get(id).kind == Kind::Module
                    && id != self.exports()
                    && self.holder(id, key).is_none() =>
            {
                Value::Alias(id, key)
            }
            (member, _) => member,
        }
    }

    pub(super) fn missing_export(&mut self, module: ObjectId, key: Name) -> Value {
        if let Some(namespace) = self.project.submodule(module / 2, &key) {
            return self.module(namespace);
        }
        if key == "default" {
            return Value::Object(module);
        }
        let wildcards = self.foreign_parents(module);
        let wildcard = wildcards.iter().find(|it| it.hidden().is_some()).or(wildcards.first());
        match (self.why_lacking(module, key), wildcard) {
            (Some(why), _) => Value::out_of_sight(key, why),
            (None, Some(wildcard)) => self.member(wildcard, key),
            (None, None) => Value::Unknown,
        }
    }

    /// A name that a module lacks was in a part that could not be read, or is that of a submodule
    /// which is not there.
    fn why_lacking(&self, module: ObjectId, key: Name) -> Option<Hidden> {
        let damaged = |id: ObjectId| self.project.namespaces.get(id as usize / 2)?.obstructed;
        if let Some(file) = self.lineage(module).into_iter().find_map(damaged) {
            return Some(Hidden::File(file));
        }
        let file = self.project.file(*self.project.namespaces[module as usize / 2].files.first()?);
        let is_missing = file.path.ends_with("__init__.py")
            && !key.starts_with("__")
            && self.heap.get(module).parents.is_empty()
            && !["__getattr__", "globals()", &key].iter().any(|word| file.text.contains(word));
        is_missing.then_some(Hidden::Missing(self.frame.file, key))
    }

    /// A name that the module does not declare: from a wildcard import, a sibling crate, or built in.
    pub(super) fn undeclared(&mut self, key: Name) -> Value {
        let globals = self.globals();
        if !self.heap.get(globals).parents.is_empty() {
            if let Some(value) = self.lookup(globals, key) {
                return value;
            }
            let library = self.library();
            for wildcard in self.foreign_parents(globals).iter().filter_map(Value::external) {
                if let Some(why) = wildcard.hidden.filter(|_| !library.calls.has_word(key)) {
                    return Value::out_of_sight(key, why);
                }
                let full = format!("{}.{key}", wildcard.name);
                let is_type = key.starts_with(char::is_uppercase) && !library.calls.has_word(key);
                if library.sinks.find(&full, key).is_some()
                    || (is_type && self.semantics().names_packages_freely)
                {
                    return self.external(name(&full));
                }
            }
        }
        match self.semantics().names_packages_freely {
            true => self.import(key),
            false => self.external(key),
        }
    }
}
