//! What can be scanned.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Part;
use mcpgate_model::{Server, UsageError};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::image::Image;
use crate::manifest::repository_root;
use crate::package::{Package, Registry};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// With symbolic links resolved.
    Folder(PathBuf),
    Package(Package),
    Image(Image),
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, UsageError> {
        match text.split_once(':') {
            Some(("npm", spec)) => Package::parse(Registry::Npm, spec).map(Self::Package),
            Some(("pypi", spec)) => Package::parse(Registry::Pypi, spec).map(Self::Package),
            _ if Image::is_named_by(text) => Image::parse(text).map(Self::Image),
            _ => folder(text).map(Self::Folder),
        }
    }

    /// The release that `--base` names: a version, a tag or a whole target. `None` for a folder.
    pub fn release(&self, base: &str) -> Option<Result<Self, UsageError>> {
        let is_whole =
            base.starts_with("npm:") || base.starts_with("pypi:") || Image::is_named_by(base);
        Some(match self {
            Self::Folder(_) => return None,
            _ if is_whole => Self::parse(base),
            Self::Package(package) => package.at(base).map(Self::Package),
            Self::Image(image) => image.at(base).map(Self::Image),
        })
    }
}

/// Where a server is, and what a report calls it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub key: String,
    name: String,
    /// As the user would type it.
    pub target: String,
    root: String,
    /// The scanned folder, which may also hold other servers and code that they share.
    pub top: PathBuf,
    pub part: Part,
}

impl Place {
    pub fn of(target: &Target, as_given: &str) -> Self {
        match target {
            Target::Folder(folder) => Self::beneath(folder, as_given, Part::default()),
            Target::Package(package) => Self {
                key: package.name.clone(),
                name: package.name.clone(),
                target: package.to_string(),
                ..Self::default()
            },
            Target::Image(image) => Self {
                key: image.key(),
                name: image.key(),
                target: image.to_string(),
                ..Self::default()
            },
        }
    }

    pub fn beneath(top: &Path, as_given: &str, part: Part) -> Self {
        let here = std::env::current_dir().ok().filter(|here| top.starts_with(here));
        let outermost = repository_root(top).or(here.as_deref()).unwrap_or(top);
        let relative = top.strip_prefix(outermost).unwrap_or(Path::new(""));
        let inner = files::slashed(&part.folder);
        Self {
            key: Self::key_of(&relative.join(&part.folder)),
            name: top.join(&part.folder).file_name().unwrap_or_default().to_string_lossy().into(),
            target: match (as_given.trim_end_matches('/'), inner.as_str()) {
                (_, "") => as_given.to_owned(),
                (".", _) => inner,
                (given, _) => format!("{given}/{inner}"),
            },
            root: relative.iter().map(|name| format!("{}/", name.display())).collect(),
            top: top.to_owned(),
            part,
        }
    }

    /// For an entry of a client's config, which has its own key and root.
    pub fn of_entry(target: String, top: PathBuf) -> Self {
        Self { target, top, ..Self::default() }
    }

    /// The same server, seen from a folder above the scanned one.
    pub fn within(self, outer: &Path) -> Self {
        let part = self.part.beneath(self.top.strip_prefix(outer).unwrap_or(Path::new("")));
        let Self { root, top, part, .. } = Self::beneath(outer, "", part);
        Self { root, top, part, ..self }
    }

    /// A folder's key is its place in the repository, so that ids are the same in every checkout.
    pub fn key_of(folder: &Path) -> String {
        match files::slashed(folder).trim_end_matches('/') {
            "" => ".".to_owned(),
            key => key.to_owned(),
        }
    }

    /// A server of which nothing else is known yet.
    pub fn server(&self) -> Server {
        let server = Server::new(&self.key, &self.target);
        Server { name: self.name.clone(), root: self.root.clone(), ..server }
    }
}

fn folder(text: &str) -> Result<PathBuf, UsageError> {
    const KINDS: &str = "a target is a folder, `npm:NAME@VERSION`, `pypi:NAME==VERSION`, `oci:NAME:TAG`, a saved image, a saved tool list, a client's config or an http(s) URL";
    let path = Path::new(text)
        .canonicalize()
        .map_err(|error| UsageError(format!("cannot open `{text}`: {error}; {KINDS}")))?;
    if !path.is_dir() {
        return Err(UsageError(format!(
            "`{text}` is neither a folder nor a regular file; {KINDS}"
        )));
    }
    path.read_dir().map_err(|error| UsageError(format!("cannot read `{text}`: {error}")))?;
    if files::holds_home(&path) {
        return Err(UsageError(format!(
            "`{text}` holds your home folder, which no server may see; name the server's own folder"
        )));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_targets_round_trip() {
        for text in
            ["npm:demo", "npm:demo@1.2.3", "npm:@scope/demo@1.2.3-rc.1", "pypi:a.b-c[cli,x]==1.0"]
        {
            let Target::Package(package) = Target::parse(text).unwrap() else { panic!("{text}") };
            assert_eq!(package.to_string(), text);
        }
    }

    #[test]
    fn a_base_is_another_release_of_the_same_target() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (target, base, expected) in [
            ("npm:@scope/demo@2.0.0", "1.9.0", "npm:@scope/demo@1.9.0".to_owned()),
            ("pypi:demo[cli]", "1.9", "pypi:demo[cli]==1.9".into()),
            ("npm:demo", "npm:older@1.0.0", "npm:older@1.0.0".into()),
            ("oci:localhost:5000/demo:2", "1", "oci:localhost:5000/demo:1".into()),
            ("oci:localhost:5000/demo", &digest, format!("oci:localhost:5000/demo@{digest}")),
        ] {
            let release = Target::parse(target).unwrap().release(base).unwrap().unwrap();
            assert_eq!(Place::of(&release, "").target, expected);
        }
        for target in ["npm:demo", "oci:images.example/demo"] {
            assert!(Target::parse(target).unwrap().release("origin/main~1").unwrap().is_err());
        }
    }

    #[test]
    fn what_would_steer_the_installer_is_refused() {
        for text in [
            "npm:",
            "npm:--global",
            "npm:../x",
            "npm:a/b",
            "npm:a@file:/x",
            "pypi:-r x",
            "pypi:a @ file:///x",
            "pypi:a>=1",
        ] {
            assert!(Target::parse(text).unwrap_err().0.contains("is not a package name"), "{text}");
        }
    }
}
