//! Whether one session's id gives away another's.

/// Sessions opened to tell. Among fewer, random ids would agree in too many places by chance.
pub(super) const SAMPLES: usize = 4;
/// Counters and clocks stay far below this, and the shortest random ids in use stay above.
const MAX_GUESSABLE_BITS: f64 = 44.0;

/// Estimates how much of an id changes from one session to the next. A server that gives everybody
/// the same id has no sessions to tell apart.
pub(super) fn are_guessable(ids: &[String]) -> bool {
    let longest = ids.iter().map(String::len).max().unwrap_or(0);
    let changing_bits = |letter_at: &dyn Fn(&[u8], usize) -> Option<u8>| {
        let column = |at| ids.iter().map(|id| letter_at(id.as_bytes(), at)).collect::<Vec<_>>();
        let changes = |column: &Vec<_>| column.iter().any(|letter| *letter != column[0]);
        let columns: Vec<_> = (0..longest).map(column).filter(changes).collect();
        let letters = || columns.iter().flatten().flatten();
        let alphabet: f64 = match () {
            () if letters().all(u8::is_ascii_digit) => 10.0,
            () if letters().all(u8::is_ascii_hexdigit) => 16.0,
            () => 64.0,
        };
        columns.len() as f64 * alphabet.log2()
    };
    // A counter that gains a digit shifts what comes after it.
    let from_start = changing_bits(&|id, at| id.get(at).copied());
    let from_end = changing_bits(&|id, at| id.iter().rev().nth(at).copied());
    from_start > 0.0 && from_start.min(from_end) <= MAX_GUESSABLE_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(id: impl Fn(u64) -> String) -> bool {
        are_guessable(&(8..8 + SAMPLES as u64).map(id).collect::<Vec<_>>())
    }

    #[test]
    fn counters_clocks_and_short_numbers_are_guessable_and_random_ids_are_not() {
        let random = |n: u64| mcpgate_model::digest([n.to_string()]);
        assert!(judged(|n| format!("{n}-session-of-this-server")));
        assert!(judged(|n| format!("session_{}", 1_700_000_000_000 + n * 37)));
        assert!(judged(|n| random(n)[..6].to_owned()));
        assert!(!judged(|n| format!("/messages/?session_id={}", &random(n)[..32])));
        assert!(!judged(|n| format!("{}-{}", 1_700_000_000 + n, &random(n)[..16])));
        assert!(!judged(|_| "stateless".to_owned()));
    }
}
