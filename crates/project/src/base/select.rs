//! Which servers a change touches, and what each was in the base.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Analysis, Part, Rules, Scope, Survey, analyse, is_source, survey};
use mcpgate_model::{Change, UsageError};

use super::Base;
use super::touch::StartOf;
use crate::discover::{self, Search, Unaudited};
use crate::files;
use crate::git::Kind;
use crate::target::Place;

impl Base {
    /// The servers to audit, and the account of the rest. `found` holds those of the work tree.
    pub fn select(
        &self,
        search: &Search,
        start_of: StartOf,
        now: &Survey,
        mut found: BTreeSet<PathBuf>,
    ) -> Result<(Vec<Candidate>, Change), UsageError> {
        let top = files::joined(&self.git.root, &self.top);
        let mut started = (search.started_in)(&top);
        started.retain(|(config, _)| self.edits(&self.top.join(config)));
        let mut parts = discover::parts(&found);
        let mut touched = self.touched(&parts, start_of, search.rules);
        let (mut before, mut gone) = (Earlier::default(), Vec::new());
        // Most changes touch no server, and are spared writing out the base.
        if touched.contains(&true) || !started.is_empty() || self.may_hide_server(search.rules)? {
            before = self.earlier(search)?;
            // A change may make a server hard to recognise. While a trace is left, it is audited.
            let every = discover::parts(&found.union(&before.folders).cloned().collect());
            let known = found.len();
            for part in every.iter().filter(|part| before.folders.contains(&part.folder)) {
                if found.contains(&part.folder) {
                    continue;
                }
                let remains = before
                    .makers()
                    .any(|it| part.holds(Path::new(it)) && top.join(it).symlink_metadata().is_ok());
                if remains || read(&top, part, search.rules).uses_sdk {
                    found.insert(part.folder.clone());
                } else {
                    gone.push(part.folder.clone());
                }
            }
            found.extend(self.moved_out_of_sight(&before, now, &found, search));
            if found.len() > known {
                parts = discover::parts(&found);
                touched = self.touched(&parts, start_of, search.rules);
            }
        }

        let key = |folder: &Path| Place::key_of(&self.top.join(folder));
        let (mut candidates, mut untouched) = (Vec::new(), Vec::new());
        for (part, is_touched) in parts.into_iter().zip(touched) {
            let is_new = !before.folders.contains(&part.folder);
            // The change may start a server that lay unused where nothing is searched.
            if is_touched || is_new && started.iter().any(|(_, path)| part.holds(path)) {
                let earlier = before.counterpart(&top, &part, search.rules, &mut gone);
                let is_added = is_new && earlier.as_ref().is_none_or(|it| it.folder == part.folder);
                candidates.push(Candidate { part, earlier, is_added });
            } else {
                untouched.push(key(&part.folder));
            }
        }
        let change = Change {
            base: self.revision.clone(),
            commit: self.commit.clone(),
            untouched,
            removed: gone.iter().map(|folder| key(folder)).collect(),
            gate_edits: Vec::new(),
        };
        Ok((candidates, change))
    }

    /// Whether the change edits the server's file, one like it beside it, or the config that starts it.
    pub fn touches_server(&self, server: &Unaudited) -> bool {
        let file = self.top.join(&server.file);
        let is_kin = |path: &PathBuf| {
            path.extension() == file.extension()
                && file.parent().is_some_and(|at| path.starts_with(at))
        };
        self.changed.iter().any(is_kin)
            || server.config.iter().any(|it| self.edits(&self.top.join(it)))
    }

    /// The folders, among those that are not searched or are excluded, into which the change moves a
    /// server: the file that made it is gone, and a new one has its name or most of its tools.
    fn moved_out_of_sight(
        &self,
        before: &Earlier,
        now: &Survey,
        found: &BTreeSet<PathBuf>,
        search: &Search,
    ) -> Vec<PathBuf> {
        let (top, rules) = (files::joined(&self.git.root, &self.top), search.rules);
        let parts = discover::parts(&before.folders);
        let lost = before.makers().map(Path::new).filter(|file| {
            self.edits(&self.top.join(file)) && !discover::makes_server(&top, file, rules)
        });
        let lost: Vec<_> = lost
            .filter_map(|file| Some((file, parts.iter().find(|part| part.holds(file))?)))
            .map(|(file, part)| (file, LazyCell::new(|| tools(&before.top, part, rules))))
            .collect();
        let has_moved_here = |file: &&Path| {
            let text = files::read_beneath(&top, file).unwrap_or_default();
            lost.iter().any(|(old, tools)| {
                old.file_name() == file.file_name()
                    || 2 * tools.iter().filter(|name| text.contains(*name)).count() > tools.len()
            })
        };
        let is_audited = |file: &Path| {
            let unread_servers = now.unread_servers.iter().map(|unread_server| &unread_server.path);
            now.creators.iter().chain(unread_servers).any(|it| Path::new(it) == file)
                && !search.excludes(file)
                && discover::holder(found, file).is_some()
        };
        let is_new_maker = |file: &&Path| {
            !lost.is_empty()
                && !is_audited(file)
                && discover::makes_server(&top, file, rules)
                && !discover::makes_server(&before.top, file, rules)
        };
        let changed = self.changed.iter().filter_map(|path| path.strip_prefix(&self.top).ok());
        let moved = changed.filter(is_new_maker).filter(has_moved_here);
        moved.map(|file| discover::home_apart(&top, file)).collect()
    }

    /// Whether the change edits or deletes a file that made a server in the base.
    fn may_hide_server(&self, rules: &Rules) -> Result<bool, UsageError> {
        let edited = self.changed.iter().filter(|path| path.starts_with(&self.top));
        let edited = edited.filter_map(|path| Some((files::slashed(path), self.tree.get(path)?)));
        let (paths, objects): (Vec<_>, Vec<_>) = edited
            .filter(|(path, object)| {
                let is_manifest = path.ends_with(".json") || path.ends_with(".toml");
                object.kind != Kind::Submodule
                    && (is_source(path) || is_manifest || rules.may_be_other_server(path))
            })
            .unzip();
        let mut hides = false;
        self.git.read(&objects, |index, bytes| {
            let (path, text) = (&paths[index], files::text_of(bytes)?);
            let is_about_mcp = || format!("{path} {text}").to_lowercase().contains("mcp");
            hides |=
                discover::is_server_text(path, &text, rules) || !is_source(path) && is_about_mcp();
            Ok(())
        })?;
        Ok(hides)
    }

    fn earlier(&self, search: &Search) -> Result<Earlier, UsageError> {
        let top = files::joined(&self.export()?.root, &self.top);
        if !std::fs::canonicalize(&top).is_ok_and(|real| real == top && real.is_dir()) {
            return Ok(Earlier::default());
        }
        let survey = survey(&top, search.rules);
        let has_handlers = || !read(&top, &Part::default(), search.rules).entries.is_empty();
        let folders = search.server_folders(&top, &survey, has_handlers);
        Ok(Earlier { top, folders, survey })
    }
}

fn read(top: &Path, part: &Part, rules: &Rules) -> Analysis {
    analyse(&Scope { root: top.to_owned(), part: part.clone(), ..Scope::default() }, rules)
}

fn tools(top: &Path, part: &Part, rules: &Rules) -> BTreeSet<String> {
    read(top, part, rules).entries.into_iter().map(|entry| entry.declaration.name).collect()
}

/// The base's servers.
#[derive(Default)]
struct Earlier {
    top: PathBuf,
    folders: BTreeSet<PathBuf>,
    survey: Survey,
}

impl Earlier {
    /// The files that made them.
    fn makers(&self) -> impl Iterator<Item = &String> {
        let unread_servers =
            self.survey.unread_servers.iter().map(|unread_server| &unread_server.path);
        self.survey.creators.iter().chain(unread_servers)
    }

    /// The server in the same folder, or else the one among those `gone` that has moved here: most
    /// of its tools are this one's.
    fn counterpart(
        &self,
        top: &Path,
        part: &Part,
        rules: &Rules,
        gone: &mut Vec<PathBuf>,
    ) -> Option<Part> {
        let parts = discover::parts(&self.folders);
        if let Some(same) = parts.iter().find(|earlier| earlier.folder == part.folder) {
            return Some(same.clone());
        }
        let own = LazyCell::new(|| tools(top, part, rules));
        let has_moved = |earlier: &Part| {
            let known = tools(&self.top, earlier, rules);
            2 * known.intersection(&own).count() > known.len()
        };
        if let Some(moved) = parts.into_iter().find(|it| gone.contains(&it.folder) && has_moved(it))
        {
            gone.retain(|folder| *folder != moved.folder);
            return Some(moved);
        }
        self.survey.sources.iter().any(|file| part.holds(Path::new(file))).then(|| part.clone())
    }
}

/// A server beneath the scanned folder.
pub struct Candidate {
    pub part: Part,
    /// With `--base`, where it was there, unless the change adds it.
    pub earlier: Option<Part>,
    /// With `--base`, whether the base had no server here, whatever files it had.
    pub is_added: bool,
}
