//! Stands in for the OpenCL functions that do more than build programs.

use std::ffi::c_void;
use std::ptr::null_mut;

use opencl_sys::{CL_INVALID_OPERATION, cl_int};

use super::reply::created;
use crate::report;

/// The type of a C function that can refuse its call.
pub trait Refusal {
    const FUNCTION: Self;
}

fn refuse() -> cl_int {
    report::complain("its OpenCL device only builds programs; use Level Zero to run them");
    CL_INVALID_OPERATION
}

/// Implements [`Refusal`] for functions with up to so many parameters: those that return a status,
/// and those that return an object and put the status in one more parameter.
macro_rules! refusals {
    () => {};
    (@one $($P:ident)+) => {
        impl<$($P),+> Refusal for unsafe extern "C" fn($($P),+) -> cl_int {
            const FUNCTION: Self = {
                extern "C" fn function<$($P),+>($(_: $P),+) -> cl_int {
                    refuse()
                }
                function
            };
        }

        impl<$($P),+> Refusal for unsafe extern "C" fn($($P,)+ *mut cl_int) -> *mut c_void {
            const FUNCTION: Self = {
                unsafe extern "C" fn function<$($P),+>(
                    $(_: $P,)+
                    status: *mut cl_int,
                ) -> *mut c_void {
                    // SAFETY: the last argument of such a function is null or a place to write.
                    unsafe { created(status, || Err(refuse().into())) }
                }
                function
            };
        }
    };
    ($first:ident $($rest:ident)*) => {
        refusals!(@one $first $($rest)*);
        refusals!($($rest)*);
    };
}

refusals!(A B C D E F G H I);

/// `clSVMAlloc`, which has no status.
impl Refusal for unsafe extern "C" fn(*mut c_void, u64, usize, u32) -> *mut c_void {
    const FUNCTION: Self = {
        extern "C" fn function(_: *mut c_void, _: u64, _: usize, _: u32) -> *mut c_void {
            refuse();
            null_mut()
        }
        function
    };
}

/// `clSVMFree`
impl Refusal for unsafe extern "C" fn(*mut c_void, *mut c_void) {
    const FUNCTION: Self = {
        extern "C" fn function(_: *mut c_void, _: *mut c_void) {
            refuse();
        }
        function
    };
}
