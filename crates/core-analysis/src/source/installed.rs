//! Adds installed packages to a project, as far as its imports lead into them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rayon::prelude::*;

use super::disk::{Disk, ancestors, decode, join};
use super::imports::{Installed, Target, namespace_key};
use super::{File, FileId, Project};
use crate::ir::Name;
use crate::language::Language;
use crate::{Scope, front};

/// Of one package. A larger one stays unread, unless the server's tools may be in it.
const MAX_BYTES: u64 = 2 << 20;
const MAX_BYTES_FOR_TOOLS: u64 = 12 << 20;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const ENVIRONMENTS: [&str; 4] = ["", ".venv", "venv", "env"];
const LIBRARY: &str = "site-packages";

/// The folders in which a scope's dependencies may be.
pub(crate) struct Dependencies {
    places: Vec<Place>,
    /// The packages that were read, or could not be.
    tried: BTreeSet<String>,
    bytes: usize,
}

struct Place {
    installed: Installed,
    /// Where the scope's root is, or would be, in it.
    inner: String,
    /// What a report puts before a path in it.
    label: &'static str,
}

impl Dependencies {
    pub(crate) fn of(scope: &Scope) -> Self {
        let own = (scope.root.clone(), PathBuf::new());
        let mut places = Vec::new();
        for (root, inner) in scope.installed.iter().chain([&own]) {
            let (installed, inner) = (Installed::new(root), inner.to_string_lossy().into_owned());
            let server = join(&inner, &scope.part.folder.to_string_lossy()).unwrap_or_default();
            let folders = [server.as_str()].into_iter().chain(ancestors(&server));
            let environments =
                folders.flat_map(|it| ENVIRONMENTS.map(|name| join(it, name))).flatten();
            let libraries = environments.flat_map(|it| site_packages(installed.disk(), &it));
            let libraries: Vec<_> = libraries.map(|it| installed.disk().root.join(it)).collect();
            let for_python = libraries.iter().chain(Some(root).filter(|it| it.ends_with(LIBRARY)));
            let place = |it: &PathBuf| Place {
                installed: Installed::new(it),
                inner: String::new(),
                label: LIBRARY,
            };
            places.extend(for_python.map(place).collect::<Vec<_>>());
            places.push(Place { installed, inner, label: "" });
        }
        Self { places, tried: BTreeSet::new(), bytes: 0 }
    }

    /// Reads the packages that these imports name, and says whether it added any. With `for_tools`,
    /// only those that speak of the protocol count.
    pub(crate) fn add(
        &mut self,
        project: &mut Project,
        imports: impl IntoIterator<Item = (FileId, Name)>,
        for_tools: bool,
    ) -> bool {
        let before = project.files.len();
        for (file, specifier) in imports {
            let language = project.file(file).language;
            let package = language.package(specifier.as_str());
            if self.bytes < MAX_TOTAL_BYTES && self.tried.insert(format!("{for_tools} {package}")) {
                self.add_package(project, (language, package), for_tools);
            }
        }
        project.link_from(before, &[]);
        project.files.len() > before
    }

    fn add_package(&mut self, project: &mut Project, package: (Language, &str), for_tools: bool) {
        for place in &self.places {
            let mut uses = Vec::new();
            for (id, file) in (0..).zip(&project.files).filter(|(_, it)| it.language == package.0) {
                let own = place.path_of(file);
                let named = file.unit.imports.iter().filter(|it| {
                    package.0.package(it) == package.1 && project.imported(id, **it).is_none()
                });
                uses.extend(named.filter_map(|it| Some((id, *it, place.resolve(file, &own, it)?))));
            }
            let starts: Vec<_> =
                uses.iter().flat_map(|(.., target)| target.files.clone()).collect();
            if starts.is_empty() {
                continue;
            }
            if for_tools && !place.speaks_of_protocol(&starts) {
                return;
            }
            let most = if for_tools { MAX_BYTES_FOR_TOOLS } else { MAX_BYTES };
            let Some(mut files) = place.read_package(package.1, starts, most) else { return };
            files.retain(|file| project.files.iter().all(|own| own.path != file.path));
            self.bytes += files.iter().map(|file| file.text.len()).sum::<usize>();
            project.bytes += files.iter().map(|file| file.text.len()).sum::<usize>();
            project.files.extend(files);
            for (file, specifier, target) in uses {
                let namespace = project.namespace(place.key(&target.key));
                project.imports.insert((file, specifier), namespace);
            }
            return;
        }
    }
}

fn site_packages(disk: &Disk, environment: &str) -> Vec<String> {
    let versions =
        disk.root.join(environment).join("lib").read_dir().into_iter().flatten().flatten();
    let windows = PathBuf::from(environment).join("Lib");
    let folders = versions.map(|it| it.path()).chain([windows]);
    let folders: BTreeSet<_> = folders.filter_map(|it| disk.folder(it.join(LIBRARY))).collect();
    folders.into_iter().collect()
}

impl Place {
    fn path_of(&self, file: &File) -> String {
        match file.is_dependency {
            true => file
                .path
                .strip_prefix(self.label)
                .unwrap_or(&file.path)
                .trim_start_matches('/')
                .into(),
            false => join(&self.inner, &file.path).unwrap_or_default(),
        }
    }

    /// Apart from the keys of the project's own files.
    fn key(&self, key: &str) -> String {
        format!("{}|{key}", self.label)
    }

    fn resolve(&self, file: &File, own: &str, specifier: &str) -> Option<Target> {
        // Only a folder of Python packages has them at its top.
        let is_python = file.language == Language::Python;
        (is_python == (self.label == LIBRARY))
            .then(|| self.installed.resolve(file.language, own, &file.text, specifier))?
    }

    fn speaks_of_protocol(&self, files: &[String]) -> bool {
        let disk = self.installed.disk();
        let manifests = files.iter().filter_map(|file| {
            ancestors(file)
                .take_while(|it| !it.ends_with("node_modules"))
                .find_map(|it| disk.file(join(it, "package.json")?))
        });
        let mut texts = manifests.chain(files.iter().cloned()).filter_map(|it| disk.read_text(&it));
        texts.any(|text| regex::regex!(r"(?-u:\bmcp\b)|modelcontextprotocol").is_match(&text))
    }

    /// None when it has more than `most` bytes.
    fn read_package(&self, package: &str, mut wave: Vec<String>, most: u64) -> Option<Vec<File>> {
        let (mut files, mut seen, mut bytes) = (Vec::new(), BTreeSet::new(), 0);
        while !wave.is_empty() {
            wave.retain(|path| seen.insert(path.clone()));
            bytes += wave.iter().map(|path| self.installed.disk().size(path)).sum::<u64>();
            if bytes > most {
                return None;
            }
            let read: Option<Vec<_>> =
                wave.par_iter().map(|path| self.read(package, path)).collect();
            let (read, imported): (Vec<_>, Vec<_>) = read?.into_iter().unzip();
            files.extend(read);
            wave = imported.concat();
        }
        Some(files)
    }

    /// The file, and those of its own package that it imports.
    fn read(&self, package: &str, path: &str) -> Option<(File, Vec<String>)> {
        let (language, text) =
            (Language::of(path)?, decode(self.installed.disk().read(path).ok()?));
        let blank = File::blank(&join(self.label, path)?, language);
        let key = self.key(&namespace_key(path));
        let mut file =
            File { unit: front::lower(path, &text)?, text, key, is_dependency: true, ..blank };
        let mut paths = Vec::new();
        for specifier in file.unit.imports.iter().copied().collect::<BTreeSet<_>>() {
            let is_own =
                specifier.starts_with(['.', '#']) || language.package(&specifier) == package;
            if let Some(target) = is_own.then(|| self.resolve(&file, path, &specifier)).flatten() {
                file.imports.push((specifier, self.key(&target.key)));
                paths.extend(target.files);
            }
        }
        Some((file, paths))
    }
}
