//! A private Docker engine that holds the project's image. One serves all the tests of a process,
//! and ends with that process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Project, Run, is_root, lacks, repository};

/// The project's Dockerfile with the binary under test, under the name that mcpgate looks for.
pub(crate) const IMAGE: &str = concat!("mcpgate:", env!("CARGO_PKG_VERSION"));
/// What it is built on: a shell, git and Python, and no mcpgate.
pub(crate) const SYSTEM_IMAGE: &str = "base-system";

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::start);

pub(crate) struct Engine {
    /// The engine runs until this one's standard input closes.
    _script: Child,
    socket: String,
    network: PathBuf,
}

/// `None` when the test has to be skipped.
pub(crate) fn engine() -> Option<&'static Engine> {
    let has = |program| Command::new(program).arg("--version").output().is_ok();
    let has_all = ["dockerd", "docker", "dpkg-query", "ip", "npm"].into_iter().all(has);
    (!lacks("root, Docker, dpkg, iproute2 and npm", is_root() && has_all)).then(|| &*ENGINE)
}

impl Engine {
    fn start() -> Self {
        let script = |name| Command::new(repository().join("tests/docker").join(name));
        let bases = Path::new(env!("CARGO_TARGET_TMPDIR")).join("docker-bases");
        Run::of(script("bases.sh").arg(&bases)).exits(0);

        // In a group of its own, Ctrl-C does not stop the script before it has cleaned up.
        let mut script = script("engine.sh");
        script.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = script.spawn().unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let mut line = || lines.next().expect("the engine did not start").unwrap();
        let engine = Self { socket: line(), network: line().into(), _script: script };

        for base in ["system", "node", "uv", "other"] {
            let mut import = engine.command("import");
            Run::of(import.arg(bases.join(format!("{base}.tar"))).arg(format!("base-{base}")))
                .exits(0);
        }
        let context = Project::empty();
        for name in ["Dockerfile", ".dockerignore"] {
            fs::copy(repository().join(name), context.file(name)).unwrap();
        }
        let prebuilt = context.path().join("dist").join(std::env::consts::ARCH);
        fs::create_dir_all(&prebuilt).unwrap();
        fs::copy(env!("CARGO_BIN_EXE_mcpgate"), prebuilt.join("mcpgate")).unwrap();
        let bases = format!(
            "--build-arg RUST_IMAGE={SYSTEM_IMAGE} --build-arg PYTHON_IMAGE={SYSTEM_IMAGE} \
             --build-arg NODE_IMAGE=base-node --build-arg UV_IMAGE=base-uv \
             --build-arg PACKAGES=git"
        );
        let others = ["NODE_22", "NODE_26", "PYTHON_311", "PYTHON_312", "PYTHON_314", "PYTHON_315"];
        let bases =
            bases + &others.map(|it| format!(" --build-arg {it}_IMAGE=base-other")).concat();
        engine.build(&context, &format!("--tag {IMAGE} {bases}"));
        engine
    }

    /// The path to mount at `/var/run/docker.sock`.
    pub(crate) fn socket(&self) -> &str {
        &self.socket
    }

    /// The value for `DOCKER_HOST`.
    pub(crate) fn host(&self) -> String {
        format!("unix://{}", self.socket)
    }

    /// `docker` on this engine. `arguments` are split as a shell would.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("docker");
        command.env("DOCKER_HOST", self.host()).env("DOCKER_BUILDKIT", "0");
        command.env_remove("DOCKER_CONTEXT").env_remove("DOCKER_TLS_VERIFY");
        command.args(shlex::split(arguments).unwrap()).stdin(Stdio::null());
        command
    }

    /// What a `docker` command that has to succeed prints.
    #[track_caller]
    pub(crate) fn docker(&self, arguments: &str) -> String {
        Run::of(&mut self.command(arguments)).exits(0).stdout
    }

    #[track_caller]
    pub(crate) fn build(&self, context: &Project, options: &str) {
        Run::of(self.command(&format!("build --network none {options}")).arg(context.path()))
            .exits(0);
    }

    /// A port on the engine's own loopback, which a container with `--network host` can reach.
    pub(crate) fn listen(&self) -> TcpListener {
        let network = File::open(&self.network).unwrap();
        // A socket stays in the network of the thread that made it.
        let bind = move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            TcpListener::bind("127.0.0.1:0").unwrap()
        };
        thread::spawn(bind).join().unwrap()
    }
}
