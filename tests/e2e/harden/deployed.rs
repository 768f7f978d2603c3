//! Real servers on a real engine, under the files that `harden` wrote for them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::KEEPER;
use crate::support::engine::{Engine, IMAGE, engine};
use crate::support::{Project, Run, Scan, repository};

const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem@2026.8.31";
const GIT: &str = "mcp-server-git==2026.10.19";
const PYTHON_EXAMPLE: [&str; 2] = ["mcp==2.4.1", "hatchling==1.33.0"];
const BASE: &str = "base-with-packages";

/// The engine has no network, so its base image holds the packages, and settings that point to them.
fn build_base(engine: &Engine) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("harden-packages");
    let example = repository().join("examples/typescript/flawed");
    let lock = fs::read_to_string(example.join("package-lock.json")).unwrap();
    let registry = Run::of(Command::new("npm").args(["config", "get", "registry"])).exits(0).stdout;
    let wanted = [FILESYSTEM, GIT, &registry, &lock].into_iter().chain(PYTHON_EXAMPLE);
    let context = folder.join(&mcpgate_model::digest(wanted)[..16]);
    if !context.join("Dockerfile").exists() {
        fetch_wheels(engine, &context.join("wheels"));
        let manifest = fs::read_to_string(example.join("package.json")).unwrap();
        let locked =
            Project::empty().with("package.json", &manifest).with("package-lock.json", &lock);
        for (project, package) in [(locked, None), (Project::empty(), Some(FILESYSTEM))] {
            let mut npm = Command::new("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--include=dev"]).args(package);
            npm.arg("--prefix").arg(project.path()).arg("--cache").arg(context.join("npm"));
            Run::of(&mut npm).exits(0);
        }
        let dockerfile = format!(
            "FROM {IMAGE}\nCOPY . /packages\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/packages/wheels \
             npm_config_cache=/packages/npm npm_config_offline=true \
             npm_config_registry={registry}"
        );
        fs::write(context.join("Dockerfile"), dockerfile).unwrap();
    }
    Run::of(engine.command(&format!("build --network none --tag {BASE}")).arg(context)).exits(0);
}

fn fetch_wheels(engine: &Engine, folder: &Path) {
    let version = engine.docker(&format!("run --rm --entrypoint python3 {IMAGE} --version"));
    let version = version.split_whitespace().last().unwrap();
    for requirements in [&PYTHON_EXAMPLE[..], &[GIT]] {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "download", "--only-binary=:all:", "--python-version", version]);
        Run::of(pip.arg("--dest").arg(folder).args(requirements)).exits(0);
    }
}

/// An image that was built from the Dockerfile in `files`, and a workspace for it.
struct Deployed {
    engine: &'static Engine,
    files: String,
    image: String,
    workspace: Project,
}

impl Deployed {
    fn build(engine: &'static Engine, image: &str, files: String, context: &Path) -> Self {
        static BUILT: OnceLock<()> = OnceLock::new();
        BUILT.get_or_init(|| build_base(engine));
        let options =
            format!("--build-arg BASE_IMAGE={BASE} --file {files}/Dockerfile --tag {image}");
        Run::of(engine.command(&format!("build --network none {options}")).arg(context)).exits(0);
        let deployed = Self { engine, files, image: image.into(), workspace: Project::empty() };
        deployed.reset_workspace();
        deployed
    }

    /// As much of the jail's workspace as the valid calls use.
    fn reset_workspace(&self) {
        let script = "find . -mindepth 1 -delete; mkdir docs; echo '# Demo' >README.md; \
            printf 'A sample note.\\nA test line.\\n' | tee notes.txt >docs/guide.md";
        let shell = |script: &str| {
            Run::of(Command::new("sh").args(["-euc", script]).current_dir(self.workspace.path()))
                .exits(0)
        };
        shell("chown 0:0 .");
        shell(script);
        for step in ["init --quiet", "add --all", "commit --quiet --message samples"] {
            self.workspace.git(step);
        }
        shell("chown -R 1000:1000 .");
    }

    fn start(&self) -> Client {
        let mut command = Command::new(format!("{}/run.sh", self.files));
        command.env("DOCKER_HOST", self.engine.host()).env("MCPGATE_SERVER_IMAGE", &self.image);
        Client::of(command.env("MCPGATE_WORKSPACE", self.workspace.path()))
    }

    /// The same image with Docker's defaults.
    fn start_unconfined(&self) -> Client {
        let mount = format!("--volume {}:/workspace", self.workspace.path().display());
        Client::of(
            &mut self.engine.command(&format!("run --rm --interactive {mount} {}", self.image)),
        )
    }

    /// Each call that succeeded in the audit succeeds here. Returns the replies.
    #[track_caller]
    fn answers_valid_calls(&self, report: String) -> Vec<String> {
        let (scan, mut client) = (Scan::parse(report), self.start());
        let valid = scan.server().tools.iter().flat_map(|tool| &tool.valid_calls);
        let answer = |valid: &mcpgate_model::ValidCall| {
            self.reset_workspace();
            let arguments =
                valid.call.arguments.to_string().replace("/srv/mcp/workspace", "/workspace");
            let reply = client.call(&valid.call.name, serde_json::from_str(&arguments).unwrap());
            reply.unwrap_or_else(|error| panic!("{} {arguments}: {error}", valid.call.name))
        };
        valid.filter(|valid| valid.succeeded).map(answer).collect()
    }
}

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn of(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self { server, replies };
        let info = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info });
        client.ask("initialize", hello);
        client.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        let lines = (&mut self.replies).lines();
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == 1).expect("the server ended")
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<String, Value> {
        let reply = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
        let result = &reply["result"];
        if result.is_null() || result["isError"] == true {
            return Err(reply);
        }
        Ok(result["content"][0]["text"].as_str().unwrap_or_default().to_owned())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}

/// Audits, hardens and builds a target. The project holds the report.
fn deploy(image: &str, target: &str, context: Option<&Path>) -> Option<(Project, Deployed)> {
    let engine = engine()?;
    let project = super::hardened(Project::empty(), target);
    // To read a package's dependencies once more would take as long as the rest.
    if context.is_some() {
        let rescan =
            project.scan(&format!("--static-only --config out/mcpgate.toml {target}")).summaries();
        assert!(rescan.iter().all(|it| !it.starts_with("privilege/not-allowed")), "{rescan:#?}");
    }
    let deployed =
        Deployed::build(engine, image, project.file("out"), context.unwrap_or(project.path()));
    Some((project, deployed))
}

fn deploy_example(language: &str) -> Option<(Project, Deployed)> {
    let folder = repository().join("examples").join(language).join("flawed");
    deploy(
        &format!("hardened-{language}"),
        &format!("--install {}", folder.display()),
        Some(&folder),
    )
}

#[test]
fn the_python_example_works_and_its_injected_shell_can_write_nowhere_lasting() {
    let Some((project, deployed)) = deploy_example("python") else { return };
    let replies = deployed.answers_valid_calls(project.read("r.json"));
    let note =
        fs::read_to_string(repository().join("examples/python/flawed/notes/welcome.txt")).unwrap();
    assert!(replies.contains(&note) && replies.contains(&"1".into()), "{replies:?}");

    // The tool answers whether the last command of its line succeeded.
    let write = json!({ "phrase": "x' .; touch /var/tmp/outside #" });
    assert_eq!(deployed.start_unconfined().call("is_mentioned", write.clone()), Ok("true".into()));
    assert_eq!(deployed.start().call("is_mentioned", write), Ok("false".into()));
}

#[test]
fn the_typescript_example_works() {
    let Some((project, deployed)) = deploy_example("typescript") else { return };
    let replies = deployed.answers_valid_calls(project.read("r.json"));
    let log =
        fs::read_to_string(repository().join("examples/typescript/flawed/logs/app.log")).unwrap();
    assert!(replies.contains(&log), "{replies:?}");
    // This tool takes a grep that could not run for one that found nothing.
    let text = log.lines().find_map(|line| line.split_once("INFO ")).unwrap().1;
    let search = json!({ "ticket": "OPS-1", "filter": { "level": "INFO", "text": text } });
    assert_eq!(deployed.start().call("has_entry", search), Ok("OPS-1: found".into()));
}

#[test]
fn the_official_filesystem_server_works() {
    let target = format!("npm:{FILESYSTEM} -- {{workspace}}");
    let Some((project, deployed)) = deploy("hardened-filesystem", &target, None) else { return };
    assert!(deployed.answers_valid_calls(project.read("r.json")).len() >= 14);
    assert!(!super::allowed_calls(&project).contains(&"vfork".into()));
}

#[test]
fn the_official_git_server_works() {
    let Some((project, deployed)) = deploy("hardened-git", &format!("pypi:{GIT}"), None) else {
        return;
    };
    assert!(deployed.answers_valid_calls(project.read("r.json")).len() >= 11);

    fs::write(deployed.workspace.file("notes.txt"), "changed").unwrap();
    let mut client = deployed.start();
    client.call("git_add", json!({ "repo_path": "/workspace", "files": ["notes.txt"] })).unwrap();
    client.call("git_commit", json!({ "repo_path": "/workspace", "message": "Edit" })).unwrap();
    assert_eq!(deployed.workspace.git("log -1 --format=%s"), "Edit");
}

#[test]
fn a_path_that_leaves_the_workspace_can_no_longer_be_written() {
    let Some(engine) = engine() else { return };
    let deployed = Deployed::build(engine, "hardened-keeper", KEEPER.file("out"), KEEPER.path());
    assert_eq!(deployed.answers_valid_calls(KEEPER.read("r.json")).len(), 4);

    let save = |name: &str| json!({ "file_name": name, "text": "kept" });
    let outside = save("../var/tmp/outside");
    assert_eq!(deployed.start_unconfined().call("save_note", outside.clone()), Ok("saved".into()));
    let mut client = deployed.start();
    let refusal = client.call("save_note", outside).unwrap_err().to_string();
    assert!(refusal.contains("Read-only file system"), "{refusal}");
    client.call("save_note", save("inside.txt")).unwrap();
    assert_eq!(deployed.workspace.read("inside.txt"), "kept");
}
