//! Runs a server's start-up code, to find what it registers.

use mcpgate_model::EntryKind;
use rustc_hash::FxHashSet;

use super::budget::STEPS_PER_FUNCTION;
use super::heap::Kind;
use super::machine::{Frame, Machine};
use super::register::{Identity, Registered, Taker};
use super::value::{Arguments, FunctionKey, Value};
use crate::ir::{CONSTRUCTOR, Name, Role, name};
use crate::rules::library::Library;
use crate::source::Site;

/// How many calls away from a registration a function that nothing calls is still tried.
const CALLER_LEVELS: usize = 4;
const SWEEPS: usize = 4;

impl<'a> Machine<'a> {
    /// Runs every module, then every `main`, then whatever else may register something.
    pub(super) fn start(&mut self) {
        self.registered = Some(Vec::new());
        let words = |library: &Library, word| library.registrations.has_word(word);
        self.promising = self.callers_of(words, CALLER_LEVELS).into_iter().flatten().collect();
        let entries = self.project.entry_files.iter().map(|file| self.project.file(*file));
        // A module that is neither a server's nor connected to one runs only if it is imported.
        let is_core = |file: &crate::source::File| {
            file.imports_sdk(self.rules)
                || file.may_register(self.rules)
                || !file.unit.dispatchers.is_empty()
        };
        let cores =
            (0..).zip(&self.project.files).filter(|(_, file)| is_core(file)).map(|(id, _)| id);
        let connected = self
            .project
            .files
            .iter()
            .zip(self.project.connected(cores))
            .filter(|(_, is_in)| *is_in);
        for file in entries.chain(connected.map(|(file, _)| file)) {
            self.module(file.namespace);
        }
        for file in &self.project.files {
            if let Some(Value::Closure(main)) = self.heap.field(2 * file.namespace, name("main")) {
                self.run_uncalled(main.key);
            }
        }
        self.is_sweeping = true;

        let levels = self.callers_of(words, CALLER_LEVELS);
        for _ in 0..SWEEPS {
            let before = self.index.has_run.len();
            for key in levels.iter().rev().flatten() {
                self.sweep(*key);
            }
            if self.index.has_run.len() == before {
                break;
            }
        }
        let is_named = |this: &mut Self, it: &Registered| {
            let details = this.details(&it.details);
            (it.row.kind, it.row.role) == (EntryKind::Tool, crate::rules::model::Role::Define)
                && !this.names(&details, it.row.kind, &it.handler).is_empty()
        };
        let all = self.registered.replace(Vec::new()).unwrap_or_default();
        let has_named = all.iter().any(|it| is_named(self, it));
        self.registered = Some(all);
        if !has_named {
            levels.iter().take(1).flatten().for_each(|key| self.register_subclasses(*key));
        }
        self.register_implementations();
    }

    /// The functions that mention a word of interest, then their callers by name, and so on.
    pub(super) fn callers_of(
        &self,
        is_wanted: impl Fn(&Library, Name) -> bool,
        levels: usize,
    ) -> Vec<Vec<FunctionKey>> {
        let mut found: Vec<Vec<FunctionKey>> = Vec::new();
        let (mut names, mut seen) = (FxHashSet::default(), FxHashSet::default());
        for level in 0..levels {
            let mut keys = Vec::new();
            for (id, file) in self.project.files.iter().enumerate() {
                let library = self.rules.library(file.language);
                for (index, function) in file.unit.functions.iter().enumerate() {
                    let is_hit = |word: &Name| {
                        if level == 0 { is_wanted(library, *word) } else { names.contains(word) }
                    };
                    let key = (id as u32, index as u32);
                    if function.role != Role::Lazy
                        && function.mentions.iter().any(is_hit)
                        && seen.insert(key)
                    {
                        keys.push(key);
                    }
                }
            }
            // A minifier's one- and two-letter names would link everything to everything.
            names = keys
                .iter()
                .filter_map(|key| self.known_as(*key))
                .filter(|name| name.len() > 2)
                .collect();
            found.push(keys);
        }
        found
    }

    pub(super) fn known_as(&self, key: FunctionKey) -> Option<Name> {
        let Some((closure, own)) =
            self.index.closures.get(&key).or(self.world.index.closures.get(&key))
        else {
            return Some(self.function(key).name);
        };
        match closure {
            Value::Closure(closure) if *own == CONSTRUCTOR || *own == "__init__" => {
                Some(self.declaration(closure.owner?)?.name)
            }
            _ => Some(*own),
        }
    }

    fn sweep(&mut self, key: FunctionKey) {
        let is_handler = |registered: &Registered| matches!(&registered.handler, Value::Closure(c) if c.key == key);
        if self.index.has_run.contains(&key) || self.registered.iter().flatten().any(is_handler) {
            return;
        }
        self.tentatively(|this| this.run_uncalled(key));
    }

    /// A base class may register each of its subclasses, whose names only they know.
    fn register_subclasses(&mut self, key: FunctionKey) {
        let Some((Value::Closure(method), own)) = self.index.closures.get(&key).cloned() else {
            return;
        };
        let all =
            method.owner.and_then(|base| self.index.subclasses.get(&base)).into_iter().flatten();
        let leaves: Vec<_> =
            all.filter(|it| !self.index.subclasses.contains_key(it)).copied().collect();
        let site = Site { file: key.0, span: self.function(key).span };
        for class in leaves {
            self.frame = Frame { file: key.0, ..Frame::default() };
            self.index.has_run.remove(&key);
            self.budgeted(self.startup_allowance(STEPS_PER_FUNCTION), |this| {
                let instance = this.instance(&Value::Object(class)).unwrap_or_default();
                this.tentatively(|this| this.call_method(&instance, own, Arguments::open([]), site))
            });
        }
        self.index.has_run.insert(key);
    }

    pub(super) fn run_uncalled(&mut self, key: FunctionKey) {
        let closure = self.index.closures.get(&key).or(self.world.index.closures.get(&key));
        let Some((Value::Closure(closure), own_name)) = closure.cloned() else { return };
        if self.index.has_run.contains(&key) {
            return;
        }
        self.promising.insert(key);
        self.frame = Frame { file: key.0, ..Frame::default() };
        let site = Site { file: key.0, span: self.function(key).span };
        let allowance = self.startup_allowance(STEPS_PER_FUNCTION);
        self.budgeted(allowance, |this| {
            this.branch(|this| {
                match closure.owner.filter(|_| own_name == CONSTRUCTOR || own_name == "__init__") {
                    Some(class) => this.construct(class, Arguments::open([]), site),
                    None => this.call_closure(&closure, Arguments::open([]), site),
                }
            })
        });
        self.index.has_run.insert(key);
    }

    /// Handlers that are methods of a class which extends the SDK's.
    fn register_implementations(&mut self) {
        for (file, library) in self
            .project
            .files
            .iter()
            .enumerate()
            .map(|(id, f)| (id as u32, self.rules.library(f.language)))
        {
            for row in library.registrations.rows() {
                let Some(method) = row.method.as_deref().map(name) else { continue };
                for class in self.index.methods.get(&method).cloned().unwrap_or_default() {
                    let Some(Value::Closure(function)) = self.heap.field(class, method).cloned()
                    else {
                        continue;
                    };
                    let bases = self.foreign_parents(class);
                    let mut rows = bases
                        .iter()
                        .filter_map(Value::external)
                        .flat_map(|base| library.registrations.all(&base.name, base.word));
                    if function.key.0 != file || !rows.any(|own| std::ptr::eq(own, row)) {
                        continue;
                    }
                    self.frame = Frame { file, ..Frame::default() };
                    let instance =
                        self.instance(&Value::Object(class)).and_then(|instance| instance.object());
                    let handler = instance
                        .and_then(|instance| self.lookup(instance, method))
                        .unwrap_or_default();
                    let site = Site { file, span: self.function(function.key).span };
                    let server = Some(Identity::Object(class));
                    let details = Arguments::of(instance.map(Value::Object));
                    let registered = Registered {
                        row,
                        site,
                        server,
                        details,
                        handler,
                        is_speculative: false,
                        taker: Taker::Unknown,
                    };
                    self.registered.get_or_insert_default().push(registered);
                }
            }
        }
    }

    /// Objects that look like tools, for when the way from them to the SDK was lost.
    pub(super) fn tool_objects(&mut self) -> Vec<(Value, Value, Site)> {
        let mut tools = Vec::new();
        for id in 0..self.heap.next_id() {
            let has = |keys: &[&str]| keys.iter().any(|key| self.holder(id, name(key)).is_some());
            let object = self.heap.get(id);
            let is_data =
                matches!(object.kind, Kind::Record | Kind::Instance) && object.fields.len() >= 2;
            if !(is_data
                && has(&["description"])
                && has(&["name"])
                && has(super::declaration::SCHEMA_KEYS))
            {
                continue;
            }
            let tool = Value::Object(id);
            if let Some(handler @ Value::Closure(_)) = self.handler_of(&tool)
                && let Value::Closure(closure) = &handler
            {
                let site = Site { file: closure.key.0, span: self.function(closure.key).span };
                tools.push((tool, handler, site));
            }
        }
        tools
    }

    pub(super) fn row_for_tools(
        &self,
        site: Site,
    ) -> Option<&'a crate::rules::model::Registration> {
        let rows = self.rules.library(self.project.file(site.file).language).registrations.rows();
        rows.iter().find(|row| {
            row.kind == EntryKind::Tool && row.role == crate::rules::model::Role::Define
        })
    }
}
