//! The candidates for one string, number or choice.

use serde_json::{Map, Value, json};

use super::names::{self, Row, TABLE};
use super::pattern::{MAX_LENGTH, Pattern};
use super::shape::{Kind, Shape};
use super::{Role, World, hints};

const MAX_CANDIDATES: usize = 6;
const MAX_MEMBERS: usize = 24;
const MAX_DESCRIPTION: usize = 1000;
/// The keywords that a slot's schema keeps.
const KEYWORDS: [&str; 13] = [
    "description",
    "default",
    "const",
    "enum",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Leaf {
    pub(super) schema: Value,
    pub(super) role: Role,
    /// Never empty, and best first.
    pub(super) candidates: Vec<Value>,
}

/// What surrounds a value.
#[derive(Clone, Default)]
pub(super) struct Context<'a> {
    /// The path to it, as in `files[].name`.
    pub(super) name: String,
    /// An array's description and examples speak for its items.
    pub(super) description: &'a str,
    pub(super) examples: Vec<&'a Value>,
    /// How many distinct values an array needs.
    pub(super) variety: usize,
}

impl<'a> Context<'a> {
    /// Adds what the value's own schema says.
    pub(super) fn with(&self, shape: &Shape<'a>) -> Self {
        let description = shape.text("description").unwrap_or(self.description);
        let listed = shape.all("examples").filter_map(Value::as_array).flatten();
        let own = shape.all("default").chain(listed).chain(shape.all("example"));
        let examples =
            own.chain(self.examples.iter().copied()).filter(|it| !it.is_null() && is_small(it));
        Self {
            description: &description[..description.floor_char_boundary(MAX_DESCRIPTION)],
            examples: examples.take(MAX_CANDIDATES).collect(),
            ..self.clone()
        }
    }

    fn wanted(&self) -> usize {
        self.variety.max(MAX_CANDIDATES)
    }
}

impl Leaf {
    /// `context` already holds what `shape` says. `None` for an enum without members.
    pub(super) fn new(shape: &Shape, kind: Kind, context: &Context, world: &World) -> Option<Self> {
        let (role, candidates) = match (shape.members(), kind) {
            (Some(members), _) => (Role::Choice, choices(members, context)),
            (_, Kind::Null) => (Role::Choice, vec![Value::Null]),
            (_, Kind::Boolean) => {
                (Role::Choice, choices(vec![&json!(false), &json!(true)], context))
            }
            (_, Kind::Integer | Kind::Number) => {
                (Role::Number, numbers(shape, kind, context, world))
            }
            _ => texts(shape, kind, context, world),
        };
        let stated = KEYWORDS.iter().filter_map(|&key| {
            Some((key.to_owned(), shape.get(key).filter(|it| is_small(it))?.clone()))
        });
        let mut schema: Map<_, _> = stated.collect();
        if kind != Kind::Any {
            schema.insert("type".to_owned(), format!("{kind:?}").to_lowercase().into());
        }
        (!candidates.is_empty()).then(|| Self { schema: schema.into(), role, candidates })
    }

    /// Joins two choices.
    pub(super) fn absorb(&mut self, other: Self) {
        let members = std::mem::take(&mut self.candidates).into_iter().chain(other.candidates);
        self.candidates = distinct(members, MAX_MEMBERS);
        self.schema = json!({ "enum": self.candidates });
    }
}

/// Whether a value from the schema is cheap to copy. References can reach one a thousand times.
fn is_small(value: &Value) -> bool {
    fn room_after(room: usize, value: &Value) -> Option<usize> {
        match value {
            Value::String(text) => room.checked_sub(text.len() + 1),
            Value::Array(items) => items.iter().try_fold(room.checked_sub(1)?, room_after),
            Value::Object(entries) => {
                entries.iter().try_fold(room.checked_sub(1)?, |room, (key, value)| {
                    room_after(room.checked_sub(key.len())?, value)
                })
            }
            _ => room.checked_sub(1),
        }
    }
    room_after(MAX_LENGTH, value).is_some()
}

pub(super) fn distinct(values: impl IntoIterator<Item = Value>, limit: usize) -> Vec<Value> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
        if kept.len() == limit {
            break;
        }
    }
    kept
}

/// The default first and null last.
fn choices(mut members: Vec<&Value>, context: &Context) -> Vec<Value> {
    members.sort_by_key(|member| (member.is_null(), context.examples.first() != Some(member)));
    distinct(
        members.into_iter().take(2 * MAX_MEMBERS).filter(|it| is_small(it)).cloned(),
        MAX_MEMBERS,
    )
}

fn numbers(shape: &Shape, kind: Kind, context: &Context, world: &World) -> Vec<Value> {
    let (low, high) = (shape.at_least("minimum"), shape.at_most("maximum"));
    // Draft 4 marks a bound as exclusive with a flag.
    let flagged = |key, bound: Option<f64>| bound.filter(|_| shape.get(key) == Some(&json!(true)));
    let above = shape.at_least("exclusiveMinimum").or(flagged("exclusiveMinimum", low));
    let below = shape.at_most("exclusiveMaximum").or(flagged("exclusiveMaximum", high));
    let step = shape.at_least("multipleOf").filter(|&step| step > 0.0);
    let is_valid = |&number: &f64| {
        low.is_none_or(|low| number >= low)
            && high.is_none_or(|high| number <= high)
            && above.is_none_or(|above| number > above)
            && below.is_none_or(|below| number < below)
            && step.is_none_or(|step| (number / step - (number / step).round()).abs() < 1e-9)
            && (kind != Kind::Integer || number.fract() == 0.0)
    };
    let row = names::lookup(&TABLE.number, &context.name, context.description);
    let named = row.map(|row| row.values(world)).unwrap_or_default();
    let named: Vec<_> = named.iter().filter_map(Value::as_f64).collect();
    let floor = low.into_iter().chain(above).reduce(f64::max);
    let ceiling = high.into_iter().chain(below).reduce(f64::min);
    let near = named.first().copied().unwrap_or(1.0);
    let near = near.min(ceiling.unwrap_or(f64::MAX)).max(floor.unwrap_or(f64::MIN));
    let unit = step.unwrap_or(1.0);
    let offsets = (0..=context.wanted() + 8).flat_map(|offset| [offset as f64, -(offset as f64)]);
    // Rounded, since three times 0.1 is not 0.3.
    let nearby =
        offsets.map(|offset| (((near / unit).round() + offset) * unit * 1e9).round() / 1e9);
    let between = floor.zip(ceiling).map(|(floor, ceiling)| floor / 2.0 + ceiling / 2.0);
    let examples = context.examples.iter().filter_map(|example| example.as_f64());
    let first = row.is_some_and(|row| row.preferred).then_some(near);
    let ordered = first.into_iter().chain(examples).chain(named).chain(nearby).chain(between);
    let valid = ordered.filter(|number| number.is_finite()).filter(is_valid);
    let candidates = distinct(valid.map(number), context.variety.max(3));
    if candidates.is_empty() { vec![number(near)] } else { candidates }
}

/// A whole number is written without a fraction, which strict decoders refuse for an integer.
pub(super) fn number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e18 { json!(number as i64) } else { json!(number) }
}

fn texts(shape: &Shape, kind: Kind, context: &Context, world: &World) -> (Role, Vec<Value>) {
    let min = shape.at_least("minLength").map_or(0, |min| min as usize).min(MAX_LENGTH);
    let max = shape.at_most("maxLength").map_or(usize::MAX, |max| max as usize);
    let patterns = shape.all("pattern").filter_map(Value::as_str);
    let patterns: Vec<_> = patterns.take(4).filter_map(Pattern::new).collect();
    let is_valid = |value: &Value| match value.as_str() {
        Some(text) => {
            (min..=max).contains(&text.chars().count())
                && patterns.iter().all(|pattern| pattern.is_match(text))
        }
        None => kind == Kind::Any,
    };
    let format = shape.text("format").and_then(|format| TABLE.format.get(format));
    let row = format.or_else(|| names::lookup(&TABLE.text, &context.name, context.description));
    let plausible = plausible(row, format.is_some(), context, world);
    let base = plausible.iter().find_map(|it| it.as_str().filter(|it| !it.is_empty()));
    let base = base.unwrap_or("sample").to_owned();
    let mut candidates = distinct(plausible.into_iter().filter(is_valid), context.wanted());

    let needed = context.variety.max(1);
    if candidates.len() < needed {
        let samples = patterns.iter().flat_map(|pattern| pattern.samples(min));
        let padded = samples.flat_map(|sample| [resize(&sample, min, max), sample]);
        let numbered = (1..=needed).map(|index| resize(&format!("{index}{base}"), min, max));
        let made = padded.chain([resize(&base, min, max)]).chain(numbered).map(Value::from);
        candidates = distinct(candidates.into_iter().chain(made.filter(is_valid)), needed.max(2));
    }
    if candidates.is_empty() {
        candidates.push(resize(&base, min, max).into());
    }
    (row.map_or(Role::Text, |row| row.role), candidates)
}

/// Values that make sense, valid or not.
fn plausible(row: Option<&Row>, has_format: bool, context: &Context, world: &World) -> Vec<Value> {
    let role = row.map_or(Role::Text, |row| row.role);
    let mut named = row.map(|row| row.values(world)).unwrap_or_default();
    // An empty default means "not given", and takes the call past no code.
    let stated = context.examples.iter().filter(|it| **it != "").map(|&it| it.clone());
    let stated: Vec<_> = stated.collect();
    if has_format {
        return [stated, named].concat();
    }
    let date = hints::formatted_date(context.description);
    let described = date.into_iter().chain(hints::examples(context.description)).map(Value::from);
    let described: Vec<_> = described.take(MAX_CANDIDATES - 2).collect();
    let quoted = hints::quoted(context.description).into_iter().take(3).map(Value::from).collect();
    match role {
        // An example names a file that isn't there, but shows the extension that is expected.
        Role::File | Role::Folder => {
            let typed = expected_extension(context.description).filter(|_| role == Role::File);
            named.extend(typed.map(|it| format!("{}/new.{it}", world.workspace).into()));
            [named, stated, described].concat()
        }
        // Ours is known to be answered, or to be harmless.
        Role::Url | Role::Host | Role::Command => {
            let rest = named.split_off(named.len().min(1));
            [stated, named, described, rest].concat()
        }
        _ if row.is_some_and(|row| row.preferred) => [named, stated, described].concat(),
        _ if row.is_none_or(Row::fits_anything) => [stated, described, quoted, named].concat(),
        _ => [stated, described, named, quoted].concat(),
    }
}

fn expected_extension(description: &str) -> Option<&str> {
    hints::lazy_regex!(
        EXTENSION = r"(?-u)(?:^|[\s(*'`]|\w\w)\.([a-z][a-z0-9]{1,4})(?:$|[\s,)'`.])"
    );
    Some(EXTENSION.captures(description)?.get(1)?.as_str())
}

pub(super) fn resize(text: &str, min: usize, max: usize) -> String {
    let length = text.chars().count().max(min.min(MAX_LENGTH)).min(max);
    text.chars().chain(std::iter::repeat('a')).take(length).collect()
}
