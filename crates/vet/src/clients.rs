//! Finds the configs of the clients on this machine, and audits them all.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use mcpgate_model::{Gap, GapCode, UsageError};
use mcpgate_project::files;

use crate::config::{self, known_configs};
use crate::context::{Auditor, Context};
use crate::document;
use crate::file::File;
use crate::target::{Vetted, nothing_audited, vet};

/// Each file that exists, with its client. The user's own come before the working folder's.
fn configs() -> Vec<(&'static str, PathBuf)> {
    let home = env::home_dir().unwrap_or_default();
    let named =
        ["XDG_CONFIG_HOME", "APPDATA"].map(env::var_os).into_iter().flatten().map(PathBuf::from);
    let usual =
        [".config", "Library/Application Support", "AppData/Roaming"].map(|it| home.join(it));
    let settings: Vec<_> = named.filter(|it| it.is_absolute()).chain(usual).collect();
    let mut all = Vec::new();
    for (client, name) in known_configs() {
        let places = match (name.strip_prefix("~/"), name.strip_prefix("{settings}/")) {
            (Some(rest), _) => vec![home.join(rest)],
            (_, Some(rest)) => settings.iter().map(|folder| folder.join(rest)).collect(),
            _ => vec![PathBuf::from(name)],
        };
        for place in places {
            let inside = place.read_dir().into_iter().flatten().flatten().map(|it| it.path());
            let is_config = |it: &PathBuf| {
                it.extension().is_some_and(|it| {
                    ["json", "yaml", "yml", "toml", "jsonc"].contains(&&*it.to_string_lossy())
                })
            };
            let files: BTreeSet<_> =
                inside.chain([place.clone()]).filter(|it| is_config(it) && it.is_file()).collect();
            all.extend(files.into_iter().map(|file| (client, file)));
        }
    }
    let mut seen = BTreeSet::new();
    all.retain(|(_, file)| seen.insert(file.canonicalize().ok()));
    all
}

fn as_shown(path: &Path) -> String {
    let inside = env::home_dir()
        .and_then(|home| Some(path.strip_prefix(home.canonicalize().ok()?).ok()?.to_owned()));
    files::slashed(&inside.map_or(path.to_owned(), |it| Path::new("~").join(it)))
}

/// A server's key starts with its client. One config that cannot be read costs the others nothing.
pub async fn vet_clients(
    context: &Context<'_>,
    auditor: &impl Auditor,
) -> Result<Vetted, UsageError> {
    let (mut all, mut keys) = (Vetted::default(), BTreeSet::new());
    for (client, path) in configs() {
        let name = path.to_string_lossy();
        let opened = File::open(&name);
        // Most of these files hold other settings too, or only those.
        let has_none = opened.as_ref().is_ok_and(|(file, text)| {
            let roots = document::parse(text, &file.real);
            roots.is_ok_and(|roots| config::find(&roots).is_none_or(|it| it.is_empty()))
        });
        if has_none {
            continue;
        }
        (context.progress)(&format!("reading {}", as_shown(&path)));
        let Vetted { servers, mut gaps, given } = match vet(&name, context, auditor).await {
            Ok(vetted) => vetted,
            Err(error) => {
                let cause = error.0.lines().next().unwrap_or_default().to_owned();
                all.gaps.push(Gap::new(GapCode::BadTarget, cause));
                continue;
            }
        };
        let root = opened.map(|(file, _)| file.root).unwrap_or_default();
        let is_here = env::current_dir().is_ok_and(|here| here.starts_with(&root));
        for mut server in servers {
            let first = format!("{client}/{}", server.key);
            let mut numbered =
                [first.clone()].into_iter().chain((2..).map(|it| format!("{first}#{it}")));
            server.key = numbered.find(|key| keys.insert(key.clone())).unwrap_or_default();
            server.root = if is_here { String::new() } else { as_shown(&root) + "/" };
            server.identify_findings();
            all.servers.push(server);
        }
        gaps.retain(|gap| gap.code != GapCode::NothingAudited && !all.gaps.contains(gap));
        all.gaps.append(&mut gaps);
        all.given.extend(given);
    }
    if all.servers.is_empty() && all.gaps.is_empty() {
        let clients =
            Vec::from_iter(BTreeSet::from_iter(known_configs().map(|(client, _)| client)));
        return Err(UsageError(format!(
            "found no client's config with a server in it; looked for those of {}; name another file as the target",
            clients.join(", ")
        )));
    }
    all.gaps.extend(nothing_audited(&all.servers));
    Ok(all)
}
