//! Installs for a caller who cannot know whether the project has been prepared already.

use mcpgate_model::{Gap, Server};

use crate::Error;
use crate::settings::Settings;
use crate::target::Target;

/// The gaps that somebody else's install or build may have closed.
const NOT_STARTED: [&str; 5] =
    ["install-failed", "install-refused", "no-runtime", "no-command", "start-failed"];

/// Audits with an install, and without one if only that starts the server. The install comes first,
/// because a server that imports lazily would start without its dependencies, and then do nothing.
pub(crate) async fn preferably(
    settings: &Settings,
    audit: impl AsyncFn(Settings) -> Result<Server, Error>,
) -> Result<Server, Error> {
    if settings.install || settings.static_only || !matches!(settings.target, Target::Folder(_)) {
        return audit(settings.clone()).await;
    }
    let installed = audit(Settings { install: true, ..settings.clone() }).await?;
    let is_cause = |gap: &&Gap| gap.blocking && NOT_STARTED.contains(&gap.code.as_str());
    let cause = installed.gaps.iter().find(is_cause).filter(|_| installed.observer.is_none());
    let Some(cause) = cause else { return Ok(installed) };
    match audit(settings.clone()).await {
        Ok(mut server) if server.observer.is_some() => {
            let message = format!(
                "the server was audited as its folder has it, since it did not start from an install: {}",
                cause.message
            );
            server.gaps.push(Gap::advisory("not-installed", message));
            Ok(server)
        }
        _ => Ok(installed),
    }
}
