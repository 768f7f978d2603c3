//! Standard output and standard error. Results go to the first, and everything else to the second.

use std::io::{self, IsTerminal, Write};

use mcpgate_reporter::{Style, plain};
use tracing_subscriber::filter::LevelFilter;

/// A reader that has gone, as `head` does, is no reason to change the verdict.
pub(crate) fn write_out(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub(crate) fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "error: {}", plain(message));
}

pub(crate) fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

pub(crate) fn note(message: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(message));
}

pub(crate) fn style() -> Style {
    let is_set =
        |name| std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
    let color = !is_set("NO_COLOR") && (io::stdout().is_terminal() || is_set("CLICOLOR_FORCE"));
    let width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    Style { color, width: width.unwrap_or(Style::default().width), ..Style::default() }
}

/// `MCPGATE_LOG=debug` shows each call, and `trace` each event too.
pub(crate) fn start_logging() {
    if let Some(level) =
        std::env::var("MCPGATE_LOG").ok().and_then(|level| level.parse::<LevelFilter>().ok())
    {
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_target(false)
            .with_writer(|| InertLog)
            .init();
    }
}

/// Logs quote the server.
struct InertLog;

impl Write for InertLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(plain(&String::from_utf8_lossy(line)).as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn print(text: &str) -> Result<(), String> {
    write_out(text).map_err(|error| format!("cannot write to standard output: {error}"))
}
