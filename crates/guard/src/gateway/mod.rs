//! The decisions, whatever the transport.

mod admission;
mod catalog;
mod dialect;
mod filter;
mod offers;
mod pattern;
mod replies;
mod requests;
mod schema;
mod tasks;

use std::path::Path;
use std::sync::{Mutex, Once};
use std::time::Duration;

use crate::caller::Caller;
use crate::log::{Log, Record};
use crate::policy::{Limiter, Mode, Policy};
use crate::refusal::{Reason, Refusal, shortened};
use crate::semantic::Semantic;
use crate::{Error, locked};
use admission::Admission;
use catalog::Definitions;
pub(crate) use catalog::{Catalog, Lister, own_id};
use filter::Filter;
pub(crate) use replies::Outbound;
pub(crate) use requests::{Asked, Inbound};

/// How often the attestation is checked again, and the log's head is told.
const UPKEEP: Duration = Duration::from_secs(60);
/// A server that was not up yet is admitted soon after it is.
const READMISSION: Duration = Duration::from_secs(3);
const MAX_NOTICE_BYTES: usize = 1000;

/// Hears what the operator should know. The text may hold either side's words.
type Notify = Box<dyn Fn(&str) + Send + Sync>;

pub struct Guard {
    pub(crate) policy: Policy,
    notify: Notify,
    log: Option<Mutex<Log>>,
    pub(crate) admission: Option<Admission>,
    definitions: Definitions,
    first_list: Once,
    first_empty_list: Once,
    pub(crate) limiter: Limiter,
    filter: Filter,
    semantic: Option<Semantic>,
}

impl Guard {
    /// `digest_code` is given the server's folder and the attested digest, and returns the folder's.
    pub async fn open(
        mut policy: Policy,
        digest_code: impl AsyncFnOnce(&Path, &str) -> Result<String, String>,
        notify: Notify,
    ) -> Result<Self, Error> {
        let semantic = policy.semantic.take().map(Semantic::new).transpose();
        let semantic = semantic.map_err(|cause| Error(format!("`semantic`: {cause}")))?;
        let admission = Admission::check_first(&policy, digest_code).await?;
        let guard = Self {
            log: start_log(&policy)?.map(Mutex::new),
            filter: Filter::new()?,
            definitions: Definitions::default(),
            first_list: Once::new(),
            first_empty_list: Once::new(),
            limiter: Limiter::default(),
            policy,
            notify,
            admission,
            semantic,
        };
        guard.record_admission();
        if guard.policy.tools.is_empty() && guard.policy.mode == Mode::Enforce {
            guard.notify("no tool is allowed; name each with `--allow TOOL` or in a policy");
        }
        guard.tell_head(&mut String::new());
        Ok(guard)
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Whether the server may be started.
    pub fn admits_server(&self) -> bool {
        self.policy.mode == Mode::Warn || self.admitted().is_ok()
    }

    pub fn close(&self) {
        if self.record(&Record { event: "stop", ..Record::default() }).is_ok() {
            self.tell_head(&mut String::new());
        }
    }

    pub(crate) fn notify(&self, text: &str) {
        (self.notify)(&shortened(text, MAX_NOTICE_BYTES));
    }

    /// For what is no request, and so is not judged by itself.
    pub(crate) fn check_admission(&self, caller: &Caller) -> Result<(), Refusal> {
        let record = Record { on: "request", caller: &caller.name, ..Record::default() };
        self.admitted().map(drop).or_else(|refusal| self.object(record, refusal))
    }

    pub(crate) fn too_large(&self, what: &str) -> Refusal {
        let limit = self.policy.max_message_bytes;
        Reason::TooLarge.because(format!("{what} is longer than `max-message-bytes`, {limit}"))
    }

    /// Runs for as long as the guard serves.
    pub(crate) async fn upkeep(&self) {
        let mut told = self.log.as_ref().map(|log| locked(log).head()).unwrap_or_default();
        loop {
            tokio::time::sleep(if self.admitted().is_ok() { UPKEEP } else { READMISSION }).await;
            if let Some(admission) = &self.admission
                && admission.check_again().await
            {
                self.record_admission();
            }
            self.tell_head(&mut told);
        }
    }

    /// Kept apart from the log, a head shows later that the log's tail was cut off.
    fn tell_head(&self, told: &mut String) {
        if let Some(head) = self.log.as_ref().map(|log| locked(log).head()).filter(|it| it != told)
        {
            self.notify(&format!("log head {head}"));
            *told = head;
        }
    }

    fn record_admission(&self) {
        let record = Record { on: "server", ..Record::default() };
        match self.admitted() {
            Ok(None) => {}
            Ok(Some(server)) => {
                let unbound = if server.tools.is_some() { "" } else { ", which binds no tools" };
                let note = shortened(
                    &format!("{} {} as {}{unbound}", server.id, server.version, server.clearance),
                    MAX_NOTICE_BYTES,
                );
                self.notify(&format!("admitted {note}"));
                let _ = self.record(&Record { event: "allow", note: &note, ..record });
            }
            Err(refusal) => drop(self.object(record, refusal)),
        }
    }

    fn record(&self, record: &Record) -> Result<(), Refusal> {
        let Some(log) = &self.log else { return Ok(()) };
        locked(log).append(record).map_err(|error| {
            self.notify(&format!("the log cannot be written, so calls are refused: {error}"));
            Reason::LogUnwritable.because("the decision could not be logged")
        })
    }

    /// Refuses in either mode: for what cannot be judged, and for callers who are not known.
    pub(crate) fn refuse(&self, record: Record, refusal: Refusal) -> Refusal {
        let _ = self.report("refused", &Record { event: "refuse", ..record }, &refusal);
        refusal
    }

    /// Refuses or, in `warn` mode, only says that it would.
    fn object(&self, record: Record, refusal: Refusal) -> Result<(), Refusal> {
        match self.policy.mode {
            Mode::Enforce => Err(self.refuse(record, refusal)),
            Mode::Warn => {
                self.report("would refuse", &Record { event: "warn", ..record }, &refusal)
            }
        }
    }

    fn report(&self, verb: &str, record: &Record, refusal: &Refusal) -> Result<(), Refusal> {
        let words = [verb, record.on, record.method, record.name];
        let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
        let subject = shortened(&words.join(" "), MAX_NOTICE_BYTES / 4);
        self.notify(&format!("{subject}: {}: {}", refusal.reason.word(), refusal.detail));
        self.record(&Record { refusal: Some(refusal), ..*record })
    }
}

fn start_log(policy: &Policy) -> Result<Option<Log>, Error> {
    let Some(path) = &policy.log else { return Ok(None) };
    let mode = if policy.mode == Mode::Warn { "warn" } else { "enforce" };
    let note = format!("mcpgate {}, in {mode} mode", env!("CARGO_PKG_VERSION"));
    let started = Log::open(path).and_then(|mut log| {
        log.append(&Record { event: "start", note: &note, ..Record::default() }).map(|()| Some(log))
    });
    started.map_err(|error| Error(format!("cannot write the log {}: {error}", path.display())))
}
