//! JavaScript and TypeScript imports, as Node and the compiler resolve them once the project is
//! installed and built.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use oxc_resolver::{
    FileMetadata, FileSystem, ResolveError, ResolveOptions, ResolverGeneric, TsconfigDiscovery,
};

use super::super::disk::{Disk, ancestors, join, parent};
use super::super::select::source_of;
use super::naming::paths_in;
use super::packages::Packages;
use crate::Scope;
use crate::language::Language;

const ENDINGS: [&str; 8] = [".ts", ".tsx", ".js", ".mjs", ".cjs", ".jsx", ".mts", ".cts"];
const OUTPUT_FOLDERS: [&str; 4] = ["dist", "build", "out", "lib"];
const INSTALLED: &str = "node_modules";

pub(super) struct Scripts {
    view: View,
    importing: ResolverGeneric<View>,
    requiring: ResolverGeneric<View>,
    /// Each alias of a bundler or another runtime, and the path for which it stands.
    aliases: Vec<(String, String)>,
}

impl Scripts {
    pub(super) fn new(scope: &Scope, packages: &Packages) -> Self {
        let view = || View { disk: Disk::new(scope), packages: packages.clone() };
        let options = |condition: &str| ResolveOptions {
            tsconfig: Some(TsconfigDiscovery::Auto),
            condition_names: vec!["node".into(), condition.into()],
            extensions: ENDINGS.map(String::from).into(),
            main_fields: vec!["main".into(), "module".into()],
            // The view resolves links, and the host's variables have no say.
            symlinks: false,
            node_path: false,
            ..ResolveOptions::default()
        };
        let importing = ResolverGeneric::new_with_file_system(view(), options("import"));
        let (view, requiring) = (view(), importing.clone_with_options(options("require")));
        let aliases =
            aliases(&view.disk, &view.disk.folder(&scope.part.folder).unwrap_or_default());
        Self { view, importing, requiring, aliases }
    }

    /// `text` is that of the file `from`.
    pub(super) fn resolve(&self, from: &str, text: &str, specifier: &str) -> Option<String> {
        let View { disk, packages } = &self.view;
        let is_relative = specifier.starts_with('.');
        let is_own = |path: &String| {
            is_relative || path != from && !path.split('/').any(|name| name == INSTALLED)
        };
        let is_code =
            |path: &String| Language::of(path) == Some(Language::JavaScript) && is_own(path);
        let resolved = self.as_runtime(from, text, specifier, is_own);
        // A broken manifest, or one that names a bundle, of which no one file is the source.
        resolved.or_else(|| {
            let (folder, rest) = match is_relative {
                true => (parent(from), specifier),
                false => packages
                    .of(from, Language::JavaScript, specifier)
                    .or_else(|| self.alias(from, specifier))?,
            };
            let inner: &[_] = if is_relative { &[""] } else { &["src", ""] };
            let stems = inner.iter().filter_map(|inner| join(folder, &format!("{inner}/{rest}")));
            let stems = stems.flat_map(|stem| [format!("{stem}/index"), stem].into_iter().rev());
            { stems }.find_map(|stem| with_any_ending(disk, &stem)).filter(is_code)
        })
    }

    /// With no guess where that fails. A path in tsconfig.json wins over a module of Node's.
    pub(super) fn as_runtime(
        &self,
        from: &str,
        text: &str,
        specifier: &str,
        is_wanted: impl Fn(&String) -> bool,
    ) -> Option<String> {
        let root = &self.view.disk.root;
        let is_required =
            || ['"', '\''].iter().any(|q| text.contains(&format!("require({q}{specifier}{q}")));
        let mut resolvers = [&self.importing, &self.requiring];
        if !specifier.starts_with('.') && is_required() {
            resolvers.reverse();
        }
        resolvers.iter().filter(|_| !specifier.starts_with("node:")).find_map(|resolver| {
            let found = resolver.resolve_file(root.join(from), specifier);
            // A broken tsconfig.json must not hide what can be found without it.
            let found = found.or_else(|_| resolver.resolve(root.join(parent(from)), specifier));
            let path = self.view.file(found.ok()?.path())?;
            (Language::of(&path) == Some(Language::JavaScript) && is_wanted(&path)).then_some(path)
        })
    }

    /// The path that an alias at the start of `specifier` stands for, and the rest. `@/x` and `~/x`
    /// can name no package, and by custom mean the sources of the importer's own.
    fn alias<'a>(&'a self, from: &'a str, specifier: &'a str) -> Option<(&'a str, &'a str)> {
        let declared = self.aliases.iter().find_map(|(name, path)| {
            let rest = specifier.strip_prefix(name)?;
            (rest.is_empty() || rest.starts_with('/')).then_some((path.as_str(), rest))
        });
        declared.or_else(|| {
            let rest = specifier.strip_prefix(['@', '~']).filter(|rest| rest.starts_with('/'))?;
            let manifest = |folder: &str| self.view.disk.file(join(folder, "package.json")?);
            Some((ancestors(from).find(|it| manifest(it).is_some()).unwrap_or_default(), rest))
        })
    }
}

/// A bundler's config is code, which is not run. An alias in it is an `@name` with a path after it.
fn aliases(disk: &Disk, own: &str) -> Vec<(String, String)> {
    let is_config = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.contains(".config.") || name.ends_with(".json") && !name.contains("lock")
    };
    let mut found = Vec::new();
    let folders = [own].into_iter().chain(ancestors(own));
    for config in folders.flat_map(|folder| disk.list(folder)).filter(is_config) {
        let text = disk.read_text(&config).unwrap_or_default();
        for line in text.lines().filter(|line| line.contains('@')) {
            let words: Vec<_> =
                paths_in(line, true).map(|it| it.trim_end_matches(['*', '/'])).collect();
            let pairs =
                words.windows(2).filter(|it| it[0].starts_with('@') && it[1].starts_with('.'));
            found
                .extend(pairs.filter_map(|it| Some((it[0].into(), join(parent(&config), it[1])?))));
        }
    }
    found
}

fn with_any_ending(disk: &Disk, path: &str) -> Option<String> {
    let stem = ENDINGS.iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(path);
    ENDINGS.iter().find_map(|ending| disk.file(join("", &format!("{stem}{ending}"))?))
}

/// All that the resolver sees: the regular files beneath the root. The project's own packages seem
/// to be installed, and what is built from a source file seems to be there, and is that file.
struct View {
    disk: Disk,
    packages: Packages,
}

impl View {
    /// Relative to the root, and in a package's own folder where it names its installed place.
    fn place(&self, path: &Path) -> Option<String> {
        let path = path.strip_prefix(&self.disk.root).ok()?.to_str()?;
        let path = join("", &path.replace(std::path::MAIN_SEPARATOR, "/"))?;
        let own = path.rsplit_once("node_modules/").and_then(|(user, specifier)| {
            let (folder, rest) = self.packages.of(user, Language::JavaScript, specifier)?;
            join(folder, rest)
        });
        own.or(Some(path))
    }

    fn file(&self, path: &Path) -> Option<String> {
        let path = self.place(path)?;
        let real = self.disk.file(&path);
        source_of(real.as_ref().unwrap_or(&path), &self.disk)
            .or(real)
            .or_else(|| self.unbuilt(&path))
    }

    /// The source of a file that is not there: `a.js` beside `a.tsx`, or `dist/esm/a.mjs`.
    fn unbuilt(&self, path: &str) -> Option<String> {
        Language::of(path).filter(|language| *language == Language::JavaScript)?;
        if let Some(twin) =
            path.strip_suffix(".js").and_then(|stem| self.disk.file(format!("{stem}.tsx")))
        {
            return Some(twin);
        }
        let names: Vec<_> = path.split('/').collect();
        let output = names.iter().rposition(|name| OUTPUT_FOLDERS.contains(name))?;
        let package = names[..output].join("/");
        self.disk.folder(names[..=output].join("/")).is_none().then_some(())?;
        (output + 1..names.len()).take(2).find_map(|start| {
            with_any_ending(
                &self.disk,
                &join(&package, &format!("src/{}", names[start..].join("/")))?,
            )
        })
    }

    fn is_folder(&self, path: &Path) -> bool {
        let Some(place) = self.place(path) else { return self.disk.root.starts_with(path) };
        let mut names = place.rsplit('/');
        let (last, before) = (names.next().unwrap_or_default(), names.next());
        let is_unbuilt = || {
            Language::of(last).is_none()
                && !last.ends_with(".json")
                && place.split('/').any(|name| OUTPUT_FOLDERS.contains(&name))
        };
        last == INSTALLED
            || before == Some(INSTALLED) && last.starts_with('@')
            || self.disk.folder(&place).is_some()
            || is_unbuilt()
    }
}

impl FileSystem for View {
    /// The resolver is always given its view. This one shows nothing.
    fn new() -> Self {
        let scope = Scope { only: vec![PathBuf::from("\0")], ..Scope::default() };
        Self { disk: Disk::new(&scope), packages: Packages::default() }
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.read_to_string(path).map(String::into_bytes)
    }

    fn read_to_string(&self, path: &Path) -> io::Result<String> {
        let text = self.place(path).and_then(|path| self.disk.read_text(&path));
        text.ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        let is_file = self.file(path).is_some();
        let exists = is_file || self.is_folder(path);
        exists
            .then(|| FileMetadata::new(is_file, !is_file, false))
            .ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn symlink_metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        self.metadata(path)
    }

    fn read_link(&self, _: &Path) -> Result<PathBuf, ResolveError> {
        Err(io::Error::from(ErrorKind::InvalidInput).into())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        let real = self.place(path).and_then(|path| self.disk.real(path));
        real.map(|real| self.disk.root.join(real)).ok_or_else(|| ErrorKind::NotFound.into())
    }
}
