//! A launch's arguments, and the two ways of getting them to the driver.
//!
//! `zeKernelSetArgumentValue` sets one argument, and checks it.
//! `zeCommandListAppendLaunchKernelWithArguments` passes all of them in one call, but checks
//! nothing, and reads as many bytes as the kernel expects. So:
//!
//! 1. A kernel's first launch sets each argument, checks that it is large enough, and records its
//!    tag: its size, or that it is local memory, an image or a sampler.
//! 2. A later launch whose arguments have the recorded tags takes the single call.
//!
//! The driver doesn't tell local memory from a pointer: that is for the program to get right.

use smallvec::SmallVec;
use ur_l0_sys::ur::{ur_exp_kernel_arg_properties_t, ur_exp_kernel_arg_type_t as Type};

use super::local_memory;
use crate::abi::{Address, FromC};
use crate::base::error::{Code, Error, Result, require};
use crate::device::Device;
use crate::memory::{Memory, Object, Sampler};
use crate::ze;

/// The tags of local memory, whose size may vary, and of images and samplers. Any other argument's
/// tag is its size in bytes.
const LOCAL: usize = usize::MAX;
const IMAGE: usize = usize::MAX - 1;
const SAMPLER: usize = usize::MAX - 2;
const UNKNOWN: usize = 0;

#[inline]
fn is_size(tag: usize) -> bool {
    tag as isize > 0
}

/// One kernel argument, in UR's own layout, so that the program's array is read without a copy.
#[derive(Clone)]
#[repr(transparent)]
pub struct Argument(pub(super) ur_exp_kernel_arg_properties_t);

enum Value<'a> {
    Bytes(&'a [u8]),
    Local(usize),
    /// A buffer's address, or a native handle.
    Word {
        word: usize,
        tag: usize,
    },
}

impl FromC<(u32, *const ur_exp_kernel_arg_properties_t)> for &[Argument] {
    #[inline]
    unsafe fn from_c((count, first): (u32, *const ur_exp_kernel_arg_properties_t)) -> Result<Self> {
        // SAFETY: the caller's promise is passed on; the two types have one layout.
        unsafe { FromC::from_c((count, first.cast::<Argument>())) }
    }
}

impl FromC<ur_exp_kernel_arg_properties_t> for Argument {
    unsafe fn from_c(argument: ur_exp_kernel_arg_properties_t) -> Result<Self> {
        Ok(Self(argument))
    }
}

/// An argument's value, kept past the call that gave it.
pub enum StoredValue {
    Bytes(SmallVec<[u8; 16]>),
    Local(usize),
    /// An image or a sampler.
    Opaque([u8; size_of::<usize>()]),
}

impl StoredValue {
    pub(super) fn local_size(&self) -> Option<usize> {
        if let Self::Local(size) = self { Some(*size) } else { None }
    }

    /// The size and the bytes, as `zeKernelSetArgumentValue` takes them.
    pub fn parts(&self) -> (usize, Option<&[u8]>) {
        match self {
            Self::Bytes(bytes) => (bytes.len(), Some(bytes)),
            Self::Local(size) => (*size, None),
            Self::Opaque(bytes) => (bytes.len(), Some(bytes)),
        }
    }
}

impl Argument {
    /// Whether any of the arguments is, or may be, a buffer, an image or a sampler.
    #[inline(always)]
    pub fn any_is_object(arguments: &[Self]) -> bool {
        let is_plain =
            |Self(it): &Self| matches!(it.type_, Type::VALUE | Type::POINTER | Type::LOCAL);
        !arguments.iter().all(is_plain)
    }

    pub fn index(&self) -> u32 {
        self.0.index
    }

    pub(super) fn local_size(&self) -> Option<usize> {
        (self.0.type_ == Type::LOCAL).then_some(self.0.size)
    }

    /// Copies the value. A buffer or an image must have been prepared for the device.
    pub fn store(&self, device: &Device) -> Result<StoredValue> {
        Ok(match self.value(device)? {
            Value::Bytes(bytes) => {
                check_value_size(bytes).map(|()| StoredValue::Bytes(SmallVec::from_slice(bytes)))?
            }
            Value::Local(size) => StoredValue::Local(size),
            Value::Word { word, tag: IMAGE | SAMPLER } => StoredValue::Opaque(word.to_ne_bytes()),
            Value::Word { word, .. } => {
                StoredValue::Bytes(SmallVec::from_slice(&word.to_ne_bytes()))
            }
        })
    }

    /// The address of a pointer argument, unless that is null.
    pub fn pointer(&self) -> Option<Address> {
        if self.0.type_ != Type::POINTER {
            return None;
        }
        // SAFETY: the type says which field is set.
        let pointer = unsafe { self.0.value.pointer };
        (!pointer.is_null()).then_some(Address(pointer as usize))
    }

    #[inline]
    pub fn memory(&self) -> Option<&Memory> {
        if self.0.type_ != Type::MEM_OBJ {
            return None;
        }
        // SAFETY: the type says which field is set, and the handle is null or live.
        unsafe { self.0.value.memObjTuple.hMem.cast::<Memory>().as_ref() }
    }

    #[inline]
    pub fn sampler(&self) -> Option<&Sampler> {
        if self.0.type_ != Type::SAMPLER {
            return None;
        }
        // SAFETY: the type says which field is set, and the handle is null or live.
        unsafe { self.0.value.sampler.cast::<Sampler>().as_ref() }
    }

    /// Writes the value of a buffer, an image or a sampler to `room`. Returns its tag, and the
    /// address of `room`.
    #[inline(never)]
    fn locate(&self, room: &mut usize, device: &Device) -> Option<(usize, usize)> {
        match self.value(device).ok()? {
            Value::Word { word, tag } => {
                *room = word;
                Some((tag, std::ptr::from_ref(room) as usize))
            }
            Value::Bytes(_) | Value::Local(_) => None,
        }
    }

    #[inline]
    fn value(&self, device: &Device) -> Result<Value<'_>> {
        let Self(argument) = self;
        let (start, size) = match argument.type_ {
            // SAFETY: the type says which field is set.
            Type::VALUE => (unsafe { argument.value.value }, argument.size),
            Type::POINTER => ((&raw const argument.value).cast(), size_of::<usize>()),
            Type::LOCAL => return Ok(Value::Local(argument.size)),
            Type::MEM_OBJ => {
                let (word, tag) = match self.memory().map(|memory| &memory.object) {
                    None => (0, size_of::<usize>()),
                    Some(Object::Buffer(buffer)) => (buffer.address().0, size_of::<usize>()),
                    Some(Object::Image(image)) => (image.as_argument(), IMAGE),
                };
                return Ok(Value::Word { word, tag });
            }
            Type::SAMPLER => {
                let null = || Error::new(Code::ERROR_INVALID_NULL_HANDLE, "a sampler is null");
                let word = self.sampler().ok_or_else(null)?.as_argument(device)?;
                return Ok(Value::Word { word, tag: SAMPLER });
            }
            unknown => return Err(Error::unknown_enumerator(unknown.0)),
        };
        require(size > 0, Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, "an argument has no bytes")?;
        // SAFETY: the program promises a value of this size; a pointer is its own field.
        unsafe { FromC::from_c((start, size)) }.map(Value::Bytes)
    }
}

/// What is known about each parameter of a kernel, and scratch space that every launch reuses.
pub struct Parameters {
    /// The tag of the argument that `zeKernelSetArgumentValue` last accepted.
    tags: Box<[usize]>,
    /// The address of each value, for `zeCommandListAppendLaunchKernelWithArguments`.
    pub addresses: Box<[usize]>,
    /// The values of buffers, images and samplers.
    words: Box<[usize]>,
    /// Whether a local memory argument has ever been set on the kernel.
    pub has_local_arguments: bool,
}

impl Parameters {
    pub fn new(count: u32) -> Self {
        let zeros = || vec![UNKNOWN; count as usize].into();
        Self { tags: zeros(), addresses: zeros(), words: zeros(), has_local_arguments: false }
    }

    /// Fills `addresses`, which stay valid while the arguments do. Returns whether a launch may use
    /// them: the arguments are complete, in order, of the accepted tags, and need at most
    /// `local_room` bytes of local memory.
    #[inline]
    pub fn gather(&mut self, arguments: &[Argument], local_room: usize, device: &Device) -> bool {
        let Self { tags, addresses, words, .. } = self;
        let locate = |index: usize, it: &Argument| it.locate(&mut words[index], device);
        gather(arguments, tags, addresses, || local_room, locate)
    }

    /// Like [`Self::gather`], but returns false if an argument is a buffer, an image or a sampler.
    #[inline(always)]
    pub fn gather_plain(&mut self, arguments: &[Argument], local_room: impl Fn() -> usize) -> bool {
        gather(arguments, &self.tags, &mut self.addresses, local_room, |_, _| None)
    }

    /// Whether the driver has taken such a value for the parameter before.
    pub fn has_accepted(&self, index: usize, value: &StoredValue) -> bool {
        self.tags.get(index).is_some_and(|tag| match value {
            StoredValue::Bytes(bytes) => *tag == bytes.len(),
            StoredValue::Local(_) => *tag == LOCAL,
            StoredValue::Opaque(_) => matches!(*tag, IMAGE | SAMPLER),
        })
    }

    /// Sets the arguments one at a time. [`Self::first_missing`] must have checked their indices.
    pub fn set_each(
        &mut self,
        kernel: &mut ze::Kernel,
        arguments: &[Argument],
        device: &Device,
    ) -> Result {
        for argument in arguments {
            let index = argument.0.index;
            let word_bytes;
            let (tag, size, bytes) = match argument.value(device)? {
                Value::Bytes(bytes) => {
                    check_value_size(bytes)?;
                    (bytes.len(), bytes.len(), Some(bytes))
                }
                Value::Local(size) => (LOCAL, size, None),
                Value::Word { word, tag } => {
                    word_bytes = word.to_ne_bytes();
                    (tag, word_bytes.len(), Some(&word_bytes[..]))
                }
            };
            // Intel's driver may not know a sampler's size, and then says 255.
            if tag != self.tags[index as usize] && tag != SAMPLER {
                require_whole(kernel, index, bytes, device)?;
            }
            self.set_one(kernel, index, size, bytes)?;
            self.tags[index as usize] = tag;
        }
        Ok(())
    }

    pub fn set_one(
        &mut self,
        kernel: &mut ze::Kernel,
        index: u32,
        size: usize,
        bytes: Option<&[u8]>,
    ) -> Result {
        self.has_local_arguments |= bytes.is_none();
        // `zeKernelSetArgumentValue` takes a null pointer only as a null `pArgValue`. That also
        // zeroes any other argument of a pointer's size, so all-zero bytes are always passed this
        // way.
        let bytes = bytes.filter(|bytes| **bytes != [0; size_of::<usize>()]);
        kernel.set_argument(index, size, bytes).map_err(|error| {
            let code = Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
            let why = format!("argument {index} can't take these {size} bytes");
            error.explained_if(&[Code::ERROR_INVALID_ARGUMENT, code], code, &why)
        })
    }

    /// The first parameter that gets no argument. Refuses an argument that has no parameter.
    pub fn first_missing(&mut self, arguments: &[Argument]) -> Result<Option<usize>> {
        let count = self.tags.len();
        let seen = &mut self.addresses;
        seen.fill(0);
        for Argument(argument) in arguments {
            *seen.get_mut(argument.index as usize).ok_or_else(|| {
                let why = format!("the kernel has {count} parameters, and no {}", argument.index);
                Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX, why)
            })? = 1;
        }
        Ok(seen.iter().position(|seen| *seen == 0))
    }
}

/// The body of [`Parameters::gather`]. `locate` gives the tag and the address of a buffer, an image
/// or a sampler.
#[inline(always)]
fn gather(
    arguments: &[Argument],
    tags: &[usize],
    addresses: &mut [usize],
    local_room: impl Fn() -> usize,
    mut locate: impl FnMut(usize, &Argument) -> Option<(usize, usize)>,
) -> bool {
    let count = arguments.len();
    if count != tags.len() {
        return false;
    }
    let (addresses, mut local_bytes) = (&mut addresses[..count], 0usize);
    for index in 0..count {
        let (argument @ Argument(raw), tag) = (&arguments[index], tags[index]);
        // SAFETY: it is read only where the type says that this field is set.
        let value = || unsafe { raw.value.value } as usize;
        addresses[index] = match raw.type_ {
            _ if raw.index != index as u32 => return false,
            Type::POINTER if tag == size_of::<usize>() => &raw const raw.value as usize,
            Type::VALUE if tag == raw.size && is_size(tag) && value() != 0 => value(),
            Type::LOCAL if tag == LOCAL => {
                local_bytes = local_bytes.saturating_add(local_memory::padded(raw.size));
                if local_bytes > local_room() {
                    return false;
                }
                &raw const raw.size as usize
            }
            _ => match locate(index, argument) {
                Some((found, address)) if found == tag => address,
                _ => return false,
            },
        };
    }
    true
}

/// Limits a value to 64 KiB, since the driver keeps offsets within a value in 16 bits.
#[inline]
pub fn check_value_size(value: &[u8]) -> Result {
    let (fits, why) = ((1..=64 << 10).contains(&value.len()), "a value is not 1 byte to 64 KiB");
    require(fits, Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, why)
}

/// Refuses a value that is shorter than its parameter. The driver would take it, and leave the rest
/// of the parameter as it was.
pub fn require_whole(
    kernel: &mut ze::Kernel,
    index: u32,
    bytes: Option<&[u8]>,
    device: &Device,
) -> Result {
    if let Some(sizes) = &device.driver.can.argument_sizes
        && let needed = sizes.size(kernel, index)?
        && needed > bytes.map_or(size_of::<usize>(), <[u8]>::len)
    {
        let why = format!("argument {index} is short of its {needed} bytes");
        return Err(Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, why));
    }
    Ok(())
}
