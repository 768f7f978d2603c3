//! From what a handler's run has found to the flows of its entry point.

use mcpgate_model::{Capability, Flaw, Step};

use super::effect::{Basis, Effect, Hit};
use super::machine::Machine;
use super::plan::SELECTOR;
use super::stored::{is_stored, origin};
use crate::rules::library::last_word;
use crate::rules::vocabulary::Words;
use crate::source::Site;
use crate::{Flow, Guard, Position, Sink, Weakness};

impl<'a> Machine<'a> {
    /// The hits that stand, now that the whole run is known: one for each flaw, parameter and place.
    pub(super) fn settled_hits(&mut self) -> Vec<Hit<'a>> {
        self.found.condense(Default::default());
        let mut hits = std::mem::take(&mut self.found.hits);
        let is_online = self.found.uses().any(|(it, _)| it == Capability::NetworkOutbound);
        hits.retain(|hit| match hit.basis {
            _ if hit.parameter == SELECTOR => false,
            Basis::Wording(row) => Words::of(&hit.parameter).has_any(&row.words),
            Basis::Encoded => is_online,
            Basis::Script(script) => self.is_run(script),
            Basis::Row(_) | Basis::Shape => true,
        });
        let known: Vec<_> = hits.iter().filter(|it| !it.is_guessed()).map(Hit::subject).collect();
        hits.retain(|hit| !hit.is_guessed() || !known.contains(&hit.subject()));
        for hit in &mut hits {
            if let Basis::Wording(row) = hit.basis {
                self.found.effects.extend(row.capability.map(|it| Effect::Uses(it, hit.site)));
            }
            // Arithmetic on an address, or a search of ranges, is a check that leaves no fact behind.
            let is_resolved = hit.guard == Guard::Broken(Weakness::HostNotResolved)
                && self.found.has(Effect::Resolves(hit.parameter));
            // The objects in which a package keeps state are too many to tell apart.
            let is_merged =
                is_stored(&hit.parameter) && self.project.file(hit.site.file).is_dependency;
            if is_resolved
                || is_merged
                || hit.flaw == Flaw::Ssrf && self.found.has(Effect::VetsAddresses)
            {
                hit.guard = hit.guard.max(Guard::Unjudged);
            }
        }
        demote_routing_checks(&mut hits);
        demote_default_folders(&mut hits);
        hits.sort_by_key(|hit| (hit.site, hit.flaw, hit.parameter, hit.guard));
        hits.dedup_by_key(|hit| (hit.site, hit.subject()));
        hits
    }

    /// Each flow, with the number of the entry point that stored its input, if one did.
    pub(super) fn flows(&self, hits: &[Hit], start: Site) -> Vec<(Option<usize>, Flow)> {
        let beside = |hit: &Hit, flaw| {
            let mut others = hits.iter().filter(|it| it.guard < Guard::Unjudged);
            others.any(|it| (it.site, it.parameter, it.flaw) == (hit.site, hit.parameter, flaw))
        };
        let is_url =
            |hit: &&Hit| hit.flaw == Flaw::Path && hit.row().is_some_and(|row| row.schemes);
        let flow = |hit: &Hit| {
            let (entry, parameter) = origin(&hit.parameter).unzip();
            let flow = self.flow(hit, parameter.unwrap_or(&hit.parameter), start);
            let takes_any_scheme =
                is_url(&hit) || hit.flaw == Flaw::Ssrf && beside(hit, Flaw::Path);
            (entry, Flow { takes_any_scheme, ..flow })
        };
        hits.iter().filter(|hit| !(is_url(hit) && beside(hit, Flaw::Ssrf))).map(flow).collect()
    }

    fn flow(&self, hit: &Hit, parameter: &str, start: Site) -> Flow {
        let parameter = if parameter == "*" { "" } else { parameter };
        let callee = readable(&hit.callee);
        let step = |site, message: String| Step { location: self.project.location(site), message };
        let first = match parameter {
            _ if is_stored(&hit.parameter) => "is kept, until a later call reads it".to_owned(),
            "" => "The arguments enter the handler".to_owned(),
            _ => format!("`{parameter}` enters the handler"),
        };
        let mut steps = vec![step(start, first)];
        for hop in std::iter::successors(hit.calls.as_deref(), |hop| hop.next.as_deref()) {
            let function = self.known_as(hop.function).unwrap_or_default();
            if hop.site.span != Default::default() && !function.is_empty() {
                steps.push(step(hop.site, format!("passes through `{function}`")));
            }
        }
        let mut check = None;
        if let (Some(site), Guard::Broken(weakness) | Guard::Partial(weakness)) =
            (hit.check, hit.guard)
        {
            steps.push(step(site, format!("is checked here, but {}", weakness.describe())));
            check = Some(self.project.place(site));
        }
        steps.push(step(hit.inner.unwrap_or(hit.site), format!("reaches `{callee}`")));
        let mut makers = hit.client.into_iter().chain([hit.inner.unwrap_or(hit.site)]);
        let is_signed_later = |site| {
            let effect = Effect::SendsCredential(site);
            self.found.has(effect) || self.world.index.effects.contains(&effect)
        };
        Flow {
            flaw: hit.flaw,
            parameter: parameter.to_owned(),
            sink: self.project.location(hit.site),
            subject: self.project.normalised(hit.site),
            basis: match hit.row() {
                _ if hit.is_guessed() => Sink::Guessed,
                Some(row) if row.capability == Some(Capability::CodeEval) => Sink::InProcess,
                _ => Sink::Known,
            },
            guard: hit.guard,
            check,
            spliced: hit.spliced,
            position: hit.position,
            takes_any_scheme: false,
            // Code that tells hosts apart may keep the credential for its own.
            sends_credential: hit.flaw == Flaw::Ssrf
                && (hit.is_signed || makers.any(is_signed_later))
                && !self.found.has(Effect::Confines(hit.parameter)),
            reader: None,
            callee,
            steps,
        }
    }
}

/// A test that only picks a route, with the input going unchecked down another, states no confinement.
fn demote_routing_checks(hits: &mut [Hit]) {
    let open: Vec<_> = hits
        .iter()
        .filter(|hit| hit.guard == Guard::None && !hit.is_limited)
        .map(Hit::subject)
        .collect();
    for hit in hits {
        let is_routing = match hit.guard {
            Guard::Broken(weakness) => weakness != Weakness::SwallowedRefusal,
            Guard::Partial(weakness) => weakness.limits_power(),
            _ => false,
        };
        if is_routing && open.contains(&hit.subject()) {
            (hit.guard, hit.check) = (Guard::None, None);
        }
    }
}

/// A folder that the caller may go without is a default, and no promise.
fn demote_default_folders(hits: &mut [Hit]) {
    let is_free = |hit: &&Hit| {
        (hit.flaw, hit.position, hit.guard) == (Flaw::Path, Position::Whole, Guard::None)
    };
    let free: Vec<_> = hits.iter().filter(is_free).map(Hit::subject).collect();
    for hit in hits.iter_mut().filter(|hit| free.contains(&hit.subject())) {
        hit.position = hit.position.max(Position::Open);
    }
}

/// `child_process.exec` as it is, and only the method of a longer chain.
fn readable(callee: &str) -> String {
    let name = if callee.contains(['(', '?', '~']) {
        last_word(callee)
    } else {
        callee.rsplit('/').next().unwrap_or(callee)
    };
    name.trim_end_matches("()").to_owned()
}
