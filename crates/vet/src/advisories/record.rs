//! One advisory in OSV's format, and which releases it is about.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use mcpgate_model::{Component, Severity};
use pep508_rs::pep440_rs;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub(super) struct Record {
    pub(super) id: String,
    pub(super) withdrawn: Option<String>,
    summary: Option<String>,
    aliases: Option<Vec<String>>,
    severity: Option<Vec<Score>>,
    database_specific: Option<Rated>,
    affected: Option<Vec<Affected>>,
}

#[derive(Debug, Deserialize)]
struct Score {
    score: String,
}

#[derive(Debug, Deserialize)]
struct Rated {
    severity: Option<Value>,
}

#[derive(Debug, Deserialize)]
struct Affected {
    package: Option<Package>,
    versions: Option<Vec<String>>,
    ranges: Option<Vec<Range>>,
}

#[derive(Debug, Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

#[derive(Debug, Deserialize)]
struct Range {
    r#type: String,
    /// Each has one key, such as `introduced`, with a version.
    events: Vec<BTreeMap<String, String>>,
}

/// PyPI takes `A.b_c` for `a-b-c`.
pub(super) fn key(ecosystem: &str, name: &str) -> (String, String) {
    let python = || name.to_lowercase().replace(['_', '.'], "-");
    (ecosystem.to_owned(), if ecosystem == "PyPI" { python() } else { name.to_owned() })
}

/// `None` if one of them is no version.
fn compare(ecosystem: &str, left: &str, right: &str) -> Option<Ordering> {
    fn parsed<T: std::str::FromStr + Ord>(left: &str, right: &str) -> Option<Ordering> {
        Some(left.parse::<T>().ok()?.cmp(&right.parse().ok()?))
    }
    match ecosystem {
        _ if left == "0" || right == "0" => Some((left != "0").cmp(&(right != "0"))),
        "PyPI" => parsed::<pep440_rs::Version>(left, right),
        _ => parsed::<js_semver::Version>(left, right),
    }
}

impl Range {
    fn events(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.events.iter().flatten().filter(|_| self.r#type != "GIT");
        all.map(|(kind, version)| (kind.as_str(), version.as_str()))
    }

    /// The events come in any order. The last that the version has passed decides.
    fn holds(&self, Component { ecosystem, version, .. }: &Component) -> bool {
        let is_passed = |(kind, at): &(&str, &str)| match (*kind, compare(ecosystem, at, version)) {
            ("introduced" | "fixed", Some(order)) => order.is_le(),
            ("last_affected", Some(order)) => order.is_lt(),
            _ => false,
        };
        let rank =
            |kind: &str| ["fixed", "introduced", "last_affected"].iter().position(|it| *it == kind);
        let last = self.events().filter(is_passed).max_by(|left, right| {
            let order = compare(ecosystem, left.1, right.1).unwrap_or(Ordering::Equal);
            order.then(rank(left.0).cmp(&rank(right.0)))
        });
        last.is_some_and(|(kind, _)| kind == "introduced")
    }
}

impl Record {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(self.aliases.iter().flatten()).map(String::as_str)
    }

    pub(super) fn is_malware(&self) -> bool {
        self.names().any(|name| name.starts_with("MAL-"))
    }

    pub(super) fn packages(&self) -> impl Iterator<Item = (String, String)> {
        let named = self.affected.iter().flatten().filter_map(|it| it.package.as_ref());
        named.map(|it| key(&it.ecosystem, &it.name))
    }

    fn about(&self, component: &Component) -> impl Iterator<Item = &Affected> {
        let wanted = key(&component.ecosystem, &component.name);
        let is_it = move |it: &Package| key(&it.ecosystem, &it.name) == wanted;
        self.affected.iter().flatten().filter(move |it| it.package.as_ref().is_some_and(&is_it))
    }

    pub(super) fn affects(&self, component: &Component) -> bool {
        let Component { ecosystem, version, .. } = component;
        let is_same =
            |it: &String| it == version || compare(ecosystem, it, version) == Some(Ordering::Equal);
        self.about(component).any(|it| {
            it.versions.iter().flatten().any(is_same)
                || it.ranges.iter().flatten().any(|it| it.holds(component))
        })
    }

    /// Its database's word, or else its CVSS score.
    pub(super) fn rating(&self) -> Option<Severity> {
        let word = self.database_specific.as_ref().and_then(|it| it.severity.as_ref()?.as_str());
        let stated =
            word.and_then(|it| it.to_lowercase().replace("moderate", "medium").parse().ok());
        let scores =
            self.severity.iter().flatten().filter_map(|it| it.score.parse::<cvss::Cvss>().ok());
        stated.or(scores.map(|it| it.severity().as_str().parse().unwrap_or(Severity::Low)).max())
    }

    /// Its id, rating and summary, and the next release that has the fix.
    pub(super) fn outline(&self, component: &Component) -> String {
        let order = |left: &str, right: &str| {
            compare(&component.ecosystem, left, right).unwrap_or(Ordering::Equal)
        };
        let events =
            self.about(component).flat_map(|it| it.ranges.iter().flatten()).flat_map(Range::events);
        let fixes =
            events.filter(|(kind, at)| *kind == "fixed" && order(at, &component.version).is_gt());
        let fix = fixes
            .min_by(|left, right| order(left.1, right.1))
            .map(|(_, at)| format!("fixed in {at:.50}"));
        let cve = self
            .names()
            .skip(1)
            .find(|name| name.starts_with("CVE-"))
            .map(|it| format!("{it:.30}"));
        let rating = self.rating().map_or("unrated", Severity::as_str).to_owned();
        let facts: Vec<_> = cve.into_iter().chain([rating]).chain(fix).collect();
        let summary =
            self.summary.as_ref().map(|it| format!(" \"{:.200}\"", it.trim())).unwrap_or_default();
        format!("{:.50} ({}){summary}", self.id, facts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_range_is_read_in_the_order_of_its_ecosystem() {
        let events = json!([{"introduced": "2.0.0"}, {"last_affected": "2.1.0"}, {"introduced": "0"}, {"fixed": "1.10.0"}]);
        for (ecosystem, name, inside, outside) in [
            (
                "npm",
                "a.b",
                ["1.9.0", "1.10.0-rc.1", "2.0.0", "2.1.0", "3.0.0"],
                ["1.10.0", "2.0.0-rc.1", "2.1.1"],
            ),
            (
                "PyPI",
                "A_B",
                ["1.9", "1.10.0rc1", "2", "2.1", "3.0"],
                ["1.10", "2.0.0.dev1", "2.1.0.post1"],
            ),
        ] {
            let ranges = json!([{"type": "ECOSYSTEM", "events": events}, {"type": "GIT", "events": [{"introduced": "0"}]}]);
            let affected = json!({"package": {"ecosystem": ecosystem, "name": "a.b"}, "ranges": ranges, "versions": ["3.0.0"]});
            let record: Record =
                from_value(json!({"id": "TEST-1", "affected": [affected]})).unwrap();
            let release = |version: &str| Component {
                ecosystem: ecosystem.into(),
                name: name.into(),
                version: version.into(),
                is_server: false,
                loaded: None,
            };
            inside.iter().for_each(|it| assert!(record.affects(&release(it)), "{ecosystem} {it}"));
            outside
                .iter()
                .for_each(|it| assert!(!record.affects(&release(it)), "{ecosystem} {it}"));
            assert_eq!(record.outline(&release(inside[0])), "TEST-1 (unrated, fixed in 1.10.0)");
        }
    }

    #[test]
    fn a_rating_is_the_database_s_word_or_comes_from_the_score() {
        let score =
            json!([{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}]);
        let rating = |record| from_value::<Record>(record).unwrap().rating();
        assert_eq!(rating(json!({"id": "", "severity": score})), Some(Severity::Critical));
        let worded =
            json!({"id": "", "severity": score, "database_specific": {"severity": "MODERATE"}});
        assert_eq!(rating(worded), Some(Severity::Medium));
    }
}
