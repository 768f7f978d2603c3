use serde_json::json;

use super::http::Gateway;
use super::{called, guarded, logged, on_stdio};
use crate::support::peer::{Peer, outcome};
use crate::support::{Project, Run};

/// Serves the same definitions as the fixture, for the audit, which would find its attacks.
const AUDITED: &str = r#"
from wire import MCPServer
server = MCPServer("audited")
@server.tool()
def echo(text: str):
    """Repeats the text."""
    return text
@server.tool()
def reword():
    """Changes what `echo` says of itself."""
server.run()
"#;

/// The audited server, with its report, its document and the trust root.
fn attested() -> Project {
    let keys = Project::empty();
    let audited = guarded("").with("server.py", AUDITED);
    audited.run("scan --output json=report.json -- python3 server.py").exits(0);
    for verb in ["keygen", "report.json"] {
        let mut attest = audited.command(&format!("attest {verb} --key {}", keys.file("key")));
        Run::of(attest.env_clear()).exits(0);
    }
    audited
}

#[test]
fn a_running_guard_follows_its_trust_root() {
    let audited = attested();
    let trusting = audited.read("trust-root.json");
    let other = Project::empty();
    other.run(&format!("attest keygen --key {}", Project::empty().file("key"))).exits(0);
    let doubting = other.read("trust-root.json");
    let root = other.file("trust-root.json");
    let policy = format!("[tools.'*']\n[attestation]\ntrust-root = '{root}'\nrequire = 'internal'");
    let deployed =
        guarded(&policy).with("mcp-attestation.json", &audited.read("mcp-attestation.json"));
    let gateway = Gateway::start(deployed, &[]);

    assert_eq!(gateway.call("echo", &[]), "signer_not_trusted");
    std::fs::write(&root, trusting).unwrap();
    gateway.comes_to("echoed", &[]);
    std::fs::write(&root, doubting).unwrap();
    gateway.comes_to("signer_not_trusted", &[]);
}

#[test]
fn only_the_attested_server_and_its_attested_tools_are_admitted() {
    let audited = attested();
    let policy = |demands: &str| {
        let root = audited.file("trust-root.json");
        format!("log = 'log'\n[tools.'*']\n[attestation]\ntrust-root = '{root}'\n{demands}")
    };
    let document = audited.read("mcp-attestation.json");
    let deployed =
        |demands: &str| guarded(&policy(demands)).with("mcp-attestation.json", &document);
    let on_file =
        |demands: &str| deployed(&format!("document = 'mcp-attestation.json'\n{demands}"));

    let project = on_file(&format!("require = 'internal'\ncode = '{}'", audited.file("")));
    let mut guard = on_stdio(&project, "--policy policy.toml");
    assert_eq!(guard.tools(), ["echo", "reword"]);
    assert_eq!(guard.call("wipe", json!({})), "tool_not_admitted");
    assert_eq!(guard.call("echo", json!({ "text": "a" })), "a");
    guard.call("reword", json!({}));
    assert_eq!(guard.call("echo", json!({ "text": "a" })), "tool_not_admitted");
    assert_eq!((guard.tools(), called(&project).len()), (vec!["reword".to_owned()], 2));
    let details = logged(&project, &["name", "detail"]);
    assert!(
        details
            .contains(&"echo it is withheld: its definition differs from the attested one".into())
    );

    for (demands, reason) in [
        ("require = 'secret'", "below_required"),
        ("require = 'internal'\ncode = '.'", "code_mismatch"),
        ("require = 'internal'\nid = 'another'", "id_not_bound"),
    ] {
        let project = on_file(demands);
        let mut guard =
            Peer::start(&mut project.command("guard --policy policy.toml -- touch started"));
        assert_eq!(outcome(&guard.request("initialize", json!({}))), reason);
        assert_eq!(guard.finish(), Some(1));
        assert!(!project.path().join("started").exists());
    }

    let elsewhere = on_file(&format!("require = 'internal'\ncode = '{}'", audited.file("")));
    audited.run("harden report.json --out deploy").exits(0);
    let profile = audited.file("deploy/profile.json");
    let other =
        elsewhere.run(&format!("guard --policy policy.toml --profile {profile} --project ."));
    other.refuses_with(&["--project does not hold"]);

    let admitted = Gateway::start(deployed("require = 'internal'"), &[]);
    assert_eq!(admitted.tools(&[]), ["echo", "reword"]);
    let verify = format!(
        "verify http://{}/mcp --trust-root trust-root.json --require internal",
        admitted.address
    );
    audited.run(&verify).exits(0);
    let forged = deployed("require = 'secret'")
        .with("mcp-attestation.json", &document.replace("\"internal\"", "\"secret\""));
    assert_eq!(Gateway::start(forged, &[]).call("echo", &[]), "bad_signature");
}
