//! A list in pip's format, less all that would steer pip: its options, and the user's variables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode};
use regex::regex;

use crate::files;
use crate::install::staged::{STAGED_FOLDER, unreadable};
use crate::package::{is_plain_requirement, is_same_python_package};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Requirements {
    /// Names with their versions and hashes, and addresses.
    pub(super) lines: Vec<String>,
    pub(super) constraints: Vec<String>,
    /// The project's own folders and archives, each with the extras that are asked of it.
    pub(super) locals: Vec<(PathBuf, String)>,
    /// Whether the lines are all that is needed, so that nothing is resolved.
    pub(super) is_locked: bool,
    /// Whether the manager met a source package, and could not tell what that needs.
    pub(super) is_partial: bool,
    /// Where the lock file has its files, for when the index lacks one.
    pub(super) links: Vec<String>,
    /// If uv made the list, the releases of it that the project accepts.
    pub(super) uv: Option<String>,
    skipped: Vec<String>,
    included: BTreeSet<PathBuf>,
}

/// Where a list's paths start, and the folder that they have to stay in.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) folder: &'a Path,
    pub(super) project: &'a Path,
}

impl Requirements {
    pub(super) fn of(lines: impl IntoIterator<Item = String>) -> Self {
        Self { lines: lines.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn add_file(&mut self, file: &Path, origin: Origin) -> Result<(), Gap> {
        let name = file.strip_prefix(origin.project).unwrap_or(file);
        let fail = |error| unreadable(name, error);
        let real = files::beneath(origin.project, file).map_err(fail)?;
        if !self.included.insert(real.clone()) {
            return Ok(());
        }
        self.add_text(&files::read_text(&real).map_err(fail)?, &file.with_file_name(""), origin)
    }

    /// Other lists are found from `beside`.
    pub(super) fn add_text(
        &mut self,
        text: &str,
        beside: &Path,
        origin: Origin,
    ) -> Result<(), Gap> {
        let text = mcpgate_model::with_line_feeds(text);
        let text = regex!(r"(?m)(^|[ \t])#.*").replace_all(&text, "").replace("\\\n", " ");
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let option = regex!(r"^(-r|-c|-e|--requirement|--constraint|--editable)[\s=]*(.+)");
            match option.captures(line).map(|found| found.extract().1) {
                Some(["-e" | "--editable", rest]) => self.add_line(rest, origin),
                Some([_, name]) if name.contains("://") => self.skipped.push(line.to_owned()),
                Some(["-r" | "--requirement", name]) => {
                    self.add_file(&beside.join(name), origin)?
                }
                Some([_, name]) => {
                    let mut other = Self { included: self.included.clone(), ..Self::default() };
                    other.add_file(&beside.join(name), origin)?;
                    let unhashed = other.lines.iter().filter_map(|it| it.split(" --").next());
                    self.constraints.extend(unhashed.map(str::to_owned).chain(other.constraints));
                    self.included = other.included;
                }
                None => self.add_line(line, origin),
            }
        }
        Ok(())
    }

    pub(super) fn add_line(&mut self, line: &str, origin: Origin) {
        let wanted = regex!(r"\s-").split(line).next().unwrap_or(line).trim();
        let hashes = regex!(r"--hash[= ]\w+:\w+").find_iter(line).map(|it| it.as_str());
        let whole = [wanted].into_iter().chain(hashes).collect::<Vec<_>>().join(" ");
        let address = regex!(r"^([\w.\[\], -]+@\s*)?(git\+)?https?://\S+( ;.*)?$");
        let is_safe = !line.starts_with('-') && is_inert(&whole);
        if is_safe && (is_plain_requirement(wanted, false) || address.is_match(wanted)) {
            self.is_locked |= whole != wanted;
            self.lines.push(whole);
        } else if let Some(local) = local(wanted, origin).filter(|_| !line.starts_with('-')) {
            self.locals.push(local);
        } else {
            self.skipped.push(line.to_owned());
        }
    }

    /// Whether each line names files of the index by their hashes.
    pub(super) fn is_hashed(&self) -> bool {
        self.lines.iter().all(|line| line.contains(" --hash") && !line.contains("://"))
    }

    /// Takes out the lines that ask for a package.
    pub(super) fn remove(&mut self, package: &str) {
        self.lines.retain(|line| !is_same_python_package(name_in(line), package));
    }

    /// Keeps the names and markers, and leaves the versions to pip.
    pub(super) fn unlock(&mut self) {
        for line in self.lines.iter_mut().filter(|line| !line.contains("://")) {
            *line = regex!(r"==[^\s;]+").replace(line, "").into_owned();
        }
        self.resolve_the_rest();
    }

    /// Keeps the versions, and has pip add what they need.
    pub(super) fn resolve_the_rest(&mut self) {
        for line in &mut self.lines {
            line.truncate(line.find(" --hash").unwrap_or(line.len()));
        }
        (self.is_locked, self.links) = (false, Vec::new());
    }

    pub(super) fn gap(&self) -> Option<Gap> {
        let message = format!(
            "left out pip's options, since only your own settings count, and what lies outside the project or needs a sign-in: {}",
            self.skipped.join(", ")
        );
        (!self.skipped.is_empty()).then(|| Gap::new(GapCode::DependencySkipped, message))
    }
}

/// pip fills `${NAME}` from its variables, which hold the user's credentials, and ends a line at
/// several characters beyond ASCII.
pub(super) fn is_inert(line: &str) -> bool {
    !line.contains("${") && line.chars().all(|it| it.is_ascii_graphic() || " \t".contains(it))
}

pub(super) fn name_in(line: &str) -> &str {
    regex!(r"^[\w.-]*").find(line).map_or("", |name| name.as_str())
}

fn local(wanted: &str, origin: Origin) -> Option<(PathBuf, String)> {
    let parts =
        regex!(r"^(?:[\w.-]+(\[[^\]]*\])?\s*@\s*)?(?:file:(?://)?)?(.+?)(\[[^\]]*\])?(?:\s*;.*)?$");
    let found = parts.captures(wanted)?;
    let extras =
        found.get(1).or(found.get(3)).map_or("", |it| it.as_str().trim_matches(['[', ']']));
    let path = match Path::new(&found[2]).strip_prefix(STAGED_FOLDER) {
        Ok(inner) => origin.project.join(inner),
        Err(_) => origin.folder.join(&found[2]),
    };
    Some((files::beneath(origin.project, path).ok()?, extras.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::folder_of;

    fn read(files: &[(&str, &str)]) -> Result<(Requirements, PathBuf), Gap> {
        let (_folder, top) = folder_of(files.iter().copied());
        let mut list = Requirements::default();
        list.add_file(&top.join("requirements.txt"), Origin { folder: &top, project: &top })?;
        Ok((list, top))
    }

    #[test]
    fn other_lists_are_followed_and_local_paths_are_kept_from_the_index() {
        let (list, top) = read(&[
            ("requirements.txt", "\u{feff}-r more/base.txt # ours\r\n-e .[cli]\r\nown @ file:///srv/project/own ; os_name == 'posix'\r\n"),
            ("more/base.txt", "--requirement=../requirements.txt\n-c pins.txt\nmcp<2\na @ git+https://git.example/a@v1#subdirectory=b"),
            ("more/pins.txt", "six==1.16.0 --hash=sha256:ab"),
            ("own/setup.py", ""),
        ]).unwrap();
        assert_eq!(list.lines, ["mcp<2", "a @ git+https://git.example/a@v1#subdirectory=b"]);
        assert_eq!(list.constraints, ["six==1.16.0"]);
        assert_eq!(list.locals, [(top.clone(), "cli".into()), (top.join("own"), String::new())]);
        assert!(!list.is_locked && list.gap().is_none());
    }

    #[test]
    fn nothing_that_steers_pip_gets_through() {
        let hostile = [
            "--index-url http://a.example",
            "-f /home/mcp",
            "-r https://a.example/list.txt",
            "a @ https://a.example/${PIP_INDEX_URL}.whl",
            "a @ https://a.example/a.whl ; os_name == 'posix'\u{2028}b",
            "a @ file:///etc",
            "../",
            "a @ git+ssh://a.example/a",
            "a @ hg+https://a.example/a",
        ];
        let text = hostile.join("\n") + "\nsix==1.16.0 \\\n --hash=sha256:ab --global-option=x\n";
        let (mut list, _) = read(&[("requirements.txt", &text)]).unwrap();
        assert_eq!(list.skipped, hostile);
        assert_eq!(
            (&list.lines[..], list.is_locked),
            (&["six==1.16.0 --hash=sha256:ab".to_owned()][..], true)
        );
        list.unlock();
        assert_eq!(list.lines, ["six"]);
    }

    #[test]
    fn a_list_that_is_missing_or_outside_the_project_is_an_error() {
        for name in ["gone.txt", "/etc/os-release"] {
            let gap = read(&[("requirements.txt", &format!("-r {name}"))]).unwrap_err();
            assert!(gap.blocking && gap.message.contains(name), "{}", gap.message);
        }
    }
}
