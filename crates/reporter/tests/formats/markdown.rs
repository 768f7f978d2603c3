//! The Markdown is read back with comrak, a port of GitHub's parser and the one that GitLab uses.

use comrak::nodes::NodeValue;
use comrak::{Arena, Options, parse_document};
use mcpgate_model::Report;
use mcpgate_reporter::{Format, markdown_within};

use crate::rendered;
use crate::samples::*;

const MARKUP: &[&str] = &[
    "<img src=x> <!-- c --> </details> <details><summary>",
    "[a](http://a.test) ![a](b) [a]: b [^1] <http://a.test> &lt; &#64;a",
    "http://a.test www.a.test www. a@b.test mailto:a@b.test",
    "@octocat @org/team #1 org/repo#1 GH-1 a5c3785ed8d6 12345678",
    ":smile: (:+1:) $a$ $$a$$ $`a`$",
    "*a* **a** _a_ ~~a~~ \\",
    "a | b \\| c \\\\| d\n|---|---|",
    "` @a",
    "`` @a ` #1 ``` <b>",
    "`a`@b`c` `",
    "a\n```\n@a\n````\n~~~\n# b",
    "\n\n# a\n===\n---\n> [!NOTE]\n- [ ] a\n\n    a",
    "1. a",
    "1) a",
    "- a",
    "a\r@b\r\r<b>\u{2028}\u{0}",
];

/// The document's structure, and the text that GitHub would search for mentions and the like.
fn parse(markdown: &str) -> (Vec<String>, String) {
    let mut options = Options::default();
    let extension = &mut options.extension;
    (extension.table, extension.autolink, extension.strikethrough) = (true, true, true);
    (extension.tasklist, extension.footnotes, extension.alerts) = (true, true, true);
    (extension.math_dollars, extension.math_code, extension.shortcodes) = (true, true, true);
    let arena = Arena::new();
    let (mut structure, mut prose) = (Vec::new(), String::new());
    for node in parse_document(&arena, markdown, &options).descendants() {
        match &node.data.borrow().value {
            NodeValue::Text(text) => prose += &format!("{text} "),
            NodeValue::Code(_) => {}
            NodeValue::CodeBlock(block) => structure.push(format!("code {}", block.info)),
            NodeValue::HtmlBlock(block) => structure.push(block.literal.trim().to_owned()),
            other => structure.push(other.xml_node_name().to_owned()),
        }
    }
    (structure, prose)
}

#[track_caller]
fn assert_only_text(text: &str, expected: &[String]) {
    let markdown = rendered(&saying(text), Format::Markdown);
    let (mut structure, prose) = parse(&markdown);
    // A gap's further lines are quoted, when it has any.
    structure.retain(|node| node != "code text");
    assert_eq!(structure, expected, "{text:?} gave:\n{markdown}");
    assert!(!prose.contains(['@', '#', '$', '<', '[', '`', '|', '&']), "{text:?} gave: {prose}");
    let is_reference = |word: &&str| {
        let digits = word.chars().filter(char::is_ascii_digit).count();
        digits > 6 || digits > 0 && word.contains(char::is_alphabetic)
    };
    assert_eq!(prose.split(' ').find(is_reference), None, "{text:?}");
}

fn harmless_structure() -> Vec<String> {
    let (mut structure, _) = parse(&rendered(&saying("a"), Format::Markdown));
    structure.retain(|node| node != "code text");
    structure
}

#[test]
fn the_verdict_comes_first_and_old_news_is_folded() {
    insta::assert_snapshot!("compared", rendered(&compared(), Format::Markdown));
    insta::assert_snapshot!("unstarted", rendered(&unstarted(), Format::Markdown));
    insta::assert_snapshot!("untouched", rendered(&untouched(), Format::Markdown));
}

#[test]
fn no_string_of_a_report_becomes_markup() {
    let expected = harmless_structure();
    let long_runs = [15, 16, 81, 300].map(|count| format!("a\n{0}\n@a {0}", "`".repeat(count)));
    for text in MARKUP.iter().copied().chain(long_runs.iter().map(String::as_str)).chain([HOSTILE])
    {
        assert_only_text(text, &expected);
    }
    assert!(rendered(&saying("@octocat"), Format::Markdown).contains("`@octocat`"));
}

#[test]
fn no_mixture_of_markup_does_either() {
    let pieces: Vec<_> = "` ` `` \\ | ( ) \" . : ! 1 www smile @a $ * - <b> [ ] #"
        .split(' ')
        .chain([" ", " ", "\n"])
        .collect();
    let expected = harmless_structure();
    for seed in 0..300_u32 {
        let bytes = mcpgate_model::digest([seed.to_le_bytes()]);
        let picks = (0..7).map(|at| usize::from_str_radix(&bytes[2 * at..][..2], 16).unwrap());
        let text: String = picks.map(|pick| pieces[pick % pieces.len()]).collect();
        assert_only_text(&text, &expected);
    }
}

#[track_caller]
fn assert_well_formed(report: &Report, max_bytes: usize) -> String {
    let markdown = markdown_within(report, max_bytes);
    assert!(markdown.len() <= max_bytes, "{} is over {max_bytes}", markdown.len());
    let (structure, prose) = parse(&format!("{markdown}\nAfterwards"));
    let count = |tag: &str| structure.iter().filter(|node| node.starts_with(tag)).count();
    assert_eq!(count("<details>"), count("</details>"), "{markdown}");
    assert!(prose.ends_with("Afterwards "), "{markdown}");
    markdown
}

#[test]
fn any_size_is_kept_and_what_is_left_out_is_named() {
    let report = compared();
    let whole = rendered(&report, Format::Markdown);
    assert_eq!(markdown_within(&report, whole.len()), whole);
    for max_bytes in (0..whole.len()).step_by(37) {
        let markdown = assert_well_formed(&report, max_bytes);
        assert!(max_bytes < 60 || markdown.contains(" out for size"), "{markdown}");
        let by_importance = ["#### Critical", "### Changes to", "### Who can", "existing finding<"];
        let shown = by_importance.map(|part| markdown.contains(part));
        assert!(shown.is_sorted_by(|more, less| more >= less), "{markdown}");
    }
}

#[test]
fn a_flood_of_findings_fits_and_hides_no_edit_to_the_gate() {
    let report = crowded(4000);
    let comment = assert_well_formed(&report, 65_536);
    let shown = comment.matches(", id `").count();
    assert!(comment.len() > 60_000 && comment.contains("#### Critical"));
    assert!(comment.contains("+fail-on = \"never\""));
    assert!(comment.contains(&format!("size:** {} new findings, ", 4002 - shown)), "{comment}");
    let summary = rendered(&report, Format::Markdown);
    assert!((1_000_000..=1 << 20).contains(&summary.len()), "{}", summary.len());
}

#[test]
fn endless_strings_leave_room_for_the_finding() {
    let comment = assert_well_formed(&saying(&"word ".repeat(20_000)), 65_536);
    assert!(comment.contains("#### Critical") && !comment.contains("Left out"));
}
