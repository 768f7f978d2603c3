//! `<NAME>` in a step stands for a value that the user gave, so that no report or saved sequence
//! has to hold it. The host's environment is never read.

use mcpgate_fuzzer::Unfit;
use mcpgate_model::{Proof, Sequence, Tool, step_texts, texts_of};
use mcpgate_sandbox::world::WORKSPACE;
use mcpgate_secrets::Mask;
use regex::regex;

use crate::settings::Settings;

/// Pairs of a value and what stands in its place.
pub(crate) struct Variables(Vec<(String, String)>);

impl Variables {
    pub(crate) fn given(settings: &Settings) -> Self {
        let variables = settings.run.variables.iter();
        let variables = variables
            .map(|(name, value)| (value.replace("{workspace}", WORKSPACE), format!("<{name}>")));
        Self(variables.chain(settings.mask().pairs().iter().cloned()).collect())
    }

    /// Angle brackets are shell syntax, so a plain word stands for each name while it is checked.
    pub(super) fn admit(&self, sequence: &Sequence, tools: &[Tool]) -> Result<Sequence, Unfit> {
        let word = |position: usize| format!("mcpgate_variable_{position}_");
        let words = self.0.iter().enumerate().map(|(at, (_, name))| (name.clone(), word(at)));
        let words = Self(words.collect());
        let mut sequence = sequence.clone();
        step_texts(&mut sequence).for_each(|text| words.hide(text));
        let is_lacking =
            step_texts(&mut sequence).any(|it| regex!(r"<[A-Z][A-Z0-9_]+>").is_match(it));
        match mcpgate_fuzzer::admit(&sequence, tools) {
            Err(Unfit::OwnAttack) if is_lacking => Err(Unfit::MissingVariable),
            admitted => Ok(words.expanded(&admitted?)),
        }
    }

    pub(crate) fn expanded(&self, sequence: &Sequence) -> Sequence {
        let mut sequence = sequence.clone();
        step_texts(&mut sequence).for_each(|text| self.expand(text));
        sequence
    }

    pub(crate) fn in_proof(&self, proof: &Proof) -> Proof {
        let mut proof = proof.clone();
        texts_of(&mut proof).into_iter().for_each(|text| self.expand(text));
        proof
    }

    fn expand(&self, text: &mut String) {
        self.0.iter().for_each(|(value, name)| *text = text.replace(name, value));
    }

    fn hide(&self, text: &mut String) {
        self.0.iter().for_each(|(value, name)| *text = text.replace(value, name));
    }

    /// Masks what these sequences name, even if it does not look like a secret.
    pub(crate) fn mask_for(&self, sequences: &[Sequence]) -> Mask {
        let steps = sequences.iter().flat_map(|sequence| &sequence.steps);
        let all: String = steps.map(|step| step.arguments.to_string()).collect();
        Mask::of(self.0.iter().filter(|(_, name)| all.contains(name)).cloned())
    }
}
