//! What a server gets in place of an entry's secrets, references and paths.

use std::collections::BTreeMap;

use mcpgate_model::{Gap, GapCode};
use mcpgate_project::dummies::dummy_value;

use super::references::{self, PROJECT};
use super::rules::PATTERNS;
use super::secrets::{MASK, holds_secret, snake_case};

const WORKSPACE: &str = "{workspace}";

/// Gives the name in the jail of a file that the server's own project has.
pub(crate) type OwnFile<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn arguments(words: &[String], own: OwnFile) -> Vec<String> {
    let options = [""].into_iter().chain(words.iter().map(String::as_str));
    let decoy = |(before, word): (&str, &String)| match word.split_once('=') {
        Some((option, text)) if option.starts_with('-') => {
            format!("{option}={}", value(option, text, own))
        }
        _ => value(if before.starts_with('-') { before } else { "" }, word, own),
    };
    options.zip(words).map(decoy).collect()
}

pub(crate) fn variables(given: &[(String, String)], own: OwnFile) -> BTreeMap<String, String> {
    let is_name = |name: &str| !name.is_empty() && !name.contains(['=', '\0']);
    let kept =
        given.iter().filter(|(name, _)| is_name(name) && !PATTERNS.host_variable.is_match(name));
    kept.map(|(name, text)| (name.clone(), value(name, text, own))).collect()
}

/// The audit is of the server without such variables, and so not of what the client would run.
pub(crate) fn steering(given: &[(String, String)]) -> impl Iterator<Item = Gap> {
    let steers = |(name, text): &&(String, String)| {
        PATTERNS.steering_variable.is_match(&format!("{name}={text}"))
    };
    given.iter().filter(steers).map(|(name, _)| {
        let message = format!(
            "the entry sets `{name}`, which makes the client load other code or fetch from another registry; it was left out, so check by hand what it brings in"
        );
        Gap::new(GapCode::VariableLeftOut, message)
    })
}

fn value(name: &str, text: &str, own: OwnFile) -> String {
    let dummy = |name: &str| {
        let name = if holds_secret(name) { "TOKEN".to_owned() } else { snake_case(name) };
        dummy_value(&name)
    };
    if references::is_one(text) && dummy(name) != dummy("") {
        return dummy(name);
    }
    let text = references::replaced(text, dummy).replace(MASK, &dummy("TOKEN"));
    if !is_path(&text) {
        return text;
    }
    let file = text.rsplit(['/', '\\']).next().unwrap_or_default();
    let is_file = file.rsplit_once('.').is_some_and(|(stem, ending)| {
        !stem.is_empty()
            && (1..=8).contains(&ending.len())
            && ending.starts_with(char::is_alphabetic)
    });
    own(&text)
        .unwrap_or_else(|| if is_file { format!("{WORKSPACE}/{file}") } else { WORKSPACE.into() })
}

pub(super) fn is_path(text: &str) -> bool {
    let has_drive =
        matches!(text.as_bytes(), [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic());
    let starts = ["/", "~/", "~\\", "./", ".\\", "../", "..\\", PROJECT];
    has_drive
        || [".", "..", "~"].contains(&text)
        || starts.iter().any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_host_path_or_reference_is_left() {
        let given = [
            "/home/me",
            "~/notes",
            "C:\\Users\\me",
            ".",
            "--db={project}/a.sqlite",
            "--port",
            "${P}",
            "${input:api-key}",
            "--mode",
            "fast",
        ];
        let token = dummy_value("TOKEN");
        let expected = [
            WORKSPACE,
            WORKSPACE,
            WORKSPACE,
            WORKSPACE,
            "--db={workspace}/a.sqlite",
            "--port",
            "8080",
            &token,
            "--mode",
            "fast",
        ];
        assert_eq!(arguments(&given.map(String::from), &|_| None), expected);
    }
}
