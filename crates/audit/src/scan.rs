//! A whole scan: the servers are found, each is audited, and the policy makes one report.

use futures_util::future::LocalBoxFuture;
use mcpgate_core_analysis::Part;
use mcpgate_model::{
    Change, Gap, GapCode, Progress, Report, Server, Threshold, UsageError, Verdict,
};
use mcpgate_project::base::Base;
use mcpgate_project::target::{Place, Target};
use mcpgate_session::interrupt::interruption;
use mcpgate_session::settings::START_TIMEOUT;
use mcpgate_vet::{Context, Vetted};

use crate::capacity::capacity;
use crate::change::{Comparison, compare_releases};
use crate::entries::EntryAuditor;
use crate::gate_files::GateFiles;
use crate::plan::{Plan, plan};
use crate::request::Request;
use crate::review::Reviewer;
use crate::settings::Settings;
use crate::{accept, install_fallback, job, passes, sequences};

/// Boxed, so that the whole pipeline is compiled here and not again in each crate that awaits it.
pub fn scan<'a>(
    request: &'a Request,
    progress: Progress<'a>,
) -> LocalBoxFuture<'a, Result<Report, UsageError>> {
    Box::pin(scan_until_interrupted(request, progress))
}

async fn scan_until_interrupted(
    request: &Request,
    progress: Progress<'_>,
) -> Result<Report, UsageError> {
    let report = match request.clients || mcpgate_vet::is_target(&request.target) {
        true => scan_file_or_url(request, progress).await,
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

async fn scan_servers(request: &Request, progress: Progress<'_>) -> Result<Report, UsageError> {
    let target = Target::parse(&request.target)?;
    let release = request.base.as_deref().and_then(|base| target.release(base)).transpose()?;
    let revision = request.base.as_deref().filter(|_| release.is_none());
    let base = revision.map(|revision| Base::open(revision, &target)).transpose()?;
    let gate = GateFiles::load(request, &target, base.as_ref())?;
    let Plan { audits, change, gaps: unaudited } = plan(request, &target, &gate, base.as_ref())?;
    let earlier = |release| Change { base: Place::of(release, "").target, ..Change::default() };
    let change = change.or(release.as_ref().map(earlier));
    let own_thresholds = audits.iter().map(|(settings, _)| settings.threshold);
    let threshold =
        request.fail_on.or(gate.config.fail_on).or(Threshold::strictest(own_thresholds));
    let threshold = threshold.unwrap_or_default();

    let reviewer = Reviewer::new(request, &gate.config, audits.iter().map(|(it, _)| it), &[]);
    let reviewer = reviewer.as_ref();
    let saved: Vec<_> = audits.iter().flat_map(|(it, _)| it.saved_sequences.clone()).collect();

    let total = audits.len();
    let is_ours = |(position, _): &(usize, _)| request.shard.is_none_or(|it| it.holds(*position));
    let ours: Vec<_> = audits.into_iter().enumerate().filter(is_ours).map(|it| it.1).collect();
    // A model's first failure ends its review of the servers after it, so those go in their order.
    let at_once = if reviewer.is_some() { 1 } else { capacity().min(ours.len().max(1)) };
    let audit = async |(mut settings, earlier): (Settings, Option<Part>)| {
        settings.is_beside_others = at_once > 1;
        let label =
            if total > 1 { format!("{}: ", settings.setup.place.key) } else { String::new() };
        let progress = |activity: &str| progress(&format!("{label}{activity}"));
        let judge = async |settings: Settings| match &base {
            Some(base) => {
                Comparison { base }
                    .compare(settings, earlier.as_ref(), &gate.rules, reviewer, &progress)
                    .await
            }
            None if let Some(release) = &release => {
                compare_releases(settings, release, &gate.rules, reviewer, &progress).await
            }
            None => {
                let mut server = passes::audit(&settings, &gate.rules, &progress).await?;
                if let Some(reviewer) = reviewer {
                    reviewer.test(&settings, &mut server, &gate.rules, &progress).await;
                }
                accept::apply(&settings.accept, &mut server, &[]);
                Ok(server)
            }
        };
        let audited = if let Some(gap) = interruption() {
            Ok(Server { gaps: vec![gap], ..settings.setup.place.server() })
        } else if request.prefers_install {
            install_fallback::preferably(&settings, judge).await
        } else {
            judge(settings.clone()).await
        };
        let mut server = match audited {
            // One server's mistake must not cost the others their reports.
            Err(error) if total > 1 => Server {
                gaps: vec![Gap::new(GapCode::BadTarget, error.0)],
                ..settings.setup.place.server()
            },
            audited => audited?,
        };
        if request.suggests_fixes {
            Box::pin(job::repair(&settings, &mut server, &progress)).await?;
        }

        let own = settings.accept.iter().filter(|accept| !gate.config.accept.contains(accept));
        let stale: Vec<_> =
            own.filter_map(|it| it.staleness(std::slice::from_ref(&server))).collect();
        server.gaps.extend(stale);
        if request.fail_on.is_none() && settings.threshold != threshold {
            server.gaps.push(overruled(settings.threshold, threshold));
        }
        server.terms = server.observer.map(|_| settings.terms(threshold));
        Ok(server)
    };
    let servers = mcpgate_vet::in_order(ours.into_iter().map(audit), at_once).await;
    let mut servers = servers.into_iter().collect::<Result<Vec<_>, UsageError>>()?;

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

async fn scan_file_or_url(request: &Request, progress: Progress<'_>) -> Result<Report, UsageError> {
    refuse_misfits(request)?;
    let gate = GateFiles::named(request)?;
    let config = &gate.config;
    let context = Context {
        static_only: request.static_only,
        headers: config.headers.clone().into_iter().chain(request.headers.clone()).collect(),
        timeout: request.start_timeout.or(config.start_timeout).unwrap_or(START_TIMEOUT),
        exclude: &config.exclude,
        rules: &gate.rules,
        at_once: capacity(),
        progress,
    };
    let auditor = EntryAuditor::new(request, &gate, progress);
    let Vetted { mut servers, mut gaps, given } = match request.clients {
        true => Box::pin(mcpgate_vet::vet_clients(&context, &auditor)).await?,
        false => Box::pin(mcpgate_vet::vet(&request.target, &context, &auditor)).await?,
    };
    if request.advisories.is_some() {
        let is_only_listed = |it: &&mut Server| it.coverage.is_none() && !it.tools.is_empty();
        let message = "advisories were not looked up: a list of tools does not say which packages are behind it";
        let gap = Gap::new(GapCode::AdvisoriesUnchecked, message).blocking_if(false);
        servers.iter_mut().filter(is_only_listed).for_each(|it| it.gaps.push(gap.clone()));
    }
    servers.iter_mut().for_each(|server| accept::apply(&config.accept, server, &[]));
    gaps.extend(config.accept.iter().filter_map(|accept| accept.staleness(&servers)));

    let threshold = request.fail_on.or(config.fail_on).unwrap_or_default();
    let mut report = Report::new(servers, threshold, gate.rules.iter()).covering(None, None, gaps);
    if let Some(reviewer) = Reviewer::new(request, config, [], &given) {
        reviewer.write(&mut report, progress).await;
    }
    Ok(report)
}

fn refuse_misfits(request: &Request) -> Result<(), UsageError> {
    let misfits = [
        (!request.words.is_empty(), "a command after `--`"),
        (request.base.is_some(), "`--base`"),
        (request.shard.is_some(), "`--shard`"),
        (request.url.is_some(), "`--url`"),
    ];
    misfits.iter().find(|(is_given, _)| *is_given).map_or(Ok(()), |(_, what)| {
        Err(UsageError(format!("{what} needs a folder as the target, not a file or a URL")))
    })
}

fn overruled(own: Threshold, applied: Threshold) -> Gap {
    let message = format!(
        "a report has one threshold, so `{applied}` was applied in place of this server's `{own}`; scan its folder alone to use that"
    );
    Gap::new(GapCode::ThresholdOverruled, message)
}
