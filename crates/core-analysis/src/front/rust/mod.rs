//! Rust: items. `Ok(x)` and `Some(x)` are `x`, `None` is null and `Err` is an error value.

mod attribute;
mod expression;
mod macros;
mod pattern;

use super::Semantics;
use super::builder::{Builder, Declare, Lower};
use super::syntax::Node;
use crate::ir::{
    Class, Expr, Field, Function, Name, Parameter, ParameterKind, Pattern, Role, Sort, name,
};
use attribute::Attributes;

pub(super) const SEMANTICS: Semantics = Semantics {
    has_decorators: true,
    types_are_enforced: true,
    indexes_types: true,
    fields_are_apart: true,
    has_tuple_structs: true,
    names_packages_freely: true,
    grows_text_in_place: true,
    ..Semantics::PLAIN
};

/// Names are declared in a first stage, so that the second can attach methods to any type.
pub(super) fn lower(builder: &mut Builder, root: Node) {
    let mut rust = Rust { builder, own_type: None };
    let items = items(root);
    for attaches in [false, true] {
        let stage = items.iter().filter(|(item, _)| is_late(*item) == attaches);
        let statements = stage.map(|(item, attributes)| rust.item(*item, attributes)).collect();
        rust.builder.stage(statements);
    }
}

fn is_late(item: Node) -> bool {
    item.kind() == "impl_item" || item.kind() == "use_declaration" && item.text().contains('*')
}

/// The items of a file or a block with their attributes. Inline modules are flattened into their
/// file, and test code is left out.
fn items(parent: Node) -> Vec<(Node, Attributes)> {
    let mut items = Vec::new();
    let mut lists = vec![parent];
    while let Some(list) = lists.pop() {
        let mut attributes = Attributes::default();
        for node in list.tokens() {
            if attributes.absorb(node) || !node.is_named() {
                continue;
            }
            let attributes = std::mem::take(&mut attributes);
            if !attributes.is_test() {
                lists.extend(node.field("body").filter(|_| node.kind() == "mod_item"));
                items.push((node, attributes));
            }
        }
    }
    items
}

struct Rust<'a> {
    builder: &'a mut Builder,
    /// What `Self` means here.
    own_type: Option<Name>,
}

impl Lower for Rust<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.builder
    }
}

impl Rust<'_> {
    fn item(&mut self, node: Node, attributes: &Attributes) -> Expr {
        self.nested(node.span(), Expr::Unknown, |this| {
            let value = match node.kind() {
                "use_declaration" => return this.use_tree(node.field("argument"), &[]),
                "impl_item" => return this.implementation(node),
                "let_declaration" => return this.let_declaration(node),
                "function_item" => this.named_function(node, attributes),
                "struct_item" => {
                    let class = this.structure(node, attributes);
                    this.decorate(class, &attributes.of_macros())
                }
                "enum_item" => this.enumeration(node),
                "trait_item" => this.default_methods(node),
                "const_item" | "static_item" => this.lazy(|this| this.field(node, "value")),
                "type_item" => this.lazy(|this| this.field(node, "type")),
                "mod_item" if node.field("body").is_some() => Expr::Exports,
                "mod_item" => {
                    let file = attributes.text("path", "path");
                    let specifier = file.unwrap_or_else(|| node.field_text("name").to_owned());
                    this.lazy(|this| this.builder.import(&format!("./{specifier}")))
                }
                "macro_definition" | "extern_crate_declaration" | "inner_attribute_item" => {
                    return Expr::Null;
                }
                _ => return this.value(node),
            };
            this.builder.bind(name(node.field_text("name")), Declare::InBlock).assign(value)
        })
    }

    fn block(&mut self, node: Node) -> Expr {
        self.scoped(|this| {
            let mut items = items(node);
            items.sort_by_key(|(item, _)| match item.kind() {
                "impl_item" => 1,
                kind if kind.ends_with("_item") || kind == "use_declaration" => 0,
                _ => 2,
            });
            let has_no_value = items.last().is_some_and(|(last, _)| last.text().ends_with(';'));
            let statements = items.iter().map(|(item, attributes)| this.item(*item, attributes));
            Expr::Block(statements.chain(has_no_value.then_some(Expr::Unknown)).collect())
        })
    }

    fn use_tree<'t>(&mut self, node: Option<Node<'t>>, prefix: &[&'t str]) -> Expr {
        let Some(node) = node else { return Expr::Null };
        let own = match node.kind() {
            "use_list" => "",
            "scoped_use_list" | "use_as_clause" => node.field_text("path"),
            _ => node.text(),
        };
        let own = own.split("::").map(str::trim).filter(|part| !matches!(*part, "" | "*"));
        let mut path: Vec<_> = prefix.iter().copied().chain(own).collect();
        if path.len() > 1 && path.last() == Some(&"self") {
            path.pop();
        }
        self.nested(node.span(), Expr::Null, |this| match node.kind() {
            "scoped_use_list" => this.use_tree(node.field("list"), &path),
            "use_list" => {
                Expr::Block(node.children().map(|n| this.use_tree(Some(n), &path)).collect())
            }
            "use_wildcard" => Expr::Inherit(Box::new(Expr::Exports), Box::new(this.path(&path))),
            _ => {
                let local = node.field("alias").map(Node::text).or(path.last().copied());
                let local = local.unwrap_or_default();
                this.builder.may_import(path.first().unwrap_or(&""));
                if path.first() == Some(&local) && path.len() == 1 {
                    return Expr::Null;
                }
                let value = this.lazy(|this| match path.split_first() {
                    // In `use anyhow::anyhow` the first word is the crate, not the name being bound.
                    Some((first, rest)) if *first == local => {
                        this.members(Expr::Import(name(first)), rest)
                    }
                    _ => this.path(&path),
                });
                this.builder.bind(name(local), Declare::InBlock).assign(value)
            }
        })
    }

    fn path(&mut self, path: &[&str]) -> Expr {
        let Some((first, rest)) = path.split_first() else { return Expr::Unknown };
        let start = match *first {
            "crate" | "super" => self.builder.import(first),
            "self" => Expr::Exports,
            word => self.word(word),
        };
        self.members(start, rest)
    }

    fn members(&mut self, start: Expr, members: &[&str]) -> Expr {
        members
            .iter()
            .take(32)
            .fold(start, |object, member| self.builder.member(object, name(member)))
    }

    fn word(&mut self, word: &str) -> Expr {
        match (word, self.own_type) {
            ("None", _) => Expr::Null,
            ("Self", Some(own_type)) => self.builder.read(own_type),
            _ => self.builder.read(name(word)),
        }
    }

    fn implementation(&mut self, node: Node) -> Expr {
        let kind = node.field("type").map(|kind| kind.field("type").unwrap_or(kind));
        let outer = std::mem::replace(&mut self.own_type, kind.map(Node::name));
        let mut statements = Vec::new();
        if let Some(implemented) = node.field("trait") {
            let (owner, base) = (self.optional(kind), self.value(implemented));
            statements.push(Expr::Inherit(Box::new(owner), Box::new(base)));
        }
        for (member, value) in self.associated_items(node) {
            statements.push(Pattern::Member(self.optional(kind), member).assign(value));
        }
        self.own_type = outer;
        Expr::Block(statements)
    }

    fn associated_items(&mut self, node: Node) -> Vec<(Name, Expr)> {
        let members = node.field("body").map(items).unwrap_or_default();
        let lower = |(member, attributes): &(Node, Attributes)| {
            let value = match member.kind() {
                "function_item" => self.named_function(*member, attributes),
                "const_item" => self.lazy(|this| this.field(*member, "value")),
                _ => return None,
            };
            Some((name(member.field_text("name")), value))
        };
        members.iter().filter_map(lower).collect()
    }

    fn default_methods(&mut self, node: Node) -> Expr {
        let class = Class { members: self.associated_items(node), ..Class::default() };
        self.builder.class(class)
    }

    fn named_function(&mut self, node: Node, attributes: &Attributes) -> Expr {
        let closure = self.closure(node, attributes.doc());
        self.decorate(closure, attributes)
    }

    fn closure(&mut self, node: Node, doc: Option<Name>) -> Expr {
        let id = self.function(|this| {
            let list = node.field("parameters").into_iter().flat_map(Node::tokens);
            let list = list.filter(|parameter| parameter.is_named() || parameter.kind() == "_");
            let list =
                list.filter(|p| !p.kind().ends_with("comment") && p.kind() != "attribute_item");
            let parameters: Vec<_> = list.map(|parameter| this.parameter(parameter)).collect();
            let is_method = parameters.first().is_some_and(|first| first.name == "self");
            Function {
                name: name(node.field_text("name")),
                span: node.field("name").unwrap_or(node).span(),
                role: if is_method { Role::Method } else { Role::Plain },
                returns: node.field("return_type").map(|kind| this.value(kind)),
                body: this.field(node, "body").returned(),
                parameters,
                doc,
                ..Function::default()
            }
        });
        Expr::Closure(id, Vec::new())
    }

    fn parameter(&mut self, node: Node) -> Parameter {
        let target = node.child("self").or(node.field("pattern")).unwrap_or(node);
        let annotation = match target.kind() {
            "self" => Some(self.word("Self")),
            _ => node.field("type").filter(|_| node.kind() == "parameter").map(|k| self.value(k)),
        };
        let pattern = self.pattern(Some(target));
        Parameter { name: target.name(), kind: ParameterKind::Single, pattern, annotation }
    }

    fn structure(&mut self, node: Node, own: &Attributes) -> Expr {
        let mut class = Class { name: name(node.field_text("name")), ..Class::default() };
        let members = node.field("body").map(items).unwrap_or_default();
        let members = members.iter().filter(|(member, _)| member.kind() != "visibility_modifier");
        for (index, (member, attributes)) in members.enumerate() {
            let is_named = member.kind() == "field_declaration";
            let kind = if is_named { member.field("type") } else { Some(*member) };
            let own_name = if is_named { member.field_text("name") } else { &index.to_string() };
            class.fields.push(Field {
                name: name(own_name),
                wire: name(&attributes.wire_name(own_name, own)),
                annotation: self.thunk(Role::Plain, |this| this.optional(kind)),
                doc: attributes
                    .text("schemars", "description")
                    .map(|d| name(&d))
                    .or(attributes.doc()),
            });
        }
        self.builder.class(class)
    }

    /// A variant without data is its name. One with data passes the data through.
    fn enumeration(&mut self, node: Node) -> Expr {
        let variants = node.field("body").into_iter().flat_map(Node::children);
        let variants: Vec<_> =
            variants.filter(|variant| variant.kind() == "enum_variant").collect();
        let member = |variant: &Node| {
            let own_name = name(variant.field_text("name"));
            let has_data = variant.field("body").is_some();
            (own_name, if has_data { self.word("Some") } else { Expr::Str(own_name) })
        };
        let class = Class {
            name: name(node.field_text("name")),
            members: variants.iter().map(member).collect(),
            sort: if variants.iter().all(|it| it.field("body").is_none()) {
                Sort::Enum
            } else {
                Sort::Plain
            },
            ..Class::default()
        };
        self.builder.class(class)
    }
}
