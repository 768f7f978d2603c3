//! The languages that the analysis reads.

use serde::Deserialize;

/// TypeScript counts as JavaScript: the two share their libraries and their run-time behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Language {
    Python,
    #[serde(alias = "typescript")]
    JavaScript,
    Go,
    Rust,
    Java,
    Kotlin,
    CSharp,
}

impl Language {
    pub(crate) const COUNT: usize = Self::CSharp as usize + 1;

    pub(crate) fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Some(Self::JavaScript),
            "go" => Some(Self::Go),
            "rs" => Some(Self::Rust),
            "java" => Some(Self::Java),
            "kt" => Some(Self::Kotlin),
            "cs" => Some(Self::CSharp),
            _ => None,
        }
    }

    /// The language whose libraries it uses, and whose code it can call.
    pub(crate) fn platform(self) -> Self {
        if self == Self::Kotlin { Self::Java } else { self }
    }

    pub(crate) fn is_jvm(self) -> bool {
        self.platform() == Self::Java
    }

    /// The package that an import from outside the project names.
    pub(crate) fn package(self, specifier: &str) -> &str {
        let (separator, parts) = match self {
            Self::Python | Self::Rust => ('.', 1),
            Self::JavaScript => ('/', if specifier.starts_with('@') { 2 } else { 1 }),
            Self::Go => ('/', 3),
            Self::Java | Self::Kotlin | Self::CSharp => ('.', 3),
        };
        let end = specifier.match_indices(separator).nth(parts - 1);
        &specifier[..end.map_or(specifier.len(), |(at, _)| at)]
    }
}
