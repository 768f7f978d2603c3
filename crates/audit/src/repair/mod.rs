//! Finds a patch for each proven flaw, by trying candidates on the running server.

mod trial;

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_core_analysis::Scope;
use mcpgate_model::{
    Call, Failure, Finding, Gap, GapCode, Patch, PatchedFile, Progress, Proof, Replacement, Server,
    Status,
};
use mcpgate_project::files;
use mcpgate_project::prepare::prepare;
use mcpgate_repair::{Candidate, Edit, applied, are_compatible, candidates, places};
use serde::{Deserialize, Serialize};

use self::trial::Bench;
use crate::relaunch::Relaunch;

/// Each costs a start of the server, and with `--install` a build.
const MAX_TRIALS: usize = 40;
const MAX_CANDIDATES: usize = 6;

/// The flaws to mend, and the calls that must still work.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    /// Each with its position among the server's.
    findings: Vec<(usize, Finding)>,
    calls: Vec<Call>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Repairs {
    /// Each with the position of its finding.
    patches: Vec<(usize, Patch)>,
    files: Vec<PatchedFile>,
}

impl Repairs {
    pub(crate) fn record(outcome: Result<Self, Gap>, server: &mut Server) {
        let repairs = outcome.unwrap_or_else(|cause| {
            let message = format!("no patch could be tried: {}", cause.message);
            server.gaps.push(Gap::new(GapCode::PatchNotTried, message));
            Self::default()
        });
        for (position, patch) in repairs.patches {
            if let Some(finding) = server.findings.get_mut(position) {
                finding.patch = Some(patch);
            }
        }
        server.patched = repairs.files;
    }
}

/// The findings that the same edits might mend.
struct Flaw<'a> {
    findings: Vec<&'a (usize, Finding)>,
    candidates: Vec<Candidate>,
}

impl Flaw<'_> {
    fn proofs(&self) -> Vec<&Proof> {
        self.findings.iter().filter_map(|(_, finding)| finding.proof.as_ref()).collect()
    }
}

impl Order {
    /// None when no new finding is proven and of a kind that can be mended.
    pub(crate) fn of(server: &Server) -> Option<Self> {
        let is_open = |(_, it): &(usize, Finding)| {
            it.status == Status::New && it.proof.is_some() && !places(it).is_empty()
        };
        let mut findings: Vec<_> =
            server.findings.iter().cloned().enumerate().filter(is_open).collect();
        findings.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.severity));
        let valid = server.tools.iter().flat_map(|tool| &tool.valid_calls);
        let calls = valid.filter(|it| it.succeeded).map(|it| it.call.clone()).collect();
        (!findings.is_empty()).then_some(Self { findings, calls })
    }

    pub(crate) async fn carry_out(
        &self,
        relaunch: &Relaunch,
        progress: Progress<'_>,
    ) -> Result<Repairs, Failure> {
        let prepared = prepare(&relaunch.settings.setup, progress).await?;
        let texts = self.texts(&prepared.scope);
        let flaws = self.flaws(&texts);
        if flaws.is_empty() {
            return Ok(Repairs::default());
        }
        progress("calling the tools before any patch");
        let proofs: Vec<_> = flaws.iter().flat_map(Flaw::proofs).collect();
        let bench = Bench::new(relaunch, &self.calls, &proofs, progress).await?;

        let (mut repairs, mut all, mut mended) = (Repairs::default(), BTreeSet::new(), Vec::new());
        let mut trials = 0..MAX_TRIALS;
        for flaw in flaws.iter().filter(|flaw| bench.can_judge(&flaw.proofs())) {
            for (candidate, _) in flaw.candidates.iter().zip(&mut trials) {
                progress(&format!("trying a patch to {}", candidate[0].path));
                let own: BTreeSet<_> = candidate.iter().cloned().collect();
                let (together, both) = (&all | &own, [mended.clone(), flaw.proofs()].concat());
                // A patch may be taken alone from a report, or with the others by `fix`.
                if are_compatible(&together)
                    && bench.passes(&patched(&texts, &own), &flaw.proofs()).await
                    && (together == own || bench.passes(&patched(&texts, &together), &both).await)
                {
                    let patch = patch(&texts, &own, &bench);
                    let positions = flaw.findings.iter().map(|(position, _)| *position);
                    repairs.patches.extend(positions.map(|position| (position, patch.clone())));
                    (all, mended) = (together, both);
                    break;
                }
            }
        }
        Ok(Repairs { files: patched(&texts, &all), ..repairs })
    }

    /// The project's own files on the way to each flaw.
    fn texts(&self, scope: &Scope) -> BTreeMap<String, String> {
        let places = self.findings.iter().flat_map(|(_, finding)| places(finding));
        let paths: BTreeSet<_> = places.map(|place| &place.path).collect();
        let root = (scope.root.as_path(), scope.part.folder.as_path());
        let read = |path: &String| Some((path.clone(), files::editable_text(root, path)?));
        paths.into_iter().filter_map(read).collect()
    }

    fn flaws(&self, texts: &BTreeMap<String, String>) -> Vec<Flaw<'_>> {
        let mut flaws: Vec<Flaw> = Vec::new();
        for entry @ (_, finding) in &self.findings {
            let alike = self.findings.iter().map(|(_, other)| other);
            let alike = alike.filter(|it| (&it.rule, &it.tool) == (&finding.rule, &finding.tool));
            let parameters: Vec<_> = alike.filter_map(|it| it.parameter.as_deref()).collect();
            let mut candidates = candidates(finding, &parameters, texts);
            candidates.truncate(MAX_CANDIDATES);
            match flaws.iter_mut().find(|flaw| flaw.candidates == candidates) {
                Some(flaw) => flaw.findings.push(entry),
                None if candidates.is_empty() => {}
                None => flaws.push(Flaw { findings: vec![entry], candidates }),
            }
        }
        flaws
    }
}

fn patched(texts: &BTreeMap<String, String>, edits: &BTreeSet<Edit>) -> Vec<PatchedFile> {
    let file = |(path, before): (&String, &String)| PatchedFile {
        path: path.clone(),
        before: before.clone(),
        after: applied(path, before, edits),
    };
    texts.iter().map(file).filter(|file| file.before != file.after).collect()
}

fn patch(texts: &BTreeMap<String, String>, edits: &BTreeSet<Edit>, bench: &Bench) -> Patch {
    let replacement = |edit: &Edit| Replacement {
        location: edit.location(&texts[&edit.path]),
        text: edit.text.clone(),
    };
    // Masked, the text would no longer be the one that was tried.
    let holds_secret = edits.iter().any(|edit| bench.masked(&edit.text) != edit.text);
    Patch {
        diff: bench.masked(&patched(texts, edits).iter().map(diff).collect::<String>()),
        replacements: edits.iter().filter(|_| !holds_secret).map(replacement).collect(),
    }
}

/// As `git apply` and `patch -p1` take it.
pub fn diff(file: &PatchedFile) -> String {
    let [old, new] = ["a", "b"].map(|side| format!("{side}/{}", file.path));
    let lines = similar::TextDiff::from_lines(&file.before, &file.after);
    lines.unified_diff().header(&old, &new).to_string()
}
