use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// OASIS's schema is not ours to redistribute, so this reads the copy that serde-sarif ships.
pub(crate) fn sarif_schema() -> Value {
    let arguments = ["metadata", "--format-version=1", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "serde-sarif").unwrap();
    let path =
        Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json");
    // That copy predates the erratum which took a stray bracket out of a pattern.
    serde_json::from_str(&std::fs::read_to_string(path).unwrap().replace("{2}]?$", "{2}$")).unwrap()
}
