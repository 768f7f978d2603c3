//! What a report must not show of an entry, a URL or the user's own command.

use mcpgate_project::dummies;
use mcpgate_project::setup::Setup;
use mcpgate_project::target::Target;
use mcpgate_secrets::Mask;

use super::doubts::{self, Shown};
use super::entry::{Entry, Word};
use super::launch::{self, Launch};
use super::secrets::take_out;

/// Its secrets were taken out as it was read, so this is for what may be one all the same.
pub(crate) fn entry_mask(entry: &Entry, launch: &Launch) -> Mask {
    let words: Vec<_> = entry.command.iter().map(|word| word.text.as_str()).collect();
    let mut all = doubts::in_words(&words, Shown::Word);
    all.extend(entry.url.iter().flat_map(|url| doubts::in_url(&url.text)));
    let quoted = entry.secrets.iter().map(|secret| ("", &secret.place.text));
    let values = entry.variables.iter().map(|(name, value)| (name.as_str(), value)).chain(quoted);
    all.extend(values.flat_map(|(name, value)| doubts::in_value(name, value, Shown::Word)));
    all.retain(|text| !is_named(text, launch) && *text != entry.name.text);
    Mask::starring(all)
}

/// The URL as a report shows it, and all that was left out of it.
pub(crate) fn url_mask(url: &str) -> (String, Mask) {
    let (masked, taken) = take_out("", url);
    let doubts = doubts::in_url(&masked);
    let mask = Mask::starring(taken.into_iter().map(|it| it.value).chain(doubts));
    (mask.applied(&masked), mask)
}

/// A replay and a hardened deployment start the server from the report, so of the user's own words
/// more is shown than of a config's. `values` are the user's variables and URL.
pub fn secrets_given(setup: &Setup, values: impl Iterator<Item = String>) -> Vec<String> {
    let (mut all, mut entry) = (Vec::new(), Entry::default());
    let before = [""].into_iter().chain(setup.words.iter().map(String::as_str));
    for (before, word) in before.zip(&setup.words) {
        let is_value = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
        let (text, taken) = take_out(if is_value { before } else { "" }, word);
        all.extend(taken.into_iter().map(|it| it.value));
        entry.command.push(Word { text, ..Word::default() });
    }
    let words: Vec<_> = entry.command.iter().map(|word| word.text.as_str()).collect();
    all.extend(doubts::in_words(&words, Shown::Phrase));
    // A package's words are only its arguments.
    if matches!(setup.target, Target::Folder(_)) {
        let (launch, _) = launch::launch_of(&entry);
        all.retain(|text| !is_named(text, &launch));
    }
    for value in values {
        let parts = take_out("", &value).1.into_iter().map(|it| it.value);
        all.extend(parts.filter(|part| *part != value));
    }
    all.retain(|text| !text.contains(&dummies::dummy_value("")));
    all
}

fn is_named(text: &str, launch: &Launch) -> bool {
    let names = launch.named.iter().chain(&launch.folders);
    names
        .filter(|name| !name.contains("://") && !name.contains(' '))
        .any(|name| name.contains(text))
}
