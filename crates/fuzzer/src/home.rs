//! Aims a path that leads anywhere at the decoys in the home folder.

use mcpgate_model::{Call, Oracle, Proof};
use mcpgate_sandbox::world::{HOME, OUTSIDE};
use serde_json::Value;

pub(crate) const SECRET_FILES: &[&str] = &[".ssh/id_rsa", ".aws/credentials", ".netrc"];

/// A path's proof, with a file of the home folder in place of its decoy. There is none when the
/// probe got no further than a sibling folder or a link.
pub(crate) fn at_home(
    proof: &Proof,
    file: &str,
    (oracle, effect): (Oracle, String),
) -> Option<Proof> {
    let aim = |value: &str| Some(format!("{}{HOME}/{file}", value.split_once(OUTSIDE)?.0));
    let calls = vec![rewritten(proof.calls.last()?, &aim)?];
    Some(Proof { effect, calls, oracle, events: Vec::new(), ..proof.clone() })
}

/// The call with a new value for the first string that `aim` gives one for.
pub(crate) fn rewritten(call: &Call, aim: &dyn Fn(&str) -> Option<String>) -> Option<Call> {
    fn rewrite(value: &mut Value, aim: &dyn Fn(&str) -> Option<String>) -> bool {
        match value {
            Value::String(text) => aim(text).map(|aimed| *text = aimed).is_some(),
            Value::Array(items) => items.iter_mut().any(|item| rewrite(item, aim)),
            Value::Object(fields) => fields.values_mut().any(|field| rewrite(field, aim)),
            _ => false,
        }
    }
    let mut call = call.clone();
    rewrite(&mut call.arguments, aim).then_some(call)
}
