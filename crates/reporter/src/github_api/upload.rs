//! The SARIF upload to code scanning.

use std::io::Write;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::Method;
use mcpgate_model::Report;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use serde_sarif::sarif::RunAutomationDetails;
use tokio::time::{sleep, timeout};

use super::client::patiently;
use super::{Client, Failure, Scope};
use crate::{inert, sarif};

const MAX_GZIPPED: usize = 10_000_000;
/// Processing can take minutes, but a bad file is usually turned down at once.
const POLL_TIME: Duration = Duration::from_secs(5);
const POLL_PAUSE: Duration = Duration::from_secs(1);

/// What was audited, as code scanning knows it.
#[derive(Clone, Debug)]
pub struct Revision {
    pub commit: String,
    /// Such as `refs/heads/main` or `refs/pull/7/merge`.
    pub reference: String,
}

/// The report as SARIF, in the scope's category.
pub fn sarif_for(report: &Report, scope: &Scope) -> String {
    let mut log = sarif::log(report);
    let category = sarif::unless_partial(scope.category(), report);
    for run in &mut log.runs {
        run.automation_details = Some(RunAutomationDetails::builder().id(&category).build());
    }
    inert::json(&log)
}

impl Client {
    /// Succeeds unless GitHub turns the file down while this waits.
    pub async fn upload(&self, revision: &Revision, sarif: &str) -> Result<(), Failure> {
        let body = json!({
            "commit_sha": revision.commit,
            "ref": revision.reference,
            "sarif": packed(sarif, MAX_GZIPPED)?,
            "tool_name": "mcpgate",
        });
        let uploads = self.route("code-scanning/sarifs");
        let receipt =
            patiently(async || self.call(Method::POST, &uploads, Some(&body)).await).await?;
        let Some(id) = receipt["id"].as_str() else { return Ok(()) };
        let id = percent_encode(id.as_bytes(), const { &NON_ALPHANUMERIC.remove(b'-') });
        timeout(POLL_TIME, self.processed(&format!("{uploads}/{id}"))).await.unwrap_or(Ok(()))
    }

    async fn processed(&self, route: &str) -> Result<(), Failure> {
        loop {
            // The status is a 404 at first, and failing to read it says nothing about the upload.
            let status = self.call(Method::GET, route, None).await.unwrap_or_default();
            match status["processing_status"].as_str() {
                Some("complete") => return Ok(()),
                Some("failed") => {
                    let errors = status["errors"].as_array().into_iter().flatten();
                    let errors: Vec<_> = errors.filter_map(Value::as_str).collect();
                    let detail = format!("processing failed: {}", errors.join("; "));
                    return Err(Failure::Rejected(self.quote(&detail)));
                }
                _ => sleep(POLL_PAUSE).await,
            }
        }
    }
}

fn packed(sarif: &str, limit: usize) -> Result<String, Failure> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let gzipped = encoder.write_all(sarif.as_bytes()).and_then(|()| encoder.finish());
    let gzipped = gzipped.expect("writing to memory cannot fail");
    if gzipped.len() > limit {
        let detail = format!("{} bytes compressed, of at most {limit}", gzipped.len());
        return Err(Failure::TooLarge(detail));
    }
    Ok(STANDARD.encode(gzipped))
}

#[cfg(test)]
mod tests {
    use super::{Failure, packed};

    #[test]
    fn the_limit_is_on_the_compressed_size() {
        let varied: String = (0..500).map(|number| number.to_string()).collect();
        assert!(matches!(packed(&varied, 100), Err(Failure::TooLarge(_))));
        assert!(packed(&"0".repeat(varied.len()), 100).is_ok());
    }
}
