//! Ties each Level Zero structure to its tag.

use std::ffi::c_char;

use ur_l0_sys::ze::{self, *};

pub trait Tagged {
    /// All zeros, but for the tag.
    fn new() -> Self;
}

macro_rules! tags {
    (in $tags:ident: $($structure:ident = $tag:ident,)*) => {
        $(impl Tagged for $structure {
            #[inline]
            fn new() -> Self {
                Self { stype: $tags::$tag, ..Default::default() }
            }
        })*
    };
}

tags! {
    in ze_structure_type_t:
    ze_command_list_desc_t = COMMAND_LIST_DESC,
    ze_command_queue_desc_t = COMMAND_QUEUE_DESC,
    ze_command_queue_group_properties_t = COMMAND_QUEUE_GROUP_PROPERTIES,
    ze_context_desc_t = CONTEXT_DESC,
    ze_custom_pitch_exp_desc_t = CUSTOM_PITCH_EXP_DESC,
    ze_device_cache_line_size_ext_t = DEVICE_CACHELINE_SIZE_EXT,
    ze_device_cache_properties_t = DEVICE_CACHE_PROPERTIES,
    ze_device_compute_properties_t = DEVICE_COMPUTE_PROPERTIES,
    ze_device_external_memory_properties_t = DEVICE_EXTERNAL_MEMORY_PROPERTIES,
    ze_device_image_properties_t = DEVICE_IMAGE_PROPERTIES,
    ze_device_ip_version_ext_t = DEVICE_IP_VERSION_EXT,
    ze_device_luid_ext_properties_t = DEVICE_LUID_EXT_PROPERTIES,
    ze_device_mem_alloc_desc_t = DEVICE_MEM_ALLOC_DESC,
    ze_device_memory_access_properties_t = DEVICE_MEMORY_ACCESS_PROPERTIES,
    ze_device_memory_ext_properties_t = DEVICE_MEMORY_EXT_PROPERTIES,
    ze_device_memory_properties_t = DEVICE_MEMORY_PROPERTIES,
    ze_device_module_properties_t = DEVICE_MODULE_PROPERTIES,
    ze_device_p2p_properties_t = DEVICE_P2P_PROPERTIES,
    ze_device_pitched_alloc_exp_properties_t = PITCHED_ALLOC_DEVICE_EXP_PROPERTIES,
    // With this tag the timer's resolution is in cycles per second, and not rounded to nanoseconds.
    ze_device_properties_t = DEVICE_PROPERTIES_1_2,
    ze_device_usablemem_size_ext_properties_t = DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES,
    ze_device_vector_width_properties_ext_t = DEVICE_VECTOR_WIDTH_PROPERTIES_EXT,
    ze_driver_properties_t = DRIVER_PROPERTIES,
    ze_eu_count_ext_t = EU_COUNT_EXT,
    ze_event_counter_based_desc_t = EVENT_COUNTER_BASED_DESC,
    ze_event_desc_t = EVENT_DESC,
    ze_event_pool_counter_based_exp_desc_t = COUNTER_BASED_EVENT_POOL_EXP_DESC,
    ze_event_pool_desc_t = EVENT_POOL_DESC,
    ze_external_memmap_sysmem_ext_desc_t = EXTERNAL_MEMMAP_SYSMEM_EXT_DESC,
    ze_external_memory_export_desc_t = EXTERNAL_MEMORY_EXPORT_DESC,
    ze_external_memory_export_fd_t = EXTERNAL_MEMORY_EXPORT_FD,
    ze_external_memory_export_win32_handle_t = EXTERNAL_MEMORY_EXPORT_WIN32,
    ze_external_memory_import_fd_t = EXTERNAL_MEMORY_IMPORT_FD,
    ze_external_memory_import_win32_handle_t = EXTERNAL_MEMORY_IMPORT_WIN32,
    ze_external_semaphore_ext_desc_t = EXTERNAL_SEMAPHORE_EXT_DESC,
    ze_external_semaphore_fd_ext_desc_t = EXTERNAL_SEMAPHORE_FD_EXT_DESC,
    ze_external_semaphore_signal_params_ext_t = EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_EXT,
    ze_external_semaphore_wait_params_ext_t = EXTERNAL_SEMAPHORE_WAIT_PARAMS_EXT,
    ze_external_semaphore_win32_ext_desc_t = EXTERNAL_SEMAPHORE_WIN32_EXT_DESC,
    ze_fence_desc_t = FENCE_DESC,
    ze_host_mem_alloc_desc_t = HOST_MEM_ALLOC_DESC,
    ze_image_bindless_exp_desc_t = BINDLESS_IMAGE_EXP_DESC,
    ze_image_desc_t = IMAGE_DESC,
    ze_image_pitched_exp_desc_t = PITCHED_IMAGE_EXP_DESC,
    ze_init_driver_type_desc_t = INIT_DRIVER_TYPE_DESC,
    ze_kernel_desc_t = KERNEL_DESC,
    ze_kernel_max_group_size_properties_ext_t = KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES,
    ze_kernel_properties_t = KERNEL_PROPERTIES,
    ze_memory_allocation_properties_t = MEMORY_ALLOCATION_PROPERTIES,
    ze_memory_free_ext_desc_t = MEMORY_FREE_EXT_DESC,
    ze_module_desc_t = MODULE_DESC,
    ze_module_program_exp_desc_t = MODULE_PROGRAM_EXP_DESC,
    ze_module_properties_t = MODULE_PROPERTIES,
    ze_mutable_command_id_exp_desc_t = MUTABLE_COMMAND_ID_EXP_DESC,
    ze_mutable_command_list_exp_desc_t = MUTABLE_COMMAND_LIST_EXP_DESC,
    ze_mutable_command_list_exp_properties_t = MUTABLE_COMMAND_LIST_EXP_PROPERTIES,
    ze_mutable_commands_exp_desc_t = MUTABLE_COMMANDS_EXP_DESC,
    ze_mutable_global_offset_exp_desc_t = MUTABLE_GLOBAL_OFFSET_EXP_DESC,
    ze_mutable_group_count_exp_desc_t = MUTABLE_GROUP_COUNT_EXP_DESC,
    ze_mutable_group_size_exp_desc_t = MUTABLE_GROUP_SIZE_EXP_DESC,
    ze_mutable_kernel_argument_exp_desc_t = MUTABLE_KERNEL_ARGUMENT_EXP_DESC,
    ze_pci_ext_properties_t = PCI_EXT_PROPERTIES,
    ze_physical_mem_desc_t = PHYSICAL_MEM_DESC,
    ze_physical_mem_properties_t = PHYSICAL_MEM_PROPERTIES,
    ze_pitched_alloc_2dimage_linear_pitch_exp_info_t = PITCHED_ALLOC_2DIMAGE_LINEAR_PITCH_EXP_INFO,
    ze_record_replay_graph_ext_properties_t = RECORD_REPLAY_GRAPH_EXT_PROPERTIES,
    ze_relaxed_allocation_limits_exp_desc_t = RELAXED_ALLOCATION_LIMITS_EXP_DESC,
    ze_sampler_desc_t = SAMPLER_DESC,
    ze_srgb_ext_desc_t = SRGB_EXT_DESC,
}

tags! {
    in zes_structure_type_t:
    zes_freq_properties_t = FREQ_PROPERTIES,
    zes_freq_state_t = FREQ_STATE,
    zes_mem_properties_t = MEM_PROPERTIES,
    zes_mem_state_t = MEM_STATE,
    zes_power_properties_t = POWER_PROPERTIES,
}

// The tags of Intel's own extensions are plain constants.
tags! {
    in ze:
    ze_intel_device_block_array_exp_properties_t = ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_PROPERTIES,
    ze_intel_xe_device_exp_properties_t = ZE_STRUCTURE_TYPE_INTEL_XE_DEVICE_EXP_PROPERTIES,
    ze_record_replay_graph_exp_properties_t = ZE_STRUCTURE_TYPE_RECORD_REPLAY_GRAPH_EXP_PROPERTIES,
}

/// The text in a C array, which need not be terminated.
pub fn text(characters: &[c_char]) -> Vec<u8> {
    characters.iter().map(|character| *character as u8).take_while(|byte| *byte != 0).collect()
}
