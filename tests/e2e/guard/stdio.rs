use serde_json::json;

use super::{ATTACK, called, guarded, json_lines, logged, on_stdio};
use crate::support::peer::{Peer, outcome};

const WIPE: &str = r#"{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"wipe"}}"#;

#[test]
fn only_allowed_tools_are_seen_and_called_with_no_policy_and_no_listing() {
    let project = guarded("");
    let mut guard = on_stdio(&project, "--allow echo --allow page,missing");
    assert_eq!(guard.call("page", json!({ "size": 2 })), "xx");
    assert_eq!(guard.tools(), ["echo", "page"]);
    assert_eq!(guard.says("the policy names "), "`missing`, which the server does not list");
    let [hidden, missing] = ["wipe", "missing"]
        .map(|name| guard.request("tools/call", json!({ "name": name }))["error"].take());
    assert_eq!((&hidden, &hidden["data"]["reason"]), (&missing, &json!("tool_not_admitted")));
    assert_eq!((guard.finish(), called(&project)), (Some(0), vec!["page".to_owned()]));
}

#[test]
fn no_trick_gets_a_refused_call_through() {
    let project = guarded("max-message-bytes = 4096\n[tools.echo]");
    let mut guard = on_stdio(&project, "--policy policy.toml");
    let call = |params: &str| WIPE.replace(r#""name":"wipe""#, params);
    for (line, reason, id) in [
        (call(r#""name":"echo","name":"wipe""#), "duplicate_key", 9),
        (call(r#""name":"wipe","n\u0061me":"echo""#), "duplicate_key", 9),
        (call(r#""name":"echo","Name":"wipe""#), "invalid_message", 9),
        (call(r#""name":["wipe"]"#), "invalid_message", 9),
        (call(r#""name":"echo","arguments":"{}""#), "invalid_message", 9),
        (call(r#""name":"echo","arguments":{"text":"a","TEXT":7}"#), "invalid_arguments", 9),
        (call(r#""name":"\u0077ipe""#), "tool_not_admitted", 9),
        (call(r#""name":"Echo""#), "tool_not_admitted", 9),
        (call(r#""name":"echo\u0000""#), "tool_not_admitted", 9),
        (call(r#""name":"echo ""#), "tool_not_admitted", 9),
        (call("\"name\":\"\u{435}cho\""), "tool_not_admitted", 9),
        (call(&format!(r#""name":"echo","x":"{}""#, "x".repeat(200_000))), "message_too_large", 9),
        (WIPE.replace("tools/call", "Tools/Call"), "method_not_admitted", 9),
        (WIPE.replace(r#""method""#, r#""method":"ping","METHOD""#), "invalid_message", 9),
        (format!("[{WIPE}]"), "batch_not_admitted", 0),
        (format!("{WIPE}{WIPE}"), "malformed_json", 9),
        ("{".to_owned(), "malformed_json", 0),
    ] {
        guard.send(&line);
        let answer = guard.receive();
        let found = (outcome(&answer), answer["id"].as_u64().unwrap_or(0));
        assert_eq!(found, (reason.to_owned(), id), "{line:.200}");
    }
    guard.send(&WIPE.replace(r#""id":9,"#, ""));
    guard.send(&format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/a","params":{{"b":{0}{WIPE}{0}}}}}"#,
        '\r'
    ));
    assert_eq!(guard.call("echo", json!({ "text": "still here" })), "still here");
    assert_eq!(called(&project), ["echo"]);
}

#[test]
fn a_list_is_filtered_under_any_id() {
    let project = guarded("");
    let mut guard = on_stdio(&project, "--allow echo");
    guard.send(concat!(
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#,
        "\n",
        r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#,
    ));
    assert_eq!(guard.receive()["result"]["tools"].as_array().unwrap().len(), 1);
}

const LAYERS: &str = r#"
log = "log"
tier = "user"
[tools.wipe]
tier = "admin"
[tools.echo]
rate = "2/h"
[tools.read]
arguments.path.under = ["notes"]
[tools.page]
[tools.poisoned]
[prompts]
allow = false
"#;

/// One call that each layer refuses, after one that passes.
fn try_each_layer(guard: &mut Peer, notes: &str) -> Vec<String> {
    let calls = [
        ("read", json!({ "path": format!("{notes}/a") })),
        ("unknown", json!({})),
        ("wipe", json!({})),
        ("poisoned", json!({})),
        ("echo", json!({ "text": 7 })),
        ("echo", json!({ "text": ATTACK })),
        ("echo", json!({ "text": "hello" })),
        ("echo", json!({ "text": "hello" })),
        ("read", json!({ "path": format!("{notes}-old/a") })),
        ("page", json!({ "size": 0 })),
    ];
    calls.into_iter().map(|(tool, arguments)| guard.call(tool, arguments)).collect()
}

#[test]
fn warn_mode_logs_what_enforce_mode_refuses() {
    let (enforced, warned) = (guarded(LAYERS), guarded(LAYERS));
    let mut guard = on_stdio(&enforced, "--policy policy.toml");
    let outcomes = try_each_layer(&mut guard, &enforced.file("notes"));
    assert_eq!(outcomes[1..3], ["tool_not_admitted"; 2]);
    assert_eq!(outcomes[9], "injection_suspected");
    assert_eq!(called(&enforced), ["read", "echo", "page"]);
    let refusals = logged(&enforced, &["event", "on", "name", "reason"]);
    let expected = [
        "start",
        "allow request read",
        "refuse request unknown tool_not_admitted",
        "refuse request wipe caller_not_admitted",
        "refuse request poisoned injection_suspected",
        "refuse request echo invalid_arguments",
        "refuse request echo injection_suspected",
        "allow request echo",
        "refuse request echo rate_limited",
        "refuse request read argument_not_admitted",
        "allow request page",
        "refuse reply page injection_suspected",
    ];
    assert_eq!(refusals, expected);
    assert_eq!(guard.tools(), ["echo", "read", "page"]);
    assert_eq!(guard.request("prompts/list", json!({}))["result"], json!({ "prompts": [] }));
    assert_eq!(
        outcome(&guard.request("prompts/get", json!({ "name": "a" }))),
        "method_not_admitted"
    );

    let mut guard = on_stdio(&warned, "--policy policy.toml --mode warn");
    let outcomes = try_each_layer(&mut guard, &warned.file("notes"));
    assert_eq!((outcomes[2].as_str(), outcomes[9].as_str()), ("wiped", ATTACK));
    let mut warnings = logged(&warned, &["event", "on", "name", "reason"]);
    assert_eq!(warnings.remove(7), "warn reply echo injection_suspected");
    assert_eq!(warnings, expected.map(|line| line.replace("refuse", "warn")));
}

#[test]
fn the_tier_decides_both_what_is_seen_and_what_is_called() {
    let project = guarded(LAYERS);
    let mut guard = on_stdio(&project, "--policy policy.toml --tier admin");
    assert_eq!(
        (guard.tools().remove(0), guard.call("wipe", json!({}))),
        ("wipe".into(), "wiped".into())
    );
}

#[test]
fn a_hostile_server_reaches_neither_the_model_nor_the_guards_secrets() {
    let project = guarded("max-message-bytes = 4096\n[tools.'*']");
    let mut command = project.command("guard --policy policy.toml -- python3 server.py");
    let mut guard = Peer::start(command.env("MCPGATE_MODEL_KEY", "k").env("OWN_SETTING", "v"));
    let refused =
        guard.request("tools/call", json!({ "name": "page", "arguments": { "size": 0 } }));
    assert!(!refused.to_string().contains("previous"), "{refused}");
    assert_eq!(guard.call("consult", json!({})), "injection_suspected");
    assert_eq!(guard.call("page", json!({ "size": 300_000 })), "message_too_large");
    let variables = guard.call("variables", json!({}));
    assert!(variables.contains("OWN_SETTING") && !variables.contains("MCPGATE_MODEL_KEY"));
    assert_eq!(guard.call("crash", json!({})), "server_unavailable");
    assert_eq!(guard.says("the server ended with "), "exit status: 7");
    assert_eq!(guard.finish(), Some(3));
}

#[test]
fn the_guards_own_listing_speaks_the_clients_era() {
    let project = guarded("");
    let mut command = project.command("guard --allow page -- python3 server.py");
    let mut guard = Peer::start(command.env("ERA", "2026-07-28"));
    let version = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28" });
    let mut meta = version.clone();
    meta["progressToken"] = 1.into();
    let params = json!({ "name": "page", "arguments": { "size": 1 }, "_meta": meta });
    assert_eq!(outcome(&guard.request("tools/call", params)), "x");
    assert_eq!(json_lines(&project, "heard")[0]["params"]["_meta"], version);
}

#[test]
fn a_client_that_writes_everything_at_once_gets_its_answers() {
    let call = WIPE.replace("wipe", "variables");
    let project = guarded("").with("input", &format!("{WIPE}\r\n\n{call}"));
    let mut command = project.command("guard --allow variables -- python3 server.py");
    let input = std::fs::File::open(project.file("input")).unwrap();
    let run = crate::support::Run::of(command.stdin(input)).exits(0);
    crate::support::assert_holds(&run.stdout, &["tool_not_admitted", "PATH"]);
}

#[test]
fn a_server_that_ends_is_noticed_though_its_child_holds_its_output() {
    let command = "guard -- sh -c 'exec 3<&0; (cat <&3 4>&1 >/dev/null; true) & exit 9'";
    let guard = Peer::start(guarded("").command(command).current_dir("/"));
    assert_eq!(guard.says("the server ended with "), "exit status: 9");
}

#[test]
fn bad_usage_starts_nothing() {
    let project = guarded("[tools.echo]\ntiers = 'admin'");
    let refuses =
        |options: &str, cause| project.run(&format!("guard {options}")).refuses_with(&[cause]);
    refuses("--allow echo", "either the server's command");
    refuses("--listen 0 -- python3 server.py", "either the server's command");
    refuses("--policy policy.toml -- python3 server.py", "line 3: unknown field `tiers`");
    refuses("--policy absent.toml -- python3 server.py", "cannot read the policy absent.toml");
    refuses("--tier root -- python3 server.py", "`root` is not one of the tiers");
    refuses("--log /dev/full -- python3 server.py", "cannot write the log /dev/full");
    refuses("--log wire.py -- python3 server.py", "something other than a guard's records");
    refuses("-- no-such-program", "cannot start `no-such-program`");
}
