//! The packages that a bundler copied into a file, by the comment that it puts before each module.

use regex::regex;

use super::{File, Project, Site};
use crate::ir::{Name, name};

const PACKAGES: &str = "node_modules/";

/// Where a module starts, and its package unless it is the project's own.
pub(super) type Module = (u32, Option<Name>);

impl Project {
    pub(crate) fn bundled_package(&self, site: Site) -> Option<Name> {
        let file = self.file(site.file);
        let modules = file.modules.get_or_init(|| file.find_modules());
        modules[..modules.partition_point(|(start, _)| *start <= site.span.start)].last()?.1
    }
}

impl File {
    fn find_modules(&self) -> Vec<Module> {
        if self.is_dependency || !self.text.contains(PACKAGES) {
            return Vec::new();
        }
        let comments = regex!(r"(?mR)^[ \t]*//(#region \S+|#endregion| \S+\.[cm]?[jt]sx?)$");
        let module = |comment: regex::Match| {
            let path = comment.as_str().rsplit_once(PACKAGES).map(|(_, path)| path);
            (comment.start() as u32, path.map(|path| name(self.language.package(path))))
        };
        comments.find_iter(&self.text).map(module).collect()
    }
}
