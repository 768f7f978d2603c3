//! Starts a saved report's server again. The report is untrusted: it chooses only what happens in
//! the jail.

use std::cell::OnceCell;
use std::path::Path;

use mcpgate_core_analysis::{Analysis, Part, Rules};
use mcpgate_fuzzer::auth::{reach_of, replay_visits};
use mcpgate_fuzzer::replay::replay_for_any_client;
use mcpgate_fuzzer::replies_for_start;
use mcpgate_fuzzer::{Replayed, install_scripts};
use mcpgate_harden::verify::{Checks, Trial};
use mcpgate_model::{
    ENTRY_DIGEST, Event, Failure, Gap, Launch, Phase, Progress, Proof, Server, UsageError,
};
use mcpgate_project::cache::analyse;
use mcpgate_project::dummies::dummy_value;
use mcpgate_project::files;
use mcpgate_project::install::is_time;
use mcpgate_project::manifest::repository_root;
use mcpgate_project::prepare::prepare;
use mcpgate_project::program::Program;
use mcpgate_project::target::{Place, Target};
use mcpgate_project::watched::watching;
use mcpgate_secrets::{Redactor, mask_found_in_event, mask_secrets};
use mcpgate_session::endpoint::Endpoint;
use mcpgate_session::launcher::Launcher;
use serde::{Deserialize, Serialize};

use crate::gate_files::GateFiles;
use crate::request::Request;
use crate::sequences::Variables;
use crate::settings::Settings;

pub(crate) type Outcome = Result<Option<Vec<Event>>, Gap>;

/// How to start a report's server again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Relaunch {
    pub(crate) settings: Settings,
    url: Option<String>,
    code_digest: Option<String>,
    /// Whether the report chose the target, and not the user.
    is_reported_target: bool,
}

impl Relaunch {
    /// Also gives the variables that the audit was given and this run was not.
    pub(crate) async fn new(
        server: &Server,
        launch: Launch,
        request: &Request,
    ) -> Result<(Self, Vec<String>), UsageError> {
        let is_reported_target = request.target.is_empty();
        let target =
            if is_reported_target { server.target.clone() } else { request.target.clone() };
        let with = [&launch.with[..], &request.with].concat();
        let request = &Request { target, with, ..request.clone() };
        let settings = match server.digests.contains_key(ENTRY_DIGEST) {
            true => {
                let (target, withheld) =
                    mcpgate_vet::entry_target(&request.target, &request.with).await?;
                let mut settings = Settings::alone(request, &target, &GateFiles::named(request)?)?;
                settings.setup.withheld = withheld;
                settings
            }
            false => settings(request, server)?,
        };
        let (relaunch, guessed_variables) = Self::of(settings, server, launch);
        Ok((Self { is_reported_target, ..relaunch }, guessed_variables))
    }

    /// Adds to the settings what the audit found out about starting the server.
    pub(crate) fn of(
        mut settings: Settings,
        server: &Server,
        launch: Launch,
    ) -> (Self, Vec<String>) {
        if settings.setup.words.is_empty() {
            (settings.setup.words, settings.setup.words_are_trusted) = (launch.words, false);
            // The entry may have replaced the image's own entry point.
            if let Target::Image(image) = &mut settings.setup.target
                && server.digests.contains_key(ENTRY_DIGEST)
            {
                (image.entrypoint, settings.setup.words) = (Some(String::new()), launch.command);
            }
        }
        settings.setup.install |= launch.install;
        settings.setup.build = settings.setup.build.or(launch.build);
        settings.setup.as_of = launch.as_of.filter(|time| is_time(time));
        let guessed_variables: Vec<_> = launch
            .variables
            .into_iter()
            .filter(|name| !settings.run.variables.contains_key(name))
            .collect();
        for (name, value) in guessed_variables
            .iter()
            .map(|name| (name.clone(), dummy_value(name)))
            .chain(launch.dummies)
        {
            settings.run.variables.entry(name).or_insert(value);
        }

        let code_digest = server.digests.get("code").cloned();
        (
            Self { settings, url: launch.url, code_digest, is_reported_target: false },
            guessed_variables,
        )
    }

    pub(crate) async fn replay(
        &self,
        proof: &Proof,
        progress: Progress<'_>,
    ) -> Result<Outcome, UsageError> {
        let work = async |launcher: Launcher<'_>, secrets: &Redactor| {
            progress("replaying the proof");
            let replayed = if proof.phase == Some(Phase::Install) {
                let shown = install_scripts::shown_by(proof, &launcher.program.scripts);
                Ok(shown.map_or(Replayed::DoesNotHold, Replayed::Holds))
            } else if let (Some(url), [_, ..]) = (&self.url, proof.visits()) {
                replay_visits(&launcher, proof, Endpoint::parse(url)?).await
            } else {
                let mut session = launcher.start().await.map_err(|failure| failure.gap)?;
                let proof = Variables::given(&self.settings).in_proof(proof);
                let replayed = replay_for_any_client(&mut session, &proof).await;
                session.stop().await;
                replayed
            };
            let Replayed::Holds(mut events) = replayed? else { return Ok(None) };
            let mask = self.settings.mask();
            for event in &mut events {
                mask_found_in_event(event, secrets);
                mask.event(event);
            }
            Ok(Some(events))
        };
        self.run(&OnceCell::new(), progress, work).await
    }

    pub(crate) async fn verify(
        &self,
        trial: &Trial,
        progress: Progress<'_>,
    ) -> Result<Result<Checks, Gap>, UsageError> {
        let variables = Variables::given(&self.settings);
        let work = async |launcher: Launcher<'_>, secrets: &Redactor| {
            let masked = |text: &str| self.masked(text, secrets);
            Ok(trial.run(launcher, &|proof| variables.in_proof(proof), &masked, progress).await?)
        };
        self.run(&OnceCell::new(), progress, work).await
    }

    /// Without the user's values, the source's `secrets`, and any other that shows as one.
    pub(crate) fn masked(&self, text: &str, secrets: &Redactor) -> String {
        let mut text = self.settings.mask().applied(text);
        secrets.mask(&mut text);
        mask_secrets(&text).into_owned()
    }

    /// `work` gets the server ready to start, and the secrets that its source holds. The source is read
    /// only if `analysis` is still empty.
    pub(crate) async fn run<T>(
        &self,
        analysis: &OnceCell<Analysis>,
        progress: Progress<'_>,
        work: impl AsyncFnOnce(Launcher<'_>, &Redactor) -> Result<T, Failure>,
    ) -> Result<Result<T, Gap>, UsageError> {
        let settings = &self.settings;
        let is_folder = matches!(settings.setup.target, Target::Folder(_));
        let rules = Rules::load(&[]).map_err(|error| UsageError(error.to_string()))?;
        let run = async {
            let (prepared, scripts) = watching(prepare(&settings.setup, progress)).await;
            let prepared = prepared?;
            let analysis = analysis.get_or_init(|| analyse(&prepared.scope, &rules));
            // Otherwise a forged report could have any folder of the user's shown in the jail.
            let is_nearby =
                std::env::current_dir().is_ok_and(|here| prepared.scope.root.starts_with(here));
            let looks_like_server = analysis.uses_sdk
                || prepared.manifest.says_server()
                || !prepared.scope.entry_files.is_empty()
                    && self.code_digest.as_ref() == Some(&analysis.digest);
            if is_folder && self.is_reported_target && !is_nearby && !looks_like_server
                || !settings.setup.is_server(&prepared, analysis)
            {
                let folder = prepared.scope.root.display();
                return Err(UsageError(format!(
                    "`{folder}` does not look like the audited server; name the target after the id"
                ))
                .into());
            }
            let (program, more) =
                watching(prepared.program(&settings.setup, analysis, progress)).await;
            let program = Program { scripts: [scripts, more].concat(), ..program? };
            let mut launcher = Launcher::new(
                &settings.run,
                &program,
                &prepared,
                analysis,
                (reach_of, replies_for_start),
            );
            // The port may differ from run to run, and is found again.
            let path = self.url.as_deref().and_then(|url| url.splitn(4, '/').nth(3));
            launcher.url_path = path.map(|path| format!("/{path}")).or(launcher.url_path);
            Box::pin(work(launcher, &analysis.secrets)).await
        };
        match run.await {
            Ok(done) => Ok(Ok(done)),
            Err(Failure::Gap(mut gap)) => {
                gap.message = self.masked(&gap.message, &Redactor::default());
                Ok(Err(gap))
            }
            Err(Failure::Usage(error)) => Err(error),
        }
    }
}

/// A server that was found in a larger folder gets to see that folder again, if it is still in one.
fn settings(request: &Request, server: &Server) -> Result<Settings, UsageError> {
    let target = Target::parse(&request.target)?;
    let inner = server.key.strip_prefix(&server.root).filter(|inner| !matches!(*inner, "" | "."));
    let (Target::Folder(named), Some(inner)) = (&target, inner.map(Path::new)) else {
        return Settings::alone(request, &target, &GateFiles::load(request, &target, None)?);
    };
    let is_inside = |top: &&Path| {
        let here = std::env::current_dir().ok();
        let outermost = repository_root(named).or(here.as_deref());
        named.ends_with(inner)
            && !files::holds_home(top)
            && outermost.is_some_and(|it| top.starts_with(it))
    };
    let (top, folder) = match named.ancestors().nth(inner.iter().count()).filter(is_inside) {
        Some(top) => (top, inner),
        None if named
            .join(inner)
            .canonicalize()
            .is_ok_and(|it| it == files::joined(named, inner))
            && inner.is_relative() =>
        {
            (named.as_path(), inner)
        }
        None => (named.as_path(), Path::new("")),
    };
    let config =
        GateFiles::load(request, &Target::Folder(top.into()), None)?.config_for(top, folder)?;
    let place =
        Place::beneath(top, &request.target, Part { folder: folder.into(), ..Part::default() });
    Settings::new(request, Target::Folder(files::joined(top, folder)), place, config, &[])
}
