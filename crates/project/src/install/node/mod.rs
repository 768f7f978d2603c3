//! Installs with npm, pnpm, Yarn and Bun.

mod dependencies;
mod fetch;
mod folder;
mod manager;
pub(super) mod package;
mod packages;
mod runtime;
pub(super) mod scripts;
mod stage;
mod tool;

pub(super) use self::folder::Project;
pub(super) use self::manager::LOCKS;
pub(super) use self::runtime::is_in;
