//! Work that is handed on for later: to a thread, through a queue, or as an event.

use super::Operation;
use crate::engine::heap::Kind;
use crate::engine::machine::Machine;
use crate::engine::value::{Arguments, Value};
use crate::ir::{Name, name};
use crate::rules::model::Does;

/// Starts the fields in which an emitter keeps its listeners. The event's name follows, if it is known.
const LISTENERS: &str = "<on>";

impl Machine<'_> {
    pub(super) fn later_operation(&mut self, op: &Operation) -> Option<Value> {
        let first = op.operand(0);
        match op.row.does {
            Does::Spawn => {
                let mut arguments = Arguments::default();
                for given in op.from(1) {
                    match self.is_list(given) {
                        true => self.spread(given, &mut arguments),
                        false => arguments.keywords = Some(given.clone()),
                    }
                }
                self.call_back(first, arguments, op);
                let (callee, arguments) = (op.call.callee, op.call.arguments.clone());
                Some(Value::External(self.result_of(callee, arguments, op.call.site)))
            }
            Does::Queue | Does::Channel => {
                let class = self.external(name(op.row.text.as_deref().unwrap_or("?")));
                let id = self.heap.create_with(Kind::List, class);
                self.heap.get_mut(id).is_queue = true;
                let queue = Value::Object(id);
                Some(match op.row.does {
                    Does::Channel => self.heap.list([queue.clone(), queue], false),
                    _ => queue,
                })
            }
            Does::Listen => {
                let (key, listener) = (listeners_of(op.operand(1)), op.operand(2));
                for emitter in first.possibilities().filter_map(Value::object) {
                    let earlier = self.heap.field(emitter, key).cloned().unwrap_or(Value::Unset);
                    self.heap.replace(emitter, key, earlier.join(listener.clone()));
                }
                // Code that is out of sight may emit the event too.
                self.call_back(listener, Arguments::open([]), op);
                Some(first.clone())
            }
            Does::Emit => {
                let own = listeners_of(op.operand(1));
                let hears = |key: &Name| {
                    *key == own
                        || *key == LISTENERS
                        || own == LISTENERS && key.starts_with(LISTENERS)
                };
                let emitters = first.possibilities().filter_map(Value::object);
                let fields = emitters.flat_map(|id| &self.heap.get(id).fields);
                let listeners = fields.filter(|(key, _)| hears(key)).map(|it| it.1.value.clone());
                for listener in listeners.collect::<Vec<_>>() {
                    self.call_back(&listener, Arguments::open(op.from(2).to_vec()), op);
                }
                Some(Value::Unknown)
            }
            _ => None,
        }
    }

    fn call_back(&mut self, function: &Value, arguments: Arguments, op: &Operation) {
        self.perhaps(|this| {
            this.as_callback(|this| this.step(|this| this.call(function, arguments, op.call.site)))
        });
    }
}

fn listeners_of(event: &Value) -> Name {
    let event = if let Value::Str(event) = event { event.as_str() } else { "" };
    name(&[LISTENERS, event].concat())
}
