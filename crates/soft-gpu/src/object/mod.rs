//! What Level Zero's handles and pointers stand for, and the rules for using each.

pub mod bindless;
pub mod capture;
pub mod context;
pub mod device;
pub mod event;
pub mod export;
pub mod fabric;
pub mod footprint;
pub mod free;
pub mod graph;
pub mod image;
pub mod kernel;
pub mod list;
pub mod memory;
pub mod module;
pub mod physical;
pub mod pixels;
pub mod queue;
pub mod semaphore;
mod shared_counter;
pub mod virtual_memory;

use parking_lot::{Mutex, MutexGuard};

use crate::engine;
use crate::error::Result;
use crate::handle::Object;
use crate::report::breach;

/// Destroys an object that commands may use.
pub fn destroy(object: &impl Object) -> Result {
    if engine::is_using(object.id()) {
        breach!("{} is destroyed while commands that use it are in flight", object.label());
    }
    object.retire()
}

/// Locks the state of an object that Level Zero doesn't let two threads use at once.
fn lock_alone<'a, T>(object: &impl Object, state: &'a Mutex<T>) -> MutexGuard<'a, T> {
    state.try_lock().unwrap_or_else(|| {
        breach!("{} is used by two threads at once", object.label());
        state.lock()
    })
}
