//! How much can run at a time on this machine.

use std::num::NonZero;
use std::{fs, thread};

/// Beside a jail at work, one or two may be starting. Few servers come near the limit of one.
const BYTES_PER_JAIL: u64 = 3 << 30;

/// How many jails the processors and the memory at hand can take.
pub(crate) fn capacity() -> usize {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let free =
        read("/proc/meminfo").split("MemAvailable:").nth(1).and_then(number).map(|it| it << 10);
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let memory = limits.into_iter().filter_map(|path| number(&read(path))).chain(free).min();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    cores.min((memory.unwrap_or(0) / BYTES_PER_JAIL) as usize).max(1)
}
