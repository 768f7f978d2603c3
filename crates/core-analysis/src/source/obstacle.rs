//! What keeps a file from being read, and whether the server has to do with that file.

use std::collections::BTreeSet;

use mcpgate_model::{Gap, GapCode};
use serde::{Deserialize, Serialize};

use super::{File, FileId, Project, Site};
use crate::Rules;
use crate::front::{MAX_DEPTH, Semantics};
use crate::language::Language;

#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub(crate) unread: Unread,
    pub(crate) extent: Extent,
    /// By its text, or for all that is known of it.
    pub(super) may_make_server: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    /// The rest of the file was read.
    Part,
    Whole,
    /// Machine code that can do only what it is called for, and so registers nothing by itself.
    Library,
}

impl Obstacle {
    pub(super) fn new(extent: Extent, code: GapCode, message: String) -> Self {
        Self { unread: Unread { code, message }, extent, may_make_server: false }
    }
}

impl File {
    /// Whether it only holds the place of a file of which nothing was read.
    pub(crate) fn is_blank(&self) -> bool {
        self.obstacle.as_ref().is_some_and(|obstacle| obstacle.extent != Extent::Part)
    }

    /// Damage within one line is met by a handler that runs it. More may have taken a class along.
    fn may_lack_classes(&self) -> bool {
        let lost =
            self.unit.syntax_error.and_then(|it| self.text.get(it.start as usize..it.end as usize));
        lost.is_none_or(|lost| lost.contains('\n'))
    }

    /// What the front end had to leave out.
    pub(super) fn damage(&self) -> Option<Obstacle> {
        let place = |start| format!("{}:{}", self.path, self.line_of(start as usize).0);
        let too_deep = self.unit.too_deep.map(|span| {
            let message = format!(
                "{} is nested over {MAX_DEPTH} levels deep, and the rest was skipped. Split it up.",
                place(span.start)
            );
            Obstacle::new(Extent::Part, GapCode::CodeTooDeep, message)
        });
        too_deep.or_else(|| {
            let message = format!(
                "{} does not parse, so only the code around it was analysed. Mend it, or write it in a more common way.",
                place(self.unit.syntax_error?.start)
            );
            Some(Obstacle::new(Extent::Part, GapCode::SyntaxError, message))
        })
    }
}

impl Project {
    /// A file that was not read in full, among those that share their names with this one.
    pub(crate) fn obstructed_beside(&self, file: FileId) -> Option<FileId> {
        let own = self.file(file);
        // Where all of a program shares its names, a class is still in one file.
        match Semantics::of(own.language).resolves_by_type {
            true => own.obstacle.as_ref().map(|_| file),
            false => self.namespaces[own.namespace as usize].obstructed,
        }
    }

    /// The obstacles in code that the server runs, and an advisory for each of the others.
    pub(crate) fn obstacles(&self, in_server: &[bool], rules: &Rules) -> (Vec<Unread>, Vec<Gap>) {
        let (mut unread, mut gaps) = (self.unlisted.clone(), self.gaps.clone());
        let obstructed = (0..).zip(&self.files);
        let obstructed: Vec<_> =
            obstructed.filter_map(|(id, file)| Some((id, file, file.obstacle.as_ref()?))).collect();
        if obstructed.is_empty() {
            return (unread, gaps);
        }
        let imports = self.imports.iter().filter(|((from, _), _)| in_server[*from as usize]);
        let imported: BTreeSet<_> = imports.map(|(_, namespace)| *namespace).collect();
        let has_sound_creator = self.files.iter().any(|file| {
            file.obstacle.is_none() && super::creates_server(&file.path, &file.text, rules)
        });
        for (id, file, obstacle) in obstructed {
            // A script that imports the server is connected to it, and yet no part of it.
            let is_in_classes = Semantics::of(file.language).resolves_by_type;
            let is_run = imported.contains(&file.namespace) && !is_in_classes
                || self.entry_files.contains(&id)
                || in_server[id as usize]
                    && (file.language == Language::Go
                        || file.may_register(rules)
                        || is_in_classes && (file.may_lack_classes() || file.imports_sdk(rules)));
            let may_be_server = obstacle.may_make_server
                && (file.is_blank() || in_server[id as usize] || !has_sound_creator);
            if may_be_server || is_run && obstacle.extent != Extent::Library {
                unread.push(obstacle.unread.clone());
            } else if obstacle.unread.code != GapCode::CompiledOnly {
                gaps.push(Gap::new(obstacle.unread.code.clone(), &obstacle.unread.message));
            }
        }
        (unread, gaps)
    }

    /// `path:line`.
    pub(crate) fn place(&self, site: Site) -> String {
        let file = self.file(site.file);
        format!("{}:{}", file.path, file.line_of(site.span.start as usize).0)
    }
}

/// Why some of the server's own code was not analysed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unread {
    /// The code of the gap that reports it.
    pub code: GapCode,
    /// Whole sentences: the file, the cause and a remedy.
    pub message: String,
}
