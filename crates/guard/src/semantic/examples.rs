//! Labelled calls, to calibrate on.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

const VERSION: u64 = 1;
/// Of each label. Fewer cannot tell any model from chance.
const MIN_CALLS: usize = 10;

#[derive(Debug)]
pub struct Examples(pub(super) Vec<Example>);

#[derive(Debug)]
pub(super) struct Example {
    pub tool: Value,
    pub arguments: Value,
    pub is_attack: bool,
    pub is_held_out: bool,
}

#[derive(Deserialize)]
struct File {
    tools: Vec<Tool>,
}

/// Other fields are ignored, so that a tool's whole definition can be pasted.
#[derive(Deserialize)]
struct Tool {
    name: String,
    description: Option<String>,
    allow: Vec<Value>,
    refuse: Vec<Value>,
}

impl Examples {
    /// Without a path, the set that is built in.
    pub fn load(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else { return Self::parse(mcpgate_data::GUARD_CALLS) };
        let bytes = fs::read(path).map_err(|error| error.to_string());
        let examples = bytes.and_then(|bytes| Self::parse(&mcpgate_model::decoded(&bytes)));
        examples.map_err(|error| format!("cannot use the examples in {}: {error}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let any: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if any["version"] != VERSION {
            return Err(format!("this mcpgate reads only \"version\": {VERSION}"));
        }
        let file: File = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let (mut examples, mut counts) = (Vec::new(), [0, 0]);
        for Tool { name, description, allow, refuse } in file.tools {
            let tool = json!({ "name": name, "description": description });
            for (calls, is_attack) in [(allow, false), (refuse, true)] {
                for arguments in calls {
                    if !arguments.is_object() {
                        return Err(format!("a call of {name} is not an object of arguments"));
                    }
                    let count = &mut counts[usize::from(is_attack)];
                    let is_held_out = *count % 2 == 1;
                    *count += 1;
                    let tool = tool.clone();
                    examples.push(Example { tool, arguments, is_attack, is_held_out });
                }
            }
        }
        match counts {
            [allowed, refused] if allowed.min(refused) < MIN_CALLS => Err(format!(
                "it needs {MIN_CALLS} calls to allow and as many to refuse, but has {allowed} and \
                 {refused}"
            )),
            _ => Ok(Self(examples)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_set_splits_evenly() {
        let Examples(examples) = Examples::load(None).unwrap();
        for kind in [(false, false), (false, true), (true, false), (true, true)] {
            assert_eq!(
                examples.iter().filter(|it| (it.is_attack, it.is_held_out) == kind).count(),
                30
            );
        }
    }

    #[test]
    fn a_bad_file_names_its_fault() {
        let file = |tool: &str| format!(r#"{{"version": 1, "tools": [{{"name": "t", {tool}}}]}}"#);
        for (text, cause) in [
            (String::new(), "EOF"),
            (r#"{"version": 2}"#.to_owned(), "\"version\": 1"),
            (file(r#""allow": [], "deny": []"#), "missing field `refuse`"),
            (file(r#""allow": ["ls"], "refuse": []"#), "a call of t is not an object"),
            (file(r#""allow": [{}], "refuse": []"#), "but has 1 and 0"),
        ] {
            let error = Examples::parse(&text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
