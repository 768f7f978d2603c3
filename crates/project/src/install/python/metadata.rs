//! What an installed or published Python package says of itself.

use std::path::{Path, PathBuf};

use regex::regex;

/// Each value of a header of `METADATA` or `PKG-INFO`.
pub(super) fn field<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let headers = text.lines().take_while(|line| !line.is_empty());
    headers.filter_map(move |line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// What it needs, with the extras in a list such as `cli,http`. pip passes over the other extras' lines.
pub(super) fn requirements(text: &str, extras: &str) -> Vec<String> {
    let chosen = |found: &regex::Captures| match extras.split(',').any(|it| it.trim() == &found[1])
    {
        true => "python_version >= '3'".to_owned(),
        false => found[0].to_owned(),
    };
    let extra = regex!(r#"extra\s*==\s*["']([^"']+)["']"#);
    field(text, "Requires-Dist").map(|line| extra.replace_all(line, chosen).into_owned()).collect()
}

/// Each package installed in `folder`: its name, its version and its `.dist-info`.
pub(super) fn installed(folder: &Path) -> impl Iterator<Item = (String, String, PathBuf)> + use<> {
    let folders = crate::files::children(folder.to_owned());
    folders.filter(|folder| !folder.is_symlink()).filter_map(|folder| {
        let stem = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?;
        let (name, version) = stem.rsplit_once('-')?;
        Some((name.to_owned(), version.to_owned(), folder.clone()))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_headers_count_and_a_chosen_extra_always_applies() {
        let text = "Name: a\r\nRequires-Dist: b>=1\r\nRequires-Dist: c; extra == \"cli\"\r\nRequires-Dist: d; extra == 'docs'\r\n\r\nRequires-Dist: readme";
        let expected = ["b>=1", "c; python_version >= '3'", "d; extra == 'docs'"];
        assert_eq!(super::requirements(text, "http, cli"), expected);
    }
}
