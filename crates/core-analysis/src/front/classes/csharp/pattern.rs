//! C#: patterns and switches.

use crate::front::builder::{Lower, binary};
use crate::front::classes::Front;
use crate::front::syntax::Node;
use crate::ir::{Expr, Operator, VariableId};

impl<'t> Front<'_, 't> {
    pub(super) fn matches(&mut self, subject: VariableId, pattern: Option<Node<'t>>) -> Expr {
        let Some(pattern) = pattern else { return Expr::Unknown };
        let (span, value) = (pattern.span(), Expr::Variable(subject));
        self.nested(span, Expr::Unknown, |this| match (pattern.kind(), pattern.first()) {
            ("discard", _) => Expr::Bool(true),
            ("constant_pattern", Some(constant)) => this.is_equal(subject, constant),
            ("parenthesized_pattern", inner) => this.matches(subject, inner),
            ("negated_pattern", inner) => this.matches(subject, inner).negated(),
            ("and_pattern" | "or_pattern", left) => {
                let (left, right) =
                    (this.matches(subject, left), this.matches(subject, pattern.field("right")));
                binary(pattern.field_text("operator"), left, right, span)
            }
            ("relational_pattern", bound) => binary(
                pattern.tokens().next().map_or("", Node::text),
                value,
                this.optional(bound),
                span,
            ),
            _ => this.is_instance(value, pattern.field("type"), pattern.field("name")),
        })
    }

    pub(super) fn csharp_case(
        &mut self,
        section: Node<'t>,
        subject: VariableId,
    ) -> (Vec<Expr>, Vec<Node<'t>>) {
        let end = section
            .tokens()
            .filter(|it| matches!(it.kind(), ":" | "=>"))
            .last()
            .map_or(0, |it| it.span().end);
        let (labels, body): (Vec<_>, _) = section.children().partition(|it| it.span().start < end);
        let mut tests: Vec<Expr> = Vec::new();
        for label in labels {
            let test = match label.kind() {
                "when_clause" => {
                    let earlier = tests.pop().unwrap_or_default();
                    earlier.binary(Operator::And, self.optional(label.first()), label.span())
                }
                kind if kind.ends_with("pattern") || kind == "discard" => {
                    self.matches(subject, Some(label))
                }
                _ => self.is_equal(subject, label),
            };
            tests.push(test);
        }
        (tests, body)
    }
}
