//! The order in which tools are called, going by their names.

use crate::signs::{SIGNS, words};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Turn {
    SignsIn,
    Creates,
    Lists,
    Uses,
    Destroys,
    Configures,
}

pub(crate) fn turn_of(name: &str) -> Turn {
    match words(name) {
        name if SIGNS.configuring_tool.is_match(&name) => Turn::Configures,
        name if SIGNS.destroying_tool.is_match(&name) => Turn::Destroys,
        name if SIGNS.entering_tool.is_match(&name) => Turn::SignsIn,
        name if SIGNS.creating_tool.is_match(&name) => Turn::Creates,
        name if SIGNS.listing_tool.is_match(&name) => Turn::Lists,
        _ => Turn::Uses,
    }
}

/// Whether it makes the thing that others, such as `add_sheet`, only add to.
pub(crate) fn founds(name: &str) -> bool {
    SIGNS.founding_tool.is_match(&words(name))
}
