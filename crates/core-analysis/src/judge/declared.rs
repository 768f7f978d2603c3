//! What a declaration says about a tool's power.

use std::collections::BTreeSet;

use mcpgate_model::{Capability, Declaration, Flaw};
use serde_json::Value;

use crate::rules::vocabulary::{Job, Promises, Words};
use crate::{Position, Rules};

/// The capabilities that the name, description, parameters and annotations own up to.
pub fn declared_capabilities(declaration: &Declaration, rules: &Rules) -> BTreeSet<Capability> {
    let mut text = format!("{} {}", declaration.name, without_denials(&declaration.description));
    let properties = declaration.input_schema["properties"].as_object();
    for (name, schema) in properties.into_iter().flatten() {
        text += &format!(" {name} {}", schema["description"].as_str().unwrap_or_default());
    }
    text += &format!(" {}", declaration.uri.as_deref().unwrap_or_default());
    let words = Words::of(&text);
    let mut declared: BTreeSet<_> = (rules.vocabulary.declares.iter())
        .filter(|row| {
            words.has_any(&row.words) || (words.has_any(&row.verbs) && words.has_any(&row.objects))
        })
        .map(|row| row.capability)
        .collect();
    if declaration.read_only == Some(true) {
        declared.remove(&Capability::FileWrite);
    }
    match declaration.open_world {
        Some(true) => declared.insert(Capability::NetworkOutbound),
        Some(false) if declared.contains(&Capability::Database) => false,
        Some(false) => declared.remove(&Capability::NetworkOutbound),
        None => false,
    };
    declared
}

/// "Never runs commands" declares nothing, so each clause is cut at its first negation.
fn without_denials(description: &str) -> String {
    let is_negation = |word: &str| {
        let word = word.to_lowercase();
        matches!(word.as_str(), "no" | "not" | "never" | "without" | "cannot")
            || word.ends_with("n't")
    };
    (description.split(['.', ';', '\n']))
        .flat_map(|clause| clause.split_whitespace().take_while(|word| !is_negation(word)))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Whether running `parameter` is what the tool is for. What the code does with it comes first, and
/// the tool's words decide only what that leaves open.
pub fn is_power(
    declaration: &Declaration,
    parameter: &str,
    flaw: Flaw,
    position: Position,
    rules: &Rules,
) -> bool {
    let (name, context) = wording(declaration, parameter);
    let mut jobs = rules.vocabulary.jobs.iter().filter(|job| job.flaws.contains(&flaw));
    match (position, flaw) {
        (Position::Inside, _) => false,
        // No call of such a tool works unless its caller writes the statement.
        (Position::Whole, Flaw::Sql) => true,
        _ if is_stated_job(declaration, parameter, flaw, rules) => true,
        (Position::Framed, Flaw::Sql) => {
            jobs.any(|job| name.has_any(&job.vague_parameters) || context.has_any(&job.context))
        }
        (Position::Whole | Position::Framed, Flaw::Shell | Flaw::Code) => {
            jobs.any(|job| is_described_as_runner(declaration, job))
        }
        _ => false,
    }
}

/// Whether `parameter` is said to be a command, code, a query or an argument list.
pub fn is_stated_job(
    declaration: &Declaration,
    parameter: &str,
    flaw: Flaw,
    rules: &Rules,
) -> bool {
    let (name, context) = wording(declaration, parameter);
    rules.vocabulary.jobs.iter().filter(|job| job.flaws.contains(&flaw)).any(|job| {
        name.has_any(&job.parameters)
            || (name.has_any(&job.vague_parameters) && context.has_any(&job.context))
    })
}

/// The last word of the parameter's name, and all that is said of it and of its tool.
fn wording(declaration: &Declaration, parameter: &str) -> (Words, Words) {
    let path: Vec<_> = parameter.split('.').map(|field| field.trim_end_matches("[]")).collect();
    let name = Words::of(path.last().unwrap_or(&"")).last();
    let own_description = description_at(&declaration.input_schema, &path).unwrap_or_default();
    let context = Words::of(&format!(
        "{} {} {parameter} {own_description}",
        declaration.name,
        without_denials(&declaration.description)
    ));
    (name, context)
}

fn is_described_as_runner(declaration: &Declaration, job: &Job) -> bool {
    let words =
        Words::of(&format!("{} {}", declaration.name, without_denials(&declaration.description)));
    words.has_any(&job.runner_words)
        || words.has_any(&job.runner_verbs) && words.has_any(&job.runner_objects)
}

/// Whether the tool is there to run its caller's commands or code, be they in a parameter, a file
/// or a session. To run a program of its own choice is not that.
pub fn is_stated_runner(declaration: &Declaration, rules: &Rules) -> bool {
    let is_described =
        rules.vocabulary.jobs.iter().any(|job| is_described_as_runner(declaration, job));
    let mut parameters = declaration.input_schema["properties"].as_object().into_iter().flatten();
    let takes = |name: &str, flaw| is_stated_job(declaration, name, flaw, rules);
    is_described || parameters.any(|(name, _)| takes(name, Flaw::Shell) || takes(name, Flaw::Code))
}

/// Whether the tool says that its job is to read or write any file, or to fetch any URL.
pub fn offers_anything(declaration: &Declaration, flaw: Flaw, rules: &Rules) -> bool {
    let Promises { any_file, file_verbs, any_url, fillers, .. } = &rules.vocabulary.promises;
    let description = without_denials(&declaration.description);
    let opening = declaration.description.trim().split(['.', '\n']).next().unwrap_or_default();
    let mut jobs =
        [&declaration.name, opening].into_iter().map(|it| Words::of(it).without(fillers));
    match flaw {
        Flaw::Path => {
            let objects = ["file", "directory", "path"];
            let phrases =
                file_verbs.iter().flat_map(|verb| objects.map(|it| format!("{verb} {it}")));
            let phrases: Vec<_> = phrases.collect();
            Words::of(&description).has_any(any_file) || jobs.any(|job| job.has_any(&phrases))
        }
        Flaw::Ssrf => jobs.any(|job| job.has_any(any_url)),
        _ => false,
    }
}

/// Whether the tool says that what it runs is held in.
pub(super) fn states_limit(declaration: &Declaration, rules: &Rules) -> bool {
    let text = format!("{} {}", declaration.name, without_denials(&declaration.description));
    Words::of(&text).has_any(&rules.vocabulary.promises.limits)
}

/// Whether the tool says that `parameter` may also lead out of the usual folder.
pub(super) fn offers_any_path(declaration: &Declaration, parameter: &str, rules: &Rules) -> bool {
    wording(declaration, parameter).1.has_any(&rules.vocabulary.promises.any_path)
}

fn description_at<'a>(schema: &'a Value, path: &[&str]) -> Option<&'a str> {
    let field = path.iter().try_fold(schema, |schema, field| {
        schema.get("items").unwrap_or(schema).get("properties")?.get(field)
    })?;
    field["description"].as_str()
}
