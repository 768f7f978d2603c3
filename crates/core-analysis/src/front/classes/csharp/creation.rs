//! C#: new objects and their initialisers.

use crate::front::builder::Lower;
use crate::front::classes::Front;
use crate::front::syntax::Node;
use crate::ir::{Argument, Expr, Pattern, Property, VariableId, name};

impl<'t> Front<'_, 't> {
    pub(super) fn creation(&mut self, node: Node<'t>) -> Expr {
        let expected = self.expected.take();
        let initialiser = node.child("initializer_expression");
        let is_record = initialiser
            .and_then(Node::first)
            .is_some_and(|it| it.kind() == "assignment_expression");
        let class = match node.field("type").or(expected.map(awaited)) {
            Some(kind) => self.class_of(kind),
            None => self.word(if is_record { "Dictionary" } else { "List" }),
        };
        let made = class.call(self.arguments(node.child("argument_list")), node.span());
        let made = match initialiser {
            Some(initialiser) => {
                self.holding(made, |this, made| this.initialise(made, initialiser))
            }
            None => made,
        };
        self.expected = expected;
        made
    }

    /// Gives the object.
    fn initialise(&mut self, object: VariableId, initialiser: Node<'t>) -> Expr {
        let step = |part: Node<'t>| match (part.field("left"), part.field("right")) {
            (Some(key), Some(value)) if part.kind() == "assignment_expression" => {
                self.set(object, key, value)
            }
            _ => {
                let items = match part.kind() {
                    "initializer_expression" => self.arguments(Some(part)),
                    _ => vec![Argument::Plain(self.value(part))],
                };
                self.builder.member(Expr::Variable(object), name("Add")).call(items, part.span())
            }
        };
        Expr::Block(initialiser.children().map(step).chain([Expr::Variable(object)]).collect())
    }

    fn set(&mut self, object: VariableId, key: Node<'t>, value: Node<'t>) -> Expr {
        let object = Expr::Variable(object);
        if value.kind() == "initializer_expression" {
            let inner = self.builder.member(object, key.name());
            return self.holding(inner, |this, inner| {
                this.nested(value.span(), Expr::Unknown, |this| this.initialise(inner, value))
            });
        }
        match key.kind() {
            "identifier" => Pattern::Member(object, key.name()),
            _ => Pattern::Index(object, self.optional(key.first().and_then(Node::first))),
        }
        .assign(self.value(value))
    }

    /// `new { a = 1, b }`.
    pub(super) fn anonymous(&mut self, node: Node<'t>) -> Expr {
        let (mut properties, mut key) = (Vec::new(), None);
        let mut tokens = node.tokens().peekable();
        while let Some(token) = tokens.next() {
            if tokens.peek().is_some_and(|next| next.kind() == "=") {
                key = Some(token.name());
            } else if token.is_named() && token.kind() != "comment" {
                let own = key.take().unwrap_or(token.field("name").unwrap_or(token).name());
                properties.push(Property::Named(own, self.value(token)));
            }
        }
        Expr::Record(None, properties)
    }

    /// `record with { A = 1 }`.
    pub(super) fn changed_copy(&mut self, node: Node<'t>) -> Expr {
        let mut properties = vec![Property::Spread(self.optional(node.first()))];
        for change in node.children().skip(1) {
            let key = change.first().map(Node::name).unwrap_or_default();
            properties.push(Property::Named(key, self.optional(change.children().last())));
        }
        Expr::Record(None, properties)
    }
}

/// What an `async` method's `return` gives.
fn awaited(kind: Node) -> Node {
    let is_task = kind.first().is_some_and(|word| word.text().ends_with("Task"));
    kind.child("type_argument_list").filter(|_| is_task).and_then(Node::first).unwrap_or(kind)
}
