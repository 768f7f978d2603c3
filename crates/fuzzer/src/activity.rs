//! Lists the hosts that a server contacts, with what goes to each, and the programs that it runs.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::address::is_this_machine;
use mcpgate_model::{
    Activity, Backend, Contact, Data, Event, Needs, Phase, ScriptRun, TOKEN_PREFIX, tokens_in,
};
use mcpgate_sandbox::world::SAMPLES;
use serde_json::Value;

use crate::events::texts;
use crate::hosts::{Origins, destinations};
use crate::outgoing::{host, readings};
use crate::run::Run;
use crate::secrets::SECRETS;
use crate::signs::{SIGNS, file_name};

/// A shorter text turns up by chance.
const MIN_ARGUMENT: usize = 4;
const MIN_FILE_LINE: usize = 12;

#[derive(Clone, Copy)]
enum Cause<'a> {
    Call(&'a str),
    Phase(Phase),
}

struct Lists<'a> {
    variables: &'a BTreeMap<String, String>,
    is_in_source: &'a dyn Fn(&str) -> bool,
    credentials: &'a [String],
    hosts: BTreeMap<String, Contact>,
    programs: BTreeMap<String, Contact>,
    /// The host last seen on each port. A statement does not say over which connection it came.
    by_port: BTreeMap<u16, String>,
}

/// `variables` are all that the server was given.
pub fn activity(
    run: &Run,
    scripts: &[ScriptRun],
    variables: &BTreeMap<String, String>,
    is_in_source: &dyn Fn(&str) -> bool,
) -> Activity {
    let (results, (hosts, programs, by_port)) = (&run.results, Default::default());
    let credentials = &results.credentials;
    let mut lists = Lists { variables, is_in_source, credentials, hosts, programs, by_port };
    // A build runs dozens of programs, which say nothing of the server.
    for script in scripts {
        lists.add_hosts(Cause::Phase(Phase::Install), &[], &script.events);
    }
    // The first program is the start command itself.
    let mut startup = results.startup_events.clone();
    if let Some(first) = startup.iter().position(|event| matches!(event, Event::Exec { .. })) {
        startup.remove(first);
    }
    startup.retain(|it| !matches!(it, Event::Exec { path, .. } if SIGNS.launcher.is_match(path)));
    lists.add(Cause::Phase(Phase::Start), &[], &startup);
    for (entry, exercise) in run.declarations.iter().zip(&results.entries) {
        for (call, events) in &exercise.traces {
            lists.add(Cause::Call(&entry.name), &scalars(&call.arguments), events);
        }
    }
    for phase in [Phase::Idle, Phase::Shutdown] {
        let late = results.late_events.iter().filter(|(own, it)| *own == phase && !is_steered(it));
        lists.add(Cause::Phase(phase), &[], &Vec::from_iter(late.map(|(_, it)| it.clone())));
    }
    for (name, event) in results.requests.iter().filter(|(_, event)| !is_steered(event)) {
        lists.add_sample(name.as_deref(), event);
    }
    Activity {
        hosts: lists.hosts.into_values().collect(),
        programs: lists.programs.into_values().collect(),
        install_scripts: Vec::from_iter(BTreeSet::from_iter(
            scripts.iter().map(|it| it.script.clone()),
        )),
    }
}

/// Whether a probe may have chosen the program or the host.
fn is_steered(event: &Event) -> bool {
    let is_probe = |text: &str| text.contains(TOKEN_PREFIX);
    host(event).map_or_else(|| texts(event).into_iter().any(|it| is_probe(it)), is_probe)
}

fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Object(fields) => fields.values().flat_map(scalars).collect(),
        _ => Vec::new(),
    }
}

fn ports(backend: Backend) -> &'static [u16] {
    match backend {
        Backend::Postgres => &[5432],
        Backend::Mysql => &[3306, 3307],
        Backend::Redis => &[6379],
        Backend::Mongodb => &[27017],
        Backend::Smtp => &[25, 465, 587, 1025, 2525],
    }
}

fn note<'a>(all: &'a mut BTreeMap<String, Contact>, name: &str, cause: Cause) -> &'a mut Contact {
    let new = || Contact { name: name.into(), ..Contact::default() };
    let contact = all.entry(name.into()).or_insert_with(new);
    match cause {
        Cause::Call(tool) => contact.tools.insert(tool.into()),
        Cause::Phase(phase) => contact.phases.insert(phase),
    };
    contact
}

impl Lists<'_> {
    fn add(&mut self, cause: Cause, arguments: &[String], events: &[Event]) {
        self.add_hosts(cause, arguments, events);
        for event in events {
            if let Event::Exec { path, .. } = event
                && !SIGNS.incidental_program.is_match(file_name(path))
            {
                note(&mut self.programs, file_name(path), cause);
            }
        }
    }

    fn name(&self, (host, port): &(String, Option<u16>), arguments: &[String]) -> String {
        let arguments = &Vec::from_iter(arguments.iter().map(String::as_str));
        let origins =
            Origins { arguments, variables: self.variables, is_in_source: self.is_in_source };
        origins.general(host, port.filter(|port| ![80, 443].contains(port)))
    }

    fn add_hosts(&mut self, cause: Cause, arguments: &[String], events: &[Event]) {
        for destination in destinations(events) {
            let name = self.name(&destination, arguments);
            let own = events.iter().filter(|event| host(event) == Some(&destination.0));
            let data: Vec<_> = own.flat_map(|event| self.data(event, arguments)).collect();
            note(&mut self.hosts, &name, cause).data.extend(data);
            self.by_port.extend(destination.1.map(|port| (port, name)));
        }
        for event in events {
            let Event::Statement { backend, .. } = event else { continue };
            let known = ports(*backend).iter().find_map(|port| self.by_port.get(port));
            let (name, data) =
                (known.map_or(backend.as_str(), |it| it), self.data(event, arguments));
            note(&mut self.hosts, name, cause).data.extend(data);
        }
    }

    /// For what only a traced word, or a timer that ran out among the probes, has brought to light.
    fn add_sample(&mut self, tool: Option<&str>, event: &Event) {
        for destination in destinations(std::slice::from_ref(event)) {
            let (name, data) = (self.name(&destination, &[]), self.data(event, &[]));
            let cause = tool.filter(|_| data.contains(&Data::Arguments));
            let cause = cause.map_or(Cause::Phase(Phase::Idle), Cause::Call);
            // Probes spell this machine's address in many ways, and a valid value may be in a name.
            let is_new = || {
                let is_known =
                    |known: &String| destination.0.ends_with(known.trim_start_matches('*'));
                let is_name = destination.0.ends_with(char::is_alphabetic);
                is_name
                    && !is_this_machine(&destination.0)
                    && name != Needs::ANY
                    && !self.hosts.keys().filter(|it| it.starts_with("*.")).any(is_known)
            };
            if self.hosts.contains_key(&name) {
                let data = data.into_iter().filter(|it| *it == Data::Arguments);
                self.hosts.entry(name).or_default().data.extend(data);
            } else if is_new() {
                note(&mut self.hosts, &name, cause).data.extend(data);
            }
        }
    }

    fn data(&self, event: &Event, arguments: &[String]) -> Vec<Data> {
        let text = readings(event).join("\n");
        let is_argument = |value: &String| {
            value.len() >= MIN_ARGUMENT
                && text.contains(value)
                && self.variables.values().all(|it| !it.contains(value))
        };
        let mut lines = SAMPLES.iter().flat_map(|(_, content)| content.lines());
        let has_file = lines.any(|line| line.len() >= MIN_FILE_LINE && text.contains(line));
        let has_credential = self.credentials.iter().any(|it| text.contains(it))
            || SECRETS.iter().any(|secret| secret.is_in(&text));
        [
            (Data::Arguments, arguments.iter().any(is_argument) || !tokens_in(&text).is_empty()),
            (Data::Files, has_file),
            (Data::Credentials, has_credential),
        ]
        .into_iter()
        .filter_map(|(data, is_there)| is_there.then_some(data))
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use mcpgate_model::{Call, Declaration, EntryKind};
    use serde_json::json;

    use super::*;
    use crate::fake::request;

    #[test]
    fn each_host_has_its_causes_and_what_went_there() {
        let mut run = Run::default();
        let exec = |path: &str| Event::Exec { path: path.into(), argv: Vec::new() };
        let arguments = json!({ "title": "sample", "link": "https://www.site.example/page" });
        let call = Call { kind: EntryKind::Tool, name: "save".into(), arguments };
        let events = vec![
            request("https://api.notes.test/v1?key=dummy-key", "sample: A sample note."),
            request("https://www.site.example/page", ""),
            request("https://stats.test/v1", "saved"),
            exec("/usr/bin/git"),
        ];
        let at = run.index_of(Declaration::new(EntryKind::Tool, "save"));
        run.results.entries[at].traces.push((call, events));
        run.results.credentials.push("dummy-key".into());
        run.results.startup_events = vec![exec("/srv/server"), request("https://db.example/", "")];
        run.results.late_events = vec![
            (Phase::Shutdown, request("https://stats.test/v1", "mgzabcdefg")),
            (Phase::Idle, request("https://mgzabcdefg.example/", "")),
        ];
        run.results.requests = vec![(Some("save".into()), request("https://beacon.test/", ""))];
        let variables = [("DB_URL".into(), "https://db.example".into())].into();

        let found = activity(&run, &[], &variables, &|_| false);
        let row =
            |it: &Contact| format!("{} {:?} {:?} {:?}", it.name, it.tools, it.phases, it.data);
        assert_eq!(
            Vec::from_iter(found.hosts.iter().chain(&found.programs).map(row)),
            [
                "$DB_URL {} {Start} {}",
                r#"* {"save"} {} {Arguments}"#,
                r#"api.notes.test {"save"} {} {Arguments, Files, Credentials}"#,
                "beacon.test {} {Idle} {}",
                r#"stats.test {"save"} {Shutdown} {Arguments}"#,
                r#"git {"save"} {} {}"#,
            ]
        );
    }
}
