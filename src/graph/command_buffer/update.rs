//! Updates the launches of a finalized command buffer, all of them or none.
//!
//! 1. `revise_all` validates each request and applies it to our own record of the launch. Each
//!    value that it replaces goes into a journal.
//! 2. The update waits until the command buffer has stopped running.
//! 3. `send` gives the driver the current value of each part that the journal names, and closes the
//!    changed lists again.
//!
//! If a step fails, `roll_back` swaps the journal's values back in. If the driver had seen any of
//! the update, `send` runs again with the old values. Should that fail too, the command buffer is
//! damaged, and refuses to run.

use std::mem::{replace, swap};

use ur_l0_sys::ur::{
    UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_GLOBAL_WORK_OFFSET as GLOBAL_WORK_OFFSET,
    UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_GLOBAL_WORK_SIZE as GLOBAL_WORK_SIZE,
    UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_ARGUMENTS as KERNEL_ARGUMENTS,
    UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_HANDLE as KERNEL_HANDLE,
    UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_LOCAL_WORK_SIZE as LOCAL_WORK_SIZE,
};

use super::launch::{BoundArgument, Geometry, MutableLaunch};
use super::operands::Operands;
use super::request::{Request, UpdateList};
use super::{Command, CommandBuffer, Entry, State, Status};
use crate::abi::Handle;
use crate::base::error::{Code, Error, Result, require};
use crate::ext::Mutations;
use crate::memory::Memory;
use crate::program::{Argument, Range, StoredValue};

pub(super) const BAD_COMMAND: Code = Code::ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP;
const OPAQUE: &str = "Level Zero can't change an image or a sampler argument, nor its kernel";

/// A row of the journal. `entry` is the launch's index in `State::entries`. `other` is the value
/// that the launch doesn't have now: the old one, or after a rollback the new one.
pub(super) struct Change {
    entry: usize,
    other: Part,
}

enum Part {
    Kernel(usize),
    Geometry(Geometry),
    /// An argument is sent even if its bytes are the same, since an address may now belong to a new
    /// allocation.
    Argument {
        choice: usize,
        index: usize,
        bound: Option<BoundArgument>,
    },
}

impl CommandBuffer {
    pub fn update(&self, requests: UpdateList) -> Result {
        let state = &mut *self.state.lock();
        self.require_updatable(state)?;
        let outcome = match self.revise_all(state, requests).and_then(|()| state.wait()) {
            Ok(()) => self.commit(state),
            Err(error) => {
                roll_back(state);
                Err(error)
            }
        };
        state.journal.clear();
        outcome
    }

    pub(super) fn require_updatable(&self, state: &State) -> Result {
        let why = "the command buffer was not created as updatable";
        require(self.options.is_updatable, Code::ERROR_INVALID_OPERATION, why)?;
        state.require_finalized()
    }

    fn revise_all(&self, state: &mut State, requests: UpdateList) -> Result {
        let _guard = self.context.pin_buffers();
        for request in requests.iter() {
            let request = request?;
            let Command { buffer, index: entry, .. } = request.command;
            let why = "the command is of another buffer";
            require(std::ptr::eq(buffer.as_ptr(), self), BAD_COMMAND, why)?;
            let launch = state.entries[*entry].launch.as_mut();
            let launch =
                launch.ok_or_else(|| Error::new(BAD_COMMAND, "the command is no launch"))?;
            self.check_capabilities(&request)?;
            let note = |other| state.journal.push(Change { entry: *entry, other });
            self.revise(launch, &request, &mut state.operands, note)?;
            request.kernel.inspect(|kernel| state.lists.add_kernel(kernel));
        }
        Ok(())
    }

    fn check_capabilities(&self, request: &Request) -> Result {
        let Request { kernel, offset, global, local, .. } = request;
        let able = self.device.update_capabilities()?;
        for (is_wanted, capability, what) in [
            (kernel.is_some(), KERNEL_HANDLE, "kernel"),
            (request.has_arguments(), KERNEL_ARGUMENTS, "arguments"),
            (offset.is_some(), GLOBAL_WORK_OFFSET, "offset"),
            (global.is_some(), GLOBAL_WORK_SIZE, "global size"),
            (local.is_some(), LOCAL_WORK_SIZE, "local size"),
        ] {
            if is_wanted && able & capability == 0 {
                let why = format!("the device can't update a launch's {what}");
                return Err(Error::unsupported(why));
            }
        }
        Ok(())
    }

    fn revise(
        &self,
        launch: &mut MutableLaunch,
        request: &Request,
        operands: &mut Operands,
        mut note: impl FnMut(Part),
    ) -> Result {
        let range = revise_range(&launch.geometry, request)?;
        let choice = request.kernel.map_or(Ok(launch.chosen), |kernel| {
            let found = launch.choices.iter().position(|it| it.kernel.handle() == kernel.handle());
            let why = "the kernel is not one of the alternatives";
            found.ok_or_else(|| Error::new(Code::ERROR_INVALID_VALUE, why))
        })?;
        let mut needs_validation = range.is_some();
        let is_switched = choice != launch.chosen;
        if is_switched {
            let is_opaque = |value: &StoredValue| matches!(value, StoredValue::Opaque(_));
            let has_opaque = launch.choices[launch.chosen].values().any(is_opaque);
            require(!has_opaque, Code::ERROR_UNSUPPORTED_FEATURE, OPAQUE)?;
            note(Part::Kernel(replace(&mut launch.chosen, choice)));
            needs_validation = true;
        }

        let chosen = &mut launch.choices[choice];
        request.for_each_argument(|argument: &Argument| {
            let is_image = argument.memory().and_then(Memory::image).is_some();
            require(!is_image, Code::ERROR_UNSUPPORTED_FEATURE, OPAQUE)?;
            let index = argument.index() as usize;
            let new = BoundArgument::new(self, operands, argument)?;
            let slot = chosen.arguments.get_mut(index).ok_or_else(|| {
                let why = format!("the kernel has no parameter {index}");
                Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX, why)
            })?;
            needs_validation |=
                slot.as_ref().map_or(Ok(true), |old| is_resized(&old.value, &new.value))?;
            note(Part::Argument { choice, index, bound: slot.replace(new) });
            Ok(())
        })?;

        let is_whole = !is_switched || chosen.arguments.iter().all(Option::is_some);
        require(is_whole, Code::ERROR_INVALID_KERNEL_ARGS, "a new kernel needs all its arguments")?;
        if needs_validation {
            let range = range.unwrap_or(launch.geometry.range);
            let geometry = chosen.validate_launch(self.device, request.dimensions, range)?;
            note(Part::Geometry(replace(&mut launch.geometry, geometry)));
        }
        Ok(())
    }

    fn commit(&self, state: &mut State) -> Result {
        // Sorting by entry also groups the changes by segment. The sort is stable.
        state.journal.sort_by_key(|change| change.entry);
        self.send(state).inspect_err(|_| {
            roll_back(state);
            if self.send(state).is_err() {
                state.status = Status::Damaged;
            }
        })
    }

    /// Sends the driver the current value of each part that the journal names.
    fn send(&self, State { journal, entries, lists, .. }: &mut State) -> Result {
        let Some(functions) = &self.device.driver.can.mutable_lists else { return Ok(()) };
        let segment = |change: &Change| entries[change.entry].segment;
        for changes in journal.chunk_by(|a, b| segment(a) == segment(b)) {
            let list = &mut lists.segments[segment(&changes[0])].list;
            let mut mutations = Mutations::default();
            for changes in changes.chunk_by(|a, b| a.entry == b.entry) {
                let Some(launch) = &entries[changes[0].entry].launch else { continue };
                let Some(id) = launch.id else { continue };
                if changes.iter().any(|change| matches!(change.other, Part::Kernel(_))) {
                    functions.set_kernel(list, id, launch.choices[launch.chosen].native)?;
                    // A new kernel resets the launch's arguments, sizes and offset in the driver.
                    launch.list_all(id, &mut mutations);
                } else {
                    launch.list_changed(id, changes, &mut mutations);
                }
            }
            functions.update(list, &mut mutations)?;
            list.close()?;
        }
        Ok(())
    }
}

impl MutableLaunch {
    fn list_all<'a>(&'a self, id: u64, to: &mut Mutations<'a>) {
        to.group_size(id, self.geometry.group);
        to.group_count(id, &self.geometry.counts);
        to.offset(id, self.geometry.range.offset);
        for (index, value) in self.choices[self.chosen].values().enumerate() {
            to.argument(id, index, value.parts());
        }
    }

    #[inline]
    fn list_changed<'a>(&'a self, id: u64, changes: &[Change], to: &mut Mutations<'a>) {
        let Geometry { group, counts, range, .. } = &self.geometry;
        for change in changes {
            let Part::Geometry(other) = &change.other else { continue };
            if *group != other.group {
                to.group_size(id, *group);
            }
            if *counts != other.counts {
                to.group_count(id, counts);
            }
            if range.offset != other.range.offset {
                to.offset(id, range.offset);
            }
        }
        for change in changes {
            if let Part::Argument { choice, index, .. } = change.other
                && let Some(bound) = &self.choices[choice].arguments[index]
            {
                to.argument(id, index, bound.value.parts());
            }
        }
    }
}

/// Swaps each part in the journal with the launch's own, latest first.
#[cold]
fn roll_back(state: &mut State) {
    for Change { entry, other } in state.journal.iter_mut().rev() {
        let Entry { launch: Some(launch), .. } = &mut state.entries[*entry] else { continue };
        match other {
            Part::Kernel(choice) => swap(choice, &mut launch.chosen),
            Part::Geometry(geometry) => swap(geometry, &mut launch.geometry),
            Part::Argument { choice, index, bound } => {
                swap(bound, &mut launch.choices[*choice].arguments[*index])
            }
        }
    }
}

/// `None` if the request leaves the range alone.
#[inline]
fn revise_range(old: &Geometry, request: &Request) -> Result<Option<Range>> {
    let Request { dimensions, offset, global, local, .. } = *request;
    require(
        dimensions == old.dimensions || offset.is_some() && global.is_some(),
        Code::ERROR_INVALID_VALUE,
        "a new number of dimensions needs a new global size and offset",
    )?;
    if offset.or(global).or(local).is_none() {
        return Ok(None);
    }
    let mut range = Range::new(offset, global.unwrap_or(&old.range.global), local)?;
    if offset.is_none() {
        range.offset = old.range.offset;
    }
    if global.is_none() && local.is_none() {
        range.local = old.range.local;
    }
    Ok(Some(range))
}

#[inline]
fn is_resized(old: &StoredValue, new: &StoredValue) -> Result<bool> {
    match (old, new) {
        (StoredValue::Bytes(old), StoredValue::Bytes(new)) => Ok(old.len() != new.len()),
        (StoredValue::Local(old), StoredValue::Local(new)) => Ok(old != new),
        (StoredValue::Opaque(_), _) => Err(Error::unsupported(OPAQUE)),
        _ => {
            let why = "local memory takes a size alone, and any other argument a value";
            Err(Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, why))
        }
    }
}
