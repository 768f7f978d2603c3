//! The state of the abstract interpreter, and its limits.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::budget::Budget;
use super::caller::Visit;
use super::effect::{Effect, Findings};
use super::fact::Fact;
use super::heap::{Heap, Kind, Object, ObjectId};
use super::pattern::{Anchor, Reading};
use super::register::Registered;
use super::stored::Lasting;
use super::summary::Summaries;
use super::unread::Hidden;
use super::value::{Closure, External, FunctionKey, Scopes, Value};
use super::worker::{Worker, WorkerKey};
use crate::Rules;
use crate::front::Semantics;
use crate::ir::{FrameId, Function, Name, Span, Unit};
use crate::language::Language;
use crate::rules::library::Library;
use crate::source::{FileId, Project, Site};

/// Evaluation recurses, on threads whose stack is sized for this many levels.
pub(super) const MAX_NESTING: u32 = 4000;

/// A path with this many facts is in a parser, and keeps no more of the parts of its input.
const MAX_FACTS: usize = 64;

/// What start-up leaves behind, shared by every handler's machine.
#[derive(Default)]
pub(super) struct World {
    pub(super) objects: Vec<Object>,
    pub(super) clock: u32,
    pub(super) index: Directory,
    /// The first object that start-up did not make, and the time at which it ended.
    pub(super) started: Option<(ObjectId, u32)>,
}

impl World {
    /// Takes over what a machine has done to it.
    pub(super) fn advance(&mut self, (changed, new): Changes, instances: Instances, clock: u32) {
        changed.into_iter().for_each(|(id, object)| self.objects[id as usize] = object);
        self.objects.extend(new);
        self.index.instances.extend(instances);
        self.clock = clock;
        self.started.get_or_insert((self.objects.len() as ObjectId, clock));
    }
}

type Changes = (FxHashMap<ObjectId, Object>, Vec<Object>);
type Instances = FxHashMap<ObjectId, ObjectId>;

/// Ways to find code when the value that leads to it is unknown.
#[derive(Default)]
pub(super) struct Directory {
    /// The classes that define a method of this name.
    pub(super) methods: FxHashMap<Name, Vec<ObjectId>>,
    pub(super) subclasses: FxHashMap<ObjectId, Vec<ObjectId>>,
    /// The latest instance of each class.
    pub(super) instances: Instances,
    /// The first closure made of each function, and the name that it goes by.
    pub(super) closures: IndexMap<FunctionKey, (Value, Name), FxBuildHasher>,
    pub(super) has_run: FxHashSet<FunctionKey>,
    /// The functions that ran, and the classes that were built, in code that may run for each request.
    pub(super) repeated_frames: FxHashSet<(FileId, FrameId)>,
    pub(super) repeated_classes: FxHashSet<ObjectId>,
    /// What start-up was found to do.
    pub(super) effects: FxHashSet<Effect>,
    pub(super) workers: IndexMap<WorkerKey, Worker, FxBuildHasher>,
}

/// A function that is running.
#[derive(Clone, Copy)]
pub(super) struct Running {
    pub(super) function: FunctionKey,
    /// The call that started it.
    pub(super) site: Site,
    /// The closure's own object, and its receiver.
    identity: (ObjectId, Option<ObjectId>),
}

impl Running {
    pub(super) fn new(closure: &Closure, site: Site) -> Self {
        let identity = (closure.object, closure.receiver.as_ref().and_then(Value::object));
        Self { function: closure.key, site, identity }
    }

    pub(super) fn is_of(&self, closure: &Closure) -> bool {
        self.identity == Self::new(closure, self.site).identity
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Life {
    #[default]
    Running,
    /// By `return`, `break` or `continue`.
    Left,
    /// By a throw, an exit or a returned error.
    Failed,
}

/// The part of a function's state that each branch has its own copy of.
#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub(super) slots: Vec<Value>,
    /// What has been learned since the function began.
    pub(super) facts: Vec<Fact>,
    pub(super) life: Life,
}

#[derive(Default)]
pub(super) struct Frame {
    pub(super) file: FileId,
    pub(super) scopes: Scopes,
    pub(super) owner: Option<ObjectId>,
    pub(super) state: State,
    pub(super) returns: Vec<(State, Value)>,
    pub(super) breaks: Vec<State>,
    pub(super) continues: Vec<State>,
}

/// An explicit throw, on its way to a handler.
#[derive(Clone, Debug)]
pub(super) struct Thrown {
    pub(super) class: Option<Name>,
    pub(super) refusals: Vec<Fact>,
    /// How many calls it has left so far.
    pub(super) calls_left: u8,
}

/// Which calls into the project's own code a run follows.
#[derive(Clone, Copy)]
pub(super) enum Follow<'a> {
    All,
    /// Only those that are given input.
    Input,
    Only(&'a FxHashSet<FunctionKey>),
}

pub(super) struct Machine<'a> {
    pub(super) project: &'a Project,
    pub(super) rules: &'a Rules,
    pub(super) world: &'a World,
    pub(super) heap: Heap<'a>,
    pub(super) index: Directory,
    pub(super) frame: Frame,
    /// The callers' facts.
    pub(super) inherited: Vec<Fact>,
    pub(super) stack: Vec<Running>,
    pub(super) thrown: Vec<Thrown>,
    pub(super) found: Findings<'a>,
    pub(super) summaries: Summaries<'a>,
    pub(super) lasting: Lasting,
    pub(super) budget: Budget,
    pub(super) visit: Visit<'a>,
    /// How many of the running functions a library has called.
    pub(super) callbacks: u32,
    pub(super) patterns: FxHashMap<(Name, Anchor), Option<Reading>>,
    /// Present during start-up, when registrations count.
    pub(super) registered: Option<Vec<Registered<'a>>>,
    pub(super) is_sweeping: bool,
    /// The functions that, going by names, lead to a registration.
    pub(super) promising: FxHashSet<FunctionKey>,
    /// The server behind each `server.tool(...)` that has yet to get its handler, by the callee's address.
    pub(super) servers: FxHashMap<usize, (Arc<External>, Value)>,
    pub(super) follow: Follow<'a>,
    /// Flags and empty values written before this time may have changed since.
    pub(super) settled_at: u32,
    /// The constants in earlier objects may be others, since the running call stands for many.
    pub(super) blurred_below: ObjectId,
    /// Counts the reads of a variable that has no value yet.
    pub(super) unset_reads: u32,
    /// The name of the entry point that a dispatcher is run for.
    pub(super) dispatched: Option<Name>,
    /// What parsing gives, for a server that reads its own messages and has yet to look at one.
    pub(super) message: Option<Value>,
    /// The parameters that are taken to be the operator's to set.
    pub(super) trusted: Vec<Name>,
    /// The lists that were added to in the branches now open.
    pub(super) grown: Vec<ObjectId>,
    /// The new value of a method's receiver, for a method that changes a string in place.
    pub(super) rewritten: Option<Value>,
    /// The empty collections that the running functions of start-up have looked into.
    pub(super) awaited: Vec<ObjectId>,
    /// The latest call of an `async` function.
    pub(super) promised_at: Site,
    pub(super) steps: u64,
    pub(super) step_limit: u64,
    pub(super) nesting: u32,
    pub(super) open_forks: u32,
}

impl<'a> Machine<'a> {
    pub(super) fn new(project: &'a Project, rules: &'a Rules, world: &'a World) -> Self {
        super::work::take_steps();
        let mut heap = Heap::over(&world.objects, world.clock);
        heap.first_own = world.started.map(|(first, _)| first);
        // A namespace's names and exports are the objects 2n and 2n + 1.
        while (heap.next_id() as usize) < 2 * project.namespaces.len() {
            heap.create(Kind::Module);
        }
        Self {
            project,
            rules,
            world,
            heap,
            index: Directory::default(),
            frame: Frame::default(),
            inherited: Vec::new(),
            stack: Vec::new(),
            thrown: Vec::new(),
            found: Findings::default(),
            summaries: Summaries::default(),
            lasting: Lasting::default(),
            budget: Budget::default(),
            visit: Visit::default(),
            callbacks: 0,
            patterns: FxHashMap::default(),
            registered: None,
            is_sweeping: false,
            promising: FxHashSet::default(),
            servers: FxHashMap::default(),
            follow: Follow::All,
            settled_at: world.clock,
            blurred_below: 0,
            unset_reads: 0,
            dispatched: None,
            message: None,
            trusted: Vec::new(),
            grown: Vec::new(),
            rewritten: None,
            awaited: Vec::new(),
            promised_at: Site::default(),
            steps: 0,
            step_limit: u64::MAX,
            nesting: 0,
            open_forks: 0,
        }
    }

    pub(super) fn unit(&self) -> &'a Unit {
        &self.project.file(self.frame.file).unit
    }

    pub(super) fn function(&self, (file, id): FunctionKey) -> &'a Function {
        &self.project.file(file).unit.functions[id as usize]
    }

    pub(super) fn language(&self) -> Language {
        self.project.file(self.frame.file).language
    }

    pub(super) fn semantics(&self) -> &'static Semantics {
        Semantics::of(self.language())
    }

    pub(super) fn library(&self) -> &'a Library {
        self.rules.library(self.language())
    }

    pub(super) fn site(&self, span: Span) -> Site {
        Site { file: self.frame.file, span }
    }

    pub(super) fn is_running(&self) -> bool {
        self.frame.state.life == Life::Running
    }

    pub(super) fn is_starting(&self) -> bool {
        self.registered.is_some()
    }

    pub(super) fn as_callback<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        self.callbacks += 1;
        let result = run(self);
        self.callbacks -= 1;
        result
    }

    /// Whether start-up is trying code that may well run for each request.
    pub(super) fn may_repeat(&self) -> bool {
        self.is_starting() && (self.is_sweeping || self.callbacks > 0)
    }

    /// Runs `work` with at most `steps` of what is left.
    pub(super) fn limited<T>(&mut self, steps: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.step_limit;
        self.step_limit = outer.min(self.spent() + steps);
        let result = work(self);
        self.step_limit = outer;
        result
    }

    /// Likewise, on a path that is running afterwards.
    pub(super) fn budgeted<T>(&mut self, steps: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let result = self.limited(steps, work);
        self.frame.state.life = Life::Running;
        result
    }

    /// One step and one level of recursion. Gives `Unknown` once either limit is reached.
    pub(super) fn step(&mut self, work: impl FnOnce(&mut Self) -> Value) -> Value {
        self.steps += 1 + super::work::take_steps();
        if self.is_spent() || self.nesting >= MAX_NESTING {
            let is_noted =
                matches!(self.found.effects.last(), Some(Effect::Meets(Hidden::Long(_))));
            if !self.is_starting() && !is_noted {
                self.found.note(Effect::Meets(Hidden::Long(self.call_site())));
            }
            return Value::Unknown;
        }
        self.nesting += 1;
        let value = work(self);
        let value = self.heap.thinned(value);
        self.nesting -= 1;
        if let Value::Union(choices) = &value {
            self.steps += choices.len() as u64 / 2;
        }
        value
    }

    pub(super) fn spent(&self) -> u64 {
        self.steps.saturating_sub(self.budget.earned)
    }

    pub(super) fn is_spent(&self) -> bool {
        self.spent() > self.step_limit
    }

    /// Of the running function.
    pub(super) fn call_site(&self) -> Site {
        self.stack.last().map_or(self.site(Span::default()), |call| call.site)
    }

    /// Notes that a dispatcher has looked at a text, which may be the entry point's name.
    pub(super) fn look_at(&mut self, text: Name) {
        if self.dispatched == Some(text) {
            self.found.note(Effect::ReadsName);
        }
    }

    /// Writes what the path knows into the value, for when the value outlives the path.
    pub(super) fn sealed(&self, value: Value) -> Value {
        if !value.is_tainted() {
            return value;
        }
        value.map_taints(|taint| taint.given(&self.inherited).given(&self.frame.state.facts))
    }

    pub(super) fn assume(&mut self, facts: &[Fact]) {
        let is_kept =
            |fact: &&Fact| !matches!(fact, Fact::Checked(subject, _) if subject.part.len() > 1);
        if self.inherited.len() + self.frame.state.facts.len() > MAX_FACTS {
            let facts: Vec<_> = facts.iter().filter(is_kept).copied().collect();
            return super::fact::add(&mut self.frame.state.facts, &facts);
        }
        super::fact::add(&mut self.frame.state.facts, facts);
    }
}
