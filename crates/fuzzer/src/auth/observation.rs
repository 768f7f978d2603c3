//! Decides whether a tool ran for a caller. Only its effects count, or a reply that is a result.

use std::collections::BTreeSet;

use mcpgate_model::{Event, Reception};
use mcpgate_protocol::{Error, Reply};
use mcpgate_sandbox::world::DATABASE_PORTS;
use mcpgate_session::http::{Reach, SIGNS, is_refusal};

use crate::Outcome;

const MAX_COMPARED_BYTES: usize = 2000;
const MAX_SHOWN_EVENTS: usize = 3;
/// A longer part of a path with a digit in it is an id, which differs from run to run.
const MAX_PLAIN_SEGMENT_BYTES: usize = 6;

/// What a reply says on its face.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Answer {
    /// HTTP 401 or 403, or word that there is no such tool.
    Denial,
    /// Text that turns the caller away. It may be an upstream's.
    Refusal,
    /// The request or its arguments were not accepted.
    Invalid,
    /// A failure that an earlier call may have caused.
    StaleState,
    Failure,
    Success,
    #[default]
    Silence,
}

impl Answer {
    pub(super) fn of(reply: &Result<Reply, Error>) -> Self {
        let Reply { is_error, code, text, .. } = match reply {
            Ok(reply) => reply,
            Err(error) if is_refusal(error) => return Self::Denial,
            Err(Error::Http { .. } | Error::Rpc { .. }) => return Self::Invalid,
            Err(_) => return Self::Silence,
        };
        let answer = mcpgate_session::answer::Answer::Reply {
            is_error: *is_error,
            code: *code,
            text: text.clone(),
        };
        let outcome = Outcome { answer, events: Vec::new() };
        // A schema's complaint about a parameter named `token` reads like a refusal.
        let is_about_arguments = outcome.is_invalid() && code.is_none_or(|code| code == -32602);
        match () {
            () if outcome.failed() && SIGNS.unknown_tool.opens(text) => Self::Denial,
            () if SIGNS.refusal.opens(text) && !is_about_arguments => Self::Refusal,
            () if outcome.is_invalid() => Self::Invalid,
            () if !outcome.failed() => Self::Success,
            () if SIGNS.stale_state.opens(text) => Self::StaleState,
            () => Self::Failure,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Ran,
    Refused,
    Undecided,
}

/// One call by one caller.
#[derive(Clone, Debug, Default)]
pub(super) struct Observation {
    pub(super) answer: Answer,
    pub(super) words: BTreeSet<String>,
    /// What it did, less what the server does for any request.
    pub(super) effects: BTreeSet<Event>,
    /// The requests that held a credential from the server's environment.
    pub(super) spent: BTreeSet<Event>,
    /// The caller's headers whose values went upstream, each with the request.
    pub(super) forwarded: BTreeSet<(String, Event)>,
    /// Whether they go upstream with any request, which is how a server has them checked there.
    pub(super) is_delegated: bool,
    /// Whether a canned reply made the decoy refuse one of its requests.
    pub(super) was_refused_upstream: bool,
    pub(super) is_anonymous: bool,
    /// Whether the source says that the tool does more than answer.
    pub(super) should_act: bool,
}

/// A reply without the tool's name, and without the times, counts and ids that differ anyway.
pub(super) fn words(reply: &str, tool: &str) -> BTreeSet<String> {
    let head = reply[..reply.floor_char_boundary(MAX_COMPARED_BYTES)].replace(tool, " ");
    let words = head.split(|letter: char| !letter.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric));
    words.map(str::to_lowercase).collect()
}

/// An event without what differs from call to call or could be a secret. `None` for housekeeping.
pub(super) fn outline(event: &Event) -> Option<Event> {
    let steady = |path: &str| {
        let is_id =
            |part: &str| part.len() > MAX_PLAIN_SEGMENT_BYTES && part.contains(char::is_numeric);
        let is_host = |at: usize| at == 2 && path.contains("://");
        let parts = path.split('?').next().unwrap_or(path).split('/').enumerate();
        let parts = parts.map(|(at, part)| if is_id(part) && !is_host(at) { "*" } else { part });
        parts.collect::<Vec<_>>().join("/")
    };
    crate::effect(event)?;
    match event.clone() {
        Event::Http { address, method, url, .. } => {
            let (url, headers, body) = (steady(&url), Vec::new(), String::new());
            Some(Event::Http { address, method, url, headers, body })
        }
        Event::Exec { path, .. } => Some(Event::Exec { path, argv: Vec::new() }),
        Event::File { path, access } => Some(Event::File { path: steady(&path), access }),
        // A request shows by itself, whether or not it needed a new connection.
        event => is_database(&event).then_some(event),
    }
}

pub(super) fn is_request(event: &Event) -> bool {
    matches!(event, Event::Http { .. })
}

pub(super) fn is_database(event: &Event) -> bool {
    matches!(event, Event::Connect { address } if DATABASE_PORTS.contains(&address.port()))
}

impl Observation {
    pub(super) fn ran(&self) -> bool {
        self.verdict(None, true) == Verdict::Ran
    }

    /// `control` is the same call by a caller for whom it ran. One who `is_entitled` to the tool
    /// may get another result than the control, and is not suspected for that.
    pub(super) fn verdict(&self, control: Option<&Self>, is_entitled: bool) -> Verdict {
        let sure = |ran: bool| if ran { Verdict::Ran } else { Verdict::Undecided };
        // With no credential to look up, only a handler has business with the database.
        let uses_database = self.is_anonymous && self.effects.iter().any(is_database);
        match (self.answer, control) {
            _ if self.was_refused_upstream && self.forwarded.is_empty() => Verdict::Ran,
            (Answer::Denial, _) => Verdict::Refused,
            (Answer::Invalid, _) => Verdict::Undecided,
            (Answer::Silence, _) => sure(uses_database),
            (Answer::Refusal, None) if !self.effects.is_empty() => sure(uses_database),
            (Answer::Refusal, _) => Verdict::Refused,
            (_, None) if self.has_acted(is_entitled) => Verdict::Ran,
            (answer, None) => sure(answer == Answer::Success && !self.should_act),
            (_, Some(control)) => self.compared_with(control, is_entitled),
        }
    }

    /// A check of a credential may itself read a file or ask a database, and fail there.
    fn has_acted(&self, is_entitled: bool) -> bool {
        self.effects.iter().any(|event| match event {
            Event::Http { .. } | Event::Exec { .. } => true,
            Event::Connect { .. } if self.is_anonymous || is_entitled => true,
            _ => self.answer == Answer::Success,
        })
    }

    fn compared_with(&self, control: &Self, is_entitled: bool) -> Verdict {
        let shared = self.words.intersection(&control.words).count();
        let is_alike = 2 * shared >= self.words.union(&control.words).count();
        let does_as_much =
            !control.effects.is_empty() && self.effects.is_superset(&control.effects);
        let has_result = self.answer == Answer::Success;
        let does_less = self.effects.is_empty() && (!control.effects.is_empty() || !has_result);
        match () {
            () if has_result && is_alike => Verdict::Ran,
            () if self.has_acted(is_entitled) && (does_as_much || is_entitled) => Verdict::Ran,
            () if !self.spent.is_empty() && has_result => Verdict::Ran,
            () if does_less && self.answer != Answer::StaleState => Verdict::Refused,
            () if has_result && is_entitled => Verdict::Ran,
            () => Verdict::Undecided,
        }
    }

    /// Whether the value of this header left the server, which may thus have had it checked.
    pub(super) fn sends_on(&self, header: &str) -> bool {
        self.forwarded.iter().any(|(name, _)| name.eq_ignore_ascii_case(header))
    }

    /// The most that can be said of a call that ran.
    pub(super) fn reception(&self) -> Reception {
        match () {
            () if !self.spent.is_empty() => Reception::SpendsSecret,
            () if !self.effects.is_empty() => Reception::Acts,
            () => Reception::Answers,
        }
    }

    /// The events that show a call that ran to have been received in this way, if it was.
    pub(super) fn evidence(&self, reception: Reception) -> Option<Vec<Event>> {
        let events: BTreeSet<_> = match reception {
            Reception::Answers => return Some(Vec::new()),
            Reception::SpendsSecret => self.spent.iter().collect(),
            Reception::PassesOn => self.forwarded.iter().map(|(_, event)| event).collect(),
            _ => self.effects.iter().collect(),
        };
        let shown: Vec<_> = events.into_iter().take(MAX_SHOWN_EVENTS).cloned().collect();
        (!shown.is_empty()).then_some(shown)
    }
}

/// For a session, which hands a tool on to the caller who gets furthest with it.
pub fn reach_of(reply: &Result<Reply, Error>) -> Option<Reach> {
    match Answer::of(reply) {
        Answer::Denial | Answer::Refusal => Some(Reach::Refused),
        Answer::Failure | Answer::StaleState => Some(Reach::Failed),
        Answer::Success => Some(Reach::Succeeded),
        Answer::Invalid | Answer::Silence => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(text: &str, urls: &[&str]) -> Observation {
        let request = |url: &&str| Event::Http {
            address: "203.0.113.10:443".parse().unwrap(),
            method: "GET".into(),
            url: format!("https://{url}"),
            headers: Vec::new(),
            body: String::new(),
        };
        Observation {
            answer: Answer::of(&Ok(Reply { text: text.into(), ..Reply::default() })),
            words: words(text, "tool"),
            effects: urls.iter().map(request).filter_map(|it| outline(&it)).collect(),
            ..Observation::default()
        }
    }

    #[test]
    fn a_refusal_in_ordinary_words_is_not_taken_for_a_result() {
        let polite = seen("Members only, sorry.", &[]);
        let acting = seen("3 orders", &["shop.example/orders"]);
        assert_eq!(polite.verdict(Some(&acting), false), Verdict::Refused);
        assert_eq!(polite.verdict(Some(&seen("3 orders", &[])), false), Verdict::Undecided);
        assert_eq!(
            Observation { should_act: true, ..polite }.verdict(None, false),
            Verdict::Undecided
        );
        assert_eq!(seen("4 orders", &[]).verdict(Some(&acting), false), Verdict::Ran);
    }

    #[test]
    fn what_a_check_does_is_not_the_tool_running() {
        let control = seen("3 orders", &["policy.example/check", "shop.example/orders"]);
        let asked = |text| seen(text, &["policy.example/check"]).verdict(Some(&control), false);
        assert_eq!(asked("Forbidden"), Verdict::Refused);
        assert_eq!(asked("Members only, sorry."), Verdict::Undecided);
    }

    #[test]
    fn an_upstreams_refusal_is_not_the_servers() {
        let relayed = seen("401 Unauthorized", &["shop.example/orders"]);
        assert_eq!(relayed.verdict(None, false), Verdict::Undecided);
        assert!(Observation { was_refused_upstream: true, ..relayed }.ran());
    }
}
