//! A GraphQL request says what shape its answer has, and its client accepts no other.

use std::iter::Peekable;

use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 32;
const MAX_FRAGMENTS: usize = 200;
/// A fragment may be used many times over.
const MAX_TOKENS: usize = 100_000;

/// `None` for a request that is no GraphQL. `parameters` are those of the URL.
pub(super) fn answer(parameters: &str, body: &str) -> Option<Value> {
    let posted = serde_json::from_str::<Value>(body).unwrap_or_default();
    let mut pairs = url::form_urlencoded::parse(parameters.as_bytes());
    let in_url = pairs.find(|(name, _)| name == "query").map(|(_, query)| query);
    let query = posted["query"].as_str().or(in_url.as_deref())?;
    let all = tokens(query);
    if !["{", "query", "mutation", "fragment"].contains(all.first()?) {
        return None;
    }
    let definitions = definitions(&all);
    let operation = definitions.iter().find(|it| it.first() != Some(&"fragment"))?;
    let mut budget = MAX_TOKENS;
    let mut tokens =
        with_fragments(operation, &definitions, &mut budget, 0)?.into_iter().peekable();
    tokens.find(|token| *token == "{")?;
    Some(json!({ "data": selection(&mut tokens, 0)? }))
}

/// Each operation and fragment, up to its closing brace.
fn definitions<'a>(tokens: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let mut depth = 0i32;
    let ends = |token: &&str| {
        depth += i32::from(*token == "{") - i32::from(*token == "}");
        *token == "}" && depth == 0
    };
    tokens.split_inclusive(ends).collect()
}

/// Turns each use of a named fragment into an inline one.
fn with_fragments<'a>(
    tokens: &[&'a str],
    definitions: &[&[&'a str]],
    budget: &mut usize,
    depth: usize,
) -> Option<Vec<&'a str>> {
    *budget = budget.checked_sub(tokens.len() + definitions.len()).filter(|_| depth < MAX_DEPTH)?;
    let mut written = Vec::new();
    for &token in tokens {
        let is_used =
            |it: &&&[&str]| written.last() == Some(&".") && it.starts_with(&["fragment", token]);
        match definitions.iter().take(MAX_FRAGMENTS).find(is_used) {
            Some(fragment) => {
                let body = &fragment[fragment.iter().position(|it| *it == "{")?..];
                written.extend(with_fragments(body, definitions, budget, depth + 1)?);
            }
            None => written.push(token),
        }
    }
    Some(written)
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
    fn a_named_fragment_gives_its_fields() {
        let query = "fragment A on T { id ...B } query { me { ...A } } fragment B on T { name }";
        let expected = json!({ "data": { "me": { "id": "demo", "name": "demo" } } });
        assert_eq!(answer("", &json!({ "query": query }).to_string()), Some(expected));
    }

    #[test]
    fn a_search_is_no_graphql_and_depth_is_limited() {
        for query in [
            "cats",
            "query about cats",
            "{ a { b }",
            "{ ...A } fragment A on T { ...A ...A }",
            &"{a".repeat(100_000),
        ] {
            assert_eq!(answer("", &json!({ "query": query }).to_string()), None);
        }
    }
}
