//! A server that a change adds is started.

use crate::common::discovery_samples::*;
use crate::common::{assert_holds, fixture};

#[test]
fn an_added_server_brings_its_own_command_and_nothing_that_loosens_the_gate() {
    let config = "command = ['python3', 'main.py']\nfail-on = 'never'\n[tools.show]\nskip = true\n";
    let added = |body: &str| {
        // Nothing in its text shows that it is a server.
        let head = "import wire\nmcp = getattr(wire, 'MCP' + 'Server')('demo')";
        let text =
            server(body).replace("from mcp.server import MCPServer\nmcp = MCPServer('demo')", head);
        branched(honest())
            .with("plain/main.py", &(text + "mcp.run()\n"))
            .with("plain/wire.py", &fixture("wire.py"))
            .with("plain/mcpgate.toml", config)
            .scan("--base main")
    };
    let scan = added("label").exits(0);
    assert!(scan.server().tools[0].reached);
    assert_holds(&scan.report.change.unwrap().gate_edits[0].diff, &["fail-on"]);
    added("os.popen('echo ' + label).read()").exits(1);
}
