//! Renders a report in each format, and reads a saved one. Analyses nothing.
//!
//! Internal to mcpgate. Much of a report is the audited server's text, and every format keeps that
//! inert in a terminal and in a CI log.

mod activity;
mod annotations;
mod cef;
pub mod github_api;
mod gitlab;
mod hardening;
mod html;
mod inert;
mod markdown;
mod overview;
mod review;
mod sarif;
pub mod saved;
mod selection;
mod text;
mod wording;

use std::fmt;
use std::str::FromStr;

use mcpgate_model::Report;

pub use annotations::workflow_command;
pub use hardening::hardening_files;
pub use inert::{one_line, plain};
pub use markdown::markdown_within;
pub use selection::{flaws, is_quiet};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Markdown,
    Github,
    GitlabSast,
    GitlabQuality,
    Html,
    Cef,
    /// CEF with the kernel's events too.
    CefEvents,
}

impl Format {
    pub const ALL: &[Self] = &[
        Self::Text,
        Self::Json,
        Self::Sarif,
        Self::Markdown,
        Self::Github,
        Self::GitlabSast,
        Self::GitlabQuality,
        Self::Html,
        Self::Cef,
        Self::CefEvents,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Sarif => "sarif",
            Self::Markdown => "markdown",
            Self::Github => "github",
            Self::GitlabSast => "gitlab-sast",
            Self::GitlabQuality => "gitlab-quality",
            Self::Html => "html",
            Self::Cef => "cef",
            Self::CefEvents => "cef-events",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|format| text.eq_ignore_ascii_case(format.as_str()));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|format| format.as_str()).collect();
            format!("expected one of {}", names.join(", "))
        })
    }
}

/// How the text format looks. The other formats ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pub color: bool,
    /// Prose is wrapped to this many columns. Calls and commands are not, so they can be copied.
    pub width: usize,
    /// Whether nothing is only counted: neither low findings, nor the end of a long list.
    pub lists_all: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { color: false, width: 100, lists_all: false }
    }
}

/// The whole document, ending in a newline.
pub fn render(report: &Report, format: Format, style: &Style) -> String {
    match format {
        Format::Text => text::render(report, style),
        Format::Json => inert::json(report),
        Format::Sarif => inert::json(&sarif::log(report)),
        Format::Markdown => markdown_within(report, markdown::MAX_SUMMARY_BYTES),
        Format::Github => annotations::render(report),
        Format::GitlabSast => inert::json(&gitlab::sast(report)),
        Format::GitlabQuality => inert::json(&gitlab::quality(report)),
        Format::Html => html::render(report),
        Format::Cef | Format::CefEvents => cef::render(report, format == Format::CefEvents),
    }
}
