//! Where in its queue an event is signalled.

use crate::abi::Id;

const STREAM_BITS: u32 = 8;
/// The highest bit of the stream's index isn't part of it, but a flag: the position may change while
/// someone has the event, as a reusable event's does.
const IS_MOVABLE: u64 = 1 << (STREAM_BITS - 1);

/// A stream's index and a command's sequence number there, in one word that can be stored atomically.
/// Within a stream, later positions are greater.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Position(pub(super) u64);

impl Position {
    #[inline]
    pub fn new(stream: usize, sequence: u64) -> Self {
        Self(sequence << STREAM_BITS | stream as u64)
    }

    #[inline]
    pub(super) fn movable_if(self, is_movable: bool) -> Self {
        Self(self.0 | if is_movable { IS_MOVABLE } else { 0 })
    }

    #[inline]
    pub fn stream(self) -> usize {
        (self.0 % IS_MOVABLE) as usize
    }

    #[inline]
    pub fn sequence(self) -> u64 {
        self.0 >> STREAM_BITS
    }

    #[inline]
    pub fn is_fixed(self) -> bool {
        self.0 & IS_MOVABLE == 0
    }

    /// A key for the stream among those of all queues. A movable position never shares a fixed one's.
    #[inline]
    pub fn stream_key(self, queue: Id) -> u64 {
        queue.0 << STREAM_BITS | u64::from(self.0 as u8)
    }
}
