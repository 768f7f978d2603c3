//! Tests of all of a text's characters at once: set operations, and trimming by a set.

use super::Operation;
use super::outcome::{NOTHING, judge};
use crate::engine::assurance::Assurance;
use crate::engine::fact::{self, Test};
use crate::engine::machine::Machine;
use crate::engine::text::Taint;
use crate::engine::value::Value;
use crate::source::Site;

impl<'a> Machine<'a> {
    /// The items of `source` that are in `set`, or with `are_in` false, those that are not.
    pub(in crate::engine) fn sifted(
        &mut self,
        source: &Value,
        set: &Value,
        are_in: bool,
        site: Site,
    ) -> Value {
        let (mut kept, mut if_empty) = (Vec::new(), Vec::new());
        for item in self.items(source).0 {
            let test = self.contains(set, &item, site);
            let Test { yes, no } = if are_in { test } else { test.negated() };
            kept.extend(yes.map(|facts| item.given(&facts)));
            fact::add(&mut if_empty, &no.unwrap_or_default());
        }
        self.list_unless(kept, if_empty)
    }

    /// Whether `sifted` leaves nothing.
    pub(in crate::engine) fn has_none(
        &mut self,
        source: &Value,
        set: &Value,
        are_in: bool,
        site: Site,
    ) -> Test {
        let left = self.sifted(source, set, are_in, site);
        self.emptiness(&left)
    }

    /// A list of which any item may be missing, and what holds if all are.
    pub(super) fn list_unless(&mut self, items: Vec<Value>, if_empty: Vec<fact::Fact>) -> Value {
        let list = self.heap.list(items, true);
        if let Some(id) = list.object() {
            self.heap.get_mut(id).if_empty = if_empty;
        }
        list
    }
}

/// Trimming leaves nothing only of a text that holds nothing else. A set without letters or digits
/// is there to tidy the text, and not to test it.
pub(super) fn trimmed(op: &Operation) -> Value {
    let rest = op.operand(0).map_taints(Taint::changed);
    match op.operand(1).constant().filter(|set| set.contains(char::is_alphanumeric)) {
        Some(set) if rest.is_tainted() => {
            let test = judge(&rest, |_| (Assurance::among(&set), NOTHING));
            rest.join(Value::text("").given(&test.yes.unwrap_or_default()))
        }
        _ => rest,
    }
}
