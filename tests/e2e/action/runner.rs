//! Does what GitHub's runner does for a step that uses action.yml.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::lchown;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use yaml_rust2::{Yaml, YamlLoader};

use crate::support::engine::{Engine, IMAGE};
use crate::support::github::{Github, JOB_TOKEN, PULL, REPOSITORY};
use crate::support::{Project, Run, Scan, mcpgate, repository};

/// The user of GitHub's hosted runners.
pub(super) const RUNNER_USER: u32 = 1001;

/// The runner's folders and where it mounts them, the most specific first.
const MOUNTS: [(&str, &str); 5] = [
    ("_temp/_github_home", "/github/home"),
    ("_temp/_github_workflow", "/github/workflow"),
    ("_temp/_runner_file_commands", "/github/file_commands"),
    ("_temp", "/github/runner_temp"),
    (WORKSPACE, "/github/workspace"),
];
const WORKSPACE: &str = "servers/servers";
const EVENT: &str = "_temp/_github_workflow/event.json";
const OUTPUT: &str = "_temp/_runner_file_commands/set_output";
const SUMMARY: &str = "_temp/_runner_file_commands/step_summary";

pub(super) fn manifest() -> Yaml {
    let text = fs::read_to_string(repository().join("action.yml")).unwrap();
    YamlLoader::load_from_str(&text).unwrap().remove(0)
}

/// The repository on GitHub, with a branch `main` and a pull request from the branch `change`.
pub(super) struct Origin(Project);

impl Origin {
    pub(super) fn new(main: Project) -> Self {
        let main = main.committed();
        main.git("config uploadpack.allowAnySHA1InWant true");
        main.git("switch --create change");
        Self(main)
    }

    /// Pushes these files to the pull request.
    pub(super) fn commit(self, files: &[(&str, &str)]) -> Self {
        Self(
            files.iter().fold(self.0, |project, (name, text)| project.with(name, text)).committed(),
        )
    }

    pub(super) fn id(&self, revision: &str) -> String {
        self.0.git(&format!("rev-parse {revision}"))
    }

    /// The job for the pull request, with the merge that GitHub makes checked out.
    pub(super) fn pull_request(&self, fetch_depth: u32) -> Job {
        let merge = self.0.git("commit-tree -p main -p change -m merge change^{tree}");
        self.0.git(&format!("update-ref refs/pull/{PULL}/merge {merge}"));
        let sides = |name| json!({ "sha": self.id(name) });
        let pull = json!({ "number": PULL, "base": sides("main"), "head": sides("change") });
        self.check_out(&merge, fetch_depth)
            .on("pull_request", &json!({ "pull_request": pull }))
            .with_variable("GITHUB_REF", &format!("refs/pull/{PULL}/merge"))
    }

    /// The job for a push of `revision`.
    pub(super) fn check_out(&self, revision: &str, fetch_depth: u32) -> Job {
        let (work, commit) = (Project::empty(), self.id(revision));
        for (folder, _) in MOUNTS {
            fs::create_dir_all(work.file(folder)).unwrap();
        }
        let from = self.0.path().display();
        let git = |arguments: &str| work.git(&format!("-C {WORKSPACE} {arguments}"));
        git("init");
        git(&format!("fetch --depth {fetch_depth} file://{from} {commit}"));
        git("checkout FETCH_HEAD");
        // Where actions/checkout keeps its token, before and since version 6.
        git(&format!("config http.extraheader {JOB_TOKEN}"));
        let work = work.with("_temp/git-credentials.config", JOB_TOKEN);
        Job { work, variables: BTreeMap::new() }
            .on("push", &json!({}))
            .with_variable("GITHUB_SHA", &commit)
            .with_variable("GITHUB_REF", "refs/heads/main")
    }
}

/// The runner's work folder after actions/checkout, and what is set for the next step.
pub(super) struct Job {
    work: Project,
    variables: BTreeMap<String, String>,
}

impl Job {
    pub(super) fn on(self, event: &str, payload: &Value) -> Self {
        fs::write(self.work.file(EVENT), payload.to_string()).unwrap();
        self.with_variable("GITHUB_EVENT_NAME", event)
    }

    pub(super) fn payload(&self) -> Value {
        serde_json::from_str(&self.work.read(EVENT)).unwrap()
    }

    pub(super) fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub(super) fn with(self, input: &str, value: &str) -> Self {
        assert!(!manifest()["inputs"][input].is_badvalue(), "action.yml has no input {input}");
        self.with_variable(&format!("INPUT_{}", input.to_uppercase()), value)
    }

    /// The path of a file in the checkout.
    pub(super) fn file(&self, name: &str) -> String {
        self.work.file(&format!("{WORKSPACE}/{name}"))
    }

    pub(super) fn temp(&self) -> String {
        self.work.file("_temp")
    }

    fn variables(&self, github: &Github) -> BTreeMap<String, String> {
        let path = |name| self.work.file(name);
        let common = [
            ("ACTIONS_RUNTIME_TOKEN", "planted-token-of-the-runner".into()),
            ("CI", "true".into()),
            ("GITHUB_ACTIONS", "true".into()),
            ("GITHUB_API_URL", github.url.clone()),
            ("GITHUB_EVENT_PATH", path(EVENT)),
            ("GITHUB_OUTPUT", path(OUTPUT)),
            ("GITHUB_REPOSITORY", REPOSITORY.into()),
            ("GITHUB_STEP_SUMMARY", path(SUMMARY)),
            ("GITHUB_WORKSPACE", path(WORKSPACE)),
            ("HOME", path("_temp/_github_home")),
            ("RUNNER_TEMP", self.temp()),
        ];
        let input = |(name, input): (&Yaml, &Yaml)| {
            let default = input["default"].as_str().unwrap_or_default();
            let default = default.replace("${{ github.token }}", JOB_TOKEN);
            let name = format!("INPUT_{}", name.as_str().unwrap().to_uppercase());
            (name, default.replace("${{ runner.temp }}", &self.temp()))
        };
        let manifest = manifest();
        let defaults = manifest["inputs"].as_hash().unwrap().iter().map(input);
        let common = common.into_iter().map(|(name, value)| (name.to_owned(), value));
        common.chain(defaults).chain(self.variables.clone()).collect()
    }

    /// Runs the binary without a container, on the source alone.
    pub(super) fn run_static(&self, github: &Github) -> Step {
        let mut command = mcpgate();
        command.current_dir(self.file("")).envs(self.variables(github));
        command.env(
            "INPUT_STATIC-ONLY",
            self.variables.get("INPUT_STATIC-ONLY").map_or("True", |set| set),
        );
        self.step(&mut command)
    }

    pub(super) fn run_in(&self, engine: &Engine, github: &Github) -> Step {
        self.run_image(engine, github, IMAGE)
    }

    pub(super) fn run_image(&self, engine: &Engine, github: &Github, image: &str) -> Step {
        let runs = &manifest()["runs"];
        assert_eq!(runs["using"].as_str(), Some("docker"));
        self.step(self.docker_run(engine, github).arg(image))
    }

    /// The runner's `docker run`, up to the image. The one difference is `--network host`, by which
    /// the container reaches the stand-in.
    pub(super) fn docker_run(&self, engine: &Engine, github: &Github) -> Command {
        self.reset();
        for entry in walkdir::WalkDir::new(self.work.path()) {
            lchown(entry.unwrap().path(), Some(RUNNER_USER), Some(RUNNER_USER)).unwrap();
        }
        let mut command = engine.command("run --rm --workdir /github/workspace --network host");
        command.args(["-v", &format!("{}:/var/run/docker.sock", engine.socket())]);
        let mounts = MOUNTS.map(|(folder, inside)| (self.work.file(folder), inside));
        for (folder, inside) in &mounts {
            command.args(["-v", &format!("{folder}:{inside}")]);
        }
        for (name, value) in self.variables(github) {
            let mut rests =
                mounts.iter().map(|(folder, inside)| (inside, value.strip_prefix(folder)));
            let translated = rests.find_map(|(inside, rest)| Some(format!("{inside}{}", rest?)));
            command.args(["-e", &format!("{name}={}", translated.as_ref().unwrap_or(&value))]);
        }
        command
    }

    fn reset(&self) {
        for file in [OUTPUT, SUMMARY] {
            fs::write(self.work.file(file), "").unwrap();
        }
    }

    fn checkout(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = self.work.contents();
        files.retain(|path, _| path.starts_with(self.file("")));
        files
    }

    /// Also checks what has to hold for every step.
    fn step(&self, command: &mut Command) -> Step {
        self.reset();
        let (manifest, before) = (manifest(), self.checkout());
        let arguments = manifest["runs"]["args"].as_vec().unwrap();
        let run = Run::of(command.args(arguments.iter().map(|word| word.as_str().unwrap())));
        let (outputs, summary) = (self.work.read(OUTPUT), self.work.read(SUMMARY));

        assert!(self.checkout() == before, "the checkout was changed");
        for text in [&run.stdout, &run.stderr, &outputs, &summary] {
            assert!(!text.contains("planted-token"), "a token is in:\n{text}");
        }
        let output = |line: &str| {
            let (name, value) = line.split_once('=').unwrap();
            assert!(!manifest["outputs"][name].is_badvalue(), "action.yml has no output {name}");
            (name.to_owned(), value.to_owned())
        };
        Step { run, outputs: outputs.lines().map(output).collect(), summary }
    }
}

pub(super) struct Step {
    run: Run,
    pub(super) outputs: BTreeMap<String, String>,
    pub(super) summary: String,
}

impl Deref for Step {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl Step {
    #[track_caller]
    pub(super) fn ends(mut self, verdict: &str) -> Self {
        let verdicts = ["pass", "fail", "error", "incomplete"];
        let code = verdicts.iter().position(|known| *known == verdict).unwrap();
        self.run = self.run.exits(code as i32);
        assert_eq!(self.outputs["verdict"], verdict);
        self
    }

    /// The lines that the runner would obey.
    pub(super) fn commands(&self) -> Vec<&str> {
        let mut resume: Option<String> = None;
        let is_obeyed = |line: &&str| {
            if resume.is_some() {
                resume.take_if(|resume| resume == line);
                return false;
            }
            resume = line.strip_prefix("::stop-commands::").map(|word| format!("::{word}::"));
            resume.is_none() && (line.trim_start().starts_with("::") || line.contains("##["))
        };
        self.stdout.lines().chain(self.stderr.lines()).filter(is_obeyed).collect()
    }

    /// The annotations of one level, such as `error`.
    pub(super) fn annotations(&self, level: &str) -> Vec<&str> {
        let start = format!("::{level}");
        self.commands().into_iter().filter(|line| line.starts_with(&start)).collect()
    }

    #[track_caller]
    pub(super) fn only(&self, level: &str) -> &str {
        let [line] = self.annotations(level)[..] else {
            panic!("expected one {level} in:\n{}", self.stdout)
        };
        line
    }

    pub(super) fn scan(&self) -> Scan {
        Scan::parse(fs::read_to_string(&self.outputs["json"]).unwrap())
    }

    pub(super) fn sarif(&self) -> Value {
        serde_json::from_str(&fs::read_to_string(&self.outputs["sarif"]).unwrap()).unwrap()
    }
}
