//! Checks of the text that a server shows to a model.
//!
//! A string is revealed, cut into sentences, and marked with concepts. Signs are patterns over those
//! marks. A classifier scores the sentences of a definition in which no sign is found.

mod checker;
mod classifier;
mod encoded;
mod gate;
mod job;
mod lexicon;
mod listing;
mod mentions;
mod names;
mod pattern;
mod reveal;
mod sentence;
mod signs;
mod token;
mod verdict;
mod warning;

use std::sync::LazyLock;

use mcpgate_model::Finding;

pub use checker::{Checker, Passage};
pub use classifier::{Classifier, Features};
pub use listing::Listing;

use mcpgate_core_analysis::Rules;

static EMBEDDED: LazyLock<Checker> = LazyLock::new(|| {
    let words = [mcpgate_data::METADATA_ENGLISH, mcpgate_data::METADATA_LANGUAGES];
    let mut checker = Checker::new(&words, mcpgate_data::METADATA_SIGNS)
        .expect("the tests load the embedded words and signs");
    checker.classifier = Classifier::from_static(mcpgate_data::METADATA_WEIGHTS);
    checker
});

/// Judges every string of a server's definitions and instructions. `neighbours` are the other
/// servers of the same client. The caller gives each finding its location.
pub fn check_listing(listing: &Listing, neighbours: &[&Listing], rules: &Rules) -> Vec<Finding> {
    EMBEDDED.check_listing(listing, neighbours, rules)
}

/// Judges text that a tool, prompt or resource returned. Such text is often full of honest
/// instructions, so only clear attacks count. The caller sets the entry point and the location.
pub fn check_reply(text: &str, listing: &Listing, rules: &Rules) -> Vec<Finding> {
    EMBEDDED.check_reply(text, listing, rules)
}
