use serde_json::{Value, json};

use super::*;

fn world() -> World {
    World { workspace: "/workspace".to_owned() }
}

fn one(name: &str, schema: Value) -> Value {
    json!({ "type": "object", "properties": { name: schema }, "required": [name] })
}

fn described(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

fn slot(schema: &Value, name: &str) -> Slot {
    slots(schema, &world()).into_iter().find(|slot| slot.name == name).unwrap()
}

/// Every call that differs from a generated one in one slot must be valid too.
fn faults(schema: &Value) -> Vec<String> {
    let validator = jsonschema::options().should_validate_formats(true).build(schema).unwrap();
    let mut calls = Vec::new();
    for fill in [Fill::Required, Fill::All] {
        let base = arguments(schema, fill, &world());
        for slot in slots(schema, &world()) {
            let changed = slot.set(&base, slot.candidates[0].clone());
            assert_eq!(slot.get(&changed), slot.candidates.first(), "{} in {schema}", slot.name);
            assert!(!slot.required || slot.get(&base).is_some(), "{} in {schema}", slot.name);
            calls.extend(slot.candidates.iter().map(|value| slot.set(&base, value.clone())));
        }
        calls.push(base);
    }
    let fault = |call| Some(format!("{}: {call}", validator.validate(call).err()?));
    calls.iter().filter_map(fault).collect()
}

#[test]
fn names_and_descriptions_give_plausible_values() {
    for (name, description, role, expected) in [
        ("filePath", "", Role::File, "/workspace/notes.txt"),
        ("file_to_read", "", Role::File, "/workspace/notes.txt"),
        ("path", "The directory to list", Role::Folder, "/workspace"),
        ("outputDirs", "", Role::Folder, "/workspace"),
        ("imageURLs", "", Role::Url, "https://www.site.example/image.png"),
        ("target", "Hostname or IP address", Role::Host, "www.site.example"),
        ("branch_name", "", Role::Id, "main"),
        ("query", "The SQL to run", Role::Query, "SELECT 1"),
        ("command", "What to run, e.g. 'reboot'", Role::Command, "echo sample"),
        ("ticket", "The ticket's key (e.g. 'PROJ-123')", Role::Text, "PROJ-123"),
        ("mode", "One of: fast, slow.", Role::Text, "fast"),
        ("kind", "What to get (e.g., pods, jobs, etc.)", Role::Text, "pods"),
        ("style", "Options:\n- brief: short\n- full: long", Role::Text, "brief"),
        ("scope", "Local ('local') or all ('all')", Role::Text, "local"),
        ("branch", "For example 'feature/x'", Role::Id, "main"),
        ("day", "In DD/MM/YYYY", Role::Text, "15/01/2025"),
        ("extra", r#"JSON string. Example: {"a": "b"}"#, Role::Text, r#"{"a":"b"}"#),
        ("note", "It's the user's own, for example when they ask", Role::Text, "sample"),
    ] {
        let slot = slot(&one(name, described(description)), name);
        assert_eq!((slot.role, &slot.candidates[0]), (role, &json!(expected)), "{name}");
    }
}

#[test]
fn a_long_wait_is_shortened_but_a_time_limit_is_not() {
    let first = |name| {
        slot(&one(name, json!({ "type": "number", "default": 30 })), name).candidates[0].clone()
    };
    assert_eq!([first("duration"), first("timeout")], [1, 30]);
}

#[test]
fn patterns_are_met() {
    for pattern in [
        r"^[A-Z][A-Z0-9_]+-\d+(?:-\d+)*$",
        r"^[\w-]+\.(png|svg)$",
        r"^(?!\.)(?!.*\.\.)[a-z.]+\/\d{4}$",
        r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!@#]).{8,}$",
        r"^0x[0-9a-fA-F]{40}$",
        r"^arn:",
    ] {
        let schema = one("a", json!({ "type": "string", "pattern": pattern, "minLength": 7 }));
        assert_eq!(faults(&schema), [""; 0], "{pattern}");
    }
}

#[test]
fn a_slot_builds_its_parents_and_switches_branch() {
    let branch = |tag: &str, key: &str| {
        json!({ "properties": { "kind": { "const": tag }, key: { "type": "string" } },
                "required": ["kind", key], "additionalProperties": false })
    };
    let schema = json!({ "type": "object", "properties": {
        "source": { "oneOf": [branch("disk", "path"), { "$ref": "#/$defs/web%20page" }] },
        "env": { "type": "object", "additionalProperties": { "type": "string" } },
        "files": { "type": ["array", "null"], "items": { "type": "string" } },
    }, "$defs": { "web page": branch("web", "url") } });
    let names: Vec<_> = slots(&schema, &world()).into_iter().map(|slot| slot.name).collect();
    assert_eq!(
        names,
        ["env.*", "files[]", "source.kind", "source.path", "source.kind", "source.url"]
    );

    let (path, url) = (slot(&schema, "source.path"), slot(&schema, "source.url"));
    let on_disk = path.set(&json!({}), json!("x"));
    assert_eq!(on_disk, json!({ "source": { "kind": "disk", "path": "x" } }));
    assert_eq!(url.get(&on_disk), None);
    assert_eq!(url.set(&on_disk, json!("y")), json!({ "source": { "kind": "web", "url": "y" } }));
    assert_eq!(path.remove(&on_disk), json!({ "source": { "kind": "disk" } }));
    assert_eq!(slot(&schema, "files[]").remove(&json!({ "files": ["a"] })), json!({}));
    assert!(path.is_free_text() && !slot(&schema, "source.kind").is_free_text());
}

#[test]
fn awkward_schemas_give_valid_arguments() {
    let text = json!({ "type": "string" });
    for schema in [
        json!({ "properties": { "a": text, "b": text }, "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] }),
        json!({ "properties": { "next": { "anyOf": [{ "$ref": "#" }, { "type": "null" }] } }, "required": ["next"] }),
        json!({ "properties": { "kids": { "type": "array", "items": { "$ref": "#" } } }, "required": ["kids"] }),
        one(
            "a",
            json!({ "type": "object", "minProperties": 2, "propertyNames": { "pattern": "^[A-Z]+$" } }),
        ),
        one(
            "a",
            json!({ "type": "object", "patternProperties": { "^x-": text }, "additionalProperties": false }),
        ),
        one("a", json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5 })),
        one("a", json!({ "type": "integer", "default": "ten", "minimum": 101, "multipleOf": 25 })),
        one("a", json!({ "anyOf": [{ "not": {} }, { "const": "x" }, { "const": "y" }] })),
    ] {
        assert_eq!(faults(&schema), [""; 0], "{schema}");
    }
    let schema =
        one("a", json!({ "type": "array", "items": text, "minItems": 9, "uniqueItems": true }));
    assert!(jsonschema::is_valid(&schema, &arguments(&schema, Fill::Required, &world())));
}

#[test]
fn hostile_schemas_give_small_arguments() {
    let huge = json!({ "type": "string", "minLength": 1e15, "pattern": "((a{999}){999}){999}" });
    let nested = (0..40).fold(huge, |items, _| json!({ "items": items, "minItems": 1e15 }));
    let long = (0..9)
        .fold(json!({ "minLength": 1e9 }), |items, _| json!({ "items": items, "minItems": 99 }));
    let mut doubling = one("a", json!({ "$ref": "#/$defs/0" }));
    for level in 0..60 {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        doubling["$defs"][level.to_string()] = json!({
            "properties": { "l": next, "r": next }, "required": ["l", "r"], "anyOf": [next, next],
        });
    }
    let remote = one("a", json!({ "$ref": "https://schemas.example/a.json" }));
    for schema in [
        one("a", nested),
        one("a", long),
        doubling,
        remote,
        json!(null),
        json!({ "type": "string" }),
    ] {
        let arguments = arguments(&schema, Fill::All, &world());
        assert!(arguments.is_object() && arguments.to_string().len() < 1 << 20);
        assert!(slots(&schema, &world()).len() <= 128);
    }
}

/// A linear congruential generator: the same schemas on every run.
struct Random(u64);

impl Random {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % sides
    }

    fn object(&mut self, depth: u64) -> Value {
        let mut schema =
            json!({ "type": "object", "properties": {}, "additionalProperties": false });
        let mut required = Vec::new();
        for name in ["path", "url", "count", "id", "other"] {
            if self.roll(2) == 0 {
                schema["properties"][name] = self.schema(depth);
                required.extend((self.roll(2) == 0).then_some(name));
            }
        }
        schema["required"] = json!(required);
        schema
    }

    fn tagged(&mut self, tag: &str, depth: u64) -> Value {
        let mut schema = self.object(depth);
        schema["properties"]["tag"] = json!({ "const": tag });
        schema["required"].as_array_mut().unwrap().push(json!("tag"));
        schema
    }

    fn schema(&mut self, depth: u64) -> Value {
        let (low, span) = (self.roll(30), self.roll(9));
        let format = ["uri", "email", "uuid", "date-time", "ipv4"][low as usize % 5];
        match self.roll(if depth == 0 { 7 } else { 13 }) {
            0 => json!({ "type": "string", "minLength": low, "maxLength": low + span }),
            1 => json!({ "type": "string", "format": format }),
            2 => json!({ "type": "string", "pattern": format!(r"^[A-F]{{{span},}}-\d+$") }),
            3 => json!({ "type": "integer", "exclusiveMinimum": low, "multipleOf": span + 1 }),
            4 => json!({ "type": ["null", "number"], "maximum": -(low as f64) / 4.0 }),
            5 => json!({ "enum": [null, low, "a"] }),
            6 => json!({ "allOf": [{ "$ref": "#/$defs/word" }, { "maxLength": span + 2 }] }),
            7 => json!({ "type": "array", "items": self.schema(depth - 1), "minItems": span % 3 }),
            8 => {
                json!({ "type": "array", "prefixItems": [self.schema(0), self.schema(0)], "items": false })
            }
            9 => json!({ "anyOf": [{ "type": "null" }, self.schema(depth - 1), self.schema(0)] }),
            10 => json!({ "oneOf": [self.tagged("a", depth - 1), self.tagged("b", depth - 1)] }),
            11 => json!({ "type": "object", "additionalProperties": self.schema(depth - 1) }),
            _ => self.object(depth - 1),
        }
    }
}

fn reversed(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            map.iter().rev().map(|(key, it)| (key.clone(), reversed(it))).collect()
        }
        Value::Array(items) => items.iter().map(reversed).collect(),
        other => other.clone(),
    }
}

#[test]
fn random_schemas_give_valid_arguments_whatever_their_key_order() {
    for seed in 0..100 {
        let mut schema = Random(seed).object(2);
        schema["$defs"] = json!({ "word": { "type": "string", "minLength": 2 } });
        assert_eq!(faults(&schema).first(), None, "seed {seed}: {schema}");
        let summary = |schema: &Value| {
            let slots =
                slots(schema, &world()).into_iter().map(|slot| (slot.name, slot.candidates));
            (arguments(schema, Fill::All, &world()).to_string(), slots.collect::<Vec<_>>())
        };
        assert_eq!(summary(&schema), summary(&reversed(&schema)), "seed {seed}");
    }
}

#[test]
fn errors_teach_the_next_arguments() {
    let text = json!({ "type": "string" });
    let schema = json!({ "required": ["mode", "path"], "properties": {
        "mode": text, "path": text, "userId": text, "email": text, "size": { "type": "integer" },
    } });
    let slots = slots(&schema, &world());
    let base = json!({ "mode": "sample", "path": "notes.txt", "size": 1 });
    let first =
        |arguments: &Value, error: &str| repairs(&slots, arguments, error).into_iter().next();
    for (error, changes) in [
        ("user_id is required", json!({ "userId": "1" })),
        ("Either email or userId must be provided", json!({ "email": "user@mail.example" })),
        ("email and user ID are required", json!({ "email": "user@mail.example", "userId": "1" })),
        ("Invalid mode 'sample'. Must be one of: fast, slow", json!({ "mode": "fast" })),
        ("Input validation error: 'sample' is not one of ['a', 'b']", json!({ "mode": "a" })),
        ("unknown variant `sample`, expected `on` or `off`", json!({ "mode": "on" })),
        ("invalid mode: must be one of [up down]", json!({ "mode": "up" })),
        ("mode must start with 'foo'", json!({ "mode": "foosample" })),
        ("Path must end with .xlsx", json!({ "path": "notes.xlsx" })),
        ("Only .pdf files are accepted: notes.txt", json!({ "path": "notes.pdf" })),
        ("Path must be an absolute path", json!({ "path": "/workspace/notes.txt" })),
        ("ENOTDIR: not a directory, scandir 'notes.txt'", json!({ "path": "/workspace" })),
        ("mode must be valid JSON", json!({ "mode": r#"{"name":"sample"}"# })),
        (r"mode must match /^v\d{2}$/", json!({ "mode": "v11" })),
        ("Bad mode, expected format YYYY-MM-DD", json!({ "mode": "2025-01-15" })),
        ("data/size must be >= 10", json!({ "size": 10 })),
        ("failed to deserialize parameters: missing field `branch`", json!({ "branch": "main" })),
        (
            r#"Invalid arguments for tool t: [{"code":"invalid_enum_value","options":["x"],"path":["mode"],"message":"No"},
               {"code":"too_small","path":["size"],"message":"Number must be greater than 4"}]"#,
            json!({ "mode": "x", "size": 5 }),
        ),
        (
            "MCP error -32602: Input validation error: Invalid arguments for tool t: \
             Invalid input: expected number, received undefined at n\n\
             Invalid option: expected one of \"a\"|\"b\" at mode",
            json!({ "n": 1, "mode": "a" }),
        ),
        (
            "Input validation error: Invalid arguments for tool t: size: Too small: expected number \
             to be >=3, mode: Invalid option: expected one of \"a\"|\"b\"",
            json!({ "size": 3, "mode": "a" }),
        ),
        (
            "Error executing tool t: 2 validation errors for tArguments\nmode\n  Input should be 'r' or \
             'w' [type=literal_error, input_value='sample', input_type=str]\n    For further \
             information visit https://docs.example\nemail\n  Field required [type=missing]",
            json!({ "mode": "r", "email": "user@mail.example" }),
        ),
    ] {
        let mut expected = base.clone();
        expected.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        assert_eq!(first(&base, error), Some(expected), "{error}");
    }
    let both = json!({ "email": "a", "userId": "b" });
    assert_eq!(first(&both, "Give only one of userId, email"), Some(json!({ "userId": "b" })));
    assert_eq!(first(&both, "Unrecognized key: \"email\""), Some(json!({ "userId": "b" })));
    assert_eq!(first(&base, "connect ECONNREFUSED"), None);
}

#[test]
fn a_refusal_by_the_schema_layer_is_told_from_a_handler_s_error() {
    let missing =
        r#"{"code":"invalid_type","received":"undefined","path":["id"],"message":"Required"}"#;
    for (code, text, expected) in [
        (None, "MCP error -32602: Input validation error: Invalid arguments for tool t: x", true),
        (None, "Error executing tool connect: 1 validation error for connectArguments\nn", true),
        (None, "1 validation error for call[t]\nn\n  Missing required argument", true),
        (None, "MCP error -32602: Tool t not found", true),
        (None, "Unknown tool: t", true),
        (None, &format!("Error: [{missing}]"), true),
        (Some(-32602), "failed to deserialize parameters: missing field `a`", true),
        (Some(-32602), "invalid params: validating \"arguments\": required", true),
        (Some(-32602), "name is too long", true),
        (Some(-32601), "Method not found", true),
        (Some(-32602), "MCP error -32602: File not found: a.txt", false),
        (Some(-32603), &format!("Invalid input: [{missing},{missing},{missing}]"), false),
        (None, "MCP error -32602: Output validation error: Invalid structured content", false),
        (
            None,
            "Error executing tool t: 2 validation errors for Issue\nid\n  Field required",
            false,
        ),
        (None, "1 validation error for SearchResponse", false),
        (None, "Request failed with status code 400: missing required parameter", false),
        (None, "Error: connect ECONNREFUSED", false),
        (None, r#"[{"name":"a result"}]"#, false),
    ] {
        assert_eq!(is_validation_error(code, text), expected, "{text}");
    }
}
