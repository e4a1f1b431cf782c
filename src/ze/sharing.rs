//! Memory that is shared with other processes, other APIs, or the host.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::owned::Ownership;
use super::properties::describe;
use super::{Context, Device, Tagged, call, produce};
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::base::os::USES_WIN32_HANDLES;
use crate::base::os::descriptor::{Descriptor, Number, RemoteDescriptor, exhausted};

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
    fn descriptor(self) -> Number {
        Number::from_ne_bytes(std::array::from_fn(|index| self.0[index]))
    }

    /// Replaces the descriptor with one of this process. Older drivers always read the number so, and
    /// from 26.18 they do if it has changed.
    fn with_descriptor(mut self, local: Number) -> Self {
        self.0[..size_of::<Number>()].copy_from_slice(&local.to_ne_bytes());
        self
    }

    /// Clears the exporter's process id, if the handle has one. Otherwise drivers from 26.09 until
    /// 26.18 would look for our descriptor's number in that process.
    fn without_process(mut self, is_host_memory: bool) -> Self {
        // A handle without one has the memory's type there, and nothing after it. Host memory's type
        // reads as process 1.
        const PROCESS: std::ops::Range<usize> = 16..20;
        let is_short = is_host_memory && self.0[PROCESS.end..].iter().all(|byte| *byte == 0);
        if self.0[PROCESS] == std::process::id().to_ne_bytes() && !is_short {
            self.0[PROCESS].fill(0);
        }
        self
    }
}

/// The driver's IPC handle of an allocation, which is put back when dropped.
struct Lease<'a>(&'a Context, ze_ipc_mem_handle_t);

impl<'a> Lease<'a> {
    fn new(context: &'a Context, start: Address) -> Result<Self> {
        // SAFETY: a live handle, and room for the answer; the driver looks the address up.
        let get = |to| unsafe { call!(zeMemGetIpcHandle(context.raw(), start.pointer(), to)) };
        produce(get).map(|handle| Self(context, handle))
    }

    fn handle(&self) -> IpcHandle {
        IpcHandle::from_data(self.1.data)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // SAFETY: a live context, and its handle of a live allocation.
        let _ = unsafe { call!(zeMemPutIpcHandle(self.0.raw(), self.1)) };
    }
}

/// Tells an allocation from any later one at the same address.
#[derive(PartialEq)]
pub struct AllocationId(u64, (Address, usize));

impl Context {
    pub fn identify(&self, start: Address) -> Result<AllocationId> {
        // SAFETY: a live handle, and a tagged structure; the driver looks the address up.
        let properties = describe(|properties| unsafe {
            call!(zeMemGetAllocProperties(self.raw(), start.pointer(), properties, null_mut()))
        })?;
        // The driver's own pools have one id for all their chunks.
        Ok(AllocationId(properties.id, self.range_around(start)?))
    }

    /// What [`Unpooled::open`] needs, with a descriptor that the driver knows nothing of.
    pub fn export(&self, start: Address) -> Result<(IpcHandle, Descriptor)> {
        const ATTEMPTS: usize = 8;
        let is_host_memory = self.memory_at(start)?.0 == ze_memory_type_t::HOST;
        let inode = |number| RemoteDescriptor::of(number).map(|it| it.inode);
        let mut failure = Error::new(Code::ERROR_OUT_OF_RESOURCES, "the descriptor keeps closing");
        for _ in 0..ATTEMPTS {
            let lease = Lease::new(self, start)?;
            let copy = Descriptor::copy_of(lease.handle().descriptor()).map_err(exhausted);
            // Another thread's free may have closed the number before it was copied.
            let current = inode(Lease::new(self, start)?.handle().descriptor());
            match copy.and_then(|copy| Ok((inode(copy.number())? == current?).then_some(copy))) {
                Ok(Some(copy)) => {
                    return Ok((lease.handle().without_process(is_host_memory), copy));
                }
                Ok(None) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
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

/// Memory outside the pools, which goes back to the driver when dropped.
pub struct Unpooled {
    pub start: Address,
    pub size: usize,
    /// The start of the driver's allocation. An exporter's may be one of the driver's own pools.
    pub base: Address,
    _ownership: Ownership,
}

impl Unpooled {
    /// `file` is this process's descriptor of the memory that `handle` names.
    pub fn open(
        context: &Arc<Context>,
        on: Device,
        handle: IpcHandle,
        file: &Descriptor,
    ) -> Result<Self> {
        // Given the exporter's own number, the driver would fetch the descriptor itself, and cache it
        // for good under that number, which later stands for other memory.
        let copy = || Descriptor::copy_of(file.number()).map_err(exhausted);
        let first = copy()?;
        let given = if first.number() == handle.descriptor() { copy()? } else { first };
        // The driver closes the descriptor of host memory.
        let (start, _) = given.lend(file.number(), |number| {
            let handle = ze_ipc_mem_handle_t { data: handle.with_descriptor(number).data() };
            // SAFETY: live handles, and room for the answer; the driver checks the IPC handle.
            produce(|start| unsafe {
                call!(zeMemOpenIpcHandle(context.raw(), on.raw(), handle, 0, start))
            })
        });
        let start: *mut c_void = start?;
        let (start, owner) = (Address(start as usize), context.clone());
        let whole = context.range_around(start);
        // The driver finds the peers' imports only by the base.
        let base = whole.as_ref().map_or(start, |(base, _)| *base);
        // SAFETY: a live handle, and the allocation that it opened.
        let close = move || unsafe { call!(zeMemCloseIpcHandle(owner.raw(), base.pointer())) };
        let _ownership = Ownership::ending_with(close);
        Ok(Self { start, size: base.0 + whole?.1 - start.0, base, _ownership })
    }

    /// `free` is called with the start when the memory is dropped.
    pub fn exportable(
        context: &Arc<Context>,
        on: Device,
        size: usize,
        alignment: usize,
        kind: ze_external_memory_type_flags_t,
        relaxed: bool,
        free: impl Fn(&Context, Address) -> Result + Send + Sync + 'static,
    ) -> Result<Self> {
        let flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
        let limits = ze_relaxed_allocation_limits_exp_desc_t { flags, ..Tagged::new() };
        let next = if relaxed { (&raw const limits).cast() } else { std::ptr::null() };
        let export = ze_external_memory_export_desc_t { pNext: next, flags: kind, ..Tagged::new() };
        let local =
            ze_device_mem_alloc_desc_t { pNext: (&raw const export).cast(), ..Tagged::new() };
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        let start = produce(|start| unsafe {
            call!(zeMemAllocDevice(context.raw(), &local, size, alignment, on.raw(), start))
        })?;
        Ok(Self::own(context, start, size, free))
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
        let mapped = produce(|start| unsafe {
            call!(zeMemAllocHost(context.raw(), &host, size, 1, start))
        })?;
        // A deferred free could outlast the pages, and the driver would take new ones for the old.
        let region = Self::own(context, mapped, size, Context::free_at_once);
        let why = "the driver didn't map the memory in place";
        require(region.start == start, Code::ERROR_UNSUPPORTED_FEATURE, why).map(|()| region)
    }

    pub(super) fn own(
        context: &Arc<Context>,
        start: *mut c_void,
        size: usize,
        free: impl Fn(&Context, Address) -> Result + Send + Sync + 'static,
    ) -> Self {
        let (start, context) = (Address(start as usize), context.clone());
        let _ownership = Ownership::ending_with(move || free(&context, start));
        Self { start, size, base: start, _ownership }
    }
}
