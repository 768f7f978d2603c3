//! A fault that was seen once, and becomes a finding if its scenario holds in a fresh jail.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{
    Call, EntryKind, Event, Evidence, Finding, Location, Oracle, Plant, Proof, Shift, Tool,
    Upstream,
};

use super::scenario::Scenario;

/// Up to this many tools with one fault are each a finding. More have one cause.
const MAX_SINGLED_OUT: usize = 5;
const MAX_NAMED: usize = 4;

pub(super) struct Suspicion {
    pub(super) rule: &'static str,
    pub(super) shift: Shift,
    /// Tells it from others of its rule and tool.
    pub(super) subject: String,
    pub(super) tool: Option<String>,
    pub(super) message: String,
    pub(super) effect: String,
    pub(super) scenario: Scenario,
}

/// The tools that one finding is about.
pub(super) struct Group<'a> {
    pub(super) calls: Vec<&'a Call>,
    is_whole: bool,
}

/// `is_whole` says that no tool was seen to be free of the fault.
pub(super) fn groups(calls: Vec<&Call>, is_whole: bool) -> Vec<Group<'_>> {
    if calls.is_empty() || !is_whole && calls.len() <= MAX_SINGLED_OUT {
        calls.into_iter().map(|call| Group { calls: vec![call], is_whole }).collect()
    } else {
        vec![Group { calls, is_whole }]
    }
}

impl Group<'_> {
    /// A fault of the whole server keeps its id as tools come and go.
    pub(super) fn tool(&self) -> Option<String> {
        match self.calls[..] {
            [only] if !self.is_whole => Some(only.name.clone()),
            _ => None,
        }
    }

    pub(super) fn names(&self) -> String {
        let names: Vec<_> = self.calls.iter().map(|call| format!("`{}`", call.name)).collect();
        match &names[..] {
            [first @ .., last] if (1..MAX_NAMED).contains(&first.len()) => {
                format!("{} and {last}", first.join(", "))
            }
            all if all.len() > MAX_NAMED => {
                format!(
                    "{} and {} more",
                    all[..MAX_NAMED - 1].join(", "),
                    all.len() + 1 - MAX_NAMED
                )
            }
            one => one.concat(),
        }
    }
}

/// What a finding needs besides the suspicion.
pub(super) struct Setting<'a> {
    pub(super) rules: &'a Rules,
    pub(super) tools: &'a [Tool],
    /// For a finding about the whole server.
    pub(super) location: &'a Location,
    pub(super) plants: &'a [Plant],
}

impl Suspicion {
    pub(super) fn into_finding(self, events: Vec<Event>, setting: &Setting) -> Option<Finding> {
        let Scenario { setup, visits } = self.scenario;
        let calls = |is_control| {
            visits
                .iter()
                .filter(move |it| it.is_control == is_control)
                .filter_map(|it| it.call.clone())
        };
        let proof = Proof {
            effect: self.effect,
            plants: setting.plants.to_vec(),
            upstream: Upstream::Succeeds,
            setup,
            control: calls(true).next(),
            sequence: None,
            phase: None,
            calls: calls(false).collect(),
            oracle: Oracle::Received { visits },
            events,
        };
        let tool = setting.tools.iter().find(|tool| Some(&tool.name) == self.tool.as_ref());
        let location = tool.and_then(|tool| tool.location.as_ref()).unwrap_or(setting.location);
        let rule = setting.rules.get(self.rule)?;
        let finding = Finding::new(
            rule,
            rule.severity.shifted(self.shift),
            Evidence::Proven,
            location.clone(),
            self.message,
        );
        let finding = Finding { subject: self.subject, proof: Some(proof), ..finding };
        Some(match &self.tool {
            Some(tool) => finding.on(EntryKind::Tool, tool),
            None => finding,
        })
    }
}
