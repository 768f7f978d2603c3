//! Rust: attributes and doc comments.

use super::Rust;
use crate::front::syntax::Node;
use crate::ir::{Argument, Expr, Name, Property, name};

/// What precedes an item.
#[derive(Default)]
pub(super) struct Attributes<'t> {
    attributes: Vec<Node<'t>>,
    doc: Vec<&'t str>,
}

impl<'t> Attributes<'t> {
    /// Takes the node if it is an attribute or a comment.
    pub(super) fn absorb(&mut self, node: Node<'t>) -> bool {
        match node.kind() {
            "attribute_item" => self.attributes.extend(node.first()),
            "line_comment" => self.doc.extend(node.text().strip_prefix("///").map(str::trim)),
            "block_comment" => {}
            _ => return false,
        }
        true
    }

    pub(super) fn is_test(&self) -> bool {
        let is_test =
            |text: &str| text == "cfg(test)" || text == "test" || text.ends_with("::test");
        self.attributes.iter().any(|attribute| is_test(attribute.text()))
    }

    /// Less those that the compiler, or a derive, reads.
    pub(super) fn of_macros(&self) -> Self {
        let is_macro =
            |node: &Node| node.text().contains("name") && !node.text().starts_with("serde");
        Self {
            attributes: self.attributes.iter().copied().filter(is_macro).collect(),
            doc: Vec::new(),
        }
    }

    pub(super) fn doc(&self) -> Option<Name> {
        (!self.doc.is_empty()).then(|| name(&self.doc.join("\n")))
    }

    fn tokens(&self, attribute: &str) -> Vec<Node<'t>> {
        let own = self
            .attributes
            .iter()
            .filter(|node| node.first().is_some_and(|path| path.text() == attribute));
        own.flat_map(|node| node.field("arguments").unwrap_or(*node).tokens()).collect()
    }

    /// The string in `#[attribute(key = "...")]`.
    pub(super) fn text(&self, attribute: &str, key: &str) -> Option<String> {
        self.tokens(attribute).windows(3).find_map(|tokens| {
            let is_match = tokens[0].text() == key && tokens[2].kind().ends_with("string_literal");
            is_match.then(|| super::expression::string(tokens[2]))
        })
    }

    /// A field's name as serde writes it; empty when it is flattened.
    pub(super) fn wire_name(&self, field: &str, of_struct: &Attributes) -> String {
        if self.tokens("serde").iter().any(|token| token.text() == "flatten") {
            return String::new();
        }
        let field = field.trim_start_matches("r#");
        let capitalise = |word: &str| {
            let mut letters = word.chars();
            letters
                .next()
                .into_iter()
                .flat_map(char::to_uppercase)
                .chain(letters)
                .collect::<String>()
        };
        let words = || field.split('_');
        self.text("serde", "rename").unwrap_or_else(|| {
            match of_struct.text("serde", "rename_all").as_deref() {
                Some("camelCase") => words()
                    .take(1)
                    .map(str::to_owned)
                    .chain(words().skip(1).map(capitalise))
                    .collect(),
                Some("PascalCase") => words().map(capitalise).collect(),
                Some("kebab-case") => field.replace('_', "-"),
                Some("UPPERCASE" | "SCREAMING_SNAKE_CASE") => field.to_uppercase(),
                _ => field.to_owned(),
            }
        })
    }
}

impl Rust<'_> {
    /// Applies each attribute as a decorator, with its `key = value` pairs as named arguments.
    pub(super) fn decorate(&mut self, function: Expr, attributes: &Attributes) -> Expr {
        attributes.attributes.iter().take(32).fold(function, |function, attribute| {
            let pairs = attribute.field("arguments").map(|tree| self.pairs(tree, true));
            let arguments =
                pairs.into_iter().flatten().map(|(key, value)| Argument::Named(key, value));
            let arguments = arguments.collect();
            let decorator = self.optional(attribute.first()).call(arguments, attribute.span());
            Expr::Decorate(Box::new(decorator), Box::new(function), attribute.span())
        })
    }

    fn pairs(&mut self, tree: Node, may_nest: bool) -> Vec<(Name, Expr)> {
        let tokens: Vec<_> = tree.tokens().collect();
        let pair = |tokens: &[Node]| {
            let value = match (tokens[1].kind(), tokens[2]) {
                _ if tokens[0].kind() != "identifier" => return None,
                ("=", value) => self.value(value),
                ("token_tree", _) if may_nest => {
                    let pairs = self.pairs(tokens[1], false).into_iter();
                    Expr::Record(
                        None,
                        pairs.map(|(key, value)| Property::Named(key, value)).collect(),
                    )
                }
                _ => return None,
            };
            Some((tokens[0].name(), value))
        };
        tokens.windows(3).filter_map(pair).collect()
    }
}
