use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Far beyond any CI matrix, and few enough to list those that are missing.
const MAX_COUNT: u32 = 10_000;

/// One of the parts into which a repository's servers are dealt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// From 1.
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub fn is_valid(self) -> bool {
        self.count <= MAX_COUNT && (1..=self.count).contains(&self.index)
    }

    /// Whether this shard gets the item at `position`, counted from 0.
    pub fn holds(self, position: usize) -> bool {
        position % self.count as usize + 1 == self.index as usize
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        });
        numbers
            .filter(|shard| shard.is_valid())
            .ok_or_else(|| "write it as I/N, with I from 1 to N, such as 2/4".to_owned())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}
