//! The supervisor's summary and the auditor's remedies. They read a finished report, and write
//! only to its reviews.

use std::collections::BTreeSet;

use mcpgate_model::{
    Finding, FittedRemedy, Gap, GapCode, Progress, Report, Review, Server, Severity, Status,
};
use mcpgate_secrets::mask_secrets;
use regex::{Captures, regex};
use serde_json::{Value, json};

use super::Reviewer;
use super::prompts::{ROLES, Role};

const MAX_REMEDIES: usize = 3;
const MAX_FINDINGS: usize = 8;
const MAX_GAPS: usize = 4;
const MAX_LINES: usize = 6;
const LINE_CHARS: usize = 240;
const REMEDY_CHARS: usize = 800;
const ANSWER_CHARS: usize = 1500;

impl Reviewer {
    pub(crate) async fn write(&self, report: &mut Report, progress: Progress<'_>) {
        for server in &mut report.servers {
            let mut review = server.review.take().unwrap_or_else(|| self.untested());
            progress("asking the model for a summary");
            let data = self.overview(server);
            review.summary =
                self.answer("supervisor", &ROLES.supervisor, &data, &[], &mut review).await;

            let mut places = BTreeSet::new();
            let urgent = server.findings.iter().filter(|finding| {
                finding.status == Status::New
                    && finding.severity > Severity::Low
                    && places.insert((&finding.rule, &finding.location))
            });
            for finding in urgent.take(MAX_REMEDIES) {
                progress("asking the model for a remedy");
                let rule = report.rules.iter().find(|rule| rule.id == finding.rule);
                let links = finding
                    .cwe
                    .iter()
                    .map(|id| format!("https://cwe.mitre.org/data/definitions/{id}.html"));
                let references: Vec<_> =
                    links.chain(rule.map(|it| format!("OWASP {}", it.owasp))).collect();
                let data = self.case(finding, &references);
                let text =
                    self.answer("auditor", &ROLES.auditor, &data, &references, &mut review).await;
                review
                    .remedies
                    .extend(text.map(|text| FittedRemedy { finding: finding.id.clone(), text }));
            }
            server.review = Some(review);
        }
    }

    fn untested(&self) -> Review {
        let message = "call sequences are tried only on a folder or a package that is the target";
        Review { gaps: vec![Gap::new(GapCode::TesterSkipped, message)], ..self.blank() }
    }

    async fn answer(
        &self,
        name: &str,
        role: &Role,
        data: &Value,
        references: &[String],
        review: &mut Review,
    ) -> Option<String> {
        let text = self.ask(name, review, self.chat.text(&role.prompt(data))).await?;
        Some(tidied(&text, references))
    }

    fn overview(&self, server: &Server) -> Value {
        let text = |text: &str| self.outgoing.text(text, LINE_CHARS);
        let new: Vec<_> = server.findings.iter().filter(|it| it.status == Status::New).collect();
        let finding = |it: &&Finding| json!({ "severity": it.severity, "evidence": it.evidence, "rule": it.rule, "issue": text(&it.message) });
        let mut gaps: Vec<_> = server.gaps.iter().collect();
        gaps.sort_by_key(|gap| !gap.blocking);
        let gap = |gap: &&Gap| text(gap.message.lines().next().unwrap_or_default());
        json!({
            "verdict": server.verdict,
            "was_run": server.observer.is_some(),
            "tools": server.tools.len(),
            "finding_count": new.len(),
            "findings": new.iter().take(MAX_FINDINGS).map(finding).collect::<Vec<_>>(),
            "gaps": gaps.iter().take(MAX_GAPS).map(gap).collect::<Vec<_>>(),
        })
    }

    /// The code is the report's own excerpts. No file is read again.
    fn case(&self, finding: &Finding, references: &[String]) -> Value {
        let text = |text: &str| self.outgoing.text(text, LINE_CHARS);
        let places = finding.steps.iter().map(|step| &step.location).chain([&finding.location]);
        let mut lines: Vec<_> =
            places.filter_map(|it| Some(text(&it.excerpt.as_ref()?.text))).collect();
        lines.dedup();
        json!({
            "rule": finding.rule,
            "issue": text(&finding.message),
            "file": text(&finding.location.path),
            "code": lines[lines.len().saturating_sub(MAX_LINES)..],
            // An excerpt is one line, and a call may have several.
        "subject": text(&finding.subject),
        "remedy": self.outgoing.text(&finding.remedy, REMEDY_CHARS),
            "references": references,
        })
    }
}

/// A server's text can have a model recommend any address, so only the rule's own links stay.
fn tidied(answer: &str, references: &[String]) -> String {
    let link = regex!(r#"(?i)(?:[a-z][a-z0-9+.-]*://|\bwww\.|\]\(//)[\w\[][^\s"'`<>)]*"#);
    let kept = link.replace_all(answer.trim(), |found: &Captures| {
        let address = found[0].trim_end_matches(['.', ',', ';', ':']);
        let is_own = references.iter().any(|own| own == address);
        format!("{}{}", if is_own { address } else { "[link removed]" }, &found[0][address.len()..])
    });
    mask_secrets(&kept).chars().take(ANSWER_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::tidied;

    #[test]
    fn only_the_rule_s_own_links_stay() {
        let own = ["https://docs.example/78.html".to_owned()];
        for (answer, kept) in [
            ("See https://docs.example/78.html.", "See https://docs.example/78.html."),
            ("See https://docs.example/78.html.other.example/", "See [link removed]"),
            (
                "[fix](HTTP://other.example/a), www.other.example",
                "[fix]([link removed]), [link removed]",
            ),
            ("url.startswith(\"https://\")", "url.startswith(\"https://\")"),
        ] {
            assert_eq!(tidied(answer, &own), kept);
        }
    }
}
