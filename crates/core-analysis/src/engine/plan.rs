//! From registrations to the list of entry points.

use std::collections::BTreeSet;

use mcpgate_model::EntryKind;

use super::heap::{Kind, ObjectId};
use super::machine::{Follow, Frame, Machine};
use super::register::{Identity, Registered, Taker, identity};
use super::value::{Arguments, FunctionKey, Value};
use crate::ir::{Name, name};
use crate::rules::model::{Input, Role};

pub(super) const STEPS_PER_LISTING: u64 = 200_000;
const MAX_MOUNT_DEPTH: usize = 8;
/// The parameter under which a dispatcher's entry-point name is traced.
pub(super) const SELECTOR: &str = "<name>";

/// One entry point to analyse.
#[derive(Clone)]
pub(super) struct Plan<'a> {
    pub(super) registered: Registered<'a>,
    /// As the dispatcher knows it. Empty when the source does not tell.
    pub(super) name: String,
    /// What mounting puts before the name.
    pub(super) prefix: String,
    /// The dispatcher tests for this name, and the list leaves it out.
    pub(super) is_unlisted: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn new(registered: &Registered<'a>, name: String) -> Self {
        Self { registered: registered.clone(), name, prefix: String::new(), is_unlisted: false }
    }
}

impl<'a> Machine<'a> {
    pub(super) fn plans(&mut self) -> Vec<Plan<'a>> {
        let mut all = self.registered.clone().unwrap_or_default();
        // A server with no tools of its own, or that mounts some, may serve another library's.
        let own =
            || all.iter().filter(|it| it.taker == Taker::Sdk && it.row.kind == EntryKind::Tool);
        let is_defined = |it: &Registered| {
            it.row.role == Role::Define && matches!(it.handler, Value::Closure(_))
        };
        if own().next().is_some() && own().all(is_defined) {
            all.retain(|it| it.taker != Taker::OtherLibrary);
        }
        let bookmark = self.found.bookmark();
        self.settled_at = self.heap.clock;
        let mut plans = Vec::new();
        for registered in &all {
            self.frame = Frame { file: registered.site.file, ..Frame::default() };
            match registered.row.role {
                Role::Define | Role::DefineEach => plans.extend(self.defined(registered)),
                Role::Dispatch => plans.extend(self.dispatched(registered, &all)),
                // One handler reads every resource, and each has its own text.
                Role::List
                    if registered.row.kind == EntryKind::Resource
                        || !all.iter().any(|other| serves(other, registered)) =>
                {
                    let unserved = Registered { handler: Value::Unknown, ..registered.clone() };
                    plans.extend(self.listed(registered, &unserved).0);
                }
                Role::List | Role::Mount => {}
            }
        }
        if !plans.iter().any(|plan| plan.registered.row.kind == EntryKind::Tool) {
            plans.extend(self.served_by_hand());
        }
        let is_tool = |plan: &&Plan| plan.registered.row.kind == EntryKind::Tool;
        let is_lost =
            |plan: &Plan| plan.name.is_empty() || !self.is_callable(&plan.registered.handler);
        if plans.iter().filter(is_tool).all(is_lost)
            || plans.iter().filter(is_tool).any(|p| is_lost(p) && !p.registered.is_speculative)
        {
            plans.extend(self.harvested(&plans));
        }
        self.found.forget_uses(bookmark);
        plans.into_iter().flat_map(|plan| self.mounted(plan, &all)).collect()
    }

    fn defined(&mut self, registered: &Registered<'a>) -> Vec<Plan<'a>> {
        let details = self.details(&registered.details);
        let mut names = self.names(&details, registered.row.kind, &registered.handler);
        if registered.row.snake_case
            && self.names(&details, registered.row.kind, &Value::Unknown).is_empty()
        {
            let in_snake_case = |own: &String| {
                heck::AsSnakeCase(own.strip_suffix("Async").unwrap_or(own)).to_string()
            };
            names = names.iter().map(in_snake_case).collect();
        }
        if names.is_empty() {
            names.push(String::new());
        }
        let mut handlers = Vec::new();
        if let Some(class) =
            registered.handler.object().filter(|_| registered.row.inputs == [Input::Receiver])
        {
            handlers.extend(self.functions_taking(class));
        }
        handlers.extend(handlers.is_empty().then(|| registered.handler.clone()));
        let each = handlers.into_iter().map(|handler| Registered { handler, ..registered.clone() });
        each.flat_map(|own| names.iter().map(move |name| Plan::new(&own, name.clone()))).collect()
    }

    /// The functions with a parameter of this type.
    fn functions_taking(&mut self, class: ObjectId) -> Vec<Value> {
        let own = self.declaration(class).map(|class| class.name).unwrap_or_default();
        let mentions = |key: &FunctionKey| self.function(*key).mentions.contains(&own);
        let candidates = self.index.closures.iter().filter(|(key, _)| mentions(key));
        let mut found: Vec<_> = candidates.map(|(_, (function, _))| function.clone()).collect();
        found.retain(|function| {
            let signature = self.signed(function).map(|it| self.signature(&it)).unwrap_or_default();
            signature.iter().any(|(_, kind, _)| kind.object() == Some(class))
        });
        found
    }

    fn harvested(&mut self, known: &[Plan<'a>]) -> Vec<Plan<'a>> {
        let mut plans = Vec::new();
        for (tool, handler, site) in self.tool_objects() {
            let Some(row) = self.row_for_tools(site) else { continue };
            self.frame = Frame { file: site.file, ..Frame::default() };
            let details = Arguments::of([tool]);
            plans.extend(self.defined(&Registered {
                row,
                site,
                server: None,
                details,
                handler,
                is_speculative: true,
                taker: Taker::Unknown,
            }));
        }
        let is_new = |plan: &Plan| {
            !known
                .iter()
                .any(|own| own.name == plan.name && self.is_callable(&own.registered.handler))
        };
        plans.retain(|plan| !plan.name.is_empty() && is_new(plan));
        plans
    }

    /// A dispatcher's entry points are those listed, and those whose names it tests for.
    fn dispatched(&mut self, dispatcher: &Registered<'a>, all: &[Registered<'a>]) -> Vec<Plan<'a>> {
        if dispatcher.row.kind == EntryKind::Resource {
            return vec![Plan::new(dispatcher, String::new())];
        }
        let (mut plans, mut is_complete) = (Vec::new(), false);
        let lists: Vec<_> = all.iter().filter(|list| serves(dispatcher, list)).collect();
        let is_near = |list: &&&Registered| list.site.file == dispatcher.site.file;
        let has_near = lists.iter().any(|list| is_near(&list));
        for list in lists.iter().filter(|list| !has_near || is_near(list)) {
            let (listed, complete) = self.listed(list, dispatcher);
            plans.extend(listed);
            is_complete |= complete;
        }
        for name in self.tested_names(dispatcher) {
            if plans.iter().all(|plan| plan.name != name.as_str()) {
                let registered = Registered { details: Arguments::default(), ..dispatcher.clone() };
                plans.push(Plan {
                    is_unlisted: is_complete,
                    ..Plan::new(&registered, name.to_string())
                });
            }
        }
        if plans.is_empty() {
            let registered = Registered { details: Arguments::default(), ..dispatcher.clone() };
            plans.push(Plan { is_unlisted: is_complete, ..Plan::new(&registered, String::new()) });
        }
        plans
    }

    /// What a list handler returns, and whether every item of it was understood.
    fn listed(
        &mut self,
        list: &Registered<'a>,
        dispatcher: &Registered<'a>,
    ) -> (Vec<Plan<'a>>, bool) {
        self.promising.extend(self.signed(&list.handler).map(|handler| handler.key));
        let reply = self.budgeted(STEPS_PER_LISTING, |this| {
            this.call(&list.handler, Arguments::open([]), list.site)
        });
        let key = format!("{}s", list.row.kind);
        let items = reply.map(|reply| match reply.object().map(|id| self.heap.get(id).kind) {
            Some(Kind::List) => reply.clone(),
            _ if self.semantics().resolves_by_type
                && let Some(id) = reply.object() =>
            {
                Value::any(self.heap.get(id).fields.values().map(|cell| cell.value.clone()))
            }
            _ => self.member(reply, name(&key)).join(first_list(reply)),
        });
        let lists = items.filter(|items| items.object().is_some());
        let (mut plans, mut is_complete) = (Vec::new(), true);
        for item in self
            .items(&lists)
            .0
            .iter()
            .flat_map(Value::possibilities)
            .filter(|item| !item.is_absent())
        {
            let site = item
                .external()
                .and_then(|item| item.call.as_ref())
                .map_or(dispatcher.site, |(_, site)| *site);
            let registered =
                Registered { details: Arguments::of([item.clone()]), site, ..dispatcher.clone() };
            let details = self.details(&registered.details);
            let names = self.names(&details, list.row.kind, &Value::Unknown);
            is_complete &= !names.is_empty();
            plans.extend(names.into_iter().map(|name| Plan::new(&registered, name)));
        }
        // A server needs no prompts. An empty list of tools is one that was not understood.
        let is_none = list.row.kind == EntryKind::Prompt
            && matches!(lists, Value::Object(id) if self.heap.get(id).created > self.settled_at && !self.heap.get(id).is_loose);
        let is_complete = is_complete && (!plans.is_empty() || is_none);
        (plans, is_complete)
    }

    pub(super) fn tested_names(&mut self, dispatcher: &Registered<'a>) -> Vec<Name> {
        let (registered, found) = (self.registered.take(), std::mem::take(&mut self.found));
        (self.follow, self.heap.first_own) = (Follow::Input, Some(self.heap.next_id()));
        let arguments = self.inputs(dispatcher, &Value::input(SELECTOR), &Value::Unknown);
        self.budgeted(STEPS_PER_LISTING, |this| {
            this.call(&dispatcher.handler, arguments, dispatcher.site)
        });
        self.leave_behind(usize::MAX);
        (self.follow, self.heap.first_own, self.message) = (Follow::All, None, None);
        (self.registered, self.summaries) = (registered, Default::default());
        let tested = std::mem::replace(&mut self.found, found);
        let is_name = |text: &Name| {
            text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
                && text.ends_with(char::is_alphanumeric)
        };
        let names = tested.comparisons().filter(|(parameter, _)| *parameter == SELECTOR);
        BTreeSet::from_iter(names.map(|(_, name)| name).filter(is_name)).into_iter().collect()
    }

    /// One plan for each place at which its server is mounted.
    fn mounted(&self, plan: Plan<'a>, all: &[Registered<'a>]) -> Vec<Plan<'a>> {
        let mut prefixes = self.prefixes(plan.registered.server, all, MAX_MOUNT_DEPTH);
        prefixes.dedup();
        prefixes
            .into_iter()
            .take(MAX_MOUNT_DEPTH)
            .map(|prefix| Plan { prefix, ..plan.clone() })
            .collect()
    }

    fn prefixes(
        &self,
        server: Option<Identity>,
        all: &[Registered<'a>],
        depth: usize,
    ) -> Vec<String> {
        let is_mount_of = |mount: &&Registered| {
            mount.row.role == Role::Mount
                && mount.server != server
                && mount.details.values().any(|value| identity(value) == server)
        };
        let mut prefixes = Vec::new();
        for mount in
            all.iter().filter(|_| server.is_some() && depth > 0).filter(is_mount_of).take(2)
        {
            let named = mount.details.named("namespace").or(mount.details.named("prefix"));
            let own = named.into_iter().chain(&mount.details.positional).find_map(Value::constant);
            let own = own
                .filter(|own| !own.is_empty() && !own.starts_with('/'))
                .map(|own| format!("{own}_"))
                .unwrap_or_default();
            prefixes.extend(
                self.prefixes(mount.server, all, depth - 1).into_iter().map(|outer| outer + &own),
            );
        }
        if prefixes.is_empty() { vec![String::new()] } else { prefixes }
    }
}

fn serves(dispatcher: &Registered, list: &Registered) -> bool {
    (dispatcher.row.role, list.row.role) == (Role::Dispatch, Role::List)
        && dispatcher.row.kind == list.row.kind
}

/// The list in a reply built by a constructor, such as `ListToolsResult::with_all_items(tools)`.
fn first_list(reply: &Value) -> Value {
    let call = reply.external().and_then(|reply| reply.call.as_ref());
    call.and_then(|(arguments, _)| arguments.positional.first().cloned()).unwrap_or(Value::Unset)
}
