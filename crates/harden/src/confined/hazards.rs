//! Places whose grant would undo the jail. These lists catch a slip; they do not replace a review.

use std::path::{Path, PathBuf};

use mcpgate_project::files;
use mcpgate_sandbox::world::{SECRETS, STARTUP_FILES};

use super::roots::real;

/// Other processes, devices, and the sockets of the machine's services.
const MACHINE: &[&str] = &["/proc", "/sys", "/dev", "/run", "/boot"];
/// A part of one may be shown, but not the whole.
const TOO_WIDE: &[&str] = &["/etc", "/home", "/tmp", "/usr", "/var/lib", "/var/tmp"];
const RUN_BY_THE_SYSTEM: &[&str] =
    &["/bin", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/sbin", "/usr", "/var/spool"];
/// In the home folder, beside the shells' start-up files.
const RUN_BY_THE_USER: &[&str] = &[
    ".bash_aliases",
    ".cache/mcpgate",
    ".cargo/bin",
    ".claude",
    ".claude.json",
    ".config/Claude",
    ".config/Code",
    ".config/autostart",
    ".config/environment.d",
    ".config/fish",
    ".config/git",
    ".config/mcpgate",
    ".config/systemd",
    ".cursor",
    ".gitconfig",
    ".local/bin",
    ".local/lib",
    ".local/share/applications",
    ".nvm",
    ".pyenv",
    ".ssh",
    ".zshenv",
    "bin",
];
const CREDENTIALS: &[&str] = &[".azure", ".config/gcloud", ".docker", ".gnupg", ".ssh"];

/// Why the server may not even see `path`.
pub(super) fn of_showing(path: &Path, home: &Path) -> Option<String> {
    if home.starts_with(path) {
        return Some("it holds your whole home folder".into());
    }
    if let Some(wide) = TOO_WIDE.iter().find(|wide| Path::new(wide).starts_with(path)) {
        return Some(format!("it holds all of {wide}"));
    }
    if overlap(path, files::usual_key().filter(|key| key.exists()).into_iter()).is_some() {
        return Some("it holds the key that signs attestations".into());
    }
    // Desktops mount removable disks there.
    let is_disk = path.parent().is_some_and(|above| above.starts_with("/run/media"));
    let machine = MACHINE.iter().find(|folder| path.starts_with(folder) && !is_disk)?;
    Some(format!("{machine} leads to the machine's processes, devices or services"))
}

/// Why the server may not change `path`.
pub(super) fn of_writing(path: &Path, home: &Path) -> Option<String> {
    let own = RUN_BY_THE_USER.iter().chain(STARTUP_FILES).map(|name| home.join(name));
    let git = path.ancestors().filter(|above| above.ends_with(".git")).map(Path::to_owned);
    let run = overlap(path, RUN_BY_THE_SYSTEM.iter().map(PathBuf::from).chain(own).chain(git))?;
    Some(format!("what is written to {} is run outside the jail", run.display()))
}

/// Credentials that the server can read if it sees `path`.
pub(super) fn credentials_in(path: &Path, home: &Path) -> Option<PathBuf> {
    let files = SECRETS.iter().filter_map(|secret| secret.name.strip_prefix("~/"));
    let own = CREDENTIALS.iter().copied().chain(files).map(|name| home.join(name));
    let system = ["/etc/shadow", "/etc/ssh", "/etc/ssl/private"].map(PathBuf::from);
    overlap(path, own.chain(system).filter(|place| place.exists()))
}

/// Start-up files are often links into a folder of dotfiles.
fn overlap(path: &Path, mut places: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    places.find(|place| {
        [place, &real(place)].iter().any(|it| it.starts_with(path) || path.starts_with(it))
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn wide_places_are_not_shown_and_what_is_run_is_not_written() {
        let home = Path::new("/people/me");
        let verdict = |path| match Path::new(path) {
            path if of_showing(path, home).is_some() => "hidden",
            path if of_writing(path, home).is_some() => "read",
            _ => "written",
        };
        for path in ["/", "/people", "/people/me", "/etc", "/var", "/run/a.sock", "/proc/1"] {
            assert_eq!(verdict(path), "hidden", "{path}");
        }
        for path in ["/etc/app", "/app/.git/hooks", "/people/me/.config", "/people/me/.ssh/config"]
        {
            assert_eq!(verdict(path), "read", "{path}");
        }
        for path in ["/people/me/notes", "/people/me/.config/app", "/var/lib/app", "/tmp/a"] {
            assert_eq!(verdict(path), "written", "{path}");
        }
    }
}
