//! External semaphores, through the standard extension or through Intel's forerunner of it.

use ur_l0_sys::intel_semaphores as intel;
use ur_l0_sys::ze::*;

use super::driver::translate;
use super::functions::loader;
use super::owned::Ownership;
use super::slots::are_filled;
use super::{Device, Driver, List, Slots, Sync, Tagged, call, produce};
use crate::abi::ExternalObject;
use crate::error::Result;
use crate::os::USES_WIN32_HANDLES;

#[derive(Clone, Copy)]
pub enum Operation {
    Wait,
    Signal,
}

/// Whole or absent.
#[allow(non_snake_case)]
pub struct SemaphoreFns {
    zeDeviceImportExternalSemaphoreExt: zeDeviceImportExternalSemaphoreExt,
    zeDeviceReleaseExternalSemaphoreExt: zeDeviceReleaseExternalSemaphoreExt,
    zeCommandListAppendWaitExternalSemaphoreExt: zeCommandListAppendWaitExternalSemaphoreExt,
    signal: SignalFn,
}

/// The one function whose type differs, and so the mark of which extension a table is.
#[derive(Clone, Copy)]
enum SignalFn {
    Standard(zeCommandListAppendSignalExternalSemaphoreExt),
    /// These functions come from the driver, and take translated handles.
    Intel(intel::zeIntelCommandListAppendSignalExternalSemaphoresExp),
}

pub struct Semaphore {
    handle: usize,
    functions: &'static SemaphoreFns,
    _ownership: Ownership,
}

impl SemaphoreFns {
    pub fn from_loader(slots: Slots) -> Option<Self> {
        let is_whole = are_filled!(
            slots,
            12,
            Device.pfnImportExternalSemaphoreExt,
            Device.pfnReleaseExternalSemaphoreExt,
            CommandList.pfnAppendWaitExternalSemaphoreExt,
            CommandList.pfnAppendSignalExternalSemaphoreExt
        );
        let loader = loader().filter(|_| is_whole)?;
        // SAFETY: each type is the one that the headers give the name.
        unsafe {
            Some(Self::with(
                *loader.get(c"zeDeviceImportExternalSemaphoreExt").ok()?,
                *loader.get(c"zeDeviceReleaseExternalSemaphoreExt").ok()?,
                *loader.get(c"zeCommandListAppendWaitExternalSemaphoreExt").ok()?,
                SignalFn::Standard(
                    *loader.get(c"zeCommandListAppendSignalExternalSemaphoreExt").ok()?,
                ),
            ))
        }
    }

    /// Only its form for file descriptors is declared.
    pub fn from_driver(driver: Driver) -> Option<Self> {
        let driver = Some(driver).filter(|_| !USES_WIN32_HANDLES)?;
        // SAFETY: each type is the one that Intel's header gave the name.
        unsafe {
            Some(Self::with(
                driver.function(c"zeIntelDeviceImportExternalSemaphoreExp")?,
                driver.function(c"zeIntelDeviceReleaseExternalSemaphoreExp")?,
                driver.function(c"zeIntelCommandListAppendWaitExternalSemaphoresExp")?,
                SignalFn::Intel(
                    driver.function(c"zeIntelCommandListAppendSignalExternalSemaphoresExp")?,
                ),
            ))
        }
    }

    fn with(
        import: zeDeviceImportExternalSemaphoreExt,
        release: zeDeviceReleaseExternalSemaphoreExt,
        wait: zeCommandListAppendWaitExternalSemaphoreExt,
        signal: SignalFn,
    ) -> Self {
        Self {
            zeDeviceImportExternalSemaphoreExt: import,
            zeDeviceReleaseExternalSemaphoreExt: release,
            zeCommandListAppendWaitExternalSemaphoreExt: wait,
            signal,
        }
    }

    fn is_intels(&self) -> bool {
        matches!(self.signal, SignalFn::Intel(_))
    }

    /// A handle, perhaps null, as these functions take it.
    fn handle<T>(&self, kind: zel_handle_type_t, handle: *mut T) -> *mut T {
        if self.is_intels() && !handle.is_null() { translate(kind, handle) } else { handle }
    }

    /// The descriptor stays the caller's.
    pub fn import(
        &'static self,
        device: Device,
        object: &ExternalObject,
        kind: ze_external_semaphore_ext_flags_t,
    ) -> Result<Semaphore> {
        let mut file = ze_external_semaphore_fd_ext_desc_t::new();
        let mut win32 = ze_external_semaphore_win32_ext_desc_t::new();
        match object {
            ExternalObject::Descriptor(number) => file.fd = *number,
            ExternalObject::Handle(number) => win32.handle = *number as _,
            // Typed as `char`, but Intel's own adapter passes the wide string too.
            ExternalObject::Name(name) => win32.name = name.as_ptr().cast(),
        }
        let mut description = ze_external_semaphore_ext_desc_t { flags: kind, ..Tagged::new() };
        if self.is_intels() {
            (description.stype, file.stype) = (intel::DESC, intel::FD_DESC);
            let is_binary = kind == ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD;
            description.flags = if is_binary { intel::OPAQUE_FD } else { intel::TIMELINE_FD };
        }
        description.pNext = match object {
            ExternalObject::Descriptor(_) => (&raw const file).cast(),
            _ => (&raw const win32).cast(),
        };
        let device = self.handle(zel_handle_type_t::ZEL_HANDLE_DEVICE, device.raw());
        // SAFETY: a live handle, a chain of tagged descriptions, and room for the answer.
        let raw: ze_external_semaphore_ext_handle_t = produce(|semaphore| unsafe {
            call!(self => zeDeviceImportExternalSemaphoreExt(device, &description, semaphore))
        })?;
        let handle = raw as usize;
        // SAFETY: the handle came from this table, and this is its last use.
        let release =
            move || unsafe { call!(self => zeDeviceReleaseExternalSemaphoreExt(handle as _)) };
        Ok(Semaphore { handle, functions: self, _ownership: Ownership::ending_with(release) })
    }
}

impl std::fmt::Debug for SemaphoreFns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.is_intels() { "driver" } else { "loader" })
    }
}

impl Semaphore {
    /// Intel's driver takes this only on an immediate list.
    pub fn append(&self, list: &mut List, operation: Operation, value: u64, sync: Sync) -> Result {
        let functions = self.functions;
        let event = |event| functions.handle(zel_handle_type_t::ZEL_HANDLE_EVENT, event);
        let list = functions.handle(zel_handle_type_t::ZEL_HANDLE_COMMAND_LIST, list.raw());
        let waits: Vec<_> = sync.waits.iter().map(|wait| event(*wait as _) as usize).collect();
        let sync = Sync { waits: &waits, signal: event(sync.signal) };
        let (done, count, waits) = (sync.signal, waits.len() as u32, sync.wait_handles());

        let semaphore = &mut (self.handle as ze_external_semaphore_ext_handle_t);
        let wait = &mut ze_external_semaphore_wait_params_ext_t { value, ..Tagged::new() };
        let signal = &mut ze_external_semaphore_signal_params_ext_t { value, ..Tagged::new() };
        if functions.is_intels() {
            (wait.stype, signal.stype) = (intel::WAIT_PARAMS, intel::SIGNAL_PARAMS);
        }
        // SAFETY: live handles in the form that the function takes, and one tagged structure.
        unsafe {
            match (operation, functions.signal) {
                (Operation::Wait, _) => {
                    call!(functions => zeCommandListAppendWaitExternalSemaphoreExt(
                        list, 1, semaphore, wait, done, count, waits
                    ))
                }
                (Operation::Signal, SignalFn::Standard(append)) => {
                    signalling(|| append(list, 1, semaphore, signal, done, count, waits))
                }
                (Operation::Signal, SignalFn::Intel(append)) => {
                    signalling(|| append(list, 1, semaphore, signal, done, count, waits))
                }
            }
        }
    }
}

/// What `call!` does, for either type of the function.
fn signalling(append: impl FnOnce() -> ze_result_t) -> Result {
    const NAME: &str = "zeCommandListAppendSignalExternalSemaphoreExt";
    let _turn = super::announce(NAME);
    super::check(NAME, append())
}
