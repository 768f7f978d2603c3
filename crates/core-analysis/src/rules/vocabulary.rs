//! `[[declares]]` and `[[job]]`: the words with which a tool states its power.

use mcpgate_model::{Capability, Flaw};
use serde::Deserialize;

#[derive(Debug, Default)]
pub(crate) struct Vocabulary {
    pub(crate) declares: Vec<Declares>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) promises: Promises,
}

/// `[promises]`: how a server restricts what a tool can do.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Promises {
    /// How a description says that the caller's code, command or query is held in.
    pub(crate) limits: Vec<String>,
    /// How one says that a path need not stay in its folder.
    pub(crate) any_path: Vec<String>,
    /// How one says that the tool's job is any file at all.
    pub(crate) any_file: Vec<String>,
    /// So does one of these before "file", in the tool's name or its first sentence.
    pub(crate) file_verbs: Vec<String>,
    /// How the name or the first sentence says that the job is any URL.
    pub(crate) any_url: Vec<String>,
    /// Words that may stand inside such a phrase without narrowing it.
    pub(crate) fillers: Vec<String>,
    /// In the name of a flag that turns a check on or off.
    pub(crate) switches: Vec<String>,
    /// The options, headers and methods that give a client a credential.
    pub(crate) credentials: Vec<String>,
    /// Text in a file that has the database itself refuse writes, in lower case and without spaces.
    enforced: Vec<String>,
    /// Text in a query that asks a database which tables it has, in lower case.
    catalogs: Vec<String>,
}

impl Promises {
    pub(super) fn extend(&mut self, more: Self) {
        self.limits.extend(more.limits);
        self.any_path.extend(more.any_path);
        self.any_file.extend(more.any_file);
        self.file_verbs.extend(more.file_verbs);
        self.any_url.extend(more.any_url);
        self.fillers.extend(more.fillers);
        self.switches.extend(more.switches);
        self.credentials.extend(more.credentials);
        self.enforced.extend(more.enforced);
        self.catalogs.extend(more.catalogs);
    }

    pub(crate) fn lists_tables(&self, query: &str) -> bool {
        query.contains(' ') && {
            let query = query.to_lowercase();
            self.catalogs.iter().any(|sign| query.contains(sign))
        }
    }

    pub(crate) fn is_enforced(&self, source: &str) -> bool {
        let source = source.to_lowercase().replace(' ', "");
        self.enforced.iter().any(|sign| source.contains(sign))
    }
}

/// A capability is declared by one of `words`, or by one of `verbs` together with one of `objects`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Declares {
    pub(crate) capability: Capability,
    #[serde(default)]
    pub(crate) words: Vec<String>,
    #[serde(default)]
    pub(crate) verbs: Vec<String>,
    #[serde(default)]
    pub(crate) objects: Vec<String>,
}

/// How a tool says that a parameter is meant to be a command, code or a query.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Job {
    pub(crate) flaws: Vec<Flaw>,
    /// Parameter names that say so by themselves.
    pub(crate) parameters: Vec<String>,
    /// Parameter names that say so when the tool or the parameter is described with `context`.
    #[serde(default)]
    pub(crate) vague_parameters: Vec<String>,
    #[serde(default)]
    pub(crate) context: Vec<String>,
    /// A tool runs whatever it is given, by any way, if it is described with one of these words, or
    /// with one of the verbs and one of the objects.
    #[serde(default)]
    pub(crate) runner_words: Vec<String>,
    #[serde(default)]
    pub(crate) runner_verbs: Vec<String>,
    #[serde(default)]
    pub(crate) runner_objects: Vec<String>,
}

/// Prose or an identifier as lower-case words, for matching whole words and phrases.
pub struct Words(Vec<String>);

impl Words {
    /// Splits at punctuation and at the humps of camel case. A mixed-case word also stays whole,
    /// so that `JavaScript` and `GitHub` are found.
    pub fn of(text: &str) -> Self {
        let mut words = Vec::new();
        for token in text.split(|c: char| !c.is_alphanumeric()).filter(|token| !token.is_empty()) {
            let humps = mcpgate_model::words(token);
            if humps.len() > 1 {
                words.push(token.to_lowercase());
            }
            words.extend(humps);
        }
        Self(words)
    }

    pub fn last(&self) -> Self {
        Self(self.0.last().cloned().into_iter().collect())
    }

    pub(crate) fn without(mut self, stems: &[String]) -> Self {
        self.0.retain(|word| !stems.iter().any(|stem| is_form_of(word, stem)));
        self
    }

    pub fn has_any(&self, phrases: &[String]) -> bool {
        phrases.iter().any(|phrase| {
            // No ending changes a word's first letter, and nearly every try fails there.
            let first = phrase.as_bytes().first();
            let starts = (0..).zip(&self.0).filter(|(_, word)| word.as_bytes().first() == first);
            { starts }.any(|(start, _)| self.has_at(start, phrase))
        })
    }

    fn has_at(&self, start: usize, phrase: &str) -> bool {
        let mut words = self.0[start..].iter();
        phrase.split(' ').all(|stem| words.next().is_some_and(|word| is_form_of(word, stem)))
    }
}

/// Regular English endings: `runs`, `running`, `saved`, `queries`.
pub fn is_form_of(word: &str, stem: &str) -> bool {
    let root = stem.strip_suffix(['e', 'y']).unwrap_or(stem);
    let Some(ending) = word.strip_prefix(root) else { return false };
    if let Some(rest) = word.strip_prefix(stem) {
        let undoubled = stem.chars().next_back().and_then(|last| rest.strip_prefix(last));
        if matches!(rest, "" | "s" | "es" | "ed" | "ing") || matches!(undoubled, Some("ed" | "ing"))
        {
            return true;
        }
    }
    root != stem && matches!(ending, "ed" | "ing" | "ies" | "ied")
}
