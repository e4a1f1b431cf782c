//! A lane: commands that run in order, and what they need until they have.

use std::sync::Arc;

use super::NativeQueue;
use super::batches::Batches;
use super::retiring::{LOT_SIZE, Retiring};
use super::staging::Staging;
use crate::command::{Held, Recorder};
use crate::context::Loan;
use crate::device::Device;
use crate::error::{Code, Error, Result, insist, require};
use crate::event::{Event, EventPool, EventRef};
use crate::usm::Heap;
use crate::ze;

pub enum Stream {
    Immediate(ze::List),
    Batched(Box<Batches>),
}

enum Earlier {
    Finished,
    Until(EventRef),
}

pub struct Lane {
    pub stream: Stream,
    /// Where commands gather on their way to the immediate list, if they do.
    staging: Option<Box<Staging>>,
    /// For `Recorder::anchor`, if batches signal counter-based events.
    anchor: Option<EventRef>,
    device: &'static Device,
    needs_barriers: bool,
    /// The number of the last command, and of the last that is known to be done.
    pub appended: u64,
    done: u64,
    /// That of the last that is known to be in no open batch.
    submitted: u64,
    /// That of the last before a synchronisation, which also prints the kernels' output.
    finished: u64,
    /// That of the last that the queue's first lane waits for.
    pub joined: u64,
    /// The program has the native handle, and may add work that the lane doesn't see.
    pub is_exposed: bool,
    /// The event of the last command, kept while the program has the immediate list.
    pub tail: Option<EventRef>,
    /// The queue's latest barrier is on another lane, and this one hasn't waited for it yet.
    pub is_behind_barrier: bool,
    pub held: Held,
    retiring: Retiring,
    /// The mark that stands in for synchronising the list, and the count of commands up to it.
    probe: Option<(u64, EventRef)>,
    /// While a graph has the list, all that came before. Nothing can follow that.
    lent: Option<Earlier>,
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
        Self {
            stream,
            staging: None,
            anchor: None,
            device,
            needs_barriers,
            appended: 0,
            done: 0,
            submitted: 0,
            finished: 0,
            joined: 0,
            is_exposed: false,
            tail: None,
            is_behind_barrier: true,
            held: Held::default(),
            retiring: Retiring::default(),
            probe: None,
            lent: None,
            marks,
        }
    }

    /// Makes the commands of an immediate lane gather in batches.
    pub fn stage(&mut self, staging: Staging) -> Result {
        self.anchor = Some(staging.context.anchor()?);
        self.staging = Some(Box::new(staging));
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.done != self.appended || self.is_exposed
    }

    /// Whether the program has the immediate list. It may append from any thread, and keeps that
    /// apart only from its own calls on this queue. So no other call may touch the list.
    pub fn shares_list(&self) -> bool {
        self.is_exposed && matches!(self.stream, Stream::Immediate(_))
    }

    /// Like `is_busy`, but without what the program appends to a shared list.
    pub fn has_pending_commands(&self) -> bool {
        if self.shares_list() { self.done != self.appended } else { self.is_busy() }
    }

    /// For a shared list: the last command's event, unless that command is done.
    pub fn pending_tail(&mut self) -> Result<Option<EventRef>> {
        let Some(tail) = self.tail.as_ref().filter(|_| self.done != self.appended) else {
            return Ok(None);
        };
        if !tail.native.is_signalled()? {
            return Ok(Some(tail.share()));
        }
        self.reach(self.appended);
        Ok(None)
    }

    /// Called before the program gets the native handle.
    pub fn expose(&mut self) -> Result {
        let is_immediate = matches!(self.stream, Stream::Immediate(_));
        if is_immediate && !self.is_exposed && self.done != self.appended {
            self.tail = Some(self.mark()?);
        }
        self.is_exposed = true;
        Ok(())
    }

    pub fn is_unfinished(&self) -> bool {
        self.finished != self.appended || self.is_exposed
    }

    /// The command of this number is done.
    pub fn reach(&mut self, number: u64) {
        self.done = self.done.max(number);
    }

    /// For one more command. That counts from now, since even one that fails may have appended
    /// some steps.
    #[inline]
    pub fn recorder<'a>(
        &'a mut self,
        heap: &'a Heap,
        sync: ze::Sync<'a>,
        may_stage: bool,
    ) -> Result<Recorder<'a>> {
        let (device, needs_barriers) = (self.device, self.needs_barriers);
        let (list, held, anchor) = self.next_command(may_stage)?;
        Ok(Recorder { anchor, needs_barriers, ..Recorder::new(list, device, heap, held, sync) })
    }

    #[inline]
    fn next_command(
        &mut self,
        may_stage: bool,
    ) -> Result<(&mut ze::List, &mut Held, Option<usize>)> {
        if self.staging.as_ref().is_some_and(|staging| !may_stage || staging.is_full()) {
            self.flush()?;
        }
        let anchor = self.anchor.as_ref().map(|event| event.native.raw() as usize);
        let (list, anchor) = match (self.staging.as_mut().filter(|_| may_stage), &mut self.stream) {
            (Some(staging), _) => (staging.list()?, anchor),
            (None, Stream::Immediate(list)) => (list, None),
            (None, Stream::Batched(batches)) => (batches.list()?, anchor),
        };
        self.appended += 1;
        Ok((list, &mut self.held, anchor))
    }

    /// Housekeeping after a command, which is enqueued whatever happens here. What fails is tried
    /// again later, by a call that can report it.
    #[inline]
    pub fn tidy(&mut self, event: Option<&Event>) {
        self.retire_if_due(event);
        let is_full = match &self.stream {
            Stream::Batched(batches) => batches.is_full(),
            _ => self.staging.as_ref().is_some_and(|staging| staging.is_full()),
        };
        if is_full {
            let _ = self.flush();
        }
    }

    /// Whether the next command should have an event, to end a lot with.
    pub fn is_due(&self) -> bool {
        self.held.count() >= LOT_SIZE
    }

    /// `event` is that of the last command.
    #[inline(always)]
    pub fn retire_if_due(&mut self, event: Option<&Event>) {
        if self.is_due() {
            let _ = self.retire(event);
        }
    }

    #[cold]
    fn retire(&mut self, event: Option<&Event>) -> Result {
        let end = match event.filter(|event| event.place().is_fixed()) {
            Some(event) => event.share(),
            None => self.mark()?,
        };
        // A counter-based event reads as complete until its batch is submitted.
        if end.kind.is_counter_based {
            self.flush()?;
        }
        self.retiring.add(&mut self.held, self.appended, end, self.done)
    }

    /// An event that is signalled after everything so far. A command queue has yet to get it.
    pub fn mark(&mut self) -> Result<EventRef> {
        match &self.lent {
            Some(Earlier::Until(mark)) => return Ok(mark.share()),
            Some(Earlier::Finished) => return Err(Error::unsupported("a graph has the list")),
            None => {}
        }
        let mark = self.marks.take_mark()?;
        let is_batched = matches!(self.stream, Stream::Batched(_));
        let (list, held, anchor) = self.next_command(false)?;
        if is_batched || mark.kind.must_outlive_commands() {
            held.event(&mark);
        }
        insist(|| list.barrier(ze::Sync { signal: mark.native.raw(), waits: anchor.as_slice() }))?;
        if self.shares_list() {
            self.tail = Some(mark.share());
        }
        Ok(mark)
    }

    /// Gives an immediate list to a capture, and leaves it alone until it is taken back.
    pub fn lend(&mut self) -> Result<Option<ze::List>> {
        let Stream::Immediate(list) = &self.stream else { return Ok(None) };
        let borrowed = ze::List::adopt(list.raw() as usize, false);
        let mark = self.is_unfinished().then(|| self.mark()).transpose()?;
        self.lent = Some(mark.map_or(Earlier::Finished, Earlier::Until));
        Ok(Some(borrowed))
    }

    pub fn take_back(&mut self) {
        self.lent = None;
    }

    /// Runs a closed list of the program's after everything so far. Only for a batched lane.
    pub fn execute(&mut self, list: &ze::List) -> Result {
        let is_busy = self.is_busy();
        let Stream::Batched(batches) = &mut self.stream else {
            return Err(Error::unsupported("an immediate list has no command queue"));
        };
        if is_busy {
            // Lists of one queue start in order, but may overlap.
            batches.list()?.barrier(ze::Sync::NONE)?;
        }
        batches.submit()?;
        self.appended += 1;
        batches.queue.execute(list, None)
    }

    pub fn flush(&mut self) -> Result {
        match (&mut self.stream, &mut self.staging) {
            (Stream::Batched(batches), _) => batches.submit()?,
            (Stream::Immediate(list), Some(staging)) => staging.submit(list, &self.marks)?,
            _ => {}
        }
        self.submitted = self.appended;
        Ok(())
    }

    /// Leaves the open batch alone if the command of this number is in an earlier one.
    pub fn flush_through(&mut self, number: u64) -> Result {
        if number > self.submitted { self.flush() } else { Ok(()) }
    }

    /// Sends a staged lane's batches to a command queue from now on, behind those so far.
    pub fn unstage(&mut self, mut command_queue: Stream) -> Result {
        require(
            self.lent.is_none(),
            Code::ERROR_INVALID_OPERATION,
            "the queue has begun to capture",
        )?;
        let end = self.mark()?;
        self.held.event(&end);
        if let Stream::Batched(batches) = &mut command_queue {
            batches.list()?.wait(&[end.native.raw() as usize])?;
            batches.submit()?;
            self.appended += 1;
        }
        let former = (std::mem::replace(&mut self.stream, command_queue), self.staging.take());
        if let (Stream::Immediate(list), Some(staging)) = former {
            let loan = Loan::new(staging.context.clone(), staging.engine, list);
            self.held.shared(&Arc::new((loan, staging)));
        }
        Ok(())
    }

    /// Whether the lane ran dry in time. `None` if the driver can only tell through an event.
    pub fn synchronize(&mut self, nanoseconds: u64) -> Result<Option<bool>> {
        self.flush()?;
        let is_dry = match &mut self.stream {
            Stream::Immediate(_) if matches!(self.lent, Some(Earlier::Finished)) => true,
            Stream::Immediate(_) if self.lent.is_some() => return Ok(None),
            Stream::Immediate(_) if !self.device.driver.can.synchronize_lists => return Ok(None),
            Stream::Immediate(list) => list.synchronize(nanoseconds)?,
            Stream::Batched(batches) => batches.synchronize(nanoseconds)?,
        };
        if is_dry {
            self.ran_dry(self.appended)?;
        }
        Ok(Some(is_dry))
    }

    /// A submitted mark, if the lane doesn't run dry in time.
    pub fn mark_unless_dry(&mut self, nanoseconds: u64) -> Result<Option<EventRef>> {
        if self.synchronize(nanoseconds)? == Some(true) {
            return Ok(None);
        }
        let mark = self.mark()?;
        self.flush().map(|()| Some(mark))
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
            self.ran_dry(self.appended)?;
        }
        Ok(is_dry)
    }

    /// The lane was found dry when this was its last command.
    pub fn ran_dry(&mut self, last: u64) -> Result {
        self.reach(last);
        self.finished = self.finished.max(last);
        if last == self.appended {
            self.staging.iter_mut().try_for_each(|staging| staging.ran_dry())?;
            self.held.clear();
            self.retiring.clear();
            (self.probe, self.tail) = (None, None);
        }
        Ok(())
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
