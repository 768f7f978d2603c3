//! Fits a virtual environment that was made on the user's machine to a container's Python.

use std::path::{Path, PathBuf};
use std::{fs, io};

use mcpgate_model::{Gap, GapCode};
use mcpgate_sandbox::{Mount, MountMode};

use super::python_libraries;
use crate::{cache, files};

/// The name of the Python that its packages are for, such as `python3.12`.
pub(super) fn wanted_python(environment: &Path) -> Option<String> {
    let library = python_libraries(environment).next()?;
    let mut modules = walkdir::WalkDir::new(&library).max_depth(3).into_iter().flatten();
    let is_for_macos =
        modules.any(|file| file.file_name().to_string_lossy().ends_with("-darwin.so"));
    Some(library.file_name()?.to_str()?.to_owned()).filter(|_| !is_for_macos)
}

/// Mounts that cover its interpreter with `python`, and leave its packages and scripts as they are.
pub(super) fn adapt(environment: &Path, python: &Path) -> io::Result<Vec<Mount>> {
    let real = environment.canonicalize()?;
    let (bin, copy) = (real.join("bin"), cache::cache_root()?.join("venv"));
    if bin.is_symlink() {
        return Err(io::Error::other("its `bin` is a link"));
    }
    fs::create_dir_all(copy.join("bin"))?;
    let is_interpreter = |name: &str| {
        name.strip_prefix("python")
            .is_some_and(|version| version.chars().all(|it| it.is_ascii_digit() || it == '.'))
    };
    let (interpreters, scripts): (Vec<_>, Vec<_>) = files::all_files(&bin)
        .partition(|file| is_interpreter(&file.file_name().to_string_lossy()));
    for interpreter in interpreters {
        files::link(python, &copy.join("bin").join(interpreter.file_name()))?;
    }
    files::copy(&real, scripts.into_iter(), &copy)?;

    let settings = files::read_beneath(&real, "pyvenv.cfg")?;
    let kept = settings.lines().find(|line| line.starts_with("include-system-site-packages"));
    let home = python.parent().unwrap_or(python).display();
    fs::write(copy.join("pyvenv.cfg"), format!("home = {home}\n{}\n", kept.unwrap_or_default()))?;
    let cover = |name| Mount {
        source: copy.join(name),
        target: real.join(name),
        mode: MountMode::ReadOnly,
    };
    Ok(["bin", "pyvenv.cfg"].map(cover).into())
}

/// It does not block: the server may not need the environment, and says so itself if it does.
pub(super) fn unused(environment: &Path, cause: &str) -> Gap {
    let name = environment.file_name().map(PathBuf::from).unwrap_or_default();
    let message = format!(
        "the project's `{}` was not used, because {cause}; add `--install` to install its packages in the container",
        name.display()
    );
    Gap::new(GapCode::EnvironmentUnused, message)
}
