use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

struct Sample {
    _folder: TempDir,
    path: PathBuf,
}

impl Sample {
    fn of(names: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let sample = Self { path: folder.path().join("log"), _folder: folder };
        let mut log = sample.open();
        names.iter().for_each(|name| log.append(&call(name)).unwrap());
        sample
    }

    fn open(&self) -> Log {
        Log::open(&self.path).unwrap()
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    fn state(&self) -> LogState {
        verify_log(&self.path, None).unwrap()
    }

    fn state_as(&self, bytes: impl AsRef<[u8]>) -> LogState {
        fs::write(&self.path, bytes).unwrap();
        self.state()
    }
}

fn call(name: &str) -> Record<'_> {
    Record { event: "allow", name, ..Record::default() }
}

fn is_intact(state: &LogState, records: usize) -> bool {
    matches!(state, LogState::Intact(summary) if summary.starts_with(&format!("{records} records")))
}

#[test]
fn every_changed_byte_is_noticed() {
    let sample = Sample::of(&["a", "b"]);
    assert!(is_intact(&sample.state(), 2));
    let text = sample.text();
    for (at, bit) in (0..text.len()).flat_map(|at| [(at, 0x01), (at, 0x20)]) {
        let mut bytes = text.clone().into_bytes();
        bytes[at] ^= bit;
        assert!(!matches!(sample.state_as(bytes), LogState::Intact(_)), "byte {at}");
    }
}

#[test]
fn removed_repeated_and_reordered_records_are_placed() {
    let sample = Sample::of(&["a", "b", "c"]);
    let text = sample.text();
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (order, line) in [(&[1, 2][..], 1), (&[0, 2], 2), (&[0, 2, 1], 2), (&[0, 1, 1, 2], 3)] {
        let state = sample.state_as(order.iter().map(|&at| lines[at]).collect::<String>());
        let place = format!("line {line} holds record");
        assert!(
            matches!(&state, LogState::Broken(cause) if cause.starts_with(&place)),
            "{state:?}"
        );
    }
}

#[test]
fn a_cut_tail_is_found_by_an_earlier_head_or_by_the_running_guard() {
    let sample = Sample::of(&["a"]);
    let (short, mut log) = (sample.text(), sample.open());
    log.append(&call("b")).unwrap();
    let head = log.head.hash.to_string();
    log.append(&call("c")).unwrap();
    assert!(is_intact(&verify_log(&sample.path, Some(&head)).unwrap(), 3));

    assert!(is_intact(&sample.state_as(short), 1));
    assert!(matches!(verify_log(&sample.path, Some(&head)), Ok(LogState::Broken(_))));
    log.append(&call("d")).unwrap();
    assert!(matches!(sample.state(), LogState::Broken(_)));
}

#[test]
fn a_guard_goes_on_after_a_record_torn_at_any_byte() {
    let sample = Sample::of(&["a", "b"]);
    let text = sample.text();
    let first = text.find('\n').unwrap() + 1;
    for end in (1..text.len()).filter(|&end| end != first) {
        assert!(matches!(sample.state_as(&text[..end]), LogState::Torn(_)), "byte {end}");
        sample.open().append(&call("c")).unwrap();
        assert!(is_intact(&sample.state(), if end < first { 2 } else { 3 }), "byte {end}");
    }
}

#[test]
fn guards_that_share_a_file_make_one_chain() {
    let sample = Sample::of(&[]);
    std::thread::scope(|threads| {
        for name in ["a", "b", "c"] {
            let mut log = sample.open();
            threads.spawn(move || (0..200).for_each(|_| log.append(&call(name)).unwrap()));
        }
    });
    assert!(is_intact(&sample.state(), 600));
}

#[test]
fn another_kind_of_file_is_left_as_it_is() {
    let sample = Sample::of(&[]);
    fs::write(&sample.path, "notes\n").unwrap();
    assert!(sample.open().append(&call("a")).is_err());
    assert_eq!(sample.text(), "notes\n");
}

#[test]
fn a_record_is_short_ascii_json_without_secrets() {
    let token = ["ghp_", "abcdefghijklmnopqrstuvwxyz0123456789"].concat();
    let arguments = json!({
        "note": format!("é\u{202e}\u{1b}\"😀\n{token} password=hunter2, the token expired"),
        "cut": format!("{} {token}", "x".repeat(240)),
        "db": { "Password": ["hunter2"], "max_tokens": 5 },
        "headers": [{ "name": "X-Api-Key", "value": "hunter2" }, { "Name": "PGPASSWORD", "Value": "hunter2" }],
        "more": { "api_keys": ["hunter2"], "password2": "hunter2", "pass": "hunter2", "Cookie": "hunter2" },
        "form": { "password_confirmation": "hunter2", "argv": ["--token", "hunter2"], "sort_key": "age" },
        "rows": vec!["é".repeat(1000); 1000],
    });
    let sample = Sample::of(&[]);
    sample.open().append(&Record { arguments: Some(&arguments), ..call("a") }).unwrap();
    let text = sample.text();
    assert!(text.is_ascii() && text.len() < 8192, "{text}");
    assert!(!text.contains("hunter2") && !text.contains("abcdef"), "{text}");
    let logged = &serde_json::from_str::<Value>(&text).unwrap()["arguments"];
    let note = logged["note"].as_str().unwrap();
    assert!(note.starts_with("é\u{202e}\u{1b}\"😀\n*") && note.ends_with("the token expired"));
    assert_eq!(
        (&logged["db"]["max_tokens"], &logged["form"]["sort_key"]),
        (&json!(5), &json!("age"))
    );
}
