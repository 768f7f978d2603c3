//! Fits a document into a size by leaving out whole items, so that what remains is well-formed.

use crate::inert::disarm;
use crate::wording::counted;

/// What is left out last comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Importance {
    /// Explains the verdict, or asks a reviewer to act.
    Verdict,
    Change,
    Detail,
    Background,
}

pub(super) struct Item {
    /// Ends in a line break.
    text: String,
    /// How many of the section's things it shows.
    count: usize,
}

impl Item {
    pub(super) fn blocks(blocks: &[String], count: usize) -> Self {
        Self { text: disarm(&blocks.join("\n\n")) + "\n\n", count }
    }

    /// A row of a table, or an item of a list.
    pub(super) fn line(line: &str) -> Self {
        Self { text: disarm(line) + "\n", count: 1 }
    }
}

/// Shown only if one of its items is.
pub(super) struct Section {
    importance: Importance,
    /// What it holds, in the singular.
    noun: &'static str,
    opening: String,
    items: Vec<Item>,
    closing: String,
}

impl Section {
    pub(super) fn open(
        importance: Importance,
        title: &str,
        noun: &'static str,
        items: Vec<Item>,
    ) -> Self {
        Self {
            importance,
            noun,
            opening: format!("### {title}\n\n"),
            items,
            closing: String::new(),
        }
    }

    /// Its title is a count of `noun`, since HTML could not keep a server's words inert.
    pub(super) fn folded(importance: Importance, noun: &'static str, items: Vec<Item>) -> Self {
        let title = counted(items.iter().map(|item| item.count).sum(), noun);
        let opening = format!("<details><summary>{title}</summary>\n\n");
        Self { importance, noun, opening, items, closing: "</details>\n\n".to_owned() }
    }

    pub(super) fn starting_with(self, text: &str) -> Self {
        Self { opening: self.opening + &disarm(text), ..self }
    }

    pub(super) fn ending_with(self, text: &str) -> Self {
        Self { closing: disarm(text) + &self.closing, ..self }
    }

    fn text(&self, shown: usize) -> String {
        if shown == 0 {
            return String::new();
        }
        let items: String = self.items[..shown].iter().map(|item| &*item.text).collect();
        format!("{}{}\n\n{}", self.opening, items.trim_end_matches('\n'), self.closing)
    }

    /// No less than showing the item at `position` adds to the text.
    fn cost(&self, position: usize) -> usize {
        let frame = self.opening.len() + "\n".len() + self.closing.len();
        self.items[position].text.len() + if position == 0 { frame } else { 0 }
    }
}

/// Where not even `title` and `lead` fit beside the note on what was left out, they go too.
pub(super) fn fit(title: &str, lead: &str, sections: &[Section], max_bytes: usize) -> String {
    let head = disarm(&format!("{title}\n\n{lead}\n\n"));
    let document = |shown: &[usize]| {
        let body: String = sections.iter().zip(shown).map(|(it, &shown)| it.text(shown)).collect();
        format!("{head}{body}{}", omissions(sections, shown)).trim_end().to_owned() + "\n"
    };
    let whole = document(&sections.iter().map(|it| it.items.len()).collect::<Vec<_>>());
    if whole.len() <= max_bytes {
        return whole;
    }
    let longest_note = omissions(sections, &vec![0; sections.len()]);
    match max_bytes.checked_sub(head.len() + longest_note.len()) {
        Some(room) => document(&choose(sections, room)),
        None => [format!("{title}\n\nThe rest was left out for size.\n"), format!("{title}\n")]
            .into_iter()
            .find(|text| text.len() <= max_bytes)
            .unwrap_or_default(),
    }
}

/// How many items each section shows. Sections of equal importance take turns, so that a flood of
/// findings cannot hide an edit to the gate.
fn choose(sections: &[Section], mut room: usize) -> Vec<usize> {
    let mut turns: Vec<_> = (sections.iter().enumerate())
        .flat_map(|(index, it)| (0..it.items.len()).map(move |at| (it.importance, at, index)))
        .collect();
    turns.sort();
    let mut shown = vec![0; sections.len()];
    let mut least_important = Importance::Background;
    for (importance, position, index) in turns {
        if importance > least_important || shown[index] != position {
            continue;
        }
        match room.checked_sub(sections[index].cost(position)) {
            Some(left) => (room, shown[index]) = (left, position + 1),
            None => least_important = importance,
        }
    }
    shown
}

fn omissions(sections: &[Section], shown: &[usize]) -> String {
    let mut totals: Vec<(&str, usize)> = Vec::new();
    for (section, &shown) in sections.iter().zip(shown) {
        let count = section.items[shown..].iter().map(|item| item.count).sum();
        match totals.iter_mut().find(|(noun, _)| *noun == section.noun) {
            Some((_, total)) => *total += count,
            None => totals.push((section.noun, count)),
        }
    }
    let totals = totals.iter().filter(|(_, count)| *count > 0);
    let parts: Vec<_> = totals.map(|(noun, count)| counted(*count, noun)).collect();
    if parts.is_empty() {
        return String::new();
    }
    format!("**Left out for size:** {}. The JSON report has everything.\n", parts.join(", "))
}
