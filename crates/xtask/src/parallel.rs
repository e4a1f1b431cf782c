//! Spreads jobs over the cores.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::{iter, thread};

use anyhow::Result;

/// The results, in the order of `jobs`. There is one worker per core unless `workers` says otherwise.
pub fn map<J: Sync, R: Send>(
    jobs: &[J],
    workers: Option<NonZeroUsize>,
    run: impl Fn(&J) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let workers = workers.map_or_else(thread::available_parallelism, Ok)?;
    let mut results: Vec<_> = jobs.iter().map(|_| None).collect();
    let queue = Mutex::new(jobs.iter().zip(&mut results));
    let next = || queue.lock().expect("taking a job doesn't panic").next();
    let work =
        || iter::from_fn(next).try_for_each(|(job, slot)| run(job).map(|it| *slot = Some(it)));
    thread::scope(|scope| {
        let workers: Vec<_> = (0..workers.get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;
    Ok(results.into_iter().flatten().collect())
}
