//! Digests every file of the embedded rules, so that a report can say which rules judged it.

use std::error::Error;
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=rules");
    let mut hasher = Sha256::new();
    add("rules", &mut hasher)?;
    println!("cargo::rustc-env=MCPGATE_RULES_DIGEST={:x}", hasher.finalize());
    Ok(())
}

fn add(path: &str, hasher: &mut Sha256) -> Result<(), Box<dyn Error>> {
    if Path::new(path).is_file() {
        hasher.update(Sha256::digest(path));
        hasher.update(Sha256::digest(fs::read(path)?));
        return Ok(());
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(path)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names.iter().try_for_each(|name| add(&format!("{path}/{name}"), hasher))
}
