//! What `java` and `dotnet` need beside themselves.

use std::path::{Path, PathBuf};

use crate::files;

/// Empty for any other program, and for a link to one of these.
pub(super) fn parts_of(program: &Path) -> Vec<PathBuf> {
    let Some(real) = program.canonicalize().ok().filter(|_| !program.is_symlink()) else {
        return Vec::new();
    };
    // A part that is a link could lead anywhere.
    let beneath = |home: &Path, parts: &[&str]| -> Vec<PathBuf> {
        let is_inside = |part: &PathBuf| part.canonicalize().is_ok_and(|it| it.starts_with(home));
        parts.iter().map(|part| home.join(part)).filter(is_inside).collect()
    };
    match (real.parent(), real.ancestors().nth(2)) {
        (Some(home), _) if real.ends_with("dotnet") && home.join("host/fxr").is_dir() => {
            beneath(home, &["dotnet", "host", "shared"])
        }
        (_, Some(home)) if real.ends_with("bin/java") && home.join("lib/modules").is_file() => {
            [beneath(home, &["bin", "lib", "conf", "release"]), java_settings()].concat()
        }
        _ => Vec::new(),
    }
}

/// A distribution keeps a JDK's settings in /etc. Those for remote management hold passwords.
fn java_settings() -> Vec<PathBuf> {
    let is_java = |folder: &PathBuf| folder.to_string_lossy().starts_with("/etc/java");
    let all = files::children("/etc".into()).filter(is_java).flat_map(|folder| {
        walkdir::WalkDir::new(folder).into_iter().filter_entry(|it| it.file_name() != "management")
    });
    let is_setting = |file: &PathBuf| {
        let endings = ["cfg", "security", "policy", "properties", "certs", "dat"];
        file.is_file() && file.extension().is_some_and(|own| endings.iter().any(|it| own == *it))
    };
    all.flatten().map(walkdir::DirEntry::into_path).filter(is_setting).collect()
}
