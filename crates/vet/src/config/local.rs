//! Turns an entry that runs code on this machine into a folder and a command.

use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode};
use mcpgate_project::files;
use mcpgate_project::manifest::Manifest;
use mcpgate_project::runtime::on_path;

use super::launch::{Code, Launch, What, launch_of_line};
use super::references::{self, PROJECT};
use super::rules::{Launcher, interpreter_of};
use super::{decoys, project};

#[derive(Default)]
pub(crate) struct Local {
    /// The folder that is shown. With none, the script is shown alone.
    pub(crate) project: Option<PathBuf>,
    pub(crate) script: Option<PathBuf>,
    /// Without the server's own arguments. Empty when it has to be detected.
    pub(crate) command: Vec<String>,
    /// Where in the project Python finds the module.
    pub(crate) import_root: Option<PathBuf>,
    /// What to install for a script that is shown alone.
    pub(crate) requirements: Vec<String>,
}

pub(crate) struct Resolver<'a> {
    launch: &'a Launch,
    /// The folder with which the config came.
    origin: &'a Path,
    /// The folder that the entry is for.
    base: &'a Path,
    /// The server's working folder.
    here: PathBuf,
}

fn missing(what: &str) -> Gap {
    let message = format!(
        "the entry was not audited: `{what}` is not on this machine; scan the config where the server is installed"
    );
    Gap::new(GapCode::ScriptMissing, message)
}

fn refused(what: &str, why: &str) -> Gap {
    let message = format!(
        "the entry was not audited, and `{what}` was neither run nor shown: {why}. If it is a server, scan its folder and give its command after `--`"
    );
    Gap::new(GapCode::ScriptRefused, message)
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(launch: &'a Launch, origin: &'a Path, base: &'a Path) -> Self {
        let mut resolver = Self { launch, origin, base, here: base.to_owned() };
        for folder in &launch.folders {
            resolver.here = resolver.path(folder);
        }
        resolver
    }

    /// What the client would make of a path.
    pub(crate) fn path(&self, text: &str) -> PathBuf {
        let text = text.replace('\\', "/");
        let home = std::env::home_dir().unwrap_or_default();
        let (start, rest) = match (text.strip_prefix(PROJECT), text.strip_prefix('~')) {
            (Some(rest), _) => (self.base, rest.trim_start_matches('/')),
            (_, Some(rest)) => (home.as_path(), rest.trim_start_matches('/')),
            _ => (self.here.as_path(), text.as_str()),
        };
        files::lexical(&start.join(rest))
    }

    /// The name, from the project's folder, of a file in it.
    pub(crate) fn own_file(&self, project: &Path, text: &str) -> Option<String> {
        let file = self.path(text).canonicalize().ok().filter(|file| file.is_file())?;
        Some(format!("./{}", files::slashed(file.strip_prefix(project).ok()?)))
    }

    pub(crate) fn resolve(&self, code: &Code) -> Result<Local, Gap> {
        match code {
            Code::Script { file, launcher } => match self.named_script(file, launcher) {
                Some(line) => self.script_line(file, &line),
                None => self.script(file, launcher),
            },
            Code::Module(name) => self.module(name, &["-m", name]),
            Code::Program(name) if name.is_empty() => self.whole_project(Vec::new()),
            Code::Program(name) => self.program(name),
            Code::Project => self.whole_project(Vec::new()),
            Code::ProjectScript { name, launcher } => self.project_script(name, launcher),
        }
    }

    /// Bun takes the name of one of the project's scripts before that of a file.
    fn named_script(&self, name: &str, launcher: &Launcher) -> Option<String> {
        let here = self.here.canonicalize().ok().filter(|_| launcher.scripts)?;
        Manifest::read(&here).package["scripts"][name].as_str().map(str::to_owned)
    }

    /// A line that only runs a file is followed to it, so that this machine need not have Bun.
    fn script_line(&self, name: &str, line: &str) -> Result<Local, Gap> {
        match launch_of_line(line) {
            (inner, Ok(What::Local(Code::Script { file, launcher })))
                if inner.folders.is_empty()
                    && inner.variables.is_empty()
                    && self.path(&file).is_file() =>
            {
                let mut local = self.script(&file, launcher)?;
                local.command.extend(inner.arguments);
                Ok(local)
            }
            _ => self.whole_project(["npm", "run", name, "--"].map(String::from).into()),
        }
    }

    fn script(&self, text: &str, launcher: &Launcher) -> Result<Local, Gap> {
        // The Python SDKs take `server.py:object`.
        let (name, object) =
            text.split_at(text.find(".py:").map_or(text.len(), |at| at + ".py".len()));
        let path = self.path(name);
        if let Some(folder) = path.canonicalize().ok().filter(|it| it.is_dir()) {
            return Self { here: folder, ..*self }.whole_project(Vec::new());
        }
        let guesses = launcher.endings.iter().map(|ending| path.with_added_extension(ending));
        let found = [path.clone()].into_iter().chain(guesses).find(|file| file.is_file());
        let file = found.and_then(|file| file.canonicalize().ok());
        let file = file.ok_or_else(|| missing(&text.replace(PROJECT, ".")))?;
        let mut local = self.placed(&file, launcher.takes(&files::slashed(&file)), name)?;
        let script = local.command.concat() + object;
        local.command = self.interpreter(launcher, local.project.as_deref());
        local.command.push(script);
        Ok(local)
    }

    /// The command is the file's name in the folder that is shown.
    fn placed(&self, file: &Path, is_source: bool, as_given: &str) -> Result<Local, Gap> {
        if let Some(why) = project::objection(file, is_source) {
            return Err(refused(&as_given.replace(PROJECT, "."), why));
        }
        let mut local =
            Local { project: project::of(file), script: Some(file.into()), ..Local::default() };
        if self.launch.installs && !local.project.as_deref().is_some_and(project::has_manifest) {
            local.requirements =
                [project::inline_requirements(file), self.launch.with.clone()].concat();
            local.project.take_if(|_| !local.requirements.is_empty());
        }
        let folder = local.project.as_deref().or(file.parent()).unwrap_or(file);
        let inside = files::slashed(file.strip_prefix(folder).unwrap_or(file));
        Ok(Local { command: vec![format!("./{inside}")], ..local })
    }

    fn interpreter(&self, launcher: &Launcher, project: Option<&Path>) -> Vec<String> {
        let is_installed = |program: &String| {
            let mut above = project.into_iter().flat_map(Path::ancestors);
            on_path(program).is_some()
                || above.any(|it| it.join("node_modules/.bin").join(program).exists())
        };
        let is_usable =
            launcher.fallback.is_empty() || launcher.command.first().is_some_and(is_installed);
        let mut command =
            if is_usable { launcher.command.clone() } else { launcher.fallback.clone() };
        if let (Some(own), Some(program)) = (self.own_environment(project), command.first_mut()) {
            *program = own;
        }
        command.extend(self.launch.options.iter().cloned());
        command
    }

    /// An interpreter that the entry names in a virtual environment. One that came with the config
    /// is the config's own code, and must not be let loose on another project.
    fn own_environment(&self, project: Option<&Path>) -> Option<String> {
        let path =
            Some(&self.launch.interpreter).filter(|it| it.contains('/')).map(|it| self.path(it))?;
        let environment = path.ancestors().nth(2)?.canonicalize().ok()?;
        let came_with_config =
            environment.starts_with(self.origin) && !files::holds_home(self.origin);
        let is_theirs =
            project.is_none_or(|it| it.starts_with(self.origin) || environment.starts_with(it));
        let is_launcher = path.file_name()? == "uv";
        (environment.join("pyvenv.cfg").is_file()
            && path.is_file()
            && !is_launcher
            && (is_theirs || !came_with_config))
            .then(|| files::slashed(&path))
    }

    /// `words` make Python run the module.
    fn module(&self, name: &str, words: &[&str]) -> Result<Local, Gap> {
        let is_name = name.split('.').all(|part| {
            !part.is_empty()
                && part.chars().all(|it| it.is_alphanumeric() || it == '_' || it == '-')
        });
        let python =
            interpreter_of("module.py").filter(|_| is_name).ok_or_else(|| missing(name))?;
        let given = self.launch.variables.iter().filter(|(name, _)| name == "PYTHONPATH");
        let given = given.flat_map(|(_, folders)| folders.split([':', ';']));
        let stem = name.replace('.', "/");
        let files =
            [format!("{stem}.py"), format!("{stem}/__main__.py"), format!("{stem}/__init__.py")];
        let found = [".", "src"].into_iter().chain(given).find_map(|root| {
            let root = self.path(root).canonicalize().ok()?;
            let file = files.iter().find_map(|file| root.join(file).canonicalize().ok())?;
            file.is_file().then_some((root, file))
        });
        // One that is not found may be installed in the interpreter, which needs no folder.
        let mut local = Local { requirements: self.launch.with.clone(), ..Local::default() };
        if let Some((root, file)) = found {
            local = self.placed(&file, file.extension().is_some_and(|it| it == "py"), name)?;
            // A package with no manifest is its own project, and is imported from the folder above.
            local.import_root = local.project.is_some().then_some(root);
        }
        local.command = self.interpreter(python, local.project.as_deref());
        local.command.extend(words.iter().map(|&word| word.to_owned()));
        Ok(local)
    }

    fn program(&self, name: &str) -> Result<Local, Gap> {
        let here = self.here.canonicalize().unwrap_or_default();
        let manifest = Manifest::read(&here);
        let declared = [&manifest.pyproject["project"], &manifest.pyproject["tool"]["poetry"]]
            .into_iter()
            .find_map(|project| project["scripts"][name].as_str()?.split_once(':'));
        if let Some((module, function)) = declared.filter(|_| self.launch.installs) {
            let (module, function) = (module.trim(), function.trim());
            let code = format!("import sys, {module} as module; sys.exit(module.{function}())");
            return self.module(module, &["-c", &code]);
        }
        let is_path =
            decoys::is_path(name) || name.contains(['/', '\\']) || references::has_references(name);
        let file = if is_path { Some(self.path(name)) } else { on_path(name) };
        let file = file.and_then(|file| file.canonicalize().ok()).filter(|file| file.is_file());
        if is_path {
            return self.placed(
                &file.ok_or_else(|| missing(&name.replace(PROJECT, ".")))?,
                false,
                name,
            );
        }
        file.and_then(|file| self.placed(&file, false, name).ok()).ok_or_else(|| {
            let message = format!(
                "the entry was not audited: `{name}` is neither a launcher that mcpgate knows nor an MCP server on PATH; scan the server's folder, and give its command after `--`"
            );
            Gap::new(GapCode::UnknownLauncher, message)
        })
    }

    /// Only one that the project declares, and with no options for the launcher itself: either
    /// would let the config run a command of its own among the project's files.
    fn project_script(&self, name: &str, launcher: &Launcher) -> Result<Local, Gap> {
        let local =
            self.whole_project([&launcher.command[..], &[name.into(), "--".into()]].concat())?;
        let is_declared = |it: &Path| Manifest::read(it).package["scripts"][name].is_string();
        if !local.project.as_deref().is_some_and(is_declared) {
            return Err(refused(name, "the project has no script of that name"));
        }
        Ok(local)
    }

    fn whole_project(&self, command: Vec<String>) -> Result<Local, Gap> {
        let shown = self.launch.folders.last().map_or(".".into(), |it| it.replace(PROJECT, "."));
        let folder = self.here.canonicalize().map_err(|_| missing(&shown))?;
        if !project::is_server_project(&folder) {
            return Err(refused(&shown, "it is not the project of an MCP server"));
        }
        Ok(Local { project: Some(folder), command, ..Local::default() })
    }
}
