//! Threads, interruption and random streams: what every long computation shares.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::ThreadId;

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::error::{Error, Result};

pub type Random = Xoshiro256PlusPlus;

/// The numbered random stream of a seed. Number streams by task, never by thread.
pub fn random_stream(seed: u64, stream: u64) -> Random {
    Random::seed_from_u64(SplitMix64::seed_from_u64(seed).next_u64() ^ stream)
}

/// The threads that a computation may use, and its way of learning that it should stop.
pub struct Workers<'a> {
    threads: usize,
    should_stop: &'a (dyn Fn() -> bool + Sync),
    caller: ThreadId,
    stopped: AtomicBool,
}

impl<'a> Workers<'a> {
    /// `should_stop` is only ever asked on the calling thread, and must be cheap.
    pub fn new(threads: usize, should_stop: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let caller = std::thread::current().id();
        Self { threads: threads.max(1), should_stop, caller, stopped: AtomicBool::new(false) }
    }

    pub fn uninterrupted(threads: usize) -> Self {
        Self::new(threads, &|| false)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Fails once the computation has been told to stop. Call it every few milliseconds of work.
    pub fn check(&self) -> Result<()> {
        if std::thread::current().id() == self.caller && (self.should_stop)() {
            self.stopped.store(true, Ordering::Relaxed);
        }
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `task` on each item, and returns the results in the order of the items.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let items: Vec<I> = items.into_iter().collect();
        let helpers = self.threads.min(items.len()).saturating_sub(1);
        if helpers == 0 {
            return items.into_iter().map(task).collect();
        }
        let mut results: Vec<Option<Result<T>>> = items.iter().map(|_| None).collect();
        let queue = Mutex::new(items.into_iter().zip(&mut results));
        self.share(helpers, &|| {
            let Some((item, result)) = queue.lock().unwrap_or_else(PoisonError::into_inner).next() else {
                return false;
            };
            result.insert(self.check().and_then(|()| task(item))).is_ok()
        });
        results.into_iter().flatten().collect()
    }

    /// Calls `step` on several threads until it returns false. The caller takes part, which spares
    /// short jobs the wait for a thread to wake, and then keeps listening for an interruption.
    fn share(&self, helpers: usize, step: &(dyn Fn() -> bool + Sync)) {
        let (busy, done) = std::sync::mpsc::channel::<()>();
        pool(self.threads - 1).in_place_scope(|scope| {
            scope.spawn(move |_| {
                (0..helpers).into_par_iter().for_each(|_| while step() {});
                drop(busy);
            });
            while step() {}
            let started = std::time::Instant::now();
            let patience = std::time::Duration::from_millis(1);
            // A rayon thread must not block: the scope lets it take the remaining work instead.
            while rayon::current_thread_index().is_none()
                && done.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty)
            {
                if started.elapsed() < patience {
                    std::thread::yield_now();
                } else if done.recv_timeout(20 * patience).is_err() {
                    self.check().ok();
                }
            }
        });
    }
}

/// A pool of this size. Pools are keyed by process, since a forked child inherits them without threads.
fn pool(threads: usize) -> Arc<ThreadPool> {
    static POOLS: Mutex<Vec<(u32, usize, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let process = std::process::id();
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((.., pool)) = pools.iter().find(|(owner, size, _)| (*owner, *size) == (process, threads)) {
        return pool.clone();
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = Arc::new(pool.expect("the system refused to start threads"));
    pools.push((process, threads, pool.clone()));
    pool
}
