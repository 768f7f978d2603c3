//! What the project says of its upstream's replies. Nothing is read until a call has failed.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Reads, Sources};
use mcpgate_model::Location;
use mcpgate_project::openapi::OpenApi;
use serde_json::Value;

pub(super) struct Expectations {
    root: PathBuf,
    api: OnceCell<OpenApi>,
    reads: Reads,
}

impl Expectations {
    pub(super) fn new(root: &Path, sources: &Sources) -> Self {
        Self { root: root.to_owned(), api: OnceCell::new(), reads: Reads::new(sources) }
    }

    /// JSON Schemas, the surest first.
    pub(super) fn of(&self, handler: Option<&Location>, method: &str, path: &str) -> Vec<Value> {
        let described = self.api.get_or_init(|| OpenApi::beneath(&self.root)).reply(method, path);
        described.into_iter().chain(self.reads.expected(handler, path)).collect()
    }
}
