//! What can be scanned.

use std::fmt;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Part;
use mcpgate_model::Server;
use serde::{Deserialize, Serialize};

use crate::prepare::manifest::repository_root;
use crate::{Error, files};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Target {
    /// With symbolic links resolved.
    Folder(PathBuf),
    Package(Package),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Registry {
    Npm,
    Pypi,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Package {
    pub(crate) registry: Registry,
    pub(crate) name: String,
    /// For PyPI, `[extra,...]` or nothing.
    pub(crate) extras: String,
    /// An exact version or, for npm, a tag. `None` is the latest.
    pub(crate) version: Option<String>,
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        match text.split_once(':') {
            Some(("npm", spec)) => Package::parse(Registry::Npm, spec).map(Self::Package),
            Some(("pypi", spec)) => Package::parse(Registry::Pypi, spec).map(Self::Package),
            _ => folder(text).map(Self::Folder),
        }
    }
}

/// Where a server is, and what a report calls it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) key: String,
    name: String,
    /// As the user would type it.
    pub(crate) target: String,
    root: String,
    /// The scanned folder, which may also hold other servers and code that they share.
    pub(crate) top: PathBuf,
    pub(crate) part: Part,
}

impl Place {
    pub(crate) fn of(target: &Target, as_given: &str) -> Self {
        match target {
            Target::Folder(folder) => Self::beneath(folder, as_given, Part::default()),
            Target::Package(package) => Self {
                key: package.name.clone(),
                name: package.name.clone(),
                target: package.to_string(),
                ..Self::default()
            },
        }
    }

    pub(crate) fn beneath(top: &Path, as_given: &str, part: Part) -> Self {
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

    /// A folder's key is its place in the repository, so that ids are the same in every checkout.
    pub(crate) fn key_of(folder: &Path) -> String {
        match files::slashed(folder).trim_end_matches('/') {
            "" => ".".to_owned(),
            key => key.to_owned(),
        }
    }

    /// A server of which nothing else is known yet.
    pub(crate) fn server(&self) -> Server {
        let server = Server::new(&self.key, &self.target);
        Server { name: self.name.clone(), root: self.root.clone(), ..server }
    }
}

fn folder(text: &str) -> Result<PathBuf, Error> {
    const KINDS: &str = "a target is a folder, `npm:NAME@VERSION` or `pypi:NAME==VERSION`";
    let path = Path::new(text)
        .canonicalize()
        .map_err(|error| Error(format!("cannot open `{text}`: {error}; {KINDS}")))?;
    if !path.is_dir() {
        return Err(Error(format!("`{text}` is not a folder; {KINDS}")));
    }
    path.read_dir().map_err(|error| Error(format!("cannot read `{text}`: {error}")))?;
    if files::holds_home(&path) {
        return Err(Error(format!(
            "`{text}` holds your home folder, which no server may see; name the server's own folder"
        )));
    }
    Ok(path)
}

impl Package {
    /// Takes only a name and a version. A path, URL or option would make the installer do more.
    pub(crate) fn parse(registry: Registry, spec: &str) -> Result<Self, Error> {
        let (name, version) = match registry {
            Registry::Npm => spec.rsplit_once('@').filter(|(name, _)| !name.is_empty()),
            Registry::Pypi => spec.split_once("==").or_else(|| spec.split_once('@')),
        }
        .map_or((spec, None), |(name, version)| (name, Some(version)));
        let (name, extras) = name
            .split_at(name.find('[').filter(|_| registry == Registry::Pypi).unwrap_or(name.len()));

        let is_word = |text: &str, also: &str| {
            text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
                && text
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || also.contains(letter))
        };
        let is_name = match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
            Some((scope, name)) => {
                registry == Registry::Npm && is_word(scope, "._-") && is_word(name, "._-")
            }
            None => is_word(name, "._-"),
        };
        let has_extras =
            |list: &str| list.strip_suffix(']').is_some_and(|list| is_word(list, "._-,"));
        if !is_name
            || !version.is_none_or(|version| is_word(version, ".+!_-"))
            || !extras.strip_prefix('[').is_none_or(has_extras)
        {
            let form =
                if registry == Registry::Npm { "npm:NAME@VERSION" } else { "pypi:NAME==VERSION" };
            return Err(Error(format!(
                "`{spec}` is not a package name with one version; write `{form}`"
            )));
        }
        let version = version.filter(|version| *version != "latest").map(str::to_owned);
        Ok(Self { registry, name: name.to_owned(), extras: extras.to_owned(), version })
    }

    /// Whether it means the same release tomorrow, and so can be cached.
    pub(crate) fn is_exact(&self) -> bool {
        self.version.as_deref().is_some_and(|version| {
            self.registry == Registry::Pypi
                || version.split('.').count() >= 3 && !version.contains(".x")
        })
    }

    /// As the installer takes it.
    pub(crate) fn requirement(&self) -> String {
        let separator = if self.registry == Registry::Npm { "@" } else { "==" };
        let version = self.version.as_ref().map(|version| format!("{separator}{version}"));
        format!("{}{}{}", self.name, self.extras, version.unwrap_or_default())
    }
}

impl fmt::Display for Package {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registry = if self.registry == Registry::Npm { "npm" } else { "pypi" };
        write!(formatter, "{registry}:{}", self.requirement())
    }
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
