//! The user's own choice of registry, proxy and certificate authorities.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Compared in upper case.
const NETWORK_VARIABLES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY",
    "NPM_CONFIG_CAFILE",
    "NPM_CONFIG_STRICT_SSL",
    "NPM_CONFIG_USERCONFIG",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_NO_INDEX",
    "PIP_FIND_LINKS",
    "PIP_TRUSTED_HOST",
    "PIP_PROXY",
    "PIP_CERT",
    "PIP_CLIENT_CERT",
    "PIP_DEFAULT_TIMEOUT",
    "PIP_RETRIES",
    "PIP_CONFIG_FILE",
    "GOPROXY",
    "GOSUMDB",
    "GONOSUMDB",
    "CARGO_HTTP_CAINFO",
    "CARGO_HTTP_PROXY",
];

/// Each installer's files, named from the home folder or the root.
pub(super) const NPM_FILES: &[&str] = &[".npmrc"];
pub(super) const PIP_FILES: &[&str] =
    &["/etc/pip.conf", "/etc/xdg/pip/pip.conf", ".config/pip/pip.conf", ".pip/pip.conf"];
pub(super) const CARGO_FILES: &[&str] = &[".cargo/config.toml"];
pub(super) const GO_FILES: &[&str] = &[".config/go/env"];

#[derive(Default)]
pub(crate) struct UserSettings {
    pub(crate) variables: BTreeMap<String, String>,
    /// The files that exist: each one's name, and where it is.
    pub(crate) files: Vec<(&'static str, PathBuf)>,
    /// A setting may name a certificate file, or a folder of wheels.
    pub(crate) named_paths: Vec<PathBuf>,
    /// Whether a registry or proxy is on this machine's loopback.
    pub(crate) names_loopback: bool,
}

impl UserSettings {
    /// Those of every installer.
    pub(crate) fn find() -> Self {
        Self::with_files(&[NPM_FILES, PIP_FILES, CARGO_FILES, GO_FILES].concat())
    }

    pub(super) fn with_files(names: &[&'static str]) -> Self {
        let mut settings = Self::default();
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        for (name, value) in
            variables.filter(|(name, _)| NETWORK_VARIABLES.contains(&&*name.to_uppercase()))
        {
            settings.note_paths(&value);
            settings.names_loopback |= names_loopback(&value);
            settings.variables.insert(name, value);
        }
        for &name in names {
            let file = std::env::home_dir().unwrap_or_default().join(name);
            let Ok(text) = crate::files::read_text(&file) else { continue };
            for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
                let about_files = ["cert", "cafile", "cainfo", "find-links", "index-url"];
                if about_files.iter().any(|word| key.contains(word)) {
                    settings.note_paths(value);
                }
                settings.names_loopback |= names_loopback(value) && !key.starts_with(['#', ';']);
            }
            settings.files.push((name, file));
        }
        settings
    }

    fn note_paths(&mut self, value: &str) {
        let paths = value
            .split_whitespace()
            .map(|word| PathBuf::from(word.trim_matches('"').trim_start_matches("file://")));
        self.named_paths.extend(paths.filter(|path| path.is_absolute()));
    }
}

fn names_loopback(value: &str) -> bool {
    let is_host =
        |host| value.contains(&format!("//{host}")) || value.contains(&format!("@{host}"));
    ["localhost", "127.0.0.1", "[::1]"].into_iter().any(is_host)
}
