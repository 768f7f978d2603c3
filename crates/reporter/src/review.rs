//! The model review, worded once for the formats that show it. What is returned is not yet inert.

use mcpgate_model::{Proposals, Review, Server};

use crate::wording::{self, counted, shortened};

const MAX_PASSAGE: usize = 2000;
const MAX_NAME: usize = 100;

/// Something that the model wrote, which every format sets apart as a quote.
pub(crate) struct Passage {
    pub(crate) label: String,
    pub(crate) text: String,
}

/// Our own account of what was done.
pub(crate) fn facts(review: &Review) -> String {
    let model = shortened(&review.model, MAX_NAME);
    let requests = counted(review.requests as usize, "request");
    let sequences = review.sequences.as_ref().map(|Proposals { proposed, dropped, confirmed }| {
        let proposed = counted(*proposed, "call sequence");
        format!(" It proposed {proposed}: {dropped} dropped, {confirmed} confirmed in the jail.")
    });
    format!("`{model}` got {requests}.{}", sequences.unwrap_or_default())
}

pub(crate) fn passages(server: &Server, review: &Review) -> Vec<Passage> {
    let summary = review.summary.iter().map(|text| ("Summary".to_owned(), text));
    let remedies = review.remedies.iter().filter_map(|remedy| {
        let finding = server.findings.iter().find(|finding| finding.id == remedy.finding)?;
        let place = wording::place(server, &finding.location);
        Some((format!("Remedy for `{}` at `{place}`", finding.rule), &remedy.text))
    });
    let passage = |(what, text): (String, &String)| Passage {
        label: format!("{}, model-written and unchecked", shortened(&what, wording::MAX_LINE)),
        text: shortened(text, MAX_PASSAGE),
    };
    summary.chain(remedies).map(passage).collect()
}
