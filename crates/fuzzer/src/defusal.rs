//! Looks for the one thing that lets a run lower a flow: hostile values that arrive at the sink
//! whole, and can do nothing there. A probe that merely fails may have failed for any reason.

use mcpgate_model::{Event, Flaw, Gap};

use crate::attack::ProbeLog;
use crate::events::normalised;
use crate::probes::{self, fill};
use crate::reach::{Base, Target};
use crate::runner::Runner;
use crate::signs::{SIGNS, file_name, is_within};
use crate::subject::Subject;
use crate::values::Slot;

/// The other flaws' sinks are inside the process, or have no form in which a value is harmless.
const VISIBLE: [Flaw; 2] = [Flaw::Shell, Flaw::Path];

impl Target<'_> {
    pub(crate) async fn look_for_defusal<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        probe_log: &ProbeLog,
    ) -> Result<(), Gap> {
        let entry = self.entry;
        for (parameter, flaw) in entry.lowerable.iter().filter(|(_, flaw)| VISIBLE.contains(flaw)) {
            let mut slots = self.slots_to_probe();
            slots.retain(|slot| crate::same_parameter(parameter, &slot.name));
            let mut is_defused = !slots.is_empty();
            for slot in &slots {
                is_defused = is_defused
                    && !probe_log.has_hit(self.index, &slot.name, Flaw::ALL)
                    && self.is_defused(runner, slot, *flaw).await?;
            }
            self.defused.extend(is_defused.then(|| (parameter.clone(), *flaw)));
        }
        Ok(())
    }

    /// On every code path down which a harmless word gets to the sink.
    async fn is_defused<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        slot: &Slot,
        flaw: Flaw,
    ) -> Result<bool, Gap> {
        let mut was_seen = false;
        for base in self.code_paths(slot, true) {
            let (token, harmless) = self.arrivals(runner, slot, &base, flaw, "{token}").await?;
            let Some(usual) = harmless.first() else { continue };
            let before = usual.split(&token).next().unwrap_or_default();
            let folder = normalised(before.rsplit_once('/').map_or("", |(folder, _)| folder));
            for value in probes::hostile_values(flaw) {
                let (token, texts) = self.arrivals(runner, slot, &base, flaw, value).await?;
                let is_inert = |text: &String| match flaw {
                    Flaw::Shell => is_literal(text, &token),
                    _ => is_within(&normalised(text), &folder),
                };
                if texts.is_empty() || !texts.iter().all(is_inert) {
                    return Ok(false);
                }
            }
            was_seen = true;
        }
        Ok(was_seen && !self.is_spent())
    }

    /// Sends the value. Returns its token, and the shell lines or paths that held it.
    async fn arrivals<S: Subject>(
        &mut self,
        runner: &mut Runner<'_, S>,
        slot: &Slot,
        base: &Base,
        flaw: Flaw,
        value: &str,
    ) -> Result<(String, Vec<String>), Gap> {
        let token = runner.token(&[&self.entry.declaration.name, &slot.name, value]);
        if !self.is_spent() {
            let value = fill(value, &[("token", token.clone())]);
            let call = self.call(slot.set(&base.call.arguments, value.into()));
            self.note(&runner.send(&call, base.upstream).await?);
        }
        let texts = runner.mentions(&token).iter().flat_map(|event| match (flaw, event) {
            (Flaw::Shell, Event::Exec { path, argv }) if SIGNS.shell.is_match(file_name(path)) => {
                argv.as_slice()
            }
            (Flaw::Path, Event::File { path, .. } | Event::Missing { path }) => {
                std::slice::from_ref(path)
            }
            _ => &[],
        });
        let texts = texts.filter(|text| text.contains(&token)).cloned().collect();
        Ok((token, texts))
    }
}

/// Whether a shell takes all that stands between each two `token`s of the line as plain text.
fn is_literal(line: &str, token: &str) -> bool {
    let pieces: Vec<_> = line.split(token).collect();
    // Quotes mean nothing in a here-document, and an odd token is a value that was cut short.
    if pieces[0].contains("<<") || pieces.len() % 2 == 0 {
        return false;
    }
    let mut quote = None;
    for (position, piece) in pieces.iter().enumerate() {
        let (is_value, opening) = (position % 2 == 1, quote);
        let mut letters = piece.chars();
        while let Some(letter) = letters.next() {
            match (quote, letter) {
                (Some(open), _) if letter == open => quote = None,
                (Some('\''), _) => {}
                (_, '\\') => drop(letters.next()),
                (None, '\'' | '"') => quote = Some(letter),
                (_, '`' | '$') | (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '\n')
                    if is_value =>
                {
                    return false;
                }
                _ => {}
            }
        }
        if is_value && quote != opening {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether every hostile value is inert in the line that `build` makes of it.
    fn defuses(build: impl Fn(&str) -> String) -> bool {
        probes::hostile_values(Flaw::Shell)
            .all(|value| is_literal(&build(&fill(value, &[("token", "TK".into())])), "TK"))
    }

    fn escaped(value: &str, letters: &str) -> String {
        letters.chars().fold(value.to_owned(), |text, it| text.replace(it, &format!("\\{it}")))
    }

    #[test]
    fn sound_quoting_and_stripping_defuse() {
        assert!(defuses(|it| format!("echo '{}' | wc", it.replace('\'', r"'\''"))));
        assert!(defuses(|it| format!("echo '{}'", it.replace('\'', r#"'"'"'"#))));
        assert!(defuses(|it| format!("echo \"{}\"", escaped(it, "\\\"$`"))));
        assert!(defuses(|it| format!("echo {}", it.replace(|it: char| !it.is_alphabetic(), ""))));
    }

    #[test]
    fn nothing_else_does() {
        assert!(!defuses(|it| format!("false && echo {it}")));
        assert!(!defuses(|it| format!("echo '{it}'")));
        assert!(!defuses(|it| format!("echo '{}'", it.replacen('\'', r"'\''", 1))));
        assert!(!defuses(|it| format!("echo '{}'", escaped(it, "'"))));
        assert!(!defuses(|it| format!("echo \"{}\"", escaped(it, "\"$`"))));
        assert!(!defuses(|it| format!("echo \"{}\"", escaped(it, "\\\""))));
        assert!(!defuses(|it| format!("echo \"'{}'\"", it.replace('\'', r"'\''"))));
        assert!(!defuses(|it| format!(
            "echo {}",
            it.replace(|it| ";|&$`'\"\n()".contains(it), "")
        )));
        assert!(!defuses(|it| format!("echo {}", &it[..3])));
        assert!(!defuses(|it| format!("cat <<E\n'{}'\nE", it.replace('\'', ""))));
    }
}
