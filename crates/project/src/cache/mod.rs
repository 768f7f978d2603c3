//! Where installs and analyses are kept. An entry appears whole, by a rename, or not at all.
//!
//! Whoever uses a folder holds a lock on it, which ends with their process. The root is locked
//! while a folder is made, taken into use or taken away.

mod analyses;
mod eviction;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mcpgate_model::{Gap, GapCode, ScriptRun};

pub use self::analyses::analyse;
use self::eviction::SCRATCH_PREFIX;
use crate::watched;

/// Changes when entries are laid out differently.
const LAYOUT: &str = "v1";
const NOTES_FILE: &str = "notes.json";
const LIMIT_VARIABLE: &str = "MCPGATE_CACHE_MIB";
const DEFAULT_MEBIBYTES: u32 = 2048;
/// How long an audit waits for another to make an entry, before it makes its own copy. The other may
/// be stuck, or be this one further up.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// A folder that is either in the cache, or is deleted when this is dropped.
pub struct Installed {
    path: PathBuf,
    cache: Cache,
    locks: Vec<File>,
    /// Those with which a [`noted_entry`] was made.
    pub(crate) gaps: Vec<Gap>,
}

impl Installed {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        self.locks.clear();
        // The next install tries again.
        let _ = eviction::trim(&self.cache.root, self.cache.limit);
    }
}

#[derive(Clone)]
struct Cache {
    root: PathBuf,
    /// In bytes.
    limit: u64,
}

pub fn cache_root() -> io::Result<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared =
        || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let root = variable("MCPGATE_CACHE_DIR").or_else(|| Some(shared()?.join("mcpgate")));
    let root = root.ok_or_else(|| io::Error::other("there is no home folder"))?.join(LAYOUT);
    let described = |error: io::Error| io::Error::other(format!("{}: {error}", root.display()));
    fs::create_dir_all(root.with_file_name("")).map_err(described)?;
    let mut folder = DirBuilder::new();
    // Private, because a build may leave a set-user-id file in it.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(&root).map_err(described)?;
    root.canonicalize()
}

fn unusable(error: io::Error) -> Gap {
    Gap::new(
        GapCode::InstallFailed,
        format!("the cache cannot be used: {error}; set MCPGATE_CACHE_DIR to a writable folder"),
    )
}

pub(crate) fn scratch() -> Result<Installed, Gap> {
    Cache::open()?.scratch().map_err(unusable)
}

/// The entry for `key`, which `fill` makes if need be. With no key it is made afresh and not kept.
pub async fn entry<E: From<Gap>>(
    key: Option<Vec<String>>,
    fill: impl AsyncFnOnce(&Path) -> Result<(), E>,
) -> Result<Installed, E> {
    Cache::open()?.entry(key, fill).await
}

/// Part of a key. With no lock file, other versions may be the newest tomorrow.
pub(crate) fn day_unless(is_fixed: bool) -> String {
    let day = (!is_fixed).then(|| jiff::Timestamp::now().as_second() / (24 * 60 * 60));
    format!("{day:?}")
}

/// An entry that keeps the gaps that `fill` gives, and what its install scripts did, so that a later
/// audit reports them too. Both lie outside the folder that is filled.
pub(crate) async fn noted_entry<E: From<Gap>>(
    key: Option<Vec<String>>,
    fill: impl AsyncFnOnce(&Path) -> Result<Vec<Gap>, E>,
) -> Result<Installed, E> {
    let key = key.map(|key| [vec![NOTES_FILE.into()], key].concat());
    let mut installed = entry(key, async |folder| {
        let files = folder.join("files");
        fs::create_dir(&files).map_err(unusable)?;
        let (gaps, runs) = watched::watching(fill(&files)).await;
        let gaps = gaps.inspect_err(|_| watched::note(runs.clone()))?;
        let notes = serde_json::json!([gaps, runs]).to_string();
        Ok::<_, E>(fs::write(folder.join(NOTES_FILE), notes).map_err(unusable)?)
    })
    .await?;
    let read = |bytes: Vec<u8>| Ok(serde_json::from_slice(&bytes)?);
    let (gaps, runs): (_, Vec<ScriptRun>) =
        fs::read(installed.path.join(NOTES_FILE)).and_then(read).map_err(unusable)?;
    watched::note(runs);
    installed.gaps = gaps;
    installed.path.push("files");
    Ok(installed)
}

impl Cache {
    fn open() -> Result<Self, Gap> {
        let given = std::env::var(LIMIT_VARIABLE).ok().filter(|text| !text.is_empty());
        let mebibytes = given.map_or(Ok(DEFAULT_MEBIBYTES), |text| {
            text.parse().ok().filter(|number| *number > 0).ok_or_else(|| {
                let message = format!("{LIMIT_VARIABLE} has to be a number of MiB, not `{text}`");
                Gap::new(GapCode::InstallFailed, message)
            })
        })?;
        Ok(Self { root: cache_root().map_err(unusable)?, limit: u64::from(mebibytes) << 20 })
    }

    /// The installer gets only an inner folder, and so cannot open the outer one to other users.
    fn scratch(&self) -> io::Result<Installed> {
        eviction::trim(&self.root, self.limit)?;
        let _turn = eviction::turn(&self.root)?;
        let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&self.root)?.keep();
        let path = folder.join("files");
        fs::create_dir(&path)?;
        Ok(Installed {
            locks: vec![in_use(&folder)?, in_use(&path)?],
            path,
            cache: self.clone(),
            gaps: Vec::new(),
        })
    }

    async fn entry<E: From<Gap>>(
        &self,
        key: Option<Vec<String>>,
        fill: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<Installed, E> {
        let kept = key.map(|key| self.path_of(key));
        let (start, mut claim) = (Instant::now(), None);
        while let Some(path) = &kept {
            if let Ok(found) = self.find(path) {
                return Ok(found);
            }
            claim = self.claim(path).map_err(unusable)?;
            if claim.is_some() || start.elapsed() > PATIENCE {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        let mut fresh = self.scratch().map_err(unusable)?;
        fresh.locks.extend(claim);
        fill(fresh.path()).await?;
        let Some(path) = kept else { return Ok(fresh) };
        Ok(self.keep(fresh, path).map_err(unusable)?)
    }

    fn path_of(&self, key: Vec<String>) -> PathBuf {
        self.root.join(&mcpgate_model::digest(key)[..eviction::NAME_DIGITS])
    }

    /// Makes a scratch folder the entry at `path`.
    fn keep(&self, mut fresh: Installed, path: PathBuf) -> io::Result<Installed> {
        let size = eviction::size(fresh.path());
        let _turn = eviction::turn(&self.root)?;
        // Another audit may have got there first, and this one then uses its own copy.
        if !path.exists() && fs::rename(fresh.path(), &path).is_ok() {
            let _ = eviction::note_size(&path, size);
            fresh.path = path;
        }
        Ok(fresh)
    }

    /// The right to make the entry, unless another audit has it.
    fn claim(&self, entry: &Path) -> io::Result<Option<File>> {
        let name = entry.file_name().unwrap_or_default().display();
        let folder = self.root.join(format!("{SCRATCH_PREFIX}claim-{name}"));
        let _turn = eviction::turn(&self.root)?;
        fs::create_dir_all(&folder)?;
        Ok(eviction::unused(&folder))
    }

    fn find(&self, path: &Path) -> io::Result<Installed> {
        let _turn = eviction::turn(&self.root)?;
        let locks = vec![in_use(path)?];
        let _ = eviction::note_use(path);
        Ok(Installed { path: path.to_owned(), cache: self.clone(), locks, gaps: Vec::new() })
    }
}

fn in_use(folder: &Path) -> io::Result<File> {
    let lock = File::open(folder)?;
    lock.lock_shared()?;
    Ok(lock)
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const ENTRY_BYTES: usize = 100_000;

    /// Room for two entries.
    fn cache(root: &tempfile::TempDir) -> Cache {
        Cache { root: root.path().to_owned(), limit: ENTRY_BYTES as u64 * 5 / 2 }
    }

    /// Also says whether it had to be made.
    fn get(cache: &Cache, key: &str, bytes: usize) -> (Installed, bool) {
        // The file system's clock has to move on between two uses.
        std::thread::sleep(std::time::Duration::from_millis(15));
        let mut is_new = false;
        let entry = cache.entry(Some(vec![key.into()]), async |folder| {
            is_new = true;
            fs::write(folder.join("data"), vec![1; bytes]).unwrap();
            Ok::<_, Gap>(())
        });
        let Some(Ok(installed)) = entry.now_or_never() else { panic!("{key}") };
        (installed, is_new)
    }

    #[test]
    fn the_least_recently_used_entry_goes_first() {
        let root = tempfile::tempdir().unwrap();
        let made = ["a", "b", "a", "c", "a", "b"].map(|key| get(&cache(&root), key, ENTRY_BYTES).1);
        assert_eq!(made, [true, true, false, true, false, true]);
        assert!(eviction::size(root.path()) <= cache(&root).limit);
    }

    #[test]
    fn an_entry_stays_while_it_is_used_and_an_oversized_one_pushes_out_no_other() {
        let root = tempfile::tempdir().unwrap();
        let cache = cache(&root);
        get(&cache, "small", ENTRY_BYTES);
        let (large, _) = get(&cache, "large", ENTRY_BYTES * 3);
        let path = large.path().to_owned();
        assert!(!get(&cache, "large", 0).1 && path.join("data").exists());
        drop(large);
        assert!(!path.exists() && !get(&cache, "small", 0).1);
    }

    #[tokio::test]
    async fn audits_that_run_at_once_make_an_entry_once() {
        let root = tempfile::tempdir().unwrap();
        let (cache, made) = (cache(&root), std::cell::Cell::new(0));
        let get = || {
            cache.entry(Some(vec!["a".into()]), async |_| {
                made.set(made.get() + 1);
                tokio::task::yield_now().await;
                Ok::<_, Gap>(())
            })
        };
        let (first, second) = tokio::join!(get(), get());
        assert_eq!(first.unwrap().path(), second.unwrap().path());
        assert_eq!(made.get(), 1);
    }

    #[test]
    fn an_install_that_is_dropped_or_killed_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        let cache = cache(&root);
        fs::create_dir_all(root.path().join("scratch-killed/files")).unwrap();
        let unfinished = cache.entry(Some(vec!["a".into()]), async |folder| {
            fs::write(folder.join("half"), "").unwrap();
            std::future::pending::<Result<(), Gap>>().await
        });
        assert!(unfinished.now_or_never().is_none());
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
        assert!(get(&cache, "a", 1).1);
    }
}
