//! Audits the servers that a client's config starts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use mcpgate_model::{Progress, Server, UsageError};
use mcpgate_project::files;
use mcpgate_vet::{Auditor, EntryServer};
use tokio::sync::OnceCell;

use crate::gate_files::GateFiles;
use crate::request::Request;
use crate::settings::Settings;
use crate::{install_fallback, passes};

pub(crate) struct EntryAuditor<'a> {
    request: &'a Request,
    gate: &'a GateFiles<'a>,
    progress: Progress<'a>,
    /// By their settings. A config for many projects repeats its entries.
    done: RefCell<BTreeMap<String, Rc<OnceCell<Server>>>>,
}

impl<'a> EntryAuditor<'a> {
    pub(crate) fn new(
        request: &'a Request,
        gate: &'a GateFiles<'a>,
        progress: Progress<'a>,
    ) -> Self {
        Self { request, gate, progress, done: RefCell::default() }
    }

    /// The entry's words and variables join after the user's, since only those may name host paths.
    fn settings(&self, entry: EntryServer) -> Result<Settings, UsageError> {
        let Self { request, gate, .. } = self;
        let request =
            Request { with: [entry.with, request.with.clone()].concat(), ..(*request).clone() };
        let mut settings = Settings::new(
            &request,
            entry.target,
            entry.place,
            gate.config.clone(),
            &gate.rule_texts,
        )?;
        let Settings { setup, run, tools, .. } = &mut settings;
        (setup.words, setup.words_are_trusted) = (entry.words, false);
        let is_shown = |path: &PathBuf| path.starts_with(setup.project()) && path.is_file();
        setup.withheld = entry.withheld.into_iter().filter(is_shown).collect();
        run.headers.clear();
        for (name, value) in entry.variables {
            run.variables.entry(name).or_insert(value);
        }
        run.variables
            .extend(entry.import_root.map(|root| ("PYTHONPATH".into(), files::slashed(&root))));
        tools.shared = tools.by_name.keys().cloned().collect();
        settings.is_beside_others = entry.is_beside_others;
        Ok(settings)
    }
}

impl Auditor for EntryAuditor<'_> {
    async fn audit(&self, entry: EntryServer, key: &str) -> Result<Server, UsageError> {
        let installs = entry.may_install && (entry.installs || self.request.prefers_install);
        let settings = self.settings(entry)?;
        let progress = |activity: &str| (self.progress)(&format!("{key}: {activity}"));
        let audit =
            async |settings: Settings| passes::audit(&settings, &self.gate.rules, &progress).await;
        let identity = serde_json::to_string(&settings).unwrap_or_else(|_| key.to_owned());
        let done = self.done.borrow_mut().entry(identity).or_default().clone();
        let first = async || match installs {
            true => install_fallback::preferably(&settings, audit).await,
            false => audit(settings.clone()).await,
        };
        let server = done.get_or_try_init(first).await?.clone();
        Ok(Server { key: key.to_owned(), ..server })
    }
}
