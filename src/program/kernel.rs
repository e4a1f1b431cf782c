//! A kernel: one native kernel for each device that its program was built for.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Weak};

use dashmap::DashMap;
use ur_l0_sys::ze::ze_kernel_properties_t;

use super::arguments::Slots;
use super::preset::Preset;
use super::{Program, Range, not_built};
use crate::abi::{Counted, Handle, Header, handle};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Code, Error, Result, require};
use crate::lock::HotMutex;
use crate::ze;

#[repr(C)]
pub struct Kernel {
    header: Header,
    variants: Vec<Variant>,
    /// Absent from a native kernel, whose driver has to be asked.
    name: Option<Vec<u8>>,
    /// A native kernel may come without one.
    pub program: Option<Arc<Program>>,
    pub context: Arc<Context>,
    pub(super) preset: HotMutex<Preset>,
    pub(super) is_routine: AtomicBool,
}
handle!(counted Kernel => ur_kernel_handle_t_);

/// By native handle, each kernel whose handle the program has asked for.
static EXPORTED: LazyLock<DashMap<usize, Weak<Kernel>>> = LazyLock::new(DashMap::new);

pub struct Variant {
    /// `None` for a native kernel, whose device Level Zero doesn't tell.
    device: Option<ze::Device>,
    pub facts: Facts,
    /// Held from the first setter through the append, since the native kernel is mutable state.
    pub(super) state: HotMutex<State>,
    _module: Option<Arc<ze::Module>>,
}

pub struct Facts {
    pub parameters: u32,
    pub required_group: Option<[u32; 3]>,
    pub required_sub_groups: u32,
    pub required_sub_group_size: u32,
    pub max_sub_groups: u32,
    pub max_sub_group_size: u32,
    pub local_bytes: u32,
    pub private_bytes: u32,
    pub spilled_bytes: u32,
    /// These two are zero if the driver doesn't say.
    pub registers: u32,
    pub(super) max_group_items: u32,
}

pub(super) struct State {
    pub native: ze::Kernel,
    pub slots: Slots,
    pub offset: [u32; 3],
    /// The last global size that the driver was asked about, and its answer.
    pub suggestion: ([usize; 3], [u32; 3]),
}

impl Facts {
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

    /// Intel's driver refuses another size only the first time that it is asked.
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

impl Variant {
    fn new(
        native: ze::Kernel,
        device: Option<ze::Device>,
        module: Option<Arc<ze::Module>>,
    ) -> Result<Self> {
        let facts = Facts::new(native.properties()?);
        let slots = Slots::new(facts.parameters);
        let state =
            HotMutex::new(State { native, slots, offset: [0; 3], suggestion: Default::default() });
        Ok(Self { device, facts, state, _module: module })
    }

    #[inline(always)]
    pub(super) fn group_size(
        &self,
        state: &mut State,
        range: &Range,
        device: &Device,
    ) -> Result<[u32; 3]> {
        if let Some(given) = range.local.or(self.facts.required_group) {
            return Ok(given);
        }
        if state.suggestion.0 != range.global {
            self.suggest(state, range, device)?;
        }
        Ok(state.suggestion.1)
    }

    #[inline(never)]
    fn suggest(&self, state: &mut State, range: &Range, device: &Device) -> Result {
        let group = match range.narrow_global() {
            Some(global) => state.native.suggest_group_size(global)?,
            None => range.largest_group(&device.properties, self.facts.max_group_items(device)),
        };
        state.suggestion = (range.global, group);
        Ok(())
    }
}

impl Kernel {
    pub fn new(program: &Program, name: &CStr) -> Result<Arc<Self>> {
        let mut variants = Vec::new();
        for build in &program.state.lock().builds {
            let Some(module) = build.module() else { continue };
            let native = module.kernel(name).map_err(|error| match error.code() {
                code @ Code::ERROR_INVALID_KERNEL_NAME => {
                    error.explained(code, format!("no kernel {name:?}"))
                }
                _ => error,
            })?;
            variants.push(Variant::new(native, Some(build.device), Some(module.clone()))?);
        }
        if variants.is_empty() {
            return Err(not_built());
        }
        Ok(Self::with(variants, Some(name), Some(program), &program.context))
    }

    pub fn adopt(
        context: &Context,
        program: Option<&Program>,
        native: usize,
        is_owned: bool,
    ) -> Result<Arc<Self>> {
        // A second wrapper would have a second lock around the one native kernel.
        let ours = EXPORTED.get(&native).and_then(|kernel| kernel.upgrade());
        let is_same = |kernel: &Arc<Self>| {
            let own_program = kernel.program.as_deref().map(Program::handle);
            kernel.context.handle() == context.handle()
                && program.is_none_or(|program| own_program == Some(program.handle()))
        };
        if let Some(ours) = ours.filter(is_same) {
            return Ok(ours);
        }
        let mut variant = Variant::new(ze::Kernel::adopt(native, false), None, None)?;
        if is_owned {
            variant.state.get_mut().native.take_ownership();
        }
        Ok(Self::with(vec![variant], None, program, context))
    }

    fn with(
        variants: Vec<Variant>,
        name: Option<&CStr>,
        program: Option<&Program>,
        context: &Context,
    ) -> Arc<Self> {
        let (program, context) = (program.map(Program::share), context.share());
        Arc::new(Self {
            header: Header::default(),
            variants,
            name: name.map(|name| name.to_bytes().into()),
            program,
            context,
            preset: HotMutex::default(),
            is_routine: AtomicBool::new(false),
        })
    }

    #[inline(always)]
    pub fn variant_for(&self, device: &Device) -> Result<&Variant> {
        match self.variants.first() {
            Some(first) if first.device == Some(device.native) => Ok(first),
            _ => self.find_variant(device),
        }
    }

    /// A partition uses the kernel of the device above it.
    #[inline(never)]
    fn find_variant(&self, device: &Device) -> Result<&Variant> {
        let on = |device: &Device| {
            self.variants
                .iter()
                .find(|variant| variant.device.is_none_or(|own| own == device.native))
        };
        let why = "the kernel's program is not built for the device";
        device.lineage().find_map(on).ok_or_else(|| Error::new(Code::ERROR_INVALID_DEVICE, why))
    }

    /// The native handle of the first device's kernel.
    pub fn export(&self) -> usize {
        let handle = self.with_first(|native| native.raw() as usize);
        EXPORTED.insert(handle, Arc::downgrade(&self.share()));
        handle
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        self.name.clone().map_or_else(|| self.with_first(ze::Kernel::name), Ok)
    }

    /// For what is the same on every device.
    pub fn first_facts(&self) -> &Facts {
        &self.variants[0].facts
    }

    pub fn with_first<T>(&self, read: impl FnOnce(&ze::Kernel) -> T) -> T {
        read(&self.variants[0].state.lock().native)
    }

    pub fn configure(&self, change: impl Fn(&mut ze::Kernel) -> Result) -> Result {
        self.variants.iter().try_for_each(|variant| change(&mut variant.state.lock().native))
    }

    pub fn suggest_group_size(&self, device: &Device, range: &Range) -> Result<[u32; 3]> {
        require(!range.is_empty(), Code::ERROR_INVALID_WORK_DIMENSION, "a global size is zero")?;
        let variant = self.variant_for(device)?;
        variant.group_size(&mut variant.state.lock(), range, device)
    }

    pub fn native_for(&self, device: &Device) -> Result<usize> {
        Ok(self.variant_for(device)?.state.lock().native.raw() as usize)
    }

    pub fn max_cooperative_groups(
        &self,
        device: &Device,
        group: [u32; 3],
        local_bytes: usize,
    ) -> Result<u32> {
        let variant = self.variant_for(device)?;
        // This checks each side, whose product could wrap in the driver.
        let global = group.map(|side| side as usize);
        Range { offset: [0; 3], global, local: None }.group_counts(group, &device.properties)?;
        variant.facts.require_group(group)?;
        let native = &mut variant.state.lock().native;
        native.set_group_size(group)?;
        let by_threads = native.max_cooperative_groups()?;
        if local_bytes == 0 {
            return Ok(by_threads);
        }
        // The driver hasn't seen the local memory that the launch will add. Each sub-slice has its own.
        let (core, compute) = (&device.properties.core, &device.properties.compute);
        let per_group = local_bytes.saturating_add(variant.facts.local_bytes as usize);
        let per_sub_slice = (compute.maxSharedLocalMemory as usize / per_group) as u32;
        Ok(by_threads.min(per_sub_slice.saturating_mul(core.numSlices * core.numSubslicesPerSlice)))
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let handle = self.with_first(|native| native.raw() as usize);
        EXPORTED.remove_if(&handle, |_, kernel| kernel.strong_count() == 0);
    }
}
