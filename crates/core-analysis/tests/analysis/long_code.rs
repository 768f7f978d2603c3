//! A flow is found, and a safe twin is not blocked, however often a handler has called its helpers.

use crate::common::{PYTHON, RULES, analyse_files, findings};

/// Enough for a function to be run for outlines, and then to be saturated.
const CALLS: [usize; 3] = [40, 80, 400];

/// The flaws of a tool that runs `often` so many times, with `N` for the count, and then `last`.
fn flaws(helper: &str, calls: usize, often: &str, last: &str) -> Vec<String> {
    let work: String = (0..40).map(|at| format!("    v{at} = [len(str(value)), {at}]\n")).collect();
    let earlier: String =
        (0..calls).map(|at| format!("    {}\n", often.replace('N', &at.to_string()))).collect();
    let source = format!(
        "import os, shlex\n{PYTHON}def helper(value, extra=None):\n{work}    {helper}\n\
         @mcp.tool()\ndef t(word: str, other: str):\n    words = []\n{earlier}    {last}\n"
    );
    let analysis = analyse_files(&[("server.py", source)]);
    assert_eq!(analysis.entries[0].unread, []);
    let found = findings(&analysis, None, &RULES).into_iter();
    found.filter_map(|it| Some(format!("{} {}", it.severity, it.parameter?))).collect()
}

#[test]
fn the_last_call_of_a_helper_brings_input_to_its_sink() {
    for calls in CALLS {
        let (helper, often) = ("os.system('echo ' + value)", "helper('N' + shlex.quote(word))");
        assert_eq!(flaws(helper, calls, often, "helper(word)"), ["high word"], "{calls}");
        assert_eq!(flaws(helper, calls, often, "helper(other)"), ["high other"], "{calls}");
        assert_eq!(flaws(helper, calls, often, "helper(shlex.quote(other))"), [""; 0], "{calls}");
    }
}

#[test]
fn a_flag_that_leads_to_the_sink_is_set_in_the_last_call() {
    for calls in CALLS {
        let (helper, often) = ("extra and os.system('echo ' + value)", "helper('N' + word, False)");
        assert_eq!(flaws(helper, calls, often, "helper(word, True)"), ["high word"], "{calls}");
    }
}

#[test]
fn what_the_last_call_returns_or_fills_in_still_holds_the_input() {
    let cases = [
        ("return 'echo ' + value", "helper('N' + word)", "os.system(helper('x' + word))"),
        (
            "extra.append(value)",
            "helper('N' + word, [])",
            "helper(word, words); os.system('echo ' + words[0])",
        ),
    ];
    for ((helper, often, last), calls) in cases.into_iter().flat_map(|it| CALLS.map(|n| (it, n))) {
        let found = flaws(helper, calls, often, last);
        assert!(found == ["high word"] || found == ["medium word"], "{helper} {calls}: {found:?}");
    }
}

#[test]
fn the_last_call_puts_the_same_input_into_another_sort_of_text() {
    let (helper, often) =
        ("os.system(value)", r#"helper("echo N '" + word.replace("'", "") + "'")"#);
    for calls in CALLS {
        let last = r#"helper("echo " + word.replace("'", ""))"#;
        assert_eq!(flaws(helper, calls, often, last), ["high word"], "{calls}");
    }
}

#[test]
fn the_last_call_brings_other_code_inside_an_object() {
    let (helper, often) = ("extra['run'](value)", "helper('N' + word, {'run': lambda it: it})");
    for calls in CALLS {
        let last = "helper(word, {'run': lambda it: os.system('echo ' + it)})";
        assert_eq!(flaws(helper, calls, often, last), ["high word"], "{calls}");
    }
}

#[test]
fn a_helper_that_always_quotes_still_does_in_the_last_call() {
    for calls in CALLS {
        let (helper, often) = ("return shlex.quote(value)", "helper('N' + word)");
        let found = flaws(helper, calls, often, "os.system('echo ' + helper('x' + word))");
        assert_eq!(found, [""; 0], "{calls}");
    }
}
