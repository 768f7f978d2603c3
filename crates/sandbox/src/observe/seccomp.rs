//! The observer that needs no privilege: the kernel pauses each watched system call while init
//! reads its arguments. It sees a call before its result, and so has to work the result out.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use anyhow::Result;
use mcpgate_model::{Access, Event};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use seccompiler::SeccompAction;

use super::Recorder;
use super::syscalls::{self, Kind, PathArgument, Syscall};
use crate::{filter, sys};

const PAGE_BYTES: u64 = 4096;
const MAX_PATH_BYTES: usize = 4096;
const MAX_ARGV_BYTES: usize = 32 << 10;

/// Makes the calling thread, and all that it starts, wait for the returned listener.
pub(crate) fn install() -> Result<OwnedFd> {
    // seccompiler has no action for notifying, so another is compiled in its place and swapped.
    let rules = syscalls::watched().map(|syscall| (syscall.number, Vec::new())).collect();
    let mut program = filter::compile(rules, SeccompAction::Log)?;
    let returns = program.iter_mut().filter(|step| u32::from(step.code) == libc::BPF_RET);
    for step in returns.filter(|step| step.k == libc::SECCOMP_RET_LOG) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    // Before Linux 5.19 a signal can interrupt a paused call.
    let undisturbed = sys::listen_to_filter(&program, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    Ok(undisturbed.or_else(|_| sys::listen_to_filter(&program, 0))?)
}

pub(crate) fn serve(listener: &OwnedFd, recorder: &Recorder) {
    sys::prefer_direct_handover(listener.as_fd());
    // Until its exec, the server is a copy of init, whose memory nobody may read.
    let mut has_started = false;
    loop {
        let notification = match sys::next_notification(listener.as_fd()) {
            Ok(notification) => notification,
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                continue;
            }
            Err(_) => return recorder.count_lost(1),
        };
        let call = Paused { thread: notification.pid, arguments: notification.data.args };
        let syscall = syscalls::find(notification.data.nr.into());
        match syscall.map_or(Ok(()), |syscall| call.record(syscall, recorder)) {
            Ok(()) => has_started = true,
            Err(error) if has_started && error.kind() == io::ErrorKind::PermissionDenied => {
                recorder.count_lost(1);
            }
            // A bad pointer, which fails the call too, or a process that has gone.
            Err(_) => {}
        }
        sys::resume(listener.as_fd(), notification.id);
    }
}

/// A thread that waits in a system call.
struct Paused {
    thread: u32,
    arguments: [u64; 6],
}

impl Paused {
    fn record(&self, syscall: &Syscall, recorder: &Recorder) -> io::Result<()> {
        let mut events = Vec::new();
        match syscall.kind {
            Kind::Connect => {
                let mut bytes = vec![0; (self.arguments[2] as u32).min(24) as usize];
                sys::read_memory(self.thread, self.arguments[1], &mut bytes)?;
                let address = syscalls::socket_address(&bytes);
                events.extend(address.map(|address| Event::Connect { address }));
            }
            Kind::Listen => {
                events.extend(self.bound_address()?.map(|address| Event::Listen { address }))
            }
            _ => {
                for (which, &argument) in syscall.paths.iter().enumerate() {
                    events.extend(self.path_event(syscall, which, argument)?);
                }
            }
        }
        for event in events {
            recorder.record(Some(self.process()?), event);
        }
        Ok(())
    }

    fn path_event(
        &self,
        syscall: &Syscall,
        which: usize,
        argument: PathArgument,
    ) -> io::Result<Option<Event>> {
        let written = self.string(self.argument(argument.path), MAX_PATH_BYTES)?;
        if written.is_empty() && !matches!(syscall.kind, Kind::Exec(_)) {
            return Ok(None);
        }
        let path = match argument.folder.map(|index| self.argument(index) as i32) {
            _ if written.starts_with('/') => written.clone(),
            None | Some(libc::AT_FDCWD) => syscalls::absolute(&self.link("cwd")?, &written),
            Some(folder) => syscalls::absolute(&self.link(&format!("fd/{folder}"))?, &written),
        };
        let flags = match syscall.kind {
            Kind::Open(index) => self.argument(index) as i32,
            Kind::OpenHow(index) => self.word(self.argument(index))? as i32,
            Kind::Exec(index) if written.is_empty() || is_runnable(&path) => {
                let path = if written.is_empty() { path } else { written };
                return Ok(Some(Event::Exec { path, argv: self.argv(self.argument(index))? }));
            }
            _ => 0,
        };
        let access = syscall.access(which, flags);
        let creates = flags & libc::O_CREAT != 0 || access == Some(Access::Create) || which == 1;
        let errno = match fs::symlink_metadata(&path) {
            Ok(_) if access == Some(Access::Create) || flags & libc::O_EXCL != 0 => libc::EEXIST,
            Ok(_) => 0,
            Err(_) if creates && Path::new(&path).parent().is_some_and(Path::is_dir) => 0,
            Err(error) => error.raw_os_error().unwrap_or(0),
        };
        Ok(syscalls::file_event(path, access, errno))
    }

    fn argument(&self, index: u8) -> u64 {
        self.arguments[usize::from(index)]
    }

    fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        sys::read_memory(self.thread, address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    /// Reads up to a page boundary at a time, since the next page may not be mapped.
    fn string(&self, mut address: u64, limit: usize) -> io::Result<String> {
        let mut text = Vec::new();
        while text.len() < limit {
            let mut chunk = vec![0; (PAGE_BYTES - address % PAGE_BYTES).min(512) as usize];
            sys::read_memory(self.thread, address, &mut chunk)?;
            let end = chunk.iter().position(|&byte| byte == 0);
            text.extend(&chunk[..end.unwrap_or(chunk.len())]);
            if end.is_some() {
                break;
            }
            address += chunk.len() as u64;
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn argv(&self, address: u64) -> io::Result<Vec<String>> {
        let (mut argv, mut room) = (Vec::new(), MAX_ARGV_BYTES);
        while address != 0 && room > 0 {
            let pointer = self.word(address + 8 * argv.len() as u64)?;
            if pointer == 0 {
                break;
            }
            let word = self.string(pointer, room)?;
            room = room.saturating_sub(word.len() + 1);
            argv.push(word);
        }
        Ok(argv)
    }

    fn link(&self, name: &str) -> io::Result<String> {
        Ok(fs::read_link(format!("/proc/{}/{name}", self.thread))?.to_string_lossy().into_owned())
    }

    fn process(&self) -> io::Result<u32> {
        let status = fs::read(format!("/proc/{}/status", self.thread))?;
        let status = String::from_utf8_lossy(&status);
        let group = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        Ok(group.unwrap_or(self.thread))
    }

    fn bound_address(&self) -> io::Result<Option<SocketAddr>> {
        let Some(pid) = Pid::from_raw(self.process()? as i32) else { return Ok(None) };
        let process = pidfd_open(pid, PidfdFlags::empty())?;
        let socket = pidfd_getfd(process, self.arguments[0] as i32, PidfdGetfdFlags::empty())?;
        Ok(rustix::net::getsockname(socket)?.try_into().ok())
    }
}

fn is_runnable(path: &str) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
