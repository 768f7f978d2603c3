//! The modules beside a server's own that its Java, Kotlin or C# uses.

use std::collections::BTreeSet;

use regex::regex;

use super::super::disk::{Disk, ancestors, join, parent};
use crate::language::Language;

/// The files among `outside` that a JVM import may name: those in the folder of its package, which
/// use each other with no import.
pub(super) fn in_package(outside: &[String], import: &str) -> Vec<String> {
    let words: Vec<_> =
        import.split('.').take_while(|it| !it.starts_with(char::is_uppercase)).collect();
    // A Kotlin function has no capital either.
    let folders = [words.len(), words.len().saturating_sub(1)]
        .map(|count| format!("/{}", words[..count].join("/")));
    let is_meant = |file: &&String| {
        Language::of(file).is_some_and(Language::is_jvm)
            && folders.iter().any(|folder| folder.len() > 1 && parent(file).ends_with(folder))
    };
    outside.iter().filter(is_meant).cloned().collect()
}

/// The files among `outside` of the projects to which a C# file's own refers.
pub(super) fn referenced(
    disk: &Disk,
    outside: &[String],
    manifests: &[String],
    from: &str,
) -> Vec<String> {
    let projects = || manifests.iter().filter(|file| file.ends_with(".csproj"));
    let own = ancestors(from).find_map(|folder| projects().find(|file| parent(file) == folder));
    let Some(own) = own.filter(|_| !outside.is_empty()) else { return Vec::new() };
    let text = disk.read_text(own).unwrap_or_default();
    let references = regex!(r#"<ProjectReference\s[^>]*?Include="([^"]+)""#).captures_iter(&text);
    let folders: BTreeSet<_> =
        references.filter_map(|it| join(parent(own), &it[1].replace('\\', "/"))).collect();
    let is_meant = |file: &&String| {
        file.ends_with(".cs")
            && folders.iter().any(|project| ancestors(file).any(|it| it == parent(project)))
    };
    outside.iter().filter(is_meant).cloned().collect()
}
