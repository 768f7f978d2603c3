//! Notices a jail that nears its limits. The kernel's own enforcement is a failed call or a kill,
//! which would leave the user to guess at the cause.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::disks::Disks;
use crate::{Breach, Limits};

const BURST_OF_TASKS: u64 = 32;
const INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn until_breach(limits: Limits, disks: &Disks) -> Breach {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Some(breach) = breach(limits, disks) {
            return breach;
        }
    }
}

/// A check that is cheap enough to follow every call, so that the right one gets the blame.
#[derive(Default)]
pub(super) struct QuickCheck {
    last_pid: u64,
}

impl QuickCheck {
    pub(super) fn breach(&mut self, limits: Limits, disks: &Disks) -> Option<Breach> {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let last_pid: u64 =
            load.split_whitespace().last().and_then(|pid| pid.parse().ok()).unwrap_or_default();
        let started = last_pid.abs_diff(std::mem::replace(&mut self.last_pid, last_pid));
        if started > BURST_OF_TASKS { breach(limits, disks) } else { full_disk(limits, disks) }
    }
}

fn full_disk(limits: Limits, disks: &Disks) -> Option<Breach> {
    disks.is_any_full(limits.disk_bytes).then_some(Breach::Disk { bytes: limits.disk_bytes })
}

pub(super) fn breach(limits: Limits, disks: &Disks) -> Option<Breach> {
    if let Some(breach) = full_disk(limits, disks) {
        return Some(breach);
    }
    let is_process =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().parse::<u32>().is_ok();
    let processes: Vec<_> = fs::read_dir("/proc")
        .ok()?
        .flatten()
        .filter(is_process)
        .map(|entry| entry.path())
        .collect();
    if total(&processes, "status", &["Threads:"]) > limits.tasks {
        return Some(Breach::Tasks { count: limits.tasks });
    }
    // The cheap figure counts a page once for each process that shares it.
    let exceeds = |file, fields| total(&processes, file, fields) << 10 > limits.memory_bytes;
    let is_over = exceeds("status", &["RssAnon:", "RssShmem:"])
        && exceeds("smaps_rollup", &["Pss_Anon:", "Pss_Shmem:"]);
    is_over.then_some(Breach::Memory { bytes: limits.memory_bytes })
}

fn total(processes: &[PathBuf], file: &str, fields: &[&str]) -> u64 {
    let value = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|name| fields.contains(name))?;
        words.next()?.parse::<u64>().ok()
    };
    let texts = processes.iter().filter_map(|process| fs::read(process.join(file)).ok());
    texts.map(|text| String::from_utf8_lossy(&text).lines().filter_map(value).sum::<u64>()).sum()
}
