//! Looks at code without running it.

use crate::ir::{Argument, Expr, Function, FunctionId, Name, Pattern, Property, Unit};

/// Visits an expression and its parts. Nested functions and type annotations are left out.
pub(crate) fn walk<'a>(expr: &'a Expr, visit: &mut dyn FnMut(&'a Expr)) {
    visit(expr);
    let mut each = |part: &'a Expr| walk(part, visit);
    match expr {
        Expr::Member(part, ..)
        | Expr::Slice(part, _)
        | Expr::Not(part)
        | Expr::Present(part)
        | Expr::Propagate(part)
        | Expr::Typed(part, _)
        | Expr::Assign(_, part)
        | Expr::Breakable(part)
        | Expr::Return(part)
        | Expr::Throw(part) => each(part),
        Expr::Index(left, right, _)
        | Expr::Decorate(left, right, _)
        | Expr::Binary(_, left, right, _) => [&**left, &**right].into_iter().for_each(each),
        Expr::Call(call) => {
            std::iter::once(&call.callee).chain(call.arguments.iter().map(given)).for_each(each);
        }
        Expr::Concat(parts) | Expr::Results(parts) | Expr::Block(parts) => {
            parts.iter().for_each(each);
        }
        Expr::List(items) => items.iter().map(given).for_each(each),
        Expr::Record(_, properties) => properties.iter().map(held).for_each(each),
        Expr::If(arms, otherwise) => {
            arms.iter().flat_map(|(test, body)| [test, body]).chain([&**otherwise]).for_each(each);
        }
        Expr::Loop(repeat) => repeat.source.iter().chain([&repeat.body]).for_each(each),
        Expr::Try(attempt) => {
            let handlers = attempt.handlers.iter().map(|handler| &handler.body);
            handlers.chain([&attempt.body, &attempt.otherwise, &attempt.finally]).for_each(each);
        }
        _ => {}
    }
}

pub(crate) fn given(argument: &Argument) -> &Expr {
    let (Argument::Plain(value)
    | Argument::Named(_, value)
    | Argument::Spread(value)
    | Argument::Keywords(value)) = argument;
    value
}

pub(crate) fn held(property: &Property) -> &Expr {
    let (Property::Named(_, value) | Property::Computed(_, value) | Property::Spread(value)) =
        property;
    value
}

/// The last name in an expression: `c` of `a.b.c()`. Empty when there is none.
pub(crate) fn word(unit: &Unit, expr: &Expr) -> Name {
    match expr {
        Expr::Variable(id) => unit.variables[*id as usize].name,
        Expr::Member(_, word, _) | Expr::Str(word) | Expr::Import(word) => *word,
        Expr::Call(call) => word(unit, &call.callee),
        Expr::Index(inner, ..) | Expr::Typed(inner, _) | Expr::Record(Some(inner), _) => {
            word(unit, inner)
        }
        _ => Name::default(),
    }
}

/// Whether any text, name or key in the expression passes the test.
pub(crate) fn spells(unit: &Unit, expr: &Expr, test: impl Fn(&str) -> bool) -> bool {
    let mut is_found = false;
    walk(expr, &mut |part| {
        is_found = is_found
            || match part {
                Expr::Str(_) | Expr::Variable(_) | Expr::Member(..) => test(&word(unit, part)),
                Expr::Record(_, properties) => (properties.iter())
                    .any(|property| matches!(property, Property::Named(key, _) if test(key))),
                _ => false,
            };
    });
    is_found
}

/// The name that an assignment gives its value.
fn assigned_name(unit: &Unit, pattern: &Pattern) -> Option<Name> {
    match pattern {
        Pattern::Variable(id) => Some(unit.variables[*id as usize].name),
        Pattern::Member(_, member) => Some(*member),
        _ => None,
    }
}

impl Unit {
    /// The functions that hold this text, or that use a constant which is given it.
    pub(crate) fn functions_spelling(&self, text: Name) -> Vec<FunctionId> {
        let is_text = |expr: &Expr| matches!(expr, Expr::Str(own) if *own == text);
        let (mut constants, mut found) = (Vec::new(), Vec::new());
        for (id, function) in (0..).zip(&self.functions) {
            walk(&function.body, &mut |expr| match expr {
                Expr::Assign(pattern, value) if is_text(value) => {
                    constants.extend(assigned_name(self, pattern));
                }
                other => found.extend(is_text(other).then_some(id)),
            });
        }
        let uses = |function: &Function| function.mentions.iter().any(|it| constants.contains(it));
        found.extend((0..).zip(&self.functions).filter(|(_, it)| uses(it)).map(|(id, _)| id));
        found.sort_unstable();
        found.dedup();
        found
    }
}
