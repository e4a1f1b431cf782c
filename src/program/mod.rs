//! Programs and their kernels.
//!
//! Level Zero compiles and links in one step. So compiling only records the options and constants,
//! and linking builds all the inputs together, which lets the compiler optimise across them.

mod arguments;
mod build;
mod executable;
mod fast_path;
mod kernel;
mod launch;
mod local_memory;
mod pending_arguments;
mod queries;
mod range;
mod spirv;
mod widening;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock, Weak};

pub use arguments::{Argument, StoredValue};
pub use build::BuildOptions;
use executable::Executable;
pub use kernel::Kernel;
pub use launch::Launch;
pub use range::{Range, Sizes};
use ur_l0_sys::ur::{ur_program_binary_type_t, ur_program_build_status_t};
pub use widening::require_no_large_allocation;

use crate::abi::{Address, Counted, Header, handle};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{Mutex, PROGRAM};
use crate::context::Context;
use crate::device::Device;
use crate::ze;

#[repr(C)]
pub struct Program {
    header: Header<Weak<Self>>,
    pub devices: Vec<&'static Device>,
    /// Absent from a program that was made from binaries, linked or adopted.
    pub spirv: Option<Arc<[u8]>>,
    state: Mutex<State, PROGRAM>,
    kernel_names: OnceLock<Vec<Vec<u8>>>,
    pub context: Arc<Context>,
}
handle!(counted Program => ur_program_handle_t_);

#[derive(Default)]
struct State {
    /// The specialization constants for the next build or compilation.
    constants: Constants,
    builds: Vec<Build>,
    /// The modules that must outlast a rebuild: they were linked dynamically, or the program has
    /// their native handle or an address in them.
    kept: Vec<Arc<Executable>>,
}

type Constants = BTreeMap<u32, Vec<u8>>;

/// The program as it stands for one native device.
#[derive(Clone)]
struct Build {
    device: ze::Device,
    binary: Option<Arc<[u8]>>,
    stage: Stage,
    options: CString,
    constants: Constants,
    outcome: Outcome,
}

/// What the latest attempt to build left behind.
#[derive(Clone, Default)]
struct Outcome {
    /// Why the code never reached the driver.
    refusal: &'static str,
    log: ze::Log,
    binary_size: OnceLock<usize>,
}

#[derive(Clone)]
enum Stage {
    Loaded,
    Compiled,
    Executable(Arc<Executable>),
    Failed,
}

pub struct BuildReport {
    pub status: ur_program_build_status_t,
    pub binary_type: ur_program_binary_type_t,
    pub options: CString,
    outcome: Outcome,
}

impl BuildReport {
    pub fn log(&self) -> Result<Vec<u8>> {
        Ok([self.outcome.refusal.as_bytes(), &self.outcome.log.text()?].concat())
    }
}

impl Build {
    fn new(device: &Device, stage: Stage) -> Self {
        let (options, constants, outcome) = Default::default();
        Self { device: device.native, binary: None, stage, options, constants, outcome }
    }

    fn module(&self) -> Option<&Arc<Executable>> {
        if let Stage::Executable(module) = &self.stage { Some(module) } else { None }
    }

    fn binary_size(&self) -> Result<usize> {
        let Some(module) = self.module() else {
            return Ok(self.binary.as_ref().map_or(0, |binary| binary.len()));
        };
        let known = &self.outcome.binary_size;
        let size = known.get().copied().map_or_else(|| module.native.native_binary_size(), Ok)?;
        Ok(*known.get_or_init(|| size))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        match self.module() {
            // SAFETY: the size is the one that the driver gave for this module.
            Some(module) => unsafe { module.native.native_binary(self.binary_size()?) },
            None => Ok(self.binary.as_deref().unwrap_or_default().into()),
        }
    }
}

impl State {
    /// A partition uses the build of its parent device.
    fn build_for(&self, device: &Device, is_usable: fn(&Build) -> bool) -> Option<&Build> {
        let usable = || self.builds.iter().filter(|build| is_usable(build));
        device.lineage().find_map(|device| usable().find(|build| build.device == device.native))
    }

    fn build_or_new(&self, device: &Device) -> Build {
        let known = self.build_for(device, |_| true).cloned();
        known.unwrap_or_else(|| Build::new(device, Stage::Loaded))
    }

    fn keep(&mut self, module: &Arc<Executable>) {
        if !self.kept.iter().any(|kept| Arc::ptr_eq(kept, module)) {
            self.kept.push(module.clone());
        }
    }

    fn record(&mut self, build: Build) {
        match self.builds.iter_mut().find(|known| known.device == build.device) {
            Some(known) => *known = build,
            None => self.builds.push(build),
        }
    }
}

impl Program {
    pub fn from_spirv(context: &Context, code: &[u8]) -> Result<Arc<Self>> {
        require(!code.is_empty(), Code::ERROR_INVALID_SIZE, "the code is empty")?;
        check_length(code)?;
        require(spirv::has_header(code), Code::ERROR_INVALID_BINARY, "the code is not SPIR-V")?;
        Ok(Self::new(context, &context.devices, Some(code.into()), Vec::new()))
    }

    pub fn from_binaries(
        context: &Context,
        devices: &[&'static Device],
        binaries: &[&[u8]],
    ) -> Result<Arc<Self>> {
        check_devices(context, devices)?;
        binaries.iter().copied().try_for_each(check_length)?;
        let load = |(device, binary): (&&Device, &&[u8])| Build {
            binary: Some((*binary).into()),
            ..Build::new(device, Stage::Loaded)
        };
        Ok(Self::new(context, devices, None, devices.iter().zip(binaries).map(load).collect()))
    }

    /// Level Zero doesn't tell a module's device, so it is offered to all of the context's.
    pub fn adopt(context: &Context, module: ze::Module) -> Arc<Self> {
        let stage = Stage::Executable(Executable::adopt(module));
        let builds = context.devices.iter().map(|device| Build::new(device, stage.clone()));
        Self::new(context, &context.devices, None, builds.collect())
    }

    fn new(
        context: &Context,
        devices: &[&'static Device],
        spirv: Option<Arc<[u8]>>,
        builds: Vec<Build>,
    ) -> Arc<Self> {
        let mut state = State::default();
        builds.into_iter().for_each(|build| state.record(build));
        let (devices, state) = (devices.to_vec(), Mutex::new(state));
        Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            devices,
            spirv,
            state,
            kernel_names: OnceLock::new(),
            context: context.share(),
        })
    }

    /// Sets specialization constants. If one is invalid, none is set.
    pub fn set_constants(&self, constants: &[(u32, &[u8])]) -> Result {
        let code = self.spirv.as_ref().ok_or_else(|| {
            Error::new(Code::ERROR_INVALID_PROGRAM, "only SPIR-V has specialization constants")
        })?;
        let sizes = spirv::constant_sizes(code);
        for (id, value) in constants {
            let size = sizes.get(id).ok_or_else(|| {
                Error::new(Code::ERROR_INVALID_SPEC_ID, format!("the code has no constant {id}"))
            })?;
            if *size != value.len() {
                let why = format!("constant {id} takes {size} bytes, not {}", value.len());
                return Err(Error::new(Code::ERROR_INVALID_VALUE, why));
            }
        }
        let owned = constants.iter().map(|(id, value)| (*id, value.to_vec()));
        self.state.lock().constants.extend(owned);
        Ok(())
    }

    pub fn report(&self, device: &Device) -> Result<BuildReport> {
        use {ur_program_binary_type_t as Type, ur_program_build_status_t as Status};
        self.context.member_for(device)?;
        let Build { stage, options, outcome, .. } = self.state.lock().build_or_new(device);
        let (status, binary_type) = match stage {
            Stage::Loaded => (Status::NONE, Type::NONE),
            Stage::Compiled => (Status::SUCCESS, Type::COMPILED_OBJECT),
            Stage::Executable(_) => (Status::SUCCESS, Type::EXECUTABLE),
            Stage::Failed => (Status::ERROR, Type::NONE),
        };
        Ok(BuildReport { status, binary_type, options, outcome })
    }

    pub fn binaries(&self) -> Result<Vec<Vec<u8>>> {
        self.for_each_device(Build::binary)
    }

    pub fn binary_sizes(&self) -> Result<Vec<usize>> {
        self.for_each_device(Build::binary_size)
    }

    /// Reads each device's build. A device without one gives `T::default()`.
    fn for_each_device<T: Default>(&self, read: fn(&Build) -> Result<T>) -> Result<Vec<T>> {
        let state = self.state.lock();
        let of =
            |device: &&Device| state.build_for(device, |_| true).map_or(Ok(T::default()), read);
        self.devices.iter().map(of).collect()
    }

    pub fn kernel_names(&self) -> Result<&[Vec<u8>]> {
        let module = self.any_module()?;
        if let Some(known) = self.kernel_names.get() {
            return Ok(known);
        }
        let names = module.native.kernel_names()?.into_iter().map(|name| name.to_bytes().into());
        Ok(self.kernel_names.get_or_init(|| names.collect()))
    }

    /// The device's module, kept from now on for the program's life, since the caller gives out an
    /// address in it.
    fn export_module(&self, device: &Device) -> Result<Arc<Executable>> {
        let mut state = self.state.lock();
        let build = state.build_for(device, |build| build.module().is_some());
        let module = build.and_then(Build::module).cloned().ok_or_else(not_built)?;
        state.keep(&module);
        Ok(module)
    }

    fn any_module(&self) -> Result<Arc<Executable>> {
        self.state.lock().builds.iter().find_map(Build::module).cloned().ok_or_else(not_built)
    }

    /// The native handle of the first device's module.
    pub fn export(&self) -> Result<ze::ModuleHandle> {
        let module = self.any_module()?;
        self.state.lock().keep(&module);
        Ok(module.native.handle())
    }

    pub fn function(&self, device: &Device, name: &CStr) -> Result<Address> {
        let module = self.export_module(device)?;
        let not_found = [Code::ERROR_INVALID_ARGUMENT, Code::ERROR_INVALID_KERNEL_NAME];
        let error = match module.native.function(name) {
            Err(error) if not_found.contains(&error.code()) => error,
            outcome => return outcome,
        };
        if module.native.kernel_names()?.contains(&name) {
            let why = "it is a kernel";
            return Err(error.explained(Code::ERROR_FUNCTION_ADDRESS_NOT_AVAILABLE, why));
        }
        Err(error.explained(Code::ERROR_INVALID_KERNEL_NAME, format!("no function {name:?}")))
    }

    /// A global variable's address and size.
    pub fn global(&self, device: &Device, name: &CStr) -> Result<(Address, usize)> {
        self.export_module(device)?.native.global(name).map_err(|error| {
            // Intel's driver gives the last for a module that was built to export no variables.
            let not_found = [
                Code::ERROR_INVALID_ARGUMENT,
                Code::ERROR_INVALID_GLOBAL_NAME,
                Code::ERROR_UNSUPPORTED_FEATURE,
            ];
            let why = format!("no global variable {name:?}");
            error.explained_if(&not_found, Code::ERROR_INVALID_VALUE, &why)
        })
    }
}

/// Intel's driver cuts the length to 32 bits.
fn check_length(code: &[u8]) -> Result {
    require(u32::try_from(code.len()).is_ok(), Code::ERROR_INVALID_SIZE, "the code passes 4 GiB")
}

fn check_devices(context: &Context, devices: &[&Device]) -> Result {
    require(!devices.is_empty(), Code::ERROR_INVALID_SIZE, "no device is named")?;
    devices.iter().try_for_each(|device| context.member_for(device).map(drop))
}

fn not_built() -> Error {
    Error::new(Code::ERROR_INVALID_PROGRAM_EXECUTABLE, "the program is not built for the device")
}
