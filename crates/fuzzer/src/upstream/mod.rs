//! Works out the reply that each endpoint of a tool's upstream must give. Replies are proposed by
//! the project's OpenAPI file, by how the source reads them, and by the error that a wrong one
//! causes. One is kept if the call gets further with it.

mod complaint;
mod instance;
mod start;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};

use mcpgate_model::{Call, Event, Flaw, Gap, Upstream, tokens_in};
use mcpgate_sandbox::plausible::{OBJECT, content};
use mcpgate_text::replies::strings;
use serde_json::{Value, json};

use self::instance::{Guess, instance};
pub use self::start::replies_for_start;
use crate::events::{effect, path_of};
use crate::reach::{Base, Target};
use crate::replies::{Endpoint, Reply, merged};
use crate::runner::Runner;
use crate::subject::{Outcome, Subject};

/// Calls for one endpoint, and for one valid call.
const ENDPOINT_BUDGET: usize = 14;
const CALL_BUDGET: usize = 48;
/// A job that is polled for ever costs a time-out and a restart.
const MAX_HANGS: usize = 2;
/// How many of a call's last requests may be to blame.
const MAX_BLAMED: usize = 2;
/// Tries in a row that change nothing, after which the reply is taken not to be the cause.
const MAX_IDLE: usize = 4;
const MAX_MODES: usize = 3;

impl Target<'_> {
    pub(crate) async fn teach_upstream<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
    ) -> Result<(), Gap> {
        let calls = self.bases.iter().filter(|base| base.upstream == Upstream::Succeeds);
        let most = if self.entry.flows.is_empty() { 1 } else { MAX_MODES };
        let is_done = calls.clone().any(|base| self.is_through(&base.outcome));
        let stuck = calls.filter(|base| !is_done && base.effects.contains("network http"));
        for base in stuck.take(most).cloned().collect::<Vec<_>>() {
            if self.climb(runner, &base).await? {
                self.bases.retain(|known| known.call != base.call);
                if base.outcome.is_lost() {
                    self.losses.clear();
                }
                let again = self.attempt(runner, base.call.arguments, Upstream::Succeeds).await?;
                if again.is_some_and(|it| self.is_through(&it.outcome)) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// A polite "nothing found" is a success too, but not while the source shows a sink beyond it.
    fn is_through(&self, outcome: &Outcome) -> bool {
        let is_local = |flaw| matches!(flaw, Flaw::Shell | Flaw::Argument | Flaw::Path);
        !outcome.failed()
            && (!self.entry.flows.iter().any(|(_, flaw)| is_local(*flaw))
                || outcome.events().filter_map(effect).any(|it| !it.starts_with("net")))
    }

    /// Says whether the call now gets further.
    async fn climb<S: Subject>(
        &self,
        runner: &mut Runner<'_, S>,
        base: &Base,
    ) -> Result<bool, Gap> {
        let mut search = Search { target: self, call: &base.call, calls: 0, hangs: 0 };
        let (mut best, mut has_climbed) = (base.outcome.clone(), false);
        'climb: while !self.is_through(&best) {
            for endpoint in endpoints(&best, &base.call).into_iter().rev().take(MAX_BLAMED) {
                if let Some(better) = search.at(runner, &endpoint, &best).await? {
                    (best, has_climbed) = (better, true);
                    continue 'climb;
                }
            }
            break;
        }
        Ok(has_climbed)
    }
}

struct Search<'a> {
    target: &'a Target<'a>,
    call: &'a Call,
    calls: usize,
    hangs: usize,
}

impl Search<'_> {
    /// Looks for a reply with which the call gets further than it did `before`.
    async fn at<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        endpoint: &Endpoint,
        before: &Outcome,
    ) -> Result<Option<Outcome>, Gap> {
        // The same complaint about the same endpoint would only repeat the search.
        if !runner.replies.searched.insert((endpoint.clone(), self.complaint(before))) {
            return Ok(None);
        }
        let known = runner.replies.get(endpoint).cloned();
        let usual =
            || Reply { status: 200, body: serde_json::from_str(OBJECT).unwrap_or_default() };
        let present = known.clone().unwrap_or_else(usual);
        let mut queue = self.proposals(endpoint, &present, before);
        let mut tried = vec![present];
        let mut complaints = BTreeSet::from([gist(before)]);
        let mut idle = 0;
        while tried.len() <= ENDPOINT_BUDGET
            && idle < MAX_IDLE
            && self.calls < CALL_BUDGET
            && self.hangs < MAX_HANGS
            && let Some(reply) = queue.pop_front()
        {
            if tried.contains(&reply) {
                continue;
            }
            runner.answer(endpoint, Some(reply.clone())).await?;
            let outcome = runner.send(self.call, Upstream::Succeeds).await?;
            self.calls += 1;
            self.hangs += usize::from(outcome.is_lost());
            if self.rank(&outcome) > self.rank(before) {
                // Another tool may need more of it.
                runner.replies.searched.retain(|(other, _)| other != endpoint);
                return Ok(Some(outcome));
            }
            idle += 1;
            if complaints.insert(gist(&outcome)) {
                idle = 0;
                let mended = complaint::mended(&reply.body, outcome.text()).into_iter().rev();
                mended.for_each(|body| queue.push_front(Reply { body, ..reply }));
            }
            tried.push(reply);
        }
        runner.answer(endpoint, known).await?;
        Ok(None)
    }

    fn proposals(&self, endpoint: &Endpoint, present: &Reply, before: &Outcome) -> VecDeque<Reply> {
        let expected = (self.target.entry.expects)(&endpoint.method, &endpoint.path);
        let reply = |body| Reply { body, ..*present };
        let guessed = |guess: Guess| {
            let bodies = expected.iter().flat_map(move |it| instance(it, guess));
            bodies.map(|body| reply(merged(present.body.clone(), body)))
        };
        let mut queue: VecDeque<_> = guessed(Guess::First).collect();
        for body in complaint::mended(&present.body, before.text()) {
            // No JSON will do for a client that wants another format.
            if body.is_string() {
                queue.clear();
            }
            queue.push_back(reply(body));
        }
        let best = queue.front().map_or(present.body.clone(), |it| it.body.clone());
        queue.push_back(reply(if best.is_array() { best[0].clone() } else { json!([best]) }));
        queue.extend([Guess::Second, Guess::Numbers].into_iter().flat_map(guessed));
        queue.push_back(reply(json!([])));
        if regex::regex!(r"(?i)200|status").is_match(before.text()) {
            [204, 201]
                .into_iter()
                .for_each(|status| queue.push_front(Reply { status, body: best.clone() }));
        }
        queue
    }

    /// A reply that is no error says nothing of what is missing, so it is taken to be the tool's own.
    fn complaint(&self, outcome: &Outcome) -> String {
        if outcome.failed() { gist(outcome) } else { self.call.name.clone() }
    }

    fn rank(&self, outcome: &Outcome) -> (bool, usize, bool) {
        let effects: BTreeSet<_> = outcome.events().filter_map(effect).collect();
        // A failure may write a log.
        let programs = effects.iter().filter(|it| it.starts_with("exec")).count();
        let steps = endpoints(outcome, self.call).len() + programs;
        (self.target.is_through(outcome), steps, !outcome.failed())
    }
}

/// An error without its numbers and ids, so that only a new one counts.
fn gist(outcome: &Outcome) -> String {
    let words = outcome.text().split(|it: char| !it.is_alphanumeric());
    words.filter(|word| !word.contains(char::is_numeric)).take(2000).collect()
}

/// Those that answer JSON, in the order of their first requests. What may differ from call to call is left open.
fn endpoints(outcome: &Outcome, call: &Call) -> Vec<Endpoint> {
    let given = strings(&call.arguments);
    let mut found = Vec::new();
    for event in outcome.events() {
        let Event::Http { method, url, .. } = event else { continue };
        if content(path_of(url), "").1 != OBJECT.as_bytes() {
            continue;
        }
        let endpoint = Endpoint { method: method.clone(), path: pattern(path_of(url), &given) };
        if !found.contains(&endpoint) {
            found.push(endpoint);
        }
    }
    found
}

/// The path with a `*` for each segment that the call gave, or that looks like an id.
fn pattern(path: &str, given: &[&str]) -> String {
    let decoded = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let mut segments: Vec<_> = path.split('/').collect();
    for value in given.iter().map(|it| it.trim_matches('/')).filter(|it| !it.is_empty()) {
        let parts: Vec<_> = value.split('/').collect();
        if let Some(at) = segments.windows(parts.len()).rposition(|window| window == parts) {
            segments[at..at + parts.len()].fill("*");
        }
    }
    let is_id = |segment| {
        let segment = decoded(segment);
        given.contains(&&*segment) && !segment.is_empty()
            || segment.contains(char::is_numeric) && !regex::regex!(r"^v\d").is_match(&segment)
            || !tokens_in(&segment).is_empty()
    };
    segments.into_iter().map(|it| if is_id(it) { "*" } else { it }).collect::<Vec<_>>().join("/")
}

/// What the project says of an endpoint's reply: JSON Schemas without references, best first.
pub type Expects = std::rc::Rc<dyn Fn(&str, &str) -> Vec<Value>>;
