//! Works out which servers to audit, and with what settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Survey, survey};
use mcpgate_model::{Change, Gap};

use crate::base::{Base, reaches_outside, start_of};
use crate::gate::Gate;
use crate::prepare::manifest::{Manifest, project_root, repository_root};
use crate::server::not_a_server;
use crate::settings::Settings;
use crate::target::{Place, Target};
use crate::{Error, Request, discover, files, strays};

/// A server beneath the scanned folder.
pub(crate) struct Candidate {
    pub(crate) part: Part,
    /// With `--base`, where it was there, unless the change adds it.
    pub(crate) earlier: Option<Part>,
    /// With `--base`, whether the base had no server here, whatever files it had.
    pub(crate) is_added: bool,
}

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
    gate: &Gate,
    base: Option<&Base>,
) -> Result<Plan, Error> {
    let Target::Folder(top) = target else {
        return Ok(Plan {
            audits: vec![(Settings::alone(request, target, gate)?, None)],
            change: None,
            gaps: Vec::new(),
        });
    };
    let is_named = is_named(request, gate);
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
    let folders = server_folders(request, gate, top, &survey, may_be_server);
    let mut strays =
        if is_named { Vec::new() } else { strays::find(top, &survey, &folders, &gate.rules) };
    strays.retain(|stray| {
        !gate.config.excludes(&stray.file) && base.is_none_or(|base| base.touches_stray(stray))
    });
    let gaps: Vec<_> = strays.into_iter().map(|stray| stray.gap).collect();
    let (candidates, change) = match base {
        Some(base) => {
            base.select(request, gate, &survey, folders).map(|(all, change)| (all, Some(change)))?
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
    let audit = |Candidate { part, earlier, is_added }| {
        let config = match is_added {
            true => gate.config_for_added(top, &part.folder)?,
            false => gate.config_for(top, &earlier.as_ref().unwrap_or(&part).folder)?,
        };
        let own = Target::Folder(files::joined(top, &part.folder));
        let (mut place, mut earlier) = (Place::beneath(top, &request.target, part), earlier);
        let start = base.map(|_| start_of(request, &config));
        if let Some(inner) = top.strip_prefix(&outer).ok().filter(|_| outer != *top)
            && reaches_outside((&outer, inner), &place.part, start.as_deref(), &gate.rules)
        {
            (place, earlier) =
                (place.within(&outer), earlier.map(|part: Part| part.beneath(inner)));
        }
        Ok((Settings::new(request, own, place, config, &gate.rule_texts)?, earlier))
    };
    Ok(Plan { audits: candidates.into_iter().map(audit).collect::<Result<_, _>>()?, change, gaps })
}

/// A start command makes the folder one server, whatever is in it.
fn is_named(request: &Request, gate: &Gate) -> bool {
    !request.words.is_empty() || !gate.config.command.is_empty()
}

/// Relative to `top`. Where none is recognised, `top` itself may be one.
pub(crate) fn server_folders(
    request: &Request,
    gate: &Gate,
    top: &Path,
    survey: &Survey,
    may_be_server: impl FnOnce() -> bool,
) -> BTreeSet<PathBuf> {
    let whole = BTreeSet::from([PathBuf::new()]);
    if is_named(request, gate) {
        return whole;
    }
    let mut folders = discover::folders(top, survey, &gate.rules);
    if folders.is_empty() && may_be_server() {
        return whole;
    }
    folders.retain(|folder| !gate.config.excludes(folder));
    folders
}
