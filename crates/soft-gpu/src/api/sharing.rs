//! The IPC functions, and the structures that export and import memory as a descriptor.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::Address;
use crate::abi::chain::Chain;
use crate::engine;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::event::Event;
use crate::object::export;
use crate::object::memory::{self, Backing};
use crate::os::memory_file::MemoryFile;
use crate::os::{Descriptor, Locator, USES_WIN32_HANDLES};
use crate::report::{breach, refusal};

/// The descriptors are of `memfd`s or sections, which can't stand in for a dma-buf or for Direct3D.
pub const EXTERNAL_MEMORY_TYPES: u32 = match USES_WIN32_HANDLES {
    true => ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_WIN32,
    false => ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD,
};

fn check_type(flags: ze_external_memory_type_flags_t) -> Result {
    if flags & !EXTERNAL_MEMORY_TYPES != 0 {
        return Err(error!(
            ERROR_UNSUPPORTED_ENUMERATION,
            "external memory is only ever of this system's opaque type"
        ));
    }
    Ok(())
}

pub(super) fn is_exportable(chain: Chain) -> Result<bool> {
    let export = chain.get::<ze_external_memory_export_desc_t>();
    export.map_or(Ok(false), |export| check_type(export.flags).map(|()| true))
}

/// The memory that a descriptor's chain asks to import, which must have `size` bytes.
pub(super) fn imported_by(chain: Chain, size: usize) -> Result<Option<MemoryFile>> {
    let file = chain.get::<ze_external_memory_import_fd_t>().map(|it| (it.flags, it.fd));
    // As with Intel's driver, a name is ignored.
    let win32 = chain.get::<ze_external_memory_import_win32_handle_t>();
    let win32 = win32.map(|it| (it.flags, it.handle as Descriptor));
    let Some((flags, descriptor)) = (if USES_WIN32_HANDLES { win32 } else { file }) else {
        return Ok(None);
    };
    check_type(flags)?;
    let memory = MemoryFile::import(descriptor)?;
    if memory.size < size {
        return Err(error!(ERROR_INVALID_ARGUMENT, "the memory has only {} bytes", memory.size));
    }
    Ok(Some(memory))
}

/// Answers a request for a descriptor, if the chain has one.
pub(super) fn export_descriptor(
    chain: Chain,
    export: impl FnOnce() -> Result<Descriptor>,
) -> Result {
    if let Some(request) = chain.get::<ze_external_memory_export_win32_handle_t>() {
        let handle = check_type(request.flags).and_then(|()| export())?;
        chain.fill(|it: &mut ze_external_memory_export_win32_handle_t| it.handle = handle as _);
        return Ok(());
    }
    let Some(request) = chain.get::<ze_external_memory_export_fd_t>() else { return Ok(()) };
    let descriptor = check_type(request.flags).and_then(|()| export())?;
    chain.fill(|request: &mut ze_external_memory_export_fd_t| request.fd = descriptor);
    Ok(())
}

pub fn get_memory(_: Arc<Context>, address: Address, out: &mut ze_ipc_mem_handle_t) -> Result {
    let address = address.non_null()?;
    let allocation = memory::find(address).filter(|allocation| allocation.start == address);
    let allocation = allocation.ok_or_else(|| {
        refusal!(ERROR_INVALID_ARGUMENT, "{address:#x} is not the start of a live allocation")
    })?;
    answer(&mut out.data, export::get_handle(&allocation)?.encode())
}

pub fn put_memory(_: Arc<Context>, handle: ze_ipc_mem_handle_t) -> Result {
    export::put_handle(Locator::decode(handle.data))
}

pub fn open_memory(
    context: Arc<Context>,
    device: Arc<Device>,
    handle: ze_ipc_mem_handle_t,
    _: ze_ipc_memory_flags_t,
    out: &mut *mut c_void,
) -> Result {
    context.check_has(&device)?;
    let handle = Locator::decode(handle.data);
    let memory = handle.open()?;
    export::check_import_cache(handle);
    answer(out, memory::map_foreign(device, &memory, Backing::Opened)? as *mut c_void)
}

pub fn close_memory(_: Arc<Context>, address: Address) -> Result {
    let address = address.non_null()?;
    let opened = memory::find(address)
        .filter(|found| found.start == address && matches!(found.backing, Backing::Opened(_)))
        .ok_or_else(|| refusal!(ERROR_INVALID_ARGUMENT, "{address:#x} is no open IPC handle"))?;
    if engine::is_using(opened.id) {
        breach!("{opened} is closed while commands that use it are in flight");
    }
    opened.free(false)
}

pub fn get_event(event: Arc<Event>, out: &mut ze_ipc_event_counter_based_handle_t) -> Result {
    answer(&mut out.data, event.ipc_handle()?.encode())
}

pub fn open_event(
    _: Arc<Context>,
    handle: ze_ipc_event_counter_based_handle_t,
    out: &mut ze_event_handle_t,
) -> Result {
    answer(out, Event::open(Locator::decode(handle.data))?.publish())
}

pub fn close_event(event: Arc<Event>) -> Result {
    event.close()
}
