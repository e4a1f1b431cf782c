//! The one layer that appends to a command list.
//!
//! A UR command may take several of Level Zero's, called its steps. They run in order, so the first
//! step takes the wait list and the last signals the event.

mod fill;
mod image;
mod keep_alive;
mod launched;
mod rectangle;

use std::sync::Arc;

pub use keep_alive::KeepAlive;
pub use launched::RecordedKernels;
pub use rectangle::{Extent, PitchedPtr};
use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_memory_advice_t as Advice;

use crate::abi::{Address, Callback};
use crate::base::error::{Error, Result, retry_on_oom};
use crate::device::Device;
use crate::event::{EventPool, EventRef, TimelineWriter};
use crate::memory::Memory;
use crate::program::{Kernel, Launch};
use crate::usm::Heap;
use crate::ze::{self, EventArgs};

/// UR's advice is a set of flags, while Level Zero takes one value at a time. Other flags are
/// ignored: UR allows that, and SYCL passes on whatever number the program gives as advice.
const ADVICE: [(ur_usm_advice_flags_t, Advice); 10] = {
    const DEFAULT: u32 = UR_USM_ADVICE_FLAG_DEFAULT;
    [
        (UR_USM_ADVICE_FLAG_CLEAR_READ_MOSTLY | DEFAULT, Advice::CLEAR_READ_MOSTLY),
        (UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION | DEFAULT, Advice::CLEAR_PREFERRED_LOCATION),
        (UR_USM_ADVICE_FLAG_CLEAR_NON_ATOMIC_MOSTLY, Advice::CLEAR_NON_ATOMIC_MOSTLY),
        (
            UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION_HOST,
            Advice::CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION,
        ),
        (UR_USM_ADVICE_FLAG_SET_READ_MOSTLY, Advice::SET_READ_MOSTLY),
        (UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION, Advice::SET_PREFERRED_LOCATION),
        (UR_USM_ADVICE_FLAG_SET_NON_ATOMIC_MOSTLY, Advice::SET_NON_ATOMIC_MOSTLY),
        (
            UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST,
            Advice::SET_SYSTEM_MEMORY_PREFERRED_LOCATION,
        ),
        (UR_USM_ADVICE_FLAG_BIAS_CACHED, Advice::BIAS_CACHED),
        (UR_USM_ADVICE_FLAG_BIAS_UNCACHED, Advice::BIAS_UNCACHED),
    ]
};

/// Records one UR command.
pub struct Recorder<'a> {
    pub list: &'a mut ze::List,
    pub device: &'static Device,
    pub heap: &'a Heap,
    pub keep_alive: &'a mut KeepAlive,
    /// Where the command's uses of memory are logged, under its sequence number. `None` for a
    /// command that runs later, and then counts as a kernel.
    pub timeline: Option<(&'a mut TimelineWriter, u64)>,
    /// The command's wait list and signal event, until a step takes them.
    pub events: EventArgs<'a>,
    /// A complete event, for a barrier that has no other to wait for. Intel's driver skips one without
    /// waits, and gives its counter-based event the list's count so far. In a batch that may be
    /// zero, and the event is then complete before the earlier batches are.
    pub completed_event: Option<ze::EventHandle>,
    /// The command's event may be ordinary or timed. Such an event has a part for each tile, of which
    /// Intel's driver signals only the first after a transfer that it offloads.
    pub has_event_per_tile: bool,
    /// The list is not in-order, so each step needs a barrier before it.
    pub needs_barriers: bool,
    /// The next step needs no barrier, since the caller has ordered it already.
    pub is_ordered: bool,
    /// Set for a profiled command. If it takes several steps, the first signals an event from this
    /// pool.
    pub timed_events: Option<&'a Arc<EventPool>>,
    /// The event from `timed_events`, which gives the command's start time.
    pub first_step: Option<EventRef>,
}

impl<'a> Recorder<'a> {
    /// A recorder for an in-order list.
    #[inline]
    pub fn new(
        list: &'a mut ze::List,
        device: &'static Device,
        heap: &'a Heap,
        keep_alive: &'a mut KeepAlive,
        events: EventArgs<'a>,
    ) -> Self {
        Self {
            list,
            device,
            heap,
            keep_alive,
            timeline: None,
            events,
            completed_event: None,
            has_event_per_tile: false,
            needs_barriers: false,
            is_ordered: false,
            timed_events: None,
            first_step: None,
        }
    }

    /// Logs that the command uses the objects at these addresses.
    #[inline]
    fn name(&mut self, addresses: &[Address]) {
        if let Some((timeline, sequence)) = &mut self.timeline {
            timeline.note_named(addresses, *sequence);
        }
    }

    /// Appends a copy or a fill on the memory at `addresses`. It may be one of several steps of the
    /// command.
    #[inline(always)]
    fn append_step(
        &mut self,
        addresses: &[Address],
        step: impl FnOnce(&mut ze::List, EventArgs) -> Result,
    ) -> Result {
        self.name(addresses);
        self.has_event_per_tile |= self.timed_events.is_some();
        if self.device.properties.miscounts_signalling_transfers()
            || self.has_event_per_tile && self.device.spans_tiles()
        {
            return self.append_silent_step(step);
        }
        match self.timed_events.filter(|_| self.events.signal.is_none()) {
            Some(pool) => self.append_first_step(pool, step),
            None => self.append_named(step),
        }
    }

    /// Appends a step that signals nothing. A barrier before it gives a profiled command's start, and
    /// [`Self::finish`] signals its end.
    #[inline(never)]
    fn append_silent_step(
        &mut self,
        step: impl FnOnce(&mut ze::List, EventArgs) -> Result,
    ) -> Result {
        let signal = self.events.signal.take();
        if let Some(pool) = self.timed_events {
            self.append_first_step(pool, ze::List::barrier)?;
        }
        self.append_named(step)?;
        self.events.signal = signal;
        Ok(())
    }

    #[cold]
    fn append_first_step(
        &mut self,
        pool: &Arc<EventPool>,
        step: impl FnOnce(&mut ze::List, EventArgs) -> Result,
    ) -> Result {
        let start = pool.take_marker()?;
        self.keep_alive.event(&start);
        self.append_named(|list, events| {
            step(list, EventArgs { signal: Some(start.native.handle()), ..events })
        })?;
        (self.timed_events, self.first_step) = (None, Some(start));
        Ok(())
    }

    /// Appends a command that takes the waits and the signal, and that may use any memory.
    #[inline]
    pub fn append(&mut self, command: impl FnOnce(&mut ze::List, EventArgs) -> Result) -> Result {
        if let Some((timeline, sequence)) = &mut self.timeline {
            timeline.note_kernel(*sequence);
        }
        self.append_named(command)
    }

    /// Like [`Self::append`], for a command that uses no memory but what it has named.
    #[inline]
    pub fn append_named(
        &mut self,
        command: impl FnOnce(&mut ze::List, EventArgs) -> Result,
    ) -> Result {
        if self.needs_barriers && !std::mem::take(&mut self.is_ordered) {
            self.list.barrier(EventArgs::NONE)?;
        }
        command(self.list, std::mem::replace(&mut self.events, EventArgs::NONE))
    }

    /// Retries steps that run out of memory. A command that failed half way would keep running,
    /// with no event to wait for.
    fn retry_on_oom(&mut self, mut steps: impl FnMut(&mut Self) -> Result) -> Result {
        let events = self.events;
        retry_on_oom(|| {
            self.events = events;
            steps(self)
        })
    }

    /// Records steps that aren't the last, and so must not signal.
    fn without_signal(&mut self, steps: impl FnMut(&mut Self) -> Result) -> Result {
        let signal = self.events.signal.take();
        self.retry_on_oom(steps)?;
        self.events.signal = signal;
        Ok(())
    }

    /// Appends whatever waits and signal are left.
    #[inline]
    pub fn finish(&mut self) -> Result {
        match self.events {
            EventArgs { waits: [], signal: None } => Ok(()),
            _ => self.retry_on_oom(Self::append_sync),
        }
    }

    fn append_sync(&mut self) -> Result {
        match self.events {
            EventArgs { waits, signal: None } => self.append_named(|list, _| list.wait(waits)),
            // With no wait list, a barrier itself comes after everything before it.
            EventArgs { waits: [], signal } => {
                self.events = EventArgs::NONE;
                self.list.barrier(EventArgs { waits: self.completed_event.as_slice(), signal })
            }
            _ => self.append_named(ze::List::barrier),
        }
    }

    #[inline]
    pub fn copy(&mut self, to: Address, from: Address, size: usize) -> Result {
        if size == 0 {
            return Ok(());
        }
        self.append_step(&[to, from], |list, events| list.copy(to, from, size, events))
    }

    #[inline]
    pub fn launch(&mut self, launch: &Launch) -> Result {
        if launch.range.is_empty() {
            return Ok(());
        }
        self.keep_launch_alive(launch);
        let device = self.device;
        self.append(|list, events| launch.append(device, list, events))
    }

    /// Records even an empty range, since an update may give it a size. That range needs a local
    /// size, and goes to the driver as a launch of no groups.
    pub fn mutable_launch(&mut self, launch: &Launch, alternatives: &[&Kernel]) -> Result {
        self.keep_launch_alive(launch);
        let device = self.device;
        self.append(|list, events| launch.append_among(alternatives, device, list, events))
    }

    #[inline]
    fn keep_launch_alive(&mut self, launch: &Launch) {
        match self.timeline {
            Some((_, sequence)) => self.keep_alive.kernel(launch.kernel, sequence),
            None => self.keep_alive.recorded_kernel(launch.kernel),
        }
        for argument in launch.arguments {
            if let Some(buffer) = argument.memory().and_then(Memory::buffer) {
                self.name(&[buffer.address()]);
            } else if let Some(image) = argument.memory().and_then(Memory::image) {
                self.use_image(image);
            } else if let Some(sampler) = argument.sampler() {
                self.keep_alive.object(sampler);
            }
        }
    }

    /// Notes the kernels of the command buffer or the graph that this command runs.
    pub fn note_replay(&mut self, kernels: &RecordedKernels) {
        if let Some((_, sequence)) = self.timeline {
            self.keep_alive.replay(kernels, sequence);
        }
    }

    /// Orders our commands against those that the program appends natively: appends the wait list,
    /// and a barrier if the list is not in-order.
    pub fn order_native(&mut self) -> Result {
        self.without_signal(Self::finish)?;
        self.without_signal(|this| this.append(|_, _| Ok(())))
    }

    pub fn write_timestamp(&mut self, to: Address) -> Result {
        self.append_named(|list, events| list.write_timestamp(to, events))
    }

    pub fn call_host(&mut self, task: Callback) -> Result {
        let functions = self.device.driver.can.host_tasks.as_ref();
        let functions =
            functions.ok_or_else(|| Error::unsupported("the driver has no host functions"))?;
        if let Some((timeline, sequence)) = &mut self.timeline {
            timeline.note_host_task(*sequence);
        }
        self.append_named(|list, events| functions.append(list, task, events))
    }

    /// Prefetch and advice take no events, so the waits go before them and the signal after.
    pub fn prefetch(&mut self, start: Address, size: usize) -> Result {
        if size == 0 {
            return Ok(());
        }
        self.without_signal(Self::finish)?;
        self.name(&[start]);
        self.without_signal(|this| this.append_named(|list, _| list.prefetch(start, size)))
    }

    pub fn advise(&mut self, start: Address, size: usize, flags: ur_usm_advice_flags_t) -> Result {
        if size == 0 {
            return Ok(());
        }
        self.without_signal(Self::finish)?;
        self.name(&[start]);
        let device = self.device.native;
        let mut given = ADVICE.iter().filter(|(meaning, _)| flags & meaning != 0);
        given.try_for_each(|(_, advice)| self.list.advise(device, start, size, *advice))
    }
}
