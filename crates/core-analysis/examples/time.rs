//! Times the analysis of a folder, or only its parsing: `time analyse|parse FOLDER`.
//! `tests/benchmarks/speed.py` runs it.

use std::error::Error;
use std::io::{Write, stdout};

use mcpgate_core_analysis::{Rules, Scope, analyse, parse_only};

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let [mode, root] = &words[..] else { return Err("usage: time analyse|parse FOLDER".into()) };
    let scope = Scope { root: root.into(), ..Scope::default() };
    match mode.as_str() {
        "parse" => writeln!(stdout(), "{} files", parse_only(&scope))?,
        _ => writeln!(stdout(), "{} entries", analyse(&scope, &Rules::load(&[])?).entries.len())?,
    }
    Ok(())
}
