//! The part that Linux plays: the render node and its ioctls.

mod address_space;
mod buffer;
mod exports;
mod query;
mod submit;
mod sync_object;

use std::collections::HashMap;
use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::Arc;

pub use address_space::AddressSpace;
use anyhow::anyhow;
use buffer::{Buffer, STORE};
pub use exports::Exports;
pub use sync_object::SyncObjects;

use crate::config::CONFIG;
use crate::device::{DEVICE, Device};
use crate::uapi::*;

pub struct Errno(pub c_int);

type Result<T = ()> = std::result::Result<T, Errno>;

const INVALID: Errno = Errno(libc::EINVAL);
const NOT_FOUND: Errno = Errno(libc::ENOENT);

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// Reports a request that Linux may know, and the emulation doesn't.
fn unknown(what: std::fmt::Arguments) -> Errno {
    crate::report(&anyhow!("unknown {what}"));
    INVALID
}

/// One opening of a card's render node.
pub struct Client {
    card: u16,
    handles: HashMap<u32, Arc<Buffer>>,
}

/// A node is the file that holds all buffers, so `mmap` needs no stand-in. The file's position
/// holds the client's index, which so survives `dup`.
pub fn open(card: u16) -> Result<c_int> {
    let path = format!("/proc/self/fd/{}", STORE.file.as_raw_fd());
    let mut node = File::options().read(true).write(true).open(path)?;
    let clients = &mut DEVICE.lock().clients;
    node.seek(SeekFrom::Start(clients.len() as u64))?;
    clients.push(Client { card, handles: HashMap::new() });
    Ok(node.into_raw_fd())
}

pub fn client_of(descriptor: c_int) -> Option<usize> {
    if buffer::identity(descriptor)? != buffer::identity(STORE.file.as_raw_fd())? {
        return None;
    }
    // SAFETY: `lseek` takes no pointer.
    usize::try_from(unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) }).ok()
}

/// # Safety
/// `argument` is the structure that `request` names, and the addresses in it are as `xe_drm.h` asks.
pub unsafe fn ioctl(client: usize, request: c_ulong, argument: *mut c_void) -> Result {
    let card = DEVICE.lock().clients.get(client).ok_or(INVALID)?.card;
    let device = || DEVICE.lock();
    // SAFETY: the caller's promise.
    unsafe {
        match request {
            IOCTL_VERSION => query::version(&mut *argument.cast()),
            IOCTL_XE_DEVICE_QUERY => query::answer(card, &mut *argument.cast()),
            IOCTL_XE_GEM_CREATE => device().create_buffer(client, &mut *argument.cast()),
            IOCTL_XE_GEM_MMAP_OFFSET => device().mmap_offset(client, &mut *argument.cast()),
            IOCTL_GEM_CLOSE => device().close_buffer(client, &*argument.cast()),
            IOCTL_PRIME_HANDLE_TO_FD => device().export(client, &mut *argument.cast()),
            IOCTL_PRIME_FD_TO_HANDLE => device().import(client, &mut *argument.cast()),
            IOCTL_XE_VM_CREATE => device().create_space(&mut *argument.cast()),
            IOCTL_XE_VM_DESTROY => {
                let id = (*argument.cast::<drm_xe_vm_destroy>()).vm_id;
                device().spaces.remove(&id).map(drop).ok_or(NOT_FOUND)
            }
            IOCTL_XE_VM_BIND => device().bind(client, &*argument.cast()),
            IOCTL_XE_EXEC_QUEUE_CREATE => device().create_queue(card, &mut *argument.cast()),
            IOCTL_XE_EXEC_QUEUE_DESTROY => {
                let id = (*argument.cast::<drm_xe_exec_queue_destroy>()).exec_queue_id;
                device().queues.remove(&id).map(drop).ok_or(NOT_FOUND)
            }
            IOCTL_XE_EXEC_QUEUE_GET_PROPERTY => device().queue_property(&mut *argument.cast()),
            IOCTL_XE_EXEC => device().exec(&*argument.cast()),
            IOCTL_XE_WAIT_USER_FENCE => submit::wait_user_fence(&*argument.cast()),
            IOCTL_SYNCOBJ_FD_TO_HANDLE => device().import_sync_object(&mut *argument.cast()),
            IOCTL_SYNCOBJ_DESTROY => {
                device().sync_objects.destroy((*argument.cast::<drm_syncobj_destroy>()).handle)
            }
            IOCTL_SYNCOBJ_WAIT => {
                let it = &*argument.cast::<drm_syncobj_wait>();
                device().sync_objects.poll(it.handles, 0, it.count_handles, it.timeout_nsec)
            }
            IOCTL_SYNCOBJ_TIMELINE_WAIT => {
                let it = &*argument.cast::<drm_syncobj_timeline_wait>();
                device().sync_objects.poll(it.handles, it.points, it.count_handles, it.timeout_nsec)
            }
            IOCTL_SYNCOBJ_SIGNAL => {
                let it = &*argument.cast::<drm_syncobj_array>();
                device().sync_objects.signal(it.handles, 0, it.count_handles)
            }
            IOCTL_SYNCOBJ_TIMELINE_SIGNAL => {
                let it = &*argument.cast::<drm_syncobj_timeline_array>();
                device().sync_objects.signal(it.handles, it.points, it.count_handles)
            }
            _ => Err(unknown(format_args!("ioctl {request:#x}"))),
        }
    }
}

/// # Safety
/// Unless `count` is zero, there are that many items at `address`.
unsafe fn array<'a, T>(address: u64, count: u32) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(address as *const T, count as usize) }
}

impl Device {
    fn buffer(&self, client: usize, handle: u32) -> Result<&Arc<Buffer>> {
        self.clients[client].handles.get(&handle).ok_or(NOT_FOUND)
    }

    fn new_handle(&mut self, client: usize, buffer: Arc<Buffer>) -> u32 {
        let handle = self.new_id();
        self.clients[client].handles.insert(handle, buffer);
        handle
    }

    fn create_buffer(&mut self, client: usize, create: &mut drm_xe_gem_create) -> Result {
        self.exports.forget_closed();
        let buffer = Buffer::new(self.clients[client].card, create.placement, create.size)?;
        create.handle = self.new_handle(client, Arc::new(buffer));
        Ok(())
    }

    fn mmap_offset(&self, client: usize, request: &mut drm_xe_gem_mmap_offset) -> Result {
        // The one flag asks for a page that orders writes over PCIe. Older kernels refuse it too.
        if request.flags != 0 {
            return Err(INVALID);
        }
        request.offset = self.buffer(client, request.handle)?.range.start;
        Ok(())
    }

    fn close_buffer(&mut self, client: usize, close: &drm_gem_close) -> Result {
        self.clients[client].handles.remove(&close.handle).ok_or(INVALID)?;
        self.exports.forget_closed();
        Ok(())
    }

    fn create_space(&mut self, create: &mut drm_xe_vm_create) -> Result {
        let wants_faults = create.flags & DRM_XE_VM_CREATE_FLAG_FAULT_MODE != 0;
        if wants_faults && !CONFIG.part.recovers_from_page_faults {
            return Err(INVALID);
        }
        create.vm_id = self.new_id();
        self.spaces.insert(create.vm_id, AddressSpace::default());
        Ok(())
    }

    /// # Safety
    /// The addresses in `bind` are as `xe_drm.h` asks.
    unsafe fn bind(&mut self, client: usize, bind: &drm_xe_vm_bind) -> Result {
        if bind.num_binds != 1 {
            return Err(unknown(format_args!("bind of {} ranges", bind.num_binds)));
        }
        // SAFETY: a single operation is inline.
        let operation = unsafe { &bind.__bindgen_anon_1.bind };
        let buffer = self.buffer(client, operation.obj).ok().cloned();
        self.spaces.get_mut(&bind.vm_id).ok_or(NOT_FOUND)?.bind(operation, buffer)?;
        // SAFETY: the caller's promise.
        for (address, value) in unsafe { submit::user_fences(bind.syncs, bind.num_syncs) }? {
            // SAFETY: a bind's fence is an address of the CPU.
            unsafe { (address as *mut u64).write_volatile(value) };
        }
        Ok(())
    }
}
