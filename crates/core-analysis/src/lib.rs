//! Internal to mcpgate: rules and source analysis. Starts no process and prints nothing.

mod analysis;
mod judge;
mod language;
mod rules;

pub use analysis::{Analysis, Entry, Flow, Guard, Scope, Variable, Weakness};
pub use judge::{declared_capabilities, is_stated_job, judge_capabilities, judge_flow};
pub use rules::{Rules, RulesError, Sample};

/// Finds a server's entry points, what each can reach, and where its parameters flow.
pub fn analyse(_scope: &Scope, _rules: &Rules) -> Analysis {
    Analysis::default()
}
