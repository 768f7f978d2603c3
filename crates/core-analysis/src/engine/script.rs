//! A text that is written to a file is code, if the same call goes on to run that file.

use mcpgate_model::Flaw;

use super::command::language_of;
use super::effect::Effect;
use super::machine::Machine;
use super::text::HOLE;
use crate::ir::{Name, name};

impl Machine<'_> {
    /// The first of these texts that names a script or is a script's ending, and what the script holds.
    pub(super) fn script_among(&self, texts: &str) -> Option<(Name, Flaw)> {
        texts
            .lines()
            .filter(|text| !text.contains(' '))
            .find_map(|path| Some((name(path), language_of(self.rules.interpreter_of(path)?)?)))
    }

    pub(super) fn is_run(&self, script: Name) -> bool {
        let lines = self.found.effects.iter().filter_map(|effect| match effect {
            Effect::Runs(line) => Some(line.as_str()),
            _ => None,
        });
        lines.flat_map(|line| line.split(['&', ';', '|'])).any(|it| self.runs(it, &script))
    }

    fn runs(&self, command: &str, script: &str) -> bool {
        let words = command.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
        let is_wrapper = |word: &&str| self.rules.program(word).is_some_and(|it| it.wraps);
        let mut words = words.skip_while(is_wrapper);
        let Some(program) = words.next() else { return false };
        let is_interpreter = self.rules.program(program).and_then(language_of).is_some();
        let known_end = script.rsplit(HOLE).next().unwrap_or(script);
        // Of a temporary file, only the ending is known.
        if script.rfind('.') == Some(0) {
            let first = words.find(|word| !word.starts_with('-'));
            return is_interpreter && first.is_some_and(|word| word.ends_with(HOLE));
        }
        program.ends_with(known_end)
            || (is_interpreter || program.ends_with(HOLE))
                && words.any(|it| it.ends_with(known_end))
    }
}
