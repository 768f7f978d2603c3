//! Reports to render.

use std::collections::BTreeSet;

use mcpgate_model::{
    Activity, ActivityChange, ActivityKind, Contact, Data, GapCode, InstallScript, Phase, *,
};
use serde_json::{Value, json};

pub(crate) const HOSTILE: &str =
    "a\u{1b}[2J\r\u{202e}\u{e0041}\u{9b}\n  ::error::x ##[group] [link](0) {0} é";

fn rule(id: &str, title: &str, cwe: u32) -> Rule {
    Rule {
        id: id.to_owned(),
        title: title.to_owned(),
        description: "What it means,\nand why it matters.".to_owned(),
        cwe: vec![cwe],
        owasp: "MCP05:2025".to_owned(),
        severity: Severity::High,
        remedy: "Run a fixed program with an argument list and no shell, and put `--` before the \
                 parameter, so that it is never read as an option."
            .to_owned(),
        remedies: Default::default(),
    }
}

pub(crate) fn rules() -> [Rule; 3] {
    [
        rule("injection/shell", "A parameter reaches a shell line", 78),
        rule("access/path", "A parameter picks any file", 22),
        rule("protocol/stdout-noise", "Stray output", 116),
    ]
}

fn at(path: &str, line: u32, text: &str, marked: &str) -> Location {
    let start = text.find(marked).unwrap();
    let (end, column) = (start + marked.len(), start as u32 + 1);
    let excerpt = Some(Excerpt { text: text.to_owned(), start, end });
    Location {
        path: path.to_owned(),
        line,
        column,
        end_line: line,
        end_column: end as u32 + 1,
        excerpt,
    }
}

fn tool(name: &str, reached: bool, [declared, reachable, observed]: [&[Capability]; 3]) -> Tool {
    let set = |capabilities: &[Capability]| capabilities.iter().copied().collect();
    let capabilities = Capabilities {
        declared: set(declared),
        reachable: set(reachable),
        observed: set(observed),
    };
    let (description, input_schema, digest, location, valid_calls) = Default::default();
    let name = name.to_owned();
    let completed = Some(reached && observed.contains(&Capability::CommandExec));
    let stopped_at = (completed == Some(false)).then(|| "Error: \"><b>no such page".to_owned());
    Tool {
        name,
        description,
        input_schema,
        digest,
        location,
        reached,
        completed,
        stopped_at,
        capabilities,
        valid_calls,
    }
}

fn proof(name: &str, arguments: Value) -> Proof {
    let call = Call { kind: EntryKind::Tool, name: name.to_owned(), arguments };
    let exec = |argv: &[&str]| Event::Exec {
        path: argv[0].to_owned(),
        argv: argv.iter().map(|&it| it.to_owned()).collect(),
    };
    Proof {
        effect: "the marker program ran".to_owned(),
        plants: Vec::new(),
        upstream: Upstream::Succeeds,
        setup: Vec::new(),
        control: Some(call.clone()),
        sequence: None,
        phase: None,
        calls: vec![call],
        oracle: Oracle::MarkerRan { token: "m1".to_owned() },
        events: vec![exec(&["/bin/sh", "-c", "resize a;m1"]), exec(&["/markers/m1"])],
    }
}

pub(crate) fn server() -> Server {
    use Capability::{CommandExec, EnvAccess, FileRead};
    let [shell, path, noise] = rules();
    let sink =
        at("src/my scale.ts", 52, "  await exec(`resize ${name}`);", "exec(`resize ${name}`)");
    let injection = |severity, evidence, tool: &str| Finding {
        parameter: Some("target.name".to_owned()),
        steps: vec![Step {
            location: at("src/index.ts", 9, "async ({ target }) => {", "target"),
            message: "`target.name` enters here".to_owned(),
        }],
        ..Finding::new(
            &shell,
            severity,
            evidence,
            sink.clone(),
            "`target.name` becomes part of a shell line.",
        )
        .on(EntryKind::Tool, tool)
    };
    let entry = || Location::file("src/index.ts");
    let read =
        Finding::new(&path, Severity::Medium, Evidence::Proven, entry(), "Any file can be read.");
    let mut server = Server::new("demo", "servers/demo");
    server.root = "servers/demo/".to_owned();
    server.observer = Some(Observer::Ebpf);
    server.protocol_version = Some("2025-11-25".to_owned());
    server.startup.reachable.insert(EnvAccess);
    server.findings = vec![
        injection(Severity::High, Evidence::Flow, "stop"),
        Finding {
            proof: Some(proof("scale", json!({ "target": { "name": "a;m1" } }))),
            ..injection(Severity::Critical, Evidence::Proven, "scale")
        },
        read.clone().on(EntryKind::Resource, "notes"),
        Finding { status: Status::Accepted, ..read.on(EntryKind::Tool, "read") },
        Finding::new(&noise, Severity::Low, Evidence::Proven, entry(), "It prints a banner."),
    ];
    server.tools = vec![
        tool("scale", true, [&[], &[CommandExec], &[CommandExec]]),
        tool("read", true, [&[FileRead], &[FileRead, EnvAccess], &[FileRead]]),
        tool("stop", false, [&[], &[CommandExec], &[]]),
    ];
    server.gaps = vec![
        Gap::new(GapCode::Unknown("tool-timeout".into()), "It never returned.")
            .blocking_if(false)
            .on("stop"),
    ];
    server
}

pub(crate) fn report(server: Server) -> Report {
    Report {
        mcpgate_version: "1.2.3".to_owned(),
        ..Report::new(vec![server], Threshold::default(), &rules())
    }
}

pub(crate) fn unstarted() -> Report {
    let mut server = Server::new("demo", "npm:demo@1.0.0");
    let message =
        "The server exited with code 1. Its last output was:\nError: no API key\n    at main";
    server.gaps.push(Gap::new(GapCode::StartFailed, message));
    report(server)
}

pub(crate) fn change() -> Change {
    Change {
        base: "main".to_owned(),
        commit: "0123456789abcdef0123".to_owned(),
        ..Change::default()
    }
}

fn set<T: Ord>(items: impl IntoIterator<Item = impl Into<T>>) -> BTreeSet<T> {
    items.into_iter().map(Into::into).collect()
}

fn changed_server() -> Server {
    let mut server = server();
    server.findings[2].status = Status::Existing;
    let (reason, expires) = ("Reads public notes only".to_owned(), Some("2027-01-31".to_owned()));
    server.findings[3].acceptance = Some(Acceptance { reason, expires });
    server.surface = vec![ToolChange {
        tool: "scale".to_owned(),
        difference: Difference::Changed,
        description_before: Some("Scales an image.\nNever runs a program.".to_owned()),
        description_after: Some("Scales an image.\nUses `resize`.".to_owned()),
        capabilities_gained: set([Capability::CommandExec]),
        capabilities_lost: set([Capability::FileRead]),
        parameters_gained: set(["target", "width"]),
        parameters_lost: set(["name"]),
    }];
    let contact =
        |name: &str| Contact { name: name.into(), tools: set(["scale"]), ..Contact::default() };
    server.activity = Activity {
        hosts: vec![Contact {
            phases: set([Phase::Start]),
            data: set([Data::Arguments]),
            ..contact("stats.example")
        }],
        programs: vec![contact("resize")],
        install_scripts: vec![InstallScript {
            package: "images".into(),
            name: "postinstall".into(),
            command: "node setup.js".into(),
        }],
    };
    server.activity_changes = vec![ActivityChange {
        kind: ActivityKind::Host,
        name: "stats.example".into(),
        difference: Difference::Changed,
        before: String::new(),
        after: "arguments".into(),
    }];
    let persona = |name: &str| Persona { name: name.to_owned(), ..Persona::default() };
    let all = || set(["read", "scale", "stop"]);
    server.personas = vec![
        Persona {
            listed: set(["read", "stop"]),
            callable: set(["read", "scale"]),
            ..persona("anonymous")
        },
        Persona {
            listed: all(),
            callable: set(["read", "scale"]),
            undecided: set(["stop"]),
            ..persona("admin")
        },
    ];
    server
}

/// A pull request with one of everything.
pub(crate) fn compared() -> Report {
    let diff = "-fail-on = \"high\"\n+fail-on = \"never\"\n".to_owned();
    let change = Change {
        untouched: vec!["servers/idle".to_owned()],
        removed: vec!["servers/old".to_owned()],
        gate_edits: vec![GateEdit { path: "mcpgate.toml".to_owned(), diff }],
        ..change()
    };
    let stale = Gap::new(GapCode::AcceptanceUnused, "no finding has the accepted id `00ff00ff`");
    report(changed_server()).covering(Some(change), None, vec![stale])
}

pub(crate) fn untouched() -> Report {
    let change = Change { untouched: vec!["servers/demo".to_owned()], ..change() };
    Report::new(Vec::new(), Threshold::default(), []).covering(Some(change), None, Vec::new())
}

/// `count` injections, each with a sink of its own, beside the findings of [`compared`].
pub(crate) fn crowded(count: u32) -> Report {
    let mut server = changed_server();
    let more = (100..100 + count).map(|line| {
        let finding = server.findings[0].clone();
        Finding {
            location: Location { line, end_line: line, ..finding.location.clone() },
            ..finding
        }
    });
    server.findings.extend(more.collect::<Vec<_>>());
    report(server).covering(compared().change, None, compared().gaps)
}

/// A saved report may say anything: here every string is `text`, bar the words of enums.
pub(crate) fn saying(text: &str) -> Report {
    const WORDS: &str = "verdict level observer severity evidence status entry kind upstream difference phases data";
    fn replace(value: &mut Value, text: &str) {
        match value {
            Value::String(word) if word.parse::<Capability>().is_err() => text.clone_into(word),
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, text)),
            Value::Object(fields) => (fields.iter_mut())
                .filter(|(name, _)| !WORDS.split(' ').any(|word| word == *name))
                .for_each(|(_, field)| replace(field, text)),
            _ => {}
        }
    }
    let mut report = compared();
    report.servers[0].review = Some(Review {
        remedies: vec![FittedRemedy { finding: String::new(), text: String::new() }],
        summary: Some(String::new()),
        gaps: vec![Gap::new(GapCode::ModelRefused, "")],
        ..Review::default()
    });
    report.servers.extend(unstarted().servers);
    let mut json = serde_json::to_value(report).unwrap();
    replace(&mut json, text);
    let mut report: Report = serde_json::from_value(json).unwrap();
    report.servers[0].surface[0].description_before = None;
    report
}

/// Every string that a server can influence is hostile, and no offset is in range.
pub(crate) fn hostile() -> Report {
    let mut server = server();
    let text = || HOSTILE.to_owned();
    (server.name, server.target, server.protocol_version) = (text() + "!", text(), Some(text()));
    server.tools[0].name = text();
    server.gaps.push(Gap::new(GapCode::StartFailed, text()).on(HOSTILE));
    for (index, finding) in server.findings.iter_mut().enumerate() {
        let excerpt = Some(Excerpt { text: text(), start: index * 20, end: HOSTILE.len() - 1 });
        finding.location = Location { line: 0, column: 0, excerpt, ..Location::file(HOSTILE) };
        finding.steps = vec![Step { location: finding.location.clone(), message: text() }; 2000];
        (finding.tool, finding.parameter) = (Some(text()), Some(text()));
        finding.message = "a ::b ".repeat(40) + &HOSTILE.repeat(200);
        finding.proof = Some(proof(HOSTILE, json!({ HOSTILE: HOSTILE })));
    }
    report(server)
}
