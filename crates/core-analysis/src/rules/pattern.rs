//! A regular expression in a rule file.

use regex::Regex;
use serde::{Deserialize, Deserializer};

pub fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}
