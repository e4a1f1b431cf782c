//! The order in which a thread may take locks. Debug builds check it at every `lock`.
//!
//! Each mutex has a rank in its type. A thread may only lock a mutex that stands further down the
//! list than all that it holds, so no two threads can wait for each other.
//!
//! These locks have no rank:
//!
//! - A queue's native command lock, since the program's callback runs under it, and under both
//!   migration guards. The callback may ask for native handles. It must not use a kernel, a command
//!   buffer or a graph that another thread is enqueuing on the same queue.
//! - The lists of the timer's tasks and of new event callbacks. Nothing is locked under them.
//! - The locks that keep those two threads out of the driver at exit. They come before all others.
//! - The lock that serialises driver calls for `UR_L0_SERIALIZE`, under which nothing is locked.

use std::cell::Cell;

use parking_lot::lock_api::{self, RawMutex};

pub type Mutex<T, const RANK: usize = LEAF> = lock_api::Mutex<Ranked<RANK>, T>;
pub type MutexGuard<'a, T, const RANK: usize = LEAF> = lock_api::MutexGuard<'a, Ranked<RANK>, T>;
pub type MappedGuard<'a, T, const RANK: usize = LEAF> =
    lock_api::MappedMutexGuard<'a, Ranked<RANK>, T>;
pub type ReentrantMutex<const RANK: usize> =
    lock_api::ReentrantMutex<Ranked<RANK>, parking_lot::RawThreadId, ()>;
pub type ReentrantGuard<'a, const RANK: usize> =
    lock_api::ReentrantMutexGuard<'a, Ranked<RANK>, parking_lot::RawThreadId, ()>;

macro_rules! ranks {
    ($($(#[$doc:meta])* $rank:ident,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($rank,)* }
        $($(#[$doc])* pub const $rank: usize = Index::$rank as usize;)*
        const NAMES: &[&str] = &[$(stringify!($rank),)*];
    };
}

ranks! {
    /// The adapter's reference count. The teardown runs under it.
    ADAPTER,
    /// Held while the drivers are probed.
    PROBING,
    /// A kernel's pending arguments, held through the launch that uses them.
    PENDING_ARGUMENTS,
    /// A command buffer, or the latest replay of an executable graph.
    COMMAND_BUFFER,
    /// Keeps a context's buffers from moving between devices.
    BUFFER_MIGRATION,
    /// Keeps a context's images from moving between devices.
    IMAGE_MIGRATION,
    /// Held through one step that may allocate or wait: moving a buffer, checking a pool's maximum
    /// size, or using the staging buffer of a copy between cards.
    ALLOCATION,
    /// A graph that queues capture into.
    GRAPH,
    /// A queue's list of helper queues.
    HELPERS,
    /// A queue's streams.
    QUEUE,
    /// A program's builds.
    PROGRAM,
    /// A native kernel, from its first setter through the append. Further ones are only tried.
    KERNEL,
    /// Whether a module has been rebuilt with 64-bit offsets.
    MODULE,
    /// What has been released while commands may still use it.
    DEFERRED_FREES,
    /// The USM heap of a context.
    HEAP,
    /// A map or a cache, whose entries may be created or dropped under the lock.
    TABLE,
    /// The default rank. Only the log's lock is taken under such a mutex.
    LEAF,
    LOG,
}

thread_local! {
    /// One bit for each rank that this thread holds. A plain number, since calls arrive after the
    /// thread's destructors have run.
    static HELD: Cell<u32> = const { Cell::new(0) };
}

/// parking_lot's mutex, and nothing more in a release build.
pub struct Ranked<const RANK: usize>(parking_lot::RawMutex);

impl<const RANK: usize> Ranked<RANK> {
    #[inline(always)]
    fn set_held(is_held: bool) {
        if cfg!(debug_assertions) {
            HELD.set(HELD.get() & !(1 << RANK) | u32::from(is_held) << RANK);
        }
    }
}

// SAFETY: every call is passed on to a mutex that keeps the trait's contract.
unsafe impl<const RANK: usize> RawMutex for Ranked<RANK> {
    const INIT: Self = Self(parking_lot::RawMutex::INIT);
    type GuardMarker = lock_api::GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        if cfg!(debug_assertions) && HELD.get() >> RANK != 0 {
            let innermost = NAMES[HELD.get().ilog2() as usize];
            panic!("the lock order forbids taking {} while holding {innermost}", NAMES[RANK]);
        }
        self.0.lock();
        Self::set_held(true);
    }

    /// This can't wait, so it is safe in any order.
    #[inline(always)]
    fn try_lock(&self) -> bool {
        self.0.try_lock().then(|| Self::set_held(true)).is_some()
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        Self::set_held(false);
        // SAFETY: the caller holds the lock.
        unsafe { self.0.unlock() }
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "taking QUEUE while holding HEAP"]
    fn locks_must_be_taken_down_the_list() {
        let (queue, heap) = (Mutex::<(), QUEUE>::new(()), Mutex::<(), HEAP>::new(()));
        drop((queue.lock(), heap.lock()));
        drop((heap.lock(), queue.lock()));
    }
}
