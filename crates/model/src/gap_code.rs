//! Each kind of gap: its word in a report, whether it blocks, and its remedy.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

const BLOCKS: bool = true;
const ADVISES: bool = false;

macro_rules! gap_codes {
    ($($variant:ident = $word:literal, $blocks:ident, $remedy:literal;)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum GapCode {
            $($variant,)+
            /// From a report that another release wrote.
            Unknown(String),
        }

        impl GapCode {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)+
                    Self::Unknown(word) => word,
                }
            }

            /// Whether it makes an audit incomplete by itself. One that only says why an entry
            /// point was not read or not probed blocks when neither was done.
            pub fn blocks(&self) -> bool {
                match self {
                    $(Self::$variant => $blocks,)+
                    Self::Unknown(_) => BLOCKS,
                }
            }

            /// What to do about it in general. A gap's message fits that to the case.
            pub fn remedy(&self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => Some($remedy),)+
                    Self::Unknown(_) => None,
                }
            }
        }
    };
}

gap_codes! {
    NoJail = "no-jail", BLOCKS, "Run `mcpgate doctor`, which says what this machine lacks, or use `--sandbox docker`.";
    JailFailed = "jail-failed", BLOCKS, "Run the scan again. If the jail breaks again, run `mcpgate doctor`.";
    NoDocker = "no-docker", BLOCKS, "Start Docker, or use `--sandbox native` on Linux.";
    NoImage = "no-image", BLOCKS, "Pull or build the image, or name another with `--image`.";
    ContainerFailed = "container-failed", BLOCKS, "Read the engine's message in the gap, and run `mcpgate doctor`.";
    InstallRefused = "install-refused", BLOCKS, "If you trust the address, add it to `MCPGATE_INSTALL_HOSTS`.";
    InstallFailed = "install-failed", BLOCKS, "Read the installer's output in the gap. `--with` pins a dependency.";
    NoRuntime = "no-runtime", BLOCKS, "Install the program that the gap names.";
    NoCommand = "no-command", BLOCKS, "Give the start command after `--`, or build the server with `--install`.";
    StartFailed = "start-failed", BLOCKS, "Check the command, and give the variables that the server needs with `--env`.";
    StartTimeout = "start-timeout", BLOCKS, "Raise `start-timeout`, or give the server's address with `--url`.";
    NeedsCredentials = "needs-credentials", BLOCKS, "Give a credential with `--header` or `--persona`, and the same to the server with `--env`.";
    NoTools = "no-tools", BLOCKS, "Configure the server with `--env`, or run it rather than use `--static-only`.";
    NoneReached = "none-reached", BLOCKS, "Give valid `arguments` for a tool in mcpgate.toml.";
    ListTruncated = "list-truncated", BLOCKS, "Give the whole list, or make the server's pages end.";
    ShardMissing = "shard-missing", BLOCKS, "Merge the reports of all shards.";
    NoServers = "no-servers", BLOCKS, "Merge reports that hold a server.";
    ServerNotAudited = "server-not-audited", BLOCKS, "Give the server a folder and a `command` of its own, or name it in `exclude`.";
    BadTarget = "bad-target", BLOCKS, "Mend the server's config or command.";
    AllowListMissing = "allow-list-missing", BLOCKS, "Merge an allow-list for the tool's new name first.";
    EventsLost = "events-lost", BLOCKS, "Run the scan again on a less busy machine.";
    InternalError = "internal-error", BLOCKS, "Report it as a bug, with the message on standard error.";
    TimeLimit = "time-limit", BLOCKS, "Raise `time-limit`.";
    Interrupted = "interrupted", BLOCKS, "Let the scan finish.";
    NotReached = "not-reached", ADVISES, "Give valid `arguments` or a made-up credential, or set `skip = true` for the tool.";
    NotProbed = "not-probed", ADVISES, "Give valid `arguments` that hold the parameter, or set `skip = true` for the tool.";
    TextUnread = "text-unread", ADVISES, "Run the server, which then shows its text.";
    LimitReached = "limit-reached", ADVISES, "Make the server need less memory, disk or processes.";
    ProjectUnwritable = "project-unwritable", ADVISES, "Scan a copy of the project that you own, and run `mcpgate doctor`.";
    ToolCrashed = "tool-crashed", ADVISES, "Make the tool answer with an error rather than exit.";
    ToolHung = "tool-hung", ADVISES, "Raise `call-timeout`, or give the tool a canned reply.";
    Skipped = "skipped", ADVISES, "Remove `skip` to have the tool called.";
    NoSource = "no-source", ADVISES, "Scan the folder or package that holds the tools' source.";
    NotListed = "not-listed", ADVISES, "Give the setting that switches the tools on with `--env`.";
    ListFailed = "list-failed", ADVISES, "Make the server answer for each list that it declares.";
    OtherClientFailed = "other-client-failed", ADVISES, "Make the server start for a client of any name.";
    BaseNotRun = "base-not-run", ADVISES, "Use `--install`, so that the base is built for itself.";
    NoForkPoint = "no-fork-point", ADVISES, "Fetch the whole history.";
    SubmoduleMissing = "submodule-missing", BLOCKS, "Check out the submodule.";
    SubmoduleBaseMissing = "submodule-base-missing", ADVISES, "Fetch the commit that the submodule has in the base.";
    GeneratedNotCompared = "generated-not-compared", ADVISES, "Commit the generated code to have it compared.";
    AcceptanceExpired = "acceptance-expired", ADVISES, "Fix the finding, or renew its acceptance.";
    AcceptanceOutgrown = "acceptance-outgrown", ADVISES, "Fix the finding, or accept what it has become.";
    AcceptanceUnused = "acceptance-unused", ADVISES, "Remove the stale `[[accept]]`.";
    ThresholdOverruled = "threshold-overruled", ADVISES, "Scan the server's folder alone to use its own threshold.";
    LibraryNotRead = "library-not-read", ADVISES, "Install the dependencies before the scan, or describe the library in a rule file.";
    Pinned = "pinned", ADVISES, "Limit the version of the dependency that changed, or commit a lock file.";
    LockNotFollowed = "lock-not-followed", ADVISES, "Update the lock file, or install the project yourself and scan that folder.";
    RuntimeMismatch = "runtime-mismatch", ADVISES, "Install the version that the gap names.";
    ScriptFailed = "script-failed", ADVISES, "If the server needs what the script downloads or builds, install the project yourself and scan that folder.";
    DependencySkipped = "dependency-skipped", ADVISES, "Install the project yourself, and scan without `--install`.";
    NotInstalled = "not-installed", ADVISES, "Mend the install, whose failure the gap quotes.";
    PatchNotTried = "patch-not-tried", ADVISES, "Mend the cause that the gap quotes, and run `mcpgate fix` again.";
    EnvironmentUnused = "environment-unused", ADVISES, "Use `--install` to install the packages in the container.";
    BadManifest = "bad-manifest", ADVISES, "Mend the file.";
    UnknownTool = "unknown-tool", ADVISES, "Remove the tool from the config, or mend its name.";
    SyntaxError = "syntax-error", ADVISES, "Mend the file, or write it in a more common way.";
    FileUnparsed = "file-unparsed", ADVISES, "Split the file, or scan the source that it was built from.";
    FileUnreadable = "file-unreadable", ADVISES, "Let the user who scans read the file.";
    FileTooLarge = "file-too-large", ADVISES, "Scan the source that the file was built from.";
    CodeTooDeep = "code-too-deep", ADVISES, "Split the code up.";
    FolderTooDeep = "folder-too-deep", ADVISES, "Move the code further up.";
    CompiledOnly = "compiled-only", ADVISES, "Scan the module's source, or run the server.";
    SymlinkSkipped = "symlink-skipped", ADVISES, "Scan a folder that also holds what the link leads to.";
    EncodingNotRead = "encoding-not-read", ADVISES, "Save the file as UTF-8.";
    ModuleMissing = "module-missing", ADVISES, "Generate the module first, or scan a folder that holds it.";
    ModuleNotResolved = "module-not-resolved", ADVISES, "Import the module by a fixed name, or run the server.";
    HandlerNotFound = "handler-not-found", ADVISES, "Scan a folder that holds the handler, or run the server.";
    BudgetSpent = "budget-spent", ADVISES, "Run the server, so that the handler is probed.";
    StartupBudgetSpent = "startup-budget-spent", ADVISES, "Run the server, which lists all its tools.";
    ToolsNotFollowed = "tools-not-followed", ADVISES, "Run the server, which lists all its tools.";
    ServerNotRead = "server-not-read", ADVISES, "Run the server with its `command`, or name its folder in `exclude`.";
    PersonaUntried = "persona-untried", ADVISES, "Give the persona a credential, and start the server over HTTP.";
    PersonaRefused = "persona-refused", ADVISES, "Check the persona's credential and its `tools`.";
    AuthUnconfirmed = "auth-unconfirmed", ADVISES, "Run the scan again, and check the fault by hand.";
    AuthIncomplete = "auth-incomplete", BLOCKS, "Raise `time-limit`, or keep the server from stopping.";
    ContainerEntry = "container-entry", BLOCKS, "Save the image with `docker save`, and scan that file.";
    ImageUnusable = "image-unusable", BLOCKS, "Read the cause in the gap. For an image that only your engine can get, scan the file from `docker save`.";
    LayerEntrySkipped = "layer-entry-skipped", ADVISES, "Ask why the image has such entries: no usual build makes them.";
    AdvisoriesUnchecked = "advisories-unchecked", BLOCKS, "Read the cause in the gap, and check the folder or URL given to `--advisories`.";
    UnknownLauncher = "unknown-launcher", BLOCKS, "Scan the server's folder or package by itself.";
    UnknownSource = "unknown-source", BLOCKS, "Fetch the source, and scan its folder.";
    ShellEntry = "shell-entry", BLOCKS, "Scan the server that the shell line starts by itself.";
    ScriptMissing = "script-missing", BLOCKS, "Scan the config on a machine that has the script.";
    ScriptRefused = "script-refused", BLOCKS, "Scan the script's folder by itself.";
    BadEntry = "bad-entry", BLOCKS, "Give the entry a command or a URL.";
    VariableLeftOut = "variable-left-out", BLOCKS, "Remove the variable from the entry, or vet the code that it loads.";
    Disabled = "disabled", ADVISES, "Enable the entry to have it audited.";
    Excluded = "excluded", ADVISES, "Remove the entry from `exclude` to have it audited.";
    NotContacted = "not-contacted", ADVISES, "Scan without `--static-only`.";
    Bridge = "bridge", ADVISES, "Scan the bridge's package by itself.";
    NothingAudited = "nothing-audited", BLOCKS, "Leave at least one entry in.";
    AddressRefused = "address-refused", BLOCKS, "If you trust a private address, scan its URL by itself.";
    Unreachable = "unreachable", BLOCKS, "Check the URL, and raise `--start-timeout` if the server is slow.";
    OnlyListed = "only-listed", ADVISES, "Scan the server's source or package to have its tools called.";
    HeaderUnused = "header-unused", ADVISES, "Scan the URL by itself to send the header.";
    BadDefinition = "bad-definition", BLOCKS, "Mend the saved list.";
    NotRun = "not-run", BLOCKS, "Harden from the report of a scan that ran the server.";
    ModelUnreachable = "model-unreachable", ADVISES, "Check `--model-url`, and that the endpoint is up.";
    ModelRefused = "model-refused", ADVISES, "Check the key and the model's name.";
    ModelBadAnswer = "model-bad-answer", ADVISES, "Use a model that keeps to a JSON schema.";
    ModelNoLogprobs = "model-no-logprobs", ADVISES, "Use an endpoint that gives log-probabilities.";
    ModelBudgetSpent = "model-budget-spent", ADVISES, "Raise `--model-requests` or `--model-time`.";
    TesterSkipped = "tester-skipped", ADVISES, "Scan without `--static-only`, and make the server start.";
    ToolsNotShown = "tools-not-shown", ADVISES, "Shorten the tools' definitions, or write the sequences yourself.";
    SequenceDropped = "sequence-dropped", ADVISES, "Nothing needs doing: the model's proposal was not fit to run.";
    SequenceNotRun = "sequence-not-run", ADVISES, "Update the sequence, or remove it.";
}

impl From<String> for GapCode {
    fn from(word: String) -> Self {
        let known = Self::ALL.iter().find(|code| code.as_str() == word);
        known.cloned().unwrap_or(Self::Unknown(word))
    }
}

impl From<GapCode> for String {
    fn from(code: GapCode) -> Self {
        code.as_str().to_owned()
    }
}

impl fmt::Display for GapCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Reports list their gaps by the word.
impl Ord for GapCode {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for GapCode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use crate::{Gap, GapCode};

    #[test]
    fn a_code_is_a_word_in_a_report_and_an_unknown_one_is_kept() {
        let later = GapCode::Unknown("from-a-later-release".into());
        for code in GapCode::ALL.iter().chain([&later]) {
            let saved =
                json!({ "code": code.as_str(), "message": "", "tool": null, "blocking": false });
            let gap: Gap = from_value(saved.clone()).unwrap();
            assert_eq!((&gap.code, gap.blocking), (code, false));
            assert_eq!(to_value(gap).unwrap(), saved);
        }
    }
}
