//! Targets for people who vet other people's servers: a saved tool list, a client's config, a URL.

mod across;
mod client;
mod document;
mod file;
mod list;
mod listed;
mod placing;
mod remote;

use std::path::Path;

use mcpgate_model::{Gap, Report, Server};

pub(crate) use self::client::{ENTRY_DIGEST, entry_settings, secrets_given, started_in};
use self::file::File;
use crate::findings::Mask;
use crate::gate::Gate;
use crate::review::Reviewer;
use crate::{Error, Progress, Request, accept};

struct Context<'a> {
    request: &'a Request,
    gate: &'a Gate<'a>,
    progress: Progress<'a>,
}

/// A target's servers.
struct Read {
    members: Vec<across::Member>,
    /// What must be kept out of their reports.
    mask: Mask,
    /// A config's variables and headers, which must be kept from a model.
    given: Vec<(String, String)>,
}

/// Of any scheme, so that no error quotes one with its secrets.
fn is_url(target: &str) -> bool {
    regex::regex!(r"^[A-Za-z][A-Za-z0-9+.-]+://").is_match(target)
}

pub(crate) fn is_target(target: &str) -> bool {
    is_url(target) || Path::new(target).is_file()
}

pub(crate) async fn scan(request: &Request, progress: Progress<'_>) -> Result<Report, Error> {
    refuse_misfits(request)?;
    let gate = Gate::named(request)?;
    let context = Context { request, gate: &gate, progress };
    let mut gaps = Vec::new();
    let Read { mut members, mask, given } = if is_url(&request.target) {
        let (one, mask) = remote::target(&request.target, &context).await?;
        Read { members: vec![one], mask, given: Vec::new() }
    } else {
        let message = "no header was sent: a file does not get to choose where your credentials go; scan the URL by itself";
        let has_headers = !remote::headers(&context).is_empty();
        gaps.extend(has_headers.then(|| Gap::advisory("header-unused", message)));
        file::target(&request.target, &context).await?
    };
    across::check(&mut members, &gate.rules);

    let mut servers: Vec<_> = members.into_iter().map(|member| member.server).collect();

    for server in &mut servers {
        mask.server(server);
        server.identify_findings();
        accept::apply(&gate.config.accept, server, &[]);
    }
    gaps.extend(gate.config.accept.iter().filter_map(|accept| accept.staleness(&servers)));
    gaps.extend(nothing_audited(&servers));
    let threshold = request.fail_on.or(gate.config.fail_on).unwrap_or_default();
    let mut report = Report::new(servers, threshold, gate.rules.iter()).covering(None, None, gaps);
    if let Some(reviewer) = Reviewer::new(request, &gate.config, [], &given) {
        reviewer.write(&mut report, progress).await;
    }
    Ok(report)
}

fn refuse_misfits(request: &Request) -> Result<(), Error> {
    let misfits = [
        (!request.words.is_empty(), "a command after `--`"),
        (request.base.is_some(), "`--base`"),
        (request.shard.is_some(), "`--shard`"),
        (request.url.is_some(), "`--url`"),
    ];
    misfits.iter().find(|(is_given, _)| *is_given).map_or(Ok(()), |(_, what)| {
        Err(Error(format!("{what} needs a folder as the target, not a file or a URL")))
    })
}

/// Leaving one server out may be the user's choice. Leaving all of them out is no pass.
fn nothing_audited(servers: &[Server]) -> Option<Gap> {
    let is_left_out = |it: &Server| {
        let was_seen = it.digests.contains_key("tools") || it.coverage.is_some();
        !was_seen && it.gaps.iter().all(|gap| !gap.blocking)
    };
    let message = match servers {
        [] => "the config has no server in it",
        _ => "no server was audited or listed, so none of their tools was checked",
    };
    servers.iter().all(is_left_out).then(|| Gap::blocking("nothing-audited", message))
}
