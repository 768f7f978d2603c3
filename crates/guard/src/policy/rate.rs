//! Rate limits, by the generic cell rate algorithm.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::locked;

/// So many calls in a period, all of which may come at once.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Rate {
    pub(crate) calls: u32,
    pub(crate) period: Duration,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(calls, unit)| {
            let seconds = match unit.trim() {
                "s" | "sec" | "second" => 1,
                "m" | "min" | "minute" => 60,
                "h" | "hour" => 3600,
                "d" | "day" => 86_400,
                _ => return None,
            };
            let calls = calls.trim().parse().ok().filter(|&calls| calls > 0)?;
            Some(Self { calls, period: Duration::from_secs(seconds) })
        });
        parsed.ok_or_else(|| format!("expected a rate such as \"10/s\" or \"100/h\", not `{text}`"))
    }
}

#[derive(Default)]
pub(crate) struct Limiter {
    hasher: RandomState,
    /// When each allowance will be whole again.
    whole_at: Mutex<HashMap<u64, Instant>>,
}

impl Limiter {
    /// Takes one call from the allowance of `key`, or says how long to wait for one.
    pub(crate) fn take(&self, key: impl Hash, rate: Rate, now: Instant) -> Result<(), Duration> {
        let mut all = locked(&self.whole_at);
        // A whole allowance is the same as none, so callers that have gone cost no memory.
        if all.len() == all.capacity() {
            all.retain(|_, whole_at| *whole_at > now);
        }
        let whole_at = all.entry(self.hasher.hash_one(key)).or_insert(now);
        let next = now.max(*whole_at) + rate.period / rate.calls;
        if next > now + rate.period {
            return Err(next - (now + rate.period));
        }
        *whole_at = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_is_spent_and_comes_back() {
        let (limiter, start) = (Limiter::default(), Instant::now());
        let rate = Rate::try_from("3/m".to_owned()).unwrap();
        let take = |key, seconds| limiter.take(key, rate, start + Duration::from_secs(seconds));
        assert_eq!([take("a", 0), take("a", 0), take("a", 0)], [Ok(()); 3]);
        assert_eq!(take("a", 5), Err(Duration::from_secs(15)));
        assert_eq!(take("b", 5), Ok(()));
        assert_eq!([take("a", 20).is_ok(), take("a", 20).is_ok()], [true, false]);
    }

    #[test]
    fn callers_that_have_gone_are_forgotten() {
        let (limiter, start) = (Limiter::default(), Instant::now());
        let rate = Rate::try_from("1/s".to_owned()).unwrap();
        for caller in 0..10_000 {
            limiter.take(caller, rate, start + Duration::from_secs(caller)).unwrap();
        }
        assert!(locked(&limiter.whole_at).len() < 10);
    }
}
