//! `attest` and `verify`, with keys that the tests make.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;

use mcpgate_model::Report;
use serde_json::{Value, json};

use crate::support::{Project, Run, assert_holds, fixture};

const VERIFY: &str = "verify mcp-attestation.json --trust-root trust-root.json";
const MANIFEST: &str = "[project]\nname = \"labels\"\nversion = \"1.4.0\"\n";

fn server() -> Project {
    Project::on_wire("servers/fixed.py").with("pyproject.toml", MANIFEST)
}

static PASSING: LazyLock<String> =
    LazyLock::new(|| server().scan("-- python3 server.py").exits(0).json);

/// A project with its report in it, and a publisher whose home holds the key.
struct Release {
    project: Project,
    home: Project,
}

impl Release {
    fn new() -> Self {
        Self::of(server().with("r.json", &PASSING))
    }

    fn of(project: Project) -> Self {
        let release = Self { project, home: Project::empty() };
        release.run("attest keygen").exits(0);
        release
    }

    /// Without the variables of whatever CI job runs the tests.
    fn command(&self, arguments: &str) -> Command {
        let mut command = self.project.command(arguments);
        command.env_clear().env("HOME", self.home.path());
        command
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    fn key(&self) -> String {
        self.home.file(".config/mcpgate/signing.key")
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.project.file(name), text).unwrap();
    }

    fn document(&self) -> Value {
        serde_json::from_str(&self.project.read("mcp-attestation.json")).unwrap()
    }

    fn binding(&self) -> Value {
        serde_json::from_str(self.document()["verification"].as_str().unwrap()).unwrap()
    }

    #[track_caller]
    fn decides(&self, arguments: &str, word: &str) {
        let run = self.run(arguments).exits((word != "admitted").into());
        assert_eq!(run.stdout, format!("{word}\n"), "{}", run.stderr);
    }

    #[track_caller]
    fn will_not_sign(&self, report: &str, cause: &str) {
        self.write("other.json", report);
        let run = self.run("attest other.json --out -").exits(1);
        assert_eq!(run.stdout, "");
        assert_holds(&run.stderr, &["other.json cannot be signed", cause]);
    }
}

fn edited(report: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut report = serde_json::from_str(report).unwrap();
    edit(&mut report);
    report.to_string()
}

#[test]
fn two_commands_sign_a_report_and_the_document_is_held_to_its_terms() {
    let release = Release::new();
    let signed = release.run("attest r.json").exits(0);
    assert_holds(&signed.stdout, &["urn:mcp:server:labels 1.4.0", "internal", "tools: 1"]);
    let report: Report = serde_json::from_str(&PASSING).unwrap();
    let (binding, audited) = (release.binding(), &report.servers[0]);
    assert_eq!(binding["tools"], json!({ "show": audited.tools[0].digest.as_ref().unwrap() }));
    assert_eq!(binding["tool_list"], audited.digests["tools"]);
    assert_eq!((&binding["mcpgate"], &binding["fail_on"]), (&json!(1), &json!("high")));

    release.decides(&format!("{VERIFY} --require internal --code ."), "admitted");
    release.decides(&format!("{VERIFY} --require secret"), "below_required");
    release
        .run(&format!("{VERIFY} --require cosmic"))
        .refuses_with(&["no level `cosmic`", "public"]);
    release.run(VERIFY).refuses_with(&["--require"]);
    release
        .run(&format!("{VERIFY} --require public --origin a.example"))
        .refuses_with(&["--origin"]);
    release
        .run("verify x --trust-root r.json --require public")
        .refuses_with(&["r.json", "scheme"]);

    release.run("attest r.json --origin https://a.example/mcp --clearance secret").exits(0);
    release
        .decides(&format!("{VERIFY} --require secret --origin https://A.example:443"), "admitted");
    release.decides(
        &format!("{VERIFY} --require secret --origin https://b.example"),
        "host_not_bound",
    );
    release.decides(&format!("{VERIFY} --require secret"), "host_not_bound");
    let widened = edited(&release.document().to_string(), |it| it["netAllowedHosts"] = json!([]));
    release.write("mcp-attestation.json", &widened);
    release.decides(&format!("{VERIFY} --require secret"), "bad_signature");
}

#[test]
fn code_that_changed_after_the_audit_is_neither_signed_nor_admitted() {
    for (name, text) in [("server.py", "print()"), ("shlex.py", ""), ("uv.lock", "version = 1")] {
        let release = Release::new();
        release.run("attest r.json").exits(0);
        release.write(name, text);
        release.will_not_sign(&PASSING, "not those that were audited");
        release.decides(&format!("{VERIFY} --require public --code ."), "code_mismatch");
        let copy = server();
        release.decides(&format!("{VERIFY} --require public --code {}", copy.file("")), "admitted");
    }
}

#[test]
fn only_a_full_live_passing_audit_is_signed() {
    let release = Release::new();
    let project = &release.project;
    let unrun = Project::on_sdk("proofs/shell.py").scan("--static-only --fail-on critical");
    release.will_not_sign(&unrun.exits(0).json, "not run in the jail");
    release.write("tools.json", r#"[{"name": "add", "description": "Adds two numbers."}]"#);
    release.will_not_sign(&project.scan("tools.json").exits(0).json, "not run in the jail");
    for (threshold, cause) in [
        ("never", "even a critical finding can pass"),
        ("82", "even a critical finding can pass"),
        ("critical", "judged anew"),
        ("medium", "judged anew"),
    ] {
        let judged = project.run(&format!("report r.json --format json --fail-on {threshold}"));
        release.will_not_sign(&judged.exits(0).stdout, cause);
    }
    let gap = json!({ "code": "events-lost", "message": "", "tool": null, "blocking": true });
    for (pointer, value, cause) in [
        ("/shard", json!({ "index": 1, "count": 2 }), "shard 1/2"),
        ("/servers/0/gaps", json!([gap]), "incomplete"),
        ("/servers", json!([]), "incomplete"),
        ("/servers/0/terms", Value::Null, "older mcpgate"),
    ] {
        release.will_not_sign(
            &edited(&PASSING, |it| *it.pointer_mut(pointer).unwrap() = value),
            cause,
        );
    }
    let repository = server().with("other.py", "from mcp.server import MCPServer\n").committed();
    release.will_not_sign(&repository.scan("--base HEAD --static-only").json, "--base");
}

#[test]
fn a_failing_audit_is_signed_only_with_its_acceptance_which_is_bound() {
    let release = Release::of(Project::on_wire("servers/flawed.py"));
    let failed = release.project.scan("-- python3 server.py").exits(1);
    release.will_not_sign(&failed.json, "fails at its threshold");
    let forged = |status: &str| {
        edited(&failed.json, |report| {
            (report["verdict"], report["score"]) = (json!("pass"), json!(0));
            let server = &mut report["servers"][0];
            (server["verdict"], server["score"]) = (json!("pass"), json!(0));
            server["findings"][0]["status"] = status.into();
        })
    };
    release.will_not_sign(&forged("new"), "fails at its threshold");
    release.will_not_sign(&forged("existing"), "--base");
    release.will_not_sign(&forged("accepted"), "has no acceptance");

    let id = &failed.server().findings[0].id;
    let config = format!(
        "allow = [\"command_exec\"]\n[[accept]]\nid = \"{id}\"\nreason = \"ours only\"\nexpires = 2999-01-01\n"
    );
    release.write("mcpgate.toml", &config);
    fs::create_dir(release.project.file("rules")).unwrap();
    release.write("rules/own.toml", "version = 1\n");
    let accepted = release.project.scan("--rules rules -- python3 server.py").exits(0).json;
    release.write("r.json", &accepted);
    release.run("attest r.json").exits(0);
    let binding = release.binding();
    let expected = json!([{ "id": id, "rule": "injection/shell", "severity": "critical", "expires": "2999-01-01" }]);
    assert_eq!((&binding["accepted"], &binding["allow"]), (&expected, &json!(["command_exec"])));
    let usual: Value = serde_json::from_str(&PASSING).unwrap();
    assert_ne!(binding["rules"].as_str().unwrap(), usual["servers"][0]["terms"]["rules"]);
    release.will_not_sign(&accepted.replace("2999-01-01", "2020-01-01"), "expired on 2020-01-01");
}

#[test]
fn one_of_several_servers_is_signed_with_the_code_that_it_shares() {
    let source = fixture("servers/fixed.py").replace("from wire ", "from shared.wire ");
    let source = format!("import sys\nsys.path.insert(0, '../..')\n{source}");
    let mut project = Project::empty().with("shared/wire.py", &fixture("wire.py"));
    for name in ["a", "b"] {
        project = project
            .with(&format!("servers/{name}/server.py"), &source)
            .with(&format!("servers/{name}/mcpgate.toml"), "command = \"python3 server.py\"");
    }
    let release = Release::of(project);
    release.write("r.json", &release.project.scan("").exits(0).json);
    release.run("attest r.json").refuses_with(&["--server", "servers/a, servers/b"]);
    release.run("attest r.json --server servers/b").exits(0);
    release.decides(&format!("{VERIFY} --require public --code servers/b"), "admitted");
    release.decides(&format!("{VERIFY} --require public --code servers/a"), "code_mismatch");
    release.write("shared/wire.py", "");
    release.decides(&format!("{VERIFY} --require public --code servers/b"), "code_mismatch");
}

#[test]
fn keys_stay_private_and_nothing_is_overwritten() {
    let release = Release::new();
    let (path, root) = (release.key(), release.project.read("trust-root.json"));
    let key = fs::read_to_string(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    release.run("attest keygen").refuses_with(&["never overwritten"]);
    release
        .run("attest keygen --key new.key --approve cosmic")
        .refuses_with(&["no level `cosmic`"]);
    for out in [&path, "trust-root.json", "r.json"] {
        release.run(&format!("attest r.json --out {out}")).refuses_with(&["not replaced"]);
    }
    assert!(!release.project.path().join("new.key").exists());
    assert_eq!(fs::read_to_string(&path).unwrap(), key);
    assert_eq!(release.project.read("trust-root.json"), root);

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    release.run("attest r.json").refuses_with(&["chmod 600"]);
    let in_ci = |key: &str| {
        let mut command = release.command("attest r.json");
        let run = Run::of(command.env("MCPGATE_SIGNING_KEY", key).env("MCPGATE_LOG", "trace"));
        assert!(!format!("{}{}", run.stdout, run.stderr).contains(&key[key.len() - 30..][..20]));
        run
    };
    in_ci(&key[..key.len() - 4]).refuses_with(&["MCPGATE_SIGNING_KEY", "damaged"]);
    in_ci(&key).exits(0);
    release.decides(&format!("{VERIFY} --require internal"), "admitted");
}

#[test]
fn a_second_key_has_its_own_levels_and_its_own_end() {
    let release = Release::new();
    let key = release.home.file("second.key");
    release
        .run(&format!("attest keygen --key {key} --approve public --not-after 2999-01-01"))
        .exits(0);
    release.run(&format!("attest r.json --key {key}")).refuses_with(&["signer_not_approved"]);
    release.run(&format!("attest r.json --key {key} --clearance public")).exits(0);
    release.decides(&format!("{VERIFY} --require public --at 2998-12-31T23:59:59Z"), "admitted");
    release.decides(&format!("{VERIFY} --require public --at 2999-01-01"), "signer_expired");

    release.run("attest trust --trust-root own.json --level low=1 --level high=2,top").exits(0);
    let verify = "verify mcp-attestation.json --trust-root own.json --require top";
    release.decides(verify, "signer_not_trusted");
    release.run("attest r.json --trust-root own.json --clearance high").exits(0);
    release.decides(verify, "admitted");
}

#[test]
fn a_pull_request_job_signs_nothing() {
    let release = Release::new();
    let with = |name: &str, value: &str| Run::of(release.command("attest r.json").env(name, value));
    with("GITHUB_EVENT_NAME", "pull_request_target").refuses_with(&["GITHUB_EVENT_NAME"]);
    with("CI_MERGE_REQUEST_IID", "7").refuses_with(&["CI_MERGE_REQUEST_IID", "after the merge"]);
    assert!(!release.project.path().join("mcp-attestation.json").exists());
    with("GITHUB_HEAD_REF", "").exits(0);
    with("BUILDKITE_PULL_REQUEST", "false").exits(0);
}

#[test]
fn a_url_stands_for_the_well_known_path_of_its_origin() {
    let release = Release::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let document = release.run(&format!("attest r.json --origin {origin} --out -")).exits(0).stdout;
    let serving = std::thread::spawn(move || {
        for (status, body) in [(200, &*document), (404, &*document), (200, "null"), (302, "")] {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(head[0], "GET /.well-known/mcp-attestation HTTP/1.1");
            write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .ok();
        }
    });
    let verify = format!("verify {origin}/mcp --trust-root trust-root.json --require internal");
    for word in ["admitted", "not_mcp_server", "not_mcp_server"] {
        release.decides(&verify, word);
    }
    release.run(&verify).refuses_with(&[&origin, "no redirect is followed"]);
    serving.join().unwrap();
}
