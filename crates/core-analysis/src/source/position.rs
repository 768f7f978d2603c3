//! From byte ranges to what a report shows.

use mcpgate_model::{Excerpt, Location};

use super::{File, Project, Site};

/// A minified file is one line, so an excerpt is a window on it.
const EXCERPT_BYTES_BEFORE: usize = 80;
const EXCERPT_BYTES: usize = 240;
const SUBJECT_CHARACTERS: usize = 200;

impl Project {
    pub(crate) fn location(&self, site: Site) -> Location {
        let file = self.file(site.file);
        let (start, end) = file.range(site);
        let ((line, line_start), (end_line, end_line_start)) =
            (file.line_of(start), file.line_of(end));
        let column = |from: usize, to: usize| file.text[from..to].chars().count() as u32 + 1;
        Location {
            path: file.path.clone(),
            line,
            column: column(line_start, start),
            end_line,
            end_column: column(end_line_start, end),
            excerpt: Some(file.excerpt(line_start, start, end)),
        }
    }

    /// The code at a site without its spacing, quote style and trailing commas.
    pub(crate) fn normalised(&self, site: Site) -> String {
        let file = self.file(site.file);
        let (start, end) = file.range(site);
        let visible = file.shown()[start..end].chars().filter(|c| !c.is_whitespace());
        let text: String = visible.take(2 * SUBJECT_CHARACTERS).collect();
        let text =
            text.replace('\'', "\"").replace(",)", ")").replace(",]", "]").replace(",}", "}");
        text.chars().take(SUBJECT_CHARACTERS).collect()
    }
}

impl File {
    fn range(&self, site: Site) -> (usize, usize) {
        let end = self.text.floor_char_boundary(site.span.end as usize);
        (self.text.floor_char_boundary(site.span.start as usize).min(end), end)
    }

    /// The number of the line that holds an offset, and where that line starts.
    pub(crate) fn line_of(&self, offset: usize) -> (u32, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let breaks = self.text.match_indices('\n').map(|(at, _)| at as u32 + 1);
            std::iter::once(0).chain(breaks).collect()
        });
        let line = starts.partition_point(|&start| start as usize <= offset);
        (line as u32, starts[line - 1] as usize)
    }

    fn excerpt(&self, line_start: usize, start: usize, end: usize) -> Excerpt {
        let earliest = self.text.ceil_char_boundary(start.saturating_sub(EXCERPT_BYTES_BEFORE));
        let from = line_start.max(earliest);
        let window = &self.shown()[from..self.text.floor_char_boundary(from + EXCERPT_BYTES)];
        let text = window.split('\n').next().unwrap_or_default().to_owned();
        Excerpt { start: start - from, end: (end - from).min(text.len()), text }
    }
}
