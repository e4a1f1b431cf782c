//! Where in its queue an event is signalled.

use crate::abi::Id;

const LANE_BITS: u32 = 8;
/// Among the lane's bits: the place may change while someone has the event.
const IS_LOOSE: u64 = 1 << (LANE_BITS - 1);

/// Within a lane, later places are greater.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Place(pub(super) u64);

impl Place {
    #[inline]
    pub fn new(lane: usize, number: u64) -> Self {
        Self(number << LANE_BITS | lane as u64)
    }

    #[inline]
    pub(super) fn loose_if(self, is_loose: bool) -> Self {
        Self(self.0 | if is_loose { IS_LOOSE } else { 0 })
    }

    #[inline]
    pub fn lane(self) -> usize {
        (self.0 % IS_LOOSE) as usize
    }

    /// That of the command.
    #[inline]
    pub fn number(self) -> u64 {
        self.0 >> LANE_BITS
    }

    #[inline]
    pub fn is_fixed(self) -> bool {
        self.0 & IS_LOOSE == 0
    }

    /// Equal for places that are of one lane, and alike in being fixed.
    #[inline]
    pub fn lane_in(self, queue: Id) -> u64 {
        queue.0 << LANE_BITS | u64::from(self.0 as u8)
    }
}
