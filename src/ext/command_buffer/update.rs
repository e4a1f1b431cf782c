//! Changes the commands of a finalized buffer.
//!
//! An update of launches is checked whole before the driver sees any of it. If the driver then
//! fails, the same code takes the update back.

use std::collections::BTreeMap;
use std::sync::Arc;

use ur_l0_sys::ur::*;

use super::launch::{Bound, Mutable, Snapshot};
use super::request::{Request, UpdateList};
use super::{Command, CommandBuffer, Entry, Stage, State};
use crate::abi::{Counted, Handle};
use crate::error::{Code, Error, Result, require};
use crate::event::{Event, EventRef};
use crate::memory::Memory;
use crate::program::{Range, Stored};
use crate::queue::Segment;

const BAD_COMMAND: Code = Code::ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP;
const OPAQUE: &str = "Level Zero can't change an image or a sampler argument, nor its kernel";

/// One launch, before and after.
#[derive(Clone, Copy)]
struct Change<'a> {
    segment: usize,
    id: u64,
    old: &'a Snapshot,
    new: &'a Snapshot,
}

impl CommandBuffer {
    pub fn update(&self, UpdateList(requests): UpdateList) -> Result {
        let state = &mut *self.state.lock();
        self.require_updatable(state)?;
        let outcome = self.plan(state, &requests).and_then(|plan| self.commit(state, plan));
        state.operands.prune();
        outcome
    }

    fn require_updatable(&self, state: &State) -> Result {
        let why = "the command buffer was not created as updatable";
        require(self.options.is_updatable, Code::ERROR_INVALID_OPERATION, why)?;
        state.require_finalized()
    }

    /// The launches as they are to be, by the index of their entries.
    fn plan(&self, state: &mut State, requests: &[Request]) -> Result<BTreeMap<usize, Snapshot>> {
        let _pinned = self.context.pin_buffers();
        let mut plan = BTreeMap::new();
        for request in requests {
            let Command { buffer, index, .. } = request.command;
            require(
                std::ptr::eq(buffer.as_ptr(), self),
                BAD_COMMAND,
                "the command is of another buffer",
            )?;
            let launch = state.entries[*index].launch.as_ref();
            let launch =
                launch.ok_or_else(|| Error::new(BAD_COMMAND, "the command is no launch"))?;
            self.check_capabilities(request)?;
            let mut given = Vec::new();
            for argument in &request.arguments {
                let is_image = argument.memory().and_then(Memory::image).is_some();
                require(!is_image, Code::ERROR_UNSUPPORTED_FEATURE, OPAQUE)?;
                given.push((argument.index(), self.bind(&mut state.operands, argument)?));
            }
            let old = plan.get(index).unwrap_or(&launch.current);
            plan.insert(*index, self.revise(launch, old, request, given)?);
        }
        Ok(plan)
    }

    fn check_capabilities(&self, request: &Request) -> Result {
        let Request { kernel, arguments, offset, global, local, .. } = request;
        let able = self.device.update_capabilities()?;
        for (is_wanted, capability, what) in [
            (
                kernel.is_some(),
                UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_HANDLE,
                "kernel",
            ),
            (
                !arguments.is_empty(),
                UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_ARGUMENTS,
                "arguments",
            ),
            (
                offset.is_some(),
                UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_GLOBAL_WORK_OFFSET,
                "offset",
            ),
            (
                global.is_some(),
                UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_GLOBAL_WORK_SIZE,
                "global size",
            ),
            (
                local.is_some(),
                UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_LOCAL_WORK_SIZE,
                "local size",
            ),
        ] {
            if is_wanted && able & capability == 0 {
                return Err(Error::unsupported(format!(
                    "the device can't update a launch's {what}"
                )));
            }
        }
        Ok(())
    }

    fn revise(
        &self,
        launch: &Mutable,
        old: &Snapshot,
        request: &Request,
        given: Vec<(u32, Arc<Bound>)>,
    ) -> Result<Snapshot> {
        let kernel = request.kernel.unwrap_or(&old.kernel);
        let is_listed = launch.kernels.iter().any(|listed| listed.handle() == kernel.handle());
        require(is_listed, Code::ERROR_INVALID_VALUE, "the kernel is not one of the alternatives")?;
        let range = revise_range(old, request)?;

        let mut arguments: Vec<_> = old.arguments.iter().cloned().map(Some).collect();
        let mut former = old.former.clone();
        if kernel.handle() != old.kernel.handle() {
            let has_opaque =
                old.arguments.iter().any(|bound| matches!(bound.value, Stored::Opaque(_)));
            require(!has_opaque, Code::ERROR_UNSUPPORTED_FEATURE, OPAQUE)?;
            former.insert(old.kernel.handle() as usize, old.arguments.clone());
            arguments = match former.remove(&(kernel.handle() as usize)) {
                Some(last) => last.into_iter().map(Some).collect(),
                None => vec![None; kernel.variant_for(self.device)?.facts.parameters as usize],
            };
        }
        for (index, bound) in given {
            let slot = arguments.get_mut(index as usize).ok_or_else(|| {
                let why = format!("the kernel has no parameter {index}");
                Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX, why)
            })?;
            slot.as_ref().map_or(Ok(()), |old| check_kind(&old.value, &bound.value))?;
            *slot = Some(bound);
        }
        let arguments = arguments.into_iter().collect::<Option<_>>().ok_or_else(|| {
            Error::new(Code::ERROR_INVALID_KERNEL_ARGS, "a new kernel needs all its arguments")
        })?;
        let new = Snapshot::new(self, kernel.share(), request.dimensions, range, arguments)?;
        Ok(Snapshot { former, ..new })
    }

    fn commit(&self, state: &mut State, plan: BTreeMap<usize, Snapshot>) -> Result {
        state.wait()?;
        let change = |(index, new): (&usize, _)| {
            let Entry { segment, launch, .. } = &state.entries[*index];
            let launch = launch.as_ref()?;
            Some(Change { segment: *segment, id: launch.id?, old: &launch.current, new })
        };
        let changes: Vec<_> = plan.iter().filter_map(change).collect();
        let segments = &mut state.recording.segments;
        if let Err(error) = self.apply(segments, &changes) {
            let back: Vec<_> =
                changes.iter().map(|&c| Change { old: c.new, new: c.old, ..c }).collect();
            if self.apply(segments, &back).is_err() {
                state.stage = Stage::Damaged;
            }
            return Err(error);
        }
        for (index, new) in plan {
            if let Some(launch) = &mut state.entries[index].launch {
                launch.current = new;
            }
        }
        Ok(())
    }

    /// `changes` are in the order of their segments.
    fn apply(&self, segments: &mut [Segment], changes: &[Change]) -> Result {
        let Some(functions) = &self.device.driver.can.mutable_lists else { return Ok(()) };
        for changes in changes.chunk_by(|a, b| a.segment == b.segment) {
            let list = &mut segments[changes[0].segment].list;
            let mut mutations = Vec::new();
            for Change { id, old, new, .. } in changes {
                if !new.has_kernel_of(old) {
                    functions.set_kernel(list, *id, new.kernel.native_for(self.device)?)?;
                }
                mutations.extend(new.mutations_from(old).into_iter().map(|each| (*id, each)));
            }
            functions.update(list, &mutations)?;
            list.close()?;
        }
        Ok(())
    }
}

fn revise_range(old: &Snapshot, request: &Request) -> Result<Range> {
    let Request { dimensions, offset, global, local, .. } = *request;
    require(
        dimensions == old.dimensions || offset.is_some() && global.is_some(),
        Code::ERROR_INVALID_VALUE,
        "a new number of dimensions needs a new global size and offset",
    )?;
    let mut range = Range::new(offset, global.unwrap_or(&old.range.global), local)?;
    if offset.is_none() {
        range.offset = old.range.offset;
    }
    if global.is_none() && local.is_none() {
        range.local = old.range.local;
    }
    Ok(range)
}

fn check_kind(old: &Stored, new: &Stored) -> Result {
    match (old, new) {
        (Stored::Bytes(_), Stored::Bytes(_)) | (Stored::Local(_), Stored::Local(_)) => Ok(()),
        (Stored::Opaque(_), _) => Err(Error::unsupported(OPAQUE)),
        _ => {
            let why = "local memory takes a size alone, and any other argument a value";
            Err(Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, why))
        }
    }
}

/// Events are no part of the lists, so these take effect at the next submission, without waiting.
impl Command {
    pub fn renew_signal(&self) -> Result<EventRef> {
        self.with_segment(|buffer, entry, segment| {
            let why = "the command was appended without an event";
            let old = segment.signal.as_mut().filter(|_| entry.has_signal);
            let signal = old.ok_or_else(|| Error::new(Code::ERROR_INVALID_OPERATION, why))?;
            *signal = buffer.new_signal(signal.command())?;
            Ok(signal.share())
        })
    }

    pub fn set_waits(&self, waits: &[&Event]) -> Result {
        self.with_segment(|_, entry, segment| {
            let own = if entry.has_waits { &mut segment.waits[..] } else { &mut [] };
            let why = "the command was appended with another number of events";
            require(own.len() == waits.len(), Code::ERROR_INVALID_EVENT_WAIT_LIST, why)?;
            own.iter_mut().zip(waits).for_each(|(place, wait)| *place = wait.share());
            Ok(())
        })
    }

    fn with_segment<T>(
        &self,
        change: impl FnOnce(&CommandBuffer, &Entry, &mut Segment) -> Result<T>,
    ) -> Result<T> {
        let buffer = self.buffer.upgrade();
        let buffer =
            buffer.ok_or_else(|| Error::new(BAD_COMMAND, "the command's buffer is released"))?;
        let why = "a command's events need a driver with counter-based events";
        require(buffer.device.has_command_events(), Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        let state = &mut *buffer.state.lock();
        buffer.require_updatable(state)?;
        let entry = &state.entries[self.index];
        change(&buffer, entry, &mut state.recording.segments[entry.segment])
    }
}
