//! Works out the command that starts a folder's server.

use std::path::{Path, PathBuf};

use crate::files;
use crate::manifest::{self, Manifest};
use crate::program::{BUILT, Program};

/// Runs a file that only defines a server, as `mcp run` would, and one that starts itself, as it is.
const RUN_PYTHON_FILE: &str = "import runpy, sys
names = runpy.run_path(sys.argv.pop(1), run_name='__main__').values()
[n for n in names if type(n).__name__ in ('FastMCP', 'MCPServer')][0].run()";

fn words<const N: usize>(words: [&str; N]) -> Option<Vec<String>> {
    Some(words.map(str::to_owned).to_vec())
}

/// What is known of a server's folder.
pub(super) struct Found<'a> {
    /// Where its files are on the host.
    pub(super) files: &'a Path,
    pub(super) manifest: &'a Manifest,
    /// The file that creates the server.
    pub(super) entry: &'a str,
    /// The program that an install has for running TypeScript.
    pub(super) typescript: Option<&'a str>,
}

impl Found<'_> {
    pub(super) fn command(&self, program: &mut Program) -> Option<Vec<String>> {
        let Self { files, manifest, entry, .. } = *self;
        let built = || manifest.build_file.as_ref()?.start_command(files);
        let mut command = match entry.rsplit('.').next().unwrap_or_default() {
            "py" => python(files, manifest, entry, program),
            "go" | "rs" => compiled(files, manifest),
            "java" | "kt" | "cs" => built(),
            "" => node(self)
                .or_else(|| python(files, manifest, entry, program))
                .or_else(|| compiled(files, manifest))
                .or_else(built),
            _ => node(self),
        }?;
        let main = manifest.other_node_program().filter(|file| files.join(file).is_file());
        program.fallback = main.and_then(|file| words(["node", file]));
        for command in program.fallback.iter_mut().chain([&mut command]) {
            command.extend(manifest.registry_arguments());
        }
        Some(command)
    }
}

fn node(&Found { files, manifest, entry, typescript }: &Found) -> Option<Vec<String>> {
    let is_typescript =
        |file: &str| [".ts", ".mts", ".tsx"].iter().any(|ending| file.ends_with(ending));
    let run = |file: &str| match () {
        () if !files.join(file).is_file() => None,
        () if typescript.is_some() && is_for_bun(files, file) => words(["bun", file]),
        () if !is_typescript(file) => words(["node", file]),
        () if let Some(runner) = typescript => words([runner, file]),
        () if files.ancestors().any(|folder| folder.join("node_modules/.bin/tsx").exists()) => {
            words(["tsx", file])
        }
        // Node 22 and later run TypeScript themselves.
        () => words(["node", "--experimental-strip-types", file]),
    };
    let start = || {
        let script = manifest.package["scripts"]["start"].as_str()?;
        let is_simple = !script.contains(['&', '|', ';', '$', '=', '<', '>', '`', '*']);
        let command = shlex::split(script)
            .filter(|_| is_simple)
            .or_else(|| words(["sh", "-c", script, "sh"]))?;
        let is_unbuilt =
            |word: &String| word.ends_with(".js") && is_simple && !files.join(word).exists();
        (!command.iter().any(is_unbuilt)).then_some(command)
    };
    let own = manifest.node_program().and_then(run).or_else(start);
    own.or_else(|| run(manifest.package["main"].as_str()?)).or_else(|| run(entry))
}

/// Runs the module that creates the server, for a package whose executable is something else.
pub(super) fn python_module(files: &Path, entry: &str) -> Option<Vec<String>> {
    let module = entry.strip_suffix(".py")?;
    let package = module.rsplit_once('/').map(|(package, _)| package);
    let runnable = package.filter(|it| files.join(it).join("__main__.py").is_file());
    words(["python3", "-m", &runnable.unwrap_or(module).replace('/', ".")])
}

fn is_for_bun(files: &Path, file: &str) -> bool {
    let text = files::read_beneath(files, file).unwrap_or_default();
    text.starts_with("#!/usr/bin/env bun")
        || text.lines().take(2).any(|line| line.starts_with("// @bun"))
}

fn python(
    files: &Path,
    manifest: &Manifest,
    entry: &str,
    program: &mut Program,
) -> Option<Vec<String>> {
    let script = manifest.python_script().and_then(|reference| reference.split_once(':'));
    // The folder above the outermost package, from which the entry file can be imported.
    let is_package = |folder: &&Path| {
        files.join(folder).join("__init__.py").is_file() && *folder != Path::new("")
    };
    let folder = Path::new(entry).parent().unwrap_or(Path::new(""));
    let top = folder.ancestors().find(|folder| !is_package(folder)).unwrap_or(Path::new(""));
    let search = [Path::new(BUILT), top, Path::new("src"), Path::new("")]
        .into_iter()
        .filter(|path| files.join(path).is_dir());
    let search: Vec<PathBuf> = search.map(|path| program.folder.join(path)).collect();
    program.environment.insert(
        "PYTHONPATH".into(),
        std::env::join_paths(search).ok()?.to_string_lossy().into_owned(),
    );

    if let Some((module, function)) = script {
        let (module, function) = (module.trim(), function.split_whitespace().next()?);
        let name = function.split('.').next()?;
        return words([
            "python3",
            "-c",
            &format!("import sys; from {module} import {name}; sys.exit({function}())"),
        ]);
    }
    let text = files::read_beneath(files, entry).ok()?;
    let module = |path: &Path| {
        path.strip_prefix(top)
            .unwrap_or(path)
            .with_extension("")
            .to_string_lossy()
            .replace('/', ".")
    };
    let starts_itself =
        text.contains("__main__") || text.contains("run(") || text.contains("sys.stdin");
    let launcher = ["main.py", "__main__.py"]
        .map(|name| folder.join(name))
        .into_iter()
        .find(|file| files.join(file).is_file());
    match launcher.filter(|_| !starts_itself || is_package(&folder)) {
        Some(file) if is_package(&folder) => words(["python3", "-m", &module(&file)]),
        Some(file) => words(["python3", &file.to_string_lossy()]),
        None if !starts_itself => words(["python3", "-c", RUN_PYTHON_FILE, entry]),
        None if is_package(&folder) => words(["python3", "-m", &module(Path::new(entry))]),
        None => words(["python3", entry]),
    }
}

/// The newest of the places where Cargo, `go build` and `--install` leave the program.
fn compiled(files: &Path, manifest: &Manifest) -> Option<Vec<String>> {
    let crate_name = [&manifest.cargo["bin"][0]["name"], &manifest.cargo["package"]["name"]]
        .into_iter()
        .find_map(|name| name.as_str());
    let module = manifest
        .go_module
        .as_deref()
        .and_then(|text| text.lines().find_map(|line| line.strip_prefix("module ")));
    let name = crate_name.or_else(|| module?.trim().rsplit('/').next())?;
    let built = files.join(BUILT).join("bin").read_dir().into_iter().flatten().flatten();
    let built: Vec<_> =
        built.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    if let Some(program) = manifest::likeliest(built.iter().map(|name| (name.as_str(), name)), name)
    {
        return words([&format!("./{BUILT}/bin/{program}")]);
    }
    let places =
        ["target/release/", "target/debug/", "bin/", ""].map(|folder| format!("./{folder}{name}"));
    let age = |place: &String| {
        files.join(place).metadata().ok().filter(|file| file.is_file())?.modified().ok()
    };
    places.into_iter().filter(|place| age(place).is_some()).max_by_key(age).map(|place| vec![place])
}
