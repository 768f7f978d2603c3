//! Internal to mcpgate: rules and source analysis. Starts no process and prints nothing.

mod analysis;
mod auth;
mod dependencies;
mod engine;
mod flow;
mod front;
mod hard_coded;
mod ir;
mod judge;
mod language;
mod memo;
mod name;
mod reads;
mod rules;
mod scope;
mod source;
mod text_rules;
mod walk;

use mcpgate_model::{Gap, GapCode};

pub use analysis::{Analysis, Entry, Variable};
pub use flow::{Flow, Guard, Position, Sink, Weakness};
pub use judge::{
    breaks_promise, declared_capabilities, is_power, is_stated_job, is_stated_runner,
    judge_capabilities, judge_flow, offers_anything,
};
pub use memo::Store;
pub use reads::Reads;
pub use rules::vocabulary::{Words, is_form_of};
pub use rules::{OtherServer, Pattern, RuleText, Rules, RulesError, Sample};
pub use scope::{Part, Scope};
pub use source::{
    Module, Sources, Survey, Unread, UnreadServer, creates_server, is_build_file, is_source,
    names_in, paths_in, survey,
};

/// Address space only: a thread touches as much of it as the code's nesting needs. It covers the
/// depth limits of the front ends and the engine in an unoptimised build.
const STACK_BYTES: usize = 256 * 1024 * 1024;

/// Finds a server's entry points, what each can reach, and where its parameters flow.
pub fn analyse(scope: &Scope, rules: &Rules) -> Analysis {
    analyse_with(scope, rules, None)
}

/// Gives the same as [`analyse`]. What it finds in installed packages is kept in `store`.
pub fn analyse_with(scope: &Scope, rules: &Rules, store: Option<&dyn Store>) -> Analysis {
    let analyse = || {
        let mut project = source::Project::load(scope, rules);
        let (own, (mut findings, secrets)) = rayon::join(
            || engine::run(&project, rules, auth::findings),
            || hard_coded::findings(&project, rules),
        );
        let matched = text_rules::findings(&project, rules);
        let uses_sdk = project.files.iter().any(|file| file.imports_sdk(rules));
        let mut found = dependencies::look_inside(&mut project, scope, rules, store, own);
        let has_entries = !found.entries.is_empty();
        if !has_entries || !uses_sdk {
            let other = project.other_server(scope, rules, has_entries);
            found.uses_sdk |= has_entries || other.is_some() || project.hides_server();
            found.unread.extend(other);
        }
        findings.extend(std::mem::take(&mut found.findings).into_iter().chain(matched));
        let digest = project.digest();
        Analysis { findings, secrets, digest, sources: Sources::new(project), ..found }
    };
    on_deep_stacks(analyse).unwrap_or_else(|cause| {
        let message = format!("The source analysis could not start its threads: {cause}.");
        Analysis { gaps: vec![Gap::new(GapCode::InternalError, message)], ..Analysis::default() }
    })
}

/// The files that [`analyse`] would read: the scope's own, and all that they import. With each comes
/// whether it runs together with a file that uses an SDK, as a script beside the server does not.
pub fn files_read(scope: &Scope, rules: &Rules) -> Option<Vec<(String, bool)>> {
    let load = || {
        let project = source::Project::load(scope, rules);
        let users = (0..).zip(&project.files).filter(|(_, file)| file.imports_sdk(rules));
        let are_run = project.connected(users.map(|(id, _)| id));
        project.files.into_iter().map(|file| file.path).zip(are_run).collect()
    };
    on_deep_stacks(load).ok()
}

/// Freeing a large tree takes as long as a tenth of the analysis, and nobody need wait for it. Call it
/// from the deep stacks.
fn discard(tree: impl Send + 'static) {
    rayon::spawn(|| drop(tree));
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
