//! What one file defines, and where.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, FrameId, FunctionId, Name, Pattern, Place, Property, Role, Unit};
use crate::walk::{assigned_name, given, walk, word};

/// A value, or one member of it.
pub(super) type Definition<'a> = (&'a Expr, Option<Name>);

#[derive(Default)]
pub(super) struct Outline<'a> {
    pub(super) globals: FxHashMap<Name, Definition<'a>>,
    pub(super) captured: FxHashMap<(FrameId, Name), Definition<'a>>,
    pub(super) exports: FxHashMap<Name, &'a Expr>,
    /// The modules whose names are all taken over.
    pub(super) wildcards: Vec<&'a Expr>,
    /// By class and member.
    pub(super) members: FxHashMap<(Name, Name), &'a Expr>,
    /// The call whose result a field of this name is given, in any class.
    pub(super) fields: FxHashMap<Name, &'a Expr>,
    /// The names of functions that have none of their own.
    pub(super) names: FxHashMap<FunctionId, Name>,
    /// The class of each method.
    pub(super) owners: FxHashMap<FunctionId, Name>,
    pub(super) parents: FxHashMap<FunctionId, FunctionId>,
    pub(super) decorators: FxHashMap<FunctionId, Vec<&'a Expr>>,
}

impl<'a> Outline<'a> {
    pub(super) fn of(unit: &'a Unit) -> Self {
        let mut outline = Self::default();
        for class in &unit.classes {
            for (member, value) in &class.members {
                outline.add_member(class.name, *member, value);
                walk(value, &mut |part| outline.add_decorator(part));
            }
        }
        for (id, function) in (0..).zip(&unit.functions) {
            walk(&function.body, &mut |part| outline.add(unit, id, part));
        }
        outline
    }

    fn add(&mut self, unit: &'a Unit, within: FunctionId, expr: &'a Expr) {
        match expr {
            Expr::Closure(id, _) => _ = self.parents.insert(*id, within),
            Expr::Decorate(..) => self.add_decorator(expr),
            Expr::Inherit(heir, module) if matches!(**heir, Expr::Exports) => {
                self.wildcards.push(module);
            }
            Expr::Record(_, properties) => {
                for property in properties {
                    if let Property::Named(key, Expr::Closure(id, _)) = property {
                        self.names.insert(*id, *key);
                    }
                }
            }
            Expr::Assign(pattern, value) => {
                self.names.extend(function_in(value).zip(assigned_name(unit, pattern)));
                self.add_assignment(unit, unit.stages.contains(&within), pattern, (value, None));
            }
            _ => {}
        }
    }

    fn add_assignment(&mut self, unit: &Unit, is_top: bool, to: &Pattern, from: Definition<'a>) {
        let (value, _) = from;
        match to {
            Pattern::Variable(id) => {
                let variable = unit.variables[*id as usize];
                let slot = match variable.place {
                    Place::Global => self.globals.entry(variable.name).or_insert(from),
                    Place::Captured(frame, key) => {
                        self.captured.entry((frame, key)).or_insert(from)
                    }
                    Place::Local(_) => return,
                };
                if matches!(untyped(slot.0), Expr::Null) {
                    *slot = from;
                }
            }
            Pattern::Record(fields, _) if from.1.is_none() => {
                for (key, field) in fields {
                    self.add_assignment(unit, is_top, field, (value, Some(*key)));
                }
            }
            Pattern::List(targets, _) if let (Expr::List(items), None) = from => {
                for (target, item) in targets.iter().zip(items) {
                    self.add_assignment(unit, is_top, target, (given(item), None));
                }
            }
            Pattern::Member(owner, member) => {
                let owner_name = word(unit, owner);
                if matches!(owner, Expr::Exports) || owner_name == "exports" {
                    self.exports.insert(*member, value);
                } else if matches!(untyped(value), Expr::Call(_)) {
                    self.fields.insert(*member, value);
                } else if is_top && function_in(value).is_some() {
                    self.add_member(owner_name, *member, value);
                }
            }
            _ => {}
        }
    }

    fn add_member(&mut self, class: Name, member: Name, value: &'a Expr) {
        self.members.insert((class, member), value);
        self.owners.extend(function_in(value).map(|id| (id, class)));
    }

    fn add_decorator(&mut self, expr: &'a Expr) {
        if let Expr::Decorate(decorator, target, _) = expr
            && let Some(id) = function_in(target)
        {
            self.decorators.entry(id).or_default().push(decorator);
        }
    }

    /// The class whose method the function is, or is nested in.
    pub(super) fn class_around(&self, id: FunctionId) -> Option<Name> {
        let mut outwards = std::iter::successors(Some(id), |id| self.parents.get(id).copied());
        outwards.find_map(|id| self.owners.get(&id).copied())
    }

    /// Whether the function's first parameter is its receiver.
    pub(super) fn takes_receiver(&self, unit: &Unit, id: FunctionId) -> bool {
        let function = &unit.functions[id as usize];
        function.role != Role::Plain && function.this.is_none() && self.owners.contains_key(&id)
    }
}

fn function_in(expr: &Expr) -> Option<FunctionId> {
    match expr {
        Expr::Closure(id, _) => Some(*id),
        Expr::Decorate(_, inner, _) | Expr::Typed(inner, _) => function_in(inner),
        _ => None,
    }
}

fn untyped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Typed(inner, _) => inner,
        other => other,
    }
}
