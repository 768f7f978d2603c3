//! Whether what is known of some input makes it harmless at the place where it lands.

use mcpgate_model::Flaw;

use super::assurance::{
    ABSOLUTE, DENIED_DETOUR, DENIED_WORD, DENIED_WRITE, DOT_SEGMENTS, OPTION, OTHER_SCHEME,
    OTHER_START, RELATIVE, SHELL_SYNTAX, WRITING_START,
};
use super::text::{HOLE, Taint, open_quote};
use crate::rules::model::{Mark, Sink};
use crate::{Guard, Weakness};

/// In a URL, input chooses the host, climbs the path, or is only in the query.
pub(super) fn flaw_at(flaw: Flaw, taint: &Taint) -> Option<Flaw> {
    if flaw == Flaw::UrlPath && taint.before.contains(['?', '#']) {
        return None;
    }
    if flaw != Flaw::Ssrf {
        return Some(flaw);
    }
    let after_scheme = taint.before.split_once("//").map(|(_, rest)| rest);
    match after_scheme.unwrap_or(&taint.before) {
        rest if rest.contains(['?', '#', '=']) => None,
        "" => Some(Flaw::Ssrf),
        rest if rest.contains('/') => Some(Flaw::UrlPath),
        _ if taint.is_whole() && taint.assurance.rules_out(RELATIVE) => Some(Flaw::UrlPath),
        // A base from the settings may hold the first separator.
        rest if rest.contains(HOLE) && !rest.ends_with([':', '@']) && after_scheme.is_none() => {
            Some(Flaw::UrlPath)
        }
        _ => Some(Flaw::Ssrf),
    }
}

pub(super) fn guard(flaw: Flaw, taint: &Taint, shape: &str) -> Guard {
    let known = taint.assurance;
    let own = match flaw {
        Flaw::Shell => shell(taint),
        Flaw::Argument => {
            sound_if(known.rules_out(OPTION) && (!taint.has(Mark::Words) || known.lacks(" ")))
        }
        Flaw::Code => quoted(taint, "\\", known.lacks("(") || known.lacks("a")),
        Flaw::Sql if taint.before.ends_with('[') && known.lacks("]") => Guard::Sound,
        Flaw::Sql => quoted(taint, "", known.lacks(" '(;") || known.lacks("a")),
        Flaw::Deserialization => Guard::None,
        Flaw::Line => sound_if(known.lacks("\n")),
        Flaw::Path => path(taint),
        Flaw::UrlPath => sound_if(known.rules_out(DOT_SEGMENTS)),
        Flaw::Ssrf => host(taint, shape),
    };
    match own {
        Guard::Sound => Guard::Sound,
        _ if matches!(flaw, Flaw::Path | Flaw::Ssrf) && known.is_swallowed() => {
            Guard::Broken(Weakness::SwallowedRefusal)
        }
        _ if known.clears(flaw) => Guard::Sound,
        _ if known.doubts(flaw) => Guard::Unjudged,
        other => other,
    }
}

/// What is left of a limit on a whole command, script or query that nothing else guards.
/// `is_enforced` says whether the database may be opened for reading alone.
pub(super) fn promise(
    flaw: Flaw,
    taint: &Taint,
    sink: Option<&Sink>,
    is_enforced: impl Fn() -> bool,
) -> Guard {
    let known = taint.assurance;
    let (has_start, has_list) = (known.rules_out(OTHER_START), known.rules_out(DENIED_WORD));
    let is_single = known.lacks(";") || sink.is_some_and(|sink| sink.single);
    let is_known = sink.is_some_and(|sink| sink.words.is_empty());
    match flaw {
        // With no syntax left, the line runs the allowed program and nothing else.
        Flaw::Shell if has_start && known.lacks(";&|`$\n") => Guard::None,
        Flaw::Shell if has_start => Guard::Broken(Weakness::OnlyStartChecked),
        Flaw::Sql if has_start && known.rules_out(WRITING_START) && is_single => Guard::None,
        Flaw::Sql
            if has_start
                && (has_list || is_enforced() || known.rules_out(WRITING_START) && !is_known) =>
        {
            Guard::Partial(Weakness::OnlyStartChecked)
        }
        Flaw::Sql if has_start => Guard::Broken(Weakness::OnlyStartChecked),
        Flaw::Sql
            if known.rules_out(DENIED_WRITE)
                && !known.rules_out(DENIED_DETOUR)
                && !is_enforced() =>
        {
            Guard::Broken(Weakness::WordsDenied)
        }
        Flaw::Shell | Flaw::Sql | Flaw::Code if has_list => Guard::Partial(Weakness::WordsDenied),
        _ => Guard::None,
    }
}

/// For a sink that opens a URL of any kind.
pub(super) fn scheme(taint: &Taint) -> Guard {
    let known = taint.assurance;
    match () {
        () if known.rules_out(OTHER_SCHEME) || known.lacks(":") => Guard::Sound,
        () if known.clears(Flaw::Ssrf) || known.clears(Flaw::Path) => Guard::Sound,
        () if known.doubts(Flaw::Ssrf) => Guard::Unjudged,
        () => Guard::None,
    }
}

fn sound_if(condition: bool) -> Guard {
    if condition { Guard::Sound } else { Guard::None }
}

fn shell(taint: &Taint) -> Guard {
    let known = taint.assurance;
    let cannot_substitute = known.lacks("`") && (known.lacks("$") || known.lacks("("));
    // Without `(`, a `$` runs nothing, but still expands the server's variables.
    let closed = if known.lacks("$") { Guard::Sound } else { Guard::Unjudged };
    // A backslash means nothing inside single quotes, so such a quote ends them.
    let is_open = |quote: &char| *quote != '\'' || !taint.has(Mark::Backslashed);
    match open_quote(&taint.before, "'\"").filter(is_open) {
        Some('\'') => sound_if(known.lacks("'")),
        Some(_) if cannot_substitute && known.lacks("\"") => closed,
        Some(_) => Guard::None,
        // A clean word at the start of the line still names the program.
        None if taint.before.is_empty() && !known.clears(Flaw::Shell) => Guard::None,
        None if known.rules_out(SHELL_SYNTAX) => Guard::Sound,
        None if cannot_substitute && known.lacks(";&|\n<>") => closed,
        None if cannot_substitute && known.lacks(";&|") => {
            Guard::Partial(Weakness::ShellSyntaxAllowed)
        }
        None => Guard::None,
    }
}

/// Inside quotes the input must not end them. Outside, it must be `is_plain`.
fn quoted(taint: &Taint, also: &str, is_plain: bool) -> Guard {
    match open_quote(&taint.before, "'\"`") {
        Some(quote) if taint.assurance.lacks(&format!("{quote}{also}")) => Guard::Sound,
        Some(quote) if taint.assurance.lacks(&quote.to_string()) => Guard::Unjudged,
        _ => sound_if(
            is_plain && (taint.assurance.lacks("'\"") || !taint.before.contains(['\'', '"'])),
        ),
    }
}

fn path(taint: &Taint) -> Guard {
    let known = taint.assurance;
    let has_base = !matches!(taint.before.as_str(), "" | "/");
    let weakness = known.weakness.map(|(weakness, _)| weakness);
    let stays_relative = known.rules_out(ABSOLUTE) || (has_base && !taint.has(Mark::Resets));
    match weakness {
        _ if known.rules_out(DOT_SEGMENTS) && stays_relative => Guard::Sound,
        Some(Weakness::CheckBeforeResolution) if known.rules_out(DOT_SEGMENTS) => Guard::Sound,
        Some(
            weakness @ (Weakness::PrefixWithoutSeparator
            | Weakness::CheckBeforeResolution
            | Weakness::DotsStrippedOnce
            | Weakness::DecodedAfterCheck),
        ) => Guard::Broken(weakness),
        _ if known.rules_out(DOT_SEGMENTS) && has_base => {
            Guard::Broken(Weakness::AbsolutePathAllowed)
        }
        _ if known.rules_out(DOT_SEGMENTS) => Guard::Partial(Weakness::AbsolutePathAllowed),
        _ => Guard::None,
    }
}

fn host(taint: &Taint, shape: &str) -> Guard {
    let known = taint.assurance;
    let is_subdomain =
        shape.split_once("//").is_some_and(|(_, rest)| rest.contains(&format!("{HOLE}.")));
    match known.weakness.map(|(weakness, _)| weakness) {
        _ if is_subdomain && known.lacks("/") => Guard::Sound,
        _ if taint.before.is_empty() && known.lacks("/:.") => Guard::Sound,
        Some(
            weakness @ (Weakness::UrlCheckedAsText
            | Weakness::HostWithoutBoundary
            | Weakness::HostNotResolved),
        ) => Guard::Broken(weakness),
        // The prefix comes from the settings, and may or may not end in a separator.
        Some(Weakness::PrefixWithoutSeparator) => Guard::Unjudged,
        _ => Guard::None,
    }
}
