//! A server that speaks HTTP: where it answers, and the callers whom it may let in.

mod callers;
mod hints;
mod http_server;
mod keyring;
mod personas;
mod signs;
mod traffic;

pub use self::callers::{Callers, Reach};
pub(crate) use self::hints::SourceHints;
pub use self::hints::add;
pub use self::http_server::{Headers, HttpServer, Metadata, PATIENCE};
pub use self::keyring::{
    Keyring, MIN_SECRET_BYTES, forging, holding, is_genuine, is_stranger, name_of,
};
pub use self::personas::{MADE_UP, Personas, persona_secrets, personas, pieces};
pub use self::signs::{SIGNS, is_refusal};
pub use self::traffic::{PersonaMask, drop_issuer_traffic};
