//! Makes a virtual environment. pip downloads; a package with no wheel is built offline, and pip
//! then goes on with the result; at last all the wheels are installed, also offline.

use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode, Progress};
use mcpgate_sandbox::MountMode;
use pep508_rs::pep440_rs::VersionSpecifiers;
use serde_json::Value;

use super::requirements::{Requirements, is_inert};
use super::uv;
use crate::cache::{self, Installed};
use crate::files;
use crate::install::interpreter::Interpreter;
use crate::install::job::PACKAGE_FOLDER;
use crate::install::rules::RULES;
use crate::install::staged::copy_failed;
use crate::install::step::{Failed, Step};
use crate::install::user::{PIP, UserSettings};
use crate::manifest::parse;
use crate::runtime::{Runtimes, TOOLS};

pub(super) const DRIVER: &str = "/run/driver.py";
/// The driver knows these too.
const WORK: &str = "/srv/work";
const WHEELS: &str = "wheels";
const SOURCE: &str = "source";
const QUIET: [&str; 3] = ["--quiet", "--no-input", "--disable-pip-version-check"];
pub(super) const NOT_FOUND: &str = "No matching distribution";
pub(super) const MAX_SOURCE_PACKAGES: usize = 30;
/// A build's own requirements may have to be built.
const MAX_DEPTH: usize = 3;
/// Git fetches over HTTP alone, through our proxy, and reads no settings that an archive left.
pub(super) const PLAIN_GIT: &[(&str, &str)] = &[
    ("GIT_ALLOW_PROTOCOL", "http:https"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

#[derive(Clone, Copy)]
pub(super) struct Pip<'a> {
    pub(super) python: &'a Interpreter,
    /// Later uploads are passed over.
    pub(super) as_of: Option<&'a str>,
    pub(super) progress: Progress<'a>,
    depth: usize,
}

pub(super) fn with_driver(step: Step) -> Step {
    step.planting(DRIVER, include_str!("driver.py"))
}

pub(super) fn pinned(program: &str) -> String {
    format!("{program}=={}", RULES.releases[program])
}

/// The releases that a project's setting accepts. One that cannot be read rules none out.
pub(super) fn accepted(setting: &str) -> VersionSpecifiers {
    let exactly = if setting.starts_with(char::is_numeric) { "==" } else { "" };
    format!("{exactly}{setting}").parse().unwrap_or_default()
}

/// What to ask the index for, when the setting rules out the pinned release.
pub(super) fn other_release(program: &str, setting: &str) -> Option<String> {
    let accepted = accepted(setting);
    let fits = RULES.releases[program].parse().is_ok_and(|usual| accepted.contains(&usual));
    (!fits).then(|| format!("{program}{accepted}"))
}

/// What has to be installed before the package in `folder` can be built.
pub(super) fn build_requirements(folder: &Path) -> Vec<String> {
    let pyproject = parse(folder, "pyproject.toml").unwrap_or_default();
    let system = &pyproject["build-system"];
    let listed = system["requires"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let uses_setuptools =
        system["build-backend"].as_str().is_none_or(|it| it.starts_with("setuptools"));
    let implied = ["setuptools", "wheel"].into_iter().filter(|_| uses_setuptools);
    from_the_index(listed.chain(implied))
}

/// What the package in `folder` needs once it is built.
pub(super) fn run_requirements(folder: &Path) -> Vec<String> {
    let pyproject = parse(folder, "pyproject.toml").unwrap_or_default();
    let listed = pyproject["project"]["dependencies"].as_array().into_iter().flatten();
    from_the_index(listed.filter_map(Value::as_str))
}

fn from_the_index<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let plain = lines.filter(|it| crate::package::is_plain_requirement(it, false));
    plain.filter(|line| is_inert(line) && !line.contains(" -")).map(str::to_owned).collect()
}

impl<'a> Pip<'a> {
    pub(super) fn new(
        python: &'a Interpreter,
        as_of: Option<&'a str>,
        progress: Progress<'a>,
    ) -> Self {
        Self { python, as_of, progress, depth: 0 }
    }

    /// An environment for a jail to show at `place`.
    pub(super) async fn environment(
        &self,
        wanted: &Requirements,
        place: &str,
        doing: &str,
    ) -> Result<Installed, Failed> {
        let Requirements { lines, constraints, is_locked, links, .. } = wanted;
        let terms =
            format!("{place} {:?} {is_locked} {constraints:?} {lines:?} {links:?}", self.as_of);
        let day = cache::day_unless(*is_locked || self.as_of.is_some() || place.starts_with(TOOLS));
        let key = vec![self.python.key(), UserSettings::key(PIP), terms, day];
        cache::noted_entry(Some(key), async |folder| {
            (self.progress)(doing);
            // uv cannot hand a source package over to be built offline, and pip can.
            if let Some(required) = wanted.uv.as_deref().filter(|_| wanted.is_hashed())
                && Box::pin(uv::install(self, (required, lines), (folder, place), doing)).await?
            {
                return Ok(Vec::new());
            }
            let work = cache::scratch()?;
            let wheels = Box::pin(self.wheels(wanted.clone(), work.path(), doing)).await?;
            let mut words =
                vec![place, "install", "--no-index", "--no-deps", "--requirement", "/dev/null"];
            words.extend(QUIET.into_iter().chain(wheels.iter().map(String::as_str)));
            let step = self.offline("in_environment", &words).showing(
                work.path(),
                WORK,
                MountMode::ReadOnly,
            );
            step.showing(folder, place, MountMode::Writable).run(doing).await.map(|_| Vec::new())
        })
        .await
    }

    /// Installs programs from the index, and shows them in the folder that it returns.
    pub(super) async fn tool(
        &self,
        name: &str,
        lines: Vec<String>,
        runtimes: &mut Runtimes,
    ) -> Result<PathBuf, Failed> {
        let (place, doing) = (format!("{TOOLS}/{name}"), format!("fetching {name}"));
        let today = Self { as_of: None, ..*self };
        let installed =
            Box::pin(today.environment(&Requirements::of(lines), &place, &doing)).await?;
        runtimes.merge(self.python.runtimes.clone());
        runtimes.add_cached(installed, Path::new(&place));
        Ok(Path::new(&place).join("bin"))
    }

    /// A step in which `pip` takes these arguments, with `environment` as all that is installed.
    pub(super) fn building(&self, environment: &Installed, arguments: &[&str]) -> Step {
        let offline = ["--no-index", "--no-deps", "--no-build-isolation", "--use-pep517"];
        let words =
            [&[PACKAGE_FOLDER, "pip"], &arguments[..1], &QUIET, &offline, &arguments[1..]].concat();
        let step = self.offline("in_environment", &words);
        step.showing(environment.path(), PACKAGE_FOLDER, MountMode::Overlay)
            .with(&[("PATH", &format!("{PACKAGE_FOLDER}/bin"))])
    }

    pub(super) fn offline(&self, verb: &str, arguments: &[&str]) -> Step {
        let command = [&[self.python.program(), "-I", DRIVER, verb], arguments].concat();
        with_driver(Step::offline(&command, &self.python.runtimes))
    }

    /// A pip that knows of upload times is newer than most machines' own.
    pub(super) async fn online(
        &self,
        verb: &str,
        arguments: &[&str],
        needs_times: bool,
    ) -> Result<Step, Failed> {
        let (mut python, mut runtimes) = (self.python.file.clone(), self.python.runtimes.clone());
        if needs_times {
            python = self.tool("pip", vec![pinned("pip")], &mut runtimes).await?.join("python");
        }
        let python = python.to_string_lossy();
        let command = [&[&python, "-I", DRIVER, verb], arguments].concat();
        Ok(with_driver(Step::fetch(&command, &runtimes, PIP)).with(PLAIN_GIT))
    }

    /// Gives the folder of a source package, if pip came to one.
    pub(super) async fn download(
        &self,
        (verb, options): (&str, &[&str]),
        wanted: &Requirements,
        work: &Path,
        doing: &str,
    ) -> Result<Option<PathBuf>, Failed> {
        let cache = format!("--cache-dir={WORK}/cache");
        let as_of = self.as_of.map(|time| format!("--uploaded-prior-to={time}"));
        let mut words =
            vec![&*cache, "--requirement=/run/wanted.txt", "--constraint=/run/limits.txt"];
        words.extend(QUIET.into_iter().chain(options.iter().copied()).chain(as_of.as_deref()));
        words.extend(wanted.is_locked.then_some("--no-deps"));
        let run = async |links: &[String]| {
            let page: String = links.iter().map(|url| format!("<a href=\"{url}\"></a>")).collect();
            let words = [&words[..], &["--find-links=/run/links.html"]].concat();
            let step = self
                .online(verb, &words, as_of.is_some())
                .await?
                .planting("/run/links.html", &page);
            let step = step.planting("/run/wanted.txt", &wanted.lines.join("\n"));
            let step = step.planting("/run/limits.txt", &wanted.constraints.join("\n"));
            step.showing(work, WORK, MountMode::Writable).run(doing).await
        };
        match run(&[]).await {
            // The hashes still have to match.
            Err(failed) if failed.log.contains(NOT_FOUND) && !wanted.links.is_empty() => {
                run(&wanted.links).await?
            }
            done => done?,
        };
        Ok(files::beneath(work, SOURCE).ok())
    }

    /// Their paths in the jail.
    async fn wheels(
        &self,
        mut wanted: Requirements,
        work: &Path,
        doing: &str,
    ) -> Result<Vec<String>, Failed> {
        fs::create_dir(work.join(WHEELS)).map_err(copy_failed)?;
        let in_jail = |name: &str| format!("{WORK}/{WHEELS}/{name}");
        let is_source = |line: &mut String| line.contains("://") && !line.contains(".whl");
        let mut addresses: Vec<_> = wanted.lines.extract_if(.., is_source).collect();
        for _ in 0..=MAX_SOURCE_PACKAGES {
            // pip would fetch an address again whatever was built, so each is taken by itself.
            let address = addresses.pop();
            let mut alone = Requirements::of(address.clone());
            alone.is_locked = true;
            let list = if address.is_some() { &alone } else { &wanted };
            let options = ("download", &["--prefer-binary"][..]);
            let source = match list.lines.is_empty() {
                true => None,
                false => self.download(options, list, work, doing).await?,
            };
            let Some(source) = source else {
                if address.is_some() {
                    continue;
                }
                return Ok(wheels_in(&work.join(WHEELS)).iter().map(|it| in_jail(it)).collect());
            };
            let wheel = self.build(&source, work).await?;
            if wanted.is_locked {
                // It has no hash in the list, and needs none, since its source had.
                wanted.remove(wheel.split('-').next().unwrap_or_default());
            } else {
                let name = address.as_ref().and_then(|line| line.split_once('@'));
                let name = name.map(|(name, _)| name).filter(|name| !name.contains(':'));
                wanted.lines.extend(name.map(str::to_owned));
                // First, or pip would look the name up before it came to the file.
                wanted.lines.insert(0, in_jail(&wheel));
            }
        }
        let message =
            format!("{doing} failed: more than {MAX_SOURCE_PACKAGES} packages have no wheel");
        Err(Gap::new(GapCode::InstallFailed, message).into())
    }

    /// Moves the source's wheel among the others, and gives its name. Nothing else that the build
    /// wrote is ever in a jail with a network.
    async fn build(&self, source: &Path, work: &Path) -> Result<String, Failed> {
        let details = files::read_beneath(source, "PKG-INFO").unwrap_or_default();
        let name = super::metadata::field(&details, "Name").next().unwrap_or("a dependency");
        let doing = format!(
            "building {name:.100} from source, since it has no wheel for {} here,",
            self.python
        );
        let fail =
            |cause: &str| Gap::new(GapCode::InstallFailed, format!("{doing} failed: {cause}"));
        if self.depth == MAX_DEPTH {
            return Err(
                fail("it is itself needed only to build what builds another package").into()
            );
        }
        let (deeper, needs) = (Self { depth: self.depth + 1, ..*self }, build_requirements(source));
        let fetching = format!("installing what builds {name:.100}");
        let environment =
            deeper.environment(&Requirements::of(needs), PACKAGE_FOLDER, &fetching).await?;
        (self.progress)(doing.trim_end_matches(','));
        let built = cache::scratch()?;
        self.building(&environment, &["wheel", "--wheel-dir=/srv/built", "/srv/source"])
            .watched(name, "build", "")
            .showing(source, "/srv/source", MountMode::Writable)
            .showing(built.path(), "/srv/built", MountMode::Writable)
            .run(&doing)
            .await?;
        let wheel = wheels_in(built.path()).pop().ok_or_else(|| fail("it left no wheel"))?;
        fs::rename(built.path().join(&wheel), work.join(WHEELS).join(&wheel))
            .map_err(copy_failed)?;
        // The scratch folder deletes it, whatever modes the build gave its files.
        fs::rename(source, cache::scratch()?.path().join(SOURCE)).map_err(copy_failed)?;
        Ok(wheel)
    }
}

/// A name goes into a list for pip, where a space would start an option.
fn wheels_in(folder: &Path) -> Vec<String> {
    let files = files::children(folder.into()).filter(|it| it.is_file() && !it.is_symlink());
    let names = files.filter_map(|file| file.file_name()?.to_str().map(str::to_owned));
    let mut names: Vec<_> =
        names.filter(|it| regex::regex!(r"^[\w.+!-]+\.whl$").is_match(it)).collect();
    names.sort();
    names
}
