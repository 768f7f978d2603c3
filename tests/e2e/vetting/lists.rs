//! A file that is no saved tool list.

use crate::common::Project;

#[test]
fn any_other_file_is_refused_with_what_was_expected() {
    for (name, text, cause) in [
        (
            "package.json",
            r#"{"name": "demo", "description": "A demo."}"#,
            "neither tools nor servers",
        ),
        (
            "api.json",
            r#"{"servers": [{"url": "https://api.example"}]}"#,
            "neither tools nor servers",
        ),
        ("empty.json", "\n", "is empty"),
        ("cut.json", "{\n\"tools\": [\n{\"name\" \"add\"}]}", "cut.json:3:9: not valid JSON"),
        (
            "windows.json",
            "{\n\"mcpServers\": {\"a\": {\"command\": \"C:\\Users\"}}}",
            "backslash twice",
        ),
        ("config.toml", "[mcp_servers.a]\ncommand = npx\n", "config.toml:2:11: not valid TOML"),
    ] {
        let project = Project::empty().with(name, text);
        project.run(&format!("scan {name}")).refuses_with(&[
            cause,
            "saved tool list",
            "mcpServers",
        ]);
    }
}
