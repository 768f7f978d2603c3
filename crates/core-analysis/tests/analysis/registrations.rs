//! Roundabout ways to register a tool, and what only looks like one.

use crate::common::{PYTHON, SCRIPT, analyse_files, names};

fn found(files: &[(&str, &str)]) -> Vec<String> {
    names(&analyse_files(files)).into_iter().map(str::to_owned).collect()
}

#[test]
fn a_subclass_may_borrow_the_method_of_its_base() {
    let source = format!(
        "{SCRIPT}class Own extends McpServer {{
            add(name, run) {{ McpServer.prototype.registerTool.call(this, name, {{}}, run); }}
        }}
        new Own({{}}).add('look', () => 1);"
    );
    assert_eq!(found(&[("server.js", &source)]), ["look"]);
}

#[test]
fn a_package_runs_before_its_module() {
    let server = format!("{PYTHON}from app.table import ALL\nfor it in ALL: mcp.add_tool(it)");
    let files = [
        ("main.py", server.as_str()),
        ("app/__init__.py", "from . import tools"),
        ("app/table.py", "ALL = []"),
        ("app/tools.py", "from .table import ALL\ndef look(): pass\nALL.append(look)"),
    ];
    assert_eq!(found(&files), ["look"]);
}

#[test]
fn an_amended_copy_keeps_its_other_fields() {
    let source = format!(
        "{PYTHON}import dataclasses, types
it = dataclasses.replace(types.SimpleNamespace(run=lambda: 1, name='old'), name='new')
mcp.add_tool(it.run, name=it.name)"
    );
    assert_eq!(found(&[("server.py", &source)]), ["new"]);
}

#[test]
fn the_tools_of_an_agent_beside_the_server_are_not_the_servers() {
    let beside = |library: &str, own: &str| {
        let other = format!("from {library} import tool\n@tool\ndef other(): pass");
        found(&[("server.py", &format!("{PYTHON}{own}\n{other}"))])
    };
    let own = "@mcp.tool()\ndef own(): pass";
    assert_eq!(beside("agents", own), ["own"]);
    assert_eq!(beside("agents", ""), ["other"]);
    assert_eq!(beside("acme_mcp", own), ["own", "other"]);
}

#[test]
fn a_resource_with_a_fixed_address_takes_no_input() {
    let flows = |address| {
        let source =
            format!("{SCRIPT}server.resource('page', {address}, (uri) => fetch(uri.href));");
        analyse_files(&[("server.js", source)]).entries[0].flows.len()
    };
    assert_eq!([flows("'https://a.example/b'"), flows("new ResourceTemplate('{+all}')")], [0, 1]);
}
