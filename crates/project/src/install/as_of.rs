//! The time as of which to choose the dependencies of code that fails with today's.

use jiff::{SignedDuration, Timestamp};
use mcpgate_model::Progress;

use super::{node, python};
use crate::files;
use crate::git::Git;
use crate::manifest::repository_root;
use crate::package::{Package, Registry};
use crate::setup::Setup;
use crate::target::Target;

/// The packages of one release are often uploaded one after another.
const MARGIN: SignedDuration = SignedDuration::from_hours(24);

/// A day after the release, or after a folder's last commit. `None` when that would change nothing,
/// as with a lock file. `release` is the one that was installed, if it came to that.
pub async fn earlier_time(
    setup: &Setup,
    release: Option<&Package>,
    progress: Progress<'_>,
) -> Option<String> {
    let made = match &setup.target {
        _ if setup.as_of.is_some() => return None,
        Target::Package(package) => match package.registry {
            Registry::Npm => node::package::release_time(release.unwrap_or(package)).await?,
            Registry::Pypi => {
                python::package::release_time(release.unwrap_or(package), progress).await?
            }
        },
        Target::Image(_) => return None,
        Target::Folder(_) if !setup.install => return None,
        Target::Folder(_) => {
            let (folder, project) =
                (files::joined(&setup.place.top, &setup.place.part.folder), setup.project());
            let locks = node::LOCKS
                .map(|(_, file)| file)
                .into_iter()
                .chain(python::LOCKS)
                .chain(["Cargo.lock", "go.sum"]);
            let mut above = folder.ancestors().take_while(|above| above.starts_with(&project));
            if above.any(|above| locks.clone().any(|lock| above.join(lock).exists())) {
                return None;
            }
            let commit =
                Git::at(repository_root(&folder)?).ok()?.line(&["cat-file", "commit", "HEAD"])?;
            let seconds = regex::regex!(r"(?m)^committer .* (\d+) \S+$").captures(&commit)?[1]
                .parse()
                .ok()?;
            Timestamp::from_second(seconds).ok()?.to_string()
        }
    };
    let time = made.trim().parse::<Timestamp>().ok()?.checked_add(MARGIN).ok()?;
    (time < Timestamp::now()).then(|| format!("{time:.0}"))
}

/// Whether a report's text is a time, and so no option for an installer.
pub fn is_time(text: &str) -> bool {
    text.parse::<Timestamp>().is_ok_and(|time| format!("{time:.0}") == text)
}
