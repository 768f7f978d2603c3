//! Where input stands in the query, shell line, code or path that a sink is given.

use mcpgate_model::Flaw;
use regex::regex;

use super::text::{HOLE, Taint, Text, open_quote};
use crate::rules::model::Mark;
use crate::{Position, Rules};

pub(super) fn position(flaw: Flaw, taint: &Taint, text: &Text, rules: &Rules) -> Position {
    match flaw {
        Flaw::Path => in_path(taint, text),
        // What was cut out of a text, or went through unknown code, may have lost what was before it.
        _ if taint.before.trim().is_empty() => {
            let is_cut = !taint.is_whole() || taint.separator.is_some();
            if is_cut || taint.has(Mark::Verdict) { Position::Open } else { Position::Whole }
        }
        Flaw::Sql => in_query(&taint.before),
        Flaw::Shell => in_shell_line(&taint.before, rules),
        Flaw::Code => in_code(&taint.before),
        _ => Position::Open,
    }
}

/// Of two ways in which one parameter reaches one sink, the one that decides.
pub(super) fn decisive(flaw: Flaw, first: Position, second: Position) -> Position {
    match (first, second) {
        // A folder that the caller may go without is a default, and no promise.
        (Position::Whole, _) | (_, Position::Whole) if flaw == Flaw::Path => Position::Whole,
        _ => first.min(second),
    }
}

fn in_query(before: &str) -> Position {
    let before = regex!(r"(?s)--[^\n]*\n|/\*.*?\*/").replace_all(before, " ");
    if open_quote(&before, "'\"`").is_some() {
        return Position::Inside;
    }
    let statement = before.rsplit(';').next().unwrap_or_default().trim();
    let takes_statement = regex!(
        r"(?isx)
        (\bexplain|^profile) (\s*\([^()]*\) | \s+(analy[sz]e|verbose|query|plan|for|extended|format\s*=\s*\w+) | \s*\x01)* $
        | (\bfrom|\bas|^copy) \s*\($
        | ^(create|declare|prepare)\b .* \b(as|for)$
        | ^use\s+\S+$"
    );
    match statement {
        _ if statement.is_empty() || takes_statement.is_match(statement) => Position::Framed,
        _ if statement.chars().all(|c| c == HOLE || c == '(' || c.is_whitespace()) => {
            Position::Open
        }
        _ => Position::Inside,
    }
}

/// A command may follow separators, assignments, programs that only wrap it, and a shell's `-c`.
fn in_shell_line(before: &str, rules: &Rules) -> Position {
    let is_break = |&(at, c): &(usize, char)| {
        ";&|\n(".contains(c) && open_quote(&before[..at], "'\"").is_none()
    };
    let command = before.char_indices().rfind(is_break).map_or(before, |(at, _)| &before[at + 1..]);
    let (mut rest, mut program) = (command.trim_start(), None);
    while let Some((word, later)) = rest.split_once(char::is_whitespace) {
        let row = rules.program(word).filter(|row| row.wraps || !row.shell.is_empty());
        let is_option = word.starts_with(|c: char| c == '-' || c == HOLE || c.is_numeric());
        match program.or(row) {
            _ if row.is_some() => program = row,
            Some(shell) if shell.shell.iter().any(|option| option == word) => {
                return in_shell_line(later.trim_start().trim_start_matches(['\'', '"']), rules);
            }
            Some(_) if is_option => {}
            _ if word.starts_with(HOLE) => return Position::Open,
            _ if regex!(r"^(\w+=.*|[{!]|exec|eval|time|then|do)$").is_match(word) => {}
            _ => return Position::Inside,
        }
        rest = later.trim_start();
    }
    match rest {
        "" if program.is_none_or(|program| program.wraps) => Position::Framed,
        _ if rest.starts_with(HOLE) => Position::Open,
        _ => Position::Inside,
    }
}

/// Code is wrapped in too many ways to list, so only a literal or an operand is known to be data.
fn in_code(before: &str) -> Position {
    let line = before.rsplit('\n').next().unwrap_or_default().trim_end();
    let is_script = regex!(r#"(?-u)(\b(eval|exec|compile|Function)\(\s*r?['"`]+|'''|""")$"#);
    let is_operand =
        line.ends_with(['*', '+', '-', '/', '%', '.', '<', '[']) || line.ends_with("==");
    match open_quote(line, "'\"`") {
        Some(_) if !is_script.is_match(line) => Position::Inside,
        None if is_operand => Position::Inside,
        _ => Position::Open,
    }
}

/// A path that starts with input is the caller's choice.
fn in_path(taint: &Taint, text: &Text) -> Position {
    let Some((folder, stem)) = taint.before.rsplit_once('/') else {
        return if taint.before.is_empty() { Position::Whole } else { Position::Open };
    };
    let is_free = |other: &Taint| other.before.is_empty() && !other.assurance.clears(Flaw::Path);
    // The caller may choose the project, and still be held to a named folder in it.
    let is_unnamed = |it: &Taint| {
        let folder = it.before.rsplit_once('/').map_or("", |(folder, _)| folder);
        it.subject == taint.subject && folder.chars().next_back().is_none_or(|last| last == HOLE)
    };
    let is_chosen = text.taints.iter().any(is_unnamed) && text.taints.iter().any(is_free);
    // `notes/day-/../..` leads nowhere, unless the dots are collapsed before the path is opened.
    let can_climb = stem.is_empty() || taint.has(Mark::Normal);
    // `resolve(base, path)` is also how a path is made absolute, wherever the server runs.
    let is_resolved = taint.has(Mark::Absolute) && taint.has(Mark::Resets);
    let is_base = folder.contains(char::is_alphanumeric) || folder.contains(HOLE) && !is_resolved;
    if is_base && can_climb && !is_chosen { Position::Inside } else { Position::Open }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Position::{Framed, Inside, Open};

    #[test]
    fn a_statement_starts_only_where_the_query_has_room_for_one() {
        for (before, expected) in [
            ("EXPLAIN ", Framed),
            ("explain (format json, analyze) ", Framed),
            ("EXPLAIN QUERY PLAN ", Framed),
            ("SELECT count(*) FROM (\n", Framed),
            ("WITH rows AS (", Framed),
            ("CREATE VIEW \u{1} AS ", Framed),
            ("BEGIN READ ONLY; ", Framed),
            ("/* the caller's */ ", Framed),
            ("\u{1} ", Open),
            ("SELECT * FROM ", Inside),
            ("SELECT reset();\u{1}EXPLAIN (\u{1}) ", Framed),
            ("SELECT a AS ", Inside),
            ("SELECT * FROM t WHERE id IN (", Inside),
            ("EXPLAIN SELECT * FROM t WHERE ", Inside),
            ("SELECT * FROM t WHERE a LIKE '%;", Inside),
        ] {
            assert_eq!(in_query(before), expected, "{before}");
        }
    }

    #[test]
    fn a_command_starts_only_where_the_line_has_room_for_one() {
        let rules = Rules::load(&[]).unwrap();
        for (before, expected) in [
            ("cd \"\u{1}\" && ", Framed),
            ("source env/bin/activate; CI=1 ", Framed),
            ("timeout \u{1} sudo -n ", Framed),
            ("/bin/bash -lc 'cd /srv && ", Framed),
            ("\u{1} -c ", Open),
            ("helm ", Inside),
            ("sudo systemctl status ", Inside),
            ("bash scripts/", Inside),
            ("bash ", Inside),
            ("sh -c \"grep ", Inside),
            ("echo 'a; ", Inside),
            ("NAME=", Inside),
            ("docker exec box sh -c '", Inside),
        ] {
            assert_eq!(in_shell_line(before, &rules), expected, "{before}");
        }
    }
}
