//! A container image as a target.

use std::fmt;
use std::path::{Path, PathBuf};

use mcpgate_model::UsageError;
use oci_client::Reference;
use serde::{Deserialize, Serialize};

const ARCHIVE_ENDINGS: [&str; 4] = [".tar", ".tar.gz", ".tgz", ".tar.zst"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// As the user would give it to `docker run`, or the path that they gave.
    name: String,
    /// Where its archive, or its folder in the OCI layout, really is. `None` for one in a registry.
    pub saved: Option<PathBuf>,
    /// In place of the image's own. Empty for none.
    pub entrypoint: Option<String>,
    /// Whether a client's config named it, which may not lead into the user's network.
    pub(crate) is_from_config: bool,
}

impl Image {
    /// Whether a target is meant as an image.
    pub fn is_named_by(target: &str) -> bool {
        let is_archive = ARCHIVE_ENDINGS.iter().any(|ending| target.ends_with(ending));
        target.starts_with("oci:") || is_archive && Path::new(target).is_file()
    }

    pub(crate) fn parse(target: &str) -> Result<Self, UsageError> {
        let name = target.strip_prefix("oci:").unwrap_or(target).trim_start_matches("//");
        let path = Path::new(name);
        let is_saved = path.is_file() || path.join("oci-layout").is_file();
        let is_path =
            name.starts_with(['.', '/']) || ARCHIVE_ENDINGS.iter().any(|it| name.ends_with(it));
        if !is_saved && (is_path || name.parse::<Reference>().is_err()) {
            return Err(UsageError(format!(
                "`{name}` is neither an image's name nor a saved image; write `oci:NAME:TAG`, `oci:NAME@sha256:DIGEST`, or the path of a file from `docker save`"
            )));
        }
        let saved = path.canonicalize().ok().filter(|_| is_saved);
        Ok(Self { name: name.into(), saved, entrypoint: None, is_from_config: false })
    }

    /// As `docker run` takes it, which is never a file.
    pub fn of_entry(name: &str, entrypoint: Option<String>) -> Option<Self> {
        name.parse::<Reference>().ok()?;
        Some(Self { name: name.into(), saved: None, entrypoint, is_from_config: true })
    }

    pub(crate) fn reference(&self) -> Option<Reference> {
        self.name.parse().ok().filter(|_| self.saved.is_none())
    }

    /// Without the tag or the digest, so that ids are the same in every release.
    pub(crate) fn key(&self) -> String {
        if let Some(path) = &self.saved {
            return path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        }
        let name = self.name.split('@').next().unwrap_or_default();
        name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |it| it.0).into()
    }

    /// The same image under another tag or digest.
    pub(crate) fn at(&self, version: &str) -> Result<Self, UsageError> {
        if self.saved.is_some() {
            let advice = "give another saved image, or `oci:NAME:TAG`";
            return Err(UsageError(format!("a saved image has no tag `{version}`; {advice}")));
        }
        let separator = if version.trim_start_matches('@').contains(':') { '@' } else { ':' };
        Self::parse(&format!("{}{separator}{}", self.key(), version.trim_start_matches('@')))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "oci:{}", self.name)
    }
}
