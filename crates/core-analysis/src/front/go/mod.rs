//! Go: declarations and statements.

mod definition;
mod expression;
mod indexed;

use rustc_hash::FxHashMap;

use super::Semantics;
use super::builder::{Builder, Declare, Lower, binary};
use super::literal::unquote;
use super::syntax::Node;
use crate::ir::{Expr, Name, Operator, Over, Pattern, name};
use indexed::{Indexed, indexed};

pub(super) const SEMANTICS: Semantics = Semantics {
    types_are_enforced: true,
    indexes_types: true,
    files_share_names: true,
    has_embedding: true,
    has_zero_values: true,
    calling_a_type_converts: true,
    loops_give_positions: true,
    constructor_prefix: Some("New"),
    ..Semantics::PLAIN
};

/// Types, functions and variables are declared in a first stage, so that the second can attach
/// methods to types from other files of the package. `init` functions run in a third.
pub(super) fn lower(builder: &mut Builder, root: Node) {
    let (packages, items) = Default::default();
    let mut go = Go { builder, packages, named_results: Vec::new(), items };
    let is_init = |node: &Node| node.field_text("name") == "init";
    let stage_of = |node: &Node| match node.kind() {
        "method_declaration" => 1,
        "function_declaration" if is_init(node) => 2,
        _ => 0,
    };
    for stage in 0..3 {
        let nodes = root.children().filter(|node| stage_of(node) == stage);
        let statements = nodes.map(|node| match stage {
            2 => go.closure(node).call(Vec::new(), node.span()),
            _ => go.statement(node),
        });
        let statements = statements.collect();
        go.builder.stage(statements);
    }
}

struct Go<'a> {
    builder: &'a mut Builder,
    /// Import paths by local name. They belong to the file, unlike the package's other names.
    packages: FxHashMap<Name, Name>,
    /// What a bare `return` returns in the function being lowered.
    named_results: Vec<Name>,
    /// The variable that stands for each `list[index]` of an indexed loop, by its place in the file.
    items: FxHashMap<(u32, u32), Name>,
}

impl Lower for Go<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.builder
    }
}

impl Go<'_> {
    fn body(&mut self, node: Option<Node>) -> Expr {
        node.map_or(Expr::Null, |node| self.statement(node))
    }

    fn statements(&mut self, node: Node) -> Expr {
        Expr::Block(node.children().map(|child| self.statement(child)).collect())
    }

    fn statement(&mut self, node: Node) -> Expr {
        self.nested(node.span(), Expr::Unknown, |this| match node.kind() {
            "block" => this.scoped(|this| this.statements(node)),
            "statement_list"
            | "import_declaration"
            | "import_spec_list"
            | "type_declaration"
            | "const_declaration"
            | "var_declaration"
            | "var_spec_list"
            | "expression_statement"
            | "go_statement"
            | "defer_statement"
            | "labeled_statement"
            | "ERROR" => this.statements(node),
            "import_spec" => this.import(node),
            "function_declaration" => this.declare(node).assign(this.closure(node)),
            "method_declaration" => this.method(node),
            "type_spec" | "type_alias" => this.declare(node).assign(this.type_definition(node)),
            "const_spec" | "var_spec" => this.variables(node),
            "short_var_declaration" => this.assignment(node, Declare::InBlock),
            "assignment_statement" | "receive_statement" => this.assignment(node, Declare::No),
            "inc_statement" | "dec_statement" => {
                this.pattern(node.first(), Declare::No).assign(Expr::Number(None))
            }
            "if_statement" => this.scoped(|this| this.if_statement(node)),
            "for_statement" => this.scoped(|this| this.for_statement(node)),
            "expression_switch_statement" | "type_switch_statement" | "select_statement" => {
                this.scoped(|this| this.switch(node))
            }
            "return_statement" => this.results(node.first()).returned(),
            "break_statement" => Expr::Break,
            "continue_statement" => Expr::Continue,
            "package_clause" | "label_name" => Expr::Null,
            _ => this.value(node),
        })
    }

    fn declare(&mut self, node: Node) -> Pattern {
        self.builder.bind(name(node.field_text("name")), Declare::InBlock)
    }

    fn import(&mut self, node: Node) -> Expr {
        let path = unquote(node.field_text("path"));
        let module = self.builder.import(path);
        match node.field_text("name") {
            "." => return Expr::Inherit(Box::new(Expr::Exports), Box::new(module)),
            "" => self.packages.insert(name(package_name(path)), name(path)),
            alias => self.packages.insert(name(alias), name(path)),
        };
        module
    }

    fn variables(&mut self, spec: Node) -> Expr {
        let values: Vec<_> = spec.field("value").into_iter().flat_map(Node::children).collect();
        let names = spec.fields("name").filter(|name| name.kind() == "identifier");
        let assignments = names.enumerate().map(|(index, variable)| {
            let initial = |this: &mut Self| match (values.get(index), spec.field("type")) {
                (Some(value), _) => this.value(*value),
                (None, Some(kind)) => this.zero_value(kind),
                (None, None) => Expr::Unknown,
            };
            let value =
                if self.builder.at_module_level() { self.lazy(initial) } else { initial(self) };
            self.builder.bind(variable.name(), Declare::InBlock).assign(value)
        });
        Expr::Block(assignments.collect())
    }

    fn assignment(&mut self, node: Node, declare: Declare) -> Expr {
        let list = |role| node.field(role).into_iter().flat_map(Node::children).collect::<Vec<_>>();
        let (targets, sources) = (list("left"), list("right"));
        let mut value = match sources[..] {
            [lookup] if targets.len() == 2 && lookup.kind() == "index_expression" => {
                let (key, map) = (self.field(lookup, "index"), self.field(lookup, "operand"));
                Expr::Results(vec![
                    self.value(lookup),
                    key.binary(Operator::In, map, lookup.span()),
                ])
            }
            _ => self.results(node.field("right")),
        };
        let operator = node.field_text("operator").trim_end_matches('=');
        if !operator.is_empty() {
            value = binary(operator, self.optional(targets.first().copied()), value, node.span());
        }
        if declare == Declare::InBlock && self.shadows_itself(node) {
            self.builder.shadow();
        }
        self.targets(&targets, declare).assign(value)
    }

    /// Whether `x := f(x)` reads an outer `x`, which the new one must not hide from `f`.
    fn shadows_itself(&self, node: Node) -> bool {
        let (Some(left), Some(right)) = (node.field("left"), node.field("right")) else {
            return false;
        };
        let is_target = |word: Node| left.children().any(|target| target.text() == word.text());
        right.descendants().any(|word| word.kind() == "identifier" && is_target(word))
    }

    fn targets(&mut self, targets: &[Node], declare: Declare) -> Pattern {
        let mut patterns: Vec<_> =
            targets.iter().map(|t| self.pattern(Some(*t), declare)).collect();
        if patterns.len() == 1 { patterns.remove(0) } else { Pattern::Results(patterns) }
    }

    fn pattern(&mut self, node: Option<Node>, declare: Declare) -> Pattern {
        let Some(node) = node else { return Pattern::Ignore };
        match node.kind() {
            "identifier" if node.text() != "_" => self.builder.bind(node.name(), declare),
            "selector_expression" => {
                Pattern::Member(self.field(node, "operand"), name(node.field_text("field")))
            }
            "index_expression" => {
                Pattern::Index(self.field(node, "operand"), self.field(node, "index"))
            }
            _ => Pattern::Ignore,
        }
    }

    fn results(&mut self, list: Option<Node>) -> Expr {
        let mut values: Vec<_> = match list {
            Some(list) if list.kind() != "expression_list" => vec![self.value(list)],
            Some(list) => list.children().map(|value| self.value(value)).collect(),
            None => self.named_results.iter().map(|result| self.builder.read(*result)).collect(),
        };
        if values.len() > 1 { Expr::Results(values) } else { values.pop().unwrap_or(Expr::Null) }
    }

    fn if_statement(&mut self, node: Node) -> Expr {
        let mut arms = Vec::new();
        let mut next = Some(node);
        while let Some(arm) = next.filter(|next| next.kind() == "if_statement") {
            let test = vec![self.body(arm.field("initializer")), self.field(arm, "condition")];
            arms.push((Expr::Block(test), self.body(arm.field("consequence"))));
            next = arm.field("alternative");
        }
        Expr::If(arms, Box::new(self.body(next)))
    }

    fn for_statement(&mut self, node: Node) -> Expr {
        let head = node.first().filter(|head| head.role() != "body");
        let range = head.filter(|head| head.kind() == "range_clause");
        let names_item = range.and_then(|range| range.field("left")?.children().nth(1)).is_some();
        if let (Some(head), Some(body), false) = (head, node.field("body"), names_item)
            && let Some(indexed) = indexed(head, body)
        {
            return self.indexed_loop(&indexed, body);
        }
        if let Some(range) = range {
            let source = self.field(range, "right");
            return self.repeat(Some(source), Over::Pairs, |this| {
                let targets = range.field("left").into_iter().flat_map(Node::children);
                let targets = targets.map(|t| this.pattern(Some(t), Declare::InBlock)).collect();
                (Pattern::List(targets, None), this.body(node.field("body")))
            });
        }
        let clause = head.filter(|head| head.kind() == "for_clause");
        let start = self.body(clause.and_then(|clause| clause.field("initializer")));
        let step = self.body(clause.and_then(|clause| clause.field("update")));
        let condition = clause.map_or(head, |clause| clause.field("condition"));
        let repeat = self.repeat_while(|this| {
            let condition = condition.map_or(Expr::Bool(true), |test| this.value(test));
            (condition, this.body(node.field("body")))
        });
        Expr::Block(vec![start, step, repeat])
    }

    /// An index is an unknown number, so `list[index]` as written would be all the items at once.
    fn indexed_loop(&mut self, indexed: &Indexed, body: Node) -> Expr {
        let source = self.value(indexed.list);
        let item = name(&format!("<item {}>", body.span().start));
        self.items
            .extend(indexed.reads.iter().map(|read| ((read.span().start, read.span().end), item)));
        self.repeat(Some(source), Over::Pairs, |this| {
            let index = this.pattern(Some(indexed.index), Declare::InBlock);
            let targets = vec![index, this.builder.bind(item, Declare::InBlock)];
            (Pattern::List(targets, None), this.statement(body))
        })
    }

    fn switch(&mut self, node: Node) -> Expr {
        let subject = self.builder.temporary();
        let mut steps = vec![self.body(node.field("initializer"))];
        let value = node.field("value").map(|value| self.value(value));
        let has_subject = value.is_some();
        steps.extend(value.map(|value| Pattern::Variable(subject).assign(value)));
        if let Some(alias) = node.field("alias") {
            steps.push(
                self.pattern(alias.first(), Declare::InBlock).assign(Expr::Variable(subject)),
            );
        }
        let (mut arms, mut default) = (Vec::new(), Expr::Null);
        for case in node.children().filter(|child| child.kind().ends_with("_case")) {
            let choices = case.field("value").into_iter().flat_map(Node::children);
            let test = |choice: Node| match self.value(choice) {
                test if !has_subject => test,
                value => Expr::Variable(subject).binary(Operator::Equal, value, choice.span()),
            };
            let tests: Vec<_> = choices.map(test).collect();
            let body = self.scoped(|this| {
                let statements = case.children().filter(|child| child.role().is_empty());
                Expr::Block(statements.map(|statement| this.statement(statement)).collect())
            });
            match case.kind() {
                "default_case" => default = body,
                "expression_case" => arms.push((Expr::any(tests, case.span()), body)),
                _ => arms.push((Expr::Unknown, body)),
            }
        }
        steps.push(Expr::If(arms, Box::new(default)));
        Expr::Breakable(Box::new(Expr::Block(steps)))
    }
}

/// The name that a package conventionally has: `gopkg.in/yaml.v3` is `yaml`, `x/go-git/v5` is `git`.
fn package_name(path: &str) -> &str {
    let is_version = |part: &&str| part.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok());
    let last = path.rsplit('/').find(|part| !is_version(part)).unwrap_or(path);
    let last = last.split('.').next().unwrap_or(last);
    last.trim_start_matches("go-").trim_end_matches("-go")
}
