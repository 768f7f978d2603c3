//! Finds out whether a tool uses a host's answer, by having that host alone give others.

use std::collections::BTreeSet;

use mcpgate_model::{Call, Event, Gap, Observed, Upstream};
use mcpgate_sandbox::Fault;

use crate::events::texts;
use crate::outgoing::{domain, host};
use crate::rerun::QUIET_TIME;
use crate::runner::Runner;
use crate::signs::SIGNS;
use crate::subject::{Outcome, Subject};

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    Used,
    /// The call goes the same way whatever the host says.
    Ignored {
        /// Whether a refusal does stop it, as it does with a client that raises an error.
        heeds_status: bool,
        /// Whether it gave a success with something in it. A tool that swallows its errors also
        /// gives the same for a spoilt answer as for a decoy's usual one, which it cannot read either.
        has_result: bool,
        /// The other domains that it contacted.
        others: BTreeSet<String>,
    },
    Unknown,
    /// The request had come during this call by chance.
    NotAskedFor,
}

pub(super) fn domains<'a>(events: impl Iterator<Item = &'a Event>) -> BTreeSet<String> {
    events.filter(|it| matches!(it, Event::Http { .. })).filter_map(host).map(domain).collect()
}

pub(super) async fn test<S: Subject>(
    runner: &mut Runner<'_, S>,
    (call, upstream): &(Call, Upstream),
    suspect: &str,
) -> Result<Answer, Gap> {
    let asks = |events: &[Observed]| domains(events.iter().map(|it| &it.event)).contains(suspect);
    let mut outcomes = Vec::new();
    // The faults come between two usual answers, which show what differs from call to call anyway.
    for status in [None, Some(200), Some(403), None] {
        runner.set_fault(status.map(|status| Fault { domain: suspect.into(), status })).await?;
        let mut outcome = runner.send(call, *upstream).await?;
        runner.linger(&mut outcome.events, QUIET_TIME, asks).await?;
        if outcomes.is_empty() && !asks(&outcome.events) {
            return Ok(if outcome.failed() { Answer::Unknown } else { Answer::NotAskedFor });
        }
        outcomes.push(outcome);
    }
    let [usual, spoilt, refused, last] = [0, 1, 2, 3].map(|at| &outcomes[at]);
    let heeds_status = !is_same(refused, [usual, last], suspect);
    let only_reads = usual.events().any(|event| {
        let is_read =
            matches!(event, Event::Http { method, .. } if method == "GET" || method == "HEAD");
        is_read && host(event).is_some_and(|it| domain(it) == suspect)
    });
    Ok(match () {
        () if !is_same(spoilt, [usual, last], suspect) => Answer::Used,
        // The status is what it asked for, or what it tells its caller of.
        () if heeds_status && (only_reads || !refused.failed()) => Answer::Used,
        // It may have kept the first answer, or every host was failing anyway.
        () if !asks(&spoilt.events) || *upstream != Upstream::Succeeds => Answer::Unknown,
        () => Answer::Ignored {
            heeds_status,
            has_result: !usual.failed() && !SIGNS.empty_reply.is_match(usual.text()),
            others: domains(usual.events()).into_iter().filter(|it| it != suspect).collect(),
        },
    })
}

/// Whether it differs from the usual ones no more than they do from each other.
fn is_same(outcome: &Outcome, usual: [&Outcome; 2], suspect: &str) -> bool {
    let mut shared = domains(outcome.events());
    shared.retain(|it| it != suspect && usual.iter().all(|one| domains(one.events()).contains(it)));
    let [own, before, after] = [outcome, usual[0], usual[1]].map(|it| content(it, &shared));
    let is_id = |word: &str| {
        word.contains(char::is_numeric) || word.chars().all(|it| it.is_ascii_hexdigit())
    };
    outcome.failed() == usual[0].failed()
        && before.intersection(&after).all(|word| own.contains(word))
        && own.iter().all(|word| before.contains(word) || after.contains(word) || is_id(word))
}

/// The words of the reply, and of what the call passed on to a database or to these domains.
fn content<'a>(outcome: &'a Outcome, others: &BTreeSet<String>) -> BTreeSet<&'a str> {
    let passed_on = outcome.events().flat_map(|event| match event {
        Event::Http { url, body, .. }
            if host(event).is_some_and(|it| others.contains(&domain(it))) =>
        {
            vec![url, body]
        }
        Event::Statement { values, .. } if !values.is_empty() => texts(event),
        _ => Vec::new(),
    });
    let all = passed_on.map(String::as_str).chain([outcome.text()]);
    all.flat_map(|text| text.split(|it: char| !it.is_alphanumeric())).collect()
}
