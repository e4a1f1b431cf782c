//! The ways in which an OpenCL function answers, each behind a panic barrier.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use opencl_sys::{CL_INVALID_VALUE, CL_OUT_OF_RESOURCES, CL_SUCCESS, cl_int, cl_uint};

/// The address of a pointer to the dispatch table.
pub type Handle = usize;

pub struct Failure(cl_int);
pub type Result<T = ()> = std::result::Result<T, Failure>;

pub const INVALID_VALUE: Failure = Failure(CL_INVALID_VALUE);

impl From<cl_int> for Failure {
    fn from(status: cl_int) -> Self {
        Self(status)
    }
}

/// For a null pointer among the arguments.
impl From<crate::error::Error> for Failure {
    fn from(_: crate::error::Error) -> Self {
        INVALID_VALUE
    }
}

/// The answer to a `clGet*Info`.
pub struct Info(Vec<u8>);

/// A type with no padding.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for usize {}

impl Info {
    pub fn of<T: Plain>(value: T) -> Self {
        Self::list(&[value])
    }

    pub fn list<T: Plain>(values: &[T]) -> Self {
        // SAFETY: all bytes of plain values are initialised.
        let bytes =
            unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        Self(bytes.to_vec())
    }

    pub fn text(text: &str) -> Self {
        Self([text.as_bytes(), &[0]].concat())
    }
}

pub fn status(body: impl FnOnce() -> Result) -> cl_int {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    outcome.map_or(CL_OUT_OF_RESOURCES, |result| result.err().map_or(CL_SUCCESS, |it| it.0))
}

/// # Safety
/// `out` is null or a place to write.
pub unsafe fn created(out: *mut cl_int, body: impl FnOnce() -> Result<Handle>) -> *mut c_void {
    let mut created = null_mut();
    let status = status(|| body().map(|handle| created = handle as _));
    // SAFETY: the caller's promise.
    unsafe { put(out, status) };
    created
}

/// # Safety
/// `out` is null or has `room` bytes, and `size` is null or a place to write.
pub unsafe fn answer(
    (room, out, size): (usize, *mut c_void, *mut usize),
    body: impl FnOnce() -> Result<Info>,
) -> cl_int {
    status(|| {
        let Info(bytes) = body()?;
        // SAFETY: the caller's promise, and the check of the room.
        unsafe {
            match out.is_null() {
                true => {}
                false if room < bytes.len() => return Err(INVALID_VALUE),
                false => out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()),
            }
            put(size, bytes.len());
        }
        Ok(())
    })
}

/// # Safety
/// `out` is null or has room for `room` handles, and `count` is null or a place to write.
pub unsafe fn enumerate(
    (room, out, count): (cl_uint, *mut *mut c_void, *mut cl_uint),
    body: impl FnOnce() -> Result<Vec<Handle>>,
) -> cl_int {
    // SAFETY: the caller's promise.
    status(|| unsafe {
        put(count, 0);
        let handles = body()?;
        if !out.is_null() {
            out.copy_from(handles.as_ptr().cast(), handles.len().min(room as usize));
        }
        put(count, handles.len() as cl_uint);
        Ok(())
    })
}

/// # Safety
/// `out` is null or a place to write.
pub unsafe fn put<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: the caller's promise.
        unsafe { out.write(value) };
    }
}
