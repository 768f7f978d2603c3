//! The `fix` verb: prints or writes the patches that passed their trial.

use std::path::{Path, PathBuf};

use clap::Args;
use mcpgate_audit::{Request, diff};
use mcpgate_model::{Gap, GapCode, PatchedFile, Report, Server, Severity, Verdict};
use mcpgate_project::files;
use mcpgate_reporter::{Format, flaws, one_line, plain, render};

use crate::arguments::Scan;
use crate::{Status, console, outputs, review, verbs};

pub(crate) const EXIT_CODES: &str = "Exit codes:
  0  the audit passed, or every high or critical flaw has a patch
  1  some have none
  2  bad usage, config or target
  3  the audit is incomplete";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Change the files, in place of printing a patch
    #[arg(long, conflicts_with = "clients")]
    write: bool,
    #[command(flatten)]
    scan: Scan,
}

pub(crate) fn run(Arguments { write, scan }: Arguments) -> Result<Status, String> {
    if scan.static_only {
        return Err("a patch is offered only once it was tried on the running server; leave out `--static-only`".into());
    }
    if write && !Path::new(&scan.target).is_dir() {
        return Err(
            "`--write` needs a folder as the target; without it, the patch is printed".into()
        );
    }
    let sequences = scan.review.save_sequences.clone();
    let (request, outputs) = scan.into_request()?;
    let report = verbs::audit(&Request { suggests_fixes: true, ..request })?;
    let unsaved = sequences.and_then(|path| review::save_sequences(&path, &report).err());
    let failures =
        outputs::write_files(&report, &outputs.files, outputs.show_all).into_iter().chain(unsaved);
    for server in &report.servers {
        for file in &server.patched {
            match write {
                true => save(server, file)?,
                false if outputs.format == Format::Text => show(server, file)?,
                false => {}
            }
        }
    }
    if outputs.format != Format::Text {
        console::print(&render(&report, outputs.format, &console::style()))?;
    }
    Ok(outputs::after_failures(conclude(&report), failures))
}

/// The paths are from the repository's root, as `git apply` takes them.
fn show(server: &Server, file: &PatchedFile) -> Result<(), String> {
    let path = files::slashed(&files::lexical(&Path::new(&server.root).join(&file.path)));
    let exact = diff(&PatchedFile { path, ..file.clone() });
    let inert = plain(&exact);
    if is_same_but_for_spacing(&exact, &inert) {
        return console::print(&exact);
    }
    console::warn("these lines hold text that is shown escaped, so apply them with `--write`");
    console::print(&inert)
}

/// A patch applies only with the file's own tabs, line endings and byte-order mark.
fn is_same_but_for_spacing(exact: &str, inert: &str) -> bool {
    let bare = |text: &str| text.replace("\r\n", "\n").replace([' ', '\t'], "");
    bare(exact).replace('\u{feff}', "\\u{feff}") == bare(inert)
}

fn save(server: &Server, file: &PatchedFile) -> Result<(), String> {
    // Paths start at the scanned folder, which may hold several servers.
    let inner = server.key.strip_prefix(&server.root).filter(|inner| *inner != ".");
    let up = Path::new(inner.unwrap_or_default()).iter().map(|_| "..").collect::<PathBuf>();
    let path = Path::new(&server.target).join(up).join(&file.path);
    match std::fs::read_to_string(&path) {
        Ok(text) if text == file.after => return Ok(()),
        Ok(text) if text == file.before => outputs::replace(&path, &file.after)?,
        _ => {
            return Err(format!(
                "`{}` has changed since it was read; run `fix` again",
                path.display()
            ));
        }
    }
    console::note(&format!("wrote {}", file.path));
    Ok(())
}

/// Says what became of each flaw that is worth reading.
fn conclude(report: &Report) -> Status {
    let (mut patched, mut blocking, mut count) = (0, 0, 0);
    for flaw in flaws(report) {
        let worst = flaw[0];
        if worst.status != mcpgate_model::Status::New || worst.severity == Severity::Low {
            continue;
        }
        let proven = flaw.iter().filter(|it| it.proof.is_some()).count();
        let mended = flaw.iter().filter(|it| it.patch.is_some()).count();
        let place = format!("{} at {}:{}", worst.rule, worst.location.path, worst.location.line);
        let place = one_line(&place);
        count += 1;
        if mended > 0 && mended == proven {
            patched += 1;
            console::note(&format!("patched: {place}"));
        } else {
            blocking += usize::from(worst.severity >= Severity::High);
            let state = if mended == 0 { "no patch" } else { "patched in part" };
            console::note(&format!("{state}: {place}\n  {}", worst.remedy.replace('\n', " ")));
        }
    }
    let gaps = report.gaps.iter().chain(report.servers.iter().flat_map(|server| &server.gaps));
    let is_told = |gap: &&Gap| gap.blocking || gap.code == GapCode::PatchNotTried;
    let gaps: Vec<_> = gaps.filter(is_told).collect();
    gaps.iter().for_each(|gap| console::warn(&gap.message));
    console::note(&format!(
        "Flaws with a patch that passed its trial: {patched} of {count}. Scan again once it is applied."
    ));
    match report.verdict {
        Verdict::Fail if blocking > 0 || patched == 0 => Status::Fail,
        _ if gaps.iter().any(|gap| gap.blocking) => Status::Incomplete,
        _ => Status::Pass,
    }
}
