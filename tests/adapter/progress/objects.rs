//! Each kind of memory behind one interface: create it, write to it, release it.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_device_mem_alloc_desc_t, ze_structure_type_t};

use super::blockers::wait_and_release;
use super::supports;
use crate::common::external::{OPAQUE_FD, import_memory, memory_file};
use crate::common::images::{self, INTS, origin, region};
use crate::common::rig::*;
use crate::virtual_memory::READ_WRITE;

/// The bytes in a row of an image, and the least size of an object.
const ROW: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Host,
    Shared,
    Pitched,
    /// Allocated and freed by commands.
    Async,
    Buffer,
    /// A buffer that owns memory from the driver.
    NativeBuffer,
    Image,
    BindlessImage,
    /// Physical memory, mapped to a reserved range.
    Mapped,
    Exportable,
    /// The program's own memory.
    Registered,
    /// Opened through an IPC handle.
    Opened,
    /// Imported from another API.
    External,
}

impl Kind {
    pub fn all(rig: &Rig) -> Vec<Self> {
        use Kind::*;
        let mut all = vec![
            Device,
            Host,
            Shared,
            Pitched,
            Async,
            Buffer,
            NativeBuffer,
            Image,
            BindlessImage,
            Mapped,
            Exportable,
            Registered,
            Opened,
            External,
        ];
        // The emulated device imports only what it has exported.
        all.retain(|kind| !(*kind == External && super::is_on_intels_driver()));
        Self::among(rig, &all)
    }

    /// Those of `kinds` that the device has.
    pub fn among(rig: &Rig, kinds: &[Self]) -> Vec<Self> {
        let feature = |kind| match kind {
            Self::Image => Some(ur_device_info_t::IMAGE_SUPPORT),
            Self::BindlessImage | Self::Pitched => {
                Some(ur_device_info_t::BINDLESS_IMAGES_SUPPORT_EXP)
            }
            Self::Registered => Some(ur_device_info_t::USM_HOST_ALLOC_REGISTER_SUPPORT_EXP),
            _ => None,
        };
        let exists = |kind: &Self| feature(*kind).is_none_or(|it| supports(rig, it));
        kinds.iter().copied().filter(exists).collect()
    }
}

pub struct Object {
    kind: Kind,
    /// An address, or a handle.
    pub memory: *mut c_void,
    size: usize,
    /// A pixel in host USM, for images.
    source: *mut c_void,
    release: Box<dyn FnOnce()>,
}

// SAFETY: the handles may be used from any thread, and only the owner can call `release`.
unsafe impl Sync for Object {}

/// Like `get!`, but returns the error.
macro_rules! try_get {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        match ur!($name($($argument,)* &raw mut result)) {
            ur_result_t::SUCCESS => result,
            code => return Err(code),
        }
    }};
}

fn shape(size: usize) -> ur_image_desc_t {
    images::description(images::Kind::IMAGE2D, [ROW / 4, size / ROW, 1])
}

impl Object {
    /// `queue` allocates and frees it if it is [`Kind::Async`].
    #[track_caller]
    pub fn new(rig: &Rig, queue: Queue, kind: Kind, size: usize) -> Self {
        let outcome = Self::try_new(rig, queue, kind, size);
        outcome.unwrap_or_else(|code| panic!("{kind:?}: {code:?}: {}", crate::common::last_error()))
    }

    pub fn try_new(rig: &Rig, queue: Queue, kind: Kind, size: usize) -> Result<Self, ur_result_t> {
        let (context, device, pool) = (rig.context, rig.gpu.device, null_mut());
        let is_image = matches!(kind, Kind::Image | Kind::BindlessImage);
        let source = if is_image { rig.host(&[1]).start() } else { null_mut() };
        let object = |memory, release| Self { kind, memory, size, source, release };
        let usm = |start| object(start, Box::new(move || ok!(urUSMFree(context, start))));
        let handle =
            |it: ur_mem_handle_t| object(it.cast(), Box::new(move || ok!(urMemRelease(it))));
        Ok(match kind {
            Kind::Device => usm(try_get!(urUSMDeviceAlloc(context, device, null(), pool, size))),
            Kind::Host => usm(try_get!(urUSMHostAlloc(context, null(), pool, size))),
            Kind::Shared => usm(try_get!(urUSMSharedAlloc(context, device, null(), pool, size))),
            Kind::Pitched => {
                let (mut start, rows) = (null_mut(), size / ROW);
                let _: usize = try_get!(urUSMPitchedAllocExp(
                    context,
                    device,
                    null(),
                    pool,
                    ROW,
                    rows,
                    4,
                    &mut start
                ));
                usm(start)
            }
            Kind::Async => {
                let (mut start, queue) = (null_mut(), queue.0);
                let allocated = try_get!(urEnqueueUSMDeviceAllocExp(
                    queue,
                    pool,
                    size,
                    null(),
                    0,
                    null(),
                    &mut start
                ));
                ok!(urEventRelease(allocated));
                let free =
                    move || ok!(urEnqueueUSMFreeExp(queue, pool, start, 0, null(), null_mut()));
                object(start, Box::new(free))
            }
            Kind::Buffer => handle(try_get!(urMemBufferCreate(context, 0, size, null()))),
            Kind::NativeBuffer => {
                let (stype, mut start) = (ze_structure_type_t::DEVICE_MEM_ALLOC_DESC, null_mut());
                let plain = ze_device_mem_alloc_desc_t { stype, ..Default::default() };
                let (native, card) = (rig.native_context(), rig.native_device());
                ze!(zeMemAllocDevice(native, &plain, size, 0, card, &mut start));
                let stype = ur_structure_type_t::MEM_NATIVE_PROPERTIES;
                let owned = ur_mem_native_properties_t {
                    stype,
                    pNext: null_mut(),
                    isNativeHandleOwned: true,
                };
                handle(try_get!(urMemBufferCreateWithNativeHandle(start as usize, context, &owned)))
            }
            Kind::Image => {
                let flags = UR_MEM_FLAG_READ_WRITE;
                handle(try_get!(urMemImageCreate(context, flags, &INTS, &shape(size), null_mut())))
            }
            Kind::BindlessImage => {
                let shape = shape(size);
                let image: usize =
                    try_get!(urBindlessImagesImageAllocateExp(context, device, &INTS, &shape));
                let view: usize = try_get!(urBindlessImagesUnsampledImageCreateExp(
                    context, device, image, &INTS, &shape
                ));
                let release = move || {
                    ok!(urBindlessImagesUnsampledImageHandleDestroyExp(context, device, view));
                    ok!(urBindlessImagesImageFreeExp(context, device, image));
                };
                object(image as _, Box::new(release))
            }
            Kind::Mapped => {
                let physical = try_get!(urPhysicalMemCreate(context, device, size, null()));
                let start = get!(urVirtualMemReserve(context, null(), size));
                ok!(urVirtualMemMap(context, start, size, physical, 0, READ_WRITE));
                let release = move || {
                    ok!(urVirtualMemUnmap(context, start, size));
                    ok!(urVirtualMemFree(context, start, size));
                    ok!(urPhysicalMemRelease(physical));
                };
                object(start, Box::new(release))
            }
            Kind::Exportable => {
                let start = try_get!(urMemoryExportAllocExportableMemoryExp(
                    context, device, 0, size, OPAQUE_FD
                ));
                let free =
                    move || ok!(urMemoryExportFreeExportableMemoryExp(context, device, start));
                object(start, Box::new(free))
            }
            Kind::Registered => {
                let mut bytes = vec![0_u8; size + 4096];
                let start = bytes.as_mut_ptr().map_addr(|it| it.next_multiple_of(4096)).cast();
                ok!(urUSMHostAllocRegisterExp(context, start, size, null()));
                let release = move || {
                    ok!(urUSMHostAllocUnregisterExp(context, start));
                    drop(bytes);
                };
                object(start, Box::new(release))
            }
            Kind::Opened => {
                let mut data = null_mut();
                let length =
                    get!(urIPCGetMemHandleExp(context, rig.device_memory(size), &mut data));
                let start = try_get!(urIPCOpenMemHandleExp(context, device, data, length));
                rig.defer(move || ok!(urIPCPutMemHandleExp(context, data)));
                object(start, Box::new(move || ok!(urIPCCloseMemHandleExp(context, start))))
            }
            Kind::External => {
                let file = memory_file(&[]);
                file.set_len(size as u64).unwrap();
                let memory = import_memory(rig, &file);
                let start = try_get!(urBindlessImagesMapExternalLinearMemoryExp(
                    context,
                    device,
                    0,
                    size as u64,
                    memory
                ));
                let release = move || {
                    ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, start));
                    ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
                };
                object(start, Box::new(release))
            }
        })
    }

    /// Sets its first `i32` to 1. The caller releases the event.
    #[track_caller]
    pub fn write(&self, queue: Queue, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
        let (outcome, kind) = (self.try_write(queue, waits), self.kind);
        outcome.unwrap_or_else(|code| panic!("{kind:?}: {code:?}: {}", crate::common::last_error()))
    }

    pub fn try_write(
        &self,
        Queue(queue): Queue,
        waits: &[ur_event_handle_t],
    ) -> Result<ur_event_handle_t, ur_result_t> {
        let (one, count, waits) = ([1_i32].as_ptr().cast(), waits.len() as u32, wait_list(waits));
        let (to, from, corner) = (self.memory, self.source, origin([0; 3]));
        Ok(match self.kind {
            Kind::Buffer | Kind::NativeBuffer => {
                try_get!(urEnqueueMemBufferFill(queue, to.cast(), one, 4, 0, 4, count, waits))
            }
            Kind::Image => try_get!(urEnqueueMemImageWrite(
                queue,
                to.cast(),
                false,
                corner,
                region([1; 3]),
                0,
                0,
                from,
                count,
                waits
            )),
            Kind::BindlessImage => {
                let pixel = images::description(images::Kind::IMAGE2D, [1; 3]);
                let mut part = ur_exp_image_copy_region_t {
                    stype: ur_structure_type_t::EXP_IMAGE_COPY_REGION,
                    copyExtent: region([4, 1, 1]),
                    ..Default::default()
                };
                try_get!(urBindlessImagesImageCopyExp(
                    queue,
                    from,
                    to,
                    &ur_image_desc_t { rowPitch: 4, ..pixel },
                    &shape(self.size),
                    &INTS,
                    &INTS,
                    &mut part,
                    UR_EXP_IMAGE_COPY_FLAG_HOST_TO_DEVICE,
                    ur_exp_image_copy_input_types_t::MEM_TO_IMAGE,
                    count,
                    waits
                ))
            }
            _ => try_get!(urEnqueueUSMFill(queue, to, 4, one, 4, count, waits)),
        })
    }

    /// Writes to it, and waits for that.
    #[track_caller]
    pub fn used_on(self, queue: Queue) -> Self {
        wait_and_release(self.write(queue, &[]));
        self
    }

    pub fn release(self) {
        (self.release)();
    }
}
