//! Audits the server that one entry stands for.

use std::path::{Path, PathBuf};

use mcpgate_model::{Failure, Gap, GapCode, Server, UsageError};
use mcpgate_project::files;
use mcpgate_project::image::Image;
use mcpgate_project::package::Package;
use mcpgate_project::target::{Place, Target};
use mcpgate_text::poisoning::Listing;

use super::unaudited;
use crate::config::{
    self, Code, Entry, Launch, Local, MASK, OwnFile, Resolver, What, Word, interpreter_of,
};
use crate::context::{Auditor, Context, EntryServer};
use crate::file::File;
use crate::remote::{self, Source};

pub(super) struct Entries<'a, A> {
    pub(super) file: &'a File,
    pub(super) context: &'a Context<'a>,
    pub(super) auditor: &'a A,
    pub(super) is_beside_others: bool,
}

impl<A: Auditor> Entries<'_, A> {
    /// A remote server also gives its raw definitions.
    pub(super) async fn audit(
        &self,
        entry: &Entry,
        launch: &Launch,
        what: &What,
        key: &str,
    ) -> (Server, Option<Listing>) {
        let audited = match what {
            What::Url(url) => self.remote(url, key).await,
            What::Package(package) => self.package(package, launch, key).await.map(|it| (it, None)),
            What::Image(image) => self.image(image, launch, key).await.map(|it| (it, None)),
            What::Local(code) => self.local(code, entry, launch, key).await.map(|it| (it, None)),
        };
        let (mut server, listing) = audited.unwrap_or_else(|failure| match failure {
            Failure::Gap(gap) => (unaudited(key, gap), None),
            // One entry's mistake must not cost the others their reports.
            Failure::Usage(error) => (unaudited(key, Gap::new(GapCode::BadTarget, error.0)), None),
        });
        server.gaps.extend(launch.gaps.iter().cloned().chain(config::steering(&launch.variables)));
        (server, listing)
    }

    async fn remote(&self, url: &Word, key: &str) -> Result<(Server, Option<Listing>), Failure> {
        let is_usable = |text: &str| !text.contains(MASK) && !config::has_references(text);
        let (address, query) = url.text.split_once('?').unwrap_or((&url.text, ""));
        let query: Vec<_> =
            query.split('&').filter(|pair| !pair.is_empty() && is_usable(pair)).collect();
        let address = remote::without_user(address);
        let text =
            if query.is_empty() { address } else { format!("{address}?{}", query.join("&")) };
        let server = Server::new(key, &config::url_mask(&text).0);
        if !is_usable(&text) && !self.context.static_only {
            let message = "the server was not contacted: its URL holds a secret or a variable, and a config's credentials are never used; scan the whole URL by itself";
            let gaps = vec![Gap::new(GapCode::NeedsCredentials, message)];
            return Ok((Server { gaps, ..server }, None));
        }
        Ok(remote::vet(server, &text, Source::Config, self.context).await)
    }

    async fn package(
        &self,
        package: &Package,
        launch: &Launch,
        key: &str,
    ) -> Result<Server, Failure> {
        let target = Target::Package(package.clone());
        let place = Place::of_entry(package.to_string(), PathBuf::new());
        let words = config::arguments(&launch.arguments, &|_| None);
        let server = EntryServer { words, ..self.entry_server(target, place, launch, &|_| None) };
        Ok(self.auditor.audit(server, key).await?)
    }

    async fn image(&self, image: &Image, launch: &Launch, key: &str) -> Result<Server, Failure> {
        let place = Place::of_entry(image.to_string(), PathBuf::new());
        // A path is the image's own, unless the entry mounts a folder of the user's there.
        let own_file = |text: &str| {
            let is_mounted = launch.volumes.iter().any(|it| Path::new(text).starts_with(it));
            (!is_mounted && text.starts_with(['/', '.'])).then(|| text.to_owned())
        };
        let started = self.entry_server(Target::Image(image.clone()), place, launch, &own_file);
        let words = config::arguments(&launch.arguments, &own_file);
        let mut server = self.auditor.audit(EntryServer { words, ..started }, key).await?;
        let unusable = server.gaps.iter_mut().filter(|gap| gap.code == GapCode::ImageUnusable);
        unusable.for_each(|gap| gap.code = GapCode::ContainerEntry);
        Ok(server)
    }

    async fn local(
        &self,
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
            None => Some(config::lone_script_project(script.as_deref(), &requirements).await?),
        };
        let folder = project.as_deref().or(copy.as_ref().map(|it| it.path())).unwrap_or(&base);
        let named = project.as_deref().or(script.as_deref());
        let shown = named.map_or_else(|| key.to_owned(), as_typed);
        let place = Place::of_entry(shown, folder.to_owned());
        let own_file = |text: &str| resolver.own_file(project.as_deref()?, text);
        let mut started =
            self.entry_server(Target::Folder(folder.into()), place, launch, &own_file);
        if !command.is_empty() {
            started.words = [command, config::arguments(&launch.arguments, &own_file)].concat();
        }
        started.import_root = import_root;
        let variable_file = entry
            .variable_file
            .iter()
            .chain(&launch.variable_files)
            .filter_map(|it| resolver.path(it).canonicalize().ok());
        started.withheld = config::configs_in(folder);
        started.withheld.extend(variable_file.chain([self.file.real.clone()]));
        let is_prepared = folder.join(".venv").is_dir() && launch.with.is_empty();
        started.installs = launch.installs && !is_prepared;
        started.may_install = config::has_manifest(folder);

        let mut server = self.auditor.audit(started, key).await?;
        let real_folder = project.as_deref().or(script.as_deref().and_then(Path::parent));
        if let Some(prefix) = real_folder.and_then(|folder| self.file.inside(folder)) {
            relocate(&mut server, Path::new(&prefix));
        }
        Ok(server)
    }

    fn entry_server(
        &self,
        target: Target,
        place: Place,
        launch: &Launch,
        own_file: OwnFile,
    ) -> EntryServer {
        EntryServer {
            target,
            place,
            with: launch.with.clone(),
            words: Vec::new(),
            variables: config::variables(&launch.variables, own_file).into_iter().collect(),
            import_root: None,
            withheld: Vec::new(),
            may_install: false,
            installs: false,
            is_beside_others: self.is_beside_others,
        }
    }
}

/// For a replay. `given` is the package, the project or the loose script that an entry ran. With the
/// target come the files to withhold from it.
pub async fn entry_target(
    given: &str,
    with: &[String],
) -> Result<(Target, Vec<PathBuf>), UsageError> {
    let target = match Path::new(given).canonicalize().ok().filter(|path| path.is_file()) {
        Some(script) if !Image::is_named_by(given) => {
            let is_source = interpreter_of(&files::slashed(&script)).is_some();
            if let Some(why) = config::objection(&script, is_source) {
                return Err(UsageError(format!("`{given}` is not the audited server: {why}")));
            }
            let requirements = [config::inline_requirements(&script), with.to_vec()].concat();
            match config::lone_script_project(Some(&script), &requirements).await {
                Ok(copy) => Target::Folder(copy.path().to_owned()),
                Err(Failure::Gap(gap)) => return Err(UsageError(gap.message)),
                Err(Failure::Usage(error)) => return Err(error),
            }
        }
        _ => Target::parse(given)?,
    };
    let withheld = match &target {
        Target::Folder(folder) => config::configs_in(folder),
        Target::Package(_) | Target::Image(_) => Vec::new(),
    };
    Ok((target, withheld))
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
