//! Has uv say what a project needs, and install that.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use mcpgate_model::{Gap, GapCode};
use mcpgate_sandbox::MountMode;
use mcpgate_sandbox::world::HOME;
use pep508_rs::pep440_rs::Version;
use serde_json::Value;

use super::export::{self, Export, UNBUILT};
use super::pip::{MAX_SOURCE_PACKAGES, Pip, accepted, other_release, pinned};
use super::requirements::name_in;
use super::stage::{has_dynamic_dependencies, server_extras, stage, without_settings};
use crate::install::interpreter::{dotted, version_of};
use crate::install::job::{Job, not_installed, stale};
use crate::install::rules::RULES;
use crate::install::step::{Failed, Step};
use crate::install::user::{PIP, UserSettings};
use crate::manifest::parse;
use crate::package::is_same_python_package;
use crate::runtime::Runtimes;

pub(super) const LOCK: &str = "uv.lock";
/// The oldest that has the options used here.
const OLDEST: [u64; 3] = [0, 8, 0];

pub(super) struct Uv {
    pub(super) program: String,
    label: String,
}

/// The releases that the project accepts.
pub(super) fn required(job: &Job) -> String {
    let root = parse(job.root, "pyproject.toml").unwrap_or_default();
    root["tool"]["uv"]["required-version"].as_str().unwrap_or_default().to_owned()
}

/// Puts uv on the `PATH` of `runtimes`: the machine's own, else one from the index.
pub(super) async fn provide(
    pip: Option<&Pip<'_>>,
    required: &str,
    runtimes: &mut Runtimes,
) -> Result<Uv, Failed> {
    let mut own = Runtimes::default();
    if let Some(file) = own.add_program("uv")
        && let Some(version) = version_of(&file, &own).await?
        && version >= OLDEST
        && accepted(required).contains(&Version::new(version))
    {
        runtimes.merge(own);
        return Ok(Uv {
            program: file.to_string_lossy().into(),
            label: format!("uv {}", dotted(version)),
        });
    }
    let line = other_release("uv", required).unwrap_or_else(|| pinned("uv"));
    let pip = pip.ok_or_else(|| not_installed("python3"))?;
    let file = pip.tool("uv", vec![line], runtimes).await?.join("uv");
    runtimes.add_link("uv", &file);
    let version = version_of(&file, runtimes).await?.map(dotted).unwrap_or_default();
    Ok(Uv { program: file.to_string_lossy().into(), label: format!("uv {version}") })
}

/// uv fills `${NAME}` in any address that a manifest names, so the user's index, with its password,
/// goes into a file and out of the variables.
fn online(command: &[&str], runtimes: &Runtimes) -> Step {
    let mut step = Step::fetch(command, runtimes, PIP);
    step.spec
        .environment
        .retain(|name, _| !name.to_uppercase().starts_with("PIP_") && !name.contains("INDEX"));
    let Some(url) = UserSettings::python_index() else { return step };
    let settings = format!("[[index]]\ndefault = true\nurl = {}", toml::Value::from(url));
    step.planting(&format!("{HOME}/.config/uv/uv.toml"), &settings)
}

pub(super) async fn export(job: &Job<'_>, pyproject: &Value, pip: &Pip<'_>) -> Result<Export, Gap> {
    let as_written = stage(job, LOCK, |manifest| manifest)?;
    let terms = format!("uv {} {} {:?}", RULES.releases["uv"], pip.python.key(), pip.as_of);
    export::cached(job, &as_written, terms, async || {
        let mut runtimes = pip.python.runtimes.clone();
        let uv = provide(Some(pip), &required(job), &mut runtimes).await?;
        let mut words = vec![&*uv.program, "export", "--no-header", "--no-annotate", "--no-dev"];
        words.extend([
            "--no-default-groups",
            "--no-python-downloads",
            "--python",
            pip.python.program(),
        ]);
        words.extend(server_extras(pyproject).into_iter().flat_map(|extra| ["--extra", extra]));
        let offline = async |mode: &str| {
            let step = Step::offline(&[&words[..], &["--offline", mode]].concat(), &runtimes);
            export::output(job, &as_written, [step], &format!("reading {LOCK} with uv")).await
        };
        let resolve = async || {
            let as_of = pip.as_of.map(|time| format!("--exclude-newer={time}"));
            let words: Vec<_> =
                words.iter().copied().chain(["--no-build"]).chain(as_of.as_deref()).collect();
            resolved(job, || online(&words, &runtimes)).await
        };
        let done = |list, gap: Option<Gap>| {
            Ok(Export { manager: uv.label.clone(), list, gaps: Vec::from_iter(gap) })
        };

        if !job.root.join(LOCK).exists() {
            return done(resolve().await?, None);
        }
        let locked = offline("--frozen").await?;
        if has_dynamic_dependencies(job.folder, pyproject) || offline("--locked").await.is_ok() {
            return done(locked, None);
        }
        // With no network, uv cannot tell a stale lock file from one that it has to look up.
        let name = job.name_of(LOCK);
        match resolve().await {
            Ok(list) if agrees(&list, &locked) => done(locked, None),
            Ok(list) => done(list, Some(stale(&name, "uv"))),
            Err(failed) => {
                let message = format!(
                    "{name} was installed as it is, though it may not match the manifests: {}",
                    failed.gap.message
                );
                done(locked, Some(Gap::new(GapCode::LockNotFollowed, message)))
            }
        }
    })
    .await
}

/// uv would build a source package to learn what it needs. So each that it asks for is left out of
/// its choice, and the lines that ask for it are added to its list.
async fn resolved(job: &Job<'_>, step: impl Fn() -> Step) -> Result<String, Failed> {
    let mut unbuilt: Vec<String> = Vec::new();
    loop {
        let asking = RefCell::new(BTreeSet::new());
        let files = stage(job, LOCK, |manifest| {
            asking.borrow_mut().extend(lines_that_ask_for(&unbuilt, &manifest));
            without_packages(without_settings(manifest), &unbuilt)
        })?;
        let failed = match export::output(
            job,
            &files,
            [step()],
            "choosing the dependencies with uv",
        )
        .await
        {
            Ok(list) if unbuilt.is_empty() => return Ok(list),
            Ok(list) => {
                let added = Vec::from_iter(asking.take()).join("\n");
                return Ok(format!("{UNBUILT}\n{list}\n{added}"));
            }
            Err(failed) => failed,
        };
        let known = unbuilt.len();
        let hints = regex::regex!(r"Wheels\s+are\s+required\s+for\s+`([\w.-]+)`");
        unbuilt.extend(hints.captures_iter(&failed.log).map(|found| found[1].to_owned()));
        if unbuilt.len() == known || unbuilt.len() > MAX_SOURCE_PACKAGES {
            return Err(failed);
        }
    }
}

fn lines_that_ask_for(names: &[String], manifest: &Value) -> Vec<String> {
    let project = &manifest["project"];
    let extras =
        server_extras(manifest).into_iter().map(|it| &project["optional-dependencies"][it]);
    let lists = [&project["dependencies"]].into_iter().chain(extras).filter_map(Value::as_array);
    let is_named = |line: &&str| names.iter().any(|it| is_same_python_package(it, name_in(line)));
    lists.flatten().filter_map(Value::as_str).filter(is_named).map(str::to_owned).collect()
}

fn without_packages(mut manifest: Value, names: &[String]) -> Value {
    if !names.is_empty() {
        let overrides = &mut manifest["tool"]["uv"]["override-dependencies"];
        let never = names.iter().map(|name| format!("{name}; python_version < '0'").into());
        *overrides = overrides.as_array().into_iter().flatten().cloned().chain(never).collect();
    }
    manifest
}

/// Makes an environment in `folder`, for a jail to show at `place`. False if uv could not get a wheel
/// for each line from the user's index. `uv sync` would take them from the project's.
pub(super) async fn install(
    pip: &Pip<'_>,
    (required, lines): (&str, &[String]),
    (folder, place): (&Path, &str),
    doing: &str,
) -> Result<bool, Failed> {
    let mut runtimes = pip.python.runtimes.clone();
    let uv = provide(Some(pip), required, &mut runtimes).await?;
    let run = |step: Step| step.showing(folder, place, MountMode::Writable).run(doing);
    run(pip.offline("in_environment", &[place])).await?;
    let python = format!("--python={place}/bin/python");
    let options = "pip install --no-deps --no-build --require-hashes --no-cache --quiet";
    let words = [&*uv.program].into_iter().chain(options.split(' '));
    let words: Vec<_> = words.chain([&*python, "--requirements=/run/wanted.txt"]).collect();
    let step = online(&words, &runtimes).planting("/run/wanted.txt", &lines.join("\n"));
    if let Err(failed) = run(step).await {
        tracing::debug!(failed.gap.message, "uv left the install to pip");
        return Ok(false);
    }
    run(pip.offline("in_environment", &[place, "compile_modules"])).await?;
    Ok(true)
}

/// A partial list agrees if the lock file has all of its versions, and all of its other names.
fn agrees(list: &str, locked: &str) -> bool {
    let (wanted, held) = (packages(list), packages(locked));
    let is_held = |line: &&str| match line.contains("==") {
        true => held.contains(line),
        false => held.iter().any(|it| is_same_python_package(name_in(it), name_in(line))),
    };
    wanted == held || list.contains(UNBUILT) && wanted.iter().all(is_held)
}

/// Each with its version, and not its hashes or markers, or the project itself.
fn packages(list: &str) -> Vec<&str> {
    let lines = list.lines().filter(|line| line.starts_with(char::is_alphanumeric));
    lines.filter_map(|line| line.split([';', '\\']).next()).map(str::trim).collect()
}
