//! The digest of a server's files, which ties an attestation to what is deployed.
//!
//! A report's `code` digest will not do. It covers only the source that the analysis read, which
//! depends on the command and the rules, and leaves out built files, manifests and lock files. This
//! one depends on the files alone. It cannot take every one of them, since reports, logs and the
//! attestation itself are written among them. A change to the lists here changes the digests in
//! documents that were signed, so they are shared with no other code.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use mcpgate_core_analysis::{Analysis, is_source};
use mcpgate_model::{Failure, Progress, UsageError};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::program::Prepared;
use crate::target::Target;
use crate::{files, install};

pub const NO_IMAGES: &str = "an attestation is for a folder or a package, not for an image";
const MAX_BYTES: u64 = 2 << 30;
/// Code that the analysis does not read.
const CODE_ENDINGS: &[&str] = &[
    "sh", "bash", "bat", "cmd", "ps1", "pyc", "pyd", "pyw", "pyz", "pth", "so", "dylib", "dll",
    "exe", "node", "wasm", "jar", "class", "rb", "php", "pl", "lua", "c", "cc", "cpp", "h", "whl",
];
/// Scripts, and the programs of Linux and macOS.
const PROGRAM_STARTS: &[&[u8]] = &[b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
/// They say what is installed, built or started.
const MANIFESTS: &[&str] = &[
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "deno.json",
    "deno.lock",
    "tsconfig.json",
    "pyproject.toml",
    "setup.cfg",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "Pipfile",
    "Pipfile.lock",
    "Cargo.toml",
    "Cargo.lock",
    "go.mod",
    "go.sum",
    "go.work",
    "server.json",
];
/// What tools and systems leave among a project's files.
const LITTER_ENDINGS: &[&str] = &[".egg-info", ".DS_Store", ".tsbuildinfo", ".log"];

/// The digest of `target`, a server's folder or a package, to compare with the `attested` one. That
/// says how far the digest reaches: `DIGEST+2` starts two folders up, where the server's shared
/// code is. Only a package needs the jail, for its install.
pub async fn code_digest(
    target: &str,
    attested: &str,
    progress: Progress<'_>,
) -> Result<String, UsageError> {
    let digest = match Target::parse(target)? {
        Target::Folder(folder) => {
            let height = attested.split_once('+').and_then(|(_, height)| height.parse().ok());
            of_folder(&folder, height.unwrap_or(0))
        }
        Target::Image(_) => return Err(UsageError(NO_IMAGES.into())),
        Target::Package(package) => match install::package(&package, &[], None, progress).await {
            Ok(prepared) => of_package(&prepared),
            Err(Failure::Usage(error)) => return Err(error),
            Err(Failure::Gap(gap)) => return Err(UsageError(gap.message)),
        },
    };
    digest.map_err(|error| UsageError(format!("cannot digest the files of `{target}`: {error}")))
}

/// During an audit.
pub fn files_digest(prepared: &Prepared, analysis: &Analysis) -> io::Result<String> {
    if prepared.image_digest().is_some() {
        return Err(io::Error::other(NO_IMAGES));
    }
    if prepared.release.is_some() {
        return of_package(prepared);
    }
    let own = &prepared.scope.part.folder;
    let holds_all =
        |folder: &Path| analysis.sources.paths().all(|path| Path::new(path).starts_with(folder));
    let height = own.ancestors().position(holds_all).unwrap_or_default();
    of_folder(&files::joined(&prepared.scope.root, own), height)
}

fn of_folder(folder: &Path, height: usize) -> io::Result<String> {
    let Some(root) = folder.ancestors().nth(height).filter(|root| !files::holds_home(root)) else {
        return Err(io::Error::other("the code that it shares is not in the folders above it"));
    };
    let digest = of_files(root, &covered(root)?)?;
    // Otherwise one server of a workspace would pass for another.
    let own = files::slashed(folder.strip_prefix(root).unwrap_or(folder));
    Ok(match height {
        0 => digest,
        _ => format!("{}+{height}", mcpgate_model::digest([digest, own])),
    })
}

/// An npm package has a folder of its own. A Python one lists its files.
fn of_package(prepared: &Prepared) -> io::Result<String> {
    let root = &prepared.scope.root;
    let is_details = |path: &Path| path.extension().is_some_and(|ending| ending == "dist-info");
    let Some(details) = prepared.scope.only.iter().find(|path| is_details(path)) else {
        return of_files(root, &covered(root)?);
    };
    let record = files::read_beneath(root, details.join("RECORD"))?;
    let listed = record.lines().filter_map(|line| line.rsplitn(3, ',').last());
    // The rest is written by the installer, and differs from one machine to the next.
    let is_own = |path: &PathBuf| {
        path.components().all(|it| matches!(it, Component::Normal(name) if name != "__pycache__"))
            && (!path.starts_with(details)
                || ["METADATA", "entry_points.txt"].iter().any(|name| path.ends_with(name)))
    };
    let own = listed.map(|name| PathBuf::from(name.trim_matches('"'))).filter(is_own);
    of_files(root, &own.map(|path| root.join(path)).filter(|path| path.is_file()).collect())
}

fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    MANIFESTS.contains(&&*name) || name.starts_with("requirements") && name.ends_with(".txt")
}

fn is_code(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    is_source(&path.to_string_lossy()) || CODE_ENDINGS.iter().any(|known| ending == *known)
}

fn is_program(path: &Path) -> bool {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).is_ok()
        && PROGRAM_STARTS.iter().any(|mark| start.starts_with(mark))
}

fn is_left_out(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    // A marker file must not hide a module that can be imported.
    let is_module = || {
        let mut names =
            fs::read_dir(entry.path()).into_iter().flatten().flatten().map(|it| it.file_name());
        names.any(|it| {
            ["__init__.", "index.", "package.json"]
                .iter()
                .any(|start| it.to_string_lossy().starts_with(start))
        })
    };
    // `harden` writes it after the audit, and it runs outside the server.
    let is_from_harden = name == "run.sh" && entry.path().with_file_name("profile.json").is_file();
    is_from_harden
        || files::is_private(entry)
        || files::is_bulky(entry) && !is_module()
        || LITTER_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Code, manifests and links wherever they are, and the data that lies with code in a subfolder.
fn covered(root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let (mut covered, mut data) = (BTreeSet::new(), Vec::new());
    let (mut projects, mut code_folders) = (BTreeSet::from([root.to_owned()]), BTreeSet::new());
    for entry in WalkDir::new(root).min_depth(1).into_iter().filter_entry(|it| !is_left_out(it)) {
        let entry = entry?;
        let (kind, path) = (entry.file_type(), entry.into_path());
        let folder = path.parent().unwrap_or(root).to_owned();
        if !kind.is_file() {
            covered.extend(kind.is_symlink().then_some(path));
        } else if is_manifest(&path) {
            projects.insert(folder);
            covered.insert(path);
        } else if is_code(&path) || is_program(&path) {
            code_folders.insert(folder);
            covered.insert(path);
        } else {
            data.push(path);
        }
    }
    let lies_with_code = |path: &PathBuf| {
        let mut inner = path.ancestors().take_while(|folder| !projects.contains(*folder));
        inner.any(|folder| code_folders.contains(folder))
    };
    covered.extend(data.into_iter().filter(lies_with_code));
    Ok(covered)
}

fn of_files(root: &Path, paths: &BTreeSet<PathBuf>) -> io::Result<String> {
    let sizes = paths.iter().filter_map(|path| Some(path.symlink_metadata().ok()?.len()));
    if sizes.fold(0, u64::saturating_add) > MAX_BYTES {
        return Err(io::Error::other("they are larger than 2 GiB"));
    }
    let mut lines = Vec::new();
    for path in paths {
        let name = files::slashed(path.strip_prefix(root).unwrap_or(path));
        let content =
            content(path).map_err(|error| io::Error::other(format!("{name}: {error}")))?;
        lines.push([name, content]);
    }
    lines.sort();
    Ok(mcpgate_model::digest(lines.concat()))
}

/// A link is never followed.
fn content(path: &Path) -> io::Result<String> {
    if path.is_symlink() {
        return Ok(format!("-> {}", files::slashed(&fs::read_link(path)?)));
    }
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, name: &str, text: &str) {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }

    fn project() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for name in ["main.py", "src/tools.py", "apps/a/package.json", "apps/a/index.js"] {
            write(folder.path(), name, "1");
        }
        write(folder.path(), ".venv/pyvenv.cfg", "");
        write(folder.path(), "cache/CACHEDIR.TAG", "");
        folder
    }

    fn counts(name: &str, text: &str) -> bool {
        let (same, changed) = (project(), project());
        write(changed.path(), name, text);
        of_folder(same.path(), 0).unwrap() != of_folder(changed.path(), 0).unwrap()
    }

    #[test]
    fn what_can_run_or_lies_with_code_counts() {
        for name in [
            "main.py",
            "json.py",
            "tests/helper.py",
            ".hidden/a.js",
            "dist/index.js",
            "types.d.ts",
            "native.so",
            "uv.lock",
            "requirements-dev.txt",
            "src/prompts/system.md",
            "cache/__init__.py",
            "cache/__init__.pyc",
            "cache/package.json",
            "run.sh",
        ] {
            assert!(counts(name, "2"), "{name}");
        }
        assert!(counts("start", "#!/bin/sh"));
    }

    #[test]
    fn outputs_secrets_and_installs_do_not_count() {
        for name in [
            "report.json",
            "out/mcp-attestation.json",
            "apps/a/report.json",
            "README.md",
            ".env",
            ".git/hooks/a.sh",
            "node_modules/a/index.js",
            ".venv/bin/activate_this.py",
            "src/__pycache__/tools.pyc",
            "src/a.egg-info/PKG-INFO",
        ] {
            assert!(!counts(name, "2"), "{name}");
        }
    }

    #[test]
    fn what_harden_writes_does_not_count() {
        let folder = project();
        let before = of_folder(folder.path(), 0).unwrap();
        write(folder.path(), "deploy/run.sh", "#!/bin/sh");
        write(folder.path(), "deploy/profile.json", "{}");
        write(folder.path(), "deploy/compose.yaml", "{}");
        assert_eq!(of_folder(folder.path(), 0).unwrap(), before);
    }

    #[test]
    fn a_digest_that_starts_higher_covers_shared_code_and_names_the_server() {
        let folder = project();
        let digest = |server: &str, height| of_folder(&folder.path().join(server), height).unwrap();
        let before = (digest("apps/a", 0), digest("apps/a", 2));
        assert!(before.1.ends_with("+2"));
        assert_ne!(digest("apps/b", 2), before.1);
        write(folder.path(), "src/tools.py", "2");
        assert_eq!(digest("apps/a", 0), before.0);
        assert_ne!(digest("apps/a", 2), before.1);
    }
}
