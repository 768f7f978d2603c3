//! Go: loops that reach each item through its index, as in `for i := range xs { use(xs[i]) }`.

use crate::front::syntax::Node;

/// A loop in whose body `list[index]` is always the item of the present round.
pub(super) struct Indexed<'a> {
    pub(super) list: Node<'a>,
    pub(super) index: Node<'a>,
    pub(super) reads: Vec<Node<'a>>,
}

pub(super) fn indexed<'a>(head: Node<'a>, body: Node<'a>) -> Option<Indexed<'a>> {
    let (list, index) = match head.kind() {
        "range_clause" => (head.field("right")?, head.field("left")?.first()?),
        "for_clause" => counted(head)?,
        _ => return None,
    };
    let is_read = |node: &Node| {
        node.kind() == "index_expression"
            && (node.field_text("operand"), node.field_text("index")) == (list.text(), index.text())
    };
    let reads: Vec<_> = body.descendants().filter(is_read).collect();
    let is_disturbing = |target: Node| {
        let place = target.field("operand").filter(|_| target.kind() == "index_expression");
        let rest = list.text().strip_prefix(place.unwrap_or(target).text());
        target.text() == index.text()
            || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let is_steady = !reads.is_empty() && !body.descendants().flat_map(written).any(is_disturbing);
    is_steady.then_some(Indexed { list, index, reads })
}

/// The list and the index of `for i := 0; i < len(list); i++`.
fn counted(clause: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    let (start, test) = (clause.field("initializer")?, clause.field("condition")?);
    let (index, length) = (start.field("left")?, test.field("right")?);
    let is_whole = start.kind() == "short_var_declaration"
        && start.field_text("right") == "0"
        && (test.field_text("left"), test.field_text("operator")) == (index.text(), "<")
        && length.field_text("function") == "len"
        && clause.field_text("update").strip_suffix("++") == Some(index.text());
    is_whole.then_some((length.field("arguments")?.first()?, index.first()?))
}

/// What the node assigns or declares.
fn written(node: Node<'_>) -> Vec<Node<'_>> {
    match node.kind() {
        "assignment_statement" | "short_var_declaration" | "range_clause" | "receive_statement" => {
            node.field("left").into_iter().flat_map(Node::children).collect()
        }
        "inc_statement" | "dec_statement" => node.first().into_iter().collect(),
        "var_spec" | "parameter_declaration" => node.fields("name").collect(),
        _ => Vec::new(),
    }
}
