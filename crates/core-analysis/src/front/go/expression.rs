//! Go: expressions, and types as values.

use super::Go;
use crate::front::builder::{Lower, binary};
use crate::front::literal::{number, unescape, unquote};
use crate::front::syntax::Node;
use crate::ir::{Argument, Expr, Operator, Pattern, Property, name};

impl Go<'_> {
    pub(super) fn field(&mut self, node: Node, role: &'static str) -> Expr {
        self.optional(node.field(role))
    }

    pub(super) fn optional(&mut self, node: Option<Node>) -> Expr {
        node.map_or(Expr::Unknown, |node| self.value(node))
    }

    pub(super) fn value(&mut self, node: Node) -> Expr {
        let span = node.span();
        self.nested(span, Expr::Unknown, |this| match node.kind() {
            "identifier" | "type_identifier" => this.builder.read(node.name()),
            "selector_expression" => this.selector(node.field("operand"), node.field_text("field")),
            "qualified_type" => this.selector(node.field("package"), node.field_text("name")),
            "index_expression" if let Some(&item) = this.items.get(&(span.start, span.end)) => {
                this.builder.read(item)
            }
            "index_expression" if node.indexes_by(&["len(", node.field_text("operand"), ")-1"]) => {
                this.field(node, "operand").index(Expr::Number(Some(-1)), span)
            }
            "index_expression" => {
                this.field(node, "operand").index(this.field(node, "index"), span)
            }
            "slice_expression" => Expr::Slice(Box::new(this.field(node, "operand")), span),
            "call_expression" => this.call(node),
            "interpreted_string_literal" | "rune_literal" => {
                Expr::text(&unescape(unquote(node.text()), false))
            }
            "raw_string_literal" => Expr::text(unquote(node.text())),
            "int_literal" | "float_literal" | "iota" => number(node.text()),
            "true" | "false" => Expr::Bool(node.kind() == "true"),
            "nil" => Expr::Null,
            "func_literal" => this.closure(node),
            "composite_literal" => this.composite(node.field("type"), node.field("body")),
            "binary_expression" => this.binary(node),
            "unary_expression" => match node.field_text("operator") {
                "!" => this.field(node, "operand").negated(),
                "&" | "*" => this.field(node, "operand"),
                "<-" => this.field(node, "operand").index(Expr::Unknown, span),
                _ => number(node.text()),
            },
            "send_statement" => {
                let place = Pattern::Index(this.field(node, "channel"), Expr::Unknown);
                place.assign(this.field(node, "value"))
            }
            "type_assertion_expression" => {
                this.field(node, "operand").typed(node.field("type").map(|kind| this.value(kind)))
            }
            // The grammar cannot tell `convert[T](x)` from a call of a generic function.
            "type_conversion_expression"
                if node.field("type").is_some_and(|kind| kind.kind() == "generic_type") =>
            {
                let argument = Argument::Plain(this.field(node, "operand"));
                this.field(node, "type").call(vec![argument], span)
            }
            "type_conversion_expression" => this.field(node, "operand"),
            "slice_type" | "array_type" => {
                this.builder.read(name("slice")).index(this.field(node, "element"), span)
            }
            "struct_type" => this.structure(node, ""),
            "map_type" | "interface_type" | "function_type" | "channel_type" => Expr::Unknown,
            "parenthesized_expression"
            | "literal_element"
            | "pointer_type"
            | "generic_type"
            | "type_instantiation_expression"
            | "parenthesized_type" => this.optional(node.first()),
            _ => {
                let parts = node.children().map(|part| this.statement(part));
                Expr::Block(parts.chain([Expr::Unknown]).collect())
            }
        })
    }

    fn selector(&mut self, operand: Option<Node>, member: &str) -> Expr {
        let word = operand.filter(|operand| operand.kind().ends_with("identifier"));
        let object = match word.and_then(|word| self.packages.get(&word.name()).copied()) {
            Some(path) if !word.is_some_and(|word| self.builder.is_local(word.name())) => {
                Expr::Import(path)
            }
            _ => self.optional(operand),
        };
        self.builder.member(object, name(member))
    }

    fn call(&mut self, node: Node) -> Expr {
        let list: Vec<_> = node.field("arguments").into_iter().flat_map(Node::children).collect();
        match (node.field_text("function"), list.first()) {
            ("make", Some(kind)) if kind.kind() == "slice_type" => return Expr::List(Vec::new()),
            ("make", Some(kind)) if kind.kind() == "channel_type" => {
                return self.builder.read(name("chan")).call(Vec::new(), node.span());
            }
            ("make", _) => return Expr::Record(None, Vec::new()),
            ("new", Some(kind)) => {
                return Expr::Record(Some(Box::new(self.value(*kind))), Vec::new());
            }
            ("fmt.Fprintf", Some(writer)) => {
                let format = self.builder.member(Expr::Import(name("fmt")), name("Sprintf"));
                let text = format.call(self.arguments(&list[1..]), node.span());
                let writer = self.value(*writer);
                let write = self.builder.member(writer, name("WriteString"));
                return write.call(vec![Argument::Plain(text)], node.span());
            }
            _ => {}
        }
        self.field(node, "function").call(self.arguments(&list), node.span())
    }

    fn arguments(&mut self, list: &[Node]) -> Vec<Argument> {
        let argument = |node: &Node| match node.kind() {
            "variadic_argument" => Argument::Spread(self.optional(node.first())),
            _ => Argument::Plain(self.value(*node)),
        };
        list.iter().map(argument).collect()
    }

    fn binary(&mut self, node: Node) -> Expr {
        let operator = node.field_text("operator");
        if operator == "+" {
            return Expr::Concat(node.chain().into_iter().map(|part| self.value(part)).collect());
        }
        let (left, right) = (self.field(node, "left"), self.field(node, "right"));
        match operator {
            "/" | "%" | "|" => left.binary(Operator::Arithmetic, right, node.span()),
            _ => binary(operator, left, right, node.span()),
        }
    }

    fn composite(&mut self, kind: Option<Node>, body: Option<Node>) -> Expr {
        let elements: Vec<_> = body.into_iter().flat_map(Node::children).collect();
        let inner = kind.and_then(|kind| kind.field("element").or(kind.field("value")));
        let is_map = kind.is_some_and(|kind| kind.kind() == "map_type");
        if inner.is_some() && !is_map {
            return Expr::list(elements.iter().map(|element| self.element(Some(*element), inner)));
        }
        let properties = elements.iter().enumerate().map(|(index, element)| {
            if element.kind() != "keyed_element" {
                return Property::Named(
                    name(&index.to_string()),
                    self.element(Some(*element), None),
                );
            }
            let value = self.element(element.children().last(), inner);
            match element.first() {
                Some(key) if !is_map && key.first().is_some_and(|k| k.kind() == "identifier") => {
                    Property::Named(key.name(), value)
                }
                key => Property::Computed(self.optional(key), value),
            }
        });
        let properties = properties.collect();
        Expr::Record(kind.filter(|_| !is_map).map(|kind| Box::new(self.value(kind))), properties)
    }

    /// An element whose type may be left out, as in `[]Tool{{Name: "x"}}`.
    fn element(&mut self, node: Option<Node>, kind: Option<Node>) -> Expr {
        match node.and_then(|node| node.child("literal_value")) {
            Some(body) => {
                self.nested(body.span(), Expr::Unknown, |this| this.composite(kind, Some(body)))
            }
            None => self.optional(node),
        }
    }
}
