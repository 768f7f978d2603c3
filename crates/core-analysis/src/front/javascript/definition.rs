//! JavaScript and TypeScript: functions, classes and enums.

use super::Script;
use super::expression::key_name;
use crate::front::builder::{Declare, Lower};
use crate::front::syntax::Node;
use crate::ir::{
    CONSTRUCTOR, Class, Expr, FIELD_INITIALISER, Field, Function, Parameter, ParameterKind,
    Pattern, Property, Role, name, setter_of,
};

impl Script<'_> {
    pub(super) fn closure(&mut self, node: Node) -> Expr {
        let outer = std::mem::replace(&mut self.yields_items, node.kind() != "generator_function");
        let id = self.function(|this| {
            let is_arrow = node.kind() == "arrow_function";
            let receiver =
                (!is_arrow).then(|| this.builder.variable(name("this"), Declare::InFunction));
            let by_outer = (!is_arrow).then(|| std::mem::take(&mut this.reads_arguments));
            let list = node.field("parameters").into_iter().flat_map(Node::children);
            let list: Vec<_> = list.filter(|p| p.field_text("pattern") != "this").collect();
            let nodes = list.iter().copied().chain(node.field("parameter"));
            let parameters = nodes.map(|parameter| this.parameter(parameter)).collect();
            let mut body = this.parameter_properties(&list);
            match node.field("body") {
                Some(block) if block.kind() == "statement_block" => {
                    body.extend(this.statements(block.children()));
                }
                value => body.push(this.optional(value).returned()),
            }
            let reads_arguments =
                by_outer.is_some_and(|outer| std::mem::replace(&mut this.reads_arguments, outer));
            Function {
                arguments: reads_arguments
                    .then(|| this.builder.variable(name("arguments"), Declare::InFunction)),
                name: name(node.field_text("name")),
                span: node.field("name").unwrap_or(node).span(),
                role: if node.has("get") { Role::Getter } else { Role::Plain },
                is_async: node.has("async"),
                this: receiver,
                returns: node.field("return_type").and_then(|node| this.named_type(node)),
                body: Expr::Block(body),
                parameters,
                ..Function::default()
            }
        });
        self.yields_items = outer;
        Expr::Closure(id, Vec::new())
    }

    fn parameter(&mut self, node: Node) -> Parameter {
        let target = node.field("pattern").unwrap_or(node);
        let mut pattern = self.pattern(Some(target), Declare::InFunction);
        if let Some(default) = node.field("value") {
            pattern = Pattern::Default(Box::new(pattern), self.value(default));
        }
        let is_rest = target.kind() == "rest_pattern";
        Parameter {
            name: name(if target.kind() == "identifier" { target.text() } else { "" }),
            kind: if is_rest { ParameterKind::Rest } else { ParameterKind::Single },
            annotation: self.annotation(node),
            pattern,
        }
    }

    /// `constructor(private db: Db)` also assigns `this.db`.
    fn parameter_properties(&mut self, parameters: &[Node]) -> Vec<Expr> {
        let stored =
            parameters.iter().filter(|p| p.has("accessibility_modifier") || p.has("readonly"));
        let store = |parameter: &Node| {
            let field = name(parameter.field_text("pattern"));
            Pattern::Member(self.builder.read(name("this")), field).assign(self.builder.read(field))
        };
        stored.map(store).collect()
    }

    pub(super) fn annotation(&mut self, node: Node) -> Option<Expr> {
        self.named_type(node.field("type")?)
    }

    /// The class that a type names, looking through `Promise<T>` and `T | null`.
    fn named_type(&mut self, annotation: Node) -> Option<Expr> {
        let mut node = annotation;
        loop {
            node = match node.kind() {
                "type_identifier" => return Some(self.builder.read(node.name())),
                "nested_type_identifier" => {
                    let module = self.builder.read(name(node.field_text("module")));
                    return Some(self.builder.member(module, name(node.field_text("name"))));
                }
                "generic_type" if node.field_text("name") == "Promise" => {
                    node.field("type_arguments")?
                }
                "type_annotation" | "type_arguments" | "union_type" | "generic_type" => {
                    node.first()?
                }
                _ => return None,
            };
        }
    }

    pub(super) fn class(&mut self, node: Node) -> Expr {
        let heritage = node.child("class_heritage").and_then(Node::first);
        let base = heritage.and_then(|heritage| match heritage.kind() {
            "extends_clause" => heritage.first(),
            "implements_clause" => None,
            _ => Some(heritage),
        });
        let mut class = Class {
            name: name(node.field_text("name")),
            bases: base.map(|base| self.value(base)).into_iter().collect(),
            ..Class::default()
        };
        let mut instance_fields = Vec::new();
        for member in node.field("body").into_iter().flat_map(Node::children) {
            let key = member.field("name").or(member.field("property")).map(key_name);
            match (member.kind(), key) {
                ("method_definition", Some(key)) => {
                    let key = if key == "constructor" { name(CONSTRUCTOR) } else { key };
                    let key = if member.has("set") { setter_of(&key) } else { key };
                    class.members.push((key, self.value(member)));
                }
                ("field_definition" | "public_field_definition", Some(key)) => {
                    if member.field("type").is_some() {
                        let annotation = self
                            .thunk(Role::Plain, |this| this.annotation(member).unwrap_or_default());
                        class.fields.push(Field { name: key, wire: key, annotation, doc: None });
                    }
                    match member.field("value") {
                        Some(value) if member.has("static") => {
                            class.members.push((key, self.value(value)));
                        }
                        value => instance_fields.extend(value.map(|value| (key, value))),
                    }
                }
                ("class_static_block", _) => {
                    class.members.push((name("<statement>"), self.body(member.field("body"))));
                }
                _ => {}
            }
        }
        if !instance_fields.is_empty() {
            class.members.push((name(FIELD_INITIALISER), self.initialiser(&instance_fields)));
        }
        self.builder.class(class)
    }

    fn initialiser(&mut self, fields: &[(crate::ir::Name, Node)]) -> Expr {
        let id = self.function(|this| {
            let receiver = this.builder.variable(name("this"), Declare::InFunction);
            let set = |&(key, value)| {
                Pattern::Member(Expr::Variable(receiver), key).assign(this.value(value))
            };
            let body = Expr::Block(fields.iter().map(set).collect());
            Function { this: Some(receiver), body, ..Function::default() }
        });
        Expr::Closure(id, Vec::new())
    }

    pub(super) fn enumeration(&mut self, node: Node) -> Expr {
        let members = node.field("body").into_iter().flat_map(Node::children);
        let members = members.map(|member| {
            let value = member.field("value").map_or(Expr::Number(None), |value| self.value(value));
            Property::Named(key_name(member.field("name").unwrap_or(member)), value)
        });
        Expr::Record(None, members.collect())
    }
}
