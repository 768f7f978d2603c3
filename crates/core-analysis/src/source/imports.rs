//! Finds the files that an import names, by each language's own rules.

mod naming;
mod packages;
mod python;
mod script;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use self::naming::named_folders;
pub use self::naming::{names_in, paths_in};
use self::packages::Packages;
use self::python::Modules;
use self::script::Scripts;
use super::disk::{Disk, ancestors, join, parent};
use super::module;
use super::select::Selection;
use crate::front::Semantics;
use crate::ir::Unit;
use crate::language::Language;
use crate::rules::model::Does;
use crate::{Rules, Scope};

pub(super) struct Target {
    pub(super) key: String,
    pub(super) files: Vec<String>,
}

impl Target {
    fn file(path: String) -> Self {
        Self { key: namespace_key(&path), files: vec![path] }
    }
}

pub(super) fn namespace_key(path: &str) -> String {
    match Language::of(path) {
        Some(Language::Go) => format!("go:{}", parent(path)),
        Some(Language::Python) => {
            let module = path.strip_suffix("__init__.py").or(path.strip_suffix(".py"));
            format!("py:{}", module.unwrap_or(path).trim_end_matches('/'))
        }
        Some(Language::Java | Language::Kotlin) => "jvm:".to_owned(),
        Some(Language::CSharp) => "dotnet:".to_owned(),
        _ => path.to_owned(),
    }
}

/// A file whose imports are being resolved.
pub(super) struct Importer<'a> {
    path: &'a str,
    text: &'a str,
    language: Language,
    unit: &'a Unit,
    /// The folders that it puts on Python's search path.
    search_path: OnceCell<Vec<String>>,
}

impl<'a> Importer<'a> {
    pub(super) fn new(path: &'a str, text: &'a str, language: Language, unit: &'a Unit) -> Self {
        Self { path, text, language, unit, search_path: OnceCell::new() }
    }
}

/// Resolves imports among the packages that are installed beneath one folder.
pub(super) struct Installed {
    scope: Scope,
    disk: Disk,
    scripts: OnceLock<Scripts>,
}

impl Installed {
    pub(super) fn new(root: &Path) -> Self {
        let scope = Scope { root: root.to_owned(), ..Scope::default() };
        Self { disk: Disk::new(&scope), scope, scripts: OnceLock::new() }
    }

    pub(super) fn disk(&self) -> &Disk {
        &self.disk
    }

    pub(super) fn resolve(
        &self,
        language: Language,
        from: &str,
        text: &str,
        specifier: &str,
    ) -> Option<Target> {
        match language {
            Language::Python => python::installed(&self.disk, from, specifier),
            Language::JavaScript => {
                let scripts =
                    self.scripts.get_or_init(|| Scripts::new(&self.scope, &Packages::default()));
                scripts.as_runtime(from, text, specifier, |_| true).map(Target::file)
            }
            Language::Go => {
                let vendored =
                    |folder| self.disk.folder(join(folder, &format!("vendor/{specifier}"))?);
                Some(go_package(&self.disk, &ancestors(from).find_map(vendored)?))
            }
            Language::Rust | Language::Java | Language::Kotlin | Language::CSharp => None,
        }
    }
}

fn go_package(disk: &Disk, folder: &str) -> Target {
    let mut files = disk.list(folder);
    files.retain(|file| file.ends_with(".go") && !file.ends_with("_test.go"));
    Target { key: format!("go:{folder}"), files }
}

pub(super) struct Resolver<'a> {
    disk: &'a Disk,
    scope: &'a Scope,
    rules: &'a Rules,
    selection: &'a Selection,
    packages: Packages,
    modules: Modules<'a>,
    /// By a Maven, Gradle or .NET module's folder, the files of those that it depends on.
    used: OnceLock<BTreeMap<String, Vec<String>>>,
    scripts: OnceLock<Scripts>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(
        disk: &'a Disk,
        selection: &'a Selection,
        scope: &'a Scope,
        rules: &'a Rules,
    ) -> Self {
        let own = disk.folder(&scope.part.folder).unwrap_or_default();
        let packages = Packages::find(disk, &selection.manifests, &own);
        let modules = Modules::new(disk, selection, &own, &packages.linked_from(&own));
        Self {
            disk,
            scope,
            rules,
            selection,
            packages,
            modules,
            used: OnceLock::new(),
            scripts: OnceLock::new(),
        }
    }

    pub(super) fn resolve(&self, importer: &Importer, specifier: &str) -> Option<Target> {
        let from = importer.path;
        match importer.language {
            Language::Python => self.modules.resolve(importer, specifier),
            Language::JavaScript => {
                let scripts = self.scripts.get_or_init(|| Scripts::new(self.scope, &self.packages));
                scripts.resolve(from, importer.text, specifier).map(Target::file)
            }
            Language::Go => {
                let (module, rest) = self.packages.of(from, Language::Go, specifier)?;
                Some(go_package(self.disk, &self.disk.folder(join(module, rest)?)?))
            }
            Language::Rust => self.rust(from, specifier).map(Target::file),
            Language::Java | Language::Kotlin | Language::CSharp => None,
        }
    }

    /// What runs with a file although no import spells it out: the rest of a Go program, and the
    /// modules beyond the server's own that an import with a computed name may mean.
    pub(super) fn implied(&self, importer: &Importer) -> Vec<Target> {
        let Importer { path: from, text, language, unit, .. } = *importer;
        if language == Language::Go {
            return Vec::from_iter(
                text.contains("func main(").then(|| go_package(self.disk, parent(from))),
            );
        }
        if Semantics::of(language).resolves_by_type {
            let used = self.used.get_or_init(|| {
                module::Modules::find(self.disk, self.selection).used_files(&self.selection.outside)
            });
            let files = ancestors(from).find_map(|folder| used.get(folder)).into_iter().flatten();
            let is_kin = |file: &&String| {
                Language::of(file).map(Language::platform) == Some(language.platform())
            };
            return vec![Target {
                key: namespace_key(from),
                files: files.filter(is_kin).cloned().collect(),
            }];
        }
        let calls = &self.rules.library(language).calls;
        let mut words = unit.functions.iter().flat_map(|function| &function.mentions);
        if !words.any(|word| calls.named(*word).any(|row| row.does == Does::Import)) {
            return Vec::new();
        }
        // In `"plugins." + name` and `f"plugins.{name}"` the dot is no part of the name.
        let names: BTreeSet<_> = names_in(text, true).map(|it| it.trim_end_matches('.')).collect();
        let is_foreign = |path: &String| {
            Language::of(path) == Some(language) && !self.scope.part.holds(Path::new(path))
        };
        let is_named = |path: &&String| {
            let name = path.rsplit('/').next().unwrap_or_default();
            names.contains(name) || name.rsplit_once('.').is_some_and(|it| names.contains(it.0))
        };
        let mut paths = BTreeSet::new();
        for folder in named_folders(self.disk, from, &names) {
            let files: Vec<_> = self.disk.list(&folder).into_iter().filter(is_foreign).collect();
            let named: Vec<_> = files.iter().filter(is_named).cloned().collect();
            paths.extend(if named.is_empty() { files } else { named });
        }
        let above = ancestors(from).flat_map(|folder| self.disk.list(folder));
        paths.extend(above.filter(|path| is_foreign(path) && is_named(&path)));
        let modules = names.iter().filter(|name| language == Language::Python && !name.is_empty());
        let modules = modules.filter_map(|name| self.modules.resolve(importer, name));
        paths.extend(modules.filter_map(|mut target| target.files.pop()).filter(is_foreign));
        // Another server is no module of this one's.
        let library = self.rules.library(language);
        paths
            .retain(|path| self.disk.read_text(path).is_none_or(|it| !library.creates_server(&it)));
        paths.into_iter().map(Target::file).collect()
    }

    fn rust(&self, from: &str, specifier: &str) -> Option<String> {
        let stem = from.strip_suffix(".rs")?;
        let is_folder_root = ["mod", "lib", "main"].contains(&stem.rsplit('/').next()?);
        let own_folder = if is_folder_root { parent(from) } else { stem };
        let first = |folder: &str, names: &[&str]| {
            names.iter().find_map(|name| self.disk.file(join(folder, name)?))
        };
        match (specifier, specifier.strip_prefix("./")) {
            (_, Some(file)) if file.ends_with(".rs") => first(parent(from), &[file]),
            (_, Some(module)) => [own_folder, parent(from)].iter().find_map(|folder| {
                first(folder, &[&format!("{module}.rs"), &format!("{module}/mod.rs")])
            }),
            ("crate", _) if from.ends_with("main.rs") => Some(from.to_owned()),
            ("crate", _) => {
                ancestors(from).find_map(|folder| first(folder, &["lib.rs", "main.rs"]))
            }
            ("super", _) => {
                let folder = parent(own_folder);
                first(folder, &["mod.rs", "lib.rs", "main.rs"])
                    .or(self.disk.file(format!("{folder}.rs")))
            }
            _ => {
                let (folder, _) = self.packages.of(from, Language::Rust, specifier)?;
                let manifest = self.disk.read_text(&join(folder, "Cargo.toml")?)?;
                let manifest: serde_json::Value = toml::from_str(&manifest).unwrap_or_default();
                first(folder, &[manifest["lib"]["path"].as_str().unwrap_or("src/lib.rs")])
            }
        }
    }
}
