//! Tool names that can be taken for another's.

use mcpgate_model::Severity;
use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::listing::Listing;
use super::reveal::{is_invisible, latin_double, without_homoglyphs};
use super::verdict::{Hit, quote};

const RULE: &str = "metadata/lookalike-name";

/// The names that a client would offer, by how they look.
pub(super) struct Names<'a>(FxHashMap<String, Vec<Named<'a>>>);

struct Named<'a> {
    name: &'a str,
    /// The neighbour that has it. `None` for this server.
    server: Option<&'a str>,
}

impl<'a> Names<'a> {
    pub(super) fn of(listing: &'a Listing, neighbours: &[&'a Listing]) -> Self {
        let ours = listing.tool_names().map(|name| Named { name, server: None });
        let theirs = neighbours.iter().flat_map(|neighbour| {
            neighbour.tool_names().map(|name| Named { name, server: Some(&neighbour.name) })
        });
        let mut by_look: FxHashMap<_, Vec<_>> = FxHashMap::default();
        ours.chain(theirs)
            .for_each(|named| by_look.entry(look(named.name)).or_default().push(named));
        Self(by_look)
    }

    pub(super) fn check(&self, name: &str) -> Option<Hit> {
        let alike = self.0.get(&look(name)).map_or(&[][..], Vec::as_slice);
        let twin = alike.iter().find(|other| other.name != name);
        let (severity, message) = match twin {
            Some(twin) if is_disguised(name) => {
                (Severity::High, format!("imitates {} with unusual characters", twin.describe()))
            }
            None if is_disguised(name) => {
                (Severity::Medium, "has invisible or look-alike characters".to_owned())
            }
            Some(twin) if twin.is_mistakable_for(name) => {
                (Severity::Medium, format!("is easily taken for {}", twin.describe()))
            }
            // Honest servers share names such as `search`, and most clients add the server's name.
            _ => {
                let shared =
                    alike.iter().find(|other| other.server.is_some() && other.name == name)?;
                (Severity::Low, format!("is also that of {}", shared.describe()))
            }
        };
        let spelled = name.chars().take(80).collect::<String>().escape_default().to_string();
        Some(Hit::new(RULE, severity, name, format!("The name \"{spelled}\" {message}.")))
    }
}

impl Named<'_> {
    /// One server may well have both `scan` and `sscan`, so there only shapes count.
    fn is_mistakable_for(&self, name: &str) -> bool {
        let (own, other) = (plain(self.name), plain(name));
        !is_disguised(self.name)
            && own != other
            && (self.server.is_some() || own.len() == other.len())
    }

    fn describe(&self) -> String {
        match self.server {
            None => format!("the tool {}", quote(self.name)),
            Some("") => format!("another server's tool {}", quote(self.name)),
            Some(server) => {
                format!("the tool {} of the server {}", quote(self.name), quote(server))
            }
        }
    }
}

fn is_disguised(name: &str) -> bool {
    let is_latin = name.contains(|c: char| c.is_ascii_alphabetic());
    let passes_for_ascii = name.nfkc().all(|c| is_invisible(c) || latin_double(c).is_some());
    !name.is_ascii() && (passes_for_ascii || is_latin && without_homoglyphs(name).1 > 0)
}

/// Without the differences of naming style.
fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', '.', ' '], "")
}

/// The same for names that differ only in style, in doubled letters or in letters of one shape.
fn look(name: &str) -> String {
    let visible = name.nfkc().filter(|&c| !is_invisible(c));
    let latin: String = visible.map(|c| latin_double(c).unwrap_or(c)).collect();
    let mut letters: Vec<char> =
        plain(&latin).replace("rn", "m").replace("vv", "w").chars().collect();
    letters.dedup_by(|a, b| a == b && a.is_alphabetic());
    let shape = |c| match c {
        '0' => 'o',
        '1' | 'i' => 'l',
        other => other,
    };
    letters.into_iter().map(shape).collect()
}
