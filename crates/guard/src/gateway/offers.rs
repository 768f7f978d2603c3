//! What a server offers beside its tools. One question decides who sees it, uses it and hears of it.

use serde_json::Value;

use super::Guard;
use crate::caller::Caller;
use crate::policy::{Declaration, Mode};
use crate::refusal::{Reason, Refusal};
use crate::wire::{Message, field};

#[derive(Clone, Copy)]
pub(super) enum Offer {
    Resource,
    Prompt,
}

/// The key of each list in a result, and the key by which its items are known.
const LISTS: [(Offer, &str, &str); 3] = [
    (Offer::Resource, "resources", "uri"),
    (Offer::Resource, "resourceTemplates", "uriTemplate"),
    (Offer::Prompt, "prompts", "name"),
];

impl Guard {
    pub(super) fn declared(&self, offer: Offer) -> &Declaration {
        match offer {
            Offer::Resource => &self.policy.resources,
            Offer::Prompt => &self.policy.prompts,
        }
    }

    /// `name` is a resource's URI or a prompt's name.
    pub(super) fn check_offer(
        &self,
        offer: Offer,
        name: &Value,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        const UNAVAILABLE: &str = "it is not available to you";
        let declared = self.declared(offer);
        let Some(name) = name.as_str().filter(|it| declared.admits(caller) && declared.covers(it))
        else {
            let (flag, table) = match offer {
                Offer::Resource => ("--allow-resource", "[resources]"),
                Offer::Prompt => ("--allow-prompt", "[prompts]"),
            };
            let detail = format!("neither `{flag}` nor `{table}` allows it to this caller");
            return Err(Reason::Method.because(detail).told_only(UNAVAILABLE));
        };
        match offer {
            Offer::Resource => declared.arguments.check_uri(name),
            Offer::Prompt => Ok(()),
        }
    }

    /// The stateless era's `resources/subscribe` is a field of `subscriptions/listen`.
    pub(super) fn check_subscriptions(
        &self,
        params: &Value,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        let uris = params["notifications"]["resourceSubscriptions"].as_array().into_iter();
        uris.flatten().try_for_each(|uri| self.check_offer(Offer::Resource, uri, caller))
    }

    /// Like a list of tools, these are known by their shape.
    pub(super) fn hide_offers(&self, response: &mut Message, caller: &Caller) {
        for (offer, key, name) in LISTS.into_iter().filter(|_| self.policy.mode == Mode::Enforce) {
            // An argument rule is for the URIs that a template stands for, and not for its text.
            let is_shown = |item: &Value| match (name, item[name].as_str()) {
                ("uriTemplate", Some(template)) => {
                    let declared = self.declared(offer);
                    declared.admits(caller) && declared.covers(template)
                }
                _ => self.check_offer(offer, &item[name], caller).is_ok(),
            };
            let listed = field(response.result(), key).as_array();
            if listed.is_some_and(|items| !items.iter().all(is_shown))
                && let Some(items) = response.edit()["result"][key].as_array_mut()
            {
                items.retain(is_shown);
            }
        }
    }

    /// Whether a notification of the server's is about something that the caller may not see.
    pub(super) fn is_about_hidden(&self, method: &str, params: &Value, caller: &Caller) -> bool {
        let offer = match () {
            () if method.starts_with("notifications/resources/") => Offer::Resource,
            () if method.starts_with("notifications/prompts/") => Offer::Prompt,
            () => return false,
        };
        let is_hidden = match params.get("uri") {
            Some(uri) => self.check_offer(offer, uri, caller).is_err(),
            None => !self.declared(offer).admits(caller),
        };
        is_hidden && self.policy.mode == Mode::Enforce
    }
}
