//! Tells a flaw that a sequence found from power that it merely used. Its author chose the steps,
//! and must not be able to fail a server by asking for what the tools are for.

use std::collections::BTreeSet;

use mcpgate_core_analysis::{Rules, declared_capabilities, is_stated_job, is_stated_runner};
use mcpgate_model::{Capability, Declaration, EntryKind, Flaw, Sequence, ToolCall};
use regex::regex;

use super::{Evidence, rewording};

/// A probe that had its effect within a sequence.
pub(super) struct Effect<'a> {
    pub(super) sequence: &'a Sequence,
    pub(super) flaw: Flaw,
    /// Whether the probe had to break out of something.
    pub(super) evaded: bool,
}

impl Effect<'_> {
    pub(super) fn is_power(&self, evidence: &Evidence) -> bool {
        let Evidence { listed, tools, rules, .. } = evidence;
        let is_used = |tool: &&Declaration| {
            tool.kind == EntryKind::Tool
                && self.sequence.steps.iter().any(|it| it.tool == tool.name)
        };
        listed.iter().filter(is_used).any(|tool| {
            let accounts = |it| self.is_explained_by(it, tools.allowed(&tool.name), rules);
            let before = rewording::as_before(tool, &tools.earlier);
            accounts(tool) && before.as_ref().is_none_or(accounts)
        })
    }

    fn is_explained_by(
        &self,
        tool: &Declaration,
        allowed: Option<&BTreeSet<Capability>>,
        rules: &Rules,
    ) -> bool {
        let Self { sequence, flaw, evaded } = *self;
        // A runner that refuses the plain command and falls to a disguised one was meant to run less.
        let is_outwitted = evaded
            && flaw == Flaw::Shell
            && sequence.marked().is_some_and(|step| step.tool == tool.name)
            && is_stated_job(tool, &sequence.probe.parameter, flaw, rules);
        // What the other steps have it run can do anything with the probe, so no flaw is left out.
        if is_stated_runner(tool, rules) && !is_outwitted {
            return true;
        }
        let mut declared = declared_capabilities(tool, rules);
        declared.extend(allowed.into_iter().flatten());
        let runs =
            declared.contains(&Capability::CommandExec) || declared.contains(&Capability::CodeEval);
        let is_run_whole = !evaded && !sequence.after().is_empty();
        match flaw {
            _ if runs && self.has_own_code() => true,
            Flaw::Shell | Flaw::Code => is_run_whole && runs,
            Flaw::Sql => is_run_whole && declared.contains(&Capability::Database),
            _ => false,
        }
    }

    /// Such as a test file, written for a tool that runs the tests.
    fn has_own_code(&self) -> bool {
        let has_call = |step: &ToolCall| regex!(r"\w\(").is_match(&step.arguments.to_string());
        self.sequence.before().iter().chain(self.sequence.after()).any(has_call)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_tool_that_states_its_power_explains_an_effect() {
        use Flaw::{Code, Deserialization, Path, Shell, Sql};
        let rules = Rules::load(&[]).unwrap();
        let script = "Runs a Python script of the project.";
        for (description, stored, step, flaw, evaded, is_power) in [
            (script, "print(eval(input()))", 2, Code, false, true),
            (script, "import a", 2, Deserialization, false, true),
            (script, "import a", 2, Path, true, true),
            ("Starts an interactive shell session.", "a", 2, Shell, false, true),
            ("Runs the tests.", "eval(sys.argv[1])", 2, Code, false, true),
            ("Runs the tests.", "a", 2, Shell, true, false),
            ("Runs the printer's program.", "a", 1, Shell, false, true),
            ("Runs the printer's program.", "a", 1, Shell, true, false),
            ("Prints it. Never uses a shell.", "a", 1, Shell, true, false),
            ("Applies a discount.", "total * 0.9", 1, Code, false, false),
            ("Runs a saved SQL query.", "a", 1, Sql, false, true),
            ("Lists the rows of a user.", "a", 1, Sql, true, false),
        ] {
            let sequence = serde_json::from_value(json!({
                "steps": [{"tool": "keep", "arguments": {"text": stored}}, {"tool": "second"}],
                "probe": {"step": step, "parameter": "text", "flaw": flaw},
            }));
            let tool = Declaration::new(EntryKind::Tool, "second");
            let tool = Declaration { description: description.into(), ..tool };
            let effect = Effect { sequence: &sequence.unwrap(), flaw, evaded };
            assert_eq!(effect.is_explained_by(&tool, None, &rules), is_power, "{description}");
        }
    }
}
