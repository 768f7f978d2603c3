//! A schema as a finite tree of alternatives, and the values that it gives.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::leaf::{Context, Leaf};
use super::pattern::Pattern;
use super::shape::{Kind, Shape, shapes};
use super::{Fill, Role, World};

/// Required values deeper than this are not built.
const MAX_DEPTH: usize = 16;
/// How deep optional values are built. A schema that is too large is tried again with the next.
const OPTIONAL_DEPTHS: [usize; 4] = [8, 4, 2, 1];
const MAX_FORMS: usize = 1000;
const MAX_ITEMS: usize = 64;
/// Arrays multiply when they nest, so a whole value has its own limit.
const MAX_VALUES: usize = 4096;

/// The forms that a value may take, best first. Empty when none can be built.
#[derive(Default, PartialEq)]
pub(super) struct Node {
    pub(super) forms: Vec<Form>,
}

#[derive(PartialEq)]
pub(super) enum Form {
    Leaf(Leaf),
    Object(Vec<Field>),
    Array(Items),
}

#[derive(PartialEq)]
pub(super) struct Field {
    pub(super) key: String,
    /// The path to it, as people read it.
    pub(super) name: String,
    pub(super) required: bool,
    pub(super) node: Node,
}

#[derive(PartialEq)]
pub(super) struct Items {
    /// The positions of a tuple.
    pub(super) prefix: Vec<Node>,
    pub(super) rest: Node,
    pub(super) length: usize,
}

/// Only objects are kept at the top, since arguments are always one.
pub(super) fn build(schema: &Value, world: &World) -> Node {
    let mut node = Node::default();
    for optional_depth in OPTIONAL_DEPTHS {
        let mut builder = Builder { root: schema, world, optional_depth, forms: 0 };
        node = builder.node(&[schema], &Context::default(), &[], 0);
        if builder.forms < MAX_FORMS {
            break;
        }
    }
    node.forms.retain(|form| matches!(form, Form::Object(_)));
    node
}

struct Builder<'a> {
    root: &'a Value,
    world: &'a World,
    optional_depth: usize,
    forms: usize,
}

impl<'a> Builder<'a> {
    fn node(
        &mut self,
        schemas: &[&'a Value],
        context: &Context<'a>,
        open: &[&'a str],
        depth: usize,
    ) -> Node {
        let mut forms = Vec::new();
        self.forms += 1;
        if depth > MAX_DEPTH || self.forms > 2 * MAX_FORMS {
            return Node { forms };
        }
        let alternatives = shapes(self.root, schemas, open);
        for shape in &alternatives {
            let context = context.with(shape);
            for kind in shape.kinds() {
                if !forms.is_empty() && (depth > self.optional_depth || self.forms > MAX_FORMS) {
                    break;
                }
                self.forms += forms.len().min(1);
                forms.extend(match kind {
                    _ if shape.members().is_some() => self.leaf(shape, kind, &context),
                    Kind::Object => self.object(shape, &alternatives, &context, depth),
                    Kind::Array => self.array(shape, &context, depth),
                    _ => self.leaf(shape, kind, &context),
                });
            }
        }
        Node { forms: simplify(forms) }
    }

    fn leaf(&self, shape: &Shape, kind: Kind, context: &Context) -> Option<Form> {
        Leaf::new(shape, kind, context, self.world).map(Form::Leaf)
    }

    fn object(
        &mut self,
        shape: &Shape<'a>,
        union: &[Shape<'a>],
        context: &Context<'a>,
        depth: usize,
    ) -> Option<Form> {
        let required = required_with_dependents(shape);
        let mut fields = Vec::new();
        for (key, schemas) in shape.properties() {
            let required = required.contains(key);
            let is_affordable = depth < self.optional_depth && self.forms < MAX_FORMS;
            if !required && (!is_affordable || selects_another_branch(key, &schemas, union)) {
                continue;
            }
            let name = if depth == 0 { key.to_owned() } else { format!("{}.{key}", context.name) };
            let context =
                Context { name: name.clone(), variety: context.variety, ..Context::default() };
            let node = self.node(&schemas, &context, &shape.references, depth + 1);
            match (node.forms.is_empty(), required) {
                (false, _) => fields.push(Field { key: key.to_owned(), name, required, node }),
                // At the top, a call with something missing still beats no call.
                (true, true) if depth > 0 => return None,
                (true, _) => {}
            }
        }
        fields.extend(self.map_entries(shape, context, depth));
        let least = shape.at_least("minProperties").map_or(0, |least| least as usize);
        let lacking = least.saturating_sub(fields.iter().filter(|field| field.required).count());
        for field in fields.iter_mut().filter(|field| !field.required).take(lacking) {
            field.required = true;
        }
        Some(Form::Object(fields))
    }

    /// Entries for an object whose keys are the caller's to choose.
    fn map_entries(
        &mut self,
        shape: &Shape<'a>,
        context: &Context<'a>,
        depth: usize,
    ) -> Vec<Field> {
        let patterned = shape.get("patternProperties").and_then(Value::as_object);
        let patterned = patterned.and_then(|all| all.iter().min_by_key(|(pattern, _)| *pattern));
        let values: Vec<_> = match patterned {
            Some((_, schema)) => vec![schema],
            None => shape.all("additionalProperties").collect(),
        };
        let is_typed =
            values.iter().any(|schema| schema.as_object().is_some_and(|it| !it.is_empty()));
        if !is_typed && (depth == 0 || !shape.properties().is_empty()) {
            return Vec::new();
        }
        let count = shape.at_least("minProperties").map_or(1, |it| it as usize).clamp(1, MAX_ITEMS);
        let keys = match patterned.and_then(|(pattern, _)| Pattern::new(pattern)) {
            Some(pattern) => pattern.samples(0).collect::<BTreeSet<_>>().into_iter().collect(),
            None => self.keys(shape, count),
        };
        let name = if depth == 0 { "*".to_owned() } else { format!("{}.*", context.name) };
        let context = Context { name: name.clone(), ..Context::default() };
        let taken = shape.properties();
        let keys = keys.into_iter().filter(|key: &String| !taken.contains_key(key.as_str()));
        let entries = keys.take(count).map(|key| {
            let node = self.node(&values, &context, &shape.references, depth + 1);
            Field { key, name: name.clone(), required: false, node }
        });
        entries.filter(|entry| !entry.node.forms.is_empty()).collect()
    }

    fn keys(&self, shape: &Shape<'a>, count: usize) -> Vec<String> {
        let schemas: Vec<_> = shape.all("propertyNames").collect();
        let context = Context { name: "key".to_owned(), variety: count, ..Context::default() };
        let names = shapes(self.root, &schemas, &[]).into_iter().next();
        let leaf = names.and_then(|names| Leaf::new(&names, Kind::String, &context, self.world));
        let candidates = leaf.into_iter().flat_map(|leaf| leaf.candidates);
        candidates.filter_map(|key| key.as_str().map(str::to_owned)).collect()
    }

    fn array(&mut self, shape: &Shape<'a>, context: &Context<'a>, depth: usize) -> Option<Form> {
        let least = shape.at_least("minItems").map_or(0, |it| it as usize).min(MAX_ITEMS);
        let most = shape.at_most("maxItems").map_or(MAX_ITEMS, |it| it as usize).min(MAX_ITEMS);
        let examples = context.examples.iter().filter_map(|example| example.as_array()).flatten();
        let context = Context {
            name: format!("{}[]", context.name),
            description: context.description,
            examples: examples.take(MAX_ITEMS).collect(),
            variety: least.max(context.variety),
        };
        // Before draft 2020-12, a tuple was written as a list under `items`.
        let old_tuple = shape.get("items").filter(|items| items.is_array());
        let tuple = shape.get("prefixItems").or(old_tuple).and_then(Value::as_array);
        let rest = if old_tuple.is_some() { "additionalItems" } else { "items" };
        let mut item = |schemas: &[_]| self.node(schemas, &context, &shape.references, depth + 1);
        let prefix = tuple.into_iter().flatten().take(most).map(|schema| item(&[schema]));
        let prefix: Vec<_> = prefix.take_while(|node| !node.forms.is_empty()).collect();
        let length = least.max(prefix.len()).max(1).min(most);
        let rest = match length > prefix.len() {
            true => item(&shape.all(rest).collect::<Vec<_>>()),
            false => Node::default(),
        };
        let length = if rest.forms.is_empty() { prefix.len() } else { length };
        (length >= least.min(most)).then_some(Form::Array(Items { prefix, rest, length }))
    }
}

fn required_with_dependents<'a>(shape: &Shape<'a>) -> BTreeSet<&'a str> {
    let mut required = shape.required();
    let rules = shape.all("dependentRequired").chain(shape.all("dependencies"));
    let dependents =
        rules.flat_map(|rules| required.iter().filter_map(|key| rules[key].as_array()));
    let dependents: Vec<_> = dependents.flatten().filter_map(Value::as_str).collect();
    required.extend(dependents);
    required
}

/// In `oneOf: [{required: [a]}, {required: [b]}]`, the branch for `a` must leave `b` out.
fn selects_another_branch(key: &str, schemas: &[&Value], union: &[Shape]) -> bool {
    let is_shared = |other: &Shape| {
        let mut theirs = other.all("properties").filter_map(|properties| properties.get(key));
        theirs.any(|theirs| schemas.iter().any(|&ours| std::ptr::eq(ours, theirs)))
    };
    union.len() > 1 && union.iter().any(|other| is_shared(other) && other.required().contains(key))
}

/// Joins a union's constants into one choice, and keeps null only when nothing else is left.
fn simplify(forms: Vec<Form>) -> Vec<Form> {
    let is_null =
        |form: &Form| matches!(form, Form::Leaf(leaf) if leaf.candidates == [Value::Null]);
    let (nulls, forms): (Vec<_>, Vec<_>) = forms.into_iter().partition(is_null);
    let mut simple: Vec<Form> = Vec::new();
    for form in forms {
        match (simple.last_mut(), form) {
            (Some(Form::Leaf(last)), Form::Leaf(next))
                if last.role == Role::Choice && next.role == Role::Choice =>
            {
                last.absorb(next);
            }
            (_, form) => simple.push(form),
        }
    }
    if simple.is_empty() { nulls } else { simple }
}

impl Form {
    pub(super) fn value(&self, fill: Fill) -> Value {
        self.nth_value(fill, 0, &mut { MAX_VALUES })
    }

    /// `nth` varies the leaves, so that an array's items differ.
    fn nth_value(&self, fill: Fill, nth: usize, budget: &mut usize) -> Value {
        *budget = budget.saturating_sub(1);
        match self {
            Self::Leaf(leaf) => {
                let value = &leaf.candidates[nth % leaf.candidates.len()];
                *budget = budget.saturating_sub(value.as_str().map_or(0, str::len) / 64);
                value.clone()
            }
            Self::Object(fields) => {
                let filled = fields.iter().filter(|field| field.required || fill == Fill::All);
                let entry =
                    |field: &Field| (field.key.clone(), field.node.nth_value(fill, nth, budget));
                filled.map(entry).collect::<Map<_, _>>().into()
            }
            Self::Array(items) => {
                let values = (0..items.length).map_while(|index| {
                    let node = items.prefix.get(index).unwrap_or(&items.rest);
                    (*budget > 0 || index == 0).then(|| node.nth_value(fill, nth + index, budget))
                });
                values.collect()
            }
        }
    }
}

impl Node {
    fn nth_value(&self, fill: Fill, nth: usize, budget: &mut usize) -> Value {
        self.forms.first().map_or(json!(null), |form| form.nth_value(fill, nth, budget))
    }
}
