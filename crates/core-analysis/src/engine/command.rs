//! Argument lists: which word is the program, a shell line, an option's value or an operand.

use mcpgate_model::{Capability, Flaw};

use super::effect::{Basis, Effect, Hit};
use super::fact::Fact;
use super::library::Invocation;
use super::machine::Machine;
use super::text::{Taint, Text, open_quote};
use super::value::Value;
use crate::Guard;
use crate::ir::name;
use crate::rules::model::{Mark, Program, Sink};

/// The row that holds what most programs have in common.
const ANY_PROGRAM: &str = "*";
/// What an unknown program is taken for, when it is given a shell's option.
const ANY_SHELL: &str = "sh";

impl<'a> Machine<'a> {
    pub(super) fn run_program(&mut self, sink: &'a Sink, values: &[Value], call: &Invocation) {
        let mut words: Vec<_> = sink.program.iter().map(|program| Value::text(program)).collect();
        for value in values {
            self.push_words(value, &mut words);
        }
        let options = self.select(&sink.shell, call);
        let is_on = |option: &Value| match option {
            Value::Bool(is_on) => *is_on,
            Value::Str(shell) => !shell.is_empty(),
            other => other.is_tainted(),
        };
        if options.iter().flat_map(Value::possibilities).any(is_on) && !is_undecided(&options) {
            return self.run_in_shell(&words, Basis::Row(sink), call);
        }
        for line in self
            .select(&sink.line, call)
            .iter()
            .filter(|line| !self.is_list(line))
            .collect::<Vec<_>>()
        {
            let line = self.text_of(line);
            for taint in &line.taints {
                self.run_words(
                    &[&words[..], &words_up_to(taint, &line)].concat(),
                    Basis::Row(sink),
                    call,
                );
            }
        }
        if sink.splits && !values.iter().any(|value| self.is_list(value)) {
            let line = self.text_of(&Value::any(std::mem::take(&mut words)));
            let split = self.words(&line);
            self.push_words(&split, &mut words);
        }
        self.run_words(&words, Basis::Row(sink), call);
        let input = self.select(&sink.input, call);
        self.feed(&words, &input, sink, call);
    }

    pub(super) fn note_command(&mut self, values: &[Value]) {
        let mut words = Vec::new();
        values.iter().for_each(|value| self.push_words(value, &mut words));
        let shape = |word: &Value| match word.external() {
            Some(named) if self.program(word).is_some() => named.name.as_str(),
            _ => self.text_of(word).shape.as_str(),
        };
        let line = words.iter().map(shape).collect::<Vec<_>>().join(" ");
        self.found.note(Effect::Runs(name(&line)));
    }

    /// A write to the input of the program that an earlier call in the chain has started.
    pub(super) fn feed_program(
        &mut self,
        sink: &'a Sink,
        input: &[Value],
        call: &Invocation,
    ) -> bool {
        let mut words = Vec::new();
        for link in call.callee.chain() {
            let (Some((arguments, site)), Some(callee)) = (&link.call, &link.parent) else {
                continue;
            };
            let row = self.library().sinks.find(&callee.name, callee.word);
            if let Some(row) = row.filter(|row| row.capability == Some(Capability::CommandExec)) {
                let start = Invocation { callee, receiver: None, arguments, site: *site };
                self.select(&row.args, &start)
                    .iter()
                    .for_each(|it| self.push_words(it, &mut words));
            }
        }
        self.feed(&words, input, sink, call);
        !words.is_empty()
    }

    fn feed(&mut self, words: &[Value], input: &[Value], sink: &'a Sink, call: &Invocation) {
        let (program, rest) =
            words.split_first().map_or((None, words), |it| (self.program(it.0), it.1));
        let has_no_script =
            rest.iter().all(|word| word.constant().is_some_and(|it| it.starts_with('-')));
        let flaw = match program {
            Some(program) if self.line_start(program, rest) == Some(rest.len()) => {
                Some(Flaw::Shell)
            }
            Some(program) if has_no_script || !program.query.is_empty() => language_of(program),
            Some(_) => None,
            // Quotes around the input, in a text of several lines, show a script of the program's own kind.
            None => {
                for mut text in input.iter().map(|it| self.text_of(it)).collect::<Vec<_>>() {
                    let is_quoted = |it: &Taint| {
                        it.before
                            .rsplit('\n')
                            .next()
                            .is_some_and(|line| open_quote(line, "\"").is_some())
                    };
                    text.taints.retain(is_quoted);
                    if text.shape.contains('\n') && !words.is_empty() {
                        self.deliver(Flaw::Code, &text, Basis::Shape, call);
                    }
                }
                None
            }
        };
        for (flaw, input) in
            flaw.into_iter().flat_map(|flaw| input.iter().map(move |it| (flaw, it)))
        {
            self.deliver(flaw, &self.text_of(input), Basis::Row(sink), call);
        }
    }

    fn push_words(&mut self, value: &Value, words: &mut Vec<Value>) {
        let lists: Vec<_> =
            value.possibilities().filter(|value| self.is_list(value)).cloned().collect();
        let single = value
            .exposed()
            .filter(|value| !matches!(value, Value::Object(_) | Value::Closure(_) | Value::Null));
        if lists.is_empty() && !matches!(single, Value::Unset) {
            words.push(single);
        } else if single.is_tainted() {
            words.extend([Value::Unknown, single].into_iter().skip(usize::from(!words.is_empty())));
        }
        for list in lists {
            for item in &self.heap.get(list.object().unwrap_or_default()).items {
                // A builder is a list that may have been given another.
                match item.object().filter(|_| self.is_list(item)) {
                    Some(inner) => {
                        words.extend(self.heap.get(inner).items.iter().map(Value::exposed))
                    }
                    None => words.push(item.exposed()),
                }
            }
        }
    }

    fn run_in_shell(&mut self, words: &[Value], basis: Basis<'a>, call: &Invocation) {
        let count = if self.semantics().shell_gets_all_words { words.len() } else { 1 };
        self.run_joined(&words[..count.min(words.len())], basis, call);
    }

    fn run_joined(&mut self, words: &[Value], basis: Basis<'a>, call: &Invocation) {
        let spaced = words.iter().flat_map(|word| [Value::text(" "), word.clone()]).skip(1);
        let line = self.concat(&spaced.collect::<Vec<_>>());
        self.deliver(Flaw::Shell, &self.text_of(&line), basis, call);
    }

    /// Whether the words are a shell, its option for a line, and input.
    pub(super) fn is_shell_call(&self, words: &[Value]) -> bool {
        let [shell, Value::Str(option), line, ..] = words else { return false };
        let shell = self.program(shell).or(self.rules.program(ANY_SHELL));
        line.is_tainted() && shell.and_then(|it| language_after(it, option)) == Some(Flaw::Shell)
    }

    /// Where the words start that the program joins into a line for another shell.
    fn line_start(&self, program: &Program, words: &[Value]) -> Option<usize> {
        let constant = |at: usize| words[at].constant().unwrap_or_default();
        let operand_from = |from: usize| {
            let is_value = |at: usize| {
                at > from
                    && constant(at - 1) != "--"
                    && self.takes_value(Some(program), &constant(at - 1))
            };
            (from..words.len()).find(|at| !constant(*at).starts_with('-') && !is_value(*at))
        };
        let last_own = match &program.joins_after[..] {
            [any] if any == ANY_PROGRAM => operand_from(0),
            listed => (0..words.len()).find(|at| listed.iter().any(|own| constant(*at) == *own)),
        };
        Some(operand_from(last_own? + 1).unwrap_or(words.len()))
    }

    fn program(&self, word: &Value) -> Option<&'a Program> {
        word.possibilities().find_map(|word| match word {
            Value::External(external) => self.rules.program(&external.name),
            other => self.rules.program(&self.text_of(other).shape),
        })
    }

    pub(super) fn run_words(&mut self, mut words: &[Value], basis: Basis<'a>, call: &Invocation) {
        while let [wrapper, rest @ ..] = words
            && self.program(wrapper).is_some_and(|program| program.wraps)
        {
            let is_own = |word: &&Value| {
                word.constant().is_some_and(|w| w.starts_with(|c: char| c == '-' || c.is_numeric()))
            };
            words = &rest[rest.iter().take_while(is_own).count()..];
        }
        let Some((first, mut rest)) = words.split_first() else { return };
        for taint in first.taints() {
            let taint = self.with_path_facts(taint);
            let is_named = taint.before.is_empty();
            let flaw = if is_named { Flaw::Shell } else { Flaw::Path };
            let hit = self.hit(flaw, &taint, &Text::unknown(), basis, call);
            if !(hit.guard == Guard::None && is_named && self.has_checked_first_word(&taint)) {
                self.found.hits.push(hit);
            }
        }
        let mut program = self.program(first);
        if let Some(start) = program.and_then(|program| self.line_start(program, rest)) {
            self.run_joined(&rest[start..], basis, call);
            rest = &rest[..start];
        }
        if basis.row().is_none() {
            program = program.or(self.rules.program(ANY_SHELL));
        }
        let mut ends_options = false;
        for (at, word) in rest.iter().enumerate() {
            let previous = words[at].constant().filter(|_| at > 0).unwrap_or_default();
            if word.is_tainted() {
                self.pass_word(
                    program,
                    &previous,
                    ends_options,
                    &self.text_of(word),
                    (basis, call),
                );
            }
            // What follows a shell's line is that line's `$0`, `$1` and so on.
            ends_options |= matches!(word.constant().as_deref(), Some("--" | "--end-of-options"))
                || previous == "-c" && program.is_some_and(|it| !it.shell.is_empty());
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
        (basis, call): (Basis<'a>, &Invocation),
    ) {
        if let Some(flaw) = program.and_then(|program| language_after(program, previous)) {
            return self.deliver(flaw, word, basis, call);
        }
        if program.is_some_and(|program| program.harmless || basis.row().is_none()) {
            return;
        }
        let is_value = self.takes_value(program, previous);
        for taint in &word.taints {
            let taint = self.with_path_facts(taint);
            let can_split = taint.has(Mark::Words)
                && !taint.assurance.lacks(" ")
                && !taint.assurance.rules_out(super::assurance::SHELL_SYNTAX);
            let names_option = matches!(taint.before.as_str(), "" | "-" | "--");
            if can_split || (names_option && !is_value && !taint.has(Mark::Absolute)) {
                let hit = self.hit(Flaw::Argument, &taint, word, basis, call);
                self.found.hits.push(Hit {
                    guard: if ends_options { Guard::Sound } else { hit.guard },
                    ..hit
                });
            }
        }
    }

    fn takes_value(&self, program: Option<&Program>, option: &str) -> bool {
        let mut rows = program.into_iter().chain(self.rules.program(ANY_PROGRAM));
        let is_switch = rows.any(|row| row.switches.iter().any(|switch| switch == option));
        option.starts_with('-') && option.len() > 1 && !option.contains('=') && !is_switch
    }

    /// Input that stays inside its quotes is still a part of the code or query that they hold.
    fn quoted_script(&mut self, taint: &Taint, basis: Basis<'a>, call: &Invocation) {
        let before = taint.before.as_str();
        let Some(quote) = open_quote(before, "'\"") else { return };
        let opens = |(at, _): &(usize, _)| open_quote(&before[..*at], "'\"").is_none();
        let Some((at, _)) = before.rmatch_indices(quote).find(opens) else { return };
        let (mut words, script) = (last_command(&before[..at]), &before[at + 1..]);
        let option = words.next_back().unwrap_or_default();
        let mut flaws = words.filter_map(|word| language_after(self.rules.program(word)?, option));
        if let Some(flaw) = flaws.next_back().filter(|_| !script.is_empty()) {
            let before = name(&script.replace("\\\"", "\""));
            let text = Text::of([Taint { before, ..*taint }]);
            self.deliver(flaw, &text, basis, call);
        }
    }

    /// Quoting keeps a word from the shell, but not from the program, which may read it as an option
    /// or hand it to another shell.
    pub(super) fn quoted_word(&mut self, taint: &Taint, basis: Basis<'a>, call: &Invocation) {
        self.quoted_script(taint, basis, call);
        let line = taint.before.trim_end_matches(['\'', '"']);
        let words: Vec<_> = last_command(line).collect();
        let Some(program) = words.first().and_then(|first| self.rules.program(first)) else {
            return;
        };
        if open_quote(line, "'\"").is_some() {
            return;
        }
        let given: Vec<_> =
            words[1..].iter().map(|it| Value::text(it)).chain([Value::Unknown]).collect();
        let after_option =
            words.iter().position(|word| program.shell.iter().any(|own| own == word));
        let start =
            self.line_start(program, &given).or(after_option).filter(|at| *at < given.len());
        if let Some(inner) =
            start.map(|at| words[at + 1..].join(" ")).filter(|it| !it.contains(['\'', '"']))
        {
            let before = name(format!("{inner} ").trim_start());
            let text =
                Text::of([Taint { before, assurance: taint.assurance.unquoted(), ..*taint }]);
            self.deliver(Flaw::Shell, &text, basis, call);
        } else if !program.switches.is_empty()
            && !program.harmless
            && line.ends_with(' ')
            && !words.contains(&"--")
            && !self.takes_value(Some(program), words.last().unwrap_or(&""))
        {
            self.found.hits.push(self.hit(Flaw::Argument, taint, &Text::unknown(), basis, call));
        }
    }
}

fn last_command(line: &str) -> std::str::SplitWhitespace<'_> {
    line.rsplit(['|', ';', '&']).next().unwrap_or_default().split_whitespace()
}

/// The words of a line that is split at the spaces outside double quotes, as far as the input's own.
fn words_up_to(taint: &Taint, line: &Text) -> Vec<Value> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = taint.before.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next_if_eq(&'"').is_some() => word.push('"'),
            '"' => is_quoted = !is_quoted,
            ' ' if !is_quoted && word.is_empty() => {}
            ' ' if !is_quoted => words.push(Text::known(name(&std::mem::take(&mut word))).into()),
            other => word.push(other),
        }
    }
    let can_split = !is_quoted || !taint.assurance.lacks("\"");
    let taint = Taint { before: name(&word), ..taint.marked(Mark::Words, can_split) };
    words.push(Text { taints: vec![taint], ..*line }.into());
    words
}

/// `shell: isWindows` is off where servers are audited and deployed. One that the caller sets is on.
fn is_undecided(options: &[Value]) -> bool {
    let mut choices = options.iter().flat_map(Value::choices);
    choices.any(|(option, facts)| {
        matches!(option, Value::Bool(false)) && !facts.contains(&Fact::OnInput)
    })
}

/// What a program that reads a script from its input takes that script for.
pub(super) fn language_of(program: &Program) -> Option<Flaw> {
    languages(program).find(|(options, _)| !options.is_empty()).map(|(_, flaw)| flaw)
}

/// What it takes the value of this option for.
fn language_after(program: &Program, option: &str) -> Option<Flaw> {
    languages(program).find(|(own, _)| own.iter().any(|it| it == option)).map(|(_, flaw)| flaw)
}

fn languages(program: &Program) -> impl Iterator<Item = (&Vec<String>, Flaw)> {
    [(&program.shell, Flaw::Shell), (&program.code, Flaw::Code), (&program.query, Flaw::Sql)]
        .into_iter()
}
