//! Finds where a version manager keeps a runtime by looking, for when its programs may not be asked.

use std::path::{Path, PathBuf};

/// Relative to the folder of a manager's shims: pyenv and nodenv, asdf and mise, Volta, rustup.
const VERSION_FOLDERS: [&str; 7] = [
    "../versions",
    "../installs/python",
    "../installs/nodejs",
    "../installs/node",
    "../tools/image/node",
    "../../rustup/toolchains",
    "../../.rustup/toolchains",
];

/// The real program behind `file`: the installed one of `version`, else the newest.
pub(crate) fn behind_shim(file: &Path, version: Option<&str>) -> Option<PathBuf> {
    let (shims, name) = (file.parent()?, file.file_name()?);
    let installs = VERSION_FOLDERS
        .iter()
        .filter_map(|versions| shims.join(versions).canonicalize().ok()?.read_dir().ok());
    let programs = installs.flatten().flatten().map(|install| {
        let label = install.file_name().to_string_lossy().into_owned();
        let numbers: Vec<u32> =
            label.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
        let is_wanted =
            version.is_some_and(|version| format!("{label}.").starts_with(&format!("{version}.")));
        (is_wanted, numbers, install.path().join("bin").join(name))
    });
    programs.filter(|(.., program)| program.is_file()).max().map(|(.., program)| program)
}

/// The folder that holds a compiler's `bin`.
pub(crate) fn root_of(compiler: &Path) -> Option<PathBuf> {
    let is_proxy = compiler.with_file_name("rustup").exists();
    let real = is_proxy.then(|| behind_shim(compiler, None)).flatten();
    Some(real.or_else(|| compiler.canonicalize().ok())?.ancestors().nth(2)?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wanted_or_else_the_newest_install_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for file in [
            "pyenv/shims/python3",
            "pyenv/versions/3.9.1/bin/python3",
            "pyenv/versions/3.12.4/bin/python3",
            "cargo/bin/rustc",
            "cargo/bin/rustup",
            "rustup/toolchains/1.95.0-x/bin/rustc",
            "go/bin/go",
        ] {
            std::fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            std::fs::write(top.join(file), "").unwrap();
        }
        let python = |version| behind_shim(&top.join("pyenv/shims/python3"), version).unwrap();
        assert_eq!(python(None), top.join("pyenv/versions/3.12.4/bin/python3"));
        assert_eq!(python(Some("3.9")), top.join("pyenv/versions/3.9.1/bin/python3"));
        let root = |compiler| root_of(&top.join(compiler)).unwrap();
        assert_eq!(root("cargo/bin/rustc"), top.join("rustup/toolchains/1.95.0-x"));
        assert_eq!(root("go/bin/go"), top.join("go"));
    }
}
