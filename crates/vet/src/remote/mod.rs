//! A server behind a URL. It is somebody's real service, so it is only asked for its lists.

mod address;
mod dial;

use std::collections::HashSet;
use std::time::Duration;

use mcpgate_model::{Gap, GapCode, Location, Server, UsageError};
use mcpgate_protocol::{Client, Error as ClientError, List, Options};
use mcpgate_secrets::Mask;
use mcpgate_session::interrupt::abortable;
use mcpgate_session::rules::every_extension;
use mcpgate_text::poisoning::Listing;
use serde_json::{Map, Value};
use url::Url;

use self::dial::Origin;
use crate::across::Member;
use crate::context::Context;
use crate::{config, listed};

const LISTS: [(List, &str); 4] = [
    (List::Tools, "tools"),
    (List::Prompts, "prompts"),
    (List::Resources, "resources"),
    (List::ResourceTemplates, "resources"),
];

/// Whose word a URL is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    User,
    Config,
}

fn parse(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

pub(crate) fn is_plain_http(text: &str) -> bool {
    let is_remote =
        |url: &Url| !address::names_this_machine(url) && !url.authority().contains(['$', '%']);
    parse(&without_user(text)).is_some_and(|url| url.scheme() == "http" && is_remote(&url))
}

pub(crate) fn without_user(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.to_owned() };
    let authority = rest.split(['/', '?', '#', '\\']).next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// A URL as the target, and what must be kept out of its report.
pub(crate) async fn target(
    text: &str,
    context: &Context<'_>,
) -> Result<(Member, Mask), UsageError> {
    let (shown, in_url) = config::url_mask(text);
    let url =
        parse(text).ok_or_else(|| UsageError(format!("`{shown}` is not a valid http(s) URL")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(UsageError(
            "a user name or password in the URL is not sent; give it with `--header 'Authorization: Basic ...'`".into(),
        ));
    }
    let place = shown.split_once("://").map_or(&*shown, |(_, rest)| rest);
    let key = place.split(['?', '#']).next().unwrap_or(place).trim_end_matches('/');
    let (server, listing) = vet(Server::new(key, &shown), text, Source::User, context).await;
    let headers = context.headers.iter();
    let headers = headers.map(|(name, value)| {
        (value.rsplit(' ').next().unwrap_or_default().to_owned(), format!("<{name}>"))
    });
    Ok((Member::new(server, listing, Location::file(key), None), in_url.naming(headers)))
}

/// The findings have no location yet.
pub(crate) async fn vet(
    mut server: Server,
    url: &str,
    source: Source,
    context: &Context<'_>,
) -> (Server, Option<Listing>) {
    if context.static_only {
        let message = "the server was not contacted, because of `--static-only`";
        server.gaps.push(Gap::new(GapCode::NotContacted, message));
        return (server, None);
    }
    (context.progress)(&format!("listing {}", server.target));
    let limit = context.timeout;
    let headers = if source == Source::User { context.headers.clone() } else { Vec::new() };
    let visit = Visit { source, headers, limit };
    match abortable(visit.list_for_each_client(url, &mut server)).await {
        Ok(listing) => {
            listed::judge(&mut server, &listing, context.rules);
            listed::add_chains(&mut server, context.rules);
            let message = "the server is remote, so it was only listed: no tool was called and no code was read";
            server.gaps.push(Gap::new(GapCode::OnlyListed, message));
            (server, Some(listing))
        }
        Err(gap) => {
            server.gaps.push(gap);
            (server, None)
        }
    }
}

fn unreachable(cause: &str) -> Gap {
    Gap::new(GapCode::Unreachable, format!("the server could not be listed: {cause}"))
}

fn add_new(known: &mut Vec<Value>, more: Vec<Value>) {
    let seen: HashSet<_> = known.iter().map(Value::to_string).collect();
    known.extend(more.into_iter().filter(|item| !seen.contains(&item.to_string())));
}

struct Visit {
    source: Source,
    headers: Vec<(String, String)>,
    /// For all of one client's requests.
    limit: Duration,
}

impl Visit {
    /// Some tools are offered only to a client that declares an extension.
    async fn list_for_each_client(&self, url: &str, server: &mut Server) -> Result<Listing, Gap> {
        let (mut all, capabilities) = self.list_in_time(url, Map::new(), server).await?;
        let mut again = Server::new("", "");
        match self.list_in_time(url, every_extension(&capabilities), &mut again).await {
            Ok((more, _)) => {
                add_new(&mut all.tools, more.tools);
                add_new(&mut all.prompts, more.prompts);
                add_new(&mut all.resources, more.resources);
                again.gaps.retain(|gap| !server.gaps.contains(gap));
                server.gaps.append(&mut again.gaps);
            }
            Err(gap) => {
                let message = format!("for a client with extensions, {}", gap.message);
                server.gaps.push(Gap::new(GapCode::ListFailed, message));
            }
        }
        Ok(all)
    }

    async fn list_in_time(
        &self,
        url: &str,
        extensions: Map<String, Value>,
        server: &mut Server,
    ) -> Result<(Listing, Value), Gap> {
        let listed = tokio::time::timeout(self.limit, self.list(url, extensions, server)).await;
        listed.unwrap_or_else(|_| Err(self.gap(&ClientError::Timeout)))
    }

    /// Also gives the server's capabilities.
    async fn list(
        &self,
        text: &str,
        extensions: Map<String, Value>,
        server: &mut Server,
    ) -> Result<(Listing, Value), Gap> {
        let mut url =
            parse(text).ok_or_else(|| unreachable("its address is not an http(s) URL"))?;
        url.set_fragment(None);
        let origin = Origin::resolve(&url, self.source).await?;
        let failed = |error| {
            origin.failure.get().map_or_else(|| self.gap(&error), |cause| unreachable(cause))
        };
        let options = Options { headers: self.headers.clone(), extensions, ..Options::default() };
        let mut client =
            Client::over_http(origin.dialer(), url.as_str(), options).map_err(failed)?;
        let handshake = client.connect(self.limit).await.map_err(failed)?;
        server.protocol_version = Some(handshake.protocol_version);
        if let Some(name) = handshake.server_name.filter(|name| !name.is_empty()) {
            server.name = name.chars().take(100).collect();
        }
        let name = server.key.clone();
        let mut listing =
            Listing { name, instructions: handshake.instructions, ..Listing::default() };
        // A minimal server may never answer a method that it has not declared.
        let is_offered = |(list, name): &&(List, &str)| {
            *list == List::Tools || !handshake.capabilities[name].is_null()
        };
        for &(list, name) in LISTS.iter().filter(is_offered) {
            let page = match client.list(list, self.limit).await {
                Ok(page) => page,
                Err(error) if list == List::Tools => return Err(failed(error)),
                Err(error) => {
                    let message =
                        format!("its {name} were not checked: {}", self.gap(&error).message);
                    server.gaps.push(Gap::new(GapCode::ListFailed, message));
                    continue;
                }
            };
            if page.truncated {
                let message =
                    format!("the list of {name} does not end, so only its start was checked");
                server.gaps.push(Gap::new(GapCode::ListTruncated, message));
            }
            match list {
                List::Tools => listing.tools = page.items,
                List::Prompts => listing.prompts = page.items,
                List::Resources | List::ResourceTemplates => listing.resources.extend(page.items),
            }
        }
        Ok((listing, handshake.capabilities))
    }

    fn gap(&self, error: &ClientError) -> Gap {
        match error {
            ClientError::Unauthorized { status, .. } => {
                let advice = match (self.source, self.headers.is_empty()) {
                    (Source::Config, _) => {
                        "a config's credentials are never used, so scan this URL by itself with"
                    }
                    (Source::User, true) => "give them with",
                    (Source::User, false) => "it refused those given; check the value of",
                };
                let message = format!(
                    "the server needs credentials (HTTP {status}); {advice} `--header 'Authorization: Bearer TOKEN'`"
                );
                Gap::new(GapCode::NeedsCredentials, message)
            }
            ClientError::Timeout => unreachable(&format!(
                "it did not finish within {} s; if it is only slow, raise `--start-timeout`",
                self.limit.as_secs_f32()
            )),
            ClientError::Http { status: status @ 300..400, .. } => unreachable(&format!(
                "it redirects (HTTP {status}), and a redirect is followed only within the same origin; give the URL that it leads to"
            )),
            // A config could aim at some other service of this machine, to have its answer quoted.
            ClientError::Http { status, .. } if self.source == Source::Config => {
                unreachable(&format!("it answered with HTTP {status}, and not in MCP"))
            }
            error => unreachable(&error.to_string()),
        }
    }
}
