//! The tools as the server last listed them, and whether each is fit to be used.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use mcpgate_text::poisoning::Listing;
use serde_json::{Map, Value, json};

use super::Guard;
use super::schema::Schema;
use super::tasks::Tasks;
use crate::attestation::Admitted;
use crate::locked;
use crate::policy::{Declaration, NO_SUCH_TOOL};
use crate::refusal::{Reason, Refusal};
use crate::wire::field;

const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 1000;
/// Long enough for a server that is still starting.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// Without a session, a server that was deployed anew cannot say that its tools changed.
const SESSIONLESS_LIST: Duration = Duration::from_secs(10);
const OWN_ID_PREFIX: &str = "mcpgate-guard-";
/// In the stateless era, the keys that every request carries.
const REQUEST_META: [&str; 3] = [
    "io.modelcontextprotocol/protocolVersion",
    "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/clientCapabilities",
];

/// The server, for a client that calls a tool without having listed it.
pub(crate) trait Lister {
    /// Sends the request, and returns the whole response.
    async fn ask(&self, request: Value) -> Result<Value, String>;
}

/// Whether a response is for the guard itself.
pub(crate) fn own_id(id: &Value) -> bool {
    id.as_str().is_some_and(|id| id.starts_with(OWN_ID_PREFIX))
}

/// One definition, with what was worked out about it.
pub(crate) struct Known {
    pub(crate) definition: Value,
    digest: String,
    poison: OnceLock<Result<(), Refusal>>,
    schema: OnceLock<Result<Option<Schema>, Refusal>>,
    is_reported: AtomicBool,
}

impl Known {
    pub(super) fn validate(&self, arguments: &Value) -> Result<(), Refusal> {
        let Some(Ok(Some(schema))) = self.schema.get() else { return Ok(()) };
        schema.check(field(&self.definition, "inputSchema"), arguments)
    }

    /// True once.
    pub(super) fn is_news(&self) -> bool {
        !self.is_reported.swap(true, Ordering::Relaxed)
    }
}

/// By digest, so that sessions share the work.
#[derive(Default)]
pub(super) struct Definitions(Mutex<HashMap<String, Arc<Known>>>);

impl Definitions {
    fn get(&self, definition: &Value) -> Arc<Known> {
        let digest = mcpgate_model::tool_digest(definition);
        let mut all = locked(&self.0);
        if all.len() == all.capacity() {
            all.retain(|_, known| Arc::strong_count(known) > 1);
        }
        let known = all.entry(digest.clone()).or_insert_with(|| {
            Arc::new(Known {
                definition: definition.clone(),
                digest,
                poison: OnceLock::new(),
                schema: OnceLock::new(),
                is_reported: AtomicBool::new(false),
            })
        });
        known.clone()
    }
}

/// The declared tools of one session, and its tasks.
#[derive(Default)]
pub(crate) struct Catalog {
    tools: Mutex<HashMap<String, Listed>>,
    pub(super) tasks: Tasks,
    /// Only for the one that all callers without a session share.
    lifetime: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct Listed {
    pub(super) known: Arc<Known>,
    /// Another definition has the same name, so nobody can tell which is called.
    is_repeated: bool,
    at: Instant,
}

impl Catalog {
    pub(crate) fn shared() -> Self {
        Self { lifetime: Some(SESSIONLESS_LIST), ..Self::default() }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.lifetime.is_some()
    }

    pub(super) fn forget(&self) {
        locked(&self.tools).clear();
    }

    fn get(&self, name: &str) -> Option<Listed> {
        let is_fresh = |it: &&Listed| self.lifetime.is_none_or(|limit| it.at.elapsed() < limit);
        locked(&self.tools).get(name).filter(is_fresh).cloned()
    }
}

impl Guard {
    /// Takes in one page, and returns its declared tools by name.
    pub(super) fn learn(&self, page: &[Value], catalog: &Catalog) -> HashMap<String, Listed> {
        let mut learnt = HashMap::<String, Listed>::new();
        for definition in page {
            let name = definition["name"].as_str();
            let Some(name) = name.filter(|name| self.policy.declaration(name).is_some()) else {
                continue;
            };
            let known = self.definitions.get(definition);
            let listed = Listed { known: known.clone(), is_repeated: false, at: Instant::now() };
            let first = learnt.entry(name.to_owned()).or_insert(listed);
            first.is_repeated |= first.known.digest != known.digest;
        }
        let mut tools = locked(&catalog.tools);
        if tools.len() > MAX_TOOLS {
            tools.clear();
        }
        tools.extend(learnt.clone());
        learnt
    }

    /// A misspelt declaration leaves the real tool hidden or, beside `*`, open to all.
    pub(super) fn tell_unlisted(&self, catalog: &Catalog) {
        let listed = locked(&catalog.tools);
        for name in self.policy.named_tools().filter(|name| !listed.contains_key(*name)) {
            self.notify(&format!("the policy names `{name}`, which the server does not list"));
        }
    }

    /// `meta` is that of the call.
    pub(super) async fn look_up(
        &self,
        name: &str,
        meta: &Value,
        catalog: &Catalog,
        server: &impl Lister,
    ) -> Result<Listed, Refusal> {
        if let Some(listed) = catalog.get(name) {
            return Ok(listed);
        }
        let search = Box::pin(self.search_list(name, meta, catalog, server));
        let found = tokio::time::timeout(LIST_TIMEOUT, search).await;
        found.unwrap_or_else(|_| Err(unlisted("it did not answer in time")))?.ok_or_else(|| {
            Reason::Tool.because("the server does not list it").told_only(NO_SUCH_TOOL)
        })
    }

    async fn search_list(
        &self,
        name: &str,
        meta: &Value,
        catalog: &Catalog,
        server: &impl Lister,
    ) -> Result<Option<Listed>, Refusal> {
        static REQUESTS: AtomicU64 = AtomicU64::new(0);
        let mut params = Map::new();
        for key in REQUEST_META.into_iter().filter(|&key| !meta[key].is_null()) {
            params.entry("_meta").or_insert(Value::Null)[key] = meta[key].clone();
        }
        for _ in 0..MAX_PAGES {
            let id = format!("{OWN_ID_PREFIX}{}", REQUESTS.fetch_add(1, Ordering::Relaxed));
            let request =
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/list", "params": params });
            let response = server.ask(request).await.map_err(|cause| unlisted(&cause))?;
            let Some(page) = response["result"]["tools"].as_array() else {
                let error = &response["error"];
                let refusal = unlisted(error["message"].as_str().unwrap_or("no list"));
                // By these a client learns which revision to speak.
                let is_for_client =
                    error["code"].as_i64().is_some_and(|it| (-32022..=-32020).contains(&it));
                let is_relayed = is_for_client && self.filter.check(error).is_ok();
                return Err(if is_relayed {
                    refusal.told_verbatim(error.clone())
                } else {
                    refusal
                });
            };
            let found = self.learn(page, catalog).remove(name);
            match &response["result"]["nextCursor"] {
                cursor @ Value::String(_) if found.is_none() => {
                    params.insert("cursor".into(), cursor.clone());
                }
                _ => return Ok(found),
            }
        }
        Err(unlisted("the list does not end"))
    }

    /// Both listing and calling ask this.
    pub(super) fn vet(
        &self,
        name: &str,
        listed: &Listed,
        declaration: &Declaration,
        admitted: Option<&Admitted>,
    ) -> Result<(), Refusal> {
        let known = &listed.known;
        let withheld = |detail: &str| Reason::Tool.because(format!("it is withheld: {detail}"));
        match admitted.and_then(|admitted| admitted.tools.as_ref()).map(|tools| tools.get(name)) {
            _ if listed.is_repeated => return Err(withheld("the server lists the name twice")),
            Some(None) => return Err(withheld("it is not among the attested tools")),
            Some(Some(digest)) if *digest != known.digest => {
                return Err(withheld("its definition differs from the attested one"));
            }
            // The audit has read an attested definition, and its findings may have been accepted.
            None if declaration.filters => {
                let listing =
                    || Listing { tools: vec![known.definition.clone()], ..Listing::default() };
                known.poison.get_or_init(|| self.filter.check_listing(&listing())).clone()?;
            }
            _ => {}
        }
        let prepare = || {
            let schema = &known.definition["inputSchema"];
            if let Some(rule) = declaration.arguments.stray(schema) {
                return Err(withheld(&format!("the policy's rule for `{rule}` fits no argument")));
            }
            let compiled = declaration.validates.then(|| Schema::new(schema)).transpose();
            compiled.map_err(|cause| {
                let detail =
                    format!("its schema is unusable (`validate = false` skips it): {cause}");
                withheld(&detail).told_only("it is withheld: its schema is unusable")
            })
        };
        known.schema.get_or_init(prepare).as_ref().map(drop).map_err(Refusal::clone)
    }
}

fn unlisted(cause: &str) -> Refusal {
    let detail = format!("the server did not list its tools: {cause}");
    Reason::ServerUnavailable.because(detail).told_only("the server did not list its tools")
}
