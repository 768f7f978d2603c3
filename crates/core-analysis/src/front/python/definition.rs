//! Python: `def`, `lambda` and `class`.

use super::Python;
use crate::front::builder::{Declare, Lower};
use crate::front::syntax::Node;
use crate::ir::{
    CONSTRUCTOR, Class, Expr, Field, Function, Name, Parameter, ParameterKind, Role, name,
    setter_of,
};

impl Python<'_> {
    /// The name and the decorated value of a definition. `owner` is the class that it is in.
    pub(super) fn definition(&mut self, node: Node, owner: Option<Name>) -> (Name, Expr) {
        let inner = node.field("definition").unwrap_or(node);
        let (mut own, mut role) = (name(inner.field_text("name")), Role::Method);
        let mut decorators = Vec::new();
        for decorator in node.children().filter(|child| child.kind() == "decorator") {
            match decorator.text().trim_end().rsplit(['@', '.']).next() {
                Some("staticmethod") => role = Role::Plain,
                Some("classmethod") => role = Role::ClassMethod,
                Some("property" | "cached_property") => role = Role::Getter,
                Some("setter") => own = setter_of(&own),
                Some("deleter" | "overload") => return (name("<unused>"), Expr::Null),
                _ => decorators.push((self.optional(decorator.first()), decorator.span())),
            }
        }
        let mut marks = node.children().filter(|child| child.kind() == "decorator");
        let is_entered =
            marks.any(|it| it.text().contains("contextmanager") || it.text().contains("lifespan"));
        let outer = std::mem::replace(&mut self.is_entered, is_entered);
        let plain = match inner.kind() {
            "class_definition" => self.class(inner),
            _ => self.closure(inner, role, owner.filter(|_| role != Role::Plain)),
        };
        self.is_entered = outer;
        let decorators = decorators.into_iter().take(crate::front::builder::MAX_DEPTH);
        let decorated = decorators.rev().fold(plain, |value, (decorator, span)| {
            Expr::Decorate(Box::new(decorator), Box::new(value), span)
        });
        (own, decorated)
    }

    pub(super) fn closure(&mut self, node: Node, role: Role, owner: Option<Name>) -> Expr {
        let parameters: Vec<_> = (node.field("parameters").into_iter().flat_map(Node::children))
            .filter(|parameter| !parameter.kind().ends_with("separator"))
            .collect();
        let defaults = (parameters.iter().enumerate())
            .filter_map(|(index, parameter)| Some((index, self.value(parameter.field("value")?))))
            .collect();
        let outer = (std::mem::take(&mut self.outer_names), self.receiver);
        let id = self.function(|this| {
            let mut parameters: Vec<_> = parameters.iter().map(|p| this.parameter(*p)).collect();
            if let (Some(owner), Some(receiver)) = (owner, parameters.first_mut()) {
                this.receiver = Some(receiver.name);
                receiver.annotation = Some(this.builder.read(owner));
            }
            let body = match node.kind() {
                "lambda" => this.field(node, "body").returned(),
                _ => this.block(node.field("body")),
            };
            Function {
                name: name(node.field_text("name")),
                span: node.field("name").unwrap_or(node).span(),
                doc: this.docstring(node),
                returns: node.field("return_type").map(|annotation| this.annotation(annotation)),
                is_async: node.has("async"),
                role,
                parameters,
                body,
                ..Function::default()
            }
        });
        (self.outer_names, self.receiver) = outer;
        Expr::Closure(id, defaults)
    }

    fn parameter(&mut self, node: Node) -> Parameter {
        let head = if node.kind().contains("parameter") { node.first() } else { None };
        let head = head.unwrap_or(node);
        let kind = match head.kind() {
            "list_splat_pattern" => ParameterKind::Rest,
            "dictionary_splat_pattern" => ParameterKind::Keywords,
            _ => ParameterKind::Single,
        };
        let name = name(head.text().trim_start_matches('*'));
        let annotation = node.field("type").map(|annotation| self.annotation(annotation));
        Parameter { name, kind, pattern: self.builder.bind(name, Declare::InFunction), annotation }
    }

    fn docstring(&mut self, definition: Node) -> Option<Name> {
        let statement = definition.field("body")?.first()?;
        let text = statement.first().filter(|_| statement.kind() == "expression_statement");
        match self.value(text.filter(|text| text.kind().ends_with("string"))?) {
            Expr::Str(doc) => Some(name(doc.trim())),
            _ => None,
        }
    }

    fn class(&mut self, node: Node) -> Expr {
        let bases = node.field("superclasses").into_iter().flat_map(Node::children);
        let bases = bases.filter(|base| base.kind() != "keyword_argument");
        let mut class = Class {
            name: name(node.field_text("name")),
            bases: bases.map(|base| self.value(base)).collect(),
            ..Class::default()
        };
        for statement in node.field("body").into_iter().flat_map(Node::children) {
            match statement.first().filter(|first| first.kind() == "assignment") {
                Some(assignment) => self.class_attribute(assignment, &mut class),
                None if statement.kind().ends_with("_definition") => {
                    let cut = (Name::default(), Expr::Unknown);
                    let (member, value) = self.nested(statement.span(), cut, |this| {
                        this.definition(statement, Some(class.name))
                    });
                    let member = if member == "__init__" { name(CONSTRUCTOR) } else { member };
                    class.members.push((member, value));
                }
                None => class.members.push((name("<statement>"), self.statement(statement))),
            }
        }
        self.builder.class(class)
    }

    fn class_attribute(&mut self, assignment: Node, class: &mut Class) {
        let name = name(assignment.field_text("left"));
        if let Some(annotation) = assignment.field("type") {
            let annotation = self.thunk(Role::Plain, |this| this.annotation(annotation));
            class.fields.push(Field { name, wire: name, annotation, doc: None });
        }
        if let Some(value) = assignment.field("right") {
            class.members.push((name, self.value(value)));
        }
    }
}
