//! Maven, Gradle and .NET projects, which the user builds: how, and where the program is then.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::{Module, is_build_file};

use crate::files;

/// What a build leaves beside the jar that holds the program.
const SIDE_JARS: [&str; 4] = ["-sources.jar", "-javadoc.jar", "-plain.jar", "-tests.jar"];
const DOTNET_SETTINGS: &str = ".runtimeconfig.json";
/// As in `bin/Release/net8.0/linux-x64/publish`.
const MAX_OUTPUT_DEPTH: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct BuildFile(pub(crate) Module);

impl BuildFile {
    pub(crate) fn find(folder: &Path) -> Option<Self> {
        let name = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
        let names = files::children(folder.to_owned()).filter_map(|file| name(&file));
        let file = names.filter(|name| is_build_file(name)).min()?;
        let text = files::read_beneath(folder, &file).unwrap_or_default();
        Some(Self(Module::new(&name(folder).unwrap_or_default(), &file, text)))
    }

    pub(crate) fn runtime(&self) -> &'static str {
        if self.0.is_dotnet() { "dotnet" } else { "java" }
    }

    /// To be run in `folder`.
    pub(crate) fn build_command(&self, folder: &Path) -> String {
        let program = |wrapper: &str, plain: &str| match folder
            .ancestors()
            .position(|above| above.join(wrapper).is_file())
        {
            Some(0) => format!("./{wrapper}"),
            Some(levels) => "../".repeat(levels) + wrapper,
            None => plain.to_owned(),
        };
        let has = |words: &[&str]| words.iter().any(|word| self.0.text.contains(word));
        match self.0.file.as_str() {
            _ if self.0.is_dotnet() => "dotnet build -c Release".to_owned(),
            "pom.xml" => program("mvnw", "mvn") + " package -DskipTests",
            _ if has(&["springframework.boot", "spring.boot", "quarkus"]) => {
                program("gradlew", "gradle") + " assemble"
            }
            _ if has(&["shadow"]) => program("gradlew", "gradle") + " shadowJar",
            _ if has(&["application"]) => program("gradlew", "gradle") + " installDist",
            _ => program("gradlew", "gradle") + " assemble",
        }
    }

    /// None when nothing has been built.
    pub(crate) fn start_command(&self, folder: &Path) -> Option<Vec<String>> {
        let relative = |file: &Path| Some(files::slashed(file.strip_prefix(folder).ok()?));
        if self.0.is_dotnet() {
            let settings = relative(&dotnet_settings(folder, &self.0.name)?)?;
            return Some(vec!["dotnet".into(), settings.replace(DOTNET_SETTINGS, ".dll")]);
        }
        let program = jvm_program(folder)?;
        Some(match relative(&program)? {
            jar if jar.ends_with(".jar") => vec!["java".into(), "-jar".into(), jar],
            script => vec![format!("./{script}")],
        })
    }
}

/// The newest, and by choice the project's own: a program that it refers to is copied beside it.
fn dotnet_settings(folder: &Path, own: &str) -> Option<PathBuf> {
    let outputs = ["bin", "out", "publish"]
        .map(|name| walkdir::WalkDir::new(folder.join(name)).max_depth(MAX_OUTPUT_DEPTH));
    let found = outputs.into_iter().flatten().flatten().filter_map(|entry| {
        let is_own = entry.file_name().to_str()?.strip_suffix(DOTNET_SETTINGS)? == own;
        Some((is_own, entry.metadata().ok()?.modified().ok()?, entry.into_path()))
    });
    found.max().map(|(.., file)| file)
}

/// Of several jars, the largest is the one with the dependencies in it.
fn jvm_program(folder: &Path) -> Option<PathBuf> {
    let quarkus = ["target", "build"].map(|it| folder.join(it).join("quarkus-app/quarkus-run.jar"));
    let scripts = files::children(folder.join("build/install"))
        .flat_map(|it| files::children(it.join("bin")));
    let scripts = scripts.filter(|script| script.extension().is_none_or(|it| it != "bat"));
    let is_program = |file: &PathBuf| {
        let name = file.to_string_lossy();
        name.ends_with(".jar") && !SIDE_JARS.iter().any(|ending| name.ends_with(ending))
    };
    let jars = ["target", "build/libs"].into_iter().flat_map(|it| files::children(folder.join(it)));
    let jar = || {
        jars.filter(is_program)
            .max_by_key(|jar| (jar.metadata().map_or(0, |it| it.len()), jar.clone()))
    };
    quarkus.into_iter().find(|file| file.is_file()).or_else(|| scripts.min()).or_else(jar)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(files: &[(&str, &str)]) -> (tempfile::TempDir, BuildFile) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let build = BuildFile::find(folder.path()).unwrap();
        (folder, build)
    }

    #[test]
    fn the_built_program_is_told_from_what_lies_beside_it() {
        for (files, command) in [
            (
                &[
                    ("pom.xml", ""),
                    ("target/a.jar", "1"),
                    ("target/a-all.jar", "12"),
                    ("target/a-sources.jar", "123"),
                ][..],
                "java -jar target/a-all.jar",
            ),
            (
                &[
                    ("pom.xml", ""),
                    ("target/a.jar", "1"),
                    ("target/quarkus-app/quarkus-run.jar", ""),
                ],
                "java -jar target/quarkus-app/quarkus-run.jar",
            ),
            (
                &[
                    ("build.gradle", ""),
                    ("build/libs/a.jar", "1"),
                    ("build/install/a/bin/a", ""),
                    ("build/install/a/bin/a.bat", ""),
                ],
                "./build/install/a/bin/a",
            ),
            (
                &[
                    ("A.csproj", ""),
                    ("bin/Debug/net8.0/A.runtimeconfig.json", ""),
                    ("bin/Debug/net8.0/B.runtimeconfig.json", ""),
                ],
                "dotnet bin/Debug/net8.0/A.dll",
            ),
            (&[("pom.xml", ""), ("target/a-plain.jar", "")], ""),
        ] {
            let (folder, build) = project(files);
            assert_eq!(build.start_command(folder.path()).unwrap_or_default().join(" "), command);
        }
    }

    #[test]
    fn the_build_command_uses_the_wrapper_and_the_plug_in_that_the_project_has() {
        for (files, command) in [
            (&[("pom.xml", "")][..], "mvn package -DskipTests"),
            (&[("pom.xml", ""), ("mvnw", "")], "./mvnw package -DskipTests"),
            (
                &[("build.gradle.kts", "plugins { application }"), ("gradlew", "")],
                "./gradlew installDist",
            ),
            (&[("build.gradle", "id 'com.gradleup.shadow'\nid 'application'")], "gradle shadowJar"),
            (&[("A.csproj", "")], "dotnet build -c Release"),
        ] {
            let (folder, build) = project(files);
            assert_eq!(build.build_command(folder.path()), command);
        }
    }
}
