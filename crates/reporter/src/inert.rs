//! Keeps untrusted text from acting on a terminal, a CI runner or the reader's eye.

use serde::Serialize;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// Asks for the colourful form of the character before it, as in many ordinary emoji.
const EMOJI_SELECTOR: char = '\u{fe0f}';

/// Makes text safe to print. Control and invisible characters are shown as escapes, and what a CI
/// runner would take for a command gets a backslash. Line breaks stay, and tabs become spaces.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for next in text.replace("\r\n", "\n").chars() {
        match next {
            '\n' => shown.push(next),
            '\t' => shown.push_str("    "),
            EMOJI_SELECTOR if shown.ends_with(|last: char| !last.is_ascii() && last != next) => {
                shown.push(next);
            }
            _ if is_hidden(next) => shown.extend(next.escape_default()),
            _ => shown.push(next),
        }
    }
    disarm(&shown)
}

/// As [`plain`], for a name or other text that must not start a line of its own.
pub fn one_line(text: &str) -> String {
    plain(&text.replace('\n', "\\n"))
}

/// Breaks runner commands: `::` at the start of a line, and `##[` anywhere. Joining and wrapping
/// inert pieces can form new ones, so a finished document goes through this again.
pub(crate) fn disarm(text: &str) -> String {
    let mut disarmed = String::with_capacity(text.len());
    for line in replace_command_brackets(text, "\\[").split_inclusive('\n') {
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        disarmed.extend([indent, if rest.starts_with("::") { "\\" } else { "" }, rest]);
    }
    disarmed
}

/// GitHub's `##[`, and the same with a word in it, as Azure Pipelines and TeamCity have.
pub(crate) fn replace_command_brackets(text: &str, replacement: &str) -> String {
    let mut replaced = String::with_capacity(text.len());
    for piece in text.split_inclusive('[') {
        let opens_command = |before: &&str| {
            before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##")
        };
        match piece.strip_suffix('[').filter(opens_command) {
            Some(before) => replaced.extend([before, replacement]),
            None => replaced.push_str(piece),
        }
    }
    replaced
}

/// Pretty JSON that is inert, and parses back to the same value.
pub(crate) fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("a report has only string keys");
    escape_json(&text) + "\n"
}

/// Everything that this replaces can occur only inside a string.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for next in replace_command_brackets(json, "\\u005b").chars() {
        if next != '\n' && is_hidden(next) {
            let mut units = [0; 2];
            escaped
                .extend(next.encode_utf16(&mut units).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(next);
        }
    }
    escaped
}

pub(crate) fn is_hidden(character: char) -> bool {
    use GeneralCategory as Category;
    match character {
        ' '..='~' => false,
        // Letters, marks and symbols by category, but drawn as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' => {
            true
        }
        '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' => true,
        '\u{e0100}'..='\u{e01ef}' => true,
        _ => matches!(
            character.general_category(),
            Category::Control
                | Category::Format
                | Category::PrivateUse
                | Category::Unassigned
                | Category::SpaceSeparator
                | Category::LineSeparator
                | Category::ParagraphSeparator
        ),
    }
}
