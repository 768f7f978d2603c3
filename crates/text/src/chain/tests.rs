use mcpgate_core_analysis::declared_capabilities;
use mcpgate_model::{Capabilities, Declaration, EntryKind, Severity, Tool};
use serde_json::{Map, json};

use super::*;

const WRITE: &str = "write_file(path content) Write text to a file.";
const READ: &str = "read_file(path) Read a file.";
const FETCH: &str = "fetch(url) Fetch a web page.";
const MAIL: &str = "send_email(to subject body) Send an email.";

/// A saved list, each tool as `name(parameters) description`.
fn listed(key: &str, tools: &[&str], rules: &Rules) -> Server {
    let tool = |line: &&str| {
        let (name, rest) = line.split_once('(').unwrap();
        let (parameters, description) = rest.split_once(") ").unwrap();
        let field = |name: &str| (name.to_owned(), json!({ "type": "string" }));
        let properties: Map<_, _> = parameters.split_whitespace().map(field).collect();
        let declaration = Declaration {
            description: description.into(),
            input_schema: json!({ "properties": properties }),
            ..Declaration::new(EntryKind::Tool, name)
        };
        let declared = declared_capabilities(&declaration, rules);
        Tool {
            name: declaration.name,
            description: declaration.description,
            input_schema: declaration.input_schema,
            digest: None,
            location: None,
            reached: false,
            completed: None,
            stopped_at: None,
            capabilities: Capabilities { declared, ..Capabilities::default() },
            valid_calls: Vec::new(),
        }
    };
    Server { tools: tools.iter().map(tool).collect(), ..Server::new(key, key) }
}

fn chains(lists: &[&[&str]]) -> Vec<(usize, Finding)> {
    let rules = Rules::load(&[]).unwrap();
    let servers: Vec<_> =
        ["a", "b"].iter().zip(lists).map(|(key, it)| listed(key, it, &rules)).collect();
    find_chains(&servers.iter().collect::<Vec<_>>(), &rules)
}

#[test]
fn many_tools_make_one_finding_that_names_the_cheapest_cut() {
    let found = chains(&[&[READ, "get_env() Show the environment variables.", MAIL]]);
    let [(0, theft)] = &found[..] else { panic!("{found:#?}") };
    assert_eq!((theft.rule.as_str(), theft.severity), ("chain/credential-theft", Severity::Low));
    assert!(theft.message.contains("`get_env` or `read_file`"), "{}", theft.message);
    assert!(theft.message.ends_with("drop `send_email`."), "{}", theft.message);
}

#[test]
fn across_servers_only_what_none_has_alone_is_reported() {
    let found = chains(&[&[FETCH], &[WRITE, READ]]);
    assert_eq!(found.iter().map(|(at, _)| *at).collect::<Vec<_>>(), [1, 1, 1]);
    assert!(found[0].1.message.starts_with("Text that `fetch` of a brings in"));
    assert_eq!(chains(&[&[MAIL], &[WRITE, READ, FETCH]]), []);
}

#[test]
fn a_services_files_and_a_confined_folder_are_no_links() {
    let service = [
        "create_or_update_file(owner repo path content) Create or update a file.",
        "get_file_contents(owner repo path) Get the contents of a file.",
        "list_env_vars(projectId) List a project's environment variables.",
    ];
    let confined = [WRITE, READ, "list_roots() List the allowed directories."];
    for files in [service, confined] {
        assert_eq!(chains(&[&files, &[FETCH, MAIL]]), []);
    }
}
