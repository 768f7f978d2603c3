//! Lists the rule files to embed, so that a new file needs no registration.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

const FOLDERS: [&str; 2] = ["catalog", "libraries"];

fn main() -> Result<(), Box<dyn Error>> {
    let rules = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("rules");
    let mut table = String::from("&[\n");
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed=rules/{folder}");
        let mut paths = Vec::new();
        for entry in fs::read_dir(rules.join(folder))? {
            paths.push(entry?.path());
        }
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        paths.sort();
        for path in paths {
            let name = format!("rules/{}", path.strip_prefix(&rules)?.display());
            writeln!(table, "({name:?}, include_str!({path:?})),")?;
        }
    }
    table.push(']');
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("embedded.rs"), table)?;
    Ok(())
}
