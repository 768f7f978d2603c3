//! Asks the OSV service. It is sent the names and versions of the packages, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request};
use mcpgate_model::Component;
use mcpgate_protocol::{Web, read_body};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::record::Record;

const MAX_QUERIES: usize = 1000;
const MAX_PAGES: usize = 50;
const MAX_ANSWER_BYTES: usize = 32 << 20;
const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Its address, up to the `/v1` of each path.
#[derive(Debug)]
pub(super) struct Service(String);

#[derive(Deserialize)]
struct Batch {
    results: Vec<Page>,
}

#[derive(Deserialize)]
struct Page {
    vulns: Option<Vec<Named>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

impl Service {
    pub(super) fn new(url: &str) -> Result<Self, String> {
        Web::new(url).map_err(|error| error.to_string())?;
        let start =
            url.trim_end_matches('/').trim_end_matches("/querybatch").trim_end_matches("/v1");
        Ok(Self(start.to_owned()))
    }

    /// In the order of the components.
    pub(super) async fn about(
        &self,
        components: &[Component],
    ) -> Result<Vec<Vec<Arc<Record>>>, String> {
        let web = &Web::new(&self.0).map_err(|error| error.to_string())?;
        let ids = self.ids(web, components).await?;
        let fetch = async |id: &String| {
            let name: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
            let record: Record = self.ask(web, &format!("vulns/{name}"), None).await?;
            Ok::<_, String>((id.clone(), Arc::new(record)))
        };
        let distinct: BTreeSet<_> = ids.iter().flatten().collect();
        let records: BTreeMap<_, _> =
            stream::iter(distinct).map(fetch).buffered(AT_ONCE).try_collect().await?;
        Ok(ids.iter().map(|own| own.iter().map(|id| records[id].clone()).collect()).collect())
    }

    async fn ids(&self, web: &Web, components: &[Component]) -> Result<Vec<Vec<String>>, String> {
        let mut ids = vec![Vec::new(); components.len()];
        let query = |it: &Component| json!({ "package": { "name": it.name, "ecosystem": it.ecosystem }, "version": it.version });
        let mut pending: Vec<_> = components.iter().map(query).enumerate().collect();
        for _ in 0..MAX_PAGES {
            for batch in std::mem::take(&mut pending).chunks(MAX_QUERIES) {
                let queries = Vec::from_iter(batch.iter().map(|(_, query)| query));
                let answer: Batch =
                    self.ask(web, "querybatch", Some(json!({ "queries": queries }))).await?;
                if answer.results.len() != batch.len() {
                    return Err("the service did not answer every question".into());
                }
                for ((at, mut query), page) in batch.iter().cloned().zip(answer.results) {
                    ids[at].extend(page.vulns.into_iter().flatten().map(|it| it.id));
                    if let Some(token) = page.next_page_token.filter(|it| !it.is_empty()) {
                        query["page_token"] = token.into();
                        pending.push((at, query));
                    }
                }
            }
        }
        if pending.is_empty() { Ok(ids) } else { Err("the service's pages do not end".into()) }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        web: &Web,
        path: &str,
        body: Option<Value>,
    ) -> Result<T, String> {
        let exchange = async {
            let request = Request::builder()
                .method(if body.is_some() { Method::POST } else { Method::GET })
                .uri(format!("{}/v1/{path}", self.0))
                .header(CONTENT_TYPE, "application/json")
                .body(body.map(|it| it.to_string()).unwrap_or_default().into())?;
            let (head, body) = web.send(request).await?.into_parts();
            if !head.status.is_success() {
                return Err(format!("it answered {}", head.status).into());
            }
            Ok::<_, Box<dyn std::error::Error>>(serde_json::from_slice(
                &read_body(body, MAX_ANSWER_BYTES).await?,
            )?)
        };
        let answer =
            tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        answer.map_err(|cause| format!("asking the service failed: {cause}"))
    }
}
