//! The leaves of a schema, as places that can be read and changed in a call's arguments.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::leaf::Leaf;
use super::tree::{self, Field, Form, Node};
use super::{Fill, Role, World};

const MAX_SLOTS: usize = 128;

/// One value in a call's arguments.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) path: SlotPath,
    /// `target.name`, `files[]`, or `env.*` for a map's value. Branches of a union may share one.
    pub(crate) name: String,
    /// The leaf's own keywords, with references and combinators resolved.
    pub(crate) schema: Value,
    /// Whether `Fill::Required` gives it a value.
    pub(crate) required: bool,
    pub(crate) role: Role,
    /// Valid values, best first. Never empty.
    pub(crate) candidates: Vec<Value>,
}

/// The way from the arguments to a slot, with what it takes to build that way.
#[derive(Clone, Debug, Default)]
pub(crate) struct SlotPath(Vec<(Arc<Container>, Step)>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Index(usize),
    /// The key itself of a new entry, whose value this is.
    NewKey(Value),
}

/// An object or array on the way to a slot.
#[derive(Debug, Default)]
struct Container {
    /// Its smallest valid value.
    skeleton: Value,
    /// For one of several objects in a union: all its keys, each with its values if they are listed.
    branch: Option<Vec<(String, Option<Vec<Value>>)>>,
    /// The keys that only the union's other objects have.
    foreign: Vec<String>,
    /// The keys that all of the union's objects define alike.
    shared: Vec<String>,
}

/// Required slots first, then the shallow ones, then by name.
pub(crate) fn slots(schema: &Value, world: &World) -> Vec<Slot> {
    let mut found = Vec::new();
    collect(&tree::build(schema, world), &SlotPath::default(), "", true, &mut found);
    found.sort_by_key(|slot| (!slot.required, slot.path.0.len()));
    let mut slots: Vec<Slot> = Vec::new();
    for slot in found {
        if slots.len() < MAX_SLOTS && !slots.iter().any(|earlier| earlier.covers(&slot)) {
            slots.push(slot);
        }
    }
    slots
}

fn collect(node: &Node, path: &SlotPath, name: &str, required: bool, found: &mut Vec<Slot>) {
    for (index, form) in node.forms.iter().enumerate() {
        let required = required && index == 0;
        let container = || Arc::new(Container::new(form, node));
        let extended = |container: &Arc<Container>, step| {
            SlotPath(path.0.iter().cloned().chain([(container.clone(), step)]).collect())
        };
        match form {
            Form::Leaf(Leaf { schema, role, candidates }) => found.push(Slot {
                path: path.clone(),
                name: name.to_owned(),
                schema: schema.clone(),
                required,
                role: *role,
                candidates: candidates.clone(),
            }),
            Form::Object(fields) => {
                let container = container();
                for field in fields {
                    let path = extended(&container, Step::Key(field.key.clone()));
                    collect(&field.node, &path, &field.name, required && field.required, found);
                }
            }
            Form::Array(items) => {
                let (container, name) = (container(), format!("{name}[]"));
                for (index, item) in items.prefix.iter().chain([&items.rest]).enumerate() {
                    collect(
                        item,
                        &extended(&container, Step::Index(index)),
                        &name,
                        required,
                        found,
                    );
                }
            }
        }
    }
}

impl Container {
    fn new(form: &Form, union: &Node) -> Self {
        let skeleton = form.value(Fill::Required);
        let objects = union.forms.iter().filter_map(|form| match form {
            Form::Object(fields) => Some(fields),
            _ => None,
        });
        let (Form::Object(fields), 2..) = (form, objects.clone().count()) else {
            return Self { skeleton, ..Self::default() };
        };
        let members = |field: &Field| match &field.node.forms[..] {
            [Form::Leaf(leaf)] if leaf.role == Role::Choice => Some(leaf.candidates.clone()),
            _ => None,
        };
        let branch = fields.iter().map(|field| (field.key.clone(), members(field))).collect();
        let is_in = |other: &Vec<Field>, field: &Field| {
            other.iter().any(|theirs| theirs.key == field.key && theirs.node == field.node)
        };
        let shared = fields.iter().filter(|field| objects.clone().all(|other| is_in(other, field)));
        let shared = shared.map(|field| field.key.clone()).collect();
        let keys = objects.flatten().map(|field| field.key.clone());
        let foreign = keys.filter(|key| fields.iter().all(|own| own.key != *key)).collect();
        Self { skeleton, branch: Some(branch), foreign, shared }
    }

    /// The keys whose one allowed value tells this branch from the others.
    fn tags(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.branch.iter().flatten().filter_map(|(key, members)| match members.as_deref() {
            Some([tag]) => Some((key, tag)),
            _ => None,
        })
    }

    fn is_tagged_otherwise(&self, object: &Map<String, Value>) -> bool {
        self.branch.iter().flatten().any(|(key, members)| {
            members.as_ref().zip(object.get(key)).is_some_and(|(all, value)| !all.contains(value))
        })
    }

    /// Makes `value` this kind of container, keeping as much of it as stays valid.
    fn adapt(&self, value: &mut Value) {
        match (&mut *value, &self.skeleton) {
            (Value::Object(object), Value::Object(skeleton)) if self.branch.is_some() => {
                let is_other = self.is_tagged_otherwise(object)
                    || self.foreign.iter().any(|key| object.contains_key(key));
                if is_other {
                    object.retain(|key, _| self.shared.contains(key));
                }
                for (key, required) in skeleton {
                    object.entry(key).or_insert_with(|| required.clone());
                }
            }
            (Value::Array(items), Value::Array(skeleton)) => {
                items.extend(skeleton.iter().skip(items.len()).cloned());
            }
            (Value::Object(_), Value::Object(_)) => {}
            _ => *value = self.skeleton.clone(),
        }
    }
}

impl Slot {
    /// Whether any string may be sent here, as far as its type goes.
    pub(crate) fn is_free_text(&self) -> bool {
        !matches!(self.role, Role::Choice | Role::Number)
    }

    /// For a map's value, the place of its key.
    pub(crate) fn key(&self) -> Option<Self> {
        let mut path = self.name.ends_with(".*").then(|| self.path.clone())?;
        path.0.last_mut()?.1 = Step::NewKey(self.candidates.first()?.clone());
        let (schema, candidates) = (Value::Null, vec!["sample".into()]);
        Some(Self {
            path,
            name: self.name.clone(),
            schema,
            required: false,
            role: Role::Text,
            candidates,
        })
    }

    /// `None` when the arguments leave it out, or take another branch of a union.
    pub(crate) fn get<'a>(&self, arguments: &'a Value) -> Option<&'a Value> {
        self.path.0.iter().try_fold(arguments, |value, (container, step)| match (step, value) {
            (Step::Key(_), Value::Object(object)) if container.is_tagged_otherwise(object) => None,
            (Step::Key(key), _) => value.get(key),
            (Step::Index(index), _) => value.get(index),
            (Step::NewKey(_), _) => None,
        })
    }

    /// A copy with this slot changed. Missing parents are made with their required properties, and
    /// a union is switched to this slot's branch.
    pub(crate) fn set(&self, arguments: &Value, value: Value) -> Value {
        let mut changed = arguments.clone();
        let mut place = &mut changed;
        for (container, step) in &self.path.0 {
            container.adapt(place);
            if let (Step::Index(index), Value::Array(items)) = (step, &mut *place) {
                items.resize(items.len().max(index + 1), Value::Null);
            }
            place = match step {
                Step::Key(key) => &mut place[key],
                Step::Index(index) => &mut place[index],
                Step::NewKey(entry) => {
                    place[value.as_str().unwrap_or_default()] = entry.clone();
                    return changed;
                }
            };
        }
        *place = value;
        changed
    }

    /// A copy without this slot. For an array's item, the whole array goes.
    pub(crate) fn remove(&self, arguments: &Value) -> Value {
        self.remove_key(arguments, self.keys().count().saturating_sub(1))
    }

    /// A copy without the `nth` key on the way to this slot.
    pub(super) fn remove_key(&self, arguments: &Value, nth: usize) -> Value {
        let mut changed = arguments.clone();
        let mut place = self.get(arguments).and(Some(&mut changed));
        let mut keys = 0;
        for (_, step) in &self.path.0 {
            place = match (step, place) {
                (Step::Key(key), Some(Value::Object(object))) if keys == nth => {
                    object.shift_remove(key);
                    break;
                }
                (Step::Key(key), parent) => {
                    keys += 1;
                    parent.and_then(|parent| parent.get_mut(key))
                }
                (Step::Index(index), parent) => parent.and_then(|parent| parent.get_mut(index)),
                (Step::NewKey(_), _) => None,
            };
        }
        changed
    }

    /// The property names on the way to this slot.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.path.0.iter().filter_map(|(_, step)| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) | Step::NewKey(_) => None,
        })
    }

    /// Differently tagged branches run different code, so the same leaf in each is its own slot.
    fn covers(&self, other: &Self) -> bool {
        let mut steps = self.path.0.iter().zip(&other.path.0);
        self.name == other.name
            && self.schema == other.schema
            && steps.all(|(ours, theirs)| ours.1 == theirs.1 && ours.0.tags().eq(theirs.0.tags()))
    }
}
