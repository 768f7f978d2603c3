//! `attest keygen` and `attest trust`, and where a private key is looked for.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use jiff::Timestamp;
use mcpgate_guard::attestation::{Enrolment, Grant, KEY_VARIABLE, Level, Signer, parse_time};
use mcpgate_project::files::usual_key;
use mcpgate_reporter::plain;

use crate::Status;
use crate::console::{self, print};

pub(super) const TRUST_ROOT: &str = "trust-root.json";

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Make a private key, and add its public half to a trust root, which is made if need be
    Keygen {
        /// The file to make [default: ~/.config/mcpgate/signing.key]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        /// What documents and trust roots call the key [default: from its fingerprint]
        #[arg(long, value_name = "ID")]
        key_id: Option<String>,
        #[command(flatten)]
        trust: Permission,
    },
    /// Add a key that you have to a trust root, which is made if need be
    Trust {
        #[command(flatten)]
        key: KeyChoice,
        #[command(flatten)]
        trust: Permission,
    },
}

#[derive(Args)]
pub(super) struct Permission {
    /// The public file that hosts verify against
    #[arg(long, value_name = "FILE", default_value = TRUST_ROOT)]
    trust_root: PathBuf,
    /// A level of a new trust root; repeatable [default: public=0, internal=10, confidential=20,
    /// secret=30]
    #[arg(long = "level", value_name = "NAME=RANK[,ALIAS...]", value_parser = level)]
    levels: Vec<Level>,
    /// A level that the key may sign for; repeatable [default: all]
    #[arg(long = "approve", value_name = "LEVEL", value_delimiter = ',')]
    approved: Vec<String>,
    /// From when the key and all that it signed are rejected, such as 2027-12-31 [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    not_after: Option<Timestamp>,
}

#[derive(Args)]
pub(super) struct KeyChoice {
    /// The private key's file [default: the key in MCPGATE_SIGNING_KEY, else
    /// ~/.config/mcpgate/signing.key]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl KeyChoice {
    pub(super) fn load(&self) -> Result<Signer, String> {
        if let Some(path) = &self.key {
            return Signer::load(path).map_err(|error| error.to_string());
        }
        if let Some(signer) = Signer::from_variable(KEY_VARIABLE).map_err(|it| it.to_string())? {
            return Ok(signer);
        }
        let path = usual_key().filter(|path| path.exists()).ok_or_else(|| {
            format!(
                "there is no key: make one with `mcpgate attest keygen`, name one with `--key`, or put one in {KEY_VARIABLE}"
            )
        })?;
        Signer::load(&path).map_err(|error| error.to_string())
    }

    pub(super) fn warn_if_inside(&self, target: &str) {
        let key = self.key.as_ref().and_then(|path| path.canonicalize().ok());
        if key
            .zip(Path::new(target).canonicalize().ok())
            .is_some_and(|(key, it)| key.starts_with(it))
        {
            console::warn(
                "the key is in the server's folder, where the server can read it; move it out",
            );
        }
    }
}

fn level(text: &str) -> Result<Level, String> {
    let parse = || {
        let (name, rest) = text.split_once('=').filter(|(name, _)| !name.is_empty())?;
        let mut rest = rest.split(',').map(str::trim);
        let rank = rest.next()?.parse().ok()?;
        let aliases = rest.filter(|alias| !alias.is_empty()).map(str::to_owned).collect();
        Some(Level { name: name.into(), rank, aliases })
    };
    parse().ok_or_else(|| "write it as NAME=RANK, such as internal=10".into())
}

pub(super) fn run(verb: Verb) -> Result<Status, String> {
    let (signer, new_file, trust) = match verb {
        Verb::Keygen { key, key_id, trust } => {
            let path = key.or_else(usual_key).ok_or("there is no home folder; give `--key`")?;
            let signer = Signer::generate(key_id.as_deref()).map_err(|error| error.to_string())?;
            (signer, Some(path), trust)
        }
        Verb::Trust { key, trust } => (key.load()?, None, trust),
    };
    let Permission { trust_root, levels, approved, not_after } = trust;
    if let Some(end) = not_after.filter(|&end| end <= Timestamp::now()) {
        console::warn(&format!("{end} has passed, so the key is expired already"));
    }
    let enrolment = Enrolment::new(&trust_root, &signer, &Grant { levels, approved, not_after });
    let enrolment = enrolment.map_err(|error| error.to_string())?;
    if let Some(path) = &new_file {
        signer.save(path).map_err(|error| error.to_string())?;
        print(&plain(&format!("Wrote the private key to {}. Keep it secret.\n", path.display())))?;
    }
    enrolment.write().map_err(|error| format!("{error}; try again with `mcpgate attest trust`"))?;
    print(&plain(&format!(
        "{} now trusts {} to sign for: {}.\n",
        trust_root.display(),
        signer.id(),
        enrolment.approved.join(", ")
    )))?;
    Ok(Status::Pass)
}
