//! The state of a counter-based event that several processes signal and wait for.
//!
//! Each command that signals the event draws a ticket from shared memory, and marks it there when
//! it is done. A process stands a flag of its own in for a ticket that another drew.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;

use parking_lot::Mutex;

use crate::engine::{self, Flag};
use crate::error::{Result, error};
use crate::os::mapping::{Mapping, PAGE_SIZE};
use crate::os::memory_file::MemoryFile;
use crate::os::{self, Locator};

/// With more signals of one event in flight, a later one's end would pass for an earlier one's.
const SLOTS: usize = 8192;

/// Zeros are the state of a new event, which is complete.
#[repr(C)]
struct Board {
    /// A futex, which changes whenever a ticket is done.
    changes: AtomicU32,
    latest: AtomicU64,
    done: [AtomicU64; SLOTS],
}

struct SharedBoard(Mapping);

impl SharedBoard {
    fn get(&self) -> &Board {
        // SAFETY: the mapping is aligned and has a board's size, and any bits make a board.
        unsafe { &*(self.0.start as *const Board) }
    }

    fn slot(&self, ticket: u64) -> &AtomicU64 {
        &self.get().done[ticket as usize % SLOTS]
    }

    fn is_done(&self, ticket: u64) -> bool {
        self.slot(ticket).load(SeqCst) >= ticket
    }

    fn finish(&self, ticket: u64) {
        self.slot(ticket).fetch_max(ticket, SeqCst);
        self.get().changes.fetch_add(1, SeqCst);
        os::wake_all(self.get().changes.as_ptr() as usize);
    }

    fn wait(&self, ticket: u64) {
        loop {
            let seen = self.get().changes.load(SeqCst);
            if self.is_done(ticket) {
                return;
            }
            os::wait_on(self.get().changes.as_ptr() as usize, seen, None);
        }
    }
}

pub struct SharedCounter {
    board: Arc<SharedBoard>,
    /// None where the event was opened, and not created.
    memory: Option<MemoryFile>,
    /// The latest ticket that this event knows of, and its flag.
    known: Mutex<(u64, Arc<Flag>)>,
}

impl SharedCounter {
    pub fn new() -> Result<Self> {
        let memory = MemoryFile::new(size_of::<Board>())?;
        Self::over(&memory).map(|counter| Self { memory: Some(memory), ..counter })
    }

    pub fn open(handle: Locator) -> Result<Self> {
        Self::over(&handle.open()?)
    }

    fn over(memory: &MemoryFile) -> Result<Self> {
        if memory.size != size_of::<Board>() {
            return Err(error!(ERROR_INVALID_ARGUMENT, "the IPC handle is not an event's"));
        }
        let board = Arc::new(SharedBoard(Mapping::of(memory, PAGE_SIZE)?));
        Ok(Self { board, memory: None, known: Mutex::new((0, Flag::counter_based(true))) })
    }

    pub fn is_opened(&self) -> bool {
        self.memory.is_none()
    }

    pub fn handle(&self, detail: u64) -> Option<Locator> {
        self.memory.as_ref().map(|memory| Locator::new(memory, detail))
    }

    /// From now on the event stands, in every process, for the command that sets `flag`.
    pub fn arm(&self, flag: &Arc<Flag>) {
        let mut known = self.known.lock();
        let (board, ticket) =
            (self.board.clone(), self.board.get().latest.fetch_add(1, SeqCst) + 1);
        *known = (ticket, flag.clone());
        flag.when_set(move || board.finish(ticket));
    }

    pub fn flag(&self) -> Arc<Flag> {
        let mut known = self.known.lock();
        let ticket = self.board.get().latest.load(SeqCst);
        if self.board.is_done(ticket) {
            return Flag::counter_based(true);
        }
        if known.0 != ticket {
            *known = (ticket, Flag::counter_based(false));
            let (board, flag) = (self.board.clone(), known.1.clone());
            thread::spawn(move || {
                board.wait(ticket);
                engine::set_flag(&flag);
            });
        }
        known.1.clone()
    }
}
