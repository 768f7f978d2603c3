//! Over-privilege: power beyond the declaration or the allow-list.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{Capability, Declaration, Evidence, Finding, Location, Shift};

use super::declared_capabilities;
use crate::Rules;

const BEYOND_ALLOW_LIST: &str = "privilege/not-allowed";
const UNDECLARED: &str = "privilege/undeclared";

/// Compares what `holder` (None for start-up) can do or did with what it may. An explicit
/// allow-list replaces the declaration.
pub fn judge_capabilities(
    holder: Option<&Declaration>,
    reachable: &BTreeMap<Capability, Location>,
    observed: &BTreeSet<Capability>,
    allowed: Option<&BTreeSet<Capability>>,
    fallback: &Location,
    rules: &Rules,
) -> Vec<Finding> {
    let expected = allowed.cloned().unwrap_or_else(|| unremarkable(holder, rules));
    let held: BTreeSet<_> = reachable.keys().chain(observed).copied().collect();
    let finding = |&capability: &Capability| {
        let seen = observed.contains(&capability);
        let rule = rules.get(if allowed.is_some() { BEYOND_ALLOW_LIST } else { UNDECLARED })?;
        let severity = rule.severity.shifted(Shift::up_if(seen && allowed.is_none()));
        let evidence = if seen { Evidence::Proven } else { Evidence::Flow };
        let location = reachable.get(&capability).unwrap_or(fallback).clone();
        let message = message(holder, capability, seen, allowed.is_some());
        let mut finding = Finding::new(rule, severity, evidence, location, message);
        finding.subject = capability.to_string();
        Some(match holder.filter(|holder| !holder.name.is_empty()) {
            Some(holder) => finding.on(holder.kind, &holder.name),
            None => finding,
        })
    };
    held.difference(&expected).filter_map(finding).collect()
}

/// What is declared, and what comes with it: a client of a service reads its key and its config.
fn unremarkable(holder: Option<&Declaration>, rules: &Rules) -> BTreeSet<Capability> {
    use Capability::*;
    let Some(holder) = holder.filter(|holder| !holder.name.is_empty()) else {
        return [FileRead, FileWrite, NetworkOutbound, NetworkInbound, EnvAccess, Database].into();
    };
    let mut expected = declared_capabilities(holder, rules);
    if expected.contains(&CommandExec) || expected.contains(&CodeEval) {
        expected.extend([CommandExec, CodeEval]);
        expected.extend((holder.read_only != Some(true)).then_some(FileWrite));
    }
    if expected.contains(&Database) {
        expected.insert(NetworkOutbound);
    }
    if expected.contains(&NetworkOutbound) {
        expected.insert(Database);
    }
    if !expected.is_empty() {
        expected.insert(FileRead);
    }
    expected.insert(EnvAccess);
    expected
}

fn message(
    holder: Option<&Declaration>,
    capability: Capability,
    seen: bool,
    listed: bool,
) -> String {
    let who = match holder {
        Some(holder) if holder.name.is_empty() => "A handler".to_owned(),
        Some(holder) => format!("`{}`", holder.name),
        None => "At start-up the server".to_owned(),
    };
    let verb = if seen { "was seen to" } else { "can" };
    let hint = holder.map(|holder| (capability, holder.read_only, holder.open_world));
    let objection = match hint {
        _ if listed => "which the allow-list does not grant",
        Some((Capability::FileWrite, Some(true), _)) => "although it sets `readOnlyHint`",
        Some((Capability::NetworkOutbound, _, Some(false))) => "although `openWorldHint` is false",
        Some(_) => "which its name, description and annotations do not mention",
        None => "before any tool is called",
    };
    format!("{who} {verb} {} (`{capability}`), {objection}.", action(capability))
}

fn action(capability: Capability) -> &'static str {
    match capability {
        Capability::CommandExec => "run programs",
        Capability::CodeEval => "evaluate code",
        Capability::FileRead => "read files",
        Capability::FileWrite => "change files",
        Capability::NetworkOutbound => "open network connections",
        Capability::NetworkInbound => "listen on the network",
        Capability::EnvAccess => "read the environment",
        Capability::Database => "query a database",
    }
}
