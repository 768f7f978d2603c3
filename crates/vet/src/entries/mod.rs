//! Each entry of a client's config is judged as it is written, and the server behind it is audited.

mod audit;
mod judge;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use mcpgate_model::{ENTRY_DIGEST, Gap, GapCode, Server};
use mcpgate_secrets::Mask;

use self::audit::Entries;
pub use self::audit::entry_target;
use self::judge::Judge;
use crate::across::Member;
use crate::config::{self, Entry, Launch, MASK, What};
use crate::context::{Auditor, Context, in_order};
use crate::document::Lines;
use crate::file::File;

/// Shorter secrets are masked only where the config has them: elsewhere they may be mere words.
const MIN_DISTINCT_BYTES: usize = 12;

pub(crate) async fn vet(
    entries: &[Entry],
    file: &File,
    lines: &Lines<'_>,
    context: &Context<'_>,
    auditor: &impl Auditor,
) -> Vec<Member> {
    let launches: Vec<_> = entries.iter().map(config::launch_of).collect();
    let keys = keys(entries, &launches);
    let is_beside_others = entries.len().min(context.at_once) > 1;
    let audits = Entries { file, context, auditor, is_beside_others };
    let member = async |at: usize| {
        let (entry, (launch, what), key) = (&entries[at], &launches[at], &keys[at]);
        let mask = config::entry_mask(entry, launch);
        let (mut server, listing) = match (skipped(entry, context), what) {
            (None, Ok(what)) => audits.audit(entry, launch, what, key).await,
            (Some(gap), _) => (unaudited(key, gap), None),
            (None, Err(gap)) => (unaudited(key, gap.clone()), None),
        };
        let command = entry.command.iter().chain(&entry.url).map(|word| mask.applied(&word.text));
        server.digests.insert(ENTRY_DIGEST.into(), mcpgate_model::digest(command));
        let url = if let Ok(What::Url(url)) = what { Some(url) } else { None };
        let rules = context.rules;
        server.findings.extend(Judge { entry, launch, url, lines, rules }.findings());
        mask.server(&mut server);
        server.name.clone_from(&entry.name.text);
        let home = judge::location(lines, &entry.name);
        Member::new(server, listing, home, entry.project.clone())
    };
    in_order((0..entries.len()).map(member), context.at_once).await
}

/// A server's own files may hold the same secret as its entry.
pub(crate) fn mask(entries: &[Entry]) -> Mask {
    let taken = entries.iter().flat_map(|entry| &entry.secrets).map(|secret| &secret.taken);
    let distinct = taken.filter(|it| it.is_sure && it.value.len() >= MIN_DISTINCT_BYTES);
    Mask::of(distinct.map(|it| (it.value.clone(), MASK.to_owned())))
}

/// The names and values of all that the entries give their servers, secret or not.
pub(crate) fn given(entries: &[Entry]) -> Vec<(String, String)> {
    let plain = entries.iter().flat_map(|entry| entry.variables.iter().chain(&entry.headers));
    let plain = plain.filter(|(_, value)| value != MASK);
    let taken = entries.iter().flat_map(|entry| &entry.secrets).map(|secret| &secret.taken);
    plain.cloned().chain(taken.map(|it| (it.name.clone(), it.value.clone()))).collect()
}

fn unaudited(key: &str, gap: Gap) -> Server {
    Server { gaps: vec![gap], ..Server::new(key, key) }
}

fn skipped(entry: &Entry, context: &Context) -> Option<Gap> {
    let is_excluded = context.exclude.iter().any(|it| it == Path::new(&entry.name.text));
    let (code, why) = match (is_excluded, entry.is_disabled) {
        (true, _) => (GapCode::Excluded, "`exclude` names it"),
        (_, true) => (GapCode::Disabled, "it is disabled, though not every client heeds that"),
        _ => return None,
    };
    Some(Gap::new(code, format!("the entry's server was not audited: {why}")))
}

/// A package's name if only one entry runs it, and else the entry's. A repeat gets a number.
fn keys(entries: &[Entry], launches: &[(Launch, Result<What, Gap>)]) -> Vec<String> {
    let packages = launches.iter().map(|(_, what)| match what {
        Ok(What::Package(package)) => Some(&package.name),
        _ => None,
    });
    let mut uses = BTreeMap::<_, usize>::new();
    packages.clone().flatten().for_each(|name| *uses.entry(name).or_default() += 1);
    let (mut taken, mut repeats) = (HashSet::new(), BTreeMap::<_, usize>::new());
    let mut key = |name: &String| loop {
        let count = repeats.entry(name.clone()).or_default();
        *count += 1;
        let key = if *count == 1 { name.clone() } else { format!("{name}#{count}") };
        if taken.insert(key.clone()) {
            break key;
        }
    };
    let names = entries.iter().zip(packages);
    names
        .map(|(entry, package)| key(package.filter(|it| uses[it] == 1).unwrap_or(&entry.name.text)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::find;
    use crate::document;

    #[test]
    fn all_that_an_entry_gives_is_known() {
        let config = r#"{"mcpServers": {
            "a": {"command": "a", "env": {"TENANT": "acme", "API_KEY": "blue-heron-77"}},
            "b": {"url": "https://b.example/", "headers": {"X-Team": "north"}}
        }}"#;
        let Ok(roots) = document::parse(config, Path::new("mcp.json")) else { panic!() };
        let values: Vec<_> = given(&find(&roots).unwrap()).into_iter().map(|it| it.1).collect();
        assert_eq!(values, ["acme", "north", "blue-heron-77"]);
    }
}
