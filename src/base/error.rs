//! Errors: a UR code for the program, and an explanation for its user.

use std::borrow::Cow;

pub use ur_l0_sys::ur::ur_result_t as Code;
use ur_l0_sys::ze::ze_result_t;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// One word wide, so that a `Result` comes back in a register.
#[derive(Debug, Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Cause>);

#[derive(Debug, Clone, thiserror::Error)]
enum Cause {
    #[error("{why}")]
    Refused { code: Code, why: Cow<'static, str> },
    #[error("{call} returned {} ({:#x}){}", translate(*.result).1, .result.0, remedy(.call, *.result))]
    Driver { call: &'static str, result: ze_result_t },
    #[error("the handle is from before the adapter's last release")]
    StaleHandle,
    #[error("{why}: {cause}")]
    Explained { code: Code, why: Cow<'static, str>, cause: Error },
    /// `None` if the call must not be repeated.
    #[error("{cause}")]
    OutOfMemory { shortage: Option<Shortage>, cause: Error },
}

/// What a call that ran out of memory wanted. The default says that this isn't known.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shortage {
    /// Tells the host's memory and each card's apart.
    pub memory: usize,
    pub capacity: usize,
    pub bytes: usize,
}

impl Error {
    #[cold]
    pub fn new(code: Code, why: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Cause::Refused { code, why: why.into() }))
    }

    #[cold]
    pub fn driver(call: &'static str, result: ze_result_t) -> Self {
        Self(Box::new(Cause::Driver { call, result }))
    }

    /// For a handle from before the adapter's last release.
    #[cold]
    pub fn stale_handle() -> Self {
        Self(Box::new(Cause::StaleHandle))
    }

    pub fn is_stale(&self) -> bool {
        matches!(*self.0, Cause::StaleHandle)
    }

    pub fn unsupported(why: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::ERROR_UNSUPPORTED_FEATURE, why)
    }

    /// For a value past the end of its enumeration in `ur_api.h`.
    pub fn unknown_enumerator(value: u32) -> Self {
        Self::new(Code::ERROR_INVALID_ENUMERATION, format!("{value} is not in the enumeration"))
    }

    /// For a query that UR defines, but that has no answer here.
    pub fn unanswerable(why: &'static str) -> Self {
        Self::new(Code::ERROR_UNSUPPORTED_ENUMERATION, why)
    }

    /// Wraps the error in a code and a message that fit the UR call. The cause stays in the
    /// message.
    #[cold]
    pub fn explained(self, code: Code, why: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Cause::Explained { code, why: why.into(), cause: self }))
    }

    /// Applies [`Self::explained`] only to an error whose code is one of `causes`.
    #[cold]
    pub fn explained_if(self, causes: &[Code], code: Code, why: &str) -> Self {
        if causes.contains(&self.code()) { self.explained(code, why.to_owned()) } else { self }
    }

    /// Says what the call wanted, in case it ran out of memory.
    #[cold]
    pub fn wanting(self, shortage: Shortage) -> Self {
        match self.shortage() {
            Some(_) => Self(Box::new(Cause::OutOfMemory { shortage: Some(shortage), cause: self })),
            None => self,
        }
    }

    /// For a call that has had effects, which a second try would have again.
    #[cold]
    pub fn not_repeatable(self) -> Self {
        Self(Box::new(Cause::OutOfMemory { shortage: None, cause: self }))
    }

    /// `None` unless the driver ran out of memory, and the call can be repeated.
    pub fn shortage(&self) -> Option<Shortage> {
        match &*self.0 {
            Cause::OutOfMemory { shortage, .. } => *shortage,
            Cause::Explained { cause, .. } => cause.shortage(),
            Cause::Driver { .. } if self.is_out_of_memory() => Some(Shortage::default()),
            _ => None,
        }
    }

    pub fn code(&self) -> Code {
        match &*self.0 {
            Cause::Refused { code, .. } | Cause::Explained { code, .. } => *code,
            Cause::Driver { result, .. } => translate(*result).0,
            Cause::StaleHandle => Code::ERROR_UNINITIALIZED,
            Cause::OutOfMemory { cause, .. } => cause.code(),
        }
    }

    pub fn driver_result(&self) -> Option<ze_result_t> {
        match &*self.0 {
            Cause::Refused { .. } | Cause::StaleHandle => None,
            Cause::Driver { result, .. } => Some(*result),
            Cause::Explained { cause, .. } | Cause::OutOfMemory { cause, .. } => {
                cause.driver_result()
            }
        }
    }

    pub fn is_out_of_memory(&self) -> bool {
        matches!(self.code(), Code::ERROR_OUT_OF_DEVICE_MEMORY | Code::ERROR_OUT_OF_HOST_MEMORY)
    }

    pub fn is_device_lost(&self) -> bool {
        matches!(self.code(), Code::ERROR_DEVICE_LOST | Code::ERROR_DEVICE_REQUIRES_RESET)
    }

    /// Whether the loader or the driver lacks the function. Older loaders answer UNINITIALIZED
    /// for an entry that the driver left null.
    pub fn is_missing_function(&self) -> bool {
        matches!(
            self.code(),
            Code::ERROR_UNSUPPORTED_FEATURE
                | Code::ERROR_UNSUPPORTED_VERSION
                | Code::ERROR_UNINITIALIZED
        )
    }
}

#[inline]
pub fn require(holds: bool, code: Code, otherwise: &'static str) -> Result {
    if holds { Ok(()) } else { Err(Error::new(code, otherwise)) }
}

/// Retries `step` a few times while it runs out of memory. For a step that the program couldn't
/// repeat itself: a release, or the rest of a command that is partly submitted. The step must be
/// safe to repeat.
#[inline]
pub fn retry_on_oom<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    #[cold]
    fn again<T>(mut error: Error, step: &mut dyn FnMut() -> Result<T>) -> Result<T> {
        for milliseconds in [0, 1, 10] {
            if !error.is_out_of_memory() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(milliseconds));
            match step() {
                Err(next) => error = next,
                done => return done,
            }
        }
        Err(error)
    }
    step().or_else(|error| again(error, &mut step))
}

/// `undefined` is one of UR's `*_FLAGS_MASK` constants, which hold the bits that mean nothing.
#[inline]
pub fn require_known_flags(flags: u32, undefined: u32) -> Result {
    require(flags & undefined == 0, Code::ERROR_INVALID_ENUMERATION, "a flag is unknown")
}

/// What the user can do about a call's result.
fn remedy(call: &str, result: ze_result_t) -> &'static str {
    match result {
        // Intel's driver gives this result for a kernel that is too large for any idle device, too.
        ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY
            if matches!(call, "zeModuleCreate" | "zeKernelCreate") =>
        {
            "; if no kernel declares more local or private memory than the device has, free some \
             of the device's memory, and try again"
        }
        ze_result_t::ERROR_INVALID_ARGUMENT
            if call == "zeCommandListAppendLaunchCooperativeKernel" =>
        {
            "; check that the launch has no more groups than the device can run at once"
        }
        ze_result_t::ERROR_OUT_OF_HOST_MEMORY => "; free some of the host's memory, and try again",
        ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY => {
            "; free some of the device's memory, and try again"
        }
        ze_result_t::ERROR_DEVICE_LOST | ze_result_t::ERROR_DEVICE_REQUIRES_RESET => {
            "; the GPU hung or faulted, and its work is lost: the system's log may say why, \
             and UR_L0_SERIALIZE=2 finds the command"
        }
        ze_result_t::ERROR_DEPENDENCY_UNAVAILABLE if call.starts_with("zeModule") => {
            "; check that the driver's packages are all installed, its graphics compiler among them"
        }
        ze_result_t::ERROR_DEPENDENCY_UNAVAILABLE => {
            "; check that the driver's packages are all installed"
        }
        _ => "",
    }
}

/// The UR code and the name of a Level Zero result.
fn translate(result: ze_result_t) -> (Code, &'static str) {
    macro_rules! table {
        (alike: $($both:ident),*; $($ze:ident => $ur:ident,)*) => {
            match result {
                $(ze_result_t::$both => (Code::$both, concat!("ZE_RESULT_", stringify!($both))),)*
                $(ze_result_t::$ze => (Code::$ur, concat!("ZE_RESULT_", stringify!($ze))),)*
                _ => (Code::ERROR_UNKNOWN, "an unknown result"),
            }
        };
    }
    table! {
        alike: ERROR_DEVICE_LOST, ERROR_DEVICE_REQUIRES_RESET, ERROR_DEVICE_IN_LOW_POWER_STATE,
        ERROR_OUT_OF_HOST_MEMORY, ERROR_OUT_OF_DEVICE_MEMORY, ERROR_UNINITIALIZED,
        ERROR_UNSUPPORTED_VERSION, ERROR_UNSUPPORTED_FEATURE, ERROR_INVALID_ARGUMENT,
        ERROR_INVALID_NULL_HANDLE, ERROR_HANDLE_OBJECT_IN_USE, ERROR_INVALID_NULL_POINTER,
        ERROR_INVALID_SIZE, ERROR_UNSUPPORTED_SIZE, ERROR_UNSUPPORTED_ALIGNMENT,
        ERROR_INVALID_SYNCHRONIZATION_OBJECT, ERROR_INVALID_ENUMERATION,
        ERROR_UNSUPPORTED_ENUMERATION, ERROR_UNSUPPORTED_IMAGE_FORMAT, ERROR_INVALID_GLOBAL_NAME,
        ERROR_INVALID_KERNEL_NAME, ERROR_INVALID_GLOBAL_WIDTH_DIMENSION,
        ERROR_INVALID_KERNEL_ARGUMENT_INDEX, ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
        ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE, ERROR_OVERLAPPING_REGIONS, ERROR_INVALID_GRAPH,
        ERROR_GRAPH_CAPTURE_UNSUPPORTED, ERROR_GRAPH_CAPTURE_INVALIDATED,
        ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT, ERROR_COMMAND_LIST_NOT_CAPTURING,
        ERROR_GRAPH_UNJOINED_FORKS, ERROR_GRAPH_INTERNAL_EVENT, ERROR_UNKNOWN;
        NOT_READY => ERROR_INVALID_OPERATION,
        ERROR_MODULE_BUILD_FAILURE => ERROR_PROGRAM_BUILD_FAILURE,
        ERROR_MODULE_LINK_FAILURE => ERROR_PROGRAM_LINK_FAILURE,
        ERROR_INVALID_MODULE_UNLINKED => ERROR_PROGRAM_UNLINKED,
        ERROR_INVALID_NATIVE_BINARY => ERROR_INVALID_BINARY,
        ERROR_INVALID_FUNCTION_NAME => ERROR_INVALID_KERNEL_NAME,
        ERROR_INVALID_GROUP_SIZE_DIMENSION => ERROR_INVALID_WORK_GROUP_SIZE,
        ERROR_INVALID_KERNEL_HANDLE => ERROR_INVALID_KERNEL,
        ERROR_INVALID_COMMAND_LIST_TYPE => ERROR_INVALID_OPERATION,
        ERROR_INSUFFICIENT_PERMISSIONS => ERROR_INVALID_OPERATION,
        ERROR_NOT_AVAILABLE => ERROR_INVALID_OPERATION,
        ERROR_DEPENDENCY_UNAVAILABLE => ERROR_INVALID_OPERATION,
        ERROR_ADDRESS_NOT_FOUND => ERROR_INVALID_VALUE,
    }
}
