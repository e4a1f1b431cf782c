//! What the process has left alive in the driver.

use crate::handle;
use crate::object::{export, memory, virtual_memory};

/// Something that the program created and has yet to destroy.
pub struct LiveObject {
    pub kind: &'static str,
    pub text: String,
}

pub fn live_objects() -> Vec<LiveObject> {
    let mut objects = handle::live_objects();
    objects.extend(memory::live_objects());
    objects.extend(virtual_memory::live_objects());
    objects.extend(export::live_objects());
    objects
}
