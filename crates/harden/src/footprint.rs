//! Turns the events of a start, or of a valid call, into needs. Folders stand for their files, since
//! the names of temporary files differ from run to run.

use std::path::Path;

use mcpgate_model::{Access, Event, Needs};
use mcpgate_project::files::{lexical, slashed};
use mcpgate_sandbox::world::SECRETS;

use crate::places::{Places, SCRATCH, file_name, is_within};
use crate::rules::RULES;

pub(crate) struct Footprint<'a> {
    pub(crate) places: &'a Places,
    /// The server's working folder.
    pub(crate) folder: &'a Path,
    /// The texts in the call's arguments.
    pub(crate) arguments: &'a [&'a str],
    pub(crate) events: &'a [Event],
}

impl Footprint<'_> {
    pub(crate) fn add_to(&self, needs: &mut Needs) {
        for event in self.events {
            match event {
                Event::Exec { path, argv } => needs.programs.extend(self.programs(path, argv)),
                Event::File { path, access: Access::Read } => needs.reads.extend(self.read(path)),
                Event::File { path, access } => needs.writes.extend(self.written(path, *access)),
                _ => {}
            }
        }
    }

    fn place(&self, path: &str) -> String {
        self.places.name(&slashed(&lexical(&self.folder.join(path))))
    }

    fn programs(&self, path: &str, argv: &[String]) -> Vec<String> {
        let (place, name) = (self.place(path), file_name(path));
        let is_shell = RULES.shell.is_match(name);
        let line = argv.last().filter(|_| is_shell).map_or(name, String::as_str);
        let first_word = |text| file_name(str::split_whitespace(text).next().unwrap_or_default());
        let is_chosen = self.arguments.iter().any(|text| first_word(text) == first_word(line));
        let is_made =
            [Needs::WORKSPACE, Needs::HOME, SCRATCH].iter().any(|it| is_within(&place, it));
        let is_on_path =
            place.ends_with(&format!("bin/{name}")) && !is_within(&place, Needs::PROJECT);
        let mut programs = Vec::new();
        if is_chosen || is_made {
            programs.push(Needs::ANY.to_owned());
        }
        if !is_made && (is_shell || !is_chosen) && !is_within(&place, "/proc") {
            programs.push(if is_on_path { name.to_owned() } else { place });
        }
        programs
    }

    fn read(&self, path: &str) -> Option<String> {
        let place = self.place(path);
        if is_within(&place, Needs::WORKSPACE) {
            return Some(Needs::WORKSPACE.to_owned());
        }
        let as_secret = place.replacen(Needs::HOME, "~", 1);
        SECRETS.iter().any(|secret| secret.name == as_secret).then_some(place)
    }

    fn written(&self, path: &str, access: Access) -> Option<String> {
        let place = self.place(path);
        if RULES.optional_file.is_match(&place) || RULES.system_place.is_match(&place) {
            return None;
        }
        let mut wholes = [Needs::WORKSPACE, Needs::HOME, SCRATCH].into_iter();
        if let Some(whole) = wholes.find(|whole| is_within(&place, whole)) {
            return Some(whole.to_owned());
        }
        // The caller chose this place, and so it says nothing of the server.
        if self.arguments.iter().any(|text| text.len() > 1 && is_within(path, text)) {
            return None;
        }
        let name = file_name(&place);
        let removal = Event::File { path: path.to_owned(), access: Access::Remove };
        let is_own_folder = access == Access::Create
            && Path::new(name).extension().is_none()
            && !self.events.contains(&removal)
            && !self.arguments.contains(&name);
        let above = place.rsplit_once('/').map(|(above, _)| above).filter(|it| !it.is_empty());
        if is_own_folder { Some(place.clone()) } else { above.map(str::to_owned) }
    }
}
