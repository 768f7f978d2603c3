//! Interned text, which is copied, compared and hashed as one word.
//!
//! `ustr` does this too, but touching its 8 MiB table took a tenth of a large server's analysis.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const SHARDS: usize = 64;
/// A table uses a hash's lowest and highest bits, so a shard is chosen by those between.
const SHARD_SHIFT: u32 = 26;

static TABLES: [Mutex<HashTable<Name>>; SHARDS] = [const { Mutex::new(HashTable::new()) }; SHARDS];
static EMPTY: Entry = Entry { hash: 0, text: "" };

/// It lives as long as the process.
#[derive(Clone, Copy)]
pub(crate) struct Name(&'static Entry);

struct Entry {
    /// Of the text and not of its address, so that a map's order is the same in every run.
    hash: u64,
    text: &'static str,
}

pub(crate) fn name(text: &str) -> Name {
    if text.is_empty() {
        return Name::default();
    }
    let hash = FxBuildHasher.hash_one(text);
    let table = &TABLES[(hash >> SHARD_SHIFT) as usize % SHARDS];
    let mut table = table.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = table.entry(
        hash,
        |known| known.0.hash == hash && known.0.text == text,
        |known| known.0.hash,
    );
    *entry
        .or_insert_with(|| Name(Box::leak(Box::new(Entry { hash, text: text.to_owned().leak() }))))
        .get()
}

impl Name {
    pub(crate) fn as_str(self) -> &'static str {
        self.0.text
    }

    /// An order that is the same in every run, and quicker than that of the text.
    pub(crate) fn precomputed_hash(&self) -> u64 {
        self.0.hash
    }
}

impl Default for Name {
    fn default() -> Self {
        Self(&EMPTY)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.text
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Name {}

impl PartialEq<str> for Name {
    fn eq(&self, other: &str) -> bool {
        self.0.text == other
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.0.text == *other
    }
}

impl PartialEq<String> for Name {
    fn eq(&self, other: &String) -> bool {
        self.0.text == other
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.text.cmp(other.0.text)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.text.fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.0.text, formatter)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(name(&String::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_are_one_name_on_every_thread() {
        let names = || (0..5000).map(|number| name(&number.to_string())).collect::<Vec<_>>();
        let (own, others) = rayon::join(names, names);
        assert_eq!(own, others);
        assert_eq!((own[42].as_str(), own[9] > own[10]), ("42", true));
        assert_eq!(name(""), Name::default());
    }
}
