//! What `{project}`, `{workspace}` and `{home}` stand for on this machine.

use std::env;
use std::path::{Path, PathBuf};

use mcpgate_model::{Needs, Profile, UsageError};
use mcpgate_project::files;

use super::{Confine, granted, hazards};

/// No path here has a link in it, but for `named_workspace`.
pub(super) struct Roots {
    /// `None` when the guard was started in a folder that is too wide to show.
    pub(super) project: Option<PathBuf>,
    pub(super) workspace: Option<PathBuf>,
    /// As the user wrote it, and may write it again in a call.
    pub(super) named_workspace: Option<PathBuf>,
    pub(super) users_home: PathBuf,
    /// The user's, unless the server is to write anywhere in its home and so has one of its own.
    pub(super) home: PathBuf,
}

impl Roots {
    pub(super) fn new(
        request: &Confine,
        profile: &Profile,
        warnings: &mut Vec<String>,
    ) -> Result<Self, UsageError> {
        let users_home = env::home_dir().filter(|home| home.is_absolute());
        let users_home = real(&users_home.ok_or_else(|| UsageError("HOME is not set".into()))?);
        let given = |option: &str, folder: &PathBuf| {
            let failed =
                |cause: &str| UsageError(format!("{option} {}: {cause}", folder.display()));
            let real = folder.canonicalize().map_err(|error| failed(&error.to_string()))?;
            match hazards::of_showing(&real, &users_home) {
                _ if !real.is_dir() => Err(failed("it is not a folder")),
                Some(hazard) => Err(failed(&format!("{hazard}; name a narrower folder"))),
                None => Ok(real),
            }
        };
        let workspace =
            request.workspace.as_ref().map(|it| given("--workspace", it)).transpose()?;
        let project = match request.project.as_ref().or(request.attested.as_ref()) {
            Some(folder) => Some(given("--project", folder)?),
            // Clients start their servers in the home folder or in /.
            None => env::current_dir().ok().and_then(|here| given("--project", &here).ok()),
        };
        let checked = request.attested.as_deref().map(real).zip(project.as_ref());
        if let Some((code, _)) = checked.filter(|(code, project)| !code.starts_with(project)) {
            let code = code.display();
            return Err(UsageError(format!(
                "--project does not hold {code}, which the attestation was checked against"
            )));
        }
        let named = request.workspace.as_ref().and_then(|folder| std::path::absolute(folder).ok());

        let mut home = users_home.clone();
        if granted(profile, |needs| &needs.writes).any(|it| Path::new(it) == Needs::HOME) {
            home = own_home(&users_home, &request.profile, &profile.server);
            warnings.push(format!(
                "the profile grants writing anywhere in {{home}}, which would undo the jail, so the server has a home of its own in {}; to share a folder of yours, grant {{home}}/FOLDER instead",
                home.display()
            ));
        }
        let named_workspace = named.map(|folder| files::lexical(&folder));
        Ok(Self { project, workspace, named_workspace, users_home, home })
    }

    /// Puts the real folders in a word of the profile's or of the command.
    pub(super) fn expand(&self, word: &str) -> Result<String, UsageError> {
        let roots = [
            (Needs::PROJECT, self.project.as_ref(), "the server's folder with --project DIR"),
            (Needs::WORKSPACE, self.workspace.as_ref(), "your folder with --workspace DIR"),
            (Needs::HOME, Some(&self.home), "HOME"),
        ];
        let mut used = roots.into_iter().filter(|(name, ..)| word.contains(name));
        used.try_fold(word.to_owned(), |text, (name, folder, advice)| {
            let folder = folder.ok_or_else(|| {
                UsageError(format!("{name} stands for nothing yet: give {advice}"))
            })?;
            let unfit = || UsageError(format!("{} has a name that is not UTF-8", folder.display()));
            Ok(text.replace(name, folder.to_str().ok_or_else(unfit)?))
        })
    }
}

/// One for each profile's path and server, kept between runs as a container's volume is.
fn own_home(users_home: &Path, profile: &Path, server: &str) -> PathBuf {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let name =
        mcpgate_model::digest([real(profile).as_os_str().as_encoded_bytes(), server.as_bytes()]);
    real(&state.unwrap_or(users_home.join(".local/state")).join("mcpgate/homes").join(&name[..16]))
}

/// Follows the links in as much of the path as exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|above| {
        Some(files::joined(&above.canonicalize().ok()?, path.strip_prefix(above).ok()?))
    });
    resolved.unwrap_or(path)
}
