//! Imports that name the project's own code, and lead to no source: to a compiled file, to a link
//! that is not followed, or to nothing.

use std::path::Path;

use mcpgate_model::GapCode;

use super::disk::{Disk, ancestors, join, parent};
use super::imports::namespace_key;
use super::obstacle::{Extent, Obstacle};
use crate::language::Language;

const COMPILED_ENDINGS: &[(&str, Language, Extent)] = &[
    ("pyc", Language::Python, Extent::Whole),
    ("pyo", Language::Python, Extent::Whole),
    ("so", Language::Python, Extent::Whole),
    ("pyd", Language::Python, Extent::Whole),
    ("jsc", Language::JavaScript, Extent::Whole),
    ("node", Language::JavaScript, Extent::Library),
    ("wasm", Language::JavaScript, Extent::Library),
];
/// A script may import these, and they hold no code.
const DATA_ENDINGS: &[&str] = &[
    "json", "json5", "jsonc", "yaml", "yml", "toml", "txt", "md", "html", "css", "svg", "png",
    "sql", "graphql",
];
/// Through this import, Go calls code in another language.
const FOREIGN_GO: &str = "C";

/// A file or folder that may hold code, and that is not opened.
#[derive(Clone)]
pub(super) struct Opaque {
    pub(super) path: String,
    /// None for a folder.
    pub(super) language: Option<Language>,
    pub(super) obstacle: Obstacle,
    /// Git ignores it, so it counts only when it is imported.
    pub(super) is_ignored: bool,
    /// The path by which an import names it, without an ending.
    pub(super) module: String,
}

impl Opaque {
    pub(super) fn compiled(path: &str) -> Option<Self> {
        let ending = path.rsplit_once('.')?.1;
        let &(_, language, extent) = COMPILED_ENDINGS.iter().find(|(own, ..)| *own == ending)?;
        let message =
            format!("{path} is compiled code, and was not analysed. Put its source in its place.");
        Some(Self::new(path, Some(language), Obstacle::new(extent, GapCode::CompiledOnly, message)))
    }

    pub(super) fn link(path: &str, problem: &str) -> Self {
        let message = format!(
            "{path} {problem}, and was not followed. Put what it names in its place, or scan a folder that holds both."
        );
        let language = Language::of(path).or(Self::compiled(path).and_then(|file| file.language));
        Self::new(path, language, Obstacle::new(Extent::Whole, GapCode::SymlinkSkipped, message))
    }

    fn new(path: &str, language: Option<Language>, obstacle: Obstacle) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        let stem = match language {
            // An extension has its platform in its name: `fast.cpython-312-darwin.so`.
            Some(Language::Python) => name.split('.').next().unwrap_or(name),
            Some(_) => name.rsplit_once('.').map_or(name, |(stem, _)| stem),
            None => name,
        };
        let stem = if stem == "__init__" { "" } else { stem };
        let module = join(parent(path), stem).unwrap_or_default();
        Self { path: path.to_owned(), language, obstacle, is_ignored: false, module }
    }

    /// That of the source which it stands for.
    pub(super) fn key(&self) -> String {
        match self.language {
            Some(Language::Python) | None => namespace_key(&format!("{}.py", self.module)),
            Some(_) => namespace_key(&self.path),
        }
    }

    pub(super) fn is_meant(&self, from: &str, language: Language, specifier: &str) -> bool {
        let is_at = |path: &str| match self.language {
            None => Path::new(path).starts_with(&self.module),
            Some(own) => {
                let stem = path.rsplit_once('.').filter(|_| Language::of(path).is_some());
                own == language
                    && ([&self.module, &self.path].iter().any(|own| *own == path)
                        || stem.is_some_and(|(stem, _)| stem == self.module)
                        || self.module.strip_suffix("/index") == Some(path))
            }
        };
        if language != Language::Python {
            let path = join(parent(from), specifier).filter(|_| specifier.starts_with('.'));
            return path.is_some_and(|path| is_at(&path));
        }
        let dotted = specifier.trim_start_matches('.');
        let is_under = |root| join(root, &dotted.replace('.', "/")).is_some_and(|it| is_at(&it));
        match (specifier.len() - dotted.len()).checked_sub(1) {
            Some(levels) => ancestors(from).nth(levels).is_some_and(is_under),
            None => ancestors(from).chain(["src"]).any(is_under),
        }
    }
}

pub(crate) fn is_data(specifier: &str) -> bool {
    let path = specifier.split('?').next().unwrap_or(specifier);
    path.rsplit_once('.').is_some_and(|(_, ending)| DATA_ENDINGS.contains(&ending))
}

/// Whether the name is that of a file with code, and not that of a package.
pub(crate) fn is_code_file(name: &str) -> bool {
    Language::of(name).is_some() || Opaque::compiled(name).is_some()
}

/// Whether an import that leads to no file is of the project's own code, and not of a dependency.
/// `is_package` tells whether the project has a Python package of some name.
pub(super) fn is_own(
    disk: &Disk,
    from: &str,
    language: Language,
    specifier: &str,
    is_package: impl Fn(&str) -> bool,
) -> bool {
    match language {
        Language::Python => match specifier.split_once('.') {
            Some((top, _)) => {
                let inner = specifier.match_indices('.').nth(1).map(|(at, _)| &specifier[..at]);
                top.is_empty() || is_package(top) || inner.is_some_and(is_package)
            }
            None => false,
        },
        Language::JavaScript => {
            let is_json = || disk.file(format!("./{}/{specifier}.json", parent(from))).is_some();
            specifier.starts_with(['.', '/']) && !is_data(specifier) && !is_json()
        }
        Language::Go => specifier == FOREIGN_GO || is_in_go_module(disk, from, specifier),
        Language::Rust => specifier.starts_with("./"),
        Language::Java | Language::Kotlin | Language::CSharp => false,
    }
}

fn is_in_go_module(disk: &Disk, from: &str, specifier: &str) -> bool {
    // The standard library's paths have no host, and there are many of them to ask about.
    if !specifier.contains('/') {
        return false;
    }
    let manifest = ancestors(from).find_map(|folder| disk.read_text(&join(folder, "go.mod")?));
    let manifest = manifest.unwrap_or_default();
    // A module that is required may have a longer path that starts with the project's own.
    let holders = manifest.lines().flat_map(|line| {
        let paths = line.split_whitespace().filter(|word| Path::new(specifier).starts_with(word));
        paths.map(move |path| (path.len(), line.trim_start().starts_with("module")))
    });
    holders.max().is_some_and(|(_, is_own)| is_own)
}
