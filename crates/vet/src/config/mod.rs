//! Reads a client's config.
//!
//! An `entry` is read without its `secrets`. Its `launch` leads to a package, a URL or `local` code,
//! which is given `decoys`. What is left in `doubts` stays `unshown`.

mod decoys;
mod doubts;
mod entry;
mod launch;
mod local;
mod named;
mod project;
mod references;
mod rules;
mod secrets;
mod unshown;

use std::path::Path;

pub(crate) use self::decoys::{OwnFile, arguments, steering, variables};
pub(crate) use self::entry::{Entry, Secret, Word, find};
pub(crate) use self::launch::{Code, Launch, What, launch_of};
pub(crate) use self::local::{Local, Resolver};
pub use self::named::started_in;
pub(crate) use self::project::{
    configs_in, has_manifest, inline_requirements, lone_script_project, objection,
};
pub(crate) use self::references::has_references;
use self::rules::RULES;
pub(crate) use self::rules::{PATTERNS, interpreter_of, program_name};
pub(crate) use self::secrets::MASK;
pub use self::unshown::secrets_given;
pub(crate) use self::unshown::{entry_mask, url_mask};

pub(crate) fn is_settings_folder(folder: &Path) -> bool {
    let mut known = RULES.names.configs.iter().filter_map(|path| path.split_once('/'));
    known.any(|(name, _)| folder.ends_with(name))
}

/// Each client with each place where it keeps a config.
pub(crate) fn known_configs() -> impl Iterator<Item = (&'static str, &'static str)> {
    RULES
        .clients
        .iter()
        .flat_map(|(client, all)| all.iter().map(move |it| (client.as_str(), it.as_str())))
}
