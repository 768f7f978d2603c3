//! One server running in a jail: its start, its restarts, its transport and its callers. Knows no
//! probes.

pub mod answer;
mod arguments;
pub mod catalog;
mod connect;
pub mod endpoint;
pub mod http;
pub mod interrupt;
pub mod launcher;
mod remedy;
pub mod rules;
pub mod running;
pub mod settings;
mod start;
pub mod watch;
