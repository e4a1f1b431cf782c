//! Lists all that the program has created in the driver and not yet destroyed.

use crate::handle;
use crate::object::{export, memory, virtual_memory};
use crate::report::LiveObject;

pub fn live_objects() -> Vec<LiveObject> {
    let mut objects = handle::live_objects();
    objects.extend(memory::live_objects());
    objects.extend(virtual_memory::live_objects());
    objects.extend(export::live_objects());
    objects
}
