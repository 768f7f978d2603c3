//! JavaScript and TypeScript: expressions.

use super::Script;
use crate::front::builder::{Declare, Lower, binary};
use crate::front::literal::{number, template, unescape, unquote};
use crate::front::syntax::Node;
use crate::ir::{Argument, CONSTRUCTOR, Call, Expr, Name, Operator, Property, name, setter_of};

/// Tags that put their values into the text as they are.
const JOINING_TAGS: [&str; 8] =
    ["String.raw", "gql", "graphql", "dedent", "outdent", "stripIndent", "stripIndents", "oneLine"];

impl Script<'_> {
    pub(super) fn field(&mut self, node: Node, role: &'static str) -> Expr {
        self.optional(node.field(role))
    }

    pub(super) fn optional(&mut self, node: Option<Node>) -> Expr {
        node.map_or(Expr::Unknown, |node| self.value(node))
    }

    pub(super) fn value(&mut self, node: Node) -> Expr {
        let span = node.span();
        self.nested(span, Expr::Unknown, |this| match node.kind() {
            "identifier" | "this" | "import" | "shorthand_property_identifier" => {
                this.reads_arguments |= node.text() == "arguments";
                this.builder.read(node.name())
            }
            "super" => Expr::Super(Box::new(this.builder.read(name("this")))),
            "member_expression" => {
                let object = match node.field("object") {
                    // `[].slice.call` is short for `Array.prototype.slice.call`.
                    Some(method)
                        if method.kind() == "member_expression"
                            && method.field_text("object") == "[]" =>
                    {
                        let class = this.builder.read(name("Array"));
                        let prototype = this.builder.member(class, name("prototype"));
                        this.builder.member(prototype, name(method.field_text("property")))
                    }
                    object => this.optional(object),
                };
                this.builder.member(object, name(node.field_text("property")))
            }
            "subscript_expression"
                if node.indexes_by(&[node.field_text("object"), ".length-1"]) =>
            {
                this.field(node, "object").index(Expr::Number(Some(-1)), span)
            }
            "subscript_expression" => {
                this.field(node, "object").index(this.field(node, "index"), span)
            }
            "call_expression" => this.call(node),
            "new_expression" => {
                let callee = this.field(node, "constructor");
                let arguments = this.arguments(node.field("arguments"));
                Expr::Call(Box::new(Call {
                    callee,
                    arguments,
                    is_new: true,
                    is_awaited: false,
                    span,
                }))
            }
            "string" => Expr::text(&unescape(unquote(node.text()), true)),
            "template_string" => template(node.children().map(|part| this.value(part)).collect()),
            "string_fragment" | "escape_sequence" => Expr::text(&unescape(node.text(), true)),
            "number" => number(node.text()),
            "true" | "false" => Expr::Bool(node.kind() == "true"),
            "null" | "undefined" => Expr::Null,
            "regex" => regex(node),
            "array" => Expr::List(this.arguments(Some(node))),
            "object" => Expr::Record(None, node.children().map(|p| this.property(p)).collect()),
            "arrow_function"
            | "function_expression"
            | "function_declaration"
            | "generator_function"
            | "generator_function_declaration"
            | "method_definition" => this.closure(node),
            "class" | "class_declaration" | "abstract_class_declaration" => this.class(node),
            "enum_declaration" => this.enumeration(node),
            "assignment_expression" | "augmented_assignment_expression" => this.assignment(node),
            "update_expression" => {
                this.pattern(node.field("argument"), Declare::No).assign(Expr::Number(None))
            }
            "binary_expression" => this.binary(node),
            "unary_expression" => this.unary(node),
            "ternary_expression" => {
                let test = this.field(node, "condition");
                Expr::choose(test, this.field(node, "consequence"), this.field(node, "alternative"))
            }
            "sequence_expression" => Expr::Block(node.children().map(|c| this.value(c)).collect()),
            "type_assertion" => this.optional(node.children().last()),
            "internal_module" | "module" => this.body(node.field("body")),
            "yield_expression" if this.yields_items => {
                let given = this.optional(node.first());
                let items =
                    if node.has("*") { given } else { Expr::List(vec![Argument::Plain(given)]) };
                Expr::choose(Expr::Unknown, items.returned(), Expr::Unknown)
            }
            "await_expression" | "yield_expression" => this.optional(node.first()).awaited(),
            "parenthesized_expression"
            | "template_substitution"
            | "computed_property_name"
            | "as_expression"
            | "satisfies_expression"
            | "instantiation_expression"
            | "non_null_expression" => this.optional(node.first()),
            _ => {
                let parts = node.children().map(|part| this.statement(part));
                Expr::Block(parts.chain([Expr::Unknown]).collect())
            }
        })
    }

    fn call(&mut self, node: Node) -> Expr {
        let arguments = match node.field("arguments") {
            Some(template) if template.kind() == "template_string" => {
                if JOINING_TAGS.contains(&node.field_text("function")) {
                    return self.value(template);
                }
                self.tagged(template)
            }
            list => self.arguments(list),
        };
        let callee = node.field_text("function");
        if let ("require" | "import" | "__require", [Argument::Plain(Expr::Str(specifier)), ..]) =
            (callee, &arguments[..])
        {
            return self.builder.import(specifier);
        }
        let callee = match self.field(node, "function") {
            base @ Expr::Super(_) => Expr::Member(Box::new(base), name(CONSTRUCTOR), node.span()),
            // Compilers write `(0, module.f)(x)`, which is a call of `module.f`.
            Expr::Block(mut parts) if matches!(parts[..], [Expr::Number(_), _]) => parts.remove(1),
            other => other,
        };
        callee.call(arguments, node.span())
    }

    /// A tag gets the fixed text first and the values apart, which is how it keeps them safe.
    fn tagged(&mut self, template: Node) -> Vec<Argument> {
        let values = template.children().filter(|part| part.kind() == "template_substitution");
        let values: Vec<_> = values.map(|value| self.value(value)).collect();
        let text = if values.is_empty() { self.value(template) } else { Expr::Unknown };
        std::iter::once(Expr::list([text])).chain(values).map(Argument::Plain).collect()
    }

    fn arguments(&mut self, list: Option<Node>) -> Vec<Argument> {
        let argument = |node: Node| match node.kind() {
            "spread_element" => Argument::Spread(self.optional(node.first())),
            _ => Argument::Plain(self.value(node)),
        };
        list.into_iter().flat_map(Node::children).map(argument).collect()
    }

    fn property(&mut self, node: Node) -> Property {
        if node.kind() == "spread_element" {
            return Property::Spread(self.optional(node.first()));
        }
        let key = node.field("key").or(node.field("name")).unwrap_or(node);
        let value = self.value(node.field("value").unwrap_or(node));
        match key.kind() {
            "computed_property_name" => Property::Computed(self.value(key), value),
            _ if node.has("set") => Property::Named(setter_of(&key_name(key)), value),
            _ => Property::Named(key_name(key), value),
        }
    }

    fn assignment(&mut self, node: Node) -> Expr {
        let mut value = self.field(node, "right");
        if let Some(operator) = node.field_text("operator").strip_suffix('=') {
            value = binary(operator, self.field(node, "left"), value, node.span());
        }
        self.pattern(node.field("left"), Declare::No).assign(value)
    }

    fn binary(&mut self, node: Node) -> Expr {
        match node.field_text("operator") {
            "+" => Expr::Concat(node.chain().into_iter().map(|part| self.value(part)).collect()),
            "||" => {
                Expr::any(node.chain().into_iter().map(|c| self.value(c)).collect(), node.span())
            }
            operator => {
                let (left, right) = (self.field(node, "left"), self.field(node, "right"));
                match operator {
                    "/" | "%" | "|" => left.binary(Operator::Arithmetic, right, node.span()),
                    _ => binary(operator, left, right, node.span()),
                }
            }
        }
    }

    fn unary(&mut self, node: Node) -> Expr {
        let operand = self.field(node, "argument");
        match node.field_text("operator") {
            "!" => operand.negated(),
            "void" => Expr::Block(vec![operand, Expr::Null]),
            "typeof" => {
                self.builder.read(name("typeof")).call(vec![Argument::Plain(operand)], node.span())
            }
            _ => Expr::Block(vec![operand, number(node.text())]),
        }
    }
}

pub(super) fn key_name(key: Node) -> Name {
    if key.kind() == "string" { name(&unescape(unquote(key.text()), true)) } else { key.name() }
}

/// The flags go inline. `g` is no flag of the pattern's, and is kept as a leading marker.
fn regex(node: Node) -> Expr {
    let flags = node.field_text("flags");
    let global = if flags.contains('g') { crate::ir::GLOBAL_REGEX } else { "" };
    let inline: String = flags.chars().filter(|flag| "ims".contains(*flag)).collect();
    let inline = if inline.is_empty() { inline } else { format!("(?{inline})") };
    Expr::Regex(name(&format!("{global}{inline}{}", node.field_text("pattern"))))
}
