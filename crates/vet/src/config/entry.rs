//! Finds the entries of a client's config, and reads each without its secrets.

use std::ops::Range;
use std::path::Path;

use super::references::with_defaults;
use super::rules::{RULES, spellings};
use super::secrets::{Taken, take_out};
use crate::document::{Content, Node};

/// Beneath these lies a tool list's own text, which is never taken for a command to run.
const NOT_CONFIG: [&str; 6] =
    ["tools", "prompts", "resources", "inputSchema", "outputSchema", "result"];

/// Text of the config with its secrets masked, and where it stands.
#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

pub(crate) struct Secret {
    pub(crate) taken: Taken,
    /// The key and the masked value.
    pub(crate) place: Word,
}

#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) name: Word,
    /// In a config for many projects, the one in which the entry is used.
    pub(crate) project: Option<String>,
    pub(crate) is_disabled: bool,
    pub(crate) command: Vec<Word>,
    pub(crate) url: Option<Word>,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    pub(super) folder: Option<String>,
    pub(crate) variable_file: Option<String>,
    pub(crate) secrets: Vec<Secret>,
}

/// `None` for a file that is no config.
pub(crate) fn find(roots: &[Node]) -> Option<Vec<Entry>> {
    let mut found = None;
    for root in roots {
        search(root, None, &mut found);
        // A plug-in's config has its servers at the top.
        let is_flat = root.members().iter().all(|member| is_entry(&member.value));
        if found.is_none() && is_flat && !root.members().is_empty() {
            found = Some(entries(root, None));
        }
    }
    found
}

fn is_entry(node: &Node) -> bool {
    let is_scalar_or_list = |value: &Node| !value.is_table();
    node.any(&RULES.keys.command).or(node.any(&RULES.keys.url)).is_some_and(is_scalar_or_list)
        || node.get("command").is_some_and(|it| it.get("path").is_some())
}

fn search(node: &Node, project: Option<&str>, found: &mut Option<Vec<Entry>>) {
    for member in node.members() {
        let (key, value) = (&member.key, &member.value);
        let has_entries = || value.members().iter().any(|member| is_entry(&member.value));
        if RULES.keys.servers.contains(key)
            || RULES.keys.perhaps_servers.contains(key) && has_entries()
        {
            found.get_or_insert_default().extend(entries(value, project));
        } else if *key == RULES.keys.projects {
            value.members().iter().for_each(|it| search(&it.value, Some(&it.key), found));
        } else if key == "servers" && value.is_table() && value.members().is_empty() {
            found.get_or_insert_default();
        } else if !NOT_CONFIG.contains(&key.as_str()) {
            search(value, project, found);
            value.items().into_iter().flatten().for_each(|item| search(item, project, found));
        }
    }
}

fn entries(servers: &Node, project: Option<&str>) -> Vec<Entry> {
    let keyed = servers.members().iter().map(|it| (it.key.clone(), &it.key_span, &it.value));
    // A string under a key such as `//` or `_comment` is how people write a remark in plain JSON.
    let keyed =
        keyed.filter(|(key, _, node)| node.is_table() || key.starts_with(char::is_alphanumeric));
    let listed = servers.items().into_iter().flatten().map(|item| {
        let name = item.get("name");
        (name.map_or("unnamed".into(), Node::text), &name.unwrap_or(item).span, item)
    });
    let mut all = Vec::new();
    let is_built_in = |node: &Node| {
        !is_entry(node)
            && node.get("type").is_some_and(|it| RULES.names.built_in.contains(&it.text()))
    };
    for (name, span, node) in keyed.chain(listed).filter(|(.., node)| !is_built_in(node)) {
        let name = Word { text: name.chars().take(100).collect(), span: span.clone() };
        let start =
            || Entry { name: name.clone(), project: project.map(Into::into), ..Entry::default() };
        let mut entry = start().read(node);
        // Which of the two is used depends on the client.
        let twin = entry.url.take_if(|_| !entry.command.is_empty());
        let twin =
            twin.map(|url| Entry { url: Some(url), is_disabled: entry.is_disabled, ..start() });
        all.extend([entry].into_iter().chain(twin));
    }
    all
}

impl Entry {
    fn read(mut self, node: &Node) -> Self {
        let keys = &RULES.keys;
        let says =
            |key, word: &str| node.get(key).is_some_and(|it| it.text().eq_ignore_ascii_case(word));
        self.is_disabled = says("disabled", "true") || says("enabled", "false");
        self.folder = node.any(&keys.folder).map(|it| with_defaults(&it.text()).into());
        self.variable_file =
            node.any(&keys.variable_file).map(|it| with_defaults(&it.text()).into());
        // Some clients nest how the server is reached.
        let nested = ["transport", "command"].iter().filter_map(|key| node.get(key));
        let nested = nested.into_iter().find(|it| it.is_table());
        let reached = nested.unwrap_or(node);
        self.read_command(reached);
        self.url = reached.any(&keys.url).map(|url| self.word("", url.text().trim(), &url.span));
        self.url.take_if(|url| url.text.is_empty());
        self.read_settings(node, false);
        self
    }

    fn read_command(&mut self, node: &Node) {
        let program = node.any(&RULES.keys.command).or(node.get("path"));
        let Some(program) = program.filter(|it| !it.text().trim().is_empty()) else { return };
        let mut words = Vec::new();
        for (part, is_program) in [(Some(program), true), (node.any(&RULES.keys.arguments), false)]
        {
            let Some(part) = part else { continue };
            match part.items() {
                Some(items) => words.extend(items.iter().map(|item| (item.text(), &item.span))),
                None if is_program && is_one_path(&part.text()) => {
                    words.push((part.text().trim().to_owned(), &part.span));
                }
                None => words.extend(split(&part.text()).into_iter().map(|it| (it, &part.span))),
            }
        }
        let mut option = String::new();
        for (text, span) in words {
            let is_option = text.starts_with('-');
            let word = self.word(if is_option { "" } else { &option }, &text, span);
            option = if is_option && !text.contains(['=', ' ']) {
                word.text.clone()
            } else {
                String::new()
            };
            self.command.push(word);
        }
    }

    /// Keeps the variables, and looks for secrets in whatever else there is.
    fn read_settings(&mut self, node: &Node, are_variables: bool) {
        let keys = &RULES.keys;
        for member in node.members() {
            let key = &member.key;
            let is_read =
                [&keys.command, &keys.arguments, &keys.url].iter().any(|it| it.contains(key));
            match &member.value.content {
                Content::Table(members) if !are_variables => {
                    let headers = members.iter().filter(|_| key.ends_with("headers"));
                    self.headers.extend(headers.map(|it| {
                        (it.key.clone(), take_out(&it.key, &with_defaults(&it.value.text())).0)
                    }));
                    self.read_settings(&member.value, keys.variables.contains(key));
                }
                Content::Array(names) if keys.variable_names.contains(key) => {
                    let names = names.iter().map(Node::text);
                    self.variables.extend(names.map(|name| (name.clone(), format!("${{{name}}}"))));
                }
                _ if is_read && !are_variables || node.get(key).is_none() => {}
                _ => {
                    let span = member.key_span.start..member.value.span.end;
                    let value = self.word(key, &member.value.text(), &span);
                    self.variables.extend(are_variables.then(|| (key.clone(), value.text)));
                }
            }
        }
    }

    fn word(&mut self, name: &str, text: &str, span: &Range<usize>) -> Word {
        let (text, taken) = take_out(name, &with_defaults(text));
        let shown = match name {
            "" => text.clone(),
            option if option.starts_with('-') => format!("{option} {text}"),
            key => format!("{key}: {text}"),
        };
        let place = Word { text: shown, span: span.clone() };
        self.secrets.extend(taken.into_iter().map(|taken| Secret { taken, place: place.clone() }));
        Word { text, span: span.clone() }
    }
}

/// Tells `C:\Program Files\nodejs\node.exe` from `node server.js`.
fn is_one_path(command: &str) -> bool {
    let command = command.trim();
    let is_absolute = command.starts_with(['/', '~', '%', '$']) || command.get(1..2) == Some(":");
    let has_more = [" -", " /", " .", " ~", " $"].iter().any(|start| command.contains(start));
    let is_program = !spellings(command).is_empty() || command.ends_with(".exe");
    !command.contains([' ', '"', '\''])
        || is_absolute && !has_more && (is_program || Path::new(command).is_file())
}

/// As a shell would, but a Windows path keeps its separators. An unclosed quote splits nothing.
pub(super) fn split(line: &str) -> Vec<String> {
    let is_windows = line.contains(":\\") || line.contains(".\\");
    let line = if is_windows { line.replace('\\', "/") } else { line.to_owned() };
    shlex::split(&line).unwrap_or_else(|| vec![line])
}
