//! The packages that a server is made of: those that are installed or, failing that, locked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcpgate_model::{Component, with_line_feeds};
use regex::{Regex, regex};

use crate::files;
use crate::manifest::parse;
use crate::package::{Registry, is_same_python_package};
use crate::program::{Fetched, Prepared, Program};
use crate::runtime::dependency_folders;
use crate::setup::Setup;

const NPM: &str = "npm";
const PYPI: &str = "PyPI";
const CRATES: &str = "crates.io";
const TOML_LOCK: &str = r#"(?m)^\[\[package\]\]\nname = "(.+)"\nversion = "(.+)""#;
/// Each file with its ecosystem, and a pattern for a name and its version.
const LOCKS: [(&str, &str, &str); 10] = [
    ("package-lock.json", NPM, NPM_LOCK),
    ("npm-shrinkwrap.json", NPM, NPM_LOCK),
    ("pnpm-lock.yaml", NPM, r"(?m)^  '?/?(@?[^@\s':]+)@(\d[^:('\s]*)"),
    ("yarn.lock", NPM, r#"(?m)^"?(@?[^@\s"]+)@.*:\n\s+version:? "?([^"\s]+)"#),
    ("bun.lock", NPM, r#"\["(@?[^@"]+)@(\d[^"]*)""#),
    ("uv.lock", PYPI, TOML_LOCK),
    ("poetry.lock", PYPI, TOML_LOCK),
    ("requirements.txt", PYPI, r"(?m)^([\w.-]+)(?:\[.*\])?\s*==\s*([\w.!+]+)(?:[\s;]|$)"),
    ("Cargo.lock", CRATES, TOML_LOCK),
    ("go.mod", "Go", r"(?m)^(?:require )?\s*(\S+\.\S+) v(\d\S*)"),
];
/// A package that is installed under another name has its own in a field.
const NPM_LOCK: &str =
    r#"(?:node_modules/|"name":\s*")((?:@[^/"]+/)?[^/"]+)"(?::\s*\{|,)\s*"version":\s*"(\d[^"]*)""#;

/// `opened` has the jail's paths of the files that a run opened, if there was one.
pub fn components(
    setup: &Setup,
    prepared: &Prepared,
    program: Option<&Program>,
    opened: Option<&BTreeSet<String>>,
) -> Vec<Component> {
    let folder = files::joined(&prepared.scope.root, &prepared.scope.part.folder);
    let mounted =
        |program: &Program| Vec::from_iter(program.mounts.iter().map(|it| it.source.clone()));
    let trees = match (&prepared.fetched, program) {
        (Some(Fetched::Npm(files)), _) => vec![files.path().into()],
        (Some(Fetched::Ready(program) | Fetched::Image { program, .. }), _) => mounted(program),
        (None, Some(program)) if program.is_installed => mounted(program),
        (None, _) => dependency_folders(&folder, &setup.project()),
    };
    let opened = opened.map(|paths| paths.iter().filter_map(|it| within_library(it)).collect());
    let mut all: Vec<_> = trees.iter().flat_map(|tree| installed(tree, opened.as_ref())).collect();
    // An interpreter of the user's has packages that are nothing to this server.
    let shared = program
        .iter()
        .flat_map(|it| it.runtimes.shown())
        .flat_map(|it| installed(it, opened.as_ref()));
    let found: BTreeSet<_> = all.iter().map(|it| it.ecosystem.clone()).collect();
    all.extend(shared.filter(|it| it.loaded == Some(true)));
    if prepared.fetched.is_none() {
        let project = setup.project();
        let locks = folder.ancestors().take_while(|it| it.starts_with(&project)).flat_map(locked);
        all.extend(locks.filter(|it| !found.contains(&it.ecosystem)));
    }
    all.extend(own(prepared, opened.is_some()));

    let mut merged = BTreeMap::<_, Component>::new();
    for one in all {
        let key = (
            one.ecosystem.clone(),
            one.name.to_lowercase().replace(['_', '.'], "-"),
            one.version.clone(),
        );
        let known = merged.entry(key).or_insert(one.clone());
        (known.is_server, known.loaded) =
            (known.is_server || one.is_server, known.loaded.max(one.loaded));
    }
    merged.into_values().collect()
}

fn component(ecosystem: &str, name: &str, version: &str, loaded: Option<bool>) -> Component {
    Component {
        ecosystem: ecosystem.into(),
        name: name.into(),
        version: version.into(),
        is_server: false,
        loaded,
    }
}

/// A private project's name may be somebody else's on the registry.
fn own(prepared: &Prepared, has_run: bool) -> Option<Component> {
    let Prepared { manifest, release, scope, .. } = prepared;
    let python = [&manifest.pyproject["project"], &manifest.pyproject["tool"]["poetry"]];
    let mut tables = [
        (NPM, &manifest.package),
        (PYPI, python[0]),
        (PYPI, python[1]),
        (CRATES, &manifest.cargo["package"]),
    ]
    .into_iter();
    let found = match release {
        Some(it) => (
            if it.registry == Registry::Npm { NPM } else { PYPI },
            &*it.name,
            it.version.as_deref()?,
        ),
        None if manifest.is_private() => return None,
        None => tables
            .find_map(|(kind, it)| Some((kind, it["name"].as_str()?, it["version"].as_str()?)))
            .or_else(|| {
                let (name, version) = scope.only.iter().find_map(|it| distribution(it))?;
                Some((PYPI, name, version))
            })?,
    };
    Some(Component {
        is_server: true,
        ..component(found.0, found.1, found.2, has_run.then_some(true))
    })
}

/// The name and version of a `.dist-info` folder.
fn distribution(details: &Path) -> Option<(&str, &str)> {
    details.file_name()?.to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')
}

/// What a path is called wherever its tree lies: a Node package's folder, or a Python module's file.
/// To read a package's manifest is not to load it.
fn within_library(path: &str) -> Option<String> {
    if let Some(found) =
        regex!(r"/(node_modules/(?:.*/node_modules/)?(?:@[^/]+/)?[^/]+)/").captures(path)
    {
        return (!path.ends_with("/package.json")).then(|| found[1].to_owned());
    }
    let (_, module) = path.rsplit_once("-packages/").filter(|_| !path.contains(".dist-info/"))?;
    Some(regex!(r"__pycache__/([^./]+)\..*").replace(module, "$1.py").into_owned())
}

fn installed(tree: &Path, opened: Option<&BTreeSet<String>>) -> Vec<Component> {
    let mut all = Vec::new();
    for entry in files::all_files(tree).filter(|entry| entry.file_type().is_dir()) {
        let (folder, path) = (entry.path(), files::slashed(entry.path()));
        if let Some((name, version)) = distribution(folder) {
            let is_loaded = |opened: &BTreeSet<String>| {
                let record = files::read_beneath(folder, "RECORD").unwrap_or_default();
                record
                    .lines()
                    .any(|line| line.split(',').next().is_some_and(|it| opened.contains(it)))
            };
            // The folder has underscores for the dashes in its name.
            let details = files::read_beneath(folder, "METADATA").unwrap_or_default();
            let stated = details.lines().find_map(|line| line.strip_prefix("Name: "));
            let name = stated.filter(|it| is_same_python_package(it, name)).unwrap_or(name);
            all.push(component(PYPI, name, version, opened.map(is_loaded)));
        } else if regex!(r"/node_modules/(@[^/]+/)?[^@./][^/]*$").is_match(&path) {
            let manifest = parse(folder, "package.json").unwrap_or_default();
            let loaded = opened
                .zip(within_library(&format!("{path}/")))
                .map(|(all, own)| all.contains(&own));
            let release = manifest["name"].as_str().zip(manifest["version"].as_str());
            all.extend(release.map(|(name, version)| component(NPM, name, version, loaded)));
        }
    }
    all
}

fn locked(folder: &Path) -> Vec<Component> {
    let mut all = Vec::new();
    for (file, ecosystem, pattern) in LOCKS {
        let Ok(text) = files::read_beneath(folder, file) else { continue };
        let (pattern, text) =
            (Regex::new(pattern).expect("the patterns are valid"), with_line_feeds(&text));
        all.extend(
            pattern.captures_iter(&text).map(|it| component(ecosystem, &it[1], &it[2], None)),
        );
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    fn rows(all: Vec<Component>) -> BTreeSet<String> {
        all.iter().map(|it| format!("{} {} {:?}", it.name, it.version, it.loaded)).collect()
    }

    #[test]
    fn a_package_is_loaded_only_if_its_own_code_was_opened() {
        let (_folder, top) = folder_of([
            ("node_modules/a/package.json", r#"{"name": "a", "version": "1.0.0"}"#),
            (
                "node_modules/a/node_modules/@s/b/package.json",
                r#"{"name": "@s/b", "version": "2.0.0"}"#,
            ),
            ("node_modules/@s/b/package.json", r#"{"name": "@s/b", "version": "1.0.0"}"#),
            ("lib/site-packages/c_d-1.0.dist-info/METADATA", "Name: c-d\n"),
            ("lib/site-packages/c_d-1.0.dist-info/RECORD", "space/c/__init__.py,,\n"),
            ("lib/site-packages/e-1.0.dist-info/RECORD", "space/e/__init__.py,,\n"),
        ]);
        let opened = [
            "/srv/node_modules/a/package.json",
            "/srv/node_modules/a/node_modules/@s/b/lib/index.js",
            "/srv/lib/site-packages/space/c/__pycache__/__init__.cpython-311.pyc",
            "/srv/lib/site-packages/e-1.0.dist-info/METADATA",
        ];
        let opened = opened.into_iter().filter_map(within_library).collect();
        let expected = [
            "@s/b 1.0.0 Some(false)",
            "@s/b 2.0.0 Some(true)",
            "a 1.0.0 Some(false)",
            "c-d 1.0 Some(true)",
            "e 1.0 Some(false)",
        ];
        assert_eq!(Vec::from_iter(rows(installed(&top, Some(&opened)))), expected);
    }

    #[test]
    fn each_kind_of_lock_file_gives_its_packages() {
        for (file, text, name) in [
            (
                "package-lock.json",
                r#"{"packages":{"node_modules/x/node_modules/@s/a":{"version":"1.2.3"}}}"#,
                "@s/a",
            ),
            (
                "package-lock.json",
                r#"{"node_modules/alias": {"name": "a", "version": "1.2.3"}}"#,
                "a",
            ),
            ("pnpm-lock.yaml", "packages:\n  '@s/a@1.2.3(b@1.0.0)':\n    x: 1\n", "@s/a"),
            ("yarn.lock", "\"@s/a@^1\", \"@s/a@^1.2\":\r\n  version \"1.2.3\"\r\n", "@s/a"),
            ("yarn.lock", "\"a@npm:^1\":\n  version: 1.2.3\n", "a"),
            ("bun.lock", r#"{"packages": {"a": ["a@1.2.3", "", {}],}}"#, "a"),
            ("uv.lock", "[[package]]\nname = \"a\"\nversion = \"1.2.3\"\n", "a"),
            ("requirements.txt", "a[cli]==1.2.3 ; python_version > '3'\nb>=1\nc==1.*\n", "a"),
            (
                "go.mod",
                "module own.example/x\n\ngo 1.24\n\nrequire (\n\ta.example/b v1.2.3 // indirect\n)\n",
                "a.example/b",
            ),
        ] {
            let (_folder, top) = folder_of([(file, text)]);
            assert_eq!(
                Vec::from_iter(rows(locked(&top))),
                [format!("{name} 1.2.3 None")],
                "{text}"
            );
        }
    }
}
