//! The external semaphore extension, and Intel's forerunner of it.

use std::sync::Arc;

use ur_l0_sys::intel_semaphores as intel;
use ur_l0_sys::ze::{ze_structure_type_t as Tag, *};

use super::answer;
use super::append::{Signal, events};
use crate::abi::argument::{Array, Handles};
use crate::abi::chain::{Extensible, IntelSemaphoreFile};
use crate::engine::{Command, Order, Work};
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object;
use crate::object::device::Device;
use crate::object::event::Event;
use crate::object::list::{Events, List};
use crate::object::semaphore::{Points, Semaphore};
use crate::os::USES_WIN32_HANDLES;
use crate::os::memory_file::MemoryFile;
use crate::report::refusal;

/// Each function is generic over which of the two it belongs to.
pub const STANDARD: bool = false;
pub const INTEL: bool = true;

fn check_tag(given: Tag, expected: Tag) -> Result {
    if given != expected {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "a structure has tag {:#x}, not {:#x}",
            given.0,
            expected.0
        ));
    }
    Ok(())
}

pub fn import<const IS_INTEL: bool>(
    _: Arc<Device>,
    desc: &ze_external_semaphore_ext_desc_t,
    out: &mut ze_external_semaphore_ext_handle_t,
) -> Result {
    check_tag(desc.stype, if IS_INTEL { intel::DESC } else { Tag::EXTERNAL_SEMAPHORE_EXT_DESC })?;
    if USES_WIN32_HANDLES {
        return answer(out, import_win32(desc)?.publish());
    }
    let is_timeline = match (IS_INTEL, desc.flags) {
        (STANDARD, ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD) | (INTEL, intel::OPAQUE_FD) => false,
        (STANDARD, ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_FD)
        | (INTEL, intel::TIMELINE_FD) => true,
        (_, other) => {
            return Err(error!(ERROR_UNSUPPORTED_FEATURE, "no semaphore has type {other}"));
        }
    };
    let file = match IS_INTEL {
        STANDARD => desc.chain().get::<ze_external_semaphore_fd_ext_desc_t>(),
        INTEL => desc.chain().get::<IntelSemaphoreFile>().map(|file| file.0),
    };
    let file = file.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "the chain has no descriptor"))?;
    answer(out, Semaphore::import(file.fd, is_timeline)?.publish())
}

fn import_win32(desc: &ze_external_semaphore_ext_desc_t) -> Result<Semaphore> {
    let is_timeline = match desc.flags {
        ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_WIN32 => false,
        ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_WIN32
        | ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D12_FENCE
        | ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D11_FENCE => true,
        other => return Err(error!(ERROR_UNSUPPORTED_FEATURE, "no semaphore has type {other}")),
    };
    let win32 = desc.chain().get::<ze_external_semaphore_win32_ext_desc_t>();
    let win32 = win32.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "the chain has no handle"))?;
    if win32.name.is_null() {
        return Semaphore::import(win32.handle as _, is_timeline);
    }
    // SAFETY: the program's name is a terminated wide string.
    Semaphore::import(unsafe { MemoryFile::named(win32.name.cast()) }?.descriptor(), is_timeline)
}

pub fn release(semaphore: Arc<Semaphore>) -> Result {
    object::destroy(&*semaphore)
}

pub fn wait<const IS_INTEL: bool>(
    list: Arc<List>,
    count: u32,
    semaphores: Handles<Semaphore>,
    parameters: Array<ze_external_semaphore_wait_params_ext_t>,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let tag = if IS_INTEL { intel::WAIT_PARAMS } else { Tag::EXTERNAL_SEMAPHORE_WAIT_PARAMS_EXT };
    let values = parameters
        .read(count as usize)?
        .iter()
        .map(|it| check_tag(it.stype, tag).map(|()| it.value));
    append(
        &list,
        Work::AwaitSemaphores,
        semaphores.objects(count)?,
        values,
        events(signal, wait_count, waits)?,
    )
}

pub fn signal<const IS_INTEL: bool>(
    list: Arc<List>,
    count: u32,
    semaphores: Handles<Semaphore>,
    parameters: Array<ze_external_semaphore_signal_params_ext_t>,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let tag =
        if IS_INTEL { intel::SIGNAL_PARAMS } else { Tag::EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_EXT };
    let values = parameters
        .read(count as usize)?
        .iter()
        .map(|it| check_tag(it.stype, tag).map(|()| it.value));
    append(
        &list,
        Work::SignalSemaphores,
        semaphores.objects(count)?,
        values,
        events(signal, wait_count, waits)?,
    )
}

pub fn intel_signal(
    list: Arc<List>,
    count: usize,
    semaphores: Handles<Semaphore>,
    parameters: Array<ze_external_semaphore_signal_params_ext_t>,
    done: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let count = count.try_into().map_err(|_| refusal!(ERROR_INVALID_SIZE, "{count} semaphores"))?;
    signal::<INTEL>(list, count, semaphores, parameters, done, wait_count, waits)
}

fn append(
    list: &List,
    work: fn(Points) -> Work,
    semaphores: Vec<Arc<Semaphore>>,
    values: impl Iterator<Item = Result<u64>>,
    events: Events,
) -> Result {
    // As with Intel's driver.
    if list.schedule.is_none() {
        return Err(error!(
            ERROR_UNSUPPORTED_FEATURE,
            "a regular list takes no external semaphores"
        ));
    }
    let values = values.collect::<Result<Vec<_>>>()?;
    let work = work(semaphores.iter().cloned().zip(values).collect());
    let mut command = Command { work, order: Order::Gate, ..Default::default() };
    semaphores.into_iter().for_each(|semaphore| command.needs(semaphore));
    list.append(command, events)
}
