//! Calls into the project's own code.

use std::sync::Arc;

use super::fact::Fact;
use super::heap::Kind;
use super::machine::{Frame, Life, Machine, Running, State};
use super::value::{Arguments, Closure, External, Value};
use crate::ir::{Call, Expr, Function, NAMESAKE, Name, ParameterKind, Pattern, Place, name};
use crate::source::Site;

/// One function can wrap itself, as a decorator used twice does, so some re-entry is followed.
const MAX_REENTRIES: usize = 4;
/// A method of an unknown object is taken for the project's own if this few classes define it.
const MAX_CANDIDATES: usize = 4;

impl<'a> Machine<'a> {
    pub(super) fn call_expression(&mut self, call: &'a Call) -> Value {
        let site = self.site(call.span);
        if let Expr::Member(object, method, _) = &call.callee
            && !(matches!(**object, Expr::Import(_)) && *method == "default")
            && !call.is_new
        {
            let (receiver, arguments) = (self.eval(object), self.arguments(&call.arguments));
            let is_function =
                |it: &&Value| it.possibilities().any(|it| matches!(it, Value::Closure(_)));
            if let Some(local) = arguments.named(NAMESAKE).filter(is_function).cloned() {
                return self.call(&local, arguments, site);
            }
            let result = self.call_method(&receiver, *method, arguments, site);
            self.write_back(object);
            self.note_held(object, &receiver, &result);
            return result;
        }
        let callee = self.helper(&call.callee).unwrap_or_else(|| self.eval(&call.callee));
        let arguments = self.arguments(&call.arguments);
        match callee {
            Value::Closure(constructor) if call.is_new => {
                self.call_as_constructor(&constructor, arguments, site)
            }
            callee => self.call(&callee, arguments, site),
        }
    }

    /// A compiler's helper, such as `__awaiter`, is read from its model and not from its copy.
    fn helper(&mut self, callee: &Expr) -> Option<Value> {
        let Expr::Variable(id) = callee else { return None };
        let word = self.unit().variables[*id as usize].name;
        (word.starts_with("__") && self.library().calls.has_word(word)).then(|| self.external(word))
    }

    fn write_back(&mut self, receiver: &'a Expr) {
        match (self.rewritten.take(), receiver) {
            (Some(value), Expr::Variable(id)) => self.write(*id, value),
            (Some(value), Expr::Member(object, key, _)) => {
                let object = self.eval(object);
                self.store(&object, &Value::Str(*key), value);
            }
            _ => {}
        }
    }

    /// A library's object may keep the input that its method was given, as a builder does.
    fn note_held(&mut self, place: &'a Expr, receiver: &Value, result: &Value) {
        if let (Expr::Variable(id), Value::External(own), Value::External(made)) =
            (place, receiver, result)
            && own.call.is_some()
            && made.input.len() > own.input.len()
            && matches!(self.unit().variables[*id as usize].place, Place::Local(_))
        {
            let holder =
                External { input: made.input.clone(), is_lasting: false, ..(**own).clone() };
            self.write(*id, Value::External(holder.into()));
        }
    }

    fn call_as_constructor(
        &mut self,
        function: &Arc<Closure>,
        arguments: Arguments,
        site: Site,
    ) -> Value {
        let prototype = self.member(&Value::Closure(function.clone()), name("prototype"));
        let instance = Value::Object(self.heap.create_with(Kind::Instance, prototype));
        let bound = Closure { receiver: Some(instance.clone()), ..Closure::clone(function) };
        let result = self.call_closure(&bound.into(), arguments, site);
        if result.object().is_some() { result } else { instance }
    }

    /// Does `work` for each possibility, as the arms of one branch.
    pub(super) fn for_each_possibility(
        &mut self,
        value: &Value,
        work: &mut dyn FnMut(&mut Self, &Value) -> Value,
    ) -> Value {
        let Value::Union(_) = value else { return work(self, value) };
        let is_definite = |value: &Value| {
            matches!(value, Value::Object(_) | Value::Closure(_)) || value.is_tainted()
        };
        let has_definite = value.possibilities().any(is_definite);
        let is_vague = |value: &Value| match value {
            Value::External(external) => external.is_rootless() && external.hidden.is_none(),
            other => matches!(other, Value::Unknown),
        };
        let worthwhile = value
            .choices()
            .filter(|(value, _)| !(value.is_absent() || (has_definite && is_vague(value))));
        let mut choices: Vec<_> = worthwhile.collect();
        let is_input = |value: &Value| match value {
            Value::Object(id) => self.heap.get(*id).items.iter().any(Value::is_tainted),
            other => other.is_tainted(),
        };
        choices.sort_by_key(|(value, _)| !is_input(value));
        let (inputs, mut of_input) = (choices.partition_point(|it| is_input(it.0)), Value::Unset);
        let start = self.frame.state.clone();
        let mut merged = None;
        for (at, (value, facts)) in choices.iter().enumerate() {
            self.frame.state = start.clone();
            let mut result = self.tentatively(|this| match choices.len() {
                1 => work(this, value),
                _ => this.branch(|this| work(this, value)),
            });
            let is_test =
                |value: &Value| value.possibilities().all(|it| matches!(it, Value::Bool(_)));
            if at < inputs {
                of_input = of_input.join(result.clone());
            } else if inputs > 0 && is_test(&of_input) && of_input.possibilities().count() == 2 {
                // Where the value is something else no input goes on in it, whatever a test says.
                result = of_input.clone();
            }
            let outcome = (std::mem::take(&mut self.frame.state), result.given(facts));
            merged = Some(match merged {
                Some(earlier) => self.merge(earlier, outcome),
                None => outcome,
            });
        }
        let (state, result) = merged.unwrap_or_else(|| (start, work(self, &Value::Unknown)));
        self.frame.state = state;
        result
    }

    pub(super) fn call(&mut self, callee: &Value, arguments: Arguments, site: Site) -> Value {
        match callee {
            _ if !self.is_running() => Value::Unset,
            Value::Closure(closure) => self.call_closure(closure, arguments, site),
            Value::External(external) => self.call_external(external, None, arguments, site),
            Value::Union(_) => {
                let fitting =
                    self.semantics().resolves_by_type.then(|| self.fitting(callee, &arguments));
                self.for_each_possibility(
                    fitting.as_ref().unwrap_or(callee),
                    &mut |this, callee| this.call(callee, arguments.clone(), site),
                )
            }
            Value::Object(id) if self.heap.get(*id).kind == Kind::Class => {
                self.construct(*id, arguments, site)
            }
            Value::Object(id)
                if let Some(key) = self.semantics().members.call
                    && let Some(method) = self.lookup(*id, name(key)) =>
            {
                self.step(|this| this.call(&method, arguments, site))
            }
            _ => self.call_external(&self.rootless(name("<call>")), None, arguments, site),
        }
    }

    pub(super) fn call_method(
        &mut self,
        receiver: &Value,
        method: Name,
        arguments: Arguments,
        site: Site,
    ) -> Value {
        let id = match receiver {
            _ if !self.is_running() => return Value::Unset,
            Value::Union(_)
                if let Some(result) = self.call_on_whole(receiver, method, &arguments, site) =>
            {
                return result;
            }
            Value::Union(_) => {
                return self.for_each_possibility(receiver, &mut |this, receiver| {
                    this.call_method(receiver, method, arguments.clone(), site)
                });
            }
            _ if self.semantics().resolves_by_type
                && let Some(result) = self.call_by_type(receiver, method, &arguments, site) =>
            {
                return result;
            }
            Value::Object(id) => *id,
            Value::Closure(closure) => closure.object,
            _ => return self.call_foreign_method(receiver, method, arguments, site),
        };
        if self.is_bundled_library(id, method) {
            return self.call_external(&self.rootless(method), Some(receiver), arguments, site);
        }
        let kind = self.heap.get(id).kind;
        let is_data_key =
            kind == Kind::Map || (kind == Kind::Record && self.semantics().has_dictionaries);
        let own = if is_data_key { None } else { self.lookup(id, method) };
        let own = own.filter(|own| {
            !self.semantics().fields_are_apart
                || own.possibilities().all(|it| matches!(it, Value::Closure(_)))
                || matches!(own, Value::External(_) | Value::Object(_))
        });
        match own
            .or_else(|| self.promoted_method(id, method))
            .or_else(|| self.made_up(id, method, site))
        {
            Some(callee) => self.call_registering(receiver, method, &callee, arguments, site),
            None if kind == Kind::Module => {
                let callee = self.missing_export(id, method);
                self.call(&callee, arguments, site)
            }
            None => self.call_foreign_method(receiver, method, arguments, site),
        }
    }

    fn promoted_method(&mut self, id: super::heap::ObjectId, method: Name) -> Option<Value> {
        self.semantics().has_embedding.then(|| self.declared_field(id, method))?
    }

    fn is_bundled_library(&self, id: super::heap::ObjectId, method: Name) -> bool {
        let mut rows = self
            .library()
            .bundled
            .iter()
            .filter(|row| row.methods.iter().any(|own| method == *own));
        rows.any(|row| row.has.iter().all(|member| self.holder(id, name(member)).is_some()))
    }

    /// Calls the project's methods of this name, for a receiver of unknown class.
    pub(super) fn call_by_name(
        &mut self,
        method: Name,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        let classes = self.world.index.methods.get(&method).or(self.index.methods.get(&method))?;
        let has_input = arguments.values().any(|value| self.may_hold_input(value));
        let is_own_language = |class: &&u32| {
            let file =
                self.heap.get(**class).class.as_ref().map(|(file, ..)| self.project.file(*file));
            file.is_some_and(|file| file.language.platform() == self.language().platform())
        };
        let classes: Vec<_> =
            classes.iter().filter(is_own_language).take(MAX_CANDIDATES + 1).copied().collect();
        if classes.is_empty() || classes.len() > if has_input { MAX_CANDIDATES } else { 1 } {
            return None;
        }
        let instances = Value::any(
            classes
                .iter()
                .filter_map(|class| self.instance(&Value::Object(*class)))
                .collect::<Vec<_>>(),
        );
        instances.object()?;
        let call = |this: &mut Self| this.call_method(&instances, method, arguments.clone(), site);
        Some(self.perhaps(call).or_unknown())
    }

    pub(super) fn call_closure(
        &mut self,
        closure: &Arc<Closure>,
        mut arguments: Arguments,
        site: Site,
    ) -> Value {
        if let Some(result) = self.run_module_body(closure) {
            return result;
        }
        if let Some(preset) = &closure.preset {
            arguments.positional.splice(0..0, preset.positional.iter().cloned());
            arguments.named.splice(0..0, preset.named.iter().cloned());
        }
        if self.semantics().resolves_by_type {
            self.arrange(closure, &mut arguments);
        }
        let summary = match self.is_starting() {
            true => self.call_at_start(closure, arguments, site),
            false if self.is_visiting() => self.follow_for_caller(closure, arguments, site),
            false => self.follow(closure, arguments, site),
        };
        if self.function(closure.key).is_async {
            self.promised_at = site;
        }
        match summary {
            Some((facts, value)) => {
                self.assume(&facts);
                value
            }
            // A function that always throws on a path that always runs is more likely a stub
            // that something unseen replaces than the end of the program.
            None if self.open_forks == 0 && self.frame.returns.is_empty() => Value::Unknown,
            None => {
                self.frame.state.life = Life::Failed;
                Value::Unset
            }
        }
    }

    /// Whether the call is part of a cycle, and not one of several layers of the same wrapper.
    pub(super) fn recurses(&self, closure: &Closure, site: Site) -> bool {
        let own = || self.stack.iter().filter(|call| call.function == closure.key);
        own().count() >= MAX_REENTRIES
            || own().any(|call| call.is_of(closure)) && own().any(|call| call.site == site)
    }

    /// Runs a lazy value or a type, whatever calls are being followed.
    pub(super) fn force(&mut self, closure: &Closure) -> Value {
        if self.stack.iter().any(|call| call.function == closure.key) {
            return Value::Unknown;
        }
        let site = self.call_site();
        self.step(|this| {
            this.run(closure, Arguments::default(), site).map_or(Value::Unknown, |(_, value)| value)
        })
    }

    /// Runs `work` as if inside the function, before its parameters are bound.
    pub(super) fn inside<T>(
        &mut self,
        closure: &Closure,
        work: impl FnOnce(&mut Self, &'a Function) -> T,
    ) -> T {
        let function = self.function(closure.key);
        let state =
            State { slots: vec![Value::Unset; function.slots as usize], ..State::default() };
        let (file, scopes, owner) = (closure.key.0, closure.scopes.clone(), closure.owner);
        let caller = std::mem::replace(
            &mut self.frame,
            Frame { file, scopes, owner, state, ..Frame::default() },
        );
        let inherited = self.inherited.len();
        let checks = caller
            .state
            .facts
            .iter()
            .filter(|fact| matches!(fact, Fact::Checked(..) | Fact::Caller(_)));
        // Each level of a recursion makes the same checks.
        let checks: Vec<_> = checks.filter(|fact| !self.inherited.contains(fact)).collect();
        self.inherited.extend(checks);
        self.steps += self.inherited.len() as u64 / 16;
        self.steps += u64::from(function.slots) / 16;
        let result = work(self, function);
        self.inherited.truncate(inherited);
        self.frame = caller;
        result
    }

    /// What the function returns and what holds when it does. None if it never returns.
    pub(super) fn run(
        &mut self,
        closure: &Closure,
        arguments: Arguments,
        site: Site,
    ) -> Option<super::summary::Returned> {
        let thrown = self.thrown.len();
        self.stack.push(Running::new(closure, site));
        let returned = self.inside(closure, |this, function| {
            this.enter_scope(function.frame);
            this.bind_parameters(closure, function, arguments);
            this.eval(&function.body);
            this.leave_with(Value::Null);
            let exits = std::mem::take(&mut this.frame.returns).into_iter().rev();
            let (state, mut value) = exits.reduce(|later, earlier| this.merge(earlier, later))?;
            if let Some(annotation) = function.returns.as_ref().filter(|_| !value.is_tainted()) {
                this.frame.state.life = Life::Running;
                value = this.coerce(value, annotation);
            }
            let mut facts = state.facts;
            facts.retain(|fact| {
                matches!(
                    fact,
                    Fact::Checked(..) | Fact::IsSet(_) | Fact::ReadsOnly | Fact::Caller(_)
                )
            });
            Some((facts, value))
        });
        self.stack.pop();
        if !self.is_visiting() {
            self.condense_throws(thrown);
        }
        returned
    }

    fn bind_parameters(
        &mut self,
        closure: &Closure,
        function: &'a Function,
        mut arguments: Arguments,
    ) {
        match (function.this, closure.receiver.clone()) {
            (Some(this), Some(receiver)) => self.write(this, receiver),
            (Some(this), None) => {
                let instance = closure.owner.and_then(|owner| self.instance(&Value::Object(owner)));
                self.write(this, instance.unwrap_or_default());
            }
            (None, Some(receiver)) if !self.semantics().has_this => {
                arguments.positional.insert(0, receiver);
            }
            (None, _) => {}
        }
        if let Some(all) = function.arguments {
            let list = self.heap.list(arguments.positional.clone(), arguments.more.is_some());
            self.write(all, list);
        }
        let mut positional = std::mem::take(&mut arguments.positional).into_iter();
        for (index, parameter) in function.parameters.iter().enumerate() {
            let value = match parameter.kind {
                ParameterKind::Rest => {
                    self.heap.list(positional.by_ref(), arguments.more.is_some())
                }
                ParameterKind::Keywords => self.keyword_record(&mut arguments),
                ParameterKind::Single => {
                    let named = arguments.named.iter().rposition(|(key, _)| *key == parameter.name);
                    let given =
                        named.map(|at| arguments.named.remove(at).1).or_else(|| positional.next());
                    let value = given.unwrap_or_else(|| {
                        self.omitted(closure, index, parameter.name, &arguments)
                    });
                    let value =
                        if self.is_visiting() { self.supplied(parameter, value) } else { value };
                    match &parameter.annotation {
                        Some(annotation) if !value.is_tainted() => self.coerce(value, annotation),
                        _ => value,
                    }
                }
            };
            if !matches!(parameter.pattern, Pattern::Ignore) {
                self.assign(&parameter.pattern, value);
            }
        }
    }

    fn keyword_record(&mut self, arguments: &mut Arguments) -> Value {
        let id = self.heap.create(Kind::Record);
        for (key, value) in std::mem::take(&mut arguments.named) {
            self.heap.replace(id, key, value);
        }
        self.heap.get_mut(id).parents.extend(arguments.keywords.clone());
        Value::Object(id)
    }

    fn omitted(
        &mut self,
        closure: &Closure,
        index: usize,
        key: Name,
        arguments: &Arguments,
    ) -> Value {
        let default =
            closure.defaults.iter().find(|(at, _)| *at == index).map(|(_, value)| value.clone());
        let unseen = match &arguments.keywords {
            Some(keywords) => Some(self.member(keywords, key)),
            None => arguments.more.clone(),
        };
        match (unseen, default) {
            (None, None) if self.semantics().omitted_is_null => Value::Null,
            (unseen, default) => Value::any(unseen.into_iter().chain(default)).or_unknown(),
        }
    }

    /// A decorator from outside the project is taken to leave the function as it is.
    pub(super) fn decorate(&mut self, decorator: &Value, target: Value, site: Site) -> Value {
        let decorated =
            self.for_each_possibility(decorator, &mut |this, decorator| match decorator {
                Value::External(external) => {
                    this.register(external, None, &Arguments::of([target.clone()]), site);
                    this.foreign_decorator(external, &target);
                    target.clone()
                }
                other => this.call(other, Arguments::of([target.clone()]), site),
            });
        let usable =
            decorated.filter(|value| matches!(value, Value::Closure(_) | Value::Object(_)));
        let is_wrapped = decorated.external().is_some_and(|it| self.wrapped_function(it).is_some());
        if is_wrapped || matches!(usable, Value::Unset) { target } else { usable }
    }
}
