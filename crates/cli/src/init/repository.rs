//! What a repository says of itself: its root, its host and its default branch.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use mcpgate_project::git::Git;

use super::{GITLAB_PIPELINE, Service};

const USUAL_BRANCHES: [&str; 3] = ["main", "master", "trunk"];
/// What opens an expression on GitHub and on GitLab, even inside quotes.
const EXPRESSIONS: [&str; 2] = ["${{", "$[["];

pub(super) struct Repository {
    pub(super) root: PathBuf,
    /// The folder to audit, from the root and with forward slashes, or `.`.
    pub(super) folder: String,
    pub(super) is_git: bool,
}

pub(super) struct Branch {
    pub(super) name: String,
    pub(super) is_guessed: bool,
}

impl Repository {
    pub(super) fn around(given: &Path) -> Result<Self, String> {
        let name = given.display();
        let real =
            given.canonicalize().map_err(|error| format!("cannot open `{name}`: {error}"))?;
        if !real.is_dir() {
            return Err(format!("`{name}` is not a folder"));
        }
        let git_root = real.ancestors().find(|folder| folder.join(".git").exists());
        let here = Path::new(".").canonicalize().ok();
        let here = here.filter(|here| given.is_relative() && real.starts_with(here));
        let root = git_root.or(here.as_deref()).unwrap_or(&real);
        let folder =
            real.strip_prefix(root).ok().and_then(Path::to_str).filter(|path| is_inert(path));
        let folder = match folder {
            None => return Err(format!("a CI file cannot name the folder `{name}`; rename it")),
            Some("") => ".".into(),
            Some(path) => path.replace(MAIN_SEPARATOR, "/"),
        };
        Ok(Self { root: root.to_owned(), folder, is_git: git_root.is_some() })
    }

    pub(super) fn service(&self) -> Service {
        let url = self.git(&["config", "--get", &format!("remote.{}.url", self.remote())]);
        let host = host(&url.unwrap_or_default()).to_lowercase();
        let has_pipeline = self.root.join(GITLAB_PIPELINE).exists();
        if host.contains("gitlab") || has_pipeline && !host.contains("github") {
            Service::Gitlab
        } else {
            Service::Github
        }
    }

    /// Only a clone records it. The current branch is the last guess, as it is often a topic.
    pub(super) fn default_branch(&self) -> Branch {
        let remote = format!("refs/remotes/{}/", self.remote());
        let follow = |link: &str, prefix: &str| {
            let target = self.git(&["symbolic-ref", "--quiet", link])?;
            target.strip_prefix(prefix).filter(|name| is_inert(name)).map(str::to_owned)
        };
        if let Some(name) = follow(&format!("{remote}HEAD"), &remote) {
            return Branch { name, is_guessed: false };
        }
        let usual = [&remote, "refs/heads/"].into_iter().find_map(|prefix| {
            USUAL_BRANCHES.into_iter().find(|name| {
                self.git(&["show-ref", "--verify", &format!("{prefix}{name}")]).is_some()
            })
        });
        let name = usual.map(str::to_owned).or_else(|| follow("HEAD", "refs/heads/"));
        Branch { name: name.unwrap_or(USUAL_BRANCHES[0].into()), is_guessed: true }
    }

    fn remote(&self) -> String {
        let remotes = self.git(&["remote"]).unwrap_or_default();
        let origin = remotes.lines().find(|name| *name == "origin");
        origin.or(remotes.lines().next()).unwrap_or("origin").to_owned()
    }

    fn git(&self, arguments: &[&str]) -> Option<String> {
        Git::at(&self.root).ok()?.line(arguments)
    }
}

/// Whether a quoted YAML string can hold it as plain text.
pub(super) fn is_inert(text: &str) -> bool {
    !text.contains(char::is_control) && !EXPRESSIONS.iter().any(|opening| text.contains(opening))
}

/// Of `scheme://user@host/path` or `user@host:path`.
fn host(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    host.split(':').next().unwrap_or(host)
}
