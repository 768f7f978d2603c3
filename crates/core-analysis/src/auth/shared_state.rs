//! One caller's authorization, kept where every later caller finds it.

use std::collections::BTreeMap;

use mcpgate_model::{EntryKind, Finding};

use super::outcome::{Outcome, Position, Write};
use super::run::{Caller, Knowledge, Setting};
use super::survey::Survey;
use super::value::{Cell, Form, Key, Source, Taint};
use super::{Audit, Tool};
use crate::ir::{Span, name};
use crate::rules::authorization::Term;
use crate::source::{Project, Site};

const RULE: &str = "auth/shared-state";
/// Each cell costs a survey of its own.
const MAX_CELLS: usize = 32;

/// A write, during one caller's request, to state that the process shares.
struct Kept<'t, 'a> {
    write: Write,
    cause: Taint,
    /// What the whole run did, for anyone.
    run: &'t Outcome,
    root: Key,
    tool: Option<&'t Tool<'a>>,
}

enum Reliance {
    /// It decides whether a caller is refused.
    Admits(Site),
    /// It is handed to a library, as a credential is on its way upstream.
    Spent(Site),
    Ambient,
}

impl<'a> Audit<'_, 'a> {
    pub(super) fn shared_state(&self) -> Vec<Finding> {
        let code = self.survey.code;
        let is_login =
            |tool: &&Tool| tool.takes_credential && code.terms.says(Term::Logins, tool.name());
        let logins = self.tools.iter().filter(is_login);
        let logins: Vec<_> = logins.map(|tool| (tool, self.call(tool, Caller::Anyone))).collect();
        let by_tools = logins.iter().flat_map(|(tool, runs)| {
            tool.handler.functions.iter().zip(runs).map(move |(key, run)| (*key, run, Some(*tool)))
        });
        let by_requests = self.survey.readers.iter().map(|(key, run)| (*key, run, None));
        let mut cells = BTreeMap::new();
        for (root, run, tool) in by_tools.chain(by_requests).filter(|(_, run, _)| !is_keyed(run)) {
            for write in &run.writes {
                if let Some(cause) = self.cause(write).filter(|_| code.is_process_wide(write.cell))
                {
                    cells.entry(write.cell.settled()).or_insert(Kept {
                        write: *write,
                        cause,
                        run,
                        root,
                        tool,
                    });
                }
            }
        }
        let mut findings: Vec<_> =
            cells.values().take(MAX_CELLS).filter_map(|kept| self.reuse(kept)).collect();
        findings.sort_by_key(|finding| (finding.location.path.clone(), finding.location.line));
        findings
    }

    /// The credential that a write stores, or after whose check it raises a flag.
    fn cause(&self, write: &Write) -> Option<Taint> {
        let is_flag = write.value.truth == Some(true) || self.is_grant(write.cell);
        let cause = write.value.taint.or(write.after.filter(|_| is_flag));
        cause.filter(|_| !write.value.is_absent())
    }

    fn is_grant(&self, cell: Cell) -> bool {
        self.survey.code.terms.ends(Term::Grants, &cell.path)
    }

    fn reuse(&self, kept: &Kept) -> Option<Finding> {
        let (code, cell) = (self.survey.code, kept.write.cell);
        // A client has requests and headers too.
        let is_inbound = kept.run.calls_next
            || [Term::Http, Term::Listeners].into_iter().any(|term| code.has_text(term));
        let reliance = is_inbound.then(|| self.reliance(kept))??;
        let is_flag = kept.write.value.truth == Some(true);
        let is_lasting = (is_flag && matches!(reliance, Reliance::Admits(_)) && !is_cleared(kept))
            || self.outlasts_request(kept);
        // Over stdio there is one caller, and the source does not tell which transport is used.
        let may_be_alone = kept.cause.source == Source::Argument && code.has_text(Term::Stdio);
        let effect = match (&reliance, is_lasting) {
            (Reliance::Admits(_), true) => "later callers are let in on the strength of it",
            (_, true) => "later callers act with it",
            (_, false) => "callers whose requests overlap can act with each other's",
        };
        let path = cell.path;
        let message = format!(
            "One caller's authorization is kept in `{path}`, which the whole process shares, so {effect}."
        );
        let mut steps = vec![
            self.step(kept.cause.origin, "The caller's credential is read"),
            self.step(
                target(code.project, &kept.write),
                format!("`{path}` is set for every caller"),
            ),
        ];
        steps.extend(match reliance {
            Reliance::Admits(site) => Some(self.step(site, "another request is let in by it")),
            Reliance::Spent(site) => Some(self.step(site, "another request uses it")),
            Reliance::Ambient => None,
        });
        let finding = self.finding(RULE, is_lasting && !may_be_alone, message, steps, 1)?;
        let finding = Finding { subject: path.to_string(), ..finding };
        Some(match kept.tool {
            Some(tool) => finding.on(EntryKind::Tool, tool.name()),
            None => finding,
        })
    }

    fn reliance(&self, kept: &Kept) -> Option<Reliance> {
        let (code, write) = (self.survey.code, kept.write);
        let form = write.value.taint.map(|taint| taint.form);
        let holds_secret = form > Some(Form::Derived);
        if write.is_ambient && holds_secret {
            return Some(Reliance::Ambient);
        }
        let is_named = self.is_grant(write.cell) || code.terms.is_credential(&write.cell.path);
        let setting = |is_filled| Setting {
            caller: Caller::WithoutCredential,
            kept: Some((write.cell.settled(), is_filled)),
            ..Setting::default()
        };
        let names = write.cell.path.split('.').map(name).collect();
        let known = Knowledge {
            carriers: self.survey.known.carriers.clone(),
            readers: self.survey.known.readers.clone(),
            ..Knowledge::default()
        };
        let users = Survey::spread(code, known, code.mentioning(&names), setting(true));
        let refusals = |outcome: &Outcome| {
            outcome.refusals.iter().filter(|refusal| refusal.is_explicit || is_named).count().min(1)
        };
        let admits = users.readers.iter().find_map(|(key, filled)| {
            filled
                .read
                .filter(|_| refusals(&users.run_with(*key, setting(false))) > refusals(filled))
        });
        let is_spendable =
            holds_secret || (is_named && form.is_some() && write.value.truth.is_none());
        let spent =
            users.readers.values().find_map(|outcome| outcome.spent).filter(|_| is_spendable);
        admits.map(Reliance::Admits).or(spent.map(Reliance::Spent))
    }

    /// Whether the value is still there for a later caller, and not only for one at the same time.
    fn outlasts_request(&self, kept: &Kept) -> bool {
        let cell = kept.write.cell;
        if kept.tool.is_some() || kept.write.was_read {
            return true;
        }
        let next = self.survey.run(kept.root, Caller::WithoutCredential);
        !is_cleared(kept)
            && !next.may_refuse()
            && next.writes.iter().all(|write| write.cell != cell)
    }
}

fn is_cleared(kept: &Kept) -> bool {
    kept.run.writes.iter().any(|write| write.cell == kept.write.cell && write.value.is_absent())
}

/// The IR keeps no position for an assignment, so its target is looked up in the text.
fn target(project: &Project, write: &Write) -> Site {
    let text = &project.file(write.site.file).text;
    let name = write.cell.path.as_str().rsplit('.').next().unwrap_or_default();
    let is_assigned = |at: &usize| {
        let rest = text[at + name.len()..].trim_start_matches(['"', '\'', ']', ' ', '?', '|']);
        rest.starts_with('=') && !rest.starts_with("==") && !rest.starts_with("=>")
    };
    let mut targets = text.match_indices(name).map(|(at, _)| at).filter(is_assigned);
    let near = write.site.span.start as usize;
    let start = match write.position {
        Position::Exact => None,
        Position::Earlier => targets.take_while(|at| *at < near).last(),
        Position::Later => targets.find(|at| *at >= near),
    };
    let span = start.map(|start| Span { start: start as u32, end: (start + name.len()) as u32 });
    Site { span: span.unwrap_or(write.site.span), ..write.site }
}

/// A cache of one entry, which is used only for the credential that it was made for.
fn is_keyed(run: &Outcome) -> bool {
    run.writes
        .iter()
        .any(|write| write.value.is_secret() && run.cells_compared.contains(&write.cell))
}
