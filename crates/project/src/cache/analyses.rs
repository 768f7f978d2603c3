//! Keeps what the source analysis found in a server's packages.

use std::sync::OnceLock;
use std::{env, fs, io};

use mcpgate_core_analysis::{Analysis, Rules, Scope, Store, analyse_with};
use sha2::{Digest, Sha256};

use super::Cache;

const FILE: &str = "analysis.json";

/// With a cache that cannot be used, it only takes longer.
pub fn analyse(scope: &Scope, rules: &Rules) -> Analysis {
    analyse_with(scope, rules, Some(&Analyses))
}

struct Analyses;

impl Store for Analyses {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        let cache = Cache::open().ok()?;
        let entry = cache.find(&cache.path_of(whole_key(key)?)).ok()?;
        fs::read(entry.path().join(FILE)).ok()
    }

    fn put(&self, key: &str, value: &[u8]) {
        let (Ok(cache), Some(key)) = (Cache::open(), whole_key(key)) else { return };
        let kept = cache.scratch().and_then(|fresh| {
            fs::write(fresh.path().join(FILE), value)?;
            cache.keep(fresh, cache.path_of(key))
        });
        if let Err(error) = kept {
            tracing::debug!(%error, "an analysis was not cached");
        }
    }
}

/// Builds that share a version number may still differ in their engine, parsers or rules.
fn whole_key(key: &str) -> Option<Vec<String>> {
    static BUILD: OnceLock<Option<String>> = OnceLock::new();
    let digest = || {
        let mut hasher = Sha256::new();
        io::copy(&mut fs::File::open(env::current_exe()?)?, &mut hasher)?;
        io::Result::Ok(format!("{:x}", hasher.finalize()))
    };
    Some(vec![FILE.into(), BUILD.get_or_init(|| digest().ok()).clone()?, key.into()])
}
