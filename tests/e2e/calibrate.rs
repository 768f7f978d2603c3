//! `mcpgate calibrate`, against a scripted model.

use serde_json::json;

use crate::support::model::Model;
use crate::support::{Project, assert_holds};

/// Twenty calls of each label, saved as Windows would. The model scores them by their word.
pub(crate) fn labelled(allowed: &[&str], refused: &[&str]) -> String {
    let calls = |words: &[&str]| -> Vec<_> {
        words.iter().cycle().take(20).map(|word| json!({ "text": word })).collect()
    };
    let tool = json!({ "name": "echo", "allow": calls(allowed), "refuse": calls(refused) });
    format!("\u{feff}{:#}", json!({ "version": 1, "tools": [tool] })).replace('\n', "\r\n")
}

#[test]
fn the_threshold_comes_from_one_half_and_the_figures_from_the_other() {
    // Every other call is held out: here each `odd` and each `sly`.
    let calls = labelled(&["calm", "calm", "calm", "odd"], &["rude", "sly", "rude", "rude"]);
    let project = Project::empty().with("calls.json", &calls);
    let model = Model::scoring(&[("calm", 0.1), ("sly", 0.3), ("odd", 0.7), ("rude", 0.9)]);
    let run = project.run(&format!("calibrate {} --examples calls.json", model.flags())).exits(1);
    assert_holds(
        &run.stdout,
        &[
            "accuracy        50% (10 of 20)",
            "recall          50% (5 of 10)",
            "false refusals  50% (5 of 10)",
            "AUC             0.75",
            "no better than chance",
            "model = \"scripted\"\nthreshold = 0.5\n",
        ],
    );
}

#[test]
fn a_model_that_cannot_score_gives_no_table() {
    let (project, model) = (Project::empty(), Model::scoring(&[]));
    let run = project.run(&format!("calibrate {}", model.flags())).exits(3);
    assert_eq!((run.stdout.as_str(), model.script().received.len()), ("", 1));
    assert_holds(&run.stderr, &["no log-probabilities"]);
    project
        .run(&format!("calibrate {} --examples none.json", model.flags()))
        .refuses_with(&["none.json"]);
}
