//! OpenCL's handles, and their reference counts.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use opencl_sys::cl_int;
use parking_lot::Mutex;

pub use super::reply::Handle;
use super::reply::{Result, status};
use super::{DISPATCH, Dispatch};

static OBJECTS: Mutex<BTreeMap<Handle, Entry>> = Mutex::new(BTreeMap::new());

struct Entry {
    #[expect(clippy::redundant_allocation, reason = "its address is the handle")]
    _header: Box<&'static Dispatch>,
    object: Arc<dyn Any + Send + Sync>,
    references: usize,
}

pub trait Object: Any + Send + Sync + Sized {
    /// The status for a handle of anything else.
    const INVALID: cl_int;

    fn publish(self) -> Handle {
        let header = Box::new(&*DISPATCH);
        let handle = &raw const *header as Handle;
        let entry = Entry { _header: header, object: Arc::new(self), references: 1 };
        OBJECTS.lock().insert(handle, entry);
        handle
    }

    fn at(handle: Handle) -> Result<Arc<Self>> {
        let object = OBJECTS.lock().get(&handle).map(|entry| entry.object.clone());
        object.and_then(|object| object.downcast().ok()).ok_or(Self::INVALID.into())
    }
}

/// A reference that one object holds to another.
pub struct Reference(pub Handle);

impl Reference {
    pub fn to<T: Object>(handle: Handle) -> Result<Self> {
        let mut objects = OBJECTS.lock();
        let entry = objects.get_mut(&handle).filter(|entry| entry.object.is::<T>());
        entry.ok_or(T::INVALID)?.references += 1;
        Ok(Self(handle))
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        let mut objects = OBJECTS.lock();
        let Some(entry) = objects.get_mut(&self.0) else { return };
        entry.references -= 1;
        let ended = (entry.references == 0).then(|| objects.remove(&self.0));
        // The object that ends may hold references itself.
        drop(objects);
        drop(ended);
    }
}

pub extern "C" fn retain<T: Object>(handle: *mut c_void) -> cl_int {
    status(|| Reference::to::<T>(handle as Handle).map(std::mem::forget))
}

pub extern "C" fn release<T: Object>(handle: *mut c_void) -> cl_int {
    status(|| T::at(handle as Handle).map(|_| drop(Reference(handle as Handle))))
}
