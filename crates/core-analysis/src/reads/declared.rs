//! What a schema, a model or an annotation says of a part of a reply.

use super::reader::{Reader, literals};
use super::shape::Part;
use super::{WORDS, is_in};
use crate::ir::{Expr, Property, Sort};
use crate::walk::{given, word};

/// Definitions may refer to each other.
const MAX_NESTING: usize = 40;

impl<'a> Reader<'a> {
    /// Whether it names a class with fields, or a constant that may be a schema.
    pub(super) fn is_model(&self, expr: &Expr, file: usize) -> bool {
        let name = word(&self.code.units[file], expr);
        match expr {
            Expr::Variable(_) | Expr::Member(..) => {
                self.code.class(name, file).is_some_and(|(_, class)| !class.fields.is_empty())
                    || matches!(
                        self.code.constant(name, file),
                        Some((_, Expr::Call(_) | Expr::Variable(_)))
                    )
            }
            _ => WORDS.types.of(name) == Some("array") || is_in(&WORDS.shapes, name),
        }
    }

    pub(super) fn declare(&mut self, part: Part, expr: &'a Expr, file: usize, nesting: usize) {
        if nesting > MAX_NESTING || self.is_spent() {
            return;
        }
        let (code, nesting) = (self.code, nesting + 1);
        let name = word(&code.units[file], expr);
        let kind = WORDS.types.of(name).filter(|_| !matches!(expr, Expr::Str(_)));
        let mut inner = |part: Part, expr: &'a Expr| self.declare(part, expr, file, nesting);
        let argument = match expr {
            Expr::Return(it) | Expr::Typed(it, _) | Expr::Binary(_, it, ..) => {
                return inner(part, it);
            }
            Expr::Block(all) => return all.last().into_iter().for_each(|it| inner(part, it)),
            Expr::Record(_, properties) => {
                for property in properties {
                    if let Property::Named(name, value) = property
                        && let Some(field) = self.shapes.field(part, *name)
                    {
                        self.declare(field, value, file, nesting);
                    }
                }
                return;
            }
            Expr::List(items) if literals(expr).is_empty() => {
                return items.iter().take(1).for_each(|it| inner(part, given(it)));
            }
            Expr::Index(_, argument, _) => Some(&**argument),
            Expr::Call(call) => {
                if let Expr::Member(owner, ..) = &call.callee {
                    inner(part, owner);
                }
                let is_shape = kind.is_some() || is_in(&WORDS.shapes, name);
                call.arguments.last().map(given).filter(|_| is_shape)
            }
            _ if kind.is_some() => None,
            _ => return self.declare_named(part, expr, file, nesting),
        };
        kind.inspect(|kind| self.shapes.declare(part, kind));
        let holder = match kind {
            Some("array") => self.shapes.item(part),
            Some(_) => None,
            None => Some(part),
        };
        holder.zip(argument).inspect(|(holder, it)| self.declare(*holder, it, file, nesting));
    }

    fn declare_named(&mut self, part: Part, expr: &'a Expr, file: usize, nesting: usize) {
        let (code, name) = (self.code, word(&self.code.units[file], expr));
        if let Some((home, class)) = code.class(name, file) {
            class.bases.iter().for_each(|base| self.declare(part, base, home, nesting));
            let members = class
                .members
                .iter()
                .filter(|_| class.sort == Sort::Enum || class.fields.is_empty());
            members.flat_map(|(_, it)| literals(it)).for_each(|it| self.shapes.compare(part, it));
            for field in &class.fields {
                let holder = if field.wire.is_empty() {
                    Some(part)
                } else {
                    self.shapes.field(part, field.wire)
                };
                let annotation = &code.function((home, field.annotation)).body;
                holder.inspect(|holder| self.declare(*holder, annotation, home, nesting));
            }
        } else if let (Expr::Variable(_), Some((home, value))) = (expr, code.constant(name, file)) {
            self.declare(part, value, home, nesting);
        } else {
            literals(expr).into_iter().for_each(|it| self.shapes.compare(part, it));
        }
    }
}
