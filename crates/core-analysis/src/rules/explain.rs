//! A rule's page, for the terminal and for `docs/rules.md`.

use mcpgate_model::Rule;

use super::catalog::{CatalogEntry, Sample};

const INTRODUCTION: &str = "# Rules

Generated from `rules/catalog/`; `mcpgate explain RULE` prints the same. To refresh this page, run
`UPDATE_DOCS=1 cargo test -p mcpgate-core-analysis reference`.

The severity shown is the usual one. A finding's own depends on its evidence and its guards.

| Rule | Severity | Finds |
|---|---|---|
";

pub(super) fn text(entry: &CatalogEntry) -> String {
    let rule = &entry.rule;
    let mut page =
        format!("{}: {}\n{}\n\n{}\n", rule.id, rule.title, facts(rule), rule.description);
    page += &format!("\nFix: {}\n", rule.remedy);
    for (language, remedy) in &rule.remedies {
        page += &format!("  {}: {remedy}\n", language_name(language));
    }
    for (label, code) in entry.sample.iter().flat_map(pair) {
        page += &format!("\n{label}:\n\n");
        for line in code.lines() {
            page += format!("    {line}").trim_end();
            page.push('\n');
        }
    }
    page
}

pub(super) fn markdown<'a>(entries: impl Iterator<Item = &'a CatalogEntry> + Clone) -> String {
    let mut page = INTRODUCTION.to_owned();
    for CatalogEntry { rule, .. } in entries.clone() {
        let anchor = rule.id.replace('/', "");
        page += &format!("| [`{}`](#{anchor}) | {} | {} |\n", rule.id, rule.severity, rule.title);
    }
    page.extend(entries.map(section));
    page
}

fn section(entry: &CatalogEntry) -> String {
    let rule = &entry.rule;
    let mut page = format!("\n## {}\n\n**{}.** {}\n\n", rule.id, rule.title, facts(rule));
    page += &format!("{}\n\n**Fix.** {}\n", rule.description, rule.remedy);
    if !rule.remedies.is_empty() {
        page.push('\n');
    }
    for (language, remedy) in &rule.remedies {
        page += &format!("- {}: {remedy}\n", language_name(language));
    }
    if let Some(sample) = &entry.sample {
        let extension = sample.file.rsplit('.').next().unwrap_or_default();
        for (label, code) in pair(sample) {
            page += &format!("\n{label}:\n\n```{extension}\n{code}\n```\n");
        }
    }
    page
}

fn pair(sample: &Sample) -> [(String, &str); 2] {
    let setting = sample.allow.as_ref().map_or_else(String::new, |allowed| {
        let names: Vec<_> = allowed.iter().map(|capability| format!("`{capability}`")).collect();
        format!(", when only {} is allowed", names.join(", "))
    });
    [(format!("Flawed{setting}"), sample.flawed.trim()), ("Safe".to_owned(), sample.safe.trim())]
}

fn facts(rule: &Rule) -> String {
    let mut facts = vec![format!("Usually {}", rule.severity)];
    facts.extend(rule.cwe.iter().map(|number| format!("CWE-{number}")));
    facts.push(format!("OWASP {}.", rule.owasp));
    facts.join(", ")
}

fn language_name(key: &str) -> &str {
    match key {
        "python" => "Python",
        "javascript" => "JavaScript and TypeScript",
        "go" => "Go",
        "rust" => "Rust",
        "java" => "Java and Kotlin",
        "csharp" => "C#",
        other => other,
    }
}
