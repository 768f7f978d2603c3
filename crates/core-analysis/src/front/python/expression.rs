//! Python: expressions.

use super::{Python, is_identifier};
use crate::front::builder::{Lower, binary};
use crate::front::literal::{number, template, unescape};
use crate::front::syntax::Node;
use crate::ir::{
    Argument, CONSTRUCTOR, Expr, Operator, Over, Pattern, Property, Role, VariableId, name,
};

impl Python<'_> {
    pub(super) fn field(&mut self, node: Node, role: &'static str) -> Expr {
        self.optional(node.field(role))
    }

    pub(super) fn optional(&mut self, node: Option<Node>) -> Expr {
        node.map_or(Expr::Unknown, |node| self.value(node))
    }

    /// A type, which may be a class name in quotes.
    pub(super) fn annotation(&mut self, node: Node) -> Expr {
        match self.value(node) {
            Expr::Str(text) if is_identifier(&text) => self.builder.read(text),
            other => other,
        }
    }

    pub(super) fn value(&mut self, node: Node) -> Expr {
        let span = node.span();
        self.nested(span, Expr::Unknown, |this| match node.kind() {
            "identifier" => this.builder.read(node.name()),
            "attribute" => {
                let object = this.field(node, "object");
                this.builder.member(object, name(node.field_text("attribute")))
            }
            "dotted_name" | "member_type" => {
                let object = this.optional(node.first());
                let members = node.children().skip(1).take(16);
                members.fold(object, |object, member| this.builder.member(object, member.name()))
            }
            "call" => this.call(node),
            "string" => this.string(node),
            "concatenated_string" => template(node.children().map(|s| this.value(s)).collect()),
            "integer" | "float" => number(node.text()),
            "true" | "false" => Expr::Bool(node.kind() == "true"),
            "none" => Expr::Null,
            "assignment" | "augmented_assignment" => this.assignment(node),
            "named_expression" => {
                let value = this.field(node, "value");
                this.pattern(node.field("name"), false).assign(value)
            }
            "as_pattern" => {
                let value = this.optional(node.first());
                this.pattern(node.field("alias"), false).assign(value)
            }
            "subscript" => this.subscript(node, node.fields("subscript").collect()),
            "generic_type" => {
                let arguments = node.child("type_parameter").into_iter().flat_map(Node::children);
                this.subscript(node, arguments.collect())
            }
            "union_type" => {
                let mut sides = node.children();
                this.optional(sides.next()).binary(Operator::Bar, this.optional(sides.next()), span)
            }
            "binary_operator" if node.field_text("operator") == "+" => {
                Expr::Concat(node.chain().into_iter().map(|part| this.value(part)).collect())
            }
            "binary_operator" | "boolean_operator" => {
                let (left, right) = (this.field(node, "left"), this.field(node, "right"));
                binary(node.field_text("operator"), left, right, span)
            }
            "comparison_operator" => this.comparison(node),
            "not_operator" => this.field(node, "argument").negated(),
            "unary_operator" => number(node.text()),
            "conditional_expression" => {
                let mut parts = node.children();
                let [then, test, otherwise] = [(); 3].map(|()| this.optional(parts.next()));
                Expr::choose(test, then, otherwise)
            }
            "list" | "tuple" | "set" | "expression_list" => Expr::List(this.arguments(node)),
            "dictionary" => Expr::Record(None, node.children().map(|p| this.property(p)).collect()),
            "list_comprehension"
            | "set_comprehension"
            | "generator_expression"
            | "dictionary_comprehension" => this.scoped(|this| this.comprehension(node)),
            "lambda" => this.closure(node, Role::Method, None),
            // Whoever iterates or enters a generator gets what it yields, so this may be a return.
            "yield" => {
                let (given, is_as_given) =
                    (this.optional(node.first()), this.is_entered || node.has("from"));
                let given =
                    if is_as_given { given } else { Expr::List(vec![Argument::Plain(given)]) };
                Expr::choose(Expr::Unknown, given.returned(), Expr::Null)
            }
            "await" => this.optional(node.first()).awaited(),
            "parenthesized_expression" | "type" => this.optional(node.first()),
            _ => {
                Expr::Block(node.children().map(|c| this.value(c)).chain([Expr::Unknown]).collect())
            }
        })
    }

    fn call(&mut self, node: Node) -> Expr {
        if let ("super", Some(receiver)) = (node.field_text("function"), self.receiver) {
            return Expr::Super(Box::new(self.builder.read(receiver)));
        }
        if matches!(node.text(), "locals()" | "vars()") && !self.builder.at_module_level() {
            let names = self.builder.locals().into_iter();
            let each = names.map(|name| Property::Named(name, self.builder.read(name)));
            return Expr::Record(None, each.collect());
        }
        let callee = match self.field(node, "function") {
            Expr::Member(object, member, span) if member == "__init__" => {
                Expr::Member(object, name(CONSTRUCTOR), span)
            }
            other => other,
        };
        let arguments = match node.field("arguments") {
            Some(list) if list.kind() == "argument_list" => self.arguments(list),
            generator => vec![Argument::Plain(self.optional(generator))],
        };
        callee.call(arguments, node.span())
    }

    fn arguments(&mut self, list: Node) -> Vec<Argument> {
        let argument = |node: Node| match node.kind() {
            "keyword_argument" => {
                Argument::Named(name(node.field_text("name")), self.field(node, "value"))
            }
            "list_splat" => Argument::Spread(self.optional(node.first())),
            "dictionary_splat" => Argument::Keywords(self.optional(node.first())),
            _ => Argument::Plain(self.value(node)),
        };
        list.children().map(argument).collect()
    }

    fn property(&mut self, node: Node) -> Property {
        if node.kind() != "pair" {
            return Property::Spread(self.optional(node.first()));
        }
        match (self.field(node, "key"), self.field(node, "value")) {
            (Expr::Str(key), value) => Property::Named(key, value),
            (key, value) => Property::Computed(key, value),
        }
    }

    fn subscript(&mut self, node: Node, keys: Vec<Node>) -> Expr {
        let object = self.optional(node.first());
        match keys[..] {
            [key] if key.kind() == "slice" => Expr::Slice(Box::new(object), node.span()),
            [key] => object.index(self.value(key), node.span()),
            _ => object.index(Expr::list(keys.iter().map(|key| self.value(*key))), node.span()),
        }
    }

    fn comparison(&mut self, node: Node) -> Expr {
        let mut operands: Vec<_> = node.children().map(|operand| self.value(operand)).collect();
        match (operands.pop(), operands.pop()) {
            (Some(right), Some(left)) if operands.is_empty() => {
                let operator = node.field("operators").map_or("", Node::kind);
                binary(operator, left, right, node.span())
            }
            // `"a" <= c <= "z"`. The middle is read twice, which only a variable allows.
            (Some(high), Some(Expr::Variable(middle))) if operands.len() == 1 => {
                let mut signs = node.fields("operators").map(Node::kind);
                let mut compare = |left, right| {
                    binary(signs.next().unwrap_or_default(), left, right, node.span())
                };
                let first = compare(operands.remove(0), Expr::Variable(middle));
                first.binary(Operator::And, compare(Expr::Variable(middle), high), node.span())
            }
            (last, other) => {
                operands.extend(other.into_iter().chain(last).chain([Expr::Unknown]));
                Expr::Block(operands)
            }
        }
    }

    fn string(&mut self, node: Node) -> Expr {
        let prefix = node.first().map_or("", Node::text);
        let (is_raw, is_format) = (prefix.contains(['r', 'R']), prefix.contains(['f', 'F']));
        let part = |part: Node| match part.kind() {
            "string_content" => {
                let text =
                    if is_raw { part.text().to_owned() } else { unescape(part.text(), false) };
                let text =
                    if is_format { text.replace("{{", "{").replace("}}", "}") } else { text };
                Some(Expr::text(&text))
            }
            "interpolation" => {
                let value = self.optional(part.first());
                Some(match part.field_text("type_conversion") {
                    "!r" => self
                        .builder
                        .read(name("repr"))
                        .call(vec![Argument::Plain(value)], part.span()),
                    _ => value,
                })
            }
            _ => None,
        };
        template(node.children().filter_map(part).collect())
    }

    fn comprehension(&mut self, node: Node) -> Expr {
        let result = self.builder.temporary();
        let empty = match node.kind() {
            "dictionary_comprehension" => Expr::Record(None, Vec::new()),
            _ => Expr::List(Vec::new()),
        };
        let clauses: Vec<_> = node.children().skip(1).collect();
        let fill = self.clauses(&clauses, node, result);
        Expr::Block(vec![Pattern::Variable(result).assign(empty), fill, Expr::Variable(result)])
    }

    fn clauses(&mut self, clauses: &[Node], whole: Node, result: VariableId) -> Expr {
        self.nested(whole.span(), Expr::Unknown, |this| match (clauses, whole.first()) {
            ([clause, rest @ ..], _) if clause.kind() == "for_in_clause" => {
                let source = this.field(*clause, "right");
                this.repeat(Some(source), Over::Items, |this| {
                    (this.pattern(clause.field("left"), true), this.clauses(rest, whole, result))
                })
            }
            ([clause, rest @ ..], _) => {
                let test = this.optional(clause.first());
                Expr::choose(test, this.clauses(rest, whole, result), Expr::Null)
            }
            ([], Some(pair)) if pair.kind() == "pair" => {
                let place = Pattern::Index(Expr::Variable(result), this.field(pair, "key"));
                place.assign(this.field(pair, "value"))
            }
            ([], item) => {
                let item = this.optional(item);
                this.builder.method(Expr::Variable(result), "append", item, whole.span())
            }
        })
    }
}
