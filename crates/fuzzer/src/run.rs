//! What all the rounds of fuzzing showed.

use std::path::PathBuf;

use mcpgate_model::Declaration;

use crate::{Exercise, Results};

/// What fuzzing showed. The results are in the order of the declarations.
#[derive(Default)]
pub struct Run {
    pub declarations: Vec<Declaration>,
    pub results: Results,
    /// The server's working folder.
    pub folder: PathBuf,
}

impl Run {
    pub fn index_of(&mut self, declaration: Declaration) -> usize {
        let known = self.declarations.iter().position(|known| known.name == declaration.name);
        known.unwrap_or_else(|| {
            self.declarations.push(declaration);
            self.results.entries.push(Exercise::default());
            self.declarations.len() - 1
        })
    }

    /// An entry point has several when clients are shown different schemas for it.
    pub fn indexes_of(&self, declaration: &Declaration) -> impl Iterator<Item = usize> {
        let key = |it: &Declaration| (it.kind, it.name.clone(), it.uri.clone());
        let wanted = key(declaration);
        (0..self.declarations.len()).filter(move |&at| key(&self.declarations[at]) == wanted)
    }
}
