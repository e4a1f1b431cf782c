//! The Program and ProgramExp tables.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Address, Counted, FromC, InfoOut, Out, Unsized, Written};
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::context::Context;
use crate::device::Device;
use crate::program::{BuildOptions, Program};
use crate::ze::{self, Adopted};

/// The properties hold only metadata, which is for back ends whose code doesn't describe its
/// kernels.
pub fn program_create_with_il(
    context: &Context,
    code: &[u8],
    _: Option<&ur_program_properties_t>,
) -> Result<Arc<Program>> {
    Program::from_spirv(context, code)
}

pub fn program_create_with_binary(
    context: &Context,
    devices: &[&'static Device],
    lengths: Unsized<usize>,
    starts: Unsized<*const u8>,
    _: Option<&ur_program_properties_t>,
) -> Result<Arc<Program>> {
    // SAFETY: both arrays have an entry for each device.
    let (starts, lengths) =
        unsafe { (starts.first(devices.len())?, lengths.first(devices.len())?) };
    let binary = |(start, length): (&*const u8, &usize)| match length {
        0 => Ok(&[][..]),
        // SAFETY: each binary has its length.
        _ => unsafe { FromC::from_c((start.cast::<c_void>(), *length)) },
    };
    let binaries = starts.iter().zip(lengths).map(binary).collect::<Result<Vec<&[u8]>>>();
    let binaries =
        binaries.map_err(|error| error.explained(Code::ERROR_INVALID_VALUE, "a binary"))?;
    Program::from_binaries(context, devices, &binaries)
}

fn build_options(
    flags: ur_exp_program_flags_t,
    options: Option<&CStr>,
) -> Result<BuildOptions<'_>> {
    require_known_flags(flags, UR_EXP_PROGRAM_FLAGS_MASK)?;
    let allows_unresolved = flags & UR_EXP_PROGRAM_FLAG_ALLOW_UNRESOLVED_SYMBOLS != 0;
    Ok(BuildOptions { flags: options.unwrap_or_default(), allows_unresolved })
}

pub fn program_build(_: &Context, program: &Program, options: Option<&CStr>) -> Result {
    program.build(&program.devices, build_options(0, options)?)
}

pub fn program_build_exp(
    program: &Program,
    devices: &[&'static Device],
    flags: ur_exp_program_flags_t,
    options: Option<&CStr>,
) -> Result {
    program.build(devices, build_options(flags, options)?)
}

pub fn program_compile(_: &Context, program: &Program, options: Option<&CStr>) -> Result {
    program.compile(&program.devices, options.unwrap_or_default())
}

pub fn program_compile_exp(
    program: &Program,
    devices: &[&Device],
    flags: ur_exp_program_flags_t,
    options: Option<&CStr>,
) -> Result {
    program.compile(devices, build_options(flags, options)?.flags)
}

pub fn program_link(
    context: &Context,
    inputs: &[&Program],
    options: Option<&CStr>,
    out: Out<ur_program_handle_t>,
) -> Result {
    program_link_exp(context, &context.devices, 0, inputs, options, out)
}

pub fn program_link_exp(
    context: &Context,
    devices: &[&'static Device],
    flags: ur_exp_program_flags_t,
    inputs: &[&Program],
    options: Option<&CStr>,
    out: Out<ur_program_handle_t>,
) -> Result {
    out.put(std::ptr::null_mut());
    let (program, outcome) =
        Program::link(context, devices, inputs, build_options(flags, options)?)?;
    if outcome.as_ref().err().is_none_or(|error| error.code() == Code::ERROR_PROGRAM_LINK_FAILURE) {
        out.put(program);
    }
    outcome
}

pub fn program_dynamic_link_exp(context: &Context, programs: &[&Program]) -> Result {
    Program::link_dynamically(context, programs)
}

pub fn program_retain(program: &Program) {
    program.retain();
}

pub fn program_release(_: Arc<Program>) {}

pub fn program_set_specialization_constants(
    program: &Program,
    constants: &[ur_specialization_constant_info_t],
) -> Result {
    require(!constants.is_empty(), Code::ERROR_INVALID_SIZE, "no constant is given")?;
    let read = |constant: &ur_specialization_constant_info_t| {
        // SAFETY: a constant's value has its size.
        let value = unsafe { <&[u8]>::from_c((constant.pValue, constant.size)) };
        let why = |error: Error| error.explained(Code::ERROR_INVALID_VALUE, "a constant's value");
        Ok((constant.id, value.map_err(why)?))
    };
    program.set_constants(&constants.iter().map(read).collect::<Result<Vec<_>>>()?)
}

pub fn program_get_info(
    program: &Program,
    name: ur_program_info_t,
    out: InfoOut,
) -> Result<Written> {
    match name {
        ur_program_info_t::REFERENCE_COUNT => out.value(program.reference_count()),
        ur_program_info_t::CONTEXT => out.handle(&*program.context),
        ur_program_info_t::NUM_DEVICES => out.value(program.devices.len() as u32),
        ur_program_info_t::DEVICES => out.handles(&program.devices),
        ur_program_info_t::IL => out.array(program.spirv.as_deref().unwrap_or_default()),
        ur_program_info_t::BINARY_SIZES => out.array(&program.binary_sizes()?),
        // SAFETY: the buffer of this query holds a pointer for each device's binary.
        ur_program_info_t::BINARIES => unsafe { out.blobs(&program.binaries()?) },
        ur_program_info_t::NUM_KERNELS => out.value(program.kernel_names()?.len()),
        ur_program_info_t::KERNEL_NAMES => out.text(program.kernel_names()?.join(&b';')),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn program_get_build_info(
    program: &Program,
    device: &Device,
    name: ur_program_build_info_t,
    out: InfoOut,
) -> Result<Written> {
    let report = program.report(device)?;
    match name {
        ur_program_build_info_t::STATUS => out.value(report.status),
        ur_program_build_info_t::OPTIONS => out.text(report.options.to_bytes()),
        ur_program_build_info_t::LOG => out.text(report.log()?),
        ur_program_build_info_t::BINARY_TYPE => out.value(report.binary_type),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn program_get_function_pointer(
    device: &Device,
    program: &Program,
    name: &CStr,
    out: Out<*mut c_void>,
) -> Result {
    // Null even on an error, since SYCL accepts a null address as the answer for a kernel.
    out.put(Address(0));
    program.function(device, name).map(|address| out.put(address))
}

pub fn program_get_global_variable_pointer(
    device: &Device,
    program: &Program,
    name: &CStr,
    size_out: Option<Out<usize>>,
) -> Result<Address> {
    let (address, size) = program.global(device, name)?;
    size_out.inspect(|out| out.put(size));
    Ok(address)
}

pub fn program_get_native_handle(program: &Program) -> Result<ze::ModuleHandle> {
    program.export()
}

pub fn program_create_with_native_handle(
    native: Adopted<ze::ModuleHandle>,
    context: &Context,
    properties: Option<&ur_program_native_properties_t>,
) -> Result<Arc<Program>> {
    let is_owned = properties.is_some_and(|properties| properties.isNativeHandleOwned);
    let module = ze::Module::adopt(native.owned_if(is_owned));
    // XLA hands its modules over, never releases the programs, and destroys the modules itself.
    module.spare();
    Ok(Program::adopt(context, module))
}
