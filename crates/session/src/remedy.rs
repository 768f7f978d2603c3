//! Why a server did not start, from its log and from what it was seen to do.

use mcpgate_model::Event;
use mcpgate_sandbox::world::DATABASE_PORTS;
use regex::regex;

use crate::connect::Refused;
use crate::rules::{RULES, Remedy};

fn row_for(refused: &Refused) -> Option<&'static Remedy> {
    RULES.remedy.iter().find(|remedy| remedy.log.is_match(&refused.log))
}

pub(crate) fn is_certain(refused: &Refused) -> bool {
    row_for(refused).is_some_and(|row| row.is_certain)
}

pub(crate) fn for_start(refused: &Refused, is_installed: bool) -> Option<String> {
    let row = row_for(refused);
    let advice =
        row.map(|row| row.installed.as_ref().filter(|_| is_installed).unwrap_or(&row.advice));
    if is_certain(refused) {
        return advice.cloned();
    }
    let asked = || {
        let url = refused.events.iter().rev().find_map(|seen| match &seen.event {
            Event::Http { url, .. } => Some(without_query(url)),
            _ => None,
        })?;
        let other = advice.map(|it| format!("; or else {it}")).unwrap_or_default();
        Some(format!(
            "it asked {url} before it ended, and may need the real answer, which `[[replies]]` in mcpgate.toml can give{other}"
        ))
    };
    outside_need(refused).or_else(asked).or(advice.cloned())
}

/// Whether other versions of its dependencies could help, as they cannot when it only lacks a setting.
pub(crate) fn may_be_dependency(refused: &Refused) -> bool {
    let row = row_for(refused);
    let is_fault =
        regex!(r"(Attribute|Type|Name|Reference|Pydantic\w*)Error").is_match(&refused.log);
    is_certain(refused) || (row.is_none() || is_fault) && outside_need(refused).is_none()
}

/// What it tried to reach before it would answer.
pub(crate) fn outside_need(refused: &Refused) -> Option<String> {
    let events = || refused.events.iter().map(|seen| &seen.event);
    events()
        .find_map(remote_server)
        .or_else(|| events().find_map(database))
        .or_else(|| events().find_map(sign_in))
}

/// A query may hold a key.
fn without_query(url: &str) -> String {
    url.split(['?', '#']).next().unwrap_or(url).chars().take(200).collect()
}

fn remote_server(event: &Event) -> Option<String> {
    let Event::Http { method, url, headers, body, .. } = event else { return None };
    let opens_stream =
        method == "GET" && headers.iter().any(|it| it.ends_with("text/event-stream"));
    let speaks_mcp = body.contains("\"jsonrpc\"")
        && regex!(r#""(initialize|server/discover|tools/list)""#).is_match(body);
    let advice = match without_query(url) {
        url if url.contains("//service.example") => {
            "scan the URL that you would give it".to_owned()
        }
        url => format!("scan its URL, {url}"),
    };
    (opens_stream || speaks_mcp)
        .then(|| format!("it is a proxy to a remote server, which the jail cannot reach; {advice}"))
}

fn database(event: &Event) -> Option<String> {
    let Event::Connect { address } = event else { return None };
    DATABASE_PORTS.contains(&address.port()).then(|| {
        format!(
            "it needs a database on port {} before it starts, and the jail's decoy did not satisfy it; if a variable has it connect later, set that with `--env`, or else use `--static-only`",
            address.port()
        )
    })
}

fn sign_in(event: &Event) -> Option<String> {
    let Event::Http { url, .. } = event else { return None };
    let url = without_query(url);
    regex!(r"(?i)/(oauth2?|token|log_?in|sign_?in|auth|authenticate|authorize)(/|$)").is_match(&url).then(|| {
        format!("it signs in at {url} before it starts; give it the answer that it expects with `[[replies]]` in mcpgate.toml")
    })
}

#[cfg(test)]
mod tests {
    use mcpgate_model::Observed;

    use super::*;
    use crate::connect::Refusal;

    fn advice(log: &str, events: &[Event], is_installed: bool) -> String {
        let events = events.iter().map(|event| Observed { pid: None, event: event.clone() });
        let refused =
            Refused { refusal: Refusal::NoTools, log: log.into(), events: events.collect() };
        for_start(&refused, is_installed).unwrap()
    }

    fn post(url: &str, body: &str) -> Event {
        let (address, method) = ("203.0.113.10:443".parse().unwrap(), "POST".into());
        Event::Http { address, method, url: url.into(), headers: Vec::new(), body: body.into() }
    }

    #[test]
    fn the_real_cause_is_named() {
        let database = || vec![Event::Connect { address: "203.0.113.10:5432".parse().unwrap() }];
        let remote = post(
            "https://mcp.shop.example/mcp?key=k",
            r#"{"jsonrpc":"2.0","method":"initialize"}"#,
        );
        for (log, events, expected) in [
            ("bad token", vec![remote], "scan its URL, https://mcp.shop.example/mcp"),
            ("check your credentials", database(), "a database on port 5432"),
            (
                "KeyError: 'access_token'",
                vec![post("https://id.example/oauth/token", "")],
                "signs in at",
            ),
            (
                "TypeError",
                vec![post("https://models.example/a?key=k", "")],
                "asked https://models.example/a ",
            ),
            ("mcp package not installed. Install with: pip install mcp", vec![], "`--with mcp`"),
            ("Run `shop login` to get a token", vec![], "needs a sign-in"),
            (
                "ImportError: cannot import name 'a' from 'b'",
                database(),
                "dependency seems to have changed",
            ),
            (
                "ImportError: cannot import name 'override' from 'typing'",
                vec![],
                "version of Python",
            ),
            ("Error [ERR_UNKNOWN_BUILTIN_MODULE]: node:sqlite", vec![], "newer Node"),
        ] {
            let advice = advice(log, &events, true);
            assert!(advice.contains(expected) && !advice.contains("key=k"), "{log}: {advice}");
        }
    }

    #[test]
    fn a_missing_setting_is_not_blamed_on_a_dependency() {
        for (log, expected) in
            [("ImportError", true), ("token.py\nAttributeError", true), ("Usage: a <b>", false)]
        {
            let refused =
                Refused { refusal: Refusal::NoTools, log: log.into(), events: Vec::new() };
            assert_eq!(may_be_dependency(&refused), expected, "{log}");
        }
    }

    #[test]
    fn an_install_is_advised_only_when_there_was_none() {
        assert!(advice("Cannot find module 'a'", &[], false).contains("`--install`"));
        for row in &RULES.remedy {
            assert!(!row.installed.as_ref().unwrap_or(&row.advice).contains("--install"));
        }
    }
}
