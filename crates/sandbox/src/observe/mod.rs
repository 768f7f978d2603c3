//! Two ways to watch a jail's system calls, which give the same events.

pub(crate) mod ebpf;
pub(crate) mod seccomp;
mod syscalls;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use mcpgate_model::{Event, Observed};

use crate::Batch;
use crate::world::{PROGRAMS, TOKEN_PREFIX};

/// Bounds the memory that a server can make its observer use between two drains.
const MAX_BATCH_BYTES: usize = 12 << 20;
/// What an event costs beyond its text.
const EVENT_OVERHEAD_BYTES: usize = 128;

/// Collects events until the next drain. Clones share one collection.
#[derive(Clone, Default)]
pub(crate) struct Recorder(Arc<Mutex<Pending>>);

#[derive(Default)]
struct Pending {
    batch: Batch,
    seen: BTreeSet<(Option<u32>, Event)>,
    bytes: usize,
}

impl Recorder {
    pub(crate) fn record(&self, pid: Option<u32>, event: Event) {
        // Runtimes look for thousands of modules. The misses worth a report are those of a probe's
        // own path, which show where a parameter leads, those of a program, and those of a folder
        // that the server may expect.
        if let Event::Missing { path } = &event
            && !path.to_ascii_lowercase().contains(TOKEN_PREFIX)
            && !path.starts_with(PROGRAMS)
            && !may_be_own_folder(path)
        {
            return;
        }
        let size = EVENT_OVERHEAD_BYTES + text_bytes(&event);
        let key = (pid, event);
        let mut pending = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if pending.seen.contains(&key) {
            return;
        }
        if pending.bytes + size > MAX_BATCH_BYTES {
            pending.batch.lost += 1;
            return;
        }
        pending.bytes += size;
        pending.batch.events.push(Observed { pid, event: key.1.clone() });
        pending.seen.insert(key);
    }

    pub(crate) fn count_lost(&self, count: u64) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).batch.lost += count;
    }

    pub(crate) fn take(&self) -> Batch {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)).batch
    }
}

fn may_be_own_folder(path: &str) -> bool {
    let is_runtimes = |part: &str| {
        ["node_modules", "lib", "bin", "sbin", "etc", "proc", "sys", "usr"].contains(&part)
    };
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    !name.trim_start_matches('.').contains('.') && !path.split('/').any(is_runtimes)
}

fn text_bytes(event: &Event) -> usize {
    let total = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();
    match event {
        Event::Exec { path, argv } => path.len() + total(argv),
        Event::Http { url, headers, body, .. } => url.len() + total(headers) + body.len(),
        Event::File { path, .. } | Event::Missing { path } | Event::Decoy { path, .. } => {
            path.len()
        }
        Event::Statement { text, values, .. } => text.len() + total(values),
        Event::Commit { text } | Event::Content { text, .. } => text.len(),
        Event::Connect { .. } | Event::Listen { .. } | Event::Dns { .. } => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_folded_and_overflow_is_counted() {
        let recorder = Recorder::default();
        let exec =
            |index| Event::Exec { path: format!("/{index}"), argv: vec!["x".repeat(1 << 20)] };
        for index in (0..20).chain(0..5) {
            recorder.record(Some(2), exec(index));
        }
        let batch = recorder.take();
        assert_eq!((batch.events.len(), batch.lost), (11, 9));
        assert_eq!(recorder.take().lost, 0);
    }
}
