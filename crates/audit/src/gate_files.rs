//! The gate's own files: config, call sequences and rules. With `--base` they are read from the
//! base, so that a change cannot loosen its own gate.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{RuleText, Rules};
use mcpgate_model::UsageError;
use mcpgate_project::base::{Base, Origin};
use mcpgate_project::files::{self, CONFIG_FILE, SEQUENCES_FILE};
use mcpgate_project::target::Target;

use crate::config::Config;
use crate::request::{ConfigChoice, Request};
use crate::sequence_file;

pub(crate) struct GateFiles<'a> {
    /// What holds for every server.
    pub(crate) config: Config,
    pub(crate) rules: Rules,
    /// The user's rule files.
    pub(crate) rule_texts: Vec<RuleText>,
    /// Whether a server's folder may have a config of its own.
    reads_folders: bool,
    base: Option<&'a Base>,
}

impl<'a> GateFiles<'a> {
    pub(crate) fn load(
        request: &Request,
        target: &Target,
        base: Option<&'a Base>,
    ) -> Result<Self, UsageError> {
        let config = match (&request.config, target) {
            (ConfigChoice::File(path), _) => named_config(path, base)?,
            (ConfigChoice::InTarget, Target::Folder(folder)) => found_config(folder, base)?,
            // A package's own config is never read: it would be marking its own work.
            _ => Config::default(),
        };
        Self::with(config, request, base)
    }

    /// For a target that has no folder of its own, so that only `--config` gives it one.
    pub(crate) fn named(request: &Request) -> Result<Self, UsageError> {
        let config = match &request.config {
            ConfigChoice::File(path) => named_config(path, None)?,
            ConfigChoice::InTarget | ConfigChoice::None => Config::default(),
        };
        Self::with(config, request, None)
    }

    fn with(
        mut config: Config,
        request: &Request,
        base: Option<&'a Base>,
    ) -> Result<Self, UsageError> {
        for path in &request.sequences {
            config.sequences.extend(named(path, base, sequence_file::parse)?);
        }
        let mut rule_texts = Vec::new();
        for folder in &request.rules {
            rule_texts.extend(rule_files(folder, base)?);
        }
        let rules = Rules::with(&rule_texts).map_err(|error| UsageError(error.to_string()))?;
        let reads_folders = matches!(request.config, ConfigChoice::InTarget);
        Ok(Self { config, rules, rule_texts, reads_folders, base })
    }

    /// The config of the server in `folder`, relative to `top`: its own, laid over the shared one.
    pub(crate) fn config_for(&self, top: &Path, folder: &Path) -> Result<Config, UsageError> {
        if folder == Path::new("") {
            return Ok(self.config.clone());
        }
        let own = self.reads_folders.then(|| found_config(&top.join(folder), self.base));
        Ok(own.transpose()?.unwrap_or_default().over(&self.config))
    }

    /// The config of a server that a change adds. The base cannot know how that one is started.
    pub(crate) fn config_for_added(&self, top: &Path, folder: &Path) -> Result<Config, UsageError> {
        let config = self.config_for(top, folder)?;
        if !self.reads_folders {
            return Ok(config);
        }
        Ok(config.started_as(found(&files::joined(top, folder), CONFIG_FILE, None, Config::parse)?))
    }
}

fn unreadable(path: &Path, error: &io::Error) -> UsageError {
    UsageError(format!("cannot read {}: {error}", path.display()))
}

/// Turns a file's text into its contents. The path is for messages.
type Parser<T> = fn(&str, &Path) -> Result<T, UsageError>;

fn found_config(folder: &Path, base: Option<&Base>) -> Result<Config, UsageError> {
    let mut config = found(folder, CONFIG_FILE, base, Config::parse)?;
    config.sequences = found(folder, SEQUENCES_FILE, base, sequence_file::parse)?;
    Ok(config)
}

fn named_config(path: &Path, base: Option<&Base>) -> Result<Config, UsageError> {
    let mut config = named(path, base, Config::parse)?;
    let beside = path.with_file_name(SEQUENCES_FILE);
    let is_versioned = |base: &Base| matches!(base.origin(&beside), Origin::Repository(_));
    if beside.exists() || base.is_some_and(is_versioned) {
        config.sequences = named(&beside, base, sequence_file::parse)?;
    }
    config.is_trusted = true;
    Ok(config)
}

fn found<T: Default>(
    folder: &Path,
    name: &str,
    base: Option<&Base>,
    parse: Parser<T>,
) -> Result<T, UsageError> {
    let path = folder.join(name);
    if let Some(base) = base {
        return in_base(base, &base.relative(&path), parse);
    }
    match files::read_beneath(folder, name) {
        Ok(text) => parse(&text, &path),
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(T::default()),
        Err(error) => Err(unreadable(&path, &error)),
    }
}

fn in_base<T: Default>(base: &Base, path: &Path, parse: Parser<T>) -> Result<T, UsageError> {
    let text = base.gate_file(path)?;
    let contents = text.map(|text| parse(&text, &base.label(path))).transpose();
    // A broken file stops every change but the one that mends it.
    let contents = contents.or_else(|error| if base.edits(path) { Ok(None) } else { Err(error) });
    Ok(contents?.unwrap_or_default())
}

fn named<T: Default>(path: &Path, base: Option<&Base>, parse: Parser<T>) -> Result<T, UsageError> {
    match base.map(|base| (base, base.origin(path))) {
        Some((base, Origin::Repository(inside))) => in_base(base, &inside, parse),
        _ => parse(&files::read_text(path).map_err(|error| unreadable(path, &error))?, path),
    }
}

fn rule_files(folder: &Path, base: Option<&Base>) -> Result<Vec<RuleText>, UsageError> {
    let Some((base, Origin::Repository(inside))) = base.map(|base| (base, base.origin(folder)))
    else {
        return RuleText::read_all(folder).map_err(|error| UsageError(error.to_string()));
    };
    let is_rule_file = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "toml");
    let read = |path: PathBuf| {
        let text = base.gate_file(&path)?.unwrap_or_default();
        Ok(RuleText { name: base.label(&path).display().to_string(), text })
    };
    base.gate_files_beneath(&inside).into_iter().filter(is_rule_file).map(read).collect()
}
