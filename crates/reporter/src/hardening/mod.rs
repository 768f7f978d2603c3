//! The files that confine a server. Every piece of a report goes into them through `quote`.

mod allow_list;
mod docker;
mod dockerfile;
mod kubernetes;
mod layout;
mod quote;
mod readme;
mod seccomp;

use mcpgate_model::Deployment;

use self::layout::Layout;
use crate::inert;

/// Each file's name and text.
pub fn hardening_files(deployment: &Deployment) -> Vec<(&'static str, String)> {
    let layout = Layout::new(deployment);
    vec![
        ("README.md", readme::render(&layout)),
        ("Dockerfile", dockerfile::render(&layout)),
        ("run.sh", docker::run_script(&layout)),
        ("compose.yaml", docker::compose(&layout)),
        ("seccomp.json", seccomp::render(&deployment.profile)),
        ("kubernetes.yaml", kubernetes::render(&layout)),
        ("mcpgate.toml", allow_list::render(&deployment.profile)),
        ("profile.json", inert::json(&deployment.profile)),
    ]
}
