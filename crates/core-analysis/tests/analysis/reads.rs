//! What a handler is taken to expect of its upstream.

use mcpgate_core_analysis::{Reads, Rules, Scope, analyse};
use serde_json::{Value, json};

const STEPS: &str = r#"
const Schema = z.object({ at: z.string().datetime().optional(), kind: z.enum(["build"]) });
export const Step = Schema;
"#;

/// The schema's one branch for an object or for a list.
fn expected(file: &str, source: &str, is_list: bool) -> Value {
    let folder = tempfile::tempdir().expect("a folder");
    std::fs::write(folder.path().join(file), source).expect("a file");
    std::fs::write(folder.path().join("steps.js"), STEPS).expect("a file");
    let scope = Scope { root: folder.path().into(), ..Scope::default() };
    let analysis = analyse(&scope, &Rules::load(&[]).expect("the rules"));
    let handler = analysis.entries.first().map(|entry| &entry.location);
    let schema = Reads::new(&analysis.sources).expected(handler, "/v2/jobs/*").expect("a schema");
    let [object, list] = ["/anyOf/0/allOf/0", "/anyOf/1/items/allOf/0"];
    schema.pointer(if is_list { list } else { object }).expect("that branch")["properties"].clone()
}

#[test]
fn reads_are_followed_through_helpers_loops_and_models_in_python() {
    let source = r#"
from mcp.server.fastmcp import FastMCP
mcp = FastMCP("a")
class Owner(BaseModel):
    age: int | None
    tags: list[str]
def fetch(id):
    return requests.get(f"{API}/jobs/{id}").json()["payload"]
@mcp.tool()
def show(id: str):
    job = fetch(id)
    if job["phase"] not in ("queued", "settled"):
        return Owner(**job["owner"])
    for part in job.get("parts", []):
        print(part["size"] > 1)
"#;
    let job = &expected("server.py", source, false)["payload"]["properties"];
    assert_eq!(job["phase"], json!({ "examples": ["queued", "settled"] }));
    assert_eq!(job["parts"]["items"]["properties"]["size"]["type"], "number");
    assert_eq!(job["owner"]["properties"]["age"]["type"], "number");
    assert_eq!(job["owner"]["properties"]["tags"]["items"]["type"], "string");
}

#[test]
fn callbacks_and_schemas_are_read_in_javascript() {
    let source = r#"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { Step } from "./steps.js";
async function jobs(id) { return (await fetch(`/jobs/${id}`)).json(); }
new McpServer({}).tool("show", {}, async ({ id }) => {
  return (await jobs(id)).map(({ owner, steps }) => owner.name.trim() + z.array(Step).parse(steps));
});
"#;
    let job = expected("server.js", source, true);
    assert_eq!(job["owner"]["properties"]["name"]["type"], "string");
    let step = json!({ "at": { "type": "string", "format": "date-time" }, "kind": { "examples": ["build"] } });
    assert_eq!(job["steps"]["items"]["properties"], step);
}
