//! Modules, their static and dynamic links, and build logs.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ur_l0_sys::ze::ze_result_t;

use super::device::Device;
use crate::compiler::{
    Code, Executable, Global, Program, Shape, Signature, Unit, exports_use_subgroups, native,
};
use crate::error::{Error, Result, error};
use crate::handle::{Identity, Object, object};
use crate::report::{self, breach, unsupported};

/// The spellings of the option without which a kernel addresses a buffer with 32 bits.
const LARGE_BUFFER_OPTIONS: [&str; 2] =
    ["-ze-opt-greater-than-4GB-buffer-required", "-cl-intel-greater-than-4GB-buffer-required"];

pub struct BuildLog {
    identity: Identity,
    pub text: String,
}
object!(BuildLog, _ze_module_build_log_handle_t, "build log");

impl BuildLog {
    pub fn new(text: String) -> Self {
        Self { identity: Identity::new(), text }
    }
}

/// Set by the first thread that needs the code, while the others wait.
type Compilation = Arc<OnceLock<Result<Arc<Code>>>>;

pub struct Module {
    identity: Identity,
    pub device: Arc<Device>,
    units: Vec<Unit>,
    /// Whether the module needs a dynamic link.
    pub has_imports: bool,
    executable: OnceLock<Arc<Executable>>,
    /// The kernels that were compiled by themselves.
    alone: Mutex<HashMap<(CString, Option<Shape>), Compilation>>,
    pub live_kernels: AtomicUsize,
}
object!(Module, _ze_module_handle_t, "module");

impl Module {
    pub fn build(device: Arc<Device>, units: Vec<Unit>) -> Result<Self> {
        let executable = OnceLock::new();
        let all: Vec<&Unit> = units.iter().collect();
        match build(&all) {
            Ok(program) => {
                let built = Executable::new(program, exports_use_subgroups(&all));
                executable.get_or_init(|| Arc::new(built));
            }
            Err(failure) if missing_symbols(&all, &failure).is_empty() => return Err(failure),
            Err(_) => {}
        }
        let (identity, has_imports) = (Identity::new(), executable.get().is_none());
        Ok(Self {
            identity,
            device,
            units,
            has_imports,
            executable,
            alone: Mutex::default(),
            live_kernels: AtomicUsize::new(0),
        })
    }

    pub fn executable(&self) -> Result<&Arc<Executable>> {
        let unlinked =
            || error!(ERROR_INVALID_MODULE_UNLINKED, "the module has unresolved imports");
        self.executable.get().ok_or_else(unlinked)
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Signature> {
        self.units.iter().flat_map(|unit| &unit.interface.kernels)
    }

    pub fn code(&self, name: &CStr) -> Result<(&Signature, Arc<Code>)> {
        let executable = self.executable()?.clone();
        let (unit, kernel) = self.find(name)?;
        if !unit.is_on_demand(kernel) {
            return Ok((kernel, Arc::new(Code::new(executable, kernel, None)?)));
        }
        // `zeKernelCreate` has no build log.
        let complain =
            |error: &Error| report::complain(format_args!("{name:?}: {}", error.message));
        Ok((kernel, self.code_alone(unit, kernel, None).inspect_err(complain)?))
    }

    /// The kernel, for launches whose sub-groups span the rows of a work-group.
    pub fn flattened_code(&self, name: &CStr, shape: Shape) -> Result<Arc<Code>> {
        let (unit, kernel) = self.find(name)?;
        let refuse = |why: &str| {
            let (group, size) = (shape.group_size, kernel.subgroup_size());
            unsupported!("{name:?} can't have sub-groups of {size} in groups of {group:?}: {why}")
        };
        if !kernel.is_self_contained {
            return Err(refuse("it uses a global variable, an import or a function pointer"));
        }
        self.code_alone(unit, kernel, Some(shape)).map_err(|error| refuse(&error.message))
    }

    /// The kernel, for running each work-group by itself. None if it can't be rewritten so, which is
    /// no error, as few kernels that seem to wait for another work-group do.
    pub fn split_code(&self, name: &CStr, shape: Shape) -> Option<Arc<Code>> {
        let (unit, kernel) = self.find(name).ok().filter(|(_, kernel)| kernel.is_self_contained)?;
        self.code_alone(unit, kernel, Some(Shape { is_split: true, ..shape })).ok()
    }

    fn code_alone(
        &self,
        unit: &Unit,
        kernel: &Signature,
        shape: Option<Shape>,
    ) -> Result<Arc<Code>> {
        let compile = || {
            let program = Program::build(&[unit.alone(kernel, shape)?])?;
            Code::new(Arc::new(Executable::new(program, false)), kernel, shape).map(Arc::new)
        };
        let compilation =
            self.alone.lock().entry((kernel.name.clone(), shape)).or_default().clone();
        compilation.get_or_init(compile).clone()
    }

    fn find(&self, name: &CStr) -> Result<(&Unit, &Signature)> {
        let found = self.units.iter().find_map(|unit| {
            Some((unit, unit.interface.kernels.iter().find(|kernel| *kernel.name == *name)?))
        });
        found.ok_or_else(|| error!(ERROR_INVALID_KERNEL_NAME, "the module has no kernel {name:?}"))
    }

    pub fn global(&self, name: &CStr) -> Result<Global> {
        let host_name = name.to_string_lossy();
        let symbol = self.units.iter().find_map(|unit| unit.interface.host_names.get(&*host_name));
        let executable = self.executable()?;
        let found = executable.program.global(symbol.map_or(name, CString::as_c_str))?;
        let imported = executable.imported.iter().find(|(_, copy)| copy.address == found.address);
        Ok(imported.map_or(found, |&(original, _)| original))
    }

    pub fn native_binary(&self) -> Vec<u8> {
        native::encode(&self.units.iter().map(|unit| &unit.source).collect::<Vec<_>>())
    }

    pub fn addresses_large_buffers(&self) -> bool {
        let has_option =
            |unit: &Unit| LARGE_BUFFER_OPTIONS.iter().any(|option| unit.source.has_option(option));
        self.units.iter().any(has_option)
    }

    pub fn destroy(&self) -> Result {
        let kernels = self.live_kernels.load(Relaxed);
        if kernels > 0 {
            breach!("{} is destroyed before {kernels} of its kernels", self.label());
        }
        super::destroy(self)
    }

    fn exports(&self, symbol: &str) -> bool {
        self.units.iter().any(|unit| unit.interface.exports.contains(symbol))
    }

    /// This module, and those among `modules` that it imports from, directly or not.
    fn with_exporters<'a>(&'a self, modules: &'a [Arc<Self>]) -> Vec<&'a Self> {
        let mut needed = vec![self];
        let mut next = 0;
        while let Some(&importer) = needed.get(next) {
            for symbol in importer.units.iter().flat_map(|unit| &unit.interface.imports) {
                if !needed.iter().any(|module| module.exports(symbol)) {
                    needed.extend(
                        modules.iter().map(Arc::as_ref).find(|module| module.exports(symbol)),
                    );
                }
            }
            next += 1;
        }
        needed
    }
}

/// Resolves the imports of each of `modules` from the others: of all, or of none.
pub fn link(modules: &[Arc<Module>]) -> Result {
    let mut linked = Vec::new();
    for module in modules.iter().filter(|module| module.executable.get().is_none()) {
        let parts = module.with_exporters(modules);
        let units: Vec<&Unit> = parts.iter().flat_map(|part| &part.units).collect();
        let program = build(&units).map_err(|failure| link_failure(&units, failure))?;
        linked.push((parts, Arc::new(program), exports_use_subgroups(&units)));
    }
    let program_of =
        |module: &Module| match linked.iter().find(|(parts, ..)| parts[0].id() == module.id()) {
            Some((_, program, _)) => Ok(program.clone()),
            None => module.executable().map(|executable| executable.program.clone()),
        };
    for &(ref parts, ref program, exports_use_subgroups) in &linked {
        let (mut imported, mut exporters) = (Vec::new(), Vec::new());
        for part in &parts[1..] {
            let exporter = program_of(part)?;
            let variables = part.units.iter().flat_map(|unit| &unit.interface.exported_variables);
            imported.extend(
                variables
                    .filter_map(|name| exporter.global(name).ok().zip(program.global(name).ok())),
            );
            exporters.push(exporter);
        }
        let executable = Executable {
            program: program.clone(),
            imported,
            _exporters: exporters,
            exports_use_subgroups,
        };
        parts[0].executable.get_or_init(|| Arc::new(executable));
    }
    Ok(())
}

fn build(units: &[&Unit]) -> Result<Program> {
    Program::build(&units.iter().map(|unit| unit.in_program(units)).collect::<Result<Vec<_>>>()?)
}

/// The imports that a failed build names. Only a build tells them from the runtime's built-ins.
fn missing_symbols<'a>(units: &[&'a Unit], failure: &Error) -> BTreeSet<&'a str> {
    let complaints = failure
        .message
        .lines()
        .filter(|line| line.contains("Symbols not found") || line.contains("unimplemented"));
    let named: BTreeSet<&str> =
        complaints.flat_map(|line| line.split([' ', ',', ':', '[', ']'])).collect();
    let imports = units.iter().flat_map(|unit| &unit.interface.imports).map(String::as_str);
    imports.filter(|symbol| named.contains(symbol)).collect()
}

fn link_failure(units: &[&Unit], failure: Error) -> Error {
    if failure.code != ze_result_t::ERROR_MODULE_BUILD_FAILURE {
        return failure;
    }
    let missing = Vec::from_iter(missing_symbols(units, &failure));
    match missing.is_empty() {
        true => error!(ERROR_MODULE_LINK_FAILURE, "{}", failure.message),
        false => error!(
            ERROR_MODULE_LINK_FAILURE,
            "error: unresolved external symbol {}",
            missing.join(", ")
        ),
    }
}
