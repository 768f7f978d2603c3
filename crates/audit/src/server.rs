//! One server's audit: target, source analysis, live run, merged findings.

use std::collections::BTreeMap;
use std::path::Path;

use mcpgate_core_analysis::{Analysis, Redactor, Rules, analyse};
use mcpgate_model::{Capability, Declaration, EntryKind, Evidence, Finding, Gap, Location, Server};

use crate::auth::{Checks, SourceClues};
use crate::findings::{self, Mask};
use crate::live::{self, Launcher, Run, Session, Shown};
use crate::prepare::manifest::Manifest;
use crate::prepare::{Prepared, Program, prepare};
use crate::settings::Settings;
use crate::target::{Registry, Target};
use crate::{Error, Failure, Progress, signing};

pub(crate) async fn audit(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, Error> {
    let mut server = attempt(settings, rules, progress).await?;

    let pin =
        server.gaps.iter().find_map(live::suggested_pin).filter(|pin| !settings.with.contains(pin));
    if let (Some(pin), Target::Package(package)) = (pin, &settings.target)
        && package.registry == Registry::Pypi
    {
        let mut settings = settings.clone();
        settings.with.push(pin.clone());
        if let Ok(mut pinned) = attempt(&settings, rules, progress).await
            && pinned.observer.is_some()
        {
            let message = format!(
                "the server does not start with the newest versions that it allows, so it was audited with `{pin}`"
            );
            pinned.gaps.push(Gap::advisory("pinned", message));
            server = pinned;
        }
    }
    Mask::new(settings).server(&mut server);
    Ok(server)
}

async fn attempt(
    settings: &Settings,
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<Server, Error> {
    let mut server = settings.place.server();
    let mut prepared = match prepare(settings, progress).await {
        Ok(prepared) => prepared,
        Err(Failure::Usage(error)) => return Err(error),
        Err(Failure::Gap(gap)) => return Ok(Server { gaps: vec![gap], ..server }),
    };
    if let Some(release) = &prepared.release {
        server.target = release.to_string();
    }
    progress("reading the source");
    let analysis = analyse(&prepared.scope, rules);
    if !is_server(settings, &prepared, &analysis) {
        return Err(not_a_server(&settings.place.target, &prepared.manifest));
    }
    server.digests.insert("code".into(), analysis.digest.clone());
    server.gaps.extend(analysis.gaps.iter().chain(&prepared.manifest.gaps).cloned());
    let entry_file = entry_file(&prepared, &analysis);

    let mut live = Live { secrets: analysis.secrets.clone(), ..Live::default() };
    let mut ready = None;
    if !settings.static_only {
        // Its lack spoils no audit, and `attest` explains it.
        let files = signing::files_digest(&prepared, &analysis).ok();
        server.digests.extend(files.map(|digest| (signing::FILES_DIGEST.into(), digest)));
        match prepared.program(settings, &analysis, progress).await {
            Ok(program) => {
                let program = &*ready.insert(program);
                server.gaps.extend(program.gaps.iter().cloned());
                let launcher = launcher(settings, program, &prepared, &analysis);
                progress("starting the server");
                match launcher.start().await {
                    Ok(session) if !settings.sequences.is_empty() => {
                        live = Box::pin(follow_sequences(
                            session,
                            settings,
                            &analysis,
                            rules,
                            &mut server,
                            progress,
                        ))
                        .await
                    }
                    Ok(session) => {
                        live = exercise(session, settings, &analysis, rules, &mut server, progress)
                            .await
                    }
                    Err(gap) => server.gaps.push(gap),
                }
            }
            Err(Failure::Usage(error)) => return Err(error),
            Err(Failure::Gap(gap)) => server.gaps.push(gap),
        }
    }
    let (listed, run, noise) = (&live.listed, &live.run, &live.noise);
    let evidence = findings::Evidence {
        analysis: &analysis,
        listed,
        run,
        settings,
        rules,
        entry_file: &entry_file,
    };
    evidence.merge_into(&mut server);
    for tool in &mut server.tools {
        tool.digest = live.tool_digests.remove(&tool.name);
    }
    evidence.merge_texts(live.shown, &mut server);
    evidence.merge_chains(&mut server);
    server.usage = Some(crate::harden::record(&evidence, &prepared, ready.as_ref(), &server));
    if let Some(checks) = live.checks {
        progress("checking who may call each tool");
        let listens = analysis.startup.get(&Capability::NetworkInbound);
        Box::pin(checks.run(&mut server, rules, listens.unwrap_or(&entry_file))).await;
    } else if server.observer.is_some() && !settings.personas.is_empty() {
        let message =
            "the server speaks on stdio, where there are no headers, so no persona was tried";
        server.gaps.push(Gap::advisory("persona-untried", message));
    }
    if let (Some(line), Some(rule)) = (noise, rules.get("protocol/stdout-noise")) {
        let message =
            format!("The server writes text that is not JSON-RPC on standard output: `{line}`.");
        server.findings.push(Finding::new(
            rule,
            rule.severity,
            Evidence::Pattern,
            entry_file,
            message,
        ));
    }
    // The source may hide tools in code that could not be followed, but a live list cannot.
    let are_all_found = server.tools.iter().all(|tool| tool.location.is_some());
    for gap in server.gaps.iter_mut().filter(|_| !listed.is_empty()) {
        gap.blocking &= !(gap.code == "tools-not-followed"
            || gap.code == "startup-budget-spent" && are_all_found);
    }
    server.gaps.extend(coverage_gap(&server, &analysis, settings.static_only));
    findings::mask_found_secrets(&mut server, live.secrets);
    Ok(server)
}

#[derive(Default)]
struct Live {
    listed: Vec<Declaration>,
    tool_digests: BTreeMap<String, String>,
    run: Run,
    noise: Option<String>,
    shown: Option<Shown>,
    /// Those in the source, and those that the server showed.
    secrets: Redactor,
    checks: Option<Checks>,
}

pub(crate) fn launcher<'a>(
    settings: &'a Settings,
    program: &'a Program,
    prepared: &Prepared,
    analysis: &Analysis,
) -> Launcher<'a> {
    let variables = [analysis.variables.clone(), prepared.manifest.variables()].concat();
    let clues = SourceClues::new(&analysis.sources);
    let url_path = prepared.manifest.url_path();
    Launcher { settings, program, variables, url_path, clues, profile: None }
}

async fn exercise(
    mut session: Session<'_>,
    settings: &Settings,
    analysis: &Analysis,
    rules: &Rules,
    server: &mut Server,
    progress: Progress<'_>,
) -> Live {
    server.observer = session.observer();
    server.launch = Some(session.launch());
    server.protocol_version = Some(session.handshake().protocol_version.clone());
    if let Some(name) = session.handshake().server_name.as_ref().filter(|name| !name.is_empty()) {
        server.name = name.chars().take(100).collect();
    }
    let mut secrets = analysis.secrets.clone();
    let fuzz = async |session: &mut Session<'_>| {
        live::fuzz(session, settings, analysis, rules, progress).await
    };
    let checks = session.prepare_checks();
    let ((run, shown), mut checks) =
        tokio::join!(live::watching(&mut session, fuzz, &mut secrets, rules), checks);
    checks.iter_mut().for_each(|checks| session.brief(checks));
    server.digests.insert("tools".into(), session.catalog.digest());
    server.gaps.extend(run.results.gaps.iter().chain(&session.catalog.gaps).cloned());
    if session.lost_events > 0 {
        let message = format!(
            "{} events were lost, so some of what the server did was not seen",
            session.lost_events
        );
        server.gaps.push(Gap::blocking("events-lost", message));
    }
    let live = Live {
        listed: session.catalog.declarations(analysis),
        tool_digests: session.catalog.tool_digests(),
        run,
        noise: session.noise.take(),
        shown: Some(shown),
        secrets,
        checks,
    };
    session.stop().await;
    live
}

async fn follow_sequences(
    mut session: Session<'_>,
    settings: &Settings,
    analysis: &Analysis,
    rules: &Rules,
    server: &mut Server,
    progress: Progress<'_>,
) -> Live {
    server.observer = session.observer();
    let run = live::probe_sequences(&mut session, settings, analysis, rules, progress).await;
    server.gaps.extend(run.results.gaps.iter().cloned());
    let listed = session.catalog.declarations(analysis);
    session.stop().await;
    Live { listed, run, secrets: analysis.secrets.clone(), ..Live::default() }
}

pub(crate) fn is_server(settings: &Settings, prepared: &Prepared, analysis: &Analysis) -> bool {
    let is_named = prepared.release.is_some() || !settings.words.is_empty();
    is_named || analysis.uses_sdk || !analysis.entries.is_empty() || prepared.manifest.says_server()
}

pub(crate) fn not_a_server(target: &str, manifest: &Manifest) -> Error {
    let unread: String = manifest.gaps.iter().map(|gap| format!("\n{}", gap.message)).collect();
    Error(format!(
        "found no MCP server in `{target}`: no source file uses an MCP SDK, and no manifest names one. \
         If there is one, give the command that starts it after `--`{unread}"
    ))
}

fn entry_file(prepared: &Prepared, analysis: &Analysis) -> Location {
    let scope = &prepared.scope;
    let manifests = ["package.json", "pyproject.toml", "server.json", "Cargo.toml", "go.mod"]
        .map(|name| scope.part.folder.join(name));
    let known = scope.entry_files.iter().chain(&scope.only).chain(&manifests);
    let any = || {
        crate::files::own_files(&scope.root.join(&scope.part.folder))
            .find(|file| file.file_type().is_file())?
            .path()
            .strip_prefix(&scope.root)
            .ok()
            .map(Path::to_owned)
    };
    let file = known
        .into_iter()
        .find(|file| scope.root.join(file).is_file())
        .cloned()
        .or_else(any)
        .unwrap_or(".".into());
    Location::file(
        analysis
            .entry_file
            .clone()
            .unwrap_or_else(|| crate::files::slashed(&file).trim_start_matches("./").to_owned()),
    )
}

/// Keeps an audit that saw nothing from passing.
fn coverage_gap(server: &Server, analysis: &Analysis, is_static: bool) -> Option<Gap> {
    let has_handlers =
        analysis.entries.iter().any(|entry| entry.declaration.kind == EntryKind::Tool);
    if is_static {
        let message = "no tool was found in the source; it may be in a dependency, which only a run without `--static-only` can see";
        return (!has_handlers).then(|| Gap::blocking("no-tools", message));
    }
    server.observer?;
    if server.tools.iter().all(|tool| !tool.reached) {
        return Some(Gap::blocking(
            "none-reached",
            "no call reached any tool's handler, so nothing was tested",
        ));
    }
    (!has_handlers).then(|| {
        Gap::advisory(
            "no-source",
            "no tool was found in the source, so the findings come from the run alone",
        )
    })
}
