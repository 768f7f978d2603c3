//! Each file in `samples/` holds one or more projects, whose comments say what must be found.
//!
//! `=== path` starts a file. `finds: SEVERITY RULE ENTRY PARAMETER` on a line expects that finding
//! there, and no other flow may be reported. `entries: a b` lists every entry point.

use std::collections::BTreeSet;

use crate::common;

fn check(sample: &str) {
    let files: Vec<_> = sample
        .split("\n=== ")
        .skip(1)
        .map(|file| file.split_once('\n').unwrap_or((file, "")))
        .collect();
    let analysis = common::analyse_files(&files);
    let mut expected = BTreeSet::new();
    for (path, text) in &files {
        for (line, text) in (1..).zip(text.lines()) {
            expected.extend(
                text.split("finds: ").skip(1).map(|what| format!("{path}:{line} {}", what.trim())),
            );
        }
    }
    let findings = common::findings(&analysis, None, &common::RULES);
    let describe = |finding: &mcpgate_model::Finding| {
        let (at, entry) = (&finding.location, finding.tool.as_deref().unwrap_or("-"));
        let parameter = finding.parameter.as_ref()?;
        Some(format!(
            "{}:{} {} {} {entry} {parameter}",
            at.path, at.line, finding.severity, finding.rule
        ))
    };
    let found: BTreeSet<_> = findings.iter().filter_map(describe).collect();
    let (missed, noise): (Vec<_>, Vec<_>) =
        (expected.difference(&found).collect(), found.difference(&expected).collect());
    assert!(missed.is_empty() && noise.is_empty(), "missed: {missed:#?}\nfalse alarms: {noise:#?}");
    let listed = sample.lines().filter_map(|line| line.strip_prefix("entries: "));
    let listed: BTreeSet<_> = listed.flat_map(str::split_whitespace).collect();
    assert_eq!(
        common::names(&analysis)
            .into_iter()
            .filter(|name| !name.is_empty())
            .collect::<BTreeSet<_>>(),
        listed
    );
    assert_eq!(analysis.gaps, []);
}

macro_rules! samples {
    ($($name:ident),+) => {$(
        #[test]
        fn $name() {
            check(include_str!(concat!("samples/", stringify!($name), ".txt")));
        }
    )+};
}

samples!(python_guards, python_discovery, script_guards, script_discovery, go, go_inventory, rust);
samples!(python_checks, script_checks, go_checks, rust_checks, positions);
samples!(java, java_discovery, kotlin, csharp);
samples!(open_world, promises, other_servers, by_hand);
