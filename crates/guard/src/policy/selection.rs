//! Which resources, or which prompts, are allowed.

use percent_encoding::percent_decode_str;
use regex::{RegexSet, regex};

/// No server decodes more often.
const MAX_DECODINGS: usize = 3;

pub(super) struct Selection {
    written: Vec<String>,
    patterns: RegexSet,
}

impl Selection {
    /// `None` when it is everything. A `*` at the end stands for any text. One elsewhere, or a
    /// template's `{name}`, stands for a single part, or `a://*.md` would hold `a://secret#.md`.
    pub(super) fn new(written: &[String]) -> Result<Option<Self>, String> {
        let pattern = |text: &String| {
            let (start, rest) = text.strip_suffix('*').map_or((&**text, ""), |start| (start, ".*"));
            let parts: Vec<_> = regex!(r"\*|\{\w+\}").split(start).map(regex::escape).collect();
            format!(r"\A{}{rest}\z", parts.join(r"[^/\\?#]*"))
        };
        let patterns = RegexSet::new(written.iter().map(pattern)).map_err(|it| it.to_string())?;
        Ok(written
            .iter()
            .all(|text| text != "*")
            .then(|| Self { written: written.into(), patterns }))
    }

    pub(super) fn holds(&self, name: &str) -> bool {
        self.written.iter().any(|text| text == name)
            || self.patterns.is_match(name) && !strays(name)
    }
}

/// Whether a server may take a URI for one that is elsewhere. The TypeScript SDK resolves dot
/// segments, and drops tabs and line ends, before it looks. A handler may decode its part again.
pub(super) fn strays(uri: &str) -> bool {
    let decoded = |text: &String| Some(percent_decode_str(text).decode_utf8_lossy().into_owned());
    let mut readings = std::iter::successors(Some(uri.to_owned()), decoded).take(MAX_DECODINGS + 1);
    readings.any(|text| {
        text.contains(char::is_control)
            || text.split(['/', '\\', '?', '#', ';', '=', '&', ':']).any(|part| part.trim() == "..")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_holds_nothing_that_leads_elsewhere() {
        let written = ["note://public/*", "file:///docs/*.md", "user://{id}/name", "a.b"];
        let selection = Selection::new(&written.map(String::from)).unwrap().unwrap();
        for uri in [
            "note://public/a/b..c?d",
            "note://public/{id}",
            "file:///docs/a.md",
            "user://7/name",
            "a.b",
        ] {
            assert!(selection.holds(uri), "{uri}");
        }
        for rest in
            ["../a", "%2e%2E/a", "%252e%252e%252fa", "..\\a", ".\t./a", "..;/a", "?p=../a", "%00"]
        {
            assert!(!selection.holds(&format!("note://public/{rest}")), "{rest}");
        }
        for uri in [
            "note://public-not/a",
            "x:note://public/a",
            "note://{folder}/a",
            "file:///docs/key#.md",
            "file:///docs/key?.md",
            "user://7/salary/name",
            "user://../name",
            "a.b\n",
            "aXb",
        ] {
            assert!(!selection.holds(uri), "{uri}");
        }
    }
}
