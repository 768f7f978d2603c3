//! The hosts, programs, install scripts and start-up capabilities that a change gains or loses.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{ActivityChange, ActivityKind, Difference, Server};

/// Each thing by its kind and name, with what there is to say of it.
fn items(server: &Server) -> BTreeMap<(ActivityKind, String), String> {
    let (activity, mut all) = (&server.activity, BTreeMap::new());
    for host in &activity.hosts {
        let data = Vec::from_iter(host.data.iter().map(|it| it.as_str())).join(", ");
        all.insert((ActivityKind::Host, host.name.clone()), data);
    }
    for script in &activity.install_scripts {
        let name = format!("{} {}", script.package, script.name);
        all.insert((ActivityKind::InstallScript, name), script.command.clone());
    }
    let programs = activity.programs.iter().map(|it| (ActivityKind::Program, it.name.clone()));
    let powers = server.startup.reachable.union(&server.startup.observed);
    let powers = powers.map(|it| (ActivityKind::StartupCapability, it.to_string()));
    all.extend(programs.chain(powers).map(|key| (key, String::new())));
    all
}

pub(super) fn difference(before: &Server, after: &Server) -> Vec<ActivityChange> {
    let (was, is) = (items(before), items(after));
    // What only one side's run could have shown is no change.
    let is_comparable = before.observer.is_some() == after.observer.is_some();
    let keys: BTreeSet<_> = was.keys().chain(is.keys()).collect();
    let change = |key: &(ActivityKind, String)| {
        let difference = match (was.get(key), is.get(key)) {
            (None, _) => Difference::Added,
            (_, None) => Difference::Removed,
            (before, after) if before == after => return None,
            _ => Difference::Changed,
        };
        let [before, after] = [&was, &is].map(|side| side.get(key).cloned().unwrap_or_default());
        Some(ActivityChange { kind: key.0, name: key.1.clone(), difference, before, after })
    };
    keys.into_iter()
        .filter(|key| is_comparable || key.0 == ActivityKind::InstallScript)
        .filter_map(change)
        .collect()
}
