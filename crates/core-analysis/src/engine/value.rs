//! Abstract values.

use std::sync::Arc;

use super::caller::{Carried, Sign};
use super::fact::{self, Fact, Test};
use super::heap::ObjectId;
use super::text::{HOLE, Taint, Text};
use super::unread::Hidden;
use super::work::charge;
use crate::ir::{FrameId, FunctionId, Name, name};
use crate::source::{FileId, Site};

/// Past this many possibilities, further constants are folded into `Unknown`.
const MAX_CONSTANTS: usize = 24;
/// Past this many, the results of one call of a library are one.
const MAX_CALLS_APART: usize = 4;
/// Past this many, further objects and functions are out of sight.
const MAX_CHOICES: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) enum Value {
    /// No value yet. Joining it with another gives the other.
    Unset,
    /// Anything that holds no input.
    #[default]
    Unknown,
    Null,
    /// An error that is returned, as in Go and Rust.
    Failure,
    Bool(bool),
    Number(Option<i64>),
    Str(Name),
    Regex(Name),
    Text(Arc<Text>),
    Object(ObjectId),
    Closure(Arc<Closure>),
    External(Arc<External>),
    /// A live view of another object's field.
    Alias(ObjectId, Name),
    /// Several return values.
    Results(Arc<[Value]>),
    Union(Arc<[Choice]>),
    /// Something of the request, in a run that asks about the caller.
    Caller(Carried),
}

/// One possibility, and what holds if it is the real one.
#[derive(Clone, Debug)]
pub(super) struct Choice {
    pub(super) value: Value,
    pub(super) facts: Vec<Fact>,
}

pub(crate) type FunctionKey = (FileId, FunctionId);

#[derive(Clone, Debug)]
pub(super) struct Closure {
    pub(super) key: FunctionKey,
    pub(super) scopes: Scopes,
    /// Holds the function's own properties, and is its identity.
    pub(super) object: ObjectId,
    /// The class whose body defines it.
    pub(super) owner: Option<ObjectId>,
    pub(super) receiver: Option<Value>,
    pub(super) defaults: Arc<[(usize, Value)]>,
    pub(super) preset: Option<Arc<Arguments>>,
}

/// The captured variables in sight, innermost first.
pub(super) type Scopes = Option<Arc<ScopeLink>>;

#[derive(Debug)]
pub(super) struct ScopeLink {
    pub(super) frame: FrameId,
    pub(super) object: ObjectId,
    pub(super) outer: Scopes,
}

/// Something from outside the project, known by the way to it: `httpx.Client().get`.
#[derive(Clone, Debug, Default)]
pub(super) struct External {
    pub(super) name: Name,
    /// The last word of the name.
    pub(super) word: Name,
    /// What it is a member of, or the result of calling.
    pub(super) parent: Option<Arc<External>>,
    /// Present when it is the result of a call.
    pub(super) call: Option<(Arguments, Site)>,
    /// The number of links to the start of the chain.
    pub(super) depth: u16,
    /// The input that went into making it, and that it may hold in any form.
    pub(super) input: Vec<Taint>,
    /// The import that the chain starts at, and the file that has it.
    pub(super) import: Option<(FileId, Name)>,
    /// It was made at start-up.
    pub(super) is_lasting: bool,
    /// Present when it is from code of the project's own that was not read.
    pub(super) hidden: Option<Hidden>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Arguments {
    pub(super) positional: Vec<Value>,
    pub(super) named: Vec<(Name, Value)>,
    /// What any further positional argument is, after a spread of unknown length.
    pub(super) more: Option<Value>,
    /// Where any further named argument comes from, after `**input`.
    pub(super) keywords: Option<Value>,
}

impl Arguments {
    pub(super) fn of(positional: impl IntoIterator<Item = Value>) -> Self {
        Self { positional: positional.into_iter().collect(), ..Self::default() }
    }

    /// For a call by code that is out of sight: whatever is not given is unknown.
    pub(super) fn open(positional: impl IntoIterator<Item = Value>) -> Self {
        Self { more: Some(Value::Unknown), ..Self::of(positional) }
    }

    pub(super) fn named(&self, key: &str) -> Option<&Value> {
        self.named.iter().rev().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Value> {
        let named = self.named.iter().map(|(_, value)| value);
        self.positional.iter().chain(named).chain(&self.more).chain(&self.keywords)
    }
}

impl External {
    pub(super) fn chain(&self) -> impl Iterator<Item = &External> {
        std::iter::successors(Some(self), |link| link.parent.as_deref())
    }

    /// The calls that made it, latest first.
    pub(super) fn makers(&self) -> impl Iterator<Item = Site> {
        self.chain().filter_map(|link| Some(link.call.as_ref()?.1))
    }

    /// Whether one can stand for both, among so many possibilities. Both came of input in one
    /// library, and unless there are very many, by the same last step.
    fn is_like(&self, other: &Self, crowd: usize) -> bool {
        let step = |it: &Self| (it.word, it.call.as_ref().map(|(_, site)| *site));
        crowd >= MAX_CALLS_APART
            && !(self.input.is_empty() || other.input.is_empty())
            && (self.import, self.hidden.is_some()) == (other.import, other.hidden.is_some())
            && (crowd >= MAX_CONSTANTS || step(self) == step(other))
    }

    /// Whether the chain starts at a value of which nothing is known.
    pub(super) fn is_rootless(&self) -> bool {
        self.name.starts_with('?')
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        if text.taints.is_empty() && !text.shape.contains(HOLE) {
            return Self::Str(text.shape);
        }
        Self::Text(Arc::new(text))
    }
}

impl From<Test> for Value {
    fn from(test: Test) -> Self {
        let side = |facts: Option<Vec<Fact>>, outcome| {
            Some(Choice { value: Self::Bool(outcome), facts: facts? })
        };
        Self::of_choices(side(test.yes, true).into_iter().chain(side(test.no, false)).collect())
    }
}

impl Value {
    pub(super) fn text(text: &str) -> Self {
        Self::Str(name(text))
    }

    pub(super) fn input(parameter: &str) -> Self {
        Text::of([Taint::new(name(parameter))]).into()
    }

    pub(super) fn of_choices(mut choices: Vec<Choice>) -> Self {
        match &mut choices[..] {
            [] => Self::Unset,
            [only] if only.facts.is_empty() => std::mem::take(&mut only.value),
            _ => Self::Union(choices.into()),
        }
    }

    /// Each possibility with its facts.
    pub(super) fn choices(&self) -> impl Iterator<Item = (&Self, &[Fact])> {
        let (single, several): (_, &[Choice]) = match self {
            Self::Union(choices) => (None, choices),
            Self::Unset => (None, &[]),
            other => (Some((other, &[][..])), &[]),
        };
        single.into_iter().chain(several.iter().map(|choice| (&choice.value, &choice.facts[..])))
    }

    pub(super) fn possibilities(&self) -> impl Iterator<Item = &Self> {
        self.choices().map(|(value, _)| value)
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Null | Self::Failure | Self::Unset)
    }

    /// The first constant string that it may be.
    pub(super) fn constant(&self) -> Option<Name> {
        self.possibilities().find_map(|value| match value {
            Self::Str(text) => Some(*text),
            _ => None,
        })
    }

    pub(super) fn object(&self) -> Option<ObjectId> {
        self.possibilities().find_map(|value| match value {
            Self::Object(id) => Some(*id),
            _ => None,
        })
    }

    pub(super) fn external(&self) -> Option<&Arc<External>> {
        self.possibilities().find_map(|value| match value {
            Self::External(external) => Some(external),
            _ => None,
        })
    }

    /// The objects that one possibility is or has captured.
    pub(super) fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let (own, scopes) = match self {
            Self::Object(id) => (Some(*id), None),
            Self::Closure(closure) => (Some(closure.object), closure.scopes.as_deref()),
            _ => (None, None),
        };
        let scopes = std::iter::successors(scopes, |link| link.outer.as_deref());
        own.into_iter().chain(scopes.map(|link| link.object))
    }

    /// The values that one possibility holds other than through an object.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
        let (results, closure) = match self {
            Self::Results(values) => (&values[..], None),
            Self::Closure(closure) => (&[][..], Some(closure)),
            _ => (&[][..], None),
        };
        results.iter().chain(closure.into_iter().flat_map(|closure| {
            let defaults = closure.defaults.iter().map(|(_, value)| value);
            let preset = closure.preset.iter().flat_map(|preset| preset.values());
            closure.receiver.iter().chain(defaults).chain(preset)
        }))
    }

    /// With what a library made of some input as text that holds this input.
    pub(super) fn exposed(&self) -> Self {
        self.map(|value| match value {
            Self::External(made) if !made.input.is_empty() => Text::of(made.input.clone()).into(),
            other => other.clone(),
        })
    }

    /// The input in one possibility, also where a library has made something of it.
    pub(super) fn input_held(&self) -> &[Taint] {
        match self {
            Self::Text(text) => &text.taints,
            Self::External(made) => &made.input,
            _ => &[],
        }
    }

    /// The input in it, not counting what is inside objects.
    pub(super) fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.possibilities().flat_map(|value| match value {
            Self::Text(text) => &text.taints[..],
            _ => &[],
        })
    }

    pub(super) fn is_tainted(&self) -> bool {
        self.taints().next().is_some()
    }

    pub(super) fn or_unknown(self) -> Self {
        if matches!(self, Self::Unset) { Self::Unknown } else { self }
    }

    /// Applies `change` to each possibility, keeping its facts.
    pub(super) fn map(&self, mut change: impl FnMut(&Self) -> Self) -> Self {
        let Self::Union(choices) = self else { return change(self) };
        // Most changes leave all as they were, and to join them again is quadratic.
        let first = choices.iter().enumerate().find_map(|(at, choice)| {
            Some((at, change(&choice.value))).filter(|(_, new)| !new.is_same(&choice.value))
        });
        let Some((at, new)) = first else { return self.clone() };
        let mut all = choices[..at].to_vec();
        let later = choices[at + 1..].iter().map(|choice| change(&choice.value));
        for (new, old) in [new].into_iter().chain(later).zip(&choices[at..]) {
            if new.is_same(&old.value) {
                insert(&mut all, &new, &old.facts);
                continue;
            }
            let new = new.given(&old.facts);
            new.choices().for_each(|(value, facts)| insert(&mut all, value, facts));
        }
        Self::of_choices(all)
    }

    pub(super) fn map_taints(&self, mut change: impl FnMut(Taint) -> Taint) -> Self {
        self.map(|value| match value {
            Self::Text(text) if !text.taints.is_empty() => text.map(&mut change).into(),
            other => other.clone(),
        })
    }

    pub(super) fn filter(&self, keep: impl Fn(&Self) -> bool) -> Self {
        self.map(|value| if keep(value) { value.clone() } else { Self::Unset })
    }

    /// The value, known to be real only where `facts` hold.
    pub(super) fn given(self, facts: &[Fact]) -> Self {
        if facts.iter().all(|fact| matches!(fact, Fact::Fork { .. })) {
            return self;
        }
        if let Self::Results(values) = &self {
            return Self::Results(values.iter().map(|value| value.clone().given(facts)).collect());
        }
        let is_constant =
            !matches!(self, Self::Union(_) | Self::Unknown | Self::Text(_) | Self::External(_));
        let choice = |(value, own): (&Self, &[Fact])| {
            let mut all = fact::both(facts, own);
            all.retain(|fact| match fact {
                // Only a constant that a test of the credential picks is a verdict on it.
                Fact::Caller(Sign::Tested(..)) => is_constant || own.contains(fact),
                Fact::Caller(sign) => matches!(sign, Sign::Among(_)),
                _ => true,
            });
            // Input that is handed on was not refused; the test only chose how to treat it.
            all.retain(|fact| !(matches!(fact, Fact::Refused(..)) && value.is_tainted()));
            Choice { value: value.map_taints(|taint| taint.given(facts)), facts: all }
        };
        Self::of_choices(self.choices().map(choice).collect())
    }

    pub(super) fn any(values: impl IntoIterator<Item = Self>) -> Self {
        let mut values = values.into_iter().filter(|value| !matches!(value, Self::Unset));
        let Some(first) = values.next() else { return Self::Unset };
        let Some(second) = values.next() else { return first };
        let own =
            |(value, facts): (&Self, &[Fact])| Choice { value: value.clone(), facts: facts.into() };
        let mut choices: Vec<_> = first.choices().map(own).collect();
        for value in [second].into_iter().chain(values) {
            for (at, (value, facts)) in value.choices().enumerate() {
                // Two branches mostly leave the same possibilities, in the same order.
                let is_known = |own: &Choice| own.value.is_same(value) && own.facts == facts;
                if !choices.get(at).is_some_and(is_known) {
                    insert(&mut choices, value, facts);
                }
            }
        }
        Self::of_choices(choices)
    }

    pub(super) fn join(self, other: Self) -> Self {
        if self.is_same(&other) { self } else { Self::any([self, other]) }
    }

    /// A cheap test that may miss equal values.
    #[inline]
    pub(super) fn is_same(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && self.has_same_content(other)
    }

    fn has_same_content(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Str(a), Self::Str(b)) | (Self::Regex(a), Self::Regex(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => Arc::ptr_eq(a, b) || a == b,
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Closure(a), Self::Closure(b)) => {
                let receiver = |closure: &Closure| closure.receiver.as_ref().and_then(Self::object);
                a.object == b.object && receiver(a) == receiver(b)
            }
            (Self::External(a), Self::External(b)) => {
                let site = |external: &External| external.call.as_ref().map(|(_, site)| *site);
                let is_alike = || a.name == b.name && a.input == b.input;
                Arc::ptr_eq(a, b) || site(a).is_none() && site(b).is_none() && is_alike()
            }
            (Self::Union(a), Self::Union(b)) => Arc::ptr_eq(a, b),
            (Self::Results(a), Self::Results(b)) => Arc::ptr_eq(a, b),
            (Self::Caller(a), Self::Caller(b)) => a == b,
            (Self::Alias(..), _) => false,
            _ => true,
        }
    }
}

fn insert(choices: &mut Vec<Choice>, value: &Value, facts: &[Fact]) {
    let stand_in = match value {
        Value::External(made)
            if choices.len() >= MAX_CALLS_APART
                && made.is_rootless()
                && made.input.is_empty()
                && made.hidden.is_none() =>
        {
            Some(Value::Unknown)
        }
        _ if choices.len() < MAX_CONSTANTS || value.is_tainted() => None,
        Value::Object(_) | Value::Closure(_) | Value::External(_)
            if choices.len() >= MAX_CHOICES =>
        {
            Some(Value::out_of_sight(name("?"), Hidden::Crowded))
        }
        Value::Str(_) | Value::Text(_) | Value::Regex(_) | Value::Number(_) => Some(Value::Unknown),
        Value::External(made) if made.input.is_empty() => Some(Value::Unknown),
        _ => None,
    };
    let value = stand_in.as_ref().unwrap_or(value);
    let crowd = choices.len();
    charge(crowd / 4 + facts.len());
    for choice in choices.iter_mut() {
        match (&choice.value, value) {
            (own, _) if own.is_same(value) => {}
            (Value::Text(a), Value::Text(b)) if !a.taints.is_empty() && !b.taints.is_empty() => {
                choice.value = a.merged(b).into();
            }
            (Value::External(a), Value::External(b)) if a.is_like(b, crowd) => {
                let input = Text::of(a.input.iter().chain(&b.input).copied()).taints;
                if input != a.input {
                    choice.value = Value::External(Arc::new(External { input, ..(**a).clone() }));
                }
            }
            (Value::Results(a), Value::Results(b)) => {
                let pairs = a.iter().zip(b.iter());
                choice.value =
                    Value::Results(pairs.map(|(a, b)| a.clone().join(b.clone())).collect());
            }
            _ => continue,
        }
        if choice.facts != facts {
            choice.facts = fact::either(&choice.facts, facts);
        }
        return;
    }
    choices.push(Choice { value: value.clone(), facts: facts.to_vec() });
}
