//! Judges what a server shows to a model: poisoning, rug pulls and chains of tools. Knows no source
//! language, and talks to no server.

pub mod chain;
pub mod changes;
pub mod poisoning;
pub mod replies;
pub mod rug_pull;
