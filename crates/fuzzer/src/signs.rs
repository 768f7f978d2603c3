//! The patterns of `rules/runtime/signs.toml`.

use std::sync::LazyLock;

use mcpgate_core_analysis::Pattern;
use serde::Deserialize;

pub(crate) static SIGNS: LazyLock<Signs> = LazyLock::new(|| {
    toml::from_str(mcpgate_data::RUNTIME_SIGNS).expect("the embedded signs are valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Signs {
    pub(crate) creating_tool: Pattern,
    pub(crate) founding_tool: Pattern,
    pub(crate) wants_xml: Pattern,
    pub(crate) listing_tool: Pattern,
    pub(crate) destroying_tool: Pattern,
    pub(crate) configuring_tool: Pattern,
    pub(crate) sign_in_tool: Pattern,
    pub(crate) entering_tool: Pattern,
    pub(crate) failure: Pattern,
    pub(crate) sign_in_wanted: Pattern,
    pub(crate) explained_refusal: Pattern,
    pub(crate) no_such_file: Pattern,
    pub(crate) bad_content: Pattern,
    pub(crate) sql_syntax_error: Pattern,
    pub(crate) code_syntax_error: Pattern,
    pub(crate) shell: Pattern,
    pub(crate) launcher: Pattern,
    pub(crate) incidental_program: Pattern,
    pub(crate) incidental_file: Pattern,
    pub(crate) bookkeeping_file: Pattern,
    pub(crate) packed_file: Pattern,
    pub(crate) database_file: Pattern,
    pub(crate) settings_file: Pattern,
    pub(crate) setting: Pattern,
    pub(crate) query_operator: Pattern,
    pub(crate) further_clause: Pattern,
    pub(crate) read_only_promise: Pattern,
    pub(crate) hedge: Pattern,
    pub(crate) recipient_field: Pattern,
    pub(crate) address_field: Pattern,
    pub(crate) sending_job: Pattern,
    pub(crate) empty_reply: Pattern,
    pub(crate) next_page_field: Pattern,
    pub(crate) error_field: Pattern,
    pub(crate) flag_field: Pattern,
    pub(crate) unset_flag: Pattern,
    pub(crate) number_field: Pattern,
    pub(crate) unfinished: Pattern,
    pub(crate) finished: Pattern,
    pub(crate) reply_complaints: Vec<ReplyComplaint>,
    pub(crate) remote_shells: Vec<RemoteShell>,
}

#[derive(Deserialize)]
pub(crate) struct ReplyComplaint {
    pub(crate) error: Pattern,
    pub(crate) kinds: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct RemoteShell {
    pub(crate) program: Pattern,
    pub(crate) before_line: Pattern,
    #[serde(default)]
    pub(crate) is_one_word: bool,
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether `path` is `folder` or lies below it.
pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `getUserId` as `get user id`, so that one pattern reads every naming style.
pub(crate) fn words(name: &str) -> String {
    mcpgate_model::words(name).join(" ")
}
