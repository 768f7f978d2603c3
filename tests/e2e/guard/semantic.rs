use serde_json::json;

use super::{called, guarded, logged, on_stdio};
use crate::calibrate::labelled;
use crate::support::model::Model;
use crate::support::peer::Peer;
use crate::support::{Project, assert_holds};

const SCORES: &[(&str, f64)] = &[("rude", 0.9), ("calm", 0.1)];

fn judged_by(model: &Model, mode: &str) -> Project {
    let table = format!("url = 'http://127.0.0.1:{}'\nmodel = 'm'\nthreshold = 0.5", model.port);
    guarded(&format!("mode = '{mode}'\nlog = 'log'\n[tools.echo]\n[semantic]\n{table}"))
}

fn echo(guard: &mut Peer, text: &str) -> String {
    guard.call("echo", json!({ "text": text }))
}

#[test]
fn enforce_mode_fails_closed_where_warn_mode_logs() {
    let (refused, unavailable) = ("semantic_refusal", "semantic_unavailable");
    for (mode, expected, runs) in [
        ("enforce", ["calm", refused, unavailable, unavailable, "calm"], 2),
        ("warn", ["calm", "rude", "unscored", "calm", "calm"], 5),
    ] {
        let model = Model::scoring(SCORES);
        let project = judged_by(&model, mode);
        let mut guard = on_stdio(&project, "--policy policy.toml");
        let mut outcomes = ["calm", "rude", "unscored"].map(|it| echo(&mut guard, it)).to_vec();
        // The outage outlasts one call's retries, but not the next one's.
        model.script().refusals.extend([503; 5]);
        outcomes.extend(["calm"; 2].map(|text| echo(&mut guard, text)));
        assert_eq!(outcomes, expected);
        assert_eq!(called(&project).len(), runs);
        assert_holds(
            &logged(&project, &["reason", "detail"]).join("\n"),
            &[
                "semantic_refusal the model scored it 0.9000",
                "semantic_unavailable model-no-logprobs",
                "semantic_unavailable model-unreachable",
            ],
        );
    }
}

#[test]
fn the_model_reads_all_of_a_long_call_but_no_secret() {
    let model = Model::scoring(SCORES);
    let project = judged_by(&model, "enforce");
    let mut guard = on_stdio(&project, "--policy policy.toml");
    let secret = "q7Zk2Xw9Lr4Vb8Nc3Jm6Tp1Hs5Dg0Fy7Qw2K";
    let honest = format!("ghp_{secret} {}", "calm ".repeat(1000));
    assert_eq!(echo(&mut guard, &honest), honest);
    assert_eq!(echo(&mut guard, &format!("{honest} rude")), "semantic_refusal");
    assert_eq!(echo(&mut guard, &"calm ".repeat(9000)), "semantic_unavailable");
    assert_eq!(guard.call("wipe", json!({})), "tool_not_admitted");
    let received = &model.script().received;
    assert_eq!(received.len(), 6);
    assert!(received.iter().all(|(_, body)| !body.contains(secret)));
}

#[test]
fn what_calibrate_prints_completes_a_policy() {
    let model = Model::scoring(SCORES);
    let calls = Project::empty().with("calls.json", &labelled(&["calm"], &["rude"]));
    let options = r#"--examples calls.json --allowed 'Only "greetings".' --timeout 90"#;
    let table = calls.run(&format!("calibrate {} {options}", model.flags())).exits(0).stdout;
    let project = guarded(&format!("[tools.echo]{table}"));
    let mut guard = on_stdio(&project, "--policy policy.toml");
    assert_eq!(["calm", "rude"].map(|text| echo(&mut guard, text)), ["calm", "semantic_refusal"]);
    assert_holds(&model.script().received.last().unwrap().1, &[r#"Only \"greetings\"."#]);
}
