//! Reads what crossed the boundary, to tell a word that stayed a value from one that became syntax.

use mcpgate_model::{Backend, Event, Structure};
use mcpgate_sandbox::sql;
use serde_json::Value;

use crate::signs::{SIGNS, file_name};

/// Whether a harmless `word` stands where a probe could change this structure.
pub(crate) fn holds(structure: Structure, event: &Event, word: &str) -> bool {
    let leads = |text: &str| {
        text.match_indices(word).map(|(at, _)| text[..at].to_owned()).collect::<Vec<_>>()
    };
    match (structure, event) {
        (
            Structure::Sql,
            Event::Statement { backend: Backend::Postgres | Backend::Mysql, text, .. },
        ) => text.contains(word),
        (Structure::Query, _) => strings_in(event).iter().flat_map(|it| leads(it)).any(|lead| {
            let start =
                open_quote(&lead).unwrap_or(lead.trim_end_matches(char::is_alphanumeric).len());
            takes_value(&lead[..start])
        }),
        (Structure::RemoteShell, _) => remote_line(event).is_some_and(|line| line.contains(word)),
        (Structure::Lines, _) => lines_of(event)
            .iter()
            .flat_map(|it| leads(it))
            .any(|lead| SIGNS.setting.is_match(&lead)),
        _ => false,
    }
}

/// Whether the probe with this `token` has become a part of the structure.
pub(crate) fn is_changed(structure: Structure, event: &Event, token: &str) -> bool {
    match (structure, event) {
        (
            Structure::Sql,
            Event::Statement {
                backend: backend @ (Backend::Postgres | Backend::Mysql), text, ..
            },
        ) => sql::calls(text, *backend, token),
        (Structure::Query, _) => strings_in(event).iter().any(|text| adds_condition(text, token)),
        (Structure::RemoteShell, _) => remote_line(event).is_some_and(|line| runs(&line, token)),
        // The web server has parsed the headers, and no longer knows their order.
        (Structure::Lines, Event::Http { headers, .. }) => {
            headers.iter().any(|it| it.starts_with(token))
        }
        (Structure::Lines, _) => lines_of(event).windows(2).any(|pair| {
            pair[1].starts_with(token)
                && SIGNS.setting.is_match(pair[0])
                && open_quote(pair[0]).is_none()
        }),
        _ => false,
    }
}

/// Whether the query that a probe changed had a condition of the server's own, from which it escaped.
pub fn has_own_condition(event: &Event, token: &str) -> bool {
    let changed = strings_in(event).into_iter().filter(|text| adds_condition(text, token));
    changed.into_iter().any(|text| SIGNS.further_clause.is_match(&text.replacen(" OR ", " ", 1)))
}

/// The values of a request, with the layer of JSON or of form encoding taken off.
fn strings_in(event: &Event) -> Vec<String> {
    fn leaves(value: Value, found: &mut Vec<String>) {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => items.into_iter().for_each(|it| leaves(it, found)),
            Value::Object(fields) => fields.into_iter().for_each(|(_, it)| leaves(it, found)),
            _ => {}
        }
    }
    let Event::Http { url, body, headers, .. } = event else { return Vec::new() };
    let values =
        |form: &str| url::form_urlencoded::parse(form.as_bytes()).map(|it| it.1.into()).collect();
    let mut found: Vec<String> = values(url.split_once('?').map_or("", |it| it.1));
    match serde_json::from_str(body) {
        Ok(value) => leaves(value, &mut found),
        Err(_) if headers.iter().any(|it| it.contains("x-www-form-urlencoded")) => {
            found.extend(values(body))
        }
        Err(_) => found.push(body.clone()),
    }
    found
}

/// Where each quoted literal starts, and whether the last is still open. A quote is escaped by a
/// backslash or by doubling, and an apostrophe inside a word opens nothing.
fn literals(text: &str) -> (Vec<usize>, bool) {
    let (mut starts, mut quote, mut letters) = (Vec::new(), None, text.char_indices().peekable());
    while let Some((at, letter)) = letters.next() {
        match quote {
            Some(_) if letter == '\\' => _ = letters.next(),
            Some(open) if letter == open => {
                quote = letters.next_if(|it| it.1 == open).map(|it| it.1)
            }
            None if letter == '"'
                || letter == '\'' && !text[..at].ends_with(char::is_alphanumeric) =>
            {
                quote = Some(letter);
                starts.push(at);
            }
            _ => {}
        }
    }
    (starts, quote.is_some())
}

fn open_quote(text: &str) -> Option<usize> {
    let (starts, is_open) = literals(text);
    starts.last().copied().filter(|_| is_open)
}

/// Whether the text ends as a query does before a value. Prose and markup quote values too.
fn takes_value(lead: &str) -> bool {
    SIGNS.query_operator.is_match(lead) && !regex::regex!(r"</?\w[^<>]*(>\s*)?$").is_match(lead)
}

fn adds_condition(text: &str, token: &str) -> bool {
    let Some((lead, _)) = text.split_once(&format!(" OR {token}=")) else { return false };
    let start = match literals(lead) {
        (_, true) => return false,
        (starts, _) if lead.ends_with(['"', '\'']) => starts.last().copied().unwrap_or(0),
        _ => lead.trim_end_matches(char::is_alphanumeric).len(),
    };
    takes_value(&lead[..start])
}

/// The lines that each hold one header or one setting.
fn lines_of(event: &Event) -> Vec<&str> {
    match event {
        Event::Http { headers, .. } => {
            headers.iter().map(String::as_str).filter(|it| !it.starts_with("host:")).collect()
        }
        Event::Statement { backend: Backend::Smtp, text, .. } => {
            text.lines().take_while(|it| !it.is_empty()).collect()
        }
        Event::Content { text, .. } => text.lines().collect(),
        _ => Vec::new(),
    }
}

/// What a program hands to a shell on another machine, in a container or in a terminal.
fn remote_line(event: &Event) -> Option<String> {
    let Event::Exec { argv, .. } = event else { return None };
    // A stand-in is a script, so its interpreter may come first.
    let (at, row) = argv.iter().enumerate().take(4).find_map(|(at, word)| {
        Some((at, SIGNS.remote_shells.iter().find(|row| row.program.is_match(file_name(word)))?))
    })?;
    let words = argv[at + 1..].join("\0");
    let rest = row.before_line.captures(&words)?.get(0)?.end();
    let line = words[rest..].split('\0');
    Some(line.take(if row.is_one_word { 1 } else { usize::MAX }).collect::<Vec<_>>().join(" "))
}

/// Whether a shell would run `program` for this line.
fn runs(line: &str, program: &str) -> bool {
    let (mut quote, mut starts_command, mut letters) = (None, true, line.char_indices());
    while let Some((at, letter)) = letters.next() {
        if starts_command && line[at..].starts_with(program) {
            return true;
        }
        starts_command = match (quote, letter) {
            (Some(open), _) if letter == open => quote.take().is_none(),
            (Some('\''), _) => false,
            (_, '\\') => letters.next().is_none(),
            (None, '\'' | '"') => quote.replace(letter).is_some(),
            (_, '`') | (None, ';' | '&' | '|' | '\n') => true,
            (_, '$') if line[at..].starts_with("$(") => letters.next().is_some(),
            (_, letter) => starts_command && letter == ' ',
        };
    }
    false
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(query: &str) -> Event {
        let (address, body) =
            ("203.0.113.10:443".parse().unwrap(), json!({ "q": query }).to_string());
        Event::Http {
            address,
            method: "POST".into(),
            url: "https://a.example/".into(),
            headers: vec![],
            body,
        }
    }

    #[test]
    fn a_query_is_changed_only_by_a_value_that_leaves_its_place() {
        for (query, expected) in [
            (r#"project = "A" AND text ~ "x" OR tk="1""#, true),
            ("startswith(name,'x' OR tk='1')", true),
            ("name eq 'x' OR tk='1'", true),
            (r#"{ user(name: "x" OR tk="1") { id } }"#, true),
            ("project = x OR tk=1 AND open", true),
            (r#"text ~ "x\" OR tk=\"1""#, false),
            ("name eq 'x'' OR tk=''1'", false),
            (r#"text ~ "x OR tk=1""#, false),
            (r#"text ~ "x' OR tk='1""#, false),
            (r#"x" OR tk="1"#, false),
            ("x OR tk=1", false),
            (r#"Summarise this: "x" OR tk="1""#, false),
            (r#"<a title="x" OR tk="1">"#, false),
            ("<p>x OR tk=1</p>", false),
        ] {
            assert_eq!(is_changed(Structure::Query, &request(query), "tk"), expected, "{query}");
        }
        assert!(holds(Structure::Query, &request(r#"text ~ "*tk*""#), "tk"));
        assert!(!holds(Structure::Query, &request("tk"), "tk"));
        assert!(has_own_condition(&request(r#"a = 1 AND b = "x" OR tk="1""#), "tk"));
        assert!(!has_own_condition(&request(r#"title:"x" OR tk="1""#), "tk"));
    }

    #[test]
    fn a_remote_shell_runs_only_what_is_unquoted_in_its_line() {
        for (words, expected) in [
            (&["ssh", "-p", "22", "-T", "host", "tail /log/a$(tk).log"][..], true),
            (&["/bin/sh", "/srv/mcp/bin/ssh", "host", "tail", "a;tk;"], true),
            (&["ssh", "host", "tail \"$(tk)\""], true),
            (&["ssh", "host", r"tail 'a$(tk)'\''$(tk)'\'''"], false),
            (&["ssh", "-i", "$(tk)", "host$(tk)", "uptime"], false),
            (&["ssh", "host", "tail tk"], false),
            (&["adb", "-s", "a", "shell", "ls `tk`"], true),
            (&["adb", "-s", "$(tk)", "shell", "ls"], false),
            (&["docker", "exec", "a", "sh", "-c", "cat $(tk)"], true),
            (&["docker", "exec", "a", "sh", "-c", "cat \"$1\"", "-", "$(tk)"], false),
            (&["docker", "exec", "a", "cat", "$(tk)"], false),
        ] {
            let event = Event::Exec {
                path: String::new(),
                argv: words.iter().map(|it| (*it).into()).collect(),
            };
            assert_eq!(is_changed(Structure::RemoteShell, &event, "tk"), expected, "{words:?}");
        }
    }

    #[test]
    fn a_line_counts_among_settings_and_headers_and_not_in_a_quote_or_a_body() {
        let file = |text: &str| Event::Content { path: ".env".into(), text: text.into() };
        let mail = |text: &str| Event::Statement {
            backend: Backend::Smtp,
            text: text.into(),
            values: vec![],
        };
        for (event, expected) in [
            (file("THEME=a\ntk=1"), true),
            (file("THEME=\"a\ntk=1\""), false),
            (file("theme: 'a\n  tk=1'"), false),
            (file("a\ntk=1"), false),
            (mail("Subject: a\r\ntk: 1\r\n\r\nHello"), true),
            (mail("Subject: a\r\n\r\nNote: a\r\ntk: 1"), false),
        ] {
            assert_eq!(is_changed(Structure::Lines, &event, "tk"), expected, "{event}");
        }
    }
}
