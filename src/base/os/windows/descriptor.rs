//! Win32 handles.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::ERROR_INVALID_HANDLE;

use crate::base::error::{Error, Result};
use crate::base::os::descriptor::{Number, RemoteDescriptor};

/// Closes when dropped.
pub struct Descriptor(OwnedHandle);

impl Descriptor {
    pub fn copy_of(number: Number) -> io::Result<Self> {
        // SAFETY: the handle is only duplicated, which fails if it isn't open.
        unsafe { BorrowedHandle::borrow_raw(real(number)? as _) }.try_clone_to_owned().map(Self)
    }

    /// # Safety
    ///
    /// `result` is not positive, or a handle that nothing else will close.
    pub unsafe fn own(result: Number) -> io::Result<Self> {
        // SAFETY: the caller promises that nothing else will close the handle.
        real(result).map(|handle| Self(unsafe { OwnedHandle::from_raw_handle(handle as _) }))
    }

    pub fn number(&self) -> Number {
        self.0.as_raw_handle() as Number
    }

    /// The driver closes no Win32 handle that it is given.
    pub fn is_copy_of(&self, _: Number) -> bool {
        true
    }
}

/// Refuses null and the negative pseudo handles. Those stand for the process and its threads, so
/// `DuplicateHandle` would accept them.
fn real(number: Number) -> io::Result<Number> {
    let not_open = || io::Error::from_raw_os_error(ERROR_INVALID_HANDLE as i32);
    (number > 0).then_some(number).ok_or_else(not_open)
}

pub fn is_dma_buf(_: Number) -> bool {
    false
}

pub fn is_not_open(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(ERROR_INVALID_HANDLE as i32)
}

impl RemoteDescriptor {
    pub fn of(_: Number) -> Result<Self> {
        Err(Error::unsupported("IPC handles need Linux"))
    }

    pub fn fetch(self) -> Result<Descriptor> {
        Err(Error::unsupported("IPC handles need Linux"))
    }
}
