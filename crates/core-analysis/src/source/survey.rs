//! A quick look over a whole repository, without parsing, for the files that make servers.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;

use super::disk::{Disk, ancestors, decode, join, parent};
use super::module::{Module, Modules, is_build_file};
use super::select::{self, Selection};
use crate::language::Language;
use crate::{Rules, Scope};

/// Paths are relative to the surveyed folder.
#[derive(Debug, Default)]
pub struct Survey {
    /// Every source file but tests and vendored code.
    pub sources: Vec<String>,
    /// Those that create a server. Built files and examples count only where no other does.
    pub creators: Vec<String>,
    /// Those that name an SDK, as clients do too.
    pub sdk_users: BTreeSet<String>,
    /// The manifests and configs that stand among the files which count.
    pub manifests: Vec<String>,
    /// The examples and ignored files among the sources.
    pub set_aside: Vec<String>,
    pub unread_servers: Vec<UnreadServer>,
}

/// A file that makes a server in a language or on a framework which the analysis does not read.
#[derive(Debug)]
pub struct UnreadServer {
    pub path: String,
    /// Completes "an MCP server ...".
    pub what: String,
    /// The folder of the nearest manifest of its kind.
    pub project: Option<String>,
    /// It may only be the library on which one of the creators is built.
    pub may_be_library: bool,
}

pub fn survey(root: &Path, rules: &Rules) -> Survey {
    let scope = Scope { root: root.to_owned(), ..Scope::default() };
    let disk = Disk::new(&scope);
    let selection = select::select(&disk, &scope);
    let mut survey = Survey::default();
    let tiers = [&selection.sources, &selection.built, &selection.set_aside];
    let mut counts_examples = false;
    let starters = starters(&disk, &selection, rules);
    for (rank, tier) in tiers.into_iter().enumerate() {
        survey.sources.extend(tier.iter().cloned());
        if !survey.creators.is_empty() {
            continue;
        }
        counts_examples = rank + 1 == tiers.len();
        let look = |path: &String| {
            let text = decode(disk.read(path).ok()?);
            let sdks = &rules.library(Language::of(path)?).sdks;
            let names_sdk = sdks.iter().any(|sdk| text.contains(sdk));
            Some((path.clone(), names_sdk, creates_server(path, &text, rules)))
        };
        for (path, names_sdk, creates) in tier.par_iter().filter_map(look).collect::<Vec<_>>() {
            survey.sdk_users.extend(names_sdk.then(|| path.clone()));
            survey.creators.extend(creates.then_some(path));
        }
        survey.creators.extend(starters.iter().filter(|_| rank == 0).cloned());
    }
    let unread_server = |path: &String| {
        let text = disk.read_text(path).filter(|text| !creates_server(path, text, rules))?;
        let kind = rules.other_server(path, &text)?;
        let manifests = selection.others.iter().chain(&selection.manifests);
        let manifests = manifests.filter(|file| kind.manifests.iter().any(|it| file.ends_with(it)));
        let folders: BTreeSet<_> = manifests.map(|file| parent(file)).collect();
        let project = ancestors(path).find(|folder| folders.contains(folder)).map(str::to_owned);
        let (what, may_be_library) = (kind.what.clone(), kind.may_be_library);
        Some(UnreadServer { path: path.clone(), what, project, may_be_library })
    };
    let own = selection.sources.par_iter().chain(&selection.others);
    survey.unread_servers =
        own.filter(|path| rules.may_be_other_server(path)).filter_map(unread_server).collect();
    survey.set_aside = selection.set_aside;
    let counts = |path: &String| counts_examples || !select::is_example(path);
    survey.manifests = selection.manifests.into_iter().filter(counts).collect();
    survey
}

/// The JVM build files of the modules that a framework's starter makes servers of. One that a parent
/// names counts for the modules that have tools.
fn starters(disk: &Disk, selection: &Selection, rules: &Rules) -> BTreeSet<String> {
    let modules = Modules::find(disk, selection);
    let starter = |file: &String| {
        let mut around =
            modules.around(file).filter(|_| Language::of(file).is_some_and(Language::is_jvm));
        let has_starter = |it: &Module| creates_server(&it.file, &it.text, rules);
        let (folder, own) = around.next()?;
        let is_inherited = || {
            around.any(|(_, it)| has_starter(it))
                && disk.read_text(file).is_some_and(|it| it.contains("@Tool"))
        };
        (has_starter(own) || { is_inherited }()).then(|| join(folder, &own.file))?
    };
    selection.sources.par_iter().filter_map(starter).collect()
}

/// Whether the text of the source file at `path` creates an MCP server.
pub fn creates_server(path: &str, text: &str, rules: &Rules) -> bool {
    let is_about_mcp = ["mcp", "MCP", "Mcp", "modelcontext"].iter().any(|word| text.contains(word));
    let is_jvm_build =
        is_build_file(path.rsplit('/').next().unwrap_or(path)) && !path.ends_with(".csproj");
    is_about_mcp
        && Language::of(path)
            .or(is_jvm_build.then_some(Language::Java))
            .is_some_and(|language| rules.library(language).creates_server(text))
}

/// Whether the analysis reads files of this name.
pub fn is_source(path: &str) -> bool {
    Language::of(path).is_some()
}
