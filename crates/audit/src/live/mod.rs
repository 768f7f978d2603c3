//! The run: starts a server in the jail, and has it fuzzed and watched.

mod expectations;
mod rounds;
mod sequences;

use std::collections::BTreeMap;

use futures_util::FutureExt;
use mcpgate_core_analysis::{Analysis, Rules, Sources};
use mcpgate_fuzzer::auth::{Checks, reach_of};
use mcpgate_fuzzer::replies_for_start;
use mcpgate_fuzzer::run::Run;
use mcpgate_fuzzer::shown_text::{Shown, watching};
use mcpgate_model::{
    Activity, Declaration, FILES_DIGEST, Failure, Gap, GapCode, Launch, Progress, ScriptRun,
    Sequence, Server, UsageError,
};
use mcpgate_project::digest::files_digest;
use mcpgate_project::program::{Prepared, Program};
use mcpgate_project::setup::Setup;
use mcpgate_secrets::Redactor;
use mcpgate_session::interrupt::abortable;
use mcpgate_session::launcher::Launcher;
use mcpgate_session::running::Session;

use self::expectations::Expectations;
use self::rounds::Knowledge;
use self::sequences::probe_sequences;
use crate::capacity::capacity;
use crate::settings::Settings;

/// What a run showed. It is empty when there was none.
#[derive(Default)]
pub(crate) struct Live {
    pub(crate) program: Option<Program>,
    pub(crate) listed: Vec<Declaration>,
    pub(crate) tool_digests: BTreeMap<String, String>,
    pub(crate) run: Run,
    pub(crate) noise: Option<String>,
    pub(crate) shown: Option<Shown>,
    /// Those in the source, and those that the server showed.
    pub(crate) secrets: Redactor,
    pub(crate) checks: Option<Checks>,
    /// Whether it did not run, and might with other versions of its dependencies.
    pub(crate) suspects_dependency: bool,
}

/// Installs and builds the server, if that is asked for. A failure is added to its gaps.
pub(crate) async fn install(
    setup: &Setup,
    prepared: &Prepared,
    analysis: &Analysis,
    server: &mut Server,
    progress: Progress<'_>,
) -> Result<Result<Program, GapCode>, UsageError> {
    // Its lack spoils no audit, and `attest` explains it.
    let files = files_digest(prepared, analysis).ok();
    server.digests.extend(files.map(|digest| (FILES_DIGEST.into(), digest)));
    match abortable(prepared.program(setup, analysis, progress)).await {
        Ok(program) => Ok(Ok(program)),
        Err(Failure::Usage(error)) => Err(error),
        Err(Failure::Gap(gap)) => {
            server.gaps.push(gap.clone());
            Ok(Err(gap.code))
        }
    }
}

/// Adds to `server` how it was started, and the gaps of the run.
pub(crate) async fn run(
    settings: &Settings,
    (prepared, program): (&Prepared, Option<Result<Program, GapCode>>),
    analysis: &Analysis,
    rules: &Rules,
    server: &mut Server,
    progress: Progress<'_>,
) -> Live {
    let mut live = Live { secrets: analysis.secrets.clone(), ..Live::default() };
    let Some(Ok(program)) = program else {
        let suspects_dependency = matches!(program, Some(Err(GapCode::InstallFailed)));
        return Live { suspects_dependency, ..live };
    };
    server.gaps.extend(program.gaps.iter().cloned());
    let upstream = &Expectations::new(&prepared.scope.root, &analysis.sources).into();
    let readme = &prepared.readme();
    let jails = if settings.is_beside_others { 1 } else { capacity() };
    let known = Knowledge { analysis, tools: &settings.tools, rules, upstream, readme, jails };
    progress("starting the server");
    let mut launcher =
        Launcher::new(&settings.run, &program, prepared, analysis, (reach_of, replies_for_start));
    launcher.starts_ahead = jails > 1 && settings.sequences.is_empty();
    match launcher.start().await {
        Ok(session) if !settings.sequences.is_empty() => {
            Box::pin(live.follow(session, &settings.sequences, known, server, progress)).await
        }
        Ok(session) => {
            let Setup { words, with, install, build, as_of, .. } = settings.setup.clone();
            let (installations, rest) = (program.installations.clone(), session.launch());
            server.launch =
                Some(Launch { words, with, install, build, as_of, installations, ..rest });
            live.exercise(session, known, server, progress).await
        }
        Err(failure) => {
            live.suspects_dependency = failure.may_be_dependency;
            server.gaps.push(failure.gap);
        }
    }
    drop(launcher);
    server.gaps.extend(live.run.results.gaps.iter().cloned());
    Live { program: Some(program), ..live }
}

pub(crate) fn activity(
    run: &Run,
    scripts: &[ScriptRun],
    settings: &Settings,
    server: &Server,
    sources: &Sources,
) -> Activity {
    let mut variables = server.launch.as_ref().map(|it| it.dummies.clone()).unwrap_or_default();
    variables.extend(settings.run.variables.clone());
    let is_in_source = |host: &str| sources.texts().any(|text| text.contains(host));
    mcpgate_fuzzer::activity::activity(run, scripts, &variables, &is_in_source)
}

impl Live {
    async fn exercise(
        &mut self,
        mut session: Session<'_>,
        known: Knowledge<'_>,
        server: &mut Server,
        progress: Progress<'_>,
    ) {
        server.observer = session.observer();
        server.protocol_version = Some(session.handshake().protocol_version.clone());
        if let Some(name) = session.handshake().server_name.as_ref().filter(|name| !name.is_empty())
        {
            server.name = name.chars().take(100).collect();
        }
        let fuzz = async |session: &mut Session<'_>| {
            rounds::fuzz(session, &mut self.run, known, progress).await
        };
        let checks = abortable(Checks::beside(&session).map(Ok::<_, Gap>));
        let (((), mut shown), checks) =
            tokio::join!(watching(&mut session, fuzz, &mut self.secrets, known.rules), checks);
        self.checks = checks.map_err(|gap| server.gaps.push(gap)).ok().flatten();
        self.checks.iter_mut().for_each(|checks| checks.learn_from(&session));
        server.digests.insert("tools".into(), session.catalog.digest());
        let other = shown.varies_by_client.then(|| session.for_other_client());
        self.close(session, server).await;
        if let Some(other) = other {
            match other.await {
                Ok(mut other) => {
                    Box::pin(rounds::fuzz(&mut other, &mut self.run, known, progress)).await;
                    shown.add(&mut other, &mut self.secrets, known.rules);
                    self.close(other, server).await;
                }
                Err(gap) => server.gaps.push(gap),
            }
        }
        self.shown = Some(shown);
    }

    async fn follow(
        &mut self,
        mut session: Session<'_>,
        sequences: &[Sequence],
        known: Knowledge<'_>,
        server: &mut Server,
        progress: Progress<'_>,
    ) {
        server.observer = session.observer();
        self.run = probe_sequences(&mut session, sequences, known, progress).await;
        self.listed = session.declarations();
        session.stop().await;
    }

    /// Stops a session, and keeps what it listed. Of two forms of one entry point, the first stays.
    async fn close(&mut self, mut session: Session<'_>, server: &mut Server) {
        server.gaps.append(&mut session.catalog.gaps);
        if session.lost_events > 0 {
            let message = format!(
                "{} events were lost, so some of what the server did was not seen",
                session.lost_events
            );
            server.gaps.push(Gap::new(GapCode::EventsLost, message));
        }
        let mut listed = session.declarations();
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
