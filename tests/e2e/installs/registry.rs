//! The user's own registry, on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::peer::Peer;
use crate::support::{Project, Run, Scan, Tripwire, repository};

pub(super) struct Registry {
    pub(super) home: Project,
    _process: Peer,
    pub(super) address: String,
    /// Another port on this machine.
    pub(super) elsewhere: Tripwire,
    /// Searched before the rest of `PATH`.
    programs: Option<PathBuf>,
}

pub(super) fn helper_file(name: &str) -> String {
    fs::read_to_string(repository().join("tests/managers").join(name)).unwrap()
}

impl Registry {
    pub(super) fn start() -> Self {
        let (home, elsewhere) = (Project::empty(), Tripwire::new());
        let mut python = Command::new("python3");
        python.arg(repository().join("tests/managers/registry.py"));
        python.arg(format!("http://localhost:{}", elsewhere.port()));
        let process = Peer::start(python.current_dir(home.path()));
        Self { address: process.address(), _process: process, home, elsewhere, programs: None }
    }

    pub(super) fn with_programs(self, folder: PathBuf) -> Self {
        Self { programs: Some(folder), ..self }
    }

    pub(super) fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) {
        let folder = self.home.path().join("packages").join(name).join(version);
        fs::create_dir_all(&folder).unwrap();
        files.iter().for_each(|(file, text)| fs::write(folder.join(file), text).unwrap());
    }

    /// Its main module, in either language, is its version.
    pub(super) fn publish_plain(&self, name: &str, version: &str, mut manifest: Value) {
        (manifest["name"], manifest["version"]) = (json!(name), json!(version));
        let module = format!("module.exports = '{version}';");
        let python = (&*format!("{name}.py"), &*format!("VERSION = '{version}'"));
        let files = [("package.json", &*manifest.to_string()), ("index.js", &module), python];
        self.publish(name, version, &files);
    }

    /// Sets the registry as a user does, and a cache of its own, without which nothing would be fetched.
    pub(super) fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let path = std::env::var_os("PATH").unwrap();
        let path = self.programs.iter().cloned().chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("NPM_CONFIG_REGISTRY", format!("http://{}/npm/", self.address));
        command.env("PIP_INDEX_URL", format!("http://{}/simple/", self.address));
        command.env("MCPGATE_CACHE_DIR", self.home.file("cache")).env_remove("PIP_FIND_LINKS")
    }

    /// The other port is allowed, so that any of the target's code that ran in a fetch would reach it.
    #[track_caller]
    pub(super) fn scan(&self, project: &Project, arguments: &str) -> Scan {
        let (before, mut command) = (project.contents(), project.scan_command(arguments));
        command.env("MCPGATE_INSTALL_HOSTS", format!("127.0.0.1:{}", self.elsewhere.port()));
        let scan = Scan::of(self.apply(&mut command));
        self.elsewhere.assert_untouched();
        assert!(project.contents() == before, "the checkout was changed");
        scan
    }

    /// Runs a manager in the test's own project, to have it write a lock file.
    #[track_caller]
    pub(super) fn lock(&self, project: &Project, line: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(project.path()).env("HOME", self.home.path());
        shell.env("YARN_NPM_REGISTRY_SERVER", format!("http://{}/npm", self.address));
        shell.env("YARN_UNSAFE_HTTP_WHITELIST", "127.0.0.1").env_remove("CI");
        shell.env("UV_DEFAULT_INDEX", format!("http://{}/simple/", self.address));
        Run::of(self.apply(&mut shell)).exits(0);
    }

    #[track_caller]
    pub(super) fn assert_never_asked_for(&self, name: &str) {
        let requests = self.home.read("requests");
        assert!(!requests.contains(name), "{requests}");
    }
}

/// Each as `MANAGER, LOCK`.
pub(super) fn installed(scan: &Scan) -> Vec<String> {
    let all = scan.server().launch.iter().flat_map(|launch| &launch.installations);
    let name = |it: &str| it.split(' ').next().unwrap().to_owned();
    all.map(|it| format!("{}, {}", name(&it.manager), it.lock.as_deref().unwrap_or("-"))).collect()
}
