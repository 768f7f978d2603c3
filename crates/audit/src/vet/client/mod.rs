//! A client's config: each entry is judged as it is written, and the server behind it is audited.
//!
//! An `entry` is read without its `secrets`. Its `launch` leads to a package, a URL or `local` code,
//! which is audited with `decoys`. What is left in `doubts` stays `unshown`.

mod audit;
mod decoys;
mod doubts;
mod entry;
mod judge;
mod launch;
mod local;
mod named;
mod project;
mod references;
mod rules;
mod secrets;
mod unshown;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use mcpgate_model::{Gap, Server};

use self::audit::Auditor;
pub(crate) use self::audit::entry_settings;
pub(super) use self::entry::{Entry, find};
use self::judge::Judge;
use self::launch::{Launch, What};
pub(crate) use self::named::started_in;
pub(super) use self::unshown::of_url as url_mask;
pub(crate) use self::unshown::secrets_given;
use super::across::Member;
use super::document::Lines;
use super::{Context, File};
use crate::findings::Mask;

/// The digest that marks a server of a report as a config's entry.
pub(crate) const ENTRY_DIGEST: &str = "entry";
/// Shorter secrets are masked only where the config has them: elsewhere they may be mere words.
const MIN_DISTINCT_BYTES: usize = 12;

pub(super) async fn vet(
    entries: &[Entry],
    file: &File,
    lines: &Lines<'_>,
    context: &Context<'_>,
) -> Vec<Member> {
    let launches: Vec<_> = entries.iter().map(launch::of).collect();
    let keys = keys(entries, &launches);
    let mut auditor = Auditor::new(file, context);
    let mut members = Vec::new();
    for ((entry, (launch, what)), key) in entries.iter().zip(&launches).zip(keys) {
        let mask = unshown::of_entry(entry, launch);
        let (mut server, listing) = match (skipped(entry, context), what) {
            (None, Ok(what)) => auditor.audit(entry, launch, what, &key).await,
            (Some(gap), _) => (unaudited(&key, gap), None),
            (None, Err(gap)) => (unaudited(&key, gap.clone()), None),
        };
        let command = entry.command.iter().chain(&entry.url).map(|word| mask.applied(&word.text));
        server.digests.insert(ENTRY_DIGEST.into(), mcpgate_model::digest(command));
        let url = if let Ok(What::Url(url)) = what { Some(url) } else { None };
        let rules = &context.gate.rules;
        server.findings.extend(Judge { entry, launch, url, lines, rules }.findings());
        mask.server(&mut server);
        server.name.clone_from(&entry.name.text);
        let home = judge::location(lines, &entry.name);
        members.push(Member::new(server, listing, home, entry.project.clone()));
    }
    members
}

/// A server's own files may hold the same secret as its entry.
pub(super) fn mask(entries: &[Entry]) -> Mask {
    let taken = entries.iter().flat_map(|entry| &entry.secrets).map(|secret| &secret.taken);
    let distinct = taken.filter(|it| it.is_sure && it.value.len() >= MIN_DISTINCT_BYTES);
    Mask::of(distinct.map(|it| (it.value.clone(), secrets::MASK.to_owned())))
}

/// The names and values of all that the entries give their servers, secret or not.
pub(super) fn given(entries: &[Entry]) -> Vec<(String, String)> {
    let plain = entries.iter().flat_map(|entry| entry.variables.iter().chain(&entry.headers));
    let plain = plain.filter(|(_, value)| value != secrets::MASK);
    let taken = entries.iter().flat_map(|entry| &entry.secrets).map(|secret| &secret.taken);
    plain.cloned().chain(taken.map(|it| (it.name.clone(), it.value.clone()))).collect()
}

pub(super) fn is_settings_folder(folder: &Path) -> bool {
    let mut known = rules::RULES.names.configs.iter().filter_map(|path| path.split_once('/'));
    known.any(|(name, _)| folder.ends_with(name))
}

fn unaudited(key: &str, gap: Gap) -> Server {
    Server { gaps: vec![gap], ..Server::new(key, key) }
}

fn skipped(entry: &Entry, context: &Context) -> Option<Gap> {
    let is_excluded =
        context.gate.config.exclude.iter().any(|it| it == Path::new(&entry.name.text));
    let (code, why) = match (is_excluded, entry.is_disabled) {
        (true, _) => ("excluded", "`exclude` names it"),
        (_, true) => ("disabled", "it is disabled, though not every client heeds that"),
        _ => return None,
    };
    Some(Gap::advisory(code, format!("the entry's server was not audited: {why}")))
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
    use crate::vet::document;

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
