//! The numbers through which the driver shares objects: file descriptors, or Win32 handles.

use std::ffi::c_int;
use std::io;

use super::system::descriptor::is_not_open;
pub use super::system::descriptor::{Descriptor, is_dma_buf};
use crate::base::error::{Code, Error, Result};

/// Only the low 32 bits of a Win32 handle count.
pub type Number = c_int;

/// Names a descriptor of some process.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RemoteDescriptor {
    pub process: u32,
    pub number: Number,
    /// Tells the memory from any other file that gets the same number after a close.
    pub inode: u64,
}

impl Descriptor {
    /// Duplicates a number that the program gave.
    pub fn copy_of_programs(number: Number) -> Result<Self> {
        Self::copy_of(number).map_err(|cause| match is_not_open(&cause) {
            true => Error::new(Code::ERROR_INVALID_VALUE, "the descriptor is not open"),
            false => exhausted(cause),
        })
    }

    /// Gives the number to a call that may close it, even if it fails. Returns the call's result, and
    /// the descriptor unless it was closed. `self` is a duplicate of `original`.
    pub fn lend<T>(self, original: Number, call: impl FnOnce(Number) -> T) -> (T, Option<Self>) {
        let (outcome, mut kept) = (call(self.number()), Some(self));
        // A closed number may name another file by now.
        std::mem::forget(kept.take_if(|it| !it.is_copy_of(original)));
        (outcome, kept)
    }
}

pub fn exhausted(cause: io::Error) -> Error {
    Error::new(Code::ERROR_OUT_OF_RESOURCES, format!("the memory has no descriptor: {cause}"))
}
