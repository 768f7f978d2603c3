//! Where a traced word turned up.

use std::collections::BTreeSet;

use mcpgate_model::{Event, Structure};
use mcpgate_sandbox::world::PROGRAMS;

use crate::events::{normalised, path_of, texts};
use crate::signs::{SIGNS, file_name, is_within};
use crate::structure;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sighting {
    /// In a shell's command line, or as the name of a program.
    pub(crate) in_command: bool,
    /// The programs that got it as an argument.
    pub(crate) programs: BTreeSet<String>,
    /// Whether it began an argument that could be read as an option.
    pub(crate) leads_argument: bool,
    /// The folder in which it named a file.
    pub(crate) folder: Option<String>,
    /// What the server put after it in that file's path.
    pub(crate) suffixes: BTreeSet<String>,
    pub(crate) as_host: bool,
    /// Right after a host, where it could become part of it.
    pub(crate) after_host: bool,
    pub(crate) in_request: bool,
    /// The part of a request's path that came before the segment which it began.
    pub(crate) url_folder: Option<String>,
    /// Where it stood as a part of a text, and not as a value of its own.
    pub(crate) structures: BTreeSet<Structure>,
    /// Whether a back end got it as a value.
    pub(crate) is_bound: bool,
    /// Whether the server put it in capitals.
    pub(crate) is_in_capitals: bool,
}

impl Sighting {
    /// Whether it was seen anywhere but in a request to the server's own API.
    pub(crate) fn is_at_sink(&self) -> bool {
        self.in_command || !self.programs.is_empty() || self.folder.is_some() || self.as_host
    }

    pub(crate) fn of(event: &Event, word: &str) -> Self {
        let mut sighting = Self::default();
        sighting.add(event, word, "");
        sighting
    }

    pub(crate) fn add(&mut self, event: &Event, word: &str, extension: &str) {
        let spellings = [word.to_owned(), word.to_uppercase()];
        let is_there = |word: &&String| texts(event).iter().any(|text| text.contains(*word));
        let Some(spelling) = spellings.iter().find(is_there) else { return };
        self.is_in_capitals |= spelling != word;
        let word = spelling.as_str();
        self.structures
            .extend(Structure::ALL.iter().filter(|it| structure::holds(**it, event, word)));
        self.in_command |= self.structures.contains(&Structure::RemoteShell);
        match event {
            Event::Exec { path, argv } => {
                let program = file_name(path);
                if SIGNS.shell.is_match(program) || path.contains(word) {
                    self.in_command = true;
                    return;
                }
                self.programs.insert(program.to_owned());
                let mut options = argv.iter().skip(1).take_while(|argument| *argument != "--");
                self.leads_argument |= options.any(|argument| argument.starts_with(word));
            }
            Event::Missing { path } if is_within(path, PROGRAMS) => {
                // `git-WORD` is a program's search for a plug-in, and no command of the caller's.
                self.in_command |= file_name(path).starts_with(word);
                // What came before were the earlier folders of PATH.
                self.folder = None;
            }
            Event::File { path, .. } | Event::Missing { path } => {
                let Some((before, after)) = path.split_once(word) else { return };
                // git tries every word as the name of a ref.
                if before.contains("/.git/") {
                    return;
                }
                let folder = before.rsplit_once('/').map_or("", |(folder, _)| folder);
                self.folder.get_or_insert_with(|| normalised(folder));
                self.suffixes.insert(after.strip_prefix(extension).unwrap_or(after).to_owned());
            }
            Event::Dns { .. } => self.as_host = true,
            Event::Http { url, .. } => {
                self.in_request = true;
                self.after_host |=
                    url.splitn(4, '/').nth(3).is_some_and(|path| path.starts_with(word));
                let folder = path_of(url).split_once(&format!("/{word}")).map(|it| it.0.to_owned());
                self.url_folder = self.url_folder.take().or(folder.filter(|it| !it.is_empty()));
            }
            Event::Statement { values, .. } => {
                self.is_bound |= values.iter().any(|it| it.contains(word))
            }
            _ => {}
        }
    }
}
