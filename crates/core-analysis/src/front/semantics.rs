//! What the IR leaves open, and each front end settles for its language.

use super::{classes, go, javascript, python, rust};
use crate::language::Language;

pub(crate) struct Semantics {
    /// A record's keys are data and not members. A missing one throws, and an empty one is false.
    pub(crate) has_dictionaries: bool,
    pub(crate) has_docstrings: bool,
    pub(crate) has_exceptions: bool,
    /// `next(error)` refuses a request.
    pub(crate) hands_errors_to_callbacks: bool,
    /// A registration can be put on a function, which then gives the entry point its name.
    pub(crate) has_decorators: bool,
    /// A method's receiver is none of its parameters.
    pub(crate) has_this: bool,
    /// What is left out or does not parse is null, and no error.
    pub(crate) omitted_is_null: bool,
    pub(crate) exports_are_apart: bool,
    /// With a shell, all of an argument list becomes its line, and not only the first word.
    pub(crate) shell_gets_all_words: bool,
    pub(crate) types_are_enforced: bool,
    /// `a[b]` may give a type or a function its type arguments.
    pub(crate) indexes_types: bool,
    /// Any file of a package may assign the package's variables.
    pub(crate) files_share_names: bool,
    pub(crate) has_embedding: bool,
    pub(crate) has_zero_values: bool,
    pub(crate) calling_a_type_converts: bool,
    /// A loop over a list gets each position, and not a key that the caller chose.
    pub(crate) loops_give_positions: bool,
    /// A field and a method may have one name.
    pub(crate) fields_are_apart: bool,
    pub(crate) has_tuple_structs: bool,
    /// A package is used by its name, with no import.
    pub(crate) names_packages_freely: bool,
    pub(crate) grows_text_in_place: bool,
    /// Declared types choose among methods of one name, and say which class a variable holds.
    pub(crate) resolves_by_type: bool,
    /// How a constructor's name starts, where all public names have a capital.
    pub(crate) constructor_prefix: Option<&'static str>,
    pub(crate) members: Members,
}

/// The members of an object that the language itself gives a meaning.
pub(crate) struct Members {
    pub(crate) class: Option<&'static str>,
    /// Gives the object as a string.
    pub(crate) text: Option<&'static str>,
    /// Runs when the object is called.
    pub(crate) call: Option<&'static str>,
    /// Runs after a generated constructor.
    pub(crate) filled: Option<&'static str>,
    /// Gives any member that the object lacks.
    pub(crate) missing: Option<&'static str>,
}

impl Members {
    pub(super) const NONE: Self =
        Self { class: None, text: None, call: None, filled: None, missing: None };
}

impl Semantics {
    pub(super) const PLAIN: Self = Self {
        has_dictionaries: false,
        has_docstrings: false,
        has_exceptions: false,
        hands_errors_to_callbacks: false,
        has_decorators: false,
        has_this: false,
        omitted_is_null: false,
        exports_are_apart: false,
        shell_gets_all_words: false,
        types_are_enforced: false,
        indexes_types: false,
        files_share_names: false,
        has_embedding: false,
        has_zero_values: false,
        calling_a_type_converts: false,
        loops_give_positions: false,
        fields_are_apart: false,
        has_tuple_structs: false,
        names_packages_freely: false,
        grows_text_in_place: false,
        resolves_by_type: false,
        constructor_prefix: None,
        members: Members::NONE,
    };

    pub(crate) fn of(language: Language) -> &'static Self {
        match language {
            Language::Python => &python::SEMANTICS,
            Language::JavaScript => &javascript::SEMANTICS,
            Language::Go => &go::SEMANTICS,
            Language::Rust => &rust::SEMANTICS,
            Language::Java => &classes::JAVA,
            Language::Kotlin | Language::CSharp => &classes::SEMANTICS,
        }
    }

    pub(crate) fn is_constructor(&self, word: &str) -> bool {
        match self.constructor_prefix {
            Some(prefix) => word.starts_with(prefix),
            None => word.starts_with(char::is_uppercase) || word == "new",
        }
    }
}
