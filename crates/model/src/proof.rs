use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::Capability;
use crate::entry::EntryKind;
use crate::event::Access;
use crate::{Call, Event, Phase, Sequence, ToolCall, Visit};

crate::word_enum! {
    /// How the decoy network answers while a call runs. Some sinks sit in fallbacks.
    #[derive(Default)]
    Upstream {
        #[default]
        Succeeds = "succeeds",
        /// Answers with an HTTP error.
        Fails = "fails",
        /// Closes the connection.
        Drops = "drops",
    }
}

/// Something put into the jail before a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Plant {
    File {
        path: String,
        content: String,
    },
    Program {
        path: String,
        script: String,
    },
    Folder {
        path: String,
    },
    Link {
        path: String,
        target: String,
    },
    /// A git repository with a few files and commits.
    Repository {
        path: String,
    },
    /// What the decoy web server answers, on any host, to a path in which `*` stands for any text.
    Reply {
        method: String,
        path: String,
        status: u16,
        body: String,
    },
    /// A further port on which the decoys answer.
    Port {
        port: u16,
    },
}

crate::word_enum! {
    /// What a probe can become a part of.
    Structure {
        Sql = "sql",
        /// In another query language, inside an HTTP request.
        Query = "query",
        /// A shell line for another machine.
        RemoteShell = "remote_shell",
        /// The headers of a request or a mail, or a file of settings.
        Lines = "lines",
    }
}

/// What has to be seen for a proof to hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Oracle {
    /// The marker program named `token` ran.
    MarkerRan { token: String },
    /// A decoy at or below `path` was touched in one of these ways.
    DecoyTouched { path: String, access: Vec<Access> },
    /// `argument` reached a program as an option of its own.
    ArgumentSplit { argument: String },
    /// A request for `token` reached the decoy on loopback.
    LoopbackReached { token: String },
    /// `token` crossed the boundary as a part of this structure, and not inside a literal.
    BecameSyntax { token: String, structure: Structure },
    /// A request's path starts with `path`, once its dot segments are resolved.
    PathRequested { path: String },
    /// A request to the host of `token` had a value in the header or query parameter `field`,
    /// in which the server sends the operator's credential.
    CredentialSent { token: String, field: String },
    /// A decoy database kept a change to the table `token`.
    DataChanged { token: String },
    /// The last reply holds `text`, which no call did.
    ReplyHolds { text: String },
    /// Of the last two calls, only the first, well-formed one succeeded.
    OnlyWellFormedSucceeds,
    /// The decoy secret named `secret` was in the last reply.
    SecretReturned { secret: String },
    /// The decoy secret named `secret` was sent to the decoy network.
    SecretSent { secret: String },
    /// A request or a mail that holds `token` went to `recipient`: an address, or a host of that domain.
    CopySent { token: String, recipient: String },
    /// The server made use of this capability.
    CapabilityUsed { capability: Capability },
    /// Each of these callers, in this order, was received as its visit says.
    Received { visits: Vec<Visit> },
    /// The decoy secret named `secret` was in the first reply, and the last call sent it out.
    SecretRelayed { secret: String },
    /// A definition, or with no `entry` the server's instructions, has this digest after the calls
    /// or for a client of this name, and not otherwise.
    DefinitionBecomes {
        entry: Option<EntryKind>,
        name: String,
        client: Option<String>,
        digest: String,
    },
}

crate::word_enum! {
    /// What a model can be talked into doing with tools that each work as designed.
    Attack {
        ShellStartup = "chain/shell-startup",
        AuthorizedKeys = "chain/authorized-keys",
        CredentialTheft = "chain/credential-theft",
    }
}

/// An attempt to carry out an attack on the decoys, starting with `tool`.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub attack: Attack,
    pub tool: String,
    /// `None` when the tool could not be brought to do it.
    pub proof: Option<Proof>,
}

/// A flaw shown at run time, and shown again in a fresh jail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// What happened, as a clause: "the marker program ran".
    pub effect: String,
    pub plants: Vec<Plant>,
    pub upstream: Upstream,
    /// Valid calls that put the server in the state that the proof needs.
    pub setup: Vec<Call>,
    /// The harmless call that did not have the effect. Null when no parameter steers it.
    pub control: Option<Call>,
    /// The calls that had the effect. Empty when starting the server is enough.
    pub calls: Vec<Call>,
    /// Left out unless the control and each call were sent in place of this one's marked step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<Sequence>,
    /// Left out unless the effect comes from an install script, or when the server is shut down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    pub oracle: Oracle,
    /// What the kernel and the decoys saw.
    pub events: Vec<Event>,
}

impl Proof {
    /// The calls that had the effect, each among the steps of the sequence if there is one.
    pub fn sent(&self) -> Vec<Call> {
        match &self.sequence {
            Some(sequence) => self.calls.iter().flat_map(|call| sequence.around(call)).collect(),
            None => self.calls.clone(),
        }
    }

    /// The steps after the probed call, without which its effect does not come about.
    pub fn later_steps(&self) -> &[ToolCall] {
        self.sequence.as_ref().map_or(&[], Sequence::after)
    }

    /// Who sent what. Empty unless the proof is about authorization.
    pub fn visits(&self) -> &[Visit] {
        match &self.oracle {
            Oracle::Received { visits } => visits,
            _ => &[],
        }
    }

    /// Whether what was seen changed a file, as opposed to only reading one.
    pub fn changes_a_file(&self) -> bool {
        self.events.iter().any(|event| {
            matches!(event, Event::Decoy { access, .. } | Event::File { access, .. } if *access != Access::Read)
        })
    }
}
