//! The file descriptors that keep this process's IPC handles of memory valid.
//!
//! Intel's driver has one descriptor for a whole pool of small allocations. It closes that when any of
//! them is freed, and when a peer first imports the memory. So an IPC handle names a duplicate, which
//! closes when the slab's last handle is put back, or when the slab is freed.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::abi::Address;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::base::os::descriptor::{Descriptor, RemoteDescriptor};
use crate::ze::{self, AllocationId, IpcHandle};

/// By the start of the driver's allocation.
static EXPORTS: Mutex<BTreeMap<Address, Weak<Export>>> = Mutex::new(BTreeMap::new());

pub struct Export {
    pub native: IpcHandle,
    pub descriptor: RemoteDescriptor,
    /// Tells the allocation from a later one, if the program freed it with `zeMemFree`.
    id: AllocationId,
    file: Mutex<Option<Descriptor>>,
}

impl Export {
    pub fn of(context: &ze::Context, start: Address) -> Result<Arc<Self>> {
        let (id, exports) = (context.identify(start)?, &mut *EXPORTS.lock());
        if let Some(known) = exports.get(&start).and_then(Weak::upgrade).filter(|it| it.id == id) {
            return Ok(known);
        }
        let (native, file) = context.export(start)?;
        let descriptor = RemoteDescriptor::of(file.number())?;
        let export = Arc::new(Self { native, descriptor, id, file: Mutex::new(Some(file)) });
        exports.retain(|_, it| it.strong_count() > 0);
        exports.insert(start, Arc::downgrade(&export));
        Ok(export)
    }
}

/// Ends the IPC handles of an allocation that is about to be freed, which they would keep alive.
pub fn end_export(start: Address) {
    let export = EXPORTS.lock().remove(&start).and_then(|it| it.upgrade());
    export.inspect(|it| *it.file.lock() = None);
}

/// For the adapter's last release.
pub(super) fn forget_all() {
    EXPORTS.lock().clear();
}
