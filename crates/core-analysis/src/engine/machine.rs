//! The state of the abstract interpreter, and its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use mcpgate_model::Capability;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::fact::Fact;
use super::heap::{Heap, Kind, Object, ObjectId};
use super::pattern::{Anchor, Reading};
use super::register::Registered;
use super::sink::Hit;
use super::summary::Summaries;
use super::unread::Hidden;
use super::value::{External, FunctionKey, Scopes, Value};
use crate::ir::{Function, Name, Span, Unit};
use crate::language::Language;
use crate::rules::library::Library;
use crate::source::{FileId, Project, Site};
use crate::{Rules, Variable};

/// Evaluation recurses, on threads whose stack is sized for this many levels.
pub(super) const MAX_NESTING: u32 = 4000;

/// What start-up leaves behind, shared by every handler's machine.
#[derive(Default)]
pub(super) struct World {
    pub(super) objects: Vec<Object>,
    pub(super) clock: u32,
    pub(super) index: Directory,
}

/// Ways to find code when the value that leads to it is unknown.
#[derive(Default)]
pub(super) struct Directory {
    /// The classes that define a method of this name.
    pub(super) methods: FxHashMap<Name, Vec<ObjectId>>,
    /// The latest instance of each class.
    pub(super) instances: FxHashMap<ObjectId, ObjectId>,
    /// The first closure made of each function, and the name that it goes by.
    pub(super) closures: IndexMap<FunctionKey, (Value, Name), FxBuildHasher>,
    pub(super) has_run: FxHashSet<FunctionKey>,
}

/// What a run has found out.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) hits: Vec<Hit>,
    /// The first use of each capability in each file, in the order met.
    pub(super) capabilities: IndexMap<(Capability, FileId), Site, FxBuildHasher>,
    /// Every use, so that a call's share can be told.
    pub(super) uses: Vec<(Capability, Site)>,
    pub(super) variables: BTreeMap<Name, (Variable, FileId)>,
    /// The strings that each parameter is compared with.
    pub(super) constants: BTreeSet<(Name, Name)>,
    pub(super) instructions: Vec<(String, FileId)>,
    /// A client was given a hook that sees each address before it connects.
    pub(super) vets_addresses: bool,
    /// The parameters whose host was looked up.
    pub(super) resolved: FxHashSet<Name>,
    /// Where a step budget or a depth limit first cut the run short.
    pub(super) cut_short: Option<Site>,
    /// The code that was met and had not been read.
    pub(super) hidden: BTreeSet<Hidden>,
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
    /// Each running function, with the call that started it.
    pub(super) stack: Vec<(FunctionKey, Site)>,
    /// The identity of each running closure, with that of its receiver.
    pub(super) running: Vec<(ObjectId, Option<ObjectId>)>,
    pub(super) thrown: Vec<Thrown>,
    pub(super) found: Findings,
    pub(super) summaries: Summaries,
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
    /// The name of the entry point being dispatched, until the handler is seen to look at it.
    pub(super) unread_name: Option<Name>,
    /// The lists that were added to in the branches now open.
    pub(super) grown: Vec<ObjectId>,
    /// The new value of a method's receiver, for a method that changes a string in place.
    pub(super) rewritten: Option<Value>,
    pub(super) steps: u64,
    pub(super) step_limit: u64,
    /// Steps granted on top of every limit, for start-up code that is getting somewhere.
    pub(super) earned: u64,
    /// Past this many steps a handler's loops and repeated calls are run more coarsely.
    pub(super) hurry_at: u64,
    pub(super) nesting: u32,
    pub(super) open_forks: u32,
}

impl<'a> Machine<'a> {
    pub(super) fn new(project: &'a Project, rules: &'a Rules, world: &'a World) -> Self {
        let mut heap = Heap::over(&world.objects, world.clock);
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
            running: Vec::new(),
            thrown: Vec::new(),
            found: Findings::default(),
            summaries: Summaries::default(),
            patterns: FxHashMap::default(),
            registered: None,
            is_sweeping: false,
            promising: FxHashSet::default(),
            servers: FxHashMap::default(),
            follow: Follow::All,
            settled_at: world.clock,
            unread_name: None,
            grown: Vec::new(),
            rewritten: None,
            steps: 0,
            step_limit: u64::MAX,
            earned: 0,
            hurry_at: u64::MAX,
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

    /// Runs `work` with at most `steps` of what is left, on a path that is running afterwards.
    pub(super) fn budgeted<T>(&mut self, steps: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.step_limit;
        self.step_limit = outer.min(self.spent() + steps);
        let result = work(self);
        self.step_limit = outer;
        self.frame.state.life = Life::Running;
        result
    }

    /// One step and one level of recursion. Gives `Unknown` once either limit is reached.
    pub(super) fn step(&mut self, work: impl FnOnce(&mut Self) -> Value) -> Value {
        self.steps += 1;
        if self.spent() > self.step_limit || self.nesting >= MAX_NESTING {
            if !self.is_starting() {
                self.cut_short();
            }
            return Value::Unknown;
        }
        self.nesting += 1;
        let value = work(self);
        self.nesting -= 1;
        if let Value::Union(choices) = &value {
            self.steps += (choices.len() * choices.len() / 8) as u64;
        }
        value
    }

    pub(super) fn is_hurried(&self) -> bool {
        self.steps > self.hurry_at
    }

    pub(super) fn spent(&self) -> u64 {
        self.steps.saturating_sub(self.earned)
    }

    pub(super) fn cut_short(&mut self) {
        let site = self.stack.last().map_or(self.site(Span::default()), |(_, site)| *site);
        self.found.cut_short.get_or_insert(site);
    }

    /// Writes what the path knows into the value, for when the value outlives the path.
    pub(super) fn sealed(&self, value: Value) -> Value {
        if !value.is_tainted() {
            return value;
        }
        value.map_taints(|taint| taint.given(&self.inherited).given(&self.frame.state.facts))
    }

    pub(super) fn assume(&mut self, facts: &[Fact]) {
        super::fact::add(&mut self.frame.state.facts, facts);
    }

    pub(super) fn use_capability(&mut self, capability: Capability, site: Site) {
        self.found.uses.push((capability, site));
        self.found.capabilities.entry((capability, site.file)).or_insert(site);
    }
}
