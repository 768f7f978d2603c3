//! Go: functions and types.

use super::Go;
use crate::front::builder::{Declare, Lower};
use crate::front::syntax::Node;
use crate::ir::{Class, Expr, Field, Function, Parameter, ParameterKind, Pattern, Role, name};

impl Go<'_> {
    pub(super) fn closure(&mut self, node: Node) -> Expr {
        let outer = std::mem::take(&mut self.named_results);
        let id = self.function(|this| {
            let lists = node.field("receiver").into_iter().chain(node.field("parameters"));
            let parameters = lists.flat_map(|list| this.parameters(list)).collect();
            let result = node.field("result");
            let mut body = Vec::new();
            for declaration in result.into_iter().flat_map(Node::children) {
                for variable in declaration.fields("name").filter(|n| n.kind() == "identifier") {
                    this.named_results.push(variable.name());
                    let zero = declaration.field("type").map(|kind| this.zero_value(kind));
                    let place = this.builder.bind(variable.name(), Declare::InFunction);
                    body.push(place.assign(zero.unwrap_or_default()));
                }
            }
            body.push(this.body(node.field("body")));
            let single_result = result.filter(|result| result.kind() != "parameter_list");
            Function {
                name: name(node.field_text("name")),
                span: node.field("name").unwrap_or(node).span(),
                role: if node.field("receiver").is_some() { Role::Method } else { Role::Plain },
                returns: single_result.map(|result| this.value(result)),
                body: Expr::Block(body),
                parameters,
                ..Function::default()
            }
        });
        self.named_results = outer;
        Expr::Closure(id, Vec::new())
    }

    fn parameters(&mut self, list: Node) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        for declaration in list.children() {
            let is_rest = declaration.kind().starts_with("variadic");
            let names = declaration.fields("name").filter(|name| name.kind() == "identifier");
            let mut names: Vec<_> = names.map(Node::name).collect();
            if names.is_empty() {
                names.push(name("_"));
            }
            for name in names {
                parameters.push(Parameter {
                    name,
                    kind: if is_rest { ParameterKind::Rest } else { ParameterKind::Single },
                    annotation: declaration.field("type").map(|kind| self.value(kind)),
                    pattern: self.builder.bind(name, Declare::InFunction),
                });
            }
        }
        parameters
    }

    pub(super) fn method(&mut self, node: Node) -> Expr {
        let receiver = node.field("receiver").and_then(Node::first);
        let owner = self.optional(receiver.and_then(|receiver| receiver.field("type")));
        Pattern::Member(owner, name(node.field_text("name"))).assign(self.closure(node))
    }

    pub(super) fn type_definition(&mut self, spec: Node) -> Expr {
        let own_name = name(spec.field_text("name"));
        match spec.field("type") {
            Some(kind) if kind.kind() == "struct_type" => self.structure(kind, own_name.as_str()),
            // Which type fills an interface is unknown, so its methods are found by name.
            Some(kind) if kind.kind() == "interface_type" => Expr::Unknown,
            kind if spec.kind() == "type_alias" => self.lazy(|this| this.optional(kind)),
            kind => {
                let bases = vec![self.optional(kind)];
                self.builder.class(Class { name: own_name, bases, ..Class::default() })
            }
        }
    }

    pub(super) fn structure(&mut self, node: Node, own_name: &str) -> Expr {
        let mut class = Class { name: name(own_name), ..Class::default() };
        for declaration in node.first().into_iter().flat_map(Node::children) {
            let annotation = self.thunk(Role::Plain, |this| this.field(declaration, "type"));
            let tags = declaration.field_text("tag");
            let wire = tag(tags, "json").or(tag(tags, "mapstructure"));
            let wire = wire.and_then(|wire| wire.split(',').next()).filter(|wire| !wire.is_empty());
            let doc = tag(tags, "jsonschema_description").or(tag(tags, "jsonschema")).map(name);
            for field in declaration.fields("name").filter(|name| name.kind() != ",") {
                let wire = wire.map_or(field.name(), name);
                class.fields.push(Field { name: field.name(), wire, annotation, doc });
            }
            if declaration.field("name").is_none() {
                let embedded =
                    declaration.field_text("type").rsplit('.').next().unwrap_or_default();
                let wire = name(wire.unwrap_or_default());
                class.fields.push(Field { name: name(embedded), wire, annotation, doc });
            }
        }
        self.builder.class(class)
    }

    /// What `var x T` holds.
    pub(super) fn zero_value(&mut self, kind: Node) -> Expr {
        match (kind.kind(), kind.text()) {
            (_, "string") => Expr::text(""),
            (_, "bool") => Expr::Bool(false),
            (_, "error" | "any") => Expr::Null,
            ("slice_type" | "array_type", _) => Expr::List(Vec::new()),
            ("type_identifier" | "qualified_type" | "struct_type", _) => {
                Expr::Record(Some(Box::new(self.value(kind))), Vec::new())
            }
            _ => Expr::Unknown.typed(Some(self.value(kind))),
        }
    }
}

fn tag<'a>(tags: &'a str, key: &str) -> Option<&'a str> {
    let (_, value) = tags.split_once(&format!("{key}:\""))?;
    value.split('"').next()
}
