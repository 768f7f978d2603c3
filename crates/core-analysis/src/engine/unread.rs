//! Notes where a run meets code of the project's that was not read.

use std::sync::Arc;

use mcpgate_model::GapCode;

use super::machine::Machine;
use super::value::{Arguments, External, Value};
use crate::Unread;
use crate::ir::Name;
use crate::source::{FileId, Project, Site};

/// Why the code behind a value is out of sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hidden {
    /// The file has an obstacle.
    File(FileId),
    /// The file imports a module of this name, which is the project's and is not there.
    Missing(FileId, Name),
    /// It is loaded here, under a name that leads to no file that was read.
    Computed(Site),
}

impl Hidden {
    pub(super) fn explained(self, project: &Project) -> Option<Unread> {
        let (code, message) = match self {
            Self::File(file) => return Some(project.file(file).obstacle.as_ref()?.unread.clone()),
            Self::Missing(file, module) => (
                GapCode::ModuleMissing,
                format!(
                    "{} uses `{module}`, whose source is not in the scanned folder. Generate it first, or scan a folder that holds it.",
                    project.file(file).path
                ),
            ),
            Self::Computed(site) => (
                GapCode::ModuleNotResolved,
                format!(
                    "{} loads code under a name that leads to no source file. Import its source by a fixed name.",
                    project.place(site)
                ),
            ),
        };
        Some(Unread { code, message })
    }
}

impl Value {
    pub(super) fn hidden(&self) -> Option<Hidden> {
        self.possibilities().find_map(|value| value.external()?.hidden)
    }
}

impl Machine<'_> {
    /// Stands for code that is out of sight, and so do its members and what they return.
    pub(super) fn out_of_sight(&self, name: Name, why: Hidden) -> Value {
        let (parent, call, hidden) = (None, None, Some(why));
        let external =
            External { name, word: name, parent, call, depth: 0, on_input: false, hidden };
        Value::External(Arc::new(external))
    }

    /// Such code matters when it is a handler, gets input, or gets the server to register with.
    pub(super) fn note_hidden_call(&mut self, callee: &External, arguments: &Arguments) {
        let Some(hidden) = callee.hidden else { return };
        let matters = if self.is_starting() {
            arguments.values().any(|value| self.is_from_sdk(value))
        } else {
            self.stack.is_empty() || arguments.values().any(|value| self.may_hold_input(value))
        };
        self.found.hidden.extend(matters.then_some(hidden));
    }

    /// What was lost of a file may be a part of any function in it, or a function that it calls.
    pub(super) fn note_damage(&mut self, file: FileId, has_input: bool) {
        if !self.is_starting() && (has_input || self.stack.is_empty()) {
            self.found.hidden.extend(self.project.obstructed_beside(file).map(Hidden::File));
        }
    }

    pub(super) fn is_from_sdk(&self, value: &Value) -> bool {
        let bases = value.object().map(|id| self.foreign_parents(id)).unwrap_or_default();
        let mut made = bases.iter().chain([value]).filter_map(Value::external);
        made.any(|made| made.call.is_some() && self.library().is_sdk(&made.name))
    }
}
