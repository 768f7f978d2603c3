//! Works out the coverage of an entry point from what its calls showed.

use std::collections::BTreeMap;

use mcpgate_model::{EntryKind, Flaw, Upstream};
use serde_json::Value;

use crate::attack::ProbeLog;
use crate::coverage::{Coverage, Probing, Unprobed, Unreached};
use crate::reach::{Base, Depth, Target, world};
use crate::runner::Runner;
use crate::sighting::Sighting;
use crate::signs::{SIGNS, words};
use crate::subject::Subject;
use crate::trace::Trace;
use crate::values;

const MAX_QUOTED_BYTES: usize = 300;

/// How many values of a schema a run may have to probe.
pub fn parameter_count(schema: &Value) -> usize {
    values::slots(schema, &world()).len()
}

impl Target<'_> {
    /// For when every probe of `traces` has had its turn.
    pub(crate) fn note_probed<S: Subject>(
        &mut self,
        traces: &[Trace],
        runner: &Runner<'_, S>,
        probe_log: &ProbeLog,
    ) {
        let result = |name: &str, is_text: bool| {
            let own = || traces.iter().filter(|trace| trace.slot.name == name);
            let shortfalls = || own().map(|trace| trace.shortfall);
            if probe_log.has_hit(self.index, name, Flaw::ALL) {
                Ok(())
            } else if shortfalls().any(|it| it == Some(Unprobed::Unanswered))
                || is_text && own().next().is_none()
            {
                Err(Unprobed::Unanswered)
            } else {
                // One mode may refuse a parameter that belongs to another.
                shortfalls().min().flatten().map_or(Ok(()), Err)
            }
        };
        let slots = self.slots_to_probe();
        let results = slots.iter().map(|it| (it.name.clone(), result(&it.name, it.is_free_text())));
        let saw_input = traces.iter().any(|trace| trace.sighting(runner) != Sighting::default());
        self.probing = Some(Probing { parameters: results.collect(), saw_input });
    }
}

pub(crate) fn of(target: &Target) -> Coverage {
    let reach = reach(target);
    let mut parameters = BTreeMap::new();
    if reach.is_ok() {
        // A number or a choice needs no more than a call, unless the server may take text for it.
        parameters.extend(target.slots.iter().map(|slot| (slot.name.clone(), Ok(()))));
        for slot in target.slots_to_probe() {
            let noted = target.probing.as_ref().and_then(|it| it.parameters.get(&slot.name));
            parameters.insert(slot.name, noted.copied().unwrap_or(Err(Unprobed::Stopped)));
        }
        for name in values::text_parameters(&target.schema) {
            parameters.entry(name).or_insert(Err(Unprobed::OverLimit));
        }
    }
    Coverage { reach, parameters }
}

/// The start of a reply. It ends between words, as half of a secret would escape the masking.
pub(crate) fn quote(base: &Base) -> String {
    let text = base.outcome.text();
    let (start, rest) = text.split_at(text.floor_char_boundary(MAX_QUOTED_BYTES));
    let is_in_word = |it: char| !rest.is_empty() && it.is_ascii_graphic() && !"\"',".contains(it);
    start.trim_end_matches(is_in_word).trim_end().to_owned()
}

fn reach(target: &Target) -> Result<(), Unreached> {
    let declaration = &target.entry.declaration;
    let bases = || target.bases.iter().filter(|base| base.upstream == Upstream::Succeeds);
    if let Some(turned_away) = bases().find(|base| base.outcome.wants_sign_in())
        && !bases().any(|base| base.depth >= Depth::Acted && !base.outcome.wants_sign_in())
        && !target.probing.as_ref().is_some_and(|it| it.saw_input)
        && !SIGNS.sign_in_tool.is_match(&words(&declaration.name))
    {
        return Err(Unreached::SignIn(quote(turned_away)));
    }
    // A fixed resource or prompt has no arguments to refuse, whatever its error's code says.
    let has_nothing_to_refuse = declaration.kind != EntryKind::Tool && target.slots.is_empty();
    let got_in = |base: &Base| match base.outcome.is_lost() {
        // A call that never came back shows that it was taken up only if it did something.
        true => !base.effects.is_empty(),
        false => base.depth > Depth::Invalid || has_nothing_to_refuse,
    };
    match target.bases.first() {
        _ if target.bases.iter().any(got_in) => Ok(()),
        None => Err(Unreached::Uncalled),
        Some(best) if best.outcome.is_lost() => Err(Unreached::Unanswered),
        Some(best) => Err(Unreached::Invalid(quote(best))),
    }
}
