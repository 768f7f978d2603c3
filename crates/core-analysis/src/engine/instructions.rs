//! The instructions that a server gives to the model when a client connects.

use super::machine::{Machine, World};
use super::value::{Arguments, External, Value};
use crate::Rules;
use crate::ir::{Name, name};
use crate::rules::library::Library;
use crate::source::{FileId, Project};

const KEYS: [&str; 2] = ["instructions", "Instructions"];
const MAX_TEXTS: usize = 16;
const MAX_FUNCTIONS: usize = 8;

fn takes_instructions(library: &Library, word: Name) -> bool {
    library.instructed.iter().any(|own| word == own.as_str())
}

impl Machine<'_> {
    /// `Server(instructions=text)`, `Server(info, { instructions })` or `WithInstructions(text)`.
    pub(super) fn note_instructions_in_call(&mut self, callee: &External, arguments: &Arguments) {
        let is_listed = |link: &External| takes_instructions(self.library(), link.word);
        // A subclass calls its parent's constructor.
        let is_inherited = || callee.word == "__init__" && callee.chain().take(3).any(is_listed);
        if !is_listed(callee) && !is_inherited() {
            return;
        }
        let is_setter = callee.word.to_lowercase().ends_with(KEYS[0]);
        let given = arguments.named(KEYS[0]).or(arguments.positional.first().filter(|_| is_setter));
        let text = given.cloned().or_else(|| arguments.values().find_map(|it| self.field_in(it)));
        self.note_instructions(&text.unwrap_or_default());
    }

    /// `ServerInfo { instructions: text }`.
    pub(super) fn note_instructions_in_struct(&mut self, value: &Value) {
        let Some((id, text)) = value.object().zip(self.field_in(value)) else { return };
        let types = self.foreign_parents(id);
        let mut links = types.iter().filter_map(Value::external).flat_map(|it| it.chain());
        if links.any(|link| takes_instructions(self.library(), link.word)) {
            self.note_instructions(&text);
        }
    }

    fn field_in(&mut self, options: &Value) -> Option<Value> {
        let id = options.object()?;
        let key = KEYS.map(name).into_iter().find(|key| self.heap.field(id, *key).is_some())?;
        self.lookup(id, key)
    }

    fn note_instructions(&mut self, text: &Value) {
        let found = (self.prose(text), self.frame.file);
        let known = &mut self.found.instructions;
        if !found.0.is_empty() && known.len() < MAX_TEXTS && !known.contains(&found) {
            known.push(found);
        }
    }
}

/// Some SDKs ask for the instructions by calling a method, which start-up does not run.
pub(super) fn given_later(
    project: &Project,
    rules: &Rules,
    world: &World,
) -> Vec<(String, FileId)> {
    let mut machine = Machine::new(project, rules, world);
    let keys = machine.callers_of(takes_instructions, 1).concat();
    let uncalled = keys.into_iter().filter(|key| !world.index.has_run.contains(key));
    uncalled.take(MAX_FUNCTIONS).for_each(|key| machine.run_uncalled(key));
    machine.found.instructions
}
