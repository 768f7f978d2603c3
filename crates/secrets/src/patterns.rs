//! `rules/secrets.toml`, made ready for searching.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

pub(crate) static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let rows = toml::from_str(mcpgate_data::SECRETS);
    Patterns::new(rows.expect("the embedded secret patterns are valid"))
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Rows {
    pub(crate) placeholders: Vec<String>,
    pub(crate) public: Vec<String>,
    pub(crate) names: Vec<String>,
    pub(crate) vague_names: Vec<String>,
    pub(crate) password_names: Vec<String>,
    pub(crate) log_names: Vec<String>,
    pub(crate) harmless_names: Vec<String>,
    pub(crate) formats: Vec<Format>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Format {
    pub(crate) kind: String,
    starts: Vec<String>,
    rest: String,
    #[serde(default)]
    pub(crate) ambiguous: bool,
    /// People choose the value, so it need not look random.
    #[serde(default)]
    pub(crate) chosen: bool,
    /// Most texts start none of the formats, so each is compiled on first use.
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

pub(crate) struct Patterns {
    pub(crate) rows: Rows,
    pub(crate) starts: AhoCorasick,
    /// The format of each pattern in `starts`.
    owners: Vec<usize>,
    /// The words that end a secret's name, in each usual case.
    pub(crate) names: AhoCorasick,
    /// Those, and the words that count only in a log.
    pub(crate) log_names: AhoCorasick,
}

impl Format {
    pub(crate) fn rest(&self) -> &Regex {
        self.compiled.get_or_init(|| anchored(&self.rest))
    }
}

impl Patterns {
    fn new(rows: Rows) -> Self {
        let formats = rows.formats.iter().enumerate();
        let (owners, starts): (Vec<_>, Vec<_>) =
            formats.flat_map(|(at, row)| row.starts.iter().map(move |it| (at, it.clone()))).unzip();
        let names = rows.names.iter().chain(&rows.password_names).flat_map(|name| cases(name));
        let log_names =
            searcher(names.clone().chain(rows.log_names.iter().flat_map(|name| cases(name))));
        Self { starts: searcher(starts), owners, names: searcher(names), log_names, rows }
    }

    pub(crate) fn format(&self, start: aho_corasick::Match) -> &Format {
        &self.rows.formats[self.owners[start.pattern()]]
    }
}

/// `word`, `Word` and `WORD`.
pub(crate) fn cases(word: &str) -> [String; 3] {
    let upper = word.to_ascii_uppercase();
    [word.to_owned(), upper.chars().take(1).chain(word.chars().skip(1)).collect(), upper]
}

pub(crate) fn anchored(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(&format!("^(?:{pattern})")).unicode(false).build();
    regex.expect("the tests compile each embedded pattern")
}

fn searcher(needles: impl IntoIterator<Item = String>) -> AhoCorasick {
    let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(needles);
    searcher.expect("a few short words fit an automaton")
}
