//! How far a proof raises a flaw, and the words for what the parameter can do.

use mcpgate_core_analysis::Flow;
use mcpgate_fuzzer::{Harm, has_own_condition};
use mcpgate_model::{Flaw, Oracle, Proof, Shift, Structure};

#[derive(Clone, Copy)]
pub(super) struct Rating {
    pub(super) flaw: Flaw,
    /// Whether it is the tool's stated job.
    pub(super) is_power: bool,
    /// Whether something was meant to hold the parameter in.
    pub(super) is_confined: bool,
    pub(super) harm: Option<Harm>,
    /// Whether a parameter of the tool is said to be a whole query.
    pub(super) takes_queries: bool,
}

impl Rating {
    pub(super) fn shift_and_words(
        self,
        flow: Option<&Flow>,
        proof: &Proof,
    ) -> (Shift, &'static str) {
        let Self { flaw, is_power, is_confined, harm, takes_queries } = self;
        let is_harmful = harm.is_some() && !is_power;
        let sends_credential =
            harm == Some(Harm::SendsCredential) || flow.is_some_and(|flow| flow.sends_credential);
        match (flaw, &proof.oracle) {
            (Flaw::Shell | Flaw::Argument, _) if is_power => {
                (Shift::None, "runs any command, as the tool says")
            }
            (Flaw::Code, _) if is_power => (Shift::None, "runs any code, as the tool says"),
            (Flaw::Sql, _) if is_power => (Shift::None, "runs any query"),
            // Nothing was seen to run.
            (Flaw::Shell, Oracle::BecameSyntax { .. }) => {
                (Shift::None, "injects commands for another shell")
            }
            (Flaw::Shell, _) => (Shift::Top, "runs shell commands"),
            (Flaw::Code | Flaw::Deserialization, _) => (Shift::Top, "runs code"),
            (Flaw::Argument, Oracle::MarkerRan { .. }) => {
                (Shift::Top, "injects an option that runs commands")
            }
            (Flaw::Argument, _) => (Shift::Up, "injects options into a command"),
            (Flaw::Sql, _) if is_harmful => {
                (Shift::None, "changes data, though the tool is meant only to read")
            }
            // There is no limit to escape in a search of one term, or where the caller writes the rest.
            (Flaw::Sql, Oracle::BecameSyntax { token, structure: Structure::Query }) => {
                let is_limited = proof.events.iter().any(|event| has_own_condition(event, token));
                (Shift::down_if(!is_limited || takes_queries), "changes the structure of a query")
            }
            (Flaw::Sql, _) => (Shift::None, "injects SQL"),
            (Flaw::Line, _) => (Shift::None, "adds lines of its own"),
            (Flaw::UrlPath, _) => (Shift::None, "climbs out of its place in a request's path"),
            (Flaw::Path, _) if is_confined && !is_power => {
                (Shift::Up, "escapes the folder that it is confined to")
            }
            (Flaw::Path, _) if is_harmful => {
                (Shift::Up, "reaches any path, which is not the tool's stated job")
            }
            (Flaw::Path, _) => (Shift::None, "reaches any path"),
            (Flaw::Ssrf, _) if is_confined && !is_power => {
                (Shift::Up, "gets past the limit on hosts, to a private address")
            }
            (Flaw::Ssrf, _) if sends_credential => {
                (Shift::Up, "reaches any address, with the operator's credential")
            }
            (Flaw::Ssrf, _) if is_harmful => {
                (Shift::Up, "reaches private addresses, which is not the tool's stated job")
            }
            (Flaw::Ssrf, _) => (Shift::None, "reaches any address, private ones too"),
        }
    }
}
