//! Python: statements, functions and classes.

mod definition;
mod expression;

use super::builder::{Builder, Declare, Lower, binary};
use super::semantics::{Members, Semantics};
use super::syntax::Node;
use crate::ir::{Catches, Expr, Handler, Name, Operator, Over, Pattern, Try, VariableId, name};

pub(super) const SEMANTICS: Semantics = Semantics {
    has_dictionaries: true,
    has_docstrings: true,
    has_exceptions: true,
    has_decorators: true,
    indexes_types: true,
    members: Members {
        class: Some("__class__"),
        text: Some("__str__"),
        call: Some("__call__"),
        filled: Some("__post_init__"),
        missing: Some("__getattr__"),
    },
    ..Semantics::PLAIN
};

pub(super) fn lower(builder: &mut Builder, root: Node) {
    let mut python = Python { builder, outer_names: Vec::new(), receiver: None, is_entered: false };
    let statements = root.children().map(|node| python.statement(node)).collect();
    builder.stage(statements);
}

struct Python<'a> {
    builder: &'a mut Builder,
    /// Named by `global` or `nonlocal` in the function being lowered.
    outer_names: Vec<Name>,
    /// The first parameter of the method being lowered, which `super()` binds.
    receiver: Option<Name>,
    /// The function being lowered is a context manager, which yields one value and not items.
    is_entered: bool,
}

impl Lower for Python<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.builder
    }
}

impl Python<'_> {
    fn block(&mut self, node: Option<Node>) -> Expr {
        let statements = node.into_iter().flat_map(Node::children);
        Expr::Block(statements.map(|node| self.statement(node)).collect())
    }

    fn statement(&mut self, node: Node) -> Expr {
        self.nested(node.span(), Expr::Unknown, |this| match node.kind() {
            "expression_statement" | "block" | "ERROR" => this.block(Some(node)),
            "function_definition" | "class_definition" | "decorated_definition" => {
                let (name, value) = this.definition(node, None);
                this.bind(name).assign(value)
            }
            "import_statement" => this.import(node),
            "import_from_statement" => this.import_from(node),
            "if_statement" => this.if_statement(node),
            "match_statement" => this.scoped(|this| this.match_statement(node)),
            "for_statement" => this.serving(node, |this| this.for_statement(node)),
            "while_statement" => this.serving(node, |this| {
                this.repeat_while(|this| {
                    (this.field(node, "condition"), this.block(node.field("body")))
                })
            }),
            "try_statement" => this.try_statement(node),
            "with_statement" => this.with_statement(node),
            "return_statement" => node.first().map_or(Expr::Null, |v| this.value(v)).returned(),
            "raise_statement" => Expr::Throw(Box::new(this.optional(node.first()))),
            "assert_statement" => {
                let refusal = Expr::Throw(Box::new(this.builder.read(name("AssertionError"))));
                Expr::choose(this.optional(node.first()), Expr::Null, refusal)
            }
            "global_statement" | "nonlocal_statement" => {
                this.outer_names.extend(node.children().map(Node::name));
                Expr::Null
            }
            "break_statement" => Expr::Break,
            "continue_statement" => Expr::Continue,
            "pass_statement" | "future_import_statement" | "delete_statement" => Expr::Null,
            _ => this.value(node),
        })
    }

    fn bind(&mut self, name: Name) -> Pattern {
        let is_outer = self.outer_names.contains(&name);
        self.builder.bind(name, if is_outer { Declare::No } else { Declare::InFunction })
    }

    fn pattern(&mut self, node: Option<Node>, own_scope: bool) -> Pattern {
        let Some(node) = node else { return Pattern::Ignore };
        self.nested(node.span(), Pattern::Ignore, |this| match node.kind() {
            "identifier" if own_scope => this.builder.bind(node.name(), Declare::InBlock),
            "identifier" => this.bind(node.name()),
            "attribute" => {
                Pattern::Member(this.field(node, "object"), name(node.field_text("attribute")))
            }
            "subscript" => Pattern::Index(this.field(node, "value"), this.field(node, "subscript")),
            "pattern_list" | "tuple_pattern" | "list_pattern" | "tuple" | "list" => {
                let is_single = |item: &Node| item.kind() != "list_splat_pattern";
                let items = node.children().take_while(is_single);
                let items = items.map(|item| this.pattern(Some(item), own_scope)).collect();
                let rest = node.child("list_splat_pattern");
                Pattern::List(items, rest.map(|r| Box::new(this.pattern(r.first(), own_scope))))
            }
            _ => this.pattern(node.first(), own_scope),
        })
    }

    fn assignment(&mut self, node: Node) -> Expr {
        let Some(right) = node.field("right") else { return Expr::Null };
        let mut value = self.value(right);
        if let Some(operator) = node.field_text("operator").strip_suffix('=') {
            value = binary(operator, self.field(node, "left"), value, node.span());
        }
        let annotation = node.field("type").map(|annotation| self.annotation(annotation));
        self.pattern(node.field("left"), false).assign(value.typed(annotation))
    }

    fn import(&mut self, node: Node) -> Expr {
        let imports = node.fields("name").map(|item| match item.field("alias") {
            Some(alias) => {
                self.bind(alias.name()).assign(self.builder.import(item.field_text("name")))
            }
            None => {
                let top = item.text().split('.').next().unwrap_or_default();
                let whole = self.builder.import(item.text());
                Expr::Block(vec![whole, self.bind(name(top)).assign(self.builder.import(top))])
            }
        });
        Expr::Block(imports.collect())
    }

    fn import_from(&mut self, node: Node) -> Expr {
        let module = node.field_text("module_name");
        if node.has("wildcard_import") {
            return Expr::Inherit(Box::new(Expr::Exports), Box::new(self.builder.import(module)));
        }
        let separator = if module.ends_with('.') { "" } else { "." };
        let names = node.fields("name").map(|item| {
            let member = item.field("name").unwrap_or(item).name();
            self.builder.may_import(&format!("{module}{separator}{member}"));
            (member, self.bind(item.field("alias").map_or(member, Node::name)))
        });
        Pattern::Record(names.collect(), None).assign(self.builder.import(module))
    }

    fn if_statement(&mut self, node: Node) -> Expr {
        let clauses = node.fields("alternative").filter(|clause| clause.kind() == "elif_clause");
        let arms = (std::iter::once(node).chain(clauses))
            .map(|arm| (self.field(arm, "condition"), self.block(arm.field("consequence"))))
            .collect();
        Expr::If(arms, Box::new(self.else_clause(node)))
    }

    fn else_clause(&mut self, node: Node) -> Expr {
        self.block(node.child("else_clause").and_then(|clause| clause.field("body")))
    }

    fn for_statement(&mut self, node: Node) -> Expr {
        let source = self.field(node, "right");
        let repeat = self.repeat(Some(source), Over::Items, |this| {
            (this.pattern(node.field("left"), false), this.block(node.field("body")))
        });
        if !node.has("else_clause") {
            return repeat;
        }
        // `else` runs unless the loop broke, so a `break` must skip it as well.
        match repeat {
            Expr::Loop(mut repeat) => {
                let ran_out = self.builder.variable(name("<ran out>"), Declare::InFunction);
                let set = |value| Pattern::Variable(ran_out).assign(Expr::Bool(value));
                repeat.body = Expr::Block(vec![set(false), repeat.body, set(true)]);
                let ending =
                    Expr::choose(Expr::Variable(ran_out), self.else_clause(node), Expr::Null);
                Expr::Block(vec![set(true), Expr::Loop(repeat), ending])
            }
            other => other,
        }
    }

    fn match_statement(&mut self, node: Node) -> Expr {
        let subject = self.builder.temporary();
        let start = Pattern::Variable(subject).assign(self.field(node, "subject"));
        let clauses = node.field("body").into_iter().flat_map(Node::children);
        let arms = clauses.map(|clause| {
            let mut test = self.case_test(clause.child("case_pattern"), subject);
            if let Some(guard) = clause.field("guard") {
                test = test.binary(Operator::And, self.optional(guard.first()), guard.span());
            }
            (test, self.block(clause.field("consequence")))
        });
        Expr::Block(vec![start, Expr::If(arms.collect(), Box::new(Expr::Null))])
    }

    fn case_test(&mut self, node: Option<Node>, subject: VariableId) -> Expr {
        let Some(node) = node else { return Expr::Bool(true) };
        self.nested(node.span(), Expr::Unknown, |this| match node.kind() {
            "case_pattern" | "as_pattern" => this.case_test(node.first(), subject),
            "union_pattern" => {
                let tests = node.children().map(|choice| this.case_test(Some(choice), subject));
                Expr::any(tests.collect(), node.span())
            }
            "dotted_name" if !node.text().contains('.') => {
                let capture = this.bind(node.name()).assign(Expr::Variable(subject));
                Expr::Block(vec![capture, Expr::Bool(true)])
            }
            "dotted_name" | "string" | "integer" | "none" | "true" | "false" => {
                Expr::Variable(subject).binary(Operator::Equal, this.value(node), node.span())
            }
            _ => {
                let is_capture = |n: &Node| n.kind() == "case_pattern" && is_identifier(n.text());
                let captures = node.descendants().filter(is_capture);
                let bound = captures.map(|n| this.bind(n.name()).assign(Expr::Variable(subject)));
                Expr::Block(bound.chain([Expr::Unknown]).collect())
            }
        })
    }

    fn try_statement(&mut self, node: Node) -> Expr {
        let body = self.block(node.field("body"));
        let clauses = node.children().filter(|clause| clause.kind().starts_with("except"));
        let handlers = clauses.map(|clause| self.handler(clause)).collect();
        let otherwise = self.else_clause(node);
        let finally = self.block(node.child("finally_clause").and_then(|c| c.child("block")));
        Expr::Try(Box::new(Try { body, handlers, otherwise, finally }))
    }

    fn handler(&mut self, clause: Node) -> Handler {
        let head = clause.first().filter(|head| head.kind() != "block");
        let alias = head.and_then(|head| head.field("alias")).or(clause.field("alias"));
        let classes =
            head.map(|head| if head.has("as") { head.first().unwrap_or(head) } else { head });
        let classes: Vec<_> = (classes.into_iter().flat_map(Node::descendants))
            .filter(|class| class.kind() == "identifier")
            .map(Node::name)
            .collect();
        let is_root = |class: &Name| matches!(class.as_str(), "Exception" | "BaseException");
        let is_broad = classes.is_empty() || classes.iter().any(is_root);
        Handler {
            catches: if is_broad { Catches::Everything } else { Catches::Classes(classes) },
            pattern: self.pattern(alias, false),
            body: self.block(clause.child("block")),
        }
    }

    fn with_statement(&mut self, node: Node) -> Expr {
        let items = node.child("with_clause").into_iter().flat_map(Node::children);
        let enter = name(if node.has("async") { "__aenter__" } else { "__enter__" });
        let entered =
            |item: Node| match item.field("value").and_then(|it| Some((it, it.field("alias")?))) {
                Some((value, alias)) => {
                    let manager = self.optional(value.first());
                    let given = self.builder.member(manager, enter).call(Vec::new(), value.span());
                    self.pattern(Some(alias), false).assign(given)
                }
                None => self.field(item, "value"),
            };
        let mut statements: Vec<_> = items.map(entered).collect();
        let body = self.block(node.field("body"));
        // `with suppress(...)` is the language's other way to write `except ...: pass`.
        let words = node.child("with_clause").into_iter().flat_map(Node::descendants);
        statements.push(match { words }.any(|word| word.text() == "suppress") {
            true => {
                let (catches, pattern) = (Catches::Everything, Pattern::Ignore);
                let handlers = vec![Handler { catches, pattern, body: Expr::Null }];
                let (otherwise, finally) = (Expr::Null, Expr::Null);
                Expr::Try(Box::new(Try { body, handlers, otherwise, finally }))
            }
            false => body,
        });
        Expr::Block(statements)
    }
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}
