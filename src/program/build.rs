//! Building, compiling and linking.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use ur_l0_sys::ze::ze_module_format_t;

use super::executable::{Executable, LARGE_BUFFERS};
use super::{Build, Constants, Program, Stage, State, check_devices, spirv};
use crate::base::error::{Code, Error, Result, require};
use crate::base::settings::settings;
use crate::context::Context;
use crate::device::Device;
use crate::ze;

/// Code, with the options and constants to build it with.
struct Unit {
    code: Arc<[u8]>,
    format: ze_module_format_t,
    build: Build,
}

/// Everything that `zeModuleCreate` needs, kept so that the module can be built again.
#[derive(Clone)]
pub(super) struct ModuleSource {
    pub device: &'static Device,
    pub format: ze_module_format_t,
    pub inputs: Vec<(Arc<[u8]>, Constants)>,
    pub options: Vec<u8>,
    allows_unresolved: bool,
}

/// The options of a build or a link, which apply to each device's module.
#[derive(Clone, Copy)]
pub struct BuildOptions<'a> {
    pub flags: &'a CStr,
    pub allows_unresolved: bool,
}

impl Program {
    /// A failure on one device doesn't stop the others, so that each has its log.
    pub fn build(&self, devices: &[&'static Device], options: BuildOptions) -> Result {
        check_devices(&self.context, devices)?;
        let mut state = self.state.lock();
        let mut outcome = Ok(());
        for device in devices {
            let known = state.builds.iter().find(|build| build.device == device.native);
            let is_current = known.is_some_and(|build| {
                let is_same =
                    build.options.as_c_str() == options.flags && build.constants == state.constants;
                build.module().is_some() && (is_same || self.spirv.is_none())
            });
            if is_current {
                continue;
            }
            let mut unit = self.unit(&state, device)?;
            (unit.build.options, unit.build.constants) =
                (options.flags.into(), state.constants.clone());
            let mut build = Build { device: device.native, ..unit.build.clone() };
            let options = BuildOptions { flags: c"", ..options };
            let made = make(&self.context, device, &[unit], options, &mut build);
            outcome = outcome.and(fail_as(Code::ERROR_PROGRAM_BUILD_FAILURE, made));
            state.record(build);
        }
        outcome
    }

    pub fn compile(&self, devices: &[&Device], options: &CStr) -> Result {
        check_devices(&self.context, devices)?;
        let why = "only SPIR-V can be compiled";
        require(self.spirv.is_some(), Code::ERROR_INVALID_OPERATION, why)?;
        let mut state = self.state.lock();
        for device in devices {
            let (options, constants) = (options.into(), state.constants.clone());
            state.record(Build { options, constants, ..Build::new(device, Stage::Compiled) });
        }
        Ok(())
    }

    /// Returns the new program even if the link failed, since it holds the log.
    pub fn link(
        context: &Context,
        devices: &[&'static Device],
        inputs: &[&Self],
        options: BuildOptions,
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
            let why = "a lone binary is built, not linked";
            require(!is_lone_binary, Code::ERROR_INVALID_OPERATION, why)?;
            if units.len() > 1 && !device.driver.can.module_program {
                return Err(Error::unsupported("the driver can't link several programs"));
            }
            let mut build =
                Build { options: options.flags.into(), ..Build::new(device, Stage::Loaded) };
            let made = make(context, device, &units, options, &mut build);
            outcome = outcome.and(fail_as(Code::ERROR_PROGRAM_LINK_FAILURE, made));
            builds.push(build);
        }
        Ok((Self::new(context, devices, None, builds), outcome))
    }

    /// Resolves the programs' imports with each other's exports.
    pub fn link_dynamically(context: &Context, programs: &[&Self]) -> Result {
        check_inputs(context, programs)?;
        let mut by_device = Vec::<(ze::Device, Vec<Arc<Executable>>)>::new();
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
            // Keep the modules alive before linking, since even a failed link may resolve some
            // imports.
            for program in programs {
                let mut state = program.state.lock();
                modules.iter().for_each(|module| state.keep(module));
            }
            Executable::note_link(modules);
            let mut log = ze::Log::default();
            ze::Module::link(&modules.iter().map(|it| &it.native).collect::<Vec<_>>(), &mut log)
                .map_err(|error| {
                    let code = error.code();
                    let log = log.text().unwrap_or_default();
                    error.explained(code, String::from_utf8_lossy(&log).into_owned())
                })?;
        }
        Ok(())
    }

    fn unit(&self, state: &State, device: &Device) -> Result<Unit> {
        let build = state.build_or_new(device);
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
        let why = "an input is not compiled for the device";
        require(is_ready, Code::ERROR_INVALID_OPERATION, why)?;
        Ok(unit)
    }
}

fn check_inputs(context: &Context, inputs: &[&Program]) -> Result {
    require(!inputs.is_empty(), Code::ERROR_INVALID_SIZE, "there is nothing to link")?;
    let is_ours = |input: &&Program| input.context.native.raw() == context.native.raw();
    let why = "an input is of another context";
    require(inputs.iter().all(is_ours), Code::ERROR_INVALID_PROGRAM, why)
}

/// Builds the units into one module, and leaves the outcome and the log in `build`.
fn make(
    context: &Context,
    device: &'static Device,
    units: &[Unit],
    options: BuildOptions,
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

    // Intel's driver builds all the inputs with all their options.
    let mut parts = Vec::new();
    for part in units.iter().map(|unit| &*unit.build.options).chain([options.flags]) {
        if !part.is_empty() && !parts.contains(&part.to_bytes()) {
            parts.push(part.to_bytes());
        }
    }
    let input = |unit: &Unit| (unit.code.clone(), unit.build.constants.clone());
    let mut source = ModuleSource {
        device,
        format: units[0].format,
        inputs: units.iter().map(input).collect(),
        options: parts.join(&b' '),
        allows_unresolved: options.allows_unresolved,
    };
    if settings().relaxed_allocation_limits || context.heap.has_large_allocation() {
        source = source.with_large_buffers();
    }
    build.stage = Stage::Executable(source.make(context, &mut build.outcome.log)?);
    Ok(())
}

impl ModuleSource {
    pub fn with_large_buffers(mut self) -> Self {
        let option = LARGE_BUFFERS.as_bytes();
        if !self.options.split(u8::is_ascii_whitespace).any(|given| given == option) {
            self.options.extend((!self.options.is_empty()).then_some(b' '));
            self.options.extend(option);
        }
        self
    }

    pub fn make(self, context: &Context, log: &mut ze::Log) -> Result<Arc<Executable>> {
        let inputs: Vec<_> = (self.inputs.iter())
            .map(|(code, constants)| ze::ModuleInput {
                code,
                constant_ids: constants.keys().copied().collect(),
                constant_values: constants.values().map(Vec::as_slice).collect(),
            })
            .collect();
        let options = CString::new(&*self.options).expect("C strings hold no zero");
        let (context, device) = (&context.native, self.device.native);
        let module = ze::Module::new(context, device, self.format, &inputs, &options, log)?;
        // A module with unresolved imports is created without complaint; only a link shows them.
        if !self.allows_unresolved && module.has_imports()? {
            ze::Module::link(&[&module], log)?;
        }
        Ok(Executable::built(module, self))
    }
}

/// Reports a failure to build or link as `code`, which fits the UR call that the program made. The
/// driver's code tells only which of its own steps failed.
fn fail_as(code: Code, outcome: Result) -> Result {
    let failures = [Code::ERROR_PROGRAM_BUILD_FAILURE, Code::ERROR_PROGRAM_LINK_FAILURE];
    outcome.map_err(|error| error.explained_if(&failures, code, "see the build log"))
}
