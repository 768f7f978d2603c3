//! One server's audit: target, source analysis, live run, merged findings.

use std::collections::BTreeMap;
use std::path::Path;

use futures_util::FutureExt;
use mcpgate_core_analysis::{Analysis, Redactor, Rules, analyse};
use mcpgate_model::{Capability, Declaration, EntryKind, Evidence, Finding, Gap, Location, Server};

use crate::auth::{Checks, SourceClues};
use crate::coverage::{Account, Depth};
use crate::findings::{self, Mask};
use crate::interrupt::abortable;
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
    let mut prepared = match abortable(prepare(settings, progress)).await {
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
        match abortable(prepared.program(settings, &analysis, progress)).await {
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
    let entries = evidence.merge_into(&mut server);
    for tool in &mut server.tools {
        tool.digest = live.tool_digests.remove(&tool.name);
    }
    evidence.merge_texts(live.shown, &mut server);
    evidence.merge_chains(&mut server);
    server.usage = Some(crate::harden::record(&evidence, &prepared, ready.as_ref(), &server));
    if let Some(checks) = live.checks {
        progress("checking who may call each tool");
        let listens = analysis.startup.get(&Capability::NetworkInbound);
        let checks = checks.run(&mut server, rules, listens.unwrap_or(&entry_file));
        let checked = abortable(checks.map(Ok::<_, Gap>)).await;
        server.gaps.extend(checked.err());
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
    let depth = match server.observer {
        _ if settings.static_only => Depth::Static,
        Some(_) => Depth::Ran,
        None => Depth::NotStarted,
    };
    let account = Account { depth, entries, unread: &analysis.unread };
    server.gaps.extend(account.gaps());
    server.coverage = Some(account.coverage());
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
    let expects_tools = analysis.entries.iter().any(|it| it.declaration.kind == EntryKind::Tool);
    Launcher { settings, program, variables, url_path, clues, expects_tools, profile: None }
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
    let mut run = Run::default();
    let fuzz = async |session: &mut Session<'_>| {
        live::fuzz(session, &mut run, settings, analysis, rules, progress).await
    };
    let checks = session.prepare_checks();
    let checks = abortable(checks.map(Ok::<_, Gap>));
    let (((), mut shown), checks) =
        tokio::join!(live::watching(&mut session, fuzz, &mut secrets, rules), checks);
    let mut checks = checks.map_err(|gap| server.gaps.push(gap)).ok().flatten();
    checks.iter_mut().for_each(|checks| session.brief(checks));
    server.digests.insert("tools".into(), session.catalog.digest());
    let other = shown.varies_by_client.then(|| session.for_other_client());
    let mut live = Live { secrets, checks, ..Live::default() };
    live.close(session, analysis, server).await;
    if let Some(other) = other {
        match other.await {
            Ok(mut other) => {
                Box::pin(live::fuzz(&mut other, &mut run, settings, analysis, rules, progress))
                    .await;
                shown.add(&mut other, &mut live.secrets, rules);
                live.close(other, analysis, server).await;
            }
            Err(gap) => server.gaps.push(gap),
        }
    }
    server.gaps.extend(run.results.gaps.iter().cloned());
    Live { run, shown: Some(shown), ..live }
}

impl Live {
    /// Stops a session, and keeps what it listed. Of two forms of one entry point, the first stays.
    async fn close(&mut self, mut session: Session<'_>, analysis: &Analysis, server: &mut Server) {
        server.gaps.append(&mut session.catalog.gaps);
        if session.lost_events > 0 {
            let message = format!(
                "{} events were lost, so some of what the server did was not seen",
                session.lost_events
            );
            server.gaps.push(Gap::blocking("events-lost", message));
        }
        let mut listed = session.catalog.declarations(analysis);
        listed.retain(|new| {
            self.listed.iter().all(|it| (it.kind, &it.name) != (new.kind, &new.name))
        });
        self.listed.append(&mut listed);
        for (name, digest) in session.catalog.tool_digests() {
            self.tool_digests.entry(name).or_insert(digest);
        }
        self.noise = self.noise.take().or(session.noise.take());
        session.stop().await;
    }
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
