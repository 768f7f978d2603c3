//! Installs and builds a Python project.

use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, Installation};
use mcpgate_sandbox::MountMode;
use serde_json::Value;

use super::pip::{Pip, build_requirements, run_requirements};
use super::requirements::{Origin, Requirements, name_in};
use super::runtime::{Wanted, choose};
use super::stage::{has_dynamic_dependencies, server_extras};
use super::{export, metadata, poetry, use_environment, uv};
use crate::files;
use crate::install::job::{Job, OWN_PACKAGE, PACKAGE_FOLDER, calls};
use crate::install::staged::unreadable;
use crate::manifest::{self, parse};
use crate::package::is_same_python_package;
use crate::program::{BUILT, Program};

const LIST: &str = "requirements.txt";
/// The copy has no git history, from which these back ends would take the version.
const ANY_VERSION: &[(&str, &str)] = &[
    ("SETUPTOOLS_SCM_PRETEND_VERSION", "0"),
    ("PDM_BUILD_SCM_VERSION", "0"),
    ("POETRY_DYNAMIC_VERSIONING_BYPASS", "0"),
    ("UV_DYNAMIC_VERSIONING_BYPASS", "0"),
];

/// `entry` is the file that creates the server, which may list what it needs itself.
pub(in crate::install) async fn install(
    job: &Job<'_>,
    entry: &Path,
    program: &mut Program,
) -> Result<(), Gap> {
    let name = job.inner(job.folder).join("pyproject.toml");
    let pyproject = &parse(job.folder, "pyproject.toml").map_err(|it| unreadable(&name, it))?;
    let script = manifest::inline_metadata(entry);
    let (python, mismatch) = choose(&wanted_python(job, pyproject, &script), job.progress).await?;
    let pip = Pip::new(&python, job.setup.as_of.as_deref(), job.progress);
    let mut done = Installation { manager: "pip".into(), lock: None, runtime: python.to_string() };
    program.gaps.extend(mismatch);

    let mut wanted = match exported(job, pyproject, &pip, &mut done, &mut program.gaps).await? {
        Some(wanted) => wanted,
        None => {
            let wanted = listed(job, [&pyproject["project"], &script], pyproject)?;
            done.lock = wanted.is_locked.then(|| files::slashed(&name.with_file_name(LIST)));
            wanted
        }
    };
    program.gaps.extend(job.other_lock().filter(|_| done.lock.is_none()));
    let is_package =
        pyproject["build-system"].is_object() || has_dynamic_dependencies(job.folder, pyproject);
    if is_package && wanted.locals.iter().all(|(folder, _)| folder != job.folder) {
        wanted.locals.push((job.folder.to_owned(), server_extras(pyproject).join(",")));
    }
    let built = program.folder.join(BUILT);
    // Most projects also run from their source, so this need not be the end.
    let failure = build_locals(job, &pip, &wanted.locals, &built).await.err();
    program.gaps.extend(failure.map(|gap| gap.blocking_if(false)));
    add_needs_of_locals(job, &built, &mut wanted);
    if !job.setup.with.is_empty() {
        if wanted.is_locked {
            wanted.unlock();
        }
        wanted.lines.extend(job.setup.with.iter().cloned());
        done.lock = None;
    } else if wanted.is_partial {
        wanted.resolve_the_rest();
    }
    program.gaps.extend(wanted.gap());

    let doing = "installing the dependencies";
    let environment = pip.environment(&wanted, PACKAGE_FOLDER, doing).await.map_err(|it| it.gap)?;
    program.runtimes.search_first(built.join("bin"));
    program.environment.insert("PYTHONPATH".into(), files::slashed(&built));
    use_environment(environment.into(), &python, program);
    program.installations.push(done);
    provide_launchers(job, &pip, program).await
}

fn wanted_python(job: &Job, pyproject: &Value, script: &Value) -> Wanted {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let required =
        text(&pyproject["project"]["requires-python"]).or(text(&script["requires-python"]));
    let above = job.folder.ancestors().take_while(|above| above.starts_with(job.root));
    let preferred = above.map(|it| files::read_beneath(it, ".python-version")).find_map(Result::ok);
    Wanted {
        required: required.unwrap_or_default(),
        range: text(&pyproject["tool"]["poetry"]["dependencies"]["python"]).unwrap_or_default(),
        preferred: preferred.unwrap_or_default(),
    }
}

/// `None` for a project of pip's.
async fn exported(
    job: &Job<'_>,
    pyproject: &Value,
    pip: &Pip<'_>,
    done: &mut Installation,
    gaps: &mut Vec<Gap>,
) -> Result<Option<Requirements>, Gap> {
    let (has, tool) = (|lock: &str| job.root.join(lock).exists(), &pyproject["tool"]);
    let is_for_uv = pyproject["project"].is_object()
        && (has(uv::LOCK) || job.root != job.folder || tool["uv"]["sources"].is_object());
    let is_for_poetry =
        !pyproject.is_null() && has(poetry::LOCK) || tool["poetry"]["dependencies"].is_object();
    let (export, lock) = if is_for_uv && (has(uv::LOCK) || !has(poetry::LOCK)) {
        (uv::export(job, pyproject, pip).await?, uv::LOCK)
    } else if is_for_poetry {
        (poetry::export(job, pyproject, pip).await?, poetry::LOCK)
    } else {
        return Ok(None);
    };
    let mut wanted = Requirements::default();
    wanted.add_text(&export.list, job.root, Origin { folder: job.root, project: job.project })?;
    // As `uv init` leaves it, in a project that went on with pip.
    if wanted.lines.is_empty() && job.folder.join(LIST).exists() {
        return Ok(None);
    }
    (wanted.is_locked, wanted.is_partial) = (true, export.list.contains(export::UNBUILT));
    wanted.uv = (lock == uv::LOCK).then(|| uv::required(job));
    let text = files::read_beneath(job.root, uv::LOCK).unwrap_or_default();
    let links = regex::regex!(r#"url = "(https?://[^"<\s]+)""#).captures_iter(&text);
    wanted.links = links.map(|found| found[1].to_owned()).collect();
    (done.manager, done.lock) = (export.manager, has(lock).then(|| job.name_of(lock)));
    gaps.extend(export.gaps);
    Ok(Some(wanted))
}

/// The project's list, and the `dependencies` of each of `tables` unless that list is locked.
fn listed(job: &Job, tables: [&Value; 2], pyproject: &Value) -> Result<Requirements, Gap> {
    let (mut wanted, origin) =
        (Requirements::default(), Origin { folder: job.folder, project: job.project });
    if job.folder.join(LIST).exists() {
        wanted.add_file(&job.folder.join(LIST), origin)?;
    }
    if !wanted.is_locked {
        let extras =
            server_extras(pyproject).into_iter().map(|it| &tables[0]["optional-dependencies"][it]);
        let lists = tables.iter().map(|table| &table["dependencies"]).chain(extras);
        let lines = lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        lines.for_each(|line| wanted.add_line(line, origin));
    }
    Ok(wanted)
}

/// Installs the project's own packages into `built`, in the copy, so that no cache holds them.
async fn build_locals(
    job: &Job<'_>,
    pip: &Pip<'_>,
    locals: &[(PathBuf, String)],
    built: &Path,
) -> Result<(), Gap> {
    if locals.is_empty() {
        return Ok(());
    }
    let is_wheel = |path: &&PathBuf| path.extension().is_some_and(|ending| ending == "whl");
    let sources = locals.iter().map(|(path, _)| path).filter(|path| !is_wheel(path));
    let mut needs: Vec<_> = sources.flat_map(|folder| build_requirements(folder)).collect();
    let asks_for = |line: &str, folder: &Path| {
        name_of(folder).is_some_and(|name| is_same_python_package(name_in(line), &name))
    };
    // A sibling that builds the others comes first, and what it depends on is needed too.
    let (builders, others): (Vec<_>, Vec<_>) = (locals.iter().map(|(folder, _)| &**folder))
        .partition(|folder| needs.iter().any(|line| asks_for(line, folder)));
    needs.extend(builders.iter().flat_map(|folder| run_requirements(folder)));
    needs.retain(|line| !locals.iter().any(|(folder, _)| asks_for(line, folder)));
    needs.sort();
    needs.dedup();
    let doing = "installing what builds the project";
    let environment = pip.environment(&Requirements::of(needs), PACKAGE_FOLDER, doing).await;
    let environment = environment.map_err(|failed| failed.gap)?;

    let doing = "building the project";
    (job.progress)(doing);
    let target = files::slashed(built);
    for folders in [builders, others].into_iter().filter(|folders| !folders.is_empty()) {
        let paths: Vec<_> = folders.into_iter().map(files::slashed).collect();
        let options = ["install", "--target", &target];
        let words: Vec<_> = options.into_iter().chain(paths.iter().map(String::as_str)).collect();
        let step = pip.building(&environment, &words).with(ANY_VERSION).at(job.folder);
        let step = step.with(&[("PYTHONPATH", &target)]);
        let step = step.showing(job.copy, job.project, MountMode::Writable);
        step.watched(OWN_PACKAGE, "build", "").run(doing).await.map_err(|failed| failed.gap)?;
    }
    Ok(())
}

fn name_of(folder: &Path) -> Option<String> {
    manifest::Manifest::read(folder).name().map(str::to_owned)
}

/// Adds what the built packages ask for, and takes out their own names, which no index may be asked for.
fn add_needs_of_locals(job: &Job, built: &Path, wanted: &mut Requirements) {
    let folders = wanted.locals.iter().map(|(folder, _)| &**folder).chain([job.folder]);
    let mut names: Vec<_> = folders.filter_map(name_of).collect();
    let extras: Vec<_> = wanted.locals.iter().map(|(_, extras)| extras.clone()).collect();
    let folder = files::beneath(job.copy, job.inner(built));
    for (name, _, details) in folder.iter().flat_map(|folder| metadata::installed(folder)) {
        let text = files::read_beneath(&details, "METADATA").unwrap_or_default();
        for line in metadata::requirements(&text, &extras.join(",")) {
            if !wanted.is_locked && !wanted.lines.contains(&line) {
                wanted.add_line(&line, Origin { folder: job.folder, project: job.project });
            }
        }
        names.push(name);
    }
    names.iter().for_each(|name| wanted.remove(name));
}

/// Lets `uv run` and `poetry run` use the environment as it is.
async fn provide_launchers(job: &Job<'_>, pip: &Pip<'_>, program: &mut Program) -> Result<(), Gap> {
    let lines = job.setup.words.iter().chain(&job.setup.build);
    let calls = |name: &str| lines.clone().any(|line| calls(line, name));
    let runtimes = &mut program.runtimes;
    if calls("uv") {
        uv::provide(Some(pip), &uv::required(job), runtimes).await.map_err(|it| it.gap)?;
        runtimes.set(&[("UV_PROJECT_ENVIRONMENT", PACKAGE_FOLDER), ("UV_NO_SYNC", "1")]);
        runtimes.set(&[("UV_PYTHON", &format!("{PACKAGE_FOLDER}/bin/python"))]);
    }
    if calls("poetry") {
        poetry::provide(job, pip, runtimes).await.map_err(|it| it.gap)?;
    }
    if calls("uv") || calls("poetry") {
        runtimes.set(&[("VIRTUAL_ENV", PACKAGE_FOLDER)]);
    }
    Ok(())
}
