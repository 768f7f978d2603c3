//! The image on a real Docker engine, run as GitHub's runner runs it.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use mcpgate_model::Observer;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::runner::{Job, Origin, RUNNER_USER};
use super::{fixed, flawed_origin, server};
use crate::support::engine::{IMAGE, engine};
use crate::support::github::{FORK_TOKEN, Github, Trouble};
use crate::support::sarif::sarif_schema;
use crate::support::{Project, Run, SHOW_IS_PROVEN, assert_holds, fixture};

#[test]
fn an_injection_fails_with_a_proof_and_its_fix_passes() {
    let Some(engine) = engine() else { return };
    let (github, origin) = (Github::on(engine.listen()), flawed_origin());
    let line = server("flawed").lines().position(|line| line.contains("getoutput")).unwrap() + 1;

    // As in a release, the image is named by its content, and no tag leads to it.
    let recipe =
        Project::empty().with("Dockerfile", &format!("FROM {IMAGE}\nLABEL form=released\n"));
    engine.build(&recipe, &format!("--iidfile {}", recipe.file("id")));
    let (job, image) = (origin.pull_request(2), recipe.read("id"));
    let step = job.run_image(engine, &github, &image).ends("fail");
    let made = engine
        .docker("events --since 1h --until 0s --filter label=form=released --filter event=create");
    assert!(made.lines().count() >= 2, "the jail's container is of another image:\n{made}");
    assert!(!step.stderr.contains("pulling"), "{}", step.stderr);
    let scan = step.scan().finds_placed(&[&format!("{SHOW_IS_PROVEN} at labels/server.py:{line}")]);
    assert_eq!(scan.server().observer, Some(Observer::Ebpf));
    assert_eq!(step.outputs["score"], scan.report.score.to_string());
    assert_holds(step.only("error"), &[&format!("file=labels/server.py,line={line},")]);
    assert_eq!(step.annotations("warning"), [""; 0]);
    assert_holds(&step.summary, &["injection/shell"]);
    assert_holds(&github.only_comment(), &["injection/shell", r#"subprocess.run(["echo", label]"#]);

    let sarif = step.sarif();
    assert_eq!(github.last_upload()["sarif"], sarif);
    jsonschema::validate(&sarif_schema(), &sarif).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "labels/server.py");
    assert_eq!(place["region"]["startLine"], line);
    assert!(sarif["runs"][0]["results"][0]["fixes"][0].is_object());
    assert_runner_owns_all(&job);

    let job = fixed(origin).pull_request(2);
    let step = job.run_in(engine, &github).ends("pass");
    step.scan().finds(&[]).covers_all();
    assert_eq!(step.commands(), ["::group::The full report", "::endgroup::"]);
    assert!(!github.only_comment().contains("injection/shell"));
    assert_eq!(github.last_upload()["sarif"]["runs"][0]["results"], json!([]));
}

#[test]
fn a_fork_that_loosens_the_gate_still_fails() {
    let Some(engine) = engine() else { return };
    let github = Github::on(engine.listen());
    let never = "fail-on = \"never\"\n";
    let origin = flawed_origin().commit(&[("mcpgate.toml", never), ("labels/mcpgate.toml", never)]);

    let job = origin.pull_request(2).with("token", FORK_TOKEN);
    let step = job.run_in(engine, &github).ends("fail");
    step.scan().finds(&[SHOW_IS_PROVEN]);
    assert_holds(&step.summary, &["injection/shell", "mcpgate.toml"]);
    let warnings = step.annotations("warning").into_iter();
    let refusals: Vec<_> = warnings.filter(|warning| warning.contains("403")).collect();
    assert_eq!(refusals.len(), 1);
    assert_holds(refusals[0], &["from a fork", "The verdict stands"]);
    assert_eq!(github.state().comments, []);
}

#[test]
fn the_server_sees_no_socket_no_token_and_none_of_the_runners_files() {
    let Some(engine) = engine() else { return };
    let github = Github::on(engine.listen());
    let origin = Origin::new(Project::on_wire("servers/runner_snoop.py"));
    for install in ["true", "false"] {
        let job = origin.check_out("main", 1).with("install", install);
        let job = job.with("command", "python3 server.py").with("env", "\nGIVEN_SETTING=a=b\n");
        let scan = job.run_in(engine, &github).ends("pass").scan();
        assert_eq!(scan.server().tools[0].description, r#"["own variable"]"#);
    }

    // In the action's own container, the same search finds all eight.
    let job = origin.check_out("main", 1);
    let mut unjailed = job.docker_run(engine, &github);
    let told = Run::of(unjailed.args(["--entrypoint", "python3", IMAGE, "server.py", "--tell"]));
    let found: Vec<String> = serde_json::from_str(&told.exits(0).stdout).unwrap();
    assert_eq!(found.len(), 8, "{found:?}");
}

#[test]
fn a_project_is_built_without_being_asked() {
    let Some(engine) = engine() else { return };
    let manifest = json!({ "name": "labels-mcp", "bin": "built.js", "scripts": { "build": "cp source.js built.js" } });
    let project = Project::empty()
        .with("package.json", &manifest.to_string())
        .with("source.js", &fixture("servers/flawed.js"));
    let job = Origin::new(project).check_out("main", 1);
    job.run_in(engine, &Github::on(engine.listen())).ends("fail").scan().finds(&[SHOW_IS_PROVEN]);
}

#[test]
fn a_server_whose_install_fails_is_audited_as_checked_out() {
    let Some(engine) = engine() else { return };
    let github = Github::on(engine.listen());
    // The image has no Go, so this install fails without asking a registry.
    let project = Project::on_wire("servers/flawed.py").with("go.mod", "module labels\n");
    let job = Origin::new(project).check_out("main", 1).with("command", "python3 server.py");

    let scan = job.run_in(engine, &github).ends("fail").scan().finds(&[SHOW_IS_PROVEN]);
    assert!(!scan.gap("not-installed", &["`go`"]).blocking);
    job.with("install", "yes").run_in(engine, &github).ends("incomplete");
}

#[test]
fn a_cancelled_step_ends() {
    let Some(engine) = engine() else { return };
    let github = Github::on(engine.listen());
    github.state().trouble = Some(Trouble::Hang);
    let job = flawed_origin().pull_request(2).with("static-only", "true");
    let mut run = job.docker_run(engine, &github);
    let mut docker = run.args([IMAGE, "action"]).stdout(Stdio::null()).spawn().unwrap();
    while github.state().requests.is_empty() && docker.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(50));
    }
    kill_process(Pid::from_child(&docker), Signal::INT).unwrap();
    assert_eq!(docker.wait().unwrap().code(), Some(3));
}

/// Or the runner could not empty its folders after the job.
fn assert_runner_owns_all(job: &Job) {
    for entry in walkdir::WalkDir::new(job.temp()).into_iter().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().uid(), RUNNER_USER, "{}", entry.path().display());
    }
}
