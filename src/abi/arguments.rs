//! Converts an entry point's C arguments to the types that its handler declares.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use super::handle::Epoch;
use super::{Counted, Handle};
use crate::base::error::{Code, Error, Result, require};
use crate::base::limits::MAX_BYTES;

/// A handler's parameter, made from one C argument or a tuple of them.
pub trait FromC<C>: Sized {
    /// # Safety
    ///
    /// The arguments are null, or what `ur_api.h` says they are for as long as the result lives.
    unsafe fn from_c(c: C) -> Result<Self>;
}

/// A handler's result, as C receives it.
pub trait IntoC<C> {
    fn into_c(self) -> C;
}

#[inline]
pub(super) fn non_null<T>(pointer: *const T) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(null_pointer)
}

#[cold]
#[inline(never)]
fn null_pointer() -> Error {
    Error::new(Code::ERROR_INVALID_NULL_POINTER, "a required pointer is null")
}

#[cold]
#[inline(never)]
fn null_handle() -> Error {
    Error::new(Code::ERROR_INVALID_NULL_HANDLE, "a required handle is null")
}

impl<T> FromC<T> for T {
    #[inline]
    unsafe fn from_c(value: T) -> Result<T> {
        Ok(value)
    }
}

impl<T> IntoC<T> for T {
    fn into_c(self) -> T {
        self
    }
}

impl<T: Handle> FromC<*mut T::Raw> for &T {
    #[inline]
    unsafe fn from_c(handle: *mut T::Raw) -> Result<Self> {
        // SAFETY: a live handle is the address of its object.
        match unsafe { handle.cast::<T>().as_ref() } {
            None => Err(null_handle()),
            Some(object) if object.is_stale() => Err(Error::stale_handle()),
            Some(object) => Ok(object),
        }
    }
}

impl<T: Handle> IntoC<*mut T::Raw> for &'static T {
    fn into_c(self) -> *mut T::Raw {
        self.handle()
    }
}

/// Takes over the reference that the program is releasing.
impl<T: Counted> FromC<*mut T::Raw> for Arc<T> {
    #[inline]
    unsafe fn from_c(handle: *mut T::Raw) -> Result<Self> {
        // SAFETY: the handle came from `Arc::into_raw`, and the program gives its reference up.
        unsafe { <&T>::from_c(handle).map(|_| Arc::from_raw(handle.cast())) }
    }
}

impl<T: Counted> IntoC<*mut T::Raw> for Arc<T> {
    fn into_c(self) -> *mut T::Raw {
        Arc::into_raw(self).cast_mut().cast()
    }
}

impl<T> FromC<*const T> for &T {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        // SAFETY: the caller promises a valid `T`.
        Ok(unsafe { non_null(pointer)?.as_ref() })
    }
}

impl FromC<*const c_char> for &CStr {
    unsafe fn from_c(pointer: *const c_char) -> Result<Self> {
        // SAFETY: the caller promises a C string.
        Ok(unsafe { CStr::from_ptr(non_null(pointer)?.as_ptr()) })
    }
}

impl IntoC<*const c_char> for &'static CStr {
    fn into_c(self) -> *const c_char {
        self.as_ptr()
    }
}

impl<T> FromC<(u32, *const T)> for &[T] {
    #[inline]
    unsafe fn from_c((count, first): (u32, *const T)) -> Result<Self> {
        if count == 0 {
            return Ok(&[]);
        }
        // SAFETY: the caller promises `count` elements.
        Ok(unsafe { std::slice::from_raw_parts(non_null(first)?.as_ptr(), count as usize) })
    }
}

impl FromC<(*const c_void, usize)> for &[u8] {
    #[inline]
    unsafe fn from_c((first, length): (*const c_void, usize)) -> Result<Self> {
        // SAFETY: the caller promises `length` bytes.
        unsafe { Unsized::from_c(first.cast::<u8>())?.first(length) }
    }
}

impl FromC<(*mut c_void, usize)> for &[u8] {
    unsafe fn from_c((first, length): (*mut c_void, usize)) -> Result<Self> {
        // SAFETY: the caller promises the array; some entry points merely lack the `const`.
        unsafe { Self::from_c((first.cast_const(), length)) }
    }
}

impl FromC<(usize, *const c_void)> for &[u8] {
    unsafe fn from_c((length, first): (usize, *const c_void)) -> Result<Self> {
        // SAFETY: the caller promises `length` bytes.
        unsafe { Self::from_c((first, length)) }
    }
}

impl<T: Handle> FromC<(u32, *const *mut T::Raw)> for &[&T] {
    #[inline]
    unsafe fn from_c(array: (u32, *const *mut T::Raw)) -> Result<Self> {
        // SAFETY: the caller promises the array.
        let handles: &[*mut T::Raw] = unsafe { FromC::from_c(array)? };
        let epoch = Epoch::current();
        let check = |handle: &*mut T::Raw| {
            // SAFETY: the caller promises that each handle is null or the address of its object.
            let object = unsafe { handle.cast::<T>().as_ref() }.ok_or_else(null_handle)?;
            if object.is_stale_in(epoch) { Err(Error::stale_handle()) } else { Ok(()) }
        };
        // Unrolled by hand: wait lists can be long, and the compiler unrolls no loop that can end
        // early.
        let (eights, rest) = handles.as_chunks::<8>();
        eights.iter().try_for_each(|eight| eight.iter().try_for_each(check))?;
        rest.iter().try_for_each(check)?;
        // SAFETY: a live handle that isn't null has the form of a reference to its object.
        Ok(unsafe { std::slice::from_raw_parts(handles.as_ptr().cast(), handles.len()) })
    }
}

impl<T: Handle> FromC<(u32, *mut *mut T::Raw)> for &[&T] {
    unsafe fn from_c((count, first): (u32, *mut *mut T::Raw)) -> Result<Self> {
        // SAFETY: the caller promises the array; some entry points merely lack the `const`.
        unsafe { Self::from_c((count, first.cast_const())) }
    }
}

/// The conversions that apply alike to `*const` and `*mut`.
macro_rules! from_either_pointer {
    ($($mutability:tt)*) => {$(
        impl<T, Present: FromC<*$mutability T>> FromC<*$mutability T> for Option<Present> {
            #[inline(always)]
            unsafe fn from_c(pointer: *$mutability T) -> Result<Self> {
                // SAFETY: the caller's promise is passed on.
                (!pointer.is_null()).then(|| unsafe { Present::from_c(pointer) }).transpose()
            }
        }

        impl FromC<*$mutability c_void> for Address {
            #[inline]
            unsafe fn from_c(pointer: *$mutability c_void) -> Result<Self> {
                Ok(Self(non_null(pointer)?.as_ptr() as usize))
            }
        }

        impl<T> FromC<*$mutability T> for Unsized<T> {
            #[inline]
            unsafe fn from_c(pointer: *$mutability T) -> Result<Self> {
                Ok(Self(non_null(pointer)?))
            }
        }
    )*};
}
from_either_pointer!(const mut);

/// The address of memory that commands read or write. The adapter computes with the address, but
/// doesn't look at the memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    /// Checks the start of a range of `size` bytes. An empty range gets the null address, whatever
    /// the program gave, so that later checks of where the memory lies don't apply to it.
    #[inline]
    pub fn of_range(start: Option<Self>, size: usize) -> Result<Self> {
        require(size <= MAX_BYTES, Code::ERROR_INVALID_SIZE, "the size is more than any memory")?;
        if size == 0 { Ok(Self(0)) } else { start.ok_or_else(null_pointer) }
    }

    pub fn pointer(self) -> *mut c_void {
        self.0 as *mut c_void
    }
}

impl std::ops::Add<usize> for Address {
    type Output = Self;

    fn add(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

impl IntoC<*mut c_void> for Address {
    fn into_c(self) -> *mut c_void {
        self.pointer()
    }
}

/// A pointer to a C array whose length isn't the adjacent argument, so that only the handler can
/// make a slice of it.
#[derive(Clone, Copy)]
pub struct Unsized<T>(NonNull<T>);

impl<T> Unsized<T> {
    /// The array as a slice.
    ///
    /// # Safety
    ///
    /// `length` is the one that `ur_api.h` gives this array.
    #[inline]
    pub unsafe fn first<'a>(self, length: usize) -> Result<&'a [T]> {
        let fits = length <= isize::MAX as usize / size_of::<T>();
        require(fits, Code::ERROR_INVALID_SIZE, "the length is larger than any array")?;
        // SAFETY: the caller promises `length` elements.
        Ok(unsafe { std::slice::from_raw_parts(self.0.as_ptr(), length) })
    }
}

/// An output argument, which isn't null.
#[derive(Clone, Copy)]
pub struct Out<C>(NonNull<C>);

impl<C> FromC<*mut C> for Out<C> {
    #[inline]
    unsafe fn from_c(pointer: *mut C) -> Result<Self> {
        non_null(pointer).map(Self)
    }
}

impl<C> Out<C> {
    #[inline]
    pub fn put(&self, value: impl IntoC<C>) {
        // SAFETY: `from_c`'s caller promised room for a `C`.
        unsafe { self.0.write_unaligned(value.into_c()) }
    }

    pub fn as_ptr(&self) -> *mut C {
        self.0.as_ptr()
    }

    /// Fills an output argument that is an array.
    ///
    /// # Safety
    ///
    /// `ur_api.h` gives the array at least this length.
    pub unsafe fn put_all(&self, values: &[C]) {
        // SAFETY: the caller promises the room.
        unsafe { self.0.as_ptr().copy_from_nonoverlapping(values.as_ptr(), values.len()) }
    }

    /// Reads an argument that is an input as well as an output.
    ///
    /// # Safety
    ///
    /// `ur_api.h` marks the argument `[in,out]`.
    pub unsafe fn get(&self) -> C {
        // SAFETY: an `[in,out]` argument is initialised.
        unsafe { self.0.read_unaligned() }
    }
}

/// The capacity, array and count through which UR lists handles.
pub struct ListOut<T: Handle> {
    capacity: usize,
    handles: *mut *mut T::Raw,
    count: Option<Out<u32>>,
}

impl<T: Handle> FromC<(u32, *mut *mut T::Raw, *mut u32)> for ListOut<T> {
    unsafe fn from_c(
        (capacity, handles, count): (u32, *mut *mut T::Raw, *mut u32),
    ) -> Result<Self> {
        if capacity > 0 {
            non_null(handles)?;
        }
        let has_room = capacity > 0 || handles.is_null();
        require(has_room, Code::ERROR_INVALID_SIZE, "the array has no room for a handle")?;
        Ok(Self { capacity: capacity as usize, handles, count: NonNull::new(count).map(Out) })
    }
}

impl<T: Handle> ListOut<T> {
    pub fn asks_for_nothing(&self) -> bool {
        self.capacity == 0 && self.count.is_none()
    }

    pub fn asks_for_handles(&self) -> bool {
        self.capacity > 0
    }

    /// Writes the number of objects and as many handles as fit. Returns the objects that fitted.
    pub fn put<'a>(self, all: &'a [&'static T]) -> &'a [&'static T] {
        if let Some(count) = self.count {
            count.put(all.len() as u32);
        }
        let handed = &all[..all.len().min(self.capacity)];
        for (index, object) in handed.iter().enumerate() {
            // SAFETY: the index is below the capacity that the caller promised.
            unsafe { self.handles.add(index).write(object.handle()) };
        }
        handed
    }
}
