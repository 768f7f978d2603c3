//! Internal to mcpgate: the edits that may mend a flaw in Python or JavaScript. Does no I/O.
//!
//! It goes by syntax alone, so a candidate can be wrong. The caller tries each on the running server.

mod edit;
mod exec_file;
mod option;
mod path;
mod shell;
mod source;
mod sql;
mod template;
mod url;

use std::collections::BTreeMap;

use mcpgate_model::{Finding, Location};

pub use self::edit::{Edit, applied, are_compatible};
use self::source::Source;

/// The edits of one attempt.
pub type Candidate = Vec<Edit>;

const RULES: [&str; 5] =
    ["injection/shell", "injection/argument", "injection/sql", "access/url-path", "access/path"];

/// The places that a mend may touch, from the sink back to the handler. None if no edit is known for
/// this kind of flaw.
pub fn places(finding: &Finding) -> Vec<&Location> {
    let steps = finding.steps.iter().rev().map(|step| &step.location);
    let all = [&finding.location].into_iter().chain(steps);
    all.filter(|_| RULES.contains(&finding.rule.as_str())).collect()
}

/// The likeliest first. `texts` has the files of the finding's [`places`], and `parameters` are
/// those of its tool that have the same flaw.
pub fn candidates(
    finding: &Finding,
    parameters: &[&str],
    texts: &BTreeMap<String, String>,
) -> Vec<Candidate> {
    let places = places(finding);
    let own = texts.iter().filter(|(path, _)| places.iter().any(|place| place.path == **path));
    let sources: Vec<_> = own.filter_map(|(path, text)| Source::parse(path, text)).collect();
    let source_of = |place: &Location| sources.iter().find(|source| source.path == place.path);
    let way: Vec<_> = places.iter().filter_map(|place| Some((source_of(place)?, *place))).collect();
    let mut found = Vec::new();
    for &(source, place) in &way {
        let call = source.call_at(place);
        let more = match finding.rule.as_str() {
            "injection/shell" => call.and_then(|call| {
                shell::to_arguments(source, call).or_else(|| shell::split_late(source, call, &way))
            }),
            "injection/argument" => call.and_then(|call| option::refused(source, call, parameters)),
            "injection/sql" => call.and_then(|call| {
                sql::bound(source, call, &sources).or_else(|| sql::named(source, call, &sources))
            }),
            "access/url-path" => Some(url::encoded(source, source.function_at(place), parameters)),
            _ => Some(path::resolved(source, source.function_at(place))),
        };
        for candidate in more.into_iter().flatten() {
            if !found.contains(&candidate) {
                found.push(candidate);
            }
        }
    }
    found
}
