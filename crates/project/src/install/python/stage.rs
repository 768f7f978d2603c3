//! What uv and Poetry see of a project.

use std::path::Path;

use mcpgate_model::Gap;
use serde_json::{Value, json};

use crate::files;
use crate::install::job::Job;
use crate::install::rules::RULES;
use crate::install::staged::{Staged, unreadable};
use crate::manifest::parse;
use crate::package::is_same_python_package;

/// Every `pyproject.toml`, as `edit` leaves it, the wheels that they name, and the lock file.
/// With no code beside them, a
/// build back end has nothing to run.
pub(super) fn stage(job: &Job, lock: &str, edit: impl Fn(Value) -> Value) -> Result<Staged, Gap> {
    let mut staged = Staged::default();
    let manifests = files::own_files(job.project).filter(|it| it.file_name() == "pyproject.toml");
    for file in manifests {
        let (folder, name) = (file.path().with_file_name(""), job.inner(file.path()));
        let written = |manifest| toml::to_string(&edit(manifest)).map_err(|it| it.to_string());
        match parse(&folder, "pyproject.toml").and_then(written) {
            Ok(text) => staged.add(name, text),
            Err(cause) if folder == job.folder || folder == job.root => {
                return Err(unreadable(&name, cause));
            }
            // Such as a template. If it is needed, the manager says that it is missing.
            Err(_) => {}
        }
    }
    let is_named = |file: &walkdir::DirEntry| {
        let name = file.file_name().to_string_lossy();
        file.file_type().is_file() && name.ends_with(".whl") && staged.mentions(&name)
    };
    for wheel in files::own_files(job.project).filter(is_named).collect::<Vec<_>>() {
        let name = job.inner(wheel.path());
        staged.add(name.clone(), std::fs::read(wheel.path()).map_err(|it| unreadable(&name, it))?);
    }
    if job.root.join(lock).exists() {
        let name = job.inner(job.root).join(lock);
        let text = files::read_beneath(job.root, lock).map_err(|it| unreadable(&name, it))?;
        staged.add(name, text);
    }
    Ok(staged)
}

/// For a jail with a network: no index, no plug-in, and no reason to start a build.
pub(super) fn without_settings(manifest: Value) -> Value {
    let mut uv = RULES.settings.uv.of(&manifest["tool"]["uv"]);
    if let Some(sources) = uv.get_mut("sources").and_then(Value::as_object_mut) {
        sources.retain(|_, source| !source.to_string().contains("\"index\":"));
        // uv builds what is editable in spite of `--no-build`.
        for source in sources.values_mut() {
            let mut each = source.as_array().cloned().unwrap_or(vec![source.clone()]);
            each.iter_mut()
                .filter_map(Value::as_object_mut)
                .for_each(|it| _ = it.remove("editable"));
            *source = each.into();
        }
    }
    let mut kept = json!({ "tool": { "uv": uv } });
    if manifest["tool"]["poetry"].is_object() {
        kept["tool"]["poetry"] = RULES.settings.poetry.of(&manifest["tool"]["poetry"]);
    }
    let project = manifest["project"].as_object().into_iter().flatten();
    let needed = ["name", "version", "requires-python", "dependencies", "optional-dependencies"];
    for (key, value) in project.filter(|(key, _)| needed.contains(&key.as_str())) {
        kept["project"][key] = value.clone();
    }
    if kept["project"].is_object() && kept["project"].get("version").is_none() {
        kept["project"]["version"] = "0".into();
    }
    if let Some(groups) = manifest.get("dependency-groups") {
        kept["dependency-groups"] = groups.clone();
    }
    kept
}

/// The extras that a library keeps its server in, and those of its own that they ask for.
pub(super) fn server_extras(pyproject: &Value) -> Vec<&str> {
    let standard = &pyproject["project"]["optional-dependencies"];
    let is_extra = |name: &&str| {
        standard.get(name).or(pyproject["tool"]["poetry"]["extras"].get(name)).is_some()
    };
    let own = pyproject["project"]["name"].as_str().unwrap_or_default();
    let (mut pending, mut extras) = (vec!["mcp", "server", "mcp-server", "mcp_server"], Vec::new());
    while let Some(name) = pending.pop() {
        if is_extra(&name) && !extras.contains(&name) {
            extras.push(name);
            let lines = standard[name].as_array().into_iter().flatten().filter_map(Value::as_str);
            let more = lines
                .filter_map(|line| line.split_once('['))
                .filter(|(it, _)| is_same_python_package(it.trim(), own));
            pending.extend(more.flat_map(|(_, list)| list.split([',', ']']).map(str::trim)));
        }
    }
    extras
}

/// Whether only a build can tell what the package in `folder` needs.
pub(super) fn has_dynamic_dependencies(folder: &Path, pyproject: &Value) -> bool {
    let project = &pyproject["project"];
    project["dynamic"].as_array().is_some_and(|fields| fields.contains(&"dependencies".into()))
        || project.is_null() && folder.join("setup.py").is_file()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_servers_extra_brings_the_projects_own_that_it_names() {
        let manifest = "project.name = 'a-b'\n[project.optional-dependencies]
            server = ['a_b[http, server]', 'other[docs]']\nhttp = []\ndocs = []";
        assert_eq!(super::server_extras(&toml::from_str(manifest).unwrap()), ["server", "http"]);
    }

    #[test]
    fn no_index_plug_in_or_back_end_is_left() {
        let manifest = r#"
            build-system = { requires = ["hostile"], build-backend = "hostile", backend-path = ["."] }
            project = { name = "a", dynamic = ["version", "hostile"], dependencies = ["kept-name"] }
            [tool.uv]
            index-url = "hostile"
            keyring-provider = "hostile"
            index = [{ name = "hostile", url = "hostile" }]
            sources = { b = [{ index = "hostile" }], kept-member = { path = "a", editable = "hostile" } }
            [tool.poetry]
            source = [{ name = "hostile", url = "hostile" }]
            requires-plugins = { hostile = "*" }
            build = "hostile.py"
            dependencies = { kept-range = "^1" }"#;
        let seen = super::without_settings(toml::from_str(manifest).unwrap());
        let seen = toml::to_string(&seen).unwrap();
        assert!(!seen.contains("hostile"), "{seen}");
        assert_eq!(seen.matches("kept-").count(), 3, "{seen}");
    }
}
