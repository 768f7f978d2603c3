//! What is no finding, and what is one entry, so that all that is left is worth reading.

use mcpgate_reporter::{Format, Style, render};

use crate::common::Project;

fn server(tools: &[(&str, &str, &str)]) -> Project {
    let tool = |(name, description, body): &(&str, &str, &str)| {
        format!(
            "@server.tool()\ndef {name}(item: str):\n    \"\"\"{description}\"\"\"\n    return {body}\n"
        )
    };
    let start = "import requests\nfrom mcp.server import MCPServer\nserver = MCPServer('a')\n";
    Project::empty()
        .with("server.py", &(start.to_owned() + &tools.iter().map(tool).collect::<String>()))
}

fn rules(project: &Project) -> Vec<String> {
    project.scan("--static-only").server().findings.iter().map(|it| it.rule.clone()).collect()
}

#[test]
fn a_client_of_an_api_declares_the_network_but_a_calculator_does_not() {
    let get = "requests.get('https://api.example.com/a')";
    let tools = |first| {
        [("one", first, get), ("two", "Count the pets.", get), ("three", "Name a pet.", get)]
    };
    assert_eq!(rules(&server(&tools("Fetch the pets from the API."))), [""; 0]);
    assert_eq!(rules(&server(&tools("Add the pets up."))), ["privilege/undeclared"; 3]);
}

#[test]
fn a_habit_is_one_entry_unless_all_are_asked_for() {
    let get =
        "requests.get(f'https://api.example.com/pets/{item}/a', headers={'Authorization': KEY})";
    let tools =
        ["one", "two", "three", "four"].map(|name| (name, "Fetch a pet from the API.", get));
    let report = server(&tools).scan("--static-only").report;
    let entries = |lists_all| {
        let text = render(&report, Format::Text, &Style { lists_all, ..Style::default() });
        text.matches("medium[access/url-path]").count()
    };
    assert_eq!([entries(false), entries(true)], [1, 4]);
}

#[test]
fn a_key_a_constants_name_and_an_example_are_no_secrets() {
    for (file, text, count) in [
        ("a.py", "password = 'Zq8vLm2Xw9Tr'", 1),
        ("a.py", "SQL = \"\"\"\npassword = 'Zq8vLm2Xw9Tr'\n\"\"\"", 1),
        ("a.py", "def f():\n    \"\"\"As in f(password='Zq8vLm2Xw9Tr').\"\"\"", 0),
        ("a.js", "/**\n * connect({ password: 'Zq8vLm2Xw9Tr' })\n */", 0),
        ("a.py", "password = 'XJDBC_PGSQL_PWD_V2_KRB5_TLS13'", 0),
        ("a.py", "d = {'a': 'api_key', 'Zq8vLm2Xw9TrKp4Hd7Ns3Bc6': 1}", 0),
    ] {
        assert_eq!(
            rules(&server(&[("one", "Echo.", "item")]).with(file, text)).len(),
            count,
            "{text}"
        );
    }
}
