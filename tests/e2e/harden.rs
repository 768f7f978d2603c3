//! `mcpgate harden`: the files that it writes, and `--verify`.

mod deployed;

use std::sync::LazyLock;

use mcpgate_model::{Needs, Profile, Report};
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::support::engine::engine;
use crate::support::{Project, Run, Scan, assert_holds, fixture};

const SERVER: &str = "-- python3 server.py";
const TOKEN: &str = "made-up-tracker-token";

/// A project, with its report in `r.json` and its files in `out`.
fn hardened(project: Project, options: &str) -> Project {
    project.run(&format!("scan --fail-on never --output json=r.json {options}")).exits(0);
    project.run("harden r.json --out out").exits(0);
    project
}

static KEEPER: LazyLock<Project> =
    LazyLock::new(|| hardened(Project::on_wire("servers/keeper.py"), SERVER));
static COURIER: LazyLock<Project> = LazyLock::new(|| {
    let project = Project::on_wire("servers/courier.py");
    let project = project.with("mcpgate.toml", "[tools.purge_tickets]\nskip = true\n");
    hardened(project, &format!("--env TRACKER_TOKEN={TOKEN} {SERVER}"))
});

fn profile(project: &Project) -> Profile {
    serde_json::from_str(&project.read("out/profile.json")).unwrap()
}

fn needs<'a>(profile: &'a mut Profile, tool: &str) -> &'a mut Needs {
    profile.needs.iter_mut().find(|needs| needs.name == tool).unwrap()
}

fn listed<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().cloned().collect::<Vec<_>>().join(" ")
}

fn yaml(project: &Project, name: &str) -> Vec<Yaml> {
    YamlLoader::load_from_str(&project.read(name)).unwrap()
}

fn allowed_calls(project: &Project) -> Vec<String> {
    let seccomp: Value = serde_json::from_str(&project.read("out/seccomp.json")).unwrap();
    assert_eq!(seccomp["defaultAction"], "SCMP_ACT_ERRNO");
    let groups = seccomp["syscalls"].as_array().unwrap().iter();
    let groups = groups.filter(|group| group["action"] == "SCMP_ACT_ALLOW");
    let names = groups.flat_map(|group| group["names"].as_array().unwrap());
    names.map(|name| name.as_str().unwrap().to_owned()).collect()
}

/// A new folder with a changed copy of the keeper's report.
fn with_report(change: impl FnOnce(&mut Report)) -> Project {
    let mut report = Scan::parse(KEEPER.read("r.json")).report;
    change(&mut report);
    Project::empty().with("r.json", &serde_json::to_string(&report).unwrap())
}

#[test]
fn a_profile_has_what_valid_calls_used_and_nothing_that_a_probe_did() {
    let mut profile = profile(&KEEPER);
    assert_eq!(listed(&needs(&mut profile, "count_letters").programs), "sh wc");
    assert_eq!(listed(&needs(&mut profile, "save_note").writes), "/tmp {workspace}");
    assert_eq!(listed(&needs(&mut profile, "record_visit").writes), "/tmp {project}/history");
    assert!(needs(&mut profile, "read_note").writes.is_empty());
    for file in ["profile.json", "compose.yaml", "run.sh", "Dockerfile", "README.md"] {
        let text = KEEPER.read(&format!("out/{file}"));
        for foreign in ["mgz", "/srv/mcp", &KEEPER.file("")] {
            assert!(!text.contains(foreign), "{file} holds {foreign}:\n{text}");
        }
    }

    let service = &yaml(&KEEPER, "out/compose.yaml")[0]["services"]["server"];
    assert_eq!(service["network_mode"].as_str(), Some("none"));
    assert_eq!(service["stdin_open"].as_bool(), Some(true));
    let policy = &yaml(&KEEPER, "out/kubernetes.yaml")[1]["spec"];
    assert_eq!(policy["egress"].as_vec(), Some(&Vec::new()));
    for file in ["compose.yaml", "run.sh", "kubernetes.yaml"] {
        let reasons =
            ["Write /workspace: needed by save_note.", "Run wc: needed by count_letters."];
        assert_holds(&KEEPER.read(&format!("out/{file}")), &reasons);
    }
    let calls = allowed_calls(&KEEPER);
    for refused in ["connect", "listen", "ptrace", "mount", "bpf", "unshare", "setns", "clone3"] {
        assert!(!calls.contains(&refused.into()), "{refused}");
    }
}

#[test]
fn hosts_and_variables_are_named_without_our_made_up_values() {
    let mut profile = profile(&COURIER);
    assert_eq!(listed(&needs(&mut profile, "get_forecast").hosts), "api.weather.example:443");
    assert_eq!(listed(&needs(&mut profile, "get_tickets").hosts), "$TRACKER_URL");
    assert_eq!(listed(&needs(&mut profile, "fetch_page").hosts), "*");
    for (path, text) in
        COURIER.contents().iter().filter(|(it, _)| it.starts_with(COURIER.file("out")))
    {
        let text = String::from_utf8_lossy(text);
        assert!(!text.contains(TOKEN) && !text.contains("service.example"), "{}", path.display());
    }
    let service = &yaml(&COURIER, "out/compose.yaml")[0]["services"]["server"];
    let variables = ["TRACKER_TOKEN", "TRACKER_URL"].map(|name| Yaml::String(name.into()));
    assert_eq!(service["environment"].as_vec().unwrap(), &variables);
    assert!(service["network_mode"].is_badvalue() && service["volumes"].is_badvalue());
    assert!(!allowed_calls(&COURIER).contains(&"wait4".into()));
    assert_holds(
        &COURIER.read("out/README.md"),
        &[
            "Not reached by any call, so they may need more: `purge_tickets`",
            "may need more when one succeeds: `close_ticket`",
            "May reach any host: `fetch_page`",
            "**`network_outbound`**",
            "**`env_access`**",
        ],
    );
    assert_holds(&COURIER.run("harden r.json --verify").exits(0).stdout, &["as before: 3 of 3."]);
}

#[test]
fn a_rescan_passes_the_allow_list_until_a_tool_gains_a_capability() {
    let list = format!("--config {}", KEEPER.file("out/mcpgate.toml"));
    let beyond = |scan: Scan| {
        let found = scan.summaries().into_iter();
        found.filter(|it| it.starts_with("privilege/not-allowed")).collect::<Vec<_>>()
    };
    let same = Project::on_wire("servers/keeper.py");
    assert_eq!(beyond(same.scan(&format!("{list} {SERVER}"))), [""; 0]);
    let source = same.read("server.py").replace("return \"saved\"", "os.system('date')");
    let grown = same.with("server.py", &source).scan(&format!("{list} {SERVER}"));
    assert_eq!(beyond(grown), ["privilege/not-allowed high proven save_note"]);
}

#[track_caller]
fn assert_keeper_is_verified(run: Run) {
    assert_holds(
        &run.exits(0).stdout,
        &[
            "as before: 4 of 4.",
            "contained  access/path in save_note",
            "contained  access/path in read_note",
            "OPEN       injection/shell in count_letters",
        ],
    );
}

#[test]
fn verifying_tells_a_contained_flaw_from_a_shell_that_still_runs() {
    assert_keeper_is_verified(KEEPER.run("harden r.json --verify"));
}

#[test]
fn verifying_works_in_a_container_and_with_the_other_observer() {
    let Some(engine) = engine() else { return };
    let mut command = KEEPER.command("harden r.json --verify --sandbox docker --observer seccomp");
    assert_keeper_is_verified(Run::of(command.env("DOCKER_HOST", engine.host())));
}

/// Verifies the valid calls under a changed profile.
fn verify_with(project: &Project, change: impl FnOnce(&mut Profile)) -> Run {
    let (mut profile, mut report) = (profile(project), Scan::parse(project.read("r.json")).report);
    change(&mut profile);
    report.servers[0].findings.clear();
    let files = Project::empty()
        .with("p.json", &serde_json::to_string(&profile).unwrap())
        .with("r.json", &serde_json::to_string(&report).unwrap());
    project.run(&format!(
        "harden {} --verify --profile {}",
        files.file("r.json"),
        files.file("p.json")
    ))
}

#[test]
fn the_jail_refuses_what_a_profile_leaves_out() {
    let narrowed = verify_with(&KEEPER, |profile| {
        needs(profile, "count_letters").programs.remove("wc");
        needs(profile, "save_note").writes.clear();
    });
    let broken = ["BROKEN     count_letters", "BROKEN     save_note", "works      record_visit"];
    assert_holds(&narrowed.exits(1).stdout, &broken);

    let offline = verify_with(&COURIER, |it| it.needs.iter_mut().for_each(|it| it.hosts.clear()));
    assert_holds(&offline.exits(1).stdout, &["as before: 0 of 3."]);
    let forkless =
        verify_with(&KEEPER, |it| it.system_calls.retain(|it| it.needed_by != ["count_letters"]));
    assert_holds(&forkless.exits(1).stdout, &["BROKEN     count_letters", "as before: 3 of 4."]);
    let unstarted = verify_with(&KEEPER, |profile| profile.start.places.clear());
    assert_holds(&unstarted.exits(1).stdout, &["but not under it", "NOTES_DIR"]);
    verify_with(&KEEPER, |profile| profile.profile_version = 2)
        .refuses_with(&["profile version 2"]);
}

#[test]
fn an_http_server_gets_its_port_on_loopback_and_no_way_out() {
    let options = format!("--install {SERVER} streamable-http");
    let project = hardened(Project::on_sdk("servers/web.py"), &options);
    let service = &yaml(&project, "out/compose.yaml")[0]["services"]["server"];
    assert_eq!(service["ports"][0].as_str(), Some("127.0.0.1:8431:8431"));
    let calls = allowed_calls(&project);
    assert!(calls.contains(&"listen".into()) && !calls.contains(&"connect".into()));
    assert_holds(&project.read("out/README.md"), &["listens on loopback"]);
    let verified = project.run("harden r.json --verify").exits(0).stdout;
    assert!(verified.contains("works      show") && !verified.contains("auth/"), "{verified}");
}

#[test]
fn each_server_of_a_static_report_gets_a_folder_and_none_can_be_verified() {
    let source = fixture("servers/fixed.py");
    let project = Project::empty()
        .with("one/server.py", &source)
        .with("one/requirements.txt", "mcp\n")
        .with("two/server.py", &fixture("servers/keeper.py"))
        .with("two/requirements.txt", "mcp\n");
    let project = hardened(project, "--static-only");
    assert_holds(&project.read("out/mcp-one/README.md"), &["The server did not run"]);
    assert_holds(&project.read("out/mcp-two/run.sh"), &["Write /workspace", "Run any program"]);
    assert_holds(
        &project.run("harden r.json --verify").exits(3).stdout,
        &["could not be verified"],
    );
}

#[test]
fn nothing_is_overwritten_unasked_and_no_link_is_followed() {
    let project = with_report(|_| {}).with("out/profile.json", "mine").with("private/key", "mine");
    let project = project.with_link("linked", "private");
    let before = project.contents();
    project.run("harden r.json --out out").refuses_with(&["out/profile.json", "--force"]);
    for out in ["linked", "linked/", "linked/deeper", &project.file("linked/deeper")] {
        project.run(&format!("harden r.json --force --out {out}")).refuses_with(&["symbolic link"]);
    }
    assert_eq!(project.contents(), before);

    project.run("harden r.json --out out --force").exits(0);
    assert_eq!(project.read("out/profile.json"), KEEPER.read("out/profile.json"));
    std::fs::remove_file(project.file("out/run.sh")).unwrap();
    let project = project.with_link("out/run.sh", "../private/key");
    project.run("harden r.json --out out --force").refuses_with(&["out/run.sh", "symbolic link"]);
    assert_eq!(project.read("private/key"), "mine");
    project.run("harden r.json").refuses_with(&["--out"]);
}

#[test]
fn a_reports_text_stays_text() {
    const ODD: &str = "x\nPLANTED: 1\r\u{85}\u{2028}PLANTED \"'`${HOME}$(id) ]\\";
    let project = with_report(|report| {
        let server = &mut report.servers[0];
        (server.key, server.name) = (format!("../../{ODD}"), ODD.into());
        let usage = server.usage.as_mut().unwrap();
        usage.start.command.push(ODD.into());
        usage.start.folder = format!("{{project}}/{ODD}");
        usage.start.places.extend([(ODD.into(), "{workspace}".into()), ("A".into(), ODD.into())]);
        let needs = usage.needs.last_mut().unwrap();
        needs.name = ODD.into();
        needs
            .writes
            .extend(["/", "/etc", "/a,type=bind,source=/", "{project}/../etc"].map(String::from));
        needs.variables.insert("LD_PRELOAD".into());
        let Needs { reads, writes, programs, hosts, variables, .. } = needs;
        for set in [reads, writes, programs, hosts, variables] {
            set.extend([ODD.to_owned(), format!("/{ODD}")]);
        }
        report.servers.push(report.servers[0].clone());
    });
    project.run("harden r.json --out out").exits(0);
    let written = project.contents().into_iter().filter(|(path, _)| path.is_file());
    let written: Vec<_> = written.filter(|(path, _)| !path.ends_with("r.json")).collect();
    assert_eq!(written.len(), 16);
    for (path, text) in written {
        assert_eq!(path.ancestors().nth(2).unwrap(), project.path().join("out"));
        let text = String::from_utf8(text).unwrap();
        assert!(!text.contains(['\r', '\u{85}', '\u{2028}']), "{text}");
        assert!(text.lines().all(|line| !line.starts_with("PLANTED")), "{text}");
    }

    // Apart from comments and names, the container is that of the honest report.
    let folder = "out/mcp-x-planted-1-planted-home-id";
    let code = |text: String| {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.map(|line| line.replace(&folder[4..], "mcp-keeper")).collect::<Vec<_>>()
    };
    for file in ["compose.yaml", "run.sh", "kubernetes.yaml"] {
        let honest = KEEPER.read(&format!("out/{file}"));
        assert_eq!(code(project.read(&format!("{folder}/{file}"))), code(honest));
    }
    let dockerfile = project.read(&format!("{folder}/Dockerfile"));
    let command = dockerfile.lines().last().unwrap().strip_prefix("ENTRYPOINT ").unwrap();
    assert_eq!(
        serde_json::from_str::<Vec<String>>(command).unwrap(),
        ["python3", "server.py", ODD]
    );
    let config = project.file(&format!("{folder}/mcpgate.toml"));
    let rescan =
        Project::on_sdk("servers/keeper.py").scan(&format!("--static-only --config {config}"));
    rescan.gap("unknown-tool", &["PLANTED"]);

    let forged =
        with_report(|it| it.servers[0].launch.as_mut().unwrap().with = vec!["-e .".into()]);
    forged.run("harden r.json --out out").refuses_with(&["is not a package with a version"]);
}
