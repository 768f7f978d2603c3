use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
    RsaPublicKeyComponents,
};
use serde_json::{Value, json};

use super::{called, guarded, json_lines, logged};
use crate::support::peer::{PATIENCE, Peer, outcome, tool_names};
use crate::support::{Project, assert_holds, fixture, repository};

/// A guard in front of the fixture.
pub(super) struct Gateway {
    pub(super) address: String,
    project: Project,
    server: Peer,
    _guard: Peer,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn json(&self) -> Value {
        let data = self.body.split_once("data: ").map_or(&*self.body, |(_, data)| data);
        serde_json::from_str(data).unwrap_or_else(|_| panic!("{}\n{}", self.head, self.body))
    }

    fn refusal(&self) -> (u16, String) {
        (self.status, outcome(&self.json()))
    }
}

fn request(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

impl Gateway {
    pub(super) fn start(project: Project, variables: &[(&str, &str)]) -> Self {
        let mut python = Command::new("python3");
        let server = Peer::start(python.args(["server.py", "--http"]).current_dir(project.path()));
        let upstream = format!("http://{}/mcp", server.address());
        let options = format!("guard --policy policy.toml --listen 0 --upstream {upstream}");
        let guard = Peer::start(project.command(&options).envs(variables.iter().copied()));
        Self { address: guard.address(), project, server, _guard: guard }
    }

    /// In HTTP/1.0, so that the body comes as it is and ends with the connection.
    fn send(&self, start: &str, headers: &[&str], body: &str) -> Answer {
        let usual = ["Host: localhost", "Content-Type: application/json"];
        let is_set = |usual: &&str| headers.iter().any(|own| own.get(..5) == usual.get(..5));
        let lines = usual.into_iter().filter(|it| !is_set(it)).chain(headers.iter().copied());
        let lines: String = lines.map(|line| format!("{line}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{start} HTTP/1.0\r\n{lines}Content-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn post(&self, headers: &[&str], body: &str) -> Answer {
        self.send("POST /mcp", headers, body)
    }

    pub(super) fn tools(&self, headers: &[&str]) -> Vec<String> {
        tool_names(|params| self.post(headers, &request("tools/list", params)).json())
    }

    pub(super) fn call(&self, tool: &str, headers: &[&str]) -> String {
        let arguments = if tool == "echo" { json!({ "text": "echoed" }) } else { json!({}) };
        let call = request("tools/call", json!({ "name": tool, "arguments": arguments }));
        outcome(&self.post(headers, &call).json())
    }

    /// Calls `echo` until that has this outcome.
    #[track_caller]
    pub(super) fn comes_to(&self, expected: &str, headers: &[&str]) {
        let start = Instant::now();
        while self.call("echo", headers) != expected {
            assert!(start.elapsed() < PATIENCE, "still {}", self.call("echo", headers));
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}

enum Issuer {
    Curve(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl Issuer {
    fn curve() -> Self {
        let random = SystemRandom::new();
        let key = EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap();
        Self::Curve(EcdsaKeyPair::from_pkcs8(&P256, key.as_ref(), &random).unwrap())
    }

    /// `ring` makes no RSA keys, so this is the decoy issuer's.
    fn rsa() -> Self {
        let key = std::fs::read(repository().join("crates/sandbox/src/issuer/own.der")).unwrap();
        Self::Rsa(RsaKeyPair::from_der(&key).unwrap())
    }

    fn keys(&self) -> String {
        let key = match self {
            Self::Curve(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({ "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y) })
            }
            Self::Rsa(pair) => {
                let RsaPublicKeyComponents::<Vec<u8>> { n, e } = pair.public().into();
                json!({ "kty": "RSA", "n": BASE64.encode(n), "e": BASE64.encode(e) })
            }
        };
        json!({ "keys": [{ "kty": "unknown" }, key] }).to_string()
    }

    /// A good token of the staff issuer, but for `changes`.
    fn token(&self, changes: Value) -> String {
        let mut claims = json!({
            "iss": "https://staff.example", "aud": URL, "sub": "a", "exp": now() + 600, "scope": "x wipe",
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let algorithm = if matches!(self, Self::Curve(_)) { "ES256" } else { "RS256" };
        let parts = [json!({ "alg": algorithm }), claims].map(|it| BASE64.encode(it.to_string()));
        let (text, random) = (parts.join("."), SystemRandom::new());
        let signature = match self {
            Self::Curve(pair) => pair.sign(&random, text.as_bytes()).unwrap().as_ref().to_vec(),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature).unwrap();
                signature
            }
        };
        format!("{text}.{}", BASE64.encode(signature))
    }

    fn bearer(&self, changes: Value) -> String {
        format!("Authorization: Bearer {}", self.token(changes))
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

const URL: &str = "https://tools.example/mcp";
const KEY: &str = "X-Api-Key: a-key-for-the-robot";
const TEAM: &str = r#"
log = "log"
[http]
url = "https://tools.example/mcp"
upstream-headers = { X-Guard = "own ${OWN}" }
[[issuers]]
name = "staff"
issuer = "https://staff.example"
keys = "staff.json"
tier = "admin"
[[issuers]]
name = "partners"
issuer = "https://partners.example"
keys = "partners.json"
[[issuers]]
name = "proxy"
issuer = "https://proxy.example"
keys = "partners.json"
header = "X-Assertion"
tier = "user"
[[service-keys]]
name = "robot"
header = "X-Api-Key"
variable = "ROBOT_KEY"
[tools.echo]
[tools.wipe]
tier = "admin"
scopes = ["wipe"]
[tools.page]
filter = false
rate = "1/h"
callers = ["staff"]
scopes = ["page"]
[tools.variables]
callers = ["robot", "proxy"]
"#;

fn team() -> (Gateway, Issuer, Issuer) {
    let (staff, partners) = (Issuer::curve(), Issuer::rsa());
    let project =
        guarded(TEAM).with("staff.json", &staff.keys()).with("partners.json", &partners.keys());
    let variables = [("ROBOT_KEY", "a-key-for-the-robot"), ("OWN", "word")];
    (Gateway::start(project, &variables), staff, partners)
}

#[test]
fn each_caller_may_call_exactly_what_it_sees_and_no_credential_goes_on() {
    let (gateway, staff, partners) = team();
    let proxy =
        format!("X-Assertion: {}", partners.token(json!({ "iss": "https://proxy.example" })));
    let (admin, narrow) = (staff.bearer(json!({})), staff.bearer(json!({ "scope": "wiper" })));
    let partner = partners.bearer(json!({ "iss": "https://partners.example" }));
    for (headers, expected) in [
        (&[&*admin, "Cookie: c=d"][..], &["wipe", "echo"][..]),
        (&[&narrow], &["echo"]),
        (&[&partner], &["echo"]),
        (&[KEY], &["echo", "variables"]),
        (&[&narrow, &proxy], &["echo", "variables"]),
    ] {
        assert_eq!(gateway.tools(headers), expected);
        for tool in ["wipe", "echo", "variables"] {
            let is_refused = gateway.call(tool, headers) == "tool_not_admitted";
            assert_eq!(is_refused, !expected.contains(&tool), "{tool} for {headers:?}");
        }
    }
    gateway.send("POST /mcp?access_token=t", &[KEY], &request("ping", json!({})));
    for heard in json_lines(&gateway.project, "heard") {
        let names: Vec<_> =
            heard["headers"].as_object().unwrap().keys().map(String::as_str).collect();
        let own = ["x-guard", "content-type", "content-length", "host", "accept"];
        assert!(names.iter().all(|name| own.contains(name)), "{names:?}");
        assert_eq!(
            (&heard["path"], &heard["headers"]["x-guard"]),
            (&json!("/mcp"), &json!("own word"))
        );
    }
    let callers = logged(&gateway.project, &["event", "caller", "name"]);
    assert_eq!(callers.last().unwrap(), "allow proxy:a staff:a variables");
}

#[test]
fn a_task_and_an_allowance_belong_to_their_caller() {
    let (gateway, staff, _) = team();
    let [owner, other] =
        ["a", "b"].map(|name| staff.bearer(json!({ "sub": name, "scope": "page" })));
    let ask = |headers: &[&str], method, params| {
        outcome(&gateway.post(headers, &request(method, params)).json())
    };
    let page = json!({ "name": "page", "arguments": { "size": 1 }, "task": {} });
    ask(&[&owner], "tools/call", page.clone());
    ask(
        &[&owner],
        "tools/call",
        json!({ "name": "echo", "arguments": { "text": "" }, "task": {} }),
    );
    let result = |caller: &str, task| ask(&[caller], "tasks/result", json!({ "taskId": task }));
    assert_eq!(
        [result(&owner, "page"), result(&owner, "echo")],
        [super::ATTACK, "injection_suspected"]
    );
    assert_eq!([result(&other, "page"), result(&owner, "made-up")], ["unknown_task"; 2]);
    assert_eq!(ask(&[&owner], "tasks/list", json!({})), "method_not_admitted");
    assert_eq!(ask(&[&owner, KEY], "tools/call", page), "rate_limited");
}

#[test]
fn a_bad_credential_is_sent_to_the_open_metadata() {
    let (gateway, staff, partners) = team();
    let good = staff.token(json!({}));
    let claims = good.split('.').nth(1).unwrap();
    let under = |algorithm: &str, signature: &str| {
        let header = BASE64.encode(json!({ "alg": algorithm }).to_string());
        format!("Authorization: Bearer {header}.{claims}.{signature}")
    };
    for bad in [
        staff.bearer(json!({ "exp": now() - 1 })),
        staff.bearer(json!({ "exp": null })),
        staff.bearer(json!({ "nbf": now() + 300 })),
        staff.bearer(json!({ "aud": "https://other.example/mcp" })),
        staff.bearer(json!({ "aud": null })),
        staff.bearer(json!({ "sub": null })),
        staff.bearer(json!({ "iss": "https://partners.example" })),
        partners.bearer(json!({})),
        partners.bearer(json!({ "iss": "https://proxy.example" })),
        Issuer::curve().bearer(json!({})),
        under("none", ""),
        under("HS256", "AAAA"),
        format!("Authorization: Bearer {good}\r\nAuthorization: Bearer {good}"),
        "Authorization: Bearer a-key-for-the-robot".to_owned(),
    ] {
        assert_eq!(gateway.call("echo", &[&bad, KEY]), "unauthenticated", "{bad}");
    }
    let stranger = gateway.send("GET /mcp", &[], "");
    assert_eq!(stranger.refusal(), (401, "unauthenticated".into()));
    let path = "/.well-known/oauth-protected-resource/mcp";
    assert_holds(&stranger.head, &[&format!(r#"resource_metadata="https://tools.example{path}""#)]);
    let metadata = gateway.send(&format!("GET {path}"), &[], "").json();
    assert_eq!(
        (&metadata["resource"], &metadata["authorization_servers"][1]),
        (&json!(URL), &json!("https://partners.example"))
    );
    assert!(called(&gateway.project).is_empty() && !gateway.project.read("log").contains(claims));
}

#[test]
fn keys_come_through_a_proxy_once_their_issuer_is_up_and_tokens_cannot_flood_it() {
    let site = Project::empty()
        .with_certificate("staff.invalid")
        .with("proxy.py", &fixture("servers/proxied_issuer.py"));
    let proxy = Peer::start(Command::new("python3").arg("proxy.py").current_dir(site.path()));
    let project = guarded(&format!(
        "[http]\nurl = '{URL}'\n[tools.echo]\n[[issuers]]\nname = 'staff'\n\
         issuer = 'https://staff.example'\nkeys = 'https://staff.invalid/keys'"
    ));
    let (through, authority) = (format!("http://{}", proxy.address()), site.file("authority.pem"));
    let variables = [("HTTPS_PROXY", &*through), ("NO_PROXY", ""), ("SSL_CERT_FILE", &authority)];
    let gateway = Gateway::start(project, &variables);
    let staff = Issuer::curve();
    let bearer = staff.bearer(json!({}));

    assert_eq!(gateway.call("echo", &[&bearer]), "unauthenticated");
    let site = site.with("keys.json", &staff.keys());
    gateway.comes_to("echoed", &[&bearer]);
    for _ in 0..20 {
        assert_eq!(gateway.call("echo", &[&Issuer::rsa().bearer(json!({}))]), "unauthenticated");
    }
    let asked = site.read("asked");
    assert!(asked.starts_with(&"CONNECT staff.invalid:443\nGET /keys\n".repeat(2)), "{asked}");
    assert!(asked.matches("GET").count() < 10, "{asked}");
}

#[test]
fn a_session_is_its_owners_and_only_while_the_token_lasts() {
    let (gateway, staff, _) = team();
    let (owner, other) = (staff.bearer(json!({})), staff.bearer(json!({ "sub": "b" })));
    let greeting = gateway.post(&[&owner], &request("initialize", json!({})));
    assert!(!greeting.head.contains("cookie"));
    let session = greeting.head.lines().find(|line| line.starts_with("mcp-session-id")).unwrap();
    assert_eq!(gateway.call("echo", &[session, &other]), "unknown_session");
    assert_eq!(gateway.call("echo", &[session]), "unauthenticated");
    assert_eq!(gateway.call("wipe", &[session, &owner]), "wiped");
    assert_eq!(
        gateway.call("wipe", &[session, &staff.bearer(json!({ "scope": "" }))]),
        "tool_not_admitted"
    );

    // On a slow machine a short token can end before its first use.
    let (brief, end) = (1..30)
        .map(|seconds| (staff.bearer(json!({ "exp": now() + seconds })), now() + seconds))
        .find(|(brief, _)| gateway.call("echo", &[session, brief]) == "echoed")
        .unwrap();
    while now() < end {
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(gateway.call("echo", &[session, &brief]), "unauthenticated");

    std::fs::write(gateway.project.file("expired"), "").unwrap();
    let unlisted = request("tools/call", json!({ "name": "page" }));
    let reader = staff.bearer(json!({ "scope": "page" }));
    assert_eq!(
        gateway.post(&[session, &reader], &unlisted).refusal(),
        (404, "unknown_session".into())
    );
}

#[test]
fn no_trick_gets_a_refused_call_through() {
    let gateway =
        Gateway::start(guarded("max-message-bytes = 4096\n[tools.echo]\n[tools.page]"), &[]);
    let wipe = request("tools/call", json!({ "name": "wipe" }));
    let echo = |text: &str| {
        request("tools/call", json!({ "name": "echo", "arguments": { "text": text } }))
    };
    let page =
        |size| request("tools/call", json!({ "name": "page", "arguments": { "size": size } }));
    for (headers, body, status, reason) in [
        (&[][..], wipe.clone(), 200, "tool_not_admitted"),
        (&[], format!("[{wipe}]"), 400, "batch_not_admitted"),
        (&[], format!("{}\n{wipe}", echo("a")), 400, "malformed_json"),
        (&[], wipe.replace(r#""name""#, r#""name":"echo","name""#), 400, "duplicate_key"),
        (&[], wipe.replace(r#""id":1,"#, ""), 400, "invalid_message"),
        (&[], echo(&"x".repeat(300_000)), 413, "message_too_large"),
        (&["Mcp-Name: echo"], wipe.clone(), 400, "header_mismatch"),
        (&["Mcp-Name: wipe"], echo("a"), 400, "header_mismatch"),
        (&["Content-Type: text/plain"], echo("a"), 415, "malformed_json"),
        (&["Origin: https://page.example"], echo("a"), 403, "origin_not_admitted"),
        (&["Host: page.example"], echo("a"), 403, "origin_not_admitted"),
        (&["Mcp-Session-Id: made-up"], echo("a"), 404, "unknown_session"),
        (&[], page(0), 200, "injection_suspected"),
        (&[], page(9000), 200, "message_too_large"),
    ] {
        assert_eq!(gateway.post(headers, &body).refusal(), (status, reason.into()), "{body:.200}");
    }
    assert_eq!(gateway.send("POST /other", &[], &echo("a")).status, 404);
    assert_eq!(called(&gateway.project), ["page"; 2]);

    let resumed = gateway.send("GET /mcp", &["Last-Event-ID: 6"], "");
    assert!(resumed.body.contains("id: 7\n") && !resumed.body.contains("wipe"), "{}", resumed.body);
    assert_eq!(resumed.json()["result"]["tools"][0]["name"], "echo");

    let Gateway { server, .. } = &gateway;
    rustix::process::kill_process(server.pid(), rustix::process::Signal::KILL).unwrap();
    assert_eq!(gateway.call("echo", &[]), "server_unavailable");
}

#[test]
fn an_open_door_or_a_missing_secret_is_bad_usage() {
    let refuses = |policy: &str, listen: &str, cause| {
        let options =
            format!("--policy policy.toml --upstream http://127.0.0.1:9 --listen {listen}");
        guarded(policy).run(&format!("guard {options}")).refuses_with(&[cause]);
    };
    refuses("", "0.0.0.0:0", "anyone who reaches");
    refuses("[[service-keys]]\nname = 'a'\nvariable = 'UNSET_KEY'", "0", "its variable is unset");
    refuses("[[issuers]]\nname = 'a'\nissuer = 'b'\nkeys = 'absent.json'", "0", "absent.json");
    refuses("[[issuers]]\nname = 'a'\nissuer = 'b'\nkeys = 'http://b.invalid'", "0", "https URL");
}
