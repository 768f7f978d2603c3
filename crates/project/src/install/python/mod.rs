//! Installs with pip, uv and Poetry.

mod export;
mod folder;
mod metadata;
pub(super) mod package;
mod pip;
mod poetry;
mod requirements;
mod runtime;
mod stage;
mod uv;

use std::path::Path;
use std::sync::Arc;

use mcpgate_sandbox::{Mount, MountMode};

pub(super) use self::folder::install;
use super::interpreter::Interpreter;
use super::job::PACKAGE_FOLDER;
use crate::cache::Installed;
use crate::program::Program;

pub(super) const LOCKS: [&str; 2] = [uv::LOCK, poetry::LOCK];

fn use_environment(environment: Arc<Installed>, python: &Interpreter, program: &mut Program) {
    let source = environment.path().into();
    program.mounts.push(Mount { source, target: PACKAGE_FOLDER.into(), mode: MountMode::Overlay });
    program.runtimes.use_environment(Path::new(PACKAGE_FOLDER));
    program.runtimes.merge(python.runtimes.clone());
    program.runtimes.hold(environment);
}
