//! A command buffer's lists, and the barriers that order the commands in them.
//!
//! No event is ever recorded in a list, so that an update can replace it without changing the list.
//! Instead the commands are cut into segments, each a regular list with a wait list and a signal
//! event:
//!
//! 1. A command with a wait list starts a new segment, and a command with an event ends its
//!    segment.
//! 2. A profiled command has an extra segment before its own, which takes the wait list and signals
//!    a start event.
//! 3. Within a list that is not in-order, commands may overlap. A command that depends on one since
//!    the last barrier gets a new barrier before it.
//! 4. At each submission the queue runs the segments in order, and waits and signals around each.

use std::sync::Arc;

use super::node::SyncPoint;
use crate::abi::Counted;
use crate::base::error::{Code, Result, require};
use crate::command::{KeepAlive, RecordedKernels, Recorder};
use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::event::{Event, EventRef};
use crate::program::Kernel;
use crate::queue::segments::Segment;
use crate::ze::{self, EventArgs};

pub struct CommandLists {
    /// The segments, in the order in which they run. There is always at least one.
    pub segments: Vec<Segment>,
    /// Set when the lists are closed.
    pub kernels: RecordedKernels,
    /// The indices of the segments that hold a profiled command.
    profiled: Vec<usize>,
    /// How many segments are closed.
    closed: usize,
    /// The number of commands so far. A command's sync point is its index.
    count: SyncPoint,
    /// A barrier or a segment's end follows all the commands whose sync points are below this one.
    behind_barrier: SyncPoint,
    /// The last segment has no command yet, so a command with a wait list needs no new segment.
    is_last_empty: bool,
    is_in_order: bool,
    kind: ListKind,
    keep_alive: KeepAlive,
    engine: ze::Engine,
    device: &'static Device,
    context: Arc<Context>,
}

impl CommandLists {
    pub fn new(
        context: &Context,
        device: &'static Device,
        is_in_order: bool,
        is_mutable: bool,
    ) -> Result<Self> {
        let mut engine = device.engine_without_offload();
        engine.in_order &= is_in_order;
        let mut lists = Self {
            segments: Vec::new(),
            kernels: RecordedKernels::default(),
            profiled: Vec::new(),
            closed: 0,
            count: 0,
            behind_barrier: 0,
            is_last_empty: true,
            is_in_order,
            kind: if is_mutable { ListKind::Mutable } else { ListKind::Regular },
            keep_alive: KeepAlive::default(),
            engine,
            device,
            context: context.share(),
        };
        lists.start_segment().map(|()| lists)
    }

    fn start_segment(&mut self) -> Result {
        let list = self.context.lists.take(self.engine, self.kind)?;
        self.segments.push(Segment { list, waits: Vec::new(), signal: None });
        (self.behind_barrier, self.is_last_empty) = (self.count, true);
        Ok(())
    }

    /// The index of the segment for the next command.
    fn open_segment(&mut self, has_waits: bool) -> Result<usize> {
        let has_ended = self.segments.last().is_some_and(|last| last.signal.is_some())
            || self.closed == self.segments.len();
        if has_ended || has_waits && !self.is_last_empty {
            self.start_segment()?;
        }
        Ok(self.segments.len() - 1)
    }

    pub fn check(&self, after: &[SyncPoint]) -> Result {
        require(
            self.is_in_order || after.iter().all(|point| *point < self.count),
            Code::ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP,
            "a sync point is not of this command buffer",
        )
    }

    /// Records a command that depends on the sync points `after`. Returns its own sync point.
    ///
    /// `start` is the start event of a profiled command.
    pub fn add<T>(
        &mut self,
        after: &[SyncPoint],
        waits: &[&Event],
        start: Option<EventRef>,
        signal: Option<&Event>,
        record: impl FnOnce(&mut Recorder) -> Result<T>,
    ) -> Result<(SyncPoint, T)> {
        let first = self.open_segment(!waits.is_empty())?;
        if start.is_some() {
            self.start_segment()?;
        }
        let index = self.segments.len() - 1;
        let (segment, needs_barriers) = (&mut self.segments[index], !self.engine.in_order);
        let follows_unordered = match self.is_in_order {
            true => self.count > self.behind_barrier,
            false => after.iter().any(|point| *point >= self.behind_barrier),
        };
        if needs_barriers && follows_unordered {
            segment.list.barrier(EventArgs::NONE)?;
            self.behind_barrier = self.count;
        }
        self.is_last_empty = false;
        let (heap, keep_alive) = (&self.context.heap, &mut self.keep_alive);
        let recorder =
            Recorder::new(&mut segment.list, self.device, heap, keep_alive, EventArgs::NONE);
        let outcome = record(&mut Recorder { needs_barriers, is_ordered: true, ..recorder })?;
        segment.signal = signal.map(Event::share);
        self.segments[first].waits.extend(waits.iter().map(|wait| wait.share()));
        if let Some(start) = start {
            // A queue may signal the start event on a different list from the one that runs
            // segments.
            self.segments[index].waits.push(start.share());
            self.segments[first].signal = Some(start);
            self.profiled.push(index);
        }
        self.count += 1;
        Ok((self.count - 1, outcome))
    }

    /// After a submission, makes each profiled command's event count from its start event.
    pub fn link_start_times(&self) {
        for index in &self.profiled {
            let [start, end] = [index - 1, *index].map(|it| self.segments[it].signal.as_deref());
            if let Some((start, end)) = start.zip(end) {
                end.set_start(start.share());
            }
        }
    }

    pub fn close(&mut self) -> Result {
        for Segment { list, .. } in &mut self.segments[self.closed..] {
            if !self.engine.in_order {
                // What the queue signals after the list must cover all its commands.
                list.barrier(EventArgs::NONE)?;
            }
            list.close()?;
            self.closed += 1;
        }
        self.kernels = self.keep_alive.recorded_kernels();
        Ok(())
    }

    /// Adds to [`Self::kernels`] one that an update has put in another's place.
    pub fn add_kernel(&mut self, kernel: &Kernel) {
        let before = self.keep_alive.count();
        self.keep_alive.recorded_kernel(kernel);
        if self.keep_alive.count() > before {
            self.kernels = self.keep_alive.recorded_kernels();
        }
    }

    pub fn expose(&mut self, is_open: bool) -> Result<ze::ListHandle> {
        let index = if is_open { self.open_segment(false)? } else { self.segments.len() - 1 };
        self.is_last_empty = false;
        Ok(self.segments[index].list.handle())
    }
}

impl Drop for CommandLists {
    fn drop(&mut self) {
        for Segment { list, .. } in self.segments.drain(..) {
            // Only a lost device fails here, and its next use will say so.
            let _ = self.context.lists.recycle(self.engine, self.kind, list);
        }
    }
}
