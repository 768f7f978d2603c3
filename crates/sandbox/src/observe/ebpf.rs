//! Loads the probes of `ebpf/` and turns their records into events. Needs root.

use anyhow::{Context, Result, bail};
use aya::maps::{Array, MapData, RingBuf};
use aya::programs::RawTracePoint;
use aya::{Ebpf, EbpfLoader};
use mcpgate_model::Event;

use super::Recorder;
use super::syscalls::{self, Kind, Syscall};

const TRACEPOINTS: [&str; 2] = ["sys_exit", "sched_process_exec"];

// These mirror `enum kind`, `NONE` and the size of `struct record` in the C source.
const OPEN: u8 = 1;
const OPEN_HOW: u8 = 2;
const CHANGE: u8 = 3;
const LOOKUP: u8 = 4;
const CONNECT: u8 = 5;
const LISTEN: u8 = 6;
const EXEC: u8 = 7;
const NONE: u8 = 0xff;
const HEADER_BYTES: usize = 28;

/// Attached probes. Dropping this detaches them.
pub(crate) struct Probes {
    records: RingBuf<MapData>,
    lost: Array<MapData, u64>,
    lost_so_far: u64,
    _programs: Ebpf,
}

impl Probes {
    pub(crate) fn attach(cgroup_id: u64) -> Result<Self> {
        let processors = aya::util::nr_cpus().map_err(|(_, error)| error)?;
        let mut programs = EbpfLoader::new()
            .override_global("jail_cgroup", &cgroup_id, true)
            .map_max_entries("scratches", (processors * TRACEPOINTS.len()) as u32)
            .load(&mcpgate_data::PROBES.0)?;
        let mut take_map = |name| programs.take_map(name).with_context(|| format!("no map {name}"));
        let records = take_map("records")?.try_into()?;
        let lost = take_map("lost")?.try_into()?;
        let mut watches: Array<_, [u8; 8]> = take_map("watches")?.try_into()?;
        for syscall in syscalls::watched() {
            watches.set(syscall.number as u32, watch_row(syscall), 0)?;
        }
        for name in TRACEPOINTS {
            let Some(program) = programs.program_mut(name) else { bail!("no program {name}") };
            let program: &mut RawTracePoint = program.try_into()?;
            program.load().with_context(|| format!("loading the {name} probe"))?;
            program.attach(name).with_context(|| format!("attaching the {name} probe"))?;
        }
        Ok(Self { records, lost, lost_so_far: 0, _programs: programs })
    }

    /// Moves what the kernel has recorded so far into `recorder`.
    pub(crate) fn collect(&mut self, recorder: &Recorder) {
        while let Some(record) = self.records.next() {
            if let Some((pid, event)) = decode(&record) {
                recorder.record(Some(pid), event);
            }
        }
        let lost = self.lost.get(&0, 0).unwrap_or(self.lost_so_far);
        recorder.count_lost(lost - std::mem::replace(&mut self.lost_so_far, lost));
    }
}

/// A `struct watch`.
fn watch_row(syscall: &Syscall) -> [u8; 8] {
    let (kind, flags) = match syscall.kind {
        Kind::Open(flags) => (OPEN, flags),
        Kind::OpenHow(flags) => (OPEN_HOW, flags),
        Kind::Change(_) => (CHANGE, NONE),
        // An exec that succeeds has a tracepoint of its own.
        Kind::Lookup | Kind::Exec(_) => (LOOKUP, NONE),
        Kind::Connect => (CONNECT, NONE),
        Kind::Listen => (LISTEN, NONE),
    };
    let folder =
        |which: usize| syscall.paths.get(which).and_then(|path| path.folder).unwrap_or(NONE);
    let path = |which: usize| syscall.paths.get(which).map_or(NONE, |path| path.path);
    [kind, flags, folder(0), folder(1), path(0), path(1), 0, 0]
}

fn decode(record: &[u8]) -> Option<(u32, Event)> {
    let (header, data) = record.split_at_checked(HEADER_BYTES)?;
    let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    let (kind, which_path) = (header[0], usize::from(header[2]));
    let (number, pid, result, flags) = (word(1), word(2), word(3) as i32, word(4) as i32);
    let (first, second) = data.split_at_checked(word(5) as usize)?;
    let event = match kind {
        CONNECT => Event::Connect { address: syscalls::socket_address(first)? },
        LISTEN => Event::Listen { address: syscalls::socket_address(first)? },
        EXEC => {
            let path = strings(first).next()?;
            let mut argv: Vec<_> = strings(second).collect();
            if flags != 0 {
                argv.drain(..argv.iter().position(|word| *word == path).unwrap_or(0));
            }
            Event::Exec { path, argv }
        }
        _ => {
            let path = strings(first).next().filter(|path| !path.is_empty())?;
            let folder =
                strings(second).fold(String::new(), |below, name| format!("/{name}{below}"));
            let access = syscalls::find(number.into())?.access(which_path, flags);
            syscalls::file_event(syscalls::absolute(&folder, &path), access, -result.min(0))?
        }
    };
    Some((pid, event))
}

fn strings(bytes: &[u8]) -> impl Iterator<Item = String> {
    bytes
        .split_inclusive(|&byte| byte == 0)
        .map(|text| String::from_utf8_lossy(text.strip_suffix(&[0]).unwrap_or(text)).into_owned())
}
