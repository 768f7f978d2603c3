//! Whether a path stays under a root, however the server reads it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

const MAX_PATH_BYTES: usize = 4096;

/// The error completes "The argument ...".
pub(super) fn check(text: &str, roots: &[PathBuf], base: Option<&Path>) -> Result<(), String> {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    // A server may trim the path or decode it, so each reading has to pass.
    let mut readings = vec![text, text.trim(), &decoded];
    readings.dedup();
    readings.into_iter().try_for_each(|reading| check_reading(reading, roots, base))
}

fn check_reading(text: &str, roots: &[PathBuf], base: Option<&Path>) -> Result<(), String> {
    let mut parts = text.split(['/', '\\']);
    if text.len() > MAX_PATH_BYTES || text.contains(char::is_control) {
        return Err("is too long for a path, or holds a control character".into());
    }
    // After a symbolic link the kernel and a library take `..` to different places.
    if parts.clone().any(|part| part.trim() == "..") {
        return Err("holds `..`".into());
    }
    let path = match base {
        _ if Path::new(text).is_absolute() => PathBuf::from(text),
        None => return Err("is not an absolute path".into()),
        // A home, a variable, an option, a URL or JSON, for a server that reads it so.
        Some(_)
            if text.starts_with(['~', '$', '%', '-', '[', '{', '"', '\\'])
                || parts.next().is_some_and(|first| first.contains(':')) =>
        {
            return Err("may not be read as a relative path; start it with `./`".into());
        }
        Some(base) => base.join(text),
    };
    let path = resolved(&path).ok_or("leads through a link or a folder that cannot be followed")?;
    if roots.iter().filter_map(|root| resolved(root)).any(|root| path.starts_with(root)) {
        return Ok(());
    }
    Err("is outside the folders that the policy allows".into())
}

/// With the links followed in as much of it as exists on this machine.
fn resolved(path: &Path) -> Option<PathBuf> {
    for ancestor in path.ancestors() {
        match ancestor.canonicalize() {
            Ok(real) => return Some(real.join(path.strip_prefix(ancestor).ok()?)),
            // A write through a dangling link would create its target.
            Err(error) if error.kind() == ErrorKind::NotFound && !is_link(ancestor) => {}
            Err(_) => return None,
        }
    }
    None
}

/// A trailing slash or dot would have the link followed.
fn is_link(path: &Path) -> bool {
    path.components().collect::<PathBuf>().is_symlink()
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_paths_that_stay_under_the_root_pass() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("notes");
        fs::create_dir_all(root.join("own")).unwrap();
        symlink(folder.path(), root.join("out")).unwrap();
        symlink(root.join("own"), root.join("in")).unwrap();
        symlink(folder.path().join("missing"), root.join("dangling")).unwrap();
        let passes = |text: &str, base: Option<&Path>| {
            let text = text.replace("ROOT", root.to_str().unwrap());
            check(&text, std::slice::from_ref(&root), base).is_ok()
        };
        for text in ["ROOT", "ROOT/new/a..b.txt", "ROOT/in/a", "ROOT//./50% off"] {
            assert!(passes(text, None), "{text}");
        }
        for text in ["a.txt", "./~a", "own/10:30", ""] {
            assert!(passes(text, Some(&root)) && !passes(text, None), "{text}");
        }
        let absolute = ["ROOT-old/a", "ROOT/../a", "ROOT/%2e%2e%2fa", "ROOT/..\\a", "ROOT/a\0b"];
        let linked = ["ROOT/out/a", "ROOT/out ", "ROOT/%6fut/a", "ROOT/dangling", "ROOT/dangling/"];
        let relative = ["out/a", "~/a", "$HOME", "file:///a", "[\"/a\"]", " /a", "%2fa", "-C/"];
        for text in [&absolute[..], &linked, &relative].concat() {
            assert!(!passes(text, Some(&root)), "{text}");
        }
    }
}
