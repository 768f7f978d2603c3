//! What the server sends.

use mcpgate_text::poisoning::Listing;
use serde_json::{Map, Value};

use super::catalog::Catalog;
use super::tasks::{Task, Tasks};
use super::{Asked, Guard};
use crate::caller::Caller;
use crate::log::Record;
use crate::policy::Mode;
use crate::refusal::Refusal;
use crate::wire::{Message, is_alike};

const TOOLS: &str = "tools";
const INSTRUCTIONS: &str = "instructions";

pub(crate) enum Outbound {
    Pass(Message),
    Drop,
    /// The server's request is refused, and this answers it.
    Return(Message),
}

impl Guard {
    /// `asked` is the request that the message answers, if that is known.
    pub(crate) fn outbound(
        &self,
        mut message: Message,
        asked: Option<&Asked>,
        caller: &Caller,
        catalog: &Catalog,
    ) -> Outbound {
        if message.method().is_some() {
            return self.unasked(message, caller, catalog);
        }
        let (method, name) = asked.map_or(("", ""), |asked| (&asked.method, &asked.name));
        let id = message.id().clone();
        let record =
            Record { on: "reply", caller: &caller.name, method, name, ..Record::default() };
        let record = Record { id: Some(&id), ..record };

        // A list is known by its shape. By its id, a client could have it pass for another reply.
        let mut keys = message.result().as_object().into_iter().flat_map(Map::keys);
        let is_edited = keys.any(|key| is_defining(key) || key == "cacheScope");
        if is_edited && let Some(result) = message.edit()["result"].as_object_mut() {
            self.edit_result(result, record, caller, catalog);
        }
        self.hide_offers(&mut message, caller);
        let filters = asked.and_then(|asked| asked.filters);
        if method == "tools/call"
            && let Some(task) = Tasks::announced(message.result())
        {
            catalog.tasks.add(task, Task { owner: caller.name.clone(), filters });
        }
        let filters = filters.unwrap_or_else(|| self.policy.filters_any());
        let checked = if filters { self.check_response(&message) } else { Ok(()) };
        match checked.or_else(|refusal| self.object(record, refusal)) {
            Ok(()) => Outbound::Pass(message),
            Err(refusal) => Outbound::Pass(refusal.response(&id).into()),
        }
    }

    fn unasked(&self, message: Message, caller: &Caller, catalog: &Catalog) -> Outbound {
        let (method, id) = (message.method().unwrap_or_default(), message.id());
        if method == "notifications/tools/list_changed" {
            catalog.forget();
        }
        if self.is_about_hidden(method, message.params(), caller) {
            return Outbound::Drop;
        }
        let record = Record { on: "reply", caller: &caller.name, method, ..Record::default() };
        let checked =
            if self.policy.filters_any() { self.filter.check(message.params()) } else { Ok(()) };
        match checked.or_else(|refusal| self.object(Record { id: Some(id), ..record }, refusal)) {
            Ok(()) => Outbound::Pass(message),
            Err(_) if id.is_null() => Outbound::Drop,
            Err(refusal) => Outbound::Return(refusal.response(id).into()),
        }
    }

    fn check_response(&self, response: &Message) -> Result<(), Refusal> {
        let Some(result) = response.result().as_object() else {
            return self.filter.check(response.value());
        };
        result.iter().try_for_each(|(key, field)| match (key.as_str(), field) {
            (TOOLS, Value::Array(_)) | (INSTRUCTIONS, Value::String(_)) => Ok(()),
            _ => self.filter.check_text(key).and_then(|()| self.filter.check(field)),
        })
    }

    fn edit_result(
        &self,
        result: &mut Map<String, Value>,
        record: Record,
        caller: &Caller,
        catalog: &Catalog,
    ) {
        result.retain(|key, _| key == TOOLS || key == INSTRUCTIONS || !is_defining(key));
        // What one caller is shown must not be cached for the next.
        if let Some(scope) = result.get_mut("cacheScope") {
            *scope = "private".into();
        }
        if let Some(Value::Array(tools)) = result.get_mut(TOOLS) {
            self.hide_tools(tools, caller, catalog);
            if result.get("nextCursor").is_none_or(Value::is_null) {
                self.first_list.call_once(|| self.tell_unlisted(catalog));
            }
        }
        if let Some(Value::String(text)) = result.get(INSTRUCTIONS).filter(|_| self.policy.filters)
        {
            let listing = Listing { instructions: Some(text.clone()), ..Listing::default() };
            let record = Record { on: "definition", name: INSTRUCTIONS, ..record };
            if self.filter.check_listing(&listing).or_else(|it| self.object(record, it)).is_err() {
                result.shift_remove(INSTRUCTIONS);
            }
        }
    }

    fn hide_tools(&self, tools: &mut Vec<Value>, caller: &Caller, catalog: &Catalog) {
        let (learnt, admitted) = (self.learn(tools, catalog), self.admitted());
        let is_shown = |tool: &Value| {
            let name = tool["name"].as_str().unwrap_or_default();
            let (Some(listed), Ok(declared), Ok(admitted)) =
                (learnt.get(name), self.policy.tool_for(name, caller), &admitted)
            else {
                return false;
            };
            let vetted = self.vet(name, listed, declared, admitted.as_deref());
            let is_fit = vetted.is_ok();
            if let Some(refusal) = vetted.err().filter(|_| listed.known.is_news()) {
                let _ =
                    self.object(Record { on: "definition", name, ..Record::default() }, refusal);
            }
            is_fit
        };
        tools.retain(|tool| is_shown(tool) || self.policy.mode == Mode::Warn);
    }
}

/// Whether a client may take a field of a result for definitions that a model reads.
fn is_defining(key: &str) -> bool {
    !matches!(key, "content" | "isError") && (is_alike(key, TOOLS) || is_alike(key, INSTRUCTIONS))
}
