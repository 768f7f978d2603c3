//! Indexing and iteration.

use super::assurance::Assurance;
use super::fact::{self, Fact};
use super::heap::{Kind, ObjectId};
use super::library::of_whole;
use super::machine::Machine;
use super::member::key_name;
use super::text::{Taint, Text};
use super::value::{Arguments, Value};
use crate::ir::{Name, Over, name};
use crate::rules::model::Mark;
use crate::source::Site;

/// Long enough for a set that lists every printable character.
const MAX_SPELLED_BYTES: usize = 128;

impl<'a> Machine<'a> {
    /// `object[key]` as written in the source.
    pub(super) fn subscript(&mut self, object: &Value, key: &Value, site: Site) -> Value {
        let throws = self.semantics().has_dictionaries;
        let value = object.map(|object| match object {
            Value::External(external) if self.is_environment(external) => {
                self.variable(key, throws, site)
            }
            Value::External(external)
                if self.semantics().indexes_types && !external.is_rootless() =>
            {
                let mut arguments = Arguments::default();
                match key.object().filter(|id| self.heap.get(*id).kind == Kind::List) {
                    Some(_) => self.spread(key, &mut arguments),
                    None => arguments.positional.push(key.clone()),
                }
                Value::External(self.result_of(external, arguments, site))
            }
            Value::Object(id) if self.is_generic(*id, key) => object.clone(),
            Value::Closure(_) if self.semantics().indexes_types => object.clone(),
            other => self.item(other, key),
        });
        let is_table = object.object().is_some_and(|id| self.heap.get(id).kind != Kind::List);
        if throws && is_table && key.is_tainted() {
            self.require(self.presence(&value), Some(name("KeyError")));
            return value.filter(|value| !value.is_absent()).or_unknown();
        }
        value.or_unknown()
    }

    fn is_generic(&self, id: ObjectId, key: &Value) -> bool {
        self.heap.get(id).kind == Kind::Class && key.constant().is_none() && !key.is_tainted()
    }

    pub(super) fn item(&mut self, object: &Value, key: &Value) -> Value {
        if let Value::Union(choices) = key
            && choices.len() <= 8
            && !key.is_tainted()
        {
            return key.map(|key| self.item(object, key)).or_unknown();
        }
        let item = object.map(|object| match (object, key) {
            (_, Value::Str(key)) => {
                if object.object().is_some() {
                    self.look_at(*key);
                }
                self.member(object, *key)
            }
            (Value::Object(id), _) if self.heap.get(*id).kind == Kind::List => {
                self.list_item(*id, key)
            }
            (Value::Object(id), _) => match key_name(key).and_then(|key| self.lookup(*id, key)) {
                Some(value) => value,
                None => self.any_value(*id, key),
            },
            (Value::Results(values), Value::Number(Some(index))) => {
                values.get(*index as usize).cloned().unwrap_or_default()
            }
            (Value::Text(text), _) if !text.taints.is_empty() => {
                let index = key_name(key).unwrap_or_default();
                let is_own_key = |table: &Taint| {
                    let item = table.field("[]").subject.parameter;
                    table.is_raw && key.taints().any(|key| key.subject.parameter == item)
                };
                let item =
                    |it: &Taint| if is_own_key(it) { it.entry() } else { piece(*it, &index) };
                Text::of(text.taints.iter().map(item)).into()
            }
            (Value::Null, _) | (Value::Caller(_), Value::Number(_)) => object.clone(),
            (Value::External(made), _) if !made.input.is_empty() => self.member(object, name("[]")),
            _ => Value::Unknown,
        });
        item.or_unknown()
    }

    fn list_item(&mut self, id: ObjectId, key: &Value) -> Value {
        self.note_look(id);
        let list = self.heap.get(id);
        match key {
            // The words of a command line are loose, but its first word is its first item.
            Value::Number(Some(0))
                if list.items.first().is_some_and(|first| first.constant().is_some()) =>
            {
                list.items[0].clone()
            }
            Value::Number(Some(index)) if !list.is_loose => {
                let index = if *index < 0 { index + list.items.len() as i64 } else { *index };
                list.items.get(index as usize).cloned().unwrap_or_default()
            }
            _ => {
                let pick = |taint: Taint| match key_name(key) {
                    Some(index) if taint.separator.is_some() => piece(taint, &index),
                    _ => taint,
                };
                Value::any(list.items.clone()).map_taints(pick)
            }
        }
    }

    /// Input that finds an entry in a table is one of the table's keys.
    fn any_value(&mut self, id: ObjectId, key: &Value) -> Value {
        let keys = self.keys(id);
        self.note_constants(key, &keys);
        let proven = |taint: &Taint| one_of(taint, &keys).unwrap_or(Assurance::TOTAL);
        let listed = Assurance::one_of(keys.iter().map(|key| key.as_str()));
        let starts =
            key.taints().filter_map(|taint| of_whole(taint, listed)).filter(|_| !keys.is_empty());
        let starts: Vec<_> = starts.collect();
        let found: Vec<_> = key
            .taints()
            .map(|taint| fact::about(taint, proven(taint)))
            .chain(starts.clone())
            .collect();
        let values: Vec<_> =
            keys.iter().map(|key| self.own_field(id, *key, false).unwrap_or_default()).collect();
        let object = self.heap.get(id);
        let spread = object.parents.iter().filter(|parent| parent.is_tainted()).cloned();
        // An entry that was added later is on the list too, whatever its key.
        let added = object.rest.clone().map(|rest| rest.given(&starts));
        let others = Value::any(spread.chain(added));
        let refused = |taint: &Taint| match one_of(taint, &keys) {
            Some(_) => fact::about(
                taint,
                Assurance::without(
                    &keys.iter().map(|key| key.as_str()).collect::<String>().replace('a', ""),
                ),
            ),
            None => Fact::OnInput,
        };
        let refused: Vec<_> = key.taints().map(refused).collect();
        let missed = if found.is_empty() { Value::Unknown } else { Value::Null.given(&refused) };
        let known =
            if values.is_empty() { Value::Unknown } else { Value::any(values).given(&found) };
        Value::any([known, others, missed])
    }

    pub(super) fn keys(&mut self, id: ObjectId) -> Vec<Name> {
        let fields = &self.heap.get(id).fields;
        let keys: Vec<_> = fields.keys().filter(|key| !key.starts_with('<')).copied().collect();
        self.steps += keys.len() as u64 / 4;
        keys
    }

    /// A slice, or the result of a method that has no model.
    pub(super) fn part_of(&mut self, value: &Value, key: &str) -> Value {
        value.map(|value| match value {
            Value::Object(id) if self.heap.get(*id).kind == Kind::List => {
                let items = self.heap.get(*id).items.clone();
                self.heap.list(items, true)
            }
            Value::Text(text) if !text.taints.is_empty() => {
                text.map(|taint| taint.part(key)).into()
            }
            Value::Caller(_) => value.clone(),
            _ => Value::Unknown,
        })
    }

    pub(super) fn is_list(&self, value: &Value) -> bool {
        value.object().is_some_and(|id| self.heap.get(id).kind == Kind::List)
    }

    /// What a loop or a spread meets, and whether any of it may be missing or repeated.
    pub(super) fn items(&mut self, source: &Value) -> (Vec<Value>, bool) {
        self.iterate(source, Over::Items)
    }

    pub(super) fn iterate(&mut self, source: &Value, over: Over) -> (Vec<Value>, bool) {
        let mut all = Vec::new();
        let mut is_loose = source.possibilities().count() != 1;
        for source in source.possibilities() {
            source.object().into_iter().for_each(|id| self.note_look(id));
            let (pairs, loose, natural) = self.entries(source);
            is_loose |= loose;
            let is_queue = source.object().is_some_and(|id| self.heap.get(id).is_queue);
            for (key, value) in pairs {
                let key = if is_queue { value.clone() } else { key };
                all.push(match if over == Over::Items { natural } else { over } {
                    Over::Keys => key,
                    Over::Items | Over::Values => value,
                    Over::Pairs => self.heap.list([key, value], false),
                });
            }
        }
        // A list that was empty before a loop filled it adds nothing to what the loop put there.
        if source.possibilities().count() > 1
            && all.iter().any(|item| !matches!(item, Value::Unknown))
            && source.possibilities().all(|list| list.object().is_some())
        {
            all.retain(|item| !matches!(item, Value::Unknown));
        }
        if is_loose {
            all.dedup_by(|a, b| a.is_same(b));
            all = self.heap.without_twins(all);
        }
        self.steps += all.len() as u64 / 4;
        (all, is_loose)
    }

    fn entries(&mut self, source: &Value) -> (Vec<(Value, Value)>, bool, Over) {
        let unnumbered = |value| (Value::Number(None), value);
        let id = match source {
            Value::Object(id) => *id,
            Value::Null | Value::Failure => return (Vec::new(), true, Over::Values),
            Value::Caller(_) => {
                return (vec![(source.clone(), source.clone())], true, Over::Values);
            }
            Value::Str(text) if text.len() <= MAX_SPELLED_BYTES => {
                let letters =
                    text.chars().map(|c| unnumbered(Value::text(c.encode_utf8(&mut [0; 4]))));
                return (letters.collect(), false, Over::Values);
            }
            Value::Text(text) if !text.taints.is_empty() => {
                let each = |taint: &Taint| match taint.is_raw {
                    true => taint.field("[]"),
                    false => taint.marked(Mark::Item, true),
                };
                let item = Value::from(Text::of(text.taints.iter().map(each)));
                let key = if self.semantics().loops_give_positions {
                    Value::Unknown
                } else {
                    item.clone()
                };
                return (vec![(key, item)], true, Over::Values);
            }
            Value::External(made) if !made.input.is_empty() => {
                return (
                    vec![(Value::Unknown, self.member(source, name("[]")))],
                    true,
                    Over::Values,
                );
            }
            _ => return (vec![(Value::Unknown, Value::Unknown)], true, Over::Values),
        };
        let object = self.heap.get(id);
        let (kind, is_stale) = (object.kind, object.changed <= self.settled_at);
        if kind == Kind::List {
            let mut pairs: Vec<_> = object.items.iter().cloned().map(unnumbered).collect();
            let may_have_grown = pairs.is_empty() && (is_stale || object.is_loose);
            pairs.extend(may_have_grown.then_some(unnumbered(Value::Unknown)));
            return (pairs, object.is_loose || may_have_grown, Over::Values);
        }
        let rest =
            object.rest.clone().map(|rest| (object.any_key.clone().unwrap_or_default(), rest));
        let spread: Vec<_> =
            object.parents.iter().filter(|parent| parent.is_tainted()).cloned().collect();
        let mut pairs = Vec::new();
        for key in self.keys(id) {
            pairs.push((Value::Str(key), self.own_field(id, key, false).unwrap_or_default()));
        }
        let known = pairs.len();
        pairs
            .extend(rest.into_iter().chain(spread.into_iter().map(|input| (input.clone(), input))));
        if pairs.is_empty() {
            pairs.push((Value::Unknown, Value::Unknown));
        }
        let natural = match kind {
            Kind::Record if self.semantics().has_dictionaries => Over::Keys,
            Kind::Map => Over::Pairs,
            _ => Over::Values,
        };
        let is_loose = pairs.len() != known;
        (pairs, is_loose, natural)
    }

    pub(super) fn joined_lists(&mut self, parts: &[Value]) -> Value {
        let mut all = Arguments::default();
        parts.iter().for_each(|part| self.spread(part, &mut all));
        let (list, if_empty) =
            (self.heap.list(all.positional, all.more.is_some()), self.if_all_empty(parts));
        list.object()
            .into_iter()
            .for_each(|id| self.heap.untracked(id).if_empty.clone_from(&if_empty));
        list
    }

    /// What the checks prove that would have put a problem or a match into one of these lists.
    pub(super) fn if_all_empty<'v>(&self, lists: impl IntoIterator<Item = &'v Value>) -> Vec<Fact> {
        let mut facts = Vec::new();
        for list in lists.into_iter().filter(|list| !list.is_tainted() && !self.is_starting()) {
            fact::add(&mut facts, &self.emptiness(list).yes.unwrap_or_default());
        }
        facts.retain(|fact| matches!(fact, Fact::Checked(..)));
        facts
    }
}

/// What it proves that each character of the input is one of `constants`. None for a lookup of
/// whole words, which are harmless because the source chose them.
pub(super) fn one_of(taint: &Taint, constants: &[Name]) -> Option<Assurance> {
    let is_character = |constant: &Name| constant.chars().count() == 1;
    let is_set = taint.is_item() && !constants.is_empty() && constants.iter().all(is_character);
    is_set.then(|| Assurance::among(&constants.iter().map(|it| it.as_str()).collect::<String>()))
}

/// One item of input: of a list that the caller sent, of split text, or one character.
pub(super) fn piece(taint: Taint, index: &str) -> Taint {
    match taint.separator {
        Some(separator) => {
            let lacks = Assurance::without(separator.encode_utf8(&mut [0; 4]));
            let mut piece = taint.part(&format!("{separator}{index}")).assured(lacks);
            piece.separator = None;
            piece.marked(Mark::Words, false)
        }
        None if taint.is_raw && index != "0" => taint.field("[]"),
        None => taint.part(index),
    }
}
