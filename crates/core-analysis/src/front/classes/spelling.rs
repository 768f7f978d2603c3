//! Spellings that the grammars misread, each changed to one of the same length that they read well.

use std::borrow::Cow;

use regex::{Captures, regex};

use crate::language::Language;

pub(in crate::front) fn respelled(language: Language, text: &str) -> Cow<'_, str> {
    let blank = |text: &str| " ".repeat(text.len());
    match language {
        // The outer class in a record's pattern.
        Language::Java => regex!(r"(?-u)\b(instanceof |case )((?:\w+\.)+)([A-Z]\w*\()")
            .replace_all(text, |it: &Captures| [&it[1], &blank(&it[2]), &it[3]].concat()),
        // A call's type arguments are taken for comparisons, a class must end on a new line, and
        // context parameters are unknown.
        Language::Kotlin => {
            regex!(r"(?-u)\b([a-z]\w*)(<[A-Z][\w ,.?*<>]*>)( ?[({])| \}(\r?\n)|\bcontext\(\w+: [\w ,.:?*<>]*\)")
                .replace_all(text, |it: &Captures| match (it.get(1), it.get(4)) {
                    (Some(callee), _) => [callee.as_str(), &blank(&it[2]), &it[3]].concat(),
                    (_, Some(end)) => ["\n}", end.as_str()].concat(),
                    _ => blank(&it[0]),
                })
        }
        // The build's symbols are not known, so every side of an `#if` is read.
        Language::CSharp => regex!(r"(?m)^[ \t]*#[ \t]*(if|elif|else|endif)(?-u:\b).*")
            .replace_all(text, |it: &Captures| blank(&it[0])),
        _ => text.into(),
    }
}
