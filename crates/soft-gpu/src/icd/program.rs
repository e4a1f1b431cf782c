//! OpenCL's programs. A build makes SPIR-V, and the binary is the one that `zeModuleCreate` takes.

use std::ffi::{CStr, c_char, c_void};

use opencl_sys::*;
use parking_lot::Mutex;

use super::context::Context;
use super::object::{Handle, Object, Reference};
use super::reply::{INVALID_VALUE, Info, Result, answer, created, put, status};
use crate::abi::argument::{Array, FromC};
use crate::compiler::{Source, native, opencl_c};
use crate::error::Error;

pub struct Program {
    context: Reference,
    devices: Vec<Handle>,
    input: Input,
    /// The binary, or the error whose message is the log. None before the first build.
    build: Mutex<Option<std::result::Result<Vec<u8>, Error>>>,
}

enum Input {
    OpenclC(Vec<u8>),
    Spirv(Vec<u8>),
    Binary(Vec<u8>),
}

impl Object for Program {
    const INVALID: cl_int = CL_INVALID_PROGRAM;
}

impl Program {
    fn create(context: cl_context, input: Input) -> Result<Handle> {
        let devices = Context::at(context as Handle)?.devices.clone();
        let context = Reference::to::<Context>(context as Handle)?;
        Ok(Self { context, devices, input, build: Mutex::default() }.publish())
    }

    fn compile(&self, options: String) -> std::result::Result<Vec<u8>, Error> {
        let spirv = match &self.input {
            Input::OpenclC(source) => opencl_c::to_spirv(source, &options)?,
            Input::Spirv(spirv) => spirv.clone(),
            Input::Binary(binary) => return Ok(binary.clone()),
        };
        Ok(native::encode(&[&Source { spirv, options, constants: Vec::new() }]))
    }

    /// Empty until a build has succeeded.
    fn binary(&self) -> Vec<u8> {
        self.build.lock().clone().and_then(|build| build.ok()).unwrap_or_default()
    }
}

pub unsafe extern "C" fn with_source(
    context: cl_context,
    count: cl_uint,
    parts: *mut *const c_char,
    lengths: *const usize,
    status: *mut cl_int,
) -> cl_program {
    // SAFETY: the arguments are those of `clCreateProgramWithSource`. A part with no length, or a
    // length of zero, is a C string.
    unsafe {
        created(status, || {
            let (lengths, mut source) = (Array::new(lengths), Vec::new());
            let lengths = lengths.read(count as usize).unwrap_or_default();
            for (index, &part) in Array::new(parts).read(count as usize)?.iter().enumerate() {
                match lengths.get(index) {
                    None | Some(0) => source.extend(<&CStr>::from_c(part)?.to_bytes()),
                    Some(&length) => source.extend(Array::<u8>::new(part.cast()).read(length)?),
                }
            }
            // Programs count the terminator in a length.
            source.retain(|&byte| byte != 0);
            Program::create(context, Input::OpenclC(source))
        })
    }
}

pub unsafe extern "C" fn with_spirv(
    context: cl_context,
    spirv: *const c_void,
    size: usize,
    status: *mut cl_int,
) -> cl_program {
    // SAFETY: the arguments are those of `clCreateProgramWithIL`.
    unsafe {
        created(status, || {
            Program::create(context, Input::Spirv(Array::new(spirv.cast()).read(size)?.to_vec()))
        })
    }
}

/// All devices have the same binaries, so the first stands for all.
pub unsafe extern "C" fn with_binary(
    context: cl_context,
    count: cl_uint,
    _: *const cl_device_id,
    sizes: *const usize,
    binaries: *mut *const u8,
    statuses: *mut cl_int,
    status: *mut cl_int,
) -> cl_program {
    // SAFETY: the arguments are those of `clCreateProgramWithBinary`, whose arrays have `count`
    // elements.
    unsafe {
        created(status, || {
            let size = *Array::new(sizes).read(count as usize)?.first().ok_or(INVALID_VALUE)?;
            let binary = Array::new(Array::new(binaries).read(1)?[0]).read(size)?.to_vec();
            let verdict = native::decode(&binary).map_or(CL_INVALID_BINARY, |_| CL_SUCCESS);
            if !statuses.is_null() {
                (0..count as usize).for_each(|index| put(statuses.add(index), verdict));
            }
            match verdict {
                CL_SUCCESS => Program::create(context, Input::Binary(binary)),
                _ => Err(verdict.into()),
            }
        })
    }
}

pub unsafe extern "C" fn build(
    handle: cl_program,
    _: cl_uint,
    _: *const cl_device_id,
    options: *const c_char,
    notify: Option<unsafe extern "C" fn(cl_program, *mut c_void)>,
    argument: *mut c_void,
) -> cl_int {
    status(|| {
        let program = Program::at(handle as Handle)?;
        // SAFETY: it is null or a C string.
        let options = unsafe { <&CStr>::from_c(options) }.unwrap_or_default();
        let build = program.compile(options.to_string_lossy().into());
        let outcome = build.as_ref().map(drop).map_err(|_| CL_BUILD_PROGRAM_FAILURE.into());
        *program.build.lock() = Some(build);
        // SAFETY: the caller asked for this call.
        notify.inspect(|notify| unsafe { notify(handle, argument) });
        outcome
    })
}

pub unsafe extern "C" fn info(
    program: cl_program,
    name: cl_program_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    let find = || {
        let program = Program::at(program as Handle)?;
        let count = program.devices.len();
        match name {
            CL_PROGRAM_CONTEXT => Ok(Info::of(program.context.0)),
            CL_PROGRAM_NUM_DEVICES => Ok(Info::of(count as cl_uint)),
            CL_PROGRAM_DEVICES => Ok(Info::list(&program.devices)),
            CL_PROGRAM_BINARY_SIZES => Ok(Info::list(&vec![program.binary().len(); count])),
            CL_PROGRAM_BINARIES if out.is_null() || room < count * size_of::<usize>() => {
                Ok(Info::list(&vec![0_usize; count]))
            }
            // SAFETY: the caller gives, for each device, null or room for its binary.
            CL_PROGRAM_BINARIES => unsafe {
                let places = Array::<usize>::new(out.cast()).read(count)?.to_vec();
                let binary = program.binary();
                for &place in places.iter().filter(|&&place| place != 0) {
                    (place as *mut u8).copy_from(binary.as_ptr(), binary.len());
                }
                Ok(Info::list(&places))
            },
            _ => Err(INVALID_VALUE),
        }
    };
    // SAFETY: the arguments are those of `clGetProgramInfo`.
    unsafe { answer((room, out, size), find) }
}

pub unsafe extern "C" fn build_info(
    program: cl_program,
    _: cl_device_id,
    name: cl_program_build_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    let find = || match (name, &*Program::at(program as Handle)?.build.lock()) {
        (CL_PROGRAM_BUILD_STATUS, None) => Ok(Info::of(CL_BUILD_NONE)),
        (CL_PROGRAM_BUILD_STATUS, Some(Ok(_))) => Ok(Info::of(CL_BUILD_SUCCESS)),
        (CL_PROGRAM_BUILD_STATUS, Some(Err(_))) => Ok(Info::of(CL_BUILD_ERROR)),
        (CL_PROGRAM_BUILD_LOG, Some(Err(error))) => Ok(Info::text(&error.message)),
        (CL_PROGRAM_BUILD_LOG, _) => Ok(Info::text("")),
        _ => Err(INVALID_VALUE),
    };
    // SAFETY: the arguments are those of `clGetProgramBuildInfo`.
    unsafe { answer((room, out, size), find) }
}
