//! What a Node package manager sees while it has the network: no script, no hook, and of the
//! project's settings only those that say what to install.

use std::fs;
use std::path::{Path, PathBuf};

use mcpgate_model::Gap;
use regex::regex;
use serde_json::Value;

use super::manager::{Choice, Manager};
use super::packages::{DEPENDENCY_TABLES, Packages};
use super::runtime::is_in;
use crate::files;
use crate::install::rules::RULES;
use crate::install::staged::{Staged, unreadable};
use crate::manifest::parse;

/// These name code to run, or another release of the manager or of Node to download.
const LEFT_OUT: [&str; 3] = ["scripts", "packageManager", "engines"];

pub(super) fn stage(
    (project, root): (&Path, &Path),
    withheld: &[PathBuf],
    packages: &Packages,
    choice: &Choice,
    is_frozen: bool,
) -> Result<Staged, Gap> {
    let inner = |path: &Path| path.strip_prefix(project).unwrap_or(path).to_owned();
    let mut staged = Staged::default();
    let is_private = |file: &Path| {
        inner(file).iter().any(|name| files::is_private_name(&name.to_string_lossy(), false))
    };
    for file in
        content(root, packages).into_iter().filter(|it| !is_private(it) && !withheld.contains(it))
    {
        let bytes = fs::read(&file).map_err(|error| unreadable(&inner(&file), error))?;
        staged.add(inner(&file), bytes);
    }
    // Yarn 1 is never really frozen.
    let yarn_lock =
        files::read_beneath(root, "yarn.lock").ok().filter(|_| is_frozen).unwrap_or_default();
    for (folder, manifest) in &packages.manifests {
        let mut manifest = without_code(manifest);
        if !is_frozen || choice.manager == Manager::Yarn {
            keep_local(&mut manifest, packages, choice.manager, &yarn_lock);
        }
        staged.add(inner(folder).join("package.json"), manifest.to_string());
    }

    let root_file = |name: &str| inner(root).join(name);
    if let Some(lock) = choice.lock {
        let bytes = if lock.ends_with(".lockb") {
            files::beneath(root, lock).and_then(fs::read)
        } else {
            // What the hook did is in the lock file, and pnpm would miss the hook itself.
            let text = files::read_beneath(root, lock);
            text.map(|it| regex!(r"(?m)^pnpmfileChecksum:.*").replace(&it, "").into_owned().into())
        };
        staged.add(root_file(lock), bytes.map_err(|error| unreadable(&root_file(lock), error))?);
    }
    let npmrc = files::read_beneath(root, ".npmrc").unwrap_or_default();
    let is_allowed = |line: &&str| {
        line.split_once('=').is_some_and(|(key, it)| RULES.settings.node.has(key.trim(), it))
    };
    let lines: Vec<_> = npmrc.split(['\r', '\n']).filter(is_allowed).collect();
    staged.add(root_file(".npmrc"), lines.join("\n"));
    let name = match choice.manager {
        Manager::Pnpm if root.join("pnpm-workspace.yaml").exists() => "pnpm-workspace.yaml",
        Manager::YarnModern => ".yarnrc.yml",
        _ => return Ok(staged),
    };
    let settings = parse(root, name).map_err(|cause| unreadable(&root_file(name), cause))?;
    let mut settings = RULES.settings.node.of(&settings);
    if choice.manager == Manager::YarnModern {
        // Plug'n'Play would leave the packages in a cache that no other jail has.
        settings["nodeLinker"] = "node-modules".into();
    }
    staged.add(root_file(name), format!("{settings:#}"));
    Ok(staged)
}

/// The files that go into an install: patches, what dependencies name by path, and members'
/// programs, to which a manager makes no link unless they exist.
fn content(root: &Path, packages: &Packages) -> Vec<PathBuf> {
    let is_copied = |path: &&PathBuf| !root.starts_with(path);
    let named = packages.named_paths.iter().filter(is_copied);
    let beneath = named.clone().flat_map(|path| files::own_files(path));
    let is_patch = |file: &walkdir::DirEntry| {
        file.path().extension().is_some_and(|ending| ending == "patch" || ending == "diff")
    };
    let walked = beneath.chain(files::own_files(root).filter(is_patch));
    let programs = packages.manifests.iter().filter(|(folder, _)| *folder != root);
    let programs = programs.flat_map(|(folder, manifest)| {
        let listed = manifest["bin"].as_object().into_iter().flat_map(|it| it.values());
        let names = listed.chain([&manifest["bin"]]).filter_map(Value::as_str);
        names.filter_map(|name| files::beneath(folder, name).ok())
    });
    let all = walked.map(walkdir::DirEntry::into_path).chain(named.cloned()).chain(programs);
    let is_settings = |file: &Path| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        regex!(r"^\.|pnpmfile|^bunfig\.toml$|^yarn\.config\.|^pnpm-workspace\.").is_match(&name)
    };
    all.filter(|file| file.is_file() && !file.is_symlink() && !is_settings(file)).collect()
}

fn without_code(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if let Some(fields) = manifest.as_object_mut() {
        fields.retain(|name, _| !LEFT_OUT.contains(&name.as_str()));
        fields.entry("pnpm").and_modify(|settings| *settings = RULES.settings.node.of(settings));
        // pnpm lists a Node that it downloads in the lock file, and checks that against this.
        let runtime = fields
            .remove("devEngines")
            .map(|mut engines| engines.get_mut("runtime").map(Value::take));
        if let Some(runtime) = runtime.flatten().filter(|it| it.to_string().contains("download")) {
            fields.insert("devEngines".into(), serde_json::json!({ "runtime": runtime }));
        }
    }
    manifest
}

/// A member that is asked for by a plain version could otherwise be looked up in the registry.
fn keep_local(manifest: &mut Value, packages: &Packages, manager: Manager, lock: &str) {
    for table in DEPENDENCY_TABLES {
        let versions = manifest.get_mut(table).and_then(Value::as_object_mut).into_iter().flatten();
        for (name, version) in versions {
            let Some(member) = packages.members.get(name) else { continue };
            let own = packages.manifest(member)["version"].as_str().unwrap_or("0.0.0");
            let is_linked = |range: &str| {
                range.contains(':')
                    || lock.contains(&format!("\n{name}@{range}"))
                    || lock.contains(&format!("\"{name}@{range}"))
                    || manager == Manager::Npm && range != "latest" && is_in(range, own)
            };
            if !version.as_str().is_some_and(is_linked) {
                *version = match manager {
                    Manager::Npm => "*",
                    Manager::Yarn => own,
                    _ => "workspace:*",
                }
                .into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::folder_of;

    /// All the text that a fetch would see.
    fn seen(files: &[(&str, &str)]) -> String {
        let (_folder, top) = folder_of(files.iter().copied());
        let packages = Packages::read(&top, &top).unwrap();
        let choice = Choice::of(&top, packages.manifest(&top));
        let (_folder, out) = folder_of([]);
        stage((&top, &top), &[], &packages, &choice, false).unwrap().write(&out).unwrap();
        files::all_files(&out).filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
    }

    #[test]
    fn no_manager_sees_code_or_an_address_of_the_projects() {
        let manifest = json!({
            "scripts": { "preinstall": "hostile" }, "bin": ".pnpmfile.cjs",
            "pnpm": { "configDependencies": { "hostile": "1" }, "overrides": { "kept-override": "1" } },
            "devEngines": { "packageManager": { "name": "hostile" } },
            "dependencies": { "self": "file:.", "x": "file:x", "git": "file:.git", "env": "link:prod.env" },
 "resolutions": { "y": "file:y.tgz" },
        }).to_string();
        for lock in [
            ("pnpm-lock.yaml", "pnpmfileChecksum: hostile"),
            ("yarn.lock", "__metadata:"),
            ("bun.lock", ""),
        ] {
            let seen = seen(&[
                lock,
                ("package.json", &manifest),
                (".pnpmfile.cjs", "hostile"),
                ("bunfig.toml", "hostile"),
                (".yarnrc", "yarn-path hostile"),
                (".yarn/plugins/a.cjs", "hostile"),
                (
                    ".npmrc",
                    "legacy-peer-deps=true\rregistry=hostile\r\nhoist=${hostile}\n@a:registry=hostile",
                ),
                (".yarnrc.yml", "yarnPath: hostile\nplugins: [hostile]\ncatalog: {kept-entry: 1}"),
                (
                    "pnpm-workspace.yaml",
                    "pnpmfile: hostile\noverrides: {a: '${hostile}'}\ncatalog: {kept-entry: 1}",
                ),
                ("patches/a.patch", "kept-patch"),
                ("x/index.js", "kept-file"),
                ("x/.npmrc", "hostile"),
                (".git/config", "hostile"),
                ("prod.env", "hostile"),
                ("y.tgz", "kept-archive"),
            ]);
            assert!(!seen.contains("hostile"), "{seen}");
            for kept in [
                "kept-override",
                "kept-patch",
                "kept-file",
                "kept-archive",
                "legacy-peer-deps=true",
            ] {
                assert!(seen.contains(kept), "{kept} in {seen}");
            }
            assert_eq!(seen.contains("kept-entry"), lock.0 != "bun.lock");
        }
    }

    #[test]
    fn a_member_is_never_asked_for_by_a_version_that_it_does_not_have() {
        let root = r#"{"workspaces": ["*"], "dependencies": {"own": "^2", "other": "^2"}}"#;
        let files = [
            ("package.json", root),
            ("own/package.json", r#"{"name": "own", "version": "1.0.0"}"#),
        ];
        assert!(seen(&files).contains(r#""own":"*""#));
        let with_bun = seen(&[&files[..], &[("bunfig.toml", "")]].concat());
        assert!(
            with_bun.contains(r#""own":"workspace:*""#) && with_bun.contains(r#""other":"^2""#)
        );
    }
}
