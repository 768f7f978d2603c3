//! Works out which servers to audit, and with what settings.

use std::path::Path;

use mcpgate_core_analysis::{Part, Survey, survey};
use mcpgate_model::{Change, Gap, UsageError};
use mcpgate_project::base::{Base, Candidate, Imports, reaches_outside};
use mcpgate_project::discover::{self, Search};
use mcpgate_project::files;
use mcpgate_project::manifest::{Manifest, not_a_server, repository_root};
use mcpgate_project::target::{Place, Target};
use mcpgate_project::workspace::project_root;

use crate::config::Config;
use crate::gate_edits::gate_edits;
use crate::gate_files::GateFiles;
use crate::request::Request;
use crate::settings::Settings;

pub(crate) struct Plan {
    /// In an order that every shard agrees on.
    pub(crate) audits: Vec<(Settings, Option<Part>)>,
    pub(crate) change: Option<Change>,
    /// For the servers that none of the audits covers.
    pub(crate) gaps: Vec<Gap>,
}

pub(crate) fn plan(
    request: &Request,
    target: &Target,
    gate: &GateFiles,
    base: Option<&Base>,
) -> Result<Plan, UsageError> {
    let Target::Folder(top) = target else {
        return Ok(Plan {
            audits: vec![(Settings::alone(request, target, gate)?, None)],
            change: None,
            gaps: Vec::new(),
        });
    };
    let is_named = !request.words.is_empty() || !gate.config.command.is_empty();
    let search = Search {
        rules: &gate.rules,
        is_named,
        exclude: &gate.config.exclude,
        started_in: mcpgate_vet::started_in,
    };
    let survey =
        if is_named && base.is_none() { Survey::default() } else { survey(top, &gate.rules) };
    let manifest = Manifest::read(top);
    // The audit itself takes a closer look, but an untouched folder gets none.
    let may_be_server = || {
        base.is_none()
            || !survey.sdk_users.is_empty()
            || manifest.says_server()
            || gate.config_for_added(top, Path::new("")).is_ok_and(|it| !it.command.is_empty())
    };
    let folders = search.server_folders(top, &survey, may_be_server);
    let mut unaudited =
        if is_named { Vec::new() } else { discover::unaudited(top, &survey, &folders, &search) };
    unaudited.retain(|server| {
        !search.excludes(&server.file) && base.is_none_or(|base| base.touches_server(server))
    });
    let gaps: Vec<_> = unaudited.into_iter().map(|server| server.gap).collect();
    let (candidates, change) = match base {
        Some(base) => {
            let start =
                |folder: &Path| Some(start_of(request, &gate.config_for(top, folder).ok()?));
            let (all, change) = base.select(&search, &start, &survey, folders)?;
            (all, Some(Change { gate_edits: gate_edits(base, request)?, ..change }))
        }
        None => {
            let parts = discover::parts(&folders).into_iter();
            (parts.map(|part| Candidate { part, earlier: None, is_added: false }).collect(), None)
        }
    };
    let knows_others = |change: &Change| change.untouched.len() + change.removed.len() > 0;
    if candidates.is_empty() && gaps.is_empty() && !change.as_ref().is_some_and(knows_others) {
        return Err(not_a_server(&request.target, &manifest));
    }
    // A change is the whole repository's. Otherwise only a workspace is taken to belong together.
    let outer = base.and(repository_root(top)).map_or_else(|| project_root(top), Path::to_owned);
    let own_imports = Imports::beneath(&outer);
    let imports = base.map_or(&own_imports, |base| &base.imports);
    let audit = |Candidate { part, earlier, is_added }| {
        let config = match is_added {
            true => gate.config_for_added(top, &part.folder)?,
            false => gate.config_for(top, &earlier.as_ref().unwrap_or(&part).folder)?,
        };
        let own = Target::Folder(files::joined(top, &part.folder));
        let (mut place, mut earlier) = (Place::beneath(top, &request.target, part), earlier);
        let start = base.map(|_| start_of(request, &config));
        if let Some(inner) = top.strip_prefix(&outer).ok().filter(|_| outer != *top)
            && reaches_outside((imports, inner), &place.part, start.as_deref(), &gate.rules)
        {
            (place, earlier) =
                (place.within(&outer), earlier.map(|part: Part| part.beneath(inner)));
        }
        Ok((Settings::new(request, own, place, config, &gate.rule_texts)?, earlier))
    };
    Ok(Plan { audits: candidates.into_iter().map(audit).collect::<Result<_, _>>()?, change, gaps })
}

/// The start command and the variables, in which a server may be told where to look.
pub(crate) fn start_of(request: &Request, config: &Config) -> String {
    let values = request.variables.values().chain(config.env.values());
    let words = request.words.iter().chain(&config.command).chain(values);
    words.map(|word| format!("{word}\n")).collect()
}
