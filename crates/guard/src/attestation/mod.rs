//! Signed clearance documents, in the format of ATSA 1.0 (attested tool-server admission).
//!
//! A `key` signs a `document`. A host reads one from a `source`, and its `admission` is decided
//! against the host's own `trust` root.

mod admission;
mod canonical;
mod document;
mod key;
mod source;
#[cfg(test)]
mod tests;
mod trust;

use std::path::Path;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub use self::admission::{Admitted, Demand, Rejection, verify};
pub use self::document::{Claims, is_document, sign};
pub use self::key::Signer;
pub(crate) use self::source::is_url;
pub use self::source::{origin_of, read};
pub use self::trust::{Enrolment, Grant, Level, TrustRoot};
use crate::refusal::{Reason, Refusal};

/// Where a server's origin serves its document.
pub const WELL_KNOWN: &str = "/.well-known/mcp-attestation";
/// Holds the private key in CI.
pub const KEY_VARIABLE: &str = "MCPGATE_SIGNING_KEY";

/// Names the file or the URL, and the cause. It never holds any part of a private key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Reads a time with its offset, or a day, which stands for its start in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, Error> {
    let day = || {
        let day: Date = text.parse().ok().filter(|_| text.len() == "YYYY-MM-DD".len())?;
        Some(day.to_zoned(TimeZone::UTC).ok()?.timestamp())
    };
    text.parse().ok().or_else(day).ok_or_else(|| {
        Error(format!("`{text}` is not a time, such as 2027-03-31 or 2027-03-31T12:00:00Z"))
    })
}

/// Where a file's temporary twin goes, so that a rename can put it in place.
fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        Reason::Unattested(rejection.reason).because(rejection.detail)
    }
}
