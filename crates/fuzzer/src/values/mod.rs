//! Valid and plausible arguments from a JSON Schema, and ways to change them one at a time.
//!
//! A schema is flattened into [`shape`]s, which are built into a [`tree`] that holds each leaf's
//! candidates. Arguments and slots are both read off that tree. Nothing is random, and the order of
//! a schema's keys does not matter.

mod demand;
mod hints;
mod inventory;
mod leaf;
mod names;
mod pattern;
mod refusal;
mod repair;
mod shape;
mod slot;
#[cfg(test)]
mod tests;
mod tree;

use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use hints::quoted;
pub(crate) use inventory::text_parameters;
pub(crate) use refusal::is_validation_error;
pub(crate) use repair::repairs;
pub(crate) use slot::{Slot, slots};

/// What values may refer to.
#[derive(Clone, Debug)]
pub(crate) struct World {
    /// The absolute path of a git repository with the sample files that `values.toml` names.
    pub(crate) workspace: String,
}

/// Which properties get a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Required,
    All,
}

/// What a parameter seems to be for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    File,
    Folder,
    Url,
    Host,
    Id,
    Command,
    Code,
    Query,
    #[default]
    Text,
    /// An enum, a constant or a boolean.
    Choice,
    Number,
}

/// The best guess at a valid call. Always an object, whatever the schema is.
pub(crate) fn arguments(schema: &Value, fill: Fill, world: &World) -> Value {
    tree::build(schema, world).forms.first().map_or_else(|| json!({}), |form| form.value(fill))
}
