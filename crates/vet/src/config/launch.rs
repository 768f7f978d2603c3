//! Sees through an entry's launchers to what it runs. Reads no file.

use std::sync::LazyLock;

use mcpgate_model::{Gap, GapCode};
use mcpgate_project::image::Image;
use mcpgate_project::package::{Package, Registry};
use regex::Regex;

use super::entry::{Entry, Word, split};
use super::rules::{
    Launcher, PATTERNS, RULES, Role, Runs, interpreter_of, program_name, spellings,
};

const MAX_LAUNCHERS: usize = 8;

pub(crate) enum What {
    Package(Package),
    Image(Image),
    Url(Word),
    Local(Code),
}

pub(crate) enum Code {
    Script {
        file: String,
        launcher: &'static Launcher,
    },
    Module(String),
    /// A path, or a name to look up.
    Program(String),
    /// The project in the working folder.
    Project,
    /// One of that project's named scripts.
    ProjectScript {
        name: String,
        launcher: &'static Launcher,
    },
}

/// All that the launchers add to what they run.
#[derive(Default)]
pub(crate) struct Launch {
    /// The server's own.
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Vec<(String, String)>,
    /// The files from which a launcher reads further ones.
    pub(crate) variable_files: Vec<String>,
    /// Where a container is given folders of the user's.
    pub(crate) volumes: Vec<String>,
    /// Each relative to the one before.
    pub(super) folders: Vec<String>,
    pub(crate) with: Vec<String>,
    pub(crate) installs: bool,
    /// The interpreter as the entry names it, and those of its options that are passed on.
    pub(super) interpreter: String,
    pub(super) options: Vec<String>,
    pub(crate) shell: Option<Word>,
    /// A package or an image that may be another one tomorrow.
    pub(crate) unpinned: Option<Word>,
    pub(crate) gaps: Vec<Gap>,
    /// The programs, packages, files and folders that say what is run.
    pub(super) named: Vec<String>,
}

/// A launcher's command line, taken apart.
struct Parsed<'a> {
    launcher: &'static Launcher,
    flags: Vec<&'a str>,
    values: Vec<(Role, &'a str, Word)>,
    /// From the first operand on.
    rest: &'a [Word],
}

fn unaudited(code: GapCode, why: &str) -> Gap {
    Gap::new(code, format!("the entry was not audited: {why}"))
}

fn texts(words: &[Word]) -> Vec<String> {
    words.iter().map(|word| word.text.clone()).collect()
}

pub(crate) fn launch_of(entry: &Entry) -> (Launch, Result<What, Gap>) {
    let folders = entry.folder.iter().cloned().collect();
    let mut launch = Launch { variables: entry.variables.clone(), folders, ..Launch::default() };
    let what = match &entry.url {
        Some(url) => Ok(What::Url(url.clone())),
        None => launch.command(&entry.command, MAX_LAUNCHERS),
    };
    (launch, what)
}

/// What a line of a project's own scripts runs.
pub(super) fn launch_of_line(line: &str) -> (Launch, Result<What, Gap>) {
    let command = ["sh", "-c", line].map(|text| Word { text: text.into(), ..Word::default() });
    launch_of(&Entry { command: command.into(), ..Entry::default() })
}

fn parse<'a>(
    launcher: &'static Launcher,
    mut subcommands: &[&str],
    mut rest: &'a [Word],
) -> Option<Parsed<'a>> {
    let (mut flags, mut values) = (Vec::new(), Vec::new());
    while let [word, after @ ..] = rest {
        if !word.text.starts_with('-') {
            let [expected, others @ ..] = subcommands else { break };
            (word.text == *expected).then_some(())?;
            (subcommands, rest) = (others, after);
            continue;
        }
        rest = after;
        let (option, attached) =
            word.text.split_once('=').map_or((&*word.text, None), |(a, b)| (a, Some(b)));
        match (launcher.role(option), attached, after) {
            _ if option == "--" && subcommands.is_empty() => break,
            (None, ..) => flags.push(word.text.as_str()),
            (Some(role), Some(text), _) => {
                values.push((role, option, Word { text: text.into(), span: word.span.clone() }));
            }
            (Some(role), None, [value, after @ ..]) => {
                values.push((role, option, value.clone()));
                rest = after;
            }
            (Some(_), None, []) => {}
        }
        if values.last().is_some_and(|(role, ..)| *role == Role::Module) {
            break;
        }
    }
    subcommands.is_empty().then_some(Parsed { launcher, flags, values, rest })
}

impl Parsed<'_> {
    fn all(&self, wanted: Role) -> impl Iterator<Item = &Word> {
        self.values.iter().filter(move |(role, ..)| *role == wanted).map(|(.., value)| value)
    }
}

impl Launch {
    fn command(&mut self, words: &[Word], depth: usize) -> Result<What, Gap> {
        let assignments = words.iter().map_while(|word| assignment(&word.text));
        let before = self.variables.len();
        self.variables.extend(assignments);
        let ([program, after @ ..], 1..) = (&words[self.variables.len() - before..], depth) else {
            return Err(unaudited(
                GapCode::BadEntry,
                "it has neither a command to run nor a `url`",
            ));
        };
        self.named.push(program.text.clone());
        let candidates = spellings(&program.text);
        if let Some((shell, _)) = candidates.iter().find(|(row, _)| row.runs == Runs::Shell) {
            return self.shell(shell, program, after, depth);
        }
        let Some(parsed) = candidates.iter().find_map(|(row, verbs)| parse(row, verbs, after))
        else {
            self.arguments = texts(after);
            let file = program.text.clone();
            return Ok(What::Local(match interpreter_of(&file) {
                Some(launcher) => Code::Script { file, launcher },
                None => Code::Program(file),
            }));
        };
        self.take_options(&parsed)?;
        self.interpreter.clone_from(&program.text);
        self.operand(&parsed, depth)
    }

    fn operand(&mut self, parsed: &Parsed, depth: usize) -> Result<What, Gap> {
        let Parsed { launcher, rest, .. } = *parsed;
        // A container's options are where its secrets go.
        let values = parsed.values.iter();
        let values =
            values.filter(|(role, ..)| launcher.runs != Runs::Image && *role != Role::Variable);
        self.named.extend(values.map(|(.., value)| value.text.clone()));
        let has_operand =
            launcher.runs != Runs::Command && parsed.all(Role::Module).next().is_none();
        self.named.extend(
            rest.first()
                .filter(|_| has_operand && launcher.script.is_none())
                .map(|it| it.text.clone()),
        );
        if let Some(module) = parsed.all(Role::Module).next() {
            self.arguments = texts(rest);
            return Ok(What::Local(Code::Module(module.text.clone())));
        }
        match (launcher.runs, rest) {
            (Runs::Project, _) if launcher.command.is_empty() => Ok(What::Local(Code::Project)),
            (Runs::Project, _) => {
                let mut words = launcher.script.iter().cloned().chain(texts(rest));
                let name = words.next().unwrap_or_default();
                self.arguments = words.filter(|word| word != "--").collect();
                Ok(What::Local(Code::ProjectScript { name, launcher }))
            }
            (_, []) => Err(unaudited(GapCode::BadEntry, "its command names nothing to run")),
            (Runs::Npm, _) => self.package(Registry::Npm, parsed, depth),
            (Runs::Pypi, _) => self.package(Registry::Pypi, parsed, depth),
            (Runs::Command, _) => self.command(rest, depth - 1),
            (Runs::Script | Runs::Shell, [file, arguments @ ..]) => {
                self.arguments = texts(arguments);
                Ok(What::Local(Code::Script { file: file.text.clone(), launcher }))
            }
            (Runs::Image, [image, arguments @ ..]) => {
                let name = image.text.rsplit('/').next().unwrap_or_default();
                let is_pinned = name.contains(':') && !name.ends_with(":latest");
                self.unpinned = (!is_pinned).then(|| image.clone());
                self.arguments = texts(arguments);
                let entrypoint = parsed.all(Role::Entrypoint).last().map(|it| it.text.clone());
                let why = format!("`{}` is not the name of an image", image.text);
                let image = Image::of_entry(&image.text, entrypoint);
                image.map(What::Image).ok_or_else(|| unaudited(GapCode::ContainerEntry, &why))
            }
        }
    }

    fn take_options(&mut self, parsed: &Parsed) -> Result<(), Gap> {
        static DEPENDENCY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^@?[\w-]+(/[\w-]+)*$").expect("the pattern is valid"));
        // Anything longer could be `-c` with code attached.
        static PLAIN_FLAG: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(--[\w-]+(=.*)?|-[\w.]{1,4})$").expect("the pattern is valid")
        });
        let refuse = |option: &str| {
            let option: String = option.chars().take(40).collect();
            let why = format!(
                "its option `{option}` brings in code or packages that mcpgate cannot follow; put the server in a folder, and scan that"
            );
            unaudited(GapCode::UnknownLauncher, &why)
        };
        self.installs |= parsed.launcher.installs;
        let is_odd = |flag: &&&str| !PLAIN_FLAG.is_match(flag) || flag.contains(":registry");
        if let Some(flag) = parsed.flags.iter().find(is_odd) {
            return Err(refuse(flag));
        }
        let kept = parsed.launcher.kept.iter().filter(|it| parsed.flags.contains(&it.as_str()));
        self.options.extend(kept.cloned());
        for (role, option, Word { text, .. }) in &parsed.values {
            match role {
                Role::With => self.with.extend(requirements(text)),
                Role::Folder => self.folders.push(text.clone()),
                Role::Preload if DEPENDENCY.is_match(text) => {
                    self.options.extend([(*option).to_owned(), text.clone()]);
                }
                Role::Preload | Role::Refused => return Err(refuse(option)),
                // With no value, it is the one that the entry or the user's shell has.
                Role::Variable => match assignment(text) {
                    Some(variable) => self.variables.push(variable),
                    None => self.variables.insert(0, (text.clone(), format!("${{{text}}}"))),
                },
                Role::Secrets => self.variable_files.push(text.clone()),
                Role::Volume => {
                    let target = regex::regex!(r"(?::|\b(?:dst|destination|target)=|^)(/[^:,]*)");
                    self.volumes
                        .extend(target.captures_iter(text).last().map(|it| it[1].to_owned()));
                }
                Role::Package | Role::Module | Role::Entrypoint | Role::Ignored => {}
            }
        }
        Ok(())
    }

    fn package(&mut self, registry: Registry, parsed: &Parsed, depth: usize) -> Result<What, Gap> {
        let mut named: Vec<_> = parsed.all(Role::Package).collect();
        let (operand, arguments) = (&parsed.rest[0], &parsed.rest[1..]);
        let own = named.iter().position(|spec| spec.text.contains(&operand.text)).unwrap_or(0);
        let executable = (!named.is_empty()).then(|| operand.text.clone());
        let spec = if named.is_empty() { operand } else { named.remove(own) };
        self.with.extend(named.iter().map(|spec| spec.text.clone()));
        let has_dashes = arguments.first().is_some_and(|word| word.text == "--");
        self.arguments = texts(&arguments[usize::from(has_dashes)..]);

        if spec.text.starts_with(['.', '/', '~', '{']) {
            self.folders.push(spec.text.clone());
            self.installs = true;
            return Ok(What::Local(Code::Program(executable.unwrap_or_default())));
        }
        let Some(package) = Package::of_launcher(registry, &spec.text, executable) else {
            self.unpinned = is_moving_source(&spec.text).then(|| spec.clone());
            let why = format!(
                "`{}` is not a package of the registry; fetch it yourself, and scan that folder",
                spec.text
            );
            return Err(unaudited(GapCode::UnknownSource, &why));
        };
        // Such as `npx tsx server.ts`: the package is only the tool that runs a script.
        let program = package.executable.as_ref().unwrap_or(&package.name);
        let is_interpreter = |(row, verbs): &(&'static Launcher, Vec<&str>)| {
            row.runs == Runs::Script && parse(row, verbs, arguments).is_some()
        };
        let is_wrapper = registry == Registry::Npm && RULES.names.wrappers.contains(&package.name);
        if is_wrapper || !program.contains('/') && spellings(program).iter().any(is_interpreter) {
            self.installs |= registry == Registry::Pypi;
            self.with.extend((registry == Registry::Pypi).then(|| package.requirement()));
            let program = Word { text: program.clone(), span: operand.span.clone() };
            return self.command(&[&[program], arguments].concat(), depth - 1);
        }
        self.unpinned = (!package.is_exact()).then(|| spec.clone());
        let url = arguments
            .iter()
            .find(|word| word.text.starts_with("http") && word.text.contains("://"));
        let Some(url) = url.filter(|_| RULES.names.bridges.contains(&package.name)) else {
            return Ok(What::Package(package));
        };
        let message = format!(
            "`{0}` only passes messages on, so its URL was taken for the server; scan `{package}` to audit the bridge itself",
            package.name
        );
        self.gaps.push(Gap::new(GapCode::Bridge, message));
        Ok(What::Url(url.clone()))
    }

    fn shell(
        &mut self,
        launcher: &'static Launcher,
        program: &Word,
        after: &[Word],
        depth: usize,
    ) -> Result<What, Gap> {
        let is_line =
            |word: &Word| launcher.line.as_ref().is_some_and(|it| it.is_match(&word.text));
        let words = after.iter().position(is_line).map(|at| &after[at + 1..]);
        // On Windows, `cmd /c` is the only way to start `npx`.
        let is_needed = program_name(&program.text) == "cmd";
        let earlier = self.shell.replace(program.clone());
        let Some(words @ [first, ..]) = words else {
            let rest = &after[after.iter().take_while(|it| it.text.starts_with('-')).count()..];
            return self
                .operand(&Parsed { launcher, flags: Vec::new(), values: Vec::new(), rest }, depth);
        };
        let words = if launcher.joins { words } else { &words[..1] };
        let line = texts(words).join(" ").replace("2>/dev/null", "").replace("2>&1", "");
        let steps: Vec<_> =
            line.split("&&").flat_map(|it| it.split([';', '\n'])).map(str::trim).collect();
        let steps: Vec<_> = steps.into_iter().filter(|step| !step.is_empty()).collect();
        let is_plain =
            |step: &&str| !step.contains(['|', '`', '<', '>', '&']) && !step.contains("$(");
        let last = steps.split_last().filter(|_| steps.iter().all(is_plain));
        let Some((last, _)) =
            last.filter(|(_, before)| before.iter().all(|step| self.prepare(step)))
        else {
            let why = "its shell line does more than start one program; name the server's own command in the entry, or scan its folder or package";
            return Err(unaudited(GapCode::ShellEntry, why));
        };
        if is_needed && steps.len() == 1 {
            self.shell = earlier;
        }
        if words.len() > 1 && steps.len() == 1 {
            return self.command(words, depth - 1);
        }
        let word = |text| Word { text, span: first.span.clone() };
        self.command(&split(last).into_iter().map(word).collect::<Vec<_>>(), depth - 1)
    }

    /// Takes in a step that only sets the scene, and says whether it was one.
    fn prepare(&mut self, step: &str) -> bool {
        let words = split(step);
        match (words.first().map(String::as_str), words.get(1..).unwrap_or_default()) {
            (Some("cd"), [.., folder]) => self.folders.push(folder.clone()),
            (Some("export" | "set"), rest) => {
                self.variables.extend(rest.iter().filter_map(|word| assignment(word)));
            }
            _ => return PATTERNS.runtime_step.is_match(step),
        }
        true
    }
}

fn assignment(word: &str) -> Option<(String, String)> {
    let (name, value) = word.split_once('=')?;
    let is_name =
        !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    is_name.then(|| (name.to_owned(), value.to_owned()))
}

/// `a,b>=1,<2` is two requirements, and `a[x,y]` is one.
fn requirements(list: &str) -> Vec<String> {
    let mut all: Vec<String> = Vec::new();
    for piece in list.split(',').map(str::trim) {
        let is_open = |last: &String| last.contains('[') && !last.contains(']');
        match all
            .last_mut()
            .filter(|last| is_open(last) || !piece.starts_with(char::is_alphanumeric))
        {
            Some(last) => last.extend([",", piece]),
            None => all.push(piece.to_owned()),
        }
    }
    all
}

/// A repository or an archive, with no commit or digest.
fn is_moving_source(spec: &str) -> bool {
    const COMMIT_DIGITS: usize = 40;
    let mut runs = spec.split(|letter: char| !letter.is_ascii_hexdigit());
    spec.contains('/') && !runs.any(|run| run.len() >= COMMIT_DIGITS)
}
