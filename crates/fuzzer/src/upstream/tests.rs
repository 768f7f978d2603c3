use serde_json::{Value, json};

use super::complaint::mended;
use super::instance::{Guess, instance};

#[test]
fn an_error_says_what_the_reply_lacks() {
    let issues = r#"Bad reply: [{"code": "invalid_type", "expected": "number", "path": ["rows", 0, "size"]},
        {"code": "invalid_enum_value", "options": ["queued", "shipped"], "path": ["state"]}]"#;
    let lines = "2 validation errors for Job\nrows.0.size\n  Input should be a valid integer [type=int_type, input_value=None]\nstate\n  Input should be 'queued' or 'shipped' [type=literal_error]";
    for error in [issues, lines] {
        assert_eq!(
            mended(&json!({}), error)[0],
            json!({ "rows": [{ "size": 1 }], "state": "shipped" })
        );
    }
    let holds = |error: &str, pointer: &str, test: fn(&Value) -> bool| {
        mended(&json!({ "a": { "b": "x" } }), error)
            .iter()
            .any(|it| it.pointer(pointer).is_some_and(test))
    };
    assert!(holds("Error executing tool list: 'auth'", "/a/auth", Value::is_object));
    assert!(holds(
        "Invalid: sha: Required, a.b: Expected array, received string",
        "/a/b",
        Value::is_array
    ));
    assert!(holds("reply.a.b.map is not a function", "/a/b", Value::is_array));
    assert!(holds("missing field `owner` at line 1", "/owner", Value::is_string));
    assert!(holds(
        "json: cannot unmarshal object into Go value of type []main.Job",
        "/0/a",
        Value::is_object
    ));
    assert!(holds(
        "cannot unmarshal string into Go struct field Job.a.b of type int",
        "/a/b",
        Value::is_number
    ));
    assert_eq!(mended(&json!({}), "No such board"), Vec::<Value>::new());
}

#[test]
fn a_reply_is_the_last_page_of_a_job_that_is_done() {
    let schema = json!({ "properties": {
        "error": {}, "next_cursor": {}, "has_more": {}, "code": { "examples": [0] },
        "phase": { "examples": ["failed", "in_progress", "settled"] }, "status": { "examples": ["pending"] },
    } });
    let expected = json!({ "next_cursor": null, "has_more": false, "code": 0, "phase": "settled", "status": "completed" });
    assert_eq!(instance(&schema, Guess::First), [expected]);
}

#[test]
fn an_endpoint_leaves_open_what_the_call_gave() {
    let pattern = |path| super::pattern(path, &["gh/org/project", "a b", ""]);
    assert_eq!(pattern("/v2/project/gh/org/project/jobs/7"), "/v2/project/*/*/*/jobs/*");
    assert_eq!(pattern("/files/a%20b/"), "/files/*/");
}
