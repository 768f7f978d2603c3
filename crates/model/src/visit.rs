use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Call;

crate::word_enum! {
    /// The tokens that the decoy issuer makes. A server must refuse all but the valid one.
    TokenKind {
        Valid = "valid",
        Expired = "expired",
        WrongAudience = "wrong-audience",
        WrongKey = "wrong-key",
        Unsigned = "unsigned",
    }
}

/// Where the value of a caller's header comes from. The value itself never reaches a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Credential {
    /// All the headers of one of the user's personas.
    Persona { name: String },
    /// The value of one of the server's own variables.
    Variable { name: String, header: String },
    /// A value that nobody issued.
    MadeUp { header: String },
    /// A bearer token from the decoy issuer.
    Token { token: TokenKind },
}

/// Who sends a request to an HTTP server. The default is an anonymous caller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Caller {
    /// Of two that fill one header, the later counts.
    pub credentials: Vec<Credential>,
    /// The name in `Host`, when it is not the server's own.
    pub host: Option<String>,
    /// The name in `Origin`, when one is sent.
    pub origin: Option<String>,
    /// Whether it starts with `initialize`, although the server also speaks without sessions.
    pub legacy: bool,
    /// Whether it sends the session id of the visit before its own.
    pub borrows_session: bool,
}

crate::word_enum! {
    /// What a server does for a caller.
    Reception {
        Refuses = "refuses",
        /// The tool gives its result.
        Answers = "answers",
        /// The tool runs a program, or uses a file or the network.
        Acts = "acts",
        /// The tool sends a credential from the server's environment upstream.
        SpendsSecret = "spends_secret",
        /// The tool sends the caller's credential upstream.
        PassesOn = "passes_on",
        /// It lists its tools.
        Lists = "lists",
        /// It answers 401, and has no usable resource metadata.
        ChallengesBlindly = "challenges_blindly",
        /// The ids of its sessions can be told from one another's.
        NumbersSessions = "numbers_sessions",
    }
}

/// One step of a proof about authorization, on a connection of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Visit {
    pub caller: Caller,
    /// Null when the caller only asks for the list of tools.
    pub call: Option<Call>,
    /// Whether the tool is in this caller's list. Null when that does not matter.
    pub listed: Option<bool>,
    pub reception: Reception,
    /// Whether it shows how the server behaves rightly, for comparison.
    pub is_control: bool,
}

impl fmt::Display for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Persona { name } => write!(formatter, "persona `{name}`"),
            Self::Variable { name, header } => write!(formatter, "`${name}` in `{header}`"),
            Self::MadeUp { header } => write!(formatter, "a made-up `{header}`"),
            Self::Token { token } => formatter.write_str(match token {
                TokenKind::Valid => "a valid token",
                TokenKind::Expired => "an expired token",
                TokenKind::WrongAudience => "a token for another audience",
                TokenKind::WrongKey => "a token signed with the wrong key",
                TokenKind::Unsigned => "an unsigned token",
            }),
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let credentials: Vec<_> = self.credentials.iter().map(Credential::to_string).collect();
        let who =
            if credentials.is_empty() { "anonymous".into() } else { credentials.join(" and ") };
        let session = match (self.borrows_session, self.legacy) {
            (true, _) => Some("with that session's id".to_owned()),
            (false, true) => Some("after `initialize`".to_owned()),
            (false, false) => None,
        };
        let host = self.host.iter().map(|name| format!("Host {name}"));
        let origin = self.origin.iter().map(|name| format!("Origin {name}"));
        let parts: Vec<_> = [who].into_iter().chain(host).chain(origin).chain(session).collect();
        formatter.write_str(&parts.join(", "))
    }
}

/// One line. The names and arguments in it may be the server's: escape it before showing it.
impl fmt::Display for Visit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let control = if self.is_control { "(control) " } else { "" };
        let listing = match self.listed {
            Some(true) => "listed, ",
            Some(false) => "not listed, ",
            None => "",
        };
        let reception = match self.reception {
            Reception::Refuses => "refused",
            Reception::Answers | Reception::Acts => "ran",
            Reception::SpendsSecret => "ran with the operator's secret",
            Reception::PassesOn => "credential sent upstream",
            Reception::Lists => "answered",
            Reception::ChallengesBlindly => "401 without metadata",
            Reception::NumbersSessions => "session ids alike",
        };
        write!(formatter, "{control}{} [{listing}{reception}]: ", self.caller)?;
        match &self.call {
            Some(call) => write!(formatter, "{} {}", call.name, call.arguments),
            None => formatter.write_str("tools/list"),
        }
    }
}
