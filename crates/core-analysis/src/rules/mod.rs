//! Rule files: the catalog of findings, library models and the vocabulary of declarations.

pub(crate) mod authorization;
mod catalog;
mod explain;
mod file;
pub(crate) mod library;
pub(crate) mod model;
mod other_server;
mod pattern;
mod remedy;
mod shape;
pub(crate) mod vocabulary;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use catalog::CatalogEntry;
use file::{Problem, RuleFile};
use library::Library;
use mcpgate_model::{Finding, Rule};
use model::Program;
use rayon::prelude::*;
use remedy::Remedy;
use vocabulary::Vocabulary;

pub use self::pattern::Pattern;
use crate::Flow;
use crate::language::Language;
pub use catalog::Sample;
pub use other_server::OtherServer;

#[derive(Debug, thiserror::Error)]
pub enum RulesError {
    #[error("cannot read rules from {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{} holds no .toml rule file", .0.display())]
    Empty(PathBuf),
    #[error("a pattern in `servers`, `signs`, `reporters` or `[[shape]]` cannot be used: {0}")]
    TooLarge(regex::Error),
    #[error("{file}:{line}: {message}")]
    Invalid { file: String, line: usize, message: String },
}

/// A user's rule file.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct RuleText {
    pub name: String,
    pub text: String,
}

impl RuleText {
    /// Every `.toml` file beneath the folder.
    pub fn read_all(folder: &Path) -> Result<Vec<Self>, RulesError> {
        let paths = rule_files(folder)?;
        if paths.is_empty() {
            return Err(RulesError::Empty(folder.to_owned()));
        }
        let read = |path: &PathBuf| {
            let bytes = fs::read(path).map_err(|cause| unreadable(path, cause))?;
            Ok(Self { name: path.display().to_string(), text: mcpgate_model::decoded(&bytes) })
        };
        paths.iter().map(read).collect()
    }
}

/// The embedded rules and the user's, checked and indexed.
#[derive(Debug, Default)]
pub struct Rules {
    catalog: BTreeMap<String, CatalogEntry>,
    libraries: [Library; Language::COUNT],
    programs: Vec<Program>,
    remedies: Vec<Remedy>,
    other_servers: Vec<OtherServer>,
    test_packages: Vec<String>,
    pub(crate) shapes: shape::Shapes,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) authorization: authorization::Terms,
    /// A digest of the user's rule files.
    pub(crate) added: String,
}

impl Rules {
    /// Loads the embedded rules, then every `.toml` file beneath each of `extra_dirs`.
    pub fn load(extra_dirs: &[PathBuf]) -> Result<Self, RulesError> {
        let extra = extra_dirs.iter().map(|folder| RuleText::read_all(folder));
        Self::with(&extra.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Loads the embedded rules, then `extra`.
    pub fn with(extra: &[RuleText]) -> Result<Self, RulesError> {
        let added = mcpgate_model::digest(extra.iter().map(|file| &file.text));
        let (mut rules, has_extra) = (Self { added, ..Self::default() }, !extra.is_empty());
        let extra = extra.iter().map(|file| (file.name.as_str(), file.text.as_str()));
        let files: Vec<_> = mcpgate_data::SOURCE_RULES.iter().copied().chain(extra).collect();
        let parsed = files.into_par_iter().with_max_len(1).map(|(name, text)| {
            let text = mcpgate_model::with_line_feeds(text);
            (name, RuleFile::parse(&text), text)
        });
        for (name, file, text) in parsed.collect::<Vec<_>>() {
            file.and_then(|file| rules.merge(file))
                .map_err(|problem| problem.placed(name, &text))?;
        }
        // Patterns are compiled when they are first needed, and one that fails then would find no server.
        if has_extra {
            rules.shapes.compile().map_err(RulesError::TooLarge)?;
            let sets = rules.libraries.iter().map(|it| &it.servers);
            for patterns in sets.chain(rules.other_servers.iter().map(|it| &it.signs)) {
                regex::RegexSet::new(patterns).map_err(RulesError::TooLarge)?;
            }
        }
        Ok(rules)
    }

    pub fn get(&self, id: &str) -> Option<&Rule> {
        self.catalog.get(id).map(|entry| &entry.rule)
    }

    /// Every rule, in order of id.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.catalog.values().map(|entry| &entry.rule)
    }

    /// Gives a flow's finding the safe form of the very call, where the rules know one.
    pub fn fit_remedy(&self, finding: &mut Finding, flow: &Flow) {
        let remedy = self.remedies.iter().rev().find(|remedy| remedy.fits(flow));
        if let Some(remedy) = remedy.filter(|_| finding.rule == flow.flaw.rule()) {
            finding.remedy.clone_from(&remedy.text);
        }
    }

    /// A server that trips the rule, and its closest safe twin.
    pub fn sample(&self, id: &str) -> Option<&Sample> {
        self.catalog.get(id)?.sample.as_ref()
    }

    /// The rule's page, as plain text.
    pub fn explain(&self, id: &str) -> Option<String> {
        self.catalog.get(id).map(explain::text)
    }

    /// Every rule's page, as one Markdown document.
    pub fn reference(&self) -> String {
        explain::markdown(self.catalog.values())
    }

    pub(crate) fn library(&self, language: Language) -> &Library {
        &self.libraries[language.platform() as usize]
    }

    /// The row for a program, by its file name.
    pub(crate) fn program(&self, path: &str) -> Option<&Program> {
        let file = path.rsplit(['/', '\\']).next()?.trim_end_matches(".exe");
        self.programs.iter().rev().find(|row| row.names.iter().any(|name| name == file))
    }

    pub(crate) fn interpreter_of(&self, path: &str) -> Option<&Program> {
        self.programs.iter().rev().find(|row| row.scripts.iter().any(|end| path.ends_with(end)))
    }

    pub(crate) fn text_rules(&self) -> impl Iterator<Item = &CatalogEntry> {
        self.catalog.values().filter(|entry| entry.pattern.is_some())
    }

    fn merge(&mut self, mut file: RuleFile) -> Result<(), Problem> {
        file.take_models(&mut self.libraries)?;
        self.programs.extend(file.program);
        self.remedies.extend(file.remedy);
        self.test_packages.extend(file.test_packages);
        file::each(file.other_server, |row| row.check().map(|()| self.other_servers.push(row)))?;
        file::each(file.rule, |row| {
            let entry = CatalogEntry::check(row)?;
            match self.catalog.insert(entry.rule.id.clone(), entry) {
                Some(first) => Err(format!("the rule `{}` is already defined", first.rule.id)),
                None => Ok(()),
            }
        })?;
        self.vocabulary.declares.extend(file.declares);
        self.authorization.extend(file.authorization);
        self.shapes.rows.extend(file.shape);
        self.shapes.reporters.extend(file.reporters);
        self.vocabulary.promises.extend(file.promises);
        self.vocabulary.jobs.extend(file.job);
        Ok(())
    }
}

impl Problem {
    fn placed(self, name: &str, text: &str) -> RulesError {
        let line = text.bytes().take(self.offset).filter(|&byte| byte == b'\n').count() + 1;
        RulesError::Invalid { file: name.to_owned(), line, message: self.message }
    }
}

fn rule_files(folder: &Path) -> Result<Vec<PathBuf>, RulesError> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))? {
        let entry = entry.map_err(|cause| unreadable(folder, cause))?;
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            paths.extend(rule_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "toml") && path.is_file() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn unreadable(path: &Path, cause: std::io::Error) -> RulesError {
    RulesError::Unreadable { path: path.to_owned(), cause }
}
