//! Private keys. A key is one line, `mcpgate-private-key-v1:ID:SEED`, so that a CI secret holds it
//! as well as a file does.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{SECRET_KEY_LENGTH, Signer as _, SigningKey};
use ring::rand::{SecureRandom, SystemRandom};
use zeroize::Zeroizing;

use super::{Error, folder_of};

const MARK: &str = "mcpgate-private-key-v1:";
/// Buffers get this room at once, since one that grows leaves copies behind.
const MAX_KEY_BYTES: usize = 1024;
const MAX_ID_BYTES: usize = 100;

/// A private key and its id. The key is wiped when this is dropped.
pub struct Signer {
    id: String,
    key: SigningKey,
}

impl fmt::Debug for Signer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Signer").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Signer {
    /// Without an id, the key gets one from its fingerprint.
    pub fn generate(id: Option<&str>) -> Result<Self, Error> {
        if id.is_some_and(|id| !is_id(id)) {
            return Err(Error(format!(
                "a key's id is up to {MAX_ID_BYTES} letters, digits and any of . _ - @"
            )));
        }
        let mut seed = Zeroizing::new([0; SECRET_KEY_LENGTH]);
        let filled = SystemRandom::new().fill(&mut *seed);
        filled.map_err(|_| Error("the system gives no random numbers".into()))?;
        let key = SigningKey::from_bytes(&seed);
        let fingerprint = mcpgate_model::digest([key.verifying_key().as_bytes()]);
        Ok(Self { id: id.map_or_else(|| format!("key-{fingerprint:.16}"), str::to_owned), key })
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        // A CI secret is easily put where its file's name belongs.
        if path.to_string_lossy().contains(MARK) {
            return Err(Error("a key was given in place of its file's name".into()));
        }
        let failed = |cause: &dyn fmt::Display| {
            Error(format!("cannot use the key {}: {cause}", path.display()))
        };
        let bytes = read_private(path).map_err(|error| failed(&error))?;
        Self::parse(&bytes).map_err(|cause| failed(&cause))
    }

    /// `None` when the variable is not set.
    pub fn from_variable(name: &str) -> Result<Option<Self>, Error> {
        let Some(value) = std::env::var_os(name) else { return Ok(None) };
        let signer = Self::parse(&Zeroizing::new(value.into_encoded_bytes()));
        signer.map(Some).map_err(|cause| Error(format!("cannot use the key in {name}: {cause}")))
    }

    fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        // All of a key is visible ASCII. What else is there is a line end, a BOM or half of UTF-16.
        let mut line = Zeroizing::new(String::with_capacity(bytes.len()));
        line.extend(bytes.iter().copied().filter(u8::is_ascii_graphic).map(char::from));
        if line.is_empty() {
            return Err("it is empty");
        }
        let rest = line.strip_prefix(MARK).ok_or("it is not a key from `mcpgate attest keygen`")?;
        let damaged = "it is damaged";
        let (id, encoded) = rest.split_once(':').filter(|(id, _)| is_id(id)).ok_or(damaged)?;
        let mut seed = Zeroizing::new([0; SECRET_KEY_LENGTH]);
        match BASE64_STANDARD.decode_slice(encoded, &mut *seed) {
            Ok(SECRET_KEY_LENGTH) => Ok(Self { id: id.into(), key: SigningKey::from_bytes(&seed) }),
            _ => Err(damaged),
        }
    }

    /// The file appears whole, is private from its first byte, and replaces nothing.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let mut line = Zeroizing::new(String::with_capacity(MAX_KEY_BYTES));
        line.extend([MARK, &self.id, ":"]);
        BASE64_STANDARD.encode_string(self.key.as_bytes(), &mut line);
        line.push('\n');
        let write = || {
            let mut folder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            folder.recursive(true).create(folder_of(path))?;
            let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
            file.write_all(line.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error: io::Error| match error.kind() {
            ErrorKind::AlreadyExists if path.symlink_metadata().is_ok() => Error(format!(
                "{} exists, and a key is never overwritten; name another with `--key`, or add this one to a trust root with `mcpgate attest trust`",
                path.display()
            )),
            _ => Error(format!("cannot write the key {}: {error}", path.display())),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// In base64, as a trust root has it.
    pub(super) fn public_key(&self) -> String {
        BASE64_STANDARD.encode(self.key.verifying_key().as_bytes())
    }

    pub(super) fn sign(&self, message: &[u8]) -> String {
        BASE64_STANDARD.encode(self.key.sign(message).to_bytes())
    }
}

fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-@".contains(letter))
}

fn read_private(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let file = File::open(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
            return Err(io::Error::other("others have access to it; run `chmod 600` on it"));
        }
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_KEY_BYTES));
    file.take(MAX_KEY_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
