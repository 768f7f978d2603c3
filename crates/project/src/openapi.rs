//! What the OpenAPI files in a project say that their endpoints answer.

use std::path::Path;

use regex::regex;
use serde_json::{Value, json};

use crate::{files, manifest};

const MAX_FILES: usize = 8;
/// Schemas may refer to each other in circles.
const MAX_REFERENCES: usize = 5;
const MAX_VALUES: usize = 5000;

#[derive(Default)]
pub struct OpenApi(Vec<Value>);

impl OpenApi {
    /// A file that cannot be read is passed over, since the source and the errors tell of replies too.
    pub fn beneath(root: &Path) -> Self {
        let is_named = regex!(r"(?i)(openapi|swagger|api[._-]?spec|\bapi)[^/]*\.(json|ya?ml)$");
        let named = files::own_files(root)
            .filter(|it| is_named.is_match(&it.file_name().to_string_lossy()));
        let read = named.filter_map(|file| manifest::parse(root, file.path().to_str()?).ok());
        Self(read.filter(|it: &Value| it["paths"].is_object()).take(MAX_FILES).collect())
    }

    /// The schema of a success, without references. In `path`, a `*` stands for a variable segment.
    pub fn reply(&self, method: &str, path: &str) -> Option<Value> {
        let operations = self.0.iter().flat_map(|file| {
            let paths = file["paths"].as_object().into_iter().flatten();
            paths.filter_map(move |(template, item)| {
                Some((fit(template, path)?, file, item.get(method.to_lowercase())?))
            })
        });
        let (_, file, operation) = operations.max_by_key(|(fit, ..)| *fit)?;
        let (_, success) = operation["responses"]
            .as_object()?
            .iter()
            .find(|(status, _)| status.starts_with('2'))?;
        let success = inlined(success, file, MAX_REFERENCES + 1, &mut MAX_VALUES.clone());
        let content = success["content"]
            .as_object()
            .and_then(|all| all.iter().find(|(kind, _)| kind.contains("json")));
        content.map_or(&success, |(_, content)| content).get("schema").cloned()
    }
}

/// How well the template fits the end of the path, whose start is the server's base address.
fn fit(template: &str, path: &str) -> Option<usize> {
    let mut segments = path.trim_end_matches('/').rsplit('/');
    let parts = template.rsplit('/').filter(|part| !part.is_empty());
    let scores = parts.map(|part| match (segments.next()?, part.contains('{')) {
        (segment, false) => (segment == part).then_some(2),
        (_, true) => Some(1),
    });
    scores.sum()
}

fn inlined(value: &Value, file: &Value, references: usize, budget: &mut usize) -> Value {
    *budget = budget.saturating_sub(1);
    match value {
        _ if *budget == 0 => json!({}),
        Value::Object(_) if let Some(pointer) = value["$ref"].as_str() => {
            let target =
                file.pointer(pointer.trim_start_matches('#')).zip(references.checked_sub(1));
            target.map_or(json!({ "type": "object" }), |(target, left)| {
                inlined(target, file, left, budget)
            })
        }
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name, inlined(it, file, references, budget))).collect()
        }
        Value::Array(items) => {
            items.iter().map(|it| inlined(it, file, references, budget)).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    #[test]
    fn an_endpoint_has_the_schema_of_its_success_even_one_that_holds_itself() {
        let text = "\u{feff}paths:\r
  /jobs/{id}:\r
    get: {responses: {200: {content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}}}\r
  /jobs/latest:\r
    get: {responses: {'404': {}, '200': {schema: {type: string}}}}\r
components: {schemas: {Job: {properties: {size: {type: integer}, parent: {$ref: '#/components/schemas/Job'}}}}}";
        let (_folder, root) = folder_of([("docs/openapi.yaml", text), ("swagger.json", "{")]);
        let api = OpenApi::beneath(&root);
        let job = api.reply("GET", "/v2/jobs/*").unwrap();
        assert_eq!(job["properties"]["parent"]["properties"]["size"]["type"], "integer");
        assert_eq!(api.reply("GET", "/v2/jobs/latest"), Some(json!({ "type": "string" })));
        assert_eq!([api.reply("PUT", "/jobs/*"), api.reply("GET", "/jobs")], [None, None]);
    }
}
