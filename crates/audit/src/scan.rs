//! A whole scan: the servers are found, each is audited, and the policy makes one report.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Gap, Report, Server, Threshold, Verdict};

use crate::base::Base;
use crate::gate::Gate;
use crate::install::fallback;
use crate::interrupt::{abortable, interruption};
use crate::plan::{Plan, plan};
use crate::review::Reviewer;
use crate::settings::Settings;
use crate::target::Target;
use crate::{Error, Progress, Request, accept, sequences, server, signing, vet};

pub async fn scan(request: &Request, progress: Progress<'_>) -> Result<Report, Error> {
    let report = match vet::is_target(&request.target) {
        true => vet::scan(request, progress).await,
        false => scan_servers(request, progress).await,
    };
    let Some(gap) = interruption() else { return report };
    // Ctrl-C also ends the programs that we run, such as git, and their failure is no bad usage.
    let mut report =
        report.unwrap_or_else(|_| Report::new(Vec::new(), request.fail_on.unwrap_or_default(), []));
    if report.servers.iter().all(|server| !server.gaps.contains(&gap)) {
        report.gaps.push(gap);
    }
    report.verdict = report.verdict.max(Verdict::Incomplete);
    Ok(report)
}

async fn scan_servers(request: &Request, progress: Progress<'_>) -> Result<Report, Error> {
    let target = Target::parse(&request.target)?;
    let base = request.base.as_deref().map(|revision| Base::open(revision, &target)).transpose()?;
    let gate = Gate::load(request, &target, base.as_ref())?;
    let Plan { audits, change, gaps: unaudited } = plan(request, &target, &gate, base.as_ref())?;
    let own_thresholds = audits.iter().map(|(settings, _)| settings.threshold);
    let threshold =
        request.fail_on.or(gate.config.fail_on).or(Threshold::strictest(own_thresholds));
    let threshold = threshold.unwrap_or_default();

    let reviewer = Reviewer::new(request, &gate.config, audits.iter().map(|(it, _)| it), &[]);
    let reviewer = reviewer.as_ref();
    let saved: Vec<_> = audits.iter().flat_map(|(it, _)| it.saved_sequences.clone()).collect();

    let total = audits.len();
    let is_ours = |(position, _): &(usize, _)| request.shard.is_none_or(|it| it.holds(*position));
    let mut servers = Vec::new();
    for (_, (settings, earlier)) in audits.into_iter().enumerate().filter(is_ours) {
        let label = if total > 1 { format!("{}: ", settings.place.key) } else { String::new() };
        let progress = |activity: &str| progress(&format!("{label}{activity}"));
        let judge = async |settings: Settings| match &base {
            Some(base) => {
                base.compare(settings, earlier.as_ref(), &gate.rules, reviewer, &progress).await
            }
            None => {
                let mut server = audit(&settings, &gate.rules, &progress).await?;
                if let Some(reviewer) = reviewer {
                    reviewer.test(&settings, &mut server, &gate.rules, &progress).await;
                }
                accept::apply(&settings.accept, &mut server, &[]);
                Ok(server)
            }
        };
        let audited = if let Some(gap) = interruption() {
            Ok(Server { gaps: vec![gap], ..settings.place.server() })
        } else if request.prefers_install {
            fallback::preferably(&settings, judge).await
        } else {
            judge(settings.clone()).await
        };
        let mut server = match audited {
            // One server's mistake must not cost the others their reports.
            Err(error) if total > 1 => Server {
                gaps: vec![Gap::blocking("bad-target", error.0)],
                ..settings.place.server()
            },
            audited => audited?,
        };

        let own = settings.accept.iter().filter(|accept| !gate.config.accept.contains(accept));
        let stale: Vec<_> =
            own.filter_map(|it| it.staleness(std::slice::from_ref(&server))).collect();
        server.gaps.extend(stale);
        if request.fail_on.is_none() && settings.threshold != threshold {
            server.gaps.push(overruled(settings.threshold, threshold));
        }
        server.terms = server.observer.map(|_| signing::terms(&settings, threshold));
        servers.push(server);
    }

    // A shared acceptance may be meant for a server that was not audited.
    let is_whole = servers.len() == total && change.iter().all(|it| it.untouched.is_empty());
    let shared = gate.config.accept.iter().filter(|_| is_whole);
    let mut gaps: Vec<_> = shared.filter_map(|accept| accept.staleness(&servers)).collect();
    if is_whole {
        gaps.extend(sequences::unused(&saved, &servers));
    }
    gaps.extend(unaudited);
    gaps.extend(base.as_ref().and_then(Base::missing_history));
    if let [only] = &mut servers[..] {
        only.gaps.append(&mut gaps);
    }
    let report = Report::new(servers, threshold, gate.rules.iter());
    let mut report = report.covering(change, request.shard, gaps);
    if let Some(reviewer) = reviewer {
        reviewer.write(&mut report, progress).await;
    }
    Ok(report)
}

/// One server's audit, its saved sequences included, with an id on each finding.
pub(crate) async fn audit(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, Error> {
    let mut server = pass(settings, rules, progress).await?;
    server.identify_findings();
    sequences::run_known(settings, &settings.saved_sequences, &mut server, rules, progress).await;
    Ok(server)
}

/// Reads and runs the server once, here or in a container.
pub(crate) async fn pass(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, Error> {
    match &settings.docker {
        Some(docker) if settings.needs_jail() => {
            match abortable(async { Ok(docker.audit(settings, progress).await) }).await {
                Ok(audited) => audited,
                Err(gap) => read_only(settings, rules, gap, progress).await,
            }
        }
        _ => server::audit(settings, rules, progress).await,
    }
}

/// What a container had found is lost with it, but a folder's source can still be read here.
async fn read_only(
    settings: &Settings,
    rules: &Rules,
    cause: Gap,
    progress: Progress<'_>,
) -> Result<Server, Error> {
    let mut settings = settings.clone();
    settings.static_only = true;
    let mut server = match settings.needs_jail() {
        true => settings.place.server(),
        false => Box::pin(server::audit(&settings, rules, progress)).await?,
    };
    server.gaps.push(cause);
    Ok(server)
}

fn overruled(own: Threshold, applied: Threshold) -> Gap {
    let message = format!(
        "a report has one threshold, so `{applied}` was applied in place of this server's `{own}`; scan its folder alone to use that"
    );
    Gap::advisory("threshold-overruled", message)
}
