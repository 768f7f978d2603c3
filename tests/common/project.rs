use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::repository;

/// What the Python example needs, so that one cached install serves it and every fixture.
const PYTHON_SDK: &str = "mcp==2.4.1\nhatchling==1.33.0\n";

pub(crate) fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/fixtures").join(name)).unwrap()
}

/// A temporary folder that any user can read.
pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("e2e-").tempdir().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    /// A fixture as `server.py`, with `wire.py` in place of the SDK.
    pub(crate) fn on_wire(name: &str) -> Self {
        let source = fixture(name)
            .replace("from mcp.server ", "from wire ")
            .replace("from mcp.types ", "from wire ");
        Self::empty().with("server.py", &source).with("wire.py", &fixture("wire.py"))
    }

    /// A fixture as `server.py`, on the official Python SDK.
    pub(crate) fn on_sdk(name: &str) -> Self {
        Self::source_on_sdk("server.py", &fixture(name))
    }

    /// Each line keeps its number. The examples cover the SDK without `quick_start.py`.
    pub(crate) fn source_on_sdk(file: &str, source: &str) -> Self {
        let source = source.replacen("from mcp.", "import quick_start; from mcp.", 1);
        Self::for_sdk().with(file, &source).with("quick_start.py", &fixture("quick_start.py"))
    }

    /// A folder for `PYTHONPATH`, with `wire.py` under the SDK's name.
    pub(crate) fn sdk_stand_in() -> Self {
        Self::empty().with("mcp/__init__.py", "").with("mcp/server.py", &fixture("wire.py"))
    }

    /// `server.py`, which is read as if on the SDK, and runs on `wire.py` from a folder that is not read.
    pub(crate) fn on_stand_in(source: &str) -> Self {
        let alias = "import sys, wire\nsys.modules['mcp'] = sys.modules['mcp.server'] = wire\n";
        let config = "# Ours.\ncommand = 'python3 server.py'\nenv.PYTHONPATH = '.sdk'\n";
        Self::empty()
            .with("server.py", &source.replace("from wire ", "from mcp.server "))
            .with(".sdk/sitecustomize.py", alias)
            .with(".sdk/wire.py", &fixture("wire.py"))
            .with("mcpgate.toml", config)
    }

    pub(crate) fn for_sdk() -> Self {
        Self::empty().with("requirements.txt", PYTHON_SDK)
    }

    pub(crate) fn with(self, name: &str, text: &str) -> Self {
        let file = self.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        self
    }

    pub(crate) fn with_program(self, name: &str, script: &str) -> Self {
        let project = self.with(name, script);
        fs::set_permissions(project.join(name), Permissions::from_mode(0o755)).unwrap();
        project
    }

    pub(crate) fn with_link(self, name: &str, target: &str) -> Self {
        symlink(target, self.join(name)).unwrap();
        self
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// A file's absolute path, to pass as an argument.
    pub(crate) fn file(&self, name: &str) -> String {
        self.join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.join(name)).unwrap()
    }

    pub(crate) fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = walkdir::WalkDir::new(self.path()).into_iter().map(Result::unwrap);
        entries
            .map(|entry| (entry.path().into(), fs::read(entry.path()).unwrap_or_default()))
            .collect()
    }
}
