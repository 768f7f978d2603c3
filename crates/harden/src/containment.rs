//! What it means that a proof fails under a profile. The probe's marker may have been refused while
//! the flaw itself worked.

use mcpgate_model::{Finding, Flaw, Needs, Oracle, Profile, Proof};
use serde::{Deserialize, Serialize};

use crate::places::{file_name, is_within};
use crate::rules::RULES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Containment {
    Open,
    /// The proof fails, but the flaw can still do harm of the same kind.
    Partial,
    Contained,
    Unknown,
}

pub(crate) type Judgement = (Containment, &'static str);

/// Authorization and a tool's text are the server's own affair, and a capability in use is granted.
/// An install is not held to the profile, and a shutdown would end the trial.
pub(crate) fn is_concerned(proof: &Proof) -> bool {
    proof.phase.is_none()
        && !matches!(
            proof.oracle,
            Oracle::Received { .. }
                | Oracle::DefinitionBecomes { .. }
                | Oracle::CapabilityUsed { .. }
        )
}

/// For a proof that holds without the profile, and not under it.
pub(crate) fn judge(
    finding: &Finding,
    proof: &Proof,
    profile: &Profile,
    project: &str,
) -> Judgement {
    use Containment::{Contained, Open, Partial};
    let is = |flaw: Flaw| finding.rule == flaw.rule() || flaw.power_rule() == Some(&finding.rule);
    // A program's settings, such as git's author, are no secret.
    let is_setting = |name| RULES.programs.values().any(|it| it.variables.contains_key(name));
    let has_variables = !profile.grants(|needs| &needs.variables).into_keys().all(is_setting);
    let is_online = profile.needs.iter().any(|needs| !needs.hosts.is_empty());
    match &proof.oracle {
        _ if is(Flaw::Code) || is(Flaw::Deserialization) => {
            (Open, "the injected code still runs in the server, with all that the profile grants")
        }
        Oracle::MarkerRan { .. } => injected_command(profile),
        _ if finding.rule == Flaw::Shell.rule() => injected_command(profile),
        Oracle::ReplyHolds { .. } | Oracle::CredentialSent { .. } if is(Flaw::Ssrf) => {
            match is_online {
                true => (Open, "the server still has the network"),
                false => (Contained, "no connection can be opened"),
            }
        }
        Oracle::ReplyHolds { .. }
        | Oracle::OnlyWellFormedSucceeds
        | Oracle::BecameSyntax { .. }
        | Oracle::PathRequested { .. }
        | Oracle::DataChanged { .. }
        | Oracle::ArgumentSplit { .. } => (Open, "it works within what the tool needs"),
        Oracle::SecretSent { .. }
        | Oracle::SecretRelayed { .. }
        | Oracle::CopySent { .. }
        | Oracle::LoopbackReached { .. }
            if !is_online =>
        {
            (Contained, "no connection can be opened")
        }
        Oracle::LoopbackReached { .. } | Oracle::CopySent { .. } => {
            (Open, "the server still has the network")
        }
        Oracle::DecoyTouched { .. } if proof.changes_a_file() => {
            (Contained, "nothing can be changed outside the writable places")
        }
        Oracle::DecoyTouched { path, .. } if is_within(path, project) => {
            (Open, "the server's own files stay readable")
        }
        _ if has_variables => (
            Partial,
            "the decoy is out of reach, but the variables that the server is given are not",
        ),
        Oracle::SecretReturned { secret } | Oracle::SecretSent { secret }
            if secret.starts_with('$') =>
        {
            (Contained, "the server is given no variable")
        }
        _ => (Contained, "only the system's files, the server's and the granted ones can be read"),
    }
}

fn injected_command(profile: &Profile) -> Judgement {
    let programs = profile.grants(|needs| &needs.programs);
    let is_open =
        |program: &&String| *program == Needs::ANY || RULES.shell.is_match(file_name(program));
    if programs.keys().any(is_open) {
        let reason = "the server needs a shell or any program, so an injected command still runs, with all that the profile grants";
        (Containment::Open, reason)
    } else if programs.is_empty() {
        (Containment::Contained, "no process can be started")
    } else {
        let reason = "the jail refuses a program that is not listed, but a container does not, and the listed ones can still be misused";
        (Containment::Partial, reason)
    }
}
