//! What the operator allows: the policy file and the command line, merged and checked.

mod arguments;
mod file;
mod hosts;
mod paths;
mod rate;
mod selection;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use file::{Entry, File};
use selection::Selection;
use serde::Deserialize;

use crate::attestation::is_url;
use crate::caller::{Caller, Credential};
use crate::refusal::{Reason, Refusal};
use crate::{Error, semantic};
pub(crate) use arguments::ArgumentRules;
pub(crate) use file::{Attestation, Http, Issuer, ServiceKey};
pub(crate) use rate::{Limiter, Rate};

const TIERS: [&str; 3] = ["guest", "user", "admin"];
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Stands for each tool that has no declaration of its own.
const ANY_TOOL: &str = "*";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Logs what `Enforce` refuses, and passes it on.
    Warn,
}

impl std::str::FromStr for Mode {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match word {
            "enforce" => Ok(Self::Enforce),
            "warn" => Ok(Self::Warn),
            _ => Err("expected enforce or warn"),
        }
    }
}

/// The command line. It wins over the policy file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub policy: Option<PathBuf>,
    pub allow: Vec<String>,
    pub allow_resource: Vec<String>,
    pub allow_prompt: Vec<String>,
    pub log: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub tier: Option<String>,
    pub listen: Option<String>,
    pub upstream: Option<String>,
}

pub struct Policy {
    source: Option<PathBuf>,
    pub(crate) mode: Mode,
    pub(crate) log: Option<PathBuf>,
    pub(crate) tiers: Tiers,
    /// Of a caller without credentials.
    pub(crate) tier: usize,
    pub(crate) filters: bool,
    pub(crate) max_message_bytes: usize,
    /// Requests beyond MCP's own that may pass.
    pub(crate) methods: Vec<String>,
    pub(crate) attestation: Option<Attestation>,
    pub(crate) tools: BTreeMap<String, Declaration>,
    pub(crate) resources: Declaration,
    pub(crate) prompts: Declaration,
    pub(crate) http: Http,
    pub(crate) issuers: Vec<Issuer>,
    pub(crate) service_keys: Vec<ServiceKey>,
    pub(crate) semantic: Option<semantic::Settings>,
}

/// From the least trusted to the most.
pub(crate) struct Tiers(Vec<String>);

impl Tiers {
    /// With no name, the lowest.
    pub(crate) fn rank(&self, name: Option<&str>) -> Result<usize, String> {
        let Some(name) = name else { return Ok(0) };
        let rank = self.0.iter().position(|tier| tier == name);
        rank.ok_or_else(|| format!("`{name}` is not one of the tiers {}", self.0.join(", ")))
    }
}

/// Decides both who sees a tool and who may call it.
pub(crate) struct Declaration {
    is_allowed: bool,
    /// Of resources or prompts. With none, all are meant.
    only: Option<Selection>,
    tier: usize,
    pub(crate) scopes: Vec<String>,
    /// The names of issuers and service keys.
    callers: Option<Vec<String>>,
    pub(crate) rate: Option<Rate>,
    pub(crate) filters: bool,
    pub(crate) validates: bool,
    pub(crate) arguments: ArgumentRules,
}

impl Declaration {
    pub(crate) fn admits(&self, caller: &Caller) -> bool {
        self.met_by(caller).is_some()
    }

    /// Whether it is for the resource with this URI, or the prompt with this name.
    pub(crate) fn covers(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.holds(name))
    }

    /// One credential has to meet all of it, so that a weak issuer lends no scope to a strong one.
    pub(crate) fn met_by<'a>(&self, caller: &'a Caller) -> Option<&'a Credential> {
        let suffices = |credential: &&Credential| {
            credential.tier >= self.tier
                && self.scopes.iter().all(|scope| credential.scopes.contains(scope))
                && self.callers.as_ref().is_none_or(|names| names.contains(&credential.source))
        };
        caller.credentials.iter().find(suffices).filter(|_| self.is_allowed)
    }
}

impl Policy {
    pub fn load(options: Options) -> Result<Self, Error> {
        let file = options.policy.as_deref().map(File::read).transpose()?.unwrap_or_default();
        let place = options.policy.as_ref().map(|path| format!("the policy {}: ", path.display()));
        Self::new(file, options).map_err(|cause| Error(place.unwrap_or_default() + &cause))
    }

    #[cfg(test)]
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::new(File::parse(&format!("version = 1\n{text}"), "/".as_ref())?, Options::default())
    }

    fn new(mut file: File, options: Options) -> Result<Self, String> {
        let tiers = Tiers(file.tiers.unwrap_or_else(|| TIERS.map(String::from).into()));
        if tiers.0.is_empty() || has_repeats(&tiers.0) {
            return Err("`tiers` has to name each tier once, from the least trusted".into());
        }
        let issuers = file.issuers.iter().map(|issuer| issuer.name.clone());
        let sources: Vec<_> =
            issuers.chain(file.service_keys.iter().map(|key| key.name.clone())).collect();
        if has_repeats(&sources) || sources.iter().any(|name| !Credential::is_source_name(name)) {
            return Err("each issuer and service key needs a `name` of its own, made of letters, \
                        digits, `-`, `_` and `.`, and other than `anonymous`"
                .into());
        }
        let filters = file.filter.unwrap_or(true);
        let declare = |entry: Entry| -> Result<_, String> {
            if let Some(name) = entry.callers.iter().flatten().find(|it| !sources.contains(it)) {
                return Err(format!("`{name}` is the name of no issuer and no service key"));
            }
            Ok(Declaration {
                is_allowed: entry.allow.unwrap_or(true),
                only: entry.only.as_deref().map(Selection::new).transpose()?.flatten(),
                tier: tiers.rank(entry.tier.as_deref())?,
                scopes: entry.scopes,
                callers: entry.callers,
                rate: entry.rate.or(file.rate),
                filters: entry.filter.unwrap_or(filters),
                validates: entry.validate.unwrap_or(true),
                arguments: ArgumentRules::new(entry.arguments)?,
            })
        };
        for name in options.allow {
            file.tools.entry(name).or_default();
        }
        // A resource or a prompt can serve the very data of a tool that is withheld.
        let withholds_no_tool =
            file.tools.contains_key(ANY_TOOL) && file.tools.values().all(Entry::is_open);
        let with_flags = |table: Option<Entry>, flags: Vec<String>| {
            let mut entry = table.unwrap_or_else(|| Entry {
                allow: Some(withholds_no_tool || !flags.is_empty()),
                only: (!flags.is_empty()).then(Vec::new),
                ..Entry::default()
            });
            entry.only.iter_mut().for_each(|only| only.extend_from_slice(&flags));
            declare(entry)
        };
        let tools = file.tools.into_iter().map(|(name, entry)| {
            if entry.only.is_some() {
                return Err(format!("the tool `{name}`: `only` is for `resources` and `prompts`"));
            }
            let declared = declare(entry).map_err(|cause| format!("the tool `{name}`: {cause}"))?;
            Ok((name, declared))
        });
        let resources = with_flags(file.resources, options.allow_resource)
            .map_err(|cause| format!("`resources`: {cause}"))?;
        if !resources.arguments.are_for_uri() {
            return Err("`resources`: the only argument of a resource is `uri`".into());
        }
        Ok(Self {
            source: options.policy,
            mode: options.mode.unwrap_or(file.mode),
            log: options.log.or(file.log),
            tier: tiers.rank(options.tier.or(file.tier).as_deref())?,
            filters,
            max_message_bytes: match file.max_message_bytes.unwrap_or(MAX_MESSAGE_BYTES) {
                ..1024 => return Err("`max-message-bytes` has to be at least 1024".into()),
                limit => limit,
            },
            methods: file.methods,
            attestation: file.attestation,
            tools: tools.collect::<Result<_, String>>()?,
            resources,
            prompts: with_flags(file.prompts, options.allow_prompt)
                .map_err(|cause| format!("`prompts`: {cause}"))?,
            http: Http {
                listen: options.listen.or(file.http.listen),
                upstream: options.upstream.or(file.http.upstream),
                ..file.http
            },
            issuers: file.issuers,
            service_keys: file.service_keys,
            semantic: file.semantic,
            tiers,
        })
    }

    /// Whether the guard stands in front of an HTTP server.
    pub fn is_for_http(&self) -> bool {
        self.http.listen.is_some() || self.http.upstream.is_some()
    }

    /// The folder that has to hold the attested code.
    pub fn code(&self) -> Option<PathBuf> {
        self.attestation.as_ref()?.code.clone()
    }

    /// What the server must not change.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = self.source.iter().chain(&self.log).cloned().collect();
        if let Some(attestation) = &self.attestation {
            files.push(attestation.trust_root.clone());
            files.extend(attestation.document.iter().filter(|it| !is_url(it)).map(PathBuf::from));
        }
        files
    }

    /// The variables that hold the guard's own secrets, which the server must not inherit.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let keys = self.service_keys.iter().filter_map(|key| key.variable.as_deref());
        keys.chain([mcpgate_chat::KEY_VARIABLE, crate::attestation::KEY_VARIABLE])
    }

    /// For a reply whose request is not known.
    pub(crate) fn filters_any(&self) -> bool {
        let mut declared = self.tools.values().chain([&self.resources, &self.prompts]);
        self.filters || declared.any(|it| it.filters)
    }

    pub(crate) fn named_tools(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str).filter(|name| *name != ANY_TOOL)
    }

    pub(crate) fn declaration(&self, tool: &str) -> Option<&Declaration> {
        self.tools.get(tool).or_else(|| self.tools.get(ANY_TOOL))
    }

    /// Both listing and calling ask this. A caller cannot tell a hidden tool from a missing one.
    pub(crate) fn tool_for(&self, tool: &str, caller: &Caller) -> Result<&Declaration, Refusal> {
        let refusal = match self.declaration(tool).filter(|declared| declared.is_allowed) {
            Some(declared) if declared.admits(caller) => return Ok(declared),
            Some(_) => Reason::Caller.because("the caller lacks its tier, a scope or a credential"),
            None => Reason::Tool.because("it is not on the allow-list"),
        };
        Err(refusal.told_as(Reason::Tool, NO_SUCH_TOOL))
    }
}

pub(crate) const NO_SUCH_TOOL: &str = "no tool of that name is available to you";

fn has_repeats(names: &[String]) -> bool {
    names.iter().collect::<BTreeSet<_>>().len() < names.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("mode = 'audit'", "line 2: unknown variant `audit`"),
            ("\n[tools.a]\nscope = []", "line 4: unknown field `scope`"),
            ("[tools.a]\ntier = 'root'", "the tool `a`: `root` is not one of the tiers guest,"),
            ("[tools.a]\ncallers = ['ci']", "`ci` is the name of no issuer"),
            ("[tools.a]\nonly = ['b']", "`only` is for `resources`"),
            ("rate = '10'", "such as \"10/s\""),
            ("rate = '0/s'", "such as \"10/s\""),
            ("tiers = ['a', 'a']", "each tier once"),
            ("[tools.a.arguments.b]", "the rule for `b` demands nothing"),
            ("[tools.a.arguments.b]\npattern = 'a)|(b'", "line 3: regex parse error"),
            ("[tools.a.arguments.b]\nhosts = ['https://example.com/']", "HOST or HOST:PORT"),
            ("[[service-keys]]\nname = 'a:b'", "a `name` of its own"),
        ] {
            let error = Policy::parse(text).err().expect(text);
            assert!(error.contains(cause), "{text}: {error}");
        }
        let version = |text| File::parse(text, "/".as_ref()).err().unwrap();
        assert!(version("mode = 'warn'").contains("start with `version = 1`"));
        assert!(version("version = 2\nnew = 1").contains("upgrade"));
    }

    #[test]
    fn one_credential_has_to_meet_a_whole_declaration() {
        let policy = Policy::parse("[tools.wipe]\ntier = 'admin'\nscopes = ['write']").unwrap();
        let credential = |tier, scopes: &[&str]| Credential {
            scopes: scopes.iter().map(|&scope| scope.into()).collect(),
            ..Credential::anonymous(tier)
        };
        let may_wipe = |credentials| policy.tool_for("wipe", &Caller::new(credentials)).is_ok();
        assert!(may_wipe(vec![credential(0, &[]), credential(2, &["read", "write"])]));
        assert!(!may_wipe(vec![credential(1, &["write"]), credential(2, &[])]));
    }

    #[test]
    fn resources_and_prompts_are_closed_unless_they_are_named_or_no_tool_is_withheld() {
        for (text, open) in [
            ("", [false, false]),
            ("[tools.a]", [false, false]),
            ("[tools.a]\n[resources]", [true, false]),
            ("[tools.a]\n[prompts]\nallow = true", [false, true]),
            ("[tools.'*']\n[tools.a]\nrate = '1/s'", [true, true]),
            ("[tools.'*']\n[prompts]\nallow = false", [true, false]),
            ("[tools.'*']\n[tools.a]\nallow = false", [false, false]),
            ("[tools.'*']\ntier = 'admin'", [false, false]),
            ("[tools.'*']\n[tools.a.arguments.b]\ndeny = 'c'", [false, false]),
        ] {
            let Policy { resources, prompts, .. } = Policy::parse(text).unwrap();
            assert_eq!(
                [resources, prompts].map(|it| it.admits(&Caller::anonymous(0))),
                open,
                "{text}"
            );
        }
    }

    #[test]
    fn a_star_admits_the_tools_that_have_no_declaration() {
        let policy = Policy::parse("[tools.'*']\n[tools.wipe]\nallow = false").unwrap();
        let caller = Caller::anonymous(0);
        assert!(policy.tool_for("read", &caller).is_ok());
        assert!(policy.tool_for("wipe", &caller).is_err());
    }
}
