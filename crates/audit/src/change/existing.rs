//! Tells a change's new findings from those that the base has too.

use std::cmp::Reverse;

use mcpgate_model::{Finding, Status};

/// Each of the base's findings excuses at most one, and none that is more severe.
pub(super) fn mark_existing(findings: &mut [Finding], earlier: &[Finding]) {
    let mut pairs = Vec::new();
    for (now, finding) in findings.iter().enumerate() {
        let alike = earlier.iter().enumerate().filter(|(_, old)| excuses(old, finding));
        pairs.extend(alike.map(|(then, old)| (Reverse(likeness(old, finding)), now, then)));
    }
    pairs.sort();
    let mut is_spent = vec![false; earlier.len()];
    for (_, now, then) in pairs {
        if !is_spent[then] && findings[now].status == Status::New {
            (is_spent[then], findings[now].status) = (true, Status::Existing);
        }
    }
}

fn excuses(old: &Finding, new: &Finding) -> bool {
    let is_flow = !old.steps.is_empty() && !new.steps.is_empty();
    // A sequence's proof has taken the place of what the source shows at its sink.
    let line = |it: &Finding| Some(it.location.excerpt.as_ref()?.text.trim().to_owned());
    let is_its_proof = old.proof.as_ref().is_some_and(|proof| !proof.later_steps().is_empty())
        && new.proof.is_none()
        && line(old) == line(new);
    (&old.rule, old.entry, &old.tool, &old.parameter)
        == (&new.rule, new.entry, &new.tool, &new.parameter)
        && new.severity <= old.severity
        && (old.subject == new.subject
            || is_flow && (is_its_proof || is_same_call(&old.subject, &new.subject)))
}

/// Of twins, this picks the one that was there before, so that the other gets the annotation.
fn likeness(old: &Finding, new: &Finding) -> impl Ord + use<> {
    let lines = |finding: &Finding| {
        let excerpts = finding.steps.iter().filter_map(|step| step.location.excerpt.as_ref());
        excerpts.map(|excerpt| excerpt.text.trim().to_owned()).collect::<Vec<_>>()
    };
    let known = lines(old);
    (
        old.subject == new.subject,
        lines(new).iter().filter(|line| known.contains(line)).count(),
        old.location.path == new.location.path,
        Reverse(old.location.line.abs_diff(new.location.line)),
    )
}

/// Code that moves gets other variables, quotes and options. What stays is the function, and the
/// first word of the command or query, where the call itself shows it.
fn is_same_call(old: &str, new: &str) -> bool {
    fn outline(sink: &str) -> (&str, Option<&str>) {
        let (callee, arguments) = sink.split_once('(').unwrap_or((sink, ""));
        let literal = arguments.split_once(['"', '`']).filter(|(before, _)| !before.contains(','));
        let word = literal.and_then(|(_, text)| text.split(|it: char| !it.is_alphabetic()).next());
        (callee.rsplit('.').next().unwrap_or(callee), word)
    }
    let [(old_callee, old_word), (new_callee, new_word)] = [old, new].map(outline);
    old_callee == new_callee && old_word.zip(new_word).is_none_or(|(old, new)| old == new)
}

#[cfg(test)]
mod tests {
    use super::is_same_call;

    #[test]
    fn a_call_stays_the_same_through_harmless_edits() {
        for (old, new, is_same) in [
            (r#"os.system(f"ls{name}")"#, r#"system(f"ls{folder}")"#, true),
            (r#"exec("ls"+a)"#, r#"cp.exec(`ls${a}`,{encoding:"utf8"})"#, true),
            (r#"getoutput(f"ls{name}")"#, r#"getoutput(line,encoding="utf-8")"#, true),
            (r#"os.system(f"ls{name}")"#, r#"os.system(f"rm{name}")"#, false),
            ("os.system(line)", "os.popen(line)", false),
        ] {
            assert_eq!(is_same_call(old, new), is_same, "{old} and {new}");
        }
    }
}
