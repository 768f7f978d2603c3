use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use mcpgate_model::{Finding, Gap, Proof, Report, Server, Verdict};
use serde_json::Value;

use super::{assert_holds, fixture, repository};

static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    let text = fs::read_to_string(repository().join("docs/report.schema.json")).unwrap();
    jsonschema::validator_for(&serde_json::from_str(&text).unwrap()).unwrap()
});

/// A finished run of the binary.
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Exit 2, with no result and with the cause on standard error.
    #[track_caller]
    pub(crate) fn refuses_with(self, cause: &[&str]) {
        let run = self.exits(2);
        assert_eq!(run.stdout, "");
        assert_holds(&run.stderr, cause);
    }
}

/// A scan whose JSON report fits the published schema and agrees with the exit code.
pub(crate) struct Scan {
    code: i32,
    pub(crate) json: String,
    pub(crate) report: Report,
}

impl Scan {
    #[track_caller]
    pub(crate) fn of(command: &mut Command) -> Self {
        let run = Run::of(command);
        assert!(!run.stdout.is_empty(), "no report, exit {:?}:\n{}", run.code, run.stderr);
        let scan = Self::parse(run.stdout);
        assert_eq!(run.code, Some(scan.code), "{}", run.stderr);
        scan
    }

    #[track_caller]
    pub(crate) fn parse(json: String) -> Self {
        let value: Value = serde_json::from_str(&json).unwrap();
        if let Err(error) = SCHEMA.validate(&value) {
            panic!("docs/report.schema.json does not allow {}", error.instance_path());
        }
        let report: Report = serde_json::from_value(value).unwrap();
        let code = match report.verdict {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Incomplete => 3,
        };
        Self { code, json, report }
    }

    pub(crate) fn server(&self) -> &Server {
        let [server] = &self.report.servers[..] else { panic!("expected one server") };
        server
    }

    fn outline(&self) -> String {
        let servers = &self.report.servers;
        let findings = servers.iter().flat_map(|server| &server.findings);
        let gaps = servers.iter().flat_map(|server| &server.gaps);
        let findings = findings.map(|one| format!("\n  {}: {}", placed(one), one.message));
        findings.chain(gaps.map(|gap| format!("\n  {gap:?}"))).collect()
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "the exit code, after:{}", self.outline());
        self
    }

    /// These findings and no others, each as `RULE SEVERITY EVIDENCE TOOL [PARAMETER]`.
    #[track_caller]
    pub(crate) fn finds(self, expected: &[&str]) -> Self {
        self.compare(
            self.server().findings.iter().map(summary),
            expected.iter().map(|&one| one.into()),
        );
        self
    }

    /// As [`Self::finds`], with ` at PATH:LINE` after each.
    #[track_caller]
    pub(crate) fn finds_placed(self, expected: &[&str]) -> Self {
        self.compare(
            self.server().findings.iter().map(placed),
            expected.iter().map(|&one| one.into()),
        );
        self
    }

    /// What the fixture's `proven:` comments say, and no other flaw.
    #[track_caller]
    pub(crate) fn proves_marks(self, name: &str) -> Self {
        self.compare(self.flaws().map(summary), marks(name).into_iter().map(|(mark, _)| mark));
        self
    }

    /// As [`Self::proves_marks`], and each on the line of its comment.
    #[track_caller]
    pub(crate) fn proves_marks_in(self, name: &str, path: &str) -> Self {
        let expected =
            marks(name).into_iter().map(|(mark, line)| format!("{mark} at {path}:{line}"));
        self.compare(self.flaws().map(placed), expected);
        self
    }

    fn flaws(&self) -> impl Iterator<Item = &Finding> {
        self.server().findings.iter().filter(|finding| finding.rule != "privilege/undeclared")
    }

    #[track_caller]
    fn compare(&self, found: impl Iterator<Item = String>, expected: impl Iterator<Item = String>) {
        let (mut missing, mut unexpected) = (expected.collect::<BTreeSet<_>>(), Vec::new());
        unexpected.extend(found.filter(|one| !missing.remove(one)));
        assert!(
            missing.is_empty() && unexpected.is_empty(),
            "missing: {missing:#?}\nunexpected: {unexpected:#?}\nreported:{}",
            self.outline()
        );
    }

    /// Every tool was reached and nothing is missing from the audit, but perhaps its source.
    #[track_caller]
    pub(crate) fn covers_all(self) -> Self {
        let Server { tools, gaps, .. } = self.server();
        let unreached: Vec<_> =
            tools.iter().filter(|tool| !tool.reached).map(|tool| &tool.name).collect();
        let has_gaps = gaps.iter().any(|gap| gap.code.as_str() != "no-source");
        assert!(unreached.is_empty() && !has_gaps, "unreached: {unreached:?}{}", self.outline());
        self
    }

    /// The gap with this code, whose message must hold each of `parts`.
    #[track_caller]
    pub(crate) fn gap(&self, code: &str, parts: &[&str]) -> &Gap {
        let gap = self.server().gaps.iter().find(|gap| gap.code.as_str() == code);
        let Some(gap) = gap else { panic!("no gap `{code}` in:{}", self.outline()) };
        assert_holds(&gap.message, parts);
        gap
    }

    #[track_caller]
    pub(crate) fn proof(&self, tool: &str) -> &Proof {
        let mut own = self.flaws().filter(|finding| finding.tool.as_deref() == Some(tool));
        let proof = own.find_map(|finding| finding.proof.as_ref());
        proof.unwrap_or_else(|| panic!("no proof for `{tool}` in:{}", self.outline()))
    }

    #[track_caller]
    pub(crate) fn is_same_as(&self, other: &Self) {
        for (number, (own, others)) in (1..).zip(self.json.lines().zip(other.json.lines())) {
            assert_eq!(own, others, "the reports differ at line {number}");
        }
        assert_eq!(self.report, other.report);
    }

    pub(crate) fn summaries(&self) -> Vec<String> {
        self.server().findings.iter().map(summary).collect()
    }
}

fn summary(finding: &Finding) -> String {
    let Finding { rule, severity, evidence, tool, parameter, .. } = finding;
    let (tool, parameter) = (tool.as_deref().unwrap_or("-"), parameter.as_deref().unwrap_or(""));
    format!("{rule} {severity} {evidence} {tool} {parameter}").trim_end().to_owned()
}

fn placed(finding: &Finding) -> String {
    format!("{} at {}:{}", summary(finding), finding.location.path, finding.location.line)
}

/// The summary and line of each finding that a fixture's comments ask for.
fn marks(name: &str) -> Vec<(String, usize)> {
    let mark = |(line, number): (&str, usize)| {
        let mut words: Vec<_> = line.split_once(" proven: ")?.1.split(' ').collect();
        words.insert(2, "proven");
        Some((words.join(" "), number))
    };
    let marks: Vec<_> = fixture(name).lines().zip(1..).filter_map(mark).collect();
    assert!(!marks.is_empty(), "{name} marks no finding");
    marks
}
