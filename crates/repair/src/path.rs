//! Has a check that a path is inside a folder compare resolved paths, and whole names.

use tree_sitter::Node;

use crate::Candidate;
use crate::source::{Source, arguments, children, descendants, is_call};

/// For all such checks in the function at once, since each may guard another way in.
pub(crate) fn resolved(source: &Source, function: Option<Node>) -> Vec<Candidate> {
    let calls = function.into_iter().flat_map(descendants).filter(|node| is_call(*node));
    let checks: Vec<_> = calls.filter_map(|call| check(source, call)).collect();
    let spellings = checks.iter().map(Vec::len).max().unwrap_or(0);
    let together = |spelling: usize| {
        checks.iter().filter_map(|it| it.get(spelling).or(it.last())).flatten().cloned().collect()
    };
    let alone = checks.iter().filter_map(|check| check.first().cloned());
    (0..spellings).map(together).chain(alone).collect()
}

fn check(source: &Source, call: Node) -> Option<Vec<Candidate>> {
    let ((path, method), [folder]) = (source.method(call)?, &arguments(call)[..]) else {
        return None;
    };
    let (is_literal, path, folder) =
        (folder.kind() == "string", source.of(path), source.of(*folder));
    let with = |text: String, import: Option<&str>| {
        let import = import.and_then(|line| source.importing(line));
        [source.replace(call.byte_range(), text)].into_iter().chain(import).collect()
    };
    // A test for `.` or `/` is about something else.
    if is_literal && folder.len() <= "'../'".len() {
        return None;
    }
    Some(match source.of(method) {
        "is_relative_to" => [format!("{folder}.resolve()"), folder.to_owned()]
            .map(|folder| with(format!("{path}.resolve().is_relative_to({folder})"), None))
            .into(),
        "startswith" => {
            let [path, folder] =
                [path, folder].map(|it| format!("os.path.join(os.path.realpath({it}), \"\")"));
            vec![with(format!("{path}.startswith({folder})"), Some("import os"))]
        }
        "startsWith" => {
            let is_module = source.imports().any(|it| it.kind() == "import_statement");
            let name =
                if source.uses("path", source.root()).is_empty() { "path" } else { "nodePath" };
            let import = match is_module {
                true => format!("import {name} from \"node:path\";"),
                false => format!("const {name} = require(\"node:path\");"),
            };
            let modules = path_module(source).map(|known| (known, None));
            let modules = modules.into_iter().chain([(name, Some(import.as_str()))]);
            let candidate = |(module, import)| {
                let [path, folder] = [path, folder]
                    .map(|it| format!("{module}.join({module}.resolve({it}), {module}.sep)"));
                with(format!("{path}.startsWith({folder})"), import)
            };
            modules.map(candidate).collect()
        }
        _ => return None,
    })
}

/// The name under which the file has all of Node's `path`.
fn path_module<'s>(source: &'s Source) -> Option<&'s str> {
    let is_path = |import: &Node| {
        let mut texts = descendants(*import).filter(|it| it.kind() == "string_fragment");
        texts.any(|it| matches!(source.of(it), "path" | "node:path"))
    };
    source.imports().filter(is_path).find_map(|import| {
        let first = *children(*children(import).first()?).first()?;
        let name = if first.kind() == "namespace_import" { first.named_child(0)? } else { first };
        (name.kind() == "identifier").then(|| source.of(name))
    })
}
