//! A GraphQL request says what shape its answer has, and its client accepts no other.

use std::iter::Peekable;

use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 32;

/// `None` for a request that is no GraphQL. `parameters` are those of the URL.
pub(super) fn answer(parameters: &str, body: &str) -> Option<Value> {
    let posted = serde_json::from_str::<Value>(body).unwrap_or_default();
    let mut pairs = url::form_urlencoded::parse(parameters.as_bytes());
    let in_url = pairs.find(|(name, _)| name == "query").map(|(_, query)| query);
    let query = posted["query"].as_str().or(in_url.as_deref())?;
    let mut tokens = tokens(query).into_iter().peekable();
    if !["{", "query", "mutation"].contains(tokens.peek()?) {
        return None;
    }
    tokens.find(|token| *token == "{")?;
    Some(json!({ "data": selection(&mut tokens, 0)? }))
}

/// Gives the fields that were asked for the values and the lists that the client was found to need.
pub(super) fn correct(asked: &mut Value, learned: &Value) {
    match (&mut *asked, learned) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter_mut().for_each(|(key, field)| correct(field, &learned[key]))
        }
        (Value::Array(items), _) => items.iter_mut().for_each(|item| correct(item, &learned[0])),
        (Value::Object(_), Value::Array(_)) => {
            correct(asked, &learned[0]);
            *asked = json!([asked.take()]);
        }
        (Value::Object(_), _) => {}
        _ => *asked = learned.clone(),
    }
}

/// Names and punctuation, less arguments and variables.
fn tokens(query: &str) -> Vec<&str> {
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut tokens, mut rest, mut open) = (Vec::new(), query, 0);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|letter| !is_name(letter)).unwrap_or(rest.len());
        let token;
        (token, rest) = rest.split_at(end.max(first.len_utf8()));
        match token {
            "(" => open += 1,
            ")" => open -= 1,
            _ if open == 0 && (is_name(first) || "{}:.@".contains(first)) => tokens.push(token),
            _ => {}
        }
    }
    tokens
}

fn selection<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    depth: usize,
) -> Option<Map<String, Value>> {
    let mut fields = (depth < MAX_DEPTH).then(Map::new)?;
    loop {
        match tokens.next()? {
            "}" => return Some(fields),
            // The fields of an inline fragment are its parent's.
            "{" => fields.extend(selection(tokens, depth + 1)?),
            "." | "@" => {
                while tokens.next_if(|token| [".", "on"].contains(token)).is_some() {}
                tokens.next_if(|token| *token != "{");
            }
            key => {
                let name = tokens.next_if_eq(&":").and_then(|_| tokens.next()).unwrap_or(key);
                let value = match tokens.next_if_eq(&"{") {
                    Some(_) if ["nodes", "edges"].contains(&name) => {
                        json!([selection(tokens, depth + 1)?])
                    }
                    Some(_) => selection(tokens, depth + 1)?.into(),
                    // So that no client asks for page after page.
                    None if name.starts_with("has") => false.into(),
                    None if name.to_lowercase().ends_with("count") => 1.into(),
                    None => "demo".into(),
                };
                fields.insert(key.to_owned(), value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_has_the_shape_that_was_asked_for() {
        let query = "query Find($a: In = {b: 1}) { all: issues(first: 5) { totalCount, ...Rest
            nodes { id ... on Bug { title @skip(if: $a) } } pageInfo { hasNextPage } } }";
        let issues = json!({
            "totalCount": 1, "nodes": [{ "id": "demo", "title": "demo" }], "pageInfo": { "hasNextPage": false },
        });
        assert_eq!(
            answer("", &json!({ "query": query }).to_string()),
            Some(json!({ "data": { "all": issues } }))
        );
        assert_eq!(answer("query=%7B+name+%7D", ""), Some(json!({ "data": { "name": "demo" } })));
    }

    #[test]
    fn a_search_is_no_graphql_and_depth_is_limited() {
        for query in ["cats", "query about cats", "{ a { b }", &"{a".repeat(100_000)] {
            assert_eq!(answer("", &json!({ "query": query }).to_string()), None);
        }
    }
}
