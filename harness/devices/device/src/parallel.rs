//! Running compilers side by side.

use std::num::NonZero;
use std::thread;

use anyhow::Result;
use parking_lot::Mutex;

/// Applies `work` to each item, on as many threads as there are CPUs, and stops at an error.
/// `progress` hears how many are done, and of how many.
///
/// Items start in order. So when all the ranks of a host go through one list and wait for each other's
/// builds, no more compilers run than one rank alone would start.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    progress: &(dyn Fn(usize, usize) + Sync),
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (waiting, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || waiting.lock().next();
    let serve = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            if result.is_err() {
                waiting.lock().by_ref().for_each(drop);
            }
            let mut done = done.lock();
            done.push((index, result));
            progress(done.len(), items.len());
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(serve)));
    let mut done = done.into_inner();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
