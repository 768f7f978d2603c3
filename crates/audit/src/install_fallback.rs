//! Installs for a caller who cannot know whether the project has been prepared already.

use mcpgate_model::{Gap, GapCode, Server, UsageError};
use mcpgate_project::target::Target;

use crate::settings::Settings;

/// The gaps that somebody else's install or build may have closed.
const NOT_STARTED: [GapCode; 5] = [
    GapCode::InstallFailed,
    GapCode::InstallRefused,
    GapCode::NoRuntime,
    GapCode::NoCommand,
    GapCode::StartFailed,
];

/// Audits with an install, and without one if only that starts the server. The install comes first,
/// because a server that imports lazily would start without its dependencies, and then do nothing.
pub(crate) async fn preferably(
    settings: &Settings,
    audit: impl AsyncFn(Settings) -> Result<Server, UsageError>,
) -> Result<Server, UsageError> {
    if settings.setup.install
        || settings.static_only
        || !matches!(settings.setup.target, Target::Folder(_))
    {
        return audit(settings.clone()).await;
    }
    let mut installing = settings.clone();
    installing.setup.install = true;
    let installed = audit(installing).await?;
    let is_cause = |gap: &&Gap| gap.blocking && NOT_STARTED.contains(&gap.code);
    let cause = installed.gaps.iter().find(is_cause).filter(|_| installed.observer.is_none());
    let Some(cause) = cause else { return Ok(installed) };
    match audit(settings.clone()).await {
        Ok(mut server) if server.observer.is_some() => {
            let message = format!(
                "the server was audited as its folder has it, since it did not start from an install: {}",
                cause.message
            );
            server.gaps.push(Gap::new(GapCode::NotInstalled, message));
            Ok(server)
        }
        _ => Ok(installed),
    }
}
