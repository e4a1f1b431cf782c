//! Which of UR's optional features this adapter implements.
//!
//! A device claims a feature only if its hardware has it and this table says `true`.

/// Each row names the entry points that the feature can't do without.
macro_rules! features {
    ($($feature:ident = $is_implemented:literal: $($entry_point:ident)+;)*) => {
        $(pub const $feature: bool = $is_implemented;)*

        #[cfg(test)]
        const TABLE: &[(&str, bool, &[&str])] =
            &[$((stringify!($feature), $feature, &[$(stringify!($entry_point)),+]),)*];
    };
}

features! {
    CONTEXT_MEMCPY = true: urUSMContextMemcpyExp;
    COOPERATIVE_LAUNCH = true: urKernelSuggestMaxCooperativeGroupCount;
    DEVICE_GLOBALS = true: urEnqueueDeviceGlobalVariableRead urEnqueueDeviceGlobalVariableWrite;
    DYNAMIC_LINK = true: urProgramDynamicLinkExp;
    HOST_REGISTRATION = true: urUSMHostAllocRegisterExp;
    IMAGES = true: urMemImageCreate urSamplerCreate;
    IPC_EVENTS = true: urIPCGetEventHandleExp urIPCOpenEventHandleExp;
    IPC_MEMORY = true: urIPCGetMemHandleExp urIPCOpenMemHandleExp;
    IPC_PHYSICAL_MEMORY = true: urIPCGetPhysMemHandleExp urIPCOpenPhysMemHandleExp;
    LOW_POWER_EVENTS = true: urEnqueueEventsWaitWithBarrierExt;
    MEMORY_EXPORT = true: urMemoryExportAllocExportableMemoryExp;
    MULTI_DEVICE_COMPILE = true: urProgramBuildExp urProgramCompileExp urProgramLinkExp;
    PEER_ACCESS = true: urUsmP2PEnablePeerAccessExp urUsmP2PPeerAccessGetInfoExp;
    PROGRAM_CONSTANTS = true: urProgramSetSpecializationConstants;
    TIMESTAMP_RECORDING = true: urEnqueueTimestampRecordingExp;
    USM_POOLS = true: urUSMPoolCreate urUSMPoolGetInfo;

    ASYNC_ALLOCATION = true: urEnqueueUSMDeviceAllocExp urEnqueueUSMFreeExp;
    BINDLESS_IMAGES = true: urBindlessImagesImageAllocateExp urBindlessImagesImageCopyExp;
    COMMAND_BUFFERS = true: urCommandBufferCreateExp urEnqueueCommandBufferExp;
    COMMAND_BUFFER_UPDATE = true: urCommandBufferUpdateKernelLaunchExp;
    DEVICE_WAIT = true: urDeviceWaitExp;
    EXTERNAL_MEMORY = true: urBindlessImagesImportExternalMemoryExp;
    EXTERNAL_SEMAPHORES = true: urBindlessImagesImportExternalSemaphoreExp;
    GRAPHS = true: urGraphCreateExp urQueueBeginGraphCaptureExp urEnqueueGraphExp;
    HOST_PIPES = false: urEnqueueReadHostPipe urEnqueueWriteHostPipe;
    HOST_TASKS = true: urEnqueueHostTaskExp;
    KERNEL_CONSTANTS = false: urKernelSetSpecializationConstants;
    REUSABLE_EVENTS = true: urEventCreateExp;
    VIRTUAL_MEMORY = true: urVirtualMemReserve urVirtualMemMap urPhysicalMemCreate;
}

#[cfg(test)]
#[allow(unsafe_code, reason = "calls an export")]
mod tests {
    use std::ffi::CString;

    fn is_implemented(entry_point: &&str) -> bool {
        let name = CString::new(*entry_point).unwrap();
        // SAFETY: the name is a C string.
        unsafe { crate::entry::ur_l0_rs_implements(name.as_ptr()) }
    }

    #[test]
    fn the_table_agrees_with_the_entry_points() {
        let unsupported = include_str!("../api/unsupported.txt");
        for (feature, claimed, entry_points) in super::TABLE {
            assert_eq!(entry_points.iter().all(is_implemented), *claimed, "{feature}");
            for name in entry_points.iter().filter(|name| !is_implemented(name)) {
                assert!(unsupported.lines().any(|line| line == *name), "UR has no {name}");
            }
        }
    }
}
