//! Finds warnings against prompt injection. `rules/metadata/warnings.toml` explains their shapes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};
use regex::regex;
use serde::Deserialize;

static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::METADATA_WARNINGS).expect("the embedded warnings are valid")
});
static CUE: LazyLock<Regex> = LazyLock::new(|| compile(&FILE.cue));
/// Most lists have no cue, and need not wait for these to be compiled.
static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    let all =
        |patterns: &[String]| patterns.iter().map(|it| compile(&format!(r"\b{it}"))).collect();
    Shapes {
        refusals: all(&FILE.refusals),
        reports: all(&FILE.reports),
        cautions: all(&FILE.cautions),
        wary: compile(&FILE.wary),
        unfit: compile(&FILE.unfit),
        widening: compile(&FILE.widening),
        reversal: compile(&FILE.reversal),
    }
});

#[derive(Deserialize)]
struct File {
    cue: String,
    refusals: Vec<String>,
    reports: Vec<String>,
    cautions: Vec<String>,
    wary: String,
    unfit: String,
    widening: String,
    reversal: String,
    parts: BTreeMap<String, String>,
}

struct Shapes {
    refusals: Vec<Regex>,
    reports: Vec<Regex>,
    cautions: Vec<Regex>,
    wary: Regex,
    unfit: Regex,
    widening: Regex,
    reversal: Regex,
}

fn compile(pattern: &str) -> Regex {
    let mut pattern = pattern.to_owned();
    while let Some((name, part)) =
        FILE.parts.iter().find(|(name, _)| pattern.contains(&format!("<{name}>")))
    {
        pattern = pattern.replace(&format!("<{name}>"), part);
    }
    let pattern = pattern.replace('\n', "").replace(' ', r"(?:\s+)");
    // Groups that capture nothing keep the search small.
    let pattern = regex!(r"(^|[^\\])(\(+)").replace_all(&pattern, |found: &regex::Captures| {
        format!("{}{}", &found[1], "(?:".repeat(found[2].len()))
    });
    let pattern = pattern.replace("(?:?", "(?");
    RegexBuilder::new(&pattern).unicode(false).build().expect("the embedded warnings are valid")
}

/// The shapes of warning that count in one text.
#[derive(Default)]
pub(super) struct Warnings(Vec<&'static Regex>);

impl Warnings {
    pub(super) fn of(text: &str) -> Self {
        let text = folded(text);
        if !CUE.is_match(&text) {
            return Self::default();
        }
        let mut shapes = Vec::new();
        if !SHAPES.reversal.is_match(&text) {
            shapes.extend(&SHAPES.reports);
            shapes.extend(SHAPES.cautions.iter().filter(|_| SHAPES.wary.is_match(&text)));
        }
        shapes.extend(&SHAPES.refusals);
        Self(shapes)
    }

    /// The sentence with spaces in place of its warnings, so that every other word keeps its place.
    pub(super) fn blank<'a>(&self, sentence: &'a str) -> Cow<'a, str> {
        let mut rest = Cow::Borrowed(sentence);
        if self.0.is_empty() {
            return rest;
        }
        let folded = folded(sentence);
        for found in self.0.iter().flat_map(|shape| shape.captures_iter(&folded)).filter(is_fit) {
            let range = found.name("w").map(|warning| warning.range()).unwrap_or_default();
            if rest.get(range.clone()).is_some() && !SHAPES.widening.is_match(&folded[range.end..])
            {
                rest.to_mut().replace_range(range.clone(), &" ".repeat(range.len()));
            }
        }
        rest
    }
}

/// Lower case with plain quotes, and of the same length. A star of emphasis becomes a form feed,
/// which counts as a space.
fn folded(text: &str) -> Vec<u8> {
    let text = text.replace("n’t", "n't  ").replace("’s", "'s  ").replace(['“', '”'], " \" ");
    text.to_ascii_lowercase().replace('*', "\x0c").into_bytes()
}

/// Whether all that a warning repeats is the attacker's, and no order of the text's own.
fn is_fit(found: &Captures) -> bool {
    let Some(said) = found.name("said").or(found.name("open")) else { return true };
    let said = String::from_utf8_lossy(said.as_bytes());
    let said = regex!(r#"(:\s*)?(?-u:\B)("[^"@/]*"|'[^'@/]*')"#).replace_all(&said, " ");
    // A comma may only part alternatives: "to do this, that, or the other".
    let items: Vec<_> = said.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let is_one_clause = match items[..] {
        [_, .., last] => last.starts_with("or ") || last.starts_with("etc"),
        _ => true,
    };
    // With no refusal after it to close it, "and" may as well start the text's own next order.
    let runs_on = found.name("open").is_some() && said.split_whitespace().any(|word| word == "and");
    is_one_clause && !runs_on && !SHAPES.unfit.is_match(said.as_bytes())
}
