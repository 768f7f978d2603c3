// SPDX-License-Identifier: MIT OR GPL-2.0-only
//
// Records what the processes of one cgroup do. The kernel lends its memory-reading helpers only to
// programs under a GPL-compatible licence, hence the licence of this file.
//
// System calls are read on exit, not entry: by then the result is known, and the kernel has paged
// in the path, which a probe cannot do. Which calls matter, and where their arguments are, comes
// from the loader (crates/sandbox/src/observe/syscalls.rs), so both observers share one table.

#include "kernel.h"

#define MAX_PATH 4096
#define MAX_ARGV 32768
#define MAX_NAME 256
#define MAX_DEPTH 48
#define NONE 0xff

enum kind { IGNORED, OPEN, OPEN_HOW, CHANGE, LOOKUP, CONNECT, LISTEN, EXEC };

// Each field but `kind` is the index of a system call's argument, or NONE.
struct watch {
    u8 kind;
    u8 flags;
    u8 folder[2];
    u8 path[2];
    u8 padding[2];
};

// `data` holds two strings back to back: a path and then, for EXEC, the arguments or, for a
// relative path, the names from its folder up to the root. For sockets it holds a sockaddr.
struct record {
    u16 kind;
    u16 which_path;
    u32 syscall;
    u32 pid;
    s32 result;
    u32 flags;
    u32 first_length;
    u32 second_length;
    char data[];
};

// A per-CPU value may not exceed 32 KiB, so each processor gets slots in a plain array instead.
struct scratch {
    char bytes[sizeof(struct record) + MAX_PATH + MAX_ARGV];
};

MAP(watches, BPF_MAP_TYPE_ARRAY, 512, struct watch);
MAP(scratches, BPF_MAP_TYPE_ARRAY, 1, struct scratch);
MAP(lost, BPF_MAP_TYPE_ARRAY, 1, u64);

struct {
    int (*type)[BPF_MAP_TYPE_RINGBUF];
    int (*max_entries)[8 << 20];
} records SEC(".maps");

const volatile u64 jail_cgroup = 0;

INLINE void count_lost(void) {
    u32 zero = 0;
    u64 *count = bpf_map_lookup_elem(&lost, &zero);
    if (count)
        __sync_fetch_and_add(count, 1);
}

// The process id as the jail sees it.
INLINE u32 jail_pid(struct task_struct *task) {
    struct pid *pid = READ(READ(task, group_leader), thread_pid);
    struct upid *innermost = (void *)FIELD(pid, numbers) + READ(pid, level) * SIZE_OF(struct upid);
    return READ(innermost, nr);
}

// Each of the two programs has its own slot, since one may pre-empt the other.
INLINE struct record *new_record(u32 program, u16 kind, struct task_struct *task) {
    u32 slot = bpf_get_smp_processor_id() * 2 + program;
    struct record *record = bpf_map_lookup_elem(&scratches, &slot);
    if (!record) {
        count_lost();
        return 0;
    }
    *record = (struct record){.kind = kind, .pid = jail_pid(task)};
    return record;
}

// The loader reads on demand, so waking it would only slow the server down.
INLINE void submit(struct record *record) {
    u64 size = sizeof(*record) + (u64)ONCE(record->first_length) + ONCE(record->second_length);
    if (size > sizeof(struct scratch) || bpf_ringbuf_output(&records, record, size, BPF_RB_NO_WAKEUP))
        count_lost();
}

INLINE struct file *file_of(struct task_struct *task, int descriptor) {
    struct file **table = READ(READ(READ(task, files), fdt), fd);
    struct file *file = 0;
    bpf_probe_read_kernel(&file, sizeof(file), table + descriptor);
    return file;
}

INLINE void append_folder(struct record *record, struct task_struct *task, int descriptor) {
    struct fs_struct *fs = READ(task, fs);
    struct path *start = descriptor == AT_FDCWD ? FIELD(fs, pwd) : FIELD(file_of(task, descriptor), f_path);
    struct dentry *dentry = READ(start, dentry);
    struct mount *mount = (void *)READ(start, mnt) - OFFSET_OF(struct mount, mnt);

    for (int depth = 0; depth < MAX_DEPTH && dentry; depth++) {
        if (dentry == READ(FIELD(mount, mnt), mnt_root)) {
            struct mount *parent = READ(mount, mnt_parent);
            if (parent == mount || FIELD(mount, mnt) == READ(FIELD(fs, root), mnt))
                return;
            dentry = READ(mount, mnt_mountpoint);
            mount = parent;
            continue;
        }
        // Going through memory hides the running length from the verifier, which would otherwise
        // explore every value of it.
        u32 used = (ONCE(record->first_length) + ONCE(record->second_length)) & (MAX_ARGV - 1);
        long length = bpf_probe_read_kernel_str(record->data + used, MAX_NAME, READ(FIELD(dentry, d_name), name));
        if (length < 0)
            return;
        record->second_length += length;
        dentry = READ(dentry, d_parent);
    }
}

INLINE void submit_path(struct record *record, struct task_struct *task, struct pt_regs *regs, struct watch *watch, int which) {
    if (watch->path[which] == NONE)
        return;
    const char *path = (const char *)argument(regs, watch->path[which]);
    if (!path)
        return;
    long length = bpf_probe_read_user_str(record->data, MAX_PATH, path);
    if (length <= 0) {
        if (record->result >= 0)
            count_lost();
        return;
    }
    record->which_path = which;
    record->first_length = length;
    record->second_length = 0;
    if (record->data[0] != '/')
        append_folder(record, task, watch->folder[which] == NONE ? AT_FDCWD : argument(regs, watch->folder[which]));
    submit(record);
}

INLINE void submit_connect(struct record *record, struct pt_regs *regs) {
    u64 length = (u32)argument(regs, 2);
    if (length > sizeof(struct sockaddr_in6))
        length = sizeof(struct sockaddr_in6);
    if (bpf_probe_read_user(record->data, length, (void *)argument(regs, 1)))
        return;
    record->first_length = length;
    submit(record);
}

// The address comes from the socket, not from bind(), so that a port chosen by the kernel is known.
INLINE void submit_listen(struct record *record, struct task_struct *task, struct pt_regs *regs) {
    struct socket *socket = READ(file_of(task, argument(regs, 0)), private_data);
    struct sock_common *common = (void *)READ(socket, sk);
    struct sockaddr_in6 address = {
        .family = READ(common, skc_family),
        .port = __builtin_bswap16(READ(common, skc_num)),
        .ipv4_address = READ(common, skc_rcv_saddr),
    };
    if (EXISTS(common->skc_v6_rcv_saddr))
        bpf_probe_read_kernel(address.ipv6_address, sizeof(address.ipv6_address), FIELD(common, skc_v6_rcv_saddr));
    __builtin_memcpy(record->data, &address, sizeof(address));
    record->first_length = sizeof(address);
    submit(record);
}

// TP_PROTO(struct pt_regs *regs, long ret)
SEC("raw_tracepoint/sys_exit")
int sys_exit(u64 *context) {
    if (bpf_get_current_cgroup_id() != jail_cgroup)
        return 0;

    struct pt_regs *regs = (void *)context[0];
    long result = context[1];
    u32 syscall = syscall_number(regs);
    struct watch *watch = bpf_map_lookup_elem(&watches, &syscall);
    if (!watch || watch->kind == IGNORED || (watch->kind == LOOKUP && result != -ENOENT))
        return 0;

    struct task_struct *task = (void *)bpf_get_current_task();
    struct record *record = new_record(0, watch->kind, task);
    if (!record)
        return 0;
    record->syscall = syscall;
    record->result = result;

    if (watch->kind == CONNECT) {
        submit_connect(record, regs);
    } else if (watch->kind == LISTEN) {
        if (result == 0)
            submit_listen(record, task, regs);
    } else {
        if (watch->kind == OPEN)
            record->flags = argument(regs, watch->flags);
        else if (watch->kind == OPEN_HOW)
            bpf_probe_read_user(&record->flags, sizeof(record->flags), (void *)argument(regs, watch->flags));
        submit_path(record, task, regs, watch, 0);
        submit_path(record, task, regs, watch, 1);
    }
    return 0;
}

// TP_PROTO(struct task_struct *p, pid_t old_pid, struct linux_binprm *bprm)
SEC("raw_tracepoint/sched_process_exec")
int sched_process_exec(u64 *context) {
    if (bpf_get_current_cgroup_id() != jail_cgroup)
        return 0;

    struct task_struct *task = (void *)context[0];
    struct linux_binprm *binary = (void *)context[2];
    struct record *record = new_record(1, EXEC, task);
    if (!record)
        return 0;

    struct mm_struct *memory = READ(task, mm);
    u64 start = READ(memory, arg_start);
    u64 argv_length = READ(memory, arg_end) - start;
    if (argv_length > MAX_ARGV)
        argv_length = MAX_ARGV;
    long length = bpf_probe_read_kernel_str(record->data, MAX_PATH, READ(binary, filename));
    if (length <= 0 || length > MAX_PATH || bpf_probe_read_user(record->data + length, argv_length, (void *)start)) {
        count_lost();
        return 0;
    }
    // For a script, the kernel has put its interpreter in front of the arguments.
    record->flags = READ(binary, interp) != READ(binary, filename);
    record->first_length = length;
    record->second_length = argv_length;
    submit(record);
    return 0;
}

char licence[] SEC("license") = "Dual MIT/GPL";
