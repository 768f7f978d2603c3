//! Internal to mcpgate: rules and source analysis. Starts no process and prints nothing.

mod analysis;
mod engine;
mod front;
mod ir;
mod judge;
mod language;
mod rules;
mod source;
mod text_rules;

use mcpgate_model::Gap;

pub use analysis::{Analysis, Entry, Flow, Guard, Part, Scope, Variable, Weakness};
pub use judge::{declared_capabilities, is_stated_job, judge_capabilities, judge_flow};
pub use rules::{RuleText, Rules, RulesError, Sample};
pub use source::{Survey, creates_server, is_source, survey};

/// Address space only: a thread touches as much of it as the code's nesting needs. It covers the
/// depth limits of the front ends and the engine in an unoptimised build.
const STACK_BYTES: usize = 256 * 1024 * 1024;

/// Finds a server's entry points, what each can reach, and where its parameters flow.
pub fn analyse(scope: &Scope, rules: &Rules) -> Analysis {
    let analyse = || {
        let project = source::Project::load(scope, rules);
        let findings = text_rules::findings(&project, rules);
        Analysis { findings, digest: project.digest(), ..engine::run(&project, rules) }
    };
    on_deep_stacks(analyse).unwrap_or_else(|cause| {
        let message = format!("The source analysis could not start its threads: {cause}.");
        Analysis { gaps: vec![Gap::blocking("internal-error", message)], ..Analysis::default() }
    })
}

/// The files that [`analyse`] would read: the scope's own, and all that they import.
pub fn files_read(scope: &Scope, rules: &Rules) -> Option<Vec<String>> {
    let load = || source::Project::load(scope, rules).files.into_iter().map(|file| file.path);
    on_deep_stacks(|| load().collect()).ok()
}

fn on_deep_stacks<T: Send>(
    work: impl FnOnce() -> T + Send,
) -> Result<T, rayon::ThreadPoolBuildError> {
    Ok(rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build()?.install(work))
}

/// Only reads and parses the scope's source files, and counts them. Benchmarks time this as the
/// floor under [`analyse`].
pub fn parse_only(scope: &Scope) -> usize {
    source::parse_only(scope)
}
