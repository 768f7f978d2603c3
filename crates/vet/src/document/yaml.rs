//! YAML, as Goose and Continue write their configs.

use std::collections::BTreeMap;

use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::{Content, Member, Node, SyntaxError};

const MAX_DEPTH: usize = 64;
/// How many values aliases and anchors may copy. Each can double a document.
const MAX_COPIES: usize = 100_000;

/// A list or a table that has not ended yet. A table's keys and values alternate.
struct Open {
    start: usize,
    anchor: usize,
    items: Vec<Node>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let lines: Vec<_> =
        [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let offset = |at: &yaml_rust2::scanner::Marker| {
        let start = lines.get(at.line().saturating_sub(1)).copied().unwrap_or(text.len());
        text[start..].char_indices().nth(at.col()).map_or(text.len(), |(at, _)| start + at)
    };
    let error =
        |offset, message: &str| SyntaxError { format: "YAML", offset, message: message.into() };
    let mut parser = Parser::new_from_str(text);
    let (mut roots, mut open, mut anchors) =
        (Vec::new(), Vec::<Open>::new(), BTreeMap::<_, Node>::new());
    let mut copies = 0;
    loop {
        let (event, at) =
            parser.next_token().map_err(|it| error(offset(it.marker()), it.info()))?;
        let start = offset(&at);
        let (node, anchor) = match event {
            Event::StreamEnd => return Ok(roots),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(Open { start, anchor, items: Vec::new() });
                if open.len() > MAX_DEPTH {
                    return Err(error(start, "it is nested too deeply"));
                }
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { start, anchor, items }) = open.pop() else { continue };
                let start = items.first().map_or(start, |first| first.span.start.min(start));
                let span = start..items.last().map_or(start, |last| last.span.end.max(start));
                let content =
                    if event == Event::MappingEnd { table(items) } else { Content::Array(items) };
                (Node { span, content }, anchor)
            }
            Event::Scalar(value, style, anchor, _) => {
                let span = start..text.floor_char_boundary(start + value.len());
                let is_null =
                    style == TScalarStyle::Plain && ["", "~", "null"].contains(&value.as_str());
                (
                    Node {
                        span,
                        content: Content::Scalar(if is_null { Value::Null } else { value.into() }),
                    },
                    anchor,
                )
            }
            Event::Alias(anchor) => {
                let node = anchors
                    .get(&anchor)
                    .ok_or_else(|| error(start, "an alias stands inside its own anchor"))?;
                copies += size(node, 0).ok_or_else(|| error(start, "it is nested too deeply"))?;
                (Node { span: start..start, ..node.clone() }, 0)
            }
            _ => continue,
        };
        if anchor > 0 {
            copies += size(&node, 0).unwrap_or(MAX_COPIES);
            anchors.insert(anchor, node.clone());
        }
        if copies > MAX_COPIES {
            return Err(error(start, "its aliases copy too much"));
        }
        open.last_mut().map_or(&mut roots, |parent| &mut parent.items).push(node);
    }
}

/// `None` if it is too deep.
fn size(node: &Node, depth: usize) -> Option<usize> {
    let inner = node.members().iter().map(|it| &it.value).chain(node.items().into_iter().flatten());
    let inner: Option<usize> = inner.map(|it| size(it, depth + 1)).sum();
    inner
        .filter(|_| depth <= MAX_DEPTH)
        .map(|it| it + 1 + node.as_str().map_or(0, |it| it.len() / 100))
}

/// What `<<` brings in comes first, so that the table's own keys win.
fn table(items: Vec<Node>) -> Content {
    let (mut items, mut members) = (items.into_iter(), Vec::new());
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        if key.as_str() == Some("<<") {
            let tables = value.items().unwrap_or(std::slice::from_ref(&value));
            members.splice(..0, tables.iter().rev().flat_map(Node::members).cloned());
        } else {
            members.push(Member { key: key.text(), key_span: key.span, value });
        }
    }
    Content::Table(members)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse;

    #[test]
    fn values_keep_their_text_and_their_place() {
        let text = "é: &usual {cmd: node, port: 1.10}\nnotes:\n  <<: *usual\n  cmd: bun\n  envs:\n";
        let Ok(roots) = parse(text) else { panic!() };
        let notes = roots[0].get("notes").unwrap();
        assert_eq!(notes.value(), json!({ "cmd": "bun", "port": "1.10", "envs": null }));
        assert_eq!(&text[notes.get("cmd").unwrap().span.clone()], "bun");
        assert_eq!(&text[notes.get("port").unwrap().span.clone()], "1.10");
    }

    #[test]
    fn a_bomb_is_refused() {
        let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9));
        let laughs = "a0: &a0 x\n".to_owned() + &(1..20).map(level).collect::<String>();
        for bomb in [laughs, "- ".repeat(1000), "[".repeat(1000), "a: &a [*a]".into()] {
            assert!(parse(&bomb).is_err());
        }
    }
}
