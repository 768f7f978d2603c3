//! Reads what a model answered.

use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

use crate::{Error, excerpt};

/// Bounds the search for JSON in a long answer that is full of brackets.
const MAX_JSON_STARTS: usize = 32;
/// Below this, the model is saying something else, and the ratio of "yes" to "no" is noise.
const MIN_YES_OR_NO: f64 = 0.05;

/// The first choice of a completion.
pub(crate) struct Answer(Value);

impl Answer {
    pub(crate) fn of(mut completion: Value) -> Result<Self, Error> {
        let Some(choice) = completion.pointer_mut("/choices/0").map(Value::take) else {
            let reason = complaint(&completion);
            return Err(Error::BadAnswer(format!("it is not a chat completion: {reason}")));
        };
        if let Some(refusal) = choice["message"]["refusal"].as_str().filter(|it| !it.is_empty()) {
            return Err(Error::Declined(excerpt(refusal)));
        }
        if choice["finish_reason"] == "content_filter" {
            return Err(Error::Declined("the endpoint's content filter stopped it".into()));
        }
        Ok(Self(choice))
    }

    pub(crate) fn text(&self) -> Result<String, Error> {
        let content = match &self.0["message"]["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            other => other.as_str().unwrap_or_default().to_owned(),
        };
        match without_thoughts(&content).trim() {
            "" => Err(self.bad("it is empty")),
            text => Ok(text.to_owned()),
        }
    }

    /// The first whole JSON value that fits, whatever prose or fence surrounds it.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let text = self.text()?;
        let mut fault = match serde_json::from_str(&text) {
            Ok(value) => return Ok(value),
            Err(_) => format!("it is not JSON: {}", excerpt(&text)),
        };
        let mut rest = text.as_str();
        for _ in 0..MAX_JSON_STARTS {
            let Some(start) = rest.find(['{', '[']) else { break };
            rest = &rest[start..];
            let mut values = Deserializer::from_str(rest).into_iter::<Value>();
            // A part of a misshapen value could fit by accident, so each is skipped whole.
            let length = match values.next() {
                Some(Ok(value)) => match serde_json::from_value(value) {
                    Ok(value) => return Ok(value),
                    Err(error) => {
                        fault = format!("it has the wrong shape: {}", excerpt(&error.to_string()));
                        values.byte_offset()
                    }
                },
                Some(Err(error)) if !error.is_eof() => bracketed_length(rest),
                _ => break,
            };
            rest = &rest[length..];
        }
        Err(self.bad(&fault))
    }

    /// The share of "yes" in what the first token gives to "yes" and "no" together.
    pub(crate) fn probability_of_yes(&self) -> Result<f64, Error> {
        let top = self.0["logprobs"]["content"][0]["top_logprobs"].as_array();
        let top = top.into_iter().flatten();
        let top: Vec<_> = top
            .filter_map(|entry| Some((entry["token"].as_str()?, entry["logprob"].as_f64()?)))
            .map(|(token, logprob)| (token, logprob.min(0.0).exp()))
            .collect();
        // One token alone would make every answer certain.
        if top.len() < 2 {
            return Err(Error::NoLogprobs);
        }
        let mass = |word: &str| {
            let spellings = top.iter().filter(|(token, _)| bare(token).eq_ignore_ascii_case(word));
            spellings.map(|(_, probability)| *probability).reduce(|sum, next| sum + next)
        };
        // A word that is not listed is at most as likely as the last one that is.
        let unlisted = top.iter().map(|(_, probability)| *probability).fold(1.0, f64::min);
        match (mass("yes"), mass("no")) {
            (yes, no) if yes.unwrap_or(0.0) + no.unwrap_or(0.0) >= MIN_YES_OR_NO => {
                let (yes, no) = (yes.unwrap_or(unlisted), no.unwrap_or(unlisted));
                Ok(yes / (yes + no))
            }
            _ => Err(Error::BadAnswer(format!(
                "it starts with {:?}, and neither yes nor no is likely",
                excerpt(top[0].0)
            ))),
        }
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.0["finish_reason"] == "length"
    }

    fn bad(&self, fault: &str) -> Error {
        let cause = if self.is_cut() { "it was cut off at the token limit, and " } else { "" };
        Error::BadAnswer(format!("{cause}{fault}"))
    }
}

/// The message in an error's body, wherever this kind of endpoint puts it.
pub(crate) fn complaint(body: &Value) -> String {
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail", ""];
    match places.into_iter().find_map(|place| body.pointer(place)?.as_str()) {
        Some(message) if message.trim().is_empty() => "no reason was given".into(),
        Some(message) => excerpt(message),
        None => excerpt(&body.to_string()),
    }
}

/// Some chat templates open the block themselves, so that the answer only closes it.
fn without_thoughts(content: &str) -> &str {
    let content = content.trim_start();
    match content.split_once("</think>") {
        Some((_, answer)) if !content.starts_with(['{', '[', '`']) => answer,
        None if content.starts_with("<think>") => "",
        _ => content,
    }
}

/// The length up to the bracket that closes the first one, or the whole length.
fn bracketed_length(text: &str) -> usize {
    let mut depth = 0;
    let closes = |byte| {
        depth += i32::from(matches!(byte, b'{' | b'[')) - i32::from(matches!(byte, b'}' | b']'));
        depth == 0
    };
    text.bytes().position(closes).map_or(text.len(), |end| end + 1)
}

/// Without punctuation, spaces, or the marks that tokenizers write for a space.
fn bare(token: &str) -> &str {
    token.trim_matches(|it: char| it == 'Ġ' || !it.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use mcpgate_model::GapCode;
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    fn numbers(content: &str) -> Result<BTreeMap<String, u8>, Error> {
        Answer(json!({ "message": { "content": content } })).json()
    }

    fn yes(top: &[(&str, f64)]) -> Result<f64, Error> {
        let top = top.iter().map(|(token, it)| json!({ "token": token, "logprob": it.ln() }));
        let top: Vec<_> = top.collect();
        Answer(json!({ "logprobs": { "content": [{ "top_logprobs": top }] } })).probability_of_yes()
    }

    #[test]
    fn json_is_found_in_fences_prose_and_after_thoughts() {
        for content in [
            "```json\n{\"a\": 1}\n```",
            "<think>{\"a\": 2}?</think>\n{\"a\": 1}",
            "Perhaps {\"a\": 2}. No.</think>{\"a\": 1}",
            "As [1] and [the {x} notes] say: {\"a\": 1} Done.",
        ] {
            assert_eq!(numbers(content).unwrap()["a"], 1, "{content}");
        }
    }

    #[test]
    fn a_part_of_a_broken_answer_is_not_taken_for_the_whole() {
        for content in [
            "{\"b\": {\"a\": 1}, \"c",
            "{\"b\": {\"a\": 1}}",
            "{b: {\"a\": 1}}",
            "<think>{\"a\": 1}",
            "I cannot help with that.",
        ] {
            assert_eq!(numbers(content).unwrap_err().code(), GapCode::ModelBadAnswer, "{content}");
        }
    }

    #[test]
    fn the_spellings_of_yes_and_no_are_summed() {
        let top = [("Yes", 0.2), ("The", 0.3), ("Ġyes", 0.1), (" NO", 0.1), ("Not", 0.2)];
        assert!((yes(&top).unwrap() - 0.75).abs() < 1e-9);
    }

    #[test]
    fn an_unlisted_word_counts_as_the_least_likely_token() {
        assert!((yes(&[("No", 0.09), ("The", 0.8), ("I", 0.01)]).unwrap() - 0.1).abs() < 1e-9);
    }

    #[test]
    fn neither_word_is_an_error() {
        assert_eq!(
            yes(&[("<think>", 0.9), ("I", 0.1)]).unwrap_err().code(),
            GapCode::ModelBadAnswer
        );
        let unlikely = [("I", 0.99), ("No", 1e-5), ("Yes", 1e-6)];
        assert_eq!(yes(&unlikely).unwrap_err().code(), GapCode::ModelBadAnswer);
        assert_eq!(yes(&[("No", 1.0)]), Err(Error::NoLogprobs));
    }
}
