//! The `config/` rules: what is wrong with an entry as it is written.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Evidence, Excerpt, Finding, Location, Shift};

use crate::config::{Entry, Launch, MASK, PATTERNS, Secret, Word, program_name};
use crate::document::Lines;
use crate::remote::is_plain_http;

const SHOWN_CHARACTERS: usize = 200;

pub(super) struct Judge<'a> {
    pub(super) entry: &'a Entry,
    pub(super) launch: &'a Launch,
    /// The remote server that the entry stands for.
    pub(super) url: Option<&'a Word>,
    pub(super) lines: &'a Lines<'a>,
    pub(super) rules: &'a Rules,
}

/// The excerpt is made from the masked word. The file's own line may hold any number of secrets.
pub(super) fn location(lines: &Lines, word: &Word) -> Location {
    let text = shown(word);
    Location {
        excerpt: Some(Excerpt { start: 0, end: text.len(), text }),
        ..lines.location(&word.span)
    }
}

fn shown(word: &Word) -> String {
    word.text.chars().take(SHOWN_CHARACTERS).collect::<String>().replace('\n', " ")
}

impl Judge<'_> {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let sure = self.entry.secrets.iter().filter(|secret| secret.taken.is_sure);
        let secrets = sure.map(|secret| self.secret(secret));
        secrets.chain([self.unpinned(), self.plain_http(), self.shell()]).flatten().collect()
    }

    fn finding(&self, rule: &str, word: &Word, subject: &str, says: &str) -> Option<Finding> {
        let rule = self.rules.get(rule)?;
        let message = format!("The entry `{}` {says}.", self.entry.name.text);
        let finding = Finding::new(
            rule,
            rule.severity,
            Evidence::Pattern,
            location(self.lines, word),
            message,
        );
        Some(Finding { subject: subject.to_owned(), ..finding })
    }

    fn secret(&self, Secret { taken, place }: &Secret) -> Option<Finding> {
        let says = match taken.name.as_str() {
            "" => "has a secret written into it".to_owned(),
            name => format!("has a secret written into it, as `{name}`"),
        };
        self.finding("config/secret-in-config", place, &taken.name, &says)
    }

    fn unpinned(&self) -> Option<Finding> {
        let word = self.launch.unpinned.as_ref()?;
        let says = format!("runs whichever release of `{}` is the newest that day", shown(word));
        self.finding("config/unpinned-package", word, &word.text, &says)
    }

    fn plain_http(&self) -> Option<Finding> {
        let url = self.url.filter(|url| is_plain_http(&url.text))?;
        let has_header = self.launch.arguments.iter().any(|word| word.starts_with("--header"));
        let has_credentials =
            !self.entry.headers.is_empty() || has_header || url.text.contains(MASK);
        let exposed = if has_credentials { "its credentials" } else { "every call" };
        let says = format!("sends {exposed} unencrypted to `{}`", shown(url));
        let finding = self.finding("config/plain-http", url, &url.text, &says)?;
        Some(Finding {
            severity: finding.severity.shifted(Shift::up_if(has_credentials)),
            ..finding
        })
    }

    fn shell(&self) -> Option<Finding> {
        let words = &self.entry.command;
        let text = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        if PATTERNS.fetched_code.is_match(&text.replace('\n', " ; ")) {
            let longest = words.iter().max_by_key(|word| word.text.len())?;
            let line = Word { text, span: longest.span.clone() };
            let says = "runs code that it downloads or decodes each time it starts";
            return self.finding("config/fetched-code", &line, &shown(&line), says);
        }
        let shell = self.launch.shell.as_ref()?;
        let name = program_name(&shell.text);
        let line = Word { text, span: shell.span.clone() };
        self.finding(
            "config/shell-launcher",
            &line,
            &name,
            &format!("is started by the shell `{name}`"),
        )
    }
}
