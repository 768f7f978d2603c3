//! Resources and prompts.

use serde_json::{Value, json};

use super::on_stdio;
use crate::support::Project;
use crate::support::peer::{Peer, outcome};

const LISTS: [&str; 3] = ["resources/list", "resources/templates/list", "prompts/list"];

fn project(policy: &str) -> Project {
    Project::on_wire("servers/offering.py").with("policy.toml", &format!("version = 1\n{policy}"))
}

/// What comes of each way to use the resource and the prompt of this name.
fn uses(guard: &mut Peer, name: &str) -> [String; 6] {
    let uri = format!("note://{name}/a");
    [
        ("resources/read", json!({ "uri": uri })),
        ("resources/subscribe", json!({ "uri": uri })),
        ("subscriptions/listen", json!({ "notifications": { "resourceSubscriptions": [uri] } })),
        ("completion/complete", json!({ "ref": { "type": "ref/resource", "uri": uri } })),
        ("completion/complete", json!({ "ref": { "type": "ref/prompt", "name": name } })),
        ("prompts/get", json!({ "name": name })),
    ]
    .map(|(method, params)| outcome(&guard.request(method, params)))
}

/// The lists, and the notifications that a ping brings.
fn shown(guard: &mut Peer) -> String {
    let mut all = LISTS.map(|method| guard.request(method, json!({}))["result"].take()).to_vec();
    guard.send(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    all.extend(std::iter::repeat_with(|| guard.receive()).take_while(|it| it["id"] != 1));
    Value::from(all).to_string()
}

#[test]
fn naming_tools_closes_resources_and_prompts() {
    let project = project("[tools.hours]");
    for options in ["--allow hours", "--policy policy.toml"] {
        let mut guard = on_stdio(&project, options);
        assert_eq!(uses(&mut guard, "public"), ["method_not_admitted"; 6]);
        assert_eq!(
            shown(&mut guard),
            r#"[{"resources":[]},{"resourceTemplates":[]},{"prompts":[]}]"#
        );
        let for_tools = json!({ "notifications": { "toolsListChanged": true } });
        assert_eq!(outcome(&guard.request("subscriptions/listen", for_tools)), "served");
    }
    for options in ["--allow '*'", "--allow hours --mode warn"] {
        let mut guard = on_stdio(&project, options);
        assert_eq!(uses(&mut guard, "staff"), ["served"; 6]);
        assert_eq!(shown(&mut guard).matches("staff").count(), 4);
    }
}

#[test]
fn only_what_is_allowed_is_seen_used_and_heard_of() {
    let project = project("resources.only = ['note://public/*']\nprompts.only = ['public']");
    for options in
        ["--allow-resource 'note://public/*' --allow-prompt public", "--policy policy.toml"]
    {
        let mut guard = on_stdio(&project, options);
        assert_eq!(uses(&mut guard, "public"), ["served"; 6]);
        for name in ["staff", "public/../staff", "public/%2e%2e/staff"] {
            assert_eq!(uses(&mut guard, name), ["method_not_admitted"; 6], "{name}");
        }
        let shown = shown(&mut guard);
        assert!(shown.matches("public").count() == 4 && !shown.contains("staff"), "{shown}");
        let respelled =
            json!({ "ref": { "type": "ref/prompt", "name": "public", "Name": "staff" } });
        assert_eq!(outcome(&guard.request("completion/complete", respelled)), "invalid_message");
    }
}
