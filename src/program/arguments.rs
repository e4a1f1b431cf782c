//! A launch's arguments, and the two ways of getting them to the driver.
//!
//! Launch-with-arguments checks nothing, and reads as many bytes as the kernel expects. So
//! arguments go that way only once the same shapes were set one at a time, and found large enough.
//! The driver doesn't tell local memory from a pointer: that is for the program to get right.

use smallvec::SmallVec;
use ur_l0_sys::ur::{ur_exp_kernel_arg_properties_t, ur_exp_kernel_arg_type_t as Type};

use super::local_memory;
use crate::abi::FromC;
use crate::base::error::{Code, Error, Result, require};
use crate::device::Device;
use crate::memory::{Memory, Object, Sampler};
use crate::ze;

/// The shapes of local memory, whose size may vary, and of the driver's handles. Other arguments
/// have their size as their shape.
const LOCAL: usize = usize::MAX;
const IMAGE: usize = usize::MAX - 1;
const SAMPLER: usize = usize::MAX - 2;
const UNKNOWN: usize = 0;

#[inline]
fn is_size(shape: usize) -> bool {
    shape as isize > 0
}

/// As UR passes it, which is read in place.
#[derive(Clone)]
#[repr(transparent)]
pub struct Argument(pub(super) ur_exp_kernel_arg_properties_t);

enum Value<'a> {
    Bytes(&'a [u8]),
    Local(usize),
    /// A buffer's address, or a native handle.
    Word {
        word: usize,
        shape: usize,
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

    /// The size and the bytes, as the driver takes them.
    pub fn parts(&self) -> (usize, Option<&[u8]>) {
        match self {
            Self::Bytes(bytes) => (bytes.len(), Some(bytes)),
            Self::Local(size) => (*size, None),
            Self::Opaque(bytes) => (bytes.len(), Some(bytes)),
        }
    }
}

impl Argument {
    /// Whether any is, or may be, a buffer, an image or a sampler.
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

    /// A buffer or an image has been prepared for the device.
    pub fn store(&self, device: &Device) -> Result<StoredValue> {
        Ok(match self.value(device)? {
            Value::Bytes(bytes) => {
                check_value_size(bytes).map(|()| StoredValue::Bytes(SmallVec::from_slice(bytes)))?
            }
            Value::Local(size) => StoredValue::Local(size),
            Value::Word { word, shape: IMAGE | SAMPLER } => StoredValue::Opaque(word.to_ne_bytes()),
            Value::Word { word, .. } => {
                StoredValue::Bytes(SmallVec::from_slice(&word.to_ne_bytes()))
            }
        })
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

    /// The shape and the address of a handle, which is put in `room`.
    #[inline(never)]
    fn locate(&self, room: &mut usize, device: &Device) -> Option<(usize, usize)> {
        match self.value(device).ok()? {
            Value::Word { word, shape } => {
                *room = word;
                Some((shape, std::ptr::from_ref(room) as usize))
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
                let (word, shape) = match self.memory().map(|memory| &memory.object) {
                    None => (0, size_of::<usize>()),
                    Some(Object::Buffer(buffer)) => (buffer.address().0, size_of::<usize>()),
                    Some(Object::Image(image)) => (image.as_argument(), IMAGE),
                };
                return Ok(Value::Word { word, shape });
            }
            Type::SAMPLER => {
                let null = || Error::new(Code::ERROR_INVALID_NULL_HANDLE, "a sampler is null");
                let word = self.sampler().ok_or_else(null)?.as_argument(device)?;
                return Ok(Value::Word { word, shape: SAMPLER });
            }
            unknown => return Err(Error::unknown_enumerator(unknown.0)),
        };
        require(size > 0, Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, "an argument has no bytes")?;
        // SAFETY: the program promises a value of this size; a pointer is its own field.
        unsafe { FromC::from_c((start, size)) }.map(Value::Bytes)
    }
}

/// Per parameter of a kernel, room that every launch reuses.
pub struct Parameters {
    /// What the driver last accepted.
    shapes: Box<[usize]>,
    /// The address of each value, as launch-with-arguments takes them.
    pub addresses: Box<[usize]>,
    /// The values of buffers, images and samplers.
    words: Box<[usize]>,
    /// Whether the kernel has ever been given one.
    pub has_local_arguments: bool,
}

impl Parameters {
    pub fn new(count: u32) -> Self {
        let zeros = || vec![UNKNOWN; count as usize].into();
        Self { shapes: zeros(), addresses: zeros(), words: zeros(), has_local_arguments: false }
    }

    /// Fills `addresses`, and returns whether they may be used: all there, in order, of the accepted
    /// shapes, and within the room for local memory. They are valid while the arguments are.
    #[inline]
    pub fn gather(&mut self, arguments: &[Argument], local_room: usize, device: &Device) -> bool {
        let Self { shapes, addresses, words, .. } = self;
        let locate = |index: usize, it: &Argument| it.locate(&mut words[index], device);
        gather(arguments, shapes, addresses, || local_room, locate)
    }

    /// The same, but false for a buffer, an image or a sampler.
    #[inline(always)]
    pub fn gather_plain(&mut self, arguments: &[Argument], local_room: impl Fn() -> usize) -> bool {
        gather(arguments, &self.shapes, &mut self.addresses, local_room, |_, _| None)
    }

    /// Whether the driver has taken such a value for the parameter before.
    pub fn has_accepted(&self, index: usize, value: &StoredValue) -> bool {
        self.shapes.get(index).is_some_and(|shape| match value {
            StoredValue::Bytes(bytes) => *shape == bytes.len(),
            StoredValue::Local(_) => *shape == LOCAL,
            StoredValue::Opaque(_) => matches!(*shape, IMAGE | SAMPLER),
        })
    }

    /// The indices have passed `first_missing`.
    pub fn set_each(
        &mut self,
        kernel: &mut ze::Kernel,
        arguments: &[Argument],
        device: &Device,
    ) -> Result {
        for argument in arguments {
            let index = argument.0.index;
            let word_bytes;
            let (shape, size, bytes) = match argument.value(device)? {
                Value::Bytes(bytes) => {
                    check_value_size(bytes)?;
                    (bytes.len(), bytes.len(), Some(bytes))
                }
                Value::Local(size) => (LOCAL, size, None),
                Value::Word { word, shape } => {
                    word_bytes = word.to_ne_bytes();
                    (shape, word_bytes.len(), Some(&word_bytes[..]))
                }
            };
            // Intel's driver may not know a sampler's size, and then says 255.
            if shape != self.shapes[index as usize] && shape != SAMPLER {
                require_whole(kernel, index, bytes, device)?;
            }
            self.set_one(kernel, index, size, bytes)?;
            self.shapes[index as usize] = shape;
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
        // The driver takes a null pointer only as a null argument, and zeroes a value given so.
        let bytes = bytes.filter(|bytes| **bytes != [0; size_of::<usize>()]);
        kernel.set_argument(index, size, bytes).map_err(|error| {
            let code = Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
            let why = format!("argument {index} can't take these {size} bytes");
            error.explained_if(&[Code::ERROR_INVALID_ARGUMENT, code], code, &why)
        })
    }

    /// The first parameter that gets no argument. Refuses an argument that has no parameter.
    pub fn first_missing(&mut self, arguments: &[Argument]) -> Result<Option<usize>> {
        let count = self.shapes.len();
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

/// `locate` gives the shape and the address of a buffer, an image or a sampler.
#[inline(always)]
fn gather(
    arguments: &[Argument],
    shapes: &[usize],
    addresses: &mut [usize],
    local_room: impl Fn() -> usize,
    mut locate: impl FnMut(usize, &Argument) -> Option<(usize, usize)>,
) -> bool {
    let count = arguments.len();
    if count != shapes.len() {
        return false;
    }
    let (addresses, mut local_bytes) = (&mut addresses[..count], 0usize);
    for index in 0..count {
        let (argument @ Argument(raw), shape) = (&arguments[index], shapes[index]);
        // SAFETY: it is read only where the type says that this field is set.
        let value = || unsafe { raw.value.value } as usize;
        addresses[index] = match raw.type_ {
            _ if raw.index != index as u32 => return false,
            Type::POINTER if shape == size_of::<usize>() => &raw const raw.value as usize,
            Type::VALUE if shape == raw.size && is_size(shape) && value() != 0 => value(),
            Type::LOCAL if shape == LOCAL => {
                local_bytes = local_bytes.saturating_add(local_memory::padded(raw.size));
                if local_bytes > local_room() {
                    return false;
                }
                &raw const raw.size as usize
            }
            _ => match locate(index, argument) {
                Some((found, address)) if found == shape => address,
                _ => return false,
            },
        };
    }
    true
}

/// The driver keeps offsets within a value in 16 bits.
#[inline]
pub fn check_value_size(value: &[u8]) -> Result {
    let (fits, why) = ((1..=64 << 10).contains(&value.len()), "a value is not 1 byte to 64 KiB");
    require(fits, Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, why)
}

/// The driver would take a short value, and leave the rest of the parameter as it was.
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
