//! Lists, records and maps.

use super::Operation;
use crate::engine::fact::{self, Fact, Test};
use crate::engine::heap::{Kind, ObjectId};
use crate::engine::items::piece;
use crate::engine::machine::Machine;
use crate::engine::text::Taint;
use crate::engine::value::{Arguments, Value};
use crate::ir::{Over, name};
use crate::rules::model::{Does, Mark};

impl<'a> Machine<'a> {
    pub(super) fn collection_operation(&mut self, op: &Operation) -> Option<Value> {
        let (first, second) = (op.operand(0), op.operand(1));
        Some(match op.row.does {
            Does::List if op.row.returns.is_some() => self.heap.list(op.operands.clone(), false),
            Does::List if matches!(second, Value::Closure(_)) => self.transformed(op),
            Does::List => self.joined_lists(op.operands.get(..1).unwrap_or_default()),
            Does::Items => match &op.operands[..] {
                [array] if self.is_list(array) => self.joined_lists(&op.operands),
                items => self.heap.list(items.to_vec(), op.call.arguments.more.is_some()),
            },
            Does::Entries => {
                let pairs = match op.operands.iter().all(|it| self.is_list(it)) {
                    true => op.operands.clone(),
                    false => op
                        .operands
                        .chunks(2)
                        .map(|pair| self.heap.list(pair.to_vec(), false))
                        .collect(),
                };
                let (table, pairs) = (self.heap.create(Kind::Map), self.heap.list(pairs, false));
                self.merge_all(&Value::Object(table), &[pairs], op)
            }
            Does::Object => self.new_object(op),
            Does::Fill if self.is_list(second) => self.grow(op),
            Does::Fill => {
                self.call(second, Arguments::of([first.clone()]), op.call.site);
                first.clone()
            }
            Does::Retain if !self.is_list(first) => {
                let kept = self.call(second, Arguments::open([first.clone()]), op.call.site);
                self.refusing(self.truth(&kept), first.clone(), Value::Null, None)
            }
            Does::Push if op.operands.len() > 2 && self.is_table(first) => {
                self.store(first, second, op.operand(2).clone());
                first.clone()
            }
            Does::Append if self.is_sifting(first, op.from(1)) => self.sift(op),
            Does::Append => {
                let added = self.heap.list(op.from(1).to_vec(), op.call.arguments.more.is_some());
                self.joined_lists(&[first.clone(), added])
            }
            Does::Record | Does::Table => self.new_record(op),
            Does::Defaults => {
                let (record, site) = (self.heap.create(Kind::Record), op.call.site);
                let made = self.step(|this| this.call(first, Arguments::default(), site));
                self.heap.set_any(record, made);
                Value::Object(record)
            }
            Does::Zip => {
                let any = |list| Value::any(self.items(list).0).or_unknown();
                let row: Vec<_> = op.operands.iter().map(any).collect();
                let row = self.heap.list(row, false);
                self.heap.list([row], true)
            }
            Does::Amend => {
                let copy = Value::Object(self.heap.create_with(Kind::Instance, first.clone()));
                self.merge_all(&copy, &[], op)
            }
            Does::Merge => self.merge_all(first, op.from(1), op),
            Does::Push | Does::Prepend | Does::Insert | Does::Extend => self.grow(op),
            Does::Get => self.get(op),
            Does::Set => {
                self.store(first, second, op.operand(2).clone());
                op.operand(2).clone()
            }
            Does::Element => Value::any(self.iterate(first, Over::Values).0).map_taints(|taint| {
                match taint.separator {
                    Some(_) => piece(taint, &op.call.callee.word),
                    None => taint,
                }
            }),
            Does::Keys => self.as_list(first, Over::Keys),
            Does::Values => self.entries_of(first, Over::Values),
            Does::Pairs => self.entries_of(first, Over::Pairs),
            Does::Enumerate => self.as_list(first, Over::Pairs),
            Does::Map | Does::FlatMap | Does::Filter | Does::Retain | Does::Find => {
                self.transformed(op)
            }
            Does::Difference => self.sifted(first, second, false, op.call.site),
            Does::Intersection => self.sifted(first, second, true, op.call.site),
            Does::Some if op.row.negated => self.quantify(op).negated().into(),
            Does::Some | Does::Every => self.quantify(op).into(),
            Does::Reduce => {
                // The total is kept in an object, so that a change to it brings another round.
                let (total, key) = (self.heap.create(Kind::Scope), name("total"));
                self.heap.replace(total, key, op.operand(2).clone());
                self.for_each_item(first, |this, item| {
                    let earlier = this.heap.field(total, key).cloned().unwrap_or_default();
                    let later = this.call(second, Arguments::open([earlier, item]), op.call.site);
                    this.heap.set(total, key, later);
                    Value::Null
                });
                self.heap.field(total, key).cloned().unwrap_or_default().or_unknown()
            }
            Does::Define => self.define(first, second, op.operand(2)),
            Does::Getters => {
                for key in second.object().map(|id| self.keys(id)).unwrap_or_default() {
                    let getter = self.member(second, key);
                    self.store_getter(first, &Value::Str(key), getter);
                }
                first.clone()
            }
            Does::AsModule => {
                match first.object().filter(|id| self.holder(*id, name("default")).is_none()) {
                    Some(_) => {
                        let module = self.heap.create_with(Kind::Record, first.clone());
                        self.heap.replace(module, name("default"), first.clone());
                        Value::Object(module)
                    }
                    None => first.clone(),
                }
            }
            Does::Inherit => {
                self.inherit(first, second.clone());
                first.clone()
            }
            _ => return None,
        })
    }

    /// Whether start-up code appends structs to a list on a path that may not be taken.
    fn is_sifting(&self, list: &Value, added: &[Value]) -> bool {
        let Some(list) = list.object().map(|id| self.heap.get(id)) else { return false };
        self.is_starting()
            && list.kind == Kind::List
            && (list.created < self.heap.branch_start || !self.frame.continues.is_empty())
            && added.iter().all(|item| item.object().is_some())
    }

    /// A copy for each outcome of a filter would double the possibilities with each item. So the
    /// one list grows, and is marked as one whose items may be missing.
    fn sift(&mut self, op: &Operation) -> Value {
        let added = Arguments { more: Some(Value::Unknown), ..Arguments::of(op.from(1).to_vec()) };
        for id in op.operand(0).possibilities().filter_map(Value::object) {
            self.add_items(id, &added, None);
        }
        op.operand(0).clone()
    }

    fn as_list(&mut self, source: &Value, over: Over) -> Value {
        let (items, is_loose) = self.iterate(source, over);
        self.heap.list(items, is_loose)
    }

    /// The values or the pairs of what may be a table that the caller sent.
    fn entries_of(&mut self, source: &Value, over: Over) -> Value {
        let is_sent = |it: &Value| it.is_tainted() && it.taints().all(|it| it.is_raw);
        if !source.possibilities().any(is_sent) {
            return self.as_list(source, over);
        }
        let (sent, own) = (source.filter(is_sent), source.filter(|it| !is_sent(it)));
        let value = sent.map_taints(Taint::entry);
        let entry = match over {
            Over::Pairs => self.heap.list([sent.map_taints(|it| it.field("[]")), value], false),
            _ => value,
        };
        let own = self.iterate(&own, over).0;
        self.heap.list([entry].into_iter().chain(own), true)
    }

    fn is_table(&self, value: &Value) -> bool {
        value.object().is_some_and(|id| self.heap.get(id).kind == Kind::Map)
    }

    fn new_object(&mut self, op: &Operation) -> Value {
        let class = op.row.returns.as_deref().map_or(op.call.callee.name, name);
        // A method of such an object sets its fields again.
        let own = op
            .call
            .receiver
            .and_then(Value::object)
            .filter(|id| op.row.returns.is_none() && self.heap.get(*id).kind == Kind::Instance);
        let id = own.unwrap_or_else(|| {
            self.heap.create_with(Kind::Instance, self.external(name(&format!("{class}()"))))
        });
        for (key, maker) in &op.row.holds {
            let maker = self.external(name(maker));
            let held = self.step(|this| this.call(&maker, Arguments::default(), op.call.site));
            self.heap.replace(id, name(key), held);
        }
        let by_position =
            op.row.fields.iter().map(|key| name(key)).zip(op.operands.iter().cloned());
        for (key, value) in by_position.chain(op.call.arguments.named.clone()) {
            self.heap.replace(id, key, self.sealed(value));
        }
        Value::Object(id)
    }

    fn new_record(&mut self, op: &Operation) -> Value {
        let is_map = op.row.does == Does::Table;
        let record = Value::Object(self.heap.create(if is_map { Kind::Map } else { Kind::Record }));
        self.merge_all(&record, op.operands.get(..1).unwrap_or_default(), op)
    }

    fn merge_all(&mut self, target: &Value, sources: &[Value], op: &Operation) -> Value {
        let Some(id) = target.object() else { return Value::any(op.operands.clone()) };
        for source in sources {
            if source.object().is_none_or(|id| self.heap.get(id).kind != Kind::List) {
                self.merge_into(id, source);
                continue;
            }
            for pair in self.items(source).0 {
                let [key, value] = [0, 1].map(|at| self.item(&pair, &Value::Number(Some(at))));
                self.store(target, &key, value);
            }
        }
        for (key, value) in &op.call.arguments.named {
            self.store(target, &Value::Str(*key), value.clone());
        }
        target.clone()
    }

    /// Adds to a list. A string or a path that grows in place is written back to its variable.
    fn grow(&mut self, op: &Operation) -> Value {
        let target = op.operand(0);
        let Some(id) = target.object() else {
            let is_text =
                target.possibilities().any(|value| matches!(value, Value::Str(_) | Value::Text(_)));
            let is_path =
                op.row.does == Does::Push && op.operand(1).constant().is_none_or(|c| c.len() > 1);
            self.rewritten = match self.semantics().grows_text_in_place {
                true if is_path && op.row.marks.contains(&Mark::Resets) => Some(
                    self.join_path(&op.operands, &op.row.marks)
                        .map_taints(|t| t.marked(Mark::Components, true)),
                ),
                true if is_text || op.row.marks.is_empty() => Some(self.concat(&op.operands)),
                _ if op.from(1).iter().any(Value::is_tainted) => {
                    Some(self.heap.list(op.operands.clone(), true))
                }
                _ => None,
            };
            return target.clone();
        };
        let mut added = Arguments { more: op.call.arguments.more.clone(), ..Arguments::default() };
        match op.row.does {
            Does::Extend => op.from(1).iter().for_each(|source| self.spread(source, &mut added)),
            Does::Insert => added.positional = vec![op.operand(1).clone()],
            _ => added.positional = op.from(1).to_vec(),
        }
        let at = match (op.row.does, op.operand(2)) {
            (Does::Prepend, _) => Some(0),
            (Does::Insert, Value::Number(at)) => *at,
            _ => None,
        };
        // A list of errors that is still empty was extended by none.
        let extensions = op.from(1).iter().filter(|_| op.row.does == Does::Extend);
        let if_empty = self.if_all_empty(extensions);
        for id in target.possibilities().filter_map(Value::object) {
            self.add_items(id, &added, at);
            if self.heap.get(id).created >= self.heap.branch_start {
                fact::add(&mut self.heap.get_mut(id).if_empty, &if_empty);
            }
        }
        if !self.is_starting() && self.heap.get(id).created < self.heap.branch_start {
            self.grown.push(id);
        }
        target.clone()
    }

    fn add_items(&mut self, id: ObjectId, added: &Arguments, at: Option<i64>) {
        for item in &added.positional {
            self.heap.push(id, self.sealed(item.clone()));
        }
        let list = self.heap.get_mut(id);
        list.is_loose |= added.more.is_some();
        let count = added.positional.len().min(list.items.len());
        let earlier = (list.items.len() - count) as i64;
        if let Some(at) = at {
            let at = if at < 0 { at + earlier } else { at };
            list.items[at.clamp(0, earlier) as usize..].rotate_right(count);
        }
    }

    fn get(&mut self, op: &Operation) -> Value {
        let (source, key) = (op.operand(0), op.operand(1));
        let value = source.map(|source| match source {
            Value::External(external) if self.is_environment(external) => {
                self.variable(key, false, op.call.site)
            }
            other => self.item(other, key),
        });
        match op.operands.get(2).or(op.call.arguments.named("default")) {
            Some(default) => self.with_default(value, |_| default.clone()),
            None => value,
        }
    }

    /// Each item with what `run` gives for it, and whether any may be missing or repeated.
    pub(super) fn for_each_item(
        &mut self,
        source: &Value,
        run: impl Fn(&mut Self, Value) -> Value,
    ) -> (Vec<(Value, Value)>, bool) {
        let (mut items, mut is_loose) = self.items(source);
        is_loose |= self.bound(&mut items);
        let mut results = vec![Value::Unset; items.len()];
        let mut run_all = |this: &mut Self| {
            for (item, result) in items.iter().zip(&mut results) {
                let run = |this: &mut Self| run(this, item.clone());
                *result = if is_loose { this.perhaps(run) } else { run(this) };
            }
            Value::Null
        };
        if is_loose {
            self.repeatedly(run_all)
        } else {
            run_all(self)
        };
        (items.into_iter().zip(results).collect(), is_loose)
    }

    fn transformed(&mut self, op: &Operation) -> Value {
        let (source, callback) = (op.operand(0), op.operand(1));
        let call = |this: &mut Self, item| match callback {
            Value::Null => item,
            _ => this.call(callback, Arguments::open([item]), op.call.site),
        };
        let (outcomes, is_loose) = self.for_each_item(source, call);
        let (mut results, mut if_none) = (Vec::new(), Vec::new());
        for (item, result) in outcomes {
            match (op.row.does, self.truth(&result)) {
                (Does::Map | Does::List, _) => results.push((result.or_unknown(), true)),
                (Does::FlatMap, _) => {
                    results.extend(self.items(&result).0.into_iter().map(|item| (item, false)))
                }
                (_, Test { yes: Some(facts), no }) => {
                    results.push((item.given(&facts), no.is_none()));
                    fact::add(&mut if_none, &no.unwrap_or_default());
                }
                (_, Test { no, .. }) => fact::add(&mut if_none, &no.unwrap_or_default()),
            }
        }
        let is_loose = is_loose || results.iter().any(|(_, is_certain)| !is_certain);
        let results = results.into_iter().map(|(value, _)| value);
        if_none.retain(|fact| matches!(fact, Fact::Checked(..)));
        match op.row.does {
            Does::Find if is_loose => {
                Value::any(results.map(present).chain([Value::Null.given(&if_none)]))
            }
            Does::Filter | Does::Retain if is_loose => self.list_unless(results.collect(), if_none),
            Does::Find => { results }.next().unwrap_or(Value::Null),
            _ => self.heap.list(results, is_loose),
        }
    }

    /// A list of unknown length stands for any of its items, so it is never taken to be empty.
    pub(super) fn quantify(&mut self, op: &Operation) -> Test {
        let (items, is_loose) = self.items(op.operand(0));
        let mut tests = Vec::new();
        for item in items {
            let value = match op.operands.get(1) {
                Some(callback) => {
                    self.perhaps(|this| this.call(callback, Arguments::open([item]), op.call.site))
                }
                None => item,
            };
            tests.push(match self.truth(&value) {
                Test { yes, no } if is_loose => {
                    Test::new(yes.unwrap_or_default(), no.unwrap_or_default())
                }
                test => test,
            });
        }
        let combine = if op.row.does == Does::Every { Test::and } else { Test::or };
        tests.into_iter().reduce(combine).unwrap_or_else(Test::open)
    }

    fn define(&mut self, target: &Value, key: &Value, descriptor: &Value) -> Value {
        let field = |this: &mut Self, key| {
            descriptor.object().and_then(|id| this.heap.field(id, name(key)).cloned())
        };
        match (field(self, "get"), field(self, "value")) {
            (Some(getter), _) => self.store_getter(target, key, getter),
            (_, Some(value)) => self.store(target, key, value),
            _ => {}
        }
        target.clone()
    }

    fn store_getter(&mut self, target: &Value, key: &Value, getter: Value) {
        if let Value::Closure(closure) = &getter {
            // A function whose own object `is_loose` is run when it is read.
            self.heap.get_mut(closure.object).is_loose = true;
            self.store(target, key, getter);
        }
    }
}

/// A found item is truthy, whatever else is unknown of it.
fn present(item: Value) -> Value {
    let is_checked =
        item.choices().any(|(_, facts)| facts.iter().any(|fact| matches!(fact, Fact::Checked(..))));
    if !is_checked || item.is_tainted() {
        return item;
    }
    item.map(|item| match item {
        Value::Unknown | Value::Text(_) | Value::External(_) => {
            crate::engine::text::Text::known(name("\u{1}\u{2}")).into()
        }
        other => other.clone(),
    })
}
