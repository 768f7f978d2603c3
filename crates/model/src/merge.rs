//! Joins saved reports into one. Their scores and verdicts are worked out again, never believed.

use std::collections::{BTreeMap, BTreeSet};

use crate::severity::Severity;
use crate::{Change, Gap, GapCode, Report, Server, Shard, Threshold, risk};

/// A saved report, after the name by which errors call it.
type Named = (String, Report);

impl Threshold {
    /// The least severe finding that can help to reach this threshold.
    pub fn lowest_level(self) -> Option<Severity> {
        self.lowest_score().map(risk::level)
    }

    pub fn strictest(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter().min_by_key(|threshold| threshold.lowest_score().unwrap_or(u8::MAX))
    }

    fn lowest_score(self) -> Option<u8> {
        (1..=100).find(|&score| self.is_reached_by(score))
    }
}

impl Report {
    /// Each report comes with its file's name. Without a `threshold`, the strictest saved one holds.
    pub fn merge(saved: Vec<(String, Self)>, threshold: Option<Threshold>) -> Result<Self, String> {
        let threshold = threshold.map_or_else(|| strictest(&saved), Ok)?;
        check_shards(&saved)?;
        check_base(&saved)?;
        let parts = distinct(saved.into_iter().map(|(_, report)| judged(report, threshold)));

        let change = joined_change(&parts);
        let mut gaps: BTreeSet<_> = missing_shards(&parts).into_iter().collect();
        let is_joined = parts.len() > 1;
        let (mut servers, mut rules, mut version) = (Vec::<Server>::new(), BTreeMap::new(), None);
        for part in parts {
            version.get_or_insert(part.mcpgate_version);
            gaps.extend(part.gaps);
            rules.extend(part.rules.into_iter().map(|rule| (rule.id.clone(), rule)));
            for server in part.servers {
                if !servers.contains(&server) {
                    servers.push(server);
                }
            }
        }
        if is_joined {
            servers.sort_by(|left, right| (&left.root, &left.key).cmp(&(&right.root, &right.key)));
        }
        if servers.is_empty() && change.is_none() && gaps.iter().all(|gap| !gap.blocking) {
            gaps.insert(Gap::new(GapCode::NoServers, "the reports hold no server"));
        }
        let merged = Self::new(servers, threshold, rules.values());
        let merged = merged.covering(change, None, gaps.into_iter().collect());
        Ok(Self { mcpgate_version: version.unwrap_or(merged.mcpgate_version), ..merged })
    }
}

fn strictest(saved: &[Named]) -> Result<Threshold, String> {
    let read = |(name, report): &Named| {
        let invalid = |error| format!("{name} has the threshold `{}`: {error}", report.fail_on);
        report.fail_on.parse().map_err(invalid)
    };
    let thresholds: Vec<Threshold> = saved.iter().map(read).collect::<Result<_, _>>()?;
    Ok(Threshold::strictest(thresholds).unwrap_or_default())
}

fn check_shards(saved: &[Named]) -> Result<(), String> {
    let shards = || saved.iter().filter_map(|(name, report)| Some((name, report.shard?)));
    if let Some((name, shard)) = shards().find(|(_, shard)| !shard.is_valid()) {
        return Err(format!("{name} claims to be shard {shard}, which cannot exist"));
    }
    let Some((first_name, first)) = shards().next() else { return Ok(()) };
    match shards().find(|(_, shard)| shard.count != first.count) {
        Some((name, shard)) => Err(format!(
            "{first_name} is shard {first} and {name} is shard {shard}; merge the shards of one run"
        )),
        None => Ok(()),
    }
}

/// A whole report without a base may join any others. A shard has to agree with its siblings.
fn check_base(saved: &[Named]) -> Result<(), String> {
    let bases =
        saved.iter().filter(|(_, report)| report.change.is_some() || report.shard.is_some());
    let mut bases = bases.map(|(name, report)| match &report.change {
        Some(change) => (name, format!("the base commit {}", change.commit)),
        None => (name, "no base commit".to_owned()),
    });
    let Some((first_name, first)) = bases.next() else { return Ok(()) };
    match bases.find(|(_, base)| *base != first) {
        Some((name, base)) => Err(format!(
            "{first_name} has {first} and {name} has {base}; merge the reports of one run"
        )),
        None => Ok(()),
    }
}

fn judged(saved: Report, threshold: Threshold) -> Report {
    let Report { mcpgate_version, change, shard, gaps, servers, rules, .. } = saved;
    Report {
        mcpgate_version,
        ..Report::new(servers, threshold, &rules).covering(change, shard, gaps)
    }
}

/// Of two reports on one shard the worse is kept, so that the order of the files decides nothing.
fn distinct(reports: impl Iterator<Item = Report>) -> Vec<Report> {
    let mut reports: Vec<_> = reports.collect();
    reports.sort_by_key(|report| {
        (report.shard.map(|shard| shard.index), std::cmp::Reverse((report.verdict, report.score)))
    });
    reports.dedup_by(|later, kept| later.shard.is_some() && later.shard == kept.shard);
    reports
}

fn missing_shards(parts: &[Report]) -> Option<Gap> {
    let shards = || parts.iter().filter_map(|part| part.shard);
    let count = shards().next()?.count;
    let given: BTreeSet<_> = shards().map(|shard| shard.index).collect();
    let missing = (1..=count).filter(|index| !given.contains(index));
    let missing: Vec<_> = missing.map(|index| Shard { index, count }.to_string()).collect();
    let message = format!(
        "no report was given for {} {}, so some servers may not have been audited",
        if missing.len() == 1 { "shard" } else { "shards" },
        missing.join(", ")
    );
    (!missing.is_empty()).then(|| Gap::new(GapCode::ShardMissing, message))
}

fn joined_change(parts: &[Report]) -> Option<Change> {
    let mut changes = parts.iter().filter_map(|part| part.change.as_ref());
    let mut joined = changes.next()?.clone();
    for change in changes {
        add_missing(&mut joined.untouched, &change.untouched);
        add_missing(&mut joined.removed, &change.removed);
        add_missing(&mut joined.gate_edits, &change.gate_edits);
    }
    let servers = parts.iter().flat_map(|part| &part.servers);
    let audited: BTreeSet<_> = servers.map(|server| &server.key).collect();
    joined.untouched.retain(|key| !audited.contains(key));
    Some(joined)
}

fn add_missing<T: Clone + PartialEq>(known: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !known.contains(item) {
            known.push(item.clone());
        }
    }
}
