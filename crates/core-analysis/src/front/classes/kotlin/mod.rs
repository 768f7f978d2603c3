//! Kotlin: expressions.

mod call;
mod inline;
mod outline;

use call::local_function;

use super::java::is_full_name;
use super::outline::Type;
use super::{Front, after};
use crate::front::builder::{Lower, binary};
use crate::front::literal::{number, template, unescape};
use crate::front::syntax::Node;
use crate::ir::{Expr, Operator, Use, VariableId, name};

impl<'t> Front<'_, 't> {
    pub(super) fn kotlin_file(&mut self, root: Node<'t>) -> Vec<Expr> {
        let path = |node: Node<'t>| node.first().map_or("", Node::text);
        let package = name(&root.child("package_header").map_or("", path).replace('`', ""));
        self.names.packages.push(package);
        for import in root.children().filter(|it| it.kind() == "import") {
            match import.has("*") {
                true => self.import_all(path(import), path(import).contains(char::is_uppercase)),
                false => self.import_one(path(import), after(import, "as").map(Node::text)),
            }
        }
        let mut top = Type::default();
        top.add_kotlin_members(root, true, 0);
        self.declarations(package, &top)
    }

    pub(super) fn kotlin(&mut self, node: Node<'t>) -> Option<Expr> {
        let (span, last) = (node.span(), node.children().last());
        Some(match node.kind() {
            "identifier" => match node.text() {
                "null" => Expr::Null,
                "true" | "false" => Expr::Bool(node.text() == "true"),
                "break" => Expr::Break,
                "continue" => Expr::Continue,
                _ => return None,
            },
            "call_expression" | "navigation_expression" | "index_expression"
                if self.negated_at != Some(span.start) && starts_negated(node) =>
            {
                let outer = self.negated_at.replace(span.start);
                let chain = self.value(node);
                self.negated_at = outer;
                chain.negated()
            }
            "call_expression" => self.kotlin_call(node)?,
            "navigation_expression" => self.navigation(node, last?),
            "callable_reference" => self.method_reference(span, |this| {
                this.member_named(last.map(Node::name).unwrap_or_default(), Use::Call)
            }),
            "index_expression" => self.optional(node.first()).index(self.optional(last), span),
            "unary_expression" => match node.field_text("operator") {
                "!" if self.negated_at != Some(span.start) => {
                    self.field(node, "argument").negated()
                }
                "!" | "!!" => self.field(node, "argument"),
                "++" | "--" => self.step(node.field("argument")),
                _ => number(node.text()),
            },
            "in_expression" => {
                let item = self.field(node, "left");
                self.holding(item, |this, item| this.membership(node, item))
            }
            "is_expression" => Expr::Block(vec![self.field(node, "left"), Expr::Unknown]),
            "infix_expression" => {
                let (left, right) = (self.optional(node.first()), self.optional(last));
                self.builder.method(left, node.children().nth(1)?.text(), right, span)
            }
            "string_literal" | "multiline_string_literal" => self.kotlin_text(node),
            "collection_literal" => Expr::List(self.arguments(Some(node))),
            "this_expression" => self.this(last.map(Node::name)),
            "lambda_literal" => self.kotlin_lambda(node),
            "anonymous_function" => self.lambda(&outline::function(node)),
            "function_declaration" => {
                let function = outline::function(node);
                self.declare(local_function(function.name)).assign(self.lambda(&function))
            }
            "object_literal" => self.class(&outline::outline(node, 0), None).call(Vec::new(), span),
            "class_declaration" => {
                let outline = outline::outline(node, 0);
                let class = self.class(&outline, None);
                self.declare(local_function(outline.name)).assign(class)
            }
            "property_declaration" | "when_subject" if node.has("val") || node.has("var") => {
                let target =
                    node.children().find(|it| it.kind().ends_with("variable_declaration"))?;
                let value =
                    outline::initial_value(node).map(|it| self.typed_value(it, after(target, ":")));
                self.declared(target).assign(value.unwrap_or(Expr::Null))
            }
            "when_subject" | "annotated_expression" | "labeled_expression" | "annotated_lambda" => {
                self.optional(last)
            }
            "if_expression" => self.kotlin_if(node),
            "when_expression" => self.scoped(|this| {
                let subject =
                    node.child("when_subject").map_or(Expr::Bool(true), |it| this.value(it));
                this.switch(
                    subject,
                    node.children().filter(|it| it.kind() == "when_entry"),
                    Self::kotlin_case,
                )
            }),
            "for_statement" => {
                let target = node.children().find(|it| it.kind().ends_with("variable_declaration"));
                self.for_each([target, after(node, "in"), after(node, ")")])
            }
            "return_expression" => {
                let value = self.optional(last.filter(|it| it.role() != "label"));
                self.leave(node.field_text("label"), value)
            }
            _ => return None,
        })
    }

    fn navigation(&mut self, node: Node<'t>, member: Node<'t>) -> Expr {
        let member = name(member.text().trim_matches('`'));
        match node.has("::") {
            _ if is_full_name(node.text()) => self.full_name(node.text()),
            true if member != "class" => self.method_reference(node.span(), |this| {
                let object = this.optional(node.first());
                this.builder.member(object, member)
            }),
            false if !matches!(member.as_str(), "java" | "Companion") => {
                let object = self.optional(node.first());
                self.builder.member(object, member)
            }
            _ => self.optional(node.first()),
        }
    }

    fn kotlin_if(&mut self, node: Node<'t>) -> Expr {
        let (mut arms, mut next) = (Vec::new(), Some(node));
        while let Some(arm) = next.filter(|next| next.kind() == "if_expression") {
            arms.push((self.field(arm, "condition"), self.optional(after(arm, ")"))));
            next = after(arm, "else");
        }
        Expr::If(arms, Box::new(self.optional(next)))
    }

    fn kotlin_case(&mut self, entry: Node<'t>, subject: VariableId) -> (Vec<Expr>, Vec<Node<'t>>) {
        let (conditions, body): (Vec<_>, _) =
            entry.children().partition(|it| it.role() == "condition");
        let test = |condition: Node<'t>| match condition.kind() {
            "type_test" => Expr::Unknown,
            "range_test" => self.membership(condition, subject),
            _ => self.is_equal(subject, condition),
        };
        (conditions.into_iter().map(test).collect(), body)
    }

    fn membership(&mut self, test: Node<'t>, item: VariableId) -> Expr {
        let (whole, span) = (test.children().last(), test.span());
        let is_in = match whole.filter(|it| it.kind() == "range_expression") {
            Some(range) => {
                let from = binary("<=", self.optional(range.first()), Expr::Variable(item), span);
                let to = binary(
                    "<=",
                    Expr::Variable(item),
                    self.optional(range.children().last()),
                    span,
                );
                from.binary(Operator::And, to, span)
            }
            None => Expr::Variable(item).binary(Operator::In, self.optional(whole), span),
        };
        if test.has("!in") { is_in.negated() } else { is_in }
    }

    fn kotlin_text(&mut self, node: Node<'t>) -> Expr {
        let (mut parts, mut follows_dollar) = (Vec::new(), false);
        for part in node.children() {
            let mut text = part.text();
            // In a string of one line, the grammar leaves `$name` as text.
            let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
            if follows_dollar && text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
                parts.pop();
                parts.push(self.named(name(&text[..end])));
                text = &text[end..];
            }
            follows_dollar = part.kind() == "string_content" && text == "$";
            parts.push(match part.kind() {
                "interpolation" => self.optional(part.first()),
                "escape_sequence" => Expr::text(&unescape(text, true)),
                _ => Expr::text(text),
            });
        }
        template(parts)
    }
}

/// The grammar binds the `!` of `!a.b()` to `a`.
fn starts_negated(chain: Node) -> bool {
    let is_link = |it: &Node| {
        matches!(it.kind(), "call_expression" | "navigation_expression" | "index_expression")
    };
    chain.text().starts_with('!')
        && std::iter::successors(Some(chain), |it| it.first())
            .find(|it| !is_link(it))
            .is_some_and(|it| it.kind() == "unary_expression")
}
