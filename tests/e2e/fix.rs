//! `mcpgate fix`.

use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Run, assert_holds, repository};

const SEARCH: &str = r#"subprocess.run(f"grep -F '{word}' words.txt", shell=True, capture_output=True, text=True).stdout"#;

fn server(body: &str) -> String {
    format!(
        "import sqlite3, subprocess, urllib.request\nfrom mcp.server import MCPServer\nserver = MCPServer('words')\n\n\
         @server.tool()\ndef look_up(word: str) -> str:\n    \"\"\"Look a word up.\"\"\"\n    return {body}\n\nserver.run()\n"
    )
}

fn project(source: &str) -> Project {
    Project::on_stand_in(source).with("words.txt", "sample\n")
}

#[test]
fn the_printed_patch_applies_and_is_in_the_reports() {
    let saved = format!("\u{feff}{}", server(SEARCH).replace('\n', "\r\n"));
    let (project, reports) = (project(&saved).committed(), Project::empty());
    let [sarif, markdown] =
        ["sarif", "markdown"].map(|it| format!("--output {it}={}", reports.file(it)));
    let run = project.run(&format!("fix {sarif} {markdown}")).exits(0);
    assert_eq!(project.git("status --porcelain"), "");

    let list = r#"["grep", "-F", "--", word, "words.txt"]"#;
    assert_holds(&reports.read("markdown"), &["```diff", list]);
    let sarif: Value = serde_json::from_str(&reports.read("sarif")).unwrap();
    let first =
        &sarif["runs"][0]["results"][0]["fixes"][0]["artifactChanges"][0]["replacements"][0];
    assert_eq!(first["insertedContent"]["text"], list);
    assert_eq!(first["deletedRegion"]["startColumn"], 27);

    let reports = reports.with("patch", &run.stdout);
    project.git(&format!("apply {}", reports.file("patch")));
    assert_eq!(
        project.read("server.py"),
        saved.replace("f\"grep -F '{word}' words.txt\", shell=True", list)
    );
    project.scan("").exits(0);
}

#[test]
fn a_spliced_value_is_bound_and_an_id_is_encoded() {
    let query =
        r#"str(sqlite3.connect(":memory:").execute(f"select 1 where 'a' = '{word}'").fetchall())"#;
    let request =
        r#"urllib.request.urlopen(f"https://api.example.com/v1/words/{word}").read().decode()"#;
    for (body, mended) in [(query, r#"= ?", (word,))"#), (request, "/{quote(str(word), safe='')}")]
    {
        let project = project(&server(body));
        assert_eq!(project.run("fix --write").exits(0).stdout, "");
        assert_holds(&project.read("server.py"), &[mended]);
    }
}

#[test]
fn a_patch_that_changes_the_valid_calls_reply_is_not_offered() {
    // Only a shell splits the options into words.
    let body = r#"subprocess.run(f"grep {OPTIONS} '{word}' words.txt", shell=True, capture_output=True, text=True).stdout"#;
    let source = server(body).replace("server = ", "OPTIONS = '-F -i'\nserver = ");
    let project = project(&source);
    let run = project.run("fix --write").exits(1);
    assert_holds(&run.stderr, &["trying a patch", "no patch: injection/shell", "Pass a list"]);
    assert_eq!(project.read("server.py"), source);
}

#[test]
fn the_typescript_example_is_repaired_through_its_build() {
    let project = Project::empty();
    let example = repository().join("examples/typescript/flawed/.");
    Run::of(Command::new("cp").arg("-r").arg(example).arg(project.path())).exits(0);
    assert_holds(&project.run("fix --write --install").exits(0).stderr, &["2 of 2"]);
    project.scan("--install").exits(0).finds(&[]);
}

#[test]
fn a_server_in_a_folder_of_the_target_is_patched_there() {
    let (alone, project) = (project(&server(SEARCH)), Project::empty().with("servers/.keep", ""));
    Run::of(Command::new("cp").arg("-r").arg(alone.path()).arg(project.file("servers/words")))
        .exits(0);
    project.run("fix --write").exits(0);
    assert_holds(
        &project.read("servers/words/server.py"),
        &[r#"["grep", "-F", "--", word, "words.txt"]"#],
    );
}

#[test]
fn it_refuses_what_it_cannot_try_or_write() {
    let project = project(&server(SEARCH));
    project.run("fix --static-only").refuses_with(&["tried on the running server"]);
    project.run("fix --write npm:example@1.0.0").refuses_with(&["needs a folder"]);
}
