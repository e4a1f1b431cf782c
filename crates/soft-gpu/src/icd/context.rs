//! OpenCL's contexts, which are only lists of devices here.

use std::ffi::{c_char, c_void};

use opencl_sys::*;

use super::device::Twin;
use super::object::{Handle, Object};
use super::reply::{INVALID_VALUE, Info, answer, created};
use crate::abi::argument::Array;

type Callback = unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void);

pub struct Context {
    pub devices: Vec<Handle>,
}

impl Object for Context {
    const INVALID: cl_int = CL_INVALID_CONTEXT;
}

pub unsafe extern "C" fn create(
    _: *const cl_context_properties,
    count: cl_uint,
    devices: *const cl_device_id,
    _: Option<Callback>,
    _: *mut c_void,
    status: *mut cl_int,
) -> cl_context {
    // SAFETY: the arguments are those of `clCreateContext`.
    unsafe {
        created(status, || {
            let devices = Array::<Handle>::new(devices.cast()).read(count as usize)?.to_vec();
            devices.first().ok_or(INVALID_VALUE)?;
            devices.iter().try_for_each(|&device| Twin::at(device).map(drop))?;
            Ok(Context { devices }.publish())
        })
    }
}

pub unsafe extern "C" fn info(
    context: cl_context,
    name: cl_context_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    let find = || {
        let Context { devices } = &*Context::at(context as Handle)?;
        match name {
            CL_CONTEXT_NUM_DEVICES => Ok(Info::of(devices.len() as cl_uint)),
            CL_CONTEXT_DEVICES => Ok(Info::list(devices)),
            _ => Err(INVALID_VALUE),
        }
    };
    // SAFETY: the arguments are those of `clGetContextInfo`.
    unsafe { answer((room, out, size), find) }
}
