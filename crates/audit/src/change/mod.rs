//! Audits a server in the base and in the work tree, or in two releases, and says what is new.

mod activity;
mod changed_line;
mod existing;
mod surface;

use std::path::Path;

use mcpgate_core_analysis::{Part, Rules};
use mcpgate_model::{
    Difference, Evidence, Finding, Gap, GapCode, Progress, Server, Status, ToolChange, UsageError,
};
use mcpgate_project::base::Base;
use mcpgate_project::files;
use mcpgate_project::target::Target;

use self::existing::mark_existing;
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
        head: Settings,
        earlier: Option<&Part>,
        rules: &Rules,
        reviewer: Option<&Reviewer>,
        progress: Progress<'_>,
    ) -> Result<Server, UsageError> {
        let base = earlier.map(|part| self.settings_in_base(&head, part)).transpose()?;
        // An error says that the folder held no server yet.
        let before = match &base {
            Some(base) => audit(base, rules, &|it| progress(&format!("base: {it}"))).await.ok(),
            None => None,
        };
        let (Some(settings), Some(server)) = (base, before) else {
            return Box::pin(audit_alone(&head, rules, reviewer, progress)).await;
        };
        let folder = self.base.relative(&head.setup.place.top).join(&head.setup.place.part.folder);
        let shares_dependencies = !head.setup.install && self.base.changes_dependencies(&folder);
        let earlier =
            Earlier { settings, server, shares_dependencies, copy: self.base.copy().ok() };
        Box::pin(audit_after(head, earlier, rules, reviewer, progress)).await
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
}

/// Audits an earlier release of a package or an image, and then the one in `head`.
pub(crate) async fn compare_releases(
    head: Settings,
    earlier: &Target,
    rules: &Rules,
    reviewer: Option<&Reviewer>,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let mut settings = head.clone();
    settings.setup.target = earlier.clone();
    let server =
        audit(&settings, rules, &|activity| progress(&format!("base: {activity}"))).await?;
    if server.coverage.is_none() {
        let cause = server.gaps.iter().find(|gap| gap.blocking).map_or("", |gap| &gap.message);
        let message = format!("nothing was compared, since the base could not be had: {cause}");
        let mut after = audit_alone(&head, rules, reviewer, progress).await?;
        after.gaps.push(Gap::new(GapCode::BaseNotRun, message).blocking_if(true));
        return Ok(Server { surface: Vec::new(), ..after });
    }
    let earlier = Earlier { settings, server, shares_dependencies: false, copy: None };
    Box::pin(audit_after(head, earlier, rules, reviewer, progress)).await
}

/// The base, once it has been audited.
struct Earlier<'a> {
    settings: Settings,
    server: Server,
    /// Whether it ran on the change's dependencies, which differ from its own.
    shares_dependencies: bool,
    /// Where a revision's files were put.
    copy: Option<&'a Path>,
}

impl Earlier<'_> {
    fn not_run(&self, cause: &Gap) -> Gap {
        let is_installed = self.settings.setup.install || self.copy.is_none();
        let advice = if is_installed { "" } else { "; with `--install` each is built for itself" };
        let root = self.copy.map(|copy| copy.display().to_string());
        let cause =
            root.map_or(cause.message.clone(), |root| cause.message.replace(&root, "<base>"));
        let message = format!(
            "the base could not be run in full, so the source was compared, and what only a run shows may count as new{advice}\n{cause}"
        );
        Gap::new(GapCode::BaseNotRun, message)
    }
}

async fn audit_alone(
    head: &Settings,
    rules: &Rules,
    reviewer: Option<&Reviewer>,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let mut after = audit(head, rules, progress).await?;
    if let Some(reviewer) = reviewer {
        reviewer.test(head, &mut after, rules, progress).await;
    }
    after.surface = surface::difference(&[], &after);
    accept::apply(&head.accept, &mut after, &[]);
    Ok(after)
}

async fn audit_after(
    mut head: Settings,
    mut earlier: Earlier<'_>,
    rules: &Rules,
    reviewer: Option<&Reviewer>,
    progress: Progress<'_>,
) -> Result<Server, UsageError> {
    let Earlier { settings: base, server: before, shares_dependencies, .. } = &mut earlier;
    head.tools.earlier.clone_from(&before.tools);
    let mut after = audit(&head, rules, progress).await?;
    sequences::hold_to_base(&head.saved_sequences, before, &mut after);
    if let Some(reviewer) = reviewer {
        // A flaw that a model is the first to find may still be an old one.
        let confirmed = reviewer.test(&head, &mut after, rules, progress).await;
        let in_base = |activity: &str| progress(&format!("base: {activity}"));
        passes::run_known(base, &confirmed, before, rules, &in_base).await;
    }
    if *shares_dependencies {
        // A flaw of theirs showed there too.
        before.findings.retain(|it| match it.steps.last() {
            Some(sink) => sink.location == it.location,
            None => it.evidence != Evidence::Proven,
        });
    }
    let before = &earlier.server;
    mark_existing(&mut after.findings, &before.findings);
    after.surface = surface::difference(&before.tools, &after);
    after.activity_changes = activity::difference(before, &after);
    let obstacle = before.gaps.iter().find(|gap| gap.blocking);
    if !head.static_only && (obstacle.is_some() || after.observer.is_none()) {
        let gap = obstacle.filter(|_| after.observer.is_some());
        after.gaps.extend(gap.map(|gap| earlier.not_run(gap)));
        compare_source(&mut after, [earlier.settings.clone(), head.clone()], rules, progress)
            .await?;
    }
    after.gaps.extend(escaped_allow_list(&after.surface, &head));
    accept::apply(&head.accept, &mut after, &before.findings);
    Ok(after)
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
