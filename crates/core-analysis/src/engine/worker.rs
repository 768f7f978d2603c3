//! Code that runs beside the handlers, and takes what they store: a queue's worker, a timer's callback.
//! It is known by looking into a collection that start-up has left empty.

use mcpgate_model::GapCode;

use super::heap::ObjectId;
use super::machine::Machine;
use super::value::{Arguments, Closure, FunctionKey, Value};
use crate::source::Site;
use crate::{Flow, Unread};

/// By its function, and the collection that it waits on.
pub(super) type WorkerKey = (FunctionKey, ObjectId);

pub(super) struct Worker {
    pub(super) closure: Closure,
    pub(super) arguments: Arguments,
    pub(super) site: Site,
}

impl Machine<'_> {
    pub(super) fn note_look(&mut self, collection: ObjectId) {
        let object = self.heap.get(collection);
        let is_empty = object.items.is_empty() && object.fields.is_empty() && object.rest.is_none();
        if is_empty && self.is_starting() {
            self.awaited.push(collection);
        }
    }

    /// Keeps a call of start-up's that has looked into empty collections since there were `earlier` ones.
    pub(super) fn note_worker(
        &mut self,
        earlier: usize,
        closure: &Closure,
        arguments: &Arguments,
        site: Site,
    ) {
        for collection in self.awaited.drain(earlier..) {
            let worker = || Worker { closure: closure.clone(), arguments: arguments.clone(), site };
            self.index.workers.entry((closure.key, collection)).or_insert_with(worker);
        }
    }

    /// Runs those whose collections hold input by now. Gives their flows, each with the number of the
    /// entry point that stored the input, and says so if one was not followed to its end.
    pub(super) fn run_workers(&mut self) -> (Vec<(usize, Flow)>, Option<Unread>) {
        let (mut flows, mut unread) = (Vec::new(), None);
        for ((function, collection), worker) in &self.world.index.workers {
            if !self.may_hold_input(&Value::Object(*collection)) {
                continue;
            }
            let Worker { closure, arguments, site } = worker;
            self.begin_handler(site.file, None);
            self.budgeted(self.handler_steps(), |this| {
                this.call_closure(&closure.clone().into(), arguments.clone(), *site)
            });
            // It has no parameters of its own to leave.
            self.leave_behind(usize::MAX);
            let start = Site { file: function.0, span: self.function(*function).span };
            let hits = self.settled_hits();
            flows.extend(self.flows(&hits, start).into_iter().filter_map(|it| Some((it.0?, it.1))));
            let found = std::mem::take(&mut self.found);
            let mut gaps = found.hidden().filter_map(|why| why.explained(self.project));
            unread = unread.or(gaps.find(|gap| gap.code == GapCode::BudgetSpent));
        }
        (flows, unread)
    }
}
