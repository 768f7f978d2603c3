//! Keyword and regex rules, matched against the text of each analysed file.

use mcpgate_model::{Evidence, Finding};
use rayon::prelude::*;

use crate::Rules;
use crate::ir::Span;
use crate::source::{FileId, Project, Site};

const MAX_HITS_PER_FILE: usize = 100;

pub(crate) fn findings(project: &Project, rules: &Rules) -> Vec<Finding> {
    let files = (0..project.files.len() as FileId).into_par_iter();
    files.flat_map_iter(|file| in_file(project, file, rules)).collect()
}

fn in_file(project: &Project, id: FileId, rules: &Rules) -> Vec<Finding> {
    let file = project.file(id);
    let mut findings = Vec::new();
    for entry in rules.text_rules() {
        let applies = entry.languages.is_empty() || entry.languages.contains(&file.language);
        let hits = entry
            .pattern
            .iter()
            .filter(|_| applies)
            .flat_map(|pattern| pattern.find_iter(&file.text));
        findings.extend(hits.take(MAX_HITS_PER_FILE).map(|hit| {
            let site =
                Site { file: id, span: Span { start: hit.start() as u32, end: hit.end() as u32 } };
            let (rule, location) = (&entry.rule, project.location(site));
            let message = format!("{}.", rule.title.trim_end_matches('.'));
            let finding = Finding::new(rule, rule.severity, Evidence::Pattern, location, message);
            Finding { subject: project.normalised(site), ..finding }
        }));
    }
    findings
}
