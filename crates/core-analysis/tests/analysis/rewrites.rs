//! Takes a flawed tool and its safe twin through rewrites that keep their meaning. The verdict must
//! not change. `rewrites/` has the pieces for each language, and `PROPTEST_CASES` sets how many run.

use std::collections::BTreeMap;

use crate::common;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestError, TestRng, TestRunner};
use serde::Deserialize;

const QUICK_CASES: u32 = 40;
const MAX_REWRITES: usize = 6;

#[derive(Deserialize)]
struct Language {
    indent: String,
    /// With `$BODY`, `$DEFINED` and `$MOVED` where the pieces go.
    layouts: Vec<BTreeMap<String, String>>,
    rewrites: Vec<Piece>,
    guards: Vec<Piece>,
    sinks: Vec<Piece>,
}

/// Takes the variable `$A` and, unless it is a sink, makes `$B`. `$H` is a name of its own.
#[derive(Clone, Debug, Deserialize)]
struct Piece {
    #[serde(default)]
    defines: String,
    runs: String,
}

/// Each piece comes with whether its definition is moved to another file.
fn project(language: &Language, layout: Index, pieces: &[(Piece, bool)]) -> Vec<(String, String)> {
    let (mut body, mut defined, mut moved) = (String::new(), String::new(), String::new());
    let mut imported = Vec::new();
    for (at, (piece, is_moved)) in pieces.iter().enumerate() {
        let named = |text: &str| {
            let text = text.replace("$A", &format!("v{at}")).replace("$B", &format!("v{}", at + 1));
            text.replace("$H", &format!("H{at}")) + "\n"
        };
        body.extend(named(&piece.runs).lines().map(|line| format!("{}{line}\n", language.indent)));
        *(if *is_moved { &mut moved } else { &mut defined }) += &named(&piece.defines);
        imported.extend((*is_moved && !piece.defines.is_empty()).then(|| format!("H{at}")));
    }
    let filled = |text: &str| {
        let text = text.replace("$BODY", &body).replace("$DEFINED", &defined);
        text.replace("$MOVED", &moved).replace("$NAMES", &imported.join(", "))
    };
    layout.get(&language.layouts).iter().map(|(path, text)| (path.clone(), filled(text))).collect()
}

fn expect(files: &[(String, String)], flaws: &[&str]) -> Result<(), TestCaseError> {
    let borrowed: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), text)).collect();
    let analysis = common::analyse_files(&borrowed);
    let findings = common::findings(&analysis, None, &common::RULES);
    let found = findings.iter().filter(|it| it.parameter.is_some());
    let found: Vec<_> = found.map(|it| format!("{} {}", it.severity, it.rule)).collect();
    let source: String = files.iter().map(|(path, text)| format!("=== {path}\n{text}")).collect();
    prop_assert_eq!(&found, flaws, "\n{}", source);
    let is_read = analysis.entries.iter().all(|entry| entry.unread.is_empty());
    prop_assert!(is_read && common::names(&analysis).contains(&"t"), "not read:\n{}", source);
    Ok(())
}

fn check(pieces: &str) {
    let language: Language = toml::from_str(pieces).unwrap();
    let piece = |pieces: &[Piece]| (select(pieces.to_vec()), any::<bool>());
    let rewrites = prop::collection::vec(piece(&language.rewrites), 0..=MAX_REWRITES);
    let guard = (piece(&language.guards), any::<Index>());
    let cases = std::env::var("PROPTEST_CASES").map_or(QUICK_CASES, |it| it.parse().unwrap());
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let samples = (any::<Index>(), rewrites, guard, piece(&language.sinks));
    let outcome = runner.run(&samples, |(layout, mut pieces, (guard, place), sink)| {
        pieces.push(sink);
        expect(&project(&language, layout, &pieces), &["high injection/shell"])?;
        pieces.insert(place.index(pieces.len()), guard);
        expect(&project(&language, layout, &pieces), &[])
    });
    if let Err(TestError::Fail(reason, _) | TestError::Abort(reason)) = outcome {
        panic!("{reason}");
    }
}

#[test]
fn python() {
    check(include_str!("rewrites/python.toml"));
}

#[test]
fn javascript() {
    check(include_str!("rewrites/javascript.toml"));
}

#[test]
fn go() {
    check(include_str!("rewrites/go.toml"));
}

#[test]
fn rust() {
    check(include_str!("rewrites/rust.toml"));
}

#[test]
fn java() {
    check(include_str!("rewrites/java.toml"));
}

#[test]
fn kotlin() {
    check(include_str!("rewrites/kotlin.toml"));
}

#[test]
fn csharp() {
    check(include_str!("rewrites/csharp.toml"));
}
