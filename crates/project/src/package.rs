//! A release on npm or PyPI.

use std::fmt;

use mcpgate_model::UsageError;
use pep508_rs::{PackageName, Requirement, VersionOrUrl};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Registry {
    Npm,
    Pypi,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub registry: Registry,
    pub name: String,
    /// For PyPI, `[extra,...]` or nothing.
    pub(crate) extras: String,
    /// An exact version, a tag or, from a client's config, a range. `None` is the latest.
    pub version: Option<String>,
    /// Which of its executables a client's config names.
    pub executable: Option<String>,
}

impl Package {
    /// Takes only a name and a version. A path, URL or option would make the installer do more.
    pub(crate) fn parse(registry: Registry, spec: &str) -> Result<Self, UsageError> {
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
            return Err(UsageError(format!(
                "`{spec}` is not a package name with one version; write `{form}`"
            )));
        }
        let version = version.filter(|version| *version != "latest").map(str::to_owned);
        let (name, extras) = (name.to_owned(), extras.to_owned());
        Ok(Self { registry, name, extras, version, executable: None })
    }

    pub(crate) fn at(&self, version: &str) -> Result<Self, UsageError> {
        let other = Self::parse(self.registry, &format!("{}{}@{version}", self.name, self.extras))?;
        Ok(Self { version: other.version, ..self.clone() })
    }

    /// As `npx` and `uvx` take it, which is also with a range.
    pub fn of_launcher(registry: Registry, spec: &str, executable: Option<String>) -> Option<Self> {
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
    pub fn is_exact(&self) -> bool {
        self.version.as_deref().is_some_and(|version| {
            let is_range = version.contains(['<', '>', '=', '~', '^', '*', '|', ' ']);
            let is_whole = version.split('.').count() >= 3 && !version.contains(".x");
            !is_range && (self.registry == Registry::Pypi || is_whole)
        })
    }

    /// As the installer takes it.
    pub fn requirement(&self) -> String {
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

/// Whether it is only a name and versions. A path or a URL would have the installer run a build.
pub fn is_plain_requirement(text: &str, is_npm: bool) -> bool {
    let is_archive = |name: &str| {
        [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"].iter().any(|it| name.ends_with(it))
    };
    if !is_npm {
        let is_plain = |parsed: Requirement<Url>| {
            let written = text.get(..parsed.name.as_ref().len());
            !matches!(parsed.version_or_url, Some(VersionOrUrl::Url(_)))
                && !written.is_some_and(is_archive)
        };
        return !text.contains('\n') && text.parse().is_ok_and(is_plain);
    }
    let unscoped = text.strip_prefix('@').and_then(|scoped| scoped.split_once('/'));
    let rest = unscoped.map_or(text, |(_, rest)| rest);
    rest.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && !rest.split(['<', '>', '=', '!', '~', ';', '[', ' ']).next().is_some_and(is_archive)
        && !rest.contains(['/', '\\', ':', '\n'])
}

/// Whether two names are those of one package on PyPI.
pub(crate) fn is_same_python_package(left: &str, right: &str) -> bool {
    left.parse::<PackageName>().is_ok_and(|left| right.parse().is_ok_and(|right| left == right))
}

/// Whether a line of requirements asks for the package.
pub(crate) fn requires(line: &str, package: &str) -> bool {
    let requirement = line.split(" #").next().and_then(|it| it.split(" --").next()).unwrap_or(line);
    let parsed = requirement.trim_end_matches('\\').parse::<Requirement<Url>>();
    parsed.is_ok_and(|it| is_same_python_package(it.name.as_ref(), package))
}

#[cfg(test)]
mod tests {
    use super::is_plain_requirement;

    #[test]
    fn only_names_and_versions_are_plain() {
        for pin in ["mcp<2", "mcp[cli]>=1.2,<2", "tomli; python_version < '3.11'"] {
            assert!(is_plain_requirement(pin, false), "{pin}");
        }
        assert!(is_plain_requirement("@scope/name@^1", true));
        for pin in [
            ".",
            "-e .",
            "./vendor",
            "a @ file:///x",
            "git+ssh://x",
            "evil.tar.gz",
            "--index-url=x",
            "",
        ] {
            assert!(!is_plain_requirement(pin, false), "{pin}");
        }
    }
}
