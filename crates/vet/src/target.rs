//! Tells the kinds of target apart, and judges their servers side by side.

use std::path::Path;

use mcpgate_model::{Gap, GapCode, Server, UsageError};
use mcpgate_project::image::Image;

use crate::contents::{self, Read};
use crate::context::{Auditor, Context};
use crate::{across, remote};

/// Of any scheme, so that no error quotes one with its secrets.
fn is_url(target: &str) -> bool {
    regex::regex!(r"^[A-Za-z][A-Za-z0-9+.-]+://").is_match(target)
}

pub fn is_target(target: &str) -> bool {
    !Image::is_named_by(target) && (is_url(target) || Path::new(target).is_file())
}

/// A target's servers, with ids on their findings.
#[derive(Default)]
pub struct Vetted {
    pub servers: Vec<Server>,
    pub gaps: Vec<Gap>,
    /// A config's variables and headers, which must be kept from a model.
    pub given: Vec<(String, String)>,
}

pub async fn vet(
    target: &str,
    context: &Context<'_>,
    auditor: &impl Auditor,
) -> Result<Vetted, UsageError> {
    let mut gaps = Vec::new();
    let Read { mut members, mask, given } = if is_url(target) {
        let (one, mask) = remote::target(target, context).await?;
        Read { members: vec![one], mask, given: Vec::new() }
    } else {
        let message = "no header was sent: a file does not get to choose where your credentials go; scan the URL by itself";
        gaps.extend(
            (!context.headers.is_empty()).then(|| Gap::new(GapCode::HeaderUnused, message)),
        );
        contents::read(target, context, auditor).await?
    };
    across::check(&mut members, context.rules);
    let mut servers: Vec<_> = members.into_iter().map(|member| member.server).collect();
    for server in &mut servers {
        mask.server(server);
        server.identify_findings();
    }
    gaps.extend(nothing_audited(&servers));
    Ok(Vetted { servers, gaps, given })
}

/// Leaving one server out may be the user's choice. Leaving all of them out is no pass.
pub(crate) fn nothing_audited(servers: &[Server]) -> Option<Gap> {
    let is_left_out = |it: &Server| {
        let was_seen = it.digests.contains_key("tools") || it.coverage.is_some();
        !was_seen && it.gaps.iter().all(|gap| !gap.blocking)
    };
    let message = match servers {
        [] => "the config has no server in it",
        _ => "no server was audited or listed, so none of their tools was checked",
    };
    servers.iter().all(is_left_out).then(|| Gap::new(GapCode::NothingAudited, message))
}
