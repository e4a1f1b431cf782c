//! The `pNext` chains that extend descriptors and properties.

use std::ffi::c_void;

use ur_l0_sys::ze::*;

use super::argument::FromC;
use crate::error::Result;

/// Ends the walk of a chain that loops.
const MAX_LINKS: usize = 64;

#[derive(Clone, Copy)]
pub struct Chain(*const ze_base_desc_t);

/// A structure from the caller that heads a chain.
pub trait Extensible {
    fn chain(&self) -> Chain;
}

/// # Safety
/// Every structure that carries `TAG` has this type.
pub unsafe trait Extension: Copy {
    const TAG: u32;
}

impl FromC<*const c_void> for Chain {
    unsafe fn from_c(raw: *const c_void) -> Result<Self> {
        Ok(Self(raw.cast()))
    }
}

impl Chain {
    fn find(self, tag: u32) -> Option<*const ze_base_desc_t> {
        let mut link = self.0;
        for _ in 0..MAX_LINKS {
            // SAFETY: each link of the caller's chain is null or starts with this header.
            let header = unsafe { link.as_ref() }?;
            if header.stype.0 == tag {
                return Some(link);
            }
            link = header.pNext.cast();
        }
        None
    }

    pub fn has(self, tag: ze_structure_type_t) -> bool {
        self.find(tag.0).is_some()
    }

    pub fn get<T: Extension>(self) -> Option<T> {
        // SAFETY: the tag gives the type.
        self.find(T::TAG).map(|link| unsafe { *link.cast::<T>() })
    }

    /// Each link as the head of its own chain, for a chain that is a list of any length.
    pub fn links(self) -> impl Iterator<Item = Self> {
        // SAFETY: each link of the caller's chain is null or starts with this header.
        let next = |link: &Self| unsafe { link.0.as_ref() }.map(|header| Self(header.pNext.cast()));
        std::iter::successors(Some(self), next).filter(|link| !link.0.is_null())
    }

    pub fn head<T: Extension>(self) -> Option<T> {
        self.get().filter(|_| self.find(T::TAG) == Some(self.0))
    }

    /// Answers an extension of a properties structure, if the caller asked for it.
    pub fn fill<T: Extension>(self, answer: impl FnOnce(&mut T)) {
        if let Some(link) = self.find(T::TAG) {
            // SAFETY: the tag gives the type, and the chain of an output is writable.
            answer(unsafe { &mut *link.cast::<T>().cast_mut() });
        }
    }
}

macro_rules! extensible {
    ($($type:ty),+ $(,)?) => {$(
        impl Extensible for $type {
            fn chain(&self) -> Chain {
                Chain(self.pNext as *const ze_base_desc_t)
            }
        }
    )+};
}

extensible!(
    ze_command_list_desc_t,
    ze_command_queue_desc_t,
    ze_device_cache_properties_t,
    ze_device_image_properties_t,
    ze_device_mem_alloc_desc_t,
    ze_device_memory_properties_t,
    ze_device_module_properties_t,
    ze_device_properties_t,
    ze_driver_properties_t,
    ze_event_counter_based_desc_t,
    ze_event_pool_desc_t,
    ze_external_semaphore_ext_desc_t,
    ze_host_mem_alloc_desc_t,
    ze_image_desc_t,
    ze_kernel_properties_t,
    ze_memory_allocation_properties_t,
    ze_module_desc_t,
    ze_mutable_commands_exp_desc_t,
    ze_physical_mem_desc_t,
    ze_physical_mem_properties_t,
    zes_device_properties_t,
    zex_counter_based_event_desc_t,
);

macro_rules! extensions {
    ($($type:ty = $tag:expr;)+) => {$(
        // SAFETY: the specification pairs this tag with this type.
        unsafe impl Extension for $type {
            const TAG: u32 = $tag;
        }
    )+};
}

/// The same structure under the tag of Intel's extension.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct IntelSemaphoreFile(pub ze_external_semaphore_fd_ext_desc_t);

use ze_structure_type_t as Tag;

extensions! {
    ze_command_list_append_launch_kernel_param_cooperative_desc_t =
        Tag::COMMAND_LIST_APPEND_PARAM_COOPERATIVE_DESC.0;
    ze_custom_pitch_exp_desc_t = Tag::CUSTOM_PITCH_EXP_DESC.0;
    ze_device_cache_line_size_ext_t = Tag::DEVICE_CACHELINE_SIZE_EXT.0;
    ze_device_ip_version_ext_t = Tag::DEVICE_IP_VERSION_EXT.0;
    ze_device_luid_ext_properties_t = Tag::DEVICE_LUID_EXT_PROPERTIES.0;
    ze_device_memory_ext_properties_t = Tag::DEVICE_MEMORY_EXT_PROPERTIES.0;
    ze_device_pitched_alloc_exp_properties_t = Tag::PITCHED_ALLOC_DEVICE_EXP_PROPERTIES.0;
    ze_device_usablemem_size_ext_properties_t = Tag::DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES.0;
    ze_driver_ddi_handles_ext_properties_t = Tag::DRIVER_DDI_HANDLES_EXT_PROPERTIES.0;
    ze_driver_memory_free_ext_properties_t = Tag::DRIVER_MEMORY_FREE_EXT_PROPERTIES.0;
    ze_eu_count_ext_t = Tag::EU_COUNT_EXT.0;
    ze_event_pool_counter_based_exp_desc_t = Tag::COUNTER_BASED_EVENT_POOL_EXP_DESC.0;
    ze_external_memmap_sysmem_ext_desc_t = Tag::EXTERNAL_MEMMAP_SYSMEM_EXT_DESC.0;
    ze_external_memory_export_desc_t = Tag::EXTERNAL_MEMORY_EXPORT_DESC.0;
    ze_external_memory_export_fd_t = Tag::EXTERNAL_MEMORY_EXPORT_FD.0;
    ze_external_memory_import_fd_t = Tag::EXTERNAL_MEMORY_IMPORT_FD.0;
    ze_external_memory_export_win32_handle_t = Tag::EXTERNAL_MEMORY_EXPORT_WIN32.0;
    ze_external_memory_import_win32_handle_t = Tag::EXTERNAL_MEMORY_IMPORT_WIN32.0;
    ze_external_semaphore_win32_ext_desc_t = Tag::EXTERNAL_SEMAPHORE_WIN32_EXT_DESC.0;
    ze_external_semaphore_fd_ext_desc_t = Tag::EXTERNAL_SEMAPHORE_FD_EXT_DESC.0;
    IntelSemaphoreFile = ur_l0_sys::intel_semaphores::FD_DESC.0;
    ze_float_atomic_ext_properties_t = Tag::FLOAT_ATOMIC_EXT_PROPERTIES.0;
    ze_image_bindless_exp_desc_t = Tag::BINDLESS_IMAGE_EXP_DESC.0;
    ze_image_pitched_exp_desc_t = Tag::PITCHED_IMAGE_EXP_DESC.0;
    ze_intel_device_block_array_exp_properties_t = ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_PROPERTIES;
    ze_intel_device_module_dp_exp_properties_t = ZE_STRUCTURE_INTEL_DEVICE_MODULE_DP_EXP_PROPERTIES;
    ze_intel_xe_device_exp_properties_t = ZE_STRUCTURE_TYPE_INTEL_XE_DEVICE_EXP_PROPERTIES;
    ze_kernel_max_group_size_properties_ext_t = Tag::KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES.0;
    ze_kernel_preferred_group_size_properties_t = Tag::KERNEL_PREFERRED_GROUP_SIZE_PROPERTIES.0;
    zex_intel_queue_copy_operations_offload_hint_exp_desc_t = ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES;
    zex_kernel_register_file_size_exp_t = ZEX_STRUCTURE_KERNEL_REGISTER_FILE_SIZE_EXP;
    ze_module_program_exp_desc_t = Tag::MODULE_PROGRAM_EXP_DESC.0;
    ze_mutable_command_list_exp_properties_t = Tag::MUTABLE_COMMAND_LIST_EXP_PROPERTIES.0;
    ze_mutable_global_offset_exp_desc_t = Tag::MUTABLE_GLOBAL_OFFSET_EXP_DESC.0;
    ze_mutable_group_count_exp_desc_t = Tag::MUTABLE_GROUP_COUNT_EXP_DESC.0;
    ze_mutable_group_size_exp_desc_t = Tag::MUTABLE_GROUP_SIZE_EXP_DESC.0;
    ze_mutable_kernel_argument_exp_desc_t = Tag::MUTABLE_KERNEL_ARGUMENT_EXP_DESC.0;
    ze_pitched_alloc_2dimage_linear_pitch_exp_info_t = Tag::PITCHED_ALLOC_2DIMAGE_LINEAR_PITCH_EXP_INFO.0;
    ze_record_replay_graph_exp_properties_t = ZE_STRUCTURE_TYPE_RECORD_REPLAY_GRAPH_EXP_PROPERTIES;
    ze_record_replay_graph_ext_properties_t = Tag::RECORD_REPLAY_GRAPH_EXT_PROPERTIES.0;
    ze_sampler_desc_t = Tag::SAMPLER_DESC.0;
    ze_srgb_ext_desc_t = Tag::SRGB_EXT_DESC.0;
    zes_device_ext_properties_t = zes_structure_type_t::DEVICE_EXT_PROPERTIES.0;
}
