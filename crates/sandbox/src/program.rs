//! Runs this program again.

use std::io;
use std::process::Command;

/// A command that starts this same program, whatever has become of its file.
#[cfg(target_os = "linux")]
pub fn this_program() -> io::Result<Command> {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::CommandExt;

    // Started as `LOADER OPTIONS PROGRAM WORDS`, /proc/self/exe is the loader. It keeps its options
    // from the program's arguments, but the kernel's copy still has them.
    let line = std::fs::read("/proc/self/cmdline")?;
    let words: Vec<_> = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0).collect();
    let for_loader = words.len().saturating_sub(std::env::args_os().len());
    let mut command = Command::new("/proc/self/exe");
    command.arg0("mcpgate").args(words.into_iter().skip(1).take(for_loader).map(OsStr::from_bytes));
    Ok(command)
}

#[cfg(not(target_os = "linux"))]
pub fn this_program() -> io::Result<Command> {
    std::env::current_exe().map(Command::new)
}
