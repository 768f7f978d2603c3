//! The one comment on a pull request.

use hyper::Method;
use mcpgate_model::Report;
use serde_json::{Value, json};

use super::client::patiently;
use super::{Client, Failure, Scope};
use crate::{is_quiet, markdown_within};

/// GitHub counts characters, so this many bytes always fit.
const MAX_COMMENT: usize = 65_536;
const PAGE_SIZE: usize = 100;

impl Client {
    /// Edits the scope's earlier comment. With none, it writes one unless the report is quiet.
    pub async fn comment(&self, pull: u64, scope: &Scope, report: &Report) -> Result<(), Failure> {
        let marker = scope.marker();
        let text = format!("{marker}{}", markdown_within(report, MAX_COMMENT - marker.len()));
        let body = json!({ "body": text });
        let thread = self.route(&format!("issues/{pull}/comments"));
        patiently(async || {
            let (method, route) = match self.own_comment(&thread, marker.trim_end()).await? {
                Some(earlier) if earlier.text.trim_end() == text.trim_end() => return Ok(()),
                Some(Comment { id, .. }) => {
                    (Method::PATCH, self.route(&format!("issues/comments/{id}")))
                }
                None if is_quiet(report) => return Ok(()),
                None => (Method::POST, thread.clone()),
            };
            self.call(method, &route, Some(&body)).await.map(drop)
        })
        .await
    }

    /// Pages are counted, because the address in a `Link` header could lead anywhere.
    async fn own_comment(&self, thread: &str, marker: &str) -> Result<Option<Comment>, Failure> {
        let mut own_login = None;
        for page in 1.. {
            let route = format!("{thread}?per_page={PAGE_SIZE}&page={page}");
            let Value::Array(listed) = self.call(Method::GET, &route, None).await? else {
                return Err(Failure::Unavailable("its answer is not a list of comments".into()));
            };
            let comments = listed.iter().filter_map(Comment::read);
            for comment in comments.filter(|comment| comment.text.starts_with(marker)) {
                if !comment.is_by_bot && own_login.is_none() {
                    own_login = Some(self.login().await?);
                }
                if comment.is_by_bot || own_login.iter().flatten().any(|own| *own == comment.login)
                {
                    return Ok(Some(comment));
                }
            }
            if listed.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(None)
    }

    /// The account of a personal token. The token of a job or an app has none, and writes as a bot.
    async fn login(&self) -> Result<Option<String>, Failure> {
        match self.call(Method::GET, "/user", None).await {
            Ok(user) => Ok(user["login"].as_str().map(str::to_owned)),
            Err(Failure::Refused(_)) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

struct Comment {
    id: u64,
    text: String,
    login: String,
    is_by_bot: bool,
}

impl Comment {
    fn read(listed: &Value) -> Option<Self> {
        Some(Self {
            id: listed["id"].as_u64()?,
            text: listed["body"].as_str()?.to_owned(),
            login: listed["user"]["login"].as_str()?.to_owned(),
            is_by_bot: listed["user"]["type"] == "Bot",
        })
    }
}
