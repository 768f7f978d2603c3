//! What each outcome of a check proves about the input.

use mcpgate_model::Flaw;
use regex::regex;

use super::Operation;
use super::text::promised;
use crate::Weakness;
use crate::engine::assurance::{
    ABSOLUTE, Assurance, DENIED, DOT_SEGMENTS, OPTION, OTHER_SCHEME, OTHER_START, OUTSIDE,
    RELATIVE, STRUCTURE, WRITING_START,
};
use crate::engine::fact::{self, Fact, Test};
use crate::engine::pattern::refused_text;
use crate::engine::text::{HOLE, Taint};
use crate::engine::value::Value;
use crate::ir::name;
use crate::rules::model::Mark;
use crate::source::Site;

pub(super) const NOTHING: Assurance = Assurance::NONE;

/// What one outcome of a check means for one piece of input, and the other outcome.
pub(super) type Outcomes = (Assurance, Assurance);

pub(super) fn judge(subject: &Value, check: impl Fn(&Taint) -> Outcomes) -> Test {
    let (mut yes, mut no) = (Vec::new(), Vec::new());
    for taint in subject.taints() {
        let outcomes = check(taint);
        for (facts, outcome) in [(&mut yes, outcomes.0), (&mut no, outcomes.1)] {
            fact::add(facts, &[fact::about(taint, outcome)]);
            fact::add(facts, of_whole(taint, outcome).as_slice());
        }
    }
    Test::new(yes, no)
}

/// A check of a text's first word, or of a URL's scheme, speaks of all of it.
pub(in crate::engine) fn of_whole(taint: &Taint, outcome: Assurance) -> Option<Fact> {
    let (whole, part) = taint.subject.part.split_at_checked(1).filter(|it| !it.1.is_empty())?;
    let is_first =
        [" 0/", " next/", " shift/", "match/", "/pop/"].iter().any(|it| part.starts_with(it));
    let bits = match () {
        () if taint.has(Mark::Scheme) => OTHER_SCHEME,
        () if is_first || !outcome.clears(Flaw::Shell) => OTHER_START | WRITING_START,
        () => 0,
    };
    let denied = if outcome.clears(Flaw::Shell) { 0 } else { DENIED };
    let subject = fact::Subject { part: name(whole), ..taint.subject };
    Some(outcome.masked(bits | denied))
        .filter(|it| !it.is_empty())
        .map(|it| Fact::Checked(subject, it))
}

/// The text lacks this, which counts as a deny-list if it is a word.
pub(super) fn denied(text: &str) -> Assurance {
    let is_word = text.len() > 1 && text.contains(char::is_alphabetic) || text.contains(HOLE);
    if is_word { Assurance::denying(text) } else { NOTHING }
}

pub(super) fn confinement(subject: &Value, site: Site) -> Test {
    with_refusals(judge(subject, |taint| (within(taint, site), NOTHING)))
}

/// Where one outcome confines a path or a host, marks the other as its refusal.
pub(super) fn with_refusals(mut test: Test) -> Test {
    let refusals = |accepted: &Option<Vec<Fact>>| -> Vec<Fact> {
        let refusal = |fact: &Fact| match fact {
            Fact::Checked(subject, assurance) => {
                Some(Fact::Refused(*subject, assurance.confined_at?))
            }
            _ => None,
        };
        accepted.iter().flatten().filter_map(refusal).collect()
    };
    let (of_yes, of_no) = (refusals(&test.yes), refusals(&test.no));
    test.no.iter_mut().for_each(|facts| fact::add(facts, &of_yes));
    test.yes.iter_mut().for_each(|facts| fact::add(facts, &of_no));
    test
}

pub(super) fn tested(op: &Operation) -> Test {
    let passed = |taint: &Taint| match op.row.marks.contains(&Mark::Public) {
        true if taint.has(Mark::Address) => Assurance::confining_host(op.call.site),
        true => Assurance::weak(Weakness::HostNotResolved, op.call.site),
        // A way from a base that is not absolute says only that both are on one drive.
        false if taint.has(Mark::FromBase) && op.row.clears.is_empty() => NOTHING,
        false => promised(op.row),
    };
    let test = with_refusals(judge(op.operand(0), |taint| (passed(taint), NOTHING)));
    if op.row.negated { test.negated() } else { test }
}

/// Asking a value's type is no choice of the caller's to hold against a check.
pub(super) fn type_of(subject: &Value) -> Value {
    let harmless: Vec<_> =
        subject.taints().filter(|t| t.is_raw).map(|t| fact::about(t, Assurance::TOTAL)).collect();
    subject.map(|subject| match subject {
        Value::Str(_) => Value::text("string"),
        Value::Closure(_) => Value::text("function"),
        _ if harmless.is_empty() => Value::Unknown,
        _ => {
            let scalars =
                ["number", "boolean", "undefined"].map(|kind| Value::text(kind).given(&harmless));
            let is_flat =
                |it: &Taint| it.assurance.rules_out(STRUCTURE) && !it.assurance.clears(Flaw::Shell);
            let object = (!subject.taints().all(is_flat)).then(|| Value::text("object"));
            Value::any([Value::text("string")].into_iter().chain(object).chain(scalars))
        }
    })
}

fn within(taint: &Taint, site: Site) -> Assurance {
    match (taint.has(Mark::Normal), taint.has(Mark::Ancestor)) {
        (false, _) => Assurance::weak(Weakness::CheckBeforeResolution, site),
        (true, true) => Assurance::clearing(&[Flaw::Path]),
        (true, false) => Assurance::confining(Flaw::Path, site).and(Assurance::excluding(OUTSIDE)),
    }
}

/// A host that is not like `text`. Only a test for a local host says that those are to be kept out.
pub(super) fn host_denied(taint: &Taint, text: &str, site: Site) -> Assurance {
    let is_local = regex!(r"(?i)localhost|\b(127|10|169|192)\\?\.|::1|\.(local|internal)\b");
    match taint.has(Mark::Address) {
        true => Assurance::doubting(&[Flaw::Ssrf]),
        false if is_local.is_match(text) => Assurance::weak(Weakness::HostNotResolved, site),
        false => NOTHING,
    }
}

/// A resolved path never holds `..`, wherever it leads. The way from a base does.
pub(super) fn unless_vacuous(taint: &Taint, refused: Assurance) -> Assurance {
    let is_normal = taint.has(Mark::Normal) || taint.has(Mark::FromBase);
    let refused = if is_normal { refused.of_normal_path() } else { refused };
    match refused.rules_out(DOT_SEGMENTS) && !refused.lacks(".") {
        true if taint.has(Mark::FromBase) => refused.and(Assurance::clearing(&[Flaw::Path])),
        true if taint.has(Mark::Absolute)
            || (taint.has(Mark::Normal) && !taint.before.is_empty()) =>
        {
            NOTHING
        }
        _ => refused,
    }
}

/// The working folder is known as `.`, and the home folder as `~`. Beside a path that is absolute, or
/// was joined to one of them, those are no characters.
fn is_short_for_folder(taint: &Taint, text: &str) -> bool {
    let is_short = |path: &str| matches!(path.split('/').next(), Some("." | "~"));
    is_short(text)
        && !taint.has(Mark::FromBase)
        && (taint.has(Mark::Absolute) || is_short(&taint.before))
}

pub(super) fn starts_with(taint: &Taint, prefix: &str, site: Site) -> Outcomes {
    let at_start =
        |bits| if taint.before.is_empty() { Assurance::excluding(bits) } else { NOTHING };
    let not_an_option = if prefix.starts_with(['-', HOLE]) { NOTHING } else { at_start(OPTION) };
    let is_folder = prefix.len() > 1 && prefix.starts_with('/')
        || prefix.contains(HOLE)
        || is_short_for_folder(taint, prefix);
    let accepted = match prefix.split_once("://") {
        _ if taint.has(Mark::Host) => return (NOTHING, host_denied(taint, prefix, site)),
        Some((_, "")) => NOTHING,
        Some((_, rest)) if rest.contains(['/', '?']) => Assurance::confining_host(site),
        Some(_) => Assurance::weak(Weakness::UrlCheckedAsText, site),
        None if taint.has(Mark::Components) && prefix != ".." => within(taint, site),
        None if is_folder && prefix.ends_with('/') => {
            within(taint, site).and(Assurance::clearing(&[Flaw::Ssrf]))
        }
        None if is_folder => Assurance::weak(Weakness::PrefixWithoutSeparator, site),
        None => NOTHING,
    };
    let refused = match prefix {
        // Each word is checked, so a space starts no new one.
        "-" if taint.has(Mark::Words) => at_start(OPTION).and(Assurance::without(" ")),
        "-" => at_start(OPTION),
        "/" if !taint.has(Mark::FromBase) => at_start(ABSOLUTE),
        "." | ".." | "../" if taint.has(Mark::FromBase) => {
            Assurance::confining(Flaw::Path, site).and(Assurance::excluding(OUTSIDE))
        }
        "." | ".." | "../" if taint.has(Mark::Normal) && !is_folder => {
            unless_vacuous(taint, Assurance::excluding(DOT_SEGMENTS))
        }
        _ => NOTHING,
    };
    let start = match prefix {
        _ if !taint.before.is_empty() => NOTHING,
        _ if prefix.starts_with('/') => Assurance::excluding(RELATIVE),
        _ if prefix.starts_with("http") => Assurance::excluding(OTHER_SCHEME),
        _ if prefix.starts_with(|c: char| c.is_alphabetic() || c == HOLE) => {
            Assurance::starting_with([prefix])
        }
        _ => NOTHING,
    };
    (accepted.and(not_an_option).and(start), refused.and(denied(prefix)))
}

pub(super) fn ends_with(taint: &Taint, suffix: &str, site: Site) -> Outcomes {
    match (taint.has(Mark::Host), suffix.starts_with('.')) {
        (true, true) => (Assurance::confining_host(site), host_denied(taint, suffix, site)),
        (true, false) if suffix.starts_with(HOLE) => {
            (Assurance::doubting(&[Flaw::Ssrf]), host_denied(taint, suffix, site))
        }
        // Such as the bracket that closes an IPv6 address.
        (true, false) if !suffix.contains(char::is_alphanumeric) => (NOTHING, NOTHING),
        (true, false) => {
            (Assurance::weak(Weakness::HostWithoutBoundary, site), host_denied(taint, suffix, site))
        }
        // Code that sees to a resolved path's last separator may keep its bases that way too.
        (false, _) if suffix == "/" && taint.has(Mark::Absolute) => {
            (Assurance::doubting(&[Flaw::Path]), Assurance::doubting(&[Flaw::Path]))
        }
        (false, _) => (NOTHING, NOTHING),
    }
}

/// The input holds `text`.
pub(super) fn holds(taint: &Taint, text: &str, site: Site) -> Outcomes {
    let labels = text.rsplit('/').next().unwrap_or(text).rsplit_once('.');
    let is_domain = labels.is_some_and(|(name, top)| {
        name.len() > 1 && top.len() > 1 && top.chars().all(char::is_alphabetic)
    });
    match text {
        _ if taint.has(Mark::Ancestor) => (within(taint, site), NOTHING),
        _ if taint.has(Mark::Host) && is_domain => {
            (Assurance::weak(Weakness::HostWithoutBoundary, site), host_denied(taint, text, site))
        }
        _ if taint.has(Mark::Host) => (NOTHING, host_denied(taint, text, site)),
        _ if is_domain => (Assurance::weak(Weakness::UrlCheckedAsText, site), NOTHING),
        _ if text.contains(HOLE) => (NOTHING, Assurance::unread(false)),
        _ => (NOTHING, unless_vacuous(taint, refused_text(text)).and(denied(text))),
    }
}

pub(super) fn equal_to(taint: &Taint, text: &str, site: Site) -> Outcomes {
    let is_character = taint.is_item() && taint.before.is_empty() && !taint.has(Mark::Normal);
    match () {
        () if taint.has(Mark::SharedText) => {
            (Assurance::weak(Weakness::PrefixWithoutSeparator, site), NOTHING)
        }
        () if taint.has(Mark::Ancestor) && (text == "." || text.contains(['/', HOLE])) => {
            (within(taint, site), NOTHING)
        }
        () if taint.has(Mark::Host) => {
            (Assurance::confining_host(site), host_denied(taint, text, site))
        }
        () if text == ".." && taint.separator.is_some() => {
            (Assurance::TOTAL, unless_vacuous(taint, refused_text(text)))
        }
        () if text.len() == 1 && !text.contains(HOLE) && is_character => {
            (Assurance::among(text), refused_text(text))
        }
        () if taint.is_whole() => (Assurance::TOTAL, NOTHING),
        () => (Assurance::one_of([text]), denied(text)),
    }
}

/// What comparing one character says of the whole: `x[0] != "-"`, `path[base.length] == "/"`.
pub(super) fn with_whole(mut test: Test, input: &Value, text: &str) -> Test {
    for taint in input.taints().filter(|taint| taint.subject.part.len() > 1) {
        let whole = fact::Subject { part: name(&taint.subject.part[..1]), ..taint.subject };
        let is_first = taint.subject.part[1..].starts_with("0/");
        let (side, assurance) = match text {
            "-" if is_first => (&mut test.no, Assurance::excluding(OPTION)),
            "/" if is_first => (&mut test.no, Assurance::excluding(ABSOLUTE)),
            ".." if taint.has(Mark::FromBase) && taint.subject.part[1..].starts_with("/0") => {
                (&mut test.no, Assurance::clearing(&[Flaw::Path]))
            }
            "/" => (&mut test.yes, Assurance::doubting(&[Flaw::Path])),
            _ => continue,
        };
        side.iter_mut().for_each(|facts| facts.push(Fact::Checked(whole, assurance)));
    }
    test
}
