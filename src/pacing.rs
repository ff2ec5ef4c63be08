//! Ctrl-C for plain loops over millions of nodes, which have no error to return.
//!
//! Such a loop is `paced`. If it runs inside `Workers::heeding` and should stop, it unwinds to there.

use std::cell::Cell;
use std::iter::Map;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::error::{Error, Result};
use crate::workers::Workers;

/// Steps between two looks at whether to stop.
const STRIDE: usize = 1 << 15;

thread_local! {
    static HEEDED: Cell<*const Workers<'static>> = const { Cell::new(std::ptr::null()) };
}

impl Workers<'_> {
    /// Runs `work`, whose paced loops on this thread stop when `check` fails.
    pub fn heeding<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let outer = HEEDED.replace(std::ptr::from_ref(self).cast());
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        HEEDED.set(outer);
        outcome
            .unwrap_or_else(|cause| Err(*cause.downcast::<Error>().unwrap_or_else(|bug| resume_unwind(bug))))
    }
}

#[cold]
fn look() {
    // SAFETY: the pointer is set only while `heeding` borrows the workers, further up this thread's stack.
    if let Some(Err(error)) = unsafe { HEEDED.get().as_ref() }.map(Workers::check) {
        resume_unwind(Box::new(error));
    }
}

/// For a loop that has a count of its own.
#[inline(always)]
pub fn pace(step: usize) {
    pace_between(step, step + 1);
}

/// For a loop that moves in leaps, as through a text.
#[inline(always)]
pub fn pace_between(from: usize, to: usize) {
    if from ^ to >= STRIDE {
        look();
    }
}

pub trait Paced: Iterator + Sized {
    #[expect(clippy::manual_inspect, reason = "`Map` knows its exact length, which makes `collect` faster")]
    #[inline(always)]
    fn paced(self) -> Map<Self, impl FnMut(Self::Item) -> Self::Item + Clone> {
        let mut step = 0;
        self.map(move |item| {
            pace(step);
            step += 1;
            item
        })
    }
}

impl<I: Iterator> Paced for I {}

/// As `vec![value; count]`. Fresh memory can take seconds a gigabyte, and zeroed memory only puts that wait off,
/// to the first few steps of a loop that writes all over it.
pub fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    let mut values = Vec::with_capacity(count);
    while values.len() < count {
        let end = count.min(values.len() + STRIDE);
        pace_between(values.len(), end);
        values.resize(end, value.clone());
    }
    values
}

pub fn sort_paced<T>(values: &mut [T], compare: impl Fn(&T, &T) -> std::cmp::Ordering) {
    let mut step = 0;
    values.sort_unstable_by(|one, other| {
        pace(step);
        step += 1;
        compare(one, other)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paced_loop_stops_only_while_it_is_heeded() {
        let steps = Cell::new(0);
        let count = || (0..10 * STRIDE).paced().for_each(|_| steps.set(steps.get() + 1));
        let outcome = Workers::new(1, &|| true).heeding(|_| {
            count();
            Ok(())
        });
        assert_eq!(outcome, Err(Error::Interrupted));
        assert!(steps.replace(0) <= STRIDE);
        count();
        assert_eq!(steps.get(), 10 * STRIDE);
    }
}
