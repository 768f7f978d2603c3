//! Encodes the ids in a URL's path.

use mcpgate_model::words;
use tree_sitter::Node;

use crate::Candidate;
use crate::source::{Source, descendants};
use crate::template::{Piece, pieces};

/// First the ids that are named like one of the `parameters`, then all ids, in the whole function.
pub(crate) fn encoded(
    source: &Source,
    function: Option<Node>,
    parameters: &[&str],
) -> Vec<Candidate> {
    let strings = function.into_iter().flat_map(descendants).filter(|node| is_outermost(*node));
    let all: Vec<_> = strings.filter_map(|node| pieces(source, node)).flat_map(ids).collect();
    let all: Vec<_> = all.into_iter().filter(|id| !is_encoded(source.of(*id))).collect();
    let is_named = |id: &&Node| {
        let name = words(source.of(**id)).concat();
        let last = parameters.iter().filter_map(|parameter| parameter.rsplit('.').next());
        last.map(|parameter| words(parameter).concat()).any(|it| name.contains(&it))
    };
    let named: Vec<_> = all.iter().filter(is_named).copied().collect();
    let candidate = |ids: Vec<Node>| {
        let wrap = |id: Node| {
            let text = source.of(id);
            // A quote in an f-string's field has to differ from the string's own.
            let is_in_single = id
                .parent()
                .and_then(|it| it.parent())
                .is_some_and(|string| source.of(string).ends_with('\''));
            let empty = if is_in_single { "\"\"" } else { "''" };
            let wrapped = match source.is_python {
                true => format!("quote(str({text}), safe={empty})"),
                false => format!("encodeURIComponent({text})"),
            };
            source.replace(id.byte_range(), wrapped)
        };
        let import = source.importing("from urllib.parse import quote");
        ids.into_iter().map(wrap).chain(import.filter(|_| source.is_python)).collect()
    };
    [named, all].into_iter().filter(|ids| !ids.is_empty()).map(candidate).collect()
}

fn is_outermost(node: Node) -> bool {
    let builds = |node: Node| node.kind().ends_with("string") || node.kind().starts_with("binary_");
    builds(node) && !node.parent().is_some_and(builds)
}

fn is_encoded(id: &str) -> bool {
    id.starts_with("encodeURIComponent(") || id.contains("quote(")
}

/// The values that start a segment of the path. One after `//` is the host, and a text with spaces
/// is a message.
fn ids(url: Vec<Piece<'_>>) -> Vec<Node<'_>> {
    let (mut ids, mut before) = (Vec::new(), String::new());
    for piece in url {
        match piece {
            Piece::Letter(' ') => return Vec::new(),
            Piece::Letter('?' | '#') => break,
            Piece::Hole(id) if before.ends_with('/') && !before.ends_with("//") => ids.push(id),
            _ => {}
        }
        before.push(piece.letter().unwrap_or('_'));
    }
    ids
}
