//! A report's servers, each with what it can be deployed with.

use std::path::Path;

use mcpgate_model::{Deployment, Profile, Report, Server, UsageError};
use mcpgate_project::files;

use crate::derive;

/// Leaves room for a suffix within the 63 that Kubernetes allows.
const MAX_NAME_CHARS: usize = 48;

/// What a report's servers can be deployed with.
pub struct Hardening {
    pub servers: Vec<Hardened>,
    /// The keys of the servers whose code the audit did not have, such as remote ones.
    pub passed_over: Vec<String>,
}

pub struct Hardened {
    pub deployment: Deployment,
    pub server: Server,
}

/// `path` is where the report was read from.
pub fn harden(report: Report, path: &Path) -> Result<Hardening, UsageError> {
    let mut hardening = Hardening { servers: Vec::new(), passed_over: Vec::new() };
    for server in report.servers {
        let Some(usage) = &server.usage else {
            hardening.passed_over.push(server.key);
            continue;
        };
        let deployment = derive::deployment(name(&server, &hardening.servers), &server, usage)?;
        hardening.servers.push(Hardened { deployment, server });
    }
    if hardening.servers.is_empty() {
        return Err(UsageError(format!(
            "{} has no server whose code was audited, so there is nothing to confine; scan a folder or a package",
            path.display()
        )));
    }
    Ok(hardening)
}

/// It serves as a folder's name too, and so takes only letters and digits from the report.
fn name(server: &Server, earlier: &[Hardened]) -> String {
    let given = if server.key == "." { &server.name } else { &server.key }.to_ascii_lowercase();
    let words = given.split(|it: char| !it.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "mcp")).collect();
    let mut stem =
        format!("mcp-{}", if words.is_empty() { "server".into() } else { words.join("-") });
    stem.truncate(MAX_NAME_CHARS);
    let stem = stem.trim_end_matches('-');
    let names = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let mut free = names.filter(|name| earlier.iter().all(|it| it.deployment.name != *name));
    free.next().unwrap_or_default()
}

/// Reads a `profile.json`.
pub fn load_profile(path: &Path) -> Result<Profile, UsageError> {
    let name = path.display();
    let text = files::read_text(path)
        .map_err(|error| UsageError(format!("cannot read {name}: {error}")))?;
    let broken =
        |error| UsageError(format!("{name} is not a profile from `mcpgate harden`: {error}"));
    let value: serde_json::Value = serde_json::from_str(&text).map_err(broken)?;
    match value["profile_version"].as_u64() {
        Some(version) if version != u64::from(Profile::VERSION) => Err(UsageError(format!(
            "{name} has profile version {version}, and this mcpgate reads {}",
            Profile::VERSION
        ))),
        _ => serde_json::from_str(&text).map_err(broken),
    }
}
