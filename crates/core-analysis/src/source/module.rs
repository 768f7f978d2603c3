//! A Maven module, a Gradle project or a .NET project, as its build file shows it.

use std::collections::BTreeMap;

use regex::regex;

use super::disk::{Disk, ancestors, parent};
use super::select::Selection;

#[derive(Clone, Debug)]
pub struct Module {
    /// The build file's name.
    pub file: String,
    pub text: String,
    /// What the other modules call it.
    pub name: String,
}

/// Whether the name is that of a Maven, Gradle or .NET project's file.
pub fn is_build_file(name: &str) -> bool {
    ["pom.xml", "build.gradle", "build.gradle.kts"].contains(&name) || name.ends_with(".csproj")
}

impl Module {
    /// `folder` is the name of the one that holds the file.
    pub fn new(folder: &str, file: &str, text: String) -> Self {
        let own = text.split_once("</parent>").map_or(&*text, |(_, own)| own);
        let artifact = regex!(r"<artifactId>([^<]+)<").captures(own).and_then(|it| it.get(1));
        let name =
            file.strip_suffix(".csproj").or(artifact.map(|it| it.as_str())).unwrap_or(folder);
        Self { file: file.to_owned(), name: name.to_owned(), text }
    }

    pub fn is_dotnet(&self) -> bool {
        self.file.ends_with(".csproj")
    }

    pub fn depends_on(&self, other: &str) -> bool {
        let own = self.text.split_once("</parent>").map_or(&*self.text, |(_, own)| own);
        let accessor = heck::AsLowerCamelCase(other);
        let spellings = match self.file.as_str() {
            "pom.xml" => vec![format!("<artifactId>{other}<")],
            _ if self.is_dotnet() => {
                ["\"", "/", "\\"].map(|it| format!("{it}{other}.csproj")).into()
            }
            _ => {
                vec![format!(":{other}\")"), format!(":{other}')"), format!("projects.{accessor})")]
            }
        };
        other != self.name && spellings.iter().any(|it| own.contains(it))
    }

    /// Whether its build makes something that is run, and no library.
    pub fn has_program(&self) -> bool {
        let signs = regex!(
            r#"<OutputType>(Win)?Exe|Sdk\.(Web|Worker)"|(spring-boot|quarkus)-maven-plugin|[mM]ain-?[cC]lass|["']org\.springframework\.boot["']|["']io\.quarkus["']"#
        );
        signs.is_match(&self.text)
    }
}

/// The modules of a repository, by folder.
pub(super) struct Modules(BTreeMap<String, Module>);

impl Modules {
    pub(super) fn find(disk: &Disk, selection: &Selection) -> Self {
        let read = |path: &String| {
            let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
            let text = is_build_file(file).then(|| disk.read_text(path))??;
            let module = Module::new(folder.rsplit('/').next().unwrap_or(folder), file, text);
            Some((folder.to_owned(), module))
        };
        Self(selection.manifests.iter().filter_map(read).collect())
    }

    /// Those that hold a file, nearest first.
    pub(super) fn around<'m>(
        &'m self,
        file: &'m str,
    ) -> impl Iterator<Item = (&'m String, &'m Module)> {
        ancestors(file).filter_map(|folder| self.0.get_key_value(folder))
    }

    /// By a module's folder, the files among `all` of the modules that it depends on. A framework
    /// finds the tools in them with no import.
    pub(super) fn used_files(&self, all: &[String]) -> BTreeMap<String, Vec<String>> {
        let mut owned: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for file in all {
            let own = ancestors(file).find(|folder| self.0.contains_key(*folder));
            owned.entry(own.unwrap_or(parent(file))).or_default().push(file.clone());
        }
        let used_by = |user: &Module| {
            let is_used =
                |folder: &str| self.0.get(folder).is_some_and(|it| user.depends_on(&it.name));
            owned
                .iter()
                .filter(|(folder, _)| is_used(folder))
                .flat_map(|(_, files)| files.clone())
                .collect()
        };
        self.0.iter().map(|(folder, user)| (folder.clone(), used_by(user))).collect()
    }
}
