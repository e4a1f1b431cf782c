//! Typed `ur*GetInfo` queries, which also check that the size probe and the value agree.

use std::ffi::c_void;
use std::ptr::null_mut;

use ur_l0_sys::ur::ur_result_t;

/// The [`Answer`] to a query, whose last three arguments are left out here:
/// `info!(urDeviceGetInfo(device, ur_device_info_t::NAME)).text()`.
macro_rules! info {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::common::Answer::of(|capacity, buffer, size| {
            ur!($name($($argument,)* capacity, buffer, size))
        })
    };
}

/// A query's bytes, or its error.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer(pub Result<Vec<u8>, ur_result_t>);

impl Answer {
    #[track_caller]
    pub fn of(query: impl Fn(usize, *mut c_void, *mut usize) -> ur_result_t) -> Self {
        const GUARD: [u8; 16] = [0xa5; 16];
        let (mut probed, mut written) = (usize::MAX, usize::MAX);
        let probe = query(0, null_mut(), &mut probed);
        let size = if probe == ur_result_t::SUCCESS { probed } else { 0 };
        let mut bytes = [&vec![0; size][..], &GUARD].concat();
        let code = query(size.max(1), bytes.as_mut_ptr().cast(), &mut written);
        assert_eq!(probe, code, "the size probe and the value give different codes");
        if code != ur_result_t::SUCCESS {
            return Self(Err(code));
        }
        assert_eq!(probed, written, "the size probe and the value give different sizes");
        assert_eq!(bytes.split_off(size), GUARD, "the query wrote past its size");
        Self(Ok(bytes))
    }

    pub fn code(&self) -> ur_result_t {
        self.0.as_ref().err().copied().unwrap_or(ur_result_t::SUCCESS)
    }

    /// `T` is the type that `ur_api.h` gives the query.
    #[track_caller]
    pub fn value<T: Copy>(&self) -> T {
        assert_eq!(self.bytes().len(), size_of::<T>(), "the answer has another type's size");
        self.array()[0]
    }

    #[track_caller]
    pub fn array<T: Copy>(&self) -> Vec<T> {
        let elements = self.bytes().chunks_exact(size_of::<T>());
        assert!(elements.remainder().is_empty(), "the answer is no array of this type");
        // SAFETY: each chunk has the size of a `T`, which is a C type that takes any bits.
        elements.map(|bytes| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }).collect()
    }

    /// A `ur_bool_t`.
    #[track_caller]
    pub fn is_true(&self) -> bool {
        let value: u8 = self.value();
        assert!(value <= 1, "{value} is neither true nor false");
        value == 1
    }

    #[track_caller]
    pub fn text(&self) -> String {
        let text =
            std::ffi::CStr::from_bytes_with_nul(self.bytes()).expect("one terminated string");
        text.to_string_lossy().into()
    }

    #[track_caller]
    fn bytes(&self) -> &[u8] {
        match &self.0 {
            Ok(bytes) => bytes,
            Err(code) => panic!("the query gave {code:?}: {}", super::last_error()),
        }
    }
}
