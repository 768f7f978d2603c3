//! Takes out of a report's usage whatever must not be granted. A report is untrusted input.

use std::collections::BTreeSet;

use mcpgate_model::{Needs, Usage};

use crate::places::{is_plain, is_within, may_be_writable};
use crate::risks::Notes;
use crate::rules::RULES;

const MAX_NAME_BYTES: usize = 253;

pub(crate) fn screen(usage: &mut Usage, notes: &mut Notes) {
    let Notes { refused, credentials, .. } = notes;
    let mut keep = |set: &mut BTreeSet<String>, is_fit: &dyn Fn(&str) -> bool| {
        refused.extend(set.extract_if(.., |it| !is_fit(it)));
    };
    for needs in &mut usage.needs {
        credentials.extend(needs.reads.extract_if(.., |place| is_within(place, Needs::HOME)));
        keep(&mut needs.reads, &|place| place == Needs::WORKSPACE);
        keep(&mut needs.writes, &|place| may_be_writable(place) && !is_part_of_a_mount(place));
        keep(&mut needs.programs, &|it| it == Needs::ANY || is_plain(it) || is_word(it, "._-+"));
        keep(&mut needs.hosts, &|host| is_word(host.strip_prefix('$').unwrap_or(host), "._-:*[]"));
        keep(&mut needs.variables, &|name| {
            is_variable(name) && !RULES.system_variable.is_match(name)
        });
        let all = needs.writes.clone();
        needs
            .writes
            .retain(|place| !all.iter().any(|other| other != place && is_within(place, other)));
    }

    let start = &mut usage.start;
    let is_unfit = |name: &String, value: &mut String| {
        let is_place = |it| {
            is_plain(it)
                && [Needs::PROJECT, Needs::WORKSPACE].iter().any(|root| is_within(it, root))
        };
        let is_searched = name == "PYTHONPATH" && !value.contains(Needs::WORKSPACE);
        !is_variable(name)
            || RULES.system_variable.is_match(name) && !is_searched
            || !value.split([':', ',']).all(|it| is_place(it.trim_end_matches('/')))
    };
    refused.extend(start.places.extract_if(.., is_unfit).map(|(name, _)| name));
    if !is_plain(&start.folder) || !is_within(&start.folder, Needs::PROJECT) {
        refused.insert(std::mem::replace(&mut start.folder, Needs::PROJECT.into()));
    }
}

/// The workspace and the home folder are writable as a whole, or not at all.
fn is_part_of_a_mount(place: &str) -> bool {
    [Needs::WORKSPACE, Needs::HOME].iter().any(|whole| place != *whole && is_within(place, whole))
}

fn is_word(text: &str, also: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && !text.starts_with(['-', '.'])
        && text.chars().all(|it| it.is_ascii_alphanumeric() || also.contains(it))
}

fn is_variable(name: &str) -> bool {
    is_word(name, "_") && !name.starts_with(char::is_numeric)
}
