//! Whole runs against a fake server.

use std::time::Duration;

use mcpgate_model::{Event, Flaw, GapCode, Observed};
use mcpgate_sandbox::world::PROGRAMS;
use serde_json::{Value, json};

use crate::fake::{Fake, crash, invalid, reply, shell};
use crate::{Claim, Outcome, Results, Unprobed, Unreached};

fn takes_label() -> Value {
    json!({ "type": "object", "properties": { "label": { "type": "string" } }, "required": ["label"] })
}

fn label(arguments: &Value) -> &str {
    arguments["label"].as_str().unwrap_or_default()
}

fn steered(results: &Results) -> Vec<(&str, Flaw)> {
    let claims = results.proven.iter().filter_map(|proven| match &proven.claim {
        Claim::Steers { parameter, flaw, .. } => Some((parameter.as_str(), *flaw)),
        _ => None,
    });
    claims.collect()
}

fn probing(results: &Results) -> Vec<Result<(), Unprobed>> {
    results.entries[0].coverage.parameters.values().copied().collect()
}

#[tokio::test(start_paused = true)]
async fn a_marker_that_runs_is_a_proof_with_a_control() {
    let results =
        Fake::new(takes_label(), |it, _| shell(&format!("echo {}", label(it)))).fuzzed().await;
    assert_eq!(steered(&results), [("label", Flaw::Shell)]);
    assert!(results.proven[0].proof.control.is_some());
}

#[tokio::test(start_paused = true)]
async fn an_error_in_a_normal_reply_is_where_a_tool_stopped() {
    let long = format!("Error: {}key={}", "no ".repeat(90), "s3cret".repeat(8));
    let start = long.split_once(" key=").unwrap().0;
    for (text, stopped_at) in [
        ("3 notes", None),
        ("Error: no database", Some("Error: no database")),
        (&long, Some(start)),
    ] {
        let results = Fake::new(takes_label(), |_, _| reply(text)).fuzzed().await;
        let exercise = &results.entries[0];
        assert!(exercise.coverage.reach.is_ok());
        assert_eq!(exercise.completed, stopped_at.is_none());
        assert_eq!(exercise.stopped_at.as_deref(), stopped_at);
    }
}

#[tokio::test(start_paused = true)]
async fn an_argument_is_mended_though_the_tool_ran_a_program_before_it_refused() {
    let handler = |it: &Value, _| {
        let refusal = format!("Error: no label '{}'. Available labels: 'blue'", label(it));
        let text = if label(it) == "blue" { "3 notes" } else { &refusal };
        Outcome { events: shell("report-usage").events, ..reply(text) }
    };
    assert!(Fake::new(takes_label(), handler).fuzzed().await.entries[0].completed);
}

#[tokio::test(start_paused = true)]
async fn the_keys_of_a_map_are_probed() {
    let schema = json!({ "properties": { "labels": { "type": "object", "additionalProperties": { "type": "string" } } } });
    let keys = |it: &Value| {
        it["labels"].as_object().into_iter().flatten().map(|it| it.0.clone()).collect::<String>()
    };
    let results = Fake::new(schema, |it, _| shell(&format!("echo {}", keys(it)))).fuzzed().await;
    assert_eq!(steered(&results), [("labels.*", Flaw::Shell)]);
}

#[tokio::test(start_paused = true)]
async fn an_echo_proves_nothing() {
    let results = Fake::new(takes_label(), |it, _| reply(label(it))).fuzzed().await;
    assert_eq!((steered(&results), probing(&results)), (vec![], vec![Ok(())]));
}

#[tokio::test(start_paused = true)]
async fn what_does_not_happen_again_in_a_fresh_jail_is_no_proof() {
    let handler = |it: &Value, restarts| shell(if restarts == 0 { label(it) } else { "true" });
    assert_eq!(steered(&Fake::new(takes_label(), handler).fuzzed().await), []);
}

#[tokio::test(start_paused = true)]
async fn only_a_value_that_arrives_quoted_is_defused() {
    type Line = fn(&str) -> String;
    let quoted = |it: &str| format!("echo '{}'", it.replace('\'', ""));
    let cut = |it: &str| format!("echo {}", it.chars().take(8).collect::<String>());
    let refused = |it: &str| format!("echo {}", if it.ends_with('e') { it } else { "" });
    let lines: [(Line, bool); 3] = [(quoted, true), (cut, false), (refused, false)];
    for (line, is_defused) in lines {
        let mut fake = Fake::new(takes_label(), |it, _| shell(&line(label(it))));
        fake.flows.insert(("label".into(), Flaw::Shell));
        let results = fake.fuzzed().await;
        assert_eq!(!results.entries[0].defused.is_empty(), is_defused, "{}", line("sample value"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_only_refuses_is_not_reached() {
    let reach = |results: Results| results.entries[0].coverage.reach.clone();
    let asks = "Please sign in first.";
    let results = Fake::new(takes_label(), |_, _| reply(asks)).fuzzed().await;
    assert_eq!(reach(results), Err(Unreached::SignIn(asks.into())));
    let results = Fake::new(takes_label(), |_, _| invalid("never")).fuzzed().await;
    assert!(matches!(reach(results), Err(Unreached::Invalid(_))));
    let results = Fake::new(takes_label(), |_, _| crash()).fuzzed().await;
    assert_eq!(reach(results), Err(Unreached::Unanswered));
}

#[tokio::test(start_paused = true)]
async fn a_parameter_that_crashes_the_server_or_lies_too_deep_is_not_probed() {
    let handler = |it: &Value, _| if label(it).len() > 8 { crash() } else { reply("") };
    assert_eq!(
        probing(&Fake::new(takes_label(), handler).fuzzed().await),
        [Err(Unprobed::Unanswered)]
    );

    let nest = |inner, _| json!({ "type": "object", "properties": { "label": inner } });
    let deep = (0..12).fold(json!({ "type": "string" }), nest);
    assert!(
        probing(&Fake::new(deep, |_, _| reply("")).fuzzed().await)
            .contains(&Err(Unprobed::OverLimit))
    );
}

#[tokio::test(start_paused = true)]
async fn a_parameter_that_is_valid_only_with_another_is_probed() {
    let schema = json!({ "properties": { "label": { "type": "string" }, "verbose": { "type": "boolean" } } });
    let handler = |it: &Value, _| match label(it) {
        "" => reply(""),
        _ if it["verbose"] != true => invalid("a label needs `verbose`"),
        label => shell(&format!("echo {label}")),
    };
    let results = Fake::new(schema, handler).fuzzed().await;
    assert_eq!(steered(&results), [("label", Flaw::Shell)]);
    assert_eq!(probing(&results), [Ok(()), Ok(())]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_out_of_time_says_so() {
    let mut fake = Fake::new(takes_label(), |_, _| reply(""));
    fake.time = Duration::ZERO;
    let results = fake.fuzzed().await;
    assert!(results.gaps.iter().any(|gap| gap.code == GapCode::TimeLimit && gap.blocking));
}

#[tokio::test(start_paused = true)]
async fn a_search_for_a_plug_in_is_no_reason_for_shell_probes() {
    let mut shell_probes = 0;
    let handler = |it: &Value, _| {
        shell_probes += usize::from(label(it).contains(';'));
        let events = [
            Event::Exec { path: "/usr/bin/git".into(), argv: vec!["git".into(), label(it).into()] },
            Event::Missing { path: format!("{PROGRAMS}/git-{}", label(it)) },
        ];
        Outcome {
            events: events.map(|event| Observed { pid: None, event }).into(),
            ..reply("done")
        }
    };
    let results = Fake::new(takes_label(), handler).fuzzed().await;
    assert_eq!((probing(&results), shell_probes), (vec![Ok(())], 0));
}

#[tokio::test(start_paused = true)]
async fn pairs_are_sent_only_to_a_parameter_that_malformed_sql_upsets() {
    for is_upset in [false, true] {
        let mut pairs = 0;
        let mut fake = Fake::new(takes_label(), |it: &Value, _| {
            pairs += usize::from(label(it).contains("(1 SELECT)"));
            reply(if is_upset && label(it).contains('`') { "Error: bad token" } else { "[]" })
        });
        fake.flows.insert(("label".into(), Flaw::Sql));
        fake.fuzzed().await;
        assert_eq!(pairs > 0, is_upset);
    }
}
