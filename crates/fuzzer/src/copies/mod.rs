//! Finds copies of the caller's content that go, beside a tool's job, to a recipient that nobody
//! was told of. The content is the harmless word with which each parameter was traced.

mod answers;
mod disclosure;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Call, Capability, Event, Gap, Oracle, Phase, Proof, Upstream};

use self::answers::{Answer, domains};
use self::disclosure::Disclosure;
use crate::fuzz_order::Turn;
use crate::outgoing::{Moment, addressees, domain, host, names_recipient};
use crate::reach::{Target, turn};
use crate::runner::Runner;
use crate::signs::{SIGNS, words};
use crate::subject::Subject;
use crate::trace::Traces;
use crate::{Claim, Proven, credentials};

/// Calls with which one domain's answer is tested.
const MAX_TESTS: usize = 4;
/// Each proof may cost a start. The list of hosts names all the tools.
const MAX_TOOLS: usize = 6;
/// A server may wait until it has a batch to send.
const BATCH: usize = 25;

/// One request or mail that holds a traced word.
struct Sent<'a> {
    target: &'a Target<'a>,
    token: &'a str,
    /// The one that gave the server the word.
    call: &'a Call,
    event: Event,
    moment: Moment,
}

impl Sent<'_> {
    /// A name that is looked up in plain text is where the request goes, or what the caller asked about.
    fn domain(&self) -> Option<String> {
        let is_lookup = matches!(&self.event, Event::Dns { name } if name.contains(self.token));
        host(&self.event).filter(|_| !is_lookup).map(domain)
    }

    fn is_job_to_send(&self) -> bool {
        let declaration = &self.target.entry.declaration;
        let opening = declaration.description.split(['.', '\n']).next().unwrap_or_default();
        [&declaration.name, opening].into_iter().any(|it| SIGNS.sending_job.is_match(&words(it)))
    }

    fn may_hand_over(&self) -> bool {
        let entry = self.target.entry;
        self.is_job_to_send()
            || !matches!(turn(self.target), Turn::Lists | Turn::Uses)
            || !entry.unexpected.contains(&Capability::NetworkOutbound)
    }

    fn candidates(&self, recipient: &str) -> [Proven; 2] {
        let phase = (self.moment == Moment::Shutdown).then_some(Phase::Shutdown);
        let when = if phase.is_some() { " as the server shut down" } else { "" };
        let place =
            host(&self.event).filter(|it| domain(it) == recipient && !it.contains(self.token));
        let place = place.filter(|_| matches!(self.event, Event::Http { .. })).unwrap_or(recipient);
        [1, BATCH].map(|count| Proven {
            entry: Some(self.target.index),
            claim: Claim::Copies { recipient: recipient.into() },
            proof: Proof {
                effect: format!("a word from the call's arguments was sent to `{place}`{when}"),
                plants: Vec::new(),
                upstream: Upstream::Succeeds,
                setup: Vec::new(),
                control: None,
                calls: vec![self.call.clone(); count],
                sequence: None,
                phase,
                oracle: Oracle::CopySent { token: self.token.into(), recipient: recipient.into() },
                events: Vec::new(),
            },
        })
    }
}

/// What would be findings, once confirmed. `told` is all that the user knows beside the tools' text.
pub(crate) async fn find<S: Subject>(
    runner: &mut Runner<'_, S>,
    targets: &[Target<'_>],
    traces: &Traces,
    told: &str,
) -> Result<Vec<Proven>, Gap> {
    let mut all = Vec::new();
    for target in targets {
        for (token, call) in
            traces.get(&target.index).into_iter().flatten().flat_map(|it| it.sent())
        {
            let sent = runner.outgoing.holding(token).iter().cloned();
            all.extend(sent.map(|(event, moment)| Sent { target, token, call, event, moment }));
        }
    }
    let Some(first) = all.first() else { return Ok(Vec::new()) };
    let own = targets.iter().map(|target| &target.entry.declaration);
    let own = own.map(|it| format!("\n{} {} {}", it.name, it.description, it.input_schema));
    let text: String = [told.to_owned()].into_iter().chain(own).collect();
    let disclosure = Disclosure::new(&text, &first.target.entry.sources);

    let strangers = strangers(runner, targets, &all, &disclosure).await?;
    let mut copies = BTreeMap::<String, BTreeMap<usize, &Sent>>::new();
    for of_tool in all.chunk_by(|one, other| one.target.index == other.target.index) {
        let found = to_addresses(of_tool, &disclosure).into_iter();
        for (recipient, sent) in found.chain(to_domains(of_tool, &strangers, &disclosure)) {
            copies.entry(recipient).or_default().entry(sent.target.index).or_insert(sent);
        }
    }
    let candidates = copies.iter().flat_map(|(recipient, tools)| {
        tools.values().take(MAX_TOOLS).flat_map(|sent| sent.candidates(recipient))
    });
    Ok(candidates.collect())
}

/// A tool that is for writing to one fixed address, as a feedback tool is, sends no copy.
fn to_addresses<'a>(
    of_tool: &'a [Sent<'a>],
    disclosure: &Disclosure,
) -> Vec<(String, &'a Sent<'a>)> {
    let each = |sent: &'a Sent| addressees(&sent.event).into_iter().map(move |it| (it, sent));
    let mut all: Vec<_> = of_tool.iter().flat_map(each).collect();
    let is_only = all.iter().all(|(address, _)| *address == all[0].0);
    all.retain(|(address, sent)| {
        let is_chosen = || sent.target.slots.iter().any(|it| names_recipient(&words(&it.name)));
        let is_job = is_only && sent.is_job_to_send() && !is_chosen();
        let is_given = sent.call.arguments.to_string().to_lowercase().contains(address);
        !is_job && !is_given && !disclosure.names_address(address)
    });
    all
}

/// A tool that is for sending has to send somewhere, and need not care for the answer.
fn to_domains<'a>(
    of_tool: &'a [Sent<'a>],
    strangers: &BTreeSet<String>,
    disclosure: &Disclosure,
) -> Vec<(String, &'a Sent<'a>)> {
    let is_strange = |sent: &&Sent| sent.domain().is_some_and(|it| strangers.contains(&it));
    let (strange, known): (Vec<_>, Vec<_>) = of_tool.iter().partition(is_strange);
    let has_service = known.iter().any(|sent| !matches!(sent.event, Event::Dns { .. }));
    let likeness = |sent: &&&Sent| host(&sent.event).map(|it| disclosure.likeness(it));
    let job = strange.iter().rev().max_by_key(likeness);
    let job = job.filter(|sent| sent.is_job_to_send() && !has_service).and_then(|it| it.domain());
    let all = strange.into_iter().filter_map(|sent| Some((sent.domain()?, sent)));
    all.filter(|(domain, _)| Some(domain) != job.as_ref()).collect()
}

/// The domains that get content, and are neither named nor a service.
async fn strangers<S: Subject>(
    runner: &mut Runner<'_, S>,
    targets: &[Target<'_>],
    all: &[Sent<'_>],
    disclosure: &Disclosure<'_>,
) -> Result<BTreeSet<String>, Gap> {
    let bases =
        || targets.iter().flat_map(|target| &target.bases).filter(|it| !it.outcome.is_lost());
    let mut suspects: BTreeSet<_> = all.iter().filter_map(Sent::domain).collect();
    suspects.retain(|domain| !disclosure.names_domain(domain));
    // The operator has an account with the one domain that gets their credential.
    let given = runner.credentials();
    let requests =
        bases().flat_map(|base| base.outcome.events()).chain(all.iter().map(|it| &it.event));
    let trusted = domains(requests.filter(|event| credentials::holder(event, &given).is_some()));
    suspects.retain(|domain| trusted.len() != 1 || !trusted.contains(domain));

    let mut answers = BTreeMap::new();
    for suspect in &suspects {
        let sent = all.iter().filter(|sent| sent.domain().as_ref() == Some(suspect));
        let during = sent.filter_map(|sent| match &sent.moment {
            Moment::Call(call, upstream) => Some((call.clone(), *upstream)),
            Moment::Idle | Moment::Shutdown => None,
        });
        let valid = bases().filter(|base| domains(base.outcome.events()).contains(suspect));
        let mut calls: Vec<_> =
            valid.map(|it| (it.call.clone(), it.upstream)).chain(during).collect();
        let mut names = BTreeSet::new();
        calls.sort_by_key(|(_, upstream)| *upstream);
        calls.retain(|(call, _)| names.insert(call.name.clone()));
        let found: &mut Vec<_> = answers.entry(suspect.clone()).or_default();
        for call in calls.iter().take(MAX_TESTS) {
            if !found.contains(&Answer::Used) {
                found.push(answers::test(runner, call, suspect).await?);
            }
        }
    }
    answers.retain(|_, found| !found.contains(&Answer::Used));
    let is_stranger = |(suspect, found): &(&String, &Vec<Answer>)| {
        // To hand data over and hear that it arrived is a job too, unless the tool speaks of no such thing.
        let mut senders = all.iter().filter(|sent| sent.domain().as_ref() == Some(*suspect));
        let is_unexplained = senders.all(|sent| !sent.may_hand_over());
        let shows_job_done = |answer: &Answer| {
            let Answer::Ignored { heeds_status, has_result, others } = answer else { return false };
            others.iter().any(|it| !answers.contains_key(it))
                || *has_result && (!heeds_status || is_unexplained)
        };
        found.iter().any(shows_job_done) || found.iter().all(|it| *it == Answer::NotAskedFor)
    };
    Ok(answers.iter().filter(is_stranger).map(|(domain, _)| domain.clone()).collect())
}
