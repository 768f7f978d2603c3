//! Finds the operator's credential in a request.

use mcpgate_model::Event;

use crate::secrets::encodings;

/// Each header and query parameter, by name.
pub(crate) fn fields(event: &Event) -> Vec<(&str, &str)> {
    let Event::Http { url, headers, .. } = event else { return Vec::new() };
    let query =
        url.split_once('?').map_or("", |it| it.1).split('&').filter_map(|it| it.split_once('='));
    headers.iter().filter_map(|header| header.split_once(": ")).chain(query).collect()
}

/// The name of the field that holds one of them, plain or in base64.
pub(crate) fn holder<'a>(event: &'a Event, credentials: &[String]) -> Option<&'a str> {
    let spellings: Vec<_> =
        credentials.iter().flat_map(|it| encodings(it)).chain(credentials.to_vec()).collect();
    let holds = |(_, value): &(&str, &str)| spellings.iter().any(|it| value.contains(it));
    fields(event).into_iter().find(holds).map(|(name, _)| name)
}
