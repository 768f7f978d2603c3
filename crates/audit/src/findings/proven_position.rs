//! Where a parameter stands in what its tool runs, going by the probe that worked.

use mcpgate_core_analysis::Position;
use mcpgate_model::{Call, Flaw, Proof};
use regex::regex;
use serde_json::Value;

/// `in_source` is the position of the flow behind the proof, if there is one.
pub(super) fn position(
    parameter: &str,
    flaw: Flaw,
    evaded: bool,
    proof: &Proof,
    in_source: Option<Position>,
) -> Position {
    let sent = proof.calls.iter().find_map(|call| argument(call, parameter));
    let harmless = proof.control.as_ref().and_then(|call| argument(call, parameter));
    judge(flaw, evaded, sent.unwrap_or_default(), harmless.unwrap_or_default(), in_source)
}

fn judge(
    flaw: Flaw,
    evaded: bool,
    sent: &str,
    harmless: &str,
    in_source: Option<Position>,
) -> Position {
    let added = sent.strip_prefix(harmless).unwrap_or_default();
    let ends_a_literal = added.starts_with(['\'', '"', '`']);
    let is_statement = regex!(
        r"(?i-u)^\s*(select|with|insert|update|delete|create|alter|drop|explain|show|pragma|match)\s"
    );
    match (flaw, in_source) {
        // A tool that refuses the plain command and falls to a disguised one was meant to run less.
        (Flaw::Shell, _) if evaded => Position::Inside,
        (Flaw::Shell, _) => Position::Whole,
        (Flaw::Sql | Flaw::Code, _) if ends_a_literal => Position::Inside,
        (Flaw::Sql, Some(Position::Open) | None) if !evaded => Position::Whole,
        (Flaw::Sql, None) if is_statement.is_match(sent) => Position::Framed,
        (Flaw::Sql, None) => Position::Inside,
        (_, Some(position)) => position,
        (Flaw::Code, None) if !evaded => Position::Whole,
        (_, None) => Position::Open,
    }
}

/// Of a list, the first item is the one that is probed.
fn argument<'a>(call: &'a Call, parameter: &str) -> Option<&'a str> {
    let pointer = format!("/{}", parameter.replace("[]", ".0").replace('.', "/"));
    call.arguments.pointer(&pointer).and_then(Value::as_str)
}

#[cfg(test)]
mod tests {
    use Position::{Framed, Inside, Open, Whole};

    use super::*;

    #[test]
    fn the_probe_that_worked_tells_what_it_broke_out_of() {
        for (flaw, evaded, sent, harmless, in_source, expected) in [
            (Flaw::Sql, false, "SELECT 2*3", "demo", None, Whole),
            (Flaw::Sql, false, "SELECT 2*3", "1", Some(Inside), Inside),
            (Flaw::Sql, true, "SELECT 1' AND 'a'='a", "SELECT 1", None, Inside),
            (Flaw::Sql, true, "SELECT 1' AND 'a'='a", "SELECT 1", Some(Whole), Inside),
            (Flaw::Sql, true, "SELECT 1 /* a */ -- a", "SELECT 1", None, Framed),
            (Flaw::Sql, true, "7 /* a */ -- a", "7", None, Inside),
            (Flaw::Sql, true, "(SELECT 2*3)", "SELECT 1", None, Inside),
            (Flaw::Code, true, "1'+str(run())+'", "1", None, Inside),
            (Flaw::Code, true, "escape()", "1", None, Open),
            (Flaw::Code, false, "run()", "1", Some(Inside), Inside),
            (Flaw::Shell, true, "ls;marker;", "ls", Some(Whole), Inside),
            (Flaw::Shell, false, "marker", "ls", Some(Open), Whole),
        ] {
            assert_eq!(judge(flaw, evaded, sent, harmless, in_source), expected, "{sent}");
        }
    }
}
