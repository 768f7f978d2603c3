//! Replacing and splitting.

use regex::bytes::{Captures, Regex, RegexBuilder};

use super::Operation;
use crate::Weakness;
use crate::engine::assurance::{Assurance, DENIED, DOT_SEGMENTS, LEADING_DOTS};
use crate::engine::machine::Machine;
use crate::engine::pattern::{Anchor, refused_text};
use crate::engine::text::{HOLE, Taint, Text};
use crate::engine::value::{Arguments, Value};
use crate::ir::{GLOBAL_REGEX, Name, name};
use crate::rules::model::{Does, Mark};

const MAX_PIECES: usize = 256;
const MAX_PLACEHOLDERS: usize = 16;
const MAX_NAME_BYTES: usize = 64;

impl<'a> Machine<'a> {
    pub(super) fn replace(&mut self, op: &Operation) -> Value {
        let (subject, target, replacement) = (op.operand(0), op.operand(1), op.operand(2));
        let literal = target.constant().filter(|_| op.row.does != Does::ReplacePattern);
        subject.map(|subject| match (subject, literal, replacement) {
            (Value::Str(text), Some(old), Value::Str(new))
                if !old.is_empty() && text.len() * new.len() < 1 << 16 =>
            {
                let count = if op.row.does == Does::ReplaceFirst { 1 } else { usize::MAX };
                Value::text(&text.replacen(old.as_str(), new, count))
            }
            // A tool's name may be made from that of a class or a function.
            (Value::Str(text), None, Value::Str(new))
                if let Value::Regex(pattern) = target
                    && self.is_starting()
                    && let Some(result) = replaced_in_name(text, pattern, new, op.row.does) =>
            {
                Value::text(&result)
            }
            // Tidying the white space of prose leaves its words as they are.
            (Value::Str(text), None, Value::Str(new))
                if text.contains(' ') && new.trim().is_empty() && is_about_spacing(target) =>
            {
                subject.clone()
            }
            (_, _, Value::Closure(_)) if let Some(filled) = self.fill_by_function(subject, op) => {
                filled
            }
            _ if replacement.is_tainted() => self.fill_placeholder(subject, literal, replacement),
            _ if subject.is_tainted() => {
                let removed = self.removed_by(op, literal);
                let removed = self.left_after(removed, replacement, subject);
                subject.map_taints(|taint| after_removal(taint, removed, op))
            }
            // The rest of a template stays known, for the input that fills its next placeholder.
            (Value::Str(_) | Value::Text(_), Some(old), _)
                if old.starts_with(['{', ':', '<', '$'])
                    && self.text_of(subject).shape.contains(old.as_str()) =>
            {
                self.fill_placeholder(subject, literal, &Value::Unknown)
            }
            _ => Value::Unknown,
        })
    }

    /// `template.replace(/{(\w+)}/g, (_, key) => input[key])`. None if the function gives no input.
    fn fill_by_function(&mut self, template: &Value, op: &Operation) -> Option<Value> {
        let pattern = match op.operand(1) {
            Value::Regex(pattern) => compiled(pattern),
            other => other.constant().and_then(|pattern| compiled(&pattern)),
        };
        let shape = self.text_of(template).shape;
        let matches =
            pattern.iter().flat_map(|it| it.captures_iter(shape.as_bytes())).take(MAX_PLACEHOLDERS);
        let groups = |it: Captures| {
            it.iter()
                .flatten()
                .map(|it| Value::text(&String::from_utf8_lossy(it.as_bytes())))
                .collect()
        };
        let mut matches: Vec<Vec<_>> = matches.map(groups).collect();
        if matches.is_empty() && template.constant().is_none() {
            matches.push(Vec::new());
        }
        let mut filled = None;
        for groups in matches {
            let placeholder = groups.first().and_then(Value::constant);
            let given = self
                .perhaps(|this| this.call(op.operand(2), Arguments::open(groups), op.call.site));
            if given.is_tainted() {
                filled = Some(self.fill_placeholder(
                    filled.as_ref().unwrap_or(template),
                    placeholder,
                    &given,
                ));
            }
        }
        filled
    }

    /// `template.replace("{id}", input)`.
    fn fill_placeholder(
        &mut self,
        template: &Value,
        placeholder: Option<Name>,
        input: &Value,
    ) -> Value {
        let text = self.text_of(template);
        let (before, after) = match placeholder.and_then(|old| text.shape.split_once(old.as_str()))
        {
            Some(halves) => halves,
            None => (text.shape.as_str(), ""),
        };
        let before = Text { shape: name(before), ..text.clone() };
        self.concat(&[before.into(), input.clone(), Text::known(name(after)).into()])
    }

    /// What the replacement takes out or escapes.
    fn removed_by(&mut self, op: &Operation, literal: Option<Name>) -> Assurance {
        let is_first_only = op.row.does == Does::ReplaceFirst;
        let new = op.operand(2).constant().unwrap_or_default();
        let (removed, pattern) = match (literal, op.operand(1)) {
            (Some(old), _) if is_first_only && !old.contains("..") => (Assurance::default(), old),
            (Some(old), _) => (refused_text(&old), old),
            (None, Value::Regex(pattern) | Value::Str(pattern)) => {
                let missed = self
                    .reading(*pattern, Anchor::Nowhere)
                    .map_or(Assurance::unread(true), |it| it.missed.readmit_bits(DENIED));
                let is_once =
                    is_first_only && !pattern.starts_with(GLOBAL_REGEX) && !pattern.contains('^');
                (
                    if is_once && !pattern.contains(r"\.\.") {
                        Assurance::default()
                    } else {
                        missed
                    },
                    *pattern,
                )
            }
            (None, list) if list.object().is_some() => {
                let targets = self.items(list).0.into_iter().filter_map(|target| target.constant());
                (
                    targets
                        .map(|old| refused_text(&old))
                        .fold(Assurance::default(), Assurance::and),
                    new,
                )
            }
            _ => (Assurance::unread(true), new),
        };
        let removed = if is_escape(&new) { removed } else { removed.readmit(&new) };
        let strips_whole_segment = pattern.contains('/')
            && removed == Assurance::excluding(DOT_SEGMENTS)
            && new.is_empty();
        if strips_whole_segment {
            Assurance::weak(Weakness::DotsStrippedOnce, op.call.site)
        } else {
            removed
        }
    }

    /// A backslash before a quote is undone by one that the caller puts before it.
    pub(super) fn left_after(&self, removed: Assurance, new: &Value, subject: &Value) -> Assurance {
        let has_none =
            |taint: &Taint| self.with_path_facts(taint).assurance.and(removed).lacks("\\");
        let is_by_backslash = new.constant().is_some_and(|new| new.starts_with('\\'));
        if is_by_backslash && !subject.taints().all(has_none) {
            removed.readmit("'\"")
        } else {
            removed
        }
    }

    pub(super) fn split(&mut self, op: &Operation) -> Value {
        let separator = match op.operands.get(1) {
            None | Some(Value::Null) => name(op.row.text.as_deref().unwrap_or(" ")),
            Some(Value::Regex(pattern)) if pattern.contains(r"\s") || pattern.contains(' ') => {
                name(" ")
            }
            Some(other) => other.constant().unwrap_or_else(|| name("\n")),
        };
        op.operand(0).map(|subject| match subject {
            Value::Str(text) if !separator.is_empty() => {
                let pieces = text.splitn(MAX_PIECES, separator.as_str()).map(Value::text);
                self.heap.list(pieces, op.operands.len() > 2)
            }
            Value::Text(text) if !text.taints.is_empty() && separator == " " => self.words(text),
            Value::Text(text) if !text.taints.is_empty() => {
                let piece = |taint: &Taint| Taint {
                    separator: separator.chars().next(),
                    before: Name::default(),
                    ..taint.changed().marked(Mark::Item, separator.is_empty())
                };
                self.heap.list([Text::of(text.taints.iter().map(piece)).into()], true)
            }
            _ => Value::Unknown,
        })
    }

    /// The known words at the start of a command line, then the input as any number of words.
    pub(in crate::engine) fn words(&mut self, line: &Text) -> Value {
        let known =
            line.shape.split(' ').take_while(|word| !word.contains(HOLE)).filter(|w| !w.is_empty());
        let mut words: Vec<_> = known.map(Value::text).collect();
        if words.is_empty() && line.taints.iter().all(|taint| !taint.before.is_empty()) {
            words.push(Text::unknown().into());
        }
        let word = |taint: &Taint| {
            let before = name(taint.before.rsplit(' ').next().unwrap_or_default());
            Taint { before, separator: Some(' '), ..taint.changed().marked(Mark::Words, true) }
        };
        words.push(Text::of(line.taints.iter().map(word)).into());
        self.heap.list(words, true)
    }
}

/// A character put back beside a backslash or its own twin is escaped, not restored.
pub(super) fn is_escape(new: &str) -> bool {
    ["\\", "''", "\"\"", "``", "]]", "'\"'"].iter().any(|escape| new.contains(escape))
}

fn after_removal(mut taint: Taint, removed: Assurance, op: &Operation) -> Taint {
    let removed = match removed == Assurance::excluding(LEADING_DOTS) {
        _ if taint.has(Mark::Normal) => removed.of_normal_path(),
        true => Assurance::weak(Weakness::DotsStrippedOnce, op.call.site),
        false => removed,
    };
    if removed.lacks("'") {
        let new = op.operand(2).constant().unwrap_or_default();
        taint = taint.marked(Mark::Backslashed, new.starts_with('\\'));
    }
    Taint { removed: taint.removed | removed.characters(), ..taint.changed().assured(removed) }
}

fn is_about_spacing(target: &Value) -> bool {
    matches!(target, Value::Regex(it) | Value::Str(it) if it.contains(r"\s") || it.contains(r"\n"))
}

fn replaced_in_name(text: &str, pattern: &str, new: &str, does: Does) -> Option<String> {
    let is_name = text.len() <= MAX_NAME_BYTES
        && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if !is_name || new.contains('\\') {
        return None;
    }
    let most = usize::from(does == Does::ReplaceFirst && !pattern.starts_with(GLOBAL_REGEX));
    let pattern = compiled(pattern)?;
    let new = regex::regex!(r"\$([0-9])").replace_all(new, "$${$1}");
    String::from_utf8(pattern.replacen(text.as_bytes(), most, new.as_bytes()).into_owned()).ok()
}

fn compiled(pattern: &str) -> Option<Regex> {
    let source =
        Some(pattern.trim_start_matches(GLOBAL_REGEX)).filter(|it| it.len() <= MAX_NAME_BYTES)?;
    // A brace that starts no count is plain text to other engines.
    let source = regex::regex!(r"(^|[^\\])\{([^0-9])").replace_all(source, r"$1\{$2");
    RegexBuilder::new(&source).unicode(false).size_limit(1 << 16).build().ok()
}
