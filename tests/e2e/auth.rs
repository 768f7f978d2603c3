//! Who may call each tool of an HTTP server. The rules' samples are the flawed and fixed twins of
//! the modern era; the fixtures' switches give those of the first era.

use std::collections::BTreeSet;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Evidence, Finding, Severity};

use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds, fixture};

const ANNS_TOKEN: &str = "ann-4f9c2e71d0";
const SERVICE_KEY: &str = "svc-b83a60c5e2";
const KEY_HOLDERS: &str = "--env SERVICE_KEY=svc-b83a60c5e2 --persona 'bot=X-API-Key: svc-b83a60c5e2' \
                           --persona 'ann=Authorization: Bearer ann-4f9c2e71d0'";
const NO_METADATA: &str = "no-metadata low -";
const READER: &str = "[personas.reader]\nscopes = ['read']\ntools = ['list_orders']";

fn beside_shop(server: &str) -> Project {
    Project::source_on_sdk("server.py", server).with("shop.py", &fixture("auth/shop.py"))
}

fn project(name: &str) -> Project {
    beside_shop(&fixture(&format!("auth/{name}.py")))
        .with("serving.py", &fixture("auth/serving.py"))
}

fn audit(project: &Project, options: &str, switches: &str) -> Scan {
    project.scan(&format!("--install {options} -- python3 server.py {switches}"))
}

fn proven(scan: &Scan) -> impl Iterator<Item = &Finding> {
    let findings = scan.server().findings.iter();
    findings.filter(|it| it.rule.starts_with("auth/") && it.evidence == Evidence::Proven)
}

/// These proven `auth/` findings and no others, each as `NAME SEVERITY TOOL`.
#[track_caller]
fn assert_proves(scan: &Scan, expected: &[&str]) {
    let summary = |it: &Finding| {
        format!(
            "{} {} {}",
            &it.rule["auth/".len()..],
            it.severity,
            it.tool.as_deref().unwrap_or("-")
        )
    };
    let (mut found, mut expected) =
        (proven(scan).map(summary).collect::<Vec<_>>(), expected.to_vec());
    found.sort();
    expected.sort();
    let server = scan.server();
    assert_eq!(found, expected, "{:#?}\n{:?}", server.gaps, server.personas);
    assert!(
        server.gaps.iter().all(|gap| !gap.code.as_str().starts_with("auth-")),
        "{:#?}",
        server.gaps
    );
}

/// Each persona as `NAME: CALLABLE TOOLS`.
fn matrix(scan: &Scan) -> Vec<String> {
    let names = |tools: &BTreeSet<String>| Vec::from_iter(tools.clone()).join(" ");
    let personas = scan.server().personas.iter();
    personas.map(|it| format!("{}: {}", it.name, names(&it.callable))).collect()
}

fn replay(project: &Project, scan: &Scan, rule: &str, rest: &str) -> Run {
    let id = &proven(scan).find(|it| it.rule == rule).unwrap().id;
    std::fs::write(project.file("r.json"), &scan.json).unwrap();
    project.run(&format!("replay r.json {id} {rest}"))
}

#[test]
fn each_rule_proves_its_flawed_sample_and_its_safe_one_is_clean() {
    let rules = Rules::load(&[]).unwrap();
    let own = rules.iter().filter(|rule| rule.id.starts_with("auth/"));
    let samples =
        own.filter_map(|rule| Some((rule, rules.sample(&rule.id).filter(|it| it.runtime)?)));
    let scan = |source: &str| {
        let config = if source.contains("list_staff") { READER } else { "" };
        beside_shop(source).with("mcpgate.toml", config).scan("--install").covers_all()
    };
    let mut safe = BTreeSet::new();
    for (rule, sample) in samples {
        let flawed = scan(&sample.flawed);
        let found: Vec<_> = proven(&flawed).map(|it| (&*it.rule, it.severity)).collect();
        assert!(found.contains(&(&rule.id, rule.severity)), "{} is not in {found:?}", rule.id);
        // A server that a web page can use is one that anybody can.
        assert_eq!(found.len(), if rule.id == "auth/host-unchecked" { 2 } else { 1 }, "{found:?}");
        safe.insert(&sample.safe);
    }
    assert!(!safe.is_empty());
    for source in safe {
        let scan = scan(source).exits(0);
        assert_proves(&scan, &[]);
        assert!(scan.server().findings.iter().all(|it| it.severity == Severity::Low));
    }
}

#[test]
fn every_personas_tools_are_fuzzed_and_no_value_is_shown() {
    let project = project("keys").with(
        "given.toml",
        "[personas.ann]\nheaders.Authorization = 'Bearer ${ANNS_TOKEN}'\ntools = ['list_orders', 'who*']",
    );
    let mut command = project.scan_command(
        "--install --config given.toml --persona 'bot=X-API-Key: ${BOTS_KEY}' --output text=r.txt \
         --env SERVICE_KEY=svc-b83a60c5e2 -- python3 server.py legacy injectable",
    );
    command.env("ANNS_TOKEN", ANNS_TOKEN).env("BOTS_KEY", SERVICE_KEY).env("MCPGATE_LOG", "debug");
    let run = Run::of(&mut command).exits(1);
    assert_holds(&run.stderr, &["You are Bearer <Authorization of ann>"]);
    let everything = [run.stdout.as_str(), &run.stderr, &project.read("r.txt")].concat();
    assert!(!everything.contains(ANNS_TOKEN) && !everything.contains(SERVICE_KEY));

    let scan = Scan::parse(run.stdout).covers_all();
    assert!(scan.summaries().contains(&SHOW_IS_PROVEN.to_owned()));
    assert_proves(&scan, &[NO_METADATA]);
    assert_eq!(
        matrix(&scan),
        [
            "anonymous: ",
            "made-up: ",
            "ann: list_orders whoami",
            "bot: list_orders list_staff show whoami"
        ]
    );
}

#[test]
fn faults_of_the_first_era_are_each_proven_beside_the_others() {
    let project = project("keys");
    let switches = "legacy open-staff passes-on trusts-session counts-sessions any-host skips-key";
    let scan = audit(&project, KEY_HOLDERS, switches).exits(1);
    assert_proves(
        &scan,
        &[
            "hidden-tool high list_staff",
            "token-passthrough high list_orders",
            "outlives-caller high -",
            "check-skipped high show",
            "guessable-session medium -",
            "host-unchecked low -",
            NO_METADATA,
        ],
    );
    let rule = "auth/outlives-caller";
    let held = replay(&project, &scan, rule, KEY_HOLDERS).exits(1);
    assert_holds(
        &held.stdout,
        &["sent: (control) persona `ann`", "anonymous, with that session's id"],
    );
    assert_holds(
        &replay(&project, &scan, rule, "").exits(3).stdout,
        &["persona `ann`", "--persona"],
    );
}

#[test]
fn the_config_says_who_should_have_what() {
    let config =
        "[personas.ann]\ntools = ['list_orders', 'whoami', 'typo']\n[personas.cy]\ntools = []";
    let project = project("keys").with("mcpgate.toml", config);
    let options = format!("{KEY_HOLDERS} --persona 'old=X-API-Key: revoked-key'");
    let scan = audit(&project, &options, "sse lists-all open-staff").exits(1);
    assert_proves(
        &scan,
        &["denied-tool high list_staff", "listed-not-callable low show", NO_METADATA],
    );
    scan.gap("unknown-tool", &["`ann`", "`typo`"]);
    scan.gap("persona-untried", &["`cy`", "no headers"]);
    scan.gap("persona-refused", &["`old`"]);
}

#[test]
fn a_server_that_remembers_its_last_caller_is_not_taken_for_an_open_one() {
    // With no persona, the server's own variable is the way in.
    let scan = audit(&project("keys"), "", "legacy remembers").exits(1);
    assert_proves(&scan, &["outlives-caller high -", NO_METADATA]);
    assert_eq!(matrix(&scan)[..2], ["anonymous: ", "made-up: "]);
}

#[test]
fn any_token_is_accepted_in_the_first_era() {
    let scan = audit(&project("keys"), "", "legacy any-token").exits(1);
    let rules: BTreeSet<_> = proven(&scan).map(|it| (&*it.rule, &*it.subject)).collect();
    let made_up = ("auth/made-up-credential", "a made-up `authorization`");
    assert!(rules.contains(&made_up), "{rules:?}");
    assert!(rules.iter().all(|(rule, _)| *rule != "auth/no-credential"), "{rules:?}");
}

#[test]
fn a_callers_own_key_may_go_upstream_but_the_operators_may_not_stand_in() {
    let (project, key) = (project("own_key"), "--env SHOP_API_KEY=shop-7d1e5b90aa");
    let flawed = audit(&project, key, "legacy falls-back").exits(1);
    assert_proves(&flawed, &["no-credential high -"]);
    assert!(!flawed.json.contains("shop-7d1e5b90aa"));
    let rule = "auth/no-credential";
    let held = replay(&project, &flawed, rule, "").exits(1);
    assert_holds(&held.stdout, &["GET https://api.shop.example/orders"]);
    replay(&project, &flawed, rule, "-- python3 server.py legacy").exits(0);

    let fixed = audit(&project, key, "legacy exposed").exits(0);
    assert_proves(&fixed, &[]);
    assert_eq!(matrix(&fixed), ["anonymous: ", "made-up: list_orders"]);
    assert_proves(&audit(&project, "", "ignores-key"), &["made-up-credential high -"]);
}

#[test]
fn an_open_server_is_worse_beyond_loopback_unless_its_tools_are_meant_for_all() {
    let server = "from mcp.server import MCPServer\nfrom serving import app_of, serve\nserver = MCPServer('sums')\n\
                  @server.tool()\ndef add(left: int, right: int) -> int:\n    return left + right\nserve(app_of(server))";
    let project = beside_shop(server).with("serving.py", &fixture("auth/serving.py"));
    let exposed = audit(&project, "", "exposed").exits(1);
    assert_proves(&exposed, &["no-credential high -"]);
    let public = project.with("mcpgate.toml", "[personas.anonymous]\ntools = ['add']");
    assert_proves(&audit(&public, "", "exposed").exits(0), &[]);
}

#[test]
fn an_oauth_server_is_audited_with_no_set_up() {
    let project = project("oauth");
    // It asks the issuer on every call, which is no doing of `add`.
    let sound = audit(&project, "", "legacy introspects").exits(0).covers_all();
    assert_proves(&sound, &[]);
    assert!(sound.server().findings.iter().all(|it| it.severity == Severity::Low));
    assert_eq!(matrix(&sound), ["anonymous: ", "made-up: ", "oauth: add list_orders"]);

    let flawed = audit(&project, "", "legacy only-decodes").exits(1);
    assert_proves(&flawed, &["invalid-token high -"; 4]);
    flawed.is_same_as(&audit(&project, "", "legacy only-decodes"));
    replay(&project, &flawed, "auth/invalid-token", "").exits(1);
}

#[test]
fn a_bad_persona_is_refused_without_its_value() {
    let project = Project::on_wire("servers/fixed.py");
    let found = "[personas.ann]\nheaders.Authorization = 'Bearer ${HOME}'";
    for (config, options, cause) in [
        ("", "--persona 'Authorization: Bearer s3cr3t=='", "'NAME=Header: value'"),
        ("", "--persona 'ann=X-Key: s3cr3t${MCPGATE_UNSET}'", "`MCPGATE_UNSET`, which is not set"),
        ("", "--persona 'anonymous=X-Key: s3cr3t'", "sends no credential"),
        ("[personas.ann]\nheaders = 'X-Key: s3cr3t'", "", "mcpgate.toml:2: "),
        (found, "", "may not read the host's variables"),
    ] {
        std::fs::write(project.file("mcpgate.toml"), config).unwrap();
        let run = project.run(&format!("scan {options} -- python3 server.py"));
        assert!(!run.stderr.contains("s3cr3t"), "{}", run.stderr);
        run.refuses_with(&[cause]);
    }
}

#[test]
fn a_server_on_stdio_has_no_callers_to_tell_apart() {
    let scan = Project::on_wire("servers/fixed.py")
        .scan("--persona 'ann=X-Key: abcdef' -- python3 server.py");
    assert_proves(&scan, &[]);
    assert_eq!(scan.server().personas, []);
    scan.gap("persona-untried", &["stdio"]);
}
