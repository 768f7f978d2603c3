//! Picks and groups the parts of a report, in the same way for every format.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mcpgate_model::{
    Finding, Gap, GapCode, GateEdit, Report, Server, Severity, Status, Threshold, Verdict,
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

/// The findings of one rule and status at one sink, or behind one broken check, worst first. Never empty.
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

/// A server's findings come worst first, and so do its sinks.
pub(crate) fn sinks_of(server: &Server) -> Vec<Sink<'_>> {
    let mut sinks: Vec<Sink> = Vec::new();
    let (mut by_sink, mut by_check) = (BTreeMap::new(), BTreeMap::new());
    for finding in &server.findings {
        let Finding { rule, location, subject, status, message, check, acceptance, .. } = finding;
        let kind = (rule, status, acceptance.as_ref().map(|it| (&it.reason, &it.expires)));
        // A location without source stands in for an unknown one, and says nothing about the sink.
        let sink = (kind, location, subject, location.excerpt.is_none().then_some(message));
        let behind = check.as_ref().and_then(|check| by_check.get(&(kind, check)).copied());
        let position = *by_sink.entry(sink).or_insert(behind.unwrap_or(sinks.len()));
        by_check.extend(check.as_ref().map(|check| ((kind, check), behind.unwrap_or(position))));
        if position == sinks.len() {
            sinks.push(Sink { server, findings: Vec::new() });
        }
        sinks[position].findings.push(finding);
    }
    sinks
}

/// The sinks of all servers, worst first.
pub(crate) fn sinks(report: &Report) -> Vec<Sink<'_>> {
    let mut sinks: Vec<_> = report.servers.iter().flat_map(sinks_of).collect();
    sinks.sort_by_key(|sink| Reverse((sink.worst().severity, sink.worst().evidence)));
    sinks
}
