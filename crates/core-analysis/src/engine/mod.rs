//! An abstract interpreter over the IR. It runs start-up once to find the entry points. Then it
//! follows each handler's input through summaries of the functions that it calls.

mod assurance;
mod budget;
mod by_hand;
mod call;
pub(crate) mod caller;
mod class;
mod client;
mod command;
mod context;
mod control;
mod copy;
mod crowd;
mod cycle;
mod declaration;
mod effect;
mod entry;
mod environment;
mod eval;
mod external;
mod fact;
mod flows;
mod heap;
mod instructions;
mod items;
mod library;
mod loading;
mod machine;
mod member;
mod module;
mod operator;
mod outline;
mod pattern;
mod plan;
mod position;
mod register;
mod rounds;
mod saturation;
mod schema;
mod script;
mod shape;
mod sink;
mod startup;
mod stored;
mod summary;
mod text;
mod typed;
mod unread;
mod value;
mod verdict;
mod work;
mod worker;

use std::collections::{BTreeMap, BTreeSet};

use caller::Server;
use machine::{Follow, Machine, World};
use mcpgate_model::{EntryKind, Finding, GapCode};
use plan::Plan;
use rustc_hash::FxHashSet;
use unread::Hidden;
pub(crate) use value::FunctionKey;

use crate::ir::Name;
use crate::rules::library::Library;
use crate::rules::model::Does;
use crate::source::{FileId, Project};
use crate::{Analysis, Entry, Rules, Unread, Variable};

const MAX_SPARE_DEFINITIONS: usize = 4;
/// Functions that read the environment, and those that call them by name.
const ENVIRONMENT_LEVELS: usize = 2;

type Variables = BTreeMap<Name, (Variable, FileId)>;

/// The imports whose code would tell more, each with a file that has it.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Wanted {
    pub(crate) for_input: BTreeSet<(FileId, Name)>,
    pub(crate) for_tools: BTreeSet<(FileId, Name)>,
}

/// Everything in an [`Analysis`] that takes running the code to know. `inspect` may ask more of the
/// started server.
pub(crate) fn run(
    project: &Project,
    rules: &Rules,
    inspect: fn(&Server, &[Entry]) -> Vec<Finding>,
) -> (Analysis, Wanted) {
    let nothing = World::default();
    let mut starter = Machine::new(project, rules, &nothing);
    starter.start();
    let plans = distinct(starter.plans());
    let handlers = starter.handlers(&plans);
    let mut unregistered = starter.definitions();
    unregistered.retain(|(name, _)| plans.iter().all(|plan| *name != plan.name));
    let (started, cut_short) = (std::mem::take(&mut starter.found), starter.budget.cut_short);
    // With no entry point, any file may be the server's.
    for file in project.files.iter().filter(|_| plans.is_empty()) {
        starter.is_sweeping = false;
        starter.module(file.namespace);
    }
    let clock = starter.heap.clock;
    let mut world = World { index: starter.index, ..World::default() };
    world.index.effects.extend(&started.effects);
    world.advance(starter.heap.into_changes(), Default::default(), clock);
    let unreached = read_environment(project, rules, &world);
    let runs = rounds::run_handlers(project, rules, &mut world, &plans);
    let for_input = runs.iter().flat_map(|run| &run.libraries).copied().collect();
    let wanted = Wanted { for_input, for_tools: started.libraries() };
    let mut in_server = project.connected(plans.iter().map(|plan| plan.registered.site.file));
    if !in_server.contains(&true) {
        in_server.fill(true);
    }
    let mut instructions = started.instructions.clone();
    if instructions.is_empty() {
        instructions = instructions::given_later(project, rules, &world);
    }
    let instructions = instructions.into_iter().filter(|(_, file)| in_server[*file as usize]);
    let (unread, gaps) = project.obstacles(&in_server, rules);
    let mut analysis = Analysis {
        instructions: instructions.map(|(text, _)| text).reduce(|all, text| all + "\n\n" + &text),
        uses_sdk: project.files.iter().any(|file| file.imports_sdk(rules)),
        entry_file: entry_file(project, rules, &plans),
        variables: variables(
            runs.iter().map(|run| &run.variables).chain([&started.variables, &unreached]),
            &in_server,
        ),
        unread,
        gaps,
        ..Analysis::default()
    };
    for (capability, site) in started.uses().filter(|(_, site)| in_server[site.file as usize]) {
        analysis.startup.entry(capability).or_insert_with(|| project.location(site));
    }
    if let Some(site) = cut_short.filter(|site| in_server[site.file as usize]) {
        let message = format!(
            "Start-up code at {} spent its step budget, so tools registered there may be missing. A scan that runs the server still tests them.",
            project.place(site)
        );
        analysis.unread.push(Unread { code: GapCode::StartupBudgetSpent, message });
    }
    // Plug-ins that are loaded under computed names are found without the way that leads to them.
    let has_plugins =
        plans.iter().any(|plan| plan.registered.is_speculative && !plan.name.is_empty());
    let hidden =
        started.hidden().filter(|why| !(has_plugins && matches!(why, Hidden::Computed(_))));
    analysis.unread.extend(hidden.filter_map(|why| why.explained(project)));
    for (plan, entry::Run { mut entry, is_resolved, libraries, .. }) in plans.iter().zip(runs) {
        let package = |(file, specifier): &(FileId, Name)| {
            project.file(*file).language.package(specifier).to_owned()
        };
        entry.unknown_libraries = libraries.iter().map(package).collect();
        let is_lost = plan.name.is_empty() && !is_resolved && !plan.registered.is_speculative;
        if is_lost && !has_plugins && plan.registered.row.kind == EntryKind::Tool {
            let message = format!(
                "Neither the name nor the handler of the tool registered at {} is in the analysed source. A scan that runs the server still tests it.",
                project.place(plan.registered.site)
            );
            analysis.unread.push(Unread { code: GapCode::ToolsNotFollowed, message });
        }
        add_entry(&mut analysis, plan, entry, is_resolved);
    }
    // A few spare definitions are usual. When most are, the way to the SDK was lost.
    if !analysis.entries.is_empty()
        && unregistered.len() > MAX_SPARE_DEFINITIONS.max(2 * analysis.entries.len())
    {
        let message = format!(
            "{} tool definitions could not be followed to a handler, so that code was not analysed. A scan that runs the server still tests them.",
            unregistered.len()
        );
        analysis.unread.push(Unread { code: GapCode::ToolsNotFollowed, message });
    }
    analysis.unread.sort();
    analysis.unread.dedup();
    let server =
        Server { project, rules, in_server: &in_server, handlers: &handlers, world: &world };
    analysis.findings = inspect(&server, &analysis.entries);
    analysis.uses_sdk |= !analysis.entries.is_empty();
    crate::discard(world);
    (analysis, wanted)
}

/// A factory that runs twice registers everything twice.
fn distinct(mut plans: Vec<Plan>) -> Vec<Plan> {
    let is_sure = |plan: &Plan| !plan.registered.is_speculative;
    let named_at: FxHashSet<_> = plans
        .iter()
        .filter(|plan| !plan.name.is_empty())
        .map(|plan| plan.registered.site)
        .collect();
    plans.retain(|plan| {
        !plan.name.is_empty() || is_sure(plan) || !named_at.contains(&plan.registered.site)
    });
    let mut seen = FxHashSet::default();
    plans.retain(|plan| {
        let function = match &plan.registered.handler {
            value::Value::Closure(closure) => Some(closure.key),
            _ => None,
        };
        seen.insert((
            plan.registered.row.kind,
            plan.prefix.clone(),
            plan.name.clone(),
            plan.registered.site,
            function,
        ))
    });
    plans
}

fn add_entry(analysis: &mut Analysis, plan: &Plan, entry: Entry, is_resolved: bool) {
    let (kind, name) = (entry.declaration.kind, entry.declaration.name.clone());
    let is_doubtful =
        plan.is_unlisted || (name.is_empty() && (plan.registered.is_speculative || !is_resolved));
    if is_doubtful && entry.flows.is_empty() {
        return;
    }
    let is_twin = |own: &&mut Entry| (own.declaration.kind, &own.declaration.name) == (kind, &name);
    match analysis.entries.iter_mut().find(is_twin) {
        Some(twin) => twin.absorb(entry),
        None => analysis.entries.push(entry),
    }
}

fn entry_file(project: &Project, rules: &Rules, plans: &[Plan]) -> Option<String> {
    let made_in = plans.iter().find_map(|plan| match plan.registered.server {
        Some(register::Identity::MadeAt(site)) if site != Default::default() => Some(site.file),
        _ => None,
    });
    let file = made_in
        .or(plans.first().map(|plan| plan.registered.site.file))
        .map(|file| project.file(file));
    file.or(project.files.iter().find(|file| file.imports_sdk(rules))).map(|file| file.path.clone())
}

/// Runs the functions that read the environment and that start-up did not reach.
fn read_environment(project: &Project, rules: &Rules, world: &World) -> Variables {
    let reads = |library: &Library, word: Name| {
        let rows = library.attributes.named(word).chain(library.calls.named(word));
        { rows }.any(|row| matches!(row.does, Does::Environment | Does::Variable))
    };
    let keys = Machine::new(project, rules, world).callers_of(reads, ENVIRONMENT_LEVELS).concat();
    let followed = keys.iter().copied().collect();
    let mut machine = Machine::new(project, rules, world);
    machine.follow = Follow::Only(&followed);
    for key in keys.iter().filter(|key| !world.index.has_run.contains(key)) {
        machine.run_uncalled(*key);
    }
    // Whether the server needs a variable is not told by code that may never run.
    machine.found.variables.values_mut().for_each(|(variable, _)| variable.required = false);
    machine.found.variables
}

fn variables<'f>(runs: impl Iterator<Item = &'f Variables>, in_server: &[bool]) -> Vec<Variable> {
    let mut all: BTreeMap<Name, Variable> = BTreeMap::new();
    let is_own = |file: FileId| in_server[file as usize];
    for (key, (variable, _)) in runs.flatten().filter(|(_, (_, file))| is_own(*file)) {
        let merged = all.entry(*key).or_insert_with(|| variable.clone());
        merged.default = merged.default.take().or(variable.default.clone());
        merged.required = (merged.required || variable.required) && merged.default.is_none();
    }
    all.into_values().collect()
}
