//! The extensions that the driver advertises: those of Intel's driver that it implements.

use super::Preset;
use super::parse;

const VERSION_1_0: u32 = 1 << 16;

pub const BINDLESS_IMAGES: &str = "ZE_experimental_bindless_image";
pub const DDI_HANDLES: &str = "ZE_extension_driver_ddi_handles";
pub const MODULE_PROGRAM: &str = "ZE_experimental_module_program";
pub const COUNTER_BASED_POOLS: &str = "ZE_experimental_event_pool_counter_based";
pub const MAP_SYSTEM_MEMORY: &str = "ZE_extension_external_memmap_sysmem";
pub const RELAXED_LIMITS: &str = "ZE_experimental_relaxed_allocation_limits";
pub const USABLE_MEMORY: &str = "ZE_extension_device_usablemem_size_properties";
pub const GRAPHS: &str = "ZE_extension_record_replay_graph";
pub const EXPERIMENTAL_GRAPHS: &str = "ZE_experimental_record_replay_graph";
pub const MUTABLE_LISTS: &str = "ZE_experimental_mutable_command_list";
const BFLOAT16: &str = "ZE_extension_bfloat16_conversions";

/// Each extension, with the functions that go when it does.
const IMPLEMENTED: &[(&str, &[&str])] = &[
    ("ZE_extension_device_cache_line_size", &[]),
    ("ZE_extension_device_ip_version", &[]),
    #[cfg(windows)]
    ("ZE_extension_device_luid", &[]),
    ("ZE_extension_device_memory_properties", &[]),
    (USABLE_MEMORY, &[]),
    ("ZE_extension_device_vector_sizes", &["zeDeviceGetVectorWidthPropertiesExt"]),
    (DDI_HANDLES, &[]),
    ("ZE_extension_eu_count", &[]),
    (MAP_SYSTEM_MEMORY, &[]),
    (
        "ZE_extension_external_semaphores",
        &[
            "zeDeviceImportExternalSemaphoreExt",
            "zeDeviceReleaseExternalSemaphoreExt",
            "zeCommandListAppendWaitExternalSemaphoreExt",
            "zeCommandListAppendSignalExternalSemaphoreExt",
        ],
    ),
    ("ZE_extension_float_atomics", &[]),
    (
        "ZE_extension_image_copy",
        &["zeCommandListAppendImageCopyToMemoryExt", "zeCommandListAppendImageCopyFromMemoryExt"],
    ),
    ("ZE_extension_image_view", &["zeImageViewCreateExt"]),
    ("ZE_extension_kernel_max_group_size_properties", &[]),
    ("ZE_extension_memory_free_policies", &["zeMemFreeExt"]),
    ("ZE_extension_pci_properties", &["zeDevicePciGetPropertiesExt"]),
    (BINDLESS_IMAGES, &["zeImageGetDeviceOffsetExp", "zeMemGetPitchFor2dImage"]),
    (COUNTER_BASED_POOLS, &[]),
    ("ZE_experimental_global_offset", &["zeKernelSetGlobalOffsetExp"]),
    (
        "ZE_experimental_immediate_command_list_append",
        &["zeCommandListImmediateAppendCommandListsExp"],
    ),
    (MODULE_PROGRAM, &[]),
    (
        MUTABLE_LISTS,
        &[
            "zeCommandListGetNextCommandIdExp",
            "zeCommandListUpdateMutableCommandsExp",
            "zeCommandListUpdateMutableCommandSignalEventExp",
            "zeCommandListUpdateMutableCommandWaitEventsExp",
            "zeCommandListGetNextCommandIdWithKernelsExp",
            "zeCommandListUpdateMutableCommandKernelsExp",
        ],
    ),
    (RELAXED_LIMITS, &[]),
    (
        GRAPHS,
        &[
            "zeGraphCreateExt",
            "zeGraphDestroyExt",
            "zeGraphIsEmptyExt",
            "zeGraphDumpContentsExt",
            "zeGraphSetDestructionCallbackExt",
            "zeExecutableGraphDestroyExt",
            "zeCommandListBeginGraphCaptureExt",
            "zeCommandListBeginCaptureIntoGraphExt",
            "zeCommandListEndGraphCaptureExt",
            "zeCommandListIsGraphCaptureEnabledExt",
            "zeCommandListGetGraphExt",
            "zeGraphInstantiateExt",
            "zeCommandListAppendGraphExt",
            "zeExecutableGraphGetSourceGraphExt",
        ],
    ),
    (
        EXPERIMENTAL_GRAPHS,
        &[
            "zeGraphCreateExp",
            "zeGraphDestroyExp",
            "zeGraphIsEmptyExp",
            "zeGraphDumpContentsExp",
            "zeGraphSetDestructionCallbackExp",
            "zeExecutableGraphDestroyExp",
            "zeCommandListBeginGraphCaptureExp",
            "zeCommandListBeginCaptureIntoGraphExp",
            "zeCommandListEndGraphCaptureExp",
            "zeCommandListIsGraphCaptureEnabledExp",
            "zeCommandListGetGraphExp",
            "zeCommandListInstantiateGraphExp",
            "zeCommandListAppendGraphExp",
        ],
    ),
    ("ZEX_counter_based_event", &["zexCounterBasedEventCreate2"]),
    (
        "ZEX_driver_import_host_pointer",
        &[
            "zexDriverImportExternalPointer",
            "zexDriverReleaseImportedPointer",
            "zexDriverGetHostPointerBaseAddress",
        ],
    ),
    ("ZE_intel_experimental_device_block_array_properties", &[]),
    ("ZE_intel_experimental_device_module_dp_properties", &[]),
    (
        "ZE_intel_experimental_external_semaphore",
        &[
            "zeIntelDeviceImportExternalSemaphoreExp",
            "zeIntelDeviceReleaseExternalSemaphoreExp",
            "zeIntelCommandListAppendWaitExternalSemaphoresExp",
            "zeIntelCommandListAppendSignalExternalSemaphoresExp",
        ],
    ),
    ("ZE_intel_get_driver_version_string", &["zeIntelGetDriverVersionString"]),
    ("ZEX_intel_experimental_queue_copy_operations_offload_hint", &[]),
    ("ZE_intel_experimental_xe_device_properties", &[]),
    (BFLOAT16, &[]),
];

/// Names and versions.
pub struct Extensions(pub Vec<(String, u32)>);

impl Extensions {
    pub fn of(preset: &Preset, api_minor: u32) -> Self {
        let names = IMPLEMENTED.iter().map(|&(name, _)| name);
        let offered = names.filter(|&name| name != BFLOAT16 || preset.bfloat16);
        let offered =
            offered.filter(|&name| name != BINDLESS_IMAGES || preset.images && preset.bindless);
        // Its functions have no slots before then.
        let offered = offered.filter(|&name| name != GRAPHS || api_minor >= 17);
        let version = |name| VERSION_1_0 + u32::from(name == MUTABLE_LISTS);
        Self(offered.map(|name| (name.to_owned(), version(name))).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(offered, _)| offered == name)
    }

    /// Whether `function` belongs to an extension that was taken away.
    pub fn withholds(&self, function: &str) -> bool {
        IMPLEMENTED.iter().any(|(name, functions)| functions.contains(&function) && !self.has(name))
    }

    /// Applies `-name` or `+name[:major.minor]`.
    pub fn change(&mut self, change: &str) -> Result<(), String> {
        if let Some(name) = change.strip_prefix('-') {
            let name = spelling(name.trim());
            if !IMPLEMENTED.iter().any(|&(known, _)| known == name) && !self.has(name) {
                return Err(format!("`{name}` is not an extension that this driver offers"));
            }
            self.0.retain(|(offered, _)| offered != name);
            return Ok(());
        }
        let added = change.strip_prefix('+');
        let added = added.ok_or_else(|| format!("`{change}` starts with neither + nor -"))?;
        let (name, version) = added.split_once(':').unwrap_or((added, "1.0"));
        let name = spelling(name.trim());
        if name.is_empty() {
            return Err(format!("`{change}` names no extension"));
        }
        let (major, minor) = parse::major_minor(version)?;
        self.0.retain(|(offered, _)| offered != name);
        self.0.push((name.to_owned(), major << 16 | minor));
        Ok(())
    }
}

fn spelling(name: &str) -> &str {
    let mut known = IMPLEMENTED.iter().map(|&(known, _)| known);
    known.find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(name)
}
