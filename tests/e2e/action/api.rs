//! The comment and the upload, and what happens when GitHub will not take them.

use std::fmt::Write;

use serde_json::json;

use super::runner::Origin;
use super::{fixed, flawed_origin, server, sound_origin, with_server};
use crate::support::github::{Comment, FORK_TOKEN, Github, JOB_TOKEN, PERSONAL_TOKEN, Trouble};
use crate::support::{Project, Tripwire, assert_holds};

fn by(author: &str, body: &str) -> Comment {
    Comment { author: author.into(), body: body.into() }
}

#[test]
fn a_clean_change_shows_only_a_green_check() {
    let (github, origin) = (Github::new(), fixed(sound_origin()));
    for token in [JOB_TOKEN, FORK_TOKEN] {
        let step = origin.pull_request(2).with("token", token).run_static(&github).ends("pass");
        assert_eq!(step.commands(), ["::group::The full report", "::endgroup::"]);
        assert_eq!(github.state().comments, []);
    }
    assert_eq!(github.state().uploads.len(), 1);
}

#[test]
fn only_its_own_comment_is_edited_on_whichever_page() {
    let (github, origin) = (Github::new(), flawed_origin());
    let job = origin.pull_request(2);
    job.run_static(&github).ends("fail");
    let own = github.only_comment();

    let mut others = vec![by("visitor", "Looks good"); 120];
    others[0] = by("visitor", &own);
    others[1] = by("helpful[bot]", &format!("> {own}"));
    github.state().comments.splice(0..0, others.clone());
    job.run_static(&github).ends("fail");
    assert!(github.state().requests.iter().all(|request| !request.starts_with("PATCH")));

    fixed(origin).pull_request(2).run_static(&github).ends("pass");
    let comments = github.state().comments.clone();
    let (edited, untouched) = comments.split_last().unwrap();
    assert_eq!(untouched, others);
    assert!(own.contains("injection/shell") && !edited.body.contains("injection/shell"));
}

#[test]
fn a_personal_token_finds_its_comment_again() {
    let (github, origin) = (Github::new(), flawed_origin());
    origin.pull_request(2).with("token", PERSONAL_TOKEN).run_static(&github).ends("fail");
    let copy = by("visitor", &github.only_comment());
    github.state().comments.insert(0, copy.clone());

    fixed(origin).pull_request(2).with("token", PERSONAL_TOKEN).run_static(&github).ends("pass");
    let [first, own] = &github.state().comments.clone()[..] else { panic!("not two comments") };
    assert_eq!(*first, copy);
    assert_ne!(own.body, copy.body);
}

#[test]
fn each_path_and_shard_has_its_own_comment_and_category() {
    let flawed = server("flawed");
    let origin = Origin::new(with_server(with_server(Project::empty(), "a"), "b"))
        .commit(&[("a/server.py", &flawed), ("b/server.py", &flawed)]);
    let github = Github::new();
    for (input, value, category, comments) in [
        ("path", "a", "mcpgate/a/", 1),
        ("path", "./a/", "mcpgate/a/", 1),
        ("path", "b", "mcpgate/b/", 2),
        ("shard", "1/2", "mcpgate/shard-1-of-2/", 3),
        ("shard", "2/2", "mcpgate/shard-2-of-2/", 4),
    ] {
        origin.pull_request(2).with(input, value).run_static(&github).ends("fail");
        assert_eq!(github.last_upload()["sarif"]["runs"][0]["automationDetails"]["id"], category);
        assert_eq!(github.state().comments.len(), comments);
    }
}

#[test]
fn an_incomplete_audit_is_uploaded_where_it_closes_no_alert() {
    let origin = Origin::new(with_server(with_server(Project::empty(), "a"), "b")).commit(&[
        ("a/server.py", &server("flawed")),
        ("b/server.py", "from mcp.server import MCPServer\nMCPServer('b')\n"),
    ]);
    let github = Github::new();
    origin.pull_request(2).run_static(&github).ends("fail");
    let run = &github.last_upload()["sarif"]["runs"][0];
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
    assert_holds(&run["results"].to_string(), &["injection/shell"]);
    assert!(run["automationDetails"]["id"].as_str().unwrap().starts_with("mcpgate-partial/"));
}

#[test]
fn a_long_report_fits_in_a_comment() {
    let mut source = server("fixed");
    for number in 0..300 {
        let line =
            format!("subprocess.getoutput(f'{} {{label}}')", format!("e{number} ").repeat(40));
        let tool = format!("@server.tool()\ndef show_{number}(label: str):\n    return {line}");
        writeln!(source, "{tool}").unwrap();
    }
    let (github, origin) = (Github::new(), sound_origin().commit(&[("labels/server.py", &source)]));
    let step = origin.pull_request(2).run_static(&github).ends("fail");
    assert!(step.summary.len() > 65_536, "{}", step.summary.len());
    assert_holds(&github.only_comment(), &["injection/shell"]);
}

#[test]
fn each_refusal_is_one_warning_and_the_verdict_stands() {
    let (job, elsewhere) = (flawed_origin().pull_request(2), Tripwire::new());
    let answer = |status, headers: &str, message: &str| {
        Trouble::Answer(status, headers.into(), json!({ "message": message }).to_string())
    };
    let redirect = format!("location: http://127.0.0.1:{}/\r\n", elsewhere.port());
    let hostile = format!("{JOB_TOKEN}\n::error::forged ##[error]forged \u{1b}[2J");
    for (trouble, advice) in [
        (answer(401, "", "Bad credentials"), "Check the `token` input"),
        (answer(403, "", "Advanced Security must be enabled"), "`security-events: write`"),
        (answer(404, "", "Not Found"), "`pull-requests: write`"),
        (answer(403, "x-ratelimit-remaining: 0\r\n", ""), "rate limit"),
        (answer(429, "retry-after: 3600\r\n", ""), "rate limit"),
        (answer(413, "", ""), "`path` or `shard`"),
        (answer(307, &redirect, ""), "redirect"),
        (answer(422, "", &hostile), "(422: ***\\n::error::forged ##\\[error]forged \\u{1b}[2J)"),
        (answer(503, "", ""), "again later"),
        (Trouble::Answer(200, String::new(), "<html>".into()), "not JSON"),
        (Trouble::HangUp, "not available"),
    ] {
        let github = Github::new();
        github.state().trouble = Some(trouble);
        let step = job.run_static(&github).ends("fail");
        assert_holds(step.only("warning"), &["comment was not", "SARIF report was not", advice]);
        assert_holds(step.only("error"), &["file=labels/server.py"]);
        assert!(github.state().requests.len() <= 4);
    }
    elsewhere.assert_untouched();
}

#[test]
fn an_api_that_hangs_does_not_hold_up_a_pass() {
    let github = Github::new();
    github.state().trouble = Some(Trouble::Hang);
    let step = fixed(sound_origin()).pull_request(2).run_static(&github).ends("pass");
    assert_holds(step.only("warning"), &["no answer within", "again later"]);
}

#[test]
fn an_unusable_token_or_address_is_a_warning() {
    let (github, origin) = (Github::new(), flawed_origin());
    for (name, value, cause) in [
        ("INPUT_TOKEN", "", "`token`"),
        ("INPUT_TOKEN", "planted-token\nsecond line", "`token`"),
        ("GITHUB_API_URL", "", "GITHUB_API_URL"),
        // TLS is set up, and then fails, because the stand-in does not speak it.
        ("GITHUB_API_URL", &not_tls(), "not available"),
    ] {
        let job = origin.pull_request(2).with_variable(name, value);
        assert_holds(job.run_static(&github).ends("fail").only("warning"), &[cause]);
    }
    assert_eq!(github.state().requests, [""; 0]);
}

/// An `https` address at which each connection is closed at once.
fn not_tls() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
}

#[test]
fn a_lost_answer_makes_no_second_comment() {
    let github = Github::new();
    github.state().trouble = Some(Trouble::LostAnswer);
    let step = flawed_origin().pull_request(2).run_static(&github).ends("fail");
    assert_eq!(step.annotations("warning"), [""; 0]);
    assert_holds(&github.only_comment(), &["injection/shell"]);
}

#[test]
fn a_processing_error_is_waited_for() {
    let github = Github::new();
    github.state().trouble = Some(Trouble::ProcessingFails);
    let step = flawed_origin().pull_request(2).run_static(&github).ends("fail");
    assert_holds(step.only("warning"), &["SARIF", "a location is not valid"]);
}

#[test]
fn both_can_be_turned_off() {
    let github = Github::new();
    let job = flawed_origin().pull_request(2).with("comment", "No").with("upload-sarif", "FALSE");
    assert_eq!(job.run_static(&github).ends("fail").sarif()["version"], "2.1.0");
    assert_eq!(github.state().requests, [""; 0]);
}
