//! Every entry point that the driver implements. A slot that isn't listed stays null.

use std::alloc::Layout;
use std::mem::offset_of;

use ur_l0_sys::intel_semaphores::*;
use ur_l0_sys::ze::*;

use super::dispatch;
use super::shim::{Marker, Shim};
use crate::api::graph::zeGraphGetIdExt;
use crate::api::semaphore::{INTEL, STANDARD};
use crate::api::*;
use crate::function::{Entry, Function, Slot};

/// A dispatch table, and the offset of the pointer to it in a `*_dditable_driver_t`.
pub struct Table {
    pub getter: &'static str,
    pub layout: Layout,
    pub offset_in_parent: usize,
}

macro_rules! entry {
    ($name:ident, $body:path, $slot:expr) => {{
        static FUNCTION: Function = Function::new(stringify!($name));
        struct This;
        impl Marker for This {
            fn function() -> &'static Function {
                &FUNCTION
            }
        }
        let shim = <$name as Shim<_, _>>::wrapping::<This>($body);
        Entry { function: &FUNCTION, address: shim as usize, slot: $slot }
    }};
}

macro_rules! getters {
    ($($getter:ident)+) => {$(
        /// # Safety
        /// `table` is null, or this function's table in the layout of `version`.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $getter(version: ze_api_version_t, table: *mut u8) -> ze_result_t {
            // SAFETY: the caller's promise.
            unsafe { dispatch::fill(stringify!($getter), version, table) }
        }
    )+};
}

/// A row is a slot, its function, the minor API version that added it, and its implementation.
macro_rules! tables {
    ($($list:ident in $parent:ty {$(
        $getter:ident fills $field:ident: $table:ty {
            $($slot:ident: $name:ident, $since:literal, $body:path;)+
        }
    )+})+) => {
        $(
            getters!($($getter)+);
            pub const $list: &[Table] = &[$(Table {
                getter: stringify!($getter),
                layout: Layout::new::<$table>(),
                offset_in_parent: offset_of!($parent, $field),
            }),+];
        )+

        crate::os::export_as_loader!($($($($name)+)+)+);

        fn table_entries() -> Vec<Entry> {
            vec![$($($({
                // Fails to compile if the slot is for a function of another type.
                let _ = |table: $table| -> Option<$name> { table.$slot };
                let (getter, offset) = (stringify!($getter), offset_of!($table, $slot));
                entry!($name, $body, Some(Slot { getter, offset, since: $since }))
            }),+),+),+]
        }
    };
}

pub fn entries() -> Vec<Entry> {
    let mut entries = table_entries();
    entries.extend([
        entry!(zeGraphGetIdExt, graph::id, None),
        entry!(zeGraphCreateExp, graph::experimental::create, None),
        entry!(zeGraphDestroyExp, graph::destroy, None),
        entry!(zeGraphIsEmptyExp, graph::experimental::is_empty, None),
        entry!(zeGraphDumpContentsExp, graph::dump, None),
        entry!(zeGraphSetDestructionCallbackExp, graph::on_destruction, None),
        entry!(zeExecutableGraphDestroyExp, graph::destroy_executable, None),
        entry!(zeCommandListBeginGraphCaptureExp, graph::begin, None),
        entry!(zeCommandListBeginCaptureIntoGraphExp, graph::begin_into, None),
        entry!(zeCommandListEndGraphCaptureExp, graph::experimental::end, None),
        entry!(zeCommandListIsGraphCaptureEnabledExp, graph::experimental::is_capturing, None),
        entry!(zeCommandListGetGraphExp, graph::of_list, None),
        entry!(zeCommandListInstantiateGraphExp, graph::experimental::instantiate, None),
        entry!(zeCommandListAppendGraphExp, graph::append, None),
        entry!(zeIntelGetDriverVersionString, driver::version_string, None),
        entry!(zeIntelDeviceImportExternalSemaphoreExp, semaphore::import::<INTEL>, None),
        entry!(zeIntelDeviceReleaseExternalSemaphoreExp, semaphore::release, None),
        entry!(zeIntelCommandListAppendWaitExternalSemaphoresExp, semaphore::wait::<INTEL>, None),
        entry!(zeIntelCommandListAppendSignalExternalSemaphoresExp, semaphore::intel_signal, None),
        entry!(zexCounterBasedEventCreate2, event::create_counter_based_exp, None),
        entry!(zexKernelGetArgumentSize, kernel::argument_size, None),
        entry!(zexDriverImportExternalPointer, memory::import, None),
        entry!(zexDriverReleaseImportedPointer, memory::release_import, None),
        entry!(zexDriverGetHostPointerBaseAddress, memory::import_base, None),
    ]);
    // Intel's driver offered this function by name before it had a slot.
    let host_function =
        entries.iter().find(|e| e.function.name == "zeCommandListAppendHostFunction");
    entries.extend(host_function.map(|&Entry { function, address, .. }| Entry {
        function,
        address,
        slot: None,
    }));
    entries
}

tables! {
    CORE in ze_dditable_driver_t {
        zeGetGlobalProcAddrTable fills Global: ze_global_dditable_t {
            pfnInit: zeInit, 0, driver::init;
            pfnInitDrivers: zeInitDrivers, 10, driver::init_drivers;
        }
        zeGetDriverProcAddrTable fills Driver: ze_driver_dditable_t {
            pfnGet: zeDriverGet, 0, driver::get;
            pfnGetApiVersion: zeDriverGetApiVersion, 0, driver::api_version;
            pfnGetProperties: zeDriverGetProperties, 0, driver::properties;
            pfnGetIpcProperties: zeDriverGetIpcProperties, 0, driver::ipc_properties;
            pfnGetExtensionProperties: zeDriverGetExtensionProperties, 0, driver::extensions;
            pfnGetExtensionFunctionAddress:
                zeDriverGetExtensionFunctionAddress, 1, driver::function_address;
            pfnGetLastErrorDescription: zeDriverGetLastErrorDescription, 6, driver::last_error;
            pfnGetDefaultContext: zeDriverGetDefaultContext, 14, context::default;
        }
        zeGetDeviceProcAddrTable fills Device: ze_device_dditable_t {
            pfnGet: zeDeviceGet, 0, device::get;
            pfnGetSubDevices: zeDeviceGetSubDevices, 0, device::sub_devices;
            pfnGetProperties: zeDeviceGetProperties, 0, properties::general;
            pfnGetComputeProperties: zeDeviceGetComputeProperties, 0, properties::compute;
            pfnGetModuleProperties: zeDeviceGetModuleProperties, 0, properties::module;
            pfnGetCommandQueueGroupProperties:
                zeDeviceGetCommandQueueGroupProperties, 0, properties::queue_groups;
            pfnGetMemoryProperties: zeDeviceGetMemoryProperties, 0, properties::memory;
            pfnGetMemoryAccessProperties:
                zeDeviceGetMemoryAccessProperties, 0, properties::memory_access;
            pfnGetCacheProperties: zeDeviceGetCacheProperties, 0, properties::cache;
            pfnGetImageProperties: zeDeviceGetImageProperties, 0, properties::image;
            pfnGetExternalMemoryProperties:
                zeDeviceGetExternalMemoryProperties, 0, properties::external_memory;
            pfnGetP2PProperties: zeDeviceGetP2PProperties, 0, device::peer_properties;
            pfnCanAccessPeer: zeDeviceCanAccessPeer, 0, device::can_access_peer;
            pfnGetStatus: zeDeviceGetStatus, 0, device::status;
            pfnGetGlobalTimestamps: zeDeviceGetGlobalTimestamps, 1, device::global_timestamps;
            pfnPciGetPropertiesExt: zeDevicePciGetPropertiesExt, 3, properties::pci;
            pfnGetRootDevice: zeDeviceGetRootDevice, 7, device::root;
            pfnImportExternalSemaphoreExt:
                zeDeviceImportExternalSemaphoreExt, 12, semaphore::import::<STANDARD>;
            pfnReleaseExternalSemaphoreExt:
                zeDeviceReleaseExternalSemaphoreExt, 12, semaphore::release;
            pfnGetVectorWidthPropertiesExt:
                zeDeviceGetVectorWidthPropertiesExt, 13, properties::vector_widths;
            pfnSynchronize: zeDeviceSynchronize, 14, device::synchronize;
        }
        zeGetDeviceExpProcAddrTable fills DeviceExp: ze_device_exp_dditable_t {
            pfnGetFabricVertexExp: zeDeviceGetFabricVertexExp, 4, fabric::vertex_of;
        }
        zeGetFabricVertexExpProcAddrTable fills FabricVertexExp: ze_fabric_vertex_exp_dditable_t {
            pfnGetExp: zeFabricVertexGetExp, 4, fabric::vertices;
            pfnGetSubVerticesExp: zeFabricVertexGetSubVerticesExp, 4, fabric::sub_vertices;
            pfnGetPropertiesExp: zeFabricVertexGetPropertiesExp, 4, fabric::vertex_properties;
            pfnGetDeviceExp: zeFabricVertexGetDeviceExp, 4, fabric::device_of;
        }
        zeGetFabricEdgeExpProcAddrTable fills FabricEdgeExp: ze_fabric_edge_exp_dditable_t {
            pfnGetExp: zeFabricEdgeGetExp, 4, fabric::edges;
            pfnGetVerticesExp: zeFabricEdgeGetVerticesExp, 4, fabric::edge_vertices;
            pfnGetPropertiesExp: zeFabricEdgeGetPropertiesExp, 4, fabric::edge_properties;
        }
        zeGetContextProcAddrTable fills Context: ze_context_dditable_t {
            pfnCreate: zeContextCreate, 0, context::create;
            pfnDestroy: zeContextDestroy, 0, context::destroy;
            pfnGetStatus: zeContextGetStatus, 0, context::status;
            pfnMakeMemoryResident: zeContextMakeMemoryResident, 0, memory::make_resident;
            pfnEvictMemory: zeContextEvictMemory, 0, memory::evict;
            pfnMakeImageResident: zeContextMakeImageResident, 0, bindless::set_resident::<true>;
            pfnEvictImage: zeContextEvictImage, 0, bindless::set_resident::<false>;
            pfnCreateEx: zeContextCreateEx, 1, context::create_for_devices;
        }
        zeGetCommandQueueProcAddrTable fills CommandQueue: ze_command_queue_dditable_t {
            pfnCreate: zeCommandQueueCreate, 0, queue::create;
            pfnDestroy: zeCommandQueueDestroy, 0, queue::destroy;
            pfnExecuteCommandLists: zeCommandQueueExecuteCommandLists, 0, queue::execute;
            pfnSynchronize: zeCommandQueueSynchronize, 0, queue::synchronize;
            pfnGetOrdinal: zeCommandQueueGetOrdinal, 9, queue::ordinal;
            pfnGetIndex: zeCommandQueueGetIndex, 9, queue::index;
            pfnGetFlags: zeCommandQueueGetFlags, 17, queue::flags;
            pfnGetMode: zeCommandQueueGetMode, 17, queue::mode;
            pfnGetPriority: zeCommandQueueGetPriority, 17, queue::priority;
        }
        zeGetCommandListProcAddrTable fills CommandList: ze_command_list_dditable_t {
            pfnCreate: zeCommandListCreate, 0, list::create;
            pfnCreateImmediate: zeCommandListCreateImmediate, 0, list::create_immediate;
            pfnDestroy: zeCommandListDestroy, 0, list::destroy;
            pfnClose: zeCommandListClose, 0, list::close;
            pfnReset: zeCommandListReset, 0, list::reset;
            pfnAppendWriteGlobalTimestamp:
                zeCommandListAppendWriteGlobalTimestamp, 0, append::global_timestamp;
            pfnAppendBarrier: zeCommandListAppendBarrier, 0, append::barrier;
            pfnAppendMemoryRangesBarrier:
                zeCommandListAppendMemoryRangesBarrier, 0, append::ranges_barrier;
            pfnAppendMemoryCopy: zeCommandListAppendMemoryCopy, 0, transfer::copy;
            pfnAppendMemoryFill: zeCommandListAppendMemoryFill, 0, transfer::fill;
            pfnAppendMemoryCopyRegion:
                zeCommandListAppendMemoryCopyRegion, 0, transfer::copy_region;
            pfnAppendMemoryCopyFromContext:
                zeCommandListAppendMemoryCopyFromContext, 0, transfer::copy_from_context;
            pfnAppendImageCopy: zeCommandListAppendImageCopy, 0, image::copy;
            pfnAppendImageCopyRegion: zeCommandListAppendImageCopyRegion, 0, image::copy_region;
            pfnAppendImageCopyToMemory: zeCommandListAppendImageCopyToMemory, 0, image::read;
            pfnAppendImageCopyFromMemory: zeCommandListAppendImageCopyFromMemory, 0, image::write;
            pfnAppendMemoryPrefetch: zeCommandListAppendMemoryPrefetch, 0, transfer::prefetch;
            pfnAppendMemAdvise: zeCommandListAppendMemAdvise, 0, transfer::advise;
            pfnAppendSignalEvent: zeCommandListAppendSignalEvent, 0, append::signal;
            pfnAppendWaitOnEvents: zeCommandListAppendWaitOnEvents, 0, append::wait;
            pfnAppendEventReset: zeCommandListAppendEventReset, 0, append::reset;
            pfnAppendQueryKernelTimestamps:
                zeCommandListAppendQueryKernelTimestamps, 0, append::kernel_timestamps;
            pfnAppendLaunchKernel: zeCommandListAppendLaunchKernel, 0, launch::plain;
            pfnAppendLaunchCooperativeKernel:
                zeCommandListAppendLaunchCooperativeKernel, 0, launch::cooperative;
            pfnAppendLaunchKernelIndirect:
                zeCommandListAppendLaunchKernelIndirect, 0, launch::indirect;
            pfnAppendImageCopyToMemoryExt:
                zeCommandListAppendImageCopyToMemoryExt, 3, image::read_pitched;
            pfnAppendImageCopyFromMemoryExt:
                zeCommandListAppendImageCopyFromMemoryExt, 3, image::write_pitched;
            pfnHostSynchronize: zeCommandListHostSynchronize, 6, list::synchronize;
            pfnGetDeviceHandle: zeCommandListGetDeviceHandle, 9, list::device;
            pfnGetContextHandle: zeCommandListGetContextHandle, 9, list::context;
            pfnGetOrdinal: zeCommandListGetOrdinal, 9, list::ordinal;
            pfnImmediateGetIndex: zeCommandListImmediateGetIndex, 9, list::index;
            pfnIsImmediate: zeCommandListIsImmediate, 9, list::is_immediate;
            pfnAppendSignalExternalSemaphoreExt:
                zeCommandListAppendSignalExternalSemaphoreExt, 12, semaphore::signal::<STANDARD>;
            pfnAppendWaitExternalSemaphoreExt:
                zeCommandListAppendWaitExternalSemaphoreExt, 12, semaphore::wait::<STANDARD>;
            pfnAppendLaunchKernelWithParameters:
                zeCommandListAppendLaunchKernelWithParameters, 14, launch::with_parameters;
            pfnAppendLaunchKernelWithArguments:
                zeCommandListAppendLaunchKernelWithArguments, 14, launch::with_arguments;
            pfnAppendMemoryCopyWithParameters:
                zeCommandListAppendMemoryCopyWithParameters, 16, transfer::copy_with_parameters;
            pfnAppendMemoryFillWithParameters:
                zeCommandListAppendMemoryFillWithParameters, 16, transfer::fill_with_parameters;
            pfnImmediateAppendCommandListsWithParameters:
                zeCommandListImmediateAppendCommandListsWithParameters, 16,
                append::lists_with_parameters;
            pfnGetFlags: zeCommandListGetFlags, 17, list::flags;
            pfnImmediateGetFlags: zeCommandListImmediateGetFlags, 17, list::queue_flags;
            pfnImmediateGetMode: zeCommandListImmediateGetMode, 17, list::mode;
            pfnImmediateGetPriority: zeCommandListImmediateGetPriority, 17, list::priority;
            pfnBeginGraphCaptureExt: zeCommandListBeginGraphCaptureExt, 17, graph::begin;
            pfnBeginCaptureIntoGraphExt:
                zeCommandListBeginCaptureIntoGraphExt, 17, graph::begin_into;
            pfnIsGraphCaptureEnabledExt:
                zeCommandListIsGraphCaptureEnabledExt, 17, graph::is_capturing;
            pfnEndGraphCaptureExt: zeCommandListEndGraphCaptureExt, 17, graph::end;
            pfnGetGraphExt: zeCommandListGetGraphExt, 17, graph::of_list;
            pfnAppendGraphExt: zeCommandListAppendGraphExt, 17, graph::append;
            pfnAppendHostFunction: zeCommandListAppendHostFunction, 17, append::host_function;
        }
        zeGetCommandListExpProcAddrTable fills CommandListExp: ze_command_list_exp_dditable_t {
            pfnImmediateAppendCommandListsExp:
                zeCommandListImmediateAppendCommandListsExp, 9, append::lists;
            pfnGetNextCommandIdExp:
                zeCommandListGetNextCommandIdExp, 9, mutable::next_id;
            pfnUpdateMutableCommandsExp:
                zeCommandListUpdateMutableCommandsExp, 9, mutable::update;
            pfnUpdateMutableCommandSignalEventExp:
                zeCommandListUpdateMutableCommandSignalEventExp, 9, mutable::update_signal;
            pfnUpdateMutableCommandWaitEventsExp:
                zeCommandListUpdateMutableCommandWaitEventsExp, 9, mutable::update_waits;
            pfnGetNextCommandIdWithKernelsExp:
                zeCommandListGetNextCommandIdWithKernelsExp, 10, mutable::next_id_with_kernels;
            pfnUpdateMutableCommandKernelsExp:
                zeCommandListUpdateMutableCommandKernelsExp, 10, mutable::update_kernels;
        }
        zeGetMemProcAddrTable fills Mem: ze_mem_dditable_t {
            pfnAllocShared: zeMemAllocShared, 0, memory::allocate_shared;
            pfnAllocDevice: zeMemAllocDevice, 0, memory::allocate_device;
            pfnAllocHost: zeMemAllocHost, 0, memory::allocate_host;
            pfnFree: zeMemFree, 0, memory::free;
            pfnGetAllocProperties: zeMemGetAllocProperties, 0, memory::properties;
            pfnGetAddressRange: zeMemGetAddressRange, 0, memory::address_range;
            pfnGetIpcHandle: zeMemGetIpcHandle, 0, sharing::get_memory;
            pfnOpenIpcHandle: zeMemOpenIpcHandle, 0, sharing::open_memory;
            pfnCloseIpcHandle: zeMemCloseIpcHandle, 0, sharing::close_memory;
            pfnFreeExt: zeMemFreeExt, 3, memory::free_with_policy;
            pfnPutIpcHandle: zeMemPutIpcHandle, 6, sharing::put_memory;
            pfnGetPitchFor2dImage: zeMemGetPitchFor2dImage, 9, bindless::pitch;
        }
        zeGetImageProcAddrTable fills Image: ze_image_dditable_t {
            pfnGetProperties: zeImageGetProperties, 0, image::properties;
            pfnCreate: zeImageCreate, 0, image::create;
            pfnDestroy: zeImageDestroy, 0, image::destroy;
            pfnViewCreateExt: zeImageViewCreateExt, 5, bindless::create_view;
        }
        zeGetImageExpProcAddrTable fills ImageExp: ze_image_exp_dditable_t {
            pfnGetDeviceOffsetExp: zeImageGetDeviceOffsetExp, 9, bindless::offset;
        }
        zeGetSamplerProcAddrTable fills Sampler: ze_sampler_dditable_t {
            pfnCreate: zeSamplerCreate, 0, image::create_sampler;
            pfnDestroy: zeSamplerDestroy, 0, image::destroy_sampler;
        }
        zeGetPhysicalMemProcAddrTable fills PhysicalMem: ze_physical_mem_dditable_t {
            pfnCreate: zePhysicalMemCreate, 0, virtual_memory::create_physical;
            pfnDestroy: zePhysicalMemDestroy, 0, virtual_memory::destroy_physical;
            pfnGetProperties: zePhysicalMemGetProperties, 15, virtual_memory::physical_properties;
        }
        zeGetVirtualMemProcAddrTable fills VirtualMem: ze_virtual_mem_dditable_t {
            pfnReserve: zeVirtualMemReserve, 0, virtual_memory::reserve;
            pfnFree: zeVirtualMemFree, 0, virtual_memory::free;
            pfnQueryPageSize: zeVirtualMemQueryPageSize, 0, virtual_memory::page_size;
            pfnMap: zeVirtualMemMap, 0, virtual_memory::map;
            pfnUnmap: zeVirtualMemUnmap, 0, virtual_memory::unmap;
            pfnSetAccessAttribute: zeVirtualMemSetAccessAttribute, 0, virtual_memory::set_access;
            pfnGetAccessAttribute: zeVirtualMemGetAccessAttribute, 0, virtual_memory::access;
        }
        zeGetGraphProcAddrTable fills Graph: ze_graph_dditable_t {
            pfnCreateExt: zeGraphCreateExt, 17, graph::create;
            pfnSetDestructionCallbackExt:
                zeGraphSetDestructionCallbackExt, 17, graph::on_destruction;
            pfnInstantiateExt: zeGraphInstantiateExt, 17, graph::instantiate;
            pfnIsEmptyExt: zeGraphIsEmptyExt, 17, graph::is_empty;
            pfnDumpContentsExt: zeGraphDumpContentsExt, 17, graph::dump;
            pfnDestroyExt: zeGraphDestroyExt, 17, graph::destroy;
        }
        zeGetExecutableGraphProcAddrTable fills ExecutableGraph: ze_executable_graph_dditable_t {
            pfnGetSourceGraphExt: zeExecutableGraphGetSourceGraphExt, 17, graph::source;
            pfnDestroyExt: zeExecutableGraphDestroyExt, 17, graph::destroy_executable;
        }
        zeGetFenceProcAddrTable fills Fence: ze_fence_dditable_t {
            pfnCreate: zeFenceCreate, 0, fence::create;
            pfnDestroy: zeFenceDestroy, 0, fence::destroy;
            pfnHostSynchronize: zeFenceHostSynchronize, 0, fence::synchronize;
            pfnQueryStatus: zeFenceQueryStatus, 0, fence::query;
            pfnReset: zeFenceReset, 0, fence::reset;
        }
        zeGetEventPoolProcAddrTable fills EventPool: ze_event_pool_dditable_t {
            pfnCreate: zeEventPoolCreate, 0, event::create_pool;
            pfnDestroy: zeEventPoolDestroy, 0, event::destroy_pool;
            pfnGetContextHandle: zeEventPoolGetContextHandle, 9, event::pool_context;
            pfnGetFlags: zeEventPoolGetFlags, 9, event::pool_flags;
        }
        zeGetEventProcAddrTable fills Event: ze_event_dditable_t {
            pfnCreate: zeEventCreate, 0, event::create;
            pfnDestroy: zeEventDestroy, 0, event::destroy;
            pfnHostSignal: zeEventHostSignal, 0, event::signal;
            pfnHostSynchronize: zeEventHostSynchronize, 0, event::synchronize;
            pfnQueryStatus: zeEventQueryStatus, 0, event::query;
            pfnHostReset: zeEventHostReset, 0, event::reset;
            pfnQueryKernelTimestamp: zeEventQueryKernelTimestamp, 0, event::kernel_timestamp;
            pfnGetEventPool: zeEventGetEventPool, 9, event::pool;
            pfnGetSignalScope: zeEventGetSignalScope, 9, event::signal_scope;
            pfnGetWaitScope: zeEventGetWaitScope, 9, event::wait_scope;
            pfnCounterBasedCreate: zeEventCounterBasedCreate, 15, event::create_counter_based;
            pfnCounterBasedGetIpcHandle: zeEventCounterBasedGetIpcHandle, 15, sharing::get_event;
            pfnCounterBasedOpenIpcHandle: zeEventCounterBasedOpenIpcHandle, 15, sharing::open_event;
            pfnCounterBasedCloseIpcHandle:
                zeEventCounterBasedCloseIpcHandle, 15, sharing::close_event;
            pfnGetCounterBasedFlags: zeEventGetCounterBasedFlags, 17, event::counter_based_flags;
        }
        zeGetModuleProcAddrTable fills Module: ze_module_dditable_t {
            pfnCreate: zeModuleCreate, 0, module::create;
            pfnDestroy: zeModuleDestroy, 0, module::destroy;
            pfnDynamicLink: zeModuleDynamicLink, 0, module::dynamic_link;
            pfnGetNativeBinary: zeModuleGetNativeBinary, 0, module::native_binary;
            pfnGetGlobalPointer: zeModuleGetGlobalPointer, 0, module::global_pointer;
            pfnGetKernelNames: zeModuleGetKernelNames, 0, module::kernel_names;
            pfnGetProperties: zeModuleGetProperties, 0, module::properties;
            pfnGetFunctionPointer: zeModuleGetFunctionPointer, 0, module::function_pointer;
        }
        zeGetModuleBuildLogProcAddrTable fills ModuleBuildLog: ze_module_build_log_dditable_t {
            pfnDestroy: zeModuleBuildLogDestroy, 0, module::destroy_log;
            pfnGetString: zeModuleBuildLogGetString, 0, module::log_text;
        }
        zeGetKernelProcAddrTable fills Kernel: ze_kernel_dditable_t {
            pfnCreate: zeKernelCreate, 0, kernel::create;
            pfnDestroy: zeKernelDestroy, 0, kernel::destroy;
            pfnSetCacheConfig: zeKernelSetCacheConfig, 0, kernel::set_cache_config;
            pfnSetGroupSize: zeKernelSetGroupSize, 0, kernel::set_group_size;
            pfnSuggestGroupSize: zeKernelSuggestGroupSize, 0, kernel::suggest_group_size;
            pfnSuggestMaxCooperativeGroupCount:
                zeKernelSuggestMaxCooperativeGroupCount, 0, kernel::max_cooperative_groups;
            pfnSetArgumentValue: zeKernelSetArgumentValue, 0, kernel::set_argument;
            pfnSetIndirectAccess: zeKernelSetIndirectAccess, 0, kernel::set_indirect_access;
            pfnGetIndirectAccess: zeKernelGetIndirectAccess, 0, kernel::indirect_access;
            pfnGetSourceAttributes: zeKernelGetSourceAttributes, 0, kernel::source_attributes;
            pfnGetProperties: zeKernelGetProperties, 0, kernel::properties;
            pfnGetName: zeKernelGetName, 0, kernel::name;
        }
        zeGetKernelExpProcAddrTable fills KernelExp: ze_kernel_exp_dditable_t {
            pfnSetGlobalOffsetExp: zeKernelSetGlobalOffsetExp, 1, kernel::set_global_offset;
        }
    }
    SYSMAN in zes_dditable_driver_t {
        zesGetGlobalProcAddrTable fills Global: zes_global_dditable_t {
            pfnInit: zesInit, 5, sysman::init;
        }
        zesGetDriverProcAddrTable fills Driver: zes_driver_dditable_t {
            pfnGet: zesDriverGet, 5, sysman::drivers;
        }
        zesGetDriverExpProcAddrTable fills DriverExp: zes_driver_exp_dditable_t {
            pfnGetDeviceByUuidExp: zesDriverGetDeviceByUuidExp, 9, sysman::device_by_uuid;
        }
        zesGetDeviceProcAddrTable fills Device: zes_device_dditable_t {
            pfnGetProperties: zesDeviceGetProperties, 0, sysman::device_properties;
            pfnEnumFans: zesDeviceEnumFans, 0, sysman::fans;
            pfnEnumFrequencyDomains: zesDeviceEnumFrequencyDomains, 0, sysman::frequency_domains;
            pfnEnumMemoryModules: zesDeviceEnumMemoryModules, 0, sysman::memory_modules;
            pfnEnumPowerDomains: zesDeviceEnumPowerDomains, 0, sysman::power_domains;
            pfnGetCardPowerDomain: zesDeviceGetCardPowerDomain, 3, sysman::card_power_domain;
            pfnGet: zesDeviceGet, 5, sysman::devices;
        }
        zesGetMemoryProcAddrTable fills Memory: zes_memory_dditable_t {
            pfnGetProperties: zesMemoryGetProperties, 0, sysman::memory_properties;
            pfnGetState: zesMemoryGetState, 0, sysman::memory_state;
        }
        zesGetFrequencyProcAddrTable fills Frequency: zes_frequency_dditable_t {
            pfnGetProperties: zesFrequencyGetProperties, 0, sysman::frequency_properties;
            pfnGetState: zesFrequencyGetState, 0, sysman::frequency_state;
        }
        zesGetPowerProcAddrTable fills Power: zes_power_dditable_t {
            pfnGetProperties: zesPowerGetProperties, 0, sysman::power_properties;
        }
        zesGetFanProcAddrTable fills Fan: zes_fan_dditable_t {
            pfnGetProperties: zesFanGetProperties, 0, sysman::fan_properties;
            pfnGetState: zesFanGetState, 0, sysman::fan_state;
        }
    }
}

// These tables stay empty, but an old loader drops a driver that doesn't export them.
getters! {
    zeGetDriverExpProcAddrTable zeGetMemExpProcAddrTable zeGetEventExpProcAddrTable
    zesGetDeviceExpProcAddrTable
    zesGetOverclockProcAddrTable zesGetSchedulerProcAddrTable zesGetPerformanceFactorProcAddrTable
    zesGetEngineProcAddrTable zesGetStandbyProcAddrTable zesGetFirmwareProcAddrTable
    zesGetFirmwareExpProcAddrTable zesGetFabricPortProcAddrTable zesGetTemperatureProcAddrTable
    zesGetPsuProcAddrTable zesGetLedProcAddrTable zesGetRasProcAddrTable zesGetRasExpProcAddrTable
    zesGetDiagnosticsProcAddrTable zetGetMetricProgrammableExpProcAddrTable
    zetGetMetricTracerExpProcAddrTable zetGetMetricDecoderExpProcAddrTable zetGetDeviceProcAddrTable
    zetGetDeviceExpProcAddrTable zetGetContextProcAddrTable zetGetCommandListProcAddrTable
    zetGetCommandListExpProcAddrTable zetGetModuleProcAddrTable zetGetKernelProcAddrTable
    zetGetMetricProcAddrTable zetGetMetricExpProcAddrTable zetGetMetricGroupProcAddrTable
    zetGetMetricGroupExpProcAddrTable zetGetMetricStreamerProcAddrTable
    zetGetMetricQueryPoolProcAddrTable zetGetMetricQueryProcAddrTable zetGetTracerExpProcAddrTable
    zetGetDebugProcAddrTable
}
