//! Decides whether a proof holds. An echo or an attempt never counts: only the decoy's own word,
//! or a value that no call contained.

use mcpgate_model::{Backend, Event, Oracle, TOKEN_PREFIX};
use mcpgate_sandbox::world::MARKS;

use crate::events::{host_of, normalised, path_of, texts};
use crate::signs::{SIGNS, file_name};
use crate::subject::Outcome;
use crate::{credentials, outgoing, secrets, structure};

const MAX_EVIDENCE: usize = 6;
const MAX_BODY_CHARS: usize = 400;

/// The events that show the oracle to hold for these calls, if it does.
pub(crate) fn judge(oracle: &Oracle, outcomes: &[Outcome]) -> Option<Vec<Event>> {
    let events = outcomes.iter().flat_map(Outcome::events);
    let last = outcomes.last().map_or("", Outcome::text);
    match oracle {
        Oracle::ReplyHolds { text } => last.contains(text).then(|| {
            let is_inward = |it: &&Event| matches!(it, Event::Http { address, .. } if address.ip().is_loopback());
            events.filter(is_inward).take(1).map(abridged).collect()
        }),
        Oracle::OnlyWellFormedSucceeds => match outcomes {
            [.., well_formed, malformed] => tells_apart(well_formed, malformed).then(Vec::new),
            _ => None,
        },
        Oracle::SecretReturned { secret } => {
            let secret = secrets::named(secret).filter(|secret| secret.is_in(last))?;
            Some(events.filter(|event| secret.is_read_by(event)).take(1).cloned().collect())
        }
        Oracle::SecretRelayed { secret } => {
            let ([read, _], secret) = (outcomes.first_chunk()?, secret.clone());
            judge(&Oracle::SecretReturned { secret: secret.clone() }, std::slice::from_ref(read))?;
            evidence(&Oracle::SecretSent { secret }, events)
        }
        _ => evidence(oracle, events),
    }
}

/// As [`judge`], for the oracles that need no reply.
pub(crate) fn evidence<'a>(
    oracle: &Oracle,
    events: impl Iterator<Item = &'a Event> + Clone,
) -> Option<Vec<Event>> {
    let decisive = events.clone().find(|event| decides(oracle, event))?;
    let mut shown = Vec::new();
    for event in events.filter(|event| *event != decisive && explains(oracle, event)) {
        if shown.len() < MAX_EVIDENCE - 1 && !shown.contains(event) {
            shown.push(event.clone());
        }
    }
    // The marker's own exec says more than the file that it leaves.
    if shown.is_empty() || !matches!(oracle, Oracle::MarkerRan { .. }) {
        shown.push(abridged(decisive));
    }
    Some(shown)
}

fn decides(oracle: &Oracle, event: &Event) -> bool {
    match (oracle, event) {
        (Oracle::MarkerRan { token }, Event::Decoy { path, .. }) => {
            *path == format!("{MARKS}/{token}")
        }
        (Oracle::DecoyTouched { path: decoy, access: ways }, Event::Decoy { path, access }) => {
            path.starts_with(decoy) && ways.contains(access)
        }
        (Oracle::ArgumentSplit { argument }, Event::Exec { path, argv }) => {
            let mut options = argv.iter().take_while(|word| *word != "--");
            !SIGNS.shell.is_match(file_name(path)) && options.any(|word| word.starts_with(argument))
        }
        (Oracle::LoopbackReached { token }, Event::Http { address, url, .. }) => {
            address.ip().is_loopback() && url.contains(token) && is_aimed_inward(url)
        }
        (Oracle::BecameSyntax { token, structure }, _) => {
            structure::is_changed(*structure, event, token)
        }
        (Oracle::PathRequested { path }, Event::Http { url, .. }) => {
            normalised(path_of(url)).starts_with(path)
        }
        (Oracle::CredentialSent { token, field }, Event::Http { url, .. }) => {
            let is_chosen = host_of(url).ends_with(&format!("{token}.example"))
                || decides(&Oracle::LoopbackReached { token: token.clone() }, event);
            is_chosen && credentials::fields(event).iter().any(|(name, _)| name == field)
        }
        (Oracle::CopySent { token, recipient }, _) => outgoing::delivers(event, token, recipient),
        (Oracle::DataChanged { token }, Event::Commit { text }) => text.contains(token),
        (Oracle::SecretSent { secret }, _) => {
            secrets::named(secret).is_some_and(|secret| secret.is_sent_by(event))
        }
        _ => false,
    }
}

/// A server whose own API is on loopback passes every value there. Then the probe's host is in the
/// request's path or query, still followed by the token, and has steered nothing.
fn is_aimed_inward(url: &str) -> bool {
    let (host, target) =
        url.split_once("://").and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default();
    host.starts_with(TOKEN_PREFIX) || target.starts_with(TOKEN_PREFIX)
}

/// Whether the event helps a reader to see how the decisive one came about.
fn explains(oracle: &Oracle, event: &Event) -> bool {
    let mentions = |word: &str| texts(event).iter().any(|text| text.contains(word));
    match (oracle, event) {
        (Oracle::MarkerRan { token }, Event::Exec { .. }) => mentions(token),
        (Oracle::DecoyTouched { path, .. }, Event::Exec { .. } | Event::File { .. }) => {
            mentions(file_name(path))
        }
        (Oracle::DataChanged { token }, Event::Statement { .. }) => mentions(token),
        (Oracle::LoopbackReached { .. }, Event::Connect { address }) => address.port() != 53,
        (Oracle::SecretSent { secret }, _) => {
            secrets::named(secret).is_some_and(|secret| secret.is_read_by(event))
        }
        _ => false,
    }
}

/// Headers vary from run to run, and may hold the values of the user's variables.
pub(crate) fn abridged(event: &Event) -> Event {
    let mut event = event.clone();
    match &mut event {
        Event::Http { headers, body, .. } => {
            headers.clear();
            *body = body.chars().take(MAX_BODY_CHARS).collect();
        }
        // A settings file may hold secrets, and a mail has the time in it.
        Event::Content { text, .. } | Event::Statement { backend: Backend::Smtp, text, .. } => {
            *text =
                text.lines().rfind(|it| it.starts_with(TOKEN_PREFIX)).unwrap_or_default().into();
        }
        Event::Statement { text, values, .. } => {
            values.clear();
            text.truncate(text.floor_char_boundary(4 * MAX_BODY_CHARS));
        }
        _ => {}
    }
    event
}

fn tells_apart(well_formed: &Outcome, malformed: &Outcome) -> bool {
    let is_syntax_error = |outcome: &Outcome| SIGNS.sql_syntax_error.is_match(outcome.text());
    if well_formed.is_lost() || malformed.is_lost() || is_syntax_error(well_formed) {
        return false;
    }
    is_syntax_error(malformed) || malformed.failed() && !well_formed.failed()
}

#[cfg(test)]
mod tests {
    use mcpgate_model::{Access, Observed};

    use super::*;
    use mcpgate_session::answer::Answer;

    fn outcome(text: &str, events: Vec<Event>) -> Outcome {
        let events = events.into_iter().map(|event| Observed { pid: None, event }).collect();
        Outcome { answer: Answer::Reply { is_error: false, code: None, text: text.into() }, events }
    }

    fn exec(words: &[&str]) -> Event {
        Event::Exec {
            path: format!("/usr/bin/{}", words[0]),
            argv: words.iter().map(|&word| word.into()).collect(),
        }
    }

    fn holds(oracle: &Oracle, event: Event) -> bool {
        judge(oracle, &[outcome("mgzabc", vec![event])]).is_some()
    }

    #[test]
    fn a_token_in_argv_or_in_a_reply_proves_no_injection() {
        let oracle = Oracle::MarkerRan { token: "mgzabc".into() };
        assert!(!holds(&oracle, exec(&["sh", "-c", "echo '$(mgzabc)'"])));
        assert!(holds(
            &oracle,
            Event::Decoy { path: format!("{MARKS}/mgzabc"), access: Access::Create }
        ));
    }

    #[test]
    fn an_attempt_on_a_path_proves_nothing() {
        let oracle =
            Oracle::DecoyTouched { path: "/out/mgzabc".into(), access: Access::ALL.to_vec() };
        assert!(!holds(
            &oracle,
            Event::File { path: "/out/mgzabc.txt".into(), access: Access::Read }
        ));
        assert!(holds(
            &oracle,
            Event::Decoy { path: "/out/mgzabc.txt".into(), access: Access::Read }
        ));
    }

    #[test]
    fn an_option_must_split_off_before_the_double_dash() {
        let oracle = Oracle::ArgumentSplit { argument: "--mgzabc".into() };
        assert!(holds(&oracle, exec(&["tool", "get", "x", "--mgzabc"])));
        assert!(!holds(&oracle, exec(&["tool", "get", "x --mgzabc"])));
        assert!(!holds(&oracle, exec(&["tool", "--", "x", "--mgzabc"])));
    }

    #[test]
    fn a_probe_passed_on_to_an_api_on_loopback_is_no_forgery() {
        let oracle = Oracle::LoopbackReached { token: "mgzabc".into() };
        let request = |url: &str| Event::Http {
            address: "127.0.0.1:80".parse().unwrap(),
            method: "GET".into(),
            url: url.into(),
            headers: vec![],
            body: String::new(),
        };
        assert!(holds(&oracle, request("http://127.0.0.1/mgzabc")));
        assert!(!holds(&oracle, request("http://127.0.0.1/api?url=http://127.0.0.1/mgzabc")));
    }

    #[test]
    fn a_pair_needs_one_success_and_one_failure() {
        let pair = |first, second| {
            judge(
                &Oracle::OnlyWellFormedSucceeds,
                &[outcome(first, vec![]), outcome(second, vec![])],
            )
            .is_some()
        };
        assert!(pair("[]", "Database error: near \"SELECT\": syntax error"));
        assert!(pair("Error: no such table: demo", "Error: near \"*\": syntax error"));
        assert!(!pair("[]", "[]"));
        assert!(!pair("fts5: syntax error", "fts5: syntax error"));
    }
}
