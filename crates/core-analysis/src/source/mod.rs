//! A server's source files: chosen, read, lowered in parallel and linked by their imports.

mod bundle;
mod disk;
mod encoding;
mod fingerprint;
mod imports;
mod installed;
mod intake;
mod module;
mod obstacle;
mod opaque;
mod position;
mod quotes;
mod select;
mod survey;
mod tracked;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::OnceLock;

use disk::Disk;
use imports::{Importer, Resolver, namespace_key};
use intake::{Intake, Text};
use mcpgate_model::{Gap, GapCode};
use mcpgate_secrets::{Secret, find_secrets};
use obstacle::{Extent, Obstacle};
use opaque::Opaque;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub use self::obstacle::Unread;
use crate::ir::{Name, Span, Unit};
use crate::language::Language;
use crate::rules::library::matches;
use crate::{Rules, Scope, front};
pub use imports::{names_in, paths_in};
pub(crate) use installed::Dependencies;
pub use module::{Module, is_build_file};
pub(crate) use opaque::{is_code_file, is_data};
pub use quotes::Sources;
pub(crate) use select::is_test;
pub use survey::{Survey, UnreadServer, creates_server, is_source, survey};

pub(crate) type FileId = u32;
pub(crate) type NamespaceId = u32;

/// A range of bytes in one of the project's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site {
    pub(crate) file: FileId,
    pub(crate) span: Span,
}

pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) text: String,
    pub(crate) language: Language,
    pub(crate) unit: Unit,
    pub(crate) namespace: NamespaceId,
    /// It is a part of an installed package.
    pub(crate) is_dependency: bool,
    /// Why it was not read in full.
    pub(crate) obstacle: Option<Obstacle>,
    /// The imports that name code of the project's which is not there.
    pub(crate) missing: Vec<Name>,
    key: String,
    /// The namespace key of each import that stays inside the project.
    imports: Vec<(Name, String)>,
    digest: String,
    line_starts: OnceLock<Vec<u32>>,
    modules: OnceLock<Vec<bundle::Module>>,
    /// The secrets in the text and, if there are any, the text without them.
    secrets: OnceLock<(Vec<Secret>, Option<String>)>,
}

/// The files that share top-level names: one module, or all of a Go package.
pub(crate) struct Namespace {
    key: String,
    pub(crate) files: Vec<FileId>,
    /// One of them that has an obstacle.
    pub(crate) obstructed: Option<FileId>,
}

#[derive(Default)]
pub(crate) struct Project {
    /// In order of path, and then those of installed packages.
    pub(crate) files: Vec<File>,
    pub(crate) namespaces: Vec<Namespace>,
    pub(crate) entry_files: Vec<FileId>,
    pub(crate) bytes: usize,
    /// The files that may make a server in a language which is not read.
    others: Vec<String>,
    unlisted: Vec<Unread>,
    gaps: Vec<Gap>,
    keys: FxHashMap<String, NamespaceId>,
    imports: FxHashMap<(FileId, Name), NamespaceId>,
}

impl Project {
    pub(crate) fn load(scope: &Scope, rules: &Rules) -> Self {
        let disk = Disk::new(scope);
        let selection = select::select(&disk, scope);
        let resolver = Resolver::new(&disk, &selection, scope, rules);
        let reader = Reader { disk: &disk, resolver, opaque: &selection.opaque, rules };
        let others = selection.others.iter().filter(|path| rules.may_be_other_server(path));
        let mut project = Self {
            gaps: selection.gaps.clone(),
            unlisted: selection.unlisted.clone(),
            others: others.cloned().collect(),
            ..Self::default()
        };
        let (mut seen, mut intake) = (BTreeSet::new(), Intake::default());
        for tier in [&selection.sources, &selection.built, &selection.set_aside] {
            let mut wave = tier.clone();
            while !wave.is_empty() {
                wave.retain(|path| seen.insert(path.clone()));
                // If not all fit, the fewest are left out, and not the one that is started.
                wave.sort_by_cached_key(|path| {
                    (!selection.entries.contains(path), disk.size(path))
                });
                wave = project.read_all(&wave, &reader, &mut intake);
            }
            if project.files.iter().any(|file| file.imports_sdk(rules) && file.has_functions()) {
                break;
            }
        }
        project.add_opaque(&selection.opaque, scope);
        project.files.sort_by(|a, b| a.path.cmp(&b.path));
        project.link_from(0, &selection.entries);
        project
    }

    /// Reads the files, and returns the paths that they import.
    fn read_all(&mut self, paths: &[String], reader: &Reader, intake: &mut Intake) -> Vec<String> {
        let texts = paths.iter().map(|path| (path, intake.take(path, reader.disk, reader.rules)));
        let (large, small): (Vec<_>, Vec<_>) =
            texts.partition(|(_, text)| text.as_ref().is_ok_and(Text::is_large));
        let read = |(path, text): (&String, _)| reader.read(path, text);
        let (large, small) = rayon::join(
            || large.into_iter().rev().map(read).collect::<Vec<_>>(),
            || small.into_par_iter().rev().with_max_len(1).map(read).collect::<Vec<_>>(),
        );
        let mut imported = Vec::new();
        for (file, paths) in large.into_iter().chain(small) {
            self.bytes += file.text.len();
            self.files.push(file);
            imported.extend(paths);
        }
        imported
    }

    /// Gives a place to what may be imported and is not opened, unless its source is there too.
    fn add_opaque(&mut self, all: &[Opaque], scope: &Scope) {
        let imported = self.files.iter().flat_map(|file| &file.imports).map(|(_, key)| key);
        let imported: BTreeSet<_> = imported.collect();
        let sources: BTreeSet<_> = self.files.iter().map(|file| &file.key).collect();
        let blank = |opaque: &Opaque| {
            let (key, language) = (opaque.key(), opaque.language.unwrap_or(Language::Python));
            let is_own = !opaque.is_ignored && scope.part.holds(Path::new(&opaque.path));
            let is_wanted = is_own || imported.contains(&key);
            let is_shadowed = language == Language::Python && sources.contains(&key);
            let obstacle = Some(opaque.obstacle.clone());
            (is_wanted && !is_shadowed).then(|| File {
                key,
                obstacle,
                ..File::blank(&opaque.path, language)
            })
        };
        let blanks: Vec<_> = all.iter().filter_map(blank).collect();
        self.files.extend(blanks);
    }

    fn link_from(&mut self, first: usize, entries: &[String]) {
        for id in first..self.files.len() {
            let namespace = self.namespace(self.files[id].key.clone());
            self.files[id].namespace = namespace;
            self.namespaces[namespace as usize].files.push(id as FileId);
            if self.files[id].obstacle.is_some() {
                self.namespaces[namespace as usize].obstructed = Some(id as FileId);
            }
            if entries.contains(&self.files[id].path) {
                self.entry_files.push(id as FileId);
            }
            for (specifier, key) in self.files[id].imports.clone() {
                let target = self.namespace(key);
                self.imports.insert((id as FileId, specifier), target);
            }
        }
    }

    fn namespace(&mut self, key: String) -> NamespaceId {
        *self.keys.entry(key.clone()).or_insert_with(|| {
            self.namespaces.push(Namespace { key, files: Vec::new(), obstructed: None });
            self.namespaces.len() as NamespaceId - 1
        })
    }

    pub(crate) fn file(&self, id: FileId) -> &File {
        &self.files[id as usize]
    }

    /// None when the import names something outside the project.
    pub(crate) fn imported(&self, from: FileId, specifier: Name) -> Option<NamespaceId> {
        self.imports.get(&(from, specifier)).copied()
    }

    /// The imports from outside the project of which the rules know nothing.
    pub(crate) fn unknown_imports(&self, rules: &Rules) -> BTreeSet<(FileId, Name)> {
        let all = (0..)
            .zip(&self.files)
            .flat_map(|(id, file)| file.unit.imports.iter().map(move |it| (id, *it)));
        let is_unknown = |&(id, specifier): &(FileId, Name)| {
            !specifier.starts_with('.')
                && self.imported(id, specifier).is_none()
                && !rules.library(self.file(id).language).knows(&specifier)
        };
        all.filter(is_unknown).collect()
    }

    /// The modules beyond the server's own that an import of the file may mean, if its name is unknown.
    pub(crate) fn implied(&self, from: FileId) -> impl Iterator<Item = NamespaceId> {
        (0..).map_while(move |index| self.imported(from, implied_specifier(index)))
    }

    /// The module, among those that were read, that a name computed at run time means.
    pub(crate) fn named(&self, from: FileId, specifier: &str) -> Option<NamespaceId> {
        let from = self.file(from);
        let ending = match from.language {
            Language::Python => specifier.trim_start_matches('.').replace('.', "/"),
            _ => disk::join(disk::parent(&from.path), specifier.trim_end_matches(".js"))?,
        };
        let is_meant = |file: &&File| {
            let stem = file
                .path
                .rsplit_once('.')
                .map_or("", |(stem, _)| stem)
                .trim_end_matches("/__init__");
            stem.strip_suffix(&ending).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        self.files.iter().find(is_meant).map(|file| file.namespace)
    }

    /// The modules that a name or path fits, in which `*` stands for what is not known of it.
    pub(crate) fn named_like(&self, from: FileId, pattern: &str) -> Vec<NamespaceId> {
        let from = self.file(from);
        let is_file = is_code_file(pattern);
        let path = match pattern.rsplit_once('.') {
            Some((stem, _)) if is_file => stem.to_owned(),
            _ if from.language == Language::Python => pattern.replace('.', "/"),
            _ => pattern.to_owned(),
        };
        let known = path.rsplit("./").next().unwrap_or_default().trim_start_matches(['*', '/']);
        if !known.contains(char::is_alphanumeric) {
            return Vec::new();
        }
        let pattern = format!("*/{known}");
        let fits = |file: &&File| {
            let stem = format!("/{}", file.path.rsplit_once('.').map_or("", |(stem, _)| stem));
            let stems =
                [&*stem, stem.trim_end_matches("/__init__"), stem.trim_end_matches("/index")];
            stems.iter().any(|stem| matches(&pattern, stem))
        };
        let is_kin = |file: &&File| file.language == from.language && file.path != from.path;
        self.files.iter().filter(is_kin).filter(fits).map(|file| file.namespace).collect()
    }

    pub(crate) fn submodule(&self, package: NamespaceId, member: &str) -> Option<NamespaceId> {
        let package = &self.namespaces.get(package as usize)?.key;
        let separator = if package.ends_with(':') { "" } else { "/" };
        self.keys.get(&format!("{package}{separator}{member}")).copied()
    }

    /// The Python package that holds this module, and so runs before it.
    pub(crate) fn package_of(&self, module: NamespaceId) -> Option<NamespaceId> {
        let key = self.namespaces[module as usize].key.strip_prefix("py:")?;
        let package = format!("py:{}", key.rsplit_once('/').map_or("", |(folder, _)| folder));
        self.keys.get(&package).copied().filter(|package| *package != module)
    }

    /// By file: whether it runs together with one of `cores`, as importer or as import.
    pub(crate) fn connected(&self, cores: impl Iterator<Item = FileId>) -> Vec<bool> {
        let mut forward = vec![Vec::new(); self.namespaces.len()];
        let mut backward = forward.clone();
        for (&(file, _), &target) in &self.imports {
            let source = self.file(file).namespace;
            forward[source as usize].push(target);
            backward[target as usize].push(source);
        }
        let cores = cores.chain(self.entry_files.iter().copied());
        let importers = closure(cores.map(|file| self.file(file).namespace).collect(), &backward);
        let all = closure(importers.into_iter().collect(), &forward);
        self.files.iter().map(|file| all.contains(&file.namespace)).collect()
    }

    /// Whether the server is made in a file of which nothing was read.
    pub(crate) fn hides_server(&self) -> bool {
        self.files.iter().filter_map(|file| file.obstacle.as_ref()).any(|it| it.may_make_server)
    }

    /// The first file that makes a server in a language or on a framework which is not read.
    /// `has_entries` says that a server was found which such a file may only be the library of.
    pub(crate) fn other_server(
        &self,
        scope: &Scope,
        rules: &Rules,
        has_entries: bool,
    ) -> Option<Unread> {
        let disk = Disk::new(scope);
        let sources = self
            .files
            .iter()
            .filter(|file| !file.is_dependency)
            .map(|file| (&file.path, Cow::from(&file.text)));
        let others =
            self.others.iter().filter_map(|path| Some((path, disk.read_text(path)?.into())));
        let mut own = sources.chain(others).filter(|(path, _)| scope.part.holds(Path::new(path)));
        own.find_map(|(path, text)| {
            let kind = rules.other_server(path, &text).filter(|it| !(it.may_be_library && has_entries))?;
            let message = format!(
                "{path} makes an MCP server {}, whose tools the source analysis cannot read. Run it, with its `command` in an mcpgate.toml in its folder, or name the folder in `exclude`.",
                kind.what
            );
            Some(Unread { code: GapCode::ServerNotRead, message })
        })
    }
}

fn implied_specifier(index: usize) -> Name {
    crate::ir::name(&format!("<implied {index}>"))
}

fn closure(mut pending: Vec<NamespaceId>, edges: &[Vec<NamespaceId>]) -> BTreeSet<NamespaceId> {
    let mut reached = BTreeSet::new();
    while let Some(next) = pending.pop() {
        if reached.insert(next) {
            pending.extend(&edges[next as usize]);
        }
    }
    reached
}

/// Lowers a file, and finds what it imports.
struct Reader<'a> {
    disk: &'a Disk,
    resolver: Resolver<'a>,
    opaque: &'a [Opaque],
    rules: &'a Rules,
}

impl Reader<'_> {
    /// The file, and the paths that it imports.
    fn read(&self, path: &str, text: Result<Text, Obstacle>) -> (File, Vec<String>) {
        let blank = File::blank(path, Language::of(path).unwrap_or(Language::JavaScript));
        let Text { text, digest, doubt, .. } = match text {
            Ok(text) => text,
            Err(obstacle) => return (File { obstacle: Some(obstacle), ..blank }, Vec::new()),
        };
        let mut file = match front::lower(path, &text) {
            Some(unit) => File { unit, digest, text, obstacle: doubt, ..blank },
            None => {
                let message =
                    format!("The parser spent its step budget on {path}. Mend its syntax.");
                let obstacle = Obstacle::new(Extent::Whole, GapCode::FileUnparsed, message);
                let may_make_server = intake::may_make_server(path, &text, self.rules);
                let obstacle = Some(Obstacle { may_make_server, ..obstacle });
                return (File { obstacle, ..blank }, Vec::new());
            }
        };
        file.obstacle = file.obstacle.take().or_else(|| file.damage()).map(|obstacle| Obstacle {
            may_make_server: creates_server(path, &file.text, self.rules),
            ..obstacle
        });
        let paths = self.follow_imports(&mut file);
        (file, paths)
    }

    fn follow_imports(&self, file: &mut File) -> Vec<String> {
        let (resolver, path, language) = (&self.resolver, &file.path, file.language);
        let importer = Importer::new(path, &file.text, language, &file.unit);
        let is_package = |top: &str| {
            // Other distributions have parts of a namespace package.
            let is_shared = |file: &String| {
                file.ends_with(&format!("{}/__init__.py", top.replace('.', "/")))
                    && self.disk.read_text(file).is_some_and(|text| {
                        ["extend_path(", "declare_namespace("].iter().any(|it| text.contains(it))
                    })
            };
            let files = resolver.resolve(&importer, top).map(|it| it.files).unwrap_or_default();
            !files.is_empty() && !files.iter().any(is_shared)
        };
        let mut paths = Vec::new();
        for (index, target) in resolver.implied(&importer).into_iter().enumerate() {
            file.imports.push((implied_specifier(index), target.key));
            paths.extend(target.files);
        }
        for &specifier in file.unit.imports.iter().collect::<BTreeSet<_>>() {
            let target = resolver.resolve(&importer, &specifier);
            let opaque = || self.opaque.iter().find(|it| it.is_meant(path, language, &specifier));
            match target {
                Some(target) => {
                    file.imports.push((specifier, target.key));
                    paths.extend(target.files);
                }
                None if let Some(opaque) = opaque() => file.imports.push((specifier, opaque.key())),
                None if opaque::is_own(self.disk, path, language, &specifier, is_package) => {
                    file.missing.push(specifier);
                }
                None => {}
            }
        }
        paths
    }
}

impl File {
    fn blank(path: &str, language: Language) -> Self {
        Self {
            path: path.to_owned(),
            text: String::new(),
            language,
            unit: front::nothing(),
            namespace: 0,
            is_dependency: false,
            obstacle: None,
            missing: Vec::new(),
            key: namespace_key(path),
            imports: Vec::new(),
            digest: String::new(),
            line_starts: OnceLock::new(),
            modules: OnceLock::new(),
            secrets: OnceLock::new(),
        }
    }

    pub(crate) fn secrets(&self) -> &[Secret] {
        &self.searched().0
    }

    /// The text as a report may quote it.
    fn shown(&self) -> &str {
        self.searched().1.as_ref().unwrap_or(&self.text)
    }

    fn searched(&self) -> &(Vec<Secret>, Option<String>) {
        self.secrets.get_or_init(|| {
            let found = find_secrets(&self.text);
            match mcpgate_secrets::masked(
                &self.text,
                found.iter().map(|secret| secret.range.clone()),
            ) {
                Cow::Owned(masked) => (found, Some(masked)),
                Cow::Borrowed(_) => (found, None),
            }
        })
    }

    pub(crate) fn imports_sdk(&self, rules: &Rules) -> bool {
        let is_local = |specifier: &Name| self.imports.iter().any(|(own, _)| own == specifier);
        let library = rules.library(self.language);
        self.unit.imports.iter().any(|specifier| library.is_sdk(specifier) && !is_local(specifier))
    }

    /// Whether it mentions a word by which an SDK is handed an entry point.
    pub(crate) fn may_register(&self, rules: &Rules) -> bool {
        let index = &rules.library(self.language).registrations;
        self.unit.functions.iter().flat_map(|f| &f.mentions).any(|word| index.has_word(*word))
    }

    fn has_functions(&self) -> bool {
        self.unit.functions.iter().any(|function| function.span != Span::default())
    }
}

/// Reads and parses the scope's own source files, and returns how many parsed.
pub(crate) fn parse_only(scope: &Scope) -> usize {
    let disk = Disk::new(scope);
    let parses = |path: &&String| {
        disk.read(path).is_ok_and(|bytes| front::parse_only(path, &disk::decode(bytes)))
    };
    select::select(&disk, scope).sources.par_iter().with_max_len(1).filter(parses).count()
}
