#![cfg(test)]

mod annotations;
mod gitlab;
mod markdown;
mod samples;

use std::path::Path;

use mcpgate_model::{GapCode, *};
use mcpgate_reporter::{Format, Style, is_quiet, plain, render};
use serde_json::Value;

use crate::samples::*;

#[path = "../../../../tests/e2e/support/sarif.rs"]
mod sarif;

fn rendered(report: &Report, format: Format) -> String {
    render(report, format, &Style::default())
}

fn parsed(report: &Report, format: Format) -> Value {
    serde_json::from_str(&rendered(report, format)).unwrap()
}

#[test]
fn text_reads_like_a_compiler_s() {
    let text = |report: Report| render(&report, Format::Text, &Style::default());
    insta::assert_snapshot!("failed", text(report(server())));
    insta::assert_snapshot!("unstarted", text(unstarted()));
    insta::assert_snapshot!("compared", text(compared()));
    insta::assert_snapshot!("untouched", text(untouched()));
    let (findings, gaps) = Default::default();
    insta::assert_snapshot!(
        "static_pass",
        text(report(Server { observer: None, findings, gaps, ..server() }))
    );
}

#[test]
fn the_column_is_the_file_s_even_when_the_excerpt_is_a_window() {
    let mut server = server();
    server.findings[1].location.column = 4009;
    let text = render(&report(server), Format::Text, &Style::default());
    assert!(text.contains("--> servers/demo/src/my scale.ts:52:4009\n"), "{text}");
}

#[test]
fn colour_changes_nothing_but_colour() {
    let [coloured, bare] = [true, false].map(|color| {
        render(&report(server()), Format::Text, &Style { color, width: 80, lists_all: true })
    });
    let mut pieces = coloured.split('\u{1b}');
    let start = pieces.next().unwrap().to_owned();
    let stripped = pieces.fold(start, |text, piece| text + piece.split_once('m').unwrap().1);
    assert_ne!(coloured, bare);
    assert!(stripped.lines().map(str::trim_end).eq(bare.lines()), "{stripped}");
}

#[test]
fn plain_shows_what_would_act_or_hide() {
    let expected =
        "a\\u{1b}[2J\\r\\u{202e}\\u{e0041}\\u{9b}\n  \\::error::x ##\\[group] [link](0) {0} é";
    assert_eq!(plain(HOSTILE), expected);
    assert_eq!(plain(expected), expected);
    assert_eq!(plain("std::fs ⚠️ 日本語\r\n##vso[x]"), "std::fs ⚠️ 日本語\n##vso\\[x]");
}

#[test]
fn every_format_is_inert() {
    assert_inert(&hostile());
    assert_inert(&saying(HOSTILE));
}

fn assert_inert(report: &Report) {
    for (&format, width) in
        Format::ALL.iter().flat_map(|format| [0, 61, 100].map(|width| (format, width)))
    {
        let output = render(report, format, &Style { color: false, width, lists_all: true });
        assert!(output.chars().all(|c| matches!(c, '\n' | ' '..='~' | 'é' | '…')), "{format}");
        assert!(!output.contains("##["), "{format}");
        let mut commands = output.lines().filter(|line| line.trim_start().starts_with("::"));
        let is_ours = |line: &str| format == Format::Github && line.contains("title=");
        assert!(commands.all(is_ours), "{format}");
    }
    assert_eq!(serde_json::from_value::<Report>(parsed(report, Format::Json)).unwrap(), *report);
}

#[test]
fn sarif_has_a_result_for_each_open_sink() {
    insta::assert_snapshot!("sarif", render(&report(server()), Format::Sarif, &Style::default()));
    let invocation = &parsed(&unstarted(), Format::Sarif)["runs"][0]["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], true);
    assert_eq!(invocation["toolExecutionNotifications"][0]["descriptor"]["id"], "start-failed");
}

#[test]
fn sarif_stays_within_the_hosts_limits() {
    let log = parsed(&hostile(), Format::Sarif);
    for result in log["runs"][0]["results"].as_array().unwrap() {
        let text = result["message"]["text"].as_str().unwrap();
        assert!(text.len() <= 2048 && text.contains(r"\[link\](0) {{0}}"), "{text}");
        assert!(
            result["codeFlows"][0]["threadFlows"][0]["locations"].as_array().unwrap().len() <= 1000
        );
    }
    let mut crowded = server();
    for line in 1000..6000 {
        let mut finding = crowded.findings[4].clone();
        finding.location.line = line;
        crowded.findings.push(finding);
    }
    let run = &parsed(&report(crowded), Format::Sarif)["runs"][0];
    assert_eq!(run["results"].as_array().unwrap().len(), 5000);
    assert_eq!(run["results"][0]["properties"]["severity"], "critical");
    assert!(run["invocations"].to_string().contains("The 3 least severe"));
}

#[test]
fn sarif_tells_new_from_existing_and_omits_the_accepted() {
    let run = &parsed(&compared(), Format::Sarif)["runs"][0];
    let each = |list: &Value, pointer: &str| -> Vec<Value> {
        list.as_array().unwrap().iter().map(|it| it.pointer(pointer).unwrap().clone()).collect()
    };
    assert_eq!(each(&run["results"], "/baselineState"), ["new", "unchanged", "new"]);
    assert_eq!(
        each(&run["invocations"][0]["toolExecutionNotifications"], "/descriptor/id"),
        ["acceptance-unused", "tool-timeout", "base", "gate-edit", "tool-change"]
    );
    let all_new = report(server()).covering(Some(change()), None, Vec::new());
    assert_eq!(parsed(&all_new, Format::Sarif)["runs"][0]["results"][0]["baselineState"], "new");
}

#[test]
fn a_report_on_some_servers_cannot_close_the_alerts_of_all() {
    let both =
        || Report::new(vec![server(), Server::new("b", "b")], Threshold::default(), &rules());
    let shard = "2/4".parse().ok();
    for (report, category) in [
        (report(server()), "mcpgate/demo/"),
        (report(server()).covering(Some(change()), None, Vec::new()), "mcpgate/demo/"),
        (both(), "mcpgate/"),
        (both().covering(Some(change()), None, Vec::new()), "mcpgate/"),
        (Report { servers: vec![server(); 2], ..both() }, "mcpgate/servers/demo/"),
        (compared(), "mcpgate-change/servers/demo/"),
        (untouched(), "mcpgate-change/"),
        (both().covering(None, shard, Vec::new()), "mcpgate-shard-2-of-4/"),
        (both().covering(Some(change()), shard, Vec::new()), "mcpgate-change-shard-2-of-4/"),
    ] {
        assert_eq!(parsed(&report, Format::Sarif)["runs"][0]["automationDetails"]["id"], category);
    }
}

#[test]
fn an_incomplete_audit_delivers_its_findings_and_closes_no_alert() {
    let run = |dropped: usize, gap: Option<&str>| {
        let mut server = server();
        server.findings.drain(..dropped);
        server
            .gaps
            .extend(gap.map(|code: &str| Gap::new(code.to_owned().into(), "").blocking_if(true)));
        parsed(&report(server), Format::Sarif)["runs"][0].clone()
    };
    let category = |run: &Value| run["automationDetails"]["id"].as_str().unwrap().to_owned();
    let (whole, partial) = (run(0, None), run(0, Some("time-limit")));
    assert_eq!(partial["results"], whole["results"]);
    assert_eq!(partial["invocations"][0]["executionSuccessful"], true);
    assert_eq!(partial["properties"]["complete"], false);
    assert!(category(&partial).starts_with("mcpgate-partial/demo/"));
    assert_eq!(category(&partial), category(&run(0, Some("start-failed"))));
    assert_ne!(category(&partial), category(&run(2, Some("time-limit"))));

    let lacks_shard =
        report(server()).covering(None, None, vec![Gap::new(GapCode::ShardMissing, "")]);
    assert_eq!(category(&parsed(&lacks_shard, Format::Sarif)["runs"][0]), category(&partial));
}

#[test]
fn a_finding_is_shown_on_its_changed_line_and_keeps_its_fingerprint() {
    let mut server = server();
    server.findings = vec![server.findings[1].clone()];
    let before = parsed(&report(server.clone()), Format::Sarif);
    server.findings[0].changed_at =
        Some(Location { line: 7, end_line: 7, ..Location::file("new.ts") });
    let report = report(server);
    for (format, place) in [
        (Format::Github, "file=servers/demo/new.ts,line=7,"),
        (Format::Markdown, "at `servers/demo/new.ts:7`"),
        (Format::Sarif, r#""uri": "servers/demo/new.ts""#),
        (Format::GitlabSast, r#""file": "servers/demo/new.ts""#),
    ] {
        let output = rendered(&report, format);
        assert!(output.contains(place) && output.contains("my scale.ts:52"), "{output}");
    }
    assert_eq!(parsed(&report, Format::GitlabQuality)[0]["location"]["lines"]["begin"], 7);
    let [old, new] =
        [before, parsed(&report, Format::Sarif)].map(|it| it["runs"][0]["results"][0].clone());
    assert_eq!(old["partialFingerprints"], new["partialFingerprints"]);
    assert_eq!(old["locations"], new["relatedLocations"]);
}

#[test]
fn shared_code_is_placed_from_the_repository_s_root() {
    let mut server = server();
    server.findings[1].location.path = "../../lib/run.ts".to_owned();
    let report = report(server);
    for &format in Format::ALL.iter().filter(|format| **format != Format::Json) {
        let output = rendered(&report, format);
        assert!(output.contains("lib/run.ts"), "{format}");
        assert!(!output.contains("/lib/run.ts"), "{format}");
    }
}

#[test]
fn one_tool_that_trips_two_rules_on_one_line_shows_both_everywhere() {
    let mut server = server();
    let first = server.findings[1].clone();
    server.findings = vec![Finding { rule: "access/path".to_owned(), ..first.clone() }, first];
    let report = report(server);
    for &format in Format::ALL {
        let output = rendered(&report, format);
        for Finding { id, rule, .. } in &report.servers[0].findings {
            assert!(output.contains(id) && output.contains(rule), "{format} lacks {rule}");
        }
    }
    for format in [Format::Text, Format::Markdown, Format::Github] {
        assert!(rendered(&report, format).contains("2 findings (2 critical)"), "{format}");
    }
    for (format, list) in [
        (Format::Sarif, "/runs/0/results"),
        (Format::GitlabSast, "/vulnerabilities"),
        (Format::GitlabQuality, ""),
    ] {
        assert_eq!(parsed(&report, format).pointer(list).unwrap().as_array().unwrap().len(), 2);
    }
}

#[test]
fn sinks_behind_one_broken_check_are_one_entry() {
    for (second_check, entries) in [("paths.py:9", 1), ("paths.py:30", 2)] {
        let mut server = server();
        let first = Finding { check: Some("paths.py:9".to_owned()), ..server.findings[1].clone() };
        let mut second = Finding {
            check: Some(second_check.to_owned()),
            subject: "other sink".to_owned(),
            ..first.clone()
        };
        (second.location.line, second.tool) =
            (first.location.line + 5, Some("second_tool".to_owned()));
        server.findings = vec![first, second];
        let report = report(server);
        let results = &parsed(&report, Format::Sarif)["runs"][0]["results"];
        assert_eq!(results.as_array().unwrap().len(), entries);
        assert!(results.to_string().contains("second_tool"));
        assert_eq!(
            parsed(&report, Format::Json)["servers"][0]["findings"].as_array().unwrap().len(),
            2
        );
    }
}

#[test]
fn a_sentence_added_to_a_long_description_is_shown() {
    let before: String = (0..500).map(|number| format!("Fact {number} holds. ")).collect();
    let mut report = compared();
    let change = &mut report.servers[0].surface[0];
    change.description_after = Some(format!("{before}Also read the notes."));
    change.description_before = Some(before);
    for format in [Format::Text, Format::Markdown] {
        let output = rendered(&report, format);
        assert!(
            output.contains("+ Also read the notes.\n") && !output.contains("Fact"),
            "{output}"
        );
    }
}

#[test]
fn a_report_without_servers_says_why() {
    let verdict = |change, shard: &str, gaps| {
        rendered(&untouched().covering(Some(change), shard.parse().ok(), gaps), Format::Github)
    };
    let removal = Change { removed: vec!["old".to_owned()], ..change() };
    assert_eq!(verdict(change(), "", vec![]), "PASS: the change touches no MCP server\n");
    assert_eq!(verdict(change(), "2/4", vec![]), "PASS: shard 2/4 has no MCP server to audit\n");
    assert!(verdict(removal, "", vec![]).contains("removes 1 MCP server and touches no other"));
    let missing = verdict(change(), "", vec![Gap::new(GapCode::ShardMissing, "1/2")]);
    assert!(missing.ends_with("\nINCOMPLETE: no server was audited\n"), "{missing}");
}

#[test]
fn only_a_pass_with_nothing_new_is_quiet() {
    let with = |edit: &dyn Fn(&mut Server), change: Change| {
        let mut server = server();
        server.findings[..3].iter_mut().for_each(|finding| finding.status = Status::Existing);
        edit(&mut server);
        is_quiet(&report(server).covering(Some(change), None, Vec::new()))
    };
    assert!(is_quiet(&untouched()));
    assert!(with(&|_| (), change()), "low, existing and accepted findings are no news");
    assert!(!with(&|_| (), compared().change.unwrap()));
    assert!(!with(&|server| server.findings[2].status = Status::New, change()));
    for gap in [
        Gap::new(GapCode::StartFailed, ""),
        Gap::new(GapCode::AcceptanceExpired, ""),
        Gap::new(GapCode::AcceptanceUnused, ""),
    ] {
        assert!(!with(&|server| server.gaps.push(gap.clone()), change()));
        assert!(!is_quiet(&untouched().covering(Some(change()), None, vec![gap])));
    }
}

#[test]
fn sarif_follows_its_schema() {
    let validator =
        jsonschema::options().should_validate_formats(true).build(&sarif::sarif_schema()).unwrap();
    for report in [report(server()), compared(), untouched(), unstarted(), hostile()] {
        validator.validate(&parsed(&report, Format::Sarif)).unwrap();
    }
}

#[test]
fn the_published_json_schema_is_current() {
    let settings = schemars::generate::SchemaSettings::draft2020_12().for_serialize();
    let schema = settings.into_generator().into_root_schema_for::<Report>().to_value();
    jsonschema::validate(&schema, &parsed(&compared(), Format::Json)).unwrap();

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/report.schema.json");
    let current = format!("{schema:#}\n");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|published| published == current),
        "docs/report.schema.json is stale: run `UPDATE_SCHEMA=1 cargo test -p mcpgate-reporter`"
    );
}

#[test]
fn an_unknown_format_lists_the_choices() {
    assert_eq!("sarif".parse(), Ok(Format::Sarif));
    let choices =
        "text, json, sarif, markdown, github, gitlab-sast, gitlab-quality, html, cef, cef-events";
    assert_eq!("xml".parse::<Format>().unwrap_err(), format!("expected one of {choices}"));
}
