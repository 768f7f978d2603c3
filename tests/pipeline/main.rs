//! Scans that need no jail, made in this process.

#![cfg(test)]

mod brevity;
mod catalog;
mod changes;

use std::path::Path;

use mcpgate_audit::{ConfigChoice, Request};

use self::common::{Project, Scan};

#[path = "../common/mod.rs"]
mod common;
mod discovery;
mod lists;

impl Project {
    /// `arguments` are those of `mcpgate scan` in this folder.
    #[track_caller]
    fn scan(&self, arguments: &str) -> Scan {
        let mut request = Request { target: self.file(""), ..Request::default() };
        let mut words = arguments.split_whitespace();
        while let Some(word) = words.next() {
            let mut path = || self.path().join(words.next().unwrap());
            match word {
                "--static-only" => request.static_only = true,
                "--config" => request.config = ConfigChoice::File(path()),
                "--rules" => request.rules.push(path()),
                "--base" => request.base = words.next().map(Into::into),
                target => request.target = self.file(target),
            }
        }
        assert!(request.static_only || Path::new(&request.target).is_file(), "that needs a jail");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let report = runtime.block_on(mcpgate_audit::scan(&request, &|_| {})).unwrap();
        Scan::parse(serde_json::to_string(&report).unwrap())
    }
}
