//! The user's real files and folders that a profile grants.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirBuilder;
use std::path::{Component, Path, PathBuf};

use mcpgate_model::{Needs, Plant, Profile, UsageError};
use mcpgate_project::files;
use mcpgate_sandbox::{Mount, Spec};

use super::protection::{is_writable, links_on_the_way, pin_folders_above, shared};
use super::roots::{Roots, real};
use super::{granted, hazards, listed};

/// The jail has its own, in memory.
const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const CODE: [&str; 6] = ["py", "js", "mjs", "cjs", "ts", "so"];

/// Real paths, beside the project and the runtime.
#[derive(Default)]
pub(super) struct Folders {
    read: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
    scratch: Vec<PathBuf>,
    /// Where a granted name is a link, and where it leads.
    aliases: BTreeMap<PathBuf, PathBuf>,
}

impl Folders {
    pub(super) fn granted(
        profile: &Profile,
        roots: &Roots,
        warnings: &mut Vec<String>,
    ) -> Result<Self, UsageError> {
        let mut folders = Self::default();
        folders.read.extend(roots.workspace.clone());
        folders.aliases.extend(roots.named_workspace.clone().zip(roots.workspace.clone()));
        let writes = granted(profile, |needs| &needs.writes).map(|place| (place, true));
        for (place, is_written) in
            writes.chain(granted(profile, |it| &it.reads).map(|it| (it, false)))
        {
            folders.add(place, is_written, roots, warnings)?;
        }

        let shown = || folders.written.iter().chain(&folders.read).chain(&roots.project);
        // The links in a project, or in a folder that the server writes, are the server's choice.
        for (named, real) in folders.aliases.iter().filter(|(named, real)| named != real) {
            let is_users_word = Some(real) == roots.workspace.as_ref()
                && Some(named) == roots.named_workspace.as_ref();
            let is_servers = |link: &PathBuf| {
                let project = roots.project.iter().filter(|_| !is_users_word);
                folders.written.iter().chain(project).any(|folder| link.starts_with(folder))
            };
            if let Some(link) = links_on_the_way(named).into_iter().find(is_servers) {
                return Err(UsageError(format!(
                    "refusing to grant {}: the server may have made the link {}; remove it, or grant the place that it leads to",
                    named.display(),
                    link.display()
                )));
            }
        }
        for path in shown() {
            warnings.extend(
                hazards::credentials_in(path, &roots.users_home).map(|secret| {
                    format!("the server can read credentials in {}", secret.display())
                }),
            );
        }
        folders.written.iter().try_for_each(|path| make(path))?;
        let changes_code = |path: &&PathBuf| {
            roots.project.as_ref().is_some_and(|it| path.starts_with(it) && holds_code(path))
        };
        warnings.extend(folders.written.iter().filter(changes_code).map(|path| {
            format!("{} is writable and holds code of the project's, so the server can change what runs next time", path.display())
        }));
        warnings.dedup();
        Ok(folders)
    }

    fn add(
        &mut self,
        place: &str,
        is_written: bool,
        roots: &Roots,
        warnings: &mut Vec<String>,
    ) -> Result<(), UsageError> {
        let verb = if is_written { "writing" } else { "reading" };
        let refuse = |cause: &str| {
            UsageError(format!(
                "refusing to grant {verb} `{place}`: {cause}; name a narrower or another place"
            ))
        };
        let written = Path::new(place);
        if SCRATCH.iter().any(|scratch| written == *scratch) {
            self.scratch.extend(is_written.then(|| place.into()));
            return Ok(());
        }
        if written == Needs::PROJECT {
            warnings.extend(is_written.then(|| "the profile grants writing anywhere in {project}, but the project stays read-only; grant {project}/FOLDER for the server's data".into()));
            return Ok(());
        }
        let named = match roots.expand(place) {
            Ok(named) => PathBuf::from(named),
            Err(unknown) => {
                warnings.push(format!("{verb} `{place}` is not granted, as {unknown}"));
                return Ok(());
            }
        };
        if !named.is_absolute() || named.components().any(|part| part == Component::ParentDir) {
            return Err(refuse(
                "a place is an absolute path, or starts with {project}, {workspace} or {home}, and has no `..`",
            ));
        }
        let (path, home) = (real(&named), &roots.users_home);
        let hazard = hazards::of_showing(&path, home)
            .or_else(|| hazards::of_writing(&path, home).filter(|_| is_written));
        if let Some(hazard) = hazard {
            return Err(refuse(&hazard));
        }
        // Deeper in a project than its own folders go, the place is meant for another install.
        let is_stray =
            written.starts_with(Needs::PROJECT) && !path.parent().is_some_and(Path::exists);
        if !path.exists() && (!is_written || is_stray) {
            warnings
                .push(format!("the profile grants {verb} {}, which is not there", path.display()));
            return Ok(());
        }
        self.aliases.insert(named, path.clone());
        if is_written { &mut self.written } else { &mut self.read }.insert(path);
        Ok(())
    }

    /// `spec` has the project and the runtime, which stay read-only inside a writable folder.
    pub(super) fn show(&self, roots: &Roots, spec: &mut Spec, warnings: &mut Vec<String>) {
        spec.mounts.retain(|mount| !self.written.contains(&mount.target));
        let is_shown =
            |path: &Path, mounts: &[Mount]| mounts.iter().any(|it| path.starts_with(&it.target));
        let fixed: Vec<_> = spec.mounts.iter().map(|mount| mount.target.clone()).collect();
        for path in &self.written {
            // One mount is enough for a folder and its parts, and lets files move between them.
            if path.parent().is_none_or(|above| !is_writable(above, &spec.mounts)) {
                spec.mounts.push(shared(path));
            }
        }
        for path in &self.read {
            if !is_shown(path, &spec.mounts) {
                spec.mounts.push(Mount::in_place(path));
            }
        }
        fixed.iter().for_each(|path| pin_folders_above(path, &mut spec.mounts));

        // What the user grants is shown whole: a git server needs its workspace's `.git`.
        if let Some(project) = &roots.project {
            let own = || self.written.iter().chain(&self.read).filter(|it| it.starts_with(project));
            for path in files::private_paths(project) {
                let (name, is_granted) = (path.display(), own().any(|it| path.starts_with(it)));
                warnings.extend(path.is_file().then(|| match is_granted {
                    true => format!("the server can read credentials in {name}"),
                    false => format!("{name} appears empty only until it is saved anew; keep secrets out of the project"),
                }));
                spec.hidden.extend((!is_granted).then_some(path));
            }
        }
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let links = self.aliases.iter().filter(|(named, _)| !is_shown(named, &spec.mounts));
        spec.plants.extend(
            links.map(|(named, real)| Plant::Link { path: text(named), target: text(real) }),
        );
        spec.plants.push(Plant::Folder { path: text(&roots.home) });
    }

    /// Data counts towards the digest of `code` when it lies with code in a subfolder.
    pub(super) fn changing(&self, code: &Path) -> impl Iterator<Item = String> {
        let code = real(code);
        let is_covered = move |path: &&PathBuf| {
            let inside = path.ancestors().take_while(|above| *above != code);
            path.starts_with(&code) && inside.last().is_some_and(holds_code)
        };
        self.written.iter().filter(is_covered).map(|path| {
            format!("{} lies among the attested code, so what the server writes there will fail the next start; move it to a folder of its own", path.display())
        })
    }

    pub(super) fn writable(&self) -> Vec<PathBuf> {
        self.written.iter().chain(&self.scratch).cloned().collect()
    }

    pub(super) fn summary(&self, roots: &Roots) -> String {
        let read = roots.project.iter().chain(&self.read).filter(|it| !self.written.contains(*it));
        let read = read.map(|path| path.display().to_string());
        let written = self.written.iter().map(|path| path.display().to_string());
        let scratch = self.scratch.iter().map(|path| format!("its own {}", path.display()));
        let system = ["the system, its runtime".to_owned()].into_iter();
        format!("reads: {}; writes: {}", listed(system.chain(read)), listed(written.chain(scratch)))
    }
}

fn make(path: &Path) -> Result<(), UsageError> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    let made = if path.exists() { Ok(()) } else { folder.recursive(true).create(path) };
    made.map_err(|error| {
        UsageError(format!("cannot make the granted folder {}: {error}", path.display()))
    })
}

fn holds_code(folder: &Path) -> bool {
    let mut entries = walkdir::WalkDir::new(folder).max_depth(2).into_iter().flatten();
    entries
        .any(|it| it.path().extension().is_some_and(|kind| CODE.iter().any(|code| kind == *code)))
}
