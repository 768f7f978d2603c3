//! The system calls that nothing in the jail may make.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// These look unimplemented, so that runtimes fall back to calls that can be watched and filtered.
const ABSENT: &[i64] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_clone3,
];

/// Ways out of the namespaces, into other processes, or into parts of the kernel that no server needs.
const FORBIDDEN: &[i64] = &[
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_ptrace,
    libc::SYS_process_vm_writev,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_kexec_load,
];

/// The families that a network namespace confines. A vsock, for one, reaches the hypervisor.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

pub(crate) fn install() -> Result<()> {
    let always =
        |numbers: &[i64]| numbers.iter().map(|&number| (number, Vec::new())).collect::<Rules>();
    let first_argument = |test: SeccompCmpOp, value: i32| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64)
    };
    let new_user = first_argument(MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?;
    let other_family = SOCKET_FAMILIES.iter().map(|&family| first_argument(Ne, family));

    let mut forbidden = always(FORBIDDEN);
    for number in [libc::SYS_clone, libc::SYS_unshare] {
        forbidden.insert(number, vec![SeccompRule::new(vec![new_user.clone()])?]);
    }
    forbidden
        .insert(libc::SYS_socket, vec![SeccompRule::new(other_family.collect::<Result<_, _>>()?)?]);

    seccompiler::apply_filter(&compile(
        always(ABSENT),
        SeccompAction::Errno(libc::ENOSYS as u32),
    )?)?;
    seccompiler::apply_filter(&compile(forbidden, SeccompAction::Errno(libc::EPERM as u32))?)?;
    Ok(seccompiler::apply_filter(&refuse_x32())?)
}

/// Keeps a file that outlives the jail from running with its owner's rights, which may be root's.
pub(crate) fn refuse_set_id() -> Result<()> {
    // Each call, with the places of its flags, if it has any, and of its mode.
    const CALLS: &[(i64, Option<u8>, u8)] = &[
        (libc::SYS_fchmod, None, 1),
        (libc::SYS_fchmodat, None, 2),
        (SYS_FCHMODAT2, None, 2),
        (libc::SYS_mknodat, None, 2),
        (libc::SYS_openat, Some(2), 3),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, None, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, None, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, None, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, Some(1), 2),
    ];
    const SYS_FCHMODAT2: i64 = 452;
    let has = |place, bits: u64| {
        SeccompCondition::new(place, SeccompCmpArgLen::Dword, MaskedEq(bits), bits)
    };
    let mut refused = Rules::new();
    for &(number, flags, mode) in CALLS {
        for bit in [libc::S_ISUID, libc::S_ISGID] {
            for creating in [libc::O_CREAT, libc::O_TMPFILE & !libc::O_DIRECTORY] {
                let creates = flags.map(|place| has(place, creating as u64));
                let conditions = creates.into_iter().chain([has(mode, bit.into())]);
                let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
                refused.entry(number).or_default().push(rule);
            }
        }
    }
    seccompiler::apply_filter(&compile(refused, SeccompAction::Errno(libc::EPERM as u32))?)?;
    // This one keeps its mode where a filter cannot read it.
    let absent = Rules::from([(libc::SYS_openat2, Vec::new())]);
    Ok(seccompiler::apply_filter(&compile(absent, SeccompAction::Errno(libc::ENOSYS as u32))?)?)
}

/// The program also kills a process that uses another architecture's system calls.
pub(crate) fn compile(rules: Rules, on_match: SeccompAction) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, on_match, architecture)?.try_into()?)
}

/// x32 calls pass the architecture check as x86-64, under numbers that no rule names.
fn refuse_x32() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, 1, X32_BIT),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ]
}
