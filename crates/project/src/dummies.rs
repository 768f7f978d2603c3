//! Dummy values for a server's variables, from `rules/runtime/start.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpgate_core_analysis::{Pattern, Sources, Variable};
use regex::Regex;
use serde::Deserialize;

static DUMMY_RULES: LazyLock<DummyRules> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_START).expect("the embedded start rules are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct DummyRules {
    never: Pattern,
    only_if_required: Pattern,
    dummies: Vec<Dummy>,
    any_database: Pattern,
    databases: Vec<Database>,
}

#[derive(Deserialize)]
struct Database {
    source: Pattern,
    like: String,
}

#[derive(Deserialize)]
struct Dummy {
    name: Pattern,
    value: String,
    #[serde(default)]
    eager: bool,
}

pub type Dummies = BTreeMap<String, String>;

fn row(name: &str) -> Option<&'static Dummy> {
    DUMMY_RULES.dummies.iter().find(|row| row.name.is_match(name))
}

pub fn dummy_value(name: &str) -> String {
    row(name).map(|row| row.value.clone()).unwrap_or_default()
}

/// Has the variables that name no kind of database lead to the one that the source speaks of most.
pub fn fit_database(dummies: &mut Dummies, sources: &Sources) {
    for (name, value) in
        dummies.iter_mut().filter(|(name, _)| DUMMY_RULES.any_database.is_match(name))
    {
        let count = |row: &&Database| {
            sources.texts().map(|it| row.source.find_iter(it).count()).sum::<usize>()
        };
        let Some(row) = DUMMY_RULES.databases.iter().rev().max_by_key(count) else { return };
        // One that differs is the source's own default.
        if *value == dummy_value(name) {
            *value = dummy_value(&format!("{}_{name}", row.like));
        }
    }
}

/// Which variables get a value.
#[derive(Clone, Copy)]
pub enum Filling {
    Required,
    /// Also credentials and endpoints, without which tools refuse their calls.
    Useful,
    /// The last resort, since a value may switch something off.
    All,
}

pub fn dummies(variables: &[Variable], filling: Filling) -> Dummies {
    let is_wanted = |variable: &&Variable| {
        let has_default = variable.default.as_ref().is_some_and(|default| !default.is_empty());
        let is_included = match filling {
            Filling::Required => false,
            Filling::Useful => {
                row(&variable.name).is_some_and(|row| row.eager)
                    && !DUMMY_RULES.only_if_required.is_match(&variable.name)
            }
            Filling::All => true,
        };
        // The source may demand it only as one of several ways, and no dummy of this kind is valid.
        let is_spoiler = matches!(filling, Filling::Useful)
            && DUMMY_RULES.only_if_required.is_match(&variable.name)
            && dummy_value(&variable.name) == dummy_value("");
        !DUMMY_RULES.never.is_match(&variable.name)
            && (variable.required && !is_spoiler || is_included && !has_default)
    };
    let value = |variable: &Variable| {
        variable
            .default
            .clone()
            .filter(|default| !default.is_empty())
            .unwrap_or_else(|| dummy_value(&variable.name))
    };
    variables
        .iter()
        .filter(is_wanted)
        .map(|variable| (variable.name.clone(), value(variable)))
        .collect()
}

/// The variables that a failed server's log complains of. A dependency may read some that the
/// server's own source does not name.
pub fn named_in(log: &str, variables: &[Variable]) -> Dummies {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)required|missing|not (set|found|defined|provided|configured)|\bno .{1,30} (found|provided|given)|must|please|KeyError|\bset\b|\bneeds?\b|undefined").expect("the pattern is valid")
    });
    let is_name = |word: &&str| {
        let is_shouted = word.contains('_')
            && word.starts_with(char::is_alphabetic)
            && !word.contains(char::is_lowercase);
        (is_shouted && !word.starts_with("ERR_") && !word.ends_with("_FOUND"))
            || variables.iter().any(|variable| variable.name == *word)
    };
    // Settings libraries name the field on one line, in lower case, and complain on the next.
    let lines: Vec<_> = log.lines().collect();
    let complaints = (0..lines.len()).filter(|&at| {
        lines[at.saturating_sub(3)..lines.len().min(at + 2)]
            .iter()
            .any(|line| COMPLAINT.is_match(line))
    });
    let mut names = Vec::new();
    for line in complaints.map(|at| lines[at]) {
        names.extend(
            line.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .filter(is_name)
                .map(str::to_owned),
        );
        let field = line.to_uppercase();
        names.extend(
            variables
                .iter()
                .map(|variable| variable.name.clone())
                .filter(|name| field.len() > 2 && name.ends_with(&field)),
        );
    }
    names
        .into_iter()
        .filter(|name| !DUMMY_RULES.never.is_match(name))
        .map(|name| (name.clone(), dummy_value(&name)))
        .collect()
}

/// The first of the values that the log lists for a variable.
pub fn choices_in(log: &str) -> Dummies {
    let demand = regex::regex!(
        r#"([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b[^_]{0,20}(?:_errors)?[^_]{0,80}?(?i:one of\W{1,4}|(?:expected|should be) \\?['"])([\w.-]+)"#
    );
    let found = demand.captures_iter(log).map(|it| (it[1].to_owned(), it[2].to_owned()));
    found.filter(|(name, _)| !DUMMY_RULES.never.is_match(name)).collect()
}

/// Has the dummy credentials start as the log says that one must.
pub fn add_prefix_named_in(log: &str, dummies: &mut Dummies) {
    let demand = regex::regex!(
        r"(?i)(?:(?:start|begin)\w* with|prefix(?:ed with)?|expected)\W{1,3}([a-z]{2,10}[-_](?:[a-z]{2,10}[-_])?)(?:\W|$)"
    );
    let (Some(found), usual) = (demand.captures(log), dummy_value("KEY")) else { return };
    for value in dummies.values_mut().filter(|value| **value == usual) {
        value.insert_str(0, &found[1]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variable(name: &str, required: bool) -> Variable {
        Variable { name: name.into(), default: None, required }
    }

    #[test]
    fn a_variable_gets_the_first_value_that_the_log_allows() {
        for log in [
            "{\n  _errors: [],\n  APP_ROLE: {\n    _errors: [\n      \"Invalid discriminator value. Expected 'reader' | 'editor'\"",
            "APP_ROLE must be one of: reader, editor",
            "APP_ROLE\n  Input should be 'reader' or 'editor'",
            r#"APP_ROLE: Invalid option: expected one of \"reader\"|\"editor\""#,
        ] {
            assert_eq!(choices_in(log), [("APP_ROLE".into(), "reader".into())].into(), "{log}");
        }
        assert_eq!(choices_in("APP_KEY: expected string, received undefined"), Dummies::new());
    }

    #[test]
    fn a_credential_gets_the_prefix_that_the_log_demands() {
        for (log, prefix) in [
            ("SHOP_KEY must start with 'ab-cd-'", "ab-cd-"),
            ("Invalid key. Expected sk_* (secret key)", "sk_"),
            ("expected non-empty text", ""),
        ] {
            let mut dummies =
                ["SHOP_KEY", "SHOP_URL"].map(|it| (it.to_owned(), dummy_value(it))).into();
            add_prefix_named_in(log, &mut dummies);
            assert_eq!(dummies["SHOP_KEY"], format!("{prefix}{}", dummy_value("KEY")));
            assert_eq!(dummies["SHOP_URL"], dummy_value("URL"));
        }
    }

    #[test]
    fn credentials_are_filled_in_and_switches_are_left_alone() {
        let names = [
            "ACME_API_KEY",
            "ACME_URL",
            "AWS_REGION",
            "HTTPS_PROXY",
            "PORT",
            "MCP_AUTH_TOKEN",
            "READ_ONLY",
            "HOME",
        ];
        let mut variables = names.map(|name| variable(name, false)).to_vec();
        variables.extend(["NOTES_DIR", "ACME_CLIENT_CERT"].map(|name| variable(name, true)));
        let filled = dummies(&variables, Filling::Useful);
        assert_eq!(
            filled.keys().collect::<Vec<_>>(),
            ["ACME_API_KEY", "ACME_URL", "AWS_REGION", "NOTES_DIR"]
        );
        assert_eq!(filled["NOTES_DIR"], "{workspace}");
        assert_eq!(dummies(&variables, Filling::Required).len(), 2);
        assert_eq!(dummies(&variables, Filling::All).len(), variables.len() - 1);
    }

    #[test]
    fn a_log_names_what_is_missing() {
        let named =
            |log| named_in(log, &[variable("ACME_TENANT", false)]).into_keys().collect::<Vec<_>>();
        assert_eq!(named("Error: ACME_SITE_NAME is required"), ["ACME_SITE_NAME"]);
        assert_eq!(named("1 validation error\ntenant\n  Field required"), ["ACME_TENANT"]);
        assert!(named("code: 'ERR_MODULE_NOT_FOUND', missing").is_empty());
    }
}
