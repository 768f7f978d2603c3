//! The cache of what the source analysis finds in dependencies.

use std::fs;

use crate::common::{Project, Scan};

const SERVER: &str = "import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { show } from 'acme';
new McpServer({}).tool('look', { word: z.string() }, async ({ word }) => show(word));";
const PACKAGE: &str = "exports.show = (name) => require('child_process').execSync('ls ' + name);";

#[test]
fn a_later_scan_uses_it_and_none_needs_it() {
    let large = format!("{PACKAGE}{}", "\n// more code".repeat(12_000));
    let project =
        Project::empty().with("server.js", SERVER).with("node_modules/acme/index.js", &large);
    let home = Project::empty().with("file", "");
    let scan = |cache| {
        Scan::of(project.scan_command("--static-only").env("MCPGATE_CACHE_DIR", home.file(cache)))
    };
    let first = scan("cache").exits(1);
    first.is_same_as(&scan("cache"));
    first.is_same_as(&scan("file/cache"));

    let kept = home.contents().into_iter().filter(|(path, _)| path.ends_with("analysis.json"));
    let [(path, bytes)] = &kept.collect::<Vec<_>>()[..] else { panic!("expected one entry") };
    let marked = String::from_utf8_lossy(bytes).replace("child_process.execSync", "marked");
    fs::write(home.path().join(path), marked).unwrap();
    assert!(scan("cache").json.contains("marked") && !first.json.contains("marked"));
}
