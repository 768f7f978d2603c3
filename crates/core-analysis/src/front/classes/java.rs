//! Java.

use super::Front;
use super::outline::{Annotation, Delegation, Field, Method, Parameter, Type};
use crate::front::literal::{number, unescape};
use crate::front::syntax::Node;
use crate::ir::{Expr, Pattern, Sort, Use, VariableId, name};

/// What `yield` leaves.
const SWITCH: &str = "<switch>";

impl<'t> Front<'_, 't> {
    pub(super) fn java_file(&mut self, root: Node<'t>) -> Vec<Expr> {
        let path = |node: Node<'t>| {
            node.children().find(|it| it.kind().ends_with("identifier")).map_or("", Node::text)
        };
        let package = name(root.child("package_declaration").map_or("", path));
        self.names.packages.push(package);
        for import in root.children().filter(|it| it.kind() == "import_declaration") {
            match import.has("asterisk") {
                true => self.import_all(path(import), import.has("static")),
                false => self.import_one(path(import), None),
            }
        }
        let mut top = Type::default();
        top.add_java_members(root, 0);
        top.methods.iter_mut().for_each(|method| method.is_static = true);
        self.declarations(package, &top)
    }

    pub(super) fn java(&mut self, node: Node<'t>) -> Option<Expr> {
        let span = node.span();
        Some(match node.kind() {
            "field_access" if is_full_name(node.text()) => self.full_name(node.text()),
            "field_access" if node.field_text("field") == "this" => {
                self.this(Some(name(node.field_text("object"))))
            }
            "field_access" => {
                let object = self.field(node, "object");
                self.builder.member(object, name(node.field_text("field")))
            }
            "method_invocation" => {
                let method = name(node.field_text("name"));
                let callee = match node.field("object").map(|object| self.value(object)) {
                    Some(object) => self.builder.member(object, method),
                    None => self.member_named(method, Use::Call),
                };
                callee.call(self.arguments(node.field("arguments")), span)
            }
            "object_creation_expression" => self.java_object(node)?,
            "array_access" => self.field(node, "array").index(self.field(node, "index"), span),
            "array_creation_expression" => {
                node.field("value").map_or(Expr::list([]), |it| self.value(it))
            }
            "array_initializer" | "element_value_array_initializer" => {
                Expr::List(self.arguments(Some(node)))
            }
            "string_literal" if node.text().starts_with("\"\"\"") => {
                Expr::text(unescape(node.text().trim_matches('"'), false).trim_start())
            }
            "class_literal" => self.type_of(node.first())?,
            "lambda_expression" => {
                let (parameters, body) = (parameters(node.field("parameters")), node.field("body"));
                self.lambda(&Method { span, parameters, body, ..Method::default() })
            }
            "method_reference" => self.method_reference(span, |this| {
                let object = this.optional(node.first());
                match node.children().skip(1).last() {
                    Some(method) => this.builder.member(object, method.name()),
                    None => object,
                }
            }),
            "type_identifier" | "generic_type" | "scoped_type_identifier" => self.class_of(node),
            "unary_expression" if node.has("!") => self.field(node, "operand").negated(),
            "unary_expression" => number(node.text()),
            "update_expression" => self.step(node.first()),
            "instanceof_expression" => {
                let value = self.field(node, "left");
                self.is_instance(value, node.field("right"), node.field("name"))
            }
            "local_variable_declaration" => self.variables(node),
            "resource" => {
                let value = self.typed_value(node.field("value")?, node.field("type"));
                self.declare(name(node.field_text("name"))).assign(value)
            }
            "enhanced_for_statement" => {
                self.for_each(["name", "value", "body"].map(|it| node.field(it)))
            }
            "switch_expression" => self.with_exit(SWITCH, |this, result| {
                let (subject, sections) = (this.field(node, "condition"), node.field("body"));
                let chosen = this.switch(
                    subject,
                    sections.into_iter().flat_map(Node::children),
                    Self::java_case,
                );
                Expr::Breakable(Box::new(Pattern::Variable(result).assign(chosen)))
            }),
            "yield_statement" => {
                let value = self.optional(node.first());
                self.leave(SWITCH, value)
            }
            "class_declaration" | "record_declaration" => {
                let outline = outline(node, 0);
                let class = self.class(&outline, None);
                self.declare(outline.name).assign(class)
            }
            // Assertions are off by default, and the other is a part of its constructor's outline.
            "assert_statement" | "explicit_constructor_invocation" => Expr::Null,
            _ => return None,
        })
    }

    fn java_object(&mut self, node: Node<'t>) -> Option<Expr> {
        let (kind, arguments) = (node.field("type")?, node.field("arguments"));
        let Some(body) = node.child("class_body") else {
            return Some(self.class_of(kind).call(self.arguments(arguments), node.span()));
        };
        let mut outline = Type { bases: vec![kind], base_arguments: arguments, ..Type::default() };
        outline.add_java_members(body, 0);
        Some(self.class(&outline, None).call(Vec::new(), node.span()))
    }

    fn java_case(&mut self, section: Node<'t>, subject: VariableId) -> (Vec<Expr>, Vec<Node<'t>>) {
        let (labels, statements): (Vec<_>, _) =
            section.children().partition(|it| it.kind() == "switch_label");
        let test = |choice: Node<'t>| match choice.first().filter(|_| choice.kind() == "pattern") {
            Some(pattern) => self.is_instance(
                Expr::Variable(subject),
                pattern.first(),
                pattern.child("identifier"),
            ),
            None => self.is_equal(subject, choice),
        };
        (labels.into_iter().flat_map(Node::children).map(test).collect(), statements)
    }
}

/// Whether an expression names a class with its package.
pub(super) fn is_full_name(text: &str) -> bool {
    regex::regex!(
        r"(?-u)^(java|javax|jakarta|kotlinx?|org|com|io|net|dev)(\.[a-z0-9_]+)+\.[A-Z]\w*$"
    )
    .is_match(text)
}

fn outline(node: Node, depth: usize) -> Type {
    let lists = node
        .children()
        .filter(|it| matches!(it.kind(), "superclass" | "super_interfaces" | "extends_interfaces"));
    let lists = lists.map(|list| list.child("type_list").unwrap_or(list));
    let mut outline = Type {
        name: name(node.field_text("name")),
        sort: match node.kind() {
            "enum_declaration" => Sort::Enum,
            "interface_declaration" => Sort::Abstract,
            _ if has_modifier(node, "abstract") => Sort::Abstract,
            _ => Sort::Plain,
        },
        bases: lists.flat_map(Node::children).collect(),
        primary: node.field("parameters").map(|list| parameters(Some(list))),
        ..Type::default()
    };
    outline.add_java_members(node.field("body").unwrap_or(node), depth);
    outline
}

impl<'t> Type<'t> {
    fn add_java_members(&mut self, body: Node<'t>, depth: usize) {
        for member in body.children().filter(|_| depth <= crate::front::MAX_DEPTH) {
            let is_static =
                has_modifier(member, "static") || member.kind() == "constant_declaration";
            match member.kind() {
                "field_declaration" | "constant_declaration" => {
                    self.fields.extend(member.fields("declarator").map(|declarator| Field {
                        name: name(declarator.field_text("name")),
                        kind: member.field("type"),
                        value: declarator.field("value"),
                        is_static,
                        annotations: annotations(member),
                    }));
                }
                "block" | "static_initializer" | "compact_constructor_declaration" => {
                    let (value, is_static) = (
                        member.child("block").filter(|_| member.kind() != "block"),
                        member.has("static"),
                    );
                    self.fields.push(Field {
                        value: value.or(Some(member)),
                        is_static,
                        ..Field::default()
                    });
                }
                "method_declaration" => self.methods.push(Method { is_static, ..method(member) }),
                "constructor_declaration" => {
                    self.constructors.push(Method { name: name(""), ..method(member) })
                }
                "enum_constant" => self
                    .constants
                    .push((name(member.field_text("name")), member.field("arguments"))),
                "enum_body_declarations" | "ERROR" => self.add_java_members(member, depth + 1),
                "class_declaration"
                | "interface_declaration"
                | "enum_declaration"
                | "record_declaration" => {
                    self.nested.push(outline(member, depth + 1));
                }
                _ => {}
            }
        }
    }
}

fn method(node: Node) -> Method {
    let call = node.field("body").and_then(|body| body.child("explicit_constructor_invocation"));
    Method {
        name: name(node.field_text("name")),
        span: node.field("name").unwrap_or(node).span(),
        annotations: annotations(node),
        parameters: parameters(node.field("parameters")),
        returns: node.field("type"),
        body: node.field("body"),
        delegation: call.map(|call| match call.field_text("constructor") {
            "this" => Delegation::Own(call.field("arguments")),
            _ => Delegation::Base(call.field("arguments")),
        }),
        ..Method::default()
    }
}

fn parameters<'t>(list: Option<Node<'t>>) -> Vec<Parameter<'t>> {
    let parameter = |node: Node<'t>| {
        let declared = node.child("variable_declarator").unwrap_or(node);
        Parameter {
            kind: node.field("type"),
            is_rest: node.kind() == "spread_parameter",
            annotations: annotations(node),
            ..Parameter::named(declared.field("name").unwrap_or(node))
        }
    };
    match list {
        Some(only) if only.kind() == "identifier" => vec![parameter(only)],
        list => list.into_iter().flat_map(Node::children).map(parameter).collect(),
    }
}

fn has_modifier(node: Node, word: &str) -> bool {
    node.child("modifiers").is_some_and(|modifiers| modifiers.has(word))
}

fn annotations(node: Node) -> Vec<Annotation> {
    let all = node.child("modifiers").into_iter().flat_map(Node::children);
    all.map(|it| Annotation::new(it, it.field_text("name"), it.field("arguments"))).collect()
}
