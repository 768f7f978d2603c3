//! Only a full, live, passing audit is signed. A saved report is untrusted, so its verdict is worked
//! out again.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_model::{
    AcceptedFinding, Binding, ENTRY_DIGEST, FILES_DIGEST, GapCode, Report, Server, Status,
    Threshold, Verdict,
};

pub(super) fn check_report(report: &Report) -> Result<(), String> {
    let mut findings = report.servers.iter().flat_map(|server| &server.findings);
    if report.change.is_some() || findings.any(|finding| finding.status == Status::Existing) {
        return Err("it was made with `--base`, which judges only what is new".into());
    }
    if let Some(shard) = report.shard {
        return Err(format!("it is shard {shard}; join all the shards with `mcpgate report`"));
    }
    let fail_on = &report.fail_on;
    let threshold: Threshold =
        fail_on.parse().map_err(|error| format!("its threshold is `{fail_on}`: {error}"))?;
    if !threshold.stops_every_critical() {
        return Err(format!("with `--fail-on {fail_on}` even a critical finding can pass"));
    }
    let judged = Report::new(report.servers.clone(), threshold, []);
    let judged = judged.covering(None, None, report.gaps.clone());
    let stated = report.servers.iter().map(|server| server.verdict).fold(report.verdict, Ord::max);
    match judged.verdict.max(stated) {
        Verdict::Pass => Ok(()),
        Verdict::Fail => Err(format!("the audit fails at its threshold, `{fail_on}`")),
        Verdict::Incomplete => Err("the audit is incomplete".into()),
    }
}

/// `today` is `YYYY-MM-DD`.
pub(super) fn binding(report: &Report, server: &Server, today: &str) -> Result<Binding, String> {
    if server.digests.contains_key(ENTRY_DIGEST) {
        return Err("it is of a client's config; scan the server's own folder or package".into());
    }
    if server.observer.is_none() || server.launch.is_none() {
        return Err("the server was not run in the jail, as with `--static-only`, a saved tool list or a URL".into());
    }
    let (Some(terms), Some(tool_list)) = (&server.terms, server.digests.get("tools")) else {
        return Err("an older mcpgate made it; scan again".into());
    };
    if terms.fail_on != report.fail_on {
        return Err(format!(
            "the scan's threshold was `{}`, and the report was judged anew at `{}`; sign the scan's own report",
            terms.fail_on, report.fail_on
        ));
    }
    let Some(code) = server.digests.get(FILES_DIGEST) else {
        return Err("the scan could not digest the server's files: one cannot be read, or they are larger than 2 GiB".into());
    };
    let listed = || server.tools.iter().filter_map(|tool| Some((tool, tool.digest.clone()?)));
    if listed().all(|(tool, _)| !tool.reached) {
        return Err("no call reached any tool".into());
    }
    let tools: BTreeMap<_, _> =
        listed().map(|(tool, digest)| (tool.name.clone(), digest)).collect();
    let skips = server.gaps.iter().filter(|gap| gap.code == GapCode::Skipped);
    let skipped: BTreeSet<_> = skips.filter_map(|gap| gap.tool.clone()).collect();
    let unreached = listed().filter(|(tool, _)| !tool.reached && !skipped.contains(&tool.name));
    let judged = Report::new(vec![server.clone()], Threshold::Never, []);
    Ok(Binding {
        mcpgate_version: report.mcpgate_version.clone(),
        package: None,
        code: code.clone(),
        tool_list: tool_list.clone(),
        tools,
        score: judged.score,
        terms: terms.clone(),
        accepted: accepted(server, today)?,
        unreached: unreached.map(|(tool, _)| tool.name.clone()).collect(),
        skipped,
        gaps: server.gaps.iter().map(|gap| gap.code.to_string()).collect(),
    })
}

fn accepted(server: &Server, today: &str) -> Result<Vec<AcceptedFinding>, String> {
    let mut all = Vec::new();
    for finding in server.findings.iter().filter(|finding| finding.status == Status::Accepted) {
        let (id, rule, severity) = (finding.id.clone(), finding.rule.clone(), finding.severity);
        let Some(acceptance) = &finding.acceptance else {
            return Err(format!("the finding {id} is marked as accepted, but has no acceptance"));
        };
        if let Some(day) = acceptance.expires.as_ref().filter(|day| day.as_str() < today) {
            return Err(format!("the acceptance of {id} expired on {day}; scan again"));
        }
        all.push(AcceptedFinding { id, rule, severity, expires: acceptance.expires.clone() });
    }
    Ok(all)
}
