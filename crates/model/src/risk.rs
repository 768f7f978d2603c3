use std::fmt;
use std::str::FromStr;

use crate::Finding;
use crate::finding::{Evidence, Status};
use crate::severity::Severity;

/// The weight of findings that takes a score half-way up its band.
const HALF_BAND_WEIGHT: u64 = 100;

/// The risk at which a gate fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Threshold {
    Level(Severity),
    Score(u8),
    Never,
}

impl Default for Threshold {
    fn default() -> Self {
        Self::Level(Severity::High)
    }
}

impl Threshold {
    /// A score of 0 means no finding, which reaches no threshold.
    pub(crate) fn is_reached_by(self, score: u8) -> bool {
        match self {
            Self::Level(severity) => score >= band(severity).0,
            Self::Score(limit) => score >= limit.max(1),
            Self::Never => false,
        }
    }

    /// Whether one critical finding reaches it, however weak the evidence.
    pub fn stops_every_critical(self) -> bool {
        self.is_reached_by(within_band(Severity::Critical, confidence(Evidence::Pattern)))
    }
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        match (word.parse(), word.parse()) {
            (Ok(severity), _) => Ok(Self::Level(severity)),
            (_, Ok(score @ 0..=100)) => Ok(Self::Score(score)),
            _ if word == "never" => Ok(Self::Never),
            _ => {
                Err("expected low, medium, high, critical, a score from 0 to 100, or never".into())
            }
        }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Level(severity) => severity.fmt(formatter),
            Self::Score(score) => score.fmt(formatter),
            Self::Never => formatter.pad("never"),
        }
    }
}

/// The lowest and highest score that a worst finding of this severity gives.
fn band(severity: Severity) -> (u8, u8) {
    match severity {
        Severity::Low => (1, 24),
        Severity::Medium => (25, 49),
        Severity::High => (50, 74),
        Severity::Critical => (75, 100),
    }
}

pub(crate) fn level(score: u8) -> Severity {
    let reached = Severity::ALL.iter().copied().filter(|&severity| score >= band(severity).0);
    reached.max().unwrap_or(Severity::Low)
}

/// The worst new finding picks the band, and the weight of all of them moves the score inside it.
/// The arithmetic is integral, so that every platform gives the same verdict.
pub(crate) fn score(findings: &[Finding]) -> u8 {
    let counted = || findings.iter().filter(|finding| finding.status == Status::New);
    let Some(worst) = counted().map(|finding| finding.severity).max() else { return 0 };
    within_band(worst, counted().map(|finding| weight(finding, worst)).sum())
}

fn within_band(worst: Severity, weight: u64) -> u8 {
    let (floor, ceiling) = band(worst);
    let width = u64::from(ceiling - floor) + 1;
    floor + (width * weight / (weight + HALF_BAND_WEIGHT)) as u8
}

/// The confidence, quartered for each step below the worst finding.
fn weight(finding: &Finding, worst: Severity) -> u64 {
    confidence(finding.evidence) >> (2 * (worst as u32 - finding.severity as u32))
}

/// In per cent.
fn confidence(evidence: Evidence) -> u64 {
    match evidence {
        Evidence::Pattern => 30,
        Evidence::Flow => 60,
        Evidence::Proven => 100,
    }
}
