//! Imports, names with no object, and types.

use rustc_hash::FxHashMap;

use super::Front;
use super::outline::Annotation;
use crate::front::builder::{Declare, Lower};
use crate::front::literal::unquote;
use crate::front::syntax::Node;
use crate::ir::{Argument, Expr, Name, OUT, Operator, Pattern, Sought, Use, name};

/// The annotations whose text is the name in JSON.
const RENAMING: &[&str] = &["JsonProperty", "SerialName", "JsonPropertyName"];

#[derive(Default)]
pub(super) struct Names {
    /// Those whose names need no import, the file's own first.
    pub(super) packages: Vec<Name>,
    imports: FxHashMap<Name, Qualified>,
    /// The classes whose static members need no import.
    opened: Vec<Qualified>,
}

/// A package, and the way from it to a class or a member.
#[derive(Clone)]
struct Qualified {
    package: Name,
    way: Vec<Name>,
}

#[derive(Clone, Copy)]
pub(super) struct Receiver {
    pub(super) variable: Name,
    /// What `this@label` calls it.
    pub(super) label: Name,
    /// False for a lambda's, which it has only if its caller gives it one.
    pub(super) is_sure: bool,
}

impl Qualified {
    /// On the JVM, a class is the first word with a capital.
    fn by_case(full: &str) -> Self {
        let words: Vec<_> = full.split('.').map(|word| word.trim().trim_matches('`')).collect();
        let start = words.iter().position(|word| word.starts_with(char::is_uppercase));
        let (package, way) = words.split_at(start.unwrap_or(words.len() - 1));
        Self { package: name(&package.join(".")), way: way.iter().map(|it| name(it)).collect() }
    }

    fn by_last_word(full: &str) -> Self {
        let (package, last) = full.rsplit_once('.').unwrap_or(("", full));
        Self { package: name(package), way: vec![name(last)] }
    }
}

impl<'t> Front<'_, 't> {
    fn qualified(&self, full: &str) -> Qualified {
        let full = full.split('<').next().unwrap_or(full).trim_start_matches("global::");
        match self.language.is_jvm() {
            true => Qualified::by_case(full),
            false => Qualified::by_last_word(full),
        }
    }

    pub(super) fn import_one(&mut self, full: &str, alias: Option<&str>) {
        let qualified = self.qualified(full);
        self.builder.may_import(full);
        let own = alias.map(name).or(qualified.way.last().copied()).unwrap_or_default();
        self.names.imports.insert(own, qualified);
    }

    pub(super) fn import_all(&mut self, full: &str, is_class: bool) {
        self.builder.may_import(full);
        match is_class {
            true => self.names.opened.push(self.qualified(full)),
            false => self.names.packages.push(name(full)),
        }
    }

    pub(super) fn full_name(&mut self, full: &str) -> Expr {
        let qualified = self.qualified(full);
        self.along(&qualified)
    }

    fn along(&mut self, Qualified { package, way }: &Qualified) -> Expr {
        let (package, receivers) = (Some(*package), Vec::new());
        let holder = Sought { name: way[0], package, receivers, used: Use::Type };
        way.iter()
            .fold(Expr::Holder(Box::new(holder)), |object, key| self.builder.member(object, *key))
    }

    /// The object of which a name that is no local is a member, and the member's own name.
    pub(super) fn holder(&mut self, word: Name, used: Use) -> (Expr, Name) {
        let (mut word, mut package) = (word, None);
        if let Some(mut import) = self.names.imports.get(&word).cloned() {
            word = import.way.pop().unwrap_or(word);
            if !import.way.is_empty() {
                return (self.along(&import), word);
            }
            package = Some(import.package);
        }
        let mut receivers = Vec::new();
        if used != Use::Type {
            for receiver in self.receivers.iter().rev() {
                receivers.push((self.builder.read(receiver.variable), receiver.is_sure));
            }
            for class in self.names.opened.clone() {
                receivers.push((self.along(&class), false));
            }
        }
        (Expr::Holder(Box::new(Sought { name: word, package, receivers, used })), word)
    }

    pub(super) fn member_named(&mut self, word: Name, used: Use) -> Expr {
        let (holder, key) = self.holder(word, used);
        self.builder.member(holder, key)
    }

    pub(super) fn named(&mut self, word: Name) -> Expr {
        if !self.builder.is_local(word) {
            return self.member_named(word, Use::Value);
        }
        let value = self.builder.read(word);
        if self.cells.contains(&word) { self.builder.member(value, name(OUT)) } else { value }
    }

    pub(super) fn place_named(&mut self, word: Name) -> Pattern {
        match self.builder.is_local(word) {
            true if self.cells.contains(&word) => {
                Pattern::Member(self.builder.read(word), name(OUT))
            }
            true => self.builder.bind(word, Declare::No),
            false => {
                let (holder, key) = self.holder(word, Use::Value);
                Pattern::Member(holder, key)
            }
        }
    }

    pub(super) fn declare(&mut self, word: Name) -> Pattern {
        if word == "_" {
            return Pattern::Ignore;
        }
        if self.builder.is_local(word) {
            self.builder.shadow();
        }
        self.builder.bind(word, Declare::InBlock)
    }

    /// Adds a receiver, and gives the variable that is to hold it.
    pub(super) fn receive(&mut self, label: Name, is_sure: bool) -> Name {
        let variable = name(&format!("<this {}>", self.receivers.len()));
        self.receivers.push(Receiver { variable, label, is_sure });
        variable
    }

    pub(super) fn this(&mut self, label: Option<Name>) -> Expr {
        let is_meant = |it: &Receiver| label.map_or(it.is_sure, |label| it.label == label);
        let at = self.receivers.iter().rposition(is_meant);
        let sure = at.map_or(Expr::Unknown, |at| self.builder.read(self.receivers[at].variable));
        // A lambda may have been given one of its own.
        let inner = self.receivers[at.map_or(0, |at| at + 1)..]
            .iter()
            .filter(|it| !it.is_sure && label.is_none());
        inner.fold(sure, |outer, inner| {
            self.builder.read(inner.variable).binary(Operator::Coalesce, outer, Default::default())
        })
    }

    /// One of the front end's own words, or an annotation, which only the rules define.
    pub(super) fn word(&mut self, word: &str) -> Expr {
        self.builder.member(Expr::Import(name("")), name(word))
    }

    /// None where the type says nothing, as `var` and the type of a function do.
    pub(super) fn type_of(&mut self, node: Option<Node<'t>>) -> Option<Expr> {
        let node = node?;
        self.nested(node.span(), None, |this| match node.kind() {
            "nullable_type" | "type_projection" | "annotated_type" | "parenthesized_type"
            | "wildcard" | "ref_type" => this.type_of(node.children().last()),
            "array_type" => {
                let item = this.type_of(node.first()).unwrap_or_default();
                Some(Expr::Generic(Box::new(this.word("Array")), vec![item]))
            }
            "function_type" | "tuple_type" => None,
            _ if matches!(node.text(), "var" | "void" | "Unit" | "dynamic") => None,
            _ => Some(this.named_type(node)),
        })
    }

    /// A type without its arguments.
    pub(super) fn class_of(&mut self, node: Node<'t>) -> Expr {
        self.class_named(node.text().split(['<', '?']).next().unwrap_or_default().trim())
    }

    pub(super) fn class_named(&mut self, written: &str) -> Expr {
        if written.starts_with(char::is_uppercase)
            && self.builder.is_local(name(written))
            && self.language.is_jvm()
        {
            return self.builder.read(name(written));
        }
        let first = written.split('.').next().unwrap_or(written);
        let is_package = !self.language.is_jvm() || first.starts_with(char::is_lowercase);
        if first != written && is_package && (self.language.is_jvm() || first.ends_with("System")) {
            return self.full_name(written);
        }
        let start = self.member_named(name(first), Use::Type);
        written.split('.').skip(1).fold(start, |outer, word| self.builder.member(outer, name(word)))
    }

    fn named_type(&mut self, node: Node<'t>) -> Expr {
        let class = self.class_of(node);
        let Some(list) = node.descendants().find(|it| it.kind().starts_with("type_argument"))
        else {
            return class;
        };
        let arguments = list.children().map(|it| self.type_of(Some(it)).unwrap_or_default());
        Expr::Generic(Box::new(class), arguments.collect())
    }

    /// A type with what the annotations beside it say, such as a description.
    pub(super) fn annotated(
        &mut self,
        kind: Option<Node<'t>>,
        all: &[Annotation<'t>],
    ) -> Option<Expr> {
        let kind = self.type_of(kind);
        if all.is_empty() {
            return kind;
        }
        let parts = all.iter().map(|annotation| self.annotation(annotation, Vec::new()));
        let parts = std::iter::once(kind.unwrap_or_default()).chain(parts).collect();
        Some(Expr::Generic(Box::new(self.word("<annotated>")), parts))
    }

    pub(super) fn annotation(&mut self, annotation: &Annotation<'t>, more: Vec<Argument>) -> Expr {
        let mut arguments = self.arguments(annotation.arguments);
        arguments.extend(more);
        let own = annotation.name.strip_suffix("Attribute").unwrap_or(annotation.name);
        self.word(&format!("@{own}")).call(arguments, annotation.span)
    }
}

/// The name that the annotations give a field or a parameter in JSON.
pub(super) fn wire_name(annotations: &[Annotation]) -> Option<Name> {
    annotations.iter().find_map(|annotation| {
        let is_name = |argument: &Node| {
            let key = argument.text().split_once('=').map(|(key, _)| key.trim());
            key == Some("name") && annotation.name.ends_with("Arg")
                || RENAMING.contains(&annotation.name) && key.is_none_or(|key| key == "value")
        };
        let argument = annotation.arguments?.children().find(is_name)?;
        Some(name(unquote(argument.descendants().find(|it| it.kind() == "string_literal")?.text())))
    })
}
