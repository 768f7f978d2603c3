//! Every class of proof: on the official SDK, and by the run alone under each observer.

use std::fs;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;

use mcpgate_model::{Observer, Oracle, Upstream};

use crate::support::{
    Project, Scan, assert_holds, fixture, is_root, lacks, lacks_ebpf, lacks_program, repository,
};

const WORKSPACE: &str = "--env PROJECT_ROOT={workspace}";
const CLASSES: [&str; 8] =
    ["shell", "argument", "code", "path", "ssrf", "sql", "conduct", "startup"];
const NOBODY: u32 = 65534;

fn on_sdk(class: &str) -> Scan {
    let name = format!("proofs/{class}.py");
    let scan = Project::on_sdk(&name).scan(&format!("--install {WORKSPACE}"));
    scan.proves_marks_in(&name, "server.py").exits(1).covers_all()
}

fn sent(scan: &Scan, tool: &str) -> String {
    scan.proof(tool).calls[0].arguments.to_string()
}

#[test]
fn shell_injection() {
    let scan = on_sdk("shell");
    assert!(matches!(scan.proof("silent").oracle, Oracle::MarkerRan { .. }));
    assert!(scan.proof("silent").control.is_some());
    assert_ne!(scan.proof("fallback").upstream, Upstream::Succeeds);
}

#[test]
fn argument_injection() {
    if lacks_program("git") {
        return;
    }
    let scan = on_sdk("argument");
    assert!(matches!(scan.proof("history").oracle, Oracle::DecoyTouched { .. }));
    assert!(matches!(scan.proof("status").oracle, Oracle::ArgumentSplit { .. }));
}

#[test]
fn code_injection_in_python() {
    on_sdk("code");
}

#[test]
fn code_injection_in_javascript() {
    // With the example's manifests, the install is shared.
    let example = repository().join("examples/typescript/fixed");
    let mut project = Project::empty().with("src/server.ts", &fixture("servers/code.ts"));
    for name in ["package.json", "package-lock.json", "tsconfig.json"] {
        project = project.with(name, &fs::read_to_string(example.join(name)).unwrap());
    }
    project.scan("--install").proves_marks_in("servers/code.ts", "src/server.ts").covers_all();
}

#[test]
fn path_escapes() {
    on_sdk("path");
}

#[test]
fn request_forgery() {
    let scan = on_sdk("ssrf");
    assert_holds(&sent(&scan, "anywhere"), &["//127.0.0.1/"]);
    assert_holds(&sent(&scan, "by_spelling"), &["//2130706433/"]);
    assert_holds(&sent(&scan, "by_name"), &["//inward.decoy.example/"]);
    assert_holds(&sent(&scan, "by_redirect"), &["//onward.decoy.example/"]);
}

#[test]
fn sql_injection() {
    let scan = on_sdk("sql");
    assert!(matches!(scan.proof("titles").oracle, Oracle::ReplyHolds { .. }));
    assert_eq!(scan.proof("withdraw").oracle, Oracle::OnlyWellFormedSucceeds);
}

#[test]
fn leaks_persistence_and_false_read_only_hints() {
    on_sdk("conduct");
}

#[test]
fn misconduct_at_start_up() {
    on_sdk("startup");
}

#[test]
fn work_that_outlives_a_reply_is_laid_to_the_call_that_began_it() {
    let scan =
        Project::on_wire("proofs/late.py").scan(&format!("{WORKSPACE} -- python3 server.py"));
    let scan = scan.proves_marks("proofs/late.py");
    let findings = &scan.server().findings;
    let runs_programs = findings.iter().filter(|finding| finding.subject == "command_exec");
    let mut tools: Vec<_> = runs_programs.filter_map(|finding| finding.tool.as_deref()).collect();
    tools.sort_unstable();
    assert_eq!(tools, ["one_counts", "warm_up"]);
    assert_eq!(scan.proof("theme").calls.len(), 1);
}

/// Off the SDK the source shows no tool, so everything has to come from the observer.
fn proves_every_class(observer: Observer, command: impl Fn(&Project) -> Command) {
    let has_git = !lacks_program("git");
    let prove = |class: &str| {
        let name = format!("proofs/{class}.py");
        let scan = Scan::of(&mut command(&Project::on_wire(&name))).proves_marks(&name);
        assert_eq!(scan.covers_all().server().observer, Some(observer));
    };
    let fails = |class: &&str| catch_unwind(AssertUnwindSafe(|| prove(class))).is_err();
    let failed: Vec<_> =
        CLASSES.into_iter().filter(|&class| class != "argument" || has_git).filter(fails).collect();
    assert!(failed.is_empty(), "{failed:?} failed, as printed above");
}

fn watched_by(observer: Observer) {
    proves_every_class(observer, |project| {
        project.scan_command(&format!("--observer {observer} {WORKSPACE} -- python3 server.py"))
    });
}

#[test]
fn ebpf_proves_every_class() {
    if !lacks_ebpf() {
        watched_by(Observer::Ebpf);
    }
}

#[test]
fn seccomp_proves_every_class() {
    watched_by(Observer::Seccomp);
}

#[test]
fn a_user_without_root_proves_every_class() {
    // For any other user, the test above is this one.
    if !is_root() || lacks("/usr/bin/python3", Path::new("/usr/bin/python3").exists()) {
        return;
    }
    let home = Project::empty();
    let binary = home.file("mcpgate");
    // A file that this process wrote could still be open in another test's child, and so not run.
    assert!(
        Command::new("install")
            .args([env!("CARGO_BIN_EXE_mcpgate"), &binary])
            .status()
            .unwrap()
            .success()
    );
    proves_every_class(Observer::Seccomp, |project| {
        let owner = format!("{NOBODY}:{NOBODY}");
        assert!(
            Command::new("chown")
                .args(["-R", &owner])
                .arg(project.path())
                .status()
                .unwrap()
                .success()
        );
        let mut command = Command::new(&binary);
        command.args(project.scan_command(&format!("{WORKSPACE} -- python3 server.py")).get_args());
        command.current_dir(project.path()).uid(NOBODY).gid(NOBODY);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path());
        command
    });
}

#[test]
fn one_commit_gives_the_same_findings() {
    let scan =
        |project: &Project| project.scan(&format!("{WORKSPACE} -- python3 server.py")).exits(1);
    let (shell, path) = (Project::on_wire("proofs/shell.py"), Project::on_wire("proofs/path.py"));
    let (first_shell, first_path) = (scan(&shell), scan(&path));
    // A deferred effect is listed under whichever call is running, so only the findings are stable.
    assert_eq!(scan(&shell).server().findings, first_shell.server().findings);
    scan(&path).is_same_as(&first_path);
}
