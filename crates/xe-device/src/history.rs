//! What has run, and which work a test holds or delays.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::operation::{Dispatch, Kind, Operation};

/// Long enough for the host to enqueue several more commands.
const LONGEST_DELAY_MICROS: u64 = 8000;

#[derive(Default)]
pub struct History {
    /// The sizes, in work-items, of the program's launches that may start but not end.
    pub holds: HashSet<u64>,
    /// Chooses the operations that take time, and how much.
    pub delays: Option<fastrand::Rng>,
    /// Off until a test asks, so that a long run doesn't grow.
    pub is_recording: bool,
    pub operations: Vec<Operation>,
    /// How many operations of each [`Kind`] have started.
    pub counts: [u64; 4],
    unflushed: Vec<usize>,
    moments: u64,
}

/// A started operation's index, if it is recorded.
#[derive(Clone, Copy)]
pub struct Entry(Option<usize>);

/// Where an operation runs.
#[derive(Clone, Copy)]
pub struct Origin {
    pub card: u16,
    pub tile: u16,
    pub exec_queue: u32,
}

impl History {
    /// The earliest end of an operation that starts now.
    pub fn next_due(&mut self) -> Instant {
        let micros = self.delays.as_mut().map_or(0, |random| match random.u8(..4) {
            0 => random.u64(..LONGEST_DELAY_MICROS),
            _ => 0,
        });
        Instant::now() + Duration::from_micros(micros)
    }

    pub fn start(&mut self, origin: Origin, kind: Kind, work_items: u64) -> Entry {
        self.counts[kind as usize] += 1;
        if !self.is_recording {
            return Entry(None);
        }
        self.moments += 1;
        self.operations.push(Operation {
            kind,
            card: origin.card,
            tile: origin.tile,
            exec_queue: origin.exec_queue,
            work_items,
            dispatch: Dispatch::default(),
            bytes_written: 0,
            start: self.moments,
            end: u64::MAX,
            is_flushed: false,
        });
        Entry(Some(self.operations.len() - 1))
    }

    /// Describes a launch, if it is recorded.
    pub fn describe(&mut self, entry: Entry, dispatch: impl FnOnce() -> Dispatch) {
        if let Entry(Some(index)) = entry {
            self.operations[index].dispatch = dispatch();
        }
    }

    pub fn end(&mut self, entry: Entry, bytes_written: u64) {
        let Entry(Some(index)) = entry else { return };
        self.moments += 1;
        let operation = &mut self.operations[index];
        (operation.end, operation.bytes_written) = (self.moments, bytes_written);
        self.unflushed.push(index);
    }

    pub fn flush_l3(&mut self, Origin { card, tile, .. }: Origin) {
        self.flush(|ended| ended.work_items > 0 && (ended.card, ended.tile) == (card, tile));
    }

    pub fn flush_copy_engine(&mut self, origin: Origin) {
        self.flush(|ended| ended.exec_queue == origin.exec_queue);
    }

    fn flush(&mut self, reaches: impl Fn(&Operation) -> bool) {
        self.unflushed.retain(|&index| {
            let operation = &mut self.operations[index];
            operation.is_flushed = reaches(operation);
            !operation.is_flushed
        });
    }
}
