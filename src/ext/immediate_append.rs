//! Immediate append: an immediate list runs a closed regular list as one of its commands.

use super::table::{Source, table};
use crate::base::error::Result;
use crate::ze::{EventArgs, List, call};

table! {
    ImmediateAppendFns since 9 {
        zeCommandListImmediateAppendCommandListsExp =
            CommandListExp.pfnImmediateAppendCommandListsExp,
    }
}

impl ImmediateAppendFns {
    /// `regular` is closed, and must be left alone until it has run.
    pub fn append(&self, immediate: &mut List, regular: &List, events: EventArgs) -> Result {
        let (signal, count) = (events.raw_signal(), events.waits.len() as u32);
        // SAFETY: live handles, as the loader's function takes them.
        unsafe {
            call!(self => zeCommandListImmediateAppendCommandListsExp(
                immediate.raw(), 1, &mut regular.raw(), signal, count, events.raw_waits()
            ))
        }
    }
}
