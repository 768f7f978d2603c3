// SPDX-License-Identifier: MIT OR GPL-2.0-only
//
// The little of the kernel that the probes need. Structures list only the fields in use: the loader
// finds their real offsets in the running kernel's BTF (CO-RE), so building needs no kernel headers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int s32;
typedef unsigned long long u64;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define ONCE(place) (*(volatile typeof(place) *)&(place))

#define AT_FDCWD -100
#define ENOENT 2
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_RB_NO_WAKEUP 1

#define MAP(name, map_type, entries, value_type) \
    struct {                                     \
        int (*type)[map_type];                   \
        int (*max_entries)[entries];             \
        u32 *key;                                \
        value_type *value;                       \
    } name SEC(".maps")

static void *(*bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static u32 (*bpf_get_smp_processor_id)(void) = (void *)8;
static u64 (*bpf_get_current_task)(void) = (void *)35;
static u64 (*bpf_get_current_cgroup_id)(void) = (void *)80;
static long (*bpf_probe_read_user)(void *to, u32 size, const void *from) = (void *)112;
static long (*bpf_probe_read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*bpf_probe_read_user_str)(void *to, u32 size, const void *from) = (void *)114;
static long (*bpf_probe_read_kernel_str)(void *to, u32 size, const void *from) = (void *)115;
static long (*bpf_ringbuf_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;

#define FIELD(pointer, field) (&(pointer)->field)
#define OFFSET_OF(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)
#define EXISTS(place) __builtin_preserve_field_info(place, 2)
#define SIZE_OF(type) __builtin_preserve_type_info(*(type *)0, 1)
#define READ(pointer, field)                                                 \
    ({                                                                       \
        const void *from = FIELD(pointer, field);                            \
        typeof((pointer)->field) value;                                      \
        bpf_probe_read_kernel(&value, sizeof(value), from);                  \
        value;                                                               \
    })

// The first eight bytes are also a sockaddr_in.
struct sockaddr_in6 {
    u16 family;
    u16 port;
    u32 ipv4_address;
    u32 ipv6_address[4];
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid { int nr; };
struct pid { unsigned int level; struct upid numbers[1]; };
struct qstr { const unsigned char *name; };
struct dentry { struct dentry *d_parent; struct qstr d_name; };
struct vfsmount { struct dentry *mnt_root; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct fs_struct { struct path root; struct path pwd; };
struct file { struct path f_path; void *private_data; };
struct fdtable { struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct mm_struct { unsigned long arg_start; unsigned long arg_end; };
struct linux_binprm { const char *filename; const char *interp; };
struct in6_addr { u8 bytes[16]; };
struct sock_common {
    u32 skc_rcv_saddr;
    u16 skc_num;
    unsigned short skc_family;
    struct in6_addr skc_v6_rcv_saddr;
};
struct socket { struct sock *sk; };
struct task_struct {
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct fs_struct *fs;
    struct files_struct *files;
};

#if defined(TARGET_x86_64)
struct pt_regs { unsigned long di, si, dx, r10, orig_ax; };
#elif defined(TARGET_aarch64)
struct pt_regs { u64 orig_x0; s32 syscallno; };
#endif

#pragma clang attribute pop

#if defined(TARGET_x86_64)

INLINE u32 syscall_number(struct pt_regs *regs) { return READ(regs, orig_ax); }

INLINE u64 argument(struct pt_regs *regs, u8 index) {
    u32 offset = index == 0   ? OFFSET_OF(struct pt_regs, di)
                 : index == 1 ? OFFSET_OF(struct pt_regs, si)
                 : index == 2 ? OFFSET_OF(struct pt_regs, dx)
                              : OFFSET_OF(struct pt_regs, r10);
    u64 value;
    bpf_probe_read_kernel(&value, sizeof(value), (void *)regs + offset);
    return value;
}

#elif defined(TARGET_aarch64)

INLINE u32 syscall_number(struct pt_regs *regs) { return READ(regs, syscallno); }

// The registers come first in pt_regs. On exit x0 holds the result, and its argument is kept apart.
INLINE u64 argument(struct pt_regs *regs, u8 index) {
    u32 offset = index == 0 ? OFFSET_OF(struct pt_regs, orig_x0) : index * sizeof(u64);
    u64 value;
    bpf_probe_read_kernel(&value, sizeof(value), (void *)regs + offset);
    return value;
}

#endif
