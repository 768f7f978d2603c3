//! A string that is built from fixed text and values.

use tree_sitter::Node;

use crate::source::{Source, children};

#[derive(Clone, Copy)]
pub(crate) enum Piece<'t> {
    Letter(char),
    Hole(Node<'t>),
}

impl Piece<'_> {
    pub(crate) fn letter(self) -> Option<char> {
        match self {
            Self::Letter(letter) => Some(letter),
            Self::Hole(_) => None,
        }
    }
}

/// Of a literal, an f-string, a template or a sum of them. None if some part is not understood.
pub(crate) fn pieces<'t>(source: &Source, node: Node<'t>) -> Option<Vec<Piece<'t>>> {
    let (mut pieces, mut stack) = (Vec::new(), vec![node]);
    while let Some(node) = stack.pop() {
        let is_joined = matches!(node.kind(), "concatenated_string" | "parenthesized_expression")
            || node.kind().starts_with("binary_") && source.field(node, "operator") == Some("+");
        match node.kind() {
            "string" | "template_string" => literal(source, node, &mut pieces)?,
            _ if is_joined => stack.extend(children(node).into_iter().rev()),
            _ => pieces.push(Piece::Hole(node)),
        }
    }
    pieces.iter().any(|piece| piece.letter().is_some()).then_some(pieces)
}

fn literal<'t>(source: &Source, node: Node<'t>, pieces: &mut Vec<Piece<'t>>) -> Option<()> {
    let mut prefix = String::new();
    for part in children(node) {
        let text = source.of(part);
        match part.kind() {
            "string_start" => prefix = text.to_lowercase(),
            "string_end" => {}
            "interpolation" | "template_substitution" => {
                // A second child is a format or a conversion.
                let [value] = children(part)[..] else { return None };
                pieces.push(Piece::Hole(value));
            }
            _ => {
                let mut text = text.replace("\r\n", "\n");
                if prefix.contains('f') {
                    text = text.replace("{{", "{").replace("}}", "}");
                }
                let text = if prefix.contains('r') { text } else { unescaped(&text)? };
                pieces.extend(text.chars().map(Piece::Letter));
            }
        }
    }
    Some(())
}

fn unescaped(text: &str) -> Option<String> {
    let (mut letters, mut plain) = (text.chars(), String::new());
    while let Some(letter) = letters.next() {
        plain.push(match letter {
            '\\' => match letters.next()? {
                'n' => '\n',
                't' => '\t',
                same @ ('\\' | '"' | '\'' | '`' | '$') => same,
                _ => return None,
            },
            other => other,
        });
    }
    Some(plain)
}

/// A literal that means the same in both languages.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An expression for the pieces. A lone value is given as it is.
pub(crate) fn expression(source: &Source, pieces: &[Piece]) -> String {
    if let Some(text) = pieces.iter().map(|piece| piece.letter()).collect::<Option<String>>() {
        return quoted(&text);
    }
    if let [Piece::Hole(value)] = pieces {
        return source.of(*value).to_owned();
    }
    let part = |piece: &Piece| match (*piece, source.is_python) {
        (Piece::Hole(value), true) => format!("{{{}}}", source.of(value).replace('"', "'")),
        (Piece::Hole(value), false) => format!("${{{}}}", source.of(value)),
        (Piece::Letter(brace @ ('{' | '}')), true) => format!("{brace}{brace}"),
        (Piece::Letter(letter @ ('"' | '\\')), true)
        | (Piece::Letter(letter @ ('`' | '$' | '\\')), false) => format!("\\{letter}"),
        (Piece::Letter('\n'), _) => "\\n".to_owned(),
        (Piece::Letter(letter), _) => letter.to_string(),
    };
    let text: String = pieces.iter().map(part).collect();
    if source.is_python { format!("f\"{text}\"") } else { format!("`{text}`") }
}
