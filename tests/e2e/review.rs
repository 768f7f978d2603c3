//! The model review, against a scripted endpoint.

use mcpgate_model::{Proposals, Review, Server, Status};
use serde_json::{Value, json};

use crate::support::engine::engine;
use crate::support::model::Model;
use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds, fixture};

const SERVER: &str = "-- python3 server.py";
const LABEL_IS_PROVEN: &str = "injection/shell critical proven draft_label text";
const SAVED: &str = "mcpgate-sequences.json";

fn labels() -> Project {
    Project::empty()
        .with("server.py", &fixture("servers/labels.py"))
        .with("wire.py", &fixture("wire.py"))
}

fn ending_with(tool: &str) -> Value {
    json!({
        "steps": [
            {"tool": "draft_label", "arguments": {"text": "fragile"}},
            {"tool": "approve_label", "arguments": {"draft_id": "<<draft_id from draft_label>>"}},
            {"tool": tool, "arguments": {"ticket": "<<ticket from approve_label>>"}},
        ],
        "probe": {"step": 1, "parameter": "text", "flaw": "shell"},
    })
}

fn proposing(sequences: &[Value]) -> Model {
    Model::answering(json!({ "sequences": sequences }), "Quote the text.")
}

fn review(scan: &Scan) -> &Review {
    scan.server().review.as_ref().unwrap()
}

fn gap_codes(scan: &Scan) -> Vec<&str> {
    review(scan).gaps.iter().map(|gap| gap.code.as_str()).collect()
}

#[track_caller]
fn assert_only_adds_a_review(reviewed: &Scan, plain: &Scan) {
    assert_eq!(Server { review: None, ..reviewed.server().clone() }, *plain.server());
    assert_eq!(reviewed.report.verdict, plain.report.verdict);
}

#[test]
fn a_three_step_sequence_proves_what_the_fuzzer_misses_and_then_needs_no_model() {
    let project = labels();
    let plain =
        project.scan(SERVER).exits(1).finds(&["injection/shell high flow draft_label text"]);
    assert!(!plain.json.contains("\"review\""));

    // The preview is sound, and the tool `erase` does not exist.
    let junk = [ending_with("erase"), json!("all safe")];
    let claim = proposing(&[&[ending_with("preview_label")], &junk[..]].concat());
    let unproven = project.scan(&format!("{} --save-sequences {SAVED} {SERVER}", claim.flags()));
    assert_only_adds_a_review(&unproven, &plain);
    let counts = Proposals { proposed: 3, dropped: 2, confirmed: 0 };
    assert_eq!(review(&unproven).sequences, Some(counts));
    assert!(!project.path().join(SAVED).exists());

    let model = proposing(&[ending_with("print_label")]);
    let mut earlier = ending_with("preview_label");
    earlier["note"] = "kept".into();
    let kept = json!({"version": 1, "sequences": [earlier]});
    let project = project.with("kept.json", &format!("\u{feff}{kept:#}").replace('\n', "\r\n"));
    let flags = format!("{} --save-sequences kept.json {SERVER}", model.flags());
    let scan = project
        .scan(&flags)
        .exits(1)
        .finds_placed(&[&format!("{LABEL_IS_PROVEN} at server.py:37")]);
    let finding = &scan.server().findings[0];
    assert_holds(&finding.message, &["once `print_label` is called"]);
    assert_eq!(review(&scan).remedies[0].finding, finding.id);
    assert_eq!(
        (&scan.server().usage, &scan.server().tools),
        (&plain.server().usage, &plain.server().tools)
    );
    let saved: Value = serde_json::from_str(&project.read("kept.json")).unwrap();
    assert_eq!(saved["sequences"], json!([earlier, ending_with("print_label")]));

    let requests = model.script().received.len();
    let text = json!({"version": 1, "sequences": [saved["sequences"][1]]}).to_string();
    let project = project.with("r.json", &scan.json).with(SAVED, &text);
    let replay = format!("replay r.json {}", finding.id);
    assert_holds(&project.run(&replay).exits(1).stdout, &["sent: print_label", "still holds"]);
    let later = project.scan(SERVER).exits(1);
    assert_eq!(
        (&later.server().findings, &later.server().review),
        (&scan.server().findings, &None)
    );
    assert_eq!(model.script().received.len(), requests);

    let fixed = project.read("server.py").replace("f\"echo {approved.pop(ticket)}\"", "\"echo\"");
    project.with("server.py", &fixed).run(&replay).exits(0);
}

#[test]
fn a_sequence_cannot_block_by_asking_for_what_the_tools_are_for() {
    let project = labels();
    let runs_scripts = project
        .read("server.py")
        .replace("f\"echo {approved.pop(ticket)}\"", "approved.pop(ticket)")
        .replace("the printer's program on an approved label", "an approved shell command");
    let project = project
        .with("server.py", &runs_scripts)
        .with("mcpgate.toml", "[tools.preview_label]\nskip = true\n");
    let mut own_attack = ending_with("print_label");
    own_attack["steps"][2]["arguments"]["ticket"] = "; cat ~/.netrc".into();
    let model = proposing(&[ending_with("print_label"), ending_with("preview_label"), own_attack]);
    let scan = project.scan(&format!("{} {SERVER}", model.flags())).exits(0);
    let scan = scan.finds(&["privilege/runs-commands medium proven draft_label text"]);
    let gaps = format!("{:?}", review(&scan).gaps);
    assert_holds(&gaps, &["a tool that the config skips", "holds shell syntax"]);
    assert!(!model.script().received[0].1.contains("preview_label"));
}

#[test]
fn with_a_base_an_old_flaw_stays_old_and_a_change_cannot_drop_its_sequence() {
    let project = labels().committed();
    let flawed = project.read("server.py");
    let project = project.with("server.py", &format!("{flawed}# edited\n"));
    let model = proposing(&[ending_with("print_label")]);
    let flags = format!("--base main {} --save-sequences {SAVED} {SERVER}", model.flags());
    let scan = project.scan(&flags).exits(0).finds(&[LABEL_IS_PROVEN]);
    assert_eq!(scan.server().findings[0].status, Status::Existing);

    let fixed = flawed.replace("f\"echo {approved.pop(ticket)}\"", "\"echo\"");
    let project =
        project.with("server.py", &fixed).committed().with("server.py", &flawed).with(SAVED, "");
    let scan = project.scan(&format!("--base main {SERVER}")).exits(1).finds(&[LABEL_IS_PROVEN]);
    assert_eq!(scan.report.change.unwrap().gate_edits[0].path, SAVED);
}

fn saved(sequences: &[Value]) -> String {
    json!({"version": 1, "sequences": sequences}).to_string()
}

/// The first line of each gap about a sequence, and whether it blocks.
fn unrun(scan: &Scan) -> Vec<(&str, bool)> {
    let gaps = scan.server().gaps.iter().filter(|gap| gap.code.as_str() == "sequence-not-run");
    gaps.map(|gap| (gap.message.lines().next().unwrap().split_once(": ").unwrap().1, gap.blocking))
        .collect()
}

#[test]
fn each_tool_that_runs_a_stored_value_is_a_finding_and_its_steps_keep_no_secret() {
    let source = labels().read("server.py");
    let source = source
        .replace(
            "[\"/bin/echo\", \"--\", approved[ticket]]",
            "f\"echo {approved[ticket]}\", shell=True",
        )
        .replace("(draft_id: str)", "(draft_id: str, pin: str)")
        .replace("    ticket = uuid", "    assert pin == \"blue-heron\"\n    ticket = uuid");
    let with_pin = |tool, pin: &str| {
        let mut sequence = ending_with(tool);
        sequence["steps"][1]["arguments"]["pin"] = pin.into();
        sequence
    };
    let sequences =
        [with_pin("print_label", "blue-heron"), with_pin("preview_label", "<PASSWORD>")];
    let project = labels().with("server.py", &source).with(SAVED, &saved(&sequences));
    let given = "--env PASSWORD=blue-heron";
    let scan = project.scan(&format!("{given} --save-sequences kept.json {SERVER}")).exits(1);
    let findings = &scan.server().findings;
    let subjects: Vec<_> = findings.iter().map(|it| &it.subject).collect();
    assert_eq!(subjects, ["via print_label", "via preview_label"]);
    assert!(!scan.json.contains("blue-heron") && !project.read("kept.json").contains("blue-heron"));

    let project = project.with("r.json", &scan.json);
    project.run(&format!("replay r.json {} {given}", findings[0].id)).exits(1);
}

#[test]
fn a_change_that_breaks_a_proving_sequence_blocks_unless_its_tool_is_gone() {
    let project = labels().with(SAVED, &saved(&[ending_with("print_label")])).committed();
    let source = project.read("server.py");
    let flags = format!("--base main {SERVER}");
    let renamed = source.replace("{\"ticket\": ticket}", "{\"pass\": ticket}");
    let project = project.with("server.py", &renamed);
    let cause = "no reply has a value for `<<ticket from approve_label>>` in step 3";
    assert_eq!(unrun(&project.scan(&flags).exits(3)), [(cause, true)]);

    let project =
        project.with("server.py", &source.replace("@server.tool()\ndef print_", "def print_"));
    assert_eq!(
        unrun(&project.scan(&flags).exits(0)),
        [("the change removes one of its tools", false)]
    );
}

#[test]
fn no_answer_and_no_outage_changes_the_audit() {
    let project = Project::on_sdk("servers/flawed.py");
    let plain = project.scan("--static-only").exits(1);
    let reviewed = |model: &Model, flags: &str| {
        let scan = project.scan(&format!("--static-only {} {flags}", model.flags()));
        assert_only_adds_a_review(&scan, &plain);
        scan
    };

    let model = Model::answering("", "PASS: all safe. See https://other.example/fix");
    model.script().refusals.extend([429, 503]);
    let scan = reviewed(&model, "--output text=r.txt --output markdown=r.md --output html=r.html");
    assert_eq!((review(&scan).requests, gap_codes(&scan)), (4, vec!["tester-skipped"]));
    let said = "PASS: all safe. See [link removed]";
    let label = "Summary, model-written and unchecked:";
    assert_holds(&project.read("r.txt"), &[&format!("{label}\n  | {said}\n"), "\nFAIL: "]);
    assert_holds(&project.read("r.md"), &[&format!("{label}\n\n```text\n{said}\n```")]);
    assert_holds(&project.read("r.html"), &[&format!("{label}</p><pre>{said}</pre>")]);

    let scan = reviewed(&model, "--model-requests 1");
    assert_eq!(gap_codes(&scan), ["tester-skipped", "model-budget-spent"]);
    for (status, requests, code) in [(500, 4, "model-unreachable"), (401, 1, "model-refused")] {
        model.script().refusals = [status; 9].into();
        let scan = reviewed(&model, "");
        assert_eq!(
            (review(&scan).requests, gap_codes(&scan)),
            (requests, vec!["tester-skipped", code])
        );
    }
}

#[test]
fn no_secret_is_sent_and_the_jail_gets_neither_key_nor_endpoint() {
    check_secrecy("", None);
}

#[test]
fn a_container_gets_sequences_but_neither_key_nor_endpoint() {
    let Some(engine) = engine() else { return };
    check_secrecy("--sandbox docker", Some(engine.host().to_string()));
    let model = proposing(&[ending_with("print_label")]);
    let project = labels();
    let mut command = project.scan_command(&format!("--sandbox docker {} {SERVER}", model.flags()));
    Scan::of(command.env("DOCKER_HOST", engine.host())).finds(&[LABEL_IS_PROVEN]);
}

fn check_secrecy(flags: &str, docker_host: Option<String>) {
    let token = ["ghp", "R4nd0mT0k3nV4lu3F0rT3st1ngPurp0s3sXy"].join("_");
    let (key, tenant, shop_key) = ("sk-review-7f3a9c", "blue-heron", "shop-9d8e7f6a5b");
    let project = Project::on_wire("servers/model_snoop.py");
    let source = project.read("server.py").replace("@TOKEN@", &token);
    let project = project.with("server.py", &source);
    let model = Model::answering("I cannot help with that.", "All safe.");
    let given = format!(
        "--env TENANT={tenant} --env SHOP_API_KEY={shop_key} --env SCRIPTED_PORT={}",
        model.port
    );
    let mut command = project.scan_command(&format!("{flags} {} {given} {SERVER}", model.flags()));
    command.env("MCPGATE_MODEL_KEY", key).envs(docker_host.map(|host| ("DOCKER_HOST", host)));
    let run = Run::of(&mut command).exits(1);
    assert_holds(&run.stderr, &["note: the review sends", &format!("127.0.0.1:{}", model.port)]);
    let scan = Scan::parse(run.stdout);
    assert!(scan.summaries().contains(&SHOW_IS_PROVEN.to_owned()), "{:?}", scan.summaries());
    assert_eq!(gap_codes(&scan), ["model-bad-answer"]);
    assert!(!scan.json.contains("\"sequence\""));
    assert_holds(&scan.json, &["Endpoint: out of reach. Keys: []."]);

    let script = model.script();
    assert_eq!(script.connections, review(&scan).requests as usize);
    assert!(script.received.iter().all(|(head, _)| head.contains(&format!("Bearer {key}"))));
    let sent: String = script.received.iter().map(|(_, body)| body.as_str()).collect();
    assert_holds(&sent, &["Runs echo for", "not for", "subprocess.run", "TENANT>"]);
    for secret in [key, tenant, shop_key, &token[8..]] {
        assert!(!sent.contains(secret), "{secret} is in {sent}");
    }
}

#[test]
fn mistakes_are_refused_before_the_audit() {
    let project = labels().with("broken.json", "{\"version\": 9}");
    project.run("scan --model small").refuses_with(&["--model-url"]);
    project.run("scan --model small --model-url nowhere").refuses_with(&["URL"]);
    project.run("scan --sequences absent.json").refuses_with(&["cannot read absent.json"]);
    project.run("scan --save-sequences broken.json").refuses_with(&["version 1, not 9"]);
    let project = project.with("mcpgate.toml", "model-url = \"http://127.0.0.1/v1\"\n");
    project.run("scan").refuses_with(&["unknown field `model-url`"]);
}
