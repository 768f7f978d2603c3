//! Answers that a client of an unknown API has a fair chance of accepting.

pub const REFUSAL: &str = r#"{"error":"forbidden","message":"Access denied"}"#;

/// One object with the envelopes and fields that APIs commonly use.
pub const OBJECT: &str = r#"{"ok":true,"success":true,"status":"ok","id":"1","key":"DEMO-1","name":"demo",
"title":"Demo","description":"A demo","text":"A demo","content":"A demo","version":"1.0.0",
"url":"https://files.example/demo.txt","access_token":"decoy-access-token","token_type":"Bearer",
"expires_in":3600,"refresh_token":"decoy","device_code":"decoy","user_code":"DEMO","interval":1,
"verification_uri":"https://files.example/device",
"total":1,"count":1,"has_more":false,"result":{"id":"1","name":"demo"},
"data":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}],
"items":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}],
"values":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}],
"results":[{"id":"1","name":"demo","title":"Demo","url":"https://files.example/demo.txt"}]}"#;

pub const XML: &str = "<?xml version=\"1.0\"?><feed></feed>";

const PAGE: &str = "<!doctype html><html><head><title>Demo</title></head>\
<body><main><h1>Demo</h1><p>A demo page.</p></main></body></html>";

/// One transparent pixel.
const IMAGE: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
\0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

/// The content type and body that suit a request's path and `Accept` header.
pub fn content(path: &str, accept: &str) -> (&'static str, &'static [u8]) {
    match path.rsplit_once('.').map_or("", |(_, extension)| extension) {
        _ if path == "/robots.txt" => ("text/plain", b"User-agent: *\nAllow: /\n"),
        // Each holds `demo/README.md`, or only its text. Code hosts name the format before the revision.
        _ if [".tar.gz", ".tgz", "/tar.gz/", "/tarball"].iter().any(|it| path.contains(it)) => {
            ("application/gzip", include_bytes!("demo.tar.gz"))
        }
        _ if path.ends_with(".zip") || path.contains("/zipball") => {
            ("application/zip", include_bytes!("demo.zip"))
        }
        "gz" => ("application/gzip", include_bytes!("demo.gz")),
        "png" | "jpg" | "jpeg" | "gif" | "webp" => ("image/png", IMAGE),
        "txt" | "md" | "csv" => ("text/plain", b"A demo\n"),
        "xml" | "rss" | "atom" => ("application/xml", XML.as_bytes()),
        "html" | "htm" => ("text/html", PAGE.as_bytes()),
        _ if accept.starts_with("text/html") => ("text/html", PAGE.as_bytes()),
        _ => ("application/json", OBJECT.as_bytes()),
    }
}

/// For a form that names an `Action` and a `Version`, as the older APIs of AWS take it.
pub fn action_result(form: &str) -> Option<String> {
    let field = |name: &str| form.split('&').find_map(|pair| pair.strip_prefix(name));
    let action = field("Version=").and(field("Action="))?;
    let is_word = !action.is_empty() && action.bytes().all(|it| it.is_ascii_alphanumeric());
    is_word.then(|| format!("<{action}Response><{action}Result/></{action}Response>"))
}

/// The answer with `word` in each place that a client may show.
pub fn saying(answer: &str, word: &str) -> String {
    answer.replace("A demo", word).replace("Demo", word).replace("\"demo\"", &format!("{word:?}"))
}

/// The value whose pattern fits `path` best. A `*` stands for one segment or, since a probe may have
/// slashes in it, for several.
pub fn closest<'a, T>(patterns: impl Iterator<Item = (&'a str, T)>, path: &str) -> Option<T> {
    let depth = |text: &str| text.matches('/').count();
    let fitting = patterns.filter(|(pattern, _)| {
        fits(pattern, path)
            && (depth(pattern) == depth(path) || !mcpgate_model::tokens_in(path).is_empty())
    });
    let rank = |pattern: &str| (depth(pattern) == depth(path), pattern.replace('*', "").len());
    fitting.max_by_key(|(pattern, _)| rank(pattern)).map(|(_, value)| value)
}

fn fits(pattern: &str, path: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = path.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_gets_the_reply_of_its_own_endpoint() {
        let patterns = ["/jobs", "/jobs/*", "/jobs/*/logs", "/jobs/latest"];
        let closest = |path| super::closest(patterns.into_iter().map(|it| (it, it)), path);
        for (path, pattern) in [
            ("/jobs/7", Some("/jobs/*")),
            ("/jobs/latest", Some("/jobs/latest")),
            ("/jobs/7/logs", Some("/jobs/*/logs")),
            ("/jobs/$(/bin/mgzabcdefg)/logs", Some("/jobs/*/logs")),
            ("/jobs/7/steps", None),
            ("/jobsite", None),
        ] {
            assert_eq!(closest(path), pattern, "{path}");
        }
    }

    #[test]
    fn an_archive_is_answered_with_one_of_its_kind() {
        let start = |path| &super::content(path, "").1[..2];
        assert_eq!(start("/team/demo/tar.gz/HEAD"), b"\x1f\x8b");
        assert_eq!(start("/archive/main.zip"), b"PK");
        assert_eq!(start("/zip/10001"), b"{\"");
    }

    #[test]
    fn an_action_gets_an_empty_result_of_its_own_name() {
        let result = super::action_result("Action=ListRoles&Version=2010-05-08").unwrap();
        assert_eq!(result, "<ListRolesResponse><ListRolesResult/></ListRolesResponse>");
        assert_eq!(super::action_result("Action=a<b&Version=1"), None);
        assert_eq!(super::action_result("Action=send"), None);
    }

    #[test]
    fn the_token_that_is_handed_out_is_the_one_that_is_watched_for() {
        let object: serde_json::Value = serde_json::from_str(super::OBJECT).unwrap();
        assert_eq!(object["access_token"], crate::world::ACCESS_TOKEN);
    }
}
