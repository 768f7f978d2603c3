//! The server's code: what each name stands for.

use std::cell::{OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use super::outline::{Definition, Outline};
use super::value::{Cell, ClassKey, Home, Key, Thing, Value};
use crate::ir::{Expr, FrameId, Function, Name, Parameter, Place, Role, Unit};
use crate::rules::authorization::{Term, Terms};
use crate::source::{FileId, NamespaceId, Project, Site};
use crate::walk::word;

/// Imports and aliases that are followed from one name.
const MAX_HOPS: u32 = 12;

pub(super) struct Code<'a> {
    pub(super) project: &'a Project,
    pub(super) terms: &'a Terms,
    in_server: &'a [bool],
    outlines: Vec<OnceCell<Outline<'a>>>,
    by_name: OnceCell<FxHashMap<Name, Option<Key>>>,
    globals: RefCell<FxHashMap<(NamespaceId, Name), Option<Value>>>,
    refusals: RefCell<FxHashMap<Name, bool>>,
    pub(super) used_once: RefCell<FxHashMap<(Name, bool), Option<bool>>>,
}

impl<'a> Code<'a> {
    pub(super) fn new(project: &'a Project, terms: &'a Terms, in_server: &'a [bool]) -> Self {
        let outlines = project.files.iter().map(|_| OnceCell::new()).collect();
        let (by_name, globals, refusals, used_once) = Default::default();
        Self { project, terms, in_server, outlines, by_name, globals, refusals, used_once }
    }

    pub(super) fn unit(&self, file: FileId) -> &'a Unit {
        &self.project.file(file).unit
    }

    pub(super) fn outline(&self, file: FileId) -> &Outline<'a> {
        self.outlines[file as usize].get_or_init(|| Outline::of(self.unit(file)))
    }

    pub(super) fn function(&self, (file, id): Key) -> &'a Function {
        &self.unit(file).functions[id as usize]
    }

    pub(super) fn site(&self, key: Key) -> Site {
        Site { file: key.0, span: self.function(key).span }
    }

    pub(super) fn name(&self, key: Key) -> Name {
        self.outline(key.0).names.get(&key.1).copied().unwrap_or(self.function(key).name)
    }

    fn files(&self) -> impl Iterator<Item = FileId> {
        (0..).zip(self.in_server).filter_map(|(file, is_in)| is_in.then_some(file))
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = (Key, &'a Function)> {
        let of_file = |file| (0..).map(move |id| (file, id)).zip(&self.unit(file).functions);
        self.files().flat_map(of_file)
    }

    pub(super) fn mentioning(&self, names: &FxHashSet<Name>) -> Vec<Key> {
        let mentions = |function: &Function| function.mentions.iter().any(|n| names.contains(n));
        self.functions().filter(|(_, function)| mentions(function)).map(|(key, _)| key).collect()
    }

    pub(super) fn has_text(&self, term: Term) -> bool {
        let mut texts = self.files().map(|file| &self.project.file(file).text);
        texts.any(|text| self.terms.list(term).iter().any(|marker| text.contains(marker)))
    }

    /// Every run asks this of every name and text that it meets.
    pub(super) fn is_refusal(&self, text: Name) -> bool {
        *self
            .refusals
            .borrow_mut()
            .entry(text)
            .or_insert_with(|| self.terms.says(Term::Refusals, &text))
    }

    pub(super) fn is_top_level(&self, (file, id): Key) -> bool {
        self.unit(file).stages.contains(&id)
    }

    /// The one function of this name, for a receiver of unknown class.
    pub(super) fn only_function(&self, name: Name) -> Option<Key> {
        let index = self.by_name.get_or_init(|| {
            let mut index = FxHashMap::default();
            for (key, function) in self.functions() {
                index.entry(function.name).and_modify(|only| *only = None).or_insert(Some(key));
            }
            index
        });
        *index.get(&name)?
    }

    pub(super) fn class_around(&self, (file, id): Key) -> Option<ClassKey> {
        Some((self.project.file(file).namespace, self.outline(file).class_around(id)?))
    }

    pub(super) fn global(&self, file: FileId, name: Name) -> Value {
        let namespace = self.project.file(file).namespace;
        let foreign = Value { cell: Some(Cell::foreign(name)), ..Value::of(Thing::Foreign) };
        self.in_namespace(namespace, name, MAX_HOPS).unwrap_or(foreign)
    }

    pub(super) fn captured(&self, file: FileId, frame: FrameId, key: Name, name: Name) -> Value {
        let definition = self.outline(file).captured.get(&(frame, key));
        let value = definition.map(|definition| self.defined(file, *definition, MAX_HOPS));
        value.map_or(Value::default(), |value| {
            placed(value, Cell { home: Home::Frame(file, frame), path: name })
        })
    }

    pub(super) fn import(&self, file: FileId, specifier: Name) -> Value {
        match self.project.imported(file, specifier) {
            Some(namespace) => Value::of(Thing::Module(namespace)),
            None => Value { cell: Some(Cell::foreign(specifier)), ..Value::of(Thing::Foreign) },
        }
    }

    pub(super) fn member(&self, object: Value, key: Name) -> Value {
        self.member_within(object, key, MAX_HOPS)
    }

    fn member_within(&self, object: Value, key: Name, hops: u32) -> Value {
        let cell = object.cell.map(|cell| cell.member(key));
        let value = match object.thing {
            Thing::Module(namespace) => return self.export(namespace, key, hops),
            Thing::Class(class) | Thing::Instance(class) => self.class_member(class, key, hops),
            Thing::Foreign if key == "default" => return object,
            Thing::Foreign => Value::of(Thing::Foreign),
            _ => Value::default(),
        };
        cell.map_or(value, |cell| placed(value, cell))
    }

    fn class_member(&self, (namespace, class): ClassKey, key: Name, hops: u32) -> Value {
        let find = |&file: &FileId| {
            let outline = self.outline(file);
            let member = outline.members.get(&(class, key)).or(outline.fields.get(&key))?;
            Some(self.resolve(file, member, hops))
        };
        self.project.namespaces[namespace as usize].files.iter().find_map(find).unwrap_or_default()
    }

    fn export(&self, namespace: NamespaceId, key: Name, hops: u32) -> Value {
        let exported = |&file: &FileId| {
            let value = self.resolve(file, self.outline(file).exports.get(&key)?, hops);
            Some(placed(value, Cell::global(namespace, key)))
        };
        let submodule = self.project.submodule(namespace, &key);
        (self.project.namespaces[namespace as usize].files.iter().find_map(exported))
            .or_else(|| self.in_namespace(namespace, key, hops).filter(|v| *v != Value::default()))
            .or(submodule.map(|submodule| Value::of(Thing::Module(submodule))))
            .unwrap_or_default()
    }

    fn in_namespace(&self, namespace: NamespaceId, name: Name, hops: u32) -> Option<Value> {
        if let Some(known) = self.globals.borrow().get(&(namespace, name)) {
            return *known;
        }
        // The entry stands while the name is resolved, which ends a cycle of imports.
        self.globals.borrow_mut().insert((namespace, name), None);
        let files = &self.project.namespaces[namespace as usize].files;
        let own = |&file: &FileId| {
            let value = self.defined(file, *self.outline(file).globals.get(&name)?, hops);
            Some(placed(value, Cell::global(namespace, name)))
        };
        let inherited = |&file: &FileId| {
            let modules = self.outline(file).wildcards.iter().map(|m| self.resolve(file, m, hops));
            let mut values = modules.map(|module| self.member_within(module, name, hops));
            values.find(|value| *value != Value::default())
        };
        let value = files.iter().find_map(own).or_else(|| files.iter().find_map(inherited));
        self.globals.borrow_mut().insert((namespace, name), value);
        value
    }

    fn defined(&self, file: FileId, (expr, member): Definition, hops: u32) -> Value {
        let value = self.resolve(file, expr, hops);
        member.map_or(value, |key| self.member_within(value, key, hops.saturating_sub(1)))
    }

    pub(super) fn constant(&self, file: FileId, expr: &Expr) -> Value {
        self.resolve(file, expr, MAX_HOPS)
    }

    fn resolve(&self, file: FileId, expr: &Expr, hops: u32) -> Value {
        let Some(hops) = hops.checked_sub(1) else { return Value::default() };
        let (unit, namespace) = (self.unit(file), self.project.file(file).namespace);
        match expr {
            Expr::Str(text) => Value::of(Thing::Text(*text)),
            Expr::Import(specifier) => self.import(file, *specifier),
            Expr::Alias(name) => self.global(file, *name),
            Expr::Variable(id) if matches!(unit.variables[*id as usize].place, Place::Global) => {
                self.global(file, unit.variables[*id as usize].name)
            }
            Expr::Member(object, key, _) => {
                self.member_within(self.resolve(file, object, hops), *key, hops)
            }
            Expr::Closure(id, _) => match self.function((file, *id)) {
                Function { role: Role::Lazy, body, .. } => self.resolve(file, body, hops),
                _ => Value::of(Thing::Function((file, *id))),
            },
            Expr::Class(id) => {
                let name = unit.classes[*id as usize].name;
                Value {
                    cell: Some(Cell::global(namespace, name)),
                    ..Value::of(Thing::Class((namespace, name)))
                }
            }
            Expr::Decorate(_, inner, _) | Expr::Typed(inner, _) | Expr::Return(inner) => {
                self.resolve(file, inner, hops)
            }
            Expr::Call(_) if self.terms.is(Term::Stores, word(unit, expr)) => {
                Value::of(Thing::Store)
            }
            Expr::Call(call) => instance(self.resolve(file, &call.callee, hops)),
            Expr::Record(Some(class), _) => instance(self.resolve(file, class, hops)),
            _ => Value::default(),
        }
    }

    pub(super) fn is_request(&self, file: FileId, parameter: &Parameter) -> bool {
        let kind = parameter.annotation.as_ref().map(|kind| word(self.unit(file), kind));
        let is_named = |name| self.terms.is(Term::Requests, name);
        is_named(parameter.name)
            || kind.is_some_and(is_named)
            || self.terms.is(Term::RawRequests, parameter.name)
    }
}

fn instance(class: Value) -> Value {
    match class.thing {
        Thing::Class(class) => Value::of(Thing::Instance(class)),
        _ => Value::default(),
    }
}

/// A value as it is read from a cell. A shared instance goes by its class, as its methods know it.
fn placed(value: Value, cell: Cell) -> Value {
    let cell = match value.thing {
        Thing::Module(_) | Thing::Function(_) => return value,
        Thing::Instance((namespace, class)) if matches!(cell.home, Home::Module(_)) => {
            Cell::global(namespace, class)
        }
        _ => value.cell.unwrap_or(cell),
    };
    Value { cell: Some(cell), ..value }
}
