//! Learns from a refusal which arguments to try next.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::hints::lazy_regex;
use super::leaf::distinct;
use super::names::Phrase;
use super::refusal::{Issue, issues};
use super::{Fill, Slot, World, demand};

const MAX_REPAIRS: usize = 12;
/// When an error names no parameter, this many are suspected.
const MAX_SUSPECTS: usize = 4;

const EXCLUSIVE: [&str; 9] = [
    "only one",
    "exactly one",
    "at most one",
    "mutually exclusive",
    "both",
    "together",
    "cannot be used with",
    "cannot be combined",
    "conflicts with",
];
const UNWANTED: [&str; 9] = [
    "unrecognized key",
    "extra inputs",
    "additional properties",
    "unexpected keyword",
    "unknown field",
    "unknown parameter",
    "unknown argument",
    "not supported",
    "only valid",
];
const MISSING: [&str; 14] = [
    "give",
    "required",
    "requires",
    "missing",
    "provide",
    "provided",
    "specify",
    "specified",
    "needs",
    "must be set",
    "must be given",
    "at least one",
    "exactly one",
    "received undefined",
];

/// Arguments that differ from those refused, best first. Empty when nothing can be learned.
pub(crate) fn repairs(slots: &[Slot], arguments: &Value, error_text: &str) -> Vec<Value> {
    let issues = issues(error_text);
    // A validator reports every fault at once, so the first try mends them all.
    let separate = issues.iter().filter(|issue| !issue.path.is_empty());
    let combined = separate.fold(arguments.clone(), |arguments, issue| {
        fixes(slots, &arguments, issue).into_iter().next().unwrap_or(arguments)
    });
    let each = issues.iter().flat_map(|issue| fixes(slots, arguments, issue));
    distinct([combined].into_iter().chain(each).filter(|it| it != arguments), MAX_REPAIRS)
}

/// A slot that an error names, by the `nth` key on its path.
#[derive(Clone, Copy)]
struct Mention<'a> {
    slot: &'a Slot,
    nth: usize,
}

fn fixes(slots: &[Slot], arguments: &Value, issue: &Issue) -> Vec<Value> {
    let words = Phrase::new(&issue.message);
    let mentions = mentions(slots, arguments, issue);
    let (present, absent): (Vec<Mention>, Vec<Mention>) =
        mentions.iter().partition(|mention| mention.slot.get(arguments).is_some());
    let mut fixes = Vec::new();
    if words.holds_any(&EXCLUSIVE) && present.len() > 1 {
        fixes.extend(keep_one(&present, arguments));
    }
    if words.holds_any(&UNWANTED) {
        fixes.extend(present.iter().map(|it| it.slot.remove_key(arguments, it.nth)));
    }
    if words.holds_any(&MISSING) {
        if absent.len() > 1 && !words.holds_any(&["or", "either", "one of"]) {
            fixes.push(absent.iter().fold(arguments.clone(), |all, it| add(it.slot, &all)));
        }
        fixes.extend(absent.iter().map(|mention| add(mention.slot, arguments)));
        if mentions.is_empty() {
            fixes.extend(add_unnamed(slots, arguments, issue));
        }
    }
    // A path that names no slot was no path, or is about something that we did not send.
    if issue.path.is_empty() || !mentions.is_empty() {
        fixes.extend(change_values(slots, arguments, issue, &present));
    }
    fixes
}

/// In the order in which the error names them.
fn mentions<'a>(slots: &'a [Slot], arguments: &Value, issue: &Issue) -> Vec<Mention<'a>> {
    let is_sent = |slot: &Slot| slot.get(arguments).is_some();
    if !issue.path.is_empty() {
        let is_below = |slot: &&Slot| slot.keys().take(issue.path.len()).eq(&issue.path);
        let slot = slots.iter().filter(is_below).min_by_key(|slot| !is_sent(slot));
        return slot.map(|slot| Mention { slot, nth: issue.path.len() - 1 }).into_iter().collect();
    }
    let mut keys: Vec<_> = slots
        .iter()
        .flat_map(|slot| {
            slot.keys().enumerate().map(move |(nth, key)| (Phrase::new(key), Mention { slot, nth }))
        })
        .collect();
    // Longest first, so that "file path" is not also taken for `path`.
    keys.sort_by_key(|(key, it)| (Reverse(key.len()), !is_sent(it.slot), it.nth));
    let mut words = Phrase::new(&issue.message);
    let mut found = Vec::new();
    for (key, mention) in keys {
        if let Some(position) = words.find(&key) {
            words.strike(&key);
            found.push((position, mention));
        }
    }
    found.sort_by_key(|&(position, _)| position);
    found.into_iter().map(|(_, mention)| mention).collect()
}

fn keep_one(present: &[Mention], arguments: &Value) -> Vec<Value> {
    let without_others = |kept: usize| {
        let others =
            present.iter().enumerate().filter(|&(index, it)| index != kept && !it.slot.required);
        others.fold(arguments.clone(), |rest, (_, it)| it.slot.remove_key(&rest, it.nth))
    };
    (0..present.len()).map(without_others).collect()
}

/// A flag that is asked for is a confirmation, and wants a yes.
fn add(slot: &Slot, arguments: &Value) -> Value {
    let yes = slot.candidates.iter().find(|candidate| **candidate == true);
    slot.set(arguments, yes.unwrap_or(&slot.candidates[0]).clone())
}

/// Something is missing that no slot is named for: the schema may not list it at all.
fn add_unnamed(slots: &[Slot], arguments: &Value, issue: &Issue) -> Vec<Value> {
    lazy_regex!(
        NAMED = r#"(?ix-u) (?: missing | required ) \ (?:required\ )? (?:field|property|argument|parameter|key)s?
              (?: :\ ['"`]?(\w+) | \ ['"`](\w+) )
            | ['"`](\w+)['"`] \ is\ (?:a\ )?required | ^(\w+)\ is\ required"#
    );
    let named = NAMED.captures(&issue.message).map(|found| found.extract::<1>().1[0]);
    let path = named.map_or_else(|| issue.path.clone(), |name| vec![name.to_owned()]);
    let mut fixes = Vec::new();
    // A name in capitals is a variable of the server's environment.
    if let Some((key, parents)) = path.split_last().filter(|(key, _)| key.to_uppercase() != **key) {
        let world = World { workspace: ".".to_owned() };
        let guess = super::arguments(&json!({ "required": [key] }), Fill::Required, &world);
        let value =
            demand::retyped(&issue.message, &guess[key]).unwrap_or_else(|| guess[key].clone());
        let mut changed = arguments.clone();
        let parent = parents.iter().try_fold(&mut changed, |parent, key| parent.get_mut(key));
        if let Some(Value::Object(parent)) = parent {
            parent.entry(key).or_insert(value);
            fixes.push(changed);
        }
    }
    let absent = slots.iter().filter(|slot| slot.is_free_text() && slot.get(arguments).is_none());
    fixes.extend(absent.take(MAX_SUSPECTS).map(|slot| add(slot, arguments)));
    fixes
}

fn change_values(
    slots: &[Slot],
    arguments: &Value,
    issue: &Issue,
    named: &[Mention],
) -> Vec<Value> {
    let sent = || slots.iter().filter_map(|slot| Some((slot, slot.get(arguments)?)));
    let is_echoed =
        |value: &Value| value.as_str().is_some_and(|it| it.len() > 2 && issue.message.contains(it));
    let named = named.iter().filter_map(|it| Some((it.slot, it.slot.get(arguments)?)));
    let echoed = sent().filter(|(_, value)| issue.path.is_empty() && is_echoed(value));
    let mut suspects: Vec<_> = named.chain(echoed).take(MAX_SUSPECTS).collect();
    let is_accused = !suspects.is_empty();
    if !is_accused {
        suspects = sent().filter(|(slot, _)| slot.is_free_text()).take(MAX_SUSPECTS).collect();
    }
    let mut ranked = Vec::new();
    for (slot, current) in suspects {
        let demanded = demand::values(&issue.message, slot, current);
        ranked.extend(
            demanded.into_iter().enumerate().map(|(rank, it)| (rank, slot.set(arguments, it))),
        );
        if is_accused {
            // Those after the current one, so that repeated repairs move on and don't go round.
            let tried = slot.candidates.iter().position(|it| it == current).map_or(0, |at| at + 1);
            let others = slot.candidates[tried..].iter().map(|it| slot.set(arguments, it.clone()));
            let others = others.chain((!slot.required).then(|| slot.remove(arguments)));
            ranked.extend(others.enumerate().map(|(rank, it)| (MAX_REPAIRS + rank, it)));
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, arguments)| arguments).collect()
}
