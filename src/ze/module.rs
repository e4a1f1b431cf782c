//! Level Zero modules and kernels.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::owned::owned;
use super::{Adopted, Context, Device, RawHandle, Tagged, call, enumerate, produce, text};
use crate::abi::Address;
use crate::base::error::{Error, Result};

owned!(Module(ModuleHandle) => zeModuleDestroy);
owned!(BuildLog(BuildLogHandle) => zeModuleBuildLogDestroy);
owned! {
    /// Mutable state: its arguments, group size and offset last from one launch to the next.
    Kernel(KernelHandle) => zeKernelDestroy
}

/// One piece of code to build a module from.
pub struct ModuleInput<'a> {
    pub code: &'a [u8],
    pub constant_ids: Vec<u32>,
    /// Each value is at least as long as its specialization constant in the code.
    pub constant_values: Vec<&'a [u8]>,
}

/// The validation layer's log reads the first element even of an empty array.
fn start_or_null<T>(array: &[T]) -> *const T {
    if array.is_empty() { null() } else { array.as_ptr() }
}

/// Takes ownership of an object that a driver call may create even when it fails.
///
/// # Safety
///
/// `raw` is null, or names an object that nobody else will destroy.
unsafe fn take_over<H: RawHandle>(raw: *mut H::Object) -> Option<Adopted<H>> {
    // SAFETY: the caller's promise.
    unsafe { H::from_raw(raw) }.map(|handle| Adopted { handle, is_owned: true })
}

/// The driver's logs of a build and its link, which are read only if someone asks.
#[derive(Clone, Default)]
pub struct Log(Vec<Arc<BuildLog>>);

impl Log {
    /// Runs a call that may leave a log, whether or not it fails.
    fn of<T>(&mut self, call: impl FnOnce(*mut ze_module_build_log_handle_t) -> T) -> T {
        let mut raw = null_mut();
        let outcome = call(&mut raw);
        // SAFETY: the driver has just created the log, for its caller to destroy.
        self.0.extend(unsafe { take_over(raw) }.map(|log| Arc::new(BuildLog::adopt(log))));
        outcome
    }

    pub fn text(&self) -> Result<Vec<u8>> {
        let mut whole = Vec::new();
        for part in &self.0 {
            // SAFETY: `enumerate` passes a count and room for that many.
            let read = |size, to| unsafe { call!(zeModuleBuildLogGetString(part.raw(), size, to)) };
            whole.extend(text(&enumerate(0, read)?));
        }
        Ok(whole)
    }
}

impl Module {
    /// Uses the module-program extension only for several inputs, since it has crashed with just
    /// one.
    pub fn new(
        context: &Context,
        device: Device,
        format: ze_module_format_t,
        inputs: &[ModuleInput],
        options: &CStr,
        log: &mut Log,
    ) -> Result<Self> {
        fn each<'a, T, U>(all: &'a [T], part: impl Fn(&'a T) -> U) -> Vec<U> {
            all.iter().map(part).collect()
        }
        let values = each(inputs, |i| each(&i.constant_values, |v| v.as_ptr().cast::<c_void>()));
        let constants: Vec<_> = std::iter::zip(inputs, &values)
            .map(|(input, values)| ze_module_constants_t {
                numConstants: values.len() as u32,
                pConstantIds: start_or_null(&input.constant_ids),
                pConstantValues: start_or_null(values).cast_mut(),
            })
            .collect();
        let mut constants = each(&constants, std::ptr::from_ref);
        let mut code = each(inputs, |input| input.code.as_ptr());
        // Intel's driver joins the description's options and each input's with no space between.
        let mut flags = vec![c"".as_ptr(); inputs.len()];
        flags[0] = options.as_ptr();
        let is_program = inputs.len() > 1;
        let sizes = each(inputs, |input| input.code.len());

        let program = ze_module_program_exp_desc_t {
            count: inputs.len() as u32,
            inputSizes: sizes.as_ptr(),
            pInputModules: code.as_mut_ptr(),
            pBuildFlags: flags.as_mut_ptr(),
            pConstants: constants.as_mut_ptr(),
            ..Tagged::new()
        };
        // The extension overrides the first input here, but the validation layer wants to see one.
        let description = ze_module_desc_t {
            pNext: if is_program { (&raw const program).cast() } else { null() },
            format,
            inputSize: sizes[0],
            pInputModule: code[0],
            pBuildFlags: if is_program { c"".as_ptr() } else { options.as_ptr() },
            pConstants: constants[0],
            ..Tagged::new()
        };
        let mut raw = null_mut();
        // SAFETY: live handles, and descriptions whose arrays outlive the call.
        let outcome = log.of(|log| unsafe {
            call!(zeModuleCreate(context.raw(), device.raw(), &description, &mut raw, log))
        });
        // Some drivers leave a module behind when the build fails.
        // SAFETY: the driver has just created the module, for its caller to destroy.
        let module = unsafe { take_over(raw) }.map(Self::adopt);
        outcome?;
        module.ok_or_else(|| Error::driver("zeModuleCreate", ze_result_t::ERROR_UNKNOWN))
    }

    pub fn has_imports(&self) -> Result<bool> {
        let mut properties = ze_module_properties_t::new();
        // SAFETY: a live handle, and a tagged structure.
        unsafe { call!(zeModuleGetProperties(self.raw(), &mut properties)) }?;
        Ok(properties.flags & ZE_MODULE_PROPERTY_FLAG_IMPORTS != 0)
    }

    pub fn link(modules: &[&Self], log: &mut Log) -> Result {
        let mut handles: Vec<_> = modules.iter().map(|module| module.raw()).collect();
        // SAFETY: live handles.
        log.of(|log| unsafe {
            call!(zeModuleDynamicLink(handles.len() as u32, handles.as_mut_ptr(), log))
        })
    }

    pub fn native_binary_size(&self) -> Result<usize> {
        // SAFETY: a live handle, and room for the answer.
        produce(|size| unsafe { call!(zeModuleGetNativeBinary(self.raw(), size, null_mut())) })
    }

    /// # Safety
    ///
    /// `size` is the binary's. Intel's driver writes all of it, whatever room it is told of.
    pub unsafe fn native_binary(&self, mut size: usize) -> Result<Vec<u8>> {
        let mut binary = vec![0; size];
        // SAFETY: a live handle, and the caller's promise.
        unsafe { call!(zeModuleGetNativeBinary(self.raw(), &mut size, binary.as_mut_ptr())) }?;
        Ok(binary)
    }

    pub fn kernel_names(&self) -> Result<Vec<&CStr>> {
        // SAFETY: `enumerate` passes a count and room for that many, and the names that come
        // back are C strings that the module owns.
        unsafe {
            let names = enumerate(null(), |count, to| {
                call!(zeModuleGetKernelNames(self.raw(), count, to))
            })?;
            Ok(names.into_iter().map(|name| CStr::from_ptr(name)).collect())
        }
    }

    /// A global variable's address and size.
    pub fn global(&self, name: &CStr) -> Result<(Address, usize)> {
        let (mut start, mut size) = (null_mut(), 0);
        // SAFETY: a live handle, a C string, and room for the answers.
        unsafe {
            call!(zeModuleGetGlobalPointer(self.raw(), name.as_ptr(), &mut size, &mut start))
        }?;
        Ok((Address(start as usize), size))
    }

    pub fn function(&self, name: &CStr) -> Result<Address> {
        // SAFETY: a live handle, a C string, and room for the answer.
        produce(|to| unsafe { call!(zeModuleGetFunctionPointer(self.raw(), name.as_ptr(), to)) })
            .map(|address| Address(address as usize))
    }

    /// The kernel must be dropped before the module.
    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        let description = ze_kernel_desc_t { pKernelName: name.as_ptr(), ..Tagged::new() };
        // SAFETY: a live handle, a tagged description, and room for the answer.
        Kernel::create(|kernel| unsafe { call!(zeKernelCreate(self.raw(), &description, kernel)) })
    }
}

impl Kernel {
    pub fn name(&self) -> Result<Vec<u8>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        let read = |size, to| unsafe { call!(zeKernelGetName(self.raw(), size, to)) };
        Ok(text(&enumerate(0, read)?))
    }

    pub fn source_attributes(&self) -> Result<Vec<u8>> {
        let read = |size, mut to: *mut c_char| {
            let to = if to.is_null() { null_mut() } else { &raw mut to };
            // SAFETY: `enumerate` passes a count and room for that many.
            unsafe { call!(zeKernelGetSourceAttributes(self.raw(), size, to)) }
        };
        Ok(text(&enumerate(0, read)?))
    }

    /// The core properties, the largest group, and the size of each thread's register file. The
    /// last two are zero if the driver doesn't say.
    pub fn properties(&self) -> Result<(ze_kernel_properties_t, u32, u32)> {
        let stype = ZEX_STRUCTURE_KERNEL_REGISTER_FILE_SIZE_EXP as _;
        let mut file = zex_kernel_register_file_size_exp_t { stype, ..Default::default() };
        let mut limit = ze_kernel_max_group_size_properties_ext_t::new();
        limit.pNext = (&raw mut file).cast();
        let mut core = ze_kernel_properties_t { pNext: (&raw mut limit).cast(), ..Tagged::new() };
        // SAFETY: a live handle, and a chain of tagged structures.
        unsafe { call!(zeKernelGetProperties(self.raw(), &mut core)) }?;
        core.pNext = null_mut();
        Ok((core, limit.maxGroupSize, file.registerFileSize))
    }

    /// The kernel's own local memory, and that of the arguments that are set.
    pub fn local_bytes(&self) -> Result<usize> {
        self.properties().map(|(core, ..)| core.localMemSize as usize)
    }

    /// Without a value, the argument is local memory of that size, or a null pointer.
    pub fn set_argument(&mut self, index: u32, size: usize, value: Option<&[u8]>) -> Result {
        let value = value.map_or(null(), |bytes| bytes[..size].as_ptr().cast());
        // SAFETY: a live handle, and null or `size` bytes.
        unsafe { call!(zeKernelSetArgumentValue(self.raw(), index, size, value)) }
    }

    pub fn set_group_size(&mut self, [x, y, z]: [u32; 3]) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeKernelSetGroupSize(self.raw(), x, y, z)) }
    }

    pub fn set_global_offset(&mut self, [x, y, z]: [u32; 3]) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeKernelSetGlobalOffsetExp(self.raw(), x, y, z)) }
    }

    pub fn allow_indirect_access(&mut self) -> Result {
        let everywhere = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        // SAFETY: a live handle.
        unsafe { call!(zeKernelSetIndirectAccess(self.raw(), everywhere)) }
    }

    pub fn set_cache_config(&mut self, flags: ze_cache_config_flags_t) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeKernelSetCacheConfig(self.raw(), flags)) }
    }

    pub fn suggest_group_size(&mut self, [x, y, z]: [u32; 3]) -> Result<[u32; 3]> {
        let mut size = [0; 3];
        let [to_x, to_y, to_z] = &mut size;
        // SAFETY: a live handle, and room for the answers.
        unsafe { call!(zeKernelSuggestGroupSize(self.raw(), x, y, z, to_x, to_y, to_z)) }?;
        Ok(size)
    }

    /// The most groups of a cooperative launch, for the group size that is set on the kernel.
    pub fn max_cooperative_groups(&mut self) -> Result<u32> {
        // SAFETY: a live handle, and room for the answer.
        produce(|count| unsafe {
            call!(zeKernelSuggestMaxCooperativeGroupCount(self.raw(), count))
        })
    }
}
