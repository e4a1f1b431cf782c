//! Builds SPIR-V into code for the CPU.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use super::opencl::{self, Raw, Status, check, runtime};
use super::{Source, cache};
use crate::error::{Error, Result, error};

const PROGRAM_BINARY_SIZES: u32 = 0x1165;
const PROGRAM_BINARIES: u32 = 0x1166;
const PROGRAM_BUILD_LOG: u32 = 0x1183;

pub struct Program(pub(super) Raw);

/// A program's global variable. Its address is in the host's memory.
#[derive(Clone, Copy)]
pub struct Global {
    pub address: usize,
    pub size: usize,
}

impl Program {
    /// Builds and links `sources`, which are adapted to the CPU. The message of a build failure is
    /// the compiler's log.
    pub fn build(sources: &[Source]) -> Result<Self> {
        let entry = cache::Entry::of(sources, &runtime()?.fingerprint);
        let cached = entry.as_ref().and_then(cache::Entry::read);
        if let Some(program) = cached.and_then(|binary| Self::from_binary(&binary).ok()) {
            return Ok(program);
        }
        let program = match sources {
            [source] => Self::from_spirv(source)?.built(&source.opencl_options())?,
            _ => Self::linked(sources)?,
        };
        if let Some(entry) = entry {
            entry.write(&program.binary()?);
        }
        Ok(program)
    }

    pub fn global(&self, name: &CStr) -> Result<Global> {
        let runtime = runtime()?;
        let (mut size, mut address) = (0, 0);
        let find = runtime.cl.clGetDeviceGlobalVariablePointerINTEL;
        // SAFETY: the program is built, and the outputs are valid.
        match unsafe { find(runtime.device, self.0, name.as_ptr(), &mut size, &mut address) } {
            0 if address != 0 => Ok(Global { address, size }),
            _ => Err(error!(ERROR_INVALID_ARGUMENT, "the module has no variable {name:?}")),
        }
    }

    pub fn function(&self, name: &CStr) -> Result<usize> {
        let runtime = runtime()?;
        let mut address = 0;
        let find = runtime.cl.clGetDeviceFunctionPointerINTEL;
        // SAFETY: the program is built, and the output is valid.
        match unsafe { find(runtime.device, self.0, name.as_ptr(), &mut address) } {
            0 if address != 0 => Ok(address as usize),
            _ => Err(error!(ERROR_INVALID_FUNCTION_NAME, "the module has no function {name:?}")),
        }
    }

    fn from_spirv(source: &Source) -> Result<Self> {
        let runtime = runtime()?;
        let (spirv, mut status) = (&source.spirv, 0);
        // SAFETY: the pointer and the length are of one slice.
        let program = Self(unsafe {
            (runtime.cl.clCreateProgramWithIL)(
                runtime.context,
                spirv.as_ptr(),
                spirv.len(),
                &mut status,
            )
        });
        program.check_build(status)?;
        for (id, value) in &source.constants {
            let specialize = runtime.cl.clSetProgramSpecializationConstant;
            // SAFETY: the program is live, and the pointer and the length are of one slice.
            let status = unsafe { specialize(program.0, *id, value.len(), value.as_ptr()) };
            check(status, "setting a specialization constant")?;
        }
        Ok(program)
    }

    fn from_binary(binary: &[u8]) -> Result<Self> {
        let opencl::Runtime { cl, device, context, .. } = runtime()?;
        let (size, start, mut status) = (binary.len(), binary.as_ptr(), 0);
        // SAFETY: there is one device, with one binary of that size.
        let program = Self(unsafe {
            (cl.clCreateProgramWithBinary)(
                *context,
                1,
                device,
                &size,
                &start,
                null_mut(),
                &mut status,
            )
        });
        check(status, "loading a cached program")?;
        program.built(c"")
    }

    fn built(self, options: &CStr) -> Result<Self> {
        let opencl::Runtime { cl, device, .. } = runtime()?;
        // SAFETY: the program is live; without a callback the build ends before the call does.
        let status =
            unsafe { (cl.clBuildProgram)(self.0, 1, device, options.as_ptr(), null(), null()) };
        self.check_build(status).map(|()| self)
    }

    fn compiled(self, options: &CStr) -> Result<Self> {
        let opencl::Runtime { cl, device, .. } = runtime()?;
        // SAFETY: the program is live and has no headers; without a callback the call blocks.
        let status = unsafe {
            (cl.clCompileProgram)(
                self.0,
                1,
                device,
                options.as_ptr(),
                0,
                null(),
                null(),
                null(),
                null(),
            )
        };
        self.check_build(status).map(|()| self)
    }

    fn linked(sources: &[Source]) -> Result<Self> {
        let opencl::Runtime { cl, device, context, .. } = runtime()?;
        let compile =
            |source: &Source| Self::from_spirv(source)?.compiled(&source.opencl_options());
        let objects = sources.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<Raw> = objects.iter().map(|object| object.0).collect();
        let (count, inputs, mut status) = (inputs.len() as u32, inputs.as_ptr(), 0);
        // SAFETY: `inputs` holds `count` compiled programs, which outlive the call.
        let program = Self(unsafe {
            (cl.clLinkProgram)(
                *context,
                1,
                device,
                null(),
                count,
                inputs,
                null(),
                null(),
                &mut status,
            )
        });
        program.check_build(status).map(|()| program)
    }

    fn check_build(&self, status: Status) -> Result {
        if status == 0 { Ok(()) } else { Err(self.build_failure(status)?) }
    }

    fn build_failure(&self, status: Status) -> Result<Error> {
        let opencl::Runtime { cl, device, .. } = runtime()?;
        // SAFETY: `text` passes a buffer of the size it gives, and a null program is refused.
        let log = opencl::text(|size, to, needed| unsafe {
            (cl.clGetProgramBuildInfo)(self.0, *device, PROGRAM_BUILD_LOG, size, to, needed)
        });
        Ok(error!(
            ERROR_MODULE_BUILD_FAILURE,
            "error: the build failed with status {status}\n{log}"
        ))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        let info = runtime()?.cl.clGetProgramInfo;
        let (word, mut size) = (size_of::<usize>(), 0_usize);
        // SAFETY: with one device, the answer is one size.
        let status =
            unsafe { info(self.0, PROGRAM_BINARY_SIZES, word, (&raw mut size).cast(), null_mut()) };
        check(status, "sizing a binary")?;
        let mut binary = vec![0_u8; size];
        let mut start = binary.as_mut_ptr();
        // SAFETY: with one device, it takes one pointer to a buffer of that size.
        let status =
            unsafe { info(self.0, PROGRAM_BINARIES, word, (&raw mut start).cast(), null_mut()) };
        check(status, "reading a binary").map(|()| binary)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(runtime) = runtime().ok().filter(|_| self.0 != Raw::NULL) {
            // SAFETY: this is the one reference that we own.
            unsafe { (runtime.cl.clReleaseProgram)(self.0) };
        }
    }
}
