//! The statements and operators that the three grammars spell alike.

use super::{Exit, Front};
use crate::front::builder::{Lower, binary};
use crate::front::literal::{number, unescape, unquote};
use crate::front::syntax::Node;
use crate::ir::{Catches, Expr, Handler, Operator, Over, Pattern, Span, Try, VariableId, name};
use crate::language::Language;

/// The classes of which nearly every error is one.
const ANY_ERROR: &[&str] = &["", "Throwable", "Exception", "RuntimeException", "SystemException"];

impl<'t> Front<'_, 't> {
    pub(super) fn common(&mut self, node: Node<'t>) -> Expr {
        match node.kind() {
            "identifier" => self.named(node.name()),
            "this" => self.this(None),
            "super" | "base" | "super_expression" => Expr::Super(Box::new(self.this(None))),
            "null_literal" => Expr::Null,
            "true" | "false" | "boolean_literal" => Expr::Bool(node.text() == "true"),
            "decimal_integer_literal" | "integer_literal" | "number_literal" => number(node.text()),
            "character_literal" | "string_literal" => {
                Expr::text(&unescape(unquote(node.text()), false))
            }
            "block" | "constructor_body" => self.scoped(|this| this.statements(node.children())),
            "parenthesized_expression" | "expression_statement" | "await_expression" => {
                self.optional(node.first())
            }
            "binary_expression" => self.binary(node),
            "assignment_expression" | "assignment" => self.assignment(node),
            "ternary_expression" | "conditional_expression" | "if_statement" => {
                self.conditional(node)
            }
            "cast_expression" => self.field(node, "value").typed(self.type_of(node.field("type"))),
            "as_expression" => self.field(node, "left").typed(self.type_of(node.field("right"))),
            "while_statement" => self.repeat_while(|this| {
                (this.field(node, "condition"), this.optional(loop_body(node)))
            }),
            "do_statement" | "do_while_statement" => self.repeat(None, Over::Items, |this| {
                let body = this.optional(loop_body(node));
                let test = Expr::choose(this.field(node, "condition"), Expr::Null, Expr::Break);
                (Pattern::Ignore, Expr::Block(vec![body, test]))
            }),
            "for_statement" => self.scoped(|this| this.counting_loop(node)),
            "try_statement" | "try_with_resources_statement" | "try_expression" => {
                self.with_exit("<try>", |this, result| this.attempt(node, result))
            }
            "return_statement" => self.optional(node.first()).returned(),
            "throw_statement" | "throw_expression" => {
                Expr::Throw(Box::new(self.optional(node.first())))
            }
            "break_statement" => Expr::Break,
            "continue_statement" => Expr::Continue,
            _ => Expr::Block(vec![self.statements(node.children()), Expr::Unknown]),
        }
    }

    pub(super) fn statements(&mut self, nodes: impl Iterator<Item = Node<'t>>) -> Expr {
        Expr::Block(nodes.map(|node| self.value(node)).collect())
    }

    /// A declaration of local variables, in Java or C#.
    pub(super) fn variables(&mut self, node: Node<'t>) -> Expr {
        let declarators = node.children().filter(|it| it.kind() == "variable_declarator");
        let declare = |declarator: Node<'t>| {
            let value =
                super::after(declarator, "=").map(|it| self.typed_value(it, node.field("type")));
            self.declare(name(declarator.field_text("name"))).assign(value.unwrap_or(Expr::Null))
        };
        Expr::Block(declarators.map(declare).collect())
    }

    pub(super) fn step(&mut self, operand: Option<Node<'t>>) -> Expr {
        self.place(operand).assign(Expr::Number(None))
    }

    fn binary(&mut self, node: Node<'t>) -> Expr {
        let (operator, span) = (node.field_text("operator"), node.span());
        if operator == "+" {
            return Expr::Concat(node.chain().into_iter().map(|part| self.value(part)).collect());
        }
        let (left, right) = (self.field(node, "left"), self.field(node, "right"));
        self.operation(operator, left, right, span)
    }

    fn operation(&self, operator: &str, left: Expr, right: Expr, span: Span) -> Expr {
        match operator {
            "?:" => left.binary(Operator::Coalesce, right, span),
            "/" if self.language == Language::Kotlin => binary(operator, left, right, span),
            "/" | "%" | "|" => left.binary(Operator::Arithmetic, right, span),
            _ => binary(operator, left, right, span),
        }
    }

    fn assignment(&mut self, node: Node<'t>) -> Expr {
        let outer = self.expected.take();
        let mut value = self.field(node, "right");
        self.expected = outer;
        let operator = node.field_text("operator").trim_end_matches('=');
        if !operator.is_empty() {
            let old = self.field(node, "left");
            value = self.operation(operator, old, value, node.span());
        }
        self.place(node.field("left")).assign(value)
    }

    pub(super) fn place(&mut self, node: Option<Node<'t>>) -> Pattern {
        let Some(node) = node else { return Pattern::Ignore };
        self.nested(node.span(), Pattern::Ignore, |this| match node.kind() {
            "identifier" => this.place_named(node.name()),
            "tuple_expression" => {
                let parts = node.children().map(|part| this.place(part.children().last()));
                Pattern::List(parts.collect(), None)
            }
            "declaration_expression" => this.declared(node.children().last().unwrap_or(node)),
            _ => match this.value(node) {
                Expr::Member(object, key, _) => Pattern::Member(*object, key),
                Expr::Index(object, key, _) => Pattern::Index(*object, *key),
                _ => Pattern::Ignore,
            },
        })
    }

    /// New variables: one name, or several that take a value apart.
    pub(super) fn declared(&mut self, node: Node<'t>) -> Pattern {
        self.nested(node.span(), Pattern::Ignore, |this| {
            match (node.kind(), node.child("identifier")) {
                ("identifier", _) => this.declare(node.name()),
                ("variable_declaration", Some(own)) => this.declare(own.name()),
                ("declaration_expression" | "tuple_expression", _) => this.place(Some(node)),
                _ => Pattern::List(node.children().map(|part| this.declared(part)).collect(), None),
            }
        })
    }

    fn conditional(&mut self, node: Node<'t>) -> Expr {
        let (mut arms, mut next) = (Vec::new(), Some(node));
        while let Some(arm) = next.filter(|next| next.kind() == node.kind()) {
            arms.push((self.field(arm, "condition"), self.field(arm, "consequence")));
            next = arm.field("alternative");
        }
        Expr::If(arms, Box::new(self.optional(next)))
    }

    /// The step runs first as well, so that the counter is unknown and not its first value.
    fn counting_loop(&mut self, node: Node<'t>) -> Expr {
        let is_early = |it: &Node| matches!(it.role(), "init" | "initializer" | "update");
        let start = self.statements(node.children().filter(is_early));
        let repeat = self.repeat_while(|this| {
            let condition = node.field("condition").map_or(Expr::Bool(true), |it| this.value(it));
            (condition, this.field(node, "body"))
        });
        Expr::Block(vec![start, repeat])
    }

    pub(super) fn for_each(&mut self, [target, source, body]: [Option<Node<'t>>; 3]) -> Expr {
        let source = self.optional(source);
        self.repeat(Some(source), Over::Items, |this| {
            (target.map_or(Pattern::Ignore, |it| this.declared(it)), this.optional(body))
        })
    }

    /// Code that gives its value to a variable, and may leave early by `leave`.
    pub(super) fn with_exit(
        &mut self,
        label: &'t str,
        lower: impl FnOnce(&mut Self, VariableId) -> Expr,
    ) -> Expr {
        self.scoped(|this| {
            this.holding(Expr::Null, |this, result| {
                this.exits.push(Exit { label, result: Some(result) });
                let body = lower(this, result);
                this.exits.pop();
                Expr::Block(vec![body, Expr::Variable(result)])
            })
        })
    }

    /// Leaves the block with this label or, if the function has none, the function.
    pub(super) fn leave(&mut self, label: &str, value: Expr) -> Expr {
        match self.exits.iter().rfind(|exit| exit.label == label).map(|exit| exit.result) {
            Some(Some(result)) => {
                Expr::Block(vec![Pattern::Variable(result).assign(value), Expr::Break])
            }
            Some(None) => Expr::Continue,
            None => value.returned(),
        }
    }

    fn attempt(&mut self, node: Node<'t>, result: VariableId) -> Expr {
        let given = |value| Pattern::Variable(result).assign(value);
        let body = Expr::Block(vec![
            self.field(node, "resources"),
            given(self.optional(node.child("block"))),
        ]);
        let clauses = node.children().filter(|it| it.kind().starts_with("catch_"));
        let handlers = clauses.map(|clause| {
            let head =
                clause.first().filter(|it| it.kind().starts_with("catch_")).unwrap_or(clause);
            let kinds = head.child("catch_type").or(head.field("type")).or(head.child("user_type"));
            let classes = kinds.map_or("", Node::text).split('|');
            let classes: Vec<_> =
                classes.map(|it| name(it.trim().rsplit('.').next().unwrap_or(it))).collect();
            let catches = match classes.iter().any(|class| ANY_ERROR.contains(&class.as_str())) {
                true if clause.has("catch_filter_clause") => Catches::Some,
                true => Catches::Everything,
                false => Catches::Classes(classes),
            };
            let error = head.field("name").or(clause.child("identifier"));
            self.scoped(|this| Handler {
                catches,
                pattern: error.map_or(Pattern::Ignore, |error| this.declare(error.name())),
                body: given(this.optional(clause.child("block"))),
            })
        });
        let handlers = handlers.collect();
        let last = node.children().find(|it| it.kind().starts_with("finally_"));
        let finally = self.optional(last.and_then(Node::first));
        Expr::Try(Box::new(Try { body, handlers, otherwise: Expr::Null, finally }))
    }

    /// `arm` gives a section's tests, of which a default has none, and its statements. A section
    /// with no statements shares those of the next.
    pub(super) fn switch(
        &mut self,
        subject: Expr,
        sections: impl Iterator<Item = Node<'t>>,
        arm: impl Fn(&mut Self, Node<'t>, VariableId) -> (Vec<Expr>, Vec<Node<'t>>),
    ) -> Expr {
        self.holding(subject, |this, subject| {
            let (mut arms, mut default) = (Vec::new(), Expr::Null);
            let (mut tests, mut is_default) = (Vec::new(), false);
            for section in sections {
                this.scoped(|this| {
                    let (own, statements) = arm(this, section, subject);
                    is_default |= own.is_empty();
                    tests.extend(own);
                    if statements.is_empty() {
                        return;
                    }
                    let test = Expr::any(std::mem::take(&mut tests), section.span());
                    let body = this.statements(statements.into_iter());
                    if std::mem::take(&mut is_default) {
                        default = body
                    } else {
                        arms.push((test, body))
                    }
                });
            }
            Expr::If(arms, Box::new(default))
        })
    }

    pub(super) fn is_equal(&mut self, subject: VariableId, constant: Node<'t>) -> Expr {
        Expr::Variable(subject).binary(Operator::Equal, self.value(constant), constant.span())
    }

    /// A test of a value's type, which may give the value a new name.
    pub(super) fn is_instance(
        &mut self,
        value: Expr,
        kind: Option<Node<'t>>,
        own: Option<Node>,
    ) -> Expr {
        self.holding(value, |this, held| {
            let typed = Expr::Variable(held).typed(this.type_of(kind));
            let named = own.map_or(Pattern::Ignore, |own| this.declare(own.name())).assign(typed);
            Expr::Block(vec![named, Expr::Unknown])
        })
    }
}

fn loop_body(node: Node) -> Option<Node> {
    node.children().filter(|it| it.role() != "condition" && it.kind() != "label").last()
}
