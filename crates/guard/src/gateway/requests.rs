//! What the client sends.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::Guard;
use super::catalog::{Catalog, Known, Lister, own_id};
use super::offers::Offer;
use super::tasks::Tasks;
use crate::attestation::Admitted;
use crate::caller::{Caller, Credential};
use crate::log::Record;
use crate::policy::{Declaration, Mode};
use crate::refusal::{Reason, Refusal};
use crate::wire::{Message, field, is_alike};

/// The parameters by which a request is judged.
const JUDGED: [&str; 6] = ["name", "arguments", "uri", "ref", "taskId", "notifications"];
const NAMES: [&str; 2] = ["name", "uri"];

pub(crate) enum Inbound {
    Pass(Asked),
    /// The guard answers in the server's place.
    Answer(Value),
    Refuse(Refusal),
}

/// What has to be known of a request when its reply comes.
#[derive(Default)]
pub(crate) struct Asked {
    pub(super) method: String,
    pub(super) name: String,
    /// `None` where no declaration says.
    pub(super) filters: Option<bool>,
    tool: Option<Arc<Known>>,
}

impl Asked {
    /// Whether its answer comes only when it is ended.
    pub(crate) fn is_standing(&self) -> bool {
        self.method == "subscriptions/listen"
    }

    /// Of the tool that is called, or null.
    pub(crate) fn definition(&self) -> &Value {
        self.tool.as_ref().map_or(&Value::Null, |known| &known.definition)
    }
}

enum Kind<'a> {
    /// It starts nothing that has not been judged.
    Plumbing,
    ToolCall,
    /// With the key of the list in its result.
    List(Offer, &'static str),
    /// With the resource's URI or the prompt's name.
    Use(Offer, &'a Value),
    Unknown,
}

impl Guard {
    /// Judges a request or a notification, and logs the decision.
    pub(crate) async fn inbound(
        &self,
        message: &Message,
        caller: &Caller,
        catalog: &Catalog,
        server: &impl Lister,
    ) -> Inbound {
        let (method, params, id) = (message.method().unwrap_or(""), message.params(), message.id());
        let name = NAMES.iter().find_map(|key| field(params, key).as_str()).unwrap_or_default();
        let record = Record {
            on: "request",
            caller: &caller.name,
            method,
            name,
            id: Some(id),
            arguments: Some(field(params, "arguments")),
            ..Record::default()
        };
        if let Err(refusal) = check_form(method, params, id) {
            return Inbound::Refuse(self.refuse(record, refusal));
        }
        let mut asked = Asked { method: method.into(), name: name.into(), ..Asked::default() };
        let kind = self.kind(method, params, id);
        let verdict = match (self.admitted(), &kind) {
            (Err(refusal), _) => Err(refusal),
            (_, Kind::Plumbing) => match self
                .check_subscriptions(params, caller)
                .and_then(|()| check_tasks(method, params, caller, catalog))
            {
                Ok(filters) => return Inbound::Pass(Asked { filters, ..asked }),
                Err(refusal) => Err(refusal),
            },
            (_, Kind::List(offer, key)) => {
                let declared = self.declared(*offer);
                return if declared.admits(caller) || self.policy.mode == Mode::Warn {
                    Inbound::Pass(Asked { filters: Some(declared.filters), ..asked })
                } else {
                    self.first_empty_list.call_once(|| {
                        self.notify(&format!("answered `{method}` with an empty list; see `--allow-resource` and `--allow-prompt`"));
                    });
                    Inbound::Answer(empty_list(key, params, id))
                };
            }
            (Ok(admitted), Kind::ToolCall) => {
                let admitted = admitted.as_deref();
                self.check_call(params, caller, admitted, catalog, server, &mut asked).await
            }
            (_, Kind::Use(offer, name)) => self.check_offer(*offer, name, caller).and_then(|()| {
                let (declared, arguments) = (self.declared(*offer), field(params, "arguments"));
                asked.filters = Some(declared.filters);
                self.check_use(declared, caller, (method, ""), arguments)?;
                if method == "prompts/get" { declared.arguments.check(arguments) } else { Ok(()) }
            }),
            (_, Kind::Unknown) => Err(Reason::Method.because("the policy's `methods` lacks it")),
        };
        let logged = match verdict {
            Ok(()) => self.record(&Record { event: "allow", ..record }),
            Err(refusal) => self.object(record, refusal),
        };
        logged.map_or_else(Inbound::Refuse, |()| Inbound::Pass(asked))
    }

    fn kind<'a>(&self, method: &str, params: &'a Value, id: &Value) -> Kind<'a> {
        let (resources, prompts) = (Offer::Resource, Offer::Prompt);
        match method {
            "tools/call" => Kind::ToolCall,
            _ if id.is_null() => Kind::Plumbing,
            "initialize"
            | "server/discover"
            | "ping"
            | "tools/list"
            | "logging/setLevel"
            | "subscriptions/listen"
            | "tasks/get"
            | "tasks/result"
            | "tasks/list"
            | "tasks/update"
            | "tasks/cancel"
            | "resources/unsubscribe" => Kind::Plumbing,
            "resources/list" => Kind::List(resources, "resources"),
            "resources/templates/list" => Kind::List(resources, "resourceTemplates"),
            "prompts/list" => Kind::List(prompts, "prompts"),
            "resources/read" | "resources/subscribe" => Kind::Use(resources, &params["uri"]),
            "prompts/get" => Kind::Use(prompts, &params["name"]),
            "completion/complete" => match params["ref"]["type"].as_str() {
                Some("ref/prompt") => Kind::Use(prompts, &params["ref"]["name"]),
                Some("ref/resource") => Kind::Use(resources, &params["ref"]["uri"]),
                _ => Kind::Unknown,
            },
            _ if self.policy.methods.iter().any(|allowed| allowed == method) => Kind::Plumbing,
            _ => Kind::Unknown,
        }
    }

    async fn check_call(
        &self,
        params: &Value,
        caller: &Caller,
        admitted: Option<&Admitted>,
        catalog: &Catalog,
        server: &impl Lister,
        asked: &mut Asked,
    ) -> Result<(), Refusal> {
        let (name, arguments) = (asked.name.as_str(), field(params, "arguments"));
        let declared = self.policy.tool_for(name, caller)?;
        let listed = self.look_up(name, field(params, "_meta"), catalog, server).await?;
        (asked.filters, asked.tool) = (Some(declared.filters), Some(listed.known.clone()));
        self.vet(name, &listed, declared, admitted)?;
        listed.known.validate(arguments)?;
        self.check_use(declared, caller, ("tools/call", name), arguments)?;
        declared.arguments.check(arguments)?;

        let Some(semantic) = &self.semantic else { return Ok(()) };
        match Box::pin(semantic.judge(&listed.known.definition, arguments)).await {
            Ok(judged) if !judged.is_refused => Ok(()),
            // The score would let a caller climb towards a pass.
            Ok(judged) => Err(Reason::Semantic
                .because(format!("the model scored it {:.4}", judged.probability))
                .told_only("a model judged the call to be unsafe")),
            Err(error) => Err(Reason::SemanticUnavailable
                .because(format!("{}: {error}", error.code()))
                .told_only("the model that judges calls gave no answer")),
        }
    }

    fn check_use(
        &self,
        declared: &Declaration,
        caller: &Caller,
        used: (&str, &str),
        arguments: &Value,
    ) -> Result<(), Refusal> {
        if let Some(rate) = declared.rate {
            // By the credential that counts, or each further one would bring a new allowance.
            let allowance = (declared.met_by(caller).map(Credential::name), used);
            self.limiter.take(allowance, rate, Instant::now()).map_err(|wait| {
                Reason::Rate.because(format!("try again in {} s", wait.as_secs_f64().ceil()))
            })?;
        }
        if declared.filters { self.filter.check(arguments) } else { Ok(()) }
    }
}

/// The server sees only the guard, and would give any caller any task. Returns whether the task's
/// tool has its replies filtered.
fn check_tasks(
    method: &str,
    params: &Value,
    caller: &Caller,
    catalog: &Catalog,
) -> Result<Option<bool>, Refusal> {
    if method == "tasks/list" && catalog.is_shared() {
        return Err(Reason::Method.because("without a session it would list other callers' tasks"));
    }
    Tasks::named(params).try_fold(None, |_, id| match catalog.tasks.get(id) {
        Some(task) if task.owner == caller.name => Ok(task.filters),
        None if !catalog.is_shared() => Ok(None),
        _ => Err(Reason::UnknownTask.because("no task of yours has that id")),
    })
}

/// Refuses what a server might read otherwise than the guard does.
fn check_form(method: &str, params: &Value, id: &Value) -> Result<(), Refusal> {
    let invalid = |detail: &str| Err(Reason::InvalidMessage.because(detail));
    if id.is_null() && !method.starts_with("notifications/") {
        return invalid("a request needs an `id`");
    }
    if own_id(id) {
        return invalid("that `id` is kept for the guard's own requests");
    }
    for (object, judged) in [
        (params, &JUDGED[..]),
        (field(params, "ref"), &["type", "name", "uri"]),
        (field(params, "notifications"), &["resourceSubscriptions", "taskIds"]),
    ] {
        let keys = object.as_object().into_iter().flat_map(|fields| fields.keys());
        for key in keys.filter(|key| *key != "_meta" && !judged.contains(&key.as_str())) {
            if let Some(known) = judged.iter().find(|known| is_alike(known, key)) {
                return invalid(&format!("`{key}` has to be spelled `{known}`"));
            }
        }
    }
    match (method, field(params, "name"), field(params, "arguments"), field(params, "uri")) {
        ("tools/call" | "prompts/get", Value::String(_), Value::Object(_) | Value::Null, uri) => {
            if uri.is_null() {
                Ok(())
            } else {
                invalid("`uri` has no place here")
            }
        }
        ("tools/call" | "prompts/get", ..) => {
            invalid("`name` must be a string, and `arguments` an object")
        }
        ("resources/read" | "resources/subscribe", Value::Null, _, Value::String(_)) => Ok(()),
        ("resources/read" | "resources/subscribe", ..) => {
            invalid("it takes a `uri`, and no `name`")
        }
        ("completion/complete", ..) if !params["uri"].is_null() => {
            invalid("`uri` has no place here")
        }
        ("completion/complete", ..) if NAMES.iter().all(|key| !params["ref"][key].is_null()) => {
            invalid("`ref` takes a `name` or a `uri`, and not both")
        }
        _ => Ok(()),
    }
}

fn empty_list(key: &str, params: &Value, id: &Value) -> Value {
    let mut result = json!({ key: [] });
    if !params["_meta"]["io.modelcontextprotocol/protocolVersion"].is_null() {
        result = json!({ key: [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private" });
    }
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}
