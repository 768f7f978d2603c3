//! The tools, descriptions, parameters and capabilities that a change gains or loses.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Capability, Difference, Server, Tool, ToolChange};

pub(super) fn difference(before: &[Tool], after: &Server) -> Vec<ToolChange> {
    let mut pairs = BTreeMap::<&str, [Option<&Tool>; 2]>::new();
    for (side, tools) in [before, &after.tools].into_iter().enumerate() {
        for tool in tools {
            pairs.entry(&tool.name).or_default()[side] = Some(tool);
        }
    }
    pairs.into_iter().filter_map(|(name, pair)| change(name, pair)).collect()
}

fn change(name: &str, pair: [Option<&Tool>; 2]) -> Option<ToolChange> {
    let [description_before, description_after] =
        match pair.map(|tool| tool.map(|tool| tool.description.clone())) {
            [before, after] if before == after => [None, None],
            different => different,
        };
    let [could, can] = pair.map(|tool| tool.map(capabilities).unwrap_or_default());
    let [took, takes] = pair.map(|tool| tool.map(parameters).unwrap_or_default());
    let difference = match pair {
        [None, _] => Difference::Added,
        [_, None] => Difference::Removed,
        _ if description_before.is_none() && could == can && took == takes => return None,
        _ => Difference::Changed,
    };
    Some(ToolChange {
        tool: name.to_owned(),
        difference,
        description_before,
        description_after,
        capabilities_gained: &can - &could,
        capabilities_lost: &could - &can,
        parameters_gained: &takes - &took,
        parameters_lost: &took - &takes,
    })
}

fn capabilities(tool: &Tool) -> BTreeSet<Capability> {
    &tool.capabilities.reachable | &tool.capabilities.observed
}

fn parameters(tool: &Tool) -> BTreeSet<String> {
    let properties = tool.input_schema["properties"].as_object();
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}
