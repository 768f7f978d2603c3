//! One server's audit: the stages, in their order.

use futures_util::FutureExt;
use mcpgate_core_analysis::{Analysis, Rules, Sources};
use mcpgate_fuzzer::auth::Checks;
use mcpgate_fuzzer::run::Run;
use mcpgate_harden::usage::{Audited, record};
use mcpgate_model::{
    Capability, Failure, Finding, Gap, GapCode, Location, Phase, Progress, ScriptRun, Server,
    UsageError,
};
use mcpgate_project::cache::analyse;
use mcpgate_project::install::{declared_scripts, earlier_time};
use mcpgate_project::inventory::components;
use mcpgate_project::manifest::not_a_server;
use mcpgate_project::package::Package;
use mcpgate_project::prepare::prepare;
use mcpgate_project::program::Prepared;
use mcpgate_project::setup::Setup;
use mcpgate_project::target::Target;
use mcpgate_project::watched::watching;
use mcpgate_secrets::mask_found_secrets;
use mcpgate_session::interrupt::abortable;

use crate::coverage::{Account, Depth};
use crate::findings::{Evidence, merge_scripts};
use crate::live;
use crate::settings::Settings;

pub(crate) async fn audit(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let Attempt { mut server, release, suspects_dependency } =
        stages(settings, rules, progress).await?;
    if let Some(cause) =
        why_not_run(&server).filter(|_| suspects_dependency && !settings.static_only)
        && let Ok(Some(time)) =
            abortable(earlier_time(&settings.setup, release.as_ref(), progress).map(Ok::<_, Gap>))
                .await
    {
        let day = time.split('T').next().unwrap_or_default().to_owned();
        let mut settings = settings.clone();
        settings.setup.as_of = Some(time);
        // An earlier time must not also choose an earlier release.
        settings.setup.target = release.map_or(settings.setup.target, Target::Package);
        let as_of = |activity: &str| progress(&format!("as of {day}: {activity}"));
        if let Ok(Attempt { server: mut earlier, .. }) =
            Box::pin(stages(&settings, rules, &as_of)).await
            && got_further(&earlier, cause)
        {
            let message = format!(
                "the server fails with the newest dependencies that it allows, so they were chosen as of {day}, a day after its release or last commit; with the newest: {}",
                last_line(cause)
            );
            earlier.gaps.push(Gap::new(GapCode::Pinned, message));
            // What a newer dependency did while it was installed is still what a user would get.
            let is_installed =
                |it: &Finding| it.proof.as_ref().is_some_and(|it| it.phase == Some(Phase::Install));
            let is_lost =
                |it: &Finding| earlier.findings.iter().all(|own| own.subject != it.subject);
            server.findings.retain(|it| is_installed(it) && is_lost(it));
            earlier.findings.append(&mut server.findings);
            server = earlier;
        }
    }
    settings.mask().server(&mut server);
    Ok(server)
}

fn why_not_run(server: &Server) -> Option<&Gap> {
    let is_cause = |gap: &&Gap| {
        gap.blocking
            && [GapCode::StartFailed, GapCode::StartTimeout, GapCode::InstallFailed]
                .contains(&gap.code)
    };
    server.gaps.iter().find(is_cause).filter(|_| server.observer.is_none())
}

/// Whether it ran, or failed for another reason, which is then the one to tell of.
fn got_further(server: &Server, cause: &Gap) -> bool {
    let is_new = |gap: &Gap| gap.code == GapCode::StartFailed && last_line(gap) != last_line(cause);
    server.observer.is_some() || why_not_run(server).is_some_and(is_new)
}

/// The last line that names an error. After a crash, Node goes on with the stack and its own version.
fn last_line(gap: &Gap) -> &str {
    let is_error = |line: &&str| regex::regex!(r"^\s*[\w.]*(Error|Exception)\b").is_match(line);
    let named = gap.message.lines().rfind(is_error);
    let cause = gap.message.split(';').next().filter(|_| gap.code == GapCode::StartTimeout);
    cause.or(named).or(gap.message.lines().last()).unwrap_or_default().trim()
}

struct Attempt {
    server: Server,
    /// The one that was installed.
    release: Option<Package>,
    /// Whether it did not run, and might with other versions of its dependencies.
    suspects_dependency: bool,
}

async fn stages(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Attempt, UsageError> {
    let Settings { setup, tools, .. } = settings;
    let mut server = setup.place.server();

    // The project.
    let (prepared, mut scripts) = watching(abortable(prepare(setup, progress))).await;
    let prepared = match prepared {
        Ok(prepared) => prepared,
        Err(Failure::Usage(error)) => return Err(error),
        Err(Failure::Gap(gap)) => {
            let suspects_dependency = gap.code == GapCode::InstallFailed;
            server.gaps.push(gap);
            merge_scripts(&scripts, &Location::file("."), rules, &mut server);
            server.activity =
                live::activity(&Run::default(), &scripts, settings, &server, &Sources::default());
            return Ok(Attempt { server, release: None, suspects_dependency });
        }
    };

    // Its source.
    progress("reading the source");
    let mut analysis = read_source(setup, &prepared, rules, &mut server)?;

    // Its dependencies, whose source may tell more.
    let program = match settings.static_only {
        true => {
            let unrun = |script| ScriptRun { script, events: Vec::new(), lost: 0 };
            scripts.extend(declared_scripts(&prepared).into_iter().map(unrun));
            None
        }
        false => {
            let (program, more) =
                watching(live::install(setup, &prepared, &analysis, &mut server, progress)).await;
            scripts.extend(more);
            Some(program?)
        }
    };
    let installed = program.iter().flatten().find_map(|it| prepared.installed_scope(setup, it));
    if let Some(scope) = installed.filter(|_| analysis.lacks_packages) {
        progress("reading the source of the dependencies");
        analysis = analyse(&scope, rules);
    }
    let (analysis, entry_file) = (&analysis, &prepared.entry_file(&analysis));

    // The run.
    let mut live =
        Box::pin(live::run(settings, (&prepared, program), analysis, rules, &mut server, progress))
            .await;

    // The findings of both.
    let (listed, run) = (&live.listed, &live.run);
    let evidence =
        Evidence { analysis, listed, run, tools, words: &setup.words, rules, entry_file };
    let entries = evidence.merge_into(&mut server);
    server.tools.iter_mut().for_each(|tool| tool.digest = live.tool_digests.remove(&tool.name));
    evidence.merge_texts(live.shown, &mut server);
    evidence.merge_chains(&mut server);
    let audited = Audited { analysis, run, variables: &settings.run.variables, entry_file };
    // An image is deployed as it is, so there is nothing to harden it from.
    let is_image = prepared.image_digest().is_some();
    server.usage = (!is_image).then(|| record(&audited, &prepared, live.program.as_ref(), &server));

    // What came with it, and where its data goes.
    merge_scripts(&scripts, entry_file, rules, &mut server);
    server.activity = live::activity(run, &scripts, settings, &server, &analysis.sources);
    if settings.lists_components {
        let opened = server.observer.map(|_| &run.results.loaded);
        server.components = components(setup, &prepared, live.program.as_ref(), opened);
    }

    // Who may call each tool.
    let listens = analysis.startup.get(&Capability::NetworkInbound).unwrap_or(entry_file);
    check_callers(live.checks, settings, rules, listens, &mut server, progress).await;
    server.findings.extend(live.noise.and_then(|line| noise(&line, entry_file, rules)));

    // What was checked, and what was not.
    let depth = Depth::of(&server, settings.static_only);
    let account = Account { depth, entries, unread: &analysis.unread };
    server.gaps.extend(account.gaps());
    server.coverage = Some(account.coverage());
    mask_found_secrets(&mut server, live.secrets);
    Ok(Attempt { server, release: prepared.release, suspects_dependency: live.suspects_dependency })
}

fn read_source(
    setup: &Setup,
    prepared: &Prepared,
    rules: &Rules,
    server: &mut Server,
) -> Result<Analysis, UsageError> {
    let analysis = analyse(&prepared.scope, rules);
    if !setup.is_server(prepared, &analysis) {
        return Err(not_a_server(&setup.place.target, &prepared.manifest));
    }
    if let Some(release) = &prepared.release {
        server.target = release.to_string();
    }
    server.digests.insert("code".into(), analysis.digest.clone());
    server.digests.extend(prepared.image_digest().map(|digest| ("image".into(), digest.into())));
    server.gaps.extend(analysis.gaps.iter().chain(&prepared.manifest.gaps).cloned());
    Ok(analysis)
}

async fn check_callers(
    checks: Option<Checks>,
    settings: &Settings,
    rules: &Rules,
    location: &Location,
    server: &mut Server,
    progress: Progress<'_>,
) {
    if let Some(checks) = checks {
        progress("checking who may call each tool");
        let skips = |tool: &str| settings.tools.skips(tool);
        let checked =
            abortable(checks.run(server, &skips, rules, location).map(Ok::<_, Gap>)).await;
        server.gaps.extend(checked.err());
    } else if server.observer.is_some() && !settings.run.personas.is_empty() {
        let message =
            "the server speaks on stdio, where there are no headers, so no persona was tried";
        server.gaps.push(Gap::new(GapCode::PersonaUntried, message));
    }
}

fn noise(line: &str, location: &Location, rules: &Rules) -> Option<Finding> {
    let rule = rules.get("protocol/stdout-noise")?;
    let message =
        format!("The server writes text that is not JSON-RPC on standard output: `{line}`.");
    Some(Finding::new(
        rule,
        rule.severity,
        mcpgate_model::Evidence::Pattern,
        location.clone(),
        message,
    ))
}
