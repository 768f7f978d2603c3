//! Runs one saved proof again. The report is untrusted: it chooses only what happens in the jail.

use std::path::Path;

use mcpgate_core_analysis::{Part, Redactor, Rules, analyse};
use mcpgate_fuzzer::Replayed;
use mcpgate_model::{Event, Finding, Gap, Launch, Proof, Server};
use serde::{Deserialize, Serialize};

use crate::findings::{Mask, mask_found_in_event};
use crate::gate::Gate;
use crate::live::{Endpoint, Launcher, dummy_value};
use crate::prepare::manifest::repository_root;
use crate::prepare::prepare;
use crate::sequences::Variables;
use crate::server::{is_server, launcher};
use crate::settings::Settings;
use crate::target::{Place, Target};
use crate::{Error, Failure, Progress, Request, files, saved, vet};

pub(crate) type Outcome = Result<Option<Vec<Event>>, Gap>;

pub struct Replay {
    pub finding: Finding,
    /// What was seen if the proof still holds, and `None` if it does not.
    pub outcome: Result<Option<Vec<Event>>, Gap>,
    /// Variables that the audit was given and this run was not.
    pub guessed_variables: Vec<String>,
}

/// The request's target, when not empty, takes the place of the audited one.
pub async fn replay(
    report: &Path,
    id: &str,
    request: &Request,
    progress: Progress<'_>,
) -> Result<Replay, Error> {
    let (server, finding) = find(report, id)?;
    let (Some(proof), Some(launch)) = (&finding.proof, server.launch.clone()) else {
        return Err(Error(format!(
            "finding {} has no proof to replay: its evidence is `{}`",
            finding.id, finding.evidence
        )));
    };
    let (relaunch, guessed_variables) = Relaunch::new(&server, launch, request).await?;
    let rerun = Rerun { relaunch, proof: proof.clone() };
    let outcome = match &rerun.relaunch.settings.docker {
        Some(docker) => docker.replay(&rerun, progress).await?,
        None => rerun.run(progress).await?,
    };
    Ok(Replay { finding, outcome, guessed_variables })
}

/// A proof, and all that running it needs to know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Rerun {
    pub(crate) relaunch: Relaunch,
    proof: Proof,
}

impl Rerun {
    pub(crate) async fn run(&self, progress: Progress<'_>) -> Result<Outcome, Error> {
        let work = async |launcher: Launcher<'_>, secrets: &Redactor| {
            progress("replaying the proof");
            let replayed = if let (Some(url), [_, ..]) = (&self.relaunch.url, self.proof.visits()) {
                launcher.replay_visits(&self.proof, Endpoint::parse(url)?).await
            } else {
                let mut session = launcher.start().await?;
                let proof = Variables::given(&self.relaunch.settings).in_proof(&self.proof);
                let replayed = crate::live::replay(&mut session, &proof).await;
                session.stop().await;
                replayed
            };
            let Replayed::Holds(mut events) = replayed? else { return Ok(None) };
            let mask = Mask::new(&self.relaunch.settings);
            for event in &mut events {
                mask_found_in_event(event, secrets);
                mask.event(event);
            }
            Ok(Some(events))
        };
        self.relaunch.run(progress, work).await
    }
}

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
    ) -> Result<(Self, Vec<String>), Error> {
        let is_reported_target = request.target.is_empty();
        let target =
            if is_reported_target { server.target.clone() } else { request.target.clone() };
        let with = [&launch.with[..], &request.with].concat();
        let request = &Request { target, with, ..request.clone() };
        let mut settings = match server.digests.contains_key(vet::ENTRY_DIGEST) {
            true => vet::entry_settings(request).await?,
            false => settings(request, server)?,
        };
        if settings.words.is_empty() {
            (settings.words, settings.words_are_trusted) = (launch.words, false);
        }
        settings.install |= launch.install;
        let guessed_variables: Vec<_> = launch
            .variables
            .into_iter()
            .filter(|name| !settings.variables.contains_key(name))
            .collect();
        for (name, value) in guessed_variables
            .iter()
            .map(|name| (name.clone(), dummy_value(name)))
            .chain(launch.dummies)
        {
            settings.variables.entry(name).or_insert(value);
        }

        let code_digest = server.digests.get("code").cloned();
        Ok((Self { settings, url: launch.url, code_digest, is_reported_target }, guessed_variables))
    }

    /// `work` gets the server ready to start, and the secrets that its source holds.
    pub(crate) async fn run<T>(
        &self,
        progress: Progress<'_>,
        work: impl AsyncFnOnce(Launcher<'_>, &Redactor) -> Result<T, Failure>,
    ) -> Result<Result<T, Gap>, Error> {
        let settings = &self.settings;
        let is_folder = matches!(settings.target, Target::Folder(_));
        let rules = Rules::load(&[]).map_err(|error| Error(error.to_string()))?;
        let run = async {
            let mut prepared = prepare(settings, progress).await?;
            let analysis = analyse(&prepared.scope, &rules);
            // Otherwise a forged report could have any folder of the user's shown in the jail.
            let is_nearby =
                std::env::current_dir().is_ok_and(|here| prepared.scope.root.starts_with(here));
            let looks_like_server = analysis.uses_sdk
                || prepared.manifest.says_server()
                || !prepared.scope.entry_files.is_empty()
                    && self.code_digest.as_ref() == Some(&analysis.digest);
            if is_folder && self.is_reported_target && !is_nearby && !looks_like_server
                || !is_server(settings, &prepared, &analysis)
            {
                let folder = prepared.scope.root.display();
                return Err(Error(format!(
                    "`{folder}` does not look like the audited server; name the target after the id"
                ))
                .into());
            }
            let program = prepared.program(settings, &analysis, progress).await?;
            let mut launcher = launcher(settings, &program, &prepared, &analysis);
            // The port may differ from run to run, and is found again.
            let path = self.url.as_deref().and_then(|url| url.splitn(4, '/').nth(3));
            launcher.url_path = path.map(|path| format!("/{path}")).or(launcher.url_path);
            Box::pin(work(launcher, &analysis.secrets)).await
        };
        match run.await {
            Ok(done) => Ok(Ok(done)),
            Err(Failure::Gap(mut gap)) => {
                Mask::new(settings).text(&mut gap.message);
                gap.message = mcpgate_core_analysis::mask_secrets(&gap.message).into_owned();
                Ok(Err(gap))
            }
            Err(Failure::Usage(error)) => Err(error),
        }
    }
}

/// A server that was found in a larger folder gets to see that folder again, if it is still in one.
fn settings(request: &Request, server: &Server) -> Result<Settings, Error> {
    let target = Target::parse(&request.target)?;
    let inner = server.key.strip_prefix(&server.root).filter(|inner| !matches!(*inner, "" | "."));
    let (Target::Folder(named), Some(inner)) = (&target, inner.map(Path::new)) else {
        return Settings::alone(request, &target, &Gate::load(request, &target, None)?);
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
    let config = Gate::load(request, &Target::Folder(top.into()), None)?.config_for(top, folder)?;
    let place =
        Place::beneath(top, &request.target, Part { folder: folder.into(), ..Part::default() });
    Settings::new(request, Target::Folder(files::joined(top, folder)), place, config, &[])
}

/// Any unambiguous start of an id will do.
fn find(path: &Path, id: &str) -> Result<(Server, Finding), Error> {
    let name = path.display();
    let report = saved::read(path)?;
    let all = || {
        report
            .servers
            .iter()
            .flat_map(|server| server.findings.iter().map(move |finding| (server, finding)))
    };
    match all()
        .filter(|(_, finding)| !id.is_empty() && finding.id.starts_with(id))
        .collect::<Vec<_>>()[..]
    {
        [(server, finding)] => Ok((server.clone(), finding.clone())),
        [] => {
            let proven: Vec<_> = all()
                .filter(|(_, finding)| finding.proof.is_some())
                .map(|(_, finding)| finding.id.as_str())
                .take(10)
                .collect();
            let known = if proven.is_empty() {
                "none of its findings has a proof".to_owned()
            } else {
                format!("those with a proof are {}", proven.join(", "))
            };
            Err(Error(format!("{name} has no finding `{id}`; {known}")))
        }
        _ => Err(Error(format!("more than one finding in {name} starts with `{id}`"))),
    }
}
