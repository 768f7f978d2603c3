//! What was found in installed packages is kept between scans, and never outlives its grounds.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcpgate_core_analysis::{RuleText, Rules, Scope, Store, analyse, analyse_with};
use tempfile::TempDir;

use crate::common::{RULES, folder, script};

#[derive(Default)]
struct Kept {
    values: Mutex<BTreeMap<String, Vec<u8>>>,
    puts: AtomicUsize,
}

impl Store for Kept {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.values.lock().unwrap().get(key).cloned()
    }

    fn put(&self, key: &str, value: &[u8]) {
        self.values.lock().unwrap().insert(key.into(), value.into());
        self.puts.fetch_add(1, Ordering::Relaxed);
    }
}

impl Kept {
    /// How many flows the tool has, and how many runs of the engine were new.
    #[track_caller]
    fn scan(&self, project: &TempDir, rules: &Rules) -> (usize, usize) {
        let scope = Scope { root: project.path().to_owned(), ..Scope::default() };
        let analysis = analyse_with(&scope, rules, Some(self));
        assert_eq!(analysis, analyse(&scope, rules));
        (analysis.entries[0].flows.len(), self.puts.swap(0, Ordering::Relaxed))
    }
}

const FLAWED: &str = "exports.show = (name) => require('child_process').execSync('show ' + name);";
const SAFE: &str = "exports.show = (name) => require('child_process').execSync('show ' + 1234);";

/// The server calls a large package, which hands its input on to a second one.
fn project() -> TempDir {
    let outer = "exports.show = (name) => require('inner').show(name);";
    folder(&[
        ("server.js", script("import { show } from 'acme';", "show(word)")),
        ("node_modules/acme/index.js", format!("{outer}{}", "\n// more code".repeat(12_000))),
        ("node_modules/inner/package.json", r#"{"main": "flawed.js"}"#.into()),
        ("node_modules/inner/flawed.js", FLAWED.into()),
        ("node_modules/inner/safe.js", SAFE.into()),
    ])
}

#[test]
fn a_second_scan_gives_the_same_without_the_work_wherever_the_project_lies() {
    let kept = Kept::default();
    assert_eq!([kept.scan(&project(), &RULES), kept.scan(&project(), &RULES)], [(1, 2), (1, 0)]);
}

#[test]
fn a_change_to_anything_that_was_read_is_seen() {
    let kept = Kept::default();
    kept.scan(&project(), &RULES);
    for (path, text, runs) in [
        ("server.js", script("import { show } from 'acme';", "show('a', word)"), 1),
        ("node_modules/inner/flawed.js", SAFE.into(), 1),
        ("node_modules/inner/package.json", r#"{"main": "safe.js"}"#.into(), 1),
    ] {
        let changed = project();
        fs::write(changed.path().join(path), &text).unwrap();
        assert_eq!(kept.scan(&changed, &RULES), (0, runs), "{text}");
    }
}

#[test]
fn other_rules_have_results_of_their_own() {
    let (kept, project) = (Kept::default(), project());
    let code = "exports.show = (name) => require('fs').utter(name);";
    fs::write(project.path().join("node_modules/inner/flawed.js"), code).unwrap();
    let text = "version = 1\nlanguage = 'javascript'\n[[sink]]\nnames = ['fs.utter']
capability = 'command_exec'\nflaw = 'shell'\nargs = ['0']";
    let rules = Rules::with(&[RuleText { name: "own.toml".into(), text: text.into() }]).unwrap();
    assert_eq!([kept.scan(&project, &RULES), kept.scan(&project, &rules)], [(0, 2), (1, 2)]);
}

#[test]
fn a_damaged_result_is_worked_out_again() {
    let (kept, project) = (Kept::default(), project());
    kept.scan(&project, &RULES);
    kept.values.lock().unwrap().values_mut().for_each(|value| value.truncate(40));
    assert_eq!(kept.scan(&project, &RULES), (1, 2));
}
