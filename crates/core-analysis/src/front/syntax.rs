//! A syntax tree copied out of tree-sitter in one pass, after which a step costs an array index.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use tree_sitter::{ParseOptions, Parser};

use crate::ir::{Name, Span, name};
use crate::language::Language;

/// The parser reports progress every hundred steps. Ordinary code takes under one step a byte;
/// text built to keep it in error recovery takes far more.
const BYTES_PER_PROGRESS_REPORT: usize = 5;
const SPARE_PROGRESS_REPORTS: usize = 1000;
const PIECE_BYTES: usize = 1 << 20;

pub(super) struct Grammar {
    language: tree_sitter::Language,
    kinds: Vec<&'static str>,
    fields: Vec<&'static str>,
}

impl Grammar {
    pub(super) fn of(path: &str, language: Language) -> &'static Self {
        static GRAMMARS: [OnceLock<Grammar>; 9] = [const { OnceLock::new() }; 9];
        let (slot, grammar) = match language {
            Language::Python => (0, tree_sitter_python::LANGUAGE),
            Language::Go => (1, tree_sitter_go::LANGUAGE),
            Language::Rust => (2, tree_sitter_rust::LANGUAGE),
            Language::Java => (6, tree_sitter_java::LANGUAGE),
            Language::Kotlin => (7, tree_sitter_kotlin_ng::LANGUAGE),
            Language::CSharp => (8, tree_sitter_c_sharp::LANGUAGE),
            _ if path.ends_with("tsx") => (3, tree_sitter_typescript::LANGUAGE_TSX),
            _ if path.ends_with("ts") => (4, tree_sitter_typescript::LANGUAGE_TYPESCRIPT),
            Language::JavaScript => (5, tree_sitter_javascript::LANGUAGE),
        };
        GRAMMARS[slot].get_or_init(|| {
            let language = tree_sitter::Language::from(grammar);
            let keep = |text: Option<&str>| name(text.unwrap_or_default()).as_str();
            let kinds = (0..language.node_kind_count() as u16)
                .map(|id| keep(language.node_kind_for_id(id)))
                .collect();
            let fields = (0..=language.field_count() as u16)
                .map(|id| keep(language.field_name_for_id(id)))
                .collect();
            Self { language, kinds, fields }
        })
    }

    pub(super) fn parse(&self, text: &str) -> Option<tree_sitter::Tree> {
        let mut parser = Parser::new();
        parser.set_language(&self.language).ok()?;
        let mut reports_left = text.len() / BYTES_PER_PROGRESS_REPORT + SPARE_PROGRESS_REPORTS;
        let mut progress = |_: &tree_sitter::ParseState| {
            reports_left = reports_left.saturating_sub(1);
            if reports_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let options = ParseOptions::new().progress_callback(&mut progress);
        let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
        parser.parse_with_options(&mut read, None, Some(options))
    }
}

/// Nodes are stored in pre-order, so a node's first child follows it.
struct Stored {
    kind: u16,
    field: u8,
    sort: Sort,
    span: Span,
    /// The index after this node's last descendant.
    after: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    /// Punctuation or a keyword.
    Token,
    Named,
    Comment,
}

pub(super) struct Tree<'a> {
    grammar: &'static Grammar,
    text: &'a str,
    /// Where `text` starts in its file.
    offset: u32,
    nodes: Vec<Stored>,
}

impl<'a> Tree<'a> {
    pub(super) fn parse(grammar: &'static Grammar, text: &'a str, offset: u32) -> Option<Self> {
        Self::in_pieces(grammar, (text, offset), PIECE_BYTES)
    }

    /// The parser's own tree is several times this one's size, so a bundle is parsed in pieces. A cut
    /// before a declaration changes nothing if the text up to it is whole.
    fn in_pieces(
        grammar: &'static Grammar,
        (text, offset): (&'a str, u32),
        size: usize,
    ) -> Option<Self> {
        let (mut tree, mut start) = (Self { grammar, text, offset, nodes: Vec::new() }, 0);
        let cuts = regex::regex!(r";\r?\n(var|const|function) ");
        while let Some(cut) = cuts.find_at(text, text.ceil_char_boundary(start + size))
            && let Some(piece) = grammar.parse(&text[start..=cut.start()])
            && !piece.root_node().has_error()
        {
            tree.append(&piece, start as u32);
            start = cut.start() + 1;
        }
        tree.append(&grammar.parse(&text[start..])?, start as u32);
        Some(tree)
    }

    fn append(&mut self, piece: &tree_sitter::Tree, start: u32) {
        let (root, mut cursor) = (piece.root_node(), piece.walk());
        self.nodes.reserve(root.descendant_count());
        if self.nodes.is_empty() || root.is_error() {
            self.store(root, 0, start);
        }
        let mut open = vec![if root.is_error() { self.nodes.len() - 1 } else { 0 }];
        let mut has_next = cursor.goto_first_child();
        while !open.is_empty() {
            if has_next {
                open.push(self.nodes.len());
                self.store(cursor.node(), cursor.field_id().map_or(0, u16::from), start);
                if cursor.goto_first_child() {
                    continue;
                }
            } else {
                cursor.goto_parent();
            }
            let closed = open.pop().unwrap_or_default();
            self.nodes[closed].after = self.nodes.len() as u32;
            has_next = cursor.goto_next_sibling();
        }
        (self.nodes[0].after, self.nodes[0].span.end) =
            (self.nodes.len() as u32, start + root.end_byte() as u32);
    }

    fn store(&mut self, node: tree_sitter::Node, field: u16, start: u32) {
        let [start, end] = [node.start_byte(), node.end_byte()].map(|at| start + at as u32);
        let kind = node.kind_id();
        let is_error = usize::from(kind) >= self.grammar.kinds.len();
        let sort = match node.is_named() {
            _ if node.is_extra() && !is_error => Sort::Comment,
            true => Sort::Named,
            false => Sort::Token,
        };
        let (span, field) = (Span { start, end }, u8::try_from(field).unwrap_or_default());
        self.nodes.push(Stored { kind, field, sort, span, after: 0 });
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { tree: self, index: 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    tree: &'a Tree<'a>,
    index: u32,
}

impl<'a> Node<'a> {
    fn stored(self) -> &'a Stored {
        &self.tree.nodes[self.index as usize]
    }

    pub(super) fn kind(self) -> &'static str {
        self.tree.grammar.kinds.get(usize::from(self.stored().kind)).unwrap_or(&"ERROR")
    }

    /// The name of the field that this node fills in its parent.
    pub(super) fn role(self) -> &'static str {
        self.tree.grammar.fields.get(usize::from(self.stored().field)).unwrap_or(&"")
    }

    /// False for punctuation and keywords.
    pub(super) fn is_named(self) -> bool {
        self.stored().sort != Sort::Token
    }

    pub(super) fn span(self) -> Span {
        let (Span { start, end }, offset) = (self.stored().span, self.tree.offset);
        Span { start: start.wrapping_add(offset), end: end.wrapping_add(offset) }
    }

    pub(super) fn text(self) -> &'a str {
        let span = self.stored().span;
        self.tree.text.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    pub(super) fn name(self) -> Name {
        name(self.text())
    }

    /// Every child: punctuation, keywords and comments too.
    pub(super) fn tokens(self) -> impl Iterator<Item = Node<'a>> {
        let (tree, after) = (self.tree, self.stored().after);
        let at = move |index: u32| (index < after).then_some(Node { tree, index });
        std::iter::successors(at(self.index + 1), move |node| at(node.stored().after))
    }

    pub(super) fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.index..self.stored().after).map(move |index| Node { index, ..self })
    }

    pub(super) fn children(self) -> impl Iterator<Item = Node<'a>> {
        self.tokens().filter(|node| node.stored().sort == Sort::Named)
    }

    pub(super) fn first(self) -> Option<Node<'a>> {
        self.children().next()
    }

    pub(super) fn fields(self, role: &'static str) -> impl Iterator<Item = Node<'a>> {
        self.tokens().filter(move |node| node.role() == role)
    }

    pub(super) fn field(self, role: &'static str) -> Option<Node<'a>> {
        self.fields(role).find(|node| !matches!(node.kind(), "(" | ")"))
    }

    pub(super) fn field_text(self, role: &'static str) -> &'a str {
        self.field(role).map_or("", Node::text)
    }

    /// Whether its index is spelled by these parts, spaces aside.
    pub(super) fn indexes_by(self, parts: &[&str]) -> bool {
        let is_sign = |c: &char| *c != ' ';
        let wanted = parts.iter().flat_map(|part| part.chars());
        self.field_text("index").chars().filter(is_sign).eq(wanted.filter(is_sign))
    }

    pub(super) fn child(self, kind: &str) -> Option<Node<'a>> {
        self.tokens().find(|node| node.kind() == kind)
    }

    pub(super) fn has(self, kind: &str) -> bool {
        self.child(kind).is_some()
    }

    /// The operands of a left-leaning chain such as `a + b + c`, found without recursion.
    pub(super) fn chain(self) -> Vec<Node<'a>> {
        let (kind, operator) = (self.kind(), self.field_text("operator"));
        let mut operands = Vec::new();
        let mut rest = Some(self);
        while let Some(link) =
            rest.filter(|node| node.kind() == kind && node.field_text("operator") == operator)
        {
            operands.extend(link.field("right"));
            rest = link.field("left");
        }
        operands.extend(rest);
        operands.reverse();
        operands
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_has_the_same_tree_whole_and_in_pieces() {
        let start = "var a = 1;\nfunction b() { return é; };\r\nconst c = [a];\n";
        for rest in ["", "var d = `;\nvar e;\nvar `;\nvar f;", "(() => {\nvar g;\nvar h;\n})();"] {
            let text = format!("{start}{rest}");
            let nodes = |size| {
                let grammar = Grammar::of("a.js", Language::JavaScript);
                let tree = Tree::in_pieces(grammar, (&text, 0), size).unwrap();
                Vec::from_iter(tree.nodes.iter().map(|it| (it.kind, it.field, it.span, it.after)))
            };
            assert_eq!(nodes(1), nodes(text.len()), "{text}");
        }
    }
}
