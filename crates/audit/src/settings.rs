//! The command line and the config, merged and checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpgate_core_analysis::{Part, RuleText};
use mcpgate_model::{Capability, Sequence, Threshold, Tool};
use mcpgate_sandbox::{CannedReply, Watch};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::accept::Accept;
use crate::auth::{self, Personas};
use crate::config::{Config, ToolConfig};
use crate::container::Docker;
use crate::gate::Gate;
use crate::live::Endpoint;
use crate::prepare::manifest::project_root;
use crate::target::{Place, Registry, Target};
use crate::{Error, Request, files};

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The default limit is a backstop, which an honest server of any size should not meet.
const TIME_LIMIT: Duration = Duration::from_secs(150);
const TIME_PER_ITEM: Duration = Duration::from_secs(10);
const MAX_TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Variables that point a runtime at more code.
const SEARCH_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];

/// All that one server's audit needs to know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) target: Target,
    pub(crate) place: Place,
    pub(crate) static_only: bool,
    /// The user's rule files.
    pub(crate) rule_texts: Vec<RuleText>,
    pub(crate) threshold: Threshold,
    pub(crate) words: Vec<String>,
    /// Whether the words are the user's own, and so may name any program on the host.
    pub(crate) words_are_trusted: bool,
    pub(crate) variables: BTreeMap<String, String>,
    /// Host folders that the user's own variables name.
    pub(crate) search_folders: Vec<PathBuf>,
    pub(crate) with: Vec<String>,
    pub(crate) install: bool,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) personas: Personas,
    pub(crate) watch: Watch,
    #[serde(skip)]
    pub(crate) docker: Option<Docker>,
    pub(crate) start_timeout: Duration,
    pub(crate) call_timeout: Duration,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) allow: Option<BTreeSet<Capability>>,
    pub(crate) tools: BTreeMap<String, ToolConfig>,
    pub(crate) shared_tools: BTreeSet<String>,
    pub(crate) replies: Vec<CannedReply>,
    #[serde(skip)]
    pub(crate) accept: Vec<Accept>,
    #[serde(skip)]
    pub(crate) saved_sequences: Vec<Sequence>,
    /// When there are any, these are probed in place of the usual run.
    pub(crate) sequences: Vec<Sequence>,
    /// With `--base`, the tools as the base describes them.
    pub(crate) earlier_tools: Vec<Tool>,
    /// For the base's files, the work tree, to whose dependencies they have links.
    pub(crate) lenders: Vec<PathBuf>,
    /// Files of the project that the server must not see: a client's config, with its secrets.
    pub(crate) withheld: Vec<PathBuf>,
}

/// The server starts in its own folder, but people name its files from where they stand.
fn rebase(word: &mut String, folder: &Path) {
    let from_here =
        std::path::absolute(&word).ok().filter(|path| word.contains('/') && path.is_file());
    if let Some(inside) = from_here.as_ref().and_then(|path| path.strip_prefix(folder).ok())
        && !folder.join(&word).exists()
    {
        *word = format!("./{}", crate::files::slashed(inside));
    }
}

impl Settings {
    /// For a target that is one server.
    pub(crate) fn alone(request: &Request, target: &Target, gate: &Gate) -> Result<Self, Error> {
        let place = Place::of(target, &request.target);
        Self::new(request, target.clone(), place, gate.config.clone(), &gate.rule_texts)
    }

    pub(crate) fn new(
        request: &Request,
        target: Target,
        place: Place,
        config: Config,
        rule_texts: &[RuleText],
    ) -> Result<Self, Error> {
        let mut words = match (&target, &request.words[..]) {
            (_, []) => config.command,
            (Target::Folder(folder), [line]) if !folder.join(line).exists() => {
                shlex::split(line).ok_or_else(|| {
                    Error(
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
        let is_npm =
            matches!(&target, Target::Package(package) if package.registry == Registry::Npm);
        if let Some(bad) =
            with.iter().find(|pin| !crate::install::is_plain_requirement(pin, is_npm))
        {
            return Err(Error(format!(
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
        Ok(Self {
            threshold: request.fail_on.or(config.fail_on).unwrap_or_default(),
            words,
            words_are_trusted: config.is_trusted || !request.words.is_empty(),
            search_folders,
            variables: config.env.into_iter().chain(request.variables.clone()).collect(),
            with,
            install: request.install || config.install,
            endpoint: request
                .url
                .as_ref()
                .or(config.url.as_ref())
                .map(|url| Endpoint::parse(url))
                .transpose()?,
            headers: config.headers.into_iter().chain(request.headers.iter().cloned()).collect(),
            personas: if request.static_only {
                Personas::new()
            } else {
                auth::personas(&request.personas, config.personas, config.is_trusted)?
            },
            watch: request.observer.map_or(Watch::Best, Watch::With),
            docker: Docker::chosen(request)?,
            start_timeout: request.start_timeout.or(config.start_timeout).unwrap_or(START_TIMEOUT),
            call_timeout: request.call_timeout.or(config.call_timeout).unwrap_or(CALL_TIMEOUT),
            time_limit: request.time_limit.or(config.time_limit),
            allow: config.allow,
            tools: config.tools,
            shared_tools: config.shared_tools,
            replies: replies.collect(),
            accept: config.accept,
            saved_sequences: config.sequences,
            sequences: Vec::new(),
            earlier_tools: Vec::new(),
            lenders: Vec::new(),
            withheld: Vec::new(),
            static_only: request.static_only,
            rule_texts: rule_texts.to_vec(),
            target,
            place,
        })
    }

    /// The same audit of the files in another place.
    pub(crate) fn moved_to(&self, top: PathBuf, part: Part) -> Self {
        let mut moved = self.clone();
        moved.target = Target::Folder(files::joined(&top, &part.folder));
        (moved.place.top, moved.place.part) = (top, part);
        moved
    }

    /// The outermost folder that a server in a folder target gets to see.
    pub(crate) fn project(&self) -> PathBuf {
        let workspace = project_root(&files::joined(&self.place.top, &self.place.part.folder));
        if workspace.starts_with(&self.place.top) { self.place.top.clone() } else { workspace }
    }

    /// The user's folders that the audit reads.
    pub(crate) fn host_folders(&self) -> Vec<PathBuf> {
        let own = matches!(self.target, Target::Folder(_)).then(|| self.project());
        own.into_iter().chain(self.lenders.iter().cloned()).collect()
    }

    /// Even a static audit installs a package.
    pub(crate) fn needs_jail(&self) -> bool {
        !self.static_only || matches!(self.target, Target::Package(_))
    }

    /// A tool's own allow-list replaces the server's.
    pub(crate) fn allowed(&self, tool: &str) -> Option<&BTreeSet<Capability>> {
        self.tools.get(tool).and_then(|tool| tool.allow.as_ref()).or(self.allow.as_ref())
    }

    /// For a run over this many entry points and parameters.
    pub(crate) fn time_limit(&self, items: usize) -> Duration {
        let grown = TIME_LIMIT + TIME_PER_ITEM * u32::try_from(items).unwrap_or(u32::MAX);
        self.time_limit.unwrap_or(grown.min(MAX_TIME_LIMIT))
    }

    pub(crate) fn skips(&self, tool: &str) -> bool {
        self.tools.get(tool).is_some_and(|tool| tool.skip)
    }
}
