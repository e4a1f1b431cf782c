//! A lane: commands that run in order, and what they need until they have.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ur_l0_sys::ur::ur_command_t;

use super::NativeQueue;
use super::batches::Batches;
use crate::abi::Opaque;
use crate::command::{Held, Recorder};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::{EventPool, EventRef};
use crate::ze;

/// A lane that is never finished lets go of what it holds in lots of this size.
const LOT_SIZE: usize = 256;

/// Lanes number their commands from here. So where a queue has got a released one's address, its
/// events still compare as later than that one's.
static FIRST_NUMBER: AtomicU64 = AtomicU64::new(0);

pub enum Stream {
    Immediate(ze::List),
    Batched(Box<Batches>),
}

pub struct Lane {
    pub stream: Stream,
    device: &'static Device,
    needs_barriers: bool,
    /// The number of the last command, and of the last that is known to be done.
    pub appended: u64,
    done: u64,
    /// The program has the native handle, and may add work that the lane doesn't see.
    pub is_exposed: bool,
    /// The queue's latest barrier is on another lane, and this one hasn't waited for it yet.
    pub is_behind_barrier: bool,
    pub held: Held,
    /// Oldest first. Each lot can go once its mark is signalled.
    retiring: VecDeque<(EventRef, Held)>,
    /// The mark that stands in for synchronising the list, and the count of commands up to it.
    probe: Option<(u64, EventRef)>,
    /// While a graph has the list, the mark of all that came before. Nothing can follow that.
    lent: Option<EventRef>,
    /// Untimed events for the lane's own use.
    marks: Arc<EventPool>,
}

impl Lane {
    pub fn new(
        stream: Stream,
        device: &'static Device,
        needs_barriers: bool,
        marks: Arc<EventPool>,
    ) -> Self {
        let first = FIRST_NUMBER.load(Relaxed);
        Self {
            stream,
            device,
            needs_barriers,
            appended: first,
            done: first,
            is_exposed: false,
            is_behind_barrier: true,
            held: Held::default(),
            retiring: VecDeque::new(),
            probe: None,
            lent: None,
            marks,
        }
    }

    pub fn end_numbering(&self) {
        if self.appended > FIRST_NUMBER.load(Relaxed) {
            FIRST_NUMBER.fetch_max(self.appended, Relaxed);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.done != self.appended || self.is_exposed
    }

    /// The command counts from now, since even one that fails may have appended some steps.
    #[inline]
    pub fn recorder<'a>(&'a mut self, sync: ze::Sync<'a>) -> Result<Recorder<'a>> {
        let list = match &mut self.stream {
            Stream::Immediate(list) => list,
            Stream::Batched(batches) => batches.list()?,
        };
        self.appended += 1;
        let (device, needs_barriers) = (self.device, self.needs_barriers);
        Ok(Recorder { list, device, held: &mut self.held, sync, needs_barriers, is_fenced: false })
    }

    /// Housekeeping after a command, which is enqueued whatever happens here. What fails is tried
    /// again later, by a call that can report it.
    #[inline]
    pub fn tidy(&mut self) {
        self.retire_if_due();
        if let Stream::Batched(batches) = &mut self.stream {
            let _ = batches.submit_if_full();
        }
    }

    #[inline(always)]
    pub fn retire_if_due(&mut self) {
        if self.held.count() >= LOT_SIZE {
            let _ = self.retire();
        }
    }

    #[cold]
    fn retire(&mut self) -> Result {
        let mut emptied = Held::default();
        while let Some((mark, _)) = self.retiring.front()
            && mark.native.is_signalled()?
        {
            emptied = self.retiring.pop_front().map(|(_, lot)| lot).unwrap_or_default();
            emptied.clear();
        }
        let mark = self.mark()?;
        self.retiring.push_back((mark, std::mem::replace(&mut self.held, emptied)));
        Ok(())
    }

    /// An event that is signalled after everything so far. A batch is not submitted by this.
    pub fn mark(&mut self) -> Result<EventRef> {
        if let Some(mark) = &self.lent {
            return Ok(mark.share());
        }
        let mark = self.marks.take()?;
        mark.assign(Opaque::default(), ur_command_t::EVENTS_WAIT, Default::default());
        if mark.kind.must_outlive_commands() {
            self.held.event(&mark);
        }
        self.recorder(ze::Sync { signal: mark.native.raw(), ..ze::Sync::NONE })?.finish()?;
        Ok(mark)
    }

    /// Gives an immediate list to a capture, and leaves it alone until it is taken back.
    pub fn lend(&mut self) -> Result<Option<ze::List>> {
        let Stream::Immediate(list) = &self.stream else { return Ok(None) };
        let borrowed = ze::List::adopt(list.raw() as usize, false);
        self.lent = Some(self.mark()?);
        Ok(Some(borrowed))
    }

    pub fn take_back(&mut self) {
        self.lent = None;
    }

    /// Runs a closed list of the program's after everything so far. Only for a batched lane.
    pub fn execute(&mut self, list: &ze::List) -> Result {
        let Stream::Batched(batches) = &mut self.stream else {
            return Err(Error::unsupported("an immediate list has no command queue"));
        };
        batches.submit()?;
        self.appended += 1;
        batches.queue.execute(list, None)
    }

    pub fn flush(&mut self) -> Result {
        match &mut self.stream {
            Stream::Immediate(_) => Ok(()),
            Stream::Batched(batches) => batches.submit(),
        }
    }

    /// Whether the lane ran dry in time. `None` if the driver can only tell through an event.
    pub fn synchronize(&mut self, nanoseconds: u64) -> Result<Option<bool>> {
        let is_dry = match &mut self.stream {
            Stream::Immediate(_) if self.lent.is_some() => return Ok(None),
            Stream::Immediate(_) if !self.device.driver.can.synchronize_lists => return Ok(None),
            Stream::Immediate(list) => list.synchronize(nanoseconds)?,
            Stream::Batched(batches) => batches.synchronize(nanoseconds)?,
        };
        if is_dry {
            self.ran_dry();
        }
        Ok(Some(is_dry))
    }

    pub fn is_dry(&mut self) -> Result<bool> {
        if let Some(is_dry) = self.synchronize(0)? {
            return Ok(is_dry);
        }
        // The mark is kept, so that asking again and again comes to an end.
        if self.probe.as_ref().is_none_or(|(appended, _)| *appended != self.appended) {
            let mark = self.mark()?;
            self.probe = Some((self.appended, mark));
        }
        let is_dry =
            self.probe.as_ref().map_or(Ok(false), |(_, mark)| mark.native.is_signalled())?;
        if is_dry {
            self.ran_dry();
        }
        Ok(is_dry)
    }

    pub fn ran_dry(&mut self) {
        self.done = self.appended;
        self.held.clear();
        self.retiring.clear();
        self.probe = None;
    }

    pub fn native(&self) -> NativeQueue {
        match &self.stream {
            Stream::Immediate(list) => {
                NativeQueue { handle: list.raw() as usize, is_immediate_list: true }
            }
            Stream::Batched(batches) => {
                NativeQueue { handle: batches.queue.raw() as usize, is_immediate_list: false }
            }
        }
    }
}
