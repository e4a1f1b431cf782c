//! External semaphores, through the standard extension or through Intel's forerunner of it.

use ur_l0_sys::intel_semaphores as intel;
use ur_l0_sys::ze::*;

use super::table::{Source, table};
use crate::abi::ExternalObject;
use crate::base::error::Result;
use crate::base::os::descriptor::Descriptor;
use crate::ze::{Device, EventArgs, List, Ownership, RawHandle, SemaphoreHandle, Tagged, call};

#[derive(Clone, Copy)]
pub enum Operation {
    Wait,
    Signal,
}

table! {
    /// The structures of Intel's forerunner differ from the standard ones only in their tags.
    SemaphoreFns since 12 {
        zeDeviceImportExternalSemaphoreExt = Device.pfnImportExternalSemaphoreExt
            or zeIntelDeviceImportExternalSemaphoreExp,
        zeDeviceReleaseExternalSemaphoreExt = Device.pfnReleaseExternalSemaphoreExt
            or zeIntelDeviceReleaseExternalSemaphoreExp,
        zeCommandListAppendWaitExternalSemaphoreExt = CommandList.pfnAppendWaitExternalSemaphoreExt
            or zeIntelCommandListAppendWaitExternalSemaphoresExp,
        zeCommandListAppendSignalExternalSemaphoreExt = CommandList.pfnAppendSignalExternalSemaphoreExt
            or zeIntelCommandListAppendSignalExternalSemaphoresExp,
    }
}

pub struct Semaphore {
    handle: SemaphoreHandle,
    functions: &'static SemaphoreFns,
    _ownership: Ownership,
}

impl SemaphoreFns {
    fn is_intels(&self) -> bool {
        self.source != Source::Loader
    }

    /// The descriptor stays the caller's. From 26.05, Intel's driver closes the one that it is given.
    pub fn import(
        &'static self,
        device: Device,
        object: &ExternalObject,
        kind: ze_external_semaphore_ext_flags_t,
    ) -> Result<Semaphore> {
        let &ExternalObject::Descriptor(number) = object else {
            return with_older_fence(kind, |kind| self.import_as(device, object, kind));
        };
        let give = |given| self.import_as(device, &ExternalObject::Descriptor(given), kind);
        Descriptor::copy_of_programs(number)?.lend(number, give).0
    }

    fn import_as(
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
        let device = self.source.translate(zel_handle_type_t::ZEL_HANDLE_DEVICE, device.raw());
        // SAFETY: a live handle, a chain of tagged descriptions, and room for the answer.
        let handle = SemaphoreHandle::produced_by(|semaphore| unsafe {
            call!(self => zeDeviceImportExternalSemaphoreExt(device, &description, semaphore))
        })?;
        // SAFETY: the handle came from this table, and this is its last use.
        let release =
            move || unsafe { call!(self => zeDeviceReleaseExternalSemaphoreExt(handle.raw())) };
        Ok(Semaphore { handle, functions: self, _ownership: Ownership::ending_with(release) })
    }
}

/// A driver that doesn't know Direct3D 11's fences takes their handles as Direct3D 12's.
fn with_older_fence<T>(
    kind: ze_external_semaphore_ext_flags_t,
    import: impl Fn(ze_external_semaphore_ext_flags_t) -> Result<T>,
) -> Result<T> {
    import(kind).or_else(|error| match (kind, error.driver_result()) {
        (
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D11_FENCE,
            Some(ze_result_t::ERROR_UNSUPPORTED_FEATURE),
        ) => import(ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D12_FENCE),
        _ => Err(error),
    })
}

impl Semaphore {
    /// Appends a wait or a signal. Intel's driver takes these only on an immediate list.
    pub fn append(
        &self,
        list: &mut List,
        operation: Operation,
        value: u64,
        events: EventArgs,
    ) -> Result {
        let functions = self.functions;
        let (list, semaphore) = (functions.source.list(list), &mut self.handle.raw());
        let wait = &mut ze_external_semaphore_wait_params_ext_t { value, ..Tagged::new() };
        let signal = &mut ze_external_semaphore_signal_params_ext_t { value, ..Tagged::new() };
        if functions.is_intels() {
            (wait.stype, signal.stype) = (intel::WAIT_PARAMS, intel::SIGNAL_PARAMS);
        }
        functions.source.with_events(events, |events| {
            let (done, count, waits) =
                (events.raw_signal(), events.waits.len() as u32, events.raw_waits());
            // SAFETY: live handles in the form that the function takes, and one tagged structure.
            unsafe {
                match operation {
                    Operation::Wait => {
                        call!(functions => zeCommandListAppendWaitExternalSemaphoreExt(
                            list, 1, semaphore, wait, done, count, waits
                        ))
                    }
                    Operation::Signal if functions.is_intels() => {
                        // The forerunner's function differs in the type of its count.
                        let append: intel::zeIntelCommandListAppendSignalExternalSemaphoresExp =
                            std::mem::transmute(
                                functions.zeCommandListAppendSignalExternalSemaphoreExt,
                            );
                        call!(append as zeCommandListAppendSignalExternalSemaphoreExt(
                            list, 1, semaphore, signal, done, count, waits
                        ))
                    }
                    Operation::Signal => {
                        call!(functions => zeCommandListAppendSignalExternalSemaphoreExt(
                            list, 1, semaphore, signal, done, count, waits
                        ))
                    }
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_direct3d_11_fence_is_tried_again() {
        let older_driver = |kind| match kind {
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D12_FENCE => Ok(()),
            _ => crate::ze::check("import", ze_result_t::ERROR_UNSUPPORTED_FEATURE),
        };
        let kinds = [
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D11_FENCE,
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_WIN32,
        ];
        assert_eq!(kinds.map(|kind| with_older_fence(kind, older_driver).is_ok()), [true, false]);
    }
}
