//! What a handler expects of an upstream's reply, going by how it reads one.
//!
//! It is a guess, which a run then tries out, so it goes by names and may be wrong at no cost. That
//! is why it is no part of the engine, and runs only when a call has failed.

mod declared;
mod reader;
mod shape;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, OnceLock};

use mcpgate_model::Location;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use self::reader::Reader;
use crate::ir::{Class, Expr, Function, Name, Pattern, Unit};
use crate::source::{File, Sources};
use crate::walk::{spells, walk};

/// Of the functions that spell an endpoint, and of each one's callers.
const MAX_STARTS: usize = 3;
const MAX_FUNCTION_BYTES: u32 = 20_000;

static WORDS: LazyLock<ReadWords> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_READS).expect("the embedded words are valid")
});

/// The file explains each field.
#[derive(Deserialize)]
struct ReadWords {
    getters: Vec<String>,
    passes: Vec<String>,
    wrappers: Vec<String>,
    pickers: Vec<String>,
    shapes: Vec<String>,
    uses: Kinds,
    types: Kinds,
}

#[derive(Deserialize)]
struct Kinds(BTreeMap<String, Vec<String>>);

impl Kinds {
    fn of(&self, word: Name) -> Option<&str> {
        self.0.iter().find(|(_, words)| is_in(words, word)).map(|(kind, _)| kind.as_str())
    }
}

fn is_in(words: &[String], word: Name) -> bool {
    words.iter().any(|it| word == *it)
}

/// Tells what a server's handlers expect. The source is parsed again at the first question.
pub struct Reads {
    sources: Sources,
    code: OnceLock<Code>,
}

impl Reads {
    pub fn new(sources: &Sources) -> Self {
        Self { sources: sources.clone(), code: OnceLock::new() }
    }

    /// A JSON Schema of what is read from the replies, in the handler that is registered at
    /// `handler` and around the request for `path`. A `*` in that stands for a variable segment.
    pub fn expected(&self, handler: Option<&Location>, path: &str) -> Option<Value> {
        let files = self.sources.files();
        let work = || self.code.get_or_init(|| Code::of(files)).expected(files, handler, path);
        crate::on_deep_stacks(work).ok()
    }
}

/// A file's index, and that of a function or a class in it.
type Place = (usize, u32);

/// The code of all files, with its definitions by name.
#[derive(Default)]
struct Code {
    units: Vec<Unit>,
    functions: FxHashMap<Name, Vec<Place>>,
    classes: FxHashMap<Name, Vec<Place>>,
    /// The files that assign each name at their top level.
    assigners: FxHashMap<Name, Vec<usize>>,
}

impl Code {
    fn of(files: &[File]) -> Self {
        let lower = |file: &File| crate::front::lower(&file.path, &file.text).unwrap_or_default();
        let mut code = Self { units: files.par_iter().map(lower).collect(), ..Self::default() };
        for (file, unit) in code.units.iter().enumerate() {
            for (id, function) in (0..).zip(&unit.functions) {
                code.functions.entry(function.name).or_default().push((file, id));
            }
            for (id, class) in (0..).zip(&unit.classes) {
                code.classes.entry(class.name).or_default().push((file, id));
            }
            for (name, _) in constants(unit) {
                code.assigners.entry(name).or_default().push(file);
            }
        }
        code.functions.remove(&Name::default());
        code
    }

    fn expected(&self, files: &[File], handler: Option<&Location>, path: &str) -> Value {
        let mut starts = Vec::new();
        // The last segments may be names that an earlier reply gave.
        let wanted: Vec<_> = path.split('/').filter(|it| !["", "*"].contains(it)).collect();
        let mut shorter =
            (1..=wanted.len()).rev().take(3).map(|length| self.spelling(files, &wanted[..length]));
        let mut layer = shorter.find(|found| !found.is_empty()).unwrap_or_default();
        for _ in 0..3 {
            starts.extend(&layer);
            layer = layer.iter().flat_map(|place| self.callers(*place)).take(MAX_STARTS).collect();
        }
        starts.extend(handler.and_then(|it| self.registered_at(files, it)));
        // A function that serves all tools reads every reply, and would drown out this one.
        let is_small = |place: &Place| {
            let span = self.function(*place).span;
            span.end - span.start < MAX_FUNCTION_BYTES
        };
        if starts.first().is_some_and(is_small) {
            starts.retain(is_small);
        }
        let mut reader = Reader::new(self);
        starts.into_iter().for_each(|place| _ = reader.run(place, &[]));
        reader.shapes.schema()
    }

    fn function(&self, (file, id): Place) -> &Function {
        &self.units[file].functions[id as usize]
    }

    fn class(&self, name: Name, near: usize) -> Option<(usize, &Class)> {
        let (file, id) = *self.classes.get(&name)?.iter().min_by_key(|it| it.0 != near)?;
        Some((file, &self.units[file].classes[id as usize]))
    }

    fn constant(&self, name: Name, near: usize) -> Option<(usize, &Expr)> {
        let file = *self.assigners.get(&name)?.iter().min_by_key(|it| **it != near)?;
        Some((file, constants(&self.units[file]).into_iter().find(|it| it.0 == name)?.1))
    }

    fn functions_in(&self, file: usize) -> impl Iterator<Item = Place> {
        let unit = &self.units[file];
        (0..unit.functions.len() as u32)
            .filter(|id| !unit.stages.contains(id))
            .map(move |id| (file, id))
    }

    /// The largest function that starts in the lines of the registration, or else the next one.
    fn registered_at(&self, files: &[File], location: &Location) -> Option<Place> {
        let file = files.iter().position(|file| file.path == location.path)?;
        let line = |place: &Place| files[file].line_of(self.function(*place).span.start as usize).0;
        let later = self.functions_in(file).filter(|place| line(place) >= location.line);
        later.min_by_key(|place| (line(place), std::cmp::Reverse(self.function(*place).span.end)))
    }

    /// The functions that spell the last of these segments, and the most of the others.
    fn spelling(&self, files: &[File], wanted: &[&str]) -> Vec<Place> {
        let Some(last) = wanted.last() else { return Vec::new() };
        let holders = (0..files.len()).filter(|file| files[*file].text.contains(last));
        let mut scored = Vec::new();
        for place in holders.flat_map(|file| self.functions_in(file)) {
            let mut segments = BTreeSet::new();
            walk(&self.function(place).body, &mut |expr| match expr {
                Expr::Str(text) if text.contains('/') && !text.contains(' ') || text == last => {
                    segments.extend(text.as_str().split(['/', '?']).filter(|it| !it.is_empty()))
                }
                _ => {}
            });
            let shared = wanted.iter().filter(|it| segments.contains(*it)).count();
            let score = (std::cmp::Reverse(shared), segments.len());
            scored.extend(segments.contains(last).then_some((score, place)));
        }
        scored.sort();
        scored.into_iter().take(MAX_STARTS).map(|(_, place)| place).collect()
    }

    fn callers(&self, callee: Place) -> impl Iterator<Item = Place> {
        let name = self.function(callee).name;
        (0..self.units.len()).flat_map(|file| self.functions_in(file)).filter(move |place| {
            let function = self.function(*place);
            *place != callee
                && function.mentions.contains(&name)
                && spells(&self.units[place.0], &function.body, |word| name == word)
        })
    }
}

fn constants(unit: &Unit) -> Vec<(Name, &Expr)> {
    let mut found = Vec::new();
    for stage in &unit.stages {
        walk(&unit.functions[*stage as usize].body, &mut |expr| {
            if let Expr::Assign(pattern, value) = expr
                && let Pattern::Variable(id) = **pattern
                // An import is one of these, and its name is looked up where it is defined.
&& !matches!(**value, Expr::Closure(..) | Expr::Member(..) | Expr::Import(_))
            {
                found.push((unit.variables[id as usize].name, &**value));
            }
        });
    }
    found
}
