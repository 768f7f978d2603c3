//! Calls that hand a handler to an SDK.

use std::sync::Arc;

use regex::regex;

use super::heap::Kind;
use super::library::Invocation;
use super::machine::Machine;
use super::unread::Hidden;
use super::value::{Arguments, External, Value};
use crate::ir::{Name, name};
use crate::rules::library::last_word;
use crate::rules::model::{Input, Registration, Role};
use crate::source::Site;

/// The members under which a tool object keeps its function.
pub(super) const HANDLER_KEYS: &[&str] = &[
    "handler", "Handler", "execute", "callback", "cb", "fn", "func", "run", "invoke", "handle",
    "load", "call",
];
const MAX_REGISTRATIONS: usize = 20_000;
/// How far after its name a minified schema's definition names its method.
const DEFINITION_BYTES: usize = 100;

#[derive(Clone)]
pub(super) struct Registered<'a> {
    pub(super) row: &'a Registration,
    pub(super) site: Site,
    pub(super) server: Option<Identity>,
    /// Everything but the handler: the name, the description, the schema.
    pub(super) details: Arguments,
    pub(super) handler: Value,
    /// Found by running a function that nothing was seen to call.
    pub(super) is_speculative: bool,
    pub(super) taker: Taker,
}

/// Whose function was given the handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taker {
    Sdk,
    /// Agent frameworks have tools too, and register them with the same words.
    OtherLibrary,
    Unknown,
}

/// Tells one server object from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Identity {
    Object(u32),
    MadeAt(Site),
}

pub(super) fn identity(server: &Value) -> Option<Identity> {
    let made_at = |server: &Arc<External>| {
        server.chain().find_map(|link| link.call.as_ref().map(|(_, site)| *site))
    };
    server
        .object()
        .map(Identity::Object)
        .or_else(|| server.external().and_then(made_at).map(Identity::MadeAt))
}

/// A builder is given the parts of a registration one by one.
fn with_earlier_calls(callee: &External, last: &Arguments) -> Arguments {
    let earlier: Vec<_> = callee.chain().filter_map(|link| Some(&link.call.as_ref()?.0)).collect();
    Arguments::of(earlier.into_iter().rev().chain([last]).flat_map(|it| it.positional.clone()))
}

impl<'a> Machine<'a> {
    /// Records the call if it is a registration, and then gives what it returns.
    pub(super) fn register(
        &mut self,
        callee: &Arc<External>,
        receiver: Option<&Value>,
        arguments: &Arguments,
        site: Site,
    ) -> Option<Value> {
        // In `server.tool(name="x")(handler)` the first call holds the details.
        let (named, earlier) = match (&callee.call, &callee.parent) {
            (Some((earlier, _)), Some(parent)) => (parent, Some(earlier)),
            _ => (callee, None),
        };
        let index = &self.library().registrations;
        if !index.has_word(named.word) {
            return None;
        }
        let mut all = earlier.cloned().unwrap_or_default();
        all.positional.extend(arguments.positional.iter().cloned());
        all.named.extend(arguments.named.iter().cloned());
        let server = receiver.cloned().or_else(|| {
            self.servers.get(&(Arc::as_ptr(named) as usize)).map(|(_, server)| server.clone())
        });
        let server = server.or_else(|| named.parent.clone().map(Value::External));
        let call = Invocation { callee: named, receiver: server.as_ref(), arguments: &all, site };
        let mut result = None;
        for row in index.all(&named.name, named.word).into_iter().filter(|row| row.method.is_none())
        {
            let chained = row.chained.then(|| with_earlier_calls(named, &all));
            let call = Invocation { arguments: chained.as_ref().unwrap_or(&all), ..call };
            let handler = self.register_row(row, &call, earlier.is_some());
            result = result.or(handler.filter(|_| row.handler.is_empty()));
        }
        if let (None, Some(receiver)) = (&result, receiver) {
            self.servers.insert(Arc::as_ptr(callee) as usize, (callee.clone(), receiver.clone()));
        }
        let semantics = self.semantics();
        let is_decorator =
            earlier.is_some() || semantics.has_decorators && !semantics.resolves_by_type;
        result.map(|handler| if is_decorator { handler } else { server.unwrap_or_default() })
    }

    fn register_row(
        &mut self,
        row: &'a Registration,
        call: &Invocation,
        is_applied: bool,
    ) -> Option<Value> {
        let is_in_source = |word: &String| {
            let is_off = |rest: &str| rest.trim_start_matches([' ', '=']).starts_with("False");
            self.project
                .files
                .iter()
                .any(|it| it.text.split(word).skip(1).any(|rest| !is_off(rest)))
        };
        if !row.when.is_empty() && !self.is_for(row, call)
            || !row.needs.is_empty() && !row.needs.iter().any(is_in_source)
        {
            return None;
        }
        let mut details = call.arguments.clone();
        details.positional.truncate(if row.by_keyword { 1 } else { usize::MAX });
        let handler = match row.role {
            Role::Mount => Value::Null,
            // Its methods are attached later.
            _ if row.inputs == [Input::Receiver] => {
                Value::Object(details.positional.last()?.object()?)
            }
            Role::DefineEach => {
                let each = std::mem::take(&mut details.positional).into_iter();
                let added: Vec<_> = each
                    .filter_map(|tool| {
                        self.add_registration(row, call, Arguments::of([tool]), None)
                    })
                    .collect();
                return added.into_iter().next();
            }
            _ if row.handler.is_empty() => {
                return self.add_registration(
                    row,
                    call,
                    details,
                    is_applied.then_some(Value::Unknown),
                );
            }
            _ => self
                .select(&row.handler, call)
                .into_iter()
                .find(|handler| self.is_callable(handler))?,
        };
        self.push_registration(row, call, details, handler.clone());
        Some(handler)
    }

    fn add_registration(
        &mut self,
        row: &'a Registration,
        call: &Invocation,
        mut details: Arguments,
        unseen: Option<Value>,
    ) -> Option<Value> {
        let named = details
            .named
            .iter()
            .find(|(key, value)| HANDLER_KEYS.contains(&key.as_str()) && self.is_callable(value));
        let named = named.map(|(_, handler)| handler.clone());
        let handler = match details.positional.iter().rposition(|value| self.is_callable(value)) {
            Some(at) => details.positional.remove(at),
            None if let Some(handler) = named => handler,
            None if let Some(handler) =
                details.positional.iter().find_map(|tool| self.handler_of(tool)) =>
            {
                handler
            }
            // With a name and details, the last argument is the handler even if it is out of sight.
            None if details.positional.len() > 1 + usize::from(row.inputs.len() < 2)
                && row.role == Role::Define =>
            {
                details
                    .positional
                    .pop()
                    .filter(|last| last.object().is_none() && last.constant().is_none())?
            }
            // With its name given apart, what comes first can only be the handler.
            None if details.named("name").is_some()
                && call.receiver.is_some_and(|server| self.is_from_sdk(server))
                && matches!(details.positional[..], [Value::External(_) | Value::Unknown]) =>
            {
                details.positional.remove(0)
            }
            None => unseen?,
        };
        self.push_registration(row, call, details, handler.clone());
        Some(handler)
    }

    fn push_registration(
        &mut self,
        row: &'a Registration,
        call: &Invocation,
        details: Arguments,
        handler: Value,
    ) {
        let (server, is_speculative) = (call.receiver.and_then(identity), self.is_sweeping);
        let taker = self.taker(row, call);
        if let Some(registered) =
            self.registered.as_mut().filter(|all| all.len() < MAX_REGISTRATIONS)
        {
            registered.push(Registered {
                row,
                site: call.site,
                server,
                details,
                handler,
                is_speculative,
                taker,
            });
            // HTTP clients and web frameworks mount things too, so a mount alone is no progress.
            if row.role != Role::Mount {
                self.budget.registrations += 1;
                self.note_progress();
            }
        }
    }

    fn taker(&self, row: &Registration, call: &Invocation) -> Taker {
        let callee = call.callee;
        if self.library().is_sdk(&callee.name) {
            return Taker::Sdk;
        }
        let is_other = callee.import.is_some()
            && row.names.iter().all(|name| name.starts_with('*'))
            && !regex!("(?i-u)mcp|server").is_match(&callee.name)
            && !call.arguments.values().any(|given| self.is_from_sdk(given));
        if is_other { Taker::OtherLibrary } else { Taker::Unknown }
    }

    pub(super) fn is_callable(&self, value: &Value) -> bool {
        value.possibilities().any(|value| match value {
            Value::Closure(_) => true,
            // What a computed name leads to is looked for among the objects that look like tools.
            Value::External(code) if let Some(why) = code.hidden => {
                !matches!(why, Hidden::Computed(_) | Hidden::Crowded)
            }
            Value::External(wrapper) => {
                self.meaning(wrapper).is_none() && self.wrapped_function(wrapper).is_some()
            }
            Value::Object(id) => {
                self.heap.get(*id).kind == Kind::Instance
                    && self
                        .semantics()
                        .members
                        .call
                        .is_some_and(|it| self.holder(*id, name(it)).is_some())
            }
            _ => false,
        })
    }

    /// The function of an object that describes a tool.
    pub(super) fn handler_of(&mut self, tool: &Value) -> Option<Value> {
        HANDLER_KEYS.iter().find_map(|key| {
            let own = tool.object().and_then(|id| self.lookup(id, name(key)));
            let given = || tool.external()?.call.as_ref()?.0.named(key).cloned();
            own.or_else(given).filter(|handler| self.is_callable(handler))
        })
    }

    /// Whether the first argument is the request that the row is for. In a bundle the request's
    /// schema is a local name, which is known by its spelling or by the method in its definition.
    fn is_for(&self, row: &Registration, call: &Invocation) -> bool {
        let is_listed = |word: &str| row.when.iter().any(|own| word.starts_with(own.as_str()));
        match call.arguments.positional.first() {
            Some(Value::Str(method)) => return row.when.iter().any(|own| method == own),
            Some(Value::External(schema)) if schema.call.is_none() && !schema.is_rootless() => {
                return is_listed(&schema.word);
            }
            _ => {}
        }
        let text = &self.project.file(call.site.file).text;
        let written = text
            .get(call.site.span.start as usize..call.site.span.end as usize)
            .unwrap_or_default();
        let after =
            written.split_once(&format!("{}(", call.callee.word)).map_or("", |(_, after)| after);
        let variable = last_word(after.split(',').next().unwrap_or_default().trim());
        let defines = |(at, _): (usize, &str)| {
            let start = at + variable.len();
            let definition =
                text[start..text.floor_char_boundary(start + DEFINITION_BYTES)].trim_start();
            let method =
                definition.strip_prefix('=').and_then(|value| value.split(['"', '`']).nth(1));
            !text[..at].ends_with(|c: char| c.is_alphanumeric() || "_$.".contains(c))
                && method.is_some_and(|m| row.when.iter().any(|own| own == m))
        };
        is_listed(variable)
            || ((1..=4).contains(&variable.len()) && text.match_indices(variable).any(defines))
    }

    /// Calls a method of the project's own. If it is named like a registration and yet nothing
    /// was registered, it is a framework's that keeps its own table, so the call itself counts.
    pub(super) fn call_registering(
        &mut self,
        receiver: &Value,
        method: Name,
        callee: &Value,
        arguments: Arguments,
        site: Site,
    ) -> Value {
        let is_candidate = self.is_starting() && self.library().registrations.has_word(method);
        if !is_candidate {
            return self.call(callee, arguments, site);
        }
        let count = |this: &Self| this.registered.as_ref().map_or(0, Vec::len);
        let before = count(self);
        let result = self.call(callee, arguments.clone(), site);
        if count(self) == before
            && matches!(callee, Value::Closure(_))
            && arguments.positional.len() > 1
        {
            self.register(&self.rootless(method), Some(receiver), &arguments, site);
            let added = self.registered.iter_mut().flatten().skip(before);
            added.for_each(|registered| registered.is_speculative = true);
        }
        result
    }
}
