//! Finds the files that an import names, by each language's own rules.

use std::collections::BTreeSet;

use super::disk::{Disk, ancestors, join, parent};
use super::select::{Selection, source_of};
use crate::language::Language;

const SCRIPT_ENDINGS: &[&str] =
    &["", ".ts", ".tsx", ".js", ".mjs", ".cjs", ".jsx", ".mts", "/index.ts", "/index.js"];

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
        _ => path.to_owned(),
    }
}

pub(super) struct Resolver<'a> {
    disk: &'a Disk,
    /// The name and folder of each Go module, crate and npm package in the project.
    packages: Vec<(Language, String, String)>,
    /// The folders that hold a top-level Python package.
    python_roots: Vec<String>,
    python_packages: BTreeSet<String>,
    /// Every folder that holds a Python file, and those above it.
    python_folders: BTreeSet<String>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(disk: &'a Disk, selection: &Selection) -> Self {
        let packages = selection.manifests.iter().filter_map(|path| {
            let (language, name) = package_name(path, &disk.read_text(path)?)?;
            Some((language, name, parent(path).to_owned()))
        });
        let files = || selection.sources.iter().chain(&selection.outside);
        let markers = || files().filter(|path| path.ends_with("__init__.py"));
        let python_packages: BTreeSet<_> = markers().map(|path| parent(path).to_owned()).collect();
        // The server's own come first, since its neighbours may have packages of the same names.
        let holders = markers().map(|path| parent(parent(path)));
        let holders = holders.filter(|holder| !python_packages.contains(*holder)).chain(["src"]);
        let mut seen = BTreeSet::new();
        let projects = selection.manifests.iter().filter(|path| path.ends_with("pyproject.toml"));
        let projects = projects.flat_map(|path| ["", "src"].map(|inner| join(parent(path), inner)));
        let roots = holders.map(str::to_owned).chain(projects.flatten());
        let python_roots = roots.filter(|root| seen.insert(root.clone())).collect();
        let folders = files().filter(|path| path.ends_with(".py")).flat_map(|path| ancestors(path));
        let python_folders = folders.map(str::to_owned).collect();
        Self { disk, packages: packages.collect(), python_roots, python_packages, python_folders }
    }

    /// A Python module in a folder that the importing file names as it extends its search path.
    pub(super) fn on_search_path(
        &self,
        text: &str,
        language: Language,
        specifier: &str,
    ) -> Option<Target> {
        const SEARCH_PATH: &str = "sys.path";
        // The search from the end is many times slower, and nearly always in vain.
        let is_changed = language == Language::Python && text.contains(SEARCH_PATH);
        let end = is_changed.then(|| text.rfind(SEARCH_PATH))??;
        let setup = &text[..text[end..].find("import ").map_or(text.len(), |next| end + next)];
        let is_named = |folder: &&String| {
            let name = folder.rsplit('/').next().unwrap_or_default();
            setup.split(['/', '"', '\'']).any(|word| word == name)
        };
        let module = specifier.replace('.', "/");
        let mut named = self.python_folders.iter().filter(is_named);
        named.find_map(|folder| self.python_module(folder, &module, false))
    }

    pub(super) fn resolve(
        &self,
        from: &str,
        language: Language,
        specifier: &str,
    ) -> Option<Target> {
        match language {
            Language::Python => self.python(from, specifier),
            Language::JavaScript => self.script(from, specifier).map(Target::file),
            Language::Go => self.go(specifier),
            Language::Rust => self.rust(from, specifier).map(Target::file),
        }
    }

    /// The folder of the project's own package that `specifier` starts with, and the rest of it.
    fn own_package<'s>(&self, language: Language, specifier: &'s str) -> Option<(&str, &'s str)> {
        let matches = self.packages.iter().filter_map(|(own, name, folder)| {
            let rest = specifier.strip_prefix(name.as_str()).filter(|_| *own == language)?;
            (rest.is_empty() || rest.starts_with('/')).then_some((folder.as_str(), rest))
        });
        matches.min_by_key(|(_, rest)| rest.len())
    }

    fn python(&self, from: &str, specifier: &str) -> Option<Target> {
        let dotted = specifier.trim_start_matches('.');
        let module = dotted.replace('.', "/");
        if let Some(levels) = (specifier.len() - dotted.len()).checked_sub(1) {
            return self.python_module(ancestors(from).nth(levels)?, &module, true);
        }
        let is_root = |folder: &&str| folder.is_empty() || !self.python_packages.contains(*folder);
        let roots =
            ancestors(from).filter(is_root).chain(self.python_roots.iter().map(String::as_str));
        let found = { roots }.find_map(|root| self.python_module(root, &module, false));
        found.filter(|target| target.files.last().is_none_or(|file| file != from)).or_else(|| {
            // The root may itself be the package, imported by its folder's name.
            let rest = module.strip_prefix(self.disk.root.file_name()?.to_str()?)?;
            let is_own =
                self.python_packages.contains("") && (rest.is_empty() || rest.starts_with('/'));
            is_own.then(|| self.python_module("", rest, true))?
        })
    }

    /// Importing a module also runs each package on the way to it.
    fn python_module(&self, root: &str, module: &str, is_relative: bool) -> Option<Target> {
        let path = join(root, module)?;
        let marker = |folder: &str| self.disk.file(join(folder, "__init__.py")?);
        let Some(file) = self.disk.file(format!("{path}.py")).or_else(|| marker(&path)) else {
            let folder = self.disk.folder(&path)?;
            // A folder without a marker loses to an installed package of the same name.
            let is_package = is_relative
                || module.contains('/')
                || self.python_roots.contains(&folder)
                || self.disk.list(&folder).iter().any(|file| file.ends_with(".py"));
            return is_package.then(|| Target { key: format!("py:{folder}"), files: Vec::new() });
        };
        let packages = ancestors(&path).take_while(|folder| folder.len() > root.len());
        let files = packages.filter_map(marker).chain([file.clone()]).collect();
        Some(Target { key: namespace_key(&file), files })
    }

    fn script(&self, from: &str, specifier: &str) -> Option<String> {
        if specifier.starts_with('.') {
            return self.script_file(&join(parent(from), specifier)?);
        }
        if let Some((folder, rest)) = self.own_package(Language::JavaScript, specifier) {
            let places = ["src", "", "dist"].map(|inner| join(folder, &format!("{inner}/{rest}")));
            return places.iter().flatten().find_map(|path| self.script_file(path));
        }
        // Path aliases by their usual meaning: `@/x`, `~/x`, `#x` and `@x/y` are under `src/`.
        let rest = specifier.strip_prefix(['@', '~', '#']).or(specifier.strip_prefix("src/"))?;
        let bases = ancestors(from).flat_map(|folder| [join(folder, "src"), join(folder, "")]);
        let is_alias = !specifier.starts_with('@') || rest.starts_with('/');
        let mut bases = bases.flatten().filter(|base| is_alias || base.ends_with("src"));
        bases.find_map(|base| self.script_file(&join(&base, rest)?))
    }

    fn script_file(&self, path: &str) -> Option<String> {
        source_of(path, self.disk).or_else(|| {
            let candidates =
                SCRIPT_ENDINGS.iter().filter_map(|end| join("", &format!("{path}{end}")));
            let is_script = |path: &String| Language::of(path) == Some(Language::JavaScript);
            candidates.filter(is_script).find_map(|path| self.disk.file(path)).filter(is_script)
        })
    }

    fn go(&self, specifier: &str) -> Option<Target> {
        let (module, rest) = self.own_package(Language::Go, specifier)?;
        let folder = self.disk.folder(join(module, rest)?)?;
        let mut files = self.disk.list(&folder);
        files.retain(|file| file.ends_with(".go") && !file.ends_with("_test.go"));
        Some(Target { key: format!("go:{folder}"), files })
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
            _ => first(self.own_package(Language::Rust, specifier)?.0, &["src/lib.rs"]),
        }
    }
}

fn package_name(manifest: &str, text: &str) -> Option<(Language, String)> {
    match manifest.rsplit('/').next()? {
        "go.mod" => {
            let line = text.lines().find_map(|line| line.trim().strip_prefix("module"))?;
            Some((Language::Go, line.split_whitespace().next()?.trim_matches('"').to_owned()))
        }
        "Cargo.toml" => {
            let manifest: toml::Table = text.parse().ok()?;
            let name =
                ["lib", "package"].iter().find_map(|table| manifest.get(*table)?.get("name"))?;
            Some((Language::Rust, name.as_str()?.replace('-', "_")))
        }
        "package.json" => {
            let manifest: serde_json::Value = serde_json::from_str(text).ok()?;
            Some((Language::JavaScript, manifest["name"].as_str()?.to_owned()))
        }
        _ => None,
    }
}
