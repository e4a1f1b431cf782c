//! What a lane that is never finished holds for its commands, let go of in lots.

use std::collections::VecDeque;

use crate::command::Held;
use crate::error::Result;
use crate::event::EventRef;

/// Each lot costs a driver call, unless the program's own waits show it to be done.
pub const LOT_SIZE: usize = 256;

struct Lot {
    /// The number of its last command, and that command's event.
    last: u64,
    end: EventRef,
    held: Held,
}

/// Oldest first.
#[derive(Default)]
pub struct Retiring(VecDeque<Lot>);

impl Retiring {
    /// Takes what is `held` for the commands up to `last`. Those up to `done` are complete.
    pub fn add(&mut self, held: &mut Held, last: u64, end: EventRef, done: u64) -> Result {
        let mut emptied = Held::default();
        // The newest lot is seldom done yet, and the program may still wait for it by itself.
        while let Some(lot) = self.0.front()
            && (lot.last <= done || self.0.len() > 1 && lot.end.native.is_signalled()?)
        {
            emptied = self.0.pop_front().map(|lot| lot.held).unwrap_or_default();
            emptied.clear();
        }
        self.0.push_back(Lot { last, end, held: std::mem::replace(held, emptied) });
        Ok(())
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
