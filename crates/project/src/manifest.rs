//! What a folder's manifests say: package.json, pyproject.toml, server.json and the like.

use std::path::{Path, PathBuf};

use mcpgate_core_analysis::Variable;
use mcpgate_model::{Gap, GapCode, UsageError};
use serde_json::Value;

use crate::build_file::BuildFile;
use crate::package::{Package, Registry, requires};
use crate::{dummies, files};

/// Each is null when its file is absent. TOML is held as JSON, so that one way of looking serves all.
#[derive(Default)]
pub struct Manifest {
    pub package: Value,
    pub pyproject: Value,
    pub server: Value,
    pub cargo: Value,
    pub(crate) go_module: Option<String>,
    pub(crate) build_file: Option<BuildFile>,
    pub(crate) requirements: Option<String>,
    /// Files that are there but could not be read.
    pub gaps: Vec<Gap>,
}

pub(crate) fn parse(folder: &Path, name: &str) -> Result<Value, String> {
    let text = match files::read_beneath(folder, name) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Value::Null),
        text => text.map_err(|error| error.to_string())?,
    };
    if name.ends_with(".json") {
        serde_json::from_str(&text).map_err(|error| error.to_string())
    } else if name.ends_with(".yaml") || name.ends_with(".yml") {
        crate::yaml::parse(&text)
    } else {
        toml::from_str(&text).map_err(|error| error.to_string())
    }
}

pub(crate) fn parse_or_note(folder: &Path, name: &str, gaps: &mut Vec<Gap>) -> Value {
    parse(folder, name).unwrap_or_else(|cause| {
        gaps.push(Gap::new(GapCode::BadManifest, format!("{name} was ignored: {cause}")));
        Value::Null
    })
}

impl Manifest {
    pub fn read(folder: &Path) -> Self {
        let mut gaps = Vec::new();
        let mut load = |name: &str| parse_or_note(folder, name, &mut gaps);
        Self {
            package: load("package.json"),
            pyproject: load("pyproject.toml"),
            server: load("server.json"),
            cargo: load("Cargo.toml"),
            go_module: files::read_beneath(folder, "go.mod").ok(),
            build_file: BuildFile::find(folder),
            requirements: files::read_beneath(folder, "requirements.txt").ok(),
            gaps,
        }
    }

    pub fn has_code(&self) -> bool {
        [&self.package, &self.pyproject].iter().any(|file| !file.is_null()) || self.is_compiled()
    }

    /// Whether it calls itself an MCP server, or depends on something that is about MCP.
    pub fn says_server(&self) -> bool {
        let project = &self.pyproject["project"];
        let texts = [
            &self.package["name"],
            &self.package["keywords"],
            &project["name"],
            &project["keywords"],
        ];
        let names = [self.dependency_texts(), self.program_names()].concat();
        self.is_registry_entry()
            || names.into_iter().chain(texts.map(Value::to_string)).any(|it| is_about_mcp(&it))
    }

    /// A keyword, or a name such as `mcp-setup`, is as usual for a tool that goes with a server.
    pub(crate) fn is_built_as_server(&self) -> bool {
        let is_server_name = |name: &str| {
            let name = name.rsplit('/').next().unwrap_or(name).to_lowercase().replace('_', "-");
            name.starts_with("mcp-server") || name.ends_with("mcp") || name.ends_with("mcp-server")
        };
        self.dependency_texts().iter().any(|text| is_about_mcp(text))
            || self
                .program_names()
                .iter()
                .map(String::as_str)
                .chain(self.name())
                .any(is_server_name)
    }

    fn dependency_texts(&self) -> Vec<String> {
        let tables = [
            &self.package["dependencies"],
            &self.cargo["dependencies"],
            &self.pyproject["tool"]["poetry"]["dependencies"],
        ];
        let mut texts = tables.map(keys).concat();
        texts.push(self.pyproject["project"]["dependencies"].to_string());
        texts.extend(self.go_module.iter().chain(&self.requirements).cloned());
        texts
    }

    fn program_names(&self) -> Vec<String> {
        [&self.package["bin"], &self.pyproject["project"]["scripts"]].map(keys).concat()
    }

    /// Whether it says that it is never published.
    pub(crate) fn is_private(&self) -> bool {
        self.package["private"] == true
            || self.cargo["package"]["publish"] == false
            || self.pyproject["tool"]["uv"]["package"] == false
            || self.pyproject["tool"]["poetry"]["package-mode"] == false
            || self.pyproject["project"]["classifiers"].to_string().contains("Private ::")
    }

    pub(crate) fn is_registry_entry(&self) -> bool {
        let has_entry = self.server["name"].is_string()
            && ["packages", "remotes", "$schema"].iter().any(|key| !self.server[key].is_null());
        has_entry || self.package["mcpName"].is_string()
    }

    pub(crate) fn is_compiled(&self) -> bool {
        !self.cargo.is_null() || self.go_module.is_some() || self.build_file.is_some()
    }

    /// Whether it says how it is run, as a library does not.
    pub(crate) fn has_program(&self) -> bool {
        self.node_program().or(self.python_script()).is_some()
            || self.package["scripts"]["start"].is_string()
            || self.build_file.as_ref().is_some_and(|it| it.0.has_program())
    }

    pub(crate) fn name(&self) -> Option<&str> {
        let names = [
            &self.package["name"],
            &self.pyproject["project"]["name"],
            &self.pyproject["tool"]["poetry"]["name"],
            &self.cargo["package"]["name"],
        ];
        names.into_iter().find_map(Value::as_str).or(self.build_file.as_ref().map(|it| &*it.0.name))
    }

    pub(crate) fn depends_on(&self, name: &str) -> bool {
        let tables = [
            &self.package["dependencies"],
            &self.package["devDependencies"],
            &self.pyproject["tool"]["poetry"]["dependencies"],
            &self.cargo["dependencies"],
        ];
        let listed = self.pyproject["project"]["dependencies"].as_array().into_iter().flatten();
        let lines = self.requirements.iter().flat_map(|text| text.lines());
        tables.iter().any(|table| !table[name].is_null())
            || self.build_file.as_ref().is_some_and(|it| it.0.depends_on(name))
            || listed.filter_map(Value::as_str).chain(lines).any(|line| requires(line, name))
    }

    /// The package's own executable.
    pub(crate) fn node_program(&self) -> Option<&str> {
        let bins = self.package["bin"].as_object().into_iter().flatten();
        let bins = bins.filter_map(|(name, file)| Some((name.as_str(), file.as_str()?)));
        self.package["bin"]
            .as_str()
            .or_else(|| likeliest(bins, self.package["name"].as_str().unwrap_or_default()))
    }

    /// The main module of a package that also has an executable, which may be no server.
    pub(crate) fn other_node_program(&self) -> Option<&str> {
        let [own, main] = [self.node_program()?, self.package["main"].as_str()?]
            .map(|file| file.trim_start_matches("./"));
        (own != main).then_some(main)
    }

    /// The project's console script, as `module:function`.
    pub(crate) fn python_script(&self) -> Option<&str> {
        [&self.pyproject["project"], &self.pyproject["tool"]["poetry"]].into_iter().find_map(
            |project| {
                let scripts = project["scripts"].as_object()?.iter();
                let scripts = scripts
                    .filter_map(|(name, reference)| Some((name.as_str(), reference.as_str()?)));
                likeliest(scripts, project["name"].as_str().unwrap_or_default())
            },
        )
    }

    pub(crate) fn entry_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = self
            .node_program()
            .or(self.package["main"].as_str())
            .map(PathBuf::from)
            .into_iter()
            .collect();
        for source in ["", "src"] {
            files.extend(
                self.python_script()
                    .into_iter()
                    .flat_map(module_files)
                    .map(|file| Path::new(source).join(file)),
            );
        }
        files
    }

    fn registry_entry(&self) -> &Value {
        let packages = self.server["packages"].as_array().map_or(&[][..], Vec::as_slice);
        let is_local =
            |package: &&Value| ["npm", "pypi"].iter().any(|kind| package["registryType"] == *kind);
        packages.iter().find(is_local).or(packages.first()).unwrap_or(&Value::Null)
    }

    pub fn registry_package(&self) -> Option<Package> {
        let entry = self.registry_entry();
        let (registry, separator) = match entry["registryType"].as_str()? {
            "npm" => (Registry::Npm, "@"),
            "pypi" => (Registry::Pypi, "=="),
            _ => return None,
        };
        let version = entry["version"].as_str().or(self.server["version"].as_str())?;
        Package::parse(registry, &format!("{}{separator}{version}", entry["identifier"].as_str()?))
            .ok()
    }

    /// The arguments that server.json fixes or requires.
    pub(crate) fn registry_arguments(&self) -> Vec<String> {
        let mut words = Vec::new();
        for argument in self.registry_entry()["packageArguments"].as_array().into_iter().flatten() {
            let text = |key: &str| argument[key].as_str().filter(|text| !text.contains('{'));
            let name = text("name").filter(|_| argument["type"] == "named");
            let value = match text("value").or(text("default")).or(argument["choices"][0].as_str())
            {
                Some(value) if argument["isRequired"] == true || argument["value"].is_string() => {
                    value.to_owned()
                }
                _ if argument["isRequired"] != true => continue,
                _ if argument["format"] == "filepath" => "{workspace}".to_owned(),
                _ => dummies::dummy_value(
                    &name.or(text("valueHint")).unwrap_or_default().replace('-', "_"),
                ),
            };
            words.extend(name.map(str::to_owned).into_iter().chain([value]));
        }
        words
    }

    /// The variables that server.json names, each with the value that it gives, if any.
    pub(crate) fn variables(&self) -> Vec<Variable> {
        let listed = self.registry_entry()["environmentVariables"].as_array().into_iter().flatten();
        let variable = |entry: &Value| {
            let given = [&entry["value"], &entry["default"], &entry["choices"][0]]
                .into_iter()
                .find_map(Value::as_str);
            Some(Variable {
                name: entry["name"].as_str()?.to_owned(),
                default: given.filter(|value| !value.contains('{')).map(str::to_owned),
                required: entry["isRequired"] == true || entry["value"].is_string(),
            })
        };
        listed.filter_map(variable).collect()
    }

    /// The path at which server.json says that the server answers HTTP.
    pub fn url_path(&self) -> Option<String> {
        let url = self.registry_entry()["transport"]["url"].as_str()?;
        Some(format!("/{}", url.splitn(4, '/').nth(3)?))
    }
}

fn keys(table: &Value) -> Vec<String> {
    table.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

fn is_about_mcp(text: &str) -> bool {
    let mut words = text.split(|letter: char| !letter.is_alphanumeric());
    words
        .any(|it| ["mcp", "fastmcp", "rmcp", "modelcontextprotocol"].contains(&&*it.to_lowercase()))
}

/// Of a package's executables, the one that is its server.
pub(crate) fn likeliest<'a, T>(
    programs: impl Iterator<Item = (&'a str, T)>,
    package: &str,
) -> Option<T> {
    let plain = |name: &str| {
        name.rsplit('/').next().unwrap_or(name).to_lowercase().replace(['_', '.'], "-")
    };
    let package = plain(package);
    let rank = |name: String| {
        (
            name != package || !name.contains("mcp"),
            !name.contains("mcp"),
            name != package,
            !name.contains("server"),
            name.len(),
        )
    };
    programs.min_by_key(|(name, _)| rank(plain(name))).map(|(_, program)| program)
}

/// The files in which the module of a `module:function` reference may be.
pub fn module_files(reference: &str) -> [PathBuf; 2] {
    let module = reference.split(':').next().unwrap_or_default().trim().replace('.', "/");
    [format!("{module}.py").into(), format!("{module}/__init__.py").into()]
}

pub fn repository_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// What a Python script says of itself in a `# /// script` block. Null when it has none.
pub fn inline_metadata(script: &Path) -> Value {
    let text = files::read_text(script).unwrap_or_default();
    let block = text.lines().skip_while(|line| line.trim_end() != "# /// script").skip(1);
    let block =
        block.take_while(|line| line.trim_end() != "# ///").map_while(|it| it.strip_prefix('#'));
    let block = block.collect::<Vec<_>>().join("\n");
    toml::from_str(&block).ok().filter(|_| !block.is_empty()).unwrap_or_default()
}

pub fn not_a_server(target: &str, manifest: &Manifest) -> UsageError {
    let unread: String = manifest.gaps.iter().map(|gap| format!("\n{}", gap.message)).collect();
    UsageError(format!(
        "found no MCP server in `{target}`: no source file uses an MCP SDK, and no manifest names one. \
         If there is one, give the command that starts it after `--`{unread}"
    ))
}
