//! Tells a syntax error that may hide code from new syntax that the grammar merely trips over.

use std::cell::LazyCell;

use regex::regex;

use super::syntax::Node;
use crate::ir::Span;

/// Nothing in these runs.
const INERT: &[&str] = &[
    "type",
    "type_annotation",
    "type_arguments",
    "type_parameter",
    "type_parameters",
    "type_parameter_list",
    "type_alias_declaration",
    "type_alias_statement",
    "interface_declaration",
    "ambient_declaration",
    "function_signature",
    "import_statement",
    "where_clause",
    "trait_bounds",
    "attribute_item",
    "inner_attribute_item",
    "foreign_mod_item",
    "macro_definition",
];
/// Words that only qualify what follows them. Languages keep adding such words.
const MODIFIERS: &[&str] = &[
    "abstract", "accessor", "as", "async", "await", "const", "declare", "default", "defer",
    "export", "gen", "global", "in", "lazy", "out", "override", "pub", "raw", "readonly", "safe",
    "source", "static", "type", "unsafe", "use", "using",
];

/// The first place at which code may have been lost.
pub(super) fn first(root: Node) -> Option<Span> {
    let mut inert_until = 0;
    let is_damaged = |node: &Node| {
        let (span, kind) = (node.span(), node.kind());
        let is_inert = span.start < inert_until;
        // A re-export is an import.
        if node.is_named() && INERT.contains(&kind)
            || kind == "export_statement" && node.field("source").is_some()
        {
            inert_until = inert_until.max(span.end);
        }
        match kind {
            // The parser may have run on from a type into the code after it.
            "ERROR" if is_inert => node.text().contains('\n') && has_call(*node),
            "ERROR" => !is_harmless(*node),
            // The parser made up the end of something, or a Python body lost its indent.
            ")" | "]" | "}" | "\"" | "'" | "`" | "string_end" | "block" => {
                !is_inert && span.start == span.end
            }
            _ => false,
        }
    };
    let attributed = LazyCell::new(|| attributed_exports(root));
    let is_attributed =
        |at: &Span| attributed.iter().any(|own| own.start <= at.start && at.end <= own.end);
    root.descendants().filter(is_damaged).map(Node::span).find(|at| !is_attributed(at))
}

/// The grammar knows `with { type: "json" }` after an import, but not after a re-export.
fn attributed_exports(root: Node) -> Vec<Span> {
    let export = regex!(
        r#"(?-u)export[\w\s{},*$]+from\s*['"][\w./@-]+['"]\s*(with|assert)\s*\{[\w\s:,'"]*\};?"#
    );
    let at = |offset: usize| root.span().start + offset as u32;
    let found = export.find_iter(root.text());
    found.map(|it| Span { start: at(it.start()), end: at(it.end()) }).collect()
}

fn has_call(error: Node) -> bool {
    error.descendants().any(|node| {
        matches!(node.kind(), "call" | "call_expression" | "arguments" | "argument_list")
    })
}

/// Whether it has nothing but modifiers and separators.
fn is_harmless(error: Node) -> bool {
    let mut words = error.text().split(|c: char| c.is_whitespace() || ",;*&?!".contains(c));
    words.all(|word| word.is_empty() || MODIFIERS.contains(&word))
}
