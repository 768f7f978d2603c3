//! The account of what was done with each entry point, and the gaps that follow from it.
//!
//! The stages only say what they did. An entry point is unchecked until one of them has vouched for
//! it, so one that a stage loses sight of makes the audit incomplete.

use std::collections::{BTreeMap, BTreeSet};

use mcpgate_core_analysis::Unread;
use mcpgate_fuzzer::{Unprobed, Unreached};
use mcpgate_model::{Coverage, EntryKind, Gap, GapCode, Server};

const MAX_NAMES: usize = 10;

/// What the stages say of one tool, resource or prompt.
#[derive(Clone, Debug)]
pub(crate) struct EntryPoint {
    pub(crate) kind: EntryKind,
    pub(crate) name: String,
    pub(crate) is_skipped: bool,
    /// By the running server.
    pub(crate) is_listed: bool,
    pub(crate) is_in_source: bool,
    pub(crate) has_unread_text: bool,
    pub(crate) unread: BTreeSet<Unread>,
    /// One for each form in which it was listed.
    pub(crate) runs: Vec<mcpgate_fuzzer::Coverage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Only the source was asked for.
    Static,
    /// A run was asked for, and a gap says why there was none.
    NotStarted,
    Ran,
}

impl Depth {
    pub(crate) fn of(server: &Server, static_only: bool) -> Self {
        match server.observer {
            _ if static_only => Self::Static,
            Some(_) => Self::Ran,
            None => Self::NotStarted,
        }
    }
}

pub(crate) struct Account<'a> {
    pub(crate) depth: Depth,
    pub(crate) entries: Vec<EntryPoint>,
    /// Start-up code, which may register further entry points.
    pub(crate) unread: &'a [Unread],
}

impl Account<'_> {
    pub(crate) fn coverage(&self) -> Vec<Coverage> {
        let mut all: Vec<_> = self.entries.iter().map(|entry| entry.coverage(self.depth)).collect();
        all.sort_by(|left, right| (left.kind, &left.name).cmp(&(right.kind, &right.name)));
        all
    }

    pub(crate) fn gaps(&self) -> Vec<Gap> {
        // A live list shows every entry point, whatever code registered it.
        let hides_entries = self.depth == Depth::Static;
        let mut gaps: Vec<_> = self.unread.iter().map(|it| unread_gap(it, hides_entries)).collect();
        if self.depth == Depth::Ran && self.no_source().is_some() {
            // Its advice, to run the server, has been taken.
            gaps.retain(|gap| gap.code != GapCode::ServerNotRead);
        }
        gaps.extend(self.entries.iter().flat_map(|entry| entry.gaps(self.depth)));
        match self.depth {
            Depth::Static if self.entries.is_empty() => gaps.push(Gap::new(GapCode::NoTools,
                "no tool, resource or prompt was found in the source; they may be in a dependency, which only a run without `--static-only` can see",
            )),
            Depth::Ran => {
                gaps.extend([self.none_reached(), self.no_source(), self.not_listed()].into_iter().flatten());
            }
            Depth::Static | Depth::NotStarted => {}
        }
        gaps
    }

    /// The tools or, for a server without any, its other entry points.
    fn main_entries(&self) -> impl Iterator<Item = &EntryPoint> {
        let has_tools = self.entries.iter().any(|it| it.kind == EntryKind::Tool && it.is_listed);
        self.entries.iter().filter(move |it| it.kind == EntryKind::Tool || !has_tools)
    }

    fn none_reached(&self) -> Option<Gap> {
        let message = "no call reached any tool's handler, so nothing was tested";
        let is_reached = self.main_entries().any(|entry| entry.coverage(self.depth).called);
        (!is_reached).then(|| Gap::new(GapCode::NoneReached, message))
    }

    fn no_source(&self) -> Option<Gap> {
        let message = "no tool was found in the source, so the findings come from the run alone";
        let is_found = self.main_entries().any(|entry| entry.is_in_source);
        (!is_found).then(|| Gap::new(GapCode::NoSource, message))
    }

    fn not_listed(&self) -> Option<Gap> {
        let hidden = self.entries.iter().filter(|it| it.kind == EntryKind::Tool && !it.is_listed);
        let names: Vec<_> = hidden.map(|it| it.name.as_str()).filter(|it| !it.is_empty()).collect();
        let message = format!(
            "tools: {} in the source but not listed by the running server, so only read; a setting may switch them on: {}",
            names.len(),
            some_of(&names)
        );
        (!names.is_empty()).then(|| Gap::new(GapCode::NotListed, message))
    }
}

impl EntryPoint {
    fn coverage(&self, depth: Depth) -> Coverage {
        let called = !self.runs.is_empty() && self.runs.iter().all(|run| run.reach.is_ok());
        let mut parameters = BTreeMap::new();
        for (name, result) in self.runs.iter().flat_map(|run| &run.parameters) {
            *parameters.entry(name.clone()).or_insert(true) &= result.is_ok();
        }
        Coverage {
            kind: self.kind,
            name: self.name.clone(),
            read: self.is_in_source && self.unread.is_empty(),
            text_judged: depth == Depth::Ran || !self.has_unread_text,
            called,
            probed: called && parameters.values().all(|is_probed| *is_probed),
            skipped: self.is_skipped,
            parameters,
        }
    }

    fn gaps(&self, depth: Depth) -> Vec<Gap> {
        let coverage = self.coverage(depth);
        // Without a start, the gap that says so is the one to act on.
        let may_block = depth != Depth::NotStarted;
        let blocking = may_block && !coverage.is_code_checked();
        let mut gaps: Vec<_> = self.unread.iter().map(|it| unread_gap(it, blocking)).collect();
        if !coverage.text_judged {
            let message = "the source does not show all of its description, so that text was not judged; a run without `--static-only` reads it from the server";
            let blocking = may_block && !coverage.is_text_checked();
            gaps.push(Gap::new(GapCode::TextUnread, message).blocking_if(blocking));
        }
        if self.is_listed && self.is_skipped {
            let message = "the config skips this tool, so it was read but not called";
            gaps.push(Gap::new(GapCode::Skipped, message));
        } else if self.is_listed && !coverage.probed {
            gaps.push(self.untested(blocking));
        }
        let named = |gap: Gap| if self.name.is_empty() { gap } else { gap.on(&self.name) };
        gaps.into_iter().map(named).collect()
    }

    fn untested(&self, blocking: bool) -> Gap {
        let table = format!("`[tools.{:?}]` in mcpgate.toml", self.name);
        let unreached = self.runs.iter().find_map(|run| run.reach.as_ref().err());
        let (code, cause, quote) = match unreached {
            Some(Unreached::Invalid(error)) => (
                GapCode::NotReached,
                format!("no arguments got past validation; give valid ones as `arguments` under {table}"),
                error.as_str(),
            ),
            Some(Unreached::SignIn(error)) => (
                GapCode::NotReached,
                "it only asks for a sign-in or a credential; give a made-up one with `--env`, or a canned reply that accepts it".to_owned(),
                error.as_str(),
            ),
            Some(Unreached::Unanswered) => (GapCode::NotReached, "no call was answered".to_owned(), ""),
            None if !self.runs.is_empty() => (GapCode::NotProbed, self.unprobed(), ""),
            Some(Unreached::Uncalled) | None => {
                (GapCode::NotReached, "the run ended before it was called".to_owned(), "")
            }
        };
        let unread = match blocking {
            true => {
                ". Its code was not read either; to go without both, set `skip = true` for it under `[tools]` in mcpgate.toml"
            }
            false => "",
        };
        let message = format!("{cause}{unread}\n{quote}");
        Gap::new(code, message.trim_end()).blocking_if(blocking)
    }

    fn unprobed(&self) -> String {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for (name, result) in self.runs.iter().flat_map(|run| &run.parameters) {
            result.err().into_iter().for_each(|it| by_cause.entry(it).or_default().push(&**name));
        }
        let told = by_cause.into_iter().map(|(cause, names)| match cause {
            Unprobed::Stopped => "the run ended before it had all its probes".to_owned(),
            Unprobed::Unanswered => {
                format!("it crashed or hung too often to probe {}", some_of(&names))
            }
            Unprobed::Rejected => format!(
                "no call with {} got past validation; give valid `arguments` in mcpgate.toml",
                some_of(&names)
            ),
            Unprobed::HostsRefused => format!(
                "it took no decoy's address for {}, so what follows its check, such as a redirect, was not tested; give one that it allows in `arguments` in mcpgate.toml",
                some_of(&names)
            ),
            Unprobed::OverLimit => {
                format!("its schema is too deep or too large to probe {}", some_of(&names))
            }
        });
        told.collect::<Vec<_>>().join("; ")
    }
}

fn unread_gap(unread: &Unread, blocking: bool) -> Gap {
    Gap::new(unread.code.clone(), &unread.message).blocking_if(blocking)
}

fn some_of(names: &[&str]) -> String {
    let more = if names.len() > MAX_NAMES { ", ..." } else { "" };
    format!("{}{more}", names[..names.len().min(MAX_NAMES)].join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(reach: Result<(), Unreached>, word: Result<(), Unprobed>) -> mcpgate_fuzzer::Coverage {
        let parameters = reach.iter().map(|()| ("word".to_owned(), word)).collect();
        mcpgate_fuzzer::Coverage { reach, parameters }
    }

    fn whole(name: &str) -> EntryPoint {
        EntryPoint {
            kind: EntryKind::Tool,
            name: name.into(),
            is_skipped: false,
            is_listed: true,
            is_in_source: true,
            has_unread_text: false,
            unread: BTreeSet::new(),
            runs: vec![run(Ok(()), Ok(()))],
        }
    }

    fn broken_file() -> Unread {
        Unread { code: GapCode::SyntaxError, message: "a.py does not parse.".into() }
    }

    fn codes(depth: Depth, entries: Vec<EntryPoint>, unread: &[Unread]) -> Vec<(String, bool)> {
        let gaps = Account { depth, entries, unread }.gaps();
        gaps.into_iter().map(|gap| (gap.code.to_string(), gap.blocking)).collect()
    }

    #[test]
    fn an_entry_blocks_exactly_when_it_is_neither_read_nor_probed_nor_skipped() {
        let unreached = [
            Unreached::Uncalled,
            Unreached::Unanswered,
            Unreached::Invalid("no".into()),
            Unreached::SignIn("no".into()),
        ];
        let unprobed =
            [Unprobed::Stopped, Unprobed::Unanswered, Unprobed::Rejected, Unprobed::OverLimit];
        let mut runs = vec![(vec![run(Ok(()), Ok(()))], true), (Vec::new(), false)];
        runs.extend(unreached.map(|it| (vec![run(Err(it), Ok(()))], false)));
        runs.extend(unprobed.map(|it| (vec![run(Ok(()), Ok(())), run(Ok(()), Err(it))], false)));
        let sources =
            [(true, None, true), (true, Some(broken_file()), false), (false, None, false)];
        for (runs, is_probed) in runs {
            for (is_in_source, unread, is_read) in sources.clone() {
                for (&kind, is_skipped) in
                    EntryKind::ALL.iter().flat_map(|it| [(it, true), (it, false)])
                {
                    let (runs, unread) = (runs.clone(), unread.clone().into_iter().collect());
                    let entry =
                        EntryPoint { kind, is_skipped, is_in_source, unread, runs, ..whole("a") };
                    let gaps = codes(Depth::Ran, vec![entry.clone(), whole("b")], &[]);
                    let blocks = gaps.iter().any(|(_, blocking)| *blocking);
                    assert_eq!(blocks, !(is_read || is_probed || is_skipped), "{entry:?}");
                    assert!(is_probed || !gaps.is_empty(), "{entry:?} goes unmentioned");
                }
            }
        }
    }

    #[test]
    fn unread_text_and_start_up_code_block_until_a_run_lists_the_entries() {
        let entry = EntryPoint { has_unread_text: true, ..whole("a") };
        let only_read = EntryPoint { is_listed: false, runs: Vec::new(), ..entry.clone() };
        assert_eq!(
            codes(Depth::Static, vec![only_read], &[broken_file()]),
            [(GapCode::SyntaxError.into(), true), (GapCode::TextUnread.into(), true)]
        );
        assert_eq!(
            codes(Depth::Ran, vec![entry], &[broken_file()]),
            [(GapCode::SyntaxError.into(), false)]
        );
    }

    #[test]
    fn a_server_needs_an_entry_point_of_any_kind() {
        let prompt = EntryPoint { kind: EntryKind::Prompt, ..whole("a") };
        assert_eq!(codes(Depth::Ran, vec![prompt.clone()], &[]), []);
        assert_eq!(codes(Depth::Static, Vec::new(), &[]), [(GapCode::NoTools.into(), true)]);
        let tool = EntryPoint { runs: Vec::new(), ..whole("b") };
        assert!(
            codes(Depth::Ran, vec![prompt, tool], &[])
                .contains(&(GapCode::NoneReached.into(), true))
        );
    }
}
