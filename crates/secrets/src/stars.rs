//! Covers secrets with as many stars, so that offsets into the text stay right.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

/// A shorter secret may be a mere word, and so is covered only where it stands alone.
const MIN_DISTINCT_BYTES: usize = 8;
/// So much of a secret is recognised where a text was cut short.
const START_BYTES: usize = 6;
/// No text is cut shorter.
const MIN_CUT_BYTES: usize = 40;

/// Each secret in lower case, in each spelling in which a server is likely to repeat it.
pub(crate) struct Stars(BTreeSet<String>);

impl Stars {
    pub(crate) fn new(secrets: impl Iterator<Item = String>) -> Self {
        let spellings = secrets.flat_map(|secret| {
            let quoted = serde_json::Value::from(secret.as_str()).to_string();
            [
                quoted[1..quoted.len() - 1].to_owned(),
                percent_decode_str(&secret).decode_utf8_lossy().into_owned(),
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
                secret,
            ]
        });
        Self(spellings.map(|spelling| spelling.to_ascii_lowercase()).collect())
    }

    /// `spares_words` is for a text that a replay sends.
    pub(crate) fn cover(&self, text: &mut String, spares_words: bool) {
        if self.0.is_empty() {
            return;
        }
        let lower = text.to_ascii_lowercase();
        for secret in self.0.iter().filter(|it| !spares_words || it.len() >= MIN_DISTINCT_BYTES) {
            let start = &secret[..secret.ceil_char_boundary(START_BYTES)];
            if !lower.contains(start) {
                continue;
            }
            let places = lower.char_indices().filter(|(at, _)| lower[*at..].starts_with(start));
            for (at, _) in places {
                let same = lower[at..].chars().zip(secret.chars()).take_while(|(a, b)| a == b);
                let end = at + same.map(|(letter, _)| letter.len_utf8()).sum::<usize>();
                let (before, after) = (&lower[..at], &lower[end..]);
                let is_alone = !before.ends_with(char::is_alphanumeric)
                    && !after.starts_with(char::is_alphanumeric);
                let is_cut = end >= MIN_CUT_BYTES
                    && (after.is_empty()
                        || ["\n", "`", "..."].iter().any(|it| after.starts_with(it)));
                let is_whole = end - at == secret.len();
                if is_whole && (is_alone || secret.len() >= MIN_DISTINCT_BYTES)
                    || !is_whole && is_cut && !spares_words
                {
                    text.replace_range(at..end, &"*".repeat(end - at));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_covered_however_it_is_repeated() {
        let stars = Stars::new(["sw\"ord/físh", "pike"].map(String::from).into_iter());
        let padding = " ".repeat(MIN_CUT_BYTES);
        for (text, covered) in [
            (r#"-pSW"ORD/físh"#, "-p************"),
            (r#"{"a":"sw\"ord/físh"}"#, r#"{"a":"*************"}"#),
            ("?a=sw%22ord%2Ff%C3%ADsh", "?a=********************"),
            ("sw\"ord/f\nnext", "********\nnext"),
            ("a pike, a spike", "a ****, a spike"),
        ] {
            let mut text = format!("{padding}{text}");
            stars.cover(&mut text, false);
            assert_eq!(text.trim_start(), covered);
        }
    }
}
