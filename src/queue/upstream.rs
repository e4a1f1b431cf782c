//! The commands of other streams that a stream's own have waited for.
//!
//! Once a command is known to be done, so is all that it waited for. Passing that on lets memory come
//! back though the program waits only for the last queue of a chain.

use std::collections::VecDeque;

use crate::abi::Id;
use crate::event::{Completions, Position};

/// A stream that is never waited for forgets its oldest waits. Later ones tend to cover them.
const MOST_WAITS: usize = 256;

/// The sequence number of each waiting command, and what it waits for, oldest first.
#[derive(Default)]
pub struct Upstream(VecDeque<(u64, (Id, Position))>);

impl Upstream {
    #[inline]
    pub fn add(&mut self, sequence: u64, awaited: (Id, Position)) {
        if self.0.len() == MOST_WAITS {
            self.0.pop_front();
        }
        self.0.push_back((sequence, awaited));
    }

    /// Takes what the commands up to `completed` waited for. `done` keeps the latest of each stream.
    #[inline]
    pub fn take_done(&mut self, completed: u64, done: &mut Completions) {
        while let Some((_, (queue, at))) = self.0.pop_front_if(|it| it.0 <= completed) {
            match done.iter_mut().find(|it| it.0 == queue && it.1.stream() == at.stream()) {
                Some((_, latest)) if at > *latest => *latest = at,
                Some(_) => {}
                None => done.push((queue, at)),
            }
        }
    }
}
