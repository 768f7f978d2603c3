//! A published package, the examples and the rules' own samples: each flawed one and its fix.

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Event, Evidence, Observer};

use crate::support::{Project, Scan, is_root, mcpgate, repository};

fn example(name: &str) -> Scan {
    let arguments = ["scan", "--format", "json", "--install", &format!("examples/{name}")];
    Scan::of(mcpgate().current_dir(repository()).args(arguments)).covers_all()
}

fn proves(scan: &Scan, rule: &str) -> bool {
    let mut findings = scan.server().findings.iter();
    findings.any(|finding| finding.rule == rule && finding.evidence == Evidence::Proven)
}

#[test]
fn the_python_example_fails_and_its_twin_passes() {
    example("python/flawed").exits(1).finds_placed(&[
        "injection/shell critical proven is_mentioned phrase at server.py:30",
        "access/path high proven read_note name at server.py:24",
    ]);
    example("python/fixed").exits(0).finds(&[]);
}

#[test]
fn the_typescript_example_fails_and_its_twin_passes() {
    example("typescript/flawed").exits(1).finds_placed(&[
        "injection/shell critical proven has_entry filter.text at src/server.ts:22",
        "access/path high proven read_log name at src/server.ts:43",
    ]);
    example("typescript/fixed").exits(0).finds(&[]);
}

#[test]
fn a_published_shell_injection_is_proven_and_its_fix_is_not() {
    let scan = |version: &str| {
        Project::empty().scan(&format!(
            "npm:figma-developer-mcp@{version} --env FIGMA_API_KEY=dummy -- --stdio"
        ))
    };
    let flawed = scan("0.6.0").exits(1);
    let mut findings = flawed.server().findings.iter();
    let finding = findings
        .find(|one| one.tool.as_deref() == Some("get_figma_data") && one.rule == "injection/shell")
        .unwrap();
    assert_eq!((finding.evidence, &finding.cwe[..]), (Evidence::Proven, &[78][..]));
    let events = &finding.proof.as_ref().unwrap().events;
    assert!(events.iter().any(|event| matches!(event, Event::Exec { .. })), "{events:?}");
    let best = if is_root() { Observer::Ebpf } else { Observer::Seccomp };
    assert_eq!(flawed.server().observer, Some(best));

    let fixed = scan("0.6.4");
    assert!(fixed.server().tools.iter().any(|tool| tool.name == "get_figma_data" && tool.reached));
    assert!(!proves(&fixed, "injection/shell"), "{:#?}", fixed.summaries());
}

#[test]
fn each_run_time_rule_reports_its_flawed_sample_and_not_the_safe_one() {
    let rules = Rules::load(&[]).unwrap();
    let samples = rules.iter().filter_map(|rule| Some((&rule.id, rules.sample(&rule.id)?)));
    // The tests of authorization run that family's, which need a module and personas beside them.
    let samples = samples.filter(|(rule, _)| !rule.starts_with("auth/"));
    let samples: Vec<_> = samples.filter(|(_, sample)| sample.runtime).collect();
    assert!(!samples.is_empty());
    for (rule, sample) in samples {
        let scan =
            |source| Project::source_on_sdk(&sample.file, source).scan("--install").covers_all();
        let flawed = scan(&sample.flawed);
        let is_reported = flawed.server().findings.iter().any(|finding| finding.rule == *rule);
        assert!(is_reported, "{rule} is not in {:#?}", flawed.summaries());
        scan(&sample.safe).finds(&[]).exits(0);
    }
}
