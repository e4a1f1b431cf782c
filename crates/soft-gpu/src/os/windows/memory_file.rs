//! Memory with a handle: a section in the paging file.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, HandleOrNull, IntoRawHandle, OwnedHandle};
use std::ptr::null;

use windows_sys::Win32::Foundation::{CloseHandle, FALSE, HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Memory::*;

use crate::error::{Result, error};
use crate::os::Descriptor;

pub struct MemoryFile {
    section: OwnedHandle,
    pub size: usize,
    /// Zero: sections have no number.
    pub inode: u64,
}

/// # Safety
/// `result` is null, or a handle that nothing else will close.
unsafe fn own(result: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the caller's promise.
    let handle = unsafe { HandleOrNull::from_raw_handle(result) };
    handle.try_into().map_err(|_| io::Error::last_os_error())
}

impl MemoryFile {
    pub fn new(size: usize) -> Result<Self> {
        let (high, low) = ((size >> 32) as u32, size as u32);
        // SAFETY: the call takes only numbers, and returns a new handle.
        let section = unsafe {
            own(CreateFileMappingW(INVALID_HANDLE_VALUE, null(), PAGE_READWRITE, high, low, null()))
        };
        let section = section.map_err(|cause| error!(ERROR_OUT_OF_HOST_MEMORY, "{cause}"))?;
        Ok(Self { section, size, inode: 0 })
    }

    /// The memory behind one of the program's handles, which stays the program's.
    pub fn import(handle: Descriptor) -> Result<Self> {
        // SAFETY: the handle is only duplicated, which fails if it isn't open.
        Self::of(unsafe { BorrowedHandle::borrow_raw(handle as _) }.try_clone_to_owned())
    }

    /// # Safety
    /// `name` is a terminated wide string.
    pub unsafe fn named(name: *const u16) -> Result<Self> {
        // SAFETY: the caller's promise; the call returns a new handle.
        Self::of(unsafe { own(OpenFileMappingW(FILE_MAP_ALL_ACCESS, FALSE, name)) })
    }

    /// A section tells its size, in whole pages, only through a view.
    fn of(section: io::Result<OwnedHandle>) -> Result<Self> {
        let invalid = |cause| error!(ERROR_INVALID_ARGUMENT, "that is no section: {cause}");
        let (section, mut region) = (section.map_err(invalid)?, Default::default());
        // SAFETY: the view is new and is ended here, and `region` is valid for the write.
        unsafe {
            let view = MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, 0, 0);
            if view.Value.is_null() {
                return Err(invalid(io::Error::last_os_error()));
            }
            VirtualQuery(view.Value, &mut region, size_of_val(&region));
            UnmapViewOfFile(view);
        }
        Ok(Self { section, size: region.RegionSize, inode: 0 })
    }

    /// IPC handles are not implemented here.
    pub fn of_process(_process: u32, _: Descriptor, _inode: u64) -> Option<Self> {
        None
    }

    pub fn descriptor(&self) -> Descriptor {
        self.section.as_raw_handle() as _
    }

    /// A new handle, which the caller must close.
    pub fn duplicate(&self) -> Result<Descriptor> {
        let copy = self.section.try_clone().map(|copy| copy.into_raw_handle() as _);
        copy.map_err(|cause| error!(ERROR_OUT_OF_HOST_MEMORY, "no handle for the memory: {cause}"))
    }

    /// Importing a Win32 handle never consumes it, so a program has no cause to close ours.
    pub fn is_behind(&self, _: Descriptor) -> bool {
        true
    }
}

/// # Safety
/// Nothing else will use or close the handle.
pub unsafe fn close(handle: Descriptor) {
    // SAFETY: the caller's promise.
    unsafe { CloseHandle(handle as _) };
}
