//! Building, compiling and linking.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use ur_l0_sys::ze::ze_module_format_t;

use super::{Build, Program, Stage, State, check_devices, spirv};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Code, Error, Result, require};
use crate::settings::settings;
use crate::ze;

/// Without it, kernels address memory with 32-bit offsets, and give wrong results past 4 GiB.
const LARGE_BUFFERS: &[u8] = b"-ze-opt-greater-than-4GB-buffer-required";

/// Code, with the options and constants to build it with.
struct Unit {
    code: Arc<[u8]>,
    format: ze_module_format_t,
    build: Build,
}

/// What a call asks of each device's module.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub options: &'a CStr,
    pub allows_unresolved: bool,
}

impl Program {
    /// A failure on one device doesn't stop the others, so that each has its log.
    pub fn build(&self, devices: &[&Device], goal: Goal) -> Result {
        check_devices(&self.context, devices)?;
        let mut state = self.state.lock();
        let mut outcome = Ok(());
        for device in devices {
            let known = state.builds.iter().find(|build| build.device == device.native);
            let is_current = known.is_some_and(|build| {
                let is_same =
                    build.options.as_c_str() == goal.options && build.constants == state.constants;
                build.module().is_some() && (is_same || self.spirv.is_none())
            });
            if is_current {
                continue;
            }
            let mut unit = self.unit(&state, device)?;
            (unit.build.options, unit.build.constants) =
                (goal.options.into(), state.constants.clone());
            let mut build = Build { device: device.native, ..unit.build.clone() };
            let goal = Goal { options: c"", ..goal };
            let made = make(&self.context, device, &[unit], goal, &mut build);
            outcome = outcome
                .and(made.map_err(|error| as_failure(error, Code::ERROR_PROGRAM_BUILD_FAILURE)));
            state.record(build);
        }
        outcome
    }

    pub fn compile(&self, devices: &[&Device], options: &CStr) -> Result {
        check_devices(&self.context, devices)?;
        require(
            self.spirv.is_some(),
            Code::ERROR_INVALID_OPERATION,
            "only SPIR-V can be compiled",
        )?;
        let mut state = self.state.lock();
        for device in devices {
            let (options, constants) = (options.into(), state.constants.clone());
            state.record(Build { options, constants, ..Build::new(device, Stage::Compiled) });
        }
        Ok(())
    }

    /// The program comes back even from a failed link, to hold the log.
    pub fn link(
        context: &Context,
        devices: &[&'static Device],
        inputs: &[&Self],
        goal: Goal,
    ) -> Result<(Arc<Self>, Result)> {
        check_inputs(context, inputs)?;
        check_devices(context, devices)?;
        let (mut builds, mut outcome) = (Vec::<Build>::new(), Ok(()));
        for device in devices {
            if builds.iter().any(|build| build.device == device.native) {
                continue;
            }
            let units =
                inputs.iter().map(|input| input.linkable(device)).collect::<Result<Vec<_>>>()?;
            if units.iter().any(|unit| unit.format != units[0].format) {
                return Err(Error::unsupported("Level Zero can't link SPIR-V with native code"));
            }
            let is_lone_binary = units.len() == 1 && units[0].format == ze_module_format_t::NATIVE;
            require(
                !is_lone_binary,
                Code::ERROR_INVALID_OPERATION,
                "a lone binary is built, not linked",
            )?;
            if units.len() > 1 && !device.driver.can.module_program {
                return Err(Error::unsupported("the driver can't link several programs"));
            }
            let mut build =
                Build { options: goal.options.into(), ..Build::new(device, Stage::Loaded) };
            let made = make(context, device, &units, goal, &mut build);
            outcome = outcome
                .and(made.map_err(|error| as_failure(error, Code::ERROR_PROGRAM_LINK_FAILURE)));
            builds.push(build);
        }
        Ok((Self::new(context, devices, None, builds), outcome))
    }

    /// Resolves the programs' imports with each other's exports.
    pub fn link_dynamically(context: &Context, programs: &[&Self]) -> Result {
        check_inputs(context, programs)?;
        let mut by_device = Vec::<(ze::Device, Vec<Arc<ze::Module>>)>::new();
        for program in programs {
            program.any_module()?;
            for build in &program.state.lock().builds {
                let index = by_device.iter().position(|(device, _)| *device == build.device);
                let (_, modules) = match index {
                    Some(index) => &mut by_device[index],
                    None => by_device.push_mut((build.device, Vec::new())),
                };
                modules.extend(build.module().cloned());
            }
        }
        for (_, modules) in by_device.iter().filter(|(_, modules)| !modules.is_empty()) {
            // Before the link, since a failed one may have resolved some imports.
            for program in programs {
                program.state.lock().dependencies.extend(modules.iter().cloned());
            }
            let mut log = ze::Log::default();
            ze::Module::link(&modules.iter().map(Arc::as_ref).collect::<Vec<_>>(), &mut log)
                .map_err(|error| {
                    let code = error.code();
                    let log = log.text().unwrap_or_default();
                    error.explained(code, String::from_utf8_lossy(&log).into_owned())
                })?;
        }
        Ok(())
    }

    fn unit(&self, state: &State, device: &Device) -> Result<Unit> {
        let known = state.build_for(device, |_| true).cloned();
        let build = known.unwrap_or_else(|| Build::new(device, Stage::Loaded));
        let (code, format) = match (&self.spirv, &build.binary) {
            (Some(code), _) => (code.clone(), ze_module_format_t::IL_SPIRV),
            (None, Some(binary)) => (binary.clone(), ze_module_format_t::NATIVE),
            (None, None) => {
                let why = "the program has no code to build for the device";
                return Err(Error::new(Code::ERROR_INVALID_OPERATION, why));
            }
        };
        Ok(Unit { code, format, build })
    }

    fn linkable(&self, device: &Device) -> Result<Unit> {
        let unit = self.unit(&self.state.lock(), device)?;
        let is_ready = self.spirv.is_none() || matches!(unit.build.stage, Stage::Compiled);
        require(
            is_ready,
            Code::ERROR_INVALID_OPERATION,
            "an input is not compiled for the device",
        )?;
        Ok(unit)
    }
}

fn check_inputs(context: &Context, inputs: &[&Program]) -> Result {
    require(!inputs.is_empty(), Code::ERROR_INVALID_SIZE, "there is nothing to link")?;
    let is_ours = |input: &&Program| input.context.native.raw() == context.native.raw();
    require(
        inputs.iter().all(is_ours),
        Code::ERROR_INVALID_PROGRAM,
        "an input is of another context",
    )
}

/// Builds the units into one module, and leaves the outcome and the log in `build`.
fn make(
    context: &Context,
    device: &Device,
    units: &[Unit],
    goal: Goal,
    build: &mut Build,
) -> Result {
    (build.stage, build.outcome) = (Stage::Failed, Default::default());
    // The compiler runs in the host's process, and isn't hardened against broken input.
    let is_broken = |unit: &Unit| match unit.format {
        ze_module_format_t::IL_SPIRV => !spirv::is_whole(&unit.code),
        _ => unit.code.is_empty(),
    };
    if units.iter().any(is_broken) {
        let why = "the code is cut short or malformed";
        build.outcome.refusal = why;
        return Err(Error::new(Code::ERROR_PROGRAM_BUILD_FAILURE, why));
    }

    let options: Vec<_> =
        units.iter().map(|unit| all_options(&unit.build.options, goal.options)).collect();
    let inputs: Vec<_> = std::iter::zip(units, &options)
        .map(|(unit, options)| ze::ModuleInput {
            code: &unit.code,
            options,
            constant_ids: unit.build.constants.keys().copied().collect(),
            constant_values: unit.build.constants.values().map(Vec::as_slice).collect(),
        })
        .collect();
    let log = &mut build.outcome.log;
    let module = ze::Module::new(&context.native, device.native, units[0].format, &inputs, log)?;
    // A module with unresolved imports is created without complaint; only a link shows them.
    if !goal.allows_unresolved && module.has_imports()? {
        ze::Module::link(&[&module], log)?;
    }
    build.stage = Stage::Executable(Arc::new(module));
    Ok(())
}

fn all_options(compile: &CStr, link: &CStr) -> CString {
    let large = if settings().relaxed_allocation_limits { LARGE_BUFFERS } else { b"" };
    let mut parts = vec![compile.to_bytes(), link.to_bytes(), large];
    parts.retain(|part| !part.is_empty());
    CString::new(parts.join(&b' ')).expect("C strings hold no zero")
}

/// Names a failure after the call that the program made, whichever step of the driver's it was in.
fn as_failure(error: Error, code: Code) -> Error {
    match error.code() {
        Code::ERROR_PROGRAM_BUILD_FAILURE | Code::ERROR_PROGRAM_LINK_FAILURE => {
            error.explained(code, "see the build log")
        }
        _ => error,
    }
}
