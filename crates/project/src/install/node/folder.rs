//! Installs and builds a Node project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, Installation};

use super::dependencies::Dependencies;
use super::fetch::STAY_PUT;
use super::manager::{Choice, Manager};
use super::packages::Packages;
use super::runtime::Node;
use super::scripts::{self, Tree};
use super::tool;
use crate::files;
use crate::install::job::{Job, calls};
use crate::install::staged::{STAGED_FOLDER, copy_failed};
use crate::manifest::Manifest;
use crate::program::Program;

/// A project whose dependencies are in its copy.
pub(in crate::install) struct Project<'a> {
    job: &'a Job<'a>,
    packages: Packages,
    manager: Manager,
    node: Node,
}

impl<'a> Project<'a> {
    /// The copy is still empty, and so the many files need not be checked against the project's.
    pub(in crate::install) async fn install(
        job: &'a Job<'a>,
        program: &mut Program,
    ) -> Result<Self, Gap> {
        let packages = Packages::read(job.project, job.root)?;
        let choice = Choice::of(job.root, packages.manifest(job.root));
        let version_files =
            [job.folder, job.root].map(|it| [".nvmrc", ".node-version"].map(|name| (it, name)));
        let mut texts =
            version_files.into_iter().flatten().map(|(it, name)| files::read_beneath(it, name));
        let preferred = texts.find_map(Result::ok).unwrap_or_default();
        let manifests = [job.folder, job.root].map(|folder| packages.manifest(folder));
        let node = Node::for_packages(&manifests, &preferred).await?;
        program.gaps.extend(node.mismatch.clone());

        let mut runtimes = node.runtimes.clone();
        let wanted = (choice.manager, choice.release.as_deref());
        let tool = &tool::manager(wanted, &node, &mut runtimes, job.progress).await?;
        let dependencies = Dependencies {
            job,
            packages: &packages,
            choice: &choice,
            node: &node,
            tool,
            runtimes: &runtimes,
        };
        let (installed, gaps) = dependencies.install().await?;
        files::copy_tree(installed.path(), job.copy).map_err(copy_failed)?;
        program
            .gaps
            .extend(gaps.into_iter().chain(job.other_lock().filter(|_| choice.lock.is_none())));

        // pnpm writes the folder that it installed in into the scripts that start programs.
        runtimes.link(Path::new(STAGED_FOLDER), job.project);
        for folder in [job.folder, job.root] {
            program.runtimes.search_first(folder.join("node_modules/.bin"));
        }
        program.runtimes.merge(runtimes);
        program.runtimes.set(STAY_PUT);
        program.installations.push(Installation {
            manager: tool.label.clone(),
            lock: choice.lock.map(|lock| job.name_of(lock)),
            runtime: node.interpreter.to_string(),
        });
        Ok(Self { job, packages, manager: choice.manager, node })
    }

    /// Runs the project's own install scripts, and builds the server after the packages it needs.
    pub(in crate::install) async fn build(&self, program: &mut Program) -> Result<(), Gap> {
        let job = self.job;
        self.leave_out_plugins().map_err(copy_failed)?;
        let needed = self.packages.needed_by(job.folder);
        let mut folders = needed.clone();
        folders.retain(|folder| folder != job.root);
        folders.insert(0, job.root.to_owned());
        let scripts = folders.iter().flat_map(|it| self.install_scripts(it));
        let own = job.setup.build.iter().chain(&job.setup.words).cloned();
        self.provide(&scripts.chain(own).collect::<Vec<_>>().join("\n"), program).await?;

        let runtimes = &program.runtimes.clone();
        let tree = Tree { on_host: job.copy, in_jail: job.project, node: &self.node, runtimes };
        let in_copy: Vec<_> = folders.iter().map(|folder| job.in_copy(folder)).collect();
        program.gaps.extend(tree.run_all(&in_copy, job.progress).await?);
        if job.setup.build.is_some() {
            return Ok(());
        }
        needed.iter().try_for_each(|folder| self.refresh_copies(folder)).map_err(copy_failed)?;
        for (folder, script) in self.builds(needed) {
            program.gaps.extend(self.build_one(&tree, &folder, script).await?);
            self.refresh_copies(&folder).map_err(copy_failed)?;
        }
        Ok(())
    }

    /// A failure is only a gap if there may be a server to run, which then says itself what it lacks.
    async fn build_one(
        &self,
        tree: &Tree<'_>,
        folder: &Path,
        script: &str,
    ) -> Result<Option<Gap>, Gap> {
        let programs = Manifest::read(folder).entry_files();
        let written =
            |file: &PathBuf| self.job.in_copy(folder).join(file).metadata().ok()?.modified().ok();
        let before: Vec<_> = programs.iter().map(written).collect();
        let Err(failure) = self.run(tree, folder, [self.manager.program(), "run", script]).await
        else {
            return Ok(None);
        };
        // What failed may be a check that comes before the build, or one that stops no output.
        if self.packages.manifest(folder)["scripts"].get(format!("pre{script}")).is_some() {
            let _ = self.run(tree, folder, ["npm", "run", "--ignore-scripts", script]).await;
        }
        let has_program =
            programs.iter().map(written).zip(before).any(|(now, before)| now > before);
        if folder == self.job.folder && script == "build" && !has_program {
            return Err(failure);
        }
        Ok(Some(failure.blocking_if(false)))
    }

    /// pnpm and Yarn install a `file:` dependency, and an injected member, as a copy, which was made
    /// before the package was built.
    fn refresh_copies(&self, package: &Path) -> std::io::Result<()> {
        let job = self.job;
        let Some(name) = self.packages.manifest(package)["name"].as_str() else { return Ok(()) };
        let own = files::beneath(job.copy, job.inner(package))?;
        let places =
            self.packages.manifests.keys().map(|it| job.inner(it).join("node_modules").join(name));
        let is_copy = |place: &PathBuf| {
            let is_local = self.packages.named_paths.contains(package)
                || files::slashed(place).contains("file+");
            is_local && place.iter().any(|name| name == "node_modules")
        };
        let copies =
            places.filter_map(|place| files::beneath(job.copy, place).ok()).filter(is_copy);
        copies
            .collect::<BTreeSet<_>>()
            .iter()
            .try_for_each(|copy| files::copy(&own, files::own_files(&own), copy))
    }

    async fn run<const N: usize>(
        &self,
        tree: &Tree<'_>,
        folder: &Path,
        line: [&str; N],
    ) -> Result<(), Gap> {
        let place = Some(files::slashed(&self.job.inner(folder))).filter(|it| !it.is_empty());
        let place = place.map(|it| format!(" in {it}")).unwrap_or_default();
        let doing = format!("`{}`{place}", line.join(" "));
        (self.job.progress)(&format!("building with {doing}"));
        // Otherwise npm refuses when `devEngines` names another Node.
        let force = [("npm_config_force", "true")];
        let script = scripts::declared(Path::new(""), self.packages.manifest(folder), line[N - 1]);
        let step = tree.step(&line, &self.job.in_copy(folder));
        let step = step.watched(&script.package, &script.name, &script.command);
        let step = step.with(if line[0] == "npm" { &force } else { &[] });
        step.run(&doing).await.map(drop).map_err(|failed| failed.gap)
    }

    /// Has pnpm, which would wait for the network to fetch them, see no plug-ins in the copy.
    fn leave_out_plugins(&self) -> std::io::Result<()> {
        let mut manifest = self.packages.manifest(self.job.root).clone();
        let settings = manifest.get_mut("pnpm").and_then(|it| it.as_object_mut());
        if settings.and_then(|it| it.remove("configDependencies")).is_none() {
            return Ok(());
        }
        let file =
            files::beneath(self.job.copy, self.job.inner(self.job.root).join("package.json"))?;
        std::fs::write(file, format!("{manifest:#}"))
    }

    /// The text of the scripts that an install may run, with those that they name.
    fn install_scripts(&self, folder: &Path) -> Vec<String> {
        let scripts = self.packages.manifest(folder)["scripts"].as_object().into_iter().flatten();
        let is_run = |name: &str| {
            ["build", "install", "prepare", "start"].iter().any(|it| name.contains(it))
        };
        let (run, others): (Vec<_>, Vec<_>) = scripts.partition(|(name, _)| is_run(name));
        let mut texts: Vec<_> =
            run.iter().filter_map(|(_, it)| it.as_str().map(str::to_owned)).collect();
        let direct = texts.join("\n");
        let named = others.iter().filter(|(name, _)| calls(&direct, name));
        texts.extend(named.filter_map(|(_, text)| text.as_str().map(str::to_owned)));
        texts
    }

    /// Each folder to build, with its script. A member with none may be built by its root.
    fn builds(&self, mut needed: Vec<PathBuf>) -> Vec<(PathBuf, &'static str)> {
        let script = |folder: &Path| {
            let scripts = &self.packages.manifest(folder)["scripts"];
            let names = ["build", "compile", "prepare", "prepack"];
            // These often do nothing but set up git's hooks.
            let builds = |name: &&str| {
                scripts[name].as_str().is_some_and(|it| !it.contains("husky") || *name == "build")
            };
            names.into_iter().find(builds)
        };
        let (folder, root) = (self.job.folder, self.job.root);
        let is_unbuilt =
            Manifest::read(folder).entry_files().iter().any(|it| !folder.join(it).exists());
        if script(folder).is_none() && is_unbuilt && folder != root {
            needed.push(root.to_owned());
        }
        needed.into_iter().filter_map(|folder| script(&folder).map(|it| (folder, it))).collect()
    }

    /// Gets the programs that a shell line calls and the project does not install.
    pub(in crate::install) async fn provide(
        &self,
        line: &str,
        program: &mut Program,
    ) -> Result<(), Gap> {
        let (job, runtimes) = (self.job, &mut program.runtimes);
        let is_installed = |name: &str| {
            let file = |folder: &Path| job.in_copy(folder).join("node_modules/.bin").join(name);
            [job.folder, job.root].into_iter().any(|folder| file(folder).is_file())
        };
        let lacks =
            |name: &str| calls(line, name) && name != self.manager.program() && !is_installed(name);
        for other in [Manager::Pnpm, Manager::Yarn, Manager::Bun] {
            if lacks(other.program()) && !runtimes.has_link(other.program()) {
                tool::manager((other, None), &self.node, runtimes, job.progress).await?;
            }
        }
        if lacks("tsx") && !runtimes.has_link("tsx") {
            tool::tsx(&self.node, runtimes, job.progress).await?;
        }
        Ok(())
    }

    /// What runs a TypeScript file that nothing has built.
    pub(in crate::install) fn typescript_runner(&self) -> &'static str {
        if self.manager == Manager::Bun { "bun" } else { "tsx" }
    }
}
