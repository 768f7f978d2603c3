//! Configs as clients write them, and `--clients`.

use serde_json::json;

use super::{as_saved, found, gap_codes, server};
use crate::support::{Project, Run, Scan, fixture};

fn with_notes(project: Project) -> Project {
    let manifest =
        json!({ "name": "notes-mcp", "scripts": { "serve": "bun server.js" }, "bin": "server.js" });
    project
        .with("code/notes/package.json", &manifest.to_string())
        .with("code/notes/server.js", &fixture("servers/flawed.js"))
}

#[test]
fn each_launcher_is_looked_through() {
    let project = with_notes(Project::empty());
    let (folder, file) = (project.file("code/notes"), project.file("code/notes/server.js"));
    let lines = [
        format!("dotenv -e .env.local -- node {file}"),
        format!("npx -y dotenv-cli -e .env node {file}"),
        format!("dotenv -f settings run node {file}"),
        format!("op run --env-file=.env -- node {file}"),
        format!("wsl.exe -d Ubuntu --cd {folder} --exec node server.js"),
        format!("wsl bash -c 'cd {folder} && node server.js'"),
        format!("bun run --cwd {folder} serve"),
        format!("yarn --cwd {folder} serve"),
    ];
    let entries = lines.iter().map(|line| (line.clone(), json!({ "command": line })));
    let config = json!({ "mcpServers": serde_json::Map::from_iter(entries) });
    let scan = project.with("mcp.json", &config.to_string()).scan("--static-only mcp.json");
    assert_eq!(scan.report.servers.len(), lines.len());
    for server in &scan.report.servers {
        assert!(
            server.findings.iter().any(|it| it.rule == "injection/shell"),
            "{}: {:?}",
            server.key,
            server.gaps
        );
    }
}

#[test]
fn yaml_gives_the_same_however_it_is_saved() {
    let project = with_notes(Project::empty());
    let file = project.file("code/notes/server.js");
    let goose = format!(
        "# é\nextensions:\n  developer: {{type: builtin, enabled: true}}\n  notes:\n    cmd: node\n    args: [{file}]\n    env_keys: [NOTES_API_KEY]\n    envs:\n      NOTES_PASSWORD: swordfish\n"
    );
    for bytes in as_saved(&goose) {
        std::fs::write(project.file("config.yaml"), bytes).unwrap();
        let scan = project.scan("--static-only config.yaml");
        assert_eq!(found(&scan, ""), ["notes injection/shell", "notes config/secret-in-config"]);
        assert!(!scan.json.contains("swordfish"));
    }
    project
        .with("bad.yaml", "extensions:\n  a: [1\nb: swordfish")
        .run("scan bad.yaml")
        .refuses_with(&["bad.yaml:3", "not valid YAML"]);
}

#[test]
fn every_client_s_config_is_audited_and_a_broken_one_stops_no_other() {
    let home =
        with_notes(Project::empty()).with("work/.vscode/settings.json", r#"{"editor.tabSize": 2}"#);
    let command = |home: &Project, arguments: &str| {
        let mut command = home.command(&format!("scan --static-only --clients {arguments}"));
        command
            .env("HOME", home.path())
            .env_remove("XDG_CONFIG_HOME")
            .current_dir(home.file("work"));
        command
    };
    Run::of(&mut command(&home, "")).refuses_with(&["no client's config", "goose"]);

    let file = home.file("code/notes/server.js");
    let json =
        json!({ "mcpServers": { "notes": { "command": "node", "args": [file] } } }).to_string();
    let yaml = format!(
        "name: Mine\nmcpServers:\n  - name: notes\n    command: node\n    args: [{file}]\n    env:\n      KEY: ${{{{ secrets.KEY }}}}\n  - uses: someone/block\n"
    );
    let home = (home.with(".cursor/mcp.json", &json).with("work/.cursor/mcp.json", &json))
        .with(".config/Claude/claude_desktop_config.json", &json)
        .with(".continue/config.yaml", &yaml)
        .with(".codex/config.toml", "[mcp_servers");
    let scan = Scan::of(&mut command(&home, "--format json")).exits(1);
    let keys = ["claude-desktop/notes", "continue/notes", "cursor/notes", "cursor/notes#2"];
    assert_eq!(found(&scan, ""), keys.map(|key| format!("{key} injection/shell")));
    assert_eq!(gap_codes(server(&scan, "continue/unnamed")), ["bad-entry"]);
    assert!(scan.report.gaps[0].blocking && scan.report.gaps[0].message.contains("config.toml:1"));
}
