//! Judges a built text by what it reads as, whoever is given it.

use mcpgate_model::Flaw;

use super::effect::Basis;
use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::text::Text;
use super::value::{Arguments, Value};

impl Machine<'_> {
    /// `is_possible` picks the flaws that the callee may cause.
    pub(super) fn judge_shapes(
        &mut self,
        call: &Invocation,
        basis: Basis<'static>,
        is_possible: impl Fn(Flaw) -> bool,
    ) {
        let (mut texts, mut lists) = (Vec::new(), Vec::new());
        let is_literal = |id| {
            self.may_have_input(id) && matches!(self.heap.get(id).kind, Kind::Record | Kind::List)
        };
        for argument in call.arguments.values() {
            self.heap.reach(argument, is_literal, &mut |value| {
                match value {
                    Value::Text(text) if text.shape.len() > 1 => texts.push(text.clone()),
                    Value::Object(id) if is_literal(*id) => lists.push(*id),
                    _ => {}
                }
                false
            });
        }
        texts.retain(|text| text.taints.iter().any(|taint| !taint.before.is_empty()));
        lists.retain(|id| self.is_shell_call(&self.heap.get(*id).items));
        let shapes = &self.rules.shapes;
        if texts.is_empty() && lists.is_empty()
            || self.library().is_sdk(&call.callee.name)
            || shapes.is_reporter(&call.callee.name)
        {
            return;
        }
        for id in lists {
            self.run_words(&self.heap.get(id).items.clone(), basis, call);
        }
        let surroundings = std::cell::LazyCell::new(|| self.surroundings(call));
        let flaws: Vec<_> =
            texts.iter().map(|it| shapes.flaw_of(&it.shape, &surroundings)).collect();
        let script = if texts.is_empty() { None } else { self.script_among(&surroundings) };
        for (text, flaw) in texts.iter().zip(flaws) {
            let taints = text.taints.iter().filter(|taint| !taint.before.is_empty());
            let text = Text { taints: taints.copied().collect(), ..**text };
            if let Some(flaw) = flaw.filter(|flaw| is_possible(*flaw)) {
                self.deliver(flaw, &text, basis, call);
            }
            if let Some((script, flaw)) = script.filter(|_| text.shape.contains([' ', '('])) {
                self.deliver(flaw, &text, Basis::Script(script), call);
            }
        }
    }

    /// The callee's name, and the texts that it and its makers were given, one to a line.
    fn surroundings(&self, call: &Invocation) -> String {
        let earlier = call.callee.chain().filter_map(|link| Some(&link.call.as_ref()?.0));
        let given = earlier.chain([call.arguments]).flat_map(Arguments::values);
        let texts = given.chain(call.receiver).filter(|value| value.object().is_none());
        let lines = texts.map(|value| self.text_of(value).shape.as_str());
        [call.callee.name.as_str()].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    }
}
