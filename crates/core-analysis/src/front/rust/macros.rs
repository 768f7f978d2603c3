//! Rust: macro calls. The grammar leaves their arguments as tokens, so they are parsed again.

use super::Rust;
use crate::front::builder::Lower;
use crate::front::literal::{template, unquote};
use crate::front::syntax::{Grammar, Node, Tree};
use crate::ir::{Argument, Expr, Property, name};
use crate::language::Language;

/// Each level of nested macros parses its text once more, so this bounds the cost.
const MAX_MACRO_BYTES: usize = 16 * 1024;

impl Rust<'_> {
    pub(super) fn invocation(&mut self, node: Node) -> Expr {
        let Some(tokens) = node.child("token_tree") else { return Expr::Unknown };
        let failure = |this: &mut Self| this.word("Err").call(Vec::new(), node.span()).returned();
        match node.field_text("macro").rsplit("::").next().unwrap_or_default() {
            "panic" | "unreachable" | "todo" | "unimplemented" => Expr::Throw(Box::default()),
            "bail" => failure(self),
            "ensure" | "assert" => {
                let test =
                    self.with_arguments(tokens, |this, list| this.optional(list.first().copied()));
                Expr::choose(test, Expr::Null, failure(self))
            }
            "format" | "format_args" | "formatdoc" => {
                self.with_arguments(tokens, |t, l| t.format(l))
            }
            "write" | "writeln" => self.with_arguments(tokens, |this, list| {
                let target = this.optional(list.first().copied());
                let text = this.format(list.get(1..).unwrap_or_default());
                this.builder.method(target, "push_str", text, node.span())
            }),
            "vec" => self.with_arguments(tokens, |this, list| Expr::list(this.values(list))),
            "concat" => self.with_arguments(tokens, |this, list| template(this.values(list))),
            "matches" => self.matches_macro(tokens),
            "json" | "object" => self.json(&inside(tokens)),
            // A log's arguments lead nowhere, so they are not parsed.
            level @ ("println" | "eprintln" | "trace" | "debug" | "info" | "warn" | "error") => {
                let (log, level) = (
                    Expr::Import(name("log")),
                    if level.ends_with("ln") { "print" } else { level },
                );
                self.builder.method(log, level, Expr::text(tokens.text()), node.span())
            }
            _ => self.with_arguments(tokens, |this, list| {
                let arguments = this.values(list).into_iter().map(Argument::Plain).collect();
                this.field(node, "macro").call(arguments, node.span())
            }),
        }
    }

    fn values(&mut self, nodes: &[Node]) -> Vec<Expr> {
        nodes.iter().map(|node| self.value(*node)).collect()
    }

    /// Parses `head + text + tail` and lowers its first node of the given kind. `text` keeps the
    /// offsets that it has in the file.
    fn reparse(
        &mut self,
        (head, text, tail): (&str, &str, &str),
        start: u32,
        kind: &str,
        lower: impl FnOnce(&mut Rust, Node) -> Expr,
    ) -> Expr {
        if text.len() > MAX_MACRO_BYTES {
            return Expr::Unknown;
        }
        let source = format!("{head}{text}{tail}");
        let offset = start.wrapping_sub(head.len() as u32);
        let tree = Tree::parse(Grammar::of("", Language::Rust), &source, offset);
        let found = tree.as_ref().and_then(|t| t.root().descendants().find(|n| n.kind() == kind));
        found.map_or(Expr::Unknown, |node| lower(self, node))
    }

    fn with_arguments(
        &mut self,
        tokens: Node,
        lower: impl FnOnce(&mut Rust, &[Node]) -> Expr,
    ) -> Expr {
        let source = ("f(", unquote(tokens.text()), ");");
        self.reparse(source, tokens.span().start + 1, "arguments", |this, list| {
            lower(this, &list.children().collect::<Vec<_>>())
        })
    }

    fn matches_macro(&mut self, tokens: Node) -> Expr {
        let Some(comma) = tokens.child(",") else { return Expr::Unknown };
        let (start, text) = (tokens.span().start + 1, unquote(tokens.text()));
        let Some((subject, pattern)) =
            text.split_at_checked(comma.span().start.wrapping_sub(start) as usize)
        else {
            return Expr::Unknown;
        };
        let text = format!("{subject}{{{}", pattern.trim_matches([',', ' ', '\n']));
        let source = ("match ", text.as_str(), "=>true,_=>false};");
        self.reparse(source, start, "match_expression", |this, node| this.value(node))
    }

    fn format(&mut self, list: &[Node]) -> Expr {
        let Some(Expr::Str(text)) = list.first().map(|first| self.value(*first)) else {
            return Expr::Concat(self.values(list));
        };
        let mut positional = list.iter().skip(1);
        let text = text.replace("{{", "\u{2}").replace("}}", "\u{3}");
        let literal = |text: &str| Expr::text(&text.replace('\u{2}', "{").replace('\u{3}', "}"));
        let mut parts = Vec::new();
        for piece in text.split_inclusive('}') {
            let (before, hole) = piece.split_once('{').unwrap_or((piece, ""));
            parts.push(literal(before));
            let key = hole.split([':', '}']).next().unwrap_or_default();
            let named = list.iter().find(|node| !key.is_empty() && node.field_text("left") == key);
            parts.push(match (key.parse::<usize>(), named) {
                _ if hole.is_empty() => continue,
                _ if key.is_empty() => self.optional(positional.next().copied()),
                (Ok(index), _) => self.optional(list.iter().skip(1).nth(index).copied()),
                (_, Some(named)) => self.field(*named, "right"),
                _ => self.word(key),
            });
        }
        template(parts)
    }

    /// One JSON value, from its tokens.
    fn json(&mut self, tokens: &[Node]) -> Expr {
        let Some(&first) = tokens.first() else { return Expr::Unknown };
        self.nested(first.span(), Expr::Unknown, |this| {
            if first.kind() != "token_tree" {
                let is_field = |pair: &&[Node]| pair.len() == 2 && pair[0].kind() == ".";
                let fields: Vec<_> =
                    tokens[1..].chunks(2).take_while(is_field).map(|p| p[1].text()).collect();
                let start = this.value(first);
                return this.members(start, &fields);
            }
            let inner = inside(first);
            let entries =
                inner.split(|token| token.kind() == ",").filter(|entry| !entry.is_empty());
            if first.text().starts_with('[') {
                return Expr::list(entries.map(|entry| this.json(entry)));
            }
            let properties = entries.map(|entry| {
                Property::Named(
                    name(unquote(entry[0].text())),
                    this.json(entry.get(2..).unwrap_or_default()),
                )
            });
            Expr::Record(None, properties.collect())
        })
    }
}

/// The tokens between a tree's brackets.
fn inside(tree: Node) -> Vec<Node> {
    let mut tokens: Vec<_> =
        tree.tokens().skip(1).filter(|t| !t.kind().ends_with("comment")).collect();
    tokens.pop();
    tokens
}
