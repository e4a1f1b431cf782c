//! Chooses the stream for a command, and the native events that it must wait for there.
//!
//! An in-order queue has one stream. An out-of-order queue opens more as it needs them, so that
//! independent commands overlap. Markers and barriers go to the first stream, and wait for the others.

use super::config::QueueConfig;
use super::stream::Stream;
use crate::abi::Id;
use crate::base::error::Result;
use crate::context::Context;
use crate::event::{Event, EventRef, Position};
use crate::ze;

/// Where a command may go, and what it comes after besides its wait list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Goes to any stream, and into its open batch if it has one.
    Work,
    /// Work that a batch would only hold back. It goes to the immediate list if there is one.
    Unbatched,
    /// Work that only an immediate list takes.
    ImmediateOnly,
    /// Goes to the first stream, whose native handle the program appends to.
    Native,
    /// Without a wait list, it comes after everything on every stream.
    Marker,
    /// A marker that writes the device's time.
    Timestamp,
    /// A marker that also holds back every later command.
    Barrier,
}

impl Role {
    #[inline]
    fn joins_streams(self) -> bool {
        matches!(self, Self::Marker | Self::Timestamp | Self::Barrier)
    }
}

#[derive(Default)]
pub struct Streams {
    /// Empty once the queue is released.
    pub all: Vec<Stream>,
    /// The native wait list of the command that was routed last. Reusing it saves an allocation.
    pub native_waits: Vec<ze::EventHandle>,
    /// The other streams' markers among `native_waits`, which must live until the append.
    joined: Vec<EventRef>,
    /// The latest barrier. Each stream waits for it before its next command.
    barrier: Option<EventRef>,
    /// The stream that gets the next command if all are busy.
    next: usize,
    queue: Id,
}

impl Streams {
    pub fn new(queue: Id, first: Stream) -> Self {
        Self { all: vec![first], queue, ..Self::default() }
    }

    /// Drops the streams, and the events that they wait for.
    pub fn clear(&mut self) {
        self.all.clear();
        self.joined.clear();
        self.barrier = None;
    }

    /// Returns the index of the command's stream, and fills `native_waits`.
    #[inline(never)]
    pub fn route(
        &mut self,
        config: &QueueConfig,
        context: &Context,
        role: Role,
        waits: &[&Event],
    ) -> Result<usize> {
        let is_free = config.max_streams > 1 && !role.joins_streams() && role != Role::Native;
        let index = if is_free { self.pick(config, context, waits)? } else { 0 };
        let Self { all, native_waits, joined, barrier, queue, .. } = self;
        native_waits.clear();
        let mut wait_for = |event: &Event, stream: &mut Stream| {
            // A stream runs in order, so it need not wait for its own events.
            if position_in(*queue, event).is_none_or(|position| position.stream() != index) {
                // Another queue's event keeps alive the counter that the device will poll.
                if event.kind.must_outlive_commands() || event.queue() != *queue {
                    stream.keep_alive.event(event);
                }
                native_waits.push(event.native.handle());
            }
        };
        if role.joins_streams() && waits.is_empty() {
            joined.clear();
            for other in 1..all.len() {
                if all[other].is_busy() && all[other].joined != all[other].appended {
                    wait_for(joined.push_mut(all[other].marker()?), &mut all[index]);
                }
            }
        }
        let stream = &mut all[index];
        if let Some(barrier) = barrier.as_ref().filter(|_| stream.is_behind_barrier) {
            wait_for(barrier, stream);
        }
        waits.iter().for_each(|event| wait_for(event, stream));
        Ok(index)
    }

    fn pick(&mut self, config: &QueueConfig, context: &Context, waits: &[&Event]) -> Result<usize> {
        // Following the command that it waits for costs no concurrency, and saves the wait.
        let is_last = |position: &Position| {
            self.all.get(position.stream()).is_some_and(|it| it.appended == position.sequence())
        };
        if let Some(last) = waits.iter().filter_map(|it| position_in(self.queue, it)).find(is_last)
        {
            return Ok(last.stream());
        }
        if let Some(idle) = self.all.iter().position(|stream| !stream.is_busy()) {
            return Ok(idle);
        }
        if self.all.len() < config.max_streams {
            self.all.push(Stream::open(config, context)?);
            return Ok(self.all.len() - 1);
        }
        let index = self.next;
        self.next = (index + 1) % self.all.len();
        Ok(index)
    }

    /// Records what a command that has just been appended means for those after it. `barrier` is its
    /// event, if other streams must wait for it.
    #[inline]
    pub fn note_appended(&mut self, role: Role, has_waits: bool, barrier: Option<&Event>) {
        if role.joins_streams() && !has_waits {
            self.joined.clear();
            self.all.iter_mut().for_each(|stream| stream.joined = stream.appended);
        }
        if let Some(barrier) = barrier {
            self.barrier = Some(barrier.share());
            self.all.iter_mut().skip(1).for_each(|stream| stream.is_behind_barrier = true);
        }
    }
}

/// `None` unless this queue signals the event.
#[inline]
fn position_in(queue: Id, event: &Event) -> Option<Position> {
    (event.queue() == queue && !event.is_shared()).then(|| event.position())
}
