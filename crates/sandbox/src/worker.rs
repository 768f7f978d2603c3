//! Whether this process works for a client outside its container.

use std::path::PathBuf;
use std::sync::OnceLock;

/// Set in a worker only.
static ALIASES: OnceLock<Vec<(PathBuf, PathBuf)>> = OnceLock::new();

/// Makes this process a container's worker, for good.
pub fn become_worker(aliases: Vec<(PathBuf, PathBuf)>) {
    ALIASES.get_or_init(|| aliases);
}

/// Whether this process holds a container's capabilities, and so must run none of its programs.
pub fn is_worker() -> bool {
    ALIASES.get().is_some()
}

/// Pairs of another name for a folder, and the folder. What was installed on the engine's machine,
/// such as a virtual environment, knows the project by its name there.
pub fn aliases() -> &'static [(PathBuf, PathBuf)] {
    ALIASES.get().map_or(&[], Vec::as_slice)
}
