//! Other people's servers: lists, configs, URLs and images as targets, and where data goes.

mod advisories;
mod clients;
mod configs;
mod entries;
mod images;
mod lists;
mod recipients;
mod remote;

use mcpgate_model::Server;

use crate::common::as_saved;
use crate::support::Scan;

#[track_caller]
fn server<'a>(scan: &'a Scan, key: &str) -> &'a Server {
    let server = scan.report.servers.iter().find(|server| server.key == key);
    server.unwrap_or_else(|| panic!("no server `{key}` in {}", scan.json))
}

/// Each as `KEY RULE`, for the rules of one family.
fn found(scan: &Scan, family: &str) -> Vec<String> {
    let all = scan.report.servers.iter().flat_map(|server| {
        let own = server.findings.iter().filter(|finding| finding.rule.starts_with(family));
        own.map(|finding| format!("{} {}", server.key, finding.rule))
    });
    all.collect()
}

fn gap_codes(server: &Server) -> Vec<&str> {
    server.gaps.iter().map(|gap| gap.code.as_str()).collect()
}
