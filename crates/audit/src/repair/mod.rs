//! Finds a patch for each proven flaw, by trying candidates on the running server.

mod trial;

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_core_analysis::Scope;
use mcpgate_model::{
    Call, EntryKind, Failure, Finding, Gap, GapCode, Patch, PatchedFile, Progress, Proof,
    Replacement, Server, Status,
};
use mcpgate_project::files;
use mcpgate_project::prepare::prepare;
use mcpgate_repair::{Candidate, Edit, applied, are_compatible, candidates, places};
use serde::{Deserialize, Serialize};

use self::trial::Bench;
use crate::relaunch::Relaunch;

/// For one flaw. Each costs a start of the server, and with `--install` perhaps a build.
const MAX_CANDIDATES: usize = 6;
/// For one flaw. Each costs a restart in every trial.
const MAX_PROOFS: usize = 20;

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
    /// How many flaws were left when the time was up.
    untried: usize,
}

impl Repairs {
    pub(crate) fn record(outcome: Result<Self, Gap>, server: &mut Server) {
        let repairs = outcome.unwrap_or_else(|cause| {
            let message = format!("no patch could be tried: {}", cause.message);
            server.gaps.push(Gap::new(GapCode::PatchNotTried, message));
            Self::default()
        });
        if repairs.untried > 0 {
            let message = format!(
                "the time was up before patches for {} of the flaws were tried; raise `--time-limit`",
                repairs.untried
            );
            server.gaps.push(Gap::new(GapCode::PatchNotTried, message));
        }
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
    /// The position and the proof of each.
    proofs: Vec<(usize, &'a Proof)>,
    candidates: Vec<Candidate>,
}

/// The patches that have passed so far, which must also pass together.
#[derive(Default)]
struct Mended<'a> {
    edits: BTreeSet<Edit>,
    proofs: Vec<&'a Proof>,
}

impl<'a> Mended<'a> {
    /// Gives the positions of the findings that `own` mends, and keeps it if there are any. A patch
    /// may be taken alone from a report, or with the others by `fix`, so both are tried.
    async fn add(
        &mut self,
        own: &BTreeSet<Edit>,
        open: &[(usize, &'a Proof)],
        texts: &BTreeMap<String, String>,
        bench: &Bench<'_>,
    ) -> Option<Vec<usize>> {
        let edits = Some(&self.edits | own).filter(are_compatible)?;
        let proofs: Vec<_> = open.iter().map(|(_, proof)| *proof).collect();
        let held = bench.try_out(&patched(texts, own), &proofs).await?;
        let stopped = open.iter().zip(held).filter(|(_, holds)| !holds).map(|(it, _)| *it);
        let (positions, stopped): (Vec<_>, Vec<_>) = stopped.unzip();
        if positions.is_empty() || !bench.hold_unpatched(&stopped).await {
            return None;
        }
        let proofs = [self.proofs.clone(), stopped].concat();
        if edits != *own && edits != self.edits {
            bench
                .try_out(&patched(texts, &edits), &proofs)
                .await
                .filter(|it| !it.contains(&true))?;
        }
        *self = Self { edits, proofs };
        Some(positions)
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
        // A report has no valid calls of resources and prompts, but for their proofs' controls.
        let controls = findings.iter().filter_map(|(_, it)| it.proof.as_ref()?.control.as_ref());
        let controls = controls.filter(|call| call.kind != EntryKind::Tool);
        let calls = valid.map(|it| &it.call).chain(controls).cloned().collect();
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
        let bench = Bench::new(relaunch, &self.calls).await?;

        let (mut repairs, mut mended) = (Repairs::default(), Mended::default());
        for Flaw { mut proofs, candidates } in flaws {
            proofs.retain(|(_, proof)| bench.can_judge(proof));
            proofs.truncate(MAX_PROOFS);
            for candidate in candidates.into_iter().filter(|_| !proofs.is_empty()) {
                if bench.is_out_of_time() {
                    repairs.untried += 1;
                    break;
                }
                progress(&format!("trying a patch to {}", candidate[0].path));
                let own = candidate.into_iter().collect();
                if let Some(positions) = mended.add(&own, &proofs, &texts, &bench).await {
                    let patch = patch(&texts, &own, &bench);
                    repairs.patches.extend(positions.into_iter().map(|it| (it, patch.clone())));
                    break;
                }
            }
        }
        Ok(Repairs { files: patched(&texts, &mended.edits), ..repairs })
    }

    /// The project's own files on the way to each flaw.
    fn texts(&self, scope: &Scope) -> BTreeMap<String, String> {
        let places = self.findings.iter().flat_map(|(_, finding)| places(finding));
        let paths: BTreeSet<_> = places.map(|place| &place.path).collect();
        let read = |path: &String| Some((path.clone(), files::editable_text(&scope.root, path)?));
        paths.into_iter().filter_map(read).collect()
    }

    fn flaws(&self, texts: &BTreeMap<String, String>) -> Vec<Flaw<'_>> {
        let mut flaws: Vec<Flaw> = Vec::new();
        for (position, finding) in &self.findings {
            let Some(proof) = &finding.proof else { continue };
            let alike = self.findings.iter().map(|(_, other)| other);
            let alike = alike.filter(|it| (&it.rule, &it.tool) == (&finding.rule, &finding.tool));
            let parameters: Vec<_> = alike.filter_map(|it| it.parameter.as_deref()).collect();
            let mut candidates = candidates(finding, &parameters, texts);
            candidates.truncate(MAX_CANDIDATES);
            match flaws.iter_mut().find(|flaw| flaw.candidates == candidates) {
                Some(flaw) => flaw.proofs.push((*position, proof)),
                None if candidates.is_empty() => {}
                None => flaws.push(Flaw { proofs: vec![(*position, proof)], candidates }),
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
