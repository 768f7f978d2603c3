use mcpgate_model::{Report, Threshold};
use mcpgate_reporter::{Format, workflow_command};

use crate::rendered;
use crate::samples::*;

fn levels(report: &Report) -> Vec<String> {
    let output = rendered(report, Format::Github);
    let level = |line: &str| Some(line.strip_prefix("::")?.split_once(' ')?.0.to_owned());
    output.lines().filter_map(level).collect()
}

#[test]
fn what_is_new_is_annotated_and_the_verdict_follows() {
    insta::assert_snapshot!("compared", rendered(&compared(), Format::Github));
    insta::assert_snapshot!("unstarted", rendered(&unstarted(), Format::Github));
}

#[test]
fn only_what_reaches_the_threshold_is_an_error() {
    for (threshold, expected) in [
        ("never", ["warning", "warning", "notice"]),
        ("95", ["warning", "warning", "notice"]),
        ("high", ["error", "warning", "notice"]),
        ("30", ["error", "error", "notice"]),
        ("low", ["error", "error", "error"]),
    ] {
        let threshold: Threshold = threshold.parse().unwrap();
        assert_eq!(
            levels(&Report::new(vec![server()], threshold, &rules())),
            expected,
            "{threshold}"
        );
    }
}

#[test]
fn the_worst_ten_of_a_level_are_shown_and_the_rest_counted() {
    let output = rendered(&crowded(30), Format::Github);
    assert_eq!(output.matches("::error ").count(), 10);
    assert!(output.lines().next().unwrap().contains("(critical%2C proven)"), "{output}");
    assert!(output.contains("\n21 annotations left out"), "{output}");
    assert!(output.contains("::warning file=mcpgate.toml,"), "{output}");
}

#[test]
fn no_string_adds_a_property_or_a_command_or_outgrows_the_limit() {
    let expected = levels(&saying("a"));
    for text in ["a,line=9::b\n::stop-commands::c\r%0A".to_owned(), "%\n:é".repeat(5000)] {
        let report = saying(&text);
        assert_eq!(levels(&report), expected);
        let output = rendered(&report, Format::Github);
        assert_eq!(output.lines().count(), expected.len() + 1);
        for line in output.lines().take(expected.len()) {
            let properties = line.split("::").nth(1).unwrap();
            assert!(line.len() <= 4096, "{}", line.len());
            assert!(properties.contains("title=") && !properties.contains(",line=9"), "{line}");
            let mut escapes = line.split('%').skip(1);
            assert!(escapes.all(|rest| ["25", "0A", "3A", "2C"].contains(&&rest[..2])), "{line}");
        }
    }
    assert_eq!(
        workflow_command("warning", "a: b", "5%0A\nc"),
        "::warning title=a%3A b::5%250A%0Ac\n"
    );
}
