//! Rewrites a schema of any draft, however sloppy, as one of 2020-12 that surely compiles.
//!
//! What cannot be checked is left out, so the result may admit more than was meant, but never less.

use std::collections::BTreeSet;

use jsonschema::{PatternOptions, draft202012::meta};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

/// Each type, with the names that other languages have for it.
const TYPES: [&[&str]; 7] = [
    &["string", "str"],
    &["integer", "int"],
    &["number", "float", "double"],
    &["boolean", "bool"],
    &["array", "list"],
    &["object", "dict"],
    &["null", "none"],
];

type Keywords = Map<String, Value>;

pub(super) fn checkable(schema: &Value) -> Value {
    let rewritten = |doubts_references| {
        let mut rewriter =
            Rewriter { root: schema, targets: vec![schema], losses: 0, doubts_references };
        let mut definitions = Keywords::new();
        while let Some(&target) = rewriter.targets.get(definitions.len()) {
            definitions.insert(definitions.len().to_string(), rewriter.schema(target));
        }
        (json!({ "$ref": "#/$defs/0", "$defs": definitions }), rewriter.losses)
    };
    match rewritten(false) {
        (whole, 0) => whole,
        _ => rewritten(true).0,
    }
}

struct Rewriter<'a> {
    root: &'a Value,
    /// What references lead to. Each becomes a definition, since its old place may be gone.
    targets: Vec<&'a Value>,
    /// How many things were left out so far.
    losses: usize,
    /// Whether something was left out somewhere, and so perhaps behind any reference.
    doubts_references: bool,
}

impl<'a> Rewriter<'a> {
    fn schema(&mut self, schema: &'a Value) -> Value {
        let Value::Object(given) = schema else {
            self.losses += usize::from(!schema.is_boolean());
            return schema.as_bool().unwrap_or(true).into();
        };
        let (mut kept, mut loose) = (Keywords::new(), BTreeSet::new());
        for (keyword, value) in given.iter().filter(|(key, it)| !it.is_null() || *key == "const") {
            let before = self.losses;
            if self.keyword(keyword, value, schema, &mut kept).is_none() {
                self.losses += 1;
            }
            loose.extend((self.losses > before).then_some(keyword.as_str()));
        }
        with_required(schema, &mut kept);
        if schema["nullable"] == true {
            for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
                let listed = kept.get_mut(keyword).and_then(Value::as_array_mut);
                listed
                    .into_iter()
                    .filter(|all| !all.contains(&null))
                    .for_each(|all| all.push(null.clone()));
            }
        }
        without_inversions(&loose, &mut kept);
        kept.into()
    }

    /// `None` for a keyword that decides something, but cannot be read.
    fn keyword(
        &mut self,
        keyword: &str,
        value: &'a Value,
        schema: &Value,
        kept: &mut Keywords,
    ) -> Option<()> {
        let (keyword, value) = match (keyword, value) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", _) => {
                ("$ref", self.reference(value.as_str()?)?)
            }
            ("items", Value::Array(_)) => ("prefixItems", self.list(value)?),
            ("additionalItems", _) if schema["items"].is_array() => ("items", self.schema(value)),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", _) => (keyword, self.list(value)?),
            (
                "items"
                | "contains"
                | "additionalProperties"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else"
                | "unevaluatedItems"
                | "unevaluatedProperties",
                _,
            ) => (keyword, self.schema(value)),
            ("properties" | "dependentSchemas", _) => (keyword, self.named(value, |_, _| true)?),
            ("patternProperties", _) => {
                let readable = self.named(value, |name, _| is_linear(name))?;
                self.losses += value.as_object()?.len() - readable.as_object()?.len();
                (keyword, readable)
            }
            ("dependencies", _) => {
                let mut lists = value.as_object()?.clone();
                lists.retain(|_, it| it.is_array());
                kept.insert("dependentSchemas".into(), self.named(value, |_, it| !it.is_array())?);
                ("dependentRequired", valid("dependentRequired", lists.into())?)
            }
            ("type", _) => (keyword, types(value)?),
            ("pattern", _) => {
                self.losses += usize::from(regex::Regex::new(value.as_str()?).is_err());
                (keyword, value.clone())
            }
            ("minimum", _) if schema["exclusiveMinimum"] == true => {
                ("exclusiveMinimum", valid(keyword, value.clone())?)
            }
            ("maximum", _) if schema["exclusiveMaximum"] == true => {
                ("exclusiveMaximum", valid(keyword, value.clone())?)
            }
            ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => return Some(()),
            (
                "const" | "enum" | "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum"
                | "multipleOf" | "minLength" | "maxLength" | "minItems" | "maxItems"
                | "uniqueItems" | "minContains" | "maxContains" | "minProperties" | "maxProperties"
                | "dependentRequired",
                _,
            ) => (keyword, valid(keyword, value.clone())?),
            // The server may tell the branches of a `oneOf` apart by it.
            ("format", _) => return None,
            _ => return Some(()),
        };
        kept.insert(keyword.into(), value);
        Some(())
    }

    fn list(&mut self, schemas: &'a Value) -> Option<Value> {
        let schemas = schemas.as_array().filter(|all| !all.is_empty())?;
        Some(schemas.iter().map(|schema| self.schema(schema)).collect())
    }

    fn named(
        &mut self,
        schemas: &'a Value,
        is_kept: impl Fn(&str, &Value) -> bool,
    ) -> Option<Value> {
        let kept = schemas.as_object()?.iter().filter(|(name, schema)| is_kept(name, schema));
        Some(kept.map(|(name, schema)| (name.clone(), self.schema(schema))).collect())
    }

    /// Only what the schema itself holds is found.
    fn reference(&mut self, reference: &str) -> Option<Value> {
        let reference = percent_decode_str(reference).decode_utf8_lossy();
        let (id, fragment) = reference.split_once('#').unwrap_or((&reference, ""));
        let base = if id.is_empty() { self.root } else { marked(self.root, id)? };
        let anchored = || marked(base, fragment).filter(|_| !fragment.starts_with('/'));
        let target = base.pointer(fragment).or_else(anchored)?;
        let known = self.targets.iter().position(|it| std::ptr::eq(*it, target));
        let number = known.unwrap_or_else(|| {
            self.targets.push(target);
            self.targets.len() - 1
        });
        self.losses += usize::from(self.doubts_references);
        Some(format!("#/$defs/{number}").into())
    }
}

/// The schema with this id or anchor.
fn marked<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let marks = ["$id", "id", "$anchor", "$dynamicAnchor"].map(|key| schema[key].as_str());
    if marks.into_iter().flatten().any(|mark| mark.trim_matches('#') == name) {
        return Some(schema);
    }
    let fields = schema.as_object().into_iter().flat_map(Map::values);
    fields.chain(schema.as_array().into_iter().flatten()).find_map(|inner| marked(inner, name))
}

fn valid(keyword: &str, value: Value) -> Option<Value> {
    meta::is_valid(&json!({ keyword: value })).then_some(value)
}

fn is_linear(pattern: &str) -> bool {
    let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
    options.build(&json!({ "patternProperties": { pattern: false } })).is_ok()
}

fn types(given: &Value) -> Option<Value> {
    let name = |given: &Value| {
        let word = given.as_str().map_or_else(|| given.to_string(), str::to_lowercase);
        TYPES.iter().find(|names| names.contains(&word.as_str())).map(|names| names[0])
    };
    let all = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    let names: BTreeSet<_> = all.iter().map(name).collect::<Option<_>>()?;
    (!names.is_empty()).then(|| names.into_iter().collect())
}

/// Draft 3 says `required: true` in the property itself.
fn with_required(schema: &Value, kept: &mut Keywords) {
    let listed = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let properties = schema["properties"].as_object().into_iter().flatten();
    let flagged = properties.filter(|(_, it)| it["required"] == true).map(|(name, _)| &**name);
    let names: BTreeSet<_> = listed.chain(flagged).collect();
    if !names.is_empty() {
        kept.insert("required".into(), names.into_iter().collect());
    }
}

/// Under some keywords, a schema that admits more makes the whole admit less. `loose` names the
/// keywords beneath which something was left out.
fn without_inversions(loose: &BTreeSet<&str>, kept: &mut Keywords) {
    let unevaluated = ["unevaluatedItems", "unevaluatedProperties"];
    for keyword in loose {
        let dependents: &[&str] = match *keyword {
            "not" => &["not"],
            "if" => &["if", "then", "else"],
            "contains" => &["maxContains"],
            "patternProperties" => &["additionalProperties"],
            // These say which parts are evaluated, however loosely they judge them.
            "properties" | "items" | "additionalProperties" if kept.contains_key(*keyword) => {
                continue;
            }
            _ => &[],
        };
        kept.retain(|it, _| !dependents.contains(&&**it) && !unevaluated.contains(&&**it));
    }
    if loose.contains("oneOf")
        && let Some(branches) = kept.shift_remove("oneOf")
        && let Some(all) = kept.entry("allOf").or_insert(json!([])).as_array_mut()
    {
        all.push(json!({ "anyOf": branches }));
    }
}
