//! Published advisories for a server and its dependencies, from a folder or a service in OSV's format.

mod folder;
mod record;
mod service;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{
    Component, Evidence, Finding, Gap, GapCode, Location, Server, Severity, UsageError,
};

use self::folder::Folder;
use self::record::Record;
use self::service::Service;

const MAX_NAMED: usize = 10;

/// Where the user has asked to have them looked up.
#[derive(Clone, Debug)]
pub struct Advisories(Arc<Source>);

#[derive(Debug)]
enum Source {
    Folder(Folder),
    Service(Service),
}

impl Advisories {
    pub fn open(given: &str) -> Result<Self, UsageError> {
        let source = match given.contains("://") {
            true => Service::new(given).map(Source::Service),
            false => Folder::read(Path::new(given)).map(Source::Folder),
        };
        let refuse = |cause| {
            UsageError(format!(
                "`--advisories` takes a folder of OSV records, or the URL of the OSV service: {cause}"
            ))
        };
        source.map(|it| Self(it.into())).map_err(refuse)
    }

    /// Adds the findings on the server's components.
    pub async fn check(&self, server: &mut Server, rules: &Rules) {
        let unchecked = |cause: &str| {
            Gap::new(
                GapCode::AdvisoriesUnchecked,
                format!("advisories were not looked up: {cause}"),
            )
        };
        let components = &server.components;
        if components.iter().all(|it| it.is_server) {
            server.gaps.push(unchecked(
                "no dependency is installed or locked; commit a lock file, or use `--install`",
            ));
        }
        let found = match &*self.0 {
            Source::Folder(folder) => {
                let own = BTreeSet::from_iter(components.iter().map(|it| it.ecosystem.as_str()));
                let missing = own.into_iter().filter(|it| !folder.covers(it));
                server.gaps.extend(
                    missing.map(|it| unchecked(&format!("the folder has no record for {it}"))),
                );
                components.iter().map(|it| folder.about(it)).collect()
            }
            Source::Service(service) => service.about(components).await.unwrap_or_else(|cause| {
                server.gaps.push(unchecked(&cause));
                Vec::new()
            }),
        };
        let entry = server.tools.iter().find_map(|tool| tool.location.as_ref());
        let place = Location::file(entry.map_or(".", |it| &it.path));
        for (component, records) in components.iter().zip(found) {
            let findings = findings(component, distinct(records)).into_iter();
            server.findings.extend(findings.filter_map(|(rule, severity, subject, message)| {
                let finding = Finding::new(
                    rules.get(rule)?,
                    severity,
                    Evidence::Pattern,
                    place.clone(),
                    message,
                );
                Some(Finding { subject, ..finding })
            }));
        }
    }
}

/// Several databases publish one flaw. The record with a rating stands for the others.
fn distinct(mut records: Vec<Arc<Record>>) -> Vec<Arc<Record>> {
    records.retain(|record| record.withdrawn.is_none());
    records.sort_by_cached_key(|record| (record.rating().is_none(), record.id.clone()));
    let mut seen = BTreeSet::new();
    records.retain(|record| {
        let is_new = record.names().all(|name| !seen.contains(name));
        seen.extend(record.names().map(str::to_owned));
        is_new
    });
    records
}

/// Each as its rule, severity, subject and message. That a dependency has a flaw does not show that
/// the server can reach it, so only the server's own, and malware, can block.
fn findings(
    component: &Component,
    records: Vec<Arc<Record>>,
) -> Vec<(&'static str, Severity, String, String)> {
    let Component { name, version, is_server, loaded, .. } = component;
    let rating =
        |record: &Arc<Record>| record.rating().unwrap_or(Severity::High).min(Severity::High);
    let run = match loaded {
        Some(true) => "which the run loaded",
        Some(false) => "which the run did not load",
        None => "of which it is not known whether it is loaded",
    };
    let who = match is_server {
        true => format!("The server, `{name}` {version},"),
        false => format!("The dependency `{name}` {version}, {run},"),
    };
    let (alone, together): (Vec<_>, Vec<_>) =
        records.iter().partition(|it| *is_server || it.is_malware());
    let one = |record: &Arc<Record>| {
        let (rule, severity, verb) = match record.is_malware() {
            true => ("advisory/malware", Severity::High, "is published as malware"),
            false => ("advisory/server", rating(record), "has a published flaw"),
        };
        (
            rule,
            severity,
            format!("{name} {}", record.id),
            format!("{who} {verb}: {}.", record.outline(component)),
        )
    };
    let mut all: Vec<_> = alone.into_iter().map(one).collect();
    if let Some(worst) = together.iter().map(|it| rating(it)).max() {
        let ceiling = if *loaded == Some(false) { Severity::Low } else { Severity::Medium };
        let ids: Vec<_> = together.iter().map(|it| it.id.as_str()).collect();
        let mut named: Vec<_> =
            together.iter().take(MAX_NAMED).map(|it| it.outline(component)).collect();
        named
            .extend((ids.len() > MAX_NAMED).then(|| format!("and {} more", ids.len() - MAX_NAMED)));
        let message = format!("{who} is affected by {}.", named.join("; "));
        all.push((
            "advisory/dependency",
            worst.min(ceiling),
            format!("{name} {}", ids.join(" ")),
            message,
        ));
    }
    all
}
