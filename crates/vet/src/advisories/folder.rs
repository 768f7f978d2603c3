//! Advisories on this machine: OSV's files, loose or in its `all.zip`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use mcpgate_model::{Component, decoded};
use mcpgate_project::files::MAX_TEXT_BYTES;
use walkdir::WalkDir;

use super::record::{Record, key};

/// By ecosystem and package.
#[derive(Debug, Default)]
pub(super) struct Folder(BTreeMap<(String, String), Vec<Arc<Record>>>);

impl Folder {
    /// A record that cannot be read could be the one that matters, so it is an error.
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let mut folder = Self::default();
        let walk = WalkDir::new(path).follow_links(true).into_iter();
        let is_shown = |it: &walkdir::DirEntry| {
            it.depth() == 0 || !it.file_name().to_string_lossy().starts_with('.')
        };
        for entry in walk.filter_entry(is_shown) {
            let file = entry.map_err(|error| error.to_string())?.into_path();
            folder.add_file(&file).map_err(|error| format!("{}: {error}", file.display()))?;
        }
        if folder.0.is_empty() {
            return Err(format!("`{}` holds no record of a package", path.display()));
        }
        Ok(folder)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Box<dyn Error>> {
        match path.extension().filter(|_| path.is_file()).and_then(|it| it.to_str()) {
            Some("json") => self.add(File::open(path)?),
            Some("zip") => {
                let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
                for at in 0..archive.len() {
                    let file = archive.by_index(at)?;
                    if file.name_raw().ends_with(b".json") {
                        self.add(file)?;
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, file: impl Read) -> Result<(), Box<dyn Error>> {
        let mut bytes = Vec::new();
        file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
        let record: Arc<Record> = Arc::new(serde_json::from_str(&decoded(&bytes))?);
        record.packages().for_each(|key| self.0.entry(key).or_default().push(record.clone()));
        Ok(())
    }

    pub(super) fn covers(&self, ecosystem: &str) -> bool {
        self.0.range(key(ecosystem, "")..).next().is_some_and(|((own, _), _)| own == ecosystem)
    }

    pub(super) fn about(&self, component: &Component) -> Vec<Arc<Record>> {
        let all = self.0.get(&key(&component.ecosystem, &component.name)).into_iter().flatten();
        all.filter(|record| record.affects(component)).cloned().collect()
    }
}
