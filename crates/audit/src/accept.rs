//! Findings that a maintainer has accepted, one by one.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use mcpgate_model::{Acceptance, Finding, Gap, GapCode, Server, Severity, Status};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const ID_DIGITS: usize = 16;

/// An `[[accept]]` table of the config.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Accept {
    #[serde(deserialize_with = "id")]
    id: String,
    #[serde(deserialize_with = "reason")]
    reason: String,
    /// As `YYYY-MM-DD`.
    #[serde(default, deserialize_with = "day")]
    expires: Option<String>,
    /// The highest that it covers. Without it, no change may raise the finding.
    severity: Option<Severity>,
}

fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?.trim().to_ascii_lowercase();
    if id.len() == ID_DIGITS && id.chars().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(id);
    }
    Err(D::Error::custom(format!(
        "`{id}` is not the id of one finding; copy its {ID_DIGITS} digits from the report"
    )))
}

fn reason<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match String::deserialize(deserializer)?.trim() {
        "" => Err(D::Error::custom("`reason` must say why the finding is accepted")),
        reason => Ok(reason.to_owned()),
    }
}

/// TOML has dates of its own, and people quote them as often as not.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    let day = text.get(..10).and_then(|day| day.parse::<Date>().ok());
    let expected = || format!("`expires` is `{text}`: expected a day, such as 2027-03-31");
    day.map(|day| Some(day.to_string())).ok_or_else(|| D::Error::custom(expected()))
}

/// `earlier` holds the base's findings, if there is one.
pub(crate) fn apply(all: &[Accept], server: &mut Server, earlier: &[Finding]) {
    let today = jiff::Timestamp::now().to_zoned(TimeZone::UTC).date().to_string();
    all.iter().for_each(|accept| accept.apply(server, earlier, &today));
}

impl Accept {
    fn apply(&self, server: &mut Server, earlier: &[Finding], today: &str) {
        let Some(finding) = server.findings.iter_mut().find(|finding| finding.id == self.id) else {
            return;
        };
        // What is new under an id that the base has is a raised finding, or a twin that took its id.
        let known = earlier.iter().find(|old| old.id == self.id && finding.status == Status::New);
        let is_covered = match self.severity {
            Some(limit) => {
                finding.severity <= limit && known.is_none_or(|old| old.severity < finding.severity)
            }
            None => known.is_none(),
        };
        if !is_covered {
            let message = format!(
                "the acceptance of {} does not cover what it has become: a higher severity needs a `severity` in the `[[accept]]`, and a second sink an acceptance of its own",
                self.id
            );
            server.gaps.push(Gap::new(GapCode::AcceptanceOutgrown, message));
            return;
        }
        if let Some(day) = self.expires.as_ref().filter(|day| day.as_str() < today) {
            let message = format!(
                "the acceptance of {} ({}) expired on {day}, so it no longer applies; fix the finding or renew it",
                self.id, finding.rule
            );
            server.gaps.push(Gap::new(GapCode::AcceptanceExpired, message));
            return;
        }
        finding.status = Status::Accepted;
        finding.acceptance =
            Some(Acceptance { reason: self.reason.clone(), expires: self.expires.clone() });
    }

    /// A warning, if none of the servers that it could be meant for has its finding.
    pub(crate) fn staleness(&self, servers: &[Server]) -> Option<Gap> {
        let mut findings = servers.iter().flat_map(|server| &server.findings);
        let message = format!(
            "the config accepts {}, which is no finding of this audit; if that was fixed, remove the stale `[[accept]]`",
            self.id
        );
        (!findings.any(|finding| finding.id == self.id))
            .then(|| Gap::new(GapCode::AcceptanceUnused, message))
    }
}
