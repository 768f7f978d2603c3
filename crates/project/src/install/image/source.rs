//! Finds the server's own source among an image's files, by following its command.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Scope, is_source};
use regex::regex;
use walkdir::WalkDir;

use crate::files;
use crate::manifest::{Manifest, module_files};
use crate::program::Program;

const SYSTEM_FOLDERS: [&str; 16] = [
    "bin", "boot", "dev", "etc", "home", "lib", "lib64", "media", "mnt", "opt", "root", "run",
    "sbin", "srv", "usr", "var",
];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// These are scripts too, and only start the server.
const LAUNCHERS: [&str; 12] = [
    "npm", "npx", "pnpm", "yarn", "tsx", "ts-node", "pip", "poetry", "mcp", "fastmcp", "uvicorn",
    "gunicorn",
];
/// How many start scripts are followed, one through the other.
const MAX_SCRIPTS: usize = 3;
const HEAD_BYTES: u64 = 16 << 10;
const LIBRARY_DEPTH: usize = 9;

/// All its paths are this machine's.
struct Search<'a> {
    root: &'a Path,
    folder: PathBuf,
    programs: Vec<PathBuf>,
    /// Where Python looks for a module.
    modules: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
}

/// With no source to be found, the scope holds only the program.
pub(super) fn scope(root: &Path, program: &Program, variables: &[(&str, &str)]) -> Scope {
    let place = |path: &Path| {
        let inside = files::lexical(&program.folder.join(path));
        files::beneath(root, inside.strip_prefix("/").ok()?).ok()
    };
    let listed = |name: &str, usual: &str| -> Vec<PathBuf> {
        let own = variables.iter().filter(|it| it.0 == name).map(|it| it.1);
        own.chain([usual])
            .flat_map(|it| it.split(':'))
            .filter_map(|it| place(Path::new(it)))
            .collect()
    };
    let libraries = libraries(root);
    let search = Search {
        root,
        folder: place(Path::new(".")).unwrap_or(root.into()),
        programs: listed("PATH", &format!(".venv/bin:node_modules/.bin:{SYSTEM_PATH}")),
        modules: [listed("PYTHONPATH", ".:src"), libraries.clone()].concat(),
        libraries,
    };
    let mut scope = search.follow(&program.command.join(" "), MAX_SCRIPTS).unwrap_or_else(|| {
        if search.folder != root && Manifest::read(&search.folder).has_code() {
            return search.project(&search.folder, None);
        }
        let file = program.command.first().and_then(|name| search.file(name));
        let only =
            file.as_deref().and_then(|it| it.strip_prefix(root).ok()).unwrap_or(Path::new("dev"));
        Scope { root: root.into(), only: vec![only.into()], ..Scope::default() }
    });
    scope.installed.extend(search.libraries.iter().map(|it| (it.clone(), PathBuf::new())));
    scope
}

fn libraries(root: &Path) -> Vec<PathBuf> {
    let is_library =
        |path: &Path| path.ends_with("site-packages") || path.ends_with("dist-packages");
    let walk = WalkDir::new(root).max_depth(LIBRARY_DEPTH).sort_by_file_name().into_iter();
    let folders = walk.filter_entry(|it| {
        it.file_type().is_dir()
            && it.file_name() != "node_modules"
            && !it.path().parent().is_some_and(is_library)
    });
    folders.flatten().map(|it| it.into_path()).filter(|it| is_library(it)).collect()
}

impl Search<'_> {
    fn file(&self, word: &str) -> Option<PathBuf> {
        let folders = match word.strip_prefix('/') {
            Some(inside) => vec![self.root.join(inside)],
            None => {
                [&self.folder].into_iter().chain(&self.programs).map(|it| it.join(word)).collect()
            }
        };
        let guesses = folders
            .into_iter()
            .flat_map(|it| [it.with_added_extension("js"), it].into_iter().rev());
        guesses.filter_map(|it| files::beneath(self.root, it).ok()).find(|it| it.is_file())
    }

    /// The first word of a command, or of a shell script, that names a server's code.
    fn follow(&self, line: &str, scripts: usize) -> Option<Scope> {
        let words: Vec<_> =
            regex!(r#"[^\s"';&|()]+"#).find_iter(line).map(|it| it.as_str()).collect();
        let (mut seen, mut start_scripts) = (BTreeSet::new(), Vec::new());
        let mut search = Self {
            folder: self.folder.clone(),
            programs: self.programs.clone(),
            modules: self.modules.clone(),
            libraries: self.libraries.clone(),
            ..*self
        };
        for (before, word) in [""].into_iter().chain(words.iter().copied()).zip(&words) {
            let name = word.rsplit('/').next().unwrap_or_default();
            if LAUNCHERS.contains(&name) || word.starts_with('-') {
                continue;
            }
            if ["cd", "--directory", "--prefix"].contains(&before) {
                let folder = word
                    .strip_prefix('/')
                    .map_or(search.folder.join(word), |it| self.root.join(it));
                search.folder = files::beneath(self.root, folder).unwrap_or(search.folder);
                search.programs.push(search.folder.join(".venv/bin"));
                search.modules.insert(0, search.folder.clone());
            }
            let is_module = before == "-m" || word.contains(':') && !word.contains('/');
            if let Some(scope) = is_module.then(|| search.module(word)).flatten() {
                return Some(scope);
            }
            let file = search.file(word.split(':').next().unwrap_or_default());
            let Some(file) = file.filter(|it| seen.insert(it.clone())) else { continue };
            let head = File::open(&file).and_then(|it| files::text_of(it.take(HEAD_BYTES)));
            let head = head.unwrap_or_default();
            let runner = head.lines().next().filter(|it| it.starts_with("#!")).unwrap_or_default();
            // pip writes such a script for each of a package's commands.
            let imported = regex!(r"(?s)\nfrom ([\w.]+) import \w+\n.*sys\.exit\(").captures(&head);
            let imported = imported.filter(|_| file.extension().is_none() && head.len() < 1000);
            if let Some(scope) = imported.and_then(|found| search.module(&found[1])) {
                return Some(scope);
            }
            if is_source(&files::slashed(&file))
                || runner.contains("node")
                || runner.contains("python")
            {
                return Some(search.around(&file));
            }
            start_scripts.extend(runner.ends_with("sh").then_some(head));
        }
        let mut inner = start_scripts.iter().filter(|_| scripts > 0);
        inner.find_map(|text| {
            search.follow(&regex!(r"(?m)^\s*#.*").replace_all(text, ""), scripts - 1)
        })
    }

    fn module(&self, reference: &str) -> Option<Scope> {
        let [plain, package] = module_files(reference);
        let names = [package.with_file_name("__main__.py"), plain, package];
        let mut all =
            self.modules.iter().flat_map(|folder| names.iter().map(move |name| (folder, name)));
        let (folder, name) = all.find(|(folder, name)| files::beneath(folder, name).is_ok())?;
        if !self.libraries.contains(folder) {
            return Some(self.around(&files::beneath(folder, name).ok()?));
        }
        // The package's own list of files tells it from the others that share its namespace.
        let lists = files::children(folder.clone())
            .filter(|it| it.extension().is_some_and(|it| it == "dist-info"));
        let listed = lists.filter_map(|details| {
            let record = files::read_beneath(folder, details.join("RECORD")).ok()?;
            let own = record.lines().filter_map(|line| line.split(',').next());
            let own = own.filter(|it| it.ends_with(".py") && !it.starts_with(['.', '/']));
            Some(
                own.map(PathBuf::from)
                    .chain(details.file_name().map(Into::into))
                    .collect::<Vec<_>>(),
            )
        });
        let only = listed.into_iter().find(|own| own.contains(name));
        let only = only.unwrap_or_else(|| name.iter().take(1).map(Into::into).collect());
        Some(Scope {
            root: folder.clone(),
            entry_files: vec![name.clone()],
            only,
            ..Scope::default()
        })
    }

    /// The project that a file belongs to.
    fn around(&self, file: &Path) -> Scope {
        let own = file.parent().unwrap_or(self.root);
        // A build may leave a package.json that only says what kind of modules it has made.
        let is_project = |folder: &&Path| Manifest::read(folder).name().is_some();
        let named = own.ancestors().take_while(|it| it.starts_with(self.root)).find(is_project);
        let working = Some(&*self.folder).filter(|it| *it != self.root && file.starts_with(it));
        let mut scope = self.project(named.or(working).unwrap_or(own), Some(file));
        if own.ends_with("bin") && named.is_none() && working.is_none() {
            scope.only.clone_from(&scope.entry_files);
        }
        scope
    }

    fn project(&self, folder: &Path, entry: Option<&Path>) -> Scope {
        let inside =
            |path: &Path, folder: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
        let entry_files = entry.map(|file| vec![inside(file, folder)]);
        let is_own = |path: &PathBuf| {
            folder == self.root && !SYSTEM_FOLDERS.iter().any(|it| path.ends_with(it))
        };
        Scope {
            root: folder.into(),
            entry_files: entry_files.unwrap_or_else(|| Manifest::read(folder).entry_files()),
            only: files::children(folder.into())
                .filter(is_own)
                .map(|it| inside(&it, folder))
                .collect(),
            installed: vec![(self.root.into(), inside(folder, self.root))],
            ..Scope::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    #[test]
    fn the_source_is_found_behind_each_usual_command() {
        let script =
            "#!/opt/venv/bin/python\nimport sys\nfrom notes.cli import main\nsys.exit(main())\n";
        let (_folder, root) = folder_of([
            ("app/package.json", r#"{"name": "app", "bin": "dist/index.js"}"#),
            ("app/dist/package.json", r#"{"type": "module"}"#),
            ("app/dist/index.js", ""),
            ("usr/bin/node", "\u{7f}ELF"),
            ("usr/bin/npm", "#!/usr/bin/env node\n"),
            ("usr/bin/enter.sh", "#!/bin/sh\nset -e\nexec \"$@\"\n"),
            ("usr/bin/start.sh", "#!/bin/sh\n# not /server.py\ncd /app && exec node dist/index\n"),
            ("opt/venv/bin/notes", script),
            ("opt/venv/lib/python3.12/site-packages/notes/cli.py", ""),
            ("server.py", ""),
            ("notes-server", "\u{7f}ELF"),
        ]);
        let library = "opt/venv/lib/python3.12/site-packages";
        for (folder, command, expected_root, file) in [
            ("/app", "enter.sh node dist/index.js", "app", "dist/index.js"),
            ("/app", "npm start", "app", "dist/index.js"),
            ("/", "start.sh", "app", "dist/index.js"),
            ("/", "notes --stdio", library, "notes/cli.py"),
            ("/app", "python -m notes.cli", library, "notes/cli.py"),
            ("/", "sh -c 'python server.py'", "", "server.py"),
            ("/", "/notes-server", "", "notes-server"),
        ] {
            let program = Program {
                command: vec![command.into()],
                folder: folder.into(),
                ..Program::default()
            };
            let found = scope(&root, &program, &[("PATH", "/opt/venv/bin")]);
            assert_eq!(found.root, root.join(expected_root), "{command}");
            assert_eq!(
                found.entry_files.iter().chain(&found.only).next().unwrap(),
                Path::new(file)
            );
            assert!(
                !found.only.contains(&"usr".into())
                    && (found.root != root || !found.only.is_empty())
            );
        }
    }
}
