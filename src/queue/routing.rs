//! Chooses the stream for a command, and the native events that it must wait for there.
//!
//! A queue starts with one stream, and opens more as it needs them:
//!
//! - An out-of-order queue spreads independent commands over a few streams, so that they overlap.
//! - It gives the commands that wait for one [`Gate`] a stream of their own, so that they hold up
//!   nothing else. That is never the first stream, which native commands need.
//! - Where the driver doesn't move copies to a copy engine, any queue has a stream there for copies
//!   to and from the host. In an in-order queue, a command that changes streams waits for the last.

use std::sync::Arc;

use super::config::QueueConfig;
use super::role::Role;
use super::stream::Stream;
use crate::abi::Id;
use crate::base::error::Result;
use crate::context::Context;
use crate::event::{Event, EventRef, Gate, Position, Timeline};
use crate::ze;

/// Each stream costs a list. Past this many, commands that wait for different gates share streams.
const MOST_STREAMS: usize = 64;

#[derive(Default)]
pub struct Streams {
    /// Empty once the queue is closed.
    pub all: Vec<Stream>,
    /// The native wait list of the command that was routed last. Reusing it saves an allocation.
    pub native_waits: Vec<ze::EventHandle>,
    /// The commands among them whose queues can be told when they are done.
    awaited: Vec<(Id, Position)>,
    /// The other streams' markers among `native_waits`, which must live until the append.
    joined: Vec<EventRef>,
    /// The latest barrier. Each stream waits for it before its next command.
    barrier: Option<EventRef>,
    /// In an in-order queue, the first command since the latest change of streams.
    current: Position,
    /// The stream that got the last command for which none was idle.
    last_shared: usize,
    /// How many more gated commands share streams before the driver is asked for an idle one again.
    sharing_left: usize,
    queue: Id,
}

impl Streams {
    pub fn new(queue: Id, first: Stream) -> Self {
        let mut streams = Self { all: Vec::with_capacity(1), queue, ..Self::default() };
        streams.add(first);
        streams
    }

    /// The gate that a command would wait for through its wait list, or through the queue's order.
    pub fn gate_before(&self, role: Role, waits: &[&Event]) -> Option<Gate> {
        let is_pending = |event: &&Event| match position_in(self.queue, event) {
            Some(at) => self.all.get(at.stream()).is_some_and(|it| !it.is_done(at.sequence())),
            None => !event.is_finished(),
        };
        let events = waits.iter().copied().chain(self.barrier.as_deref());
        let gated = events.filter(|event| event.is_gated()).filter(is_pending);
        let joined = if role.joins_streams(waits) { &self.all[..] } else { &[] };
        gated
            .filter_map(Event::gate)
            .chain(joined.iter().filter_map(Stream::gate))
            .reduce(Gate::and)
    }

    /// Whether a command without a wait list could still come to wait for a gate.
    #[inline]
    pub fn has_gated_barrier(&self) -> bool {
        self.barrier.as_ref().is_some_and(|barrier| barrier.is_gated())
    }

    /// The index of the command's stream.
    #[inline(always)]
    pub fn choose(
        &mut self,
        config: &QueueConfig,
        context: &Context,
        (role, gate): (Role, Option<Gate>),
        waits: &[&Event],
    ) -> Result<usize> {
        match (role, gate) {
            (Role::OnStream(index), _) => Ok(index.into()),
            (_, Some(gate)) if !config.is_in_order => self.pick_gated(config, context, gate, waits),
            // The program orders its native commands only against the first stream.
            (Role::Transfer, _) if !(config.is_in_order && self.all[0].is_exposed()) => {
                self.pick_copier(config, context)
            }
            _ if config.is_in_order || role.joins_streams(waits) => Ok(0),
            _ => self.pick(config, context, waits),
        }
    }

    /// Returns the index of the command's stream, and fills `native_waits`.
    #[inline(never)]
    pub fn route(
        &mut self,
        config: &QueueConfig,
        context: &Context,
        (role, gate): (Role, Option<Gate>),
        waits: &[&Event],
    ) -> Result<usize> {
        let index = self.choose(config, context, (role, gate), waits)?;
        // Before the stream keeps the command's waits alive, which must be in the next run.
        if gate.is_some() || self.all[index].gate().is_some() {
            self.all[index].end_run_before(gate)?;
        }
        self.join(config, index, role.joins_streams(waits))?;

        let Self { all, native_waits, awaited, joined, barrier, queue, .. } = self;
        native_waits.clear();
        awaited.clear();
        let barrier = barrier.as_deref().filter(|_| all[index].is_behind_barrier);
        for event in joined.iter().map(|it| &**it).chain(barrier).chain(waits.iter().copied()) {
            match position_in(*queue, event) {
                // An in-order queue need not wait for its own events, nor need a stream.
                Some(at) if at.stream() == index => continue,
                Some(_) if config.is_in_order && joined.iter().all(|it| !it.is(event)) => continue,
                Some(at) => all[at.stream()].flush_through(at.sequence())?,
                None => {}
            }
            // The event of another queue, or of a batch, keeps alive the counter that the device will poll.
            let owns_counter = event.queue() != *queue || event.kind.is_for_regular_lists;
            if event.kind.must_outlive_commands() || owns_counter {
                all[index].keep_alive.event(event);
            }
            native_waits.push(event.native.handle());
            if event.position().is_fixed() && event.queue() != Id::default() && !event.is_shared() {
                awaited.push((event.queue(), event.position()));
            }
        }
        Ok(index)
    }

    /// Fills `joined` with the ends of the other streams that a command on this one comes after.
    #[inline]
    fn join(&mut self, config: &QueueConfig, index: usize, joins_all: bool) -> Result {
        self.joined.clear();
        if config.is_in_order || joins_all {
            for (other, stream) in self.all.iter_mut().enumerate() {
                let is_joined = match config.is_in_order {
                    true => other != self.current.stream(),
                    false => index == 0 && stream.joined == stream.appended,
                };
                if other != index && stream.is_busy() && !is_joined {
                    self.joined.push(stream.end()?);
                }
            }
        }
        Ok(())
    }

    /// The streams whose last command is in the wait list. Following that costs no concurrency, and
    /// saves the wait.
    #[inline]
    fn ended_by(&self, waits: &[&Event]) -> impl Iterator<Item = usize> {
        let is_last = |at: &Position| {
            self.all.get(at.stream()).is_some_and(|it| it.appended == at.sequence())
        };
        waits
            .iter()
            .filter_map(|it| position_in(self.queue, it))
            .filter(is_last)
            .map(Position::stream)
    }

    fn pick(&mut self, config: &QueueConfig, context: &Context, waits: &[&Event]) -> Result<usize> {
        let is_free = |stream: &Stream| !stream.is_copier && stream.gate().is_none();
        if let Some(index) = self.ended_by(waits).find(|index| is_free(&self.all[*index])) {
            return Ok(index);
        }
        let free = || (0..self.all.len()).filter(|index| is_free(&self.all[*index]));
        if let Some(idle) = free().take(config.max_streams).find(|it| !self.all[*it].is_busy()) {
            return Ok(idle);
        }
        if free().count() < config.max_streams && self.all.len() < MOST_STREAMS {
            return Ok(self.add(Stream::open(config, context)?));
        }
        let turn = || free().take(config.max_streams);
        let next = turn().find(|index| *index > self.last_shared).or_else(|| turn().next());
        self.last_shared = next.unwrap_or(0);
        Ok(self.last_shared)
    }

    #[cold]
    fn pick_gated(
        &mut self,
        config: &QueueConfig,
        context: &Context,
        gate: Gate,
        waits: &[&Event],
    ) -> Result<usize> {
        let is_gated = |index: &usize| *index > 0 && self.all[*index].gate().is_some();
        if let Some(index) = self.ended_by(waits).find(is_gated) {
            return Ok(index);
        }
        let others = || (1..self.all.len()).filter(|index| !self.all[*index].is_copier);
        let same = others().find(|index| self.all[*index].gate() == Some(gate));
        if let Some(index) = same.or_else(|| others().find(|index| !self.all[*index].is_busy())) {
            return Ok(index);
        }
        if self.all.len() < MOST_STREAMS {
            return Ok(self.add(Stream::open(config, context)?));
        }
        let others = Vec::from_iter(others());
        // The program may have opened a gate and never waited, so only the driver knows.
        if self.sharing_left == 0 {
            for index in &others {
                if self.all[*index].is_idle()? {
                    return Ok(*index);
                }
            }
            self.sharing_left = MOST_STREAMS;
        }
        self.sharing_left -= 1;
        Ok(others[self.sharing_left % others.len()])
    }

    fn pick_copier(&mut self, config: &QueueConfig, context: &Context) -> Result<usize> {
        match self.all.iter().position(|stream| stream.is_copier) {
            Some(index) => Ok(index),
            None => Ok(self.add(Stream::open_copier(config, context)?)),
        }
    }

    fn add(&mut self, stream: Stream) -> usize {
        stream.timeline.timeline.queue.get_or_init(|| self.queue);
        self.all.push(stream);
        self.all.len() - 1
    }

    /// The timeline and the sequence number of the command at this position. Without one, they are
    /// those of an in-order queue's last command.
    pub fn command_at(&self, at: Option<Position>) -> (Arc<Timeline>, u64) {
        let stream = &self.all[at.unwrap_or(self.current).stream()];
        (stream.timeline.timeline.clone(), at.map_or(stream.appended, Position::sequence))
    }

    /// Records the waits of the command that was routed last, once stream `index` has taken it.
    #[inline]
    pub fn note_waits(&mut self, index: usize) {
        let stream = &mut self.all[index];
        // The program may be capturing on a list that it has, and then nothing waits.
        if !stream.is_exposed() {
            self.awaited.drain(..).for_each(|it| stream.upstream.add(stream.appended, it));
        }
    }

    /// Records what the command that was just appended to stream `index` means for those after it.
    #[inline]
    pub fn note_appended(
        &mut self,
        config: &QueueConfig,
        (index, role): (usize, Role),
        waits: &[&Event],
        event: Option<&Event>,
    ) {
        self.joined.clear();
        if config.is_in_order {
            if self.current.stream() != index {
                self.all.iter_mut().for_each(|stream| stream.joined = stream.appended);
                self.current = Position::new(index, self.all[index].appended);
            }
            return;
        }
        if index == 0 && role.joins_streams(waits) {
            self.all.iter_mut().for_each(|stream| stream.joined = stream.appended);
        }
        if let Some(barrier) = event.filter(|_| role == Role::Barrier) {
            self.barrier = Some(barrier.share());
            for (other, stream) in self.all.iter_mut().enumerate() {
                stream.is_behind_barrier = other != index;
            }
        }
    }

    /// Records that the command at this position is done, and so are those that it came after.
    pub fn note_complete(&mut self, config: &QueueConfig, at: Position) {
        let is_after_others =
            config.is_in_order && at.stream() == self.current.stream() && at >= self.current;
        for (index, stream) in self.all.iter_mut().enumerate() {
            if index == at.stream() {
                stream.note_complete(at.sequence());
            } else if is_after_others {
                stream.note_complete(stream.joined);
            }
        }
    }
}

/// `None` unless this queue signals the event.
#[inline]
fn position_in(queue: Id, event: &Event) -> Option<Position> {
    (event.queue() == queue && !event.is_shared()).then(|| event.position())
}
