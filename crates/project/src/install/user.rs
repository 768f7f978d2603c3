//! The user's own choice of registry, proxy and certificate authorities.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper_util::client::proxy::matcher::Matcher;
use mcpgate_model::address::is_this_machine;
use regex::regex;
use url::Url;

use crate::files;

/// More places in the user's network that an install may reach, each as `HOST:PORT`.
pub(super) const HOSTS_VARIABLE: &str = "MCPGATE_INSTALL_HOSTS";
/// These name a file of settings.
const FILE_VARIABLES: [&str; 2] = ["NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE"];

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
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_PYTHON_INSTALL_MIRROR",
    "GIT_SSL_CAINFO",
    "GOPROXY",
    "GOSUMDB",
    "GONOSUMDB",
    "CARGO_HTTP_CAINFO",
    "CARGO_HTTP_PROXY",
    HOSTS_VARIABLE,
];

#[derive(Clone, Copy)]
pub(super) struct Installer {
    /// Named from the home folder or the root. A later one wins.
    files: &'static [&'static str],
    /// How its own variables start.
    prefix: &'static str,
}

pub(super) const NPM: Installer =
    Installer { files: &[".yarnrc.yml", ".bunfig.toml", ".npmrc"], prefix: "NPM_CONFIG_" };
pub(super) const PIP: Installer = Installer {
    files: &["/etc/xdg/pip/pip.conf", "/etc/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf"],
    prefix: "PIP_",
};
pub(super) const IMAGES: Installer = Installer { files: &[], prefix: "OCI_" };
pub(super) const CARGO: Installer =
    Installer { files: &[".cargo/config.toml"], prefix: "CARGO_HTTP_" };
pub(super) const GO: Installer = Installer { files: &[".config/go/env"], prefix: "GO" };

#[derive(Default)]
pub struct UserSettings {
    pub variables: BTreeMap<String, String>,
    /// The files that exist: each one's name, and where it is.
    pub files: Vec<(&'static str, PathBuf)>,
    /// A setting may name a certificate file, or a folder of wheels.
    pub named_paths: Vec<PathBuf>,
    /// Whether a registry or proxy is on this machine's loopback.
    pub names_loopback: bool,
    /// The places that the user chose, and which may therefore be local.
    pub(super) registries: Vec<Url>,
    /// The installer's own proxies and main registry, by their key in upper snake case.
    choices: BTreeMap<String, String>,
}

impl UserSettings {
    /// Those of every installer.
    pub fn find() -> Self {
        Self::of(&[NPM, PIP, CARGO, GO])
    }

    pub(super) fn of(installers: &[Installer]) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut settings = Self::default();
        for (name, value) in
            variables.filter(|(name, _)| NETWORK_VARIABLES.contains(&&*name.to_uppercase()))
        {
            settings.note_paths(&value);
            settings.variables.insert(name, value);
        }
        for installer in installers {
            for &name in installer.files {
                let file = std::env::home_dir().unwrap_or_default().join(name);
                let Ok(text) = files::read_text(&file) else { continue };
                settings.note_file(&text);
                settings.files.push((name, file));
            }
            settings.note_variables(installer);
        }
        settings.share_registries();
        let general = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|it| settings.variable(it));
        let own = ["PROXY", "HTTPS_PROXY"].map(|key| settings.choice(key));
        let proxies = general.into_iter().chain(own).flatten().filter_map(as_url);
        let mut places = proxies.chain(settings.registries.iter().cloned());
        let names_loopback = places.any(|url| url.host_str().is_some_and(is_this_machine));
        drop(places);
        Self { names_loopback, ..settings }
    }

    /// What an install is kept under, since another registry may give other packages.
    pub(super) fn key(installer: Installer) -> String {
        let Self { registries, named_paths, .. } = Self::of(&[installer]);
        format!("{:?} {named_paths:?}", Vec::from_iter(registries.iter().map(Url::as_str)))
    }

    pub(super) fn python_index() -> Option<String> {
        Self::of(&[PIP]).variable("UV_DEFAULT_INDEX").map(str::to_owned)
    }

    /// People set their registry once, for npm or for pip, and other managers do not read that.
    fn share_registries(&mut self) {
        let mut shared = Vec::new();
        if let Some(url) = self.choice("REGISTRY").and_then(as_url) {
            shared.push(("pnpm_config_registry", url.to_string()));
            if !self.choices.contains_key("NPMREGISTRYSERVER") {
                shared
                    .push(("YARN_NPM_REGISTRY_SERVER", url.as_str().trim_end_matches('/').into()));
                shared.push(("YARN_UNSAFE_HTTP_WHITELIST", url.host_str().unwrap_or("").into()));
            }
        }
        let of_uv =
            ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].into_iter().find_map(|it| self.variable(it));
        if let Some(url) = self.choice("INDEX_URL").or(of_uv) {
            shared.extend(["PIP_INDEX_URL", "UV_DEFAULT_INDEX"].map(|name| (name, url.to_owned())));
        }
        let places = [of_uv, self.variable("UV_PYTHON_INSTALL_MIRROR")].map(|it| as_url(it?));
        self.registries.extend(places.into_iter().flatten());
        self.variables.remove("UV_INDEX_URL");
        for (name, value) in shared {
            self.variables.entry(name.into()).or_insert(value);
        }
    }

    /// Which proxy of the user's a URL goes through. The installer's own setting wins.
    pub(super) fn proxy_matcher(&self) -> Matcher {
        let first = |keys: [&str; 2], variable: &str| {
            let own = keys.into_iter().find_map(|key| self.choice(key));
            own.or(self.variable(variable)).unwrap_or_default().to_owned()
        };
        Matcher::builder()
            .all(self.variable("ALL_PROXY").unwrap_or_default().to_owned())
            .http(first(["PROXY", "HTTPS_PROXY"], "HTTP_PROXY"))
            .https(first(["HTTPS_PROXY", "PROXY"], "HTTPS_PROXY"))
            .no(first(["NOPROXY", "NO_PROXY"], "NO_PROXY"))
            .build_lossy()
    }

    fn choice(&self, key: &str) -> Option<&str> {
        let value = self.choices.get(key).map(String::as_str);
        value.filter(|value| !["", "false", "null"].contains(value))
    }

    /// In either case. The lower one wins, as it does for most programs.
    fn variable(&self, wanted: &str) -> Option<&str> {
        let mut set = self.variables.iter().rev().filter(|(_, value)| !value.is_empty());
        set.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.as_str())
    }

    fn note_variables(&mut self, installer: &Installer) {
        let named = FILE_VARIABLES.into_iter().filter(|name| name.starts_with(installer.prefix));
        let named: Vec<_> = named.filter_map(|it| self.variable(it)).map(PathBuf::from).collect();
        for file in named {
            self.note_file(&files::read_text(&file).unwrap_or_default());
        }
        for (name, value) in self.variables.clone() {
            match name.to_uppercase().strip_prefix(installer.prefix) {
                // Go's "proxy" is a registry.
                Some(_) if installer.prefix == GO.prefix => self.note_setting(&name, &value),
                Some(key) => self.note_setting(key, &value),
                None => {}
            }
        }
        let more = self.variable(HOSTS_VARIABLE).unwrap_or_default().split([',', ' ']);
        let hosts: Vec<_> = more.filter_map(as_url).collect();
        self.registries.extend(hosts);
    }

    /// Reads npm's, pip's, Cargo's and Go's files alike, as lines of `key = value`.
    fn note_file(&mut self, text: &str) {
        let mut key = "";
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';', '['])) {
            // pip's lists go on over several lines, and its keys may end in a colon.
            let assigned = regex!(r"^(?:([\w-]+): +|([^=\s]+)\s*=\s*)(.*)").captures(line);
            let assigned =
                assigned.filter(|_| !line.starts_with("http:") && !line.starts_with("https:"));
            let value = assigned.map_or(line, |found| {
                let (_, [name, value]) = found.extract();
                key = name;
                value
            });
            let about_files = ["cert", "cafile", "cainfo", "find-links", "index-url"];
            if about_files.iter().any(|word| key.contains(word)) {
                self.note_paths(value);
            }
            self.note_setting(key, value);
        }
    }

    fn note_setting(&mut self, key: &str, value: &str) {
        let key = key.trim_start_matches("http.").to_uppercase().replace('-', "_");
        let is_proxy = ["PROXY", "HTTPS_PROXY", "NOPROXY"].contains(&key.as_str());
        if is_proxy || ["REGISTRY", "NPMREGISTRYSERVER", "INDEX_URL"].contains(&key.as_str()) {
            let value = value.split(['"', '\'']).find(|part| !part.is_empty());
            self.choices.extend(value.map(|value| (key, value.to_owned())));
        }
        if is_proxy {
            return;
        }
        let urls = regex!(r#"https?://[^\s"',|]+"#).find_iter(value);
        self.registries.extend(urls.filter_map(|url| as_url(url.as_str())));
    }

    fn note_paths(&mut self, value: &str) {
        let paths = value
            .split_whitespace()
            .map(|word| PathBuf::from(word.trim_matches('"').trim_start_matches("file://")));
        self.named_paths.extend(paths.filter(|path| path.is_absolute()));
    }
}

/// A host may come without a scheme.
fn as_url(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    Url::parse(&format!("{scheme}{text}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_installers_file_gives_its_registries_and_its_proxy() {
        for text in [
            "; registry=http://old.example\n@a:registry=http://a.example:81/\nregistry = https://b.example\n//b.example/:_authToken=x\nhttps-proxy=http://p.example:3128",
            "[global]\nproxy: p.example:3128\nextra-index-url =\n  http://a.example:81/simple?a=b\n  https://me:pw@b.example/simple\n",
            "[source.a]\nregistry = \"sparse+http://a.example:81/\"\n[registries]\nb = { index = 'https://b.example/git' }\n[http]\nproxy = \"p.example:3128\" # ours",
        ] {
            let mut settings = UserSettings::default();
            settings.note_file(text);
            let origins = settings.registries.iter().map(|url| url.origin().ascii_serialization());
            assert_eq!(origins.collect::<Vec<_>>(), ["http://a.example:81", "https://b.example"]);
            let proxy = settings.proxy_matcher().intercept(&"https://c.example".parse().unwrap());
            assert_eq!(proxy.unwrap().uri(), "http://p.example:3128/", "{text}");
        }
    }

    #[test]
    fn gos_proxy_is_a_registry() {
        let variables = [("GOPROXY".into(), "http://127.0.0.1:81,direct".into())].into();
        let mut settings = UserSettings { variables, ..UserSettings::default() };
        settings.note_variables(&GO);
        assert_eq!(settings.registries[0].as_str(), "http://127.0.0.1:81/");
        assert!(settings.choices.is_empty());
    }
}
