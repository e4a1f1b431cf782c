//! The typed writer through which every `ur*GetInfo` answers.

use std::ffi::c_void;
use std::marker::PhantomData;

use super::{FromC, Handle, Out};
use crate::base::error::{Code, Error, Result, require};

/// Proof that a query was answered. Only an [`InfoOut`] makes one.
pub struct Written(());

/// A query's output buffer and its output for the answer's size. Either may be absent.
pub struct InfoOut<'a> {
    capacity: usize,
    buffer: *mut u8,
    size: Option<Out<usize>>,
    lifetime: PhantomData<&'a mut [u8]>,
}

impl FromC<(usize, *mut c_void, *mut usize)> for InfoOut<'_> {
    unsafe fn from_c((capacity, buffer, size): (usize, *mut c_void, *mut usize)) -> Result<Self> {
        // SAFETY: the caller promises that `size` is null or writable.
        let size = unsafe { FromC::from_c(size)? };
        Ok(Self { capacity, buffer: buffer.cast(), size, lifetime: PhantomData })
    }
}

/// The outputs of a query that isn't told its buffer's size, and must trust that the answer fits.
pub struct SizelessInfoOut<'a>(pub InfoOut<'a>);

impl FromC<(*mut c_void, *mut usize)> for SizelessInfoOut<'_> {
    unsafe fn from_c((buffer, size): (*mut c_void, *mut usize)) -> Result<Self> {
        let capacity = if buffer.is_null() { 0 } else { usize::MAX };
        // SAFETY: the caller promises room for the type that `ur_api.h` gives the query.
        unsafe { InfoOut::from_c((capacity, buffer, size)) }.map(Self)
    }
}

impl InfoOut<'_> {
    pub fn has_empty_buffer(&self) -> bool {
        !self.buffer.is_null() && self.capacity == 0
    }

    /// `T` must be the very type that `ur_api.h` gives the query.
    pub fn value<T: Copy>(self, value: T) -> Result<Written> {
        self.array(&[value])
    }

    pub fn handle(self, object: &impl Handle) -> Result<Written> {
        self.value(object.handle())
    }

    pub fn handles<T: Handle>(self, objects: &[&T]) -> Result<Written> {
        self.array(objects)
    }

    /// Adds the terminating zero.
    pub fn text(self, text: impl AsRef<[u8]>) -> Result<Written> {
        self.array(&[text.as_ref(), &[0]].concat())
    }

    pub fn array<T: Copy>(self, values: &[T]) -> Result<Written> {
        let size = size_of_val(values);
        if self.report_size(size)? {
            // SAFETY: the buffer has room for `size` bytes, and doesn't overlap `values`.
            unsafe { self.buffer.copy_from_nonoverlapping(values.as_ptr().cast(), size) };
        }
        Ok(Written(()))
    }

    /// For a query whose buffer holds pointers, each to room for one blob or null to skip it.
    ///
    /// # Safety
    ///
    /// `ur_api.h` gives the query such a buffer.
    pub unsafe fn blobs(self, blobs: &[Vec<u8>]) -> Result<Written> {
        if self.report_size(blobs.len() * size_of::<*mut u8>())? {
            for (index, blob) in blobs.iter().enumerate() {
                // SAFETY: the buffer holds this many pointers.
                let target = unsafe { self.buffer.cast::<*mut u8>().add(index).read_unaligned() };
                if !target.is_null() {
                    // SAFETY: the program sized each target by the matching size query.
                    unsafe { target.copy_from_nonoverlapping(blob.as_ptr(), blob.len()) };
                }
            }
        }
        Ok(Written(()))
    }

    /// Reports the size, and says whether there is a buffer to fill.
    fn report_size(&self, size: usize) -> Result<bool> {
        let has_target = !self.buffer.is_null() || (self.capacity == 0 && self.size.is_some());
        require(has_target, Code::ERROR_INVALID_NULL_POINTER, "the answer has nowhere to go")?;
        if !self.buffer.is_null() && self.capacity < size {
            let why =
                format!("the answer takes {size} bytes, but the buffer has {}", self.capacity);
            return Err(Error::new(Code::ERROR_INVALID_SIZE, why));
        }
        if let Some(out) = &self.size {
            out.put(size);
        }
        Ok(!self.buffer.is_null())
    }
}
