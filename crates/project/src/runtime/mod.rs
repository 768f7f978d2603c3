//! Finds the interpreters that a server needs, wherever the user keeps them, and shows those and
//! nothing beside them. A target may hold links and a `pyvenv.cfg` of its own making, so a folder is
//! shown only when it looks like a runtime.

mod installed;
mod platform;
mod toolchain;
mod venv;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs};

use mcpgate_model::{Gap, Plant};
use mcpgate_sandbox::world::PROGRAMS;
use mcpgate_sandbox::{Mount, Spec, worker};

pub(crate) use self::installed::TOOLS;
pub(crate) use self::toolchain::root_of;
use crate::cache::Installed;
use crate::files::{self, lexical};

const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];
/// The jail shows these anyway.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/nix/store"];
const RUNTIME_PARTS: [&str; 6] = ["bin", "lib", "lib64", "include", "libexec", "pyvenv.cfg"];
const MAX_LINKS: usize = 16;

#[derive(Clone, Default)]
pub struct Runtimes {
    shown: Vec<PathBuf>,
    links: Vec<Plant>,
    /// Laid over what is shown.
    covers: Vec<Mount>,
    /// Searched before the system's folders.
    path: Vec<PathBuf>,
    user_packages: Option<PathBuf>,
    /// From the project's `.python-version`.
    python_version: Option<String>,
    /// Whether a virtual environment already answers to `python3`.
    has_python: bool,
    /// For the managers that a command may call. A jail's own value wins.
    variables: BTreeMap<String, String>,
    /// Keeps what was installed from being deleted while a jail may show it.
    held: Vec<Arc<Installed>>,
}

/// The files by that name on the system's part of the jail's `PATH`.
pub fn system_copies(program: &str) -> impl Iterator<Item = PathBuf> {
    let files = SYSTEM_PATH.iter().map(move |folder| Path::new(folder).join(program));
    files.filter_map(|file| file.canonicalize().ok()).filter(|file| Runtimes::is_system(file))
}

impl Runtimes {
    /// Adds the mounts, links and `PATH` to a jail.
    pub fn add_to_jail(&self, spec: &mut Spec) {
        let own: Vec<_> = spec.mounts.iter().map(|mount| mount.target.clone()).collect();
        let is_covered = |path: &Path| {
            own.iter().any(|folder| path.starts_with(folder))
                || self.shown.iter().any(|other| path != other && path.starts_with(other))
        };
        spec.mounts.extend(self.shown.iter().filter(|path| !is_covered(path)).map(Mount::in_place));
        spec.mounts.extend(self.covers.iter().cloned());
        let is_wanted = |link: &&Plant| !matches!(link, Plant::Link { path, .. } if is_covered(Path::new(path)));
        spec.plants.extend(self.links.iter().filter(is_wanted).cloned());
        let folders = self.path.iter().map(|folder| folder.to_string_lossy().into_owned());
        let given = spec.environment.remove("PATH");
        let path: Vec<_> = given
            .into_iter()
            .chain(folders)
            .chain(SYSTEM_PATH.map(String::from))
            .chain([PROGRAMS.into()])
            .collect();
        spec.environment.insert("PATH".into(), path.join(":"));
        for (name, value) in &self.variables {
            spec.environment.entry(name.clone()).or_insert(value.clone());
        }
        if let Some(base) = &self.user_packages {
            spec.environment.insert("PYTHONUSERBASE".into(), base.to_string_lossy().into_owned());
        }
    }

    pub fn is_system(path: &Path) -> bool {
        SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
    }

    pub(crate) fn show(&mut self, path: &Path) {
        let is_system = Self::is_system(path);
        let is_safe = path.canonicalize().is_ok_and(|real| !files::holds_home(&real));
        if is_safe && !is_system && !self.shown.iter().any(|shown| shown == path) {
            self.shown.push(path.to_owned());
        }
    }

    /// A folder that exists in the jail, such as that of an installed package.
    pub(crate) fn search_first(&mut self, folder: PathBuf) {
        if !self.path.contains(&folder)
            && !SYSTEM_PATH.iter().any(|system| folder == Path::new(system))
        {
            self.path.push(folder);
        }
    }

    pub(crate) fn use_environment(&mut self, environment: &Path) {
        self.search_first(environment.join("bin"));
        self.has_python = true;
    }

    /// The project's virtual environment, and each `node_modules` in which Node would look. The
    /// gap tells of an environment that cannot be used.
    pub fn add_project(&mut self, folder: &Path, project: &Path) -> Result<(), Gap> {
        let version = files::read_beneath(folder, ".python-version").unwrap_or_default();
        let is_version = |text: &&str| {
            !text.starts_with('.')
                && text
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
        };
        self.python_version =
            version.split_whitespace().next().filter(is_version).map(str::to_owned);

        for (alias, real) in worker::aliases() {
            self.link(alias, real);
        }
        let environment = environment(folder, project);
        let added = environment.map_or(Ok(()), |environment| self.add_environment(&environment));
        for (modules, real) in module_folders(folder) {
            self.show(&real);
            self.link(&modules, &real);
            self.search_first(modules.join(".bin"));
        }
        added
    }

    fn add_environment(&mut self, environment: &Path) -> Result<(), Gap> {
        if worker::is_worker() {
            let unused = |cause: &str| venv::unused(environment, cause);
            let name = venv::wanted_python(environment)
                .ok_or_else(|| unused("it was not made for Linux"))?;
            let python = self.find(&name).and_then(|python| python.canonicalize().ok());
            let python = python.ok_or_else(|| unused(&format!("the image has no `{name}`")))?;
            self.covers =
                venv::adapt(environment, &python).map_err(|error| unused(&error.to_string()))?;
            self.add_file(&python);
        }
        self.use_environment(environment);
        self.add_file(&environment.join("bin/python"));
        Ok(())
    }

    /// Makes the command's program, and the interpreters that it may call on, available.
    pub fn add_command(&mut self, command: &mut [String], folder: &Path, is_trusted: bool) {
        let Some(program) = command.first_mut() else { return };
        if program.contains('/') {
            // A path to the user's own program is relative to where they stand, unless the target has it.
            let file = Some(folder.join(&program))
                .filter(|file| file.exists())
                .or_else(|| std::path::absolute(&program).ok());
            let Some(file) = file.map(|file| lexical(&file)).filter(|file| file.is_file()) else {
                return;
            };
            *program = file.to_string_lossy().into_owned();
            self.add_file(&file);
            if is_trusted && !file.starts_with(folder) {
                self.show_program(&file);
            }
            if let Some(bin) = file.parent().filter(|bin| bin.parent().is_some_and(is_environment))
            {
                self.path.insert(0, bin.to_owned());
                self.has_python = true;
            }
        } else {
            self.add_missing(program);
        }
        if !program.contains("python") {
            self.add_program("node");
        }
        if !self.has_python && !program.ends_with("node") {
            self.add_program("python3");
        }
    }

    /// Shows the `node_modules` of the installed package whose file the user's own command runs.
    pub fn add_packages(&mut self, command: &[String]) {
        let program = command.first().and_then(|name| self.find(name));
        for file in program.into_iter().chain(command.iter().map(PathBuf::from)) {
            let Some(real) = file.canonicalize().ok().filter(|_| file.is_absolute()) else {
                continue;
            };
            if let Some(modules) = real.ancestors().filter(|it| it.ends_with("node_modules")).last()
            {
                self.show(modules);
                self.link(&file, &real);
            }
        }
    }

    /// Finds a program on the user's `PATH`, unless the project has its own.
    pub fn add_missing(&mut self, name: &str) {
        if !self.provides(name) {
            self.add_program(name);
        }
    }

    fn provides(&self, program: &str) -> bool {
        self.has_python && program.starts_with("python")
            || self.has_link(program)
            || self.path.iter().any(|folder| folder.join(program).exists())
    }

    /// Finds a program on the user's `PATH`.
    pub fn add_program(&mut self, name: &str) -> Option<PathBuf> {
        let file = self.find(name)?;
        self.add_interpreter(&file);
        Some(file)
    }

    pub(crate) fn add_interpreter(&mut self, file: &Path) {
        self.add_file(file);
        self.show_program(file);
        self.search_first(file.parent().unwrap_or(file).to_owned());
        let is_python =
            file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
        self.has_python |= is_python;
        if is_python
            && !file.ancestors().nth(2).is_some_and(is_environment)
            && let Some(base) = env::home_dir().map(|home| home.join(".local"))
        {
            for library in python_libraries(&base) {
                self.show(&library);
                self.user_packages = Some(base.clone());
            }
        }
    }

    /// A program that stands alone, as a Go or Rust binary does.
    fn show_program(&mut self, file: &Path) {
        let Ok(real) = file.canonicalize() else { return };
        if !self.shown.iter().any(|shown| real.starts_with(shown)) {
            self.show(&real);
        }
        self.link(file, &real);
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        let file = on_path(name)?;
        let is_shim = file
            .parent()
            .is_some_and(|folder| folder.ends_with("shims") || folder.ends_with(".volta/bin"));
        if !is_shim {
            return Some(file);
        }
        if worker::is_worker() {
            let version = self.python_version.as_deref().filter(|_| name.starts_with("python"));
            return toolchain::behind_shim(&file, version);
        }
        // A version manager's shim is a script that needs the whole manager. Its runtime is asked
        // where it really is, away from the target and the target's own choice of version file.
        let python = |shim: &Path| {
            let ask = |version: Option<&String>| {
                let mut command = Command::new(shim);
                command
                    .args(["-I", "-c", "import sys; print(sys.executable)"])
                    .envs(version.map(|version| ("PYENV_VERSION", version)));
                output(&mut command)
            };
            self.python_version
                .as_ref()
                .and_then(|version| ask(Some(version)))
                .or_else(|| ask(None))
        };
        if name.starts_with("python") {
            return python(&file);
        }
        let node =
            || output(Command::new(file.with_file_name("node")).args(["-p", "process.execPath"]));
        let beside = |interpreter: PathBuf| {
            Some(interpreter.with_file_name(name)).filter(|sibling| sibling.is_file())
        };
        node().and_then(beside).or_else(|| python(&file.with_file_name("python3")).and_then(beside))
    }

    /// Shows each runtime that the file's chain of links passes through, and that of its `#!` line.
    fn add_file(&mut self, file: &Path) {
        let mut pending = vec![file.to_owned()];
        for _ in 0..MAX_LINKS {
            let Some(hop) = pending.pop() else { return };
            let runtime = hop.ancestors().nth(2).filter(|prefix| is_runtime(prefix));
            if let Some(prefix) = runtime {
                let real = prefix.canonicalize().unwrap_or_else(|_| prefix.to_owned());
                // A part that is a link could lead anywhere.
                for part in RUNTIME_PARTS.iter().filter(|part| {
                    real.join(part).canonicalize().is_ok_and(|part| part.starts_with(&real))
                }) {
                    self.show(&real.join(part));
                }
                self.link(prefix, &real);
                pending.extend(base_interpreter(&real));
            }
            platform::parts_of(&hop).iter().for_each(|part| self.show(part));
            match fs::read_link(&hop) {
                Ok(target) => {
                    let target = lexical(&hop.with_file_name("").join(target));
                    if runtime.is_none() {
                        self.link(&hop, &target);
                    }
                    pending.push(target);
                }
                Err(_) => pending.extend(shebang(&hop)),
            }
        }
    }

    pub(crate) fn link(&mut self, path: &Path, target: &Path) {
        let link = Plant::Link {
            path: path.to_string_lossy().into(),
            target: target.to_string_lossy().into(),
        };
        if path != target && !Self::is_system(path) && !self.links.contains(&link) {
            self.links.push(link);
        }
    }
}

fn environment(folder: &Path, project: &Path) -> Option<PathBuf> {
    folder
        .ancestors()
        .take_while(|above| above.starts_with(project))
        .flat_map(|root| [".venv", "venv", "env", ".env"].map(|name| root.join(name)))
        .find(|path| is_environment(path))
}

/// Each `node_modules` in which Node would look, and where it really is.
fn module_folders(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    folder.ancestors().map(|ancestor| ancestor.join("node_modules")).filter_map(|modules| {
        let real = modules.canonicalize().ok().filter(|real| real.ends_with("node_modules"))?;
        Some((modules, real))
    })
}

/// Where a server's installed dependencies really are, which may be outside its project.
pub fn dependency_folders(folder: &Path, project: &Path) -> Vec<PathBuf> {
    let environment = environment(folder, project).and_then(|path| path.canonicalize().ok());
    module_folders(folder).map(|(_, real)| real).chain(environment).collect()
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let folders: Vec<_> =
        env::split_paths(&env::var_os("PATH")?).filter(|folder| folder.is_absolute()).collect();
    folders.into_iter().map(|folder| folder.join(name)).find(|file| is_program(file))
}

#[cfg(unix)]
fn is_program(file: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

#[cfg(windows)]
fn is_program(file: &Path) -> bool {
    file.with_added_extension("exe").is_file()
}

/// Asks one of the user's own tools for a path. An image's tools run only in the jail.
pub(crate) fn output(command: &mut Command) -> Option<PathBuf> {
    if worker::is_worker() {
        return None;
    }
    let output = command
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim())).filter(|path| path.exists())
}

fn is_environment(prefix: &Path) -> bool {
    prefix.join("pyvenv.cfg").is_file()
}

pub(crate) fn python_libraries(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python = |name: &str| name.starts_with("python3");
    crate::files::children(prefix.join("lib"))
        .filter(move |folder| folder.file_name().and_then(|it| it.to_str()).is_some_and(is_python))
}

fn is_runtime(prefix: &Path) -> bool {
    let has_node = prefix.join("bin/node").symlink_metadata().is_ok_and(|file| file.is_file());
    is_environment(prefix)
        || has_node
        || python_libraries(prefix).any(|library| library.join("os.py").is_file())
}

/// An environment made with copies has no link to the Python that holds its standard library.
fn base_interpreter(environment: &Path) -> Option<PathBuf> {
    let settings = files::read_beneath(environment, "pyvenv.cfg").ok()?;
    let home =
        settings.lines().find_map(|line| line.strip_prefix("home")?.trim().strip_prefix('='))?;
    Some(lexical(&Path::new(home.trim()).join("python3")))
        .filter(|python| python.is_absolute() && !python.starts_with(environment))
}

fn shebang(file: &Path) -> Option<PathBuf> {
    use std::io::Read;
    let mut start = Vec::new();
    file.is_file().then(|| fs::File::open(file).ok())??.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    line.split_whitespace()
        .next()
        .map(PathBuf::from)
        .filter(|interpreter| interpreter.is_absolute())
}
