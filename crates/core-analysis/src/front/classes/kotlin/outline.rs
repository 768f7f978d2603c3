//! Kotlin: declarations.

use crate::front::classes::after;
use crate::front::classes::outline::{Annotation, Delegation, Field, Method, Parameter, Type};
use crate::front::syntax::Node;
use crate::ir::{Sort, name};

pub(super) fn outline(node: Node, depth: usize) -> Type {
    let primary = node.child("primary_constructor").and_then(|it| it.child("class_parameters"));
    let mut outline = Type {
        name: name(node.field_text("name")),
        sort: match () {
            () if has_modifier(node, &["enum"]) => Sort::Enum,
            () if node.has("interface") || has_modifier(node, &["abstract", "sealed"]) => {
                Sort::Abstract
            }
            () => Sort::Plain,
        },
        is_singleton: node.kind() == "object_declaration",
        primary: primary
            .map(|list| list.children().map(|it| parameter(it, it, after(it, "="))).collect()),
        ..Type::default()
    };
    for base in node.child("delegation_specifiers").into_iter().flat_map(Node::children) {
        outline.bases.extend(base.descendants().find(|it| it.kind() == "user_type"));
        let arguments =
            base.child("constructor_invocation").and_then(|it| it.child("value_arguments"));
        outline.base_arguments = outline.base_arguments.or(arguments);
    }
    if let Some(body) = node.children().find(|it| it.kind().ends_with("class_body")) {
        outline.add_kotlin_members(body, false, depth);
    }
    outline
}

impl<'t> Type<'t> {
    pub(super) fn add_kotlin_members(&mut self, body: Node<'t>, is_static: bool, depth: usize) {
        for member in body.children().filter(|_| depth <= crate::front::MAX_DEPTH) {
            match member.kind() {
                "property_declaration" => self.add_property(member, is_static),
                "anonymous_initializer" => {
                    self.fields.push(Field {
                        value: member.first(),
                        is_static,
                        ..Field::default()
                    });
                }
                "function_declaration" => {
                    self.methods.push(Method { is_static, ..function(member) })
                }
                "secondary_constructor" => self.constructors.push(function(member)),
                "enum_entry" => {
                    let own = member.child("identifier").map(Node::name).unwrap_or_default();
                    self.constants.push((own, member.child("value_arguments")));
                }
                "companion_object" if let Some(body) = member.child("class_body") => {
                    self.add_kotlin_members(body, true, depth + 1);
                }
                "ERROR" => self.add_kotlin_members(member, is_static, depth + 1),
                "class_declaration" | "object_declaration" => {
                    self.nested.push(outline(member, depth + 1))
                }
                _ => {}
            }
        }
    }

    fn add_property(&mut self, node: Node<'t>, is_static: bool) {
        // An extension property is left to the rules for a member of an unknown value.
        let Some(variable) = node.child("variable_declaration").filter(|_| !node.has(".")) else {
            return;
        };
        let own = variable.child("identifier").map(Node::name).unwrap_or_default();
        let (kind, value) = (after(variable, ":"), initial_value(node));
        match node.child("getter").and_then(body_of).filter(|_| value.is_none()) {
            // A constant that is computed each time is a constant.
            value @ Some(body) if is_static && body.kind() != "block" => {
                self.fields.push(Field { name: own, kind, value, is_static, ..Field::default() });
            }
            body @ Some(_) => {
                let getter = Method {
                    name: own,
                    span: variable.span(),
                    returns: kind,
                    body,
                    ..Method::default()
                };
                self.methods.push(Method { is_static, is_getter: true, ..getter });
            }
            None => {
                // It is a constant of the class even where an object declares it.
                let is_static = is_static || has_modifier(node, &["const"]);
                self.fields.push(Field {
                    name: own,
                    kind,
                    value,
                    is_static,
                    annotations: annotations(node),
                });
            }
        }
    }
}

pub(super) fn initial_value(property: Node) -> Option<Node> {
    after(property, "=").or(property.child("property_delegate").and_then(Node::first))
}

fn body_of(node: Node) -> Option<Node> {
    node.child("function_body").and_then(Node::first).or(node.child("block"))
}

pub(super) fn function(node: Node) -> Method {
    let dot = node.child(".").map(|dot| dot.span().start);
    let receiver = dot.and_then(|dot| node.children().take_while(|it| it.span().end <= dot).last());
    let mut parameters =
        Vec::from_iter(receiver.map(|kind| Parameter { kind: Some(kind), ..Parameter::default() }));
    let parts: Vec<_> =
        node.child("function_value_parameters").into_iter().flat_map(Node::children).collect();
    for (at, part) in parts.iter().enumerate().filter(|(_, it)| it.kind() == "parameter") {
        let modifiers = parts[..at].last().filter(|it| it.kind() == "parameter_modifiers");
        let default = parts.get(at + 1).filter(|it| !it.kind().starts_with("parameter"));
        parameters.push(parameter(*part, *modifiers.unwrap_or(part), default.copied()));
    }
    let kinds = node.child("type_parameters").into_iter().flat_map(Node::children);
    let is_reified = node.child("type_parameters").is_some_and(|it| it.text().contains("reified "));
    Method {
        name: name(node.field_text("name").trim_matches('`')),
        span: node.field("name").unwrap_or(node).span(),
        annotations: annotations(node),
        parameters,
        returns: after(node, ":").filter(|it| it.kind().ends_with("_type")),
        body: body_of(node),
        is_extension: receiver.is_some(),
        has_hidden: is_reified,
        reified: kinds
            .filter(|_| is_reified)
            .filter_map(|it| it.child("identifier"))
            .map(Node::name)
            .collect(),
        delegation: node.child("constructor_delegation_call").map(|call| match call.has("this") {
            true => Delegation::Own(call.first()),
            false => Delegation::Base(call.first()),
        }),
        ..Method::default()
    }
}

fn parameter<'t>(node: Node<'t>, modified: Node<'t>, default: Option<Node<'t>>) -> Parameter<'t> {
    Parameter {
        kind: after(node, ":"),
        default,
        is_rest: has_modifier(modified, &["vararg"]),
        annotations: annotations(modified),
        ..Parameter::named(node.child("identifier").unwrap_or(node))
    }
}

fn modifiers(node: Node) -> impl Iterator<Item = Node> {
    let list =
        Some(node).filter(|it| it.kind() == "parameter_modifiers").or(node.child("modifiers"));
    list.into_iter().flat_map(Node::children)
}

fn has_modifier(node: Node, words: &[&str]) -> bool {
    modifiers(node).any(|modifier| words.contains(&modifier.text()))
}

fn annotations<'t>(node: Node<'t>) -> Vec<Annotation<'t>> {
    let annotation = |node: Node<'t>| {
        let call = node.child("constructor_invocation").unwrap_or(node);
        Some(Annotation::new(node, call.child("user_type")?.text(), call.child("value_arguments")))
    };
    modifiers(node).filter(|it| it.kind() == "annotation").filter_map(annotation).collect()
}
