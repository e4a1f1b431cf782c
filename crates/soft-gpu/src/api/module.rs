//! The `zeModule` and `zeModuleBuildLog` functions.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::{Array, FromC, Handles};
use crate::abi::chain::Extensible;
use crate::compiler::{Interface, Source, Unit, native};
use crate::config::{extensions, settings};
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::module::{self, BuildLog, Module};
use crate::report::{self, breach};

type LogOut<'a> = Option<&'a mut ze_module_build_log_handle_t>;

/// One input, as a descriptor points to it.
struct Input {
    bytes: *const u8,
    size: usize,
    options: *const c_char,
    constants: *const ze_module_constants_t,
}

pub fn create(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_module_desc_t,
    out: &mut ze_module_handle_t,
    log: LogOut<'_>,
) -> Result {
    context.check_has(&device)?;
    let module = units(desc).and_then(|units| Module::build(device, units));
    answer(out, logged(module, log)?.publish())
}

/// The caller owns a log even after a failure. One that asks for none can't show the reason.
fn logged<T>(outcome: Result<T>, log: LogOut<'_>) -> Result<T> {
    if let (Err(error), None) = (&outcome, &log)
        && error.code == ze_result_t::ERROR_MODULE_BUILD_FAILURE
    {
        report::complain(&error.message);
    }
    if let Some(log) = log {
        let text = outcome.as_ref().err().map(|error| error.message.to_string());
        *log = BuildLog::new(text.unwrap_or_default()).publish();
    }
    outcome
}

fn units(desc: &ze_module_desc_t) -> Result<Vec<Unit>> {
    let program = desc.chain().get::<ze_module_program_exp_desc_t>();
    let inputs = match &program {
        Some(program) => program_inputs(program)?,
        None => vec![Input {
            bytes: desc.pInputModule,
            size: desc.inputSize,
            options: desc.pBuildFlags,
            constants: desc.pConstants,
        }],
    };
    // Intel's driver joins all of these with no space between, and builds every input with them.
    let all = program.map(|_| desc.pBuildFlags).into_iter();
    let all = all.chain(inputs.iter().map(|input| input.options));
    // SAFETY: each is null or a C string.
    let read = |options| unsafe { <&CStr>::from_c(options) }.unwrap_or_default().to_string_lossy();
    let options: String = all.map(read).collect();
    let mut units = Vec::new();
    for input in inputs {
        if input.size == 0 {
            return Err(error!(ERROR_INVALID_SIZE, "the module is empty"));
        }
        // SAFETY: the descriptor points to so many bytes.
        let bytes = unsafe { Array::new(input.bytes) };
        match desc.format {
            ze_module_format_t::IL_SPIRV => {
                units.push(spirv_unit(bytes.read(input.size)?, &input, options.clone())?)
            }
            ze_module_format_t::NATIVE => units.extend(native_units(bytes.read(input.size)?)?),
            format => {
                return Err(error!(ERROR_INVALID_ENUMERATION, "{} is no module format", format.0));
            }
        }
    }
    Ok(units)
}

fn program_inputs(program: &ze_module_program_exp_desc_t) -> Result<Vec<Input>> {
    if !settings().extensions.has(extensions::MODULE_PROGRAM) {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "{} is off", extensions::MODULE_PROGRAM));
    }
    let count = program.count as usize;
    match count {
        0 => return Err(error!(ERROR_INVALID_SIZE, "the program has no modules")),
        1 => breach!(
            "the module-program extension is given a single input, on which drivers have crashed"
        ),
        _ => {}
    }
    // SAFETY: each of the descriptor's arrays is null or has `count` elements.
    let (modules, sizes, options, constants) = unsafe {
        let (modules, sizes) = (Array::new(program.pInputModules), Array::new(program.inputSizes));
        (modules, sizes, Array::new(program.pBuildFlags), Array::new(program.pConstants))
    };
    let (options, constants) =
        (options.read(count).unwrap_or(&[]), constants.read(count).unwrap_or(&[]));
    let input = |(index, (&bytes, &size))| Input {
        bytes,
        size,
        options: options.get::<usize>(index).copied().unwrap_or_default(),
        constants: constants.get::<usize>(index).copied().unwrap_or_default(),
    };
    Ok(modules.read(count)?.iter().zip(sizes.read(count)?).enumerate().map(input).collect())
}

fn spirv_unit(spirv: &[u8], input: &Input, options: String) -> Result<Unit> {
    let interface = Interface::read(spirv)?;
    // SAFETY: it is null, or points to what its type says.
    let constants = unsafe { input.constants.as_ref() };
    let constants =
        constants.map(|given| read_constants(given, &interface)).transpose()?.unwrap_or_default();
    Ok(Unit { source: Source { spirv: spirv.to_vec(), options, constants }, interface })
}

fn read_constants(
    given: &ze_module_constants_t,
    interface: &Interface,
) -> Result<Vec<(u32, Vec<u8>)>> {
    let count = given.numConstants as usize;
    // SAFETY: both arrays have `count` elements.
    let (ids, values) =
        unsafe { (Array::new(given.pConstantIds), Array::new(given.pConstantValues)) };
    let read = |(&id, &value): (&u32, &*const c_void)| {
        let size = interface.constant_sizes.get(&id).ok_or_else(|| {
            error!(
                ERROR_MODULE_BUILD_FAILURE,
                "error: the module has no specialization constant {id}"
            )
        })?;
        // SAFETY: each value has the size of its constant's type.
        Ok((id, unsafe { Array::new(value) }.bytes().read(*size)?.to_vec()))
    };
    ids.read(count)?.iter().zip(values.read(count)?).map(read).collect()
}

fn native_units(binary: &[u8]) -> Result<Vec<Unit>> {
    let sources = native::decode(binary).ok_or_else(|| {
        error!(
            ERROR_INVALID_NATIVE_BINARY,
            "error: the binary is damaged, or not the software GPU's, which runs no GPU machine code"
        )
    })?;
    sources
        .into_iter()
        .map(|source| Ok(Unit { interface: Interface::read(&source.spirv)?, source }))
        .collect()
}

pub fn destroy(module: Arc<Module>) -> Result {
    module.destroy()
}

pub fn dynamic_link(count: u32, modules: Handles<Module>, log: LogOut<'_>) -> Result {
    logged(module::link(&modules.objects(count)?), log)
}

pub fn native_binary(module: Arc<Module>, size: &mut usize, out: Array<u8>) -> Result {
    out.write_bytes(size, &module.native_binary());
    Ok(())
}

pub fn global_pointer(
    module: Arc<Module>,
    name: &CStr,
    size: Option<&mut usize>,
    address: Option<&mut *mut c_void>,
) -> Result {
    let global = module.global(name)?;
    size.map_or(Ok(()), |size| answer(size, global.size))?;
    address.map_or(Ok(()), |address| answer(address, global.address as *mut c_void))
}

pub fn function_pointer(module: Arc<Module>, name: &CStr, out: &mut *mut c_void) -> Result {
    answer(out, module.executable()?.program.function(name)? as *mut c_void)
}

pub fn kernel_names(module: Arc<Module>, count: &mut u32, out: Array<*const c_char>) -> Result {
    let names: Vec<_> = module.kernels().map(|kernel| kernel.name.as_ptr()).collect();
    out.enumerate(count, names, |place, name| *place = name)
}

pub fn properties(module: Arc<Module>, out: &mut ze_module_properties_t) -> Result {
    answer(&mut out.flags, if module.has_imports { ZE_MODULE_PROPERTY_FLAG_IMPORTS } else { 0 })
}

pub fn destroy_log(log: Arc<BuildLog>) -> Result {
    log.retire()
}

pub fn log_text(log: Arc<BuildLog>, size: &mut usize, out: Array<c_char>) -> Result {
    out.write_text(size, &log.text);
    Ok(())
}
