//! What a driver can do, probed once, so that no other code compares versions.
//!
//! A feature that the user has turned off, to get around a bad driver, counts as missing.

use std::ffi::CStr;

use ur_l0_sys::ze::*;

use super::argument_size::ArgumentFns;
use super::bindless::BindlessFns;
use super::counter_event::CounterEventFns;
use super::ddi::DdiTables;
use super::graph::{CaptureFns, GraphFns};
use super::host_import::ImportFns;
use super::host_task::HostTaskFns;
use super::immediate_append::ImmediateAppendFns;
use super::mutable_list::MutableListFns;
use super::semaphore::SemaphoreFns;
use super::table::Source;
use super::version::Version;
use crate::base::error::Result;
use crate::base::os::{CAN_SHARE_WITH_PROCESSES, USES_WIN32_HANDLES};
use crate::base::settings::settings;
use crate::ze;

/// What every Level Zero GPU has, in OpenCL's names. A space follows each.
pub const OPENCL_EXTENSIONS: &str = "cl_khr_il_program cl_khr_subgroups cl_intel_subgroups \
                                     cl_intel_subgroups_short cl_intel_required_subgroup_size ";

pub struct Driver {
    pub native: ze::Driver,
    /// The Level Zero API's major and minor version.
    pub api_version: (u32, u32),
    pub version_text: String,
    pub can: Capabilities,
    extensions: Extensions,
}

#[derive(Debug)]
pub struct Capabilities {
    pub global_offset: bool,
    pub module_program: bool,
    pub eu_count: bool,
    pub free_policies: bool,
    pub default_context: bool,
    pub in_order_lists: bool,
    pub synchronize_lists: bool,
    pub synchronize_devices: bool,
    pub launch_with_arguments: bool,
    pub copy_offload_extension: bool,
    pub copy_offload_flag: bool,
    pub core_counter_events: bool,
    pub intel_counter_events: Option<CounterEventFns>,
    pub counter_event_pools: bool,
    pub import: Option<ImportFns>,
    pub argument_sizes: Option<ArgumentFns>,
    pub immediate_append: Option<ImmediateAppendFns>,
    /// Whether the driver's DDI tables can be read. If not, only a call shows whether the driver
    /// has a function that the loader exports.
    pub shows_functions: bool,
    pub mutable_lists: Option<MutableListFns>,
    /// Only a trial call can show whether the driver has the functions of `mutable_lists`.
    pub mutable_lists_need_trial: bool,
    pub external_semaphores: Option<SemaphoreFns>,
    pub graphs: Option<GraphFns>,
    pub captures: Option<CaptureFns>,
    pub host_tasks: Option<HostTaskFns>,
    pub export_physical_memory: bool,
    pub ipc_events: bool,
    pub sub_group_clock: bool,
    pub pitched_images: bool,
    pub srgb_images: bool,
    pub swaps_clamp_modes: bool,
    pub bindless_images: Option<BindlessFns>,
    pub images_at_offsets: bool,
}

struct Extensions(Vec<(Vec<u8>, u32)>);

impl Extensions {
    /// A newer minor version satisfies an older one. Every extension so far is at major version 1.
    fn has(&self, name: &CStr, minor: u32) -> bool {
        let satisfies = |version: u32| version >> 16 == 1 && version & 0xffff >= minor;
        self.0.iter().any(|(known, version)| known == name.to_bytes() && satisfies(*version))
    }
}

impl Driver {
    pub fn probe(native: ze::Driver) -> Result<Self> {
        let api_version = native.api_version().map(|packed| (packed >> 16, packed & 0xffff))?;
        let version_text = match native.version_text() {
            Some(text) => text,
            None => Version::text_of_packed(native.packed_version()?),
        };
        let extensions = Extensions(native.extensions()?);
        let can =
            Capabilities::probe(native, api_version, Version::parse(&version_text), &extensions);
        Ok(Self { native, api_version, version_text, can, extensions })
    }

    /// For an extension without functions, which only adds structures to a query.
    pub fn has_extension(&self, name: &CStr) -> bool {
        self.extensions.has(name, 0)
    }
}

impl Capabilities {
    fn probe(driver: ze::Driver, api: (u32, u32), version: Version, listed: &Extensions) -> Self {
        let (loader, bypass) = (ze::functions(), Source::Driver(driver));
        let has = |name| listed.has(name, 0);
        let copy_offload = has(ZEX_INTEL_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_NAME);
        let ddi = DdiTables::of(driver, has(ZE_DRIVER_DDI_HANDLES_EXT_NAME));
        let mutates_through_loader = listed.has(ZE_MUTABLE_COMMAND_LIST_EXP_NAME, 1);
        let mutable_lists = || match mutates_through_loader {
            true => MutableListFns::from_loader(true, ddi),
            false => MutableListFns::resolve(bypass),
        };
        // In earlier drivers, the appended list doesn't wait for the immediate list's earlier commands.
        let immediate_append =
            has(ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME) && version >= Version(1, 6, 33578);
        let standard_semaphores = has(ZE_EXTERNAL_SEMAPHORES_EXTENSION_NAME);
        // The bindings declare Intel's forerunner only for file descriptors.
        let intel_semaphores = has(ur_l0_sys::intel_semaphores::NAME) && !USES_WIN32_HANDLES;
        // Intel's driver fills the slots of the graph functions while it still reports an older API
        // version. So that version decides only where the DDI tables can't be seen.
        let standard_graphs =
            has(ZE_RECORD_REPLAY_GRAPH_EXT_NAME) && (ddi.are_shown() || api >= (1, 17));
        let graphs = GraphFns::from_loader(standard_graphs, ddi)
            .or_else(|| has(ZE_RECORD_REPLAY_GRAPH_EXP_NAME).then(|| GraphFns::resolve(bypass))?);
        // A loader that wraps handles can't take the unwrapped ones that come straight from the
        // driver: the default context, and the events of `zexCounterBasedEventCreate2`.
        let is_plain = !driver.is_wrapped();
        let may_count = settings().counter_events;
        // The loader's leak checker counts `zexCounterBasedEventCreate2` but not
        // `zeEventCounterBasedCreate`, whose events it would report as destroyed but never created.
        let intel_counter_events =
            (may_count && is_plain).then(|| CounterEventFns::resolve(bypass)).flatten();
        Self {
            global_offset: has(ZE_GLOBAL_OFFSET_EXP_NAME)
                && loader.zeKernelSetGlobalOffsetExp.is_some(),
            module_program: has(ZE_MODULE_PROGRAM_EXP_NAME),
            eu_count: has(ZE_EU_COUNT_EXT_NAME),
            free_policies: has(ZE_MEMORY_FREE_POLICIES_EXT_NAME)
                && api >= (1, 3)
                && loader.zeMemFreeExt.is_some(),
            default_context: api >= (1, 14) && is_plain,
            // Intel's driver accepts in-order lists earlier, but they are unreliable there.
            in_order_lists: settings().in_order_lists.unwrap_or(version >= Version(1, 6, 32149)),
            synchronize_lists: api >= (1, 6) && loader.zeCommandListHostSynchronize.is_some(),
            synchronize_devices: version >= Version(1, 13, 36015)
                && api >= (1, 14)
                && loader.zeDeviceSynchronize.is_some(),
            launch_with_arguments: settings().launch_with_arguments
                && version >= Version(1, 14, 36035)
                && api >= (1, 14)
                && loader.zeCommandListAppendLaunchKernelWithArguments.is_some(),
            copy_offload_extension: copy_offload,
            copy_offload_flag: copy_offload && version >= Version(1, 14, 0),
            core_counter_events: may_count
                && api >= (1, 15)
                && loader.zeEventCounterBasedCreate.is_some()
                && !(ze::checks_leaks() && intel_counter_events.is_some()),
            intel_counter_events,
            counter_event_pools: may_count && has(ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME),
            import: ImportFns::resolve(bypass),
            argument_sizes: ArgumentFns::resolve(bypass),
            immediate_append: ImmediateAppendFns::from_loader(immediate_append, ddi),
            shows_functions: ddi.are_shown(),
            mutable_lists: has(ZE_MUTABLE_COMMAND_LIST_EXP_NAME).then(mutable_lists).flatten(),
            mutable_lists_need_trial: mutates_through_loader && !ddi.are_shown(),
            external_semaphores: SemaphoreFns::from_loader(standard_semaphores, ddi)
                .or_else(|| intel_semaphores.then(|| SemaphoreFns::resolve(bypass))?),
            captures: graphs.as_ref().and_then(|graphs| graphs.for_captures(ddi)),
            graphs,
            host_tasks: HostTaskFns::resolve(bypass),
            export_physical_memory: CAN_SHARE_WITH_PROCESSES
                && api >= (1, 15)
                && loader.zePhysicalMemGetProperties.is_some(),
            ipc_events: CAN_SHARE_WITH_PROCESSES
                && version >= Version(1, 15, 38646)
                && api >= (1, 15)
                && loader.zeEventCounterBasedOpenIpcHandle.is_some(),
            sub_group_clock: version >= Version(1, 6, 34666),
            pitched_images: has(ZE_IMAGE_COPY_EXT_NAME)
                && api >= (1, 3)
                && loader.zeCommandListAppendImageCopyToMemoryExt.is_some()
                && loader.zeCommandListAppendImageCopyFromMemoryExt.is_some(),
            srgb_images: has(ZE_SRGB_EXT_NAME),
            // These drivers clamp to the edge when asked for the border, and the reverse.
            swaps_clamp_modes: api < (1, 3),
            bindless_images: has(ZE_BINDLESS_IMAGE_EXP_NAME)
                .then(|| BindlessFns::from_driver(driver, ddi))
                .flatten(),
            // Older drivers put an image over USM at the start of the allocation, whatever the address.
            images_at_offsets: version >= Version(1, 14, 0),
        }
    }

    /// Only in-order lists can signal counter-based events.
    pub fn counter_events(&self) -> bool {
        self.in_order_lists
            && (self.core_counter_events
                || self.intel_counter_events.is_some()
                || self.counter_event_pools)
    }
}
