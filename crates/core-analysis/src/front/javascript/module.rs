//! JavaScript and TypeScript: `import` and `export`.

use super::Script;
use super::expression::key_name;
use crate::front::builder::{Declare, Lower};
use crate::front::literal::unquote;
use crate::front::syntax::Node;
use crate::ir::{Expr, Name, Pattern, name};

impl Script<'_> {
    /// Named imports are read when first used, which is what makes import cycles work.
    pub(super) fn import(&mut self, node: Node) -> Expr {
        let clause = node.child("import_clause").or(node.child("import_require_clause"));
        let source = node.field("source").or(clause.and_then(|clause| clause.field("source")));
        let source = unquote(source.map_or("", Node::text));
        let mut steps = vec![self.builder.import(source)];
        for part in clause.into_iter().flat_map(Node::children) {
            let bindings: Vec<_> = match part.kind() {
                "identifier" => vec![(part, Some(name("default")))],
                "namespace_import" => part.first().map(|local| (local, None)).into_iter().collect(),
                _ => part.children().filter_map(specifier).map(|(l, m)| (l, Some(m))).collect(),
            };
            for (local, member) in bindings {
                let value = self.imported(source, member);
                steps.push(self.builder.bind(local.name(), Declare::InBlock).assign(value));
            }
        }
        steps.rotate_left(1);
        Expr::Block(steps)
    }

    fn imported(&mut self, source: &str, member: Option<Name>) -> Expr {
        self.lazy(|this| {
            let module = Expr::Import(name(source));
            member.into_iter().fold(module, |module, member| this.builder.member(module, member))
        })
    }

    pub(super) fn export(&mut self, node: Node) -> Expr {
        if let Some(source) = node.field("source") {
            return self.export_from(node, unquote(source.text()));
        }
        let specifiers = node.child("export_clause").into_iter().flat_map(Node::children);
        for (exported, local) in specifiers.filter_map(specifier) {
            self.publish(key_name(exported), Expr::Alias(local));
        }
        if let Some(declaration) = node.field("declaration") {
            for local in declared_names(declaration) {
                let exported = if node.has("default") { name("default") } else { local };
                self.publish(exported, Expr::Alias(local));
            }
            return self.statement(declaration);
        }
        match node.field("value").or(node.first().filter(|_| node.has("="))) {
            Some(value) => {
                Pattern::Member(Expr::Exports, name("default")).assign(self.value(value))
            }
            None => Expr::Null,
        }
    }

    fn export_from(&mut self, node: Node, source: &str) -> Expr {
        let module = self.builder.import(source);
        if let Some(clause) = node.child("export_clause") {
            for (exported, member) in clause.children().filter_map(specifier) {
                let value = self.imported(source, Some(member));
                self.publish(key_name(exported), value);
            }
        } else if let Some(exported) = node.child("namespace_export").and_then(Node::first) {
            let value = self.imported(source, None);
            self.publish(key_name(exported), value);
        } else {
            return Expr::Inherit(Box::new(Expr::Exports), Box::new(module));
        }
        module
    }

    fn publish(&mut self, exported: Name, value: Expr) {
        self.exports.push(Pattern::Member(Expr::Exports, exported).assign(value));
    }
}

/// Of `original as new`: the node of the new name, and the original.
fn specifier(node: Node) -> Option<(Node, Name)> {
    let original = node.field("name")?;
    Some((node.field("alias").unwrap_or(original), key_name(original)))
}

fn declared_names(declaration: Node) -> Vec<Name> {
    let targets = declaration.children().filter_map(|declarator| match declarator.kind() {
        "variable_declarator" => declarator.field("name"),
        _ => Some(declarator).filter(|node| node.role() == "name"),
    });
    let words = targets.flat_map(Node::descendants);
    words.filter(|word| word.kind().contains("identifier")).map(Node::name).collect()
}
