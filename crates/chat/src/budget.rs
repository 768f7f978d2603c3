//! How many requests may be made, and how long they may take.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// A retry counts as a request.
    pub requests: Option<u32>,
    /// For all waiting on the endpoint, pauses between retries included.
    pub total: Option<Duration>,
    /// For one prompt, with its retries.
    pub each: Duration,
}

#[derive(Debug)]
pub(crate) struct Budget {
    limits: Limits,
    spent: Mutex<Spent>,
}

#[derive(Debug, Default)]
struct Spent {
    requests: u32,
    time: Duration,
}

/// The time for one prompt. It is charged when dropped, so a cancelled prompt counts too.
pub(crate) struct Turn<'a> {
    budget: &'a Budget,
    start: Instant,
    allowed: Duration,
}

impl Budget {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, spent: Mutex::default() }
    }

    pub(crate) fn requests_made(&self) -> u32 {
        self.spent().requests
    }

    pub(crate) fn turn(&self) -> Turn<'_> {
        let left = self.limits.total.map(|total| total.saturating_sub(self.spent().time));
        let allowed = left.map_or(self.limits.each, |left| left.min(self.limits.each));
        Turn { budget: self, start: Instant::now(), allowed }
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    pub(crate) fn time_left(&self) -> Duration {
        self.allowed.saturating_sub(self.start.elapsed())
    }

    pub(crate) fn has_requests_left(&self) -> bool {
        self.budget.limits.requests.is_none_or(|limit| self.budget.requests_made() < limit)
    }

    pub(crate) fn count_request(&self) -> Result<(), Error> {
        if self.time_left().is_zero() {
            return Err(self.out_of_time());
        }
        let mut spent = self.budget.spent();
        if let Some(limit) = self.budget.limits.requests.filter(|limit| spent.requests >= *limit) {
            let plural = if limit == 1 { "" } else { "s" };
            return Err(Error::BudgetSpent(format!("{limit} request{plural}")));
        }
        spent.requests = spent.requests.saturating_add(1);
        Ok(())
    }

    pub(crate) fn out_of_time(&self) -> Error {
        let Limits { total, each, .. } = self.budget.limits;
        match total.filter(|total| self.allowed < each || *total <= each) {
            Some(total) => Error::BudgetSpent(format!("{total:.1?}")),
            None => Error::Late(each),
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.budget.spent().time += self.start.elapsed();
    }
}
