//! What an audit records for an attestation, and whether a saved report may be signed.

mod code;
mod eligibility;

use std::path::{Path, PathBuf};

use mcpgate_model::{Binding, Report, Server, Terms, Threshold};

pub use self::code::code_digest;
pub(crate) use self::code::files_digest;
use crate::prepare::manifest::Manifest;
use crate::settings::Settings;
use crate::target::Target;
use crate::{Error, Progress, saved};

/// The key of [`files_digest`] in a server's `digests`.
pub(crate) const FILES_DIGEST: &str = "files";

/// A server whose audit may be signed.
#[derive(Clone, Debug)]
pub struct Signable {
    /// From its package, its manifest or its folder: never the running server's own word.
    pub name: String,
    pub version: Option<String>,
    /// Where its files were found.
    pub target: String,
    pub binding: Binding,
}

/// Outside every project, so that it is neither committed nor shown to an audited server.
pub fn usual_key() -> Option<PathBuf> {
    let named =
        std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
    Some(folder.join("mcpgate").join("signing.key"))
}

pub(crate) fn terms(settings: &Settings, threshold: Threshold) -> Terms {
    let own_rules = settings.rule_texts.iter().map(|file| file.text.replace("\r\n", "\n"));
    let tools = settings.tools.iter();
    Terms {
        fail_on: threshold.to_string(),
        rules: mcpgate_model::digest(
            [env!("MCPGATE_RULES_DIGEST").into()].into_iter().chain(own_rules),
        ),
        allow: settings.allow.clone(),
        allow_by_tool: tools
            .filter_map(|(name, it)| Some((name.clone(), it.allow.clone()?)))
            .collect(),
    }
}

/// Checks a saved report, and that `code` (by default the audited target) is what it audited. The
/// inner error says why it may not be signed.
pub async fn signable(
    path: &Path,
    server: Option<&str>,
    code: Option<&str>,
    progress: Progress<'_>,
) -> Result<Result<Signable, String>, Error> {
    let report = saved::read(path)?;
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date().to_string();
    if let Err(objection) = eligibility::check_report(&report) {
        return Ok(Err(objection));
    }
    let server = chosen(&report, server)?;
    let mut binding = match eligibility::binding(&report, server, &today) {
        Ok(binding) => binding,
        Err(objection) => return Ok(Err(objection)),
    };
    if binding.code == mcpgate_model::digest([""; 0]) {
        return Ok(Err(
            "the folder holds none of the server's code, so there is nothing to bind; \
                       scan an installed server as `pypi:NAME==VERSION` or `npm:NAME@VERSION`"
                .into(),
        ));
    }
    let target = code.unwrap_or(&server.target);
    let hint = "if the audited code is elsewhere, name it with `--code`";
    let parsed = Target::parse(target).map_err(|error| Error(format!("{error}\n{hint}")))?;
    if code_digest(target, &binding.code, progress).await? != binding.code {
        return Ok(Err(format!(
            "the files of `{target}` are not those that were audited; scan again, or, {hint}"
        )));
    }
    let (name, version) = match parsed {
        Target::Folder(folder) => identity(&folder),
        Target::Package(package) => {
            binding.package = Some(package.to_string());
            (package.name, package.version)
        }
    };
    Ok(Ok(Signable { name, version, target: target.into(), binding }))
}

fn chosen<'a>(report: &'a Report, key: Option<&str>) -> Result<&'a Server, Error> {
    let is_meant = |server: &&Server| key.is_none_or(|key| server.key == key.trim_end_matches('/'));
    let keys: Vec<_> = report.servers.iter().map(|server| server.key.as_str()).collect();
    let keys = keys.join(", ");
    match (&report.servers.iter().filter(is_meant).collect::<Vec<_>>()[..], key) {
        ([server], _) => Ok(server),
        ([], Some(key)) => Err(Error(format!("the report has no server `{key}`; it has {keys}"))),
        (_, Some(key)) => Err(Error(format!("the report has `{key}` twice; scan that alone"))),
        (_, None) => {
            Err(Error(format!("choose one of the report's servers with `--server`: {keys}")))
        }
    }
}

fn identity(folder: &Path) -> (String, Option<String>) {
    let Manifest { package, pyproject, cargo, server, .. } = &Manifest::read(folder);
    let field = |name: &str| {
        let tables = [package, &pyproject["project"], &cargo["package"], server];
        let mut texts = tables.into_iter().filter_map(|table| table[name].as_str());
        texts.find(|text| !text.trim().is_empty()).map(str::to_owned)
    };
    let folder = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    (field("name").unwrap_or_else(folder), field("version"))
}
