//! Decides how much of this machine a config's script may see. The config may be hostile, so it gets
//! a folder shown only when that is the project of a script that is an MCP server.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use mcpgate_model::{Failure, Gap, GapCode};
use mcpgate_project::cache::{self, Installed};
use mcpgate_project::files;
use mcpgate_project::manifest::{Manifest, inline_metadata};
use mcpgate_project::workspace::project_root;
use regex::bytes::Regex;

use super::rules::{PATTERNS, RULES};

const MANIFESTS: [&str; 6] =
    ["package.json", "pyproject.toml", "requirements.txt", "setup.py", "Cargo.toml", "go.mod"];
const MAX_PROGRAM_BYTES: u64 = 256 << 20;

pub(crate) fn has_manifest(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
}

/// Whether a folder holds a bit of everything. `~/bin` and `~/.config/app` do, `~/code/app` does not.
fn is_crowded(folder: &Path) -> bool {
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let home = std::env::home_dir().map(real);
    let inside = home.as_ref().and_then(|home| folder.strip_prefix(home).ok());
    let is_hidden = inside.is_some_and(|path| path.to_string_lossy().starts_with('.'));
    let is_shallow = inside.is_some_and(|path| path.iter().count() == 1);
    files::holds_home(folder)
        || real(std::env::temp_dir()).starts_with(folder)
        || PATTERNS.crowded_folder.is_match(&files::slashed(folder))
        || is_hidden && is_shallow
        || (is_hidden || is_shallow) && !has_manifest(folder)
}

fn may_be_shown(folder: &Path) -> bool {
    !is_crowded(folder) && !is_crowded(&project_root(folder))
}

pub(super) fn is_server_project(folder: &Path) -> bool {
    may_be_shown(folder) && Manifest::read(folder).says_server()
}

/// The project of a script whose links are resolved. `None` for one that lies loose.
pub(super) fn of(script: &Path) -> Option<PathBuf> {
    let own = script.parent()?;
    let mut above = own.ancestors().take_while(|folder| !files::holds_home(folder));
    let declared =
        above.find(|folder| has_manifest(folder)).filter(|folder| is_server_project(folder));
    declared.or(Some(own).filter(|folder| may_be_shown(folder))).map(Path::to_owned)
}

/// Why a file must not be run or quoted, if so. `is_source` says that its name makes it code.
pub(crate) fn objection(file: &Path, is_source: bool) -> Option<&'static str> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)mcp|modelcontextprotocol|tools/list").expect("the pattern is valid")
    });
    if PATTERNS.secret_folder.is_match(&files::slashed(file)) {
        return Some("it lies in a folder of secrets");
    }
    let Ok(bytes) = read(file) else { return Some("it cannot be read") };
    if !is_source && !bytes.starts_with(b"#!") && !bytes.starts_with(b"\x7fELF") {
        return Some("it is neither a script nor a Linux program");
    }
    let is_declared = || of(file).is_some_and(|project| is_server_project(&project));
    (!SIGN.is_match(&bytes) && !is_declared()).then_some("neither it nor its project mentions MCP")
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_PROGRAM_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The clients' configs in a project, and in the workspace that it belongs to.
pub(crate) fn configs_in(project: &Path) -> Vec<PathBuf> {
    let workspace = project_root(project);
    let folders = project.ancestors().take_while(|folder| folder.starts_with(&workspace));
    let all = folders.flat_map(|folder| RULES.names.configs.iter().map(|name| folder.join(name)));
    all.filter_map(|path| path.canonicalize().ok()).collect()
}

/// A folder that holds a copy of the script, if there is one, and nothing else of the user's.
pub(crate) async fn lone_script_project(
    script: Option<&Path>,
    requirements: &[String],
) -> Result<Installed, Failure> {
    let failed = |error: io::Error| {
        Gap::new(GapCode::InstallFailed, format!("the script could not be copied: {error}"))
    };
    let bytes = script.map(read).transpose().map_err(failed)?.unwrap_or_default();
    let above = script.into_iter().flat_map(Path::ancestors);
    let modules = above.map(|folder| folder.join("node_modules")).find(|it| it.is_dir());
    let paths = script.into_iter().chain(modules.as_deref()).map(files::slashed);
    // A fixed place keeps the paths in a report the same from run to run.
    let key = ["script".to_owned(), mcpgate_model::digest([&bytes])].into_iter().chain(paths);
    let fill = |folder: &Path| {
        if let Some(name) = script.and_then(Path::file_name) {
            fs::write(folder.join(name), &bytes)?;
            files::make_executable(&folder.join(name))?;
        }
        if !requirements.is_empty() {
            fs::write(folder.join("requirements.txt"), requirements.join("\n"))?;
        }
        modules.iter().try_for_each(|modules| files::link(modules, &folder.join("node_modules")))
    };
    let key = key.chain(requirements.iter().cloned()).collect();
    cache::entry(Some(key), async |folder| Ok(fill(folder).map_err(failed)?)).await
}

/// The dependencies that a Python script declares in its header, as PEP 723 has it.
pub(crate) fn inline_requirements(script: &Path) -> Vec<String> {
    let table = inline_metadata(script);
    let listed = table["dependencies"].as_array().into_iter().flatten();
    listed.filter_map(|line| line.as_str().map(str::to_owned)).collect()
}
