//! Which system calls are watched, and how their arguments become events.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use mcpgate_model::Access::{self, Create, Read, Remove, Write};
use mcpgate_model::Event;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// The number is the index of the flags argument.
    Open(u8),
    /// As `Open`, but that argument points to the flags.
    OpenHow(u8),
    /// What happens to each of the paths.
    Change(&'static [Access]),
    /// Of interest only when the path is missing.
    Lookup,
    /// The number is the index of the argv argument.
    Exec(u8),
    Connect,
    Listen,
}

/// The indices of a path argument and of the folder descriptor that it is relative to.
#[derive(Clone, Copy, Debug)]
pub(super) struct PathArgument {
    pub(super) folder: Option<u8>,
    pub(super) path: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Syscall {
    pub(super) number: i64,
    pub(super) kind: Kind,
    pub(super) paths: &'static [PathArgument],
}

const fn path(path: u8) -> PathArgument {
    PathArgument { folder: None, path }
}

const fn at(folder: u8) -> PathArgument {
    PathArgument { folder: Some(folder), path: folder + 1 }
}

const fn watch(number: i64, kind: Kind, paths: &'static [PathArgument]) -> Syscall {
    Syscall { number, kind, paths }
}

/// libc has no name for it on every architecture.
const RENAMEAT: i64 = if cfg!(target_arch = "aarch64") { 38 } else { 264 };

const PORTABLE: &[Syscall] = &[
    watch(libc::SYS_openat, Kind::Open(2), &[at(0)]),
    watch(libc::SYS_openat2, Kind::OpenHow(2), &[at(0)]),
    watch(libc::SYS_mkdirat, Kind::Change(&[Create]), &[at(0)]),
    watch(libc::SYS_mknodat, Kind::Change(&[Create]), &[at(0)]),
    watch(libc::SYS_symlinkat, Kind::Change(&[Create]), &[at(1)]),
    watch(libc::SYS_linkat, Kind::Change(&[Read, Create]), &[at(0), at(2)]),
    watch(libc::SYS_unlinkat, Kind::Change(&[Remove]), &[at(0)]),
    watch(RENAMEAT, Kind::Change(&[Remove, Write]), &[at(0), at(2)]),
    watch(libc::SYS_renameat2, Kind::Change(&[Remove, Write]), &[at(0), at(2)]),
    watch(libc::SYS_truncate, Kind::Change(&[Write]), &[path(0)]),
    watch(libc::SYS_fchmodat, Kind::Change(&[Write]), &[at(0)]),
    watch(libc::SYS_newfstatat, Kind::Lookup, &[at(0)]),
    watch(libc::SYS_statx, Kind::Lookup, &[at(0)]),
    watch(libc::SYS_faccessat, Kind::Lookup, &[at(0)]),
    watch(libc::SYS_faccessat2, Kind::Lookup, &[at(0)]),
    watch(libc::SYS_readlinkat, Kind::Lookup, &[at(0)]),
    watch(libc::SYS_chdir, Kind::Lookup, &[path(0)]),
    watch(libc::SYS_execve, Kind::Exec(1), &[path(0)]),
    watch(libc::SYS_execveat, Kind::Exec(2), &[at(0)]),
    watch(libc::SYS_connect, Kind::Connect, &[]),
    watch(libc::SYS_listen, Kind::Listen, &[]),
];

#[cfg(target_arch = "x86_64")]
const LEGACY: &[Syscall] = &[
    watch(libc::SYS_open, Kind::Open(1), &[path(0)]),
    watch(libc::SYS_creat, Kind::Change(&[Write]), &[path(0)]),
    watch(libc::SYS_mkdir, Kind::Change(&[Create]), &[path(0)]),
    watch(libc::SYS_mknod, Kind::Change(&[Create]), &[path(0)]),
    watch(libc::SYS_symlink, Kind::Change(&[Create]), &[path(1)]),
    watch(libc::SYS_link, Kind::Change(&[Read, Create]), &[path(0), path(1)]),
    watch(libc::SYS_unlink, Kind::Change(&[Remove]), &[path(0)]),
    watch(libc::SYS_rmdir, Kind::Change(&[Remove]), &[path(0)]),
    watch(libc::SYS_rename, Kind::Change(&[Remove, Write]), &[path(0), path(1)]),
    watch(libc::SYS_chmod, Kind::Change(&[Write]), &[path(0)]),
    watch(libc::SYS_stat, Kind::Lookup, &[path(0)]),
    watch(libc::SYS_lstat, Kind::Lookup, &[path(0)]),
    watch(libc::SYS_access, Kind::Lookup, &[path(0)]),
    watch(libc::SYS_readlink, Kind::Lookup, &[path(0)]),
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[Syscall] = &[];

pub(super) fn watched() -> impl Iterator<Item = &'static Syscall> {
    PORTABLE.iter().chain(LEGACY)
}

pub(super) fn find(number: i64) -> Option<&'static Syscall> {
    watched().find(|syscall| syscall.number == number)
}

impl Syscall {
    /// What the call does to its `which`th path, if it is more than a look.
    pub(super) fn access(&self, which: usize, flags: i32) -> Option<Access> {
        const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
        match self.kind {
            Kind::Open(_) | Kind::OpenHow(_) if flags & libc::O_PATH != 0 => None,
            Kind::Open(_) | Kind::OpenHow(_) => {
                Some(if flags & WRITING == 0 { Read } else { Write })
            }
            Kind::Change(accesses) => accesses.get(which).copied(),
            Kind::Lookup | Kind::Exec(_) | Kind::Connect | Kind::Listen => None,
        }
    }
}

/// A refused access still counts: on a machine without the jail it might have been allowed.
pub(super) fn file_event(path: String, access: Option<Access>, errno: i32) -> Option<Event> {
    match errno {
        libc::ENOENT => Some(Event::Missing { path }),
        libc::EEXIST | libc::ENOTDIR | libc::ENAMETOOLONG => None,
        _ => Some(Event::File { path, access: access? }),
    }
}

/// Leaves `..` in place: with symbolic links about, only the kernel knows where it leads.
pub(super) fn absolute(folder: &str, path: &str) -> String {
    if path.starts_with('/') {
        return path.to_owned();
    }
    format!("{}/{}", folder.trim_end_matches('/'), path.strip_prefix("./").unwrap_or(path))
}

/// Reads a `sockaddr_in` or `sockaddr_in6`. Other families cannot leave the jail.
pub(super) fn socket_address(bytes: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(bytes.get(..2)?.try_into().ok()?);
    let port = u16::from_be_bytes(bytes.get(2..4)?.try_into().ok()?);
    let address = match i32::from(family) {
        libc::AF_INET => Ipv4Addr::from_octets(bytes.get(4..8)?.try_into().ok()?).into(),
        libc::AF_INET6 => Ipv6Addr::from_octets(bytes.get(8..24)?.try_into().ok()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(address, port))
}
