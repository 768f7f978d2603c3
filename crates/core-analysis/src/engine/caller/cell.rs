//! State that the whole process shares, as against what each request or session gets anew.

use super::credential::{Credential, Form, Source, is_empty};
use super::outcome::Write;
use crate::engine::heap::{Kind, ObjectId};
use crate::engine::machine::Machine;
use crate::engine::value::Value;
use crate::ir::{FrameId, Name, Place, Variable, name};
use crate::rules::authorization::Term;
use crate::source::{FileId, NamespaceId};

/// A shared variable, or a member of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cell {
    home: Home,
    /// As the source spells it: `state.token`. An instance goes by its class, as its methods know it.
    pub(crate) path: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Home {
    Module(NamespaceId),
    /// Of a function that runs once.
    Frame(FileId, FrameId),
    /// The framework's object for the application.
    Application,
}

impl Machine<'_> {
    pub(super) fn variable_cell(&self, variable: Variable) -> Option<Cell> {
        let (file, path) = (self.frame.file, variable.name);
        let home = match variable.place {
            Place::Global => Home::Module(self.project.file(file).namespace),
            Place::Captured(frame, _)
                if self.heap.is_shared(self.captured(frame)?)
                    && !self.world.index.repeated_frames.contains(&(file, frame)) =>
            {
                Home::Frame(file, frame)
            }
            _ => return None,
        };
        Some(Cell { home, path })
    }

    pub(super) fn class_cell(&self, class: ObjectId) -> Option<Cell> {
        let home =
            Home::Module(self.project.file(self.heap.get(class).class.as_ref()?.0).namespace);
        Some(Cell { home, path: self.declaration(class)?.name })
    }

    /// `outer` is what the object was read from.
    pub(super) fn member_cell(
        &self,
        object: &Value,
        outer: Option<Cell>,
        key: Name,
    ) -> Option<Cell> {
        let outer = match object.object() {
            Some(id) if self.heap.get(id).kind == Kind::Module => {
                return Some(Cell { home: Home::Module(id / 2), path: key });
            }
            Some(id) => self.object_cell(id),
            None if object.carried().is_some() && self.is(Term::Applications, key) => {
                return Some(Cell { home: Home::Application, path: key });
            }
            None => outer,
        }?;
        Some(Cell { path: name(&format!("{}.{key}", outer.path)), ..outer })
    }

    fn object_cell(&self, id: ObjectId) -> Option<Cell> {
        let home = self.visit.homes.get(&id).copied();
        let Some(class) = self.lineage(id).into_iter().find(|it| self.declaration(*it).is_some())
        else {
            return home;
        };
        let is_single =
            self.heap.is_shared(id) && !self.world.index.repeated_classes.contains(&class);
        let is_shared = class == id || home.is_some() || is_single || self.watched().is_some();
        self.class_cell(class).filter(|_| is_shared)
    }

    pub(super) fn watched(&self) -> Option<Cell> {
        self.visit.question?.watched
    }

    /// The value as it is read from the cell.
    pub(super) fn fetched(&mut self, cell: Option<Cell>, value: Value) -> Value {
        let Some(cell) = cell else { return value };
        self.visit.cells_read.insert(cell);
        if let Some(id) = value.object() {
            self.visit.homes.entry(id).or_insert(cell);
        }
        let imports = |home| {
            let mut imports = self.unit().imports.iter();
            imports.any(|it| {
                self.project.imported(self.frame.file, *it).map(Home::Module) == Some(home)
            })
        };
        if !self.watched().is_some_and(|it| it == cell || it.path == cell.path && imports(it.home))
        {
            return value;
        }
        let kept = Credential::new(self.visit.at, Form::Holder, Source::Kept);
        self.visit.outcome.read.get_or_insert(kept);
        kept.into()
    }

    pub(super) fn note_write(&mut self, cell: Option<Cell>, value: &Value, is_ambient: bool) {
        let Some(cell) = cell.filter(|_| self.is_running()) else { return };
        let is_constant =
            matches!(value, Value::Null | Value::Bool(_) | Value::Number(Some(_)) | Value::Str(_));
        let write = Write {
            callers: self.callers(),
            cell,
            site: self.visit.at,
            credential: self.credential_in(value),
            truth: is_constant.then(|| !is_empty(value)),
            after: self.last_test(),
            was_read: self.visit.cells_read.contains(&cell),
            is_ambient,
        };
        self.visit.outcome.writes.push(write);
    }
}
