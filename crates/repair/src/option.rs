//! Refuses a value that a program would read as an option.

use mcpgate_model::words;
use tree_sitter::Node;

use crate::Candidate;
use crate::source::{Source, arguments, children};

/// Puts a check before the call, for each of its words that is named like one of the `parameters`.
pub(crate) fn refused(source: &Source, call: Node, parameters: &[&str]) -> Option<Vec<Candidate>> {
    let is_list = |node: &Node| matches!(node.kind(), "list" | "array");
    let given = arguments(call)
        .into_iter()
        .flat_map(|it| if is_list(&it) { children(it) } else { vec![it] });
    let is_parameter = |name: &&str| parameters.iter().any(|it| words(it) == words(name));
    let names =
        given.filter(|it| it.kind() == "identifier").map(|it| source.of(it)).filter(is_parameter);

    let mut around = std::iter::successors(Some(call), Node::parent);
    let statement = around.find(|it| it.parent().is_some_and(|it| it.kind().ends_with("block")))?;
    let (start, line_end) = (statement.start_byte(), source.line_end());
    let indent = source.text[..start].rsplit('\n').next().filter(|it| it.trim().is_empty())?;
    let check = |name: &str| {
        let message = format!("\"{name} must not start with a dash\"");
        let lines = match source.is_python {
            true => format!("if str({name}).startswith(\"-\"):\n    raise ValueError({message})\n"),
            false => format!("if (String({name}).startsWith(\"-\")) throw new Error({message});\n"),
        };
        lines.replace('\n', &format!("{line_end}{indent}"))
    };
    let checks: String = names.map(check).collect();
    (!checks.is_empty()).then(|| vec![vec![source.insert(start, checks)]])
}
