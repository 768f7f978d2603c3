//! Lists and digests the rule files, so that a new one needs no registration.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

const SOURCE_RULES: [&str; 2] = ["rules/catalog/", "rules/libraries/"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=rules");
    let (mut hasher, mut table) = (Sha256::new(), String::from("&[\n"));
    for name in files("rules")? {
        hasher.update(Sha256::digest(&name));
        hasher.update(Sha256::digest(fs::read(&name)?));
        if name.ends_with(".toml") && SOURCE_RULES.iter().any(|folder| name.starts_with(folder)) {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {name:?})");
            writeln!(table, "({name:?}, include_str!({path})),")?;
        }
    }
    println!("cargo::rustc-env=MCPGATE_RULES_DIGEST={:x}", hasher.finalize());
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("source_rules.rs"), table + "]")?)
}

/// In order, and with forward slashes on every system.
fn files(path: &str) -> io::Result<Vec<String>> {
    if Path::new(path).is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(path)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    let inner = names.iter().map(|name| files(&format!("{path}/{name}")));
    Ok(inner.collect::<io::Result<Vec<_>>>()?.concat())
}
