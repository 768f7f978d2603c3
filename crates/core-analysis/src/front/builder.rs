//! What the front ends share: scopes, functions under construction, and name resolution.

use rustc_hash::FxHashMap;

use super::CALL_METHOD;
use super::syntax::Node;
use crate::ir::{
    Argument, Class, Expr, FrameId, Function, FunctionId, Loop, Name, Operator, Over, Pattern,
    Place, Role, Span, Unit, Variable, VariableId, name,
};

/// Lowering and evaluation recurse once for each level of nesting.
pub(crate) const MAX_DEPTH: usize = 500;
const MODULE_SCOPE: usize = 0;

struct Scope {
    parent: usize,
    function: FunctionId,
    frame: FrameId,
    /// The scope of the enclosing function's parameters.
    function_scope: usize,
    bindings: FxHashMap<Name, usize>,
}

#[derive(Default)]
struct Binding {
    scope: usize,
    captured: bool,
    shared: bool,
    place: Option<Place>,
}

struct Mention {
    name: Name,
    scope: usize,
    function: FunctionId,
    assigns: bool,
    span: Span,
}

pub(super) struct Builder {
    unit: Unit,
    scopes: Vec<Scope>,
    bindings: Vec<Binding>,
    mentions: Vec<Mention>,
    scope: usize,
    function: FunctionId,
    depth: usize,
    /// Of the node being lowered.
    span: Span,
}

/// How a pattern treats the names in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Declare {
    No,
    InBlock,
    InFunction,
}

/// A front end: anything that lowers through a [`Builder`].
pub(super) trait Lower: Sized {
    fn builder(&mut self) -> &mut Builder;

    /// Runs one level of recursion, unless that would be too deep.
    fn nested<T>(&mut self, span: Span, cut: T, lower: impl FnOnce(&mut Self) -> T) -> T {
        let builder = self.builder();
        if builder.depth >= MAX_DEPTH {
            builder.unit.too_deep.get_or_insert(span);
            return cut;
        }
        builder.depth += 1;
        let outer = std::mem::replace(&mut builder.span, span);
        let lowered = lower(self);
        self.builder().depth -= 1;
        self.builder().span = outer;
        lowered
    }

    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.builder().open_scope();
        let lowered = lower(self);
        self.builder().scope = outer;
        lowered
    }

    /// Lowers a function whose parameters and body `lower` supplies.
    fn function(&mut self, lower: impl FnOnce(&mut Self) -> Function) -> FunctionId {
        let builder = self.builder();
        let (outer, id) = (builder.function, builder.reserve_function());
        builder.function = id;
        let (frame, function) = self.scoped(|this| {
            let builder = this.builder();
            builder.scopes[builder.scope].function_scope = builder.scope;
            (builder.open_frame(), lower(this))
        });
        let builder = self.builder();
        builder.function = outer;
        builder.unit.functions[outer as usize]
            .mentions
            .extend(Some(function.name).filter(|name| !name.is_empty()));
        let slot = &mut builder.unit.functions[id as usize];
        *slot = Function { frame, mentions: std::mem::take(&mut slot.mentions), ..function };
        id
    }

    /// A function without parameters that returns what `lower` gives.
    fn thunk(&mut self, role: Role, lower: impl FnOnce(&mut Self) -> Expr) -> FunctionId {
        self.function(|this| Function { role, body: lower(this).returned(), ..Function::default() })
    }

    /// Makes a function of top-level code that serves calls, so that it can be run for each.
    fn serving(&mut self, node: Node, lower: impl FnOnce(&mut Self) -> Expr) -> Expr {
        if !self.builder().at_module_level() || !node.text().contains(CALL_METHOD) {
            return lower(self);
        }
        let span = node.span();
        let id = self.function(|this| Function { span, body: lower(this), ..Function::default() });
        Expr::Closure(id, Vec::new()).call(Vec::new(), span)
    }

    /// A value that is computed when first read, so that the order of declarations is free.
    fn lazy(&mut self, lower: impl FnOnce(&mut Self) -> Expr) -> Expr {
        Expr::Closure(self.thunk(Role::Lazy, lower), Vec::new())
    }

    /// Lowers a loop whose pattern and body `lower` supplies.
    fn repeat(
        &mut self,
        source: Option<Expr>,
        over: Over,
        lower: impl FnOnce(&mut Self) -> (Pattern, Expr),
    ) -> Expr {
        self.scoped(|this| {
            let frame = this.builder().open_frame();
            let (pattern, body) = lower(this);
            Expr::Loop(Box::new(Loop { pattern, source, over, body, frame }))
        })
    }

    /// Lowers `while condition { body }`. The condition comes first, as it may bind names.
    fn repeat_while(&mut self, lower: impl FnOnce(&mut Self) -> (Expr, Expr)) -> Expr {
        self.repeat(None, Over::Items, |this| {
            let (condition, body) = lower(this);
            (Pattern::Ignore, Expr::choose(condition, body, Expr::Break))
        })
    }
}

impl Builder {
    pub(super) fn new() -> Self {
        let bindings = FxHashMap::default();
        let module = Scope { parent: 0, function: 0, frame: 0, function_scope: 0, bindings };
        let unit =
            Unit { functions: vec![Function::default()], captures: vec![false], ..Unit::default() };
        let (bindings, mentions) = (Vec::new(), Vec::new());
        Self {
            unit,
            scopes: vec![module],
            bindings,
            mentions,
            scope: 0,
            function: 0,
            depth: 0,
            span: Span::default(),
        }
    }

    /// Ends one stage of the top-level code.
    pub(super) fn stage(&mut self, statements: Vec<Expr>) {
        self.unit.functions[self.function as usize].body = Expr::Block(statements);
        self.unit.stages.push(self.function);
        self.function = self.reserve_function();
    }

    /// Where the node that is being lowered starts.
    pub(super) fn position(&self) -> usize {
        self.span.start as usize
    }

    pub(super) fn at_module_level(&self) -> bool {
        self.scope == MODULE_SCOPE
    }

    /// Whether a function has declared the name so far.
    pub(super) fn is_local(&self, name: Name) -> bool {
        let scopes = std::iter::successors(Some(self.scope), |&s| Some(self.scopes[s].parent));
        (scopes.take_while(|&scope| scope != MODULE_SCOPE))
            .any(|scope| self.scopes[scope].bindings.contains_key(&name))
    }

    /// The names that the function has declared so far.
    pub(super) fn locals(&self) -> Vec<Name> {
        let scopes = std::iter::successors(Some(self.scope), |&s| Some(self.scopes[s].parent));
        let own = scopes.take_while(|&scope| {
            scope != MODULE_SCOPE && self.scopes[scope].function == self.function
        });
        let mut all: Vec<_> = own.flat_map(|scope| &self.scopes[scope].bindings).collect();
        all.sort_unstable_by_key(|(_, index)| **index);
        all.into_iter().map(|(name, _)| *name).filter(|name| !name.starts_with('<')).collect()
    }

    pub(super) fn read(&mut self, name: Name) -> Expr {
        Expr::Variable(self.mention(name, false))
    }

    pub(super) fn bind(&mut self, name: Name, declare: Declare) -> Pattern {
        Pattern::Variable(self.variable(name, declare))
    }

    pub(super) fn variable(&mut self, name: Name, declare: Declare) -> VariableId {
        let scope = match declare {
            Declare::No => return self.mention(name, true),
            Declare::InBlock => self.scope,
            Declare::InFunction => self.scopes[self.scope].function_scope,
        };
        self.scopes[scope].bindings.entry(name).or_insert_with(|| {
            self.bindings.push(Binding { scope, ..Binding::default() });
            self.bindings.len() - 1
        });
        self.mention(name, true)
    }

    /// A variable with no name in the source. Call it inside a scope of its own.
    pub(super) fn temporary(&mut self) -> VariableId {
        self.variable(name(&format!("<{}>", self.bindings.len())), Declare::InBlock)
    }

    /// Starts a scope that lasts as long as the present one, for a name that shadows another.
    pub(super) fn shadow(&mut self) {
        self.open_scope();
    }

    pub(super) fn member(&mut self, object: Expr, member: Name) -> Expr {
        self.unit.functions[self.function as usize].mentions.push(member);
        Expr::Member(Box::new(object), member, self.span)
    }

    pub(super) fn method(&mut self, object: Expr, method: &str, value: Expr, span: Span) -> Expr {
        self.member(object, name(method)).call(vec![Argument::Plain(value)], span)
    }

    pub(super) fn import(&mut self, specifier: &str) -> Expr {
        self.unit.imports.push(name(specifier));
        Expr::Import(name(specifier))
    }

    /// Notes a module that an import may mean, so that its file is read.
    pub(super) fn may_import(&mut self, specifier: &str) {
        self.unit.imports.push(name(specifier));
    }

    pub(super) fn see_packages(&mut self, packages: Vec<Name>) {
        self.unit.packages = packages;
    }

    pub(super) fn class(&mut self, class: Class) -> Expr {
        self.unit.classes.push(class);
        Expr::Class(self.unit.classes.len() as u32 - 1)
    }

    fn mention(&mut self, name: Name, assigns: bool) -> VariableId {
        self.mentions.push(Mention {
            name,
            scope: self.scope,
            function: self.function,
            assigns,
            span: self.span,
        });
        self.mentions.len() as VariableId - 1
    }

    fn reserve_function(&mut self) -> FunctionId {
        self.unit.functions.push(Function::default());
        self.unit.functions.len() as FunctionId - 1
    }

    fn open_scope(&mut self) -> usize {
        let parent = self.scope;
        let Scope { frame, function_scope, .. } = self.scopes[parent];
        let (function, bindings) = (self.function, FxHashMap::default());
        self.scopes.push(Scope { parent, function, frame, function_scope, bindings });
        self.scope = self.scopes.len() - 1;
        parent
    }

    fn open_frame(&mut self) -> FrameId {
        let frame = self.unit.captures.len() as FrameId;
        self.unit.captures.push(false);
        self.scopes[self.scope].frame = frame;
        frame
    }

    /// Names are resolved last, because most languages let a use come before its declaration.
    pub(super) fn finish(mut self) -> Unit {
        let mentions = std::mem::take(&mut self.mentions);
        let resolved: Vec<_> = mentions.iter().map(|mention| self.resolve(mention)).collect();
        for (mention, binding) in mentions.iter().zip(resolved) {
            let place = binding.map_or(Place::Global, |binding| self.place(binding, mention.name));
            let shared = binding.is_some_and(|binding| self.bindings[binding].shared);
            if !matches!(place, Place::Local(_)) && !mention.assigns {
                self.unit.functions[mention.function as usize].mentions.push(mention.name);
            }
            self.unit.variables.push(Variable {
                name: mention.name,
                place,
                shared,
                span: mention.span,
            });
        }
        for function in &mut self.unit.functions {
            function.mentions.sort_unstable_by_key(Name::precomputed_hash);
            function.mentions.dedup();
        }
        self.unit
    }

    fn resolve(&mut self, mention: &Mention) -> Option<usize> {
        let mut scope = mention.scope;
        let index = loop {
            match self.scopes[scope].bindings.get(&mention.name) {
                Some(&index) => break index,
                None if scope == MODULE_SCOPE => return None,
                None => scope = self.scopes[scope].parent,
            }
        };
        if self.scopes[scope].function != mention.function {
            self.bindings[index].captured = true;
            self.bindings[index].shared |= mention.assigns;
        }
        Some(index)
    }

    fn place(&mut self, index: usize, variable: Name) -> Place {
        let binding = &mut self.bindings[index];
        let scope = &self.scopes[binding.scope];
        *binding.place.get_or_insert_with(|| {
            if binding.scope == MODULE_SCOPE {
                Place::Global
            } else if binding.captured {
                self.unit.captures[scope.frame as usize] = true;
                let is_outermost = binding.scope == scope.function_scope;
                let key =
                    if is_outermost { variable } else { name(&format!("{variable}#{index}")) };
                Place::Captured(scope.frame, key)
            } else {
                let slots = &mut self.unit.functions[scope.function as usize].slots;
                *slots += 1;
                Place::Local(*slots - 1)
            }
        })
    }
}

/// The comparisons and arithmetic that the languages spell alike.
pub(super) fn binary(operator: &str, left: Expr, right: Expr, span: Span) -> Expr {
    let operator = match operator {
        "+" => return Expr::Concat(vec![left, right]),
        "!=" | "!==" | "is not" => return left.binary(Operator::Equal, right, span).negated(),
        "not in" => return left.binary(Operator::In, right, span).negated(),
        ">" => return right.binary(Operator::Less, left, span),
        ">=" => return right.binary(Operator::AtMost, left, span),
        "<=" => Operator::AtMost,
        "-" => Operator::Minus,
        "&" => Operator::Ampersand,
        "<" => Operator::Less,
        "==" | "===" | "is" => Operator::Equal,
        "in" => Operator::In,
        "&&" | "and" => Operator::And,
        "||" | "or" => Operator::Or,
        "??" => Operator::Coalesce,
        "/" => Operator::Slash,
        "%" => Operator::Percent,
        "|" => Operator::Bar,
        _ => Operator::Arithmetic,
    };
    left.binary(operator, right, span)
}
