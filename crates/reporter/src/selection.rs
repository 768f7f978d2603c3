//! Picks and groups the parts of a report, in the same way for every format.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mcpgate_model::{
    Finding, Gap, GapCode, GateEdit, Location, Patch, Report, Server, Severity, Status, Threshold,
    Verdict,
};

const STALE_ACCEPTANCES: [GapCode; 3] =
    [GapCode::AcceptanceExpired, GapCode::AcceptanceOutgrown, GapCode::AcceptanceUnused];

/// Whether the report is a pass with nothing new to tell.
pub fn is_quiet(report: &Report) -> bool {
    let is_news = |it: &Finding| it.status == Status::New && it.severity > Severity::Low;
    report.verdict == Verdict::Pass
        && !findings(report).any(|(_, finding)| is_news(finding))
        && gate_edits(report).is_empty()
        && !gaps(report).any(|(_, gap)| gap.blocking || is_stale_acceptance(gap))
}

pub(crate) fn findings(report: &Report) -> impl Iterator<Item = (&Server, &Finding)> {
    report.servers.iter().flat_map(|server| server.findings.iter().map(move |it| (server, it)))
}

/// What a host should show as alerts, worst first. Hosts would open one for an accepted finding.
pub(crate) fn open_sinks(report: &Report) -> Vec<Sink<'_>> {
    let mut open: Vec<_> = report.servers.iter().flat_map(sinks_of).collect();
    open.retain(|sink| sink.worst().status != Status::Accepted);
    open.sort_by_key(|sink| (Reverse(sink.worst().severity), sink.worst().status));
    open
}

/// The report's own gaps, then each server's.
pub(crate) fn gaps(report: &Report) -> impl Iterator<Item = (Option<&Server>, &Gap)> {
    let servers = report.servers.iter();
    let of_servers =
        servers.flat_map(|server| server.gaps.iter().map(move |it| (Some(server), it)));
    report.gaps.iter().map(|gap| (None, gap)).chain(of_servers)
}

pub(crate) fn is_complete(report: &Report) -> bool {
    report.verdict != Verdict::Incomplete && gaps(report).all(|(_, gap)| !gap.blocking)
}

pub(crate) fn is_stale_acceptance(gap: &Gap) -> bool {
    STALE_ACCEPTANCES.contains(&gap.code)
}

pub(crate) fn gate_edits(report: &Report) -> &[GateEdit] {
    report.change.as_ref().map_or(&[], |change| &change.gate_edits)
}

/// The findings of one rule and status that have one [`Cause`], worst first. Never empty.
pub(crate) struct Sink<'a> {
    pub(crate) server: &'a Server,
    pub(crate) findings: Vec<&'a Finding>,
}

impl<'a> Sink<'a> {
    pub(crate) fn worst(&self) -> &'a Finding {
        self.findings[0]
    }

    /// What a host knows its alert by. It stays while other findings come and go, or grow worse.
    pub(crate) fn id(&self) -> &'a str {
        self.findings.iter().map(|finding| finding.id.as_str()).min().unwrap_or_default()
    }

    /// The different patches of its findings.
    pub(crate) fn patches(&self) -> Vec<&'a Patch> {
        let mut patches: Vec<_> = self.findings.iter().filter_map(|it| it.patch.as_ref()).collect();
        patches.sort_by_key(|patch| &patch.diff);
        patches.dedup();
        patches
    }

    /// Whether it is only counted, unless the reader asks for all. A stated power never is.
    pub(crate) fn is_slight(&self) -> bool {
        let Finding { severity, status, rule, .. } = self.worst();
        *severity == Severity::Low
            && *status != Status::Accepted
            && !rule.starts_with("privilege/runs-")
    }

    /// Whether it is among the reasons that the gate fails.
    pub(crate) fn reaches_threshold(&self, report: &Report) -> bool {
        let lowest = report.fail_on.parse().ok().and_then(Threshold::lowest_level);
        self.server.verdict == Verdict::Fail
            && self.worst().status == Status::New
            && lowest.is_some_and(|lowest| self.worst().severity >= lowest)
    }

    /// Whether people are shown it in full.
    pub(crate) fn is_major(&self, report: &Report) -> bool {
        let Finding { status, severity, .. } = self.worst();
        *status == Status::New && *severity > Severity::Low || self.reaches_threshold(report)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    /// A location without source stands in for an unknown one, so its message tells it apart.
    Sink(&'a Location, &'a str, Option<&'a str>),
    BrokenCheck(&'a str),
    /// A tool's parameter that goes to several sinks. Each flaw that blocks keeps its own place.
    Parameter(&'a str, &'a str),
    UndeclaredCapability(&'a str),
}

fn causes(finding: &Finding) -> Vec<Cause<'_>> {
    let Finding { location, subject, message, check, tool, parameter, .. } = finding;
    let unplaced = location.excerpt.is_none().then_some(message.as_str());
    let mut causes = vec![Cause::Sink(location, subject, unplaced)];
    causes.extend(check.as_deref().map(Cause::BrokenCheck));
    if finding.severity < Severity::High {
        let input = tool.as_ref().zip(parameter.as_ref()).filter(|_| !finding.steps.is_empty());
        causes.extend(input.map(|(tool, parameter)| Cause::Parameter(tool, parameter)));
        let is_undeclared = finding.rule == "privilege/undeclared";
        causes.extend(is_undeclared.then_some(Cause::UndeclaredCapability(subject)));
    }
    causes
}

/// A server's findings come worst first, and so do its sinks.
pub(crate) fn sinks_of(server: &Server) -> Vec<Sink<'_>> {
    let (mut sinks, mut positions) = (Vec::new(), BTreeMap::new());
    for finding in &server.findings {
        let Finding { rule, status, acceptance, .. } = finding;
        let kind = (rule, status, acceptance.as_ref().map(|it| (&it.reason, &it.expires)));
        let keys: Vec<_> = causes(finding).into_iter().map(|cause| (kind, cause)).collect();
        let known = keys.iter().find_map(|key| positions.get(key).copied());
        let position = known.unwrap_or(sinks.len());
        for key in keys {
            positions.entry(key).or_insert(position);
        }
        if known.is_none() {
            sinks.push(Sink { server, findings: Vec::new() });
        }
        sinks[position].findings.push(finding);
    }
    sinks
}

/// The findings of each flaw, worst first, as every format for people groups them.
pub fn flaws(report: &Report) -> impl Iterator<Item = Vec<&Finding>> {
    sinks(report).into_iter().map(|sink| sink.findings)
}

/// The sinks of all servers, worst first.
pub(crate) fn sinks(report: &Report) -> Vec<Sink<'_>> {
    let mut sinks: Vec<_> = report.servers.iter().flat_map(sinks_of).collect();
    sinks.sort_by_key(|sink| Reverse((sink.worst().severity, sink.worst().evidence)));
    sinks
}
