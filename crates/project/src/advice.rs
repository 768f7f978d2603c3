//! What a first config and a CI job have to say about a project.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Rules, survey};

use crate::build_file::BuildFile;
use crate::discover::Search;
use crate::files;
use crate::manifest::Manifest;

/// Folders whose servers are there to be looked at or copied. Tests and `examples` are never searched.
const SIDE_FOLDERS: [&str; 6] = ["sample", "demo", "demos", "template", "templates", "playground"];
/// It also runs what was built for an older Java.
const JAVA_IMAGE: &str = "eclipse-temurin:25-jre";
const DOTNET_IMAGE: &str = "mcr.microsoft.com/dotnet/aspnet";
const DOTNET_VERSION: &str = "10.0";

#[derive(Default)]
pub struct Advice {
    /// From the folder that was looked at, with forward slashes.
    pub exclude: Vec<String>,
    pub builds: Vec<Build>,
}

/// How to build a server whose toolchain mcpgate's image lacks.
pub struct Build {
    /// From the folder that was looked at, with forward slashes. Empty for that itself.
    pub folder: String,
    pub command: String,
    /// One with the runtime that the built server needs.
    pub image: Option<String>,
}

pub fn advise(top: &Path, rules: &Rules) -> Advice {
    let search = Search { rules, is_named: false, exclude: &[], started_in: |_| Vec::new() };
    let servers = search.server_folders(top, &survey(top, rules), || true);
    let own: Vec<_> = servers.iter().filter(|folder| side_folder(folder).is_none()).collect();
    // Where all are examples, they are what the repository is for.
    let (mut exclude, own): (Vec<_>, _) = match own.is_empty() {
        true => (Vec::new(), servers.iter().collect()),
        false => (servers.iter().filter_map(|folder| side_folder(folder)).collect(), own),
    };
    exclude.dedup();
    Advice { exclude, builds: own.into_iter().filter_map(|folder| build(top, folder)).collect() }
}

fn side_folder(folder: &Path) -> Option<String> {
    let is_side = |name| SIDE_FOLDERS.iter().any(|side| name == *side);
    let depth = folder.iter().position(is_side)?;
    Some(files::slashed(&folder.iter().take(depth + 1).collect::<PathBuf>()))
}

fn build(top: &Path, folder: &Path) -> Option<Build> {
    let path = files::joined(top, folder);
    let manifest = Manifest::read(&path);
    let (command, image) = match &manifest.build_file {
        Some(file) => (file.build_command(&path), Some(image(file))),
        None if manifest.go_module.is_some() => {
            ("CGO_ENABLED=0 go build -o bin/ ./...".into(), None)
        }
        None if !manifest.cargo.is_null() => {
            ("cargo build --release --target-dir target".into(), None)
        }
        None => return None,
    };
    Some(Build { folder: files::slashed(folder), command, image })
}

fn image(file: &BuildFile) -> String {
    if !file.0.is_dotnet() {
        return JAVA_IMAGE.into();
    }
    let named = file.0.text.split_once("<TargetFramework>net").map_or("", |(_, rest)| rest);
    let version = named.split(|it: char| !it.is_ascii_digit() && it != '.').next();
    format!("{DOTNET_IMAGE}:{}", version.filter(|it| !it.is_empty()).unwrap_or(DOTNET_VERSION))
}
