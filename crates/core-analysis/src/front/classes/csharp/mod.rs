//! C#: files and expressions.

mod creation;
mod outline;
mod pattern;
mod query;

use regex::regex;

use super::outline::{Method, Type};
use super::{Front, Stage, Then};
use crate::front::builder::{Declare, Lower};
use crate::front::literal::{number, template, unescape};
use crate::front::syntax::Node;
use crate::ir::{ANY_PACKAGE, Argument, Expr, Name, OUT, Pattern, Property, Use, name};

impl<'t> Front<'_, 't> {
    /// Declares what a file, or a namespace in it, holds.
    pub(super) fn csharp_file(&mut self, node: Node<'t>, package: Name) -> Vec<Expr> {
        let mut all = Vec::new();
        self.names.packages.insert(0, package);
        if package.is_empty() {
            self.names.packages.push(name(ANY_PACKAGE));
        }
        for part in node.children() {
            match part.kind() {
                "using_directive" => self.using(part),
                "namespace_declaration" | "file_scoped_namespace_declaration" => {
                    let mut inner = package;
                    for word in part.field_text("name").split('.') {
                        self.names.packages.insert(0, inner);
                        inner = name(format!("{inner}.{word}").trim_start_matches('.'));
                        // A name may be written with the namespaces around it.
                        let any = name(ANY_PACKAGE);
                        all.push(Expr::Declare(any, name(word), Box::new(Expr::Package(any))));
                    }
                    let body = part.field("body").unwrap_or(part);
                    all.extend(
                        self.nested(part.span(), Vec::new(), |this| this.csharp_file(body, inner)),
                    );
                }
                _ => {}
            }
        }
        let mut top = Type::default();
        top.add_csharp_members(node, 0);
        all.extend(self.declarations(package, &top));
        if let Some(first) = node.child("global_statement") {
            let statements = node
                .children()
                .filter(|it| it.kind() == "global_statement")
                .filter_map(Node::first);
            let (key, main) =
                (self.own_key("main"), Method { span: first.span(), ..Method::default() });
            let id = self.function_of(&main, None, |this| this.csharp_block(statements.collect()));
            all.push(Expr::Declare(package, key, Box::new(Expr::Closure(id, Vec::new()))));
            self.plan(Stage::Run, package, vec![key], Then::Call);
        }
        all
    }

    fn using(&mut self, directive: Node<'t>) {
        let full = directive.children().last().map_or("", Node::text);
        match directive.field("name") {
            Some(alias) => self.import_one(full, Some(alias.text())),
            None => self.import_all(full, directive.has("static")),
        }
    }

    /// A local function can be called before its declaration.
    fn csharp_block(&mut self, statements: Vec<Node<'t>>) -> Expr {
        let (functions, others): (Vec<_>, Vec<_>) =
            statements.into_iter().partition(|it| it.kind() == "local_function_statement");
        let functions: Vec<_> = functions.into_iter().map(outline::function).collect();
        let places: Vec<_> =
            functions.iter().map(|it| self.builder.bind(it.name, Declare::InBlock)).collect();
        let rest = self.statements(others.into_iter());
        let define =
            |(place, function): (Pattern, &Method<'t>)| place.assign(self.lambda(function));
        Expr::Block(places.into_iter().zip(&functions).map(define).chain([rest]).collect())
    }

    pub(super) fn csharp(&mut self, node: Node<'t>) -> Option<Expr> {
        let first = node.first();
        Some(match node.kind() {
            "block" => self.scoped(|this| this.csharp_block(node.children().collect())),
            "identifier" => self.named(simple_name(node)),
            "predefined_type" | "generic_name" | "qualified_name" | "alias_qualified_name" => {
                self.class_of(node)
            }
            "member_access_expression" if is_system_name(node.text()) => {
                self.full_name(node.text())
            }
            "member_access_expression" | "member_binding_expression" => {
                let object = match node.field("expression") {
                    Some(object) => self.value(object),
                    None => self.chained.take().unwrap_or_default(),
                };
                self.builder.member(object, simple_name(node.field("name")?))
            }
            "conditional_access_expression" => {
                self.chained = Some(self.field(node, "condition"));
                self.optional(node.children().last())
            }
            "element_access_expression" | "element_binding_expression" => self.element(node),
            "invocation_expression" => self.csharp_call(node)?,
            "object_creation_expression" | "implicit_object_creation_expression" => {
                self.creation(node)
            }
            "anonymous_object_creation_expression" => self.anonymous(node),
            "query_expression" => self.holding(Expr::list([]), |this, list| {
                let clauses: Vec<_> = node.children().collect();
                Expr::Block(vec![this.query(&clauses, list), Expr::Variable(list)])
            }),
            "with_expression" => self.changed_copy(node),
            "array_creation_expression" | "implicit_array_creation_expression" => {
                Expr::List(self.arguments(node.child("initializer_expression")))
            }
            "initializer_expression" | "tuple_expression" => self.tuple(node),
            "collection_expression" => {
                let item = |element: Node<'t>| match element.kind() {
                    "spread_element" => Argument::Spread(self.optional(element.first())),
                    _ => Argument::Plain(self.optional(element.first())),
                };
                Expr::List(node.children().filter_map(Node::first).map(item).collect())
            }
            "verbatim_string_literal" | "raw_string_literal" | "interpolated_string_expression" => {
                self.csharp_text(node)
            }
            "typeof_expression" => self.type_of(node.field("type"))?,
            "default_expression" => Expr::Null,
            "lambda_expression" | "anonymous_method_expression" => {
                let function = outline::function(node);
                let lambda = self.lambda(&function);
                self.decorated(lambda, &function.annotations)
            }
            "prefix_unary_expression" | "postfix_unary_expression"
                if node.has("++") || node.has("--") =>
            {
                self.step(first)
            }
            "prefix_unary_expression" if node.has("!") => self.optional(first).negated(),
            "prefix_unary_expression" => number(node.text()),
            "postfix_unary_expression" | "checked_expression" | "ref_expression" => {
                self.optional(first)
            }
            "is_pattern_expression" => {
                let value = self.field(node, "expression");
                self.holding(value, |this, value| this.matches(value, node.field("pattern")))
            }
            "switch_expression" => {
                let subject = self.optional(first);
                self.switch(subject, node.children().skip(1), Self::csharp_case)
            }
            "switch_statement" => {
                let subject = self.field(node, "value");
                Expr::Breakable(Box::new(self.switch(
                    subject,
                    node.field("body")?.children(),
                    Self::csharp_case,
                )))
            }
            "variable_declaration" => self.variables(node),
            "using_statement" => self.scoped(|this| this.statements(node.children())),
            "foreach_statement" => {
                self.for_each(["left", "right", "body"].map(|it| node.field(it)))
            }
            "yield_statement" => {
                let item = Expr::list(first.map(|item| self.value(item)));
                Expr::choose(Expr::Unknown, item.returned(), Expr::Null)
            }
            _ => return None,
        })
    }

    fn element(&mut self, node: Node<'t>) -> Expr {
        let object = match node.field("expression") {
            Some(object) => self.value(object),
            None => self.chained.take().unwrap_or_default(),
        };
        match node.field("subscript").unwrap_or(node).first().and_then(Node::first) {
            Some(key) if key.kind() == "range_expression" => {
                Expr::Slice(Box::new(object), node.span())
            }
            key => object.index(self.optional(key), node.span()),
        }
    }

    /// A tuple's parts are read by name or by position, so each is kept by position and the names
    /// are left to the rules for an unknown member.
    fn tuple(&mut self, node: Node<'t>) -> Expr {
        let part = |argument| match argument {
            Argument::Named(_, value) => Argument::Plain(value),
            other => other,
        };
        Expr::List(self.arguments(Some(node)).into_iter().map(part).collect())
    }

    fn csharp_call(&mut self, node: Node<'t>) -> Option<Expr> {
        let (function, list) = (node.field("function")?, node.field("arguments")?);
        if function.text() == "nameof" {
            return Some(Expr::text(list.first()?.text().rsplit('.').next()?));
        }
        let callee = match function.kind() {
            "identifier" | "generic_name" if self.builder.is_local(simple_name(function)) => {
                self.builder.read(simple_name(function))
            }
            "identifier" | "generic_name" => self.member_named(simple_name(function), Use::Call),
            _ => self.value(function),
        };
        let expected = self.expected.take();
        let (mut arguments, mut before, mut later) =
            (self.arguments(Some(list)), Vec::new(), Vec::new());
        self.expected = expected;
        // An `out` argument is a cell, from which its variable is filled after the call.
        for (argument, written) in
            arguments.iter_mut().zip(list.children()).filter(|(_, it)| it.has("out"))
        {
            let (cell, empty) =
                (self.builder.temporary(), vec![Property::Named(name(OUT), Expr::Null)]);
            before.push(Pattern::Variable(cell).assign(Expr::Record(None, empty)));
            *argument = Argument::Plain(Expr::Variable(cell));
            let filled = self.builder.member(Expr::Variable(cell), name(OUT));
            later.push(self.place(written.children().last()).assign(filled));
        }
        let mut call = callee.call(arguments, node.span());
        // With one type argument, a method mostly gives a value of that type.
        let kinds = function.field("name").unwrap_or(function).child("type_argument_list");
        if let Some(kinds) = kinds.filter(|kinds| kinds.children().count() == 1 && later.is_empty())
        {
            call = call.typed(self.type_of(kinds.first()));
        }
        if !later.is_empty() {
            before.push(self.holding(call, |_, result| {
                Expr::Block(later.into_iter().chain([Expr::Variable(result)]).collect())
            }));
            return Some(Expr::Block(before));
        }
        Some(call)
    }

    fn csharp_text(&mut self, node: Node<'t>) -> Expr {
        let has_doubled_braces =
            node.has("interpolation_start") && !node.has("interpolation_quote");
        let part = |part: Node<'t>| match (part.kind(), part.text()) {
            ("interpolation", _) => Some(self.optional(part.children().nth(1))),
            (_, "\"\"") => Some(Expr::text("\"")),
            ("escape_sequence", text) => Some(Expr::text(&unescape(text, false))),
            ("string_content", text) if has_doubled_braces => {
                Some(Expr::text(&text.replace("{{", "{").replace("}}", "}").replace("\"\"", "\"")))
            }
            (kind, text) => kind.ends_with("content").then(|| Expr::text(text)),
        };
        template(node.children().filter_map(part).collect())
    }
}

fn simple_name(node: Node) -> Name {
    name(node.first().unwrap_or(node).text().trim_start_matches('@'))
}

/// Whether an expression names a class of the platform with its namespace.
fn is_system_name(text: &str) -> bool {
    regex!(r"(?-u)^(global::)?System(\.(IO|Compression|Diagnostics|Net|Http|Web|Text|Json|RegularExpressions|Xml|Linq|Threading|Tasks|Reflection))*\.\w+$").is_match(text)
}
