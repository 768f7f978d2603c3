//! Has a call of Node's `exec` or `execSync` call its twin that takes no shell.

use tree_sitter::Node;

use crate::Edit;
use crate::source::{Source, arguments, descendants, is_call};

pub(crate) fn instead(source: &Source, call: Node) -> Option<Vec<Edit>> {
    let (callee, mut edits) = (call.child_by_field_name("function")?, Vec::new());
    let name = match promisified(source, callee) {
        Some((declarator, wrapper, inner)) => {
            let alias = source.of(callee);
            let is_alone = source.uses(alias, source.root()).len() == 2;
            let twin = twin_of(source, inner, is_alone, &mut edits)?;
            if is_alone {
                edits.push(source.replace(inner.byte_range(), twin));
                return Some(edits);
            }
            let name = twin_name(alias).unwrap_or_else(|| format!("{alias}File"));
            if source.uses(&name, source.root()).is_empty() {
                let declared = format!("{name} = {wrapper}({twin}), ");
                edits.push(source.insert(declarator.start_byte(), declared));
            }
            name
        }
        None => twin_of(source, callee, true, &mut edits)?,
    };
    edits.push(source.replace(callee.byte_range(), name));
    Some(edits)
}

fn twin_name(name: &str) -> Option<String> {
    name.strip_prefix("exec").map(|rest| format!("execFile{rest}"))
}

/// For `run = promisify(exec)`: that declaration, the text `promisify`, and `exec`.
fn promisified<'t>(source: &'t Source, name: Node) -> Option<(Node<'t>, &'t str, Node<'t>)> {
    let declares = |node: &Node| {
        node.kind() == "variable_declarator" && source.field(*node, "name") == Some(source.of(name))
    };
    descendants(source.root()).filter(declares).find_map(|declarator| {
        let value = declarator.child_by_field_name("value").filter(|it| is_call(*it))?;
        let [inner] = arguments(value)[..] else { return None };
        Some((declarator, source.field(value, "function")?, inner))
    })
}

/// What to write for the twin of `function`, once `edits` have imported it. An import that nothing
/// else needs is replaced, if this use `is_replaced`.
fn twin_of(
    source: &Source,
    function: Node,
    is_replaced: bool,
    edits: &mut Vec<Edit>,
) -> Option<String> {
    let twin = |name: &str| twin_name(name).filter(|_| matches!(name, "exec" | "execSync"));
    if let Some(name) = source.field(function, "property") {
        return Some(format!("{}.{}", source.field(function, "object")?, twin(name)?));
    }
    let uses = source.uses(source.of(function), source.root());
    let import = uses.iter().find_map(|name| match name.kind() {
        "shorthand_property_identifier_pattern" => Some(*name),
        _ => name.parent().filter(|parent| parent.kind() == "import_specifier"),
    })?;
    let twin = twin(source.field(import, "name").unwrap_or(source.of(import)))?;
    if source.uses(&twin, source.root()).is_empty() {
        edits.push(match is_replaced && uses.len() == 2 {
            true => source.replace(import.byte_range(), &twin),
            false => source.insert(import.start_byte(), format!("{twin}, ")),
        });
    }
    Some(twin)
}
