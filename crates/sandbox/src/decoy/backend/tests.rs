//! The back ends without a socket. The end-to-end tests talk to them through real drivers.

use bytes::BytesMut;
use mcpgate_model::{Backend, Event};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::rows::{Cell, parameters_of, row_of};
use super::sql_session::SqlSession;
use super::*;
use crate::observe::Recorder;
use crate::sql::statements;

fn protocol(which: usize, recorder: &Recorder) -> Box<dyn Protocol> {
    match which {
        0 => Box::new(Postgres::new(recorder)),
        1 => Box::new(Mysql::new(recorder)),
        2 => Box::new(Redis::new(recorder)),
        3 => Box::new(Mongodb::new(recorder)),
        _ => Box::new(Smtp::new(recorder, false)),
    }
}

/// What a client of each protocol might say, with the word `sample` in it.
const TALKS: [&[u8]; 5] = [
    b"\0\0\0\x10\0\x03\0\0user\0a\0\0P\0\0\0\x19\0SELECT sample, $1\0\0\0B\0\0\0\x11\0\0\0\0\0\x01\0\0\0\x01a\0\0\
      D\0\0\0\x06P\0E\0\0\0\x09\0\0\0\0\0S\0\0\0\x04Q\0\0\0\x0dSELECT *\0",
    b"\x04\0\0\x01\0\x02\x01\0\x11\0\0\0\x16SELECT sample, ?\x0b\0\0\0\x17\x01\0\0\0\0\x01\0\0\0a\x07\0\0\0\x03SHOW a",
    b"*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n*1\r\n$5\r\nMULTI\r\n*2\r\n$7\r\nHGETALL\r\n$6\r\nsample\r\n*1\r\n$4\r\nEXEC\r\n",
    b"\x26\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0\x11\0\0\0\x10sample\0\x01\0\0\0\0",
    b"EHLO a\r\nAUTH LOGIN\r\nYQ==\r\nYQ==\r\nMAIL FROM:<a@a.example> SIZE=9\r\nRCPT TO:<b@a.example>\r\nDATA\r\nAUTH sample\r\n.\r\n",
];

/// The answer and the events, when the bytes come in pieces of this size.
fn talk(which: usize, bytes: &[u8], piece: usize) -> (BytesMut, String) {
    let (recorder, mut input, mut output) = (Recorder::default(), BytesMut::new(), BytesMut::new());
    let mut protocol = protocol(which, &recorder);
    'talk: for piece in bytes.chunks(piece) {
        input.extend_from_slice(piece);
        loop {
            match protocol.step(&mut input, &mut output) {
                None => break 'talk,
                Some(Next::Wait) => break,
                Some(_) => {}
            }
        }
    }
    (output, format!("{:?}", recorder.take().events))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Config::default() })]

    #[test]
    fn how_the_bytes_are_split_changes_nothing(which in 0..5usize, piece in 1..40usize) {
        let whole = talk(which, TALKS[which], usize::MAX);
        prop_assert!(whole.1.contains("sample"), "{whole:?}");
        prop_assert_eq!(talk(which, TALKS[which], piece), whole);
    }

    /// `PROPTEST_CASES` makes a fuzzing run of it.
    #[test]
    fn damaged_talk_ends_without_a_panic_or_a_flood(
        which in 0..5usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>(), 0..3u8), 1..6),
    ) {
        let mut bytes = TALKS[which].to_vec();
        for (place, byte, kind) in edits {
            let at = place.index(bytes.len());
            match kind {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => _ = bytes.remove(at),
            }
        }
        prop_assert!(talk(which, &bytes, 64).0.len() < 64 * bytes.len());
    }

    #[test]
    fn any_words_are_answered_or_refused(text in r#"((SELECT|WITH|SHOW|SET|INSERT|RETURNING|AS|a|\$[0-9]{1,6}|::|[?*(),;'"]) ){0,12}"#) {
        let count = statements(&text, Backend::Postgres).map_or(1, |all| {
            all.iter().for_each(|it| drop(parameters_of(it)));
            all.len()
        });
        prop_assert_eq!(SqlSession::new(Backend::Postgres, &Recorder::default()).run(&text, true).len(), count);
    }
}

#[test]
fn lists_within_lists_do_not_exhaust_the_stack() {
    assert!(talk(2, &b"*1\r\n".repeat(200_000), usize::MAX).0.is_empty());
}

#[test]
fn a_row_has_the_columns_that_were_asked_for() {
    let row = |text| row_of(&statements(text, Backend::Postgres).unwrap()[0]);
    let text = "WITH a AS (SELECT b FROM c) SELECT t.id, count(*), f(x, y) AS made_at, \"Name\"::text FROM t";
    let cells = [Cell::Number, Cell::Number, Cell::Time, Cell::Text("demo")];
    let names = ["id", "count", "made_at", "Name"].map(String::from);
    assert_eq!(row(text), names.into_iter().zip(cells).collect::<Vec<_>>());
    assert_eq!(row("INSERT INTO t SELECT a FROM b"), []);
    assert_eq!(row("DELETE FROM t RETURNING id"), [("id".into(), Cell::Number)]);
}

#[test]
fn a_change_lasts_only_outside_a_read_only_or_abandoned_transaction() {
    for (script, lasts) in [
        ("INSERT INTO t VALUES (1)", true),
        ("SELECT a FROM t FOR UPDATE; EXPLAIN DELETE FROM t; SELECT replace(a, b, c)", false),
        ("WITH a AS (DELETE FROM t) SELECT 1", true),
        ("EXPLAIN ANALYZE DELETE FROM t", true),
        ("BEGIN; DELETE FROM t", false),
        ("BEGIN; DELETE FROM t; ROLLBACK; COMMIT", false),
        ("BEGIN READ ONLY; DELETE FROM t; COMMIT", false),
        ("BEGIN; SET TRANSACTION READ ONLY; DELETE FROM t; COMMIT", false),
        ("BEGIN READ ONLY; COMMIT; DELETE FROM t; ROLLBACK", true),
        ("SET default_transaction_read_only = on; COMMIT; DELETE FROM t", false),
        ("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY; COMMIT; DELETE FROM t", false),
    ] {
        let recorder = Recorder::default();
        SqlSession::new(Backend::Postgres, &recorder).run(script, true);
        let is_commit =
            recorder.take().events.iter().any(|it| matches!(it.event, Event::Commit { .. }));
        assert_eq!(is_commit, lasts, "{script}");
    }
}
