//! Rust: patterns, `let` and `match`.

use super::Rust;
use crate::front::builder::{Declare, Lower};
use crate::front::syntax::Node;
use crate::ir::{Expr, Operator, Pattern, VariableId, name};

impl Rust<'_> {
    pub(super) fn let_declaration(&mut self, node: Node) -> Expr {
        let annotation = node.field("type").map(|kind| self.value(kind));
        let value = self.field(node, "value").typed(annotation);
        let Some(refusal) = node.field("alternative") else {
            self.builder.shadow();
            return self.pattern(node.field("pattern")).assign(value);
        };
        let refusal = self.value(refusal);
        Expr::choose(self.matches(node.field("pattern"), value), Expr::Null, refusal)
    }

    /// Whether the value fits the pattern. Binds its names for what follows.
    pub(super) fn matches(&mut self, pattern: Option<Node>, value: Expr) -> Expr {
        self.builder.shadow();
        let subject = self.builder.temporary();
        Expr::Block(vec![Pattern::Variable(subject).assign(value), self.arm_test(pattern, subject)])
    }

    pub(super) fn match_expression(&mut self, node: Node) -> Expr {
        let subject = self.builder.temporary();
        let start = Pattern::Variable(subject).assign(self.field(node, "value"));
        let arms = node.field("body").into_iter().flat_map(Node::children);
        let arms = arms.filter(|arm| arm.kind() == "match_arm").map(|arm| {
            self.scoped(|this| {
                let head = arm.field("pattern");
                let mut test = this.arm_test(head.and_then(|head| head.tokens().next()), subject);
                if let Some(guard) = head.and_then(|head| head.field("condition")) {
                    test = test.binary(Operator::And, this.value(guard), guard.span());
                }
                (test, this.field(arm, "value"))
            })
        });
        // A match is exhaustive, so no path goes past its last arm.
        let nowhere = Expr::Throw(Box::new(Expr::Unknown));
        Expr::Block(vec![start, Expr::If(arms.collect(), Box::new(nowhere))])
    }

    fn arm_test(&mut self, pattern: Option<Node>, subject: VariableId) -> Expr {
        let bind = self.pattern(pattern).assign(Expr::Variable(subject));
        let test = self.test(pattern, subject);
        test.binary(Operator::And, Expr::Block(vec![bind, Expr::Bool(true)]), Default::default())
    }

    fn test(&mut self, pattern: Option<Node>, subject: VariableId) -> Expr {
        let Some(node) = pattern else { return Expr::Bool(true) };
        let (span, value) = (node.span(), || Expr::Variable(subject));
        self.nested(span, Expr::Unknown, |this| match (node.kind(), node.field_text("type")) {
            ("or_pattern", _) => Expr::any(
                node.children().map(|choice| this.test(Some(choice), subject)).collect(),
                span,
            ),
            ("tuple_struct_pattern", "Some" | "Ok") => {
                let inner = this.test(node.children().nth(1), subject);
                Expr::Present(Box::new(value())).binary(Operator::And, inner, span)
            }
            ("tuple_struct_pattern", variant) if variant.ends_with("Component::Normal") => {
                this.builder.member(value(), name("is_normal_component")).call(Vec::new(), span)
            }
            ("tuple_struct_pattern", "Err") => Expr::Present(Box::new(value())).negated(),
            ("identifier", _) if node.text() == "None" => {
                Expr::Present(Box::new(value())).negated()
            }
            ("identifier", _) if is_binding(node) => Expr::Bool(true),
            ("_" | "mut_pattern" | "ref_pattern", _) => Expr::Bool(true),
            ("reference_pattern" | "captured_pattern", _) => {
                this.test(node.children().last(), subject)
            }
            ("range_pattern", _) if node.has("..=") && node.children().count() == 2 => {
                let (low, high) =
                    (this.optional(node.first()), this.optional(node.children().last()));
                let from = low.binary(Operator::AtMost, value(), span);
                from.binary(Operator::And, value().binary(Operator::AtMost, high, span), span)
            }
            (kind, _) if kind.ends_with("_pattern") => Expr::Unknown,
            _ => value().binary(Operator::Equal, this.value(node), span),
        })
    }

    pub(super) fn pattern(&mut self, node: Option<Node>) -> Pattern {
        let Some(node) = node else { return Pattern::Ignore };
        self.nested(node.span(), Pattern::Ignore, |this| match node.kind() {
            "identifier" | "self" | "shorthand_field_identifier" if is_binding(node) => {
                this.builder.bind(node.name(), Declare::InBlock)
            }
            "tuple_struct_pattern" => this.pattern(node.children().nth(1)),
            "tuple_pattern" | "slice_pattern" => {
                let items = node.tokens().filter(|item| item.is_named() || item.kind() == "_");
                Pattern::List(items.map(|item| this.pattern(Some(item))).collect(), None)
            }
            "struct_pattern" => {
                let fields = node.children().filter(|field| field.kind() == "field_pattern");
                let fields = fields.map(|field| {
                    let target = this.pattern(field.field("pattern").or(field.field("name")));
                    (name(field.field_text("name")), target)
                });
                Pattern::Record(fields.collect(), None)
            }
            "mut_pattern" | "ref_pattern" | "reference_pattern" => {
                this.pattern(node.children().last())
            }
            "or_pattern" | "captured_pattern" => this.pattern(node.first()),
            _ => Pattern::Ignore,
        })
    }
}

/// By convention a capital starts a constant or a variant, and anything else a new name.
fn is_binding(word: Node) -> bool {
    !word.text().starts_with(char::is_uppercase)
}
