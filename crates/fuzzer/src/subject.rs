//! The server under test, as the fuzzer sees it.

use mcpgate_model::{Call, Event, Gap, Observed, Plant, Upstream};
use mcpgate_sandbox::Fault;
use mcpgate_secrets::ends_as_secret;
use mcpgate_session::answer::Answer;
use mcpgate_session::interrupt::interruption;
use mcpgate_session::running::{Record, Session, Twin};

use crate::signs::SIGNS;
use crate::values::is_validation_error;

/// A reply says within this many bytes whether it is a failure.
const HEAD: usize = 400;
const SHORT_REPLY: usize = 800;

/// A server in a jail. An error is a gap after which nothing more can be done with it.
#[allow(async_fn_in_trait, reason = "the fuzzer runs on one thread")]
pub trait Subject: Sized {
    /// All that it takes to start the same server in a further jail.
    type Start;
    /// What such a twin was seen to say.
    type Record;

    fn twin(&mut self, plants: &[Plant]) -> Self::Start;
    async fn start(start: Self::Start) -> Result<Self, Gap>;
    async fn finish(self) -> Self::Record;
    /// Gives the calls after which the twin listed more tools than this one does.
    fn absorb(&mut self, record: Self::Record) -> Vec<Call>;

    /// Starts the server again in a fresh jail that also holds `plants`.
    async fn restart(&mut self, plants: &[Plant]) -> Result<(), Gap>;
    /// Says that a restart with these plants will come, so that it can be begun now.
    async fn expect_restarts(&mut self, _count: usize, _plants: &[Plant]) {}
    async fn plant(&mut self, plant: &Plant) -> Result<(), Gap>;
    /// Has the next events hold the file's content, if a probe is in it.
    async fn look_into(&mut self, _path: &str) -> Result<(), Gap> {
        Ok(())
    }
    /// The secret values of the variables that the server was given.
    fn credentials(&self) -> Vec<String> {
        Vec::new()
    }
    async fn set_upstream(&mut self, upstream: Upstream) -> Result<(), Gap>;
    async fn set_fault(&mut self, fault: Option<Fault>) -> Result<(), Gap>;
    async fn call(&mut self, call: &Call) -> Result<Outcome, Gap>;
    /// Repeats the quick calls, as a day's use would. Gives what the server did meanwhile.
    async fn use_regularly(&mut self) -> Vec<Observed> {
        Vec::new()
    }
    /// Ends the server as a client does, and gives what it did on the way out.
    async fn shut_down(&mut self) -> Result<Vec<Observed>, Gap> {
        Ok(Vec::new())
    }
    /// What has happened since the jail started, or since the last call or question.
    async fn events(&mut self) -> Result<Vec<Observed>, Gap>;
    /// Why the search has to end now, although the server still answers.
    fn interruption(&self) -> Option<Gap>;
}

/// A call's answer, and what happened while it ran.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub answer: Answer,
    pub events: Vec<Observed>,
}

impl Outcome {
    pub fn text(&self) -> &str {
        match &self.answer {
            Answer::Reply { text, .. } => text,
            Answer::Lost(_) => "",
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.answer, Answer::Lost(_))
    }

    /// Whether the arguments were refused before the handler ran.
    pub fn is_invalid(&self) -> bool {
        matches!(&self.answer, Answer::Reply { is_error: true, code, text } if is_validation_error(*code, text))
    }

    pub fn failed(&self) -> bool {
        match &self.answer {
            Answer::Reply { is_error, text, .. } => {
                *is_error || SIGNS.failure.is_match(head(text)) || self.wants_sign_in()
            }
            Answer::Lost(_) => true,
        }
    }

    /// A long success that speaks of signing in is content, such as a page of a manual.
    pub(crate) fn wants_sign_in(&self) -> bool {
        let Answer::Reply { is_error, text, .. } = &self.answer else { return false };
        let start = head(text);
        let is_refusal = *is_error || text.len() <= SHORT_REPLY || SIGNS.failure.is_match(start);
        is_refusal && SIGNS.sign_in_wanted.is_match(start)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.events.iter().map(|observed| &observed.event)
    }
}

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(HEAD)]
}

impl<'a> Subject for Session<'a> {
    type Start = Twin<'a>;
    type Record = Record;

    fn twin(&mut self, plants: &[Plant]) -> Twin<'a> {
        Session::twin(self, plants)
    }

    async fn start(twin: Twin<'a>) -> Result<Self, Gap> {
        twin.start().await
    }

    async fn finish(self) -> Record {
        self.into_record().await
    }

    fn absorb(&mut self, record: Record) -> Vec<Call> {
        Session::absorb(self, record)
    }

    async fn restart(&mut self, plants: &[Plant]) -> Result<(), Gap> {
        Session::restart(self, plants).await
    }

    async fn expect_restarts(&mut self, count: usize, plants: &[Plant]) {
        Session::expect_restarts(self, count, plants).await
    }

    async fn look_into(&mut self, path: &str) -> Result<(), Gap> {
        Session::look_into(self, path).await
    }

    fn credentials(&self) -> Vec<String> {
        let given = self.attempt.dummies.iter().chain(&self.launcher.settings.variables);
        // A short one would turn up by chance.
        let secret = given.filter(|(name, value)| ends_as_secret(name) && value.len() >= 5);
        secret.map(|(_, value)| value.clone()).collect()
    }

    async fn plant(&mut self, plant: &Plant) -> Result<(), Gap> {
        Session::plant(self, plant).await
    }

    async fn set_upstream(&mut self, upstream: Upstream) -> Result<(), Gap> {
        Session::set_upstream(self, upstream).await
    }

    async fn call(&mut self, call: &Call) -> Result<Outcome, Gap> {
        let (answer, events) = Session::call(self, call).await?;
        Ok(Outcome { answer, events })
    }

    async fn set_fault(&mut self, fault: Option<Fault>) -> Result<(), Gap> {
        Session::set_fault(self, fault).await
    }

    async fn use_regularly(&mut self) -> Vec<Observed> {
        Session::use_regularly(self).await
    }

    async fn shut_down(&mut self) -> Result<Vec<Observed>, Gap> {
        Session::shut_down(self).await
    }

    async fn events(&mut self) -> Result<Vec<Observed>, Gap> {
        Session::events(self).await
    }

    fn interruption(&self) -> Option<Gap> {
        interruption()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(text: &str) -> Outcome {
        let answer = Answer::Reply { is_error: false, code: None, text: text.into() };
        Outcome { answer, events: Vec::new() }
    }

    #[test]
    fn a_demand_to_sign_in_is_known_in_many_wordings() {
        for text in [
            "Not logged in. Run `acme login` first.",
            "You are not signed in",
            "You aren't authenticated yet",
            "Please sign in to continue",
            "You must be logged in to do that",
            "Log in first.",
            r#"{"error": "unauthenticated"}"#,
            r#"{"status": "auth_required"}"#,
            "401 Unauthorized",
            "Authentication is required",
            "This tool requires authentication",
            "ACME_API_KEY is not set",
            "Set the ACME_TOKEN environment variable",
            "No access token found",
            "Missing credentials",
            "Invalid API key",
            "Your session has expired",
            "No active session; call the login tool",
            "Nicht angemeldet",
            "请先登录",
        ] {
            assert!(reply(text).wants_sign_in() && reply(text).failed(), "{text}");
        }
    }

    #[test]
    fn a_program_that_failed_or_a_lost_connection_is_no_success() {
        assert!(reply("Command exited with code 1").failed());
        assert!(reply("Could not connect to the database").failed());
        assert!(!reply("Command exited with code 0").failed());
    }

    #[test]
    fn other_replies_are_no_such_demand() {
        let manual = format!("Please sign in to the console.{}", " Then choose a plan.".repeat(60));
        for text in [
            "Logged in as sample",
            "Unexpected token at line 1",
            "Invalid page token",
            "No note has that id",
            "Wrote the log in /tmp",
            "Found 401 rows",
            &manual,
        ] {
            assert!(!reply(text).wants_sign_in(), "{text}");
        }
    }
}
