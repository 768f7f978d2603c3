#![cfg(test)]

use mcpgate_model::Evidence::{Flow, Pattern, Proven};
use mcpgate_model::Severity::{Critical, High, Low, Medium};
use mcpgate_model::{GapCode, *};

fn finding(severity: Severity, evidence: Evidence) -> Finding {
    let rule = Rule {
        id: "injection/shell".into(),
        title: String::new(),
        description: String::new(),
        cwe: vec![78],
        owasp: "MCP05:2025".into(),
        severity,
        remedy: String::new(),
        remedies: Default::default(),
    };
    Finding::new(&rule, severity, evidence, Location::file("server.py"), "")
}

fn report(findings: Vec<Finding>, gaps: Vec<Gap>, fail_on: &str) -> Report {
    let server = Server { findings, gaps, ..Server::new("demo", ".") };
    Report::new(vec![server], fail_on.parse().unwrap(), [])
}

#[test]
fn the_worst_finding_picks_the_band_however_many_there_are() {
    for (severity, band) in [(Low, 1..25), (Medium, 25..50), (High, 50..75), (Critical, 75..101)] {
        for (evidence, count) in [(Pattern, 1), (Proven, 1), (Proven, 5000)] {
            let report = report(vec![finding(severity, evidence); count], vec![], "high");
            assert!(band.contains(&report.score), "{severity} x {count}: {}", report.score);
            assert_eq!(report.level, severity);
            assert_eq!(report.verdict == Verdict::Fail, severity >= High);
        }
    }
}

#[test]
fn confidence_and_further_findings_raise_the_score() {
    let score = |findings| report(findings, vec![], "high").score;
    assert_eq!(score(vec![finding(Critical, Proven)]), 88);
    assert!(score(vec![finding(High, Flow)]) < score(vec![finding(High, Proven)]));
    let with_more = score(vec![finding(High, Flow), finding(Medium, Proven)]);
    assert!(score(vec![finding(High, Flow)]) < with_more);
}

#[test]
fn no_finding_reaches_no_threshold() {
    for fail_on in ["low", "0", "1"] {
        assert_eq!(report(vec![], vec![], fail_on).verdict, Verdict::Pass);
    }
}

#[test]
fn a_score_threshold_is_inclusive() {
    let verdict = |fail_on| report(vec![finding(Critical, Proven)], vec![], fail_on).verdict;
    assert_eq!((verdict("88"), verdict("89")), (Verdict::Fail, Verdict::Pass));
}

#[test]
fn failing_wins_over_incomplete_and_never_does_not_hide_it() {
    let verdict = |gap, fail_on| report(vec![finding(High, Flow)], vec![gap], fail_on).verdict;
    assert_eq!(verdict(Gap::new(GapCode::StartFailed, ""), "high"), Verdict::Fail);
    assert_eq!(verdict(Gap::new(GapCode::StartFailed, ""), "never"), Verdict::Incomplete);
    assert_eq!(verdict(Gap::new(GapCode::NotReached, ""), "never"), Verdict::Pass);
}

#[test]
fn an_id_survives_moved_lines_and_a_second_sink_gets_its_own() {
    let ids = |lines: &[u32]| {
        let at = |&line| {
            let location = Location { line, ..Location::file("server.py") };
            Finding { location, subject: "os.system(x)".into(), ..finding(High, Flow) }
        };
        let mut report = report(lines.iter().map(at).collect(), vec![], "high");
        report.servers.remove(0).findings.into_iter().map(|found| found.id).collect::<Vec<_>>()
    };
    let (one, two) = (ids(&[10]), ids(&[40, 50]));
    assert_eq!(one[0], two[0]);
    assert_ne!(two[0], two[1]);
}

#[test]
fn a_bad_threshold_names_the_choices() {
    for text in ["severe", "101", "-1", ""] {
        assert!(text.parse::<Threshold>().unwrap_err().contains("low, medium, high, critical"));
    }
}
