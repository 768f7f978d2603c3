//! The command line and the config, merged and checked.

use std::path::Path;

use mcpgate_container::Docker;
use mcpgate_core_analysis::RuleText;
use mcpgate_model::{Sequence, Terms, Threshold, UsageError};
use mcpgate_project::files;
use mcpgate_project::package::{self, Registry};
use mcpgate_project::setup::Setup;
use mcpgate_project::target::{Place, Target};
use mcpgate_sandbox::{CannedReply, Watch};
use mcpgate_secrets::{Mask, is_secret_variable};
use mcpgate_session::endpoint::Endpoint;
use mcpgate_session::http::{self, Personas, persona_secrets};
use mcpgate_session::settings::{CALL_TIMEOUT, RunSettings, START_TIMEOUT};
use mcpgate_vet::Advisories;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::accept::Accept;
use crate::config::Config;
use crate::gate_files::GateFiles;
use crate::request::Request;
use crate::tool_policy::ToolPolicy;

/// Variables that point a runtime at more code.
const SEARCH_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];

/// All that one server's audit needs to know. Each stage is given only its own part.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) setup: Setup,
    pub(crate) run: RunSettings,
    pub(crate) tools: ToolPolicy,
    pub(crate) static_only: bool,
    /// The user's rule files.
    pub(crate) rule_texts: Vec<RuleText>,
    pub(crate) threshold: Threshold,
    /// Whether its packages are listed, to be looked up in the advisories.
    pub(crate) lists_components: bool,
    #[serde(skip)]
    pub(crate) advisories: Option<Advisories>,
    #[serde(skip)]
    pub(crate) docker: Option<Docker>,
    #[serde(skip)]
    pub(crate) accept: Vec<Accept>,
    #[serde(skip)]
    pub(crate) saved_sequences: Vec<Sequence>,
    /// Whether other servers are audited at the same time.
    #[serde(skip)]
    pub(crate) is_beside_others: bool,
    /// When there are any, these are probed in place of the usual run.
    pub(crate) sequences: Vec<Sequence>,
}

/// The server starts in its own folder, but people name its files from where they stand.
fn rebase(word: &mut String, folder: &Path) {
    let from_here =
        std::path::absolute(&word).ok().filter(|path| word.contains('/') && path.is_file());
    if let Some(inside) = from_here.as_ref().and_then(|path| path.strip_prefix(folder).ok())
        && !folder.join(&word).exists()
    {
        *word = format!("./{}", files::slashed(inside));
    }
}

impl Settings {
    /// For a target that is one server.
    pub(crate) fn alone(
        request: &Request,
        target: &Target,
        gate: &GateFiles,
    ) -> Result<Self, UsageError> {
        let place = Place::of(target, &request.target);
        Self::new(request, target.clone(), place, gate.config.clone(), &gate.rule_texts)
    }

    pub(crate) fn new(
        request: &Request,
        target: Target,
        place: Place,
        mut config: Config,
        rule_texts: &[RuleText],
    ) -> Result<Self, UsageError> {
        if request.allows_nothing {
            config.allow = Some(Default::default());
            config.tools.values_mut().for_each(|tool| tool.allow = None);
        }
        let mut words = match (&target, &request.words[..]) {
            (_, []) => config.command,
            (Target::Folder(folder), [line]) if !folder.join(line).exists() => {
                shlex::split(line).ok_or_else(|| {
                    UsageError(
                        "the command has an unclosed quote; give its words one by one after `--`"
                            .into(),
                    )
                })?
            }
            (_, words) => words.to_vec(),
        };
        if let (Target::Folder(folder), false) = (&target, request.words.is_empty()) {
            words.iter_mut().for_each(|word| rebase(word, folder));
        }
        let with: Vec<_> = config.with.into_iter().chain(request.with.iter().cloned()).collect();
        if matches!(target, Target::Image(_)) && !request.with.is_empty() {
            return Err(UsageError("`--with` cannot change what an image has installed".into()));
        }
        let is_npm =
            matches!(&target, Target::Package(package) if package.registry == Registry::Npm);
        if let Some(bad) = with.iter().find(|pin| !package::is_plain_requirement(pin, is_npm)) {
            return Err(UsageError(format!(
                "`{bad}` is not a package name with versions; a path, URL or option cannot be pinned"
            )));
        }

        let trusted =
            request.variables.iter().chain(config.env.iter().filter(|_| config.is_trusted));
        let search_paths = trusted.filter(|(name, _)| SEARCH_PATHS.contains(&name.as_str()));
        let search_folders =
            search_paths.flat_map(|(_, value)| std::env::split_paths(value)).collect();
        let replies = config.replies.into_iter().map(|reply| CannedReply {
            url: reply.url,
            method: reply.method,
            status: reply.status.unwrap_or(200),
            content_type: reply.content_type.unwrap_or_else(|| "application/json".into()),
            body: match reply.body {
                Value::String(text) => text,
                Value::Null => String::new(),
                json => json.to_string(),
            },
        });
        let url = request.url.as_ref().or(config.url.as_ref());
        let run = RunSettings {
            endpoint: url.map(|url| Endpoint::parse(url)).transpose()?,
            variables: config.env.into_iter().chain(request.variables.clone()).collect(),
            headers: config.headers.into_iter().chain(request.headers.iter().cloned()).collect(),
            personas: if request.static_only {
                Personas::new()
            } else {
                http::personas(&request.personas, config.personas, config.is_trusted)?
            },
            watch: request.observer.map_or(Watch::Best, Watch::With),
            start_timeout: request.start_timeout.or(config.start_timeout).unwrap_or(START_TIMEOUT),
            call_timeout: request.call_timeout.or(config.call_timeout).unwrap_or(CALL_TIMEOUT),
            time_limit: request.time_limit.or(config.time_limit),
            replies: replies.collect(),
        };
        let setup = Setup {
            target,
            place,
            words,
            words_are_trusted: config.is_trusted || !request.words.is_empty(),
            search_folders,
            with,
            install: request.install || config.install || config.build.is_some(),
            build: config.build,
            as_of: None,
            linked_folders: Vec::new(),
            withheld: Vec::new(),
        };
        Ok(Self {
            setup,
            run,
            tools: ToolPolicy {
                allow: config.allow,
                by_name: config.tools,
                shared: config.shared_tools,
                earlier: Vec::new(),
            },
            static_only: request.static_only,
            rule_texts: rule_texts.to_vec(),
            threshold: request.fail_on.or(config.fail_on).unwrap_or_default(),
            lists_components: request.advisories.is_some(),
            advisories: request.advisories.clone(),
            docker: Docker::chosen(request.sandbox, request.image.clone())?,
            accept: config.accept,
            saved_sequences: config.sequences,
            is_beside_others: false,
            sequences: Vec::new(),
        })
    }

    /// Keeps what the user gave out of a report.
    pub(crate) fn mask(&self) -> Mask {
        let RunSettings { variables, headers, personas, endpoint, .. } = &self.run;
        let named = variables.iter().filter(|(name, value)| is_secret_variable(name, value));
        let headers =
            headers.iter().map(|(name, value)| (name, value.rsplit(' ').next().unwrap_or(value)));
        let secrets = named.map(|(name, value)| (name, value.as_str())).chain(headers);
        let secrets = secrets.filter(|(_, value)| !value.starts_with("{workspace}"));
        let pairs = secrets.map(|(name, value)| (value.to_owned(), format!("<{name}>")));
        let values = variables.values().cloned().chain(endpoint.iter().map(Endpoint::url));
        Mask::starring(mcpgate_vet::secrets_given(&self.setup, values))
            .naming(persona_secrets(personas).into_iter().chain(pairs))
    }

    /// What an attestation records of the conditions of the audit.
    pub(crate) fn terms(&self, threshold: Threshold) -> Terms {
        let own_rules = self.rule_texts.iter().map(|file| file.text.replace("\r\n", "\n"));
        let tools = self.tools.by_name.iter();
        Terms {
            fail_on: threshold.to_string(),
            rules: mcpgate_model::digest(
                [mcpgate_data::RULES_DIGEST.into()].into_iter().chain(own_rules),
            ),
            allow: self.tools.allow.clone(),
            allow_by_tool: tools
                .filter_map(|(name, it)| Some((name.clone(), it.allow.clone()?)))
                .collect(),
        }
    }

    /// Even a static audit installs a package, and unpacks an image.
    pub(crate) fn needs_jail(&self) -> bool {
        !self.static_only || !matches!(self.setup.target, Target::Folder(_))
    }
}
