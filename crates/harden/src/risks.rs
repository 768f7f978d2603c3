//! The ways in which a profile may be too narrow, or wider than it looks.

use std::collections::BTreeSet;

use mcpgate_model::{Capability, GapCode, Needs, Profile, Risk, Server, Tool};

use crate::places::{file_name, is_within};
use crate::rules::RULES;

/// What came up while the profile was derived.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) refused: BTreeSet<String>,
    pub(crate) credentials: BTreeSet<String>,
    pub(crate) guessed_programs: Vec<String>,
    pub(crate) guessed_hosts: Vec<String>,
    pub(crate) unused_at_start: Vec<Capability>,
}

pub(crate) fn all(profile: &Profile, server: &Server, notes: Notes) -> Vec<Risk> {
    let mut risks = Vec::new();
    let mut state = |holds: bool, message: &str| {
        risks.extend(holds.then(|| Risk { message: message.into(), subjects: Vec::new() }));
    };
    state(
        server.observer.is_none(),
        "The server did not run: the report is static-only, or the start failed. All of this is a guess from the source, and cannot be verified",
    );
    state(
        server.gaps.iter().any(|gap| gap.code == GapCode::NoSource),
        "No tool was found in the source, so only what the valid calls did is granted",
    );
    state(
        profile.start.command.is_empty(),
        "The start command is not known. Add it to the Dockerfile as the ENTRYPOINT",
    );
    state(
        profile.start.is_on_loopback,
        "The server listens on loopback, which a published port does not reach. Have it listen on 0.0.0.0 in the container",
    );
    let lists = too_narrow(profile, server, notes).into_iter().chain(too_wide(profile, server));
    let lists = lists.filter(|(subjects, _)| !subjects.is_empty());
    risks.extend(lists.map(|(subjects, message)| Risk {
        message: message.into(),
        subjects: subjects.into_iter().collect(),
    }));
    risks
}

type Listed = (BTreeSet<String>, &'static str);

fn too_narrow(profile: &Profile, server: &Server, notes: Notes) -> Vec<Listed> {
    let tools = |is_meant: &dyn Fn(&Tool) -> bool| {
        let ran = server.tools.iter().filter(|_| server.observer.is_some());
        ran.filter(|tool| is_meant(tool)).map(|tool| tool.name.clone()).collect()
    };
    let gaps = server.gaps.iter().filter(|gap| gap.blocking).map(|gap| gap.code.to_string());
    let is_unknown = |name: &&String| {
        *name != Needs::ANY
            && !name.contains('/')
            && !RULES.common_program.is_match(name)
            && !RULES.programs.contains_key(*name)
    };
    let programs = profile.grants(|needs| &needs.programs).into_keys().filter(is_unknown);
    let hosts = profile.grants(|needs| &needs.hosts).into_keys();
    vec![
        (gaps.collect(), "The audit is incomplete, and may have missed a need. Its gaps"),
        (tools(&|tool| !tool.reached), "Not reached by any call, so they may need more"),
        (
            tools(&|tool| tool.reached && tool.valid_calls.iter().all(|it| !it.succeeded)),
            "Every valid call failed, so they may need more when one succeeds",
        ),
        (
            notes.guessed_programs.into_iter().collect(),
            "Can run programs but ran none, so they get the other tools' programs, or any",
        ),
        (
            notes.guessed_hosts.into_iter().collect(),
            "Can use the network but did not, so they get the other tools' hosts, or any",
        ),
        (
            notes.unused_at_start.iter().map(Capability::to_string).collect(),
            "Within reach of the start-up code but not used by it, and so not granted for it",
        ),
        (
            programs.cloned().collect(),
            "Programs that the image may lack; add them with EXTRA_PACKAGES",
        ),
        (
            notes.credentials,
            "Credential files that the server read. None is granted: mount one yourself only if the server should have it",
        ),
        (
            hosts.filter(|host| host.starts_with("localhost")).cloned().collect(),
            "In a container these mean the container itself, and not your machine",
        ),
        (notes.refused, "Left out, since they belong to the system or have unusual names"),
    ]
}

fn too_wide(profile: &Profile, server: &Server) -> Vec<Listed> {
    let those = |has: &dyn Fn(&Needs) -> bool| {
        profile.needs.iter().filter(|needs| has(needs)).map(Needs::holder).collect()
    };
    let is_shell = |program: &String| RULES.shell.is_match(file_name(program));
    let rules = ["privilege/undeclared", "privilege/not-allowed"];
    let undeclared = server.findings.iter().filter(|finding| rules.contains(&&*finding.rule));
    let undeclared = undeclared
        .map(|it| format!("{}: {}", it.tool.as_deref().unwrap_or("start-up"), it.subject));
    let writes = profile.grants(|needs| &needs.writes).into_keys();
    vec![
        (those(&|needs| needs.programs.contains(Needs::ANY)), "May run any program"),
        (
            those(&|needs| needs.programs.iter().any(is_shell)),
            "Need a shell, so a command that is injected would still run",
        ),
        (those(&|needs| needs.hosts.contains(Needs::ANY)), "May reach any host"),
        (
            writes.filter(|place| is_within(place, Needs::PROJECT)).cloned().collect(),
            "Writable, and among the server's own files. A volume keeps its first copy of them, also after an upgrade",
        ),
        (undeclared.collect(), "Granted although not declared; take out what you do not expect"),
    ]
}
