//! JavaScript and TypeScript: statements.

mod definition;
mod expression;
mod module;

use super::builder::{Builder, Declare, Lower};
use super::semantics::{Members, Semantics};
use super::syntax::Node;
use crate::ir::{Catches, Expr, Handler, Operator, Over, Pattern, Try, name};

pub(super) const SEMANTICS: Semantics = Semantics {
    has_this: true,
    has_exceptions: true,
    hands_errors_to_callbacks: true,
    omitted_is_null: true,
    exports_are_apart: true,
    shell_gets_all_words: true,
    members: Members { class: Some("constructor"), text: Some("toString"), ..Members::NONE },
    ..Semantics::PLAIN
};

pub(super) fn lower(builder: &mut Builder, root: Node) {
    let mut script =
        Script { builder, exports: Vec::new(), yields_items: false, reads_arguments: false };
    let statements = script.statements(root.children());
    let mut stage = script.exports;
    stage.extend(statements);
    builder.stage(stage);
}

struct Script<'a> {
    builder: &'a mut Builder,
    /// The module's live exports, which exist before any of its code runs.
    exports: Vec<Expr>,
    /// Whether `yield` gives an item. In a function expression, it is a compiler's spelling of `await`.
    yields_items: bool,
    /// The function being lowered has read `arguments` so far.
    reads_arguments: bool,
}

impl Lower for Script<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.builder
    }
}

impl Script<'_> {
    /// Function declarations come first, then imports, as both are hoisted.
    fn statements<'t>(&mut self, nodes: impl Iterator<Item = Node<'t>>) -> Vec<Expr> {
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_by_key(|node| match node.field("declaration").unwrap_or(*node).kind() {
            "function_declaration" | "generator_function_declaration" => 0,
            "import_statement" => 1,
            _ => 2,
        });
        let mut statements = Vec::with_capacity(nodes.len());
        for node in nodes {
            // A minifier merges declarations. Apart, each gets its own step budget.
            match self.statement(node) {
                Expr::Block(parts) if self.builder.at_module_level() => statements.extend(parts),
                statement => statements.push(statement),
            }
        }
        statements
    }

    fn body(&mut self, node: Option<Node>) -> Expr {
        node.map_or(Expr::Null, |node| self.statement(node))
    }

    fn statement(&mut self, node: Node) -> Expr {
        self.nested(node.span(), Expr::Unknown, |this| match node.kind() {
            "expression_statement" => this.optional(node.first()),
            "statement_block" => this.scoped(|this| Expr::Block(this.statements(node.children()))),
            "ERROR" => Expr::Block(this.statements(node.children())),
            "lexical_declaration" => this.declaration(node, Declare::InBlock),
            "variable_declaration" => this.declaration(node, Declare::InFunction),
            "function_declaration"
            | "generator_function_declaration"
            | "class_declaration"
            | "abstract_class_declaration"
            | "enum_declaration" => {
                let place = this.builder.bind(name(node.field_text("name")), Declare::InBlock);
                place.assign(this.value(node))
            }
            "import_statement" => this.import(node),
            "export_statement" => this.export(node),
            "if_statement" => this.if_statement(node),
            "switch_statement" => this.scoped(|this| this.switch(node)),
            "for_in_statement" => this.serving(node, |this| this.for_each(node)),
            "for_statement" => this.scoped(|this| this.counting_loop(node)),
            "while_statement" => this.repeat_while(|this| {
                (this.field(node, "condition"), this.body(node.field("body")))
            }),
            "do_statement" => this.repeat(None, Over::Items, |this| {
                let body = this.body(node.field("body"));
                let test = Expr::choose(this.field(node, "condition"), Expr::Null, Expr::Break);
                (Pattern::Ignore, Expr::Block(vec![body, test]))
            }),
            "try_statement" => this.try_statement(node),
            "return_statement" => node.first().map_or(Expr::Null, |v| this.value(v)).returned(),
            "throw_statement" => Expr::Throw(Box::new(this.optional(node.first()))),
            "labeled_statement" => Expr::Breakable(Box::new(this.body(node.field("body")))),
            "with_statement" => this.body(node.field("body")),
            "break_statement" => Expr::Break,
            "continue_statement" => Expr::Continue,
            "interface_declaration"
            | "type_alias_declaration"
            | "ambient_declaration"
            | "function_signature"
            | "hash_bang_line"
            | "empty_statement" => Expr::Null,
            _ => this.value(node),
        })
    }

    fn declaration(&mut self, node: Node, declare: Declare) -> Expr {
        let declarators = node.children().map(|declarator| {
            let pattern = self.pattern(declarator.field("name"), declare);
            match declarator.field("value") {
                Some(value) => pattern.assign(self.value(value).typed(self.annotation(declarator))),
                None if declare == Declare::InBlock => pattern.assign(Expr::Null),
                None => Expr::Null,
            }
        });
        Expr::Block(declarators.collect())
    }

    fn pattern(&mut self, node: Option<Node>, declare: Declare) -> Pattern {
        let Some(node) = node else { return Pattern::Ignore };
        self.nested(node.span(), Pattern::Ignore, |this| match node.kind() {
            "identifier" | "shorthand_property_identifier_pattern" => {
                this.builder.bind(node.name(), declare)
            }
            "member_expression" => {
                Pattern::Member(this.field(node, "object"), name(node.field_text("property")))
            }
            "subscript_expression" => {
                Pattern::Index(this.field(node, "object"), this.field(node, "index"))
            }
            "assignment_pattern" | "object_assignment_pattern" => {
                let target = this.pattern(node.field("left"), declare);
                Pattern::Default(Box::new(target), this.field(node, "right"))
            }
            "array_pattern" => {
                Pattern::List(this.elements(node, declare), this.rest(node, declare))
            }
            "object_pattern" => {
                let fields = node.children().filter(|field| field.kind() != "rest_pattern");
                let fields = fields.map(|field| {
                    let key = field.field("key").or(field.field("left")).unwrap_or(field);
                    let target = this.pattern(field.field("value").or(Some(field)), declare);
                    (expression::key_name(key), target)
                });
                Pattern::Record(fields.collect(), this.rest(node, declare))
            }
            _ => this.pattern(node.first(), declare),
        })
    }

    /// The elements before any rest, with the holes of `[, second]`.
    fn elements(&mut self, array: Node, declare: Declare) -> Vec<Pattern> {
        let mut elements = Vec::new();
        let mut is_filled = false;
        for token in array.tokens() {
            match token.kind() {
                "," if !std::mem::take(&mut is_filled) => elements.push(Pattern::Ignore),
                "," | "[" | "]" | "comment" | "rest_pattern" => {}
                _ => {
                    elements.push(self.pattern(Some(token), declare));
                    is_filled = true;
                }
            }
        }
        elements
    }

    fn rest(&mut self, node: Node, declare: Declare) -> Option<Box<Pattern>> {
        Some(Box::new(self.pattern(node.child("rest_pattern")?.first(), declare)))
    }

    fn if_statement(&mut self, node: Node) -> Expr {
        let mut arms = Vec::new();
        let mut next = Some(node);
        while let Some(arm) = next.filter(|next| next.kind() == "if_statement") {
            arms.push((self.field(arm, "condition"), self.body(arm.field("consequence"))));
            next = arm.field("alternative").and_then(Node::first);
        }
        Expr::If(arms, Box::new(self.body(next)))
    }

    /// Each case is `if (matched || subject === value) { matched = true; ... }`, which gives
    /// fall-through. The default goes last.
    fn switch(&mut self, node: Node) -> Expr {
        let (subject, matched) = (self.builder.temporary(), self.builder.temporary());
        let set_matched = |value| Pattern::Variable(matched).assign(Expr::Bool(value));
        let start = Pattern::Variable(subject).assign(self.field(node, "value"));
        let mut steps = vec![start, set_matched(false)];
        let (mut tests, mut is_default, mut default) = (Vec::new(), false, Expr::Null);
        for case in node.field("body").into_iter().flat_map(Node::children) {
            match case.field("value") {
                Some(value) => {
                    let constant = self.value(value);
                    tests.push(Expr::Variable(subject).binary(
                        Operator::Equal,
                        constant,
                        value.span(),
                    ));
                }
                None => is_default = true,
            }
            let mut body = self.statements(case.fields("body"));
            if body.is_empty() {
                continue;
            }
            body.insert(0, set_matched(true));
            tests.insert(0, Expr::Variable(matched));
            let test = Expr::any(std::mem::take(&mut tests), case.span());
            if std::mem::take(&mut is_default) {
                default = Expr::Block(body);
            } else {
                steps.push(Expr::choose(test, Expr::Block(body), Expr::Null));
            }
        }
        steps.push(default);
        Expr::Breakable(Box::new(Expr::Block(steps)))
    }

    fn for_each(&mut self, node: Node) -> Expr {
        let over = if node.field_text("operator") == "in" { Over::Keys } else { Over::Items };
        let declare = match node.field_text("kind") {
            "" => Declare::No,
            "var" => Declare::InFunction,
            _ => Declare::InBlock,
        };
        let source = self.field(node, "right");
        self.repeat(Some(source), over, |this| {
            (this.pattern(node.field("left"), declare), this.body(node.field("body")))
        })
    }

    /// The step runs first as well, so that the counter is unknown and not its first value.
    fn counting_loop(&mut self, node: Node) -> Expr {
        let start = self.body(node.field("initializer"));
        let step = self.field(node, "increment");
        let repeat = self.repeat_while(|this| {
            let condition = node.field("condition").filter(|test| test.text() != ";");
            let condition = condition.map_or(Expr::Bool(true), |test| this.statement(test));
            (condition, this.body(node.field("body")))
        });
        Expr::Block(vec![start, step, repeat])
    }

    fn try_statement(&mut self, node: Node) -> Expr {
        let body = self.body(node.field("body"));
        let handler = node.field("handler").map(|clause| {
            self.scoped(|this| Handler {
                catches: if is_selective(clause) { Catches::Some } else { Catches::Everything },
                pattern: this.pattern(clause.field("parameter"), Declare::InBlock),
                body: this.body(clause.field("body")),
            })
        });
        let finally = self.body(node.field("finalizer").and_then(|clause| clause.field("body")));
        let handlers = handler.into_iter().collect();
        Expr::Try(Box::new(Try { body, handlers, otherwise: Expr::Null, finally }))
    }
}

/// Whether a `catch` branches on its error, and so lets some errors through.
fn is_selective(clause: Node) -> bool {
    let error = clause.field_text("parameter");
    let statements = clause.field("body").into_iter().flat_map(Node::children);
    let mentions_error = |node: Node| node.descendants().any(|word| word.text() == error);
    statements.into_iter().any(|statement| match statement.kind() {
        "if_statement" => statement.field("condition").is_some_and(mentions_error),
        "lexical_declaration" | "switch_statement" => mentions_error(statement),
        _ => false,
    })
}
