//! The layout of one rule file.

use std::collections::BTreeMap;
use std::mem::take;

use serde::Deserialize;
use toml::Spanned;

use super::authorization::Term;
use super::catalog::RuleRow;
use super::library::Library;
use super::model::{Bundled, Call, Meaning, Program, Registration, Sink};
use super::other_server::OtherServer;
use super::remedy::Remedy;
use super::shape::Shape;
use super::vocabulary::{Declares, Job, Promises};
use crate::ir::name;
use crate::language::Language;

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleFile {
    version: Spanned<u32>,
    #[serde(default)]
    pub(super) rule: Vec<Spanned<RuleRow>>,
    #[serde(default)]
    pub(super) declares: Vec<Declares>,
    #[serde(default)]
    pub(super) job: Vec<Job>,
    #[serde(default)]
    pub(super) program: Vec<Program>,
    #[serde(default)]
    pub(super) remedy: Vec<Remedy>,
    #[serde(default)]
    pub(super) authorization: BTreeMap<Term, Vec<String>>,
    #[serde(default)]
    pub(super) other_server: Vec<Spanned<OtherServer>>,
    #[serde(default)]
    pub(super) test_packages: Vec<String>,
    #[serde(default)]
    pub(super) shape: Vec<Shape>,
    #[serde(default)]
    pub(super) reporters: Vec<String>,
    #[serde(default)]
    pub(super) promises: Promises,
    /// The language that the tables below describe.
    language: Option<Language>,
    #[serde(default)]
    sdks: Vec<String>,
    #[serde(default)]
    plain: Vec<String>,
    #[serde(default)]
    servers: Vec<Spanned<String>>,
    #[serde(default)]
    instructed: Vec<String>,
    #[serde(default)]
    aliases: BTreeMap<String, String>,
    #[serde(default)]
    schema: BTreeMap<Meaning, Vec<String>>,
    #[serde(default)]
    registration: Vec<Spanned<Registration>>,
    #[serde(default)]
    sink: Vec<Spanned<Sink>>,
    #[serde(default)]
    call: Vec<Spanned<Call>>,
    #[serde(default)]
    bundled: Vec<Bundled>,
}

/// A mistake at a byte offset of a rule file.
pub(super) struct Problem {
    pub(super) offset: usize,
    pub(super) message: String,
}

impl RuleFile {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let file: Self = toml::from_str(text).map_err(|error| Problem {
            offset: error.span().map_or(0, |span| span.start),
            message: error.message().to_owned(),
        })?;
        match *file.version.get_ref() {
            FORMAT_VERSION => Ok(file),
            other => Err(Problem {
                offset: file.version.span().start,
                message: format!("this mcpgate reads `version = {FORMAT_VERSION}`, not {other}"),
            }),
        }
    }

    /// Moves the library models into the library of the file's language.
    pub(super) fn take_models(
        &mut self,
        libraries: &mut [Library; Language::COUNT],
    ) -> Result<(), Problem> {
        let Some(language) = self.language else {
            let rows =
                self.sink.len() + self.call.len() + self.registration.len() + self.bundled.len();
            let names =
                self.sdks.len() + self.plain.len() + self.servers.len() + self.instructed.len();
            if rows + names + self.aliases.len() + self.schema.len() == 0 {
                return Ok(());
            }
            let message = "library models need `language = \"...\"` after `version`".to_owned();
            return Err(Problem { offset: self.version.span().start, message });
        };
        let library = &mut libraries[language.platform() as usize];
        library.plain.append(&mut self.plain);
        library.sdks.append(&mut self.sdks);
        each(take(&mut self.servers), |pattern| {
            regex_syntax::parse(&pattern)
                .map_err(|error| format!("`servers` is not valid: {error}"))?;
            library.servers.push(pattern);
            Ok(())
        })?;
        library.instructed.append(&mut self.instructed);
        library.bundled.append(&mut self.bundled);
        library.aliases.extend(self.aliases.iter().map(|(from, to)| (name(from), name(to))));
        for (meaning, words) in &self.schema {
            library.meanings.extend(words.iter().map(|word| (name(word), *meaning)));
        }
        each(take(&mut self.registration), |row| {
            library.registrations.add(&row.names.clone(), row)
        })?;
        each(take(&mut self.call), |row| {
            let index = if row.attribute { &mut library.attributes } else { &mut library.calls };
            index.add(&row.names.clone(), row)
        })?;
        each(take(&mut self.sink), |row| match (row.flaw, row.capability) {
            (Some(_), _) if row.args.is_empty() => {
                Err("a sink with a `flaw` needs `args`".to_owned())
            }
            (None, None) => Err("a sink needs a `capability` or a `flaw`".to_owned()),
            _ => library.sinks.add(&row.names.clone(), row),
        })
    }
}

/// Hands over each row, and places a refusal at the row's first line.
pub(super) fn each<T>(
    rows: Vec<Spanned<T>>,
    mut accept: impl FnMut(T) -> Result<(), String>,
) -> Result<(), Problem> {
    rows.into_iter().try_for_each(|row| {
        let offset = row.span().start;
        accept(row.into_inner()).map_err(|message| Problem { offset, message })
    })
}
