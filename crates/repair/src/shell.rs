//! Turns a shell line into a list of arguments.

use mcpgate_model::Location;
use tree_sitter::Node;

use crate::source::{Source, arguments, descendants};
use crate::template::{Piece, expression, pieces};
use crate::{Candidate, Edit, exec_file};

/// Outside quotes, these make the shell do something that a list cannot.
const SYNTAX: &str = "|&;<>()$`\\*?[{~#\n";

/// Prose seldom has these.
const SHELL_SIGNS: [&str; 9] = ["|", " ~", "&", " >", "2>", " <", "$", "; ", " *"];

/// The functions that always use a shell: what to write up to the list, and what in place of the `)`.
const PYTHON_TWINS: [(&str, &str, &str); 4] = [
    ("asyncio.create_subprocess_shell", "asyncio.create_subprocess_exec(*", ""),
    ("os.system", "subprocess.call(", ""),
    ("os.popen", "subprocess.Popen(", ", stdout=subprocess.PIPE, text=True).stdout"),
    (
        "subprocess.getoutput",
        "subprocess.run(",
        ", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout.removesuffix(\"\\n\")",
    ),
];

type Word<'t> = Vec<Piece<'t>>;

/// With `--` before the caller's words where that can stand, and then without.
pub(crate) fn to_arguments(source: &Source, call: Node) -> Option<Vec<Candidate>> {
    let given = *arguments(call).first()?;
    let line = source.value_of(given)?;
    let words = split(&pieces(source, line.node)?)?;
    if !words.first()?.iter().all(|piece| piece.letter().is_some_and(|letter| letter != '=')) {
        return None;
    }
    let no_shell = match source.is_python {
        true => without_shell(source, call)?,
        false => exec_file::instead(source, call)?,
    };
    let candidate = |(as_text, marker): (bool, Option<usize>)| {
        let mut list: Vec<_> = words.iter().map(|word| item(source, word, as_text)).collect();
        if let Some(position) = marker {
            list.insert(position, "\"--\"".into());
        }
        let mut edits = no_shell.clone();
        if !source.is_python {
            edits.push(source.insert(given.start_byte(), format!("{}, ", list.remove(0))));
        }
        let replaced = if line.is_shared { given } else { line.node };
        edits.push(source.replace(replaced.byte_range(), format!("[{}]", list.join(", "))));
        edits
    };
    let markers = end_of_options(&words).map(Some).into_iter().chain([None]);
    Some(markers.flat_map(|marker| [(false, marker), (true, marker)]).map(candidate).collect())
}

/// For a line that is built in steps: Python splits it as a shell would, and runs nothing in it. No
/// text in the functions on its `way` may be meant for a shell.
pub(crate) fn split_late(
    source: &Source,
    call: Node,
    way: &[(&Source, &Location)],
) -> Option<Vec<Candidate>> {
    let needs_shell = |(source, place): &(&Source, &Location)| {
        let mut nodes = source.function_at(place).into_iter().flat_map(descendants);
        nodes.any(|it| {
            it.kind() == "string_content"
                && SHELL_SIGNS.iter().any(|sign| source.of(it).contains(sign))
        })
    };
    let line = *arguments(call).first().filter(|it| source.is_python && is_lookup(**it))?;
    let mut edits = without_shell(source, call).filter(|_| !way.iter().any(needs_shell))?;
    edits.push(source.replace(line.byte_range(), format!("shlex.split({})", source.of(line))));
    edits.extend(source.importing("import shlex"));
    Some(vec![edits])
}

/// A template makes text of a number, and a list does not.
fn item(source: &Source, word: &Word, as_text: bool) -> String {
    let text = expression(source, word);
    match word[..] {
        [Piece::Hole(_)] if as_text && source.is_python => format!("str({text})"),
        [Piece::Hole(_)] if as_text => format!("String({text})"),
        _ => text,
    }
}

/// Before the first word that the caller starts, if no option comes after it.
fn end_of_options(words: &[Word]) -> Option<usize> {
    let text = |word: &Word| word.iter().map_while(|piece| piece.letter()).collect::<String>();
    let first = words.iter().position(|word| matches!(word.first(), Some(Piece::Hole(_))))?;
    let is_open = words[first..].iter().all(|word| !text(word).starts_with('-'));
    (is_open && words.iter().all(|word| text(word) != "--")).then_some(first)
}

/// As a shell would, if all that it would do is split.
fn split<'t>(line: &[Piece<'t>]) -> Option<Vec<Word<'t>>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Word>, None);
    for &piece in line {
        match (piece, quote) {
            (Piece::Letter(letter), Some(open)) if letter == open => quote = None,
            (Piece::Letter('$' | '`' | '\\'), Some('"')) => return None,
            (Piece::Letter(' ' | '\t'), None) => words.extend(word.take()),
            (Piece::Letter(letter @ ('"' | '\'')), None) => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            (Piece::Letter(letter), None) if SYNTAX.contains(letter) => return None,
            // What is joined or chosen here is likely to be several words, or none.
            (Piece::Hole(value), None) if !is_lookup(value) => return None,
            _ => word.get_or_insert_default().push(piece),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

fn is_lookup(value: Node) -> bool {
    ["identifier", "attribute", "member_expression", "subscript", "subscript_expression"]
        .contains(&value.kind())
}

fn without_shell(source: &Source, call: Node) -> Option<Vec<Edit>> {
    let given = arguments(call);
    let is_shell = |it: &Node| source.field(*it, "name") == Some("shell");
    if let Some(pair) = given.windows(2).find(|pair| is_shell(&pair[1])) {
        return Some(vec![source.replace(pair[0].end_byte()..pair[1].end_byte(), "")]);
    }
    let callee = call.child_by_field_name("function")?;
    let (_, twin, ending) = PYTHON_TWINS.iter().find(|(name, ..)| source.of(callee) == *name)?;
    let module = twin.split('.').next()?;
    let mut edits = vec![source.replace(callee.start_byte()..given[0].start_byte(), *twin)];
    if !ending.is_empty() {
        let [line] = given[..] else { return None };
        edits.push(source.replace(line.end_byte()..call.end_byte(), *ending));
    }
    edits.extend(source.importing(&format!("import {module}")));
    Some(edits)
}
