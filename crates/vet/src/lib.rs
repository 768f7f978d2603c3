//! Targets for people who vet other people's servers: a saved tool list, a client's config, a URL.
//! Also published advisories.
//! Starts no server: the caller's [`Auditor`] audits those that a config names.

mod across;
mod advisories;
mod clients;
mod config;
mod contents;
mod context;
mod document;
mod entries;
mod file;
mod list;
mod listed;
mod placing;
mod remote;
mod target;

pub use advisories::Advisories;
pub use clients::vet_clients;
pub use config::{secrets_given, started_in};
pub use context::{Auditor, Context, EntryServer, in_order};
pub use entries::entry_target;
pub use target::{Vetted, is_target, vet};
