//! Which servers a change touches, and what each was in the base.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{
    Analysis, Part, Rules, Scope, Survey, analyse, creates_server, is_source, survey,
};
use mcpgate_model::Change;

use super::Base;
use super::git::Kind;
use crate::gate::Gate;
use crate::plan::{Candidate, server_folders};
use crate::target::Place;
use crate::{Error, Request, discover, files};

impl Base {
    /// The servers to audit, and the account of the rest. `found` holds those of the work tree.
    pub(crate) fn select(
        &self,
        request: &Request,
        gate: &Gate,
        now: &Survey,
        mut found: BTreeSet<PathBuf>,
    ) -> Result<(Vec<Candidate>, Change), Error> {
        let is_touched = |part: &Part| self.touches(part, now, &gate.rules);
        let top = files::joined(&self.git.root, &self.top);
        let mut parts = discover::parts(&found);
        let mut touched: Vec<_> = parts.iter().map(is_touched).collect();
        let (mut before, mut gone) = (Earlier::default(), Vec::new());
        // Most changes touch no server, and are spared writing out the base.
        if touched.contains(&true) || self.may_hide_server(&gate.rules)? {
            before = self.earlier(request, gate)?;
            // A change may make a server hard to recognise. While a trace is left, it is audited.
            let every = discover::parts(&found.union(&before.folders).cloned().collect());
            let known = found.len();
            for part in every.iter().filter(|part| before.folders.contains(&part.folder)) {
                if found.contains(&part.folder) {
                    continue;
                }
                let mut creators = before.survey.creators.iter();
                let remains =
                    creators.any(|it| part.holds(Path::new(it)) && now.sources.contains(it));
                if remains || read(&top, part, &gate.rules).uses_sdk {
                    found.insert(part.folder.clone());
                } else {
                    gone.push(part.folder.clone());
                }
            }
            if found.len() > known {
                parts = discover::parts(&found);
                touched = parts.iter().map(is_touched).collect();
            }
        }

        let key = |folder: &Path| Place::key_of(&self.top.join(folder));
        let (mut candidates, mut untouched) = (Vec::new(), Vec::new());
        for (part, is_touched) in parts.into_iter().zip(touched) {
            if is_touched {
                let earlier = before.counterpart(&top, &part, &gate.rules, &mut gone);
                candidates.push(Candidate { part, earlier });
            } else {
                untouched.push(key(&part.folder));
            }
        }
        let change = Change {
            base: self.revision.clone(),
            commit: self.commit.clone(),
            untouched,
            removed: gone.iter().map(|folder| key(folder)).collect(),
            gate_edits: self.gate_edits(request)?,
        };
        Ok((candidates, change))
    }

    /// Whether the change edits or deletes a file that made a server in the base.
    fn may_hide_server(&self, rules: &Rules) -> Result<bool, Error> {
        let edited = self.changed.iter().filter(|path| path.starts_with(&self.top));
        let edited = edited.filter_map(|path| Some((files::slashed(path), self.tree.get(path)?)));
        let (paths, objects): (Vec<_>, Vec<_>) = edited
            .filter(|(path, object)| {
                let is_manifest = path.ends_with(".json") || path.ends_with(".toml");
                object.kind != Kind::Submodule && (is_source(path) || is_manifest)
            })
            .unzip();
        let mut hides = false;
        self.git.read(&objects, |index, bytes| {
            let (path, text) = (&paths[index], files::text_of(bytes)?);
            let is_about_mcp = || format!("{path} {text}").to_lowercase().contains("mcp");
            hides |= creates_server(path, &text, rules) || !is_source(path) && is_about_mcp();
            Ok(())
        })?;
        Ok(hides)
    }

    fn earlier(&self, request: &Request, gate: &Gate) -> Result<Earlier, Error> {
        let top = files::joined(&self.export()?.root, &self.top);
        if !std::fs::canonicalize(&top).is_ok_and(|real| real == top && real.is_dir()) {
            return Ok(Earlier::default());
        }
        let survey = survey(&top, &gate.rules);
        let has_handlers = || !read(&top, &Part::default(), &gate.rules).entries.is_empty();
        let folders = server_folders(request, gate, &top, &survey, has_handlers);
        Ok(Earlier { top, folders, survey })
    }
}

fn read(top: &Path, part: &Part, rules: &Rules) -> Analysis {
    analyse(&Scope { root: top.to_owned(), part: part.clone(), ..Scope::default() }, rules)
}

/// The base's servers.
#[derive(Default)]
struct Earlier {
    top: PathBuf,
    folders: BTreeSet<PathBuf>,
    survey: Survey,
}

impl Earlier {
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
        let tools = |top: &Path, part: &Part| -> BTreeSet<String> {
            read(top, part, rules).entries.into_iter().map(|entry| entry.declaration.name).collect()
        };
        let own = LazyCell::new(|| tools(top, part));
        let has_moved = |earlier: &Part| {
            let known = tools(&self.top, earlier);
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
