//! Why a step was not done, and how a step says what it is busy with.

use std::fmt;

use crate::Gap;

/// Bad usage, config or target. Whatever else goes wrong is a gap in the report.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct UsageError(pub String);

impl fmt::Display for UsageError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// Hears what the audit is busy with. The text may hold a server's words.
pub type Progress<'a> = &'a dyn Fn(&str);

/// Why a step could not be done.
pub enum Failure {
    Usage(UsageError),
    Gap(Gap),
}

impl From<UsageError> for Failure {
    fn from(error: UsageError) -> Self {
        Self::Usage(error)
    }
}

impl From<Gap> for Failure {
    fn from(gap: Gap) -> Self {
        Self::Gap(gap)
    }
}

impl From<UsageError> for String {
    fn from(error: UsageError) -> Self {
        error.0
    }
}
