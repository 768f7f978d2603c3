//! Whether a saved report may be signed.

mod eligibility;

use std::path::Path;

use mcpgate_model::{Binding, Progress, Report, Server, UsageError};
use mcpgate_project::digest::code_digest;
use mcpgate_project::manifest::Manifest;
use mcpgate_project::target::Target;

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

/// Checks a saved report, and that `code` (by default the audited target) is what it audited. The
/// inner error says why it may not be signed.
pub async fn signable(
    report: &Report,
    server: Option<&str>,
    code: Option<&str>,
    progress: Progress<'_>,
) -> Result<Result<Signable, String>, UsageError> {
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date().to_string();
    if let Err(objection) = eligibility::check_report(report) {
        return Ok(Err(objection));
    }
    let server = chosen(report, server)?;
    let mut binding = match eligibility::binding(report, server, &today) {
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
    let parsed = Target::parse(target).map_err(|error| UsageError(format!("{error}\n{hint}")))?;
    if code_digest(target, &binding.code, progress).await? != binding.code {
        return Ok(Err(format!(
            "the files of `{target}` are not those that were audited; scan again, or, {hint}"
        )));
    }
    let (name, version) = match parsed {
        Target::Folder(folder) => identity(&folder),
        Target::Image(_) => return Err(UsageError(mcpgate_project::digest::NO_IMAGES.into())),
        Target::Package(package) => {
            binding.package = Some(package.to_string());
            (package.name, package.version)
        }
    };
    Ok(Ok(Signable { name, version, target: target.into(), binding }))
}

fn chosen<'a>(report: &'a Report, key: Option<&str>) -> Result<&'a Server, UsageError> {
    let is_meant = |server: &&Server| key.is_none_or(|key| server.key == key.trim_end_matches('/'));
    let keys: Vec<_> = report.servers.iter().map(|server| server.key.as_str()).collect();
    let keys = keys.join(", ");
    match (&report.servers.iter().filter(is_meant).collect::<Vec<_>>()[..], key) {
        ([server], _) => Ok(server),
        ([], Some(key)) => {
            Err(UsageError(format!("the report has no server `{key}`; it has {keys}")))
        }
        (_, Some(key)) => Err(UsageError(format!("the report has `{key}` twice; scan that alone"))),
        (_, None) => {
            Err(UsageError(format!("choose one of the report's servers with `--server`: {keys}")))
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
