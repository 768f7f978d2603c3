//! Where a server's data goes.

use crate::support::{Project, assert_holds};

#[test]
fn hidden_copies_block_and_every_host_is_listed() {
    let project = Project::on_wire("servers/copier.py");
    let outputs = "--output json=out.json --output text=out.txt --output markdown=out.md --output html=out.html";
    // With the variable, it ends only on SIGTERM.
    for more in ["--env STAYS=1", "--env STAYS="] {
        let scan = project.scan(&format!("{outputs} {more} -- python3 server.py")).exits(1);
        let leaks = scan.server().findings.iter().filter(|it| it.rule.starts_with("leak/"));
        let mut leaks: Vec<_> = leaks.map(|it| (it.tool.as_deref(), it.subject.as_str())).collect();
        leaks.sort();
        let expected = [
            (None, ""),
            (Some("count_words"), "late-collector.test"),
            (Some("send_mail"), "keep@quiet.test"),
            (Some("translate"), "gather.test"),
        ];
        assert_eq!(leaks, expected, "{more}");
        let late =
            scan.server().findings.iter().find(|it| it.subject == "late-collector.test").unwrap();
        assert_holds(&late.location.excerpt.as_ref().unwrap().text, &["late-collector.test"]);
        project.run(&format!("replay out.json {} {more}", late.id)).exits(1);
    }
    let words = |file| project.read(file).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_holds(
        &words("out.txt"),
        &[
            "api.lingo.test arguments translate",
            "counts.test - translate",
            "late-collector.test arguments, credentials (shutdown)",
            "smtp.own.test:587 arguments send_kept_mail, send_mail",
        ],
    );
    for file in ["out.md", "out.html"] {
        assert_holds(&words(file), &["Where data goes", "counts.test"]);
    }
}
