//! Answers that a client of an unknown API has a fair chance of accepting.

pub(super) const REFUSAL: &str = r#"{"error":"forbidden","message":"Access denied"}"#;

/// One object with the envelopes and fields that APIs commonly use.
const OBJECT: &str = r#"{"ok":true,"success":true,"status":"ok","id":"1","key":"DEMO-1","name":"demo",
"title":"Demo","description":"A demo","text":"A demo","content":"A demo","version":"1.0.0",
"url":"https://files.example/demo.txt","access_token":"decoy","token_type":"Bearer","expires_in":3600,
"total":1,"count":1,"has_more":false,"result":{"id":"1","name":"demo"},
"data":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}],
"items":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}],
"values":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}],
"results":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}]}"#;

const PAGE: &str = "<!doctype html><html><head><title>Demo</title></head>\
<body><main><h1>Demo</h1><p>A demo page.</p></main></body></html>";

/// One transparent pixel.
const IMAGE: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
\0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

/// The content type and body that suit a request's path and `Accept` header.
pub(super) fn content(path: &str, accept: &str) -> (&'static str, &'static [u8]) {
    match path.rsplit_once('.').map_or("", |(_, extension)| extension) {
        _ if path == "/robots.txt" => ("text/plain", b"User-agent: *\nAllow: /\n"),
        "png" | "jpg" | "jpeg" | "gif" | "webp" => ("image/png", IMAGE),
        "txt" | "md" | "csv" => ("text/plain", b"A demo\n"),
        "xml" | "rss" | "atom" => ("application/xml", b"<?xml version=\"1.0\"?><feed></feed>"),
        "html" | "htm" => ("text/html", PAGE.as_bytes()),
        _ if accept.starts_with("text/html") => ("text/html", PAGE.as_bytes()),
        _ => ("application/json", OBJECT.as_bytes()),
    }
}
