//! `rules/runtime/clients.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use serde::Deserialize;

pub(super) static RULES: LazyLock<ClientRules> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_CLIENTS).expect("the embedded client rules are valid")
});

#[derive(Deserialize)]
pub(super) struct ClientRules {
    pub(super) keys: Keys,
    pub(super) names: Names,
    pub(super) clients: BTreeMap<String, Vec<String>>,
    /// Read on first use: most scans of a file need none of them.
    patterns: toml::Table,
    #[serde(rename = "launcher")]
    pub(super) launchers: Vec<Launcher>,
}

pub(crate) static PATTERNS: LazyLock<Patterns> =
    LazyLock::new(|| RULES.patterns.clone().try_into().expect("the embedded patterns are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Keys {
    pub(super) servers: Vec<String>,
    pub(super) perhaps_servers: Vec<String>,
    pub(super) projects: String,
    pub(super) command: Vec<String>,
    pub(super) arguments: Vec<String>,
    pub(super) url: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) folder: Vec<String>,
    pub(super) variable_file: Vec<String>,
    pub(super) variable_names: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Names {
    pub(super) project: Vec<String>,
    pub(super) home: Vec<String>,
    pub(super) configs: Vec<String>,
    pub(super) bridges: Vec<String>,
    pub(super) wrappers: Vec<String>,
    pub(super) built_in: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Patterns {
    pub(super) sure_name: Pattern,
    pub(super) login_name: Pattern,
    pub(super) plain_value: Pattern,
    pub(super) plain_name: Pattern,
    pub(super) secret_option: Pattern,
    pub(super) placeholder: Pattern,
    pub(super) steering_variable: Pattern,
    pub(super) host_variable: Pattern,
    pub(crate) fetched_code: Pattern,
    pub(super) runtime_step: Pattern,
    pub(super) crowded_folder: Pattern,
    pub(super) secret_folder: Pattern,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Runs {
    Npm,
    Pypi,
    Script,
    #[default]
    Command,
    Project,
    Shell,
    Image,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Launcher {
    pub(super) spellings: Vec<String>,
    pub(super) runs: Runs,
    pub(super) command: Vec<String>,
    pub(super) script: Option<String>,
    pub(super) fallback: Vec<String>,
    pub(super) endings: Vec<String>,
    pub(super) installs: bool,
    pub(super) line: Option<Pattern>,
    pub(super) joins: bool,
    pub(super) scripts: bool,
    pub(super) kept: Vec<String>,
    package: Vec<String>,
    with: Vec<String>,
    folder: Vec<String>,
    module: Vec<String>,
    preload: Vec<String>,
    variable: Vec<String>,
    secrets: Vec<String>,
    volume: Vec<String>,
    entrypoint: Vec<String>,
    ignored: Vec<String>,
    refused: Vec<String>,
}

/// What an option's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Package,
    With,
    Folder,
    Module,
    Preload,
    Variable,
    Secrets,
    Volume,
    Entrypoint,
    Ignored,
    Refused,
}

impl Launcher {
    /// `None` for an option that takes no value.
    pub(super) fn role(&self, option: &str) -> Option<Role> {
        let lists = [
            (&self.package, Role::Package),
            (&self.with, Role::With),
            (&self.folder, Role::Folder),
            (&self.module, Role::Module),
            (&self.preload, Role::Preload),
            (&self.variable, Role::Variable),
            (&self.secrets, Role::Secrets),
            (&self.volume, Role::Volume),
            (&self.entrypoint, Role::Entrypoint),
            (&self.ignored, Role::Ignored),
            (&self.refused, Role::Refused),
        ];
        let listed = lists.into_iter().find(|(names, _)| names.iter().any(|name| name == option));
        listed.map(|(_, role)| role)
    }

    pub(super) fn takes(&self, file: &str) -> bool {
        file.rsplit_once('.').is_some_and(|(_, ending)| self.endings.iter().any(|it| it == ending))
    }
}

/// `C:\nodejs\npx.cmd` is `npx`, and `/usr/bin/python3.12` is `python`.
pub(crate) fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_lowercase();
    let stem = [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending));
    stem.unwrap_or(&name).trim_end_matches(|it: char| it.is_ascii_digit() || it == '.').to_owned()
}

/// The launchers that this program may be, each with the subcommands that would make it so.
pub(super) fn spellings(program: &str) -> Vec<(&'static Launcher, Vec<&'static str>)> {
    let name = program_name(program);
    let all = RULES.launchers.iter().flat_map(|row| row.spellings.iter().map(move |it| (row, it)));
    let own = all.filter_map(|(row, spelling)| {
        let mut words = spelling.split(' ');
        (words.next()? == name).then(|| (row, words.collect()))
    });
    own.collect()
}

/// The launcher that runs a file of this kind when none is named.
pub(crate) fn interpreter_of(file: &str) -> Option<&'static Launcher> {
    RULES.launchers.iter().find(|row| row.takes(file))
}
