//! Code that the server runs and that git ignores. No revision has it, so the base borrows the work
//! tree's, unless the change may have altered what it is generated from.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Part, Rules, creates_server};
use mcpgate_model::{Gap, GapCode, UsageError};

use super::Base;
use super::kinds::{is_document, is_inert, is_test, name};
use super::reach::Reach;
use crate::files;

/// Two files do not share a line this long by chance.
const TELLING_LINE_BYTES: usize = 40;
/// A line with one of these uses a file, and does not write it.
const IMPORTS: [&str; 4] = ["import", "require", "from ", "#[path"];

impl Base {
    /// For a file that is in the work tree. One that is merely untracked is part of the change.
    pub(super) fn is_ignored(&self, file: &Path) -> bool {
        let is_versioned = |it: &Path| self.tracked.contains(it) || self.changed.contains(it);
        let is_in_read_submodule = |folder: &Path| {
            self.submodules.iter().any(|it| it.path == folder && it.earlier.is_some())
        };
        !file.ancestors().take_while(|it| !is_in_read_submodule(it)).any(is_versioned)
    }

    /// The gap says why the base had to do without.
    pub fn lend_generated(
        &self,
        own: &Part,
        reach: &Reach,
        rules: &Rules,
    ) -> Result<Option<Gap>, UsageError> {
        let root = &self.git.root;
        let read = |file: &'_ PathBuf| files::read_beneath(root, file).unwrap_or_default();
        let ignored = reach.read.iter().filter(|file| self.is_ignored(file));
        let generated: Vec<_> = ignored.map(|file| (file, read(file))).collect();
        let Some((first, _)) = generated.first() else { return Ok(None) };
        // The server's own build is made from all of its code.
        let is_build = generated.iter().any(|(it, text)| creates_server(&name(it), text, rules));
        let may_be_input = |path: &&PathBuf| {
            let inner = path.strip_prefix(&own.folder).unwrap_or(path);
            if reach.run.contains(*path) {
                is_build || self.feeds(path, &generated, reach)
            } else {
                let is_idle = is_inert(inner) || is_document(inner) || is_test(inner);
                !is_idle && !self.is_a_neighbours(path, own) || self.feeds(path, &generated, reach)
            }
        };
        if let Some(input) = self.changed.iter().find(may_be_input) {
            let message = format!(
                "git ignores `{}`, and it may be generated from `{}`, which the change edits, so its old flaws count as new; commit the generated code to have it compared",
                first.display(),
                input.display()
            );
            return Ok(Some(Gap::new(GapCode::GeneratedNotCompared, message)));
        }
        let export = self.export()?;
        generated.iter().try_for_each(|(file, _)| export.borrow_file(root, file))?;
        Ok(None)
    }

    /// Whether a changed file that has another job also shows signs of making the generated code: it
    /// writes it, has a new line that is in it, or is named by what writes it.
    fn feeds(&self, path: &Path, generated: &[(&PathBuf, String)], reach: &Reach) -> bool {
        let read = |file: &Path| files::read_beneath(&self.git.root, file).unwrap_or_default();
        let writes = |text: &str| {
            let mut lines = text.lines().filter(|line| !IMPORTS.iter().any(|it| line.contains(it)));
            lines.any(|line| generated.iter().any(|(file, _)| line.contains(&name(file))))
        };
        let now = read(path);
        let before = self.tree.get(path).and_then(|it| self.text(it).ok()).unwrap_or_default();
        let lines = generated.iter().flat_map(|(_, text)| text.lines()).map(str::trim);
        let has_new_line = lines
            .filter(|line| line.len() >= TELLING_LINE_BYTES)
            .any(|line| now.contains(line) && !before.contains(line));
        let folders: Vec<_> = generated.iter().filter_map(|(file, _)| file.parent()).collect();
        let is_builder = |file: &&PathBuf| {
            let is_above =
                file.parent().is_some_and(|at| folders.iter().any(|it| it.starts_with(at)));
            (is_above || reach.read.contains(*file))
                && !reach.run.contains(*file)
                && !is_document(file)
                || name(file).to_lowercase().contains("gen")
        };
        let stem = name(&path.with_extension(""));
        let takes_it = |text: String| {
            let imports = |line: &str| line.contains("import") && line.contains(&stem);
            writes(&text) && (text.contains(&name(path)) || text.lines().any(imports))
        };
        reach.run.contains(path) && writes(&now)
            || has_new_line
            || self.tracked.iter().filter(is_builder).any(|file| takes_it(read(file)))
    }
}
