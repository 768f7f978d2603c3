//! Audits the server that one entry stands for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Listing;
use mcpgate_model::{Gap, Server};

use super::entry::{Entry, Word};
use super::launch::{Code, Launch, What};
use super::local::{Local, Resolver};
use super::rules::interpreter_of;
use super::secrets::MASK;
use super::{decoys, project, references, unaudited};
use crate::gate::Gate;
use crate::install::fallback;
use crate::settings::Settings;
use crate::target::{Package, Place, Target};
use crate::vet::remote::{self, Source};
use crate::vet::{Context, File};
use crate::{Error, Failure, Request, files, scan};

pub(super) struct Auditor<'a> {
    file: &'a File,
    context: &'a Context<'a>,
    /// By their settings. A config for many projects repeats its entries.
    done: BTreeMap<String, Server>,
}

impl<'a> Auditor<'a> {
    pub(super) fn new(file: &'a File, context: &'a Context<'a>) -> Self {
        Self { file, context, done: BTreeMap::new() }
    }

    /// A remote server also gives its raw definitions.
    pub(super) async fn audit(
        &mut self,
        entry: &Entry,
        launch: &Launch,
        what: &What,
        key: &str,
    ) -> (Server, Option<Listing>) {
        let audited = match what {
            What::Url(url) => self.remote(url, key).await,
            What::Package(package) => self.package(package, launch, key).await.map(|it| (it, None)),
            What::Local(code) => self.local(code, entry, launch, key).await.map(|it| (it, None)),
        };
        let (mut server, listing) = audited.unwrap_or_else(|failure| match failure {
            Failure::Gap(gap) => (unaudited(key, gap), None),
            // One entry's mistake must not cost the others their reports.
            Failure::Usage(error) => (unaudited(key, Gap::blocking("bad-target", error.0)), None),
        });
        server.gaps.extend(launch.gaps.iter().cloned().chain(decoys::steering(&launch.variables)));
        (server, listing)
    }

    async fn remote(&self, url: &Word, key: &str) -> Result<(Server, Option<Listing>), Failure> {
        let is_usable = |text: &str| !text.contains(MASK) && !references::are_in(text);
        let (address, query) = url.text.split_once('?').unwrap_or((&url.text, ""));
        let query: Vec<_> =
            query.split('&').filter(|pair| !pair.is_empty() && is_usable(pair)).collect();
        let address = remote::without_user(address);
        let text =
            if query.is_empty() { address } else { format!("{address}?{}", query.join("&")) };
        let server = Server::new(key, &super::url_mask(&text).0);
        if !is_usable(&text) && !self.context.request.static_only {
            let message = "the server was not contacted: its URL holds a secret or a variable, and a config's credentials are never used; scan the whole URL by itself";
            let gaps = vec![Gap::blocking("needs-credentials", message)];
            return Ok((Server { gaps, ..server }, None));
        }
        Ok(remote::vet(server, &text, Source::Config, self.context).await)
    }

    async fn package(
        &mut self,
        package: &Package,
        launch: &Launch,
        key: &str,
    ) -> Result<Server, Failure> {
        let target = Target::Package(package.clone());
        let place = Place::of_entry(package.to_string(), PathBuf::new());
        let mut settings = self.settings(target, place, launch, &|_| None)?;
        settings.words = decoys::arguments(&launch.arguments, &|_| None);
        Ok(self.run(settings, false, key).await?)
    }

    async fn local(
        &mut self,
        code: &Code,
        entry: &Entry,
        launch: &Launch,
        key: &str,
    ) -> Result<Server, Failure> {
        let origin = self.file.project();
        let base = entry.project.as_ref().map_or_else(|| origin.clone(), PathBuf::from);
        let resolver = Resolver::new(launch, &origin, &base);
        let Local { project, script, command, import_root, requirements } =
            resolver.resolve(code)?;
        let copy = match &project {
            Some(_) => None,
            None => Some(project::alone(script.as_deref(), &requirements).await?),
        };
        let folder = project.as_deref().or(copy.as_ref().map(|it| it.path())).unwrap_or(&base);
        let named = project.as_deref().or(script.as_deref());
        let shown = named.map_or_else(|| key.to_owned(), as_typed);
        let place = Place::of_entry(shown, folder.to_owned());
        let own_file = |text: &str| resolver.own_file(project.as_deref()?, text);
        let mut settings =
            self.settings(Target::Folder(folder.into()), place, launch, &own_file)?;
        if !command.is_empty() {
            settings.words = [command, decoys::arguments(&launch.arguments, &own_file)].concat();
        }
        settings
            .variables
            .extend(import_root.map(|root| ("PYTHONPATH".into(), files::slashed(&root))));
        let variable_file =
            entry.variable_file.iter().filter_map(|it| resolver.path(it).canonicalize().ok());
        settings.withheld = project::configs_in(folder);
        settings.withheld.extend(variable_file.chain([self.file.real.clone()]));
        let project_folder = settings.project();
        settings.withheld.retain(|path| path.starts_with(&project_folder) && path.is_file());

        let is_prepared = folder.join(".venv").is_dir() && launch.with.is_empty();
        let installs = launch.installs && !is_prepared || self.context.request.prefers_install;
        let mut server = self.run(settings, installs && project::has_manifest(folder), key).await?;
        let real_folder = project.as_deref().or(script.as_deref().and_then(Path::parent));
        if let Some(prefix) = real_folder.and_then(|folder| self.file.inside(folder)) {
            relocate(&mut server, Path::new(&prefix));
        }
        Ok(server)
    }

    /// The entry's words and variables join after the user's, since only those may name host paths.
    fn settings(
        &self,
        target: Target,
        place: Place,
        launch: &Launch,
        own_file: decoys::OwnFile,
    ) -> Result<Settings, Error> {
        let Context { request, gate, .. } = self.context;
        let request =
            Request { with: [&launch.with[..], &request.with].concat(), ..(*request).clone() };
        let mut settings =
            Settings::new(&request, target, place, gate.config.clone(), &gate.rule_texts)?;
        (settings.words, settings.words_are_trusted) = (Vec::new(), false);
        settings.headers.clear();
        settings.shared_tools = settings.tools.keys().cloned().collect();
        for (name, value) in decoys::variables(&launch.variables, own_file) {
            settings.variables.entry(name).or_insert(value);
        }
        Ok(settings)
    }

    async fn run(
        &mut self,
        settings: Settings,
        installs: bool,
        key: &str,
    ) -> Result<Server, Error> {
        let progress = |activity: &str| (self.context.progress)(&format!("{key}: {activity}"));
        let audit = async |settings: Settings| {
            scan::audit(&settings, &self.context.gate.rules, &progress).await
        };
        let identity = serde_json::to_string(&settings).unwrap_or_else(|_| key.to_owned());
        let server = match self.done.get(&identity) {
            Some(server) => server.clone(),
            None if installs => fallback::preferably(&settings, audit).await?,
            None => audit(settings).await?,
        };
        self.done.insert(identity, server.clone());
        Ok(Server { key: key.to_owned(), ..server })
    }
}

/// For a replay. The target is the package, the project or the loose script that an entry ran.
pub(crate) async fn entry_settings(request: &Request) -> Result<Settings, Error> {
    let given = &request.target;
    let target = match Path::new(given).canonicalize().ok().filter(|path| path.is_file()) {
        None => Target::parse(given)?,
        Some(script) => {
            let is_source = interpreter_of(&files::slashed(&script)).is_some();
            if let Some(why) = project::objection(&script, is_source) {
                return Err(Error(format!("`{given}` is not the audited server: {why}")));
            }
            let requirements =
                [project::inline_requirements(&script), request.with.clone()].concat();
            match project::alone(Some(&script), &requirements).await {
                Ok(copy) => Target::Folder(copy.path().to_owned()),
                Err(Failure::Gap(gap)) => return Err(Error(gap.message)),
                Err(Failure::Usage(error)) => return Err(error),
            }
        }
    };
    let mut settings = Settings::alone(request, &target, &Gate::named(request)?)?;
    if let Target::Folder(folder) = &target {
        settings.withheld = project::configs_in(folder);
    }
    Ok(settings)
}

/// Makes the server's paths start where the config's own does, so that one root serves both.
fn relocate(server: &mut Server, folder: &Path) {
    let findings = server.findings.iter_mut().flat_map(|finding| {
        let steps = finding.steps.iter_mut().map(|step| &mut step.location);
        steps.chain([&mut finding.location])
    });
    for location in findings.chain(server.tools.iter_mut().filter_map(|it| it.location.as_mut())) {
        location.path = files::slashed(&folder.join(&location.path));
    }
}

/// As the user would give it to `scan` or `replay`.
fn as_typed(path: &Path) -> String {
    let here = std::env::current_dir().ok();
    let inside = here.and_then(|here| path.strip_prefix(here).ok());
    inside.map_or_else(|| files::slashed(path), Place::key_of)
}
