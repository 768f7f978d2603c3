//! C#: declarations.

use crate::front::classes::after;
use crate::front::classes::outline::{Annotation, Delegation, Field, Method, Parameter, Type};
use crate::front::syntax::Node;
use crate::ir::{Sort, name};

fn outline(node: Node, depth: usize) -> Type {
    let mut outline = Type {
        name: name(node.field_text("name")),
        sort: match node.kind() {
            "enum_declaration" => Sort::Enum,
            "interface_declaration" => Sort::Abstract,
            _ if has_modifier(node, "abstract") => Sort::Abstract,
            "record_declaration" | "struct_declaration" => Sort::Data,
            _ => Sort::Plain,
        },
        is_partial: has_modifier(node, "partial"),
        primary: node.child("parameter_list").map(|list| parameters(Some(list))),
        ..Type::default()
    };
    for base in node.child("base_list").into_iter().flat_map(Node::children) {
        match base.kind() {
            "argument_list" => outline.base_arguments = Some(base),
            "primary_constructor_base_type" => {
                outline.bases.extend(base.field("type"));
                outline.base_arguments = base.child("argument_list");
            }
            _ => outline.bases.push(base),
        }
    }
    if let Some(body) = node.field("body") {
        outline.add_csharp_members(body, depth);
    }
    outline
}

impl<'t> Type<'t> {
    pub(super) fn add_csharp_members(&mut self, body: Node<'t>, depth: usize) {
        for member in body.children().filter(|_| depth <= crate::front::MAX_DEPTH) {
            let is_static = has_modifier(member, "static") || has_modifier(member, "const");
            match member.kind() {
                "field_declaration"
                    if let Some(declaration) = member.child("variable_declaration") =>
                {
                    let declarators =
                        declaration.children().filter(|it| it.kind() == "variable_declarator");
                    self.fields.extend(declarators.map(|declarator| Field {
                        name: name(declarator.field_text("name")),
                        kind: declaration.field("type"),
                        value: after(declarator, "="),
                        is_static,
                        annotations: annotations(member),
                    }));
                }
                "property_declaration" => self.add_csharp_property(member, is_static),
                "method_declaration" => self.methods.push(Method { is_static, ..function(member) }),
                "constructor_declaration" if is_static => {
                    self.fields.push(Field {
                        value: body_of(member),
                        is_static,
                        ..Field::default()
                    });
                }
                "constructor_declaration" => {
                    self.constructors.push(Method { name: name(""), ..function(member) })
                }
                "enum_member_declaration" => {
                    self.constants.push((name(member.field_text("name")), None))
                }
                "ERROR" => self.add_csharp_members(member, depth + 1),
                "class_declaration"
                | "struct_declaration"
                | "record_declaration"
                | "interface_declaration"
                | "enum_declaration" => self.nested.push(outline(member, depth + 1)),
                _ => {}
            }
        }
    }

    fn add_csharp_property(&mut self, node: Node<'t>, is_static: bool) {
        let accessor = |word: &str| {
            node.field("accessors")?.children().find(|it| it.field_text("name") == word)
        };
        let (own, kind) = (name(node.field_text("name")), node.field("type"));
        let computed = node.child("arrow_expression_clause").and_then(Node::first);
        if let body @ Some(_) = computed.or(accessor("get").and_then(body_of)) {
            let getter =
                Method { name: own, span: node.span(), returns: kind, body, ..Method::default() };
            return self.methods.push(Method { is_static, is_getter: true, ..getter });
        }
        if self.sort == Sort::Plain
            && accessor("set").or(accessor("init")).is_some_and(|it| !it.has("modifier"))
        {
            self.sort = Sort::Data;
        }
        let (value, annotations) = (node.field("value"), annotations(node));
        self.fields.push(Field { name: own, kind, value, is_static, annotations });
    }
}

fn body_of(node: Node) -> Option<Node> {
    let body = node.field("body").or(node.child("block"))?;
    if body.kind() == "arrow_expression_clause" { body.first() } else { Some(body) }
}

pub(super) fn function(node: Node) -> Method {
    let list = node.fields("parameters").find(|it| it.kind() != "modifier");
    Method {
        name: name(node.field_text("name")),
        span: node.field("name").unwrap_or(node).span(),
        annotations: annotations(node),
        parameters: parameters(list),
        returns: node.field("returns").or(node.field("type")),
        body: body_of(node),
        is_extension: list.and_then(Node::first).is_some_and(|first| has_modifier(first, "this")),
        delegation: node.child("constructor_initializer").map(|call| match call.has("this") {
            true => Delegation::Own(call.first()),
            false => Delegation::Base(call.first()),
        }),
        ..Method::default()
    }
}

fn parameters<'t>(list: Option<Node<'t>>) -> Vec<Parameter<'t>> {
    let Some(list) = list else { return Vec::new() };
    if list.kind() == "implicit_parameter" {
        return vec![Parameter::named(list)];
    }
    let single = |node: Node<'t>| Parameter {
        kind: node.field("type"),
        default: after(node, "="),
        is_out: has_modifier(node, "out"),
        annotations: annotations(node),
        ..Parameter::named(node.field("name").unwrap_or(node))
    };
    let rest = list.field("name").map(|own| Parameter { is_rest: true, ..Parameter::named(own) });
    list.children().filter(|it| it.kind() == "parameter").map(single).chain(rest).collect()
}

fn has_modifier(node: Node, word: &str) -> bool {
    node.children().any(|it| it.kind() == "modifier" && it.text() == word)
}

fn annotations(node: Node) -> Vec<Annotation> {
    let all = node.children().filter(|it| it.kind() == "attribute_list").flat_map(Node::children);
    let all = all.filter(|it| it.kind() == "attribute");
    all.map(|it| Annotation::new(it, it.field_text("name"), it.child("attribute_argument_list")))
        .collect()
}
