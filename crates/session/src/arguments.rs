//! Dummy values for the arguments that a failed server's log says it lacks.

use mcpgate_project::dummies::dummy_value;

use crate::rules::{Kind, RULES};

/// The given arguments with those that the log asks for, if that adds any. Some parsers name one at a time.
pub(crate) fn completed(given: &[String], log: &str) -> Option<Vec<String>> {
    let (list, kind) = RULES
        .missing
        .iter()
        .find_map(|row| Some((row.log.captures(log)?.get(1)?.as_str(), row.kind)))?;
    let list = list.replace("> <", ">,<");
    let wanted = list.split([',', '\n']).filter_map(name_in).map(|name| words(name, kind, log));
    let added: Vec<_> = wanted.filter(|words| !given.contains(&words[0])).flatten().collect();
    (!added.is_empty()).then(|| [given, &added].concat())
}

/// The name in `-k/--key`, `'-k' / '--key'`, `--key <KEY>`, `<FILES>...` and the like.
fn name_in(item: &str) -> Option<&str> {
    let last = item.rsplit('/').next()?.trim_matches([' ', '\'', '"', '`', '<', '>', '.']);
    let name = if last.starts_with('-') { last.split([' ', '=']).next()? } else { last };
    Some(name).filter(|name| name.contains(char::is_alphanumeric))
}

fn words(name: &str, kind: Kind, log: &str) -> Vec<String> {
    let bare = name.trim_start_matches('-');
    let value = || dummy_value(&bare.replace(['-', ' '], "_"));
    let option = match kind {
        Kind::Switches => return vec![name.to_owned()],
        Kind::AsWritten if bare == name => return vec![value()],
        Kind::Options if bare == name => format!("--{name}"),
        Kind::AsWritten | Kind::Options => name.to_owned(),
    };
    let value = choice(&option, log).unwrap_or_else(value);
    vec![option, value]
}

/// One of the values that the usage allows for the option.
fn choice(option: &str, log: &str) -> Option<String> {
    let (_, rest) = log.split_once(&format!("{option} {{"))?;
    let choices: Vec<_> = rest.split_once('}')?.0.split(',').collect();
    let chosen = choices.iter().find(|&&choice| choice == "stdio").or(choices.first())?;
    Some((*chosen).to_owned())
}

/// The usual subcommands to try, when the log asks for one.
pub(crate) fn subcommands(log: &str) -> impl Iterator<Item = &'static String> {
    let listed = regex::regex!(r"\{([\w,-]+)\}").captures(log);
    let is_listed = move |word: &&String| {
        listed.as_ref().is_none_or(|it| it[1].split(',').any(|own| own == *word))
    };
    RULES.subcommands.words.iter().filter(|_| RULES.subcommands.log.is_match(log)).filter(is_listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(log: &str) -> String {
        completed(&[], log).unwrap_or_default().join(" ")
    }

    #[test]
    fn each_parsers_complaint_is_understood() {
        let both = "--port 8080 {workspace}";
        for (log, arguments) in [
            ("error: the following arguments are required: -p/--port, root", both),
            ("error: one of the arguments --port --socket is required", "--port 8080"),
            ("Error: Missing option '-p' / '--port'.", "--port 8080"),
            ("│ Missing argument 'PATHS...'.   │", "{workspace}"),
            ("error: required option '-p, --port <n>' not specified", "--port 8080"),
            ("error: missing required argument 'dir'\n", "{workspace}"),
            ("Missing required arguments: port, db-name\n\n", "--port 8080 --db-name demo"),
            (r#"Error: required flag(s) "port", "user" not set"#, "--port 8080 --user demo"),
            ("required arguments were not provided:\n  --port <PORT>\n  <ROOT>\n\nUsage: x", both),
            ("Error: this mode requires the --writable flag.", "--writable"),
            ("The `--base-url` option is required", "--base-url https://service.example"),
            (
                "Please provide a base URL with the --baseUrl flag",
                "--baseUrl https://service.example",
            ),
            ("Usage for SQLite: app <db_file_path>", "/tmp/demo.sqlite"),
            ("Pass the Redis URL as the first argument", "redis://db.example:6379"),
            ("Usage: node app.js <host> <port> [options]\nBye", "service.example 8080"),
            (
                "usage: x --via {http,stdio}\nthe following arguments are required: --via",
                "--via stdio",
            ),
            ("TypeError: f() missing 1 required positional argument: 'x'", ""),
            ("ACME_API_KEY is required", ""),
        ] {
            assert_eq!(asked(log), arguments, "{log}");
        }
    }

    #[test]
    fn only_listed_subcommands_are_tried() {
        assert_eq!(Vec::from_iter(subcommands("usage: x [-h] {init,serve} ...")), ["serve"]);
        assert_eq!(subcommands("Missing command.").count(), RULES.subcommands.words.len());
        assert_eq!(subcommands("KeyError").count(), 0);
    }

    #[test]
    fn arguments_add_up_and_none_is_given_twice() {
        let given = ["--port", "8080"].map(String::from);
        let more = completed(&given, "Missing option '--user'.").unwrap();
        assert_eq!(more, ["--port", "8080", "--user", "demo"]);
        assert_eq!(completed(&given, "Missing option '--port'."), None);
    }
}
