//! Places as a profile names them, which is the same on every machine.

use std::path::Path;

use mcpgate_model::Needs;
use mcpgate_project::program::Program;
use mcpgate_sandbox::world::WORKSPACE;

use crate::rules::RULES;

pub(crate) const SCRATCH: &str = "/tmp";
const MAX_BYTES: usize = 200;

/// The folders of one jail that a profile has names for.
pub(crate) struct Places([(&'static str, String); 3]);

impl Places {
    pub(crate) fn new(program: &Program, home: &str) -> Self {
        let mut shown = program.mounts.iter().map(|mount| &mount.target);
        let project = shown.find(|it| program.folder.starts_with(it)).unwrap_or(&program.folder);
        Self([
            (Needs::PROJECT, project.to_string_lossy().into_owned()),
            (Needs::WORKSPACE, WORKSPACE.to_owned()),
            (Needs::HOME, home.to_owned()),
        ])
    }

    pub(crate) fn project(&self) -> &str {
        &self.0[0].1
    }

    pub(crate) fn name(&self, path: &str) -> String {
        let named = self.0.iter().find(|(_, folder)| is_within(path, folder));
        named.map_or(path.to_owned(), |(name, folder)| path.replacen(folder, name, 1))
    }

    /// Also finds a path that follows an option, as in `--root=PATH`, or is one of a list.
    pub(crate) fn name_in(&self, word: &str) -> String {
        let parts = word.split_inclusive(['=', ':', ',']).map(|part| {
            let path = part.trim_end_matches(['=', ':', ',']);
            self.name(path) + &part[path.len()..]
        });
        parts.collect()
    }

    pub(crate) fn path(&self, place: &str) -> String {
        let named = self.0.iter().find(|(name, _)| is_within(place, name));
        named.map_or(place.to_owned(), |(name, folder)| place.replacen(name, folder, 1))
    }
}

pub(crate) fn is_within(place: &str, folder: &str) -> bool {
    Path::new(place).starts_with(folder)
}

pub(crate) fn file_name(place: &str) -> &str {
    place.rsplit('/').next().unwrap_or(place)
}

/// Whether it is a place whose name means nothing to a shell, YAML or a list of mount options.
pub(crate) fn is_plain(place: &str) -> bool {
    let mut parts = place.split('/');
    let roots = ["", Needs::PROJECT, Needs::WORKSPACE, Needs::HOME];
    let is_name = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.chars().all(|it| it.is_alphanumeric() || "._-+@ ".contains(it))
    };
    (1..=MAX_BYTES).contains(&place.len())
        && parts.next().is_some_and(|root| roots.contains(&root))
        && parts.all(is_name)
}

pub(crate) fn may_be_writable(place: &str) -> bool {
    is_plain(place) && !RULES.system_place.is_match(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_and_its_name_stand_for_each_other() {
        let places = Places::new(&Program { folder: "/app".into(), ..Program::default() }, "/h");
        assert_eq!(places.name("/app/notes"), "{project}/notes");
        assert_eq!(places.name("/apple"), "/apple");
        assert_eq!(places.name_in("--root=/srv/mcp/workspace,/h/a"), "--root={workspace},{home}/a");
        assert_eq!(places.path("{project}/notes"), "/app/notes");
    }

    #[test]
    fn only_plain_places_outside_the_system_may_be_writable() {
        for place in ["/tmp", "/data/my notes", "{project}", "{project}/node_modules/@a/b"] {
            assert!(may_be_writable(place), "{place}");
        }
        for place in ["", "/", "/etc", "//etc", "data", "{project}/../etc", "/a,src=/", "/a$B"] {
            assert!(!may_be_writable(place), "{place}");
        }
    }
}
