//! Handles, and the registry that turns them back into objects.
//!
//! A handle points at nothing but the header through which the loader dispatches. Headers are
//! never freed, so a stale handle reaches the driver and gets a report instead of a crash.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use ur_l0_sys::ze::ze_handle_t;

use crate::error::{Result, error};
use crate::report::{LiveObject, refusal};

/// A destroyed handle is reused only after this many more have been destroyed.
const QUARANTINE: usize = 4096;

static REGISTRY: RwLock<BTreeMap<usize, Entry>> = RwLock::new(BTreeMap::new());
static FREE_HEADERS: Mutex<VecDeque<usize>> = Mutex::new(VecDeque::new());
static NEW_HEADER: OnceLock<fn() -> ze_handle_t> = OnceLock::new();

/// Called once, when the library is loaded.
pub fn set_header_constructor(constructor: fn() -> ze_handle_t) {
    NEW_HEADER.get_or_init(|| constructor);
}

pub fn new_header() -> ze_handle_t {
    NEW_HEADER.get().expect("the constructor is set when the library is loaded")()
}

struct Entry {
    object: Arc<dyn Any + Send + Sync>,
    kind: &'static str,
    owned_by_caller: bool,
}

/// Identifies an object or an allocation. Unlike a handle or an address, an id is never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u64);

impl Id {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub fn number(self) -> u64 {
        self.0
    }
}

/// An object's handle and id.
pub struct Identity {
    id: Id,
    address: usize,
}

impl Identity {
    pub fn new() -> Self {
        let mut free = FREE_HEADERS.lock();
        let reused = if free.len() > QUARANTINE { free.pop_front() } else { None };
        let fresh = || Box::into_raw(Box::new(new_header())) as usize;
        Self { id: Id::new(), address: reused.unwrap_or_else(fresh) }
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        FREE_HEADERS.lock().push_back(self.address);
    }
}

pub trait Object: Any + Send + Sync + Sized {
    /// What the C handle points to.
    type Raw;
    const KIND: &'static str;

    fn identity(&self) -> &Identity;

    fn id(&self) -> Id {
        self.identity().id
    }

    fn handle(&self) -> *mut Self::Raw {
        self.identity().address as *mut Self::Raw
    }

    /// The object's name in reports, such as `event 0x5581c0`.
    fn label(&self) -> String {
        format!("{} {:p}", Self::KIND, self.handle())
    }

    /// Hands the object to the caller, who must destroy it.
    fn publish(self) -> *mut Self::Raw {
        register(self, true).handle()
    }

    /// Registers an object that the driver keeps for the life of the process.
    fn permanent(self) -> Arc<Self> {
        register(self, false)
    }

    /// Invalidates the handle. The object lives on while commands in flight hold it.
    fn retire(&self) -> Result {
        let mut registry = REGISTRY.write();
        let address = self.identity().address;
        if !registry.get(&address).is_some_and(|entry| entry.owned_by_caller) {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is not the caller's", self.label()));
        }
        registry.remove(&address);
        Ok(())
    }

    fn from_handle(handle: *mut Self::Raw) -> Result<Arc<Self>> {
        if handle.is_null() {
            return Err(error!(ERROR_INVALID_NULL_HANDLE, "the {} handle is null", Self::KIND));
        }
        let object = REGISTRY.read().get(&(handle as usize)).map(|entry| entry.object.clone());
        object.and_then(|object| object.downcast().ok()).ok_or_else(|| {
            refusal!(ERROR_INVALID_ARGUMENT, "{handle:p} is not a live {}", Self::KIND)
        })
    }
}

/// An object or an allocation that a command depends on.
pub trait Resource: Send + Sync {
    fn key(&self) -> Id;
    /// The resource's name in reports, if the program has destroyed or freed it.
    fn gone(&self) -> Option<String>;
}

impl<T: Object> Resource for T {
    fn key(&self) -> Id {
        self.id()
    }

    fn gone(&self) -> Option<String> {
        (!REGISTRY.read().contains_key(&self.identity().address)).then(|| self.label())
    }
}

/// Implements [`Object`] for a structure with an `identity` field:
/// `object!(Event, _ze_event_handle_t, "event")`.
macro_rules! object {
    ($type:ty, $raw:ident, $kind:literal) => {
        impl $crate::handle::Object for $type {
            type Raw = ur_l0_sys::ze::$raw;
            const KIND: &'static str = $kind;

            fn identity(&self) -> &$crate::handle::Identity {
                &self.identity
            }
        }
    };
}
pub(crate) use object;

fn register<T: Object>(object: T, owned_by_caller: bool) -> Arc<T> {
    let object = Arc::new(object);
    let entry = Entry { object: object.clone(), kind: T::KIND, owned_by_caller };
    REGISTRY.write().insert(object.identity().address, entry);
    object
}

pub fn live_objects() -> Vec<LiveObject> {
    let registry = REGISTRY.read();
    let owned = registry.iter().filter(|(_, entry)| entry.owned_by_caller);
    owned
        .map(|(address, Entry { kind, .. })| LiveObject {
            kind,
            text: format!("{kind} {address:#x}"),
        })
        .collect()
}
