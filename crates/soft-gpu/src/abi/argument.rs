//! The Rust types that C arguments arrive as.
//!
//! Only a shim makes them, from pointers that the Level Zero specification obliges the caller to
//! keep valid for the call, with the lengths that its other arguments give.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use ur_l0_sys::ze::*;

use crate::error::{Error, Result, error};
use crate::handle::Object;

pub trait FromC<C>: Sized {
    /// # Safety
    /// `raw` is an argument of a Level Zero call in progress, and the result doesn't outlive it.
    unsafe fn from_c(raw: C) -> Result<Self>;
}

pub fn null_pointer() -> Error {
    error!(ERROR_INVALID_NULL_POINTER, "a required pointer is null")
}

macro_rules! by_value {
    ($($type:ty),+) => {$(
        impl FromC<$type> for $type {
            unsafe fn from_c(raw: $type) -> Result<Self> {
                Ok(raw)
            }
        }
    )+};
}
by_value!(u32, u64, usize, ze_group_count_t, ze_group_size_t, ze_memory_advice_t);
by_value!(ze_host_function_callback_t, zes_uuid_t, zes_fan_speed_units_t);
by_value!(ze_ipc_mem_handle_t, ze_ipc_event_counter_based_handle_t, ze_memory_access_attribute_t);

/// An address in any kind of memory, which the call itself doesn't read.
pub struct Address(pub usize);

impl Address {
    pub fn non_null(self) -> Result<usize> {
        if self.0 == 0 { Err(null_pointer()) } else { Ok(self.0) }
    }
}

/// An array whose length is another argument. It may be null.
pub struct Array<T>(*mut T);

/// An array of handles to `T`.
pub type Handles<T> = Array<*mut <T as Object>::Raw>;

macro_rules! from_pointer {
    ($($pointer:ty),+) => {$(
        impl<T> FromC<$pointer> for Address {
            unsafe fn from_c(raw: $pointer) -> Result<Self> {
                Ok(Self(raw as usize))
            }
        }

        impl<T> FromC<$pointer> for Array<T> {
            unsafe fn from_c(raw: $pointer) -> Result<Self> {
                Ok(Self(raw as *mut T))
            }
        }

        impl<T> FromC<$pointer> for &T {
            unsafe fn from_c(raw: $pointer) -> Result<Self> {
                // SAFETY: the caller passes null or a valid structure.
                unsafe { raw.as_ref() }.ok_or_else(null_pointer)
            }
        }
    )+};
}
from_pointer!(*const T, *mut T);

impl<T> FromC<*const T> for Option<&T> {
    unsafe fn from_c(raw: *const T) -> Result<Self> {
        // SAFETY: the caller passes null or a valid structure.
        Ok(unsafe { raw.as_ref() })
    }
}

impl<T> FromC<*mut T> for Option<&mut T> {
    unsafe fn from_c(raw: *mut T) -> Result<Self> {
        // SAFETY: the caller passes null or a place that is ours to write during the call.
        Ok(unsafe { raw.as_mut() })
    }
}

impl<T> FromC<*mut T> for &mut T {
    unsafe fn from_c(raw: *mut T) -> Result<Self> {
        // SAFETY: as for the optional form.
        unsafe { raw.as_mut() }.ok_or_else(null_pointer)
    }
}

impl FromC<*const c_char> for &CStr {
    unsafe fn from_c(raw: *const c_char) -> Result<Self> {
        if raw.is_null() {
            return Err(null_pointer());
        }
        // SAFETY: the caller passes a C string.
        Ok(unsafe { CStr::from_ptr(raw) })
    }
}

impl<T: Object> FromC<*mut T::Raw> for Arc<T> {
    unsafe fn from_c(raw: *mut T::Raw) -> Result<Self> {
        T::from_handle(raw)
    }
}

impl<T: Object> FromC<*mut T::Raw> for Option<Arc<T>> {
    unsafe fn from_c(raw: *mut T::Raw) -> Result<Self> {
        (!raw.is_null()).then(|| T::from_handle(raw)).transpose()
    }
}

impl<T> Array<T> {
    /// For an array that a descriptor, or another array, points to.
    ///
    /// # Safety
    /// As for [`FromC::from_c`].
    pub unsafe fn new(start: *const T) -> Self {
        Self(start.cast_mut())
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn read(&self, length: usize) -> Result<&[T]> {
        match length {
            0 => Ok(&[]),
            _ if self.is_null() => Err(null_pointer()),
            // SAFETY: the caller's array has the length that it gave.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.0, length) }),
        }
    }

    /// Count, then fill: a zero count or a null array asks how many items there are.
    pub fn enumerate<Item>(
        self,
        count: &mut u32,
        items: impl IntoIterator<Item = Item, IntoIter: ExactSizeIterator>,
        mut fill: impl FnMut(&mut T, Item),
    ) -> Result {
        let items = items.into_iter();
        let available = items.len() as u32;
        if *count == 0 || self.is_null() {
            *count = available;
            return Ok(());
        }
        *count = available.min(*count);
        // SAFETY: the caller's array has room for the count that it gave, which only shrank.
        let places = unsafe { std::slice::from_raw_parts_mut(self.0, *count as usize) };
        places.iter_mut().zip(items).for_each(|(place, item)| fill(place, item));
        Ok(())
    }

    /// Size, then fill, for bytes. A short buffer gets as many as fit.
    pub fn write_bytes(self, size: &mut usize, bytes: &[u8]) {
        const { assert!(size_of::<T>() == 1) };
        if *size == 0 || self.is_null() {
            *size = bytes.len();
            return;
        }
        *size = bytes.len().min(*size);
        // SAFETY: the caller's buffer has room for the size that it gave, which only shrank.
        unsafe { self.0.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), *size) };
    }

    /// As [`Self::write_bytes`], with a terminator even where the text is cut short.
    pub fn write_text(self, size: &mut usize, text: &str) {
        let room = if *size == 0 || self.is_null() { usize::MAX } else { *size - 1 };
        self.write_bytes(size, &[&text.as_bytes()[..text.len().min(room)], &[0]].concat());
    }
}

impl Array<c_void> {
    pub fn bytes(self) -> Array<u8> {
        Array(self.0.cast())
    }
}

impl<Raw> Array<*mut Raw> {
    pub fn objects<T: Object<Raw = Raw>>(&self, count: u32) -> Result<Vec<Arc<T>>> {
        if count > 0 && self.is_null() {
            return Err(error!(ERROR_INVALID_SIZE, "{count} handles are given, but no array"));
        }
        self.read(count as usize)?.iter().map(|&handle| T::from_handle(handle)).collect()
    }

    pub fn list<T: Object<Raw = Raw>>(self, count: &mut u32, objects: &[Arc<T>]) -> Result {
        self.enumerate(count, objects, |place, object| *place = object.handle())
    }
}

/// Fills one of the fixed-size name fields.
pub fn fixed_text<const SIZE: usize>(text: &str) -> [c_char; SIZE] {
    let mut field = [0; SIZE];
    field[..SIZE - 1]
        .iter_mut()
        .zip(text.bytes())
        .for_each(|(place, byte)| *place = byte as c_char);
    field
}
