//! Front ends: each lowers one language's syntax tree to the shared IR.

mod builder;
mod classes;
mod damage;
mod go;
mod javascript;
mod literal;
mod python;
mod rust;
mod semantics;
mod syntax;

use crate::ir::{Unit, name};
use crate::language::Language;
use builder::Builder;
pub(crate) use builder::MAX_DEPTH;
pub(crate) use semantics::Semantics;
use syntax::{Grammar, Tree};

/// The protocol's method that calls a tool. Code that spells it may be a server with no SDK.
pub(crate) const CALL_METHOD: &str = "tools/call";

/// Lowers whatever parses. None when the parser gave up on the text.
pub(crate) fn lower(path: &str, text: &str) -> Option<Unit> {
    let language = Language::of(path)?;
    // The parser takes a zero byte for the end of the file. A string may hold one.
    let text = &*regex::regex!(r"\x00").replace_all(text, " ");
    let respelled = classes::respelled(language, text);
    let tree = Tree::parse(Grammar::of(path, language), &respelled, 0)?;
    let mut builder = Builder::new();
    match language {
        Language::Python => python::lower(&mut builder, tree.root()),
        Language::JavaScript => javascript::lower(&mut builder, tree.root()),
        Language::Go => go::lower(&mut builder, tree.root()),
        Language::Rust => rust::lower(&mut builder, tree.root()),
        Language::Java | Language::Kotlin | Language::CSharp => {
            classes::lower(&mut builder, tree.root(), language, (path, text));
        }
    }
    let mut unit = Unit { syntax_error: damage::first(tree.root()), ..builder.finish() };
    if text.contains(CALL_METHOD) {
        unit.dispatchers = unit.functions_spelling(name(CALL_METHOD));
    }
    Some(unit)
}

/// For a file of which nothing was read.
pub(crate) fn nothing() -> Unit {
    Builder::new().finish()
}

/// Parses and does nothing else: the floor against which the analysis is timed.
pub(crate) fn parse_only(path: &str, text: &str) -> bool {
    Language::of(path).is_some_and(|language| Grammar::of(path, language).parse(text).is_some())
}
