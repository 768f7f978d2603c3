//! `mcpgate init`: writes a config and a CI job for a repository.

mod allow_list;
mod documents;
mod repository;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use mcpgate_core_analysis::Rules;
use mcpgate_project::advice::{Advice, Build, advise};
use mcpgate_reporter::plain;

use self::repository::Repository;
use crate::config_file::ConfigFile;
use crate::{Status, console};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMIT_DIGITS: usize = 40;
const GITHUB_WORKFLOW: &str = ".github/workflows/mcpgate.yml";
const GITLAB_JOBS: &str = ".gitlab/mcpgate.yml";
const GITLAB_PIPELINE: &str = ".gitlab-ci.yml";

#[derive(Args)]
pub(crate) struct Init {
    /// The folder that holds the server, or several of them
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The CI service [default: gitlab when the repository shows it, else github]
    #[arg(long, value_name = "SERVICE")]
    ci: Option<Service>,
    /// The action that the GitHub workflow uses [default: that of this release]
    #[arg(long, value_name = "OWNER/REPO@REF", value_parser = action, conflicts_with = "image")]
    action: Option<String>,
    /// The image that the GitLab jobs run [default: that of this release]
    #[arg(long, value_parser = image)]
    image: Option<String>,
    /// Audit the project, and allow its tools just the capabilities that they have today
    #[arg(long)]
    allow_list: bool,
    /// Replace mcpgate's own files. An existing .gitlab-ci.yml is never replaced
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Service {
    Github,
    Gitlab,
}

/// A file to write.
struct Document {
    /// From the repository's root, with forward slashes.
    path: String,
    text: String,
    /// What is left to the user once it is written.
    steps: Vec<String>,
}

impl Document {
    fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into(), steps: Vec::new() }
    }
}

pub(crate) fn run(init: &Init) -> Result<Status, String> {
    let repository = Repository::around(&init.folder)?;
    let config = format!("{}/mcpgate.toml", repository.folder);
    let rules = Rules::load(&[]).map_err(|error| error.to_string())?;
    let folder = repository.root.join(&repository.folder).components().collect::<PathBuf>();
    let mut advice = advise(&folder, &rules);
    advice.builds.retain(|build| repository::is_inert(&build.folder));
    let config = config.trim_start_matches("./");
    let mut documents = vec![Document::new(config, documents::config(&advice.exclude))];
    let mut steps = Vec::new();
    match init.service(&repository)? {
        Service::Github => documents.push(init.github(&repository, &advice)),
        Service::Gitlab => {
            documents.extend(init.gitlab(&repository, &mut steps));
            steps.extend(advice.builds.iter().map(build_for_gitlab));
        }
    }
    documents.iter().try_for_each(|document| check(&repository.root, &document.path))?;

    let mut text = format!("In {}:\n", repository.root.display());
    if init.allow_list {
        let Document { path, text: fresh, .. } = documents.remove(0);
        let file = repository.root.join(&path);
        let is_kept = file.exists() && !init.force;
        let mut config =
            if is_kept { ConfigFile::open(&file) } else { ConfigFile::of(&file, &fresh) }?;
        allow_list::fill(&mut config, &init.folder, if is_kept { &[] } else { &advice.exclude })?;
        config.save()?;
        text += &format!("  wrote {path}, with the allow-list\n");
    }
    for document in documents {
        let path = &document.path;
        let is_written = write(&repository.root.join(path), &document.text, init.force)
            .map_err(|error| format!("cannot write `{path}`: {error}"))?;
        if is_written {
            text += &format!("  wrote {path}\n");
            steps.extend(document.steps);
        } else {
            text += &format!("  kept  {path}, which was there already; `--force` replaces it\n");
        }
    }
    steps.extend(last_steps(init, &repository));
    text += "\nNext:\n";
    for (number, step) in (1..).zip(steps) {
        text += &format!("  {number}. {}\n", step.replace('\n', "\n     "));
    }
    console::write_out(&plain(&text))
        .map_err(|error| format!("cannot write to standard output: {error}"))?;
    Ok(Status::Pass)
}

impl Init {
    fn service(&self, repository: &Repository) -> Result<Service, String> {
        match (self.ci, &self.action, &self.image) {
            (Some(Service::Gitlab), Some(_), _) => {
                Err("`--action` is for GitHub; GitLab takes `--image`".into())
            }
            (Some(Service::Github), _, Some(_)) => {
                Err("`--image` is for GitLab; GitHub takes `--action`".into())
            }
            (Some(service), ..) => Ok(service),
            (None, Some(_), _) => Ok(Service::Github),
            (None, _, Some(_)) => Ok(Service::Gitlab),
            (None, None, None) => Ok(repository.service()),
        }
    }

    fn github(&self, repository: &Repository, advice: &Advice) -> Document {
        let known = self.action.as_deref().or(option_env!("MCPGATE_ACTION"));
        let action = known.map_or(format!("YOUR_OWN_ACCOUNT/mcpgate@v{VERSION}"), str::to_owned);
        let branch = repository.default_branch();
        let text =
            documents::github_workflow(&action, &branch.name, &repository.folder, &advice.builds);
        let mut workflow = Document::new(GITHUB_WORKFLOW, text);
        if known.is_none() {
            workflow.steps.push(fill_in_owner(GITHUB_WORKFLOW));
        }
        if !is_pinned(&action) {
            workflow.steps.push(format!(
                "`{action}` seems to be a branch, where the action compiles in every job.\n\
                 A release's tag starts in seconds."
            ));
        }
        if !advice.builds.is_empty() {
            workflow.steps.push(format!(
                "Check the build step in {GITHUB_WORKFLOW}. It uses the runner's default toolchain."
            ));
        }
        if branch.is_guessed {
            workflow.steps.push(format!(
                "Check that `{}` is the default branch, as {GITHUB_WORKFLOW} assumes.",
                branch.name
            ));
        }
        workflow.steps.push("Make `mcpgate` a required status check of the default branch.".into());
        workflow
    }

    /// A pipeline that exists holds the user's own jobs, so they get the lines to add to it.
    fn gitlab(&self, repository: &Repository, steps: &mut Vec<String>) -> Vec<Document> {
        let known = self.image.as_deref().or(option_env!("MCPGATE_IMAGE"));
        let image =
            known.map_or(format!("ghcr.io/YOUR_OWN_ACCOUNT/mcpgate:{VERSION}"), str::to_owned);
        let include = documents::gitlab_include(GITLAB_JOBS, &image, &repository.folder);
        let mut jobs = Document::new(GITLAB_JOBS, mcpgate_data::GITLAB_TEMPLATE);
        jobs.steps.push("Give the jobs a privileged runner, as GitLab.com's are.".into());
        jobs.steps.push("Turn on \"Pipelines must succeed\" for merge requests.".into());

        let mut documents = vec![jobs];
        let lines = format!("{include}\n{}", documents::GITLAB_WORKFLOW_RULES);
        if repository.root.join(GITLAB_PIPELINE).symlink_metadata().is_ok() {
            steps.push(format!(
                "{GITLAB_PIPELINE} was left as it is. Add what it lacks:\n\n{lines}"
            ));
        } else {
            documents.push(Document::new(GITLAB_PIPELINE, lines));
        }
        if known.is_none() {
            steps.push(fill_in_owner(GITLAB_PIPELINE));
        }
        documents
    }
}

/// Whether it names a release's tag or a commit.
fn is_pinned(action: &str) -> bool {
    let reference = action.rsplit('@').next().unwrap_or_default();
    reference.trim_start_matches('v').starts_with(|it: char| it.is_ascii_digit())
        || reference.len() == COMMIT_DIGITS && reference.chars().all(|it| it.is_ascii_hexdigit())
}

fn build_for_gitlab(build: &Build) -> String {
    let place = if build.folder.is_empty() { "the server's folder" } else { &build.folder };
    format!(
        "Run `{}` in {place}, in an earlier job that keeps the result as an artifact.",
        build.command
    )
}

fn fill_in_owner(file: &str) -> String {
    format!(
        "Fill in YOUR_OWN_ACCOUNT in {file}: the account that publishes the mcpgate you trust.\n\
         This binary is not from a release, and does not know it."
    )
}

fn last_steps(init: &Init, repository: &Repository) -> Vec<String> {
    let commit = if repository.is_git {
        "Commit the files. A change is judged by its base's mcpgate.toml, so that counts once merged."
    } else {
        "Commit the files. No git repository was found, so that folder was taken for its root."
    };
    let folder = init.folder.to_string_lossy();
    let folder = shlex::try_quote(&folder).unwrap_or_default();
    vec![format!("Try it here: mcpgate scan --install {folder}"), commit.into()]
}

/// A repository may hold a link that leads to the user's other files.
fn check(root: &Path, path: &str) -> Result<(), String> {
    for (depth, part) in Path::new(path).ancestors().enumerate() {
        let problem = match root.join(part).symlink_metadata() {
            Ok(found) if found.is_symlink() => "a symbolic link, which is never followed",
            Ok(found) if depth == 0 && !found.is_file() => "not a regular file",
            Ok(found) if depth > 0 && !found.is_dir() => "not a folder",
            _ => continue,
        };
        return Err(format!("`{}` is {problem}; nothing was written", part.display()));
    }
    Ok(())
}

/// Returns false when the file was there and has been kept.
fn write(path: &Path, text: &str, replaces: bool) -> io::Result<bool> {
    if path.exists() {
        if !replaces {
            return Ok(false);
        }
        fs::remove_file(path)?;
    }
    fs::create_dir_all(path.with_file_name(""))?;
    File::create_new(path)?.write_all(text.as_bytes())?;
    Ok(true)
}

fn is_reference(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && text.ends_with(|letter: char| letter.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-/:@+".contains(letter))
}

fn action(text: &str) -> Result<String, String> {
    let has_parts = text.split_once('@').is_some_and(|(name, _)| name.contains('/'));
    (has_parts && is_reference(text))
        .then(|| text.to_owned())
        .ok_or_else(|| "write it as OWNER/REPO@REF, with a tag or a commit for REF".into())
}

fn image(text: &str) -> Result<String, String> {
    is_reference(text)
        .then(|| text.to_owned())
        .ok_or_else(|| "write it as NAME:TAG or NAME@sha256:DIGEST".into())
}
