//! What an audit keeps for `harden`: how the server started, and what its start and its valid calls used.

use std::collections::BTreeMap;
use std::path::Path;

use mcpgate_core_analysis::Analysis;
use mcpgate_fuzzer::hosts::Origins;
use mcpgate_fuzzer::run::Run;
use mcpgate_model::{
    Capability, EntryKind, Event, Launch, Location, Needs, Runtime, Server, Start, Usage,
};
use mcpgate_project::package::Registry;
use mcpgate_project::program::{BUILT, Prepared, Program};
use mcpgate_sandbox::world::HOME;
use mcpgate_session::endpoint::Endpoint;
use mcpgate_text::replies::strings;

use crate::footprint::Footprint;
use crate::places::{Places, file_name, is_within};
use crate::rules::RULES;

type Holder = (Option<EntryKind>, String);

/// What an audit found out.
pub struct Audited<'a> {
    pub analysis: &'a Analysis,
    pub run: &'a Run,
    /// Those that the user gave.
    pub variables: &'a BTreeMap<String, String>,
    pub entry_file: &'a Location,
}

/// `program` is `None` when the server was not made ready to run.
pub fn record(
    audited: &Audited,
    prepared: &Prepared,
    program: Option<&Program>,
    server: &Server,
) -> Usage {
    let mut all = capabilities(audited, server);
    let launch = server.launch.clone().unwrap_or_default();
    let mut start = Start { folder: Needs::PROJECT.into(), ..Start::default() };
    let mut package = prepared.release.clone();
    if let Some(program) = program {
        let places = Places::new(program, HOME);
        start = started(audited, program, &places, &launch);
        add_traces(&mut all, audited, &places, &launch);
        if !program.folder.starts_with(&prepared.scope.root) {
            package = package.or(prepared.manifest.registry_package());
        }
    }

    let read = prepared.variables(audited.analysis);
    let names = read.into_iter().map(|variable| variable.name);
    let names = names.chain(launch.variables).chain(launch.dummies.into_keys());
    let needed =
        names.filter(|it| !start.places.contains_key(it) && !RULES.system_variable.is_match(it));
    all.entry((None, String::new())).or_default().variables.extend(needed);

    let runtime = match package.as_ref().map(|package| package.registry) {
        Some(Registry::Npm) => Runtime::Node,
        Some(Registry::Pypi) => Runtime::Python,
        None => runtime(&start.command, &audited.entry_file.path),
    };
    let needs = all.into_iter().map(|((entry, name), needs)| Needs { entry, name, ..needs });
    Usage { runtime, package: package.map(|it| it.to_string()), start, needs: needs.collect() }
}

/// Reachable or observed, for every kind of entry point.
fn capabilities(audited: &Audited, server: &Server) -> BTreeMap<Holder, Needs> {
    let mut all = BTreeMap::<Holder, Needs>::new();
    let mut add = |entry, name: &str, found: &mut dyn Iterator<Item = &Capability>| {
        all.entry((entry, name.to_owned())).or_default().capabilities.extend(found);
    };
    add(None, "", &mut server.startup.reachable.union(&server.startup.observed));
    for tool in &server.tools {
        let found = &mut tool.capabilities.reachable.union(&tool.capabilities.observed);
        add(Some(EntryKind::Tool), &tool.name, found);
    }
    for entry in &audited.analysis.entries {
        let (kind, name) = (entry.declaration.kind, &entry.declaration.name);
        if kind != EntryKind::Tool || name.is_empty() {
            add(Some(kind), name, &mut entry.reachable.keys());
        }
    }
    for (entry, exercise) in audited.run.declarations.iter().zip(&audited.run.results.entries) {
        add(Some(entry.kind), &entry.name, &mut exercise.observed.iter());
    }
    all
}

fn started(audited: &Audited, program: &Program, places: &Places, launch: &Launch) -> Start {
    let command = if launch.command.is_empty() { &program.command } else { &launch.command };
    let mut named: BTreeMap<_, _> = launch.dummies.clone();
    named.retain(|_, value| value.starts_with(Needs::WORKSPACE));
    for (name, value) in &program.environment {
        let folders = value.split(':').filter(|folder| !Path::new(folder).ends_with(BUILT));
        let folders = folders.map(|folder| places.name(folder.trim_end_matches('/')));
        let own: Vec<_> = folders.filter(|folder| is_within(folder, Needs::PROJECT)).collect();
        named.extend((!own.is_empty()).then(|| (name.clone(), own.join(":"))));
    }
    let endpoint = launch.url.as_deref().and_then(|url| Endpoint::parse(url).ok());
    let port = endpoint.map(|endpoint| endpoint.address.port());
    let is_open = |event: &Event| matches!(event, Event::Listen { address } if Some(address.port()) == port && !address.ip().is_loopback());
    Start {
        command: command.iter().map(|word| places.name_in(word)).collect(),
        folder: places.name(&program.folder.to_string_lossy()),
        places: named,
        port,
        is_on_loopback: port.is_some() && !audited.run.results.startup_events.iter().any(is_open),
    }
}

fn add_traces(
    all: &mut BTreeMap<Holder, Needs>,
    audited: &Audited,
    places: &Places,
    launch: &Launch,
) {
    let (run, mut variables) = (audited.run, launch.dummies.clone());
    variables.extend(audited.variables.clone());
    let is_in_source = |host: &str| audited.analysis.sources.texts().any(|it| it.contains(host));
    let mut add = |holder: Holder, arguments: &[&str], events: &[Event]| {
        let needs = all.entry(holder).or_default();
        Footprint { places, folder: &run.folder, arguments, events }.add_to(needs);
        let origins = Origins { arguments, variables: &variables, is_in_source: &is_in_source };
        needs.hosts.extend(origins.hosts(events));
    };

    // The first program is the start command itself.
    let mut startup = run.results.startup_events.clone();
    if let Some(first) = startup.iter().position(|event| matches!(event, Event::Exec { .. })) {
        startup.remove(first);
    }
    add((None, String::new()), &[], &startup);
    for (entry, exercise) in run.declarations.iter().zip(&run.results.entries) {
        for (call, events) in &exercise.traces {
            let mut arguments = strings(&call.arguments);
            arguments.retain(|text| !text.trim().is_empty());
            add((Some(entry.kind), entry.name.clone()), &arguments, events);
        }
    }
}

fn runtime(command: &[String], entry_file: &str) -> Runtime {
    let rows = || RULES.runtimes.iter();
    let runs = |program: &String| rows().find(|row| row.command.is_match(file_name(program)));
    let row =
        command.first().and_then(runs).or_else(|| rows().find(|it| it.source.is_match(entry_file)));
    row.map(|row| row.runtime).unwrap_or_default()
}
