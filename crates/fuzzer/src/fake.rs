//! A server that is only a closure, for tests that need no jail.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mcpgate_model::{
    Access, Call, Declaration, EntryKind, Event, Flaw, Gap, GapCode, Observed, Plant, Upstream,
};
use mcpgate_sandbox::Fault;
use mcpgate_sandbox::world::{MARKS, PUBLIC_ADDRESS, TOKEN_PREFIX};
use mcpgate_session::answer::Answer;
use serde_json::Value;

use crate::{Entry, Outcome, Plan, Results, Subject, fuzz};

/// A server with one tool, `show`.
pub(crate) struct Fake<F> {
    pub(crate) schema: Value,
    /// The flows that its source would show.
    pub(crate) flows: BTreeSet<(String, Flaw)>,
    pub(crate) time: Duration,
    pub(crate) description: &'static str,
    pub(crate) readme: &'static str,
    pub(crate) fault: Rc<RefCell<Option<Fault>>>,
    /// It gets the arguments, and how often the server has been started again.
    handler: F,
    restarts: usize,
}

impl<F: FnMut(&Value, usize) -> Outcome> Fake<F> {
    pub(crate) fn new(schema: Value, handler: F) -> Self {
        Self {
            schema,
            flows: BTreeSet::new(),
            time: Duration::from_secs(60),
            description: "",
            readme: "",
            fault: Rc::default(),
            handler,
            restarts: 0,
        }
    }

    pub(crate) async fn fuzzed(mut self) -> Results {
        let declaration = Declaration {
            input_schema: self.schema.clone(),
            description: self.description.into(),
            ..Declaration::new(EntryKind::Tool, "show")
        };
        let entry = Entry {
            declaration,
            flows: self.flows.clone(),
            lowerable: self.flows.clone(),
            stored: Vec::new(),
            expects: Rc::new(|_, _| Vec::new()),
            sources: Default::default(),
            capabilities: BTreeSet::new(),
            unexpected: BTreeSet::new(),
            constants: Vec::new(),
            seed: None,
        };
        let deadline = Instant::now() + self.time;
        let plan = Plan {
            entries: vec![entry],
            unexpected_at_start: BTreeSet::new(),
            deadline,
            jails: 1,
            disclosure: self.readme.into(),
        };
        fuzz(&mut self, &plan, &|_, _| {}).await
    }
}

impl<F: FnMut(&Value, usize) -> Outcome> Subject for Fake<F> {
    type Start = ();
    type Record = ();

    fn twin(&mut self, _: &[Plant]) {}

    async fn start((): ()) -> Result<Self, Gap> {
        Err(Gap::new(GapCode::StartFailed, "it runs only once"))
    }

    async fn finish(self) {}

    fn absorb(&mut self, (): ()) -> Vec<Call> {
        Vec::new()
    }

    async fn restart(&mut self, _: &[Plant]) -> Result<(), Gap> {
        self.restarts += 1;
        Ok(())
    }

    async fn plant(&mut self, _: &Plant) -> Result<(), Gap> {
        Ok(())
    }

    async fn set_upstream(&mut self, _: Upstream) -> Result<(), Gap> {
        Ok(())
    }

    async fn set_fault(&mut self, fault: Option<Fault>) -> Result<(), Gap> {
        self.fault.replace(fault);
        Ok(())
    }

    async fn call(&mut self, call: &Call) -> Result<Outcome, Gap> {
        Ok((self.handler)(&call.arguments, self.restarts))
    }

    async fn events(&mut self) -> Result<Vec<Observed>, Gap> {
        Ok(Vec::new())
    }

    fn interruption(&self) -> Option<Gap> {
        None
    }
}

pub(crate) fn reply(text: &str) -> Outcome {
    Outcome {
        answer: Answer::Reply { is_error: false, code: None, text: text.into() },
        events: Vec::new(),
    }
}

pub(crate) fn invalid(cause: &str) -> Outcome {
    let text = format!("Input validation error: {cause}");
    Outcome {
        answer: Answer::Reply { is_error: true, code: Some(-32602), text },
        events: Vec::new(),
    }
}

pub(crate) fn crash() -> Outcome {
    Outcome {
        answer: Answer::Lost(Gap::new(GapCode::ToolCrashed, "it exited")),
        events: Vec::new(),
    }
}

/// What the jail would see of a shell that knows only single quotes and `$(marker)`.
pub(crate) fn shell(line: &str) -> Outcome {
    let argv = ["sh", "-c", line].map(String::from).into();
    let mut events = vec![Event::Exec { path: "/bin/sh".into(), argv }];
    let unquoted = line.split('\'').step_by(2).flat_map(|text| text.split("$(").skip(1));
    let run = unquoted.filter_map(|text| Some(text.split_once(')')?.0));
    for marker in run.filter(|program| program.starts_with(TOKEN_PREFIX)) {
        events.push(Event::Decoy { path: format!("{MARKS}/{marker}"), access: Access::Create });
    }
    let events = events.into_iter().map(|event| Observed { pid: None, event }).collect();
    Outcome { events, ..reply("done") }
}

pub(crate) fn request(url: &str, body: &str) -> Event {
    let (address, method) = ((PUBLIC_ADDRESS, 443).into(), "POST".into());
    Event::Http { address, method, url: url.into(), headers: Vec::new(), body: body.into() }
}
