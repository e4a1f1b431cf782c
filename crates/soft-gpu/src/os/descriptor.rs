//! How a program names memory or a semaphore that it shares with another API.

/// A file descriptor, or the low 32 bits of a Win32 handle. Windows ignores the high bits.
pub type Descriptor = std::ffi::c_int;
