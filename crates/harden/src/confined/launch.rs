//! The server's command, its runtime and its variables.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use mcpgate_model::{Needs, Profile, UsageError};
use mcpgate_project::files;
use mcpgate_project::runtime::Runtimes;
use mcpgate_sandbox::{Mount, Spec};
use mcpgate_session::launcher::QUIET_LAUNCHERS;

use super::granted;
use super::roots::{Roots, real};

const USUAL: [(&str, &str); 5] = [
    ("USER", "mcp"),
    ("LOGNAME", "mcp"),
    ("SHELL", "/bin/sh"),
    ("LANG", "C.UTF-8"),
    ("PYTHONUNBUFFERED", "1"),
];

/// A jail with only the project and the runtime, and the other programs to allow, unless any is.
pub(super) fn spec(
    profile: &Profile,
    words: &[String],
    roots: &Roots,
) -> Result<(Spec, Option<Vec<String>>), UsageError> {
    let is_users = !words.is_empty();
    if !is_users && (profile.start.command.is_empty() || profile.start.port.is_some()) {
        return Err(UsageError(
            "the profile has no command that starts a stdio server; give one after `--`".into(),
        ));
    }
    let words = if is_users { words } else { &profile.start.command };
    let mut command = words.iter().map(|word| roots.expand(word)).collect::<Result<Vec<_>, _>>()?;
    let folder = folder(profile, is_users, roots)?;

    let mut runtimes = Runtimes::default();
    if let Some(project) = &roots.project {
        runtimes.add_project(&folder, project).map_err(|gap| UsageError(gap.message))?;
    }
    runtimes.add_command(&mut command, &folder, is_users);
    if is_users {
        runtimes.add_packages(&command);
    }
    let mut programs = Vec::new();
    for name in granted(profile, |needs| &needs.programs) {
        if name != Needs::ANY && !name.contains('/') {
            runtimes.add_missing(name);
        }
        programs.extend(roots.expand(name));
    }

    let mounts = roots.project.iter().map(Mount::in_place).collect();
    let environment = environment(profile, roots)?;
    let mut spec = Spec { command, folder, environment, mounts, ..Spec::default() };
    runtimes.add_to_jail(&mut spec);
    Ok((spec, programs.iter().all(|name| name != Needs::ANY).then_some(programs)))
}

/// The user's command runs where they stand, if that is in the project.
fn folder(profile: &Profile, is_users: bool, roots: &Roots) -> Result<PathBuf, UsageError> {
    let Some(project) = &roots.project else {
        return if is_users {
            Ok("/".into())
        } else {
            roots.expand(Needs::PROJECT).map(Into::into)
        };
    };
    let here = env::current_dir().ok().filter(|_| is_users);
    let own = project.join(roots.expand(&profile.start.folder)?);
    let mut choices = here.into_iter().chain([own]).map(|folder| real(&folder));
    Ok(choices.find(|it| it.starts_with(project) && it.is_dir()).unwrap_or(project.clone()))
}

fn environment(profile: &Profile, roots: &Roots) -> Result<BTreeMap<String, String>, UsageError> {
    let fixed = USUAL.into_iter().chain(QUIET_LAUNCHERS);
    let mut all: BTreeMap<_, _> = fixed.map(|(name, value)| (name.into(), value.into())).collect();
    for name in granted(profile, |needs| &needs.variables).filter(|name| *name != "PATH") {
        match env::var(name) {
            Ok(value) => _ = all.insert(name.into(), value),
            Err(VarError::NotPresent) => {}
            Err(VarError::NotUnicode(_)) => return Err(UsageError(format!("{name} is not UTF-8"))),
        }
    }
    for (name, place) in &profile.start.places {
        // Without a project there is nothing to search, and the command is one that needs none.
        if roots.project.is_some() || !place.contains(Needs::PROJECT) {
            all.insert(name.clone(), roots.expand(place)?);
        }
    }
    all.insert("HOME".into(), roots.expand(Needs::HOME)?);
    Ok(all)
}

/// An editor starts its servers in whichever folder is open.
pub(super) fn unused_project(spec: &Spec, roots: &Roots) -> Option<String> {
    let project = roots.project.as_ref().filter(|it| roots.workspace.as_ref() != Some(it))?;
    let is_inside = |word: &String| {
        let path = files::lexical(&spec.folder.join(word));
        path.starts_with(project) && path != *project && path.exists()
    };
    (!spec.command.iter().any(is_inside)).then(|| {
        format!("the server can read {}, the current folder, though its command names nothing there; name its own folder with --project", project.display())
    })
}

/// The server's own complaint would be that a file which the user can see does not exist.
pub(super) fn unseen_files(spec: &Spec) -> impl Iterator<Item = String> {
    let is_unseen = |path: &PathBuf| {
        let is_shown = |mount: &Mount| path.starts_with(&mount.target);
        path.exists() && !Runtimes::is_system(path) && !spec.mounts.iter().any(is_shown)
    };
    let words = spec.command.iter().skip(1).filter(|word| word.contains(['/', '.']));
    // Without a project, a relative path is still meant from where the user stands.
    let from = if spec.folder.parent().is_some() { spec.folder.as_path() } else { Path::new("") };
    let paths = words.map(move |word| real(&from.join(word)));
    paths.filter(is_unseen).map(|path| {
        format!(
            "the command names {}, which the jail does not show; see --project and --workspace",
            path.display()
        )
    })
}
