//! Argument lists: which word is the program, a shell line, an option's value or an operand.

use mcpgate_model::Flaw;

use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::text::{Taint, Text, open_quote};
use super::value::Value;
use super::verdict;
use crate::Guard;
use crate::rules::model::{Mark, Program, Sink};

/// The row that holds what most programs have in common.
const ANY_PROGRAM: &str = "*";

impl<'a> Machine<'a> {
    pub(super) fn run_program(&mut self, sink: &Sink, values: &[Value], call: &Invocation) {
        let mut words: Vec<_> = sink.program.iter().map(|program| Value::text(program)).collect();
        for value in values {
            self.push_words(value, &mut words);
        }
        let options = self.select(&sink.shell, call);
        let is_on = |option: &Value| match option {
            Value::Bool(is_on) => *is_on,
            Value::Str(shell) => !shell.is_empty(),
            _ => false,
        };
        if options.iter().flat_map(Value::possibilities).any(is_on) && !is_undecided(&options) {
            return self.run_in_shell(&words, call);
        }
        self.run_words(&words, call);
        let program = words.first().and_then(|first| self.program(first));
        let reads_script =
            words.iter().skip(1).all(|word| word.constant().is_some_and(|w| w.starts_with('-')));
        if let Some(flaw) = program
            .filter(|program| reads_script || !program.query.is_empty())
            .and_then(language_of)
        {
            for input in self.select(&sink.input, call) {
                self.deliver(flaw, &self.text_of(&input), call);
            }
        }
    }

    fn push_words(&mut self, value: &Value, words: &mut Vec<Value>) {
        let is_list =
            |value: &Value| value.object().is_some_and(|id| self.heap.get(id).kind == Kind::List);
        let lists: Vec<_> = value.possibilities().filter(|value| is_list(value)).cloned().collect();
        let single = value
            .filter(|value| !matches!(value, Value::Object(_) | Value::Closure(_) | Value::Null));
        if lists.is_empty() && !matches!(single, Value::Unset) {
            words.push(single);
        } else if single.is_tainted() {
            words.extend([Value::Unknown, single].into_iter().skip(usize::from(!words.is_empty())));
        }
        for list in lists {
            words.extend(self.heap.get(list.object().unwrap_or_default()).items.clone());
        }
    }

    /// Node joins the list into one line. Python gives the shell only the first item.
    fn run_in_shell(&mut self, words: &[Value], call: &Invocation) {
        let count =
            if self.language() == crate::language::Language::Python { 1 } else { words.len() };
        let spaced: Vec<_> = words
            .iter()
            .take(count)
            .flat_map(|word| [Value::text(" "), word.clone()])
            .skip(1)
            .collect();
        let line = self.concat(&spaced);
        self.deliver(Flaw::Shell, &self.text_of(&line), call);
    }

    fn program(&self, word: &Value) -> Option<&'a Program> {
        word.possibilities().find_map(|word| match word {
            Value::External(external) => self.rules.program(&external.name),
            other => self.rules.program(&self.text_of(other).shape),
        })
    }

    fn run_words(&mut self, mut words: &[Value], call: &Invocation) {
        while let [wrapper, rest @ ..] = words
            && self.program(wrapper).is_some_and(|program| program.wraps)
        {
            let is_own = |word: &&Value| {
                word.constant().is_some_and(|w| w.starts_with(|c: char| c == '-' || c.is_numeric()))
            };
            words = &rest[rest.iter().take_while(is_own).count()..];
        }
        let Some((first, rest)) = words.split_first() else { return };
        for taint in first.taints() {
            let taint = self.with_path_facts(taint);
            let is_named = taint.before.is_empty();
            let flaw = if is_named { Flaw::Shell } else { Flaw::Path };
            let guard = match verdict::guard(flaw, &taint, "") {
                Guard::None if is_named && self.has_checked_first_word(&taint) => continue,
                guard => guard,
            };
            self.record(flaw, &taint, guard, call);
        }
        let mut program = self.program(first);
        let mut ends_options = false;
        for (at, word) in rest.iter().enumerate() {
            let previous = words[at].constant().filter(|_| at > 0).unwrap_or_default();
            if word.is_tainted() {
                self.pass_word(program, &previous, ends_options, &self.text_of(word), call);
            }
            ends_options |= matches!(word.constant().as_deref(), Some("--" | "--end-of-options"));
            // `docker exec box sh -c ...` hands the rest of the line to that shell.
            program = self
                .program(word)
                .filter(|inner| !inner.shell.is_empty() && inner.names.len() > 1)
                .or(program);
        }
    }

    /// With the first word of a split line on a list, the rest of it is arguments.
    fn has_checked_first_word(&mut self, taint: &Taint) -> bool {
        taint.has(Mark::Words)
            && self.with_path_facts(&super::items::piece(*taint, "0")).assurance.clears(Flaw::Shell)
    }

    fn pass_word(
        &mut self,
        program: Option<&Program>,
        previous: &str,
        ends_options: bool,
        word: &Text,
        call: &Invocation,
    ) {
        let lists = |options: &[String]| options.iter().any(|option| option == previous);
        match program {
            Some(program) if lists(&program.shell) => return self.deliver(Flaw::Shell, word, call),
            Some(program) if lists(&program.code) => return self.deliver(Flaw::Code, word, call),
            Some(program) if lists(&program.query) => return self.deliver(Flaw::Sql, word, call),
            Some(program) if program.harmless => return,
            _ => {}
        }
        let is_value = self.takes_value(program, previous);
        for taint in &word.taints {
            let taint = self.with_path_facts(taint);
            let can_split = taint.has(Mark::Words)
                && !taint.assurance.lacks(" ")
                && !taint.assurance.rules_out(super::assurance::SHELL_SYNTAX);
            if can_split || (taint.before.is_empty() && !is_value && !taint.has(Mark::Absolute)) {
                let guard = if ends_options {
                    Guard::Sound
                } else {
                    verdict::guard(Flaw::Argument, &taint, "")
                };
                self.record(Flaw::Argument, &taint, guard, call);
            }
        }
    }

    fn takes_value(&self, program: Option<&Program>, option: &str) -> bool {
        let mut rows = program.into_iter().chain(self.rules.program(ANY_PROGRAM));
        let is_switch = rows.any(|row| row.switches.iter().any(|switch| switch == option));
        option.starts_with('-') && option.len() > 1 && !option.contains('=') && !is_switch
    }

    /// Quoting keeps a word from the shell, but the program still reads it as an option.
    pub(super) fn quoted_argument(&mut self, taint: &Taint, call: &Invocation) {
        let line = taint.before.trim_end_matches(['\'', '"']);
        let command = line.rsplit(['|', ';', '&']).next().unwrap_or_default();
        let words: Vec<_> = command.split_whitespace().collect();
        let program = words
            .first()
            .and_then(|first| self.rules.program(first))
            .filter(|row| !row.switches.is_empty());
        if program.is_some_and(|program| !program.harmless)
            && line.ends_with(' ')
            && open_quote(line, "'\"").is_none()
            && !words.contains(&"--")
            && !self.takes_value(program, words.last().unwrap_or(&""))
        {
            self.record(Flaw::Argument, taint, verdict::guard(Flaw::Argument, taint, ""), call);
        }
    }
}

/// `shell: isWindows` is off where servers are audited and deployed.
fn is_undecided(options: &[Value]) -> bool {
    options.iter().flat_map(Value::possibilities).any(|option| matches!(option, Value::Bool(false)))
}

/// What a program that reads a script from its input takes that script for.
fn language_of(program: &Program) -> Option<Flaw> {
    let languages =
        [(&program.shell, Flaw::Shell), (&program.code, Flaw::Code), (&program.query, Flaw::Sql)];
    languages.iter().find(|(options, _)| !options.is_empty()).map(|(_, flaw)| *flaw)
}
