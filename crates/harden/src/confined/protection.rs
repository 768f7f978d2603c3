//! Keeps things from a server that may write the folder around them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_model::UsageError;
use mcpgate_sandbox::{Mount, MountMode, Spec};

use super::roots::real;

/// Covers each file that the server could otherwise see.
pub(super) fn protect(
    protected: &[PathBuf],
    spec: &mut Spec,
    warnings: &mut Vec<String>,
) -> Result<(), UsageError> {
    for named in protected {
        let (path, name) = (real(named), named.display());
        let refuse = |cause| {
            UsageError(format!(
                "{name} cannot be kept from the server, as {cause}; keep it outside the folders that the server may write"
            ))
        };
        if links_on_the_way(named).iter().any(|link| is_writable(link, &spec.mounts)) {
            return Err(refuse("the server could replace a link on the way to it"));
        }
        if is_writable(&path, &spec.mounts) {
            if !path.exists() {
                return Err(refuse("it does not exist yet"));
            }
            pin_folders_above(&path, &mut spec.mounts);
            warnings.push(format!(
                    "{name} lies in a folder that the server may write; it is out of the server's reach only until you delete it or save it anew, so better keep it elsewhere"
                ));
        }
        if spec.mounts.iter().any(|mount| path.starts_with(&mount.target)) {
            spec.hidden.push(path);
        }
    }
    Ok(())
}

pub(super) fn shared(path: &Path) -> Mount {
    Mount { mode: MountMode::Shared, ..Mount::in_place(path) }
}

/// The innermost mount decides.
pub(super) fn is_writable(path: &Path, mounts: &[Mount]) -> bool {
    let around = mounts.iter().filter(|mount| path.starts_with(&mount.target));
    around.max_by_key(|mount| &mount.target).is_some_and(|mount| mount.mode == MountMode::Shared)
}

/// A mount point cannot be renamed. Any other folder above `path` could be, to put a new one there.
pub(super) fn pin_folders_above(path: &Path, mounts: &mut Vec<Mount>) {
    for folder in path.ancestors().skip(1) {
        if is_writable(folder, mounts) && mounts.iter().all(|mount| mount.target != folder) {
            mounts.push(shared(folder));
        }
    }
}

/// Where each link that is followed in opening `path` really lies.
pub(super) fn links_on_the_way(path: &Path) -> BTreeSet<PathBuf> {
    let (mut links, mut pending) = (BTreeSet::new(), Vec::from_iter(std::path::absolute(path)));
    while let Some(path) = pending.pop() {
        for step in path.ancestors() {
            if let (Ok(target), Some(above), Some(name)) =
                (fs::read_link(step), step.parent().map(real), step.file_name())
                && links.insert(above.join(name))
            {
                pending.push(above.join(target));
            }
        }
    }
    links
}
