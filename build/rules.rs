//! The tables that say which entry points and which parameter types are special.

/// Declared by `ur_api.h`, but no part of the API that adapters and linked runtimes share.
pub const LOADER_ONLY: &str = "urDeviceGetSelected";

/// The calls that only release something, and so succeed once the driver is gone: `Call::Release`.
pub const RELEASING: &[&str] = &[
    "urAdapterRelease",
    "urBindlessImagesFreeMappedLinearMemoryExp",
    "urBindlessImagesImageFreeExp",
    "urBindlessImagesMipmapFreeExp",
    "urBindlessImagesReleaseExternalMemoryExp",
    "urBindlessImagesReleaseExternalSemaphoreExp",
    "urBindlessImagesSampledImageHandleDestroyExp",
    "urBindlessImagesUnsampledImageHandleDestroyExp",
    "urCommandBufferReleaseCommandExp",
    "urCommandBufferReleaseExp",
    "urContextRelease",
    "urDeviceRelease",
    "urEventRelease",
    "urGraphDestroyExp",
    "urGraphExecutableGraphDestroyExp",
    "urIPCCloseMemHandleExp",
    "urIPCClosePhysMemHandleExp",
    "urIPCPutEventHandleExp",
    "urIPCPutMemHandleExp",
    "urIPCPutPhysMemHandleExp",
    "urKernelRelease",
    "urLoaderConfigRelease",
    "urLoaderTearDown",
    "urMemRelease",
    "urMemoryExportFreeExportableMemoryExp",
    "urPhysicalMemRelease",
    "urProgramRelease",
    "urQueueRelease",
    "urSamplerRelease",
    "urUSMFree",
    "urUSMHostAllocUnregisterExp",
    "urUSMPoolDestroyExp",
    "urUSMPoolRelease",
    "urUSMReleaseExp",
    "urVirtualMemFree",
    "urVirtualMemUnmap",
];

/// What `src/api/unsupported.txt` would list, but only older releases have.
pub const UNSUPPORTED_OLDER: &[&str] = &[
    "urCommandBufferCommandGetInfoExp",
    "urTensorMapEncodeIm2ColExp",
    "urTensorMapEncodeTiledExp",
];

/// The calls that work even in a forked child: `Call::Diagnostic`.
pub const DIAGNOSTIC: &[&str] = &["urAdapterGetLastError"];

/// The calls after whose success Level Zero is running, so that telemetry can start.
pub const STARTING_DRIVER: &[&str] = &["urPlatformGet"];

/// The commands that get no device time in a trace. They only order other commands, or their event
/// means something else.
pub const UNTIMED_COMMANDS: &[&str] = &[
    "urBindlessImagesSignalExternalSemaphoreExp",
    "urBindlessImagesWaitExternalSemaphoreExp",
    "urEnqueueEventsWait",
    "urEnqueueEventsWaitWithBarrier",
    "urEnqueueEventsWaitWithBarrierExt",
    "urEnqueueTimestampRecordingExp",
    "urEnqueueUSMDeviceAllocExp",
    "urEnqueueUSMFreeExp",
    "urEnqueueUSMHostAllocExp",
    "urEnqueueUSMSharedAllocExp",
];

/// The functions whose handler is not their own name in snake case. Several may share a handler.
pub const HANDLER_NAMES: &[(&str, &str)] = &[
    ("urBindlessImagesGetImageMemoryHandleTypeSupportExp", "bindless_images_get_support"),
    ("urBindlessImagesGetImageSampledHandleSupportExp", "bindless_images_get_support"),
    ("urBindlessImagesGetImageUnsampledHandleSupportExp", "bindless_images_get_support"),
    ("urBindlessImagesMipmapFreeExp", "bindless_images_image_free_exp"),
    ("urBindlessImagesSampledImageHandleDestroyExp", "bindless_images_handle_destroy"),
    ("urBindlessImagesUnsampledImageHandleDestroyExp", "bindless_images_handle_destroy"),
    ("urEnqueueUSMFill2D", "enqueue_usm_fill_2d"),
    ("urEnqueueUSMMemcpy2D", "enqueue_usm_memcpy_2d"),
    ("urUsmP2PDisablePeerAccessExp", "usm_p2p_disable_peer_access_exp"),
    ("urUsmP2PEnablePeerAccessExp", "usm_p2p_enable_peer_access_exp"),
    ("urUsmP2PPeerAccessGetInfoExp", "usm_p2p_peer_access_get_info_exp"),
];

/// Which C arguments a handler's parameter is made from.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    /// The next so many arguments.
    Next(usize),
    /// The next so many arguments, which receive the answer to a query. The handler returns
    /// `Written`.
    Answer(usize),
    /// The wait list and the event, wherever they stand.
    Events,
    Rest,
}

/// What each parameter type takes, by the type's name. A slice takes two arguments, and any type
/// that isn't listed takes one.
pub const PARAMETERS: &[(&str, Takes)] = &[
    ("Callback", Takes::Next(2)),
    ("Dependencies", Takes::Events),
    ("EventCallback", Takes::Next(2)),
    ("InfoOut", Takes::Answer(3)),
    ("ListOut", Takes::Next(3)),
    ("LoggerCallback", Takes::Next(2)),
    ("Node", Takes::Rest),
    ("QueueCallback", Takes::Next(2)),
    ("Rectangles", Takes::Next(7)),
    ("SizelessInfoOut", Takes::Answer(2)),
    ("UpdateList", Takes::Next(2)),
    ("WaitList", Takes::Next(2)),
];

/// Every function that a table names, so that a misspelt one fails the build.
pub fn listed_functions<'a>() -> impl Iterator<Item = &'a str> {
    let listed =
        [RELEASING, UNSUPPORTED_OLDER, DIAGNOSTIC, STARTING_DRIVER, UNTIMED_COMMANDS].concat();
    listed.into_iter().chain(HANDLER_NAMES.iter().map(|(function, _)| *function))
}
