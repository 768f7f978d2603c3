//! The system calls for which neither std nor rustix has a safe form. All of mcpgate's `unsafe` is
//! here.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use seccompiler::{BpfProgram, sock_filter};

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Returns the child's id in the parent, and `None` in the child.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: with one thread, no lock is held in the child by a thread that it lacks.
    let pid = checked(unsafe { libc::fork() }.into())?;
    Ok(Pid::from_raw(pid as i32))
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the descriptor table can invalidate descriptors, and it is left out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces.difference(UnshareFlags::FILES)) }?)
}

/// Keeps the descriptors that this process inherited from reaching the programs that it starts.
pub(crate) fn seal_inherited_descriptors() -> io::Result<()> {
    // SAFETY: with this flag no descriptor is closed, and the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Sets `MOUNT_ATTR_*` flags on a whole mount tree and makes it private. With `owners`, files also
/// appear to belong to the users that this namespace maps theirs to.
pub(crate) fn restrict_tree(
    tree: BorrowedFd,
    flags: u64,
    owners: Option<BorrowedFd>,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: flags | owners.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: owners.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let scope = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let (tree, size) = (tree.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the path is a C string, and the attributes are live and of the size given.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), scope, &attributes, size)
    })
    .map(drop)
}

/// Filters the calling thread and what it starts. Returns the listener of the filter's notifications.
pub(crate) fn listen_to_filter(
    filter: &[sock_filter],
    flags: libc::c_ulong,
) -> io::Result<OwnedFd> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: the kernel only reads the program, whose instructions have its C layout.
    let listener = checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

/// Asks the kernel to switch straight between a filtered process and its listener. Only a hint.
pub(crate) fn prefer_direct_handover(listener: BorrowedFd) {
    const SYNC_WAKE_UP: u64 = 1;
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// Waits until a filtered process makes a watched system call.
pub(crate) fn next_notification(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request writes one `seccomp_notif`, which it wants zeroed.
    let result = unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification)
    };
    checked(result.into()).map(|_| notification)
}

/// Lets the notified system call go ahead unchanged. Fails only if its process has gone.
pub(crate) fn resume(listener: BorrowedFd, id: u64) {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
    // SAFETY: the request reads one `seccomp_notif_resp`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}

/// Fills `buffer` from another process's memory. Unlike /proc, this works on one that is not dumpable.
pub(crate) fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only to `buffer`, and checks the remote address itself.
    let read = unsafe { libc::process_vm_readv(pid as i32, &local, 1, &remote, 1, 0) };
    if checked(read as libc::c_long)? as usize == buffer.len() {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

/// Filters the command from its `exec` on, since the filter may refuse the fork that starts it.
pub(crate) fn filter_before_exec(command: &mut Command, filter: BpfProgram) {
    let install =
        move || seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error());
    // SAFETY: between fork and exec this makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(install) };
}

pub(crate) fn landlock_version() -> io::Result<libc::c_long> {
    const ASK_VERSION: u32 = 1;
    let none = std::ptr::null::<u64>();
    // SAFETY: with this flag the call reads no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, none, 0usize, ASK_VERSION) })
}

/// A ruleset that refuses each of the `handled` rights wherever no rule allows it, and keeps what is
/// `scoped` among its own processes.
pub(crate) fn landlock_ruleset(handled: u64, scoped: u64) -> io::Result<OwnedFd> {
    let attributes = [handled, 0, scoped];
    let size = size_of_val(&attributes);
    // SAFETY: the attributes are live and of the size given. An older kernel takes zeros for the
    // fields that it lacks.
    let ruleset =
        checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, &attributes, size, 0) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(ruleset as i32) })
}

pub(crate) fn landlock_allow(
    ruleset: BorrowedFd,
    place: BorrowedFd,
    rights: u64,
) -> io::Result<()> {
    #[repr(C, packed)]
    struct Beneath(u64, i32);
    const BENEATH: u32 = 1;
    let (ruleset, rule) = (ruleset.as_raw_fd(), Beneath(rights, place.as_raw_fd()));
    // SAFETY: the rule is live, and has the C layout of its kind.
    checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset, BENEATH, &rule, 0) })
        .map(drop)
}

/// Binds the calling thread and what it starts.
pub(crate) fn landlock_enter(ruleset: BorrowedFd) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}
