//! Functions as values, promises, results, and the parsing of input.

use std::sync::Arc;

use super::Operation;
use crate::engine::external::is_borrowed;
use crate::engine::heap::Kind;
use crate::engine::machine::{Life, Machine};
use crate::engine::value::{Arguments, Closure, External, Value};
use crate::ir::name;
use crate::rules::model::Does;
use crate::source::Site;

impl<'a> Machine<'a> {
    pub(super) fn flow_operation(&mut self, op: &Operation) -> Value {
        let (first, second, site) = (op.operand(0), op.operand(1), op.call.site);
        let rest =
            |from| Arguments { positional: op.from(from).to_vec(), ..op.call.arguments.clone() };
        match op.row.does {
            Does::ModuleBody => self.module_body(first),
            Does::Invoke => self.step(|this| this.call(first, rest(1), site)),
            Does::CallWith => self.call_on(first, second, rest(2), site),
            Does::Apply => {
                let mut arguments = Arguments::default();
                self.spread(op.operand(2), &mut arguments);
                self.call_on(first, second, arguments, site)
            }
            Does::Bind => self.rebound(first, Some(second), Some(rest(2))),
            Does::Partial if first.external().is_some() => {
                Value::External(self.result_of(&self.rootless(name("<partial>")), rest(0), site))
            }
            Does::Partial => self.rebound(first, None, Some(rest(1))),
            Does::Wraps => self.wraps(op),
            Does::Then => {
                self.step(|this| this.call(second, Arguments::open([first.clone()]), site))
            }
            Does::Transform => self.transform(op),
            Does::Recover => {
                let fallback = self.perhaps(|this| this.call(second, Arguments::open([]), site));
                first.clone().join(fallback.filter(|value| !value.is_absent()))
            }
            Does::Promise => self.promise(op),
            Does::Unwrap => {
                self.require(self.presence(first), None);
                first.filter(|value| !value.is_absent())
            }
            Does::UnwrapOr => self.with_default(first.clone(), |this| match second {
                Value::Closure(_) => {
                    this.perhaps(|this| this.call(second, Arguments::open([]), site))
                }
                other => other.clone(),
            }),
            Does::Present if op.row.negated => self.presence(first).negated().into(),
            Does::Present => self.presence(first).into(),
            Does::Failure => Value::Failure,
            Does::Exit => {
                self.frame.state.life = Life::Failed;
                Value::Unset
            }
            Does::Import => self.import_computed(first, site),
            Does::Parse if op.operands.len() == 1 && self.semantics().resolves_by_type => {
                first.clone()
            }
            Does::Parse => self.parsed(first, second),
            Does::SafeParse => self.safely_parsed(first, second),
            Does::DecodeInto => self.decode_into(op),
            Does::Argument => match op.operands.first().and_then(Value::constant) {
                Some(key) => self.unless_trusted(Value::input(&key)),
                None if op.operands.is_empty() => Value::input(""),
                None => Value::input("*"),
            },
            Does::Variable => self.variable_call(op.operands.first(), op.operands.get(1), op.call),
            _ => Value::External(self.result_of(op.call.callee, op.call.arguments.clone(), site)),
        }
    }

    fn call_on(
        &mut self,
        function: &Value,
        receiver: &Value,
        given: Arguments,
        site: Site,
    ) -> Value {
        self.step(|this| match function {
            Value::External(method) if is_borrowed(method) => {
                this.for_each_possibility(receiver, &mut |this, receiver| {
                    this.call_foreign_method(receiver, method.word, given.clone(), site)
                })
            }
            _ => this.call(&this.rebound(function, Some(receiver), None), given, site),
        })
    }

    fn rebound(
        &self,
        function: &Value,
        receiver: Option<&Value>,
        preset: Option<Arguments>,
    ) -> Value {
        function.map(|function| {
            let Value::Closure(closure) = function else { return function.clone() };
            let takes_receiver = self.function(closure.key).this.is_some();
            let receiver =
                receiver.filter(|_| takes_receiver).or(closure.receiver.as_ref()).cloned();
            let preset = preset.clone().filter(|preset| preset.values().next().is_some());
            let preset = preset.map(Arc::new).or(closure.preset.clone());
            Value::Closure(Arc::new(Closure { receiver, preset, ..Closure::clone(closure) }))
        })
    }

    /// `update_wrapper(wrapper, original)`, or `wraps(original)` on its way to decorate.
    fn wraps(&mut self, op: &Operation) -> Value {
        if let [Value::Closure(wrapper), original, ..] = &op.operands[..] {
            self.wrap(wrapper, original);
            return op.operand(0).clone();
        }
        Value::External(self.result_of(op.call.callee, op.call.arguments.clone(), op.call.site))
    }

    /// Rust's `map` and `and_then`: of each item of a list, or of a value that is present.
    fn transform(&mut self, op: &Operation) -> Value {
        let (source, callback) = (op.operand(0), op.operands.last().unwrap_or(&Value::Unknown));
        let apply = |this: &mut Self, value: Value| {
            this.perhaps(|this| this.call(callback, Arguments::open([value]), op.call.site))
                .or_unknown()
        };
        let fallback = op.operands.get(1).filter(|_| op.operands.len() > 2);
        source.map(|source| match source {
            Value::Object(id) if self.heap.get(*id).kind == Kind::List => {
                let (results, is_loose) = self.for_each_item(source, apply);
                self.heap.list(results.into_iter().map(|(_, result)| result), is_loose)
            }
            absent if absent.is_absent() => fallback.unwrap_or(absent).clone(),
            present => apply(self, present.clone()),
        })
    }

    /// The executor's `resolve` adds to a list, whose items the promise then stands for.
    fn promise(&mut self, op: &Operation) -> Value {
        let settled = self.heap.list([], false);
        let resolve = self.result_of(
            &self.rootless(name("<resolve>")),
            Arguments::of([settled.clone()]),
            op.call.site,
        );
        let arguments = Arguments::of([Value::External(resolve), self.external(name("<reject>"))]);
        self.perhaps(|this| this.call(op.operand(0), arguments, op.call.site));
        Value::any(self.items(&settled).0)
    }

    /// Calls the `resolve` of a promise, if that is what `callee` is.
    pub(in crate::engine) fn settle(&mut self, callee: &External, arguments: &Arguments) -> bool {
        let settled = callee.call.as_ref().filter(|_| callee.word == "<resolve>()");
        let Some(list) = settled.and_then(|(own, _)| own.positional.first()?.object()) else {
            return false;
        };
        self.heap
            .push(list, self.sealed(arguments.positional.first().cloned().unwrap_or_default()));
        true
    }

    /// Calls a library's function with the arguments that were set for it, if `callee` holds them.
    pub(in crate::engine) fn complete(
        &mut self,
        callee: &External,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        let (preset, _) = callee.call.as_ref().filter(|_| callee.word == "<partial>()")?;
        let (function, first) = preset.positional.split_first()?;
        let mut all = arguments.clone();
        all.positional.splice(0..0, first.iter().cloned());
        all.named.extend(preset.named.iter().cloned());
        Some(self.step(|this| this.call(function, all, site)))
    }

    fn safely_parsed(&mut self, schema: &Value, input: &Value) -> Value {
        let (data, result) = (self.parsed(schema, input), self.heap.create(Kind::Instance));
        self.heap.replace(result, name("data"), data);
        self.heap.replace(result, name("success"), Value::Unknown);
        Value::Object(result)
    }

    /// `Unmarshal(input, &target)` or, with one operand, the request's own arguments into it.
    fn decode_into(&mut self, op: &Operation) -> Value {
        let input = if op.operands.len() > 1 { op.operand(0).clone() } else { Value::input("") };
        let input = self.message.clone().unwrap_or(input);
        let target = op.operands.last().and_then(Value::object);
        let target = target.filter(|_| self.may_hold_input(&input));
        match target {
            Some(id) if !self.fields(id).is_empty() => self.fill_with_input(id, &input, 0),
            Some(id) if self.heap.get(id).kind == Kind::List => self.heap.push(id, input),
            Some(id) => self.inherit(&Value::Object(id), input),
            None => {}
        }
        Value::Unknown
    }
}
