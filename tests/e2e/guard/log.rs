use std::fs;

use rustix::process::{Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::json;

use super::{called, guarded, logged, on_stdio};
use crate::support::assert_holds;

#[test]
fn verify_tells_an_intact_log_from_an_edited_or_cut_one() {
    let project = guarded("");
    let mut guard = on_stdio(&project, "--allow echo --log log");
    guard.says("log head ");
    guard.call("echo", json!({ "text": "password=hunter2" }));
    guard.call("wipe", json!({}));
    guard.finish();
    let head = guard.says("log head ")[..64].to_owned();
    let verify = |text: &str, options: &str| {
        fs::write(project.file("copy"), text).unwrap();
        project.run(&format!("verify --log copy {options}"))
    };
    let text = project.read("log");
    assert!(!text.contains("hunter2"), "{text}");
    let intact = verify(&text, &format!("--head {head}")).exits(0);
    assert_eq!((&*intact.stdout, intact.stderr), ("intact\n", format!("4 records, head {head}\n")));
    assert_holds(
        &verify(&text.replace("refuse", "allow"), "").exits(1).stderr,
        &["line 3", "edited"],
    );
    let cut: String = text.split_inclusive('\n').take(2).collect();
    assert_holds(&verify(&cut, "").exits(0).stderr, &["no `stop`"]);
    assert_holds(&verify(&cut, &format!("--head {head}")).exits(1).stderr, &["cut off"]);
    assert_eq!(verify(&text[..text.len() - 9], "").exits(3).stdout, "torn\n");
    verify("", "").exits(1);
    project.run("verify --log absent").refuses_with(&["cannot read the log absent"]);
}

#[test]
fn every_call_that_ran_is_in_the_log_after_sigkill() {
    let project = guarded("");
    let mut guard = on_stdio(&project, "--allow echo --log log");
    let params = json!({ "name": "echo", "arguments": { "text": "a" } });
    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
    guard.send(&(0..500).map(|id| format!("{}\n", call(id))).collect::<String>());
    (0..20).for_each(|_| drop(guard.receive()));
    kill_process(guard.pid(), Signal::KILL).unwrap();
    assert_eq!(guard.finish(), None);

    let mut next = on_stdio(&project, "--allow read --log log");
    next.call("read", json!({ "path": "a" }));
    next.finish();
    project.run("verify --log log").exits(0);
    let count = |name: &str, text: &str| project.read(name).matches(text).count();
    assert!((20..=count("log", "\"echo\"")).contains(&count("heard", "\"echo\"")));
}

#[test]
fn a_log_that_cannot_be_written_refuses_the_call_even_in_warn_mode() {
    let project = guarded("");
    let mut guard = on_stdio(&project, "--allow read --mode warn --log log");
    let read = json!({ "path": "a" });
    assert_eq!(guard.call("read", read.clone()), "the text of a");
    let limit = |guard: &crate::support::peer::Peer, current| {
        prlimit(Some(guard.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    limit(&guard, Some(project.read("log").len() as u64 + 30));
    assert_eq!(
        [guard.call("read", read.clone()), guard.call("wipe", json!({}))],
        ["log_unwritable"; 2]
    );
    limit(&guard, None);
    assert_eq!(guard.call("read", read.clone()), "the text of a");
    assert_holds(&project.run("verify --log log").exits(0).stderr, &["4 records", "cut short"]);

    fs::remove_file(project.file("log")).unwrap();
    assert_eq!(guard.call("read", read), "log_unwritable");
    assert_eq!((called(&project).len(), logged(&project, &[]).len()), (2, 0));
}
