//! Rust: expressions, and types as values.

use super::Rust;
use crate::front::builder::{Declare, Lower, MAX_DEPTH, binary};
use crate::front::literal::{number, unescape, unquote};
use crate::front::syntax::Node;
use crate::ir::{Argument, Expr, Operator, Over, Pattern, Property, name};

impl Rust<'_> {
    pub(super) fn field(&mut self, node: Node, role: &'static str) -> Expr {
        self.optional(node.field(role))
    }

    pub(super) fn optional(&mut self, node: Option<Node>) -> Expr {
        node.map_or(Expr::Unknown, |node| self.value(node))
    }

    pub(super) fn value(&mut self, node: Node) -> Expr {
        let span = node.span();
        self.nested(span, Expr::Unknown, |this| match node.kind() {
            "identifier" | "type_identifier" | "primitive_type" | "self" => this.word(node.text()),
            "crate" | "super" => this.path(&[node.text()]),
            "scoped_identifier" | "scoped_type_identifier" => this.scoped_name(node),
            "field_expression" => {
                let object = this.field(node, "value");
                this.builder.member(object, name(node.field_text("field")))
            }
            "index_expression" => match node.children().nth(1) {
                Some(range) if range.kind() == "range_expression" => {
                    Expr::Slice(Box::new(this.optional(node.first())), span)
                }
                key => this.optional(node.first()).index(this.optional(key), span),
            },
            "call_expression" => this.call(node),
            "macro_invocation" => this.invocation(node),
            "string_literal" | "raw_string_literal" | "char_literal" => Expr::text(&string(node)),
            "integer_literal" | "float_literal" => number(node.text()),
            "boolean_literal" => Expr::Bool(node.text() == "true"),
            "array_expression" | "tuple_expression" => Expr::List(this.arguments(Some(node))),
            "struct_expression" => this.struct_expression(node),
            "closure_expression" => this.closure(node, None),
            "block" => this.block(node),
            "if_expression" => this.scoped(|this| this.if_expression(node)),
            "match_expression" => this.scoped(|this| this.match_expression(node)),
            "let_condition" => {
                let value = this.field(node, "value");
                this.matches(node.field("pattern"), value)
            }
            "let_chain" => node.children().take(MAX_DEPTH).fold(Expr::Bool(true), |all, next| {
                all.binary(Operator::And, this.value(next), span)
            }),
            "for_expression" => {
                let source = this.field(node, "value");
                this.repeat(Some(source), Over::Items, |this| {
                    (this.pattern(node.field("pattern")), this.field(node, "body"))
                })
            }
            "while_expression" | "loop_expression" => this.repeat_while(|this| {
                let test =
                    node.field("condition").map_or(Expr::Bool(true), |test| this.value(test));
                (test, this.field(node, "body"))
            }),
            "assignment_expression" | "compound_assignment_expr" => this.assignment(node),
            "binary_expression" => {
                let (left, right) = (this.field(node, "left"), this.field(node, "right"));
                match node.field_text("operator") {
                    "/" | "%" | "|" => left.binary(Operator::Arithmetic, right, span),
                    operator => binary(operator, left, right, span),
                }
            }
            "unary_expression" if node.has("!") => this.optional(node.first()).negated(),
            "try_expression" => Expr::Propagate(Box::new(this.optional(node.first()))),
            "return_expression" => this.optional(node.first()).returned(),
            "break_expression" => Expr::Break,
            "continue_expression" => Expr::Continue,
            "generic_type" => {
                let arguments = node.field("type_arguments").into_iter().flat_map(Node::children);
                let inner = this.optional({ arguments }.find(|kind| kind.kind() != "lifetime"));
                this.field(node, "type").index(inner, span)
            }
            "dynamic_type" | "abstract_type" | "unit_expression" => Expr::Unknown,
            "reference_expression" | "reference_type" | "async_block" | "unsafe_block" => {
                this.optional(node.children().last())
            }
            "expression_statement"
            | "await_expression"
            | "parenthesized_expression"
            | "unary_expression"
            | "type_cast_expression"
            | "generic_function"
            | "else_clause"
            | "generic_type_with_turbofish" => this.optional(node.first()),
            _ => this.block(node),
        })
    }

    fn scoped_name(&mut self, node: Node) -> Expr {
        let member = node.field_text("name");
        let object = match node.field("path") {
            None => return self.word(member),
            Some(path) if path.kind() == "self" => Expr::Exports,
            Some(path) if path.kind() == "generic_type" => self.field(path, "type"),
            Some(path) => {
                if path.kind() == "identifier" {
                    self.builder.may_import(path.text());
                }
                self.value(path)
            }
        };
        self.builder.member(object, name(member))
    }

    /// `parse::<u32>()` and `from_value::<Args>(x)` give a value of the type that they name.
    fn call(&mut self, node: Node) -> Expr {
        let callee = self.field(node, "function");
        let call = callee.call(self.arguments(node.field("arguments")), node.span());
        let types = node.field("function").and_then(|function| function.field("type_arguments"));
        call.typed(types.and_then(Node::first).map(|kind| self.value(kind)))
    }

    pub(super) fn arguments(&mut self, list: Option<Node>) -> Vec<Argument> {
        let nodes = list.into_iter().flat_map(Node::children);
        let nodes = nodes.filter(|node| node.kind() != "attribute_item");
        nodes.map(|node| Argument::Plain(self.value(node))).collect()
    }

    fn struct_expression(&mut self, node: Node) -> Expr {
        let mut fields: Vec<_> = node.field("body").into_iter().flat_map(Node::children).collect();
        fields.sort_by_key(|field| field.kind() != "base_field_initializer");
        let properties = fields.iter().map(|field| match field.kind() {
            "field_initializer" => {
                Property::Named(name(field.field_text("field")), self.field(*field, "value"))
            }
            "shorthand_field_initializer" => Property::Named(field.name(), self.word(field.text())),
            _ => Property::Spread(self.optional(field.first())),
        });
        let properties = properties.collect();
        Expr::Record(Some(Box::new(self.field(node, "name"))), properties)
    }

    fn if_expression(&mut self, node: Node) -> Expr {
        let mut arms = Vec::new();
        let mut next = Some(node);
        while let Some(arm) = next.filter(|next| next.kind() == "if_expression") {
            let lower =
                |this: &mut Self| (this.field(arm, "condition"), this.field(arm, "consequence"));
            arms.push(self.scoped(lower));
            next = arm.field("alternative").and_then(Node::first);
        }
        Expr::If(arms, Box::new(self.optional(next)))
    }

    fn assignment(&mut self, node: Node) -> Expr {
        let mut value = self.field(node, "right");
        if let Some(operator) = node.field_text("operator").strip_suffix('=') {
            value = binary(operator, self.field(node, "left"), value, node.span());
        }
        let left = node.field("left");
        let left = left.and_then(|left| if left.has("*") { left.first() } else { Some(left) });
        let place = match left.map(|left| (left, left.kind())) {
            Some((left, "identifier")) => self.builder.bind(left.name(), Declare::No),
            Some((left, "field_expression")) => {
                Pattern::Member(self.field(left, "value"), name(left.field_text("field")))
            }
            Some((left, "index_expression")) => {
                Pattern::Index(self.optional(left.first()), self.optional(left.children().nth(1)))
            }
            _ => Pattern::Ignore,
        };
        place.assign(value)
    }
}

pub(super) fn string(literal: Node) -> String {
    let quoted = unquote(literal.text().trim_start_matches(['b', 'c', 'r']).trim_matches('#'));
    if literal.kind() == "raw_string_literal" { quoted.to_owned() } else { unescape(quoted, false) }
}
