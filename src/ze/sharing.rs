//! Memory that is shared with other processes, other APIs, or the host.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use ur_l0_sys::ze::*;

use super::owned::Ownership;
use super::properties::describe;
use super::{Context, Device, Tagged, call, produce};
use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::base::os::USES_WIN32_HANDLES;
use crate::base::os::descriptor::{Descriptor, Number};

/// The driver's own part of an IPC handle, for memory or for an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IpcHandle(pub [u8; ZE_MAX_IPC_HANDLE_SIZE as usize]);

impl IpcHandle {
    pub const BLANK: Self = Self([0; _]);

    pub(super) fn from_data(data: [c_char; ZE_MAX_IPC_HANDLE_SIZE as usize]) -> Self {
        Self(data.map(|byte| byte as u8))
    }

    pub(super) fn data(self) -> [c_char; ZE_MAX_IPC_HANDLE_SIZE as usize] {
        self.0.map(|byte| byte as c_char)
    }

    /// The file descriptor with which an IPC handle of memory starts.
    pub fn descriptor(self) -> Number {
        Number::from_ne_bytes(std::array::from_fn(|index| self.0[index]))
    }

    /// Replaces the descriptor with one of this process. Older drivers always read the number as a
    /// descriptor of the opening process, and newer ones do once it has been changed.
    pub fn with_descriptor(mut self, local: &Descriptor) -> Self {
        self.0[..size_of::<Number>()].copy_from_slice(&local.number().to_ne_bytes());
        self
    }
}

/// An IPC handle of an allocation. Dropping it calls `zeMemPutIpcHandle`.
pub struct IpcExport {
    pub handle: IpcHandle,
    _ownership: Ownership,
}

impl IpcExport {
    pub fn new(context: &Arc<Context>, start: Address) -> Result<Self> {
        let identity = context.identify(start)?;
        // SAFETY: a live handle, and room for the answer; the driver looks the address up.
        let raw: ze_ipc_mem_handle_t = produce(|handle| unsafe {
            call!(zeMemGetIpcHandle(context.raw(), start.pointer(), handle))
        })?;
        let context = Arc::downgrade(context);
        // Freeing an allocation closes its IPC handles, and their descriptors may then be reused.
        let is_live = move |context: &Arc<Context>| context.identify(start).ok() == Some(identity);
        let put_back = move || {
            // SAFETY: a live context, and its handle of a live allocation.
            let put =
                |context: Arc<Context>| unsafe { call!(zeMemPutIpcHandle(context.raw(), raw)) };
            Weak::upgrade(&context).filter(is_live).map_or(Ok(()), put)
        };
        let _ownership = Ownership::ending_with(put_back);
        Ok(Self { handle: IpcHandle::from_data(raw.data), _ownership })
    }
}

impl Context {
    /// A value that tells the allocation at `start` from any later one at the same address.
    fn identify(&self, start: Address) -> Result<(u64, (Address, usize))> {
        // SAFETY: a live handle, and a tagged structure; the driver looks the address up.
        let properties = describe(|properties| unsafe {
            call!(zeMemGetAllocProperties(self.raw(), start.pointer(), properties, null_mut()))
        })?;
        // The driver's own pools have one id for all their chunks.
        Ok((properties.id, self.range_around(start)?))
    }

    /// The descriptor stays the driver's, and closes when the allocation is freed.
    pub fn descriptor_of(
        &self,
        start: Address,
        kind: ze_external_memory_type_flags_t,
    ) -> Result<Number> {
        let mut file = ze_external_memory_export_fd_t { flags: kind, fd: -1, ..Tagged::new() };
        let mut win32 = ze_external_memory_export_win32_handle_t { flags: kind, ..Tagged::new() };
        let export =
            if USES_WIN32_HANDLES { (&raw mut win32).cast() } else { (&raw mut file).cast() };
        let mut properties = ze_memory_allocation_properties_t { pNext: export, ..Tagged::new() };
        // SAFETY: a live handle, and a chain of tagged structures; the driver looks the address up.
        unsafe {
            call!(zeMemGetAllocProperties(self.raw(), start.pointer(), &mut properties, null_mut()))
        }?;
        let number = if win32.handle.is_null() { file.fd } else { win32.handle as Number };
        require(number >= 0, Code::ERROR_UNSUPPORTED_FEATURE, "the driver gave no descriptor")?;
        Ok(number)
    }
}

/// Memory outside the pools, which goes back to the driver when dropped, without any wait.
pub struct Unpooled {
    pub start: Address,
    pub size: usize,
    _ownership: Ownership,
}

impl Unpooled {
    pub fn open(context: &Arc<Context>, on: Device, handle: IpcHandle) -> Result<Self> {
        let handle = ze_ipc_mem_handle_t { data: handle.data() };
        // SAFETY: live handles, and room for the answer; the driver checks the IPC handle.
        let start: *mut c_void = produce(|start| unsafe {
            call!(zeMemOpenIpcHandle(context.raw(), on.raw(), handle, 0, start))
        })?;
        let (start, owner) = (Address(start as usize), context.clone());
        // SAFETY: a live handle, and the address that it opened.
        let close = move || unsafe { call!(zeMemCloseIpcHandle(owner.raw(), start.pointer())) };
        let _ownership = Ownership::ending_with(close);
        // The exporter's allocation may be a chunk of one of the driver's own pools.
        let (base, size) = context.range_around(start)?;
        Ok(Self { start, size: base.0 + size - start.0, _ownership })
    }

    pub fn exportable(
        context: &Arc<Context>,
        on: Device,
        size: usize,
        alignment: usize,
        kind: ze_external_memory_type_flags_t,
        relaxed: bool,
    ) -> Result<Self> {
        let flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
        let limits = ze_relaxed_allocation_limits_exp_desc_t { flags, ..Tagged::new() };
        let next = if relaxed { (&raw const limits).cast() } else { std::ptr::null() };
        let export = ze_external_memory_export_desc_t { pNext: next, flags: kind, ..Tagged::new() };
        let local =
            ze_device_mem_alloc_desc_t { pNext: (&raw const export).cast(), ..Tagged::new() };
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        Self::allocate(context, size, |start| unsafe {
            call!(zeMemAllocDevice(context.raw(), &local, size, alignment, on.raw(), start))
        })
    }

    /// Makes host USM of whole pages that the program owns.
    pub fn register(
        context: &Arc<Context>,
        start: Address,
        size: usize,
        read_only: bool,
    ) -> Result<Self> {
        let pages = ze_external_memmap_sysmem_ext_desc_t {
            pSystemMemory: start.pointer(),
            size: size as u64,
            ..Tagged::new()
        };
        let host = ze_host_mem_alloc_desc_t {
            pNext: (&raw const pages).cast(),
            flags: if read_only { ZE_HOST_MEM_ALLOC_FLAG_MEM_READ_ONLY } else { 0 },
            ..Tagged::new()
        };
        // SAFETY: a live handle, a chain of tagged descriptions, memory that the program vouches
        // for, and room for the answer.
        let region = Self::allocate(context, size, |start| unsafe {
            call!(zeMemAllocHost(context.raw(), &host, size, 1, start))
        })?;
        let why = "the driver didn't map the memory in place";
        require(region.start == start, Code::ERROR_UNSUPPORTED_FEATURE, why).map(|()| region)
    }

    pub(super) fn allocate(
        context: &Arc<Context>,
        size: usize,
        call: impl FnOnce(*mut *mut c_void) -> Result,
    ) -> Result<Self> {
        let (start, context) = (Address(produce(call)? as usize), context.clone());
        Ok(Self {
            start,
            size,
            _ownership: Ownership::ending_with(move || context.free_at_once(start)),
        })
    }
}
