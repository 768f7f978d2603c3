//! A server's source files: chosen, read, lowered in parallel and linked by their imports.

mod disk;
mod imports;
mod position;
mod quotes;
mod select;
mod survey;
mod tracked;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::OnceLock;

use mcpgate_model::Gap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::front::MAX_DEPTH;
use crate::ir::{Name, Span, Unit};
use crate::language::Language;
use crate::{Rules, Scope, Secret, find_secrets, front, secrets};
use disk::Disk;
pub(crate) use disk::decode;
use imports::{Resolver, namespace_key};
pub use quotes::Sources;
pub(crate) use select::is_test;
pub use survey::{Survey, creates_server, is_source, survey};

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
    /// The namespace key of each import that stays inside the project.
    imports: Vec<(Name, String)>,
    digest: String,
    line_starts: OnceLock<Vec<u32>>,
    /// The secrets in the text and, if there are any, the text without them.
    secrets: OnceLock<(Vec<Secret>, Option<String>)>,
}

/// The files that share top-level names: one module, or all of a Go package.
pub(crate) struct Namespace {
    key: String,
    pub(crate) files: Vec<FileId>,
}

#[derive(Default)]
pub(crate) struct Project {
    /// In order of path.
    pub(crate) files: Vec<File>,
    pub(crate) namespaces: Vec<Namespace>,
    pub(crate) entry_files: Vec<FileId>,
    pub(crate) bytes: usize,
    gaps: Vec<Gap>,
    keys: FxHashMap<String, NamespaceId>,
    imports: FxHashMap<(FileId, Name), NamespaceId>,
}

impl Project {
    pub(crate) fn load(scope: &Scope, rules: &Rules) -> Self {
        let disk = Disk::new(scope);
        let selection = select::select(&disk, scope);
        let resolver = Resolver::new(&disk, &selection);
        let mut project = Self { gaps: selection.gaps.clone(), ..Self::default() };
        let mut seen = BTreeSet::new();
        for tier in [&selection.sources, &selection.built, &selection.set_aside] {
            let mut wave = tier.clone();
            while !wave.is_empty() {
                wave.retain(|path| seen.insert(path.clone()));
                wave = project.read_all(&wave, &disk, &resolver);
            }
            if project.files.iter().any(|file| file.imports_sdk(rules) && file.has_functions()) {
                break;
            }
        }
        project.link(&selection.entries);
        project
    }

    /// Reads the files, and returns the paths that they import.
    fn read_all(&mut self, paths: &[String], disk: &Disk, resolver: &Resolver) -> Vec<String> {
        let read = paths.par_iter().with_max_len(1).map(|path| File::read(path, disk, resolver));
        let mut imported = Vec::new();
        for outcome in read.collect::<Vec<_>>() {
            match outcome {
                Ok((file, paths)) => {
                    self.bytes += file.text.len();
                    self.files.push(file);
                    imported.extend(paths);
                }
                Err(gap) => self.gaps.push(gap),
            }
        }
        imported
    }

    fn link(&mut self, entries: &[String]) {
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        for id in 0..self.files.len() {
            let namespace = self.namespace(namespace_key(&self.files[id].path));
            self.files[id].namespace = namespace;
            self.namespaces[namespace as usize].files.push(id as FileId);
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
            self.namespaces.push(Namespace { key, files: Vec::new() });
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

    pub(crate) fn submodule(&self, package: NamespaceId, member: &str) -> Option<NamespaceId> {
        let package = &self.namespaces.get(package as usize)?.key;
        let separator = if package.ends_with(':') { "" } else { "/" };
        self.keys.get(&format!("{package}{separator}{member}")).copied()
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

    /// What could not be read. Code that was cut off blocks only in a file that the server runs.
    pub(crate) fn file_gaps(&self, in_server: &[bool]) -> Vec<Gap> {
        let mut gaps = self.gaps.clone();
        for (id, file) in self.files.iter().enumerate() {
            let place = |span| {
                format!("{}:{}", file.path, self.location(Site { file: id as FileId, span }).line)
            };
            if let Some(span) = file.unit.too_deep {
                let message = format!(
                    "{} is nested over {MAX_DEPTH} levels deep, and the rest was skipped.",
                    place(span)
                );
                gaps.push(Gap {
                    blocking: in_server[id],
                    ..Gap::advisory("code-too-deep", message)
                });
            }
            if let Some(span) = file.unit.syntax_error {
                let message =
                    format!("{} does not parse. The code around it was analysed.", place(span));
                gaps.push(Gap::advisory("syntax-error", message));
            }
        }
        gaps
    }

    pub(crate) fn digest(&self) -> String {
        mcpgate_model::digest(self.files.iter().flat_map(|file| [&file.path, &file.digest]))
    }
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

impl File {
    fn read(path: &str, disk: &Disk, resolver: &Resolver) -> Result<(Self, Vec<String>), Gap> {
        let bytes = disk.read(path)?;
        let digest = mcpgate_model::digest([&bytes]);
        let text = disk::decode(bytes);
        let (language, unit) =
            Language::of(path).zip(front::lower(path, &text)).ok_or_else(|| {
                Gap::blocking(
                    "file-unparsed",
                    format!("The parser spent its step budget on {path}."),
                )
            })?;
        let (mut imports, mut paths) = (Vec::new(), Vec::new());
        for specifier in unit.imports.iter().collect::<BTreeSet<_>>() {
            let on_search_path = || resolver.on_search_path(&text, language, specifier);
            if let Some(target) =
                resolver.resolve(path, language, specifier).or_else(on_search_path)
            {
                imports.push((*specifier, target.key));
                paths.extend(target.files);
            }
        }
        let (path, namespace) = (path.to_owned(), 0);
        let (line_starts, secrets) = Default::default();
        let file =
            Self { path, text, language, unit, namespace, imports, digest, line_starts, secrets };
        Ok((file, paths))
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
            match secrets::masked(&self.text, found.iter().map(|secret| secret.range.clone())) {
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
