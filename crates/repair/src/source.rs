//! A parsed file, and what every kind of mend asks of it.

use std::ops::Range;

use mcpgate_model::Location;
use tree_sitter::{Node, Parser, Tree};

use crate::edit::{Edit, position};

const FUNCTIONS: [&str; 5] = [
    "function_definition",
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
];
const NAMES: [&str; 3] =
    ["identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"];

pub(crate) struct Source<'a> {
    pub(crate) path: &'a str,
    pub(crate) text: &'a str,
    pub(crate) is_python: bool,
    tree: Tree,
}

impl<'a> Source<'a> {
    pub(crate) fn parse(path: &'a str, text: &'a str) -> Option<Self> {
        let ending = path.rsplit('.').next()?;
        let language = match ending {
            "py" => tree_sitter_python::LANGUAGE,
            "js" | "mjs" | "cjs" | "jsx" => tree_sitter_javascript::LANGUAGE,
            "ts" | "mts" | "cts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            "tsx" => tree_sitter_typescript::LANGUAGE_TSX,
            _ => return None,
        };
        let mut parser = Parser::new();
        parser.set_language(&language.into()).ok()?;
        Some(Self { path, text, is_python: ending == "py", tree: parser.parse(text, None)? })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub(crate) fn of(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    pub(crate) fn field(&self, node: Node, name: &str) -> Option<&'a str> {
        node.child_by_field_name(name).map(|child| self.of(child))
    }

    pub(crate) fn replace(&self, range: Range<usize>, text: impl Into<String>) -> Edit {
        Edit { path: self.path.into(), start: range.start, end: range.end, text: text.into() }
    }

    pub(crate) fn insert(&self, offset: usize, text: impl Into<String>) -> Edit {
        self.replace(offset..offset, text)
    }

    /// The outermost call that starts at `place`, and ends within it.
    pub(crate) fn call_at(&self, place: &Location) -> Option<Node<'_>> {
        let nodes = std::iter::successors(self.node_at(place), Node::parent);
        let is_there = |node: &Node| {
            position(self.text, node.start_byte()) == (place.line, place.column)
                && position(self.text, node.end_byte()) <= (place.end_line, place.end_column)
        };
        nodes.filter(|node| is_call(*node) && is_there(node)).last()
    }

    pub(crate) fn function_at(&self, place: &Location) -> Option<Node<'_>> {
        function_around(self.node_at(place)?)
    }

    fn node_at(&self, place: &Location) -> Option<Node<'_>> {
        let body = self.text.trim_start_matches('\u{feff}');
        let mut lines = body.split_inclusive('\n');
        let above: usize =
            lines.by_ref().take(place.line.checked_sub(1)? as usize).map(str::len).sum();
        let (before, _) = lines.next()?.char_indices().nth(place.column.checked_sub(1)? as usize)?;
        let offset = self.text.len() - body.len() + above + before;
        self.root().descendant_for_byte_range(offset, offset + 1)
    }

    pub(crate) fn uses<'t>(&self, name: &str, scope: Node<'t>) -> Vec<Node<'t>> {
        let is_use = |node: &Node| NAMES.contains(&node.kind()) && self.of(*node) == name;
        descendants(scope).filter(is_use).collect()
    }

    /// What `node` stands for: itself, or the one value that its function gives a variable.
    pub(crate) fn value_of<'t>(&self, node: Node<'t>) -> Option<Value<'t>> {
        if node.kind() != "identifier" {
            return Some(Value { node, is_shared: false });
        }
        let uses = self.uses(self.of(node), function_around(node)?);
        let assigned = |name: &Node<'t>| {
            let parent = name.parent()?;
            let is_target = parent.named_child(0) == Some(*name);
            let assigns =
                parent.kind().contains("assignment") || parent.kind() == "variable_declarator";
            (is_target && assigns).then_some(parent)
        };
        let [assignment] = uses.iter().filter_map(assigned).collect::<Vec<_>>()[..] else {
            return None;
        };
        let value =
            assignment.child_by_field_name(if self.is_python { "right" } else { "value" })?;
        let is_shared = uses.len() > 2 || assignment.child_by_field_name("type").is_some();
        (!assignment.kind().starts_with("augmented")).then_some(Value { node: value, is_shared })
    }

    /// The receiver and the name of a method that is called.
    pub(crate) fn method<'t>(&self, call: Node<'t>) -> Option<(Node<'t>, Node<'t>)> {
        let callee = call.child_by_field_name("function")?;
        let name =
            callee.child_by_field_name(if self.is_python { "attribute" } else { "property" });
        Some((callee.child_by_field_name("object")?, name?))
    }

    /// Each statement at the top that imports something.
    pub(crate) fn imports(&self) -> impl Iterator<Item = Node<'_>> {
        let is_import = |node: &Node| {
            node.kind().contains("import")
                || node.kind().ends_with("_declaration") && self.of(*node).contains("= require(")
        };
        children(self.root()).into_iter().filter(is_import)
    }

    pub(crate) fn line_end(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    /// Adds a line before the file's first import, unless it has that line.
    pub(crate) fn importing(&self, line: &str) -> Option<Edit> {
        let mut imports =
            self.imports().filter(|it| it.kind() != "future_import_statement").peekable();
        let start = imports.peek()?.start_byte();
        let ending = self.line_end();
        imports.all(|it| self.of(it) != line).then(|| self.insert(start, format!("{line}{ending}")))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Value<'t> {
    pub(crate) node: Node<'t>,
    /// Whether other code relies on the variable that holds it, which must then stay as it is.
    pub(crate) is_shared: bool,
}

pub(crate) fn is_call(node: Node) -> bool {
    matches!(node.kind(), "call" | "call_expression")
}

pub(crate) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

pub(crate) fn arguments(call: Node<'_>) -> Vec<Node<'_>> {
    call.child_by_field_name("arguments").map(children).unwrap_or_default()
}

/// In the order of the text, and with no recursion, since the file may be hostile.
pub(crate) fn descendants(top: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut stack = vec![top];
    std::iter::from_fn(move || {
        let node = stack.pop()?;
        stack.extend(children(node).into_iter().rev());
        Some(node)
    })
}

/// An arrow with only an expression, as in `folders.some(..)`, belongs to the function around it.
fn function_around(node: Node<'_>) -> Option<Node<'_>> {
    let around = std::iter::successors(Some(node), Node::parent);
    let functions: Vec<_> = around.filter(|node| FUNCTIONS.contains(&node.kind())).collect();
    let has_block = |it: &&Node| {
        it.child_by_field_name("body").is_some_and(|body| body.kind().ends_with("block"))
    };
    functions.iter().find(has_block).or(functions.last()).copied()
}
