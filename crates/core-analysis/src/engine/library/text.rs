//! Operations that build strings, paths and URLs.

use mcpgate_model::Flaw;

use super::Operation;
use super::members::trimmed;
use super::rewrite::is_escape;
use crate::Weakness;
use crate::engine::assurance::{
    ABSOLUTE, Assurance, DOT_SEGMENTS, INNER_SHELL_SYNTAX, SHELL_SYNTAX, UNSCOPED_SYNTAX,
};
use crate::engine::effect::Effect;
use crate::engine::heap::Kind;
use crate::engine::machine::Machine;
use crate::engine::text::{HOLE, Taint, Text};
use crate::engine::value::{Arguments, Value};
use crate::ir::{GLOBAL_REGEX, name};
use crate::rules::model::{Call, Does, Mark};

impl<'a> Machine<'a> {
    pub(super) fn text_operation(&mut self, op: &Operation) -> Option<Value> {
        let first = op.operand(0);
        let result = match op.row.does {
            Does::Json if let Some(message) = &self.message => message.clone(),
            Does::Json => self.part_of(first, &op.call.callee.word).map_taints(unserialised),
            Does::Same => first.clone(),
            Does::Stringify if is_packing(op.operand(1)) => Value::Unknown,
            Does::Keep if is_packing(op.operand(1)) => first.map_taints(unpacked),
            Does::Keep | Does::Stringify => self.own_text(op).map_taints(Taint::changed),
            Does::Trim => trimmed(op),
            Does::Part => self.part_of(first, &op.call.callee.word),
            Does::Lower => recased(first, str::to_lowercase),
            Does::Upper => recased(first, str::to_uppercase),
            Does::Concat => self.add(&op.operands),
            Does::JoinPath => self.join_path(&op.operands, &op.row.marks),
            Does::JoinUrl => self.join_url(op),
            Does::FormatBraces => self.format_braces(op),
            Does::FormatPercent => {
                let values = self.heap.list(op.from(1).to_vec(), false);
                self.format_percent(first, &values)
            }
            Does::Replace | Does::ReplaceFirst | Does::ReplacePattern => self.replace(op),
            Does::Split => self.split(op),
            Does::Join => self.join(first, op.operands.get(1)),
            Does::JoinEither if first.object().is_some() => {
                return Some(self.join(first, op.operands.get(1)));
            }
            Does::JoinEither => self.join_path(&op.operands, &op.row.marks),
            Does::Serialise => self.serialise(op),
            Does::Regex => return Some(regex(op)),
            Does::Constant => return Some(Value::text(op.row.text.as_deref().unwrap_or_default())),
            // A row that promises something of the text is a parser.
            Does::Number if !op.row.excludes.is_empty() => {
                // NaN is as false as null is.
                let refusal =
                    if self.semantics().omitted_is_null { Value::Null } else { Value::Failure };
                return Some(self.accepted(op, Value::Number(None), refusal));
            }
            Does::Number => return Some(self.number(first)),
            Does::Truth => return Some(self.truth(first).into()),
            Does::Nothing => return Some(Value::Unknown),
            _ => return None,
        };
        Some(self.qualified(result, op))
    }

    /// An object may have a method that gives its text.
    fn own_text(&mut self, op: &Operation) -> Value {
        let instance =
            op.operand(0).object().filter(|id| self.heap.get(*id).kind == Kind::Instance);
        let has = |key: &_| instance.is_some_and(|id| self.holder(id, *key).is_some());
        match self.semantics().members.text.map(name).filter(has) {
            Some(key) => self.step(|this| {
                this.call_method(op.operand(0), key, Arguments::default(), op.call.site)
            }),
            None => op.operand(0).clone(),
        }
    }

    /// The length of a list of errors is zero only if none of them was added.
    fn number(&self, operand: &Value) -> Value {
        let trimmed =
            operand.choices().find(|(value, _)| value.constant().is_some_and(|it| it.is_empty()));
        let trimmed = trimmed.filter(|_| operand.is_tainted()).map(|(_, facts)| facts);
        match operand.object().map(|id| &self.heap.get(id).if_empty[..]).or(trimmed) {
            Some(facts) if !facts.is_empty() => {
                Value::Number(Some(0)).given(facts).join(Value::Number(Some(1)))
            }
            _ => Value::Number(None),
        }
    }

    /// Applies what the row says of its result.
    pub(super) fn qualified(&mut self, value: Value, op: &Operation) -> Value {
        let row = op.row;
        let exceptions = self.select(&row.except, op.call).first().and_then(Value::constant);
        let exceptions =
            exceptions.as_deref().or(row.text.as_deref().filter(|_| !row.except.is_empty()));
        let assurance = promised(row).readmit(exceptions.unwrap_or_default());
        if assurance.is_empty() && row.marks.is_empty() {
            return value;
        }
        if row.marks.contains(&Mark::Address) {
            self.found
                .effects
                .extend(value.taints().map(|it| Effect::Resolves(it.subject.parameter)));
        }
        let value = value.map(|value| match value {
            Value::Object(_) if row.marks.contains(&Mark::ShellWord) => {
                self.join(value, Some(&Value::text(" ")))
            }
            Value::Object(_) => self.text_of(value).into(),
            Value::Str(_) | Value::Text(_) if row.marks.contains(&Mark::Absolute) => {
                absolute(self.text_of(value))
            }
            other if other.is_tainted() || other.is_absent() => other.clone(),
            Value::Str(_) | Value::Text(_) if assurance.is_empty() && row.does != Does::Part => {
                value.clone()
            }
            _ => Value::Unknown,
        });
        let value = if row.marks.contains(&Mark::Decoded) { self.sealed(value) } else { value };
        let is_extract = row.marks.iter().any(|mark| matches!(mark, Mark::Host | Mark::FromBase));
        let value = value.map_taints(|taint| {
            let is_again =
                row.marks.contains(&Mark::ShellWord) && taint.assurance.rules_out(SHELL_SYNTAX);
            let taint = if is_again {
                taint.assured(Assurance::excluding(INNER_SHELL_SYNTAX))
            } else {
                taint
            };
            row.marks
                .iter()
                .fold(taint.changed().assured(assurance), |t, mark| marked(t, *mark, op))
        });
        if is_extract && value.is_tainted() {
            Text::of(value.taints().copied()).into()
        } else {
            value
        }
    }

    pub(in crate::engine) fn join_path(&mut self, parts: &[Value], marks: &[Mark]) -> Value {
        let mut all = Arguments::default();
        for part in parts {
            match self.is_list(part) {
                true => self.spread(part, &mut all),
                false => all.positional.push(part.clone()),
            }
        }
        let mut pieces = Vec::new();
        for part in all.positional {
            let is_later = !pieces.is_empty();
            let has_separator =
                pieces.last().and_then(Value::constant).is_some_and(|last| last.ends_with('/'));
            if is_later
                && !has_separator
                && part.constant().is_none_or(|text| !text.starts_with('/'))
            {
                pieces.push(Value::text("/"));
            }
            pieces.push(part.map_taints(|taint| {
                match is_later && matches!(taint.before.as_str(), "" | "/") {
                    true => taint
                        .marked(Mark::Resets, marks.contains(&Mark::Resets))
                        .marked(Mark::Normal, false),
                    false => taint,
                }
            }));
        }
        let joined = if pieces.is_empty() { Value::Unknown } else { self.concat(&pieces) };
        joined.map_taints(|taint| taint.marked(Mark::Object, true))
    }

    /// A reference that starts with input can replace the base's host.
    fn join_url(&mut self, op: &Operation) -> Value {
        let (reference, Some(base)) = (op.operand(0), op.operands.get(1)) else {
            return op.operand(0).map_taints(Taint::changed);
        };
        let shape = self.text_of(reference).shape;
        let may_name_host =
            shape.contains("://") || shape.trim_start_matches('/').starts_with(HOLE);
        let is_host = |taint: &Taint| match taint.before.as_str() {
            "" | "/" => !self.with_path_facts(taint).assurance.lacks("/\\:"),
            before => before == "//" || before.contains("://"),
        };
        if may_name_host && reference.taints().any(is_host) {
            return reference.map_taints(Taint::changed);
        }
        self.concat(&[base.clone(), Value::text("/"), reference.clone()])
    }

    pub(in crate::engine) fn format_percent(&mut self, template: &Value, values: &Value) -> Value {
        let items = if self.is_list(values) { self.items(values).0 } else { vec![values.clone()] };
        let shape = self.text_of(template).shape;
        if template.is_tainted() || !shape.contains('%') {
            return self.concat(&[vec![template.clone()], items].concat());
        }
        let (mut parts, mut items) = (Vec::new(), items.into_iter());
        let mut rest = shape.as_str();
        while let Some((before, directive)) = rest.split_once('%') {
            let key = directive.strip_prefix('(').and_then(|named| named.split_once(')'));
            let directive = key.map_or(directive, |(_, after)| after);
            let mut after =
                directive.trim_start_matches(|c: char| !c.is_alphabetic() && c != '%').chars();
            let verb = after.next();
            let value = match (verb, key) {
                (Some('%'), _) => Value::text("%"),
                (_, Some((key, _))) => self.member(values, name(key)),
                _ => items.next().unwrap_or_default(),
            };
            parts.push(Value::text(before));
            parts.push(match verb {
                Some('s' | 'v' | 'w' | '%') => value,
                Some('q') => self.quoted(&value, "\""),
                Some('r') => self
                    .quoted(&value, "'")
                    .map_taints(|t| t.assured(Assurance::clearing(&[Flaw::Code]))),
                _ => Value::Unknown,
            });
            rest = after.as_str();
        }
        parts.push(Value::text(rest));
        self.concat(&parts)
    }

    fn format_braces(&mut self, op: &Operation) -> Value {
        let (template, arguments) = (op.operand(0), op.call.arguments);
        let shape = self.text_of(template).shape;
        if template.is_tainted() || !shape.contains(['{', '$']) {
            let values: Vec<_> =
                std::iter::once(template).chain(arguments.values()).cloned().collect();
            return self.concat(&values);
        }
        let (mut parts, mut positional) = (Vec::new(), op.from(1).iter());
        for piece in shape.replace("{{", "\u{1}").replace("}}", "\u{1}").split_inclusive('}') {
            let (before, hole) = piece.split_once('{').unwrap_or((piece, ""));
            parts.push(Text::known(name(before)).into());
            let key = hole.split(['}', ':', '!', '.', '[']).next().unwrap_or_default();
            let mapping = arguments.keywords.as_ref().or(op.operands.get(1));
            parts.push(match (key.parse::<usize>(), arguments.named(key), mapping) {
                _ if hole.is_empty() => continue,
                _ if key.is_empty() => positional.next().cloned().unwrap_or_default(),
                (Ok(index), ..) => op.operand(index.saturating_add(1)).clone(),
                (_, Some(value), _) => value.clone(),
                (.., Some(mapping)) => self.member(mapping, name(key)),
                _ => Value::Unknown,
            });
        }
        if !shape.contains('{') {
            parts.extend(arguments.values().cloned());
        }
        self.concat(&parts)
    }

    fn quoted(&mut self, value: &Value, quote: &str) -> Value {
        let escaped = Assurance::without(if quote == "\"" { "\"\\\n" } else { "\\\n" });
        let inner = Value::from(self.text_of(value)).map_taints(|taint| taint.assured(escaped));
        self.concat(&[Value::text(quote), inner, Value::text(quote)])
    }

    fn serialise(&mut self, op: &Operation) -> Value {
        match Value::from(Text::of(self.taints_within(op.operand(0)))) {
            input if input.is_tainted() => {
                self.quoted(&input, op.row.text.as_deref().unwrap_or("\""))
            }
            _ => Value::Unknown,
        }
    }

    fn join(&mut self, list: &Value, separator: Option<&Value>) -> Value {
        let separator = separator.cloned().unwrap_or_else(|| Value::text(""));
        let glue = separator.constant().unwrap_or_default();
        list.map(|list| {
            let mut parts = Vec::new();
            let (items, is_loose) = self.items(list);
            for item in items {
                parts.extend((!parts.is_empty()).then(|| separator.clone()));
                parts.push(item.map_taints(|mut taint| {
                    match taint.separator.take() {
                        Some(cut @ ('\'' | '"' | '`' | '\\'))
                            if is_escape(&glue) || !glue.contains(cut) =>
                        {
                            let removed = Assurance::without(&cut.to_string());
                            taint = taint.assured(self.left_after(removed, &separator, &item));
                        }
                        Some('/')
                            if !glue.contains(['/', '.']) && separator.constant().is_some() =>
                        {
                            taint = taint.assured(Assurance::without("/"));
                        }
                        Some(_) => taint.assurance = taint.assurance.readmit(&glue),
                        None => {}
                    }
                    taint.marked(Mark::Words, false)
                }));
            }
            let joined = self.concat(&parts);
            if is_loose && !joined.is_tainted() { Text::unknown().into() } else { joined }
        })
    }
}

/// What the row promises of the input that passes through it, or passes its test.
pub(super) fn promised(row: &Call) -> Assurance {
    let stated = Assurance::without(&row.excludes)
        .and(Assurance::clearing(&row.clears))
        .and(Assurance::doubting(&row.doubts));
    row.marks.iter().fold(stated, |assurance, mark| match mark {
        Mark::ShellWord => assurance.and(Assurance::excluding(SHELL_SYNTAX)),
        Mark::Scoped => assurance.and(Assurance::excluding(UNSCOPED_SYNTAX)),
        Mark::Relative => assurance.and(Assurance::excluding(ABSOLUTE)),
        _ => assurance,
    })
}

/// Parsing undoes the quotes and escapes that the server's own serialising has added.
fn unserialised(taint: Taint) -> Taint {
    let Some(before) = taint.before.strip_prefix('"') else { return taint };
    Taint { before: name(before), assurance: taint.assurance.unescaped(), ..taint }
}

fn is_packing(encoding: &Value) -> bool {
    encoding.constant().is_some_and(|it| it == "hex" || it.starts_with("base64"))
}

/// What was checked before decoding no longer holds, so this is a new subject.
fn unpacked(mut taint: Taint) -> Taint {
    (taint.assurance, taint.subject.part) = (Assurance::NONE, name("%"));
    taint.changed()
}

fn marked(taint: Taint, mark: Mark, op: &Operation) -> Taint {
    match mark {
        Mark::Decoded if !taint.assurance.lacks("%") => {
            let was_checked = taint.assurance.rules_out(DOT_SEGMENTS) || taint.assurance.lacks("/");
            let weak = Assurance::weak(Weakness::DecodedAfterCheck, op.call.site);
            unpacked(taint).assured(if was_checked { weak } else { Assurance::NONE })
        }
        // Nothing climbs above the root.
        Mark::Normal if taint.before == "/" => {
            taint.marked(mark, true).assured(Assurance::excluding(DOT_SEGMENTS))
        }
        Mark::Unpacked => unpacked(taint),
        Mark::Plain => taint.marked(Mark::Components, false).marked(Mark::Url, false),
        Mark::Resets | Mark::ShellWord | Mark::Relative | Mark::Public | Mark::Scoped => taint,
        _ => taint.marked(mark, true),
    }
}

/// Resolving a path drops a trailing separator and puts an unknown folder before a relative one.
fn absolute(text: Text) -> Value {
    if !text.taints.is_empty() {
        return text.into();
    }
    let trimmed = text.shape.trim_end_matches('/');
    let start = if trimmed.starts_with(['/', HOLE]) { String::new() } else { format!("{HOLE}/") };
    Text::known(name(format!("{start}{trimmed}").trim_end_matches("/.").trim_end_matches('/')))
        .into()
}

fn recased(value: &Value, recase: fn(&str) -> String) -> Value {
    value.map(|value| match value {
        Value::Str(text) => Value::text(&recase(text)),
        other => other.map_taints(Taint::changed),
    })
}

/// The flags in this operand, as a pattern starts with them. They are letters, or named constants.
pub(super) fn inline_flags(op: &Operation, at: usize) -> String {
    let flags = op.operands.get(at).or(op.call.arguments.named("flags"));
    let has = |letter: &str, word: &str| {
        flags.into_iter().flat_map(Value::possibilities).any(|flag| match flag {
            Value::Str(letters) => letters.contains(letter),
            Value::External(it) => {
                [letter, word].iter().any(|own| it.word.eq_ignore_ascii_case(own))
            }
            _ => false,
        })
    };
    let known =
        [("g", "global", GLOBAL_REGEX), ("m", "multiline", "(?m)"), ("x", "verbose", "(?x)")];
    known.iter().filter(|(letter, word, _)| has(letter, word)).map(|(.., own)| *own).collect()
}

fn regex(op: &Operation) -> Value {
    let prefix = inline_flags(op, 1);
    op.operand(0).map(|pattern| match pattern {
        Value::Str(text) => Value::Regex(name(&format!("{prefix}{text}"))),
        Value::Regex(_) => pattern.clone(),
        _ => Value::Unknown,
    })
}
