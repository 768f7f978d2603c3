//! A saved tool list, in whatever it was wrapped.

use std::collections::BTreeMap;

use mcpgate_model::{EntryKind, Gap, GapCode};
use mcpgate_text::poisoning::Listing;

use crate::document::{Lines, Node};

const SCHEMA_KEYS: [&str; 3] = ["inputSchema", "input_schema", "parameters"];
const LISTS: [(&str, EntryKind); 5] = [
    ("tools", EntryKind::Tool),
    ("prompts", EntryKind::Prompt),
    ("resources", EntryKind::Resource),
    ("resourceTemplates", EntryKind::Resource),
    ("resource_templates", EntryKind::Resource),
];

#[derive(Default)]
pub(crate) struct SavedList<'a> {
    pub(crate) definitions: Vec<(EntryKind, &'a Node)>,
    pub(crate) instructions: Vec<&'a Node>,
    /// The `nextCursor` of the last page of each list.
    cursors: BTreeMap<&'static str, Option<&'a Node>>,
    /// Where a definition should be, and is not.
    strays: Vec<&'a Node>,
    is_recognised: bool,
}

pub(crate) fn name_of(definition: &Node) -> &str {
    ["name", "uri", "uriTemplate"]
        .iter()
        .find_map(|key| definition.get(key)?.as_str())
        .unwrap_or("")
}

/// The APIs of some models wrap each tool once more.
fn unwrapped(item: &Node) -> &Node {
    item.get("function").filter(|it| it.is_table() && item.get("name").is_none()).unwrap_or(item)
}

impl<'a> SavedList<'a> {
    /// `None` for a file of another kind.
    pub(crate) fn find(roots: &'a [Node]) -> Option<Self> {
        let mut list = Self::default();
        for root in roots {
            match root.items() {
                Some(items) => {
                    list.is_recognised |= items.is_empty();
                    items.iter().for_each(|item| list.add(item, true));
                }
                None => list.add(root, roots.len() > 1),
            }
        }
        list.is_recognised.then_some(list)
    }

    /// One object with a name and a description may as well be a package's manifest.
    fn add(&mut self, node: &'a Node, is_one_of_many: bool) {
        let tool = unwrapped(node);
        let is_described =
            tool.any(&SCHEMA_KEYS).is_some() || is_one_of_many && tool.get("description").is_some();
        // A tool may have any other field too, and must not hide behind one.
        let is_page = self.add_page(node);
        if tool.get("name").is_some() && (is_described || is_one_of_many && !is_page) {
            self.is_recognised |= is_described;
            self.definitions.push((EntryKind::Tool, tool));
        } else if !is_page {
            self.strays.push(node);
        }
    }

    /// Says whether it is a page or a JSON-RPC message.
    fn add_page(&mut self, page: &'a Node) -> bool {
        let mut is_page = page.any(&["jsonrpc", "instructions"]).is_some();
        self.is_recognised |= page.get("jsonrpc").is_some();
        self.instructions.extend(page.get("instructions").filter(|it| it.as_str().is_some()));
        if let Some(result) = page.get("result") {
            is_page |= self.add_page(result);
        }
        for (key, kind) in LISTS {
            let Some(list) = page.get(key) else { continue };
            // A dump of everything holds each list's own page.
            let Some(items) = list.items() else {
                is_page |= list.get(key).is_some() && self.add_page(list);
                continue;
            };
            is_page = true;
            self.is_recognised |= items.is_empty() && kind == EntryKind::Tool;
            let cursor = page.any(&["nextCursor", "next_cursor"]);
            self.cursors.insert(key, cursor.filter(|it| it.as_str() != Some("")));
            for item in items.iter().map(unwrapped) {
                self.is_recognised |= !name_of(item).is_empty();
                self.strays.extend(name_of(item).is_empty().then_some(item));
                self.definitions.extend(item.is_table().then_some((kind, item)));
            }
        }
        is_page
    }

    pub(crate) fn listing(&self, name: &str) -> Listing {
        let of = |wanted| {
            let own = self.definitions.iter().filter(|(kind, _)| *kind == wanted);
            own.map(|(_, definition)| definition.value()).collect()
        };
        let instructions: Vec<_> = self.instructions.iter().map(|text| text.text()).collect();
        Listing {
            name: name.to_owned(),
            instructions: (!instructions.is_empty()).then(|| instructions.join("\n\n")),
            tools: of(EntryKind::Tool),
            prompts: of(EntryKind::Prompt),
            resources: of(EntryKind::Resource),
        }
    }

    pub(crate) fn gaps(&self, lines: &Lines) -> Vec<Gap> {
        let place =
            |node: &Node| format!("{}:{}", lines.path, lines.line_and_column(node.span.start).0);
        let cut_short = self.cursors.iter().filter_map(|(key, cursor)| {
            let message = format!(
                "the list of {key} ends in a `nextCursor` ({}), so its later pages were not checked; append them to the file",
                place((*cursor)?)
            );
            Some(Gap::new(GapCode::ListTruncated, message))
        });
        let strays = self.strays.first().map(|first| {
            let message = format!(
                "{} of the list's items have no `name`, so they are no definitions; the first is at {}",
                self.strays.len(),
                place(first)
            );
            Gap::new(GapCode::BadDefinition, message)
        });
        cut_short.chain(strays).collect()
    }
}
