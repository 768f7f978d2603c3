//! The `harden` verb: writes the files that confine a report's servers, and tries them out.

mod folder;
mod verdict;

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use mcpgate_harden::hardening::{self, Hardened, Hardening, harden};
use mcpgate_reporter::{hardening_files, one_line, plain, saved};

use self::folder::File;
use crate::Status;
use crate::arguments::Launch;
use crate::console::print;
use crate::progress::with_progress;

const EXIT_CODES: &str = "Exit codes:
  0  the files were written, and with --verify the valid calls work as before
  1  the profile breaks a valid call, or the start
  2  bad usage or report, or a file is in the way
  3  the profile could not be verified";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
#[command(group(ArgGroup::new("work").args(["out", "verify"]).required(true).multiple(true)))]
pub(crate) struct Arguments {
    /// A report from `scan --format json`
    report: PathBuf,
    /// What to verify against [default: the audited target]
    #[arg(requires = "verify")]
    target: Option<String>,
    /// The folder to write to; a report with several servers gets a folder for each in it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the files that are there
    #[arg(long, requires = "out")]
    force: bool,
    /// Run the valid calls and the proofs again, in the jail and under the profile
    #[arg(long)]
    verify: bool,
    /// A profile.json that you have edited, to verify in place of the derived one
    #[arg(long, value_name = "FILE", requires = "verify", conflicts_with = "out")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

pub(crate) fn run(arguments: Arguments) -> Result<Status, String> {
    let Arguments { report, target, out, force, verify, profile, launch } = arguments;
    let mut hardening = harden(saved::read(&report)?, &report)?;
    if let Some(path) = &profile {
        adopt(&mut hardening.servers, path)?;
    }
    if target.is_some() && hardening.servers.len() > 1 {
        return Err("the report has several servers, so no one target can take their place".into());
    }
    if let Some(out) = &out {
        write(&hardening, out, force)?;
    }
    for key in &hardening.passed_over {
        print(&plain(&format!(
            "Passed over {}: the audit did not have its code.\n",
            one_line(key)
        )))?;
    }
    if !verify {
        return Ok(Status::Pass);
    }

    let request = launch.into_request(target.unwrap_or_default());
    let mut worst = mcpgate_model::Verdict::Pass;
    for server in &hardening.servers {
        let verification =
            with_progress(async |progress| mcpgate_audit::verify(server, &request, progress).await);
        let verification = verification.map_err(|error| error.to_string())?;
        let (verdict, text) = verdict::tell(&server.deployment.name, &verification);
        print(&plain(&text))?;
        worst = worst.max(verdict);
    }
    Ok(worst.into())
}

/// Keeps only the server that the profile is for, with that profile.
fn adopt(servers: &mut Vec<Hardened>, path: &Path) -> Result<(), String> {
    let profile = hardening::load_profile(path).map_err(|error| error.to_string())?;
    servers.retain(|server| server.deployment.profile.server == profile.server);
    servers.iter_mut().for_each(|server| server.deployment.profile = profile.clone());
    if servers.is_empty() {
        let (path, key) = (path.display(), &profile.server);
        return Err(format!("{path} is for the server `{key}`, which the report does not have"));
    }
    Ok(())
}

fn write(hardening: &Hardening, out: &Path, replaces: bool) -> Result<(), String> {
    let is_alone = hardening.servers.len() + hardening.passed_over.len() == 1;
    let (mut files, mut text) = (Vec::new(), String::new());
    for Hardened { deployment, .. } in &hardening.servers {
        let folder = if is_alone { out.to_owned() } else { out.join(&deployment.name) };
        let own = hardening_files(deployment);
        let names: Vec<_> = own.iter().map(|(name, _)| *name).collect();
        text += &format!("Wrote to {}: {}\n", folder.display(), names.join(", "));
        for risk in &deployment.risks {
            let colon = if risk.subjects.is_empty() { "" } else { ": " };
            let subjects = one_line(&risk.subjects.join(", "));
            text += &format!("  risk: {}{colon}{subjects}\n", risk.message);
        }
        files.extend(own.into_iter().map(|(name, text)| File { path: folder.join(name), text }));
    }
    folder::write_all(out, &files, replaces)?;
    print(&plain(&text))
}
