//! The replies that the upstream has been found to need, and which calls were given them.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Event, Plant, Proof};
use mcpgate_sandbox::plausible::closest;
use serde_json::{Value, json};

use crate::events::path_of;
use crate::subject::Outcome;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint {
    pub(crate) method: String,
    /// A `*` stands for what differs from call to call.
    pub(crate) path: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    /// JSON or, as a string, any other text.
    pub(crate) body: Value,
}

impl Reply {
    pub(crate) fn plant(&self, endpoint: &Endpoint) -> Plant {
        let Endpoint { method, path } = endpoint.clone();
        let body = self.body.as_str().map_or(self.body.to_string(), String::from);
        Plant::Reply { method, path, status: self.status, body }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Replies {
    learned: BTreeMap<Endpoint, Reply>,
    /// Each with a complaint for which no reply was found.
    pub(crate) searched: BTreeSet<(Endpoint, String)>,
    /// The methods and paths that each entry point has asked for.
    asked: BTreeMap<String, BTreeSet<(String, String)>>,
}

impl Replies {
    pub(crate) fn get(&self, endpoint: &Endpoint) -> Option<&Reply> {
        self.learned.get(endpoint)
    }

    /// Gives what tells a running jail of the change.
    pub(crate) fn set(&mut self, endpoint: &Endpoint, reply: Option<Reply>) -> Plant {
        match reply {
            Some(reply) => self.learned.insert(endpoint.clone(), reply),
            None => self.learned.remove(endpoint),
        };
        self.plant(endpoint)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other
            .asked
            .into_iter()
            .for_each(|(name, more)| self.asked.entry(name).or_default().extend(more));
        for (endpoint, Reply { status, body }) in other.learned {
            let known =
                self.learned.entry(endpoint).or_insert(Reply { status, body: body.clone() });
            known.body = merged(body, known.body.take());
        }
    }

    fn plant(&self, endpoint: &Endpoint) -> Plant {
        let none = Reply { status: 0, body: "".into() };
        self.get(endpoint).unwrap_or(&none).plant(endpoint)
    }

    pub(crate) fn plants(&self) -> impl Iterator<Item = Plant> {
        self.learned.keys().map(|endpoint| self.plant(endpoint))
    }

    pub(crate) fn note(&mut self, name: &str, outcome: &Outcome) {
        for event in outcome.events() {
            if let Event::Http { method, url, .. } = event {
                self.asked
                    .entry(name.into())
                    .or_default()
                    .insert((method.clone(), path_of(url).into()));
            }
        }
    }

    /// Adds those that the proof's calls are given, so that it can be replayed alone.
    pub(crate) fn add_to(&self, proof: &mut Proof) {
        let calls = [proof.setup.clone(), proof.sent()].concat();
        let asked = calls.iter().filter_map(|call| self.asked.get(&call.name)).flatten();
        let given = asked.filter_map(|(method, path)| {
            let known = self.learned.keys().filter(|it| it.method == *method);
            closest(known.map(|it| (&*it.path, it)), path)
        });
        proof.plants.retain(|plant| !matches!(plant, Plant::Reply { .. }));
        proof.plants.extend(given.collect::<BTreeSet<_>>().into_iter().map(|it| self.plant(it)));
    }
}

/// Where they disagree, `new` wins.
pub(crate) fn merged(old: Value, new: Value) -> Value {
    match (old, new) {
        (Value::Object(mut fields), Value::Object(more)) => {
            for (name, value) in more {
                let field = fields.entry(name).or_insert(Value::Null);
                *field = merged(field.take(), value);
            }
            fields.into()
        }
        (Value::Array(mut old), Value::Array(mut new)) if !old.is_empty() && !new.is_empty() => {
            json!([merged(old.swap_remove(0), new.swap_remove(0))])
        }
        (_, new) => new,
    }
}
