//! Notes where a run meets code of the project's that was not read.

use std::sync::Arc;

use mcpgate_model::GapCode;

use super::effect::Effect;
use super::machine::Machine;
use super::value::{Arguments, External, Value};
use crate::Unread;
use crate::ir::Name;
use crate::source::{FileId, Project, Site};

/// Why the code behind a value is out of sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hidden {
    /// The file has an obstacle.
    File(FileId),
    /// The file imports a module of this name, which is the project's and is not there.
    Missing(FileId, Name),
    /// It is loaded here, under a name that leads to no file that was read.
    Computed(Site),
    /// It is one of too many things in one variable.
    Crowded,
    /// The handler had spent its steps, or its stack, by this call.
    Long(Site),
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
            Self::Crowded => (
                GapCode::BudgetSpent,
                "Input goes to one of too many functions or objects to follow each. Split them up."
                    .into(),
            ),
            Self::Long(site) => (
                GapCode::BudgetSpent,
                format!(
                    "The handler spent its step or depth budget at {}, so the rest of it was not analysed. Split it up.",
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

    /// Stands for code that is out of sight, and so do its members and what they return.
    pub(super) fn out_of_sight(name: Name, why: Hidden) -> Self {
        Self::External(Arc::new(External {
            name,
            word: name,
            hidden: Some(why),
            ..Default::default()
        }))
    }
}

impl Machine<'_> {
    /// Such code matters when it is a handler, gets input, or gets the server to register with.
    pub(super) fn note_hidden_call(&mut self, callee: &External, arguments: &Arguments) {
        if let Some((file, specifier)) = callee.import.filter(|_| self.is_starting())
            && !self.library().knows(&specifier)
            && arguments.values().any(|value| self.is_from_sdk(value))
        {
            self.found.note(Effect::Enters(file, specifier));
        }
        let Some(hidden) = callee.hidden else { return };
        let matters = if self.is_starting() {
            arguments.values().any(|value| self.is_from_sdk(value))
        } else {
            self.stack.is_empty() || arguments.values().any(|value| self.may_hold_input(value))
        };
        self.found.effects.extend(matters.then_some(Effect::Meets(hidden)));
    }

    /// What was lost of a file may be a part of any function in it, or a function that it calls.
    pub(super) fn note_damage(&mut self, file: FileId, has_input: impl Fn(&Self) -> bool) {
        if let Some(damaged) = self.project.obstructed_beside(file)
            && (self.stack.is_empty() || has_input(self))
        {
            self.found.note(Effect::Meets(Hidden::File(damaged)));
        }
    }

    pub(super) fn is_from_sdk(&self, value: &Value) -> bool {
        let bases = value.object().map(|id| self.foreign_parents(id)).unwrap_or_default();
        let mut made = bases.iter().chain([value]).filter_map(Value::external);
        made.any(|made| made.call.is_some() && self.library().is_sdk(&made.name))
    }
}
