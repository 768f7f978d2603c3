//! Counts what one step does with large values, so that a budget in steps also bounds the time.
//! A machine stays on its thread, and the count is the same on any computer.

use std::cell::Cell;

const VALUES_PER_STEP: usize = 16;

thread_local!(static VALUES: Cell<usize> = const { Cell::new(0) });

/// So many values or facts were looked at.
pub(super) fn charge(values: usize) {
    VALUES.set(VALUES.get() + values);
}

/// The steps that this makes since the last call.
pub(super) fn take_steps() -> u64 {
    (VALUES.take() / VALUES_PER_STEP) as u64
}
