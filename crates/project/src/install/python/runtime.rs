//! The Python that a package asks for.

use std::fmt;
use std::path::Path;

use mcpgate_model::{Gap, GapCode, Progress};
use mcpgate_sandbox::MountMode;
use pep508_rs::pep440_rs::{self, VersionSpecifiers};
use regex::regex;

use super::pip::Pip;
use super::uv;
use crate::install::interpreter::{self, Interpreter, Version, dotted};
use crate::install::node::is_in;
use crate::install::step::{Failed, Step};
use crate::install::user::PIP;
use crate::runtime::Runtimes;
use crate::{cache, files};

const MANAGED_FOLDER: &str = "/srv/python";

#[derive(Default)]
pub(super) struct Wanted {
    /// As `requires-python` has it.
    pub(super) required: String,
    /// As Poetry has it, which is how npm writes a range but for the commas.
    pub(super) range: String,
    /// The text of `.python-version`.
    pub(super) preferred: String,
}

impl Wanted {
    fn allows(&self, version: Version) -> bool {
        let specifiers = self.required.parse::<VersionSpecifiers>().ok();
        specifiers.is_none_or(|it| it.contains(&pep440_rs::Version::new(version)))
            && is_in(&self.range.replace(',', " "), &dotted(version))
    }

    /// Only the minor version counts, since packages are built for that. One that the manifest
    /// rules out is a leftover.
    fn preferred(&self) -> Option<u64> {
        let named = regex!(r"(?m)^\s*(?:cpython[-@]|python)?3\.(\d+)").captures(&self.preferred)?;
        let minor = named[1].parse().ok()?;
        [0, 99].iter().any(|&patch| self.allows([3, minor, patch])).then_some(minor)
    }

    pub(super) fn suits(&self, version: Version) -> bool {
        self.allows(version) && self.preferred().is_none_or(|minor| version[..2] == [3, minor])
    }

    /// The oldest minor version that would do, for which there are the most wheels.
    fn to_install(&self) -> Option<String> {
        let mut minors = (10..100).chain((7..10).rev());
        Some(format!("3.{}", minors.find(|&minor| self.suits([3, minor, 99]))?))
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.preferred() {
            Some(minor) => write!(formatter, "3.{minor}"),
            None if self.required.is_empty() && self.range.is_empty() => formatter.write_str("3"),
            None => {
                write!(formatter, "{:.100}", format!("{} {}", self.required, self.range).trim())
            }
        }
    }
}

/// The machine's own if one suits, else one that uv downloads. The gap tells of a `.python-version`
/// that could not be obeyed.
pub(super) async fn choose(
    wanted: &Wanted,
    progress: Progress<'_>,
) -> Result<(Interpreter, Option<Gap>), Gap> {
    let found = interpreter::on_this_machine("Python", "python3", |it| wanted.suits(it)).await?;
    if let Some(python) = found.iter().find(|it| wanted.suits(it.version)) {
        return Ok((python.clone(), None));
    }
    let version = wanted.to_install();
    if let Some(version) = &version {
        match managed(version, found.first(), progress).await {
            Ok(Some(python)) if wanted.suits(python.version) => return Ok((python, None)),
            Ok(_) => {}
            Err(failed) => tracing::debug!(failed.gap.message, "uv got no Python"),
        }
    }
    let remedy = version.map_or("no release of Python is in that range".to_owned(), |it| {
        format!(
            "install Python {it}, for example with `uv python install {it}` or `pyenv install {it}`"
        )
    });
    let lack = format!(
        "it asks for Python {wanted}, this machine has {}, and uv could not download one",
        interpreter::listed(&found)
    );
    let Some(python) = found.into_iter().find(|it| wanted.allows(it.version)) else {
        return Err(Gap::new(GapCode::NoRuntime, format!("{lack}; {remedy}")));
    };
    let message = format!("{lack}, so {python} was used; {remedy}");
    Ok((python, Some(Gap::new(GapCode::RuntimeMismatch, message))))
}

async fn managed(
    version: &str,
    any: Option<&Interpreter>,
    progress: Progress<'_>,
) -> Result<Option<Interpreter>, Failed> {
    let key = vec!["managed Python".to_owned(), version.to_owned()];
    let installed = cache::entry(Some(key), async |folder| {
        let mut runtimes = Runtimes::default();
        let pip = any.map(|python| Pip::new(python, None, progress));
        let uv = uv::provide(pip.as_ref(), "", &mut runtimes).await?;
        let doing = format!("fetching Python {version} with uv");
        progress(&doing);
        let command = [
            &uv.program,
            "python",
            "install",
            "--no-bin",
            "--install-dir",
            MANAGED_FOLDER,
            version,
        ];
        let step = Step::fetch(&command, &runtimes, PIP).with(&[("UV_HTTP_RETRIES", "1")]);
        step.showing(folder, MANAGED_FOLDER, MountMode::Writable).run(&doing).await.map(drop)
    })
    .await?;
    let prefixes = files::children(installed.path().into()).filter(|it| !it.is_symlink());
    let file = prefixes.map(|it| it.join("bin/python3")).find(|file| Path::is_file(file));
    let Some(file) = file else { return Ok(None) };
    let mut runtimes = Runtimes::default();
    runtimes.hold(installed);
    Ok(Interpreter::at("Python", file, runtimes).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_asking_for_a_python_is_obeyed() {
        for (required, range, preferred, suits_eleven, to_install) in [
            ("", "", "", true, Some("3.10")),
            (">=3.12", "", "", false, Some("3.12")),
            (">= 3.9, <3.11", "", "", false, Some("3.10")),
            ("~=3.11.5", "", "", true, Some("3.11")),
            ("", "^3.12", "", false, Some("3.12")),
            ("", ">=3.10,<4.0", "", true, Some("3.10")),
            (">=3.10", "", "# ours\r\n3.13.2\r\n", false, Some("3.13")),
            (">=3.11", "", "3.9", true, Some("3.11")),
            ("", "", "my-environment", true, Some("3.10")),
            (">=4", "", "", false, None),
        ] {
            let wanted = Wanted {
                required: required.into(),
                range: range.into(),
                preferred: preferred.into(),
            };
            assert_eq!(wanted.suits([3, 11, 7]), suits_eleven, "{wanted}");
            assert_eq!(wanted.to_install().as_deref(), to_install, "{wanted}");
        }
    }
}
