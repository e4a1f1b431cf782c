//! A kernel: one native kernel for each device that its program was built for.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use dashmap::DashMap;
use ur_l0_sys::ze::{ze_cache_config_flags_t, ze_kernel_properties_t};

use super::arguments::Parameters;
use super::executable::{Executable, has_narrow_default};
use super::pending_arguments::PendingArguments;
use super::{Program, not_built};
use crate::abi::{Counted, Handle, Header, handle};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{KERNEL, Mutex, PENDING_ARGUMENTS};
use crate::context::Context;
use crate::device::Device;
use crate::ze;

#[repr(C)]
pub struct Kernel {
    header: Header<Weak<Self>>,
    /// One for each device. Shared with any other `Kernel` that has the same native handle.
    pub(super) variants: Arc<[Variant]>,
    /// The kernel that `variants` was shared from. They need its context to stay alive.
    _owner: Option<Arc<Kernel>>,
    /// Whether the native kernels are destroyed with this `Kernel`, and no sooner.
    is_owner: bool,
    /// `None` for an adopted kernel, whose name comes from `zeKernelGetName`.
    name: Option<Vec<u8>>,
    /// An adopted kernel may have no program.
    pub program: Option<Arc<Program>>,
    pub context: Arc<Context>,
    pub(super) pending_arguments: Mutex<PendingArguments, PENDING_ARGUMENTS>,
    pub(super) takes_fast_path: AtomicBool,
    was_launched: AtomicBool,
}
handle!(counted Kernel => ur_kernel_handle_t_);

/// The kernels whose native handles were exported, so that adopting such a handle finds its owner.
static EXPORTED: LazyLock<DashMap<ze::KernelHandle, Weak<Kernel>>> = LazyLock::new(DashMap::new);

/// A kernel on one device.
pub struct Variant {
    /// `None` for an adopted kernel, whose device Level Zero doesn't tell.
    pub(super) device: Option<ze::Device>,
    pub info: KernelInfo,
    /// Locked from the first `zeKernelSet*` call of a launch through its append, since those calls
    /// change the native kernel.
    pub(super) state: Mutex<State, KERNEL>,
    /// Whether the program has the native handle, through which it may set arguments and launch.
    is_exposed: AtomicBool,
    /// False once the kernel is known to have 64-bit offsets.
    pub(super) may_be_narrow: AtomicBool,
    /// The same kernel with 64-bit offsets.
    pub(super) rebuilt: OnceLock<Box<Variant>>,
    pub(super) module: Option<Arc<Executable>>,
}

/// What `zeKernelGetProperties` reported when the kernel was created or adopted.
pub struct KernelInfo {
    pub parameters: u32,
    pub required_group: Option<[u32; 3]>,
    pub required_sub_groups: u32,
    pub required_sub_group_size: u32,
    pub max_sub_groups: u32,
    pub max_sub_group_size: u32,
    pub local_bytes: u32,
    pub private_bytes: u32,
    pub spilled_bytes: u32,
    /// Zero if the driver doesn't say.
    pub registers: u32,
    /// Zero if the driver doesn't say.
    pub(super) max_group_items: u32,
}

pub(super) struct State {
    pub native: ze::Kernel,
    pub parameters: Parameters,
    /// The global offset that is set on the native kernel. `None` if the program may have changed
    /// it.
    pub offset: Option<[u32; 3]>,
    /// A second native kernel that never gets arguments, for the queries in `queries`.
    pub query_kernel: Option<ze::Kernel>,
    pub has_indirect_access: bool,
    pub cache_config: ze_cache_config_flags_t,
    /// The last global size that a group size was suggested for, and that suggestion.
    pub suggestion: ([usize; 3], [u32; 3]),
}

impl KernelInfo {
    fn new((core, max_group_items, registers): (ze_kernel_properties_t, u32, u32)) -> Self {
        let required = [core.requiredGroupSizeX, core.requiredGroupSizeY, core.requiredGroupSizeZ];
        Self {
            parameters: core.numKernelArgs,
            required_group: (required != [0; 3]).then(|| required.map(|size| size.max(1))),
            required_sub_groups: core.requiredNumSubGroups,
            required_sub_group_size: core.requiredSubgroupSize,
            max_sub_groups: core.maxNumSubgroups,
            max_sub_group_size: core.maxSubgroupSize,
            local_bytes: core.localMemSize,
            private_bytes: core.privateMemSize,
            spilled_bytes: core.spillMemSize,
            registers,
            max_group_items,
        }
    }

    /// Enforces `reqd_work_group_size`. Intel's driver refuses a wrong size only the first time.
    #[inline]
    pub(super) fn require_group(&self, group: [u32; 3]) -> Result {
        let is_allowed = self.required_group.is_none_or(|required| required == group);
        let why = "the kernel requires another local size";
        require(is_allowed, Code::ERROR_INVALID_WORK_GROUP_SIZE, why)
    }

    pub fn max_group_items(&self, device: &Device) -> u32 {
        match self.max_group_items {
            0 => device.properties.compute.maxTotalGroupSize,
            items => items,
        }
    }
}

impl State {
    /// Resets the global offset, which would otherwise apply to the program's native launches. If
    /// this fails, our next launch still sets its own offset.
    pub fn clear_offset(&mut self) {
        let is_set = self.offset.is_some_and(|offset| offset != [0; 3]);
        if is_set && self.native.set_global_offset([0; 3]).is_ok() {
            self.offset = Some([0; 3]);
        }
    }

    fn forget_offset(&mut self, context: &Context) {
        if context.devices[0].driver.can.global_offset {
            self.offset = None;
        }
    }
}

impl Variant {
    pub(super) fn new(
        native: ze::Kernel,
        device: Option<ze::Device>,
        module: Option<Arc<Executable>>,
        context: &Context,
    ) -> Result<Self> {
        let info = KernelInfo::new(native.properties()?);
        let state = Mutex::new(State {
            native,
            parameters: Parameters::new(info.parameters),
            offset: Some([0; 3]),
            query_kernel: None,
            has_indirect_access: false,
            cache_config: 0,
            suggestion: Default::default(),
        });
        let may_be_narrow = context.devices.iter().any(|device| has_narrow_default(device))
            && !module.as_ref().is_some_and(|module| module.is_wide());
        Ok(Self {
            device,
            info,
            state,
            is_exposed: false.into(),
            may_be_narrow: may_be_narrow.into(),
            rebuilt: OnceLock::new(),
            module,
        })
    }

    pub(super) fn is_adopted(&self) -> bool {
        self.device.is_none()
    }

    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.is_exposed.load(Relaxed)
    }

    pub fn native(&self) -> ze::KernelHandle {
        self.state.lock().native.handle()
    }
}

impl Kernel {
    pub fn new(program: &Program, name: &CStr) -> Result<Arc<Self>> {
        let mut variants = Vec::new();
        for build in &program.state.lock().builds {
            let Some(module) = build.module() else { continue };
            let native = module.native.kernel(name).map_err(|error| {
                let code = Code::ERROR_INVALID_KERNEL_NAME;
                error.explained_if(&[code], code, &format!("no kernel {name:?}"))
            })?;
            let (device, module) = (Some(build.device), Some(module.clone()));
            variants.push(Variant::new(native, device, module, &program.context)?);
        }
        if variants.is_empty() {
            return Err(not_built());
        }
        Ok(Self::with(variants.into(), Some(program), &program.context, |kernel| {
            (kernel.name, kernel.is_owner) = (Some(name.to_bytes().into()), true)
        }))
    }

    pub fn adopt(
        context: &Context,
        program: Option<&Program>,
        native: ze::Adopted<ze::KernelHandle>,
    ) -> Result<Arc<Self>> {
        let ours = EXPORTED.get(&native.handle()).and_then(|kernel| kernel.upgrade());
        if let Some(ours) = ours.filter(|ours| !ours.is_stale()) {
            ours.variants[0].state.lock().forget_offset(context);
            let own_program = ours.program.as_deref().map(Program::handle);
            if ours.context.handle() == context.handle()
                && program.is_none_or(|program| own_program == Some(program.handle()))
            {
                return Ok(ours);
            }
            // Share the variants, so that the native kernel has one lock and one record of its
            // state.
            let variants = ours.variants.clone();
            return Ok(Self::with(variants, program, context, |it| it._owner = Some(ours)));
        }
        let module = program.and_then(|program| program.any_module().ok());
        let module_is_spared = module.as_ref().is_none_or(|module| module.native.is_spared());
        let mut variant =
            Variant::new(ze::Kernel::adopt(native.borrowed()), None, module, context)?;
        variant.is_exposed = true.into();
        let state = variant.state.get_mut();
        state.forget_offset(context);
        // Take ownership only now, since after a failure the kernel must still be the program's.
        let is_owner = native.is_owned();
        state.native = ze::Kernel::adopt(native);
        // Destroying a kernel reads its module, which the program may have destroyed by then.
        if module_is_spared {
            state.native.spare();
        }
        Ok(Self::with(Arc::new([variant]), program, context, |kernel| kernel.is_owner = is_owner))
    }

    fn with(
        variants: Arc<[Variant]>,
        program: Option<&Program>,
        context: &Context,
        complete: impl FnOnce(&mut Self),
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            let mut kernel = Self {
                header: Header::new(this),
                variants,
                _owner: None,
                is_owner: false,
                name: None,
                program: program.map(Program::share),
                context: context.share(),
                pending_arguments: Mutex::default(),
                takes_fast_path: AtomicBool::new(false),
                was_launched: AtomicBool::new(false),
            };
            complete(&mut kernel);
            kernel
        })
    }

    #[inline(always)]
    pub fn variant_for(&self, device: &Device) -> Result<&Variant> {
        match self.variants.first() {
            Some(first) if first.device == Some(device.native) => Ok(first),
            _ => self.find_variant(device),
        }
    }

    /// A partition uses the kernel of its parent device.
    #[inline(never)]
    fn find_variant(&self, device: &Device) -> Result<&Variant> {
        let is_on = |it: &Variant, device: &Device| it.device.is_none_or(|on| on == device.native);
        let on = |device: &Device| self.variants.iter().find(|variant| is_on(variant, device));
        let why = "the kernel's program is not built for the device";
        device.lineage().find_map(on).ok_or_else(|| Error::new(Code::ERROR_INVALID_DEVICE, why))
    }

    /// Runs `check` at each launch until it has passed once.
    pub fn at_first_launch(&self, check: impl FnOnce() -> Result) -> Result {
        match self.was_launched.load(Relaxed) {
            true => Ok(()),
            false => check().map(|()| self.was_launched.store(true, Relaxed)),
        }
    }

    /// The native handle of the first device's kernel.
    pub fn export(&self) -> ze::KernelHandle {
        let first = &self.variants[0];
        first.is_exposed.store(true, Relaxed);
        first.state.lock().clear_offset();
        let handle = first.native();
        // A borrowed handle may be destroyed, and name a new kernel, while a queue still holds this one.
        if self.is_owner {
            EXPORTED.insert(handle, self.this().clone());
        }
        handle
    }

    /// Whether the program may have set arguments natively.
    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.variants[0].is_exposed()
    }

    /// Whether every launch uses the same native kernel, and so finds the arguments that the last
    /// one set.
    pub(super) fn has_one_native(&self) -> bool {
        matches!(&*self.variants, [only] if only.rebuilt.get().is_none())
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        self.name.clone().map_or_else(|| self.with_first(ze::Kernel::name), Ok)
    }

    /// [`Self::name`] for a kernel that the program may have released, and then destroyed if it owns
    /// the native one. It doesn't wait for a launch, which may be stuck in the driver.
    pub fn name_after_launch(&self) -> Option<Vec<u8>> {
        match (&self.name, &self._owner) {
            (Some(name), _) => Some(name.clone()),
            (_, Some(owner)) => owner.name_after_launch(),
            _ if self.is_owner => self.variants[0].state.try_lock()?.native.name().ok(),
            _ => None,
        }
    }

    /// The first device's info, for the fields that are the same on every device.
    pub fn first_info(&self) -> &KernelInfo {
        &self.variants[0].info
    }

    pub fn with_first<T>(&self, read: impl FnOnce(&ze::Kernel) -> T) -> T {
        read(&self.variants[0].state.lock().native)
    }

    pub fn allow_indirect_access(&self) -> Result {
        self.configure(|state| {
            state.native.allow_indirect_access().map(|()| state.has_indirect_access = true)
        })
    }

    pub fn set_cache_config(&self, flags: ze_cache_config_flags_t) -> Result {
        self.configure(|state| {
            state.native.set_cache_config(flags).map(|()| state.cache_config = flags)
        })
    }

    fn configure(&self, change: impl Fn(&mut State) -> Result) -> Result {
        self.variants.iter().try_for_each(|variant| {
            change(&mut variant.state.lock())?;
            variant.rebuilt.get().map_or(Ok(()), |rebuilt| change(&mut rebuilt.state.lock()))
        })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if self.is_owner && self.is_exposed() {
            EXPORTED.remove_if(&self.variants[0].native(), |_, kernel| kernel.strong_count() == 0);
        }
    }
}
