//! Turns the values that are spliced into a statement into bound ones, and quotes the names.

use tree_sitter::Node;

use crate::Candidate;
use crate::source::{Source, arguments};
use crate::template::{Piece, expression, pieces};

/// A word of a driver's import, and its placeholder. A decoy database takes any placeholder, so
/// trying them in turn would not tell the right one.
const PYTHON_DRIVERS: [(&str, &str); 4] =
    [("sqlite", "?"), ("psycopg", "%s"), ("mysql", "%s"), ("asyncpg", "$")];
const NODE_DRIVERS: [(&str, &str); 5] =
    [("sqlite", "?"), ("mysql", "?"), ("mariadb", "?"), ("\"pg\"", "$"), ("'pg'", "$")];
/// After these, a bare hole is a value and not a name.
const BEFORE_VALUE: [&str; 6] = ["=", "<", ">", " like", " limit", " offset"];

/// After these, it is a table's name.
const BEFORE_NAME: [&str; 8] =
    [" from", " join", " into", " table", " exists", "update", "describe", "_info("];
/// The databases in which quotes leave the meaning of a name as it is. PostgreSQL would mind its case.
const NAME_QUOTES: [(&str, &str); 3] = [("sqlite", "\""), ("mysql", "`"), ("mariadb", "`")];

/// `sources` are the files on the way to the call, one of which imports the driver.
pub(crate) fn bound(source: &Source, call: Node, sources: &[Source]) -> Option<Vec<Candidate>> {
    let drivers = if source.is_python { &PYTHON_DRIVERS[..] } else { &NODE_DRIVERS };
    let (placeholder, given) = (of_driver(drivers, sources)?, *arguments(call).first()?);
    let statement = source.value_of(given)?;
    let (text, values) = separate(source, &pieces(source, statement.node)?, placeholder)?;
    let replaced = if statement.is_shared { given } else { statement.node };
    let rewritten = source.replace(replaced.byte_range(), expression(source, &text));
    let list = values.join(", ");
    let passing = |call: Node, text: String| {
        let (last, end) = (arguments(call).pop(), call.end_byte() - 1);
        let place = last.map_or(end, |last| last.end_byte());
        vec![rewritten.clone(), source.insert(place, text)]
    };
    if source.method(call).is_some_and(|(_, name)| source.of(name) == "prepare") {
        let run = call.parent()?.parent().filter(|run| source.method(*run).is_some())?;
        return arguments(run).is_empty().then(|| vec![passing(run, list)]);
    }
    let text = match (source.is_python, placeholder, values.len()) {
        (true, "$", _) => format!(", {list}"),
        (true, _, 1) => format!(", ({list},)"),
        (true, ..) => format!(", ({list})"),
        (false, ..) => format!(", [{list}]"),
    };
    // Anything after the statement but a callback may be values that are bound already.
    let is_callback = |it: &Node| it.kind().contains("function");
    let edits = vec![rewritten.clone(), source.insert(given.end_byte(), text)];
    arguments(call)[1..].iter().all(is_callback).then(|| vec![edits])
}

/// A table's name cannot be bound. It is quoted, as is that of a database before its dot.
pub(crate) fn named(source: &Source, call: Node, sources: &[Source]) -> Option<Vec<Candidate>> {
    let (quote, statement) =
        (of_driver(&NAME_QUOTES, sources)?, source.value_of(*arguments(call).first()?)?);
    let mut text = pieces(source, statement.node)?;
    let at = text.iter().position(|piece| piece.letter().is_none())?;
    let (after, Some(Piece::Hole(name))) = (text.split_off(at + 1), text.pop()) else {
        return None;
    };
    let is_alone = after.iter().all(|piece| piece.letter().is_some());
    if !is_alone || !ends_with_any(&text, &BEFORE_NAME) {
        return None;
    }
    let mark = || quote.chars().map(Piece::Letter);
    let before = expression(source, &text.into_iter().chain(mark()).collect::<Vec<_>>());
    let after = expression(source, &mark().chain(after).collect::<Vec<_>>());
    let (as_text, replace) =
        if source.is_python { ("str", "replace") } else { ("String", "replaceAll") };
    let name = format!(
        "{as_text}({}).{replace}('{quote}', '{quote}{quote}').{replace}('.', '{quote}.{quote}')",
        source.of(name)
    );
    Some(vec![vec![
        source.replace(statement.node.byte_range(), format!("{before} + {name} + {after}")),
    ]])
}

/// What the rows say of the drivers that are imported, if they agree.
fn of_driver(drivers: &[(&str, &'static str)], sources: &[Source]) -> Option<&'static str> {
    let imports = sources.iter().flat_map(|file| file.imports().map(|node| file.of(node)));
    let mut used = imports.flat_map(|line| drivers.iter().filter(|(word, _)| line.contains(word)));
    let (_, first) = used.next()?;
    used.all(|(_, other)| other == first).then_some(first)
}

/// The statement with placeholders, and the expressions to bind to them.
fn separate<'t>(
    source: &Source,
    statement: &[Piece<'t>],
    placeholder: &str,
) -> Option<(Vec<Piece<'t>>, Vec<String>)> {
    let (mut text, mut values, mut rest) = (Vec::new(), Vec::new(), statement);
    while let Some(first) = rest.first() {
        let (length, value) = match first {
            Piece::Letter('\'') => {
                let inside = rest[1..].iter().position(|piece| piece.letter() == Some('\''))?;
                let literal = &rest[1..=inside];
                (inside + 2, literal.iter().any(|it| it.letter().is_none()).then_some(literal))
            }
            Piece::Hole(_) => (1, ends_with_any(&text, &BEFORE_VALUE).then_some(&rest[..1])),
            Piece::Letter(_) => (1, None),
        };
        let (taken, after) = rest.split_at(length);
        rest = after;
        let Some(value) = value else {
            for piece in taken {
                let is_doubled = placeholder == "%s" && piece.letter() == Some('%');
                text.extend(std::iter::repeat_n(*piece, 1 + usize::from(is_doubled)));
            }
            continue;
        };
        values.push(expression(source, value));
        let number = if placeholder == "$" { values.len().to_string() } else { String::new() };
        text.extend(placeholder.chars().chain(number.chars()).map(Piece::Letter));
    }
    (!values.is_empty()).then_some((text, values))
}

fn ends_with_any(before: &[Piece], endings: &[&str]) -> bool {
    let text: String = before.iter().map(|piece| piece.letter().unwrap_or('_')).collect();
    let text = text.trim_end().replace('\n', " ").to_lowercase();
    endings.iter().any(|ending| text.ends_with(ending))
}
