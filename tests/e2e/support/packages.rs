//! Packages that tests use, fetched once into the target folder and without their scripts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Run, repository};

/// A folder for `PYTHONPATH`.
pub(crate) fn python(requirements: &str) -> PathBuf {
    installed(requirements, |requirements, folder| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--target"]).arg(folder);
        Run::of(pip.arg("--requirement").arg(requirements)).exits(0);
    })
}

/// A folder for `PIP_FIND_LINKS`.
pub(crate) fn wheels(requirements: &str) -> PathBuf {
    installed(requirements, |requirements, folder| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "download", "--quiet", "--dest"]).arg(folder);
        Run::of(pip.arg("--requirement").arg(requirements)).exits(0);
    })
}

/// A folder that holds `node_modules`.
pub(crate) fn node(manifest: &str) -> PathBuf {
    installed(manifest, |manifest, folder| {
        fs::copy(manifest, folder.join("package.json")).unwrap();
        let mut npm = Command::new("npm");
        Run::of(npm.args(["install", "--ignore-scripts", "--no-audit", "--prefix"]).arg(folder))
            .exits(0);
    })
}

fn installed(list: &str, install: impl FnOnce(&Path, &Path)) -> PathBuf {
    let list = repository().join(list);
    let digest = mcpgate_model::digest([fs::read(&list).unwrap()]);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("packages-{}", &digest[..8]));
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("installed").exists() {
        fs::create_dir_all(&folder).unwrap();
        install(&list, &folder);
        fs::write(folder.join("installed"), "").unwrap();
    }
    folder
}
