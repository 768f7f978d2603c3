//! One caller's authorization, kept where every later caller finds it.

use std::collections::BTreeMap;

use mcpgate_model::{EntryKind, Finding};

use super::survey::Survey;
use super::{Audit, Tool};
use crate::engine::caller::{
    Cell, Credential, Form, Outcome, Question, RIGHT, Source, WITHOUT, Write,
};
use crate::ir::name;
use crate::rules::authorization::Term;
use crate::source::Site;

const RULE: &str = "auth/shared-state";
/// Each cell costs a survey of its own.
const MAX_CELLS: usize = 32;

/// A write, during one caller's request, to state that the process shares.
struct Kept<'t, 'a> {
    write: Write,
    cause: Credential,
    run: &'t Outcome,
    tool: Option<&'t Tool<'a>>,
}

enum Reliance {
    /// It decides whether a caller is refused.
    Admits(Site),
    /// It is handed to a library, as a credential is on its way upstream.
    Spent(Site),
    Ambient,
}

impl<'a> Audit<'a> {
    pub(super) fn shared_state(&self) -> Vec<Finding> {
        let is_login =
            |tool: &&Tool| tool.takes_credential && self.terms.says(Term::Logins, tool.name());
        let by_tools = self.tools.iter().filter(is_login).map(|tool| (self.call(tool), Some(tool)));
        let by_requests = self.survey.readers.values().map(|run| (run, None));
        let mut cells = BTreeMap::new();
        for (run, tool) in by_tools.chain(by_requests).filter(|(run, _)| !is_keyed(run)) {
            for &write in &run.writes {
                if let Some(cause) = self.cause(&write) {
                    cells.entry(write.cell).or_insert(Kept { write, cause, run, tool });
                }
            }
        }
        let mut findings: Vec<_> =
            cells.values().take(MAX_CELLS).filter_map(|kept| self.reuse(kept)).collect();
        findings.sort_by_key(|finding| (finding.location.path.clone(), finding.location.line));
        findings
    }

    /// The credential that a write stores, or after whose check it raises a flag.
    fn cause(&self, write: &Write) -> Option<Credential> {
        let is_flag = write.truth.unwrap_or_else(|| self.is_grant(write.cell));
        write.credential.or(write.after.filter(|_| is_flag)).filter(|it| it.source != Source::Url)
    }

    fn is_grant(&self, cell: Cell) -> bool {
        self.terms.ends(Term::Grants, &cell.path)
    }

    fn reuse(&self, kept: &Kept) -> Option<Finding> {
        let cell = kept.write.cell;
        // A client has requests and headers too.
        let is_inbound = kept.run.calls_next
            || [Term::Http, Term::Listeners].into_iter().any(|term| self.server.has_text(term));
        let reliance = is_inbound.then(|| self.reliance(kept))??;
        let is_flag = kept.write.truth == Some(true);
        let is_lasting = (is_flag && matches!(reliance, Reliance::Admits(_)) && !is_cleared(kept))
            || self.outlasts_request(kept);
        // Over stdio there is one caller, and the source does not tell which transport is used.
        let may_be_alone =
            kept.cause.source == Source::Argument && self.server.has_text(Term::Stdio);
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
            self.step(kept.write.site, format!("`{path}` is set for every caller")),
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
        let write = kept.write;
        let form = write.credential.map(|credential| credential.form);
        let holds_secret = form > Some(Form::Derived);
        if write.is_ambient && holds_secret {
            return Some(Reliance::Ambient);
        }
        let is_named = self.is_grant(write.cell) || self.terms.is_credential(&write.cell.path);
        let names = write.cell.path.split('.').map(name).collect();
        let question = Question { watched: Some(write.cell), ..self.survey.question.clone() };
        let users = Survey::spread(self.server, question, self.server.mentioning(&names));
        // To these runs, a caller has a credential if an earlier one has filled the cell.
        let admits = users.readers.values().find_map(|outcome| {
            let refusals = outcome.refusals.iter().filter(|it| it.is_explicit || is_named);
            let refused = refusals.fold(0, |all, refusal| all | refusal.callers);
            Some(outcome.read?.origin).filter(|_| refused & (WITHOUT | RIGHT) == WITHOUT)
        });
        let is_spendable = holds_secret || (is_named && form.is_some() && write.truth.is_none());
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
        let is_overwritten = |write: &Write| write.cell == cell && write.callers & WITHOUT != 0;
        !is_cleared(kept)
            && !kept.run.may_refuse(WITHOUT)
            && !kept.run.writes.iter().any(is_overwritten)
    }
}

fn is_cleared(kept: &Kept) -> bool {
    kept.run.writes.iter().any(|write| write.cell == kept.write.cell && write.truth == Some(false))
}

/// A cache of one entry, which is used only for the credential that it was made for.
fn is_keyed(run: &Outcome) -> bool {
    run.writes.iter().any(|write| {
        write.credential.is_some_and(|it| it.form == Form::Secret)
            && run.cells_compared.contains(&write.cell)
    })
}
