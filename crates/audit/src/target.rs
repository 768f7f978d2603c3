//! What can be scanned.

use std::fmt;
use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Part;
use mcpgate_model::Server;
use serde::{Deserialize, Serialize};

use crate::install::is_plain_requirement;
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
    /// An exact version, a tag or, from a client's config, a range. `None` is the latest.
    pub(crate) version: Option<String>,
    /// Which of its executables a client's config names.
    pub(crate) executable: Option<String>,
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

    /// For an entry of a client's config, which has its own key and root.
    pub(crate) fn of_entry(target: String, top: PathBuf) -> Self {
        Self { target, top, ..Self::default() }
    }

    /// The same server, seen from a folder above the scanned one.
    pub(crate) fn within(self, outer: &Path) -> Self {
        let part = self.part.beneath(self.top.strip_prefix(outer).unwrap_or(Path::new("")));
        let Self { root, top, part, .. } = Self::beneath(outer, "", part);
        Self { root, top, part, ..self }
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
    const KINDS: &str = "a target is a folder, `npm:NAME@VERSION`, `pypi:NAME==VERSION`, a saved tool list, a client's config or an http(s) URL";
    let path = Path::new(text)
        .canonicalize()
        .map_err(|error| Error(format!("cannot open `{text}`: {error}; {KINDS}")))?;
    if !path.is_dir() {
        return Err(Error(format!("`{text}` is neither a folder nor a regular file; {KINDS}")));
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
        let (name, extras) = (name.to_owned(), extras.to_owned());
        Ok(Self { registry, name, extras, version, executable: None })
    }

    /// As `npx` and `uvx` take it, which is also with a range.
    pub(crate) fn of_launcher(
        registry: Registry,
        spec: &str,
        executable: Option<String>,
    ) -> Option<Self> {
        let ranged = || {
            let (name, range) = match registry {
                Registry::Npm => spec.rsplit_once('@')?,
                Registry::Pypi => spec.split_at(spec.find(['<', '>', '=', '!', '~'])?),
            };
            let is_plain = |it: char| it.is_ascii_alphanumeric() || "<>=!~^*|,.+- ".contains(it);
            let package = Self::parse(registry, name.trim()).ok()?;
            range.chars().all(is_plain).then(|| Self { version: Some(range.into()), ..package })
        };
        let package = Self::parse(registry, spec).ok().or_else(ranged)?;
        let is_plain = is_plain_requirement(&package.requirement(), registry == Registry::Npm);
        let is_archive = [".tgz", ".tar", ".gz"].iter().any(|ending| spec.ends_with(ending));
        (is_plain && !is_archive).then_some(Self { executable, ..package })
    }

    /// Whether it means the same release tomorrow, and so can be cached.
    pub(crate) fn is_exact(&self) -> bool {
        self.version.as_deref().is_some_and(|version| {
            let is_range = version.contains(['<', '>', '=', '~', '^', '*', '|', ' ']);
            let is_whole = version.split('.').count() >= 3 && !version.contains(".x");
            !is_range && (self.registry == Registry::Pypi || is_whole)
        })
    }

    /// As the installer takes it.
    pub(crate) fn requirement(&self) -> String {
        let version = self.version.as_ref().map(|version| match self.registry {
            Registry::Npm => format!("@{version}"),
            Registry::Pypi if version.starts_with(char::is_alphanumeric) => format!("=={version}"),
            Registry::Pypi => version.clone(),
        });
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
