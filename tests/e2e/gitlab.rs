//! The GitLab template's own scripts, run in the image as GitLab's Docker executor runs them.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::support::engine::{Engine, IMAGE, engine};
use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds, fixture, repository};

const REPORT: &str = "mcpgate-report";
const GATE: &str = "mcpgate";
const PROJECT_DIR: &str = "/builds/team/labels";
const TOKEN: &str = "glcbt-made-up-job-token";
/// What the jail needs of a privileged runner.
const PRIVILEGES: &str = "--cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt seccomp=unconfined \
                          --security-opt apparmor=unconfined --security-opt systempaths=unconfined";

/// Keeps the server from starting unless it got its words as written, and cannot find the token.
const WARY: &str = r#"import os, sys
assert sys.argv[1:] == ["two words", "$CI_JOB_TOKEN"], sys.argv
seen = [str(os.environ)] + [open(name).read() for name in [".git/config"] if os.path.isfile(name)]
assert "-".join(["glcbt", "made"]) not in str(seen)
"#;

/// Says whether cgroups hold it: only they count a file in memory. After a signal it gets no second start.
const LIMITED: &str = r#"import os, signal, sys
groups = dict(line.split(":")[1:] for line in open("/proc/self/cgroup"))
assert "/mcpgate-" in groups.get("pids", groups[""]), groups
if os.fork() == 0:
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    os.posix_fallocate(os.memfd_create("filler"), 0, 3200 << 20)
    os._exit(0)
assert os.wait()[1] == signal.SIGKILL
print("held by", "cgroups", file=sys.stderr)
signal.raise_signal(signal.SIGTERM)
"#;

/// A pipeline for the head of a repository's current branch.
struct Pipeline<'a> {
    engine: &'static Engine,
    origin: &'a Project,
    jobs: Yaml,
    variables: BTreeMap<&'static str, String>,
    privileges: &'static str,
    artifacts: Project,
}

impl<'a> Pipeline<'a> {
    fn new(engine: &'static Engine, origin: &'a Project, inputs: &[(&str, &str)]) -> Self {
        let mut text = fs::read_to_string(repository().join("templates/mcpgate.yml")).unwrap();
        let header = YamlLoader::load_from_str(&text).unwrap().remove(0);
        let inputs: BTreeMap<_, _> = inputs.iter().copied().chain([("image", IMAGE)]).collect();
        for (name, input) in header["spec"]["inputs"].as_hash().unwrap() {
            let name = name.as_str().unwrap();
            let value = inputs.get(name).copied().or(input["default"].as_str()).unwrap();
            text = text.replace(&format!("$[[ inputs.{name} ]]"), value);
        }
        assert!(!text.contains("$[["), "the template uses an input that it does not declare");
        let variables = [
            ("CI", "true"),
            ("GITLAB_CI", "true"),
            ("CI_JOB_TOKEN", TOKEN),
            ("CI_PROJECT_DIR", PROJECT_DIR),
            ("CI_PROJECT_ID", "7"),
            ("CI_COMMIT_SHA", &origin.git("rev-parse HEAD")),
            ("CI_NODE_TOTAL", "1"),
        ];
        Self {
            engine,
            origin,
            jobs: YamlLoader::load_from_str(&text).unwrap().remove(1),
            variables: variables.map(|(name, value)| (name, value.into())).into(),
            privileges: PRIVILEGES,
            artifacts: Project::empty(),
        }
    }

    fn for_merge_request(self) -> Self {
        let began = self.origin.git("merge-base main HEAD");
        self.with("CI_MERGE_REQUEST_DIFF_BASE_SHA", &began)
            .with("CI_MERGE_REQUEST_PROJECT_ID", "7")
            .with("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main")
            .with("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "")
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.insert(name, value.into());
        self
    }

    /// Runs the report job in a clone of one commit, and keeps its artifacts if it succeeds.
    fn report(&self) -> Run {
        let clone = Project::empty();
        clone.git(&format!("clone --depth 1 file://{} .", self.origin.file("")));
        clone.git("switch --detach");
        let url = format!("https://gitlab-ci-token:{TOKEN}@gitlab.example/team/labels.git");
        clone.git(&format!("remote set-url origin {url}"));
        clone.git(&format!("config url.file:///origin.insteadOf {url}"));
        let run = self.run(REPORT, &clone);
        if run.code == Some(0) {
            let folder = self.jobs[REPORT]["artifacts"]["paths"][0].as_str().unwrap();
            let kept = self.artifacts.path().join(folder);
            fs::create_dir_all(&kept).unwrap();
            for file in fs::read_dir(clone.file(folder)).unwrap().map(Result::unwrap) {
                fs::copy(file.path(), kept.join(file.file_name())).unwrap();
            }
        }
        run
    }

    fn gate(&self) -> Run {
        assert_eq!(self.jobs[GATE]["variables"]["GIT_STRATEGY"].as_str(), Some("empty"));
        self.run(GATE, &self.artifacts)
    }

    fn run(&self, job: &str, folder: &Project) -> Run {
        let job = &self.jobs[job];
        let image = &self.jobs[job["extends"].as_str().unwrap()]["image"];
        let mut docker = self.engine.command(&format!(
            "run --rm --network none {} --workdir {PROJECT_DIR} --volume {}:{PROJECT_DIR} \
             --volume {}:/origin:ro",
            self.privileges,
            folder.file(""),
            self.origin.file(""),
        ));
        let own = job["variables"].as_hash().unwrap().iter().map(|(name, value)| {
            // Nothing here expands variables, so GitLab must not either.
            assert!(value.as_str().is_some() || value["expand"].as_bool() == Some(false));
            (name.as_str().unwrap(), value.as_str().or(value["value"].as_str()).unwrap())
        });
        for (name, value) in own.chain(self.variables.iter().map(|(name, value)| (*name, &**value)))
        {
            docker.args(["--env", &format!("{name}={value}")]);
        }
        let lines = job["script"].as_vec().unwrap().iter().map(|line| line.as_str().unwrap());
        docker.args(["--entrypoint", image["entrypoint"][0].as_str().unwrap()]);
        docker.args([image["name"].as_str().unwrap(), "bash", "-eo", "pipefail", "-c"]);
        Run::of(docker.arg(lines.collect::<Vec<_>>().join("\n")))
    }

    /// The file that `artifacts:reports` names for the first shard.
    fn ingested(&self, kind: &str) -> Value {
        let pattern = self.jobs[REPORT]["artifacts"]["reports"][kind].as_str().unwrap();
        serde_json::from_str(&self.artifacts.read(&pattern.replace('*', "1"))).unwrap()
    }

    fn scan(&self) -> Scan {
        Scan::parse(self.artifacts.read("mcpgate-reports/report-1.json"))
    }
}

/// A fixture that reads as a server on the official SDK, and runs without one.
fn source(name: &str) -> String {
    let import = "from wire import MCPServer";
    let either = format!("try:\n {import}\nexcept ImportError:\n from mcp.server import MCPServer");
    fixture(&format!("servers/{name}.py")).replace(import, &either)
}

fn with_server(project: Project, folder: &str, source: &str) -> Project {
    let project = project.with(&format!("{folder}/wire.py"), &fixture("wire.py"));
    project.with(&format!("{folder}/server.py"), source)
}

fn server(source: &str) -> Project {
    with_server(Project::empty(), ".", source)
}

/// A repository whose main branch holds the project, with a topic branch checked out.
fn merged(project: Project) -> Project {
    let project = project.committed();
    project.git("switch -c topic");
    project
}

/// Against GitLab's own schema too, where `GITLAB_SAST_SCHEMA` names a copy.
#[track_caller]
fn assert_valid_sast(report: &Value) {
    let own = repository().join("crates/reporter/tests/formats/gitlab-sast.schema.json");
    for file in std::env::var_os("GITLAB_SAST_SCHEMA").into_iter().chain([own.into()]) {
        let schema = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        jsonschema::validate(&schema, report).unwrap();
    }
}

#[test]
fn a_flawed_change_is_reported_by_one_job_and_stopped_by_the_other() {
    let Some(engine) = engine() else { return };
    let origin = merged(server(&source("fixed")).with("mcpgate.toml", "fail-on = \"never\"\n"));
    let passing = origin.scan("--static-only").exits(0).json;
    // The target has moved on since the branch began: further than the first fetch reaches, and
    // to a stricter config.
    origin.git("switch main");
    for _ in 0..50 {
        origin.git("commit --allow-empty -m More");
    }
    let origin = origin.with("mcpgate.toml", "fail-on = \"high\"\n").committed();
    origin.git("switch topic");
    let began = origin.git("rev-parse HEAD");
    let flawed = source("flawed");
    let origin = origin
        .with("server.py", &flawed)
        .with("mcpgate-reports/report-1.json", &passing)
        .with("mcpgate-reports/report-2.json", &passing)
        .committed();
    let pipeline = Pipeline::new(engine, &origin, &[]).for_merge_request();
    pipeline.report().exits(0);
    let scan = pipeline.scan().finds(&[SHOW_IS_PROVEN]);
    assert_holds(&scan.json, &[&began]);

    let (sast, quality) = (pipeline.ingested("sast"), pipeline.ingested("codequality"));
    assert_valid_sast(&sast);
    let line = flawed.lines().position(|line| line.contains("getoutput")).unwrap() + 1;
    assert_eq!(sast["vulnerabilities"][0]["location"]["start_line"], line);
    assert_eq!(quality[0]["location"]["path"], "server.py");
    assert_eq!(quality[0]["location"]["lines"]["begin"], line);
    assert_holds(&pipeline.gate().exits(1).stdout, &["injection/shell"]);
}

#[test]
fn a_clean_change_passes_though_the_default_branch_does_not() {
    let Some(engine) = engine() else { return };
    let source = format!("{WARY}{}", source("flawed"));
    let origin = merged(server(&source));
    let origin = origin.with("server.py", &format!("# Labels.\n{source}")).committed();
    let inputs = [("command", "python3 server.py 'two words' $CI_JOB_TOKEN"), ("install", "false")];

    let change = Pipeline::new(engine, &origin, &inputs).for_merge_request();
    change.report().exits(0);
    change.scan().covers_all();
    assert_valid_sast(&change.ingested("sast"));
    change.gate().exits(0);

    let branch = Pipeline::new(engine, &origin, &inputs);
    branch.report().exits(0);
    branch.gate().exits(1);
}

#[test]
fn the_kernel_limits_the_jail_of_a_job() {
    let Some(engine) = engine() else { return };
    // Filling the memory is slow on a busy virtual machine.
    let origin = merged(server(LIMITED).with("mcpgate.toml", "start-timeout = 300\n"));
    let inputs = [("command", "python3 server.py"), ("install", "false")];
    let pipeline = Pipeline::new(engine, &origin, &inputs);
    pipeline.report().exits(0);
    pipeline.scan().gap("start-failed", &["held by cgroups"]);
}

#[test]
fn a_fork_and_a_merged_result_fetch_their_base_by_its_commit() {
    let Some(engine) = engine() else { return };
    let origin = merged(server(&source("flawed"))).with("README.md", "# Labels\n").committed();
    let target = origin.git("rev-parse main");
    for (name, value) in [("CI_PROJECT_ID", "8"), ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", &target)] {
        let pipeline = Pipeline::new(engine, &origin, &[]).for_merge_request().with(name, value);
        let pipeline = pipeline.with("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "absent");
        pipeline.report().exits(0);
        assert_holds(&pipeline.scan().json, &[&target]);
        assert_valid_sast(&pipeline.ingested("sast"));
        pipeline.gate().exits(0);
    }
}

#[test]
fn the_gate_is_never_green_when_nothing_was_audited() {
    let Some(engine) = engine() else { return };
    let origin = merged(server(&source("fixed")));

    let mistyped = Pipeline::new(engine, &origin, &[("threshold", "hihg")]);
    assert_holds(&mistyped.report().exits(2).stderr, &["hihg"]);
    mistyped.gate().exits(2);

    let unclosed = Pipeline::new(engine, &origin, &[("command", "python3 'server.py")]);
    assert_holds(&unclosed.report().exits(1).stderr, &["unmatched single quote"]);

    let inputs = [("threshold", "never"), ("install", "false")];
    let unprivileged = Pipeline { privileges: "", ..Pipeline::new(engine, &origin, &inputs) };
    unprivileged.report().exits(0);
    assert_holds(&unprivileged.gate().exits(3).stdout, &["no jail"]);
}

#[test]
fn parallel_jobs_share_the_servers_and_the_gate_waits_for_each() {
    let Some(engine) = engine() else { return };
    let origin = merged(["one", "two"].iter().fold(Project::empty(), |project, name| {
        with_server(project, &format!("servers/{name}"), &source("fixed"))
    }));
    let mut pipeline = Pipeline::new(engine, &origin, &[("path", "servers"), ("install", "false")]);
    pipeline.variables.insert("CI_NODE_TOTAL", "2".into());
    for (index, gate) in [("1", 3), ("2", 0)] {
        pipeline.variables.insert("CI_NODE_INDEX", index.into());
        pipeline.report().exits(0);
        pipeline.gate().exits(gate);
    }
    assert_eq!(pipeline.scan().report.servers.len(), 1);
}
