//! The file descriptors and Win32 handles through which a program imports and exports memory and
//! semaphores.

use std::ffi::c_void;

use ur_l0_sys::ur::{ur_exp_file_descriptor_t, ur_exp_win32_handle_t, ur_exp_win32_name_t};

use super::arguments::non_null;
use super::{Chain, FromC};
use crate::base::error::{Code, Error, Result, require};
use crate::base::os::USES_WIN32_HANDLES;
use crate::base::os::descriptor::Number;

#[derive(Clone)]
pub enum ExternalObject {
    Descriptor(Number),
    Handle(Number),
    /// In UTF-16, with its terminator.
    Name(Vec<u16>),
}

impl<T> Chain<'_, T> {
    /// The chain's file descriptor on Linux, or its Win32 handle or name on Windows.
    pub fn external_object(&self) -> Result<ExternalObject> {
        let invalid = |why| Error::new(Code::ERROR_INVALID_VALUE, why);
        if !USES_WIN32_HANDLES {
            let file = self.find::<ur_exp_file_descriptor_t>();
            let file = file.ok_or_else(|| invalid("the pNext chain has no file descriptor"))?;
            require(file.fd >= 0, Code::ERROR_INVALID_VALUE, "the descriptor is negative")?;
            return Ok(ExternalObject::Descriptor(file.fd));
        }
        if let Some(win32) = self.find::<ur_exp_win32_handle_t>() {
            let number = Number::try_from(win32.handle as usize).ok().filter(|number| *number > 0);
            return number.map(ExternalObject::Handle).ok_or_else(|| invalid("that is no handle"));
        }
        let name = self.find::<ur_exp_win32_name_t>().and_then(|win32| non_null(win32.name).ok());
        let name = name.ok_or_else(|| invalid("the pNext chain has no Win32 handle or name"))?;
        // SAFETY: `from_c`'s caller promised a valid chain, where a name is a terminated wide
        // string.
        let units = (0..).map(|index| unsafe { name.cast::<u16>().add(index).read_unaligned() });
        Ok(ExternalObject::Name(units.take_while(|unit| *unit != 0).chain([0]).collect()))
    }
}

/// Where an exported object goes: an `int`, or on Windows a `HANDLE`.
pub struct DescriptorOut(*mut c_void);

impl FromC<*mut c_void> for DescriptorOut {
    unsafe fn from_c(pointer: *mut c_void) -> Result<Self> {
        non_null(pointer).map(|_| Self(pointer))
    }
}

impl DescriptorOut {
    pub fn put(self, number: Number) {
        // SAFETY: `from_c`'s caller promised room for this system's type.
        unsafe {
            match USES_WIN32_HANDLES {
                true => self.0.cast::<isize>().write_unaligned(number as isize),
                false => self.0.cast::<Number>().write_unaligned(number),
            }
        }
    }
}
