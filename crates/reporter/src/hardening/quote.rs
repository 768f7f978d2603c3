//! Keeps untrusted text a single value, or a single comment.

use crate::inert::{escape_json, one_line};

const COMMENT_WIDTH: usize = 100;

/// Lines that start with `#`, as YAML, TOML, a shell and a Dockerfile all take them.
pub(super) fn comment(indent: usize, text: &str) -> String {
    let start = format!("{:indent$}# ", "");
    let options = textwrap::Options::new(COMMENT_WIDTH)
        .initial_indent(&start)
        .subsequent_indent(&start)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&one_line(text), options) + "\n"
}

/// A comment that says who needs a thing.
pub(super) fn needed_by(indent: usize, thing: &str, holders: &[String]) -> String {
    comment(indent, &format!("{thing}: needed by {}.", holders.join(", ")))
}

pub(super) fn json(text: &str) -> String {
    escape_json(&serde_json::Value::from(text).to_string())
}

/// A string in TOML or YAML, which unlike JSON have no surrogate pairs.
pub(super) fn string(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        ' '..='~' => letter.to_string(),
        _ => format!("\\U{:08X}", u32::from(letter)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Compose would fill in a `$`.
pub(super) fn compose(text: &str) -> String {
    string(&text.replace('$', "$$"))
}

/// One word for a shell, and on one line, since it may stand in a Dockerfile.
pub(super) fn word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-./:=,@+".contains(it);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", one_line(text).replace('\'', r"'\''"))
}

/// For `ENV` and `WORKDIR`, which would fill in a `$`.
pub(super) fn instruction(text: &str) -> String {
    let escaped = one_line(text).replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_kind_of_line_break_ends_a_comment_or_a_value() {
        let text = "a\nb\rc\u{85}d\u{2028}e\0 '\" $HOME \\";
        for quoted in [comment(0, text), string(text), word(text), instruction(text)] {
            assert!(quoted.trim_end().chars().all(|it| matches!(it, ' '..='~')), "{quoted}");
        }
        assert_eq!(compose("${A}"), r#""$${A}""#);
        assert_eq!(word("it's"), r"'it'\''s'");
        assert_eq!(instruction(r#"$A"\"#), r#""\$A\"\\""#);
    }
}
