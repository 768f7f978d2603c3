//! The files and folders that a text names. A path that is computed cannot be resolved, but its
//! pieces are written somewhere.

use std::collections::BTreeSet;
use std::fs;

use super::super::disk::{Disk, ancestors, join};

const MAX_NAMED_DEPTH: usize = 6;
/// Go names the files to embed in a comment, without quotes.
const EMBED: &str = "//go:embed";

/// What may be a path. In code that is what follows a quote or holds a slash. A URL is none.
pub fn paths_in(text: &str, is_code: bool) -> impl Iterator<Item = &str> {
    let is_break = |letter: char| !letter.is_alphanumeric() && !"_-./\\*@".contains(letter);
    text.lines().flat_map(move |line| {
        let takes_all = !is_code || line.starts_with(EMBED);
        let mut before = "";
        line.split_inclusive(is_break).filter_map(move |piece| {
            let (run, earlier) = (piece.trim_end_matches(is_break), before);
            before = piece;
            let is_url = earlier.ends_with(':') && earlier != "file:" && run.starts_with("//");
            let is_path = takes_all || run.contains('/') || earlier.ends_with(['"', '\'', '`']);
            (is_path && !is_url && !run.is_empty()).then_some(run)
        })
    })
}

/// The names of which the paths in a text are made.
pub fn names_in(text: &str, is_code: bool) -> impl Iterator<Item = &str> {
    paths_in(text, is_code).flat_map(|path| path.split(['/', '\\'])).filter(|name| !name.is_empty())
}

/// The folders to which `names` lead from any folder above the file `from`. Hidden and vendored
/// ones are among them, and the longest way comes first.
pub(super) fn named_folders(disk: &Disk, from: &str, names: &BTreeSet<&str>) -> Vec<String> {
    let mut seen: BTreeSet<_> = ancestors(from).map(str::to_owned).collect();
    let mut levels = vec![ancestors(from).map(str::to_owned).collect::<Vec<_>>()];
    for depth in 0..MAX_NAMED_DEPTH {
        let is_named = |name: &str| names.contains(name) && name != "node_modules";
        let inner = levels[depth].iter().flat_map(|folder| subfolders(disk, folder, is_named));
        let inner = inner.filter(|folder| seen.insert(folder.clone())).collect();
        levels.push(inner);
    }
    levels.into_iter().skip(1).rev().flatten().collect()
}

pub(super) fn subfolders(
    disk: &Disk,
    folder: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> BTreeSet<String> {
    let entries = fs::read_dir(disk.root.join(folder)).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|it| is_wanted(it)).filter_map(|it| disk.folder(join(folder, &it)?)).collect()
}
