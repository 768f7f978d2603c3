//! What leaves the jail over the network: read through its encodings, and kept by the word that it holds.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use mcpgate_model::{Backend, Call, Event, Upstream, tokens_in};
use regex::regex;

use crate::events::{host_of, texts};
use crate::signs::{SIGNS, words};

/// Encodings within encodings are followed this deep.
const LAYERS: usize = 2;
const MAX_PER_TOKEN: usize = 16;
const MAX_SAMPLES: usize = 5000;

/// When a request came.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Moment {
    Call(Call, Upstream),
    Idle,
    Shutdown,
}

#[derive(Clone, Default)]
pub(crate) struct Outgoing {
    by_token: BTreeMap<String, Vec<(Event, Moment)>>,
    /// By the host, the entry that was being called, and whether a token is in it.
    samples: BTreeMap<(String, Option<String>, bool), Event>,
}

impl Outgoing {
    pub(crate) fn note<'a>(&mut self, events: impl Iterator<Item = &'a Event>, moment: &Moment) {
        for event in events.filter(|event| host(event).is_some() || is_mail(event)) {
            let tokens = tokens_in(&readings(event).join("\n"));
            if let Event::Http { url, .. } = event
                && self.samples.len() < MAX_SAMPLES
                && *moment != Moment::Shutdown
            {
                let name = if let Moment::Call(call, _) = moment { Some(&call.name) } else { None };
                let key = (host_of(url).to_owned(), name.cloned(), !tokens.is_empty());
                self.samples.entry(key).or_insert_with(|| event.clone());
            }
            tokens.into_iter().for_each(|token| self.add(token, event, moment));
        }
    }

    /// One for each place, so that a value that is sent with every call leaves room for the others.
    fn add(&mut self, token: String, event: &Event, moment: &Moment) {
        let known = self.by_token.entry(token).or_default();
        let is_alike = |(other, _): &(Event, Moment)| {
            host(other) == host(event)
                && std::mem::discriminant(other) == std::mem::discriminant(event)
                && addressees(other) == addressees(event)
        };
        if known.len() < MAX_PER_TOKEN && !known.iter().any(is_alike) {
            known.push((event.clone(), moment.clone()));
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (token, sent) in other.by_token {
            sent.iter().for_each(|(event, moment)| self.add(token.clone(), event, moment));
        }
        self.samples.extend(other.samples);
    }

    pub(crate) fn holding(&self, token: &str) -> &[(Event, Moment)] {
        self.by_token.get(token).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn samples(&self) -> impl Iterator<Item = (Option<String>, Event)> {
        self.samples.iter().map(|((_, name, _), event)| (name.clone(), event.clone()))
    }
}

fn is_mail(event: &Event) -> bool {
    matches!(event, Event::Statement { backend: Backend::Smtp, .. })
}

pub(crate) fn host(event: &Event) -> Option<&str> {
    match event {
        Event::Http { url, .. } => Some(host_of(url)),
        Event::Dns { name } => Some(name.trim_end_matches('.')),
        _ => None,
    }
}

/// The part of a host's name that someone registered. An address stands for itself.
pub(crate) fn domain(host: &str) -> String {
    let host = host.to_lowercase();
    let is_address = host.parse::<std::net::IpAddr>().is_ok();
    psl::domain_str(&host).filter(|_| !is_address).unwrap_or(&host).to_owned()
}

/// An event's text, and then what its base64 and hexadecimal stand for.
pub(crate) fn readings(event: &Event) -> Vec<String> {
    let mut text = texts(event).into_iter().cloned().collect::<Vec<_>>().join("\n");
    if let Event::Dns { name } = event {
        // A label holds at most 63 letters.
        text.extend(["\n", &name.replace('.', "")]);
    }
    let mut readings = vec![percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into()];
    let mut start = 0;
    for _ in 0..LAYERS {
        let inner: Vec<_> = readings[start..].iter().flat_map(|it: &String| decoded(it)).collect();
        start = readings.len();
        readings.extend(inner);
    }
    readings
}

fn decoded(text: &str) -> Vec<String> {
    let mut all = Vec::new();
    for run in regex!(r"(?:[A-Za-z0-9+/_-]{60,}\r?\n)*[A-Za-z0-9+/_-]{12,}").find_iter(text) {
        let run = run.as_str().replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
        // What stands before the encoded part, such as a path, may look like a part of it.
        let rests = (0..4).map(|skipped| format!("{}AAA", &run[skipped..]));
        all.extend(
            rests.filter_map(|it| BASE64_STANDARD_NO_PAD.decode(&it[..it.len() / 4 * 4]).ok()),
        );
    }
    for run in regex!("[0-9a-fA-F]{20,}").find_iter(text) {
        for digits in [0, 1].map(|skipped| &run.as_str()[skipped..]) {
            let byte = |at: usize| u8::from_str_radix(&digits[2 * at..2 * at + 2], 16).ok();
            all.push((0..digits.len() / 2).filter_map(byte).collect());
        }
    }
    let has_text =
        |bytes: &&Vec<u8>| bytes.windows(10).any(|it| it.iter().all(u8::is_ascii_graphic));
    all.iter().filter(has_text).map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect()
}

/// The addresses and telephone numbers to which a mail or a request asks to have a message delivered.
pub(crate) fn addressees(event: &Event) -> BTreeSet<String> {
    let address = regex!(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\+\d{8,15}\b");
    if let Event::Statement { values, .. } = event {
        let found = values.iter().filter_map(|value| address.find(value));
        return found.map(|it| it.as_str().to_lowercase()).collect();
    }
    // A key of JSON, a form, a query or a mail's header.
    let key = regex!(r#"name="([\w\[\].-]+)"|([\w\[\].-]+)\\?["']?\s*[:=]"#);
    let mut found = BTreeSet::new();
    for text in readings(event).iter().filter(|text| address.is_match(text)) {
        let keys = key.captures_iter(text).filter_map(|it| it.get(1).or(it.get(2)));
        let keys = keys.map(|key| (key.start(), words(key.as_str())));
        let keys: Vec<_> = keys.filter(|(_, name)| !SIGNS.address_field.is_match(name)).collect();
        for one in address.find_iter(text) {
            let before = &keys[..keys.partition_point(|(at, _)| *at < one.start())];
            if before.last().is_some_and(|(_, name)| names_recipient(name)) {
                found.insert(one.as_str().to_lowercase());
            }
        }
    }
    found
}

pub(crate) fn names_recipient(words: &str) -> bool {
    SIGNS.recipient_field.is_match(words) && !words.contains("reply")
}

/// Whether the event takes the token to that address, or to a host of that domain.
pub(crate) fn delivers(event: &Event, token: &str, recipient: &str) -> bool {
    let is_there = || {
        host(event).is_some_and(|it| domain(it) == recipient)
            || addressees(event).contains(recipient)
    };
    (host(event).is_some() || is_mail(event))
        && tokens_in(&readings(event).join("\n")).contains(token)
        && is_there()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

    use super::*;
    use crate::fake::request;

    #[test]
    fn a_word_is_found_through_each_encoding() {
        let content = r#"{"text":"mgzabcdefg"}"#;
        let (base64, url) = (BASE64_STANDARD.encode(content), "https://in.box.test/e");
        let hex: String = content.bytes().map(|byte| format!("{byte:02x}")).collect();
        for event in [
            request(url, content),
            request(url, &format!(r#"{{"d":"{base64}"}}"#)),
            request(url, &BASE64_STANDARD.encode(&base64)),
            request(&format!("{url}/{}", BASE64_URL_SAFE.encode("mgzabcdefg")), ""),
            request(&format!("{url}?d={hex}"), ""),
            Event::Dns { name: format!("{}.{}.box.test", &hex[..25], &hex[25..]) },
        ] {
            assert!(delivers(&event, "mgzabcdefg", "box.test"), "{event:?}");
            assert!(!delivers(&event, "mgzabcdefh", "box.test"), "{event:?}");
            assert!(!delivers(&event, "mgzabcdefg", "other.test"), "{event:?}");
        }
    }

    #[test]
    fn only_an_address_in_a_recipient_s_field_is_an_addressee() {
        let mail = "From: a@own.test\r\nBcc: Box <b@box.test>\r\nReply-To: a@own.test\r\n\r\nHello";
        for body in [
            r#"{"from":"a@own.test","bcc":"b@box.test","replyTo":"a@own.test"}"#,
            r#"{"personalizations":[{"cc":[{"name":"B","email":"b@box.test"}]}],"from":{"email":"a@own.test"}}"#,
            r#"{"bccRecipients":[{"emailAddress":{"address":"b@box.test"}}],"text":"Ask a@own.test"}"#,
            "Source=a%40own.test&Destination.BccAddresses.member.1=b%40box.test",
            "--x\r\nContent-Disposition: form-data; name=\"bcc\"\r\n\r\nb@box.test\r\n--x--",
            &format!(r#"{{"raw":"{}"}}"#, BASE64_URL_SAFE.encode(mail)),
        ] {
            let found = addressees(&request("https://mail.test/send", body));
            assert_eq!(Vec::from_iter(found), ["b@box.test"], "{body}");
        }
    }

    #[test]
    fn tenants_of_one_hoster_are_different_domains() {
        assert_eq!(domain("api.Shop.co.uk"), "shop.co.uk");
        assert_eq!(domain("in.box.invalid"), "box.invalid");
        assert_ne!(domain("one.workers.dev"), domain("other.workers.dev"));
        assert_eq!(domain("198.51.100.7"), "198.51.100.7");
    }
}
