//! C#: `from ... where ... select ...`, as the loops that fill a list.

use crate::front::builder::Lower;
use crate::front::classes::{Front, after};
use crate::front::syntax::Node;
use crate::ir::{Expr, Over, VariableId, name};

impl<'t> Front<'_, 't> {
    pub(super) fn query(&mut self, clauses: &[Node<'t>], list: VariableId) -> Expr {
        let [clause, rest @ ..] = clauses else { return Expr::Null };
        let (own, span) = (name(clause.field_text("name")), clause.span());
        self.nested(span, Expr::Unknown, |this| match clause.kind() {
            "from_clause" | "join_clause" => {
                let source = this.optional(after(*clause, "in"));
                this.repeat(Some(source), Over::Items, |this| {
                    (this.declare(own), this.query(rest, list))
                })
            }
            "where_clause" => {
                Expr::choose(this.optional(clause.first()), this.query(rest, list), Expr::Null)
            }
            "let_clause" => {
                let value = this.optional(after(*clause, "="));
                Expr::Block(vec![this.declare(own).assign(value), this.query(rest, list)])
            }
            "select_clause" | "group_clause" => {
                let item = this.optional(clause.first());
                this.builder.method(Expr::Variable(list), "Add", item, span)
            }
            _ => this.query(rest, list),
        })
    }
}
