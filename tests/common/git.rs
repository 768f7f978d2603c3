use std::process::Command;

use super::{Project, Run};

impl Project {
    /// Runs git here, with none of the user's settings. `arguments` are split as a shell would.
    #[track_caller]
    pub(crate) fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=test", "-c", "user.email=test@mail.example"]);
        git.args(["-c", "init.defaultBranch=main", "-c", "safe.directory=*"]);
        Run::of(git.args(shlex::split(arguments).unwrap())).exits(0).stdout.trim().to_owned()
    }

    /// Commits every file, in a new repository on `main` if need be.
    #[track_caller]
    pub(crate) fn committed(self) -> Self {
        for step in ["init --quiet", "add --all", "commit --quiet --allow-empty --message change"] {
            self.git(step);
        }
        self
    }
}
