//! The kinds of sink that a parameter can steer.

crate::word_enum! {
    /// The ways in which a parameter can steer a capability. Source flows and proofs meet on these.
    Flaw {
        Shell = "shell",
        Argument = "argument",
        Code = "code",
        Deserialization = "deserialization",
        Sql = "sql",
        Path = "path",
        UrlPath = "url_path",
        Ssrf = "ssrf",
        Line = "line",
    }
}

impl Flaw {
    /// The rule that reports this flaw, unless it is the tool's stated job.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Shell => "injection/shell",
            Self::Argument => "injection/argument",
            Self::Code => "injection/code",
            Self::Deserialization => "injection/deserialization",
            Self::Sql => "injection/sql",
            Self::Path => "access/path",
            Self::UrlPath => "access/url-path",
            Self::Ssrf => "access/ssrf",
            Self::Line => "injection/line",
        }
    }

    /// The rule that reports it as power, for a tool whose stated job it is.
    pub fn power_rule(self) -> Option<&'static str> {
        match self {
            Self::Shell | Self::Argument => Some("privilege/runs-commands"),
            Self::Code => Some("privilege/runs-code"),
            Self::Sql => Some("privilege/runs-queries"),
            Self::Deserialization | Self::Path | Self::UrlPath | Self::Ssrf | Self::Line => None,
        }
    }
}
