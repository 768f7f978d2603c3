//! Checks a log's chain.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use blake3::Hash;
use serde_json::Value;

use super::TAIL_BYTES;
use super::record::{CUT_MARK, Head, START};
use crate::Error;

#[derive(Debug, PartialEq, Eq)]
pub enum LogState {
    /// With a sentence on what it holds.
    Intact(String),
    /// Whole but for its last record, as a full disk or a crash leaves it.
    Torn(String),
    Broken(String),
}

/// `anchor` is a head that was noted earlier, which the chain has to pass through.
pub fn verify_log(path: &Path, anchor: Option<&str>) -> Result<LogState, Error> {
    let anchor = anchor.map(|hex| Hash::from_hex(hex.trim())).transpose();
    let anchor = anchor.map_err(|_| Error("a head is 64 hexadecimal digits".into()))?;
    let follow = || {
        let file = File::open(path)?;
        // Under the lock no record is half written. What is added later is left for the next check.
        let _ = file.lock_shared();
        let facts = file.metadata()?;
        let _ = file.unlock();
        let length = if facts.is_file() { facts.len() } else { u64::MAX };
        follow(BufReader::new(file.take(length)), anchor)
    };
    follow().map_err(|error| Error(format!("cannot read the log {}: {error}", path.display())))
}

fn follow(mut log: impl BufRead, mut anchor: Option<Hash>) -> io::Result<LogState> {
    let (mut head, mut line, mut last, mut torn) =
        (Head::EMPTY, Vec::new(), Vec::new(), Vec::new());
    let mut recoveries = 0;
    for number in 1_u64.. {
        line.clear();
        if (&mut log).take(TAIL_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let broken = |cause: &str| Ok(LogState::Broken(format!("line {number} {cause}")));
        let Some((claimed, body)) = Head::of(&line) else {
            let is_start =
                !torn.is_empty() || START.starts_with(&line[..line.len().min(START.len())]);
            let is_piece = line.ends_with(CUT_MARK) || is_start && !line.ends_with(b"\n");
            if !is_piece || torn.len() + line.len() >= TAIL_BYTES as usize {
                return broken(why_no_record(&line));
            }
            torn.extend_from_slice(&line);
            continue;
        };
        let expected = head.next(&torn, body);
        if claimed.seq != expected.seq {
            let (found, due) = (claimed.seq, expected.seq);
            return broken(&format!(
                "holds record {found} where {due} is due: records were removed, added or reordered"
            ));
        }
        if claimed.hash != expected.hash {
            return broken("does not match its hash: it was edited, or belongs to another chain");
        }
        recoveries += usize::from(!torn.is_empty());
        torn.clear();
        head = claimed;
        anchor = anchor.filter(|anchor| *anchor != head.hash);
        std::mem::swap(&mut line, &mut last);
    }
    let summary = format!("{} records, head {}", head.seq, head.hash);
    Ok(if head == Head::EMPTY && torn.is_empty() {
        LogState::Broken("it holds no record".into())
    } else if anchor.is_some() {
        let cause =
            "the given head is not in the chain: the tail was cut off, or the log rewritten";
        LogState::Broken(cause.into())
    } else if !torn.is_empty() {
        LogState::Torn(format!("{summary}; the record after them was cut short"))
    } else {
        LogState::Intact(summary + &remarks(&last, recoveries))
    })
}

fn why_no_record(line: &[u8]) -> &'static str {
    match serde_json::from_slice::<Value>(line) {
        Ok(record) if record["v"].as_u64() > Some(1) => "has a later version; upgrade mcpgate",
        Ok(_) if line.ends_with(b"\r\n") => "ends in CRLF: the log was changed in copying",
        _ if line.starts_with("\u{feff}".as_bytes()) || line.starts_with(&[0xff, 0xfe]) => {
            "starts with a byte order mark: the log was changed in copying"
        }
        _ => "is not a record",
    }
}

fn remarks(last: &[u8], recoveries: usize) -> String {
    let mut remarks = String::new();
    if recoveries > 0 {
        remarks += &format!("; {recoveries} more had been cut short when a guard went on");
    }
    if !serde_json::from_slice::<Value>(last).is_ok_and(|record| record["event"] == "stop") {
        remarks += "; the last is no `stop`, so the guard is running, was killed, or lost its tail";
    }
    remarks
}
