//! The functions that the Level Zero loader exports. An older loader lacks some.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::Library;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};
use ur_l0_sys::ze;

use crate::base::error::{Code, Error, Result};
use crate::base::os::{self, LEVEL_ZERO_LOADER};
use crate::base::settings::settings;

macro_rules! functions {
    ($($name:ident)*) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: Option<ze::$name>,)*
        }

        static NONE: Functions = Functions { $($name: None,)* };

        fn resolve(loader: &Library) -> Functions {
            // SAFETY: each type is the one that the headers give the name.
            unsafe { Functions { $($name: loader.get(stringify!($name)).ok().map(|f| *f),)* } }
        }
    };
}

functions! {
    zeInit zeInitDrivers zelLoaderGetVersions zelLoaderTranslateHandle
    zelCheckIsLoaderInTearDown zelRegisterTeardownCallback

    zeDriverGet zeDriverGetApiVersion zeDriverGetProperties zeDriverGetExtensionProperties
    zeDriverGetExtensionFunctionAddress zeDriverGetDefaultContext

    zeDeviceGet zeDeviceGetStatus zeDeviceGetSubDevices zeDeviceGetRootDevice zeDeviceGetProperties
    zeDeviceGetComputeProperties zeDeviceGetCommandQueueGroupProperties
    zeDeviceGetMemoryProperties zeDeviceGetP2PProperties zeDeviceCanAccessPeer
    zeDeviceGetGlobalTimestamps zeDeviceGetModuleProperties zeDeviceGetImageProperties
    zeDeviceGetMemoryAccessProperties zeDeviceGetCacheProperties zeDevicePciGetPropertiesExt
    zeDeviceGetVectorWidthPropertiesExt zeDeviceGetExternalMemoryProperties zeDeviceSynchronize

    zesInit zesDriverGet zesDriverGetDeviceByUuidExp zesDeviceEnumMemoryModules
    zesMemoryGetProperties zesMemoryGetState zesDeviceEnumFrequencyDomains
    zesFrequencyGetProperties zesFrequencyGetState zesDeviceEnumFans zesFanGetState
    zesDeviceGetCardPowerDomain zesPowerGetProperties

    zeContextCreate zeContextDestroy zeContextMakeMemoryResident
    zeMemAllocHost zeMemAllocDevice zeMemAllocShared zeMemFree zeMemFreeExt
    zeMemGetAllocProperties zeMemGetAddressRange
    zeMemGetIpcHandle zeMemPutIpcHandle zeMemOpenIpcHandle zeMemCloseIpcHandle

    zeVirtualMemQueryPageSize zeVirtualMemReserve zeVirtualMemFree zeVirtualMemMap zeVirtualMemUnmap
    zePhysicalMemCreate zePhysicalMemDestroy zePhysicalMemGetProperties

    zeCommandQueueCreate zeCommandQueueDestroy zeCommandQueueExecuteCommandLists
    zeCommandQueueSynchronize zeFenceCreate zeFenceDestroy zeFenceHostSynchronize zeFenceReset

    zeCommandListCreate zeCommandListCreateImmediate zeCommandListDestroy zeCommandListClose
    zeCommandListReset zeCommandListHostSynchronize zeCommandListAppendBarrier
    zeCommandListAppendWaitOnEvents zeCommandListAppendMemoryCopy
    zeCommandListAppendMemoryCopyRegion zeCommandListAppendMemoryFill
    zeCommandListAppendMemoryPrefetch zeCommandListAppendMemAdvise
    zeCommandListAppendWriteGlobalTimestamp zeCommandListAppendLaunchKernel
    zeCommandListAppendLaunchCooperativeKernel zeCommandListAppendLaunchKernelWithArguments

    zeImageViewCreateExt zeContextMakeImageResident
    zeImageCreate zeImageDestroy zeSamplerCreate zeSamplerDestroy
    zeCommandListAppendImageCopyRegion zeCommandListAppendImageCopyToMemory
    zeCommandListAppendImageCopyFromMemory zeCommandListAppendImageCopyToMemoryExt
    zeCommandListAppendImageCopyFromMemoryExt

    zeEventPoolCreate zeEventPoolDestroy zeEventCreate zeEventCounterBasedCreate zeEventDestroy
    zeEventHostSynchronize zeEventQueryStatus zeEventHostReset zeEventHostSignal
    zeEventQueryKernelTimestamp zeEventCounterBasedGetIpcHandle zeEventCounterBasedOpenIpcHandle
    zeEventCounterBasedCloseIpcHandle

    zeModuleCreate zeModuleDestroy zeModuleDynamicLink zeModuleGetProperties
    zeModuleGetNativeBinary zeModuleGetKernelNames zeModuleGetGlobalPointer
    zeModuleGetFunctionPointer zeModuleBuildLogGetString zeModuleBuildLogDestroy

    zeKernelCreate zeKernelDestroy zeKernelGetName zeKernelGetProperties
    zeKernelGetSourceAttributes zeKernelSetArgumentValue zeKernelSetGroupSize
    zeKernelSetGlobalOffsetExp zeKernelSetIndirectAccess zeKernelSetCacheConfig
    zeKernelSuggestGroupSize zeKernelSuggestMaxCooperativeGroupCount
}

/// Never unloaded: programs release objects until their last moment.
static LOADER: OnceLock<(Library, Functions)> = OnceLock::new();
static IS_INSTRUMENTED: AtomicBool = AtomicBool::new(false);

/// The loader's functions. All are `None` until the loader has been opened.
#[inline]
pub fn functions() -> &'static Functions {
    LOADER.get().map_or(&NONE, |(_, functions)| functions)
}

pub fn loader() -> Option<&'static Library> {
    LOADER.get().map(|(library, _)| library)
}

pub(super) fn open_loader() -> Result {
    // SAFETY: the loader's initialisers ask nothing of their caller.
    let library = unsafe { os::open_library(LEVEL_ZERO_LOADER) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), |e| e.to_string());
        let why = format!("the Level Zero loader can't be opened; install it ({cause})");
        Error::new(Code::ERROR_UNINITIALIZED, why)
    })?;
    let functions = resolve(&library);
    LOADER.get_or_init(|| (library, functions));
    let instrumented = settings().trace_driver_calls || settings().serialize_driver_calls;
    IS_INSTRUMENTED.store(instrumented, Ordering::Relaxed);
    Ok(())
}

#[inline]
pub fn is_instrumented() -> bool {
    IS_INSTRUMENTED.load(Ordering::Relaxed)
}

/// Traces and serialises a driver call, as far as the user asked for that.
#[cold]
pub fn announce(name: &'static str) -> Option<ReentrantMutexGuard<'static, ()>> {
    static SERIAL: ReentrantMutex<()> = ReentrantMutex::new(());
    tracing::trace!("ZE ---> {name}");
    // A wait that held the lock would shut out the thread that is to end the wait.
    (settings().serialize_driver_calls && !name.ends_with("Synchronize")).then(|| SERIAL.lock())
}
