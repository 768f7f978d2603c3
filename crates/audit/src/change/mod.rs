//! Audits a server in the base and in the work tree, and tells its new findings from its old ones.

mod changed_line;
mod surface;

use std::cmp::Reverse;

use mcpgate_core_analysis::{Part, Rules};
use mcpgate_model::{
    Difference, Evidence, Finding, Gap, GapCode, Progress, Server, Status, ToolChange, UsageError,
};
use mcpgate_project::base::Base;
use mcpgate_project::files;

use crate::passes::{self, audit};
use crate::review::Reviewer;
use crate::settings::Settings;
use crate::{accept, sequences};

pub(crate) struct Comparison<'a> {
    pub(crate) base: &'a Base,
}

impl Comparison<'_> {
    /// `earlier` is the server's place in the base, unless the change adds it.
    pub(crate) async fn compare(
        &self,
        head: Settings,
        earlier: Option<&Part>,
        rules: &Rules,
        reviewer: Option<&Reviewer>,
        progress: Progress<'_>,
    ) -> Result<Server, UsageError> {
        let top = self.base.relative(&head.setup.place.top);
        let own = head.setup.place.part.beneath(&top);
        let reach = self.base.imports.reach(&own, "", rules);
        let unlent =
            earlier.map(|_| self.base.lend_generated(&own, &reach, rules)).transpose()?.flatten();
        let mut server = self.audit_both(head, earlier, rules, reviewer, progress).await?;
        server.gaps.extend(self.base.submodule_gaps(&reach));
        let has_news = server.findings.iter().any(|finding| finding.status == Status::New);
        server.gaps.extend(unlent.filter(|_| has_news));
        changed_line::mark(self.base, &mut server, &top, &reach);
        Ok(server)
    }

    async fn audit_both(
        &self,
        mut head: Settings,
        earlier: Option<&Part>,
        rules: &Rules,
        reviewer: Option<&Reviewer>,
        progress: Progress<'_>,
    ) -> Result<Server, UsageError> {
        let base = earlier.map(|part| self.settings_in_base(&head, part)).transpose()?;
        let in_base = |activity: &str| progress(&format!("base: {activity}"));
        // An error says that the folder held no server yet.
        let before = match &base {
            Some(base) => audit(base, rules, &in_base).await.ok(),
            None => None,
        };
        let (Some(base), Some(mut before)) = (base, before) else {
            let mut after = audit(&head, rules, progress).await?;
            if let Some(reviewer) = reviewer {
                reviewer.test(&head, &mut after, rules, progress).await;
            }
            after.surface = surface::difference(&[], &after);
            accept::apply(&head.accept, &mut after, &[]);
            return Ok(after);
        };
        head.tools.earlier.clone_from(&before.tools);
        let mut after = audit(&head, rules, progress).await?;
        sequences::hold_to_base(&head.saved_sequences, &before, &mut after);
        if let Some(reviewer) = reviewer {
            // A flaw that a model is the first to find may still be an old one.
            let confirmed = reviewer.test(&head, &mut after, rules, progress).await;
            passes::run_known(&base, &confirmed, &mut before, rules, &in_base).await;
        }

        let folder = self.base.relative(&head.setup.place.top).join(&head.setup.place.part.folder);
        if !head.setup.install && self.base.changes_dependencies(&folder) {
            // The base ran on the change's dependencies, so a flaw of theirs showed there too.
            before.findings.retain(|it| match it.steps.last() {
                Some(sink) => sink.location == it.location,
                None => it.evidence != Evidence::Proven,
            });
        }
        mark_existing(&mut after.findings, &before.findings);
        after.surface = surface::difference(&before.tools, &after);
        let obstacle = before.gaps.iter().find(|gap| gap.blocking);
        if !head.static_only && (obstacle.is_some() || after.observer.is_none()) {
            let gap = obstacle.filter(|_| after.observer.is_some());
            after.gaps.extend(gap.map(|gap| self.base_not_run(gap, head.setup.install)));
            compare_source(&mut after, [base, head.clone()], rules, progress).await?;
        }
        after.gaps.extend(escaped_allow_list(&after.surface, &head));
        accept::apply(&head.accept, &mut after, &before.findings);
        Ok(after)
    }

    fn settings_in_base(&self, head: &Settings, part: &Part) -> Result<Settings, UsageError> {
        let (copy, top) = (self.base.copy()?, self.base.relative(&head.setup.place.top));
        if !head.setup.install && !head.static_only {
            self.base.lend_dependencies(
                &top.join(&head.setup.place.part.folder),
                &top.join(&part.folder),
            )?;
        }
        let mut base = head.clone();
        base.setup = head.setup.moved_to(files::joined(copy, &top), part.clone());
        // A word that names the work tree would have the change's code run as the base's.
        let [from, to] = [self.base.root(), copy].map(|root| format!("{}/", root.display()));
        for word in base.setup.words.iter_mut().chain(base.run.variables.values_mut()) {
            *word = word.replace(&from, &to);
        }
        for folder in &mut base.setup.search_folders {
            *folder = copy.join(self.base.relative(folder));
        }
        base.setup.linked_folders.push(head.setup.project());
        Ok(base)
    }

    fn base_not_run(&self, cause: &Gap, was_installed: bool) -> Gap {
        let advice = if was_installed { "" } else { "; with `--install` each is built for itself" };
        let root = self.base.copy().ok().map(|copy| copy.display().to_string());
        let cause =
            root.map_or(cause.message.clone(), |root| cause.message.replace(&root, "<base>"));
        let message = format!(
            "the base could not be run in full, so the source was compared, and what only a run shows may count as new{advice}\n{cause}"
        );
        Gap::new(GapCode::BaseNotRun, message)
    }
}

/// A tool's allow-list is keyed by its name, so a new name would shake it off.
fn escaped_allow_list(surface: &[ToolChange], settings: &Settings) -> Option<Gap> {
    let named = |difference| {
        surface.iter().filter(move |it| it.difference == difference).map(|it| it.tool.as_str())
    };
    let has_list =
        |name: &&str| settings.tools.by_name.get(*name).is_some_and(|tool| tool.allow.is_some());
    let gone = named(Difference::Removed).find(has_list)?;
    let added = named(Difference::Added).find(|name| !has_list(name))?;
    let message = format!(
        "the change removes `{gone}`, which has an allow-list, and adds this tool, which has none; merge one for it first"
    );
    Some(Gap::new(GapCode::AllowListMissing, message).on(added))
}

/// Without a run on both sides, a proof would seem to raise every old finding.
async fn compare_source(
    server: &mut Server,
    [mut base, mut head]: [Settings; 2],
    rules: &Rules,
    progress: Progress<'_>,
) -> Result<(), UsageError> {
    (base.static_only, head.static_only) = (true, true);
    let before = audit(&base, rules, progress).await?;
    let mut after = audit(&head, rules, progress).await?;
    mark_existing(&mut after.findings, &before.findings);
    server.surface = surface::difference(&before.tools, &after);
    let old = after.findings.iter().filter(|finding| finding.status == Status::Existing);
    for read in old {
        let is_same = |run: &&mut Finding| {
            // A run may show that a flow is another kind of flaw than it seemed.
            let is_same_flow = !read.steps.is_empty() && run.location == read.location;
            (&run.tool, &run.subject) == (&read.tool, &read.subject)
                && (run.id == read.id || is_same_flow && same_parameter(run, read))
        };
        server.findings.iter_mut().filter(is_same).for_each(|run| run.status = Status::Existing);
    }
    Ok(())
}

fn same_parameter(left: &Finding, right: &Finding) -> bool {
    let both = left.parameter.as_ref().zip(right.parameter.as_ref());
    both.is_some_and(|(left, right)| mcpgate_fuzzer::same_parameter(left, right))
}

/// Each of the base's findings excuses at most one, and none that is more severe.
fn mark_existing(findings: &mut [Finding], earlier: &[Finding]) {
    let mut pairs = Vec::new();
    for (now, finding) in findings.iter().enumerate() {
        let alike = earlier.iter().enumerate().filter(|(_, old)| excuses(old, finding));
        pairs.extend(alike.map(|(then, old)| (Reverse(likeness(old, finding)), now, then)));
    }
    pairs.sort();
    let mut is_spent = vec![false; earlier.len()];
    for (_, now, then) in pairs {
        if !is_spent[then] && findings[now].status == Status::New {
            (is_spent[then], findings[now].status) = (true, Status::Existing);
        }
    }
}

fn excuses(old: &Finding, new: &Finding) -> bool {
    let is_flow = !old.steps.is_empty() && !new.steps.is_empty();
    // A sequence's proof has taken the place of what the source shows at its sink.
    let line = |it: &Finding| Some(it.location.excerpt.as_ref()?.text.trim().to_owned());
    let is_its_proof = old.proof.as_ref().is_some_and(|proof| !proof.later_steps().is_empty())
        && new.proof.is_none()
        && line(old) == line(new);
    (&old.rule, old.entry, &old.tool, &old.parameter)
        == (&new.rule, new.entry, &new.tool, &new.parameter)
        && new.severity <= old.severity
        && (old.subject == new.subject
            || is_flow && (is_its_proof || is_same_call(&old.subject, &new.subject)))
}

/// Of twins, this picks the one that was there before, so that the other gets the annotation.
fn likeness(old: &Finding, new: &Finding) -> impl Ord + use<> {
    let lines = |finding: &Finding| {
        let excerpts = finding.steps.iter().filter_map(|step| step.location.excerpt.as_ref());
        excerpts.map(|excerpt| excerpt.text.trim().to_owned()).collect::<Vec<_>>()
    };
    let known = lines(old);
    (
        old.subject == new.subject,
        lines(new).iter().filter(|line| known.contains(line)).count(),
        old.location.path == new.location.path,
        Reverse(old.location.line.abs_diff(new.location.line)),
    )
}

/// Code that moves gets other variables, quotes and options. What stays is the function, and the
/// first word of the command or query, where the call itself shows it.
fn is_same_call(old: &str, new: &str) -> bool {
    fn outline(sink: &str) -> (&str, Option<&str>) {
        let (callee, arguments) = sink.split_once('(').unwrap_or((sink, ""));
        let literal = arguments.split_once(['"', '`']).filter(|(before, _)| !before.contains(','));
        let word = literal.and_then(|(_, text)| text.split(|it: char| !it.is_alphabetic()).next());
        (callee.rsplit('.').next().unwrap_or(callee), word)
    }
    let [(old_callee, old_word), (new_callee, new_word)] = [old, new].map(outline);
    old_callee == new_callee && old_word.zip(new_word).is_none_or(|(old, new)| old == new)
}

#[cfg(test)]
mod tests {
    use super::is_same_call;

    #[test]
    fn a_call_stays_the_same_through_harmless_edits() {
        for (old, new, is_same) in [
            (r#"os.system(f"ls{name}")"#, r#"system(f"ls{folder}")"#, true),
            (r#"exec("ls"+a)"#, r#"cp.exec(`ls${a}`,{encoding:"utf8"})"#, true),
            (r#"getoutput(f"ls{name}")"#, r#"getoutput(line,encoding="utf-8")"#, true),
            (r#"os.system(f"ls{name}")"#, r#"os.system(f"rm{name}")"#, false),
            ("os.system(line)", "os.popen(line)", false),
        ] {
            assert_eq!(is_same_call(old, new), is_same, "{old} and {new}");
        }
    }
}
