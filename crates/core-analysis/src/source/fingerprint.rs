//! Digests of a project.

use std::collections::BTreeMap;

use super::{File, Project};

impl Project {
    /// Of the paths and bytes of the server's own files.
    pub(crate) fn digest(&self) -> String {
        let own = self.files.iter().filter(|file| !file.is_blank() && !file.is_dependency);
        mcpgate_model::digest(own.flat_map(|file| [&file.path, &file.digest]))
    }

    /// Of all that the engine can learn from it. Every field is named here, so that a new one cannot
    /// be forgotten.
    pub(crate) fn fingerprint(&self) -> String {
        let Self {
            files,
            entry_files,
            unlisted,
            gaps,
            keys,
            imports,
            others,
            bytes,
            namespaces: _,
        } = self;
        let (keys, imports) = (BTreeMap::from_iter(keys), BTreeMap::from_iter(imports));
        let links = format!("{:?}", (entry_files, unlisted, gaps, keys, imports, others, bytes));
        mcpgate_model::digest(files.iter().map(File::fingerprint).chain([links]))
    }
}

impl File {
    fn fingerprint(&self) -> String {
        let Self {
            path,
            text,
            language,
            namespace,
            is_dependency,
            obstacle,
            missing,
            imports,
            // These follow from the others.
            unit: _,
            key: _,
            digest: _,
            line_starts: _,
            modules: _,
            secrets: _,
        } = self;
        let rest = (language, namespace, is_dependency, obstacle, missing, imports);
        mcpgate_model::digest([path, text, &format!("{rest:?}")])
    }
}
